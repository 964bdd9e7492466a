"""A quick look at the noise in a file: whether there is any, and whether its units and TDI generation fit."""

import numpy as np

from mpirift.data.time_series import TimeSeries, fast_length
from mpirift.errors import InputError
from mpirift.lisa.noise import NoiseModel, near_null
from mpirift.numerics.arrays import Real


def _starts(series: TimeSeries, length: int) -> list[int]:
    """Return the first samples of half-overlapping segments that avoid the gaps."""
    return [start for first, last in series.observed_rows for start in range(first, last - length + 1, length // 2)]


def _band_ratios(
    series: TimeSeries, starts: list[int], length: int, reference: NoiseModel, bins: np.ndarray, band_starts: np.ndarray
) -> Real:
    """Return each segment's power over the reference's, averaged in bands of `bins`: (segment, channel, band)."""
    step = series.grid.step
    hann_t = np.sin(np.pi * np.arange(length) / length) ** 2
    scale_cf = 2 * step / (hann_t @ hann_t) / reference(bins / (length * step))
    sums = []
    for start in starts:
        strain_cf = np.fft.rfft(series.strain_ct[:, start : start + length] * hann_t)[:, bins]
        sums.append(np.add.reduceat((strain_cf.real**2 + strain_cf.imag**2) * scale_cf, band_starts, axis=1))
    return np.array(sums) / np.diff(band_starts, append=bins.size)


def noise_levels(series: TimeSeries, reference: NoiseModel) -> Real:
    """Return, quickly and roughly, the noise of A and E over the reference's in a few bands from 0.3 mHz up."""
    longest = max((last - first for first, last in series.observed_rows), default=0)
    length = max(min(fast_length(int(3e4 / series.grid.step)), longest // 4 * 2), 16)
    starts = _starts(series, length)
    f = series.grid.part(0, length).frequencies
    bins = np.flatnonzero((f > max(3e-4, f[3])) & (f < min(0.05, 0.8 * f[-1])) & ~near_null(f, reference.tdi, 0.01))
    if not starts or not bins.size:
        return np.zeros(1)
    band_starts = np.unique(np.searchsorted(f[bins], [0, 1e-3, 3e-3, 1e-2, 0.025]))
    ratios = _band_ratios(
        series, starts[:: max(len(starts) // 15, 1)], length, reference, bins, band_starts[band_starts < bins.size]
    )
    return np.median(ratios[:, :2].mean(axis=1), axis=0)


def is_noise(levels: Real) -> bool:
    """Return whether `noise_levels` show noise. Signals alone leave some band nearly empty."""
    return bool(levels.min() > 0.01)


def holds_noise(series: TimeSeries, tdi: float, tdi_is_known: bool) -> bool:
    """Return whether a file's samples hold noise. Raise InputError if it is that of other units or another TDI."""
    model = NoiseModel(tdi=tdi)
    levels = noise_levels(series, model)
    other = model.in_other_generation
    if levels.min() > 1e6:
        raise InputError(
            f"the samples have {levels.min():.1e} times the power of LISA's noise; "
            "they must be TDI in fractional frequency, not in Hz or radians"
        )
    # The generations differ by 4 sin^2(4 pi f L): 50 times at 0.7 mHz, while every model is within 4 times of another.
    if not tdi_is_known and levels.size > 2 and not 1 / 8 < levels[0] < 8:
        if is_noise(other_levels := noise_levels(series, other)) and 1 / 8 < other_levels[0] < 8:
            raise InputError(f"the noise looks like that of TDI {other.tdi:g}, but [data] tdi is taken as {tdi:g}")
    return is_noise(levels)
