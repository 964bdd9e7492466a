"""Look in a residual for power beyond the noise's, in tiles of time and frequency. It assumes no shape."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from mpirift.data.band_series import band_centres, band_series, power_of, whitened
from mpirift.data.spectrum import Spectrum
from mpirift.numerics.arrays import Complex, Range

#: The ratios between adjacent bands of each tiling: for spikes, for pulses, and for whatever rings or chirps.
_RATIOS = 4.0, 1.7, 1.15
#: Noise alone gives an excess this rarely near a merger, and as rarely in all the other data.
_FALSE_ALARM = 1e-4
#: An excess stands for fainter ones within this time (s), or this many of its own tile's.
_LEAST_REACH, _REACH = 900.0, 3.0


class Excess(NamedTuple):
    """A loud tile: its SNR against the noise about it, its time and its duration (s)."""

    snr: float
    time: float
    duration: float

    @property
    def times(self) -> Range:
        """The times that it stands for."""
        reach = max(_LEAST_REACH, _REACH * self.duration)
        return self.time - reach, self.time + reach


def excesses(spectrum: Spectrum, residual_cf: Complex, merger_zone: Range) -> list[Excess]:
    """Return the loud tiles of a filled residual. The threshold is lower in the zone, which has few tiles."""
    whitened_cf, f, found = whitened(spectrum, residual_cf), spectrum.f, list[Excess]()
    durations = np.array([np.ptp(merger_zone), spectrum.observed_time])
    n_tiles = 2 * len(_RATIOS) * (f[-1] - f[0]) * durations + 10
    near, elsewhere = chdtri(2 * len(whitened_cf), _FALSE_ALARM / n_tiles)
    for ratio in _RATIOS:
        centres = band_centres(f, ratio)
        for series in band_series(spectrum, whitened_cf, centres):
            if not (power_t := power_of(series.value_ct).sum(axis=0)).max() > min(near, elsewhere):
                continue
            if spectrum.noisy:
                power_t /= np.maximum(series.level(power_t, len(whitened_cf)), 1)
            limit_t = np.where(np.searchsorted(merger_zone, series.time_t) == 1, near, elsewhere)
            is_peak_t = (power_t > limit_t) & (power_t >= np.roll(power_t, 1)) & (power_t >= np.roll(power_t, -1))
            time_n = series.time_t[is_peak_t].clip(max=spectrum.observation.end_time)
            found += [
                Excess(snr, time, 2 * series.step)
                for snr, time in zip(np.sqrt(power_t[is_peak_t]).tolist(), time_n.tolist())
            ]
    return loudest_first(found)


def loudest_first(found: Iterable[Excess]) -> list[Excess]:
    """Sort some excesses, and drop those that lie within a louder one's times, or whose own times hold one."""
    kept, time_n, reach_n = list[Excess](), np.zeros(0), np.zeros(0)
    for excess in sorted(found, reverse=True):
        if (abs(time_n - excess.time) > np.maximum(reach_n, reach := excess.times[1] - excess.time)).all():
            kept.append(excess)
            time_n, reach_n = np.append(time_n, excess.time), np.append(reach_n, reach)
    return kept
