"""Treat the template exactly as the data were treated, where a taper or a gap meets the signal.

Scaling each frequency by the window at t(f) is a poor stand-in for a window W that is short compared with the time
that the chirp spends near one frequency. So split the data into the best fit h0 and a residual r = W (d - h0). Then

    ln L = (r | W h) + (W h0 | W h) - (W h | W h) / 2.

The first term, which holds all the noise, is made exact by applying W once more to the weighted residual. The stand-in
is left only in the others, where its errors cancel at h = h0 and are of second order nearby.
"""

from dataclasses import dataclass, replace

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import fast_length
from mpirift.data.window import Window
from mpirift.numerics.arrays import Complex


@dataclass(frozen=True, eq=False, kw_only=True)
class SplitSpectrum(Spectrum):
    """A spectrum whose `strain_cf` is the best fit alone."""

    #: The window times the weighted residual. Templates meet it unwindowed.
    residual_cf: Complex
    #: One over all of the data, and zero where a template would wrap around into them.
    cover: Window
    #: When each mode of the best fit passes each bin, after the epoch. Any template that fits does so then too.
    #: Single precision halves its memory, and errs by far less than any taper lasts.
    time_mf: np.ndarray


def split(spectrum: Spectrum, best_fit_cf: Complex, time_mf: np.ndarray, cover: Window) -> SplitSpectrum:
    """Split a spectrum that was made with this best fit, and with enough padding to hold the `cover`."""
    f, window = spectrum.f, spectrum.gain
    period = 1 / (f[1] - f[0])
    # The band, moved down to zero frequency, needs only these samples; the spare ones take the window's leakage.
    n_times = fast_length(f.size + int(min(16 * period / window.taper_lengths.min(), 4 * f.size)))
    gain_t = window(window.start + (spectrum.epoch + np.arange(n_times) * (period / n_times) - window.start) % period)
    residual_cf = spectrum.strain_cf - best_fit_cf
    residual_cf *= spectrum.weight_cf
    for row_f in residual_cf:
        series_t = np.fft.ifft(row_f, n_times)
        series_t *= gain_t
        row_f[:] = np.fft.fft(series_t, out=series_t)[: f.size]
        del series_t  # before the next is made
    shared = vars(replace(spectrum, strain_cf=best_fit_cf))
    return SplitSpectrum(**shared, residual_cf=residual_cf, cover=cover, time_mf=time_mf)
