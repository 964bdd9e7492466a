"""Simulated samples: a signal, from its spectrum and without wrap-around, and Gaussian noise."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mpirift.data.time_series import TimeGrid, TimeSeries, fast_length
from mpirift.data.window import ramp
from mpirift.lisa.noise import Psd
from mpirift.lisa.response import Instrument
from mpirift.lisa.signal import WindowFunction, arrival_time, signal_spectra
from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.binary import spa_time
from mpirift.parameters.parameter import Source
from mpirift.waveforms.interface import Model, Reach

#: (ascending frequencies, window, epoch) -> A, E and T, as from `signal_spectra`.
SignalSpectra = Callable[[Real, WindowFunction, float], Complex]

#: A signal fades in between this fraction of the band's lowest frequency and twice as much.
FLOOR = 0.2


def simulation_reach(f_min: float, time_to_merger: float) -> Reach:
    """Return how much of a waveform `render` asks for, for samples that begin `time_to_merger` before it."""
    least = Reach(f_min, max(time_to_merger, 0.0))
    return Reach(FLOOR * f_min, least.duration + _run_up(f_min, time_to_merger), least)


def _run_up(f_min: float, time_to_merger: float) -> float:
    """Return a time long enough to fade a chirp in without ringing: six times 1/sqrt(df/dt), or more."""
    return max(10 / (FLOOR * f_min), 6 * spa_time(max(time_to_merger, 0.0), f_min))


def render(signal: SignalSpectra, merger: float, grid: TimeGrid, f_min: float) -> Real:
    """Return the signal's samples on `grid`, or on its first part if the rest is zero.

    They are cut from a longer transform, in which the signal fades in before the grid begins.
    """
    run_up, ringing = _run_up(f_min, merger - grid.start), _run_up(f_min, 0.0)
    if (n_used := grid.index(merger + ringing)) == 0:
        return np.zeros((3, 0))
    fades_out = merger > grid.end + 2 * run_up
    n_before, end = int(1.25 * run_up / grid.step), grid.end + 1.25 * run_up if fades_out else merger + ringing
    n_fft = fast_length(n_before + int((end - grid.start) / grid.step) + 1)

    def window(times: Real) -> Real:
        outside = np.maximum(grid.start - times, times - grid.end) if fades_out else grid.start - times
        return ramp((run_up - outside) / (0.75 * run_up))

    f = grid.part(0, n_fft).frequencies
    first, full = np.searchsorted(f, [FLOOR * f_min, 2 * FLOOR * f_min])
    strain_cf = signal(f[first:-1], window, grid.time(-n_before))
    strain_cf[:, : full - first] *= ramp(f[first:full] / (FLOOR * f_min) - 1)
    strain_ct, padded_f = np.empty((3, n_used)), np.zeros(f.size, complex)
    for strain_t, strain_f in zip(strain_ct, strain_cf, strict=True):
        padded_f[first:-1] = strain_f
        np.divide(np.fft.irfft(padded_f, n_fft)[n_before : n_before + n_used], grid.step, out=strain_t)
    return strain_ct


def add_signal(
    series: TimeSeries, instrument: Instrument, model: Model, source: Source, f_min: float, factor: float = 1.0
) -> None:
    """Add `factor` times a source's signal to the samples, in place. May raise WaveformError."""
    merger = arrival_time(instrument, source)
    waveform = model.generate(model.binary(source), simulation_reach(f_min, merger - series.grid.start), exact=True)

    signal = partial(signal_spectra, waveform, model.modes, source, instrument)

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
