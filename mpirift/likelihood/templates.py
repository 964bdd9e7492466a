"""A model's waveforms, addressed by the intrinsic coordinates of the grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpirift.errors import InputError, WaveformError
from mpirift.numerics.arrays import Boolean, Complex, Real
from mpirift.numerics.fastmath import angle_of, dot, scaled
from mpirift.numerics.jit import helper, kernel
from mpirift.parameters.parameter import Parameter
from mpirift.parameters.prior import Prior
from mpirift.waveforms.interface import Model, Reach, Waveform

#: A one-sided difference errs at first order in its step, which is shortened by this factor.
_ONE_SIDED_STEP = 1 / 8


@dataclass(frozen=True, eq=False)
class Templates:
    """`prior.space` defines the coordinates, and `reach` how much of each waveform is needed."""

    model: Model
    prior: Prior
    reach: Reach
    exact: bool = False

    def waveform(self, intrinsic_d: Real) -> Waveform:
        """Return one point's waveform, or raise WaveformError."""
        return self.model.generate(self.prior.binary(intrinsic_d), self.reach, self.exact)

    def optional(self, intrinsic_d: Real) -> Waveform | None:
        """Return the same, or None where the model fails."""
        try:
            return self.waveform(intrinsic_d)
        except WaveformError:
            return None

    def required(self, intrinsic_d: Real) -> Waveform:
        """Return a waveform that the analysis cannot do without, or raise InputError."""
        try:
            waveform = self.waveform(intrinsic_d)
            waveform.spectra(np.array([self.reach.f_min]))
        except WaveformError as error:
            raise InputError(f"the waveform model fails where the signal is: {error}") from None
        return waveform

    @property
    def modelled_d(self) -> Boolean:
        """The coordinates on which the waveform depends. A guide lacks its model's extra parameters."""
        return ~self.prior.space.mask(*set(self.prior.extra_names) - set(self.model.extra_names))

    def neighbours(self, intrinsic_d: Real, free_d: Boolean, phase_to_go: float, one_sided: bool = False) -> list[Real]:
        """Return the points below and above along each free coordinate, for `mode_derivatives`.

        `phase_to_go` is the largest 2 pi f |t(f)|: the change of a mode's phase per unit of ln(total mass).
        If `one_sided`, the point itself stands on the side of the nearer bound.
        """
        prior = self.prior
        mass_ratio = prior.binary(intrinsic_d).values["mass_ratio"]
        four_eta = 4 * mass_ratio / (1 + mass_ratio) ** 2
        steps = np.diag([self._step(parameter, phase_to_go, four_eta) for parameter in prior.free_intrinsic])[free_d]
        if one_sided and not self.model.is_precessing:  # LAL's precessing models jitter too much for that.
            steps *= _ONE_SIDED_STEP
        middle_d = prior.space.bounds_bd.mean(axis=0)
        sides = (
            (-1, 1) if not one_sided else (-1, 0) if step @ (intrinsic_d - middle_d) > 0 else (0, 1) for step in steps
        )
        return [
            np.clip(intrinsic_d + sign * step, *prior.space.walls_bd)
            for step, signs in zip(steps, sides)
            for sign in signs
        ]

    def _step(self, parameter: Parameter, phase_to_go: float, four_eta: float) -> float:
        """Return a step for a derivative: wide enough to outgrow round-off, and turning no phase by a radian."""
        if parameter.step is not None:
            return parameter.step
        # An integrator jitters, so a costly model gets wider steps.
        widest, radians = (1e-2, 0.8) if self.model.costly else (2e-3, 0.3)
        if parameter.pn_order is None:
            step, unit = min(1e-3, 0.3 / phase_to_go), np.ptp(parameter.limits)
        elif parameter.pn_order == 0:
            step, unit = min(widest / 5, radians / phase_to_go), 1.0
        else:
            # The phase P goes as v^-5, and a term of order n as v^(2n - 5): about 8 P^(1 - 2n/5) / (4 eta)^2.
            step, unit = min(widest, radians / (8 * phase_to_go ** (1 - 0.4 * parameter.pn_order))), four_eta**2
        return unit * 2.0 ** round(math.log2(step))  # rounded, so that like summary data ask for the same waveforms


def mode_derivatives(
    strain_jmf: Complex, neighbours: Sequence[Real], strains: Sequence[Complex | None]
) -> dict[int, Complex]:
    """Return the derivative of `basis_spectra` in each coordinate where the model gave `strains` at both `neighbours`.

    Each mode's phase is differenced apart from the rest, since each is nearly linear over a step.
    """
    derivatives = dict[int, Complex]()
    for i in range(0, len(neighbours), 2):
        below, above = strains[i : i + 2]
        if below is not None and above is not None:
            step_d = neighbours[i + 1] - neighbours[i]
            derivatives[int(step_d.argmax())] = _difference(strain_jmf, below, above, 1 / step_d.max())
    return derivatives


@kernel
def _difference(strain_jmf: Complex, below_jmf: Complex, above_jmf: Complex, factor: float) -> Complex:
    change_jmf, n_f = np.empty_like(strain_jmf), strain_jmf.shape[2]
    turn_f, below_f, above_f = np.empty(n_f, np.complex128), np.empty(n_f, np.complex128), np.empty(n_f, np.complex128)
    for m in range(strain_jmf.shape[1]):
        for i in range(n_f):
            here, below, above = _unit(strain_jmf[0, m, i]), _unit(below_jmf[0, m, i]), _unit(above_jmf[0, m, i])
            turn_f[i] = complex(0.0, factor * angle_of(above * below.conjugate() + 1e-30))
            below_f[i], above_f[i] = scaled(here * below.conjugate(), factor), scaled(here * above.conjugate(), factor)
        for j in range(len(strain_jmf)):
            for i in range(n_f):
                ends = above_jmf[j, m, i] * above_f[i] - below_jmf[j, m, i] * below_f[i]
                change_jmf[j, m, i] = ends + strain_jmf[j, m, i] * turn_f[i]
    return change_jmf


@helper
def _unit(value: complex) -> complex:
    return scaled(value, 1 / math.sqrt(dot(value, value) + 1e-300))
