"""The likelihood, maximised over the five extrinsic parameters, as a surface to climb.

A point here is its intrinsic coordinates, then its longitude and latitude in the LISA frame at the spectrum's epoch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mpirift.errors import WaveformError
from mpirift.likelihood.marginal_likelihood import Templates
from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.likelihood.marginalisation.marginaliser import Marginaliser
from mpirift.likelihood.relative_binning.binned_sum import CompressedSum
from mpirift.lisa import frames
from mpirift.lisa.response import mode_responses
from mpirift.numerics.arrays import Boolean, Complex, Integer, Real
from mpirift.parameters.prior import DIFFERENCE, EXTRA, LN_CHIRP_MASS, SPIN_1, SPIN_2
from mpirift.waveforms.harmonics import polarisation_weights
from mpirift.waveforms.interface import Waveform

INTRINSIC, SKY = slice(0, -2), slice(-2, None)

#: Makes the waveforms of several intrinsic points, with None where the model fails.
Maker = Callable[[Sequence[Real]], list[Waveform | None]]


class Slopes(NamedTuple):
    """The gradient of ln L and the Fisher matrix in all of a point's coordinates."""

    gradient_d: Real
    fisher_dd: Real


@dataclass(frozen=True, eq=False)
class Surface:
    """A compressed likelihood, and the LISA frame's axes at its epoch."""

    templates: Templates
    sum: CompressedSum
    marginaliser: Marginaliser
    axes_xx: Real

    def ecliptic(self, sky_nd: Real) -> Real:
        """Turn LISA-frame positions into ecliptic ones."""
        return np.stack(frames.angles(frames.direction(sky_nd[..., 0], sky_nd[..., 1]) @ self.axes_xx), axis=-1)

    def from_ecliptic(self, sky: tuple[float, float]) -> Real:
        """Turn one ecliptic position into the LISA frame."""
        return np.array(frames.angles(self.axes_xx @ frames.direction(*sky)))

    def remainder(self, waveform: Waveform | None) -> Complex | None:
        """Return the waveform at the nodes, or None if it has failed."""
        try:
            return None if waveform is None else self.sum.remainder(waveform)
        except WaveformError:
            return None

    def ln_sky_prior(self, sky_nd: Real) -> Real:
        """Return the prior's density in LISA-frame longitude and latitude."""
        return self.templates.prior.ln_sky_density(self.ecliptic(sky_nd)[..., 1]) + np.log(abs(np.cos(sky_nd[..., 1])))

    def heights(self, remainder_mf: Complex, sky_nd: Real, seed_n: Integer | None = None) -> Real:
        """Return the marginaliser's columns at each LISA-frame position: the best fit or, with seeds, the integral."""
        seeds = [marginal.MAXIMISE] * len(sky_nd) if seed_n is None else seed_n.tolist()
        return np.array(
            [
                self.marginaliser(self.sum.overlaps_of(remainder_mf, *sky), seed)
                for sky, seed in zip(self.ecliptic(sky_nd).tolist(), seeds, strict=True)
            ]
        )

    @cached_property
    def _steps_d(self) -> Real:
        """Steps wide enough to outgrow a model's round-off, in which no node's phase moves by a radian."""
        heard_mf = np.einsum("mmcf->mf", self.sum.template_mmcf).real > 0
        phase = (2 * np.pi * self.sum.panels.f * abs(self.sum.time_mf) * heard_mf).max()
        prior, model = self.templates.prior, self.templates.model
        # Integrators jitter, so a costly model gets the widest steps. Spins and the mass difference enter the phase
        # at higher order: a mode with P radians to go gains about 8 P^(2/5) / (4 eta)^2 per unit.
        widest, radians = (1e-2, 0.8) if model.costly else (2e-3, 0.3)
        step_d = np.full(prior.free_d.size, min(widest, radians / (8 * phase**0.4)))
        step_d[LN_CHIRP_MASS], step_d[EXTRA] = min(widest / 5, radians / phase), min(1e-3, 0.3 / phase)
        step_d = 2 ** np.round(np.log2(step_d))  # so that a like surface asks for the same waveforms
        spans = zip(prior.extra, step_d[EXTRA] * np.ptp(prior.bounds_bd[:, EXTRA], axis=0), strict=True)
        step_d[EXTRA] = [model.validity.steps.get(name, step) for name, step in spans]
        return step_d

    def neighbours(self, intrinsic_d: Real, free_d: Boolean) -> list[Real]:
        """Return the points below and above along each free coordinate, for `derivatives`."""
        step_d = self._steps_d.copy()
        step_d[[SPIN_1, SPIN_2, DIFFERENCE]] *= (1 - intrinsic_d[DIFFERENCE] ** 2) ** 2
        steps = np.diag(step_d)[free_d]
        return [
            np.clip(intrinsic_d + sign * step, *self.templates.prior.bounds_bd) for step in steps for sign in (-1, 1)
        ]

    def derivatives(
        self, remainder_mf: Complex, neighbours: Sequence[Real], waveforms: Sequence[Waveform | None]
    ) -> dict[int, Complex]:
        """Return the remainder's derivative in each coordinate where the model works on both sides.

        Amplitude and phase are differenced apart, since each is nearly linear over a step.
        """
        size_mf, derivatives = abs(remainder_mf), {}
        unit_mf = np.divide(remainder_mf, size_mf, out=np.zeros_like(remainder_mf), where=size_mf > 0)
        for i in range(0, len(neighbours), 2):
            below, above = self.remainder(waveforms[i]), self.remainder(waveforms[i + 1])
            if below is not None and above is not None:
                step_d = neighbours[i + 1] - neighbours[i]
                change_mf = abs(above) - abs(below) + 1j * size_mf * np.angle(above * below.conj())
                derivatives[int(step_d.argmax())] = unit_mf * change_mf / step_d.max()
        return derivatives

    def slopes(self, point_d: Real, fit_d: Real, remainder_mf: Complex, derivatives: dict[int, Complex]) -> Slopes:
        """Return the slopes at a point whose best extrinsic parameters are `fit_d`, with those left free to follow."""
        modes, f, tiny = self.templates.model.modes, self.sum.panels.f, 1e-6
        view_d = fit_d[[marginal.IOTA, marginal.PHASE, marginal.PSI]]
        weight_vmp = np.array([polarisation_weights(modes, *view) for view in view_d + tiny * np.eye(4, 3, -1)])
        response_vmcpf = [
            mode_responses(self.sum.nodes.track, *sky)
            for sky in self.ecliptic(point_d[SKY] + tiny * np.eye(3, 2, -1)).tolist()
        ]

        def transfer(sky: int, weight_mp: Complex) -> Complex:
            return (
                response_vmcpf[sky][:, :, 0] * weight_mp[:, 0, None, None]
                + response_vmcpf[sky][:, :, 1] * weight_mp[:, 1, None, None]
            )

        scale_f = np.exp(-2j * np.pi * f * fit_d[marginal.DELAY]) / fit_d[marginal.DISTANCE]
        transfer_mcf, strain_mcf = transfer(0, weight_vmp[0]), (remainder_mf * scale_f)[:, None]
        signal_mcf = transfer_mcf * strain_mcf
        changes = [transfer_mcf * (derivative * scale_f)[:, None] for derivative in derivatives.values()]
        changes += [(transfer(sky, weight_vmp[0]) - transfer_mcf) * (strain_mcf / tiny) for sky in (1, 2)]
        changes += [transfer(0, (weight_mp - weight_vmp[0]) / tiny) * strain_mcf for weight_mp in weight_vmp[1:]]
        changes += [signal_mcf * (-2j * np.pi * f / self.marginaliser.bandwidth), signal_mcf]
        change_vmcf = np.array(changes)
        weighted_vmcf = np.einsum("mncf,vncf->vmcf", self.sum.template_mmcf, change_vmcf)
        change_vx = change_vmcf.reshape(len(changes), -1).view(float)
        fisher_vv = change_vx @ weighted_vmcf.reshape(len(changes), -1).view(float).T
        gradient_v = change_vx @ (self.sum.data_mcf - weighted_vmcf[-1]).ravel().view(float)

        # An extrinsic parameter that rests on its bound cannot follow.
        ends = self.marginaliser.delay_range, self.marginaliser.distance_range
        held = [
            np.isclose(fit_d[column], pair, rtol=1e-9).any()
            for column, pair in zip((marginal.DELAY, marginal.DISTANCE), ends, strict=True)
        ]
        stiffness = np.diag([4.0, 1.0, 1.0, *np.where(held, 1e15, 1.0)])
        follow_vv = np.linalg.solve(fisher_vv[-5:, -5:] + stiffness, fisher_vv[-5:, :-5]).T
        kept = [*derivatives, point_d.size - 2, point_d.size - 1]
        slopes = Slopes(np.zeros(point_d.size), np.zeros((point_d.size, point_d.size)))
        slopes.gradient_d[kept] = gradient_v[:-5] - follow_vv @ gradient_v[-5:]
        values, vectors = np.linalg.eigh(fisher_vv[:-5, :-5] - follow_vv @ fisher_vv[-5:, :-5])
        slopes.fisher_dd[np.ix_(kept, kept)] = vectors * abs(values) @ vectors.T
        return slopes
