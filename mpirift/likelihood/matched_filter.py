"""A matched filter over all arrival times that needs no sky position.

While the signal is short and slow, A and E each hold the (2,2) mode times a known function of frequency and one
complex constant. The filter fits those two constants.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mpirift.data.observation import Observation
from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import fast_length
from mpirift.lisa import frames
from mpirift.lisa.response import Instrument, Track, channel_spectra
from mpirift.numerics.arrays import Complex, Range, Real


def overhead_transfer(instrument: Instrument, f: Real, lisa_time: float) -> Complex:
    """Return the response of A, E and T to a circular wave from the constellation's pole."""
    pole = frames.angles(frames.lisa_axes(instrument.orbits, lisa_time)[2])
    track = Track.of(instrument, f, np.zeros((1, f.size)), lisa_time)
    return channel_spectra(track, np.ones((1, 1, f.size), complex), np.array([[1, 1j]]), *map(float, pole))


@dataclass(frozen=True, eq=False)
class MatchedFilter:
    """The data and weights of a spectrum's A and E, with the response folded in."""

    f: Real
    data_cf: Complex
    weight_cf: Real
    ifft: Callable[..., Complex] = np.fft.ifft

    @classmethod
    def of(cls, spectrum: Spectrum, instrument: Instrument) -> MatchedFilter:
        """Prepare to filter `spectrum`."""
        used = np.flatnonzero(spectrum.weight_cf[:2].any(axis=1))
        transfer_cf, weight_cf = (
            overhead_transfer(instrument, spectrum.f, spectrum.epoch)[used],
            spectrum.weight_cf[used],
        )
        return cls(
            spectrum.f, weight_cf * spectrum.strain_cf[used] * transfer_cf.conj(), weight_cf * abs(transfer_cf) ** 2
        )

    def within(self, f_min: float, f_max: float) -> MatchedFilter:
        """Return the filter for a part of the band. It is quicker in proportion, and has coarser delays."""
        band = slice(*np.searchsorted(self.f, [f_min, f_max]))
        return replace(self, f=self.f[band], data_cf=self.data_cf[:, band], weight_cf=self.weight_cf[:, band])

    def in_single_precision(self) -> MatchedFilter:
        """Return the same filter for single-precision templates, whose size must be near 1."""
        from scipy.fft import ifft  # slow to import, but three times as fast as numpy's in single precision

        scale = self.weight_cf.max() or 1.0
        data_cf, weight_cf = self.data_cf / np.sqrt(scale), self.weight_cf / scale
        return MatchedFilter(self.f, data_cf.astype(np.complex64), weight_cf.astype(np.float32), ifft)

    def __call__(self, strain_f: Complex) -> tuple[Real, Real]:
        """Return delays after the spectrum's epoch, in FFT order, and the SNR^2 of the template at each.

        Delays repeat after the length of the data. In noise, SNR^2 has two degrees of freedom per channel.
        """
        n_times = fast_length(self.f.size + self.f.size // 2)
        series_ct = self.ifft(self.data_cf * strain_f.conj(), n_times, norm="forward")
        norm_c = self.weight_cf @ (strain_f.real**2 + strain_f.imag**2)
        inverse_c = np.divide(1, norm_c, out=np.zeros_like(norm_c), where=norm_c > 0)
        return np.fft.fftfreq(n_times, self.f[1] - self.f[0]), inverse_c @ (series_ct.real**2 + series_ct.imag**2)


def short_spectrum(observation: Observation, times: Range, band: Range, epoch: float) -> Spectrum | None:
    """Cut out A and E at some times. None if there are no data."""
    observation = replace(observation, channels=tuple(name for name in observation.channels if name != "T"))
    return Spectrum.of(observation, times, epoch, band) if observation.series.between(*times).grid.size > 8 else None
