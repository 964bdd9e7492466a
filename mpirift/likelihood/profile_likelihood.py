"""The profile likelihood of masses, spins and sky: ln L maximised over the five extrinsic parameters.

It comes with its gradient and Fisher matrix, for the optimiser. Axis v runs over the parameters that are varied.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.errors import WaveformError
from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.likelihood.marginal_likelihood import source_columns, with_position
from mpirift.likelihood.marginalisation.marginaliser import MAXIMISE, Marginaliser
from mpirift.likelihood.relative_binning.binned_sum import BinnedSum
from mpirift.likelihood.relative_binning.bins import ORDER, Bins
from mpirift.likelihood.relative_binning.placement import MASS_SPREAD, posterior_bins
from mpirift.likelihood.segment import negligible_share
from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.likelihood.split_spectrum import SplitSpectrum
from mpirift.likelihood.templates import Templates
from mpirift.likelihood.windowing import Windowing
from mpirift.lisa.response import mode_responses
from mpirift.numerics.arrays import Complex, Integer, Real, Records
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.sampling.optimiser import Peak, Slopes
from mpirift.waveforms.harmonics import polarisation_weights
from mpirift.waveforms.interface import Waveform

#: Makes the waveforms of several intrinsic points, with None where the model fails.
Maker = Callable[[Sequence[Real]], list[Waveform | None]]
#: The step of numerical derivatives in angles.
_TINY = 1e-6
#: A cubic follows a ratio to 1e-4 while its phase turns by this much (r.m.s.) over half a bin. The bins' range of
#: frequency leaves room for this change of the total mass.
_MAX_TURN, _MAX_LN_MASS_CHANGE = 0.3, 0.1
#: The (2,2) mode rings down at about this M f. If that lies below the band, and the time's uncertainty turns the phase
#: by more than the second, time is integrated in slices of the third.
_QUADRUPOLE_GONE, _UNCERTAIN_PHASE, _SLICE_PHASE = 0.07, 0.25, 1.5


@dataclass(frozen=True, eq=False)
class ProfileLikelihood:
    """Relative binning about one fiducial waveform. A waveform enters through its ratio, `BinnedSum.ratio`."""

    templates: Templates
    sum: BinnedSum
    marginaliser: Marginaliser
    sky: SkyCoordinates
    epoch: float
    #: The fiducial waveform's total mass (s).
    time_scale: float

    @classmethod
    def about(
        cls,
        templates: Templates,
        windowing: Windowing,
        spectrum: Spectrum,
        intrinsic_d: Real,
        fiducial: Waveform,
        ln_likelihood: float,
        sky: SkyCoordinates,
        refinement: int | None = None,
    ) -> "ProfileLikelihood":
        """Compute summary data for the `fiducial` waveform at `intrinsic_d`, whose best ln L is about as given.

        The usual bins suit a search far from that waveform. With a `refinement` they are chosen for its posterior.
        """
        prior, epoch, instrument = templates.prior, spectrum.epoch, windowing.observation.instrument
        cumulative = unwindowed = CumulativeSnr.of(fiducial, windowing, epoch)
        if isinstance(spectrum, SplitSpectrum):
            during = spectrum.outer_window.start, spectrum.outer_window.end
            unwindowed = CumulativeSnr.of(fiducial, windowing, epoch, during)
        share = negligible_share(ln_likelihood) / 10 ** (refinement or 0)
        f_min = max(spectrum.f[0], 0.85 * min(cumulative.frequency(share), unwindowed.frequency(share)))
        time_scale, snr = prior.binary(intrinsic_d).time_scale, np.sqrt(max(2 * ln_likelihood, 1.0))
        # The posterior's lighter binaries reach higher.
        margin = 1.15 * np.exp(MASS_SPREAD / snr) * 1.3 ** (refinement or 0)
        f_max = min(spectrum.f[-1], margin * unwindowed.frequency(1 - 0.1 * share))
        if refinement is None:
            bins = Bins.spanning(f_min, f_max, time_scale)
        else:
            bins = posterior_bins(
                (f_min, f_max), fiducial, time_scale, snr, cumulative, spectrum, instrument, refinement
            )
        (earliest, latest), distances = prior.bounds["lisa_time"], prior.bounds["luminosity_distance"]
        bandwidth, angular_f = cumulative.bandwidth(f_min), 2 * np.pi * cumulative.frequency(0.5)
        is_ringdown = (
            time_scale * windowing.observation.f_min > _QUADRUPOLE_GONE
            and angular_f / (bandwidth * snr) > _UNCERTAIN_PHASE
        )
        marginaliser = Marginaliser(
            templates.model.modes,
            bins.f,
            (earliest - epoch, latest - epoch),
            distances,
            prior.ln_density("luminosity_distance", np.geomspace(*distances, 2049)),
            bandwidth,
            0.3 * ln_likelihood,
            time_slice=_SLICE_PHASE / angular_f if is_ringdown else np.inf,
            sliced_above=ln_likelihood - 15,
        )
        return cls(
            templates,
            BinnedSum.about(fiducial, time_scale, spectrum, instrument, bins),
            marginaliser,
            sky,
            epoch,
            time_scale,
        )

    @cached_property
    def space(self) -> ParameterSpace:
        """The intrinsic coordinates, which are slow, and the sky's, which are fast."""
        return self.templates.prior.space + self.sky.space

    def split(self, point_d: Real) -> tuple[Real, Real]:
        """Return a point's intrinsic coordinates and those on the sky."""
        return point_d[self.space.slow_d], point_d[self.space.fast_d]

    def ratio(self, waveform: Waveform | None) -> Complex | None:
        """Return the waveform's ratio, or None if the model has failed."""
        try:
            return None if waveform is None else self.sum.ratio(waveform)
        except WaveformError:
            return None

    def suits(self, intrinsic_d: Real, ratio_mf: Complex, lisa_time: float) -> bool:
        """Return whether a waveform that merges at this time is near enough to the fiducial one for a search."""
        time_scale = self.templates.prior.binary(intrinsic_d).time_scale
        half_width_f = np.repeat(self.sum.bins.half_widths, ORDER)
        turn_mf = 2 * np.pi * half_width_f * (self.sum.lags(ratio_mf) + lisa_time - self.epoch)
        # At low frequencies the response of TDI rises as f^2.
        power_mf = (
            np.einsum("mmcf->mf", self.sum.template_mmcf[:, :, :2]).real * abs(ratio_mf) ** 2 * self.sum.bins.f**4
        )
        is_slow = np.sum(power_mf * turn_mf**2) <= _MAX_TURN**2 * power_mf.sum()
        return bool(is_slow and abs(np.log(time_scale / self.time_scale)) < _MAX_LN_MASS_CHANGE)

    def over_sky(self, ratio_mf: Complex, sky_nd: Real, seed_n: Integer | None = None) -> Records:
        """Return the `OUTPUTS` at each position: the maximum or, with seeds, the integral and a draw."""
        seeds = [MAXIMISE] * len(sky_nd) if seed_n is None else seed_n.tolist()
        ecliptic_nd = self.sky.ecliptic(sky_nd)
        pairs = zip(self.sum.ratio_overlaps(ratio_mf, ecliptic_nd), seeds, strict=True)
        return with_position(np.array([self.marginaliser(*pair) for pair in pairs]), ecliptic_nd, self.epoch)

    def source(self, peak: Peak) -> dict[str, float]:
        """Return the parameters at a peak, with `lisa_time` as its time."""
        columns = source_columns(self.templates.prior, peak.point_d[None], np.array([peak.value]))
        return {name: float(columns[name][0]) for name in columns if name not in ("ln_marginal", "log_likelihood")}

    @cached_property
    def phase_to_go(self) -> float:
        """The largest 2 pi f |t(f)| in the data: the change of a mode's phase per unit of ln(total mass)."""
        in_data_mf = np.einsum("mmcf->mf", self.sum.template_mmcf).real > 0
        return float((2 * np.pi * self.sum.bins.f * abs(self.sum.time_mf) * in_data_mf).max())

    def _signal_derivatives(
        self, sky_d: Real, value: np.void, ratio_mf: Complex, derivatives: Iterable[Complex]
    ) -> Complex:
        """Return the signal's derivatives at the nodes, by parameter, mode, channel and frequency.

        They are in the intrinsic coordinates, the sky's, iota, phase, psi, time (in units of 1 / bandwidth) and
        ln(1 / distance). The last is the signal itself.
        """
        modes, f = self.templates.model.modes, self.sum.bins.f
        angles = np.array([value["iota"], value["phase"], value["psi"]]) + _TINY * np.eye(4, 3, -1)
        weight_mp, *turned_vmp = (polarisation_weights(modes, *row) for row in angles)
        positions = self.sky.ecliptic(sky_d + _TINY * np.eye(sky_d.size + 1, sky_d.size, -1))
        response_mcpf, *moved_vmcpf = (mode_responses(self.sum.nodes.track, *row) for row in positions.tolist())

        def transfer(response_mcpf: Complex, weight_mp: Complex) -> Complex:
            plus_m, cross_m = weight_mp.T[..., None, None]
            return response_mcpf[:, :, 0] * plus_m + response_mcpf[:, :, 1] * cross_m

        scale_f = np.exp(-2j * np.pi * f * (value["lisa_time"] - self.epoch)) / value["luminosity_distance"]
        transfer_mcf, strain_mcf = transfer(response_mcpf, weight_mp), (ratio_mf * scale_f)[:, None]
        signal_mcf = transfer_mcf * strain_mcf
        return np.array(
            [
                *(transfer_mcf * (derivative * scale_f)[:, None] for derivative in derivatives),
                *((transfer(moved, weight_mp) - transfer_mcf) * (strain_mcf / _TINY) for moved in moved_vmcpf),
                *(transfer(response_mcpf, (turned - weight_mp) / _TINY) * strain_mcf for turned in turned_vmp),
                signal_mcf * (-2j * np.pi * f / self.marginaliser.bandwidth),
                signal_mcf,
            ]
        )

    def slopes(self, point_d: Real, value: np.void, ratio_mf: Complex, derivatives: dict[int, Complex]) -> Slopes:
        """Return the slopes at a point whose best extrinsic parameters are `value`, as those follow their maximum."""
        change_vmcf = self._signal_derivatives(self.split(point_d)[1], value, ratio_mf, derivatives.values())
        weighted_vmcf = np.einsum("mncf,vncf->vmcf", self.sum.template_mmcf, change_vmcf)
        change_vx, weighted_vx = (array.reshape(len(array), -1).view(float) for array in (change_vmcf, weighted_vmcf))
        fisher_vv = change_vx @ weighted_vx.T
        gradient_v = change_vx @ (self.sum.data_mcf.ravel().view(float) - weighted_vx[-1])  # (dh | d - h)
        # The extrinsic parameters are eliminated by a Schur complement. One that rests on its bound cannot follow.
        axes = [*np.flatnonzero(self.space.slow_d)[list(derivatives)], *np.flatnonzero(self.space.fast_d)]
        kept, extrinsic = slice(len(axes)), slice(len(axes), None)
        bounds = self.templates.prior.bounds
        on_bound = [
            np.isclose(value[name], bounds[name], 1e-13, 1e-6).any() for name in ("lisa_time", "luminosity_distance")
        ]
        stiffness_vv = np.diag([4.0, 1.0, 1.0, *np.where(on_bound, 1e15, 1.0)])
        follow_vv = np.linalg.solve(fisher_vv[extrinsic, extrinsic] + stiffness_vv, fisher_vv[extrinsic, kept]).T
        slopes = Slopes(np.zeros(point_d.size), np.zeros((point_d.size, point_d.size)))
        slopes.gradient_d[axes] = gradient_v[kept] - follow_vv @ gradient_v[extrinsic]
        values, vectors = np.linalg.eigh(fisher_vv[kept, kept] - follow_vv @ fisher_vv[extrinsic, kept])
        slopes.fisher_dd[np.ix_(axes, axes)] = vectors * abs(values) @ vectors.T
        return slopes
