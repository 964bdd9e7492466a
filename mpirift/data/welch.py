"""The noise, measured from the data: Welch's average, with the segments that hold a merger or a glitch left out."""

import numpy as np

from mpirift.data.time_series import TimeSeries, fast_length
from mpirift.errors import InputError
from mpirift.lisa.noise import NoiseModel, TabulatedPsd, near_null
from mpirift.numerics.arrays import Real

#: The fewest segments whose median a loud merger cannot move.
_FEWEST_SEGMENTS = 9
#: A Hann window correlates neighbouring bins: a mean over n of them scatters as one of n / (35/18) independent values.
_BINS_PER_VALUE = 35 / 18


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


def welch_psd(
    series: TimeSeries, reference: NoiseModel, f_min: float, f_max: float, arm_spread: float, identity: str
) -> TabulatedPsd:
    """Estimate the PSD between `f_min` and `f_max`, or raise ValueError if the data are too short.

    The power is averaged as a ratio to the `reference`, which takes out the steep slopes and the nulls.
    """
    step = series.grid.step
    for cycles in (16, 8, 4):
        length = fast_length(int(cycles / (f_min * step)))
        if len(starts := _starts(series, length)) >= (2 * _FEWEST_SEGMENTS if cycles > 4 else _FEWEST_SEGMENTS):
            break
    else:
        raise ValueError(
            f"the data are too short for a Welch estimate down to {f_min:g} Hz: it needs "
            f"{_FEWEST_SEGMENTS} half-overlapping pieces of {length * step:.0f} s without a gap, "
            f"and they hold {len(starts)}"
        )
    f = series.grid.part(0, length).frequencies[:-1]
    bins = np.flatnonzero((f >= 0.8 * f_min) & (f <= 1.02 * f_max) & ~near_null(f, reference.tdi, arm_spread, 8 * f[1]))
    band_starts = _bands(f[bins], f[1] * _BINS_PER_VALUE * 400 / len(starts))
    n_bins_k = np.diff(band_starts, append=bins.size)
    ratio_sck = _band_ratios(series, starts, length, reference, bins, band_starts)
    f_k = np.exp(np.add.reduceat(np.log(f[bins]), band_starts) / n_bins_k)
    ratio_ck = _clipped_mean(ratio_sck, np.maximum(n_bins_k / _BINS_PER_VALUE, 1))
    return TabulatedPsd(reference, f_k, np.maximum(ratio_ck, 1e-30), identity)


def _bands(f: Real, precise_width: float) -> np.ndarray:
    """Return the first bin of each band: 4% wide and at most 0.5 mHz, or as wide as precision needs, up to 40%.

    The last band before a notch reaches up to it, since the few bins left over would measure nothing.
    """
    step_f, starts = np.diff(f), [0]
    for end in (*np.flatnonzero(step_f > 1.5 * step_f.min(initial=np.inf)) + 1, f.size):
        while True:
            low = f[starts[-1]]
            width = min(max(min(0.04 * low, 5e-4), precise_width), 0.4 * low)
            if low + 1.5 * width > f[end - 1]:
                break
            starts.append(int(np.searchsorted(f, low + width, side="right")))
        starts.append(int(end))
    return np.array(starts[:-1])


def _clipped_mean(ratio_sck: Real, n_values_k: Real) -> Real:
    """Average over segments, without those far above the median. Each ratio is a mean of `n_values_k` exponentials."""
    # The cube root of a mean of n exponentials is nearly normal, with mean 1 - 1/(9 n) and variance 1/(9 n).
    level_ck = np.median(ratio_sck, axis=0) / (1 - 1 / (9 * n_values_k)) ** 3
    # Noise exceeds 3.5 sigma once in 5000 times. The floor of 2.5 keeps the Galaxy's yearly maxima in the average.
    limit_k = np.maximum((1 - 1 / (9 * n_values_k) + 3.5 / np.sqrt(9 * n_values_k)) ** 3, 2.5)
    # Drop a whole segment that is loud in several bands: its merger or glitch also lifts the rest, below the limit.
    n_loud_s = (ratio_sck > limit_k * level_ck).any(axis=1).sum(axis=1)
    ratio_sck = ratio_sck[n_loud_s <= max(2, np.percentile(n_loud_s, 75))]
    for _ in range(3):
        limit_ck = np.maximum(limit_k * level_ck, ratio_sck.min(axis=0))
        level_ck = np.mean(ratio_sck, axis=0, where=ratio_sck <= limit_ck)
    return level_ck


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
