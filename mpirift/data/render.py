"""From a signal's spectrum to its samples in time, without wrap-around, and what a window does to it exactly."""

from collections.abc import Callable, Sequence

import numpy as np

from mpirift.arrays import Complex, Real
from mpirift.data.series import Grid, fast_length
from mpirift.data.window import Window, ramp
from mpirift.waveforms.interface import Reach

#: (ascending frequencies, gain at each mission time, epoch) -> A, E and T, as from `signal_spectra`.
Signal = Callable[[Real, Callable[[Real], Real], float], Complex]

#: A signal fades in between this fraction of the band's lowest frequency and twice as much.
FLOOR = 0.2


def reach(f_min: float, time_to_merger: float) -> Reach:
    """Return how much of a waveform `render` asks for, for samples that begin `time_to_merger` before it."""
    return Reach(FLOOR * f_min, max(time_to_merger, 0.0) + _run_up(f_min, time_to_merger))


def _run_up(f_min: float, time_to_merger: float) -> float:
    """Return a time long enough to fade a chirp in without ringing: six times 1/sqrt(df/dt), or more."""
    return max(10 / (FLOOR * f_min), 6 * np.sqrt(8 * max(time_to_merger, 0.0) / (3 * f_min)))


def render(signal: Signal, merger: float, grid: Grid, f_min: float) -> Real:
    """Return the signal's samples on `grid`, or on its first part if the rest is zero.

    They are cut from a longer transform, in which the signal fades in before the grid begins.
    """
    run_up, ringing = _run_up(f_min, merger - grid.start), _run_up(f_min, 0.0)
    if (n_used := grid.index(merger + ringing)) == 0:
        return np.zeros((3, 0))
    fades_out = merger > grid.end + 2 * run_up
    n_before, end = int(1.25 * run_up / grid.step), grid.end + 1.25 * run_up if fades_out else merger + ringing
    n_fft = fast_length(n_before + int((end - grid.start) / grid.step) + 1)

    def gain(times: Real) -> Real:
        outside = np.maximum(grid.start - times, times - grid.end) if fades_out else grid.start - times
        return ramp((run_up - outside) / (0.75 * run_up))

    f = grid.part(0, n_fft).frequencies
    first, full = np.searchsorted(f, [FLOOR * f_min, 2 * FLOOR * f_min])
    strain_cf = signal(f[first:-1], gain, grid.time(-n_before))
    strain_cf[:, : full - first] *= ramp(f[first:full] / (FLOOR * f_min) - 1)
    strain_ct, padded_f = np.empty((3, n_used)), np.zeros(f.size, complex)
    for strain_t, strain_f in zip(strain_ct, strain_cf, strict=True):
        padded_f[first:-1] = strain_f
        np.divide(np.fft.irfft(padded_f, n_fft)[n_before : n_before + n_used], grid.step, out=strain_t)
    return strain_ct


def transform(
    strain_ct: Real, grid: Grid, window: Window, spans: Sequence[float], bins: slice, epoch: float
) -> Complex:
    """Return some `bins` of the spectrum (1/Hz) of windowed samples, which are padded with zeros to fill `grid`.

    `spans` has, for each channel that is wanted, the span of `Window.apply`.
    """
    f = np.arange(bins.start, bins.stop) / (grid.size * grid.step)
    strain_cf, padded_t = np.zeros((3, f.size), complex), np.zeros(grid.size)
    factor_f = grid.step * np.exp(2j * np.pi * f * (epoch - grid.start))
    for strain_f, strain_t, span in zip(strain_cf, strain_ct, spans):
        padded_t[: strain_t.size], padded_t[strain_t.size :] = strain_t, 0.0
        window.apply(padded_t, grid, span)
        np.multiply(np.fft.rfft(padded_t)[bins], factor_f, out=strain_f)
    return strain_cf


def window_error(
    signal: Signal, merger: float, window: Window, spans: Sequence[float], grid: Grid, bins: slice, f_min: float
) -> Complex:
    """Return the signal times gain(t(f)), less its exact windowed spectrum, with time counted from `merger`.

    The result covers the first of `bins`, as far as the two differ. While the window is flat over the merger they
    differ only in the early inspiral, and a coarse grid will do.
    """
    duration, nyquist = grid.size * grid.step, 0.5 / grid.step
    f_full, f_zero = _frequencies_at_tapers(signal, merger, window, min(spans), FLOOR * f_min, nyquist)
    tapers = window.taper_lengths[(window.corners[:, ::2].ravel() < merger) | (f_full >= nyquist)]
    bandwidth = min(f_zero, nyquist) + max(16 / tapers.min(), 4 / min(spans))
    n_coarse = min(grid.size, fast_length(int(2 * duration * bandwidth)))
    bins = slice(bins.start, min(bins.stop, n_coarse // 2))
    if bins.stop <= bins.start:
        return np.zeros((3, 0), complex)

    def early_part(f: Real, gain: Callable[[Real], Real], epoch: float) -> Complex:
        strain_cf = np.zeros((3, f.size), complex)
        if n := int(np.searchsorted(f, f_zero)):
            strain_cf[:, :n] = signal(f[:n], gain, epoch) * ramp((f_zero - f[:n]) / (f_zero - f_full))
        return strain_cf

    coarse = Grid(grid.start, duration / n_coarse, n_coarse)
    exact_cf = transform(render(early_part, merger, coarse, f_min), coarse, window, spans, bins, merger)
    return early_part(np.arange(bins.start, bins.stop) / duration, window, merger) - exact_cf


def _frequencies_at_tapers(
    signal: Signal, merger: float, window: Window, span: float, f_low: float, nyquist: float
) -> tuple[float, float]:
    """Return a frequency above which the signal meets no taper, and a higher one by which it can be faded out."""
    f = np.geomspace(f_low, nyquist, 100)

    def highest(until: float) -> float:
        present = np.flatnonzero(signal(f, lambda times: (times < until).astype(float), merger).any(axis=0))
        return float(f[min(present.max(initial=0) + 1, f.size - 1)])

    # Every model ends by 0.3 / M, so this leaves the ringdown 200 M.
    ringdown = 60 / highest(np.inf)
    for start, top, brink, end in window.corners:
        top = max(top, start + span)
        if top < merger and merger + ringdown <= min(brink, end - span):
            f_full = highest((top + merger) / 2)
            return f_full, f_full + max(f_full / 2, 40 / (merger - top))
    return nyquist, 2 * nyquist
