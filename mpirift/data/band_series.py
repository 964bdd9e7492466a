"""Whitened data by time and frequency: one complex series for each of some overlapping bands."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.special import chdtri

from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import fast_length, observed_share
from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.fastmath import phasors

#: The level of the noise is a median over at least this many samples of a series, and this many seconds.
_LEVEL_SAMPLES, _LEVEL_TIME = 256, 4e4


class BandSeries(NamedTuple):
    """One band. Noise that the PSD describes has a power of 2 in each channel, and a burst has its SNR^2."""

    #: The band's place among the centres, and its mean frequency (Hz).
    number: int
    f: float
    time_t: Real
    value_ct: Complex
    #: The share of the time about each sample that was observed.
    observed_t: Real
    #: How many independent values a sample is worth.
    worth: float

    @property
    def step(self) -> float:
        """The time between samples."""
        return float(self.time_t[1] - self.time_t[0])

    def level(self, power_t: Real, n_channels: int) -> Real:
        """Return the noise over what the PSD predicts, from a running median of a power summed over some channels."""
        if not (rows := np.flatnonzero(self.observed_t > 0.9)).size:
            return np.ones(power_t.size)
        size = rows.size // max(int(rows.size / max(_LEVEL_SAMPLES, _LEVEL_TIME / self.step)), 1)
        row_nk = rows[: rows.size // size * size].reshape(-1, size)[:, :: max(size // _LEVEL_SAMPLES, 1)]
        median_n = np.median(power_t[row_nk], axis=1) / chdtri(2 * n_channels, 0.5)
        return np.interp(np.arange(power_t.size), row_nk[:, row_nk.shape[1] // 2], median_n)


def whitened(spectrum: Spectrum, filled_cf: Complex) -> Complex:
    """Return the used channels of a filled series in units of the noise, with time counted from the first sample."""
    used, delay = spectrum.product.channels, spectrum.product.grid.start - spectrum.epoch
    return (filled_cf[used] * np.sqrt(spectrum.weight_cf[used]) * phasors(spectrum.f * delay)).astype(np.complex64)


def band_centres(f: Real, ratio: float) -> Real:
    """Return centres from the first frequency to the last, each at most `ratio` times the one before."""
    return np.geomspace(f[0], f[-1], 2 + int(np.log10(f[-1] / f[0]) / np.log10(ratio)))


def band_series(spectrum: Spectrum, whitened_cf: Complex, centres: Real) -> Iterator[BandSeries]:
    """Yield a series for each band that has Fourier bins. It reaches from the centre before its own to the next.

    The squares of the bands' windows add up to one, and are so smooth that a loud burst hardly rings.
    """
    f, series, period = spectrum.f, spectrum.observation.series, 1 / (spectrum.f[1] - spectrum.f[0])
    place_f, bounds = np.interp(f, centres, np.arange(centres.size)), np.searchsorted(f, centres)
    part_f, used_f = (place_f % 1).astype(np.float32), spectrum.weight_cf[spectrum.product.channels[0]] > 0
    angle_f = np.float32(np.pi / 2) * (part_f - np.sin(np.float32(2 * np.pi) * part_f) / np.float32(2 * np.pi))
    rising_f, falling_f = np.sin(angle_f) * used_f, np.cos(angle_f) * used_f
    for k, (low, middle, high) in enumerate(zip([bounds[0], *bounds], bounds, [*bounds[1:], bounds[-1]])):
        window_f = np.concatenate([rising_f[low:middle], falling_f[middle:high]])
        if (norm := float(window_f @ window_f)) < 4:
            continue
        size, square_f = fast_length(window_f.size), window_f**2
        value_ct = scipy.fft.ifft(whitened_cf[:, low:high] * (window_f / norm**0.5), size, norm="forward")
        time_t = series.grid.start + period / size * np.arange(size)
        observed_t = observed_share(series.edge_ib, time_t - period / size, time_t + period / size)
        worth = norm**2 / float(square_f @ square_f) / size
        yield BandSeries(k, float(square_f @ f[low:high]) / norm, time_t, value_ct, observed_t, worth)


def power_of(value: Complex) -> Real:
    """Return the square of the absolute value."""
    return value.real**2 + value.imag**2
