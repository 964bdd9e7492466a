"""Treat the template exactly as the data were treated, where a taper or a gap meets the signal.

Multiplying each frequency by W(t(f)) is a poor approximation to a window W whose tapers are short beside the SPA
time, 1 / sqrt(df/dt). So split the data into the best fit h0 and a residual r = W (d - h0). Then

    ln L = (r | W h) + (W h0 | W h) - (W h | W h) / 2.

The first term, which holds all the noise, is made exact by applying W once more to the weighted residual. W(t(f))
is left only in the others, where its errors cancel at h = h0 and are of second order nearby.
"""

from dataclasses import dataclass, replace

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import fast_length
from mpirift.data.window import Window
from mpirift.numerics.arrays import Complex, Real


@dataclass(frozen=True, eq=False, kw_only=True)
class SplitSpectrum(Spectrum):
    """A spectrum whose `strain_cf` is the best fit alone."""

    #: The window times the weighted residual. Its overlap is taken with templates that have no window.
    residual_cf: Complex
    #: One over all of the data, and zero where a template would wrap around into them.
    outer_window: Window
    #: When each mode of the best fit passes each bin, after the epoch. Any template that fits does so then too.
    #: Single precision halves its memory, and errs by far less than any taper lasts.
    time_mf: np.ndarray


def split(spectrum: Spectrum, best_fit_cf: Complex, time_mf: np.ndarray, outer_window: Window) -> SplitSpectrum:
    """Split a spectrum that was made with this best fit, and with enough padding to hold the `outer_window`."""
    f, window = spectrum.f, spectrum.window
    period = 1 / (f[1] - f[0])
    # The band, moved down to zero frequency, needs only these samples; the spare ones take the window's leakage.
    n_times = fast_length(f.size + int(min(16 * period / window.taper_lengths.min(), 4 * f.size)))
    time_t = window.start + (spectrum.epoch + np.arange(n_times) * (period / n_times) - window.start) % period
    window_t = window.in_time(time_t)
    del time_t
    residual_cf = spectrum.strain_cf - best_fit_cf
    residual_cf *= spectrum.weight_cf
    for row_f in residual_cf:
        series_t = np.fft.ifft(row_f, n_times)
        series_t *= window_t
        row_f[:] = np.fft.fft(series_t, out=series_t)[: f.size]
        del series_t  # before the next is made
    shared = vars(replace(spectrum, strain_cf=best_fit_cf))
    return SplitSpectrum(**shared, residual_cf=residual_cf, outer_window=outer_window, time_mf=time_mf)


def weighted_data(piece: Spectrum, time_mf: Real) -> tuple[Real, Complex]:
    """Return W(t(f)) for modes that pass the Fourier bins at `time_mf`, and D such that (d|h) = Re sum conj(W h) D."""
    data_mcf = (piece.weight_cf * piece.strain_cf)[None]
    if not isinstance(piece, SplitSpectrum):
        return piece.window(time_mf + piece.epoch), data_mcf
    time_mf = piece.time_mf.astype(float) + piece.epoch
    if piece.window.is_open(time_mf):  # then so is the outer window
        return np.ones((1, 1)), data_mcf + piece.residual_cf
    # The residual has its window already, so W is divided out of that term. It must not vanish for that.
    window_mf = piece.window(time_mf) + 1e-30
    return window_mf, data_mcf + (piece.outer_window(time_mf) / window_mf)[:, None] * piece.residual_cf
