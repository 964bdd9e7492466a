"""From a signal's spectrum to its samples in time, without wrap-around, and what a window does to it exactly."""

from collections.abc import Callable, Sequence

import numpy as np

from mpirift.data.time_series import TimeGrid, TimeSeries, fast_length
from mpirift.data.window import Window, ramp
from mpirift.lisa.noise import Psd
from mpirift.lisa.response import Instrument
from mpirift.lisa.signal import arrival_time, signal_spectra
from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.binary import Binary, Source
from mpirift.waveforms.interface import Model, Reach

#: (ascending frequencies, gain at each mission time, epoch) -> A, E and T, as from `signal_spectra`.
Signal = Callable[[Real, Callable[[Real], Real], float], Complex]

#: A signal fades in between this fraction of the band's lowest frequency and twice as much.
FLOOR = 0.2


def simulation_reach(f_min: float, time_to_merger: float) -> Reach:
    """Return how much of a waveform `render` asks for, for samples that begin `time_to_merger` before it."""
    return Reach(FLOOR * f_min, max(time_to_merger, 0.0) + _run_up(f_min, time_to_merger))


def _run_up(f_min: float, time_to_merger: float) -> float:
    """Return a time long enough to fade a chirp in without ringing: six times 1/sqrt(df/dt), or more."""
    return max(10 / (FLOOR * f_min), 6 * np.sqrt(8 * max(time_to_merger, 0.0) / (3 * f_min)))


def render(signal: Signal, merger: float, grid: TimeGrid, f_min: float) -> Real:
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
    strain_ct: Real, grid: TimeGrid, window: Window, spans: Sequence[float], bins: slice, epoch: float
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
    signal: Signal, merger: float, window: Window, spans: Sequence[float], grid: TimeGrid, bins: slice, f_min: float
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

    coarse = TimeGrid(grid.start, duration / n_coarse, n_coarse)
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


def add_signal(
    series: TimeSeries, instrument: Instrument, model: Model, source: Source, f_min: float, factor: float = 1.0
) -> None:
    """Add `factor` times a source's signal to the samples, in place. May raise WaveformError."""
    merger = arrival_time(instrument, source)
    waveform = model.generate(
        Binary.of(source, tuple(model.validity.extra)), simulation_reach(f_min, merger - series.grid.start), exact=True
    )

    def signal(f: Real, gain: Callable[[Real], Real], epoch: float) -> Complex:
        return signal_spectra(waveform, model.modes, source, instrument, f, gain, epoch)

    strain_ct = render(signal, merger, series.grid, f_min)
    strain_ct *= factor
    series.strain_ct[:, : strain_ct.shape[1]] += strain_ct


def describe(model: Model, source: Source) -> str:
    """Return text that differs between signals that differ, but not with a machine's rounding."""
    return " ".join((model.identity, *(f"{name}={source[name]:.11g}" for name in sorted(source))))


#: Below this frequency (Hz) no noise is simulated. The models diverge towards zero.
_LOWEST = 1e-6


def add_noise(series: TimeSeries, psd: Psd, seed: int) -> None:
    """Add stationary Gaussian noise, independent between the channels, in place."""
    grid = series.grid
    n_fft = fast_length(grid.size)
    f = grid.part(0, n_fft).frequencies
    first = int(np.searchsorted(f, _LOWEST))
    deviation_cf = np.sqrt(psd(f[first:]) * (n_fft / (4 * grid.step)))
    random = np.random.default_rng([seed, *b"noise"])
    for strain_t, deviation_f in zip(series.strain_ct, deviation_cf, strict=True):
        strain_f = random.standard_normal(2 * f.size).view(complex)
        strain_f[:first] = 0
        strain_f[first:] *= deviation_f
        strain_t += np.fft.irfft(strain_f, n_fft)[: grid.size]
