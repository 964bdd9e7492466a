"""Fade out, in frequency, the part of a signal that passes while nothing is observed.

A chirp can last for years on either side of the data, and no transform has room for that. The fade leaves the signal
unchanged at the observed times. It lies where (time from the edge) x (frequency from the edge's) is `depth` squared,
which for a steady chirp is `depth` times 1 / sqrt(df/dt) from the edge. The signal then errs at the edge by
exp(-pi depth^2 / 2). Times count from the merger. Axis i runs over the intervals in which nothing is faded.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mpirift.numerics.arrays import Range, Real
from mpirift.waveforms.harmonics import Mode, half_orders, radial_orders
from mpirift.waveforms.interface import Waveform

#: A depth whose error, 1e-7, matters to no signal; one for the difference of two like signals; and one for a search.
EXACT, NEAR, ROUGH = 3.2, 2.3, 1.9
#: The fade is a Gaussian's integral. This width, in the units of the depth, is as short in time as in frequency.
_WIDTH = 0.4
#: The widths beyond its middle at which it counts as over.
_TAIL = 3.5
#: Its middle lies at least this many widths above zero frequency.
_WIDTHS_ABOVE_ZERO = 5.0
#: Every model ends by 0.3 / M, so this many cycles of its top frequency last 200 M or more.
_RINGDOWN_CYCLES = 60
_X = np.linspace(-7.0, 7.0, 8193)
_RISE = np.array([math.erfc(-x / math.sqrt(2)) / 2 for x in _X.tolist()]).round(11)


def heard_after_merger(f_max: float, depth: float = EXACT) -> float:
    """Return the time (s) in which the ringdown of a signal that ends at `f_max` falls by a factor of 4000: 100 M."""
    return _RINGDOWN_CYCLES / f_max * (min(depth, NEAR) / EXACT) ** 2


@dataclass(frozen=True, eq=False)
class Sweep:
    """When the (2,2) mode passes each frequency, up to the merger. Mode m passes m / 2 times that frequency."""

    half_m: Real
    #: The frequency above which the signal is zero, and how long (s) it lasts after the merger.
    f_max: float
    ringdown: float
    #: A table of ln f, and of minus ln of the time to shortly after the merger.
    _ln_f: Real
    _lateness_f: Real
    #: In the same table, each mode's frequency over `half_m` times f. It is 1 unless the mode is a radial harmonic.
    _stretch_mf: Real

    @classmethod
    def of(cls, waveform: Waveform, modes: Sequence[Mode], f_min: float) -> Sweep:
        """Follow a waveform from `f_min`. Below that, it is taken for a Newtonian chirp."""
        f = np.geomspace(min(f_min, waveform.f_max / 4), 0.7 * waveform.f_max, 256)
        ringdown = _RINGDOWN_CYCLES / waveform.f_max
        time_f = np.minimum(np.maximum.accumulate(waveform.times(f)[0]), 0.0)
        ln_f, lateness_f = np.log(f), -np.log(ringdown / 10 - time_f)
        lateness_f[-1] = -np.log(ringdown / 10)
        ln_f, lateness_f = np.append(ln_f[0] - 9, ln_f), np.append(lateness_f[0] - 24, lateness_f)
        half_m, stretch_mf = half_orders(modes), np.ones((len(modes), ln_f.size))
        for m in np.flatnonzero(radial_orders(modes)):
            # When the harmonic passes `half_m` times f, the (2,2) mode passes f over the stretch.
            own_f = np.minimum(waveform.times(half_m[m] * f)[m], 0.0)
            main_f = np.interp(-np.log(ringdown / 10 - own_f), lateness_f, ln_f)
            is_early_f = own_f < -5 * ringdown
            if is_early_f.any():
                stretch_mf[m] = np.exp(np.interp(ln_f, main_f[is_early_f], (ln_f[1:] - main_f)[is_early_f]))
        return cls(half_m, waveform.f_max, ringdown, ln_f, lateness_f, stretch_mf)

    def multiples(self, f_mx: Real) -> Real:
        """Return each mode's frequency over that of the (2,2) mode, when that one passes some frequencies."""
        pairs = zip(np.broadcast_to(np.log(f_mx), (self.half_m.size, *f_mx.shape[1:])), self._stretch_mf, strict=True)
        return self.half_m[:, None] * [np.interp(ln_f, self._ln_f, stretch_f) for ln_f, stretch_f in pairs]

    def time(self, f: ArrayLike) -> Real:
        """Return when the (2,2) mode passes some frequencies."""
        return self.ringdown / 10 - np.exp(-np.interp(np.log(f), self._ln_f, self._lateness_f))

    def frequency(self, time: ArrayLike) -> Real:
        """Invert `time`. After the merger the frequency stays as it is."""
        lateness = -np.log(self.ringdown / 10 - np.minimum(time, 0.0)) - 1e-12
        return np.exp(np.interp(lateness, self._lateness_f, self._ln_f))

    def unfaded(self, edge_ib: Real, depth: float) -> Real:
        """Join observed intervals across the holes that are too short for a fade on both sides.

        Those that begin when the ringdown is no longer heard are left out.
        """
        edge_ib = edge_ib[: max(np.count_nonzero(edge_ib[:, 0] < heard_after_merger(self.f_max, depth)), 1)]
        hole_ib = np.minimum(edge_ib.ravel()[1:-1].reshape(-1, 2), 0.0)
        area_i = np.diff(hole_ib)[:, 0] * np.diff(self.frequency(hole_ib))[:, 0] * self.half_m.min()
        is_long_i = area_i > (2 * (depth + _TAIL * _WIDTH)) ** 2
        return np.column_stack([edge_ib[np.append(True, is_long_i), 0], edge_ib[np.append(is_long_i, True), 1]])

    def fade(self, edge_ib: Real, depth: float) -> Fade:
        """Return the fade outside some observed intervals."""
        flat_ib = self.unfaded(edge_ib, depth)
        step_ibjm = np.array([[self._step(first, -1, depth), self._step(last, 1, depth)] for first, last in flat_ib])
        step_imb, width_imb = step_ibjm.transpose(2, 0, 3, 1)
        edge_imb = np.array([self.multiples(f_b[None]) * f_b for f_b in self.frequency(flat_ib)])
        return Fade(self, depth, edge_imb + step_imb, width_imb)

    def _step(self, edge: float, side: int, depth: float) -> Real:
        """Return each mode's frequency at the middle of the fade, less that at the edge; and the fade's width.

        A rise must also be over before zero frequency. Beside a merger that makes it steeper, and so earlier.
        """
        edge, f = min(edge, 0.0), self.frequency(edge)
        other_f = f * np.exp(side * np.geomspace(1e-6, 6.0, 200))
        width_f = np.minimum(abs(other_f - f) * _WIDTH / depth, other_f / _WIDTHS_ABOVE_ZERO)
        area_f = np.maximum.accumulate(abs(self.time(other_f) - edge) * width_f)
        area_m = depth * _WIDTH / self.half_m
        return self.half_m * np.array([np.interp(area_m, area_f, other_f - f), np.interp(area_m, area_f, width_f)])


@dataclass(frozen=True, eq=False)
class Fade:
    """A factor between 0 and 1 for each mode and frequency. It rises and falls at these frequencies, so steeply."""

    sweep: Sweep
    depth: float
    middle_imb: Real
    width_imb: Real

    def __call__(self, f: Real) -> Real:
        """Return the factors at ascending frequencies."""
        factor_mf = np.zeros((self.sweep.half_m.size, f.size))
        for middle_mb, width_mb in zip(self.middle_imb, self.width_imb, strict=True):
            for factor_f, (low, high), (rise, fall) in zip(factor_mf, middle_mb, width_mb, strict=True):
                first, full, last, end = np.searchsorted(
                    f, [low - 7 * rise, low + 7 * rise, high - 7 * fall, high + 7 * fall]
                )
                part_f = np.ones(end - first)
                part_f[: full - first] *= np.interp((f[first : min(full, end)] - low) / rise, _X, _RISE)
                part_f[max(last - first, 0) :] *= np.interp((high - f[max(last, first) : end]) / fall, _X, _RISE)
                factor_f[first:end] += part_f
        return factor_mf

    @property
    def heard(self) -> float:
        """How long (s) after the merger it keeps the ringdown."""
        return heard_after_merger(self.sweep.f_max, self.depth)

    @property
    def holds_merger(self) -> bool:
        """Whether it leaves frequencies of the plunge, above M f = 0.04 or so."""
        return bool(self.band_mb()[0, 1] * self.sweep.ringdown > 8)

    def band_mb(self) -> Real:
        """Return the frequencies between which each mode is not faded out."""
        low_m = self.middle_imb[0, :, 0] - _TAIL * self.width_imb[0, :, 0]
        return np.column_stack([low_m, self.middle_imb[-1, :, 1] + _TAIL * self.width_imb[-1, :, 1]])

    def times(self, f_min: float) -> Range:
        """Return the times between which the faded signal lies, as far as it is above `f_min`."""
        f_mb = np.maximum(self.band_mb(), f_min)
        time_mb = self.sweep.time(f_mb / self.sweep.multiples(f_mb / self.sweep.half_m[:, None]))
        before_m, after_m = (
            _TAIL / (2 * np.pi * self.width_imb[0, :, 0]),
            _TAIL / (2 * np.pi * self.width_imb[-1, :, 1]),
        )
        return float(np.min(time_mb[:, 0] - before_m)), float(np.max(time_mb[:, 1] + after_m)) + self.sweep.ringdown
