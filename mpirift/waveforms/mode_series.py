"""Modes in time, as a model gave them, to be read at whatever rate each part of the signal needs.

Times are in units of the total mass, from the peak of |h22|. A series is given h_{l,m}, m > 0, at 1 Mpc,
which turns as exp(-i m phi), and hands out h_{l,-m}. The (2,2) mode is the first.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mpirift.errors import WaveformError
from mpirift.numerics.arrays import Complex, Real
from mpirift.waveforms.conventions import sign_factors
from mpirift.waveforms.harmonics import Mode
from mpirift.waveforms.moving_frame import FrameInTime

#: The root-mean-square difference in (2,2) phase above which two series are not taken for the same binary.
_MAX_MISALIGNMENT = 0.05


@dataclass(frozen=True)
class ModeSeries(ABC):
    """Modes from time `first` to time `last`."""

    modes: tuple[Mode, ...]
    first: float
    last: float
    #: If the binary precesses, the frame in which these are its modes. It also covers any earlier series.
    frame: FrameInTime | None = field(default=None, kw_only=True)
    #: Time zero on the model's own axis, which a precessing source's `reference_time` refers to.
    offset: float = field(default=0.0, kw_only=True)

    @abstractmethod
    def _given(self, first: float, last: float, max_step: float) -> tuple[Real, Sequence[Complex]]:
        """Return evenly spaced times, and the modes as the model gave them."""

    def read(self, first: float, last: float, max_step: float) -> tuple[Real, Complex]:
        """Return evenly spaced times between `first` and `last`, and the modes, shape (mode, time)."""
        t, given = self._given(max(first, self.first), min(last, self.last), max_step)
        strain_mt = np.empty((len(self.modes), t.size), complex)
        for row, values, (ell, _) in zip(strain_mt, given, self.modes, strict=True):
            np.conjugate(-values if ell % 2 else values, out=row)
        return t, strain_mt


@dataclass(frozen=True)
class SampledModes(ModeSeries):
    """Evenly spaced samples, of which every nth is read."""

    step: float
    strains: Sequence[Complex]

    @classmethod
    def of(cls, modes: tuple[Mode, ...], step: float, strains: Sequence[Complex]) -> SampledModes:
        peak = int(np.argmax(abs(strains[0])))
        if not np.isfinite(strains[0][peak]):
            raise WaveformError("the waveform is not finite")
        return cls(modes, -peak * step, (strains[0].size - 1 - peak) * step, step, strains)

    def _given(self, first: float, last: float, max_step: float) -> tuple[Real, Sequence[Complex]]:
        chosen = range(
            int(np.ceil((first - self.first) / self.step)),
            int((last - self.first) / self.step) + 1,
            max(int(max_step / self.step), 1),
        )
        t = self.first + self.step * np.arange(chosen.start, chosen.stop, chosen.step)
        return t, [strain[chosen.start : chosen.stop : chosen.step] for strain in self.strains]


@dataclass(frozen=True)
class InterpolatedModes(ModeSeries):
    """Modes that `evaluate` gives at any times."""

    evaluate: Callable[[Real], Sequence[Complex]]

    @classmethod
    def through(cls, modes: tuple[Mode, ...], t: Real, strains: Sequence[Complex]) -> InterpolatedModes:
        """Interpolate between samples that lie less than half a cycle of the (2,2) mode apart."""
        from scipy.interpolate import make_interp_spline

        t = t - t[np.argmax(abs(strains[0]))]
        half_m = np.array([m / 2 for _, m in modes])[:, None]
        phase_t = np.unwrap(np.angle(strains[0]))
        if np.any(np.diff(phase_t)[t[1:] < 0] >= 0):
            raise WaveformError("the (2,2) phase must fall from each sample to the next, by less than pi")
        phase = make_interp_spline(t, phase_t, 5)
        corotating = make_interp_spline(t, np.array(strains) * np.exp(-1j * half_m * phase_t), 5, axis=1)
        return cls(modes, t[0], t[-1], lambda times: corotating(times) * np.exp(1j * half_m * phase(times)))

    def _given(self, first: float, last: float, max_step: float) -> tuple[Real, Sequence[Complex]]:
        t = max_step * np.arange(np.ceil(first / max_step), np.floor(last / max_step) + 1)
        return t, self.evaluate(t)


def align(early: SampledModes, late: ModeSeries, first: float, last: float) -> tuple[SampledModes, Complex]:
    """Return `early` shifted in time, and the factors of its modes that make it match `late` over the span."""
    if max(early.first, late.first) > (first + last) / 2:
        raise WaveformError("the waveform starts later than was asked for, and has no inspiral to join")
    late_t, late_mt = late.read(first, last, 4.0)
    late_phase_t = np.unwrap(np.angle(late_mt[0]))
    # The shift can be a few of the early series' steps, and must not carry its samples out of the span.
    margin = min(3 * early.step, (last - first) / 4)
    t, early_mt = early.read(first + margin, last - margin, early.step)
    # A polynomial gives the late phase and frequency between samples, and averages over the model's noise.
    phase = np.polynomial.Chebyshev.fit(late_t, late_phase_t, 12)
    frequency = phase.deriv()
    shift = 0.0
    # Least squares for the shift and the offset in: early phase(t) = late phase(t + shift) + offset.
    for _ in range(4):
        difference_t = np.unwrap(np.angle(early_mt[0] * np.exp(-1j * phase(t + shift))))
        design_td = np.column_stack((frequency(t + shift), np.ones(t.size)))
        correction, offset = solution = np.linalg.lstsq(design_td, difference_t)[0]
        shift += correction
    misalignment = max(np.std(difference_t - design_td @ solution), np.std(late_phase_t - phase(late_t)))
    if not misalignment < _MAX_MISALIGNMENT:
        raise WaveformError(f"the early inspiral does not join the rest: their phases differ by {misalignment:.2g} rad")
    half_m = np.array([m / 2 for _, m in early.modes])
    early_m = np.mean(early_mt * np.exp(-1j * np.outer(half_m, phase(t + shift) + offset)), axis=1)
    late_m = np.mean(late_mt * np.exp(-1j * np.outer(half_m, late_phase_t)), axis=1)
    factor_m = np.exp(-1j * half_m * offset) * sign_factors(early.modes, early_m * late_m.conj())
    return replace(early, first=early.first + shift, last=early.last + shift), factor_m
