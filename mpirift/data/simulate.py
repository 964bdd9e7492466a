"""Simulated samples: a signal, from its spectrum and without wrap-around, and Gaussian noise."""

from dataclasses import replace

import numpy as np

from mpirift.constants import DAY
from mpirift.data.time_series import TimeSeries, fast_length
from mpirift.lisa.fade import EXACT, Sweep
from mpirift.lisa.mixing import LOWER
from mpirift.lisa.noise import Psd
from mpirift.lisa.noise_matrix import DiagonalNoise, UnequalArmNoise
from mpirift.lisa.response import CHANNELS, Instrument
from mpirift.lisa.signal import arrival_time, signal_spectra
from mpirift.numerics.arrays import Real
from mpirift.parameters.binary import spa_time
from mpirift.parameters.parameter import Source
from mpirift.waveforms.interface import Model, Reach

#: A signal fades in between this fraction of the band's lowest frequency and twice as much.
FLOOR = 0.2


def simulation_reach(f_min: float, time_to_merger: float) -> Reach:
    """Return how much of a waveform `add_signal` asks for, for samples that begin `time_to_merger` before it."""
    least = Reach(f_min, max(time_to_merger, 0.0))
    return Reach(FLOOR * f_min, least.duration + _run_up(f_min, time_to_merger), least)


def _run_up(f_min: float, time_to_merger: float) -> float:
    """Return a time long enough to fade a chirp in without ringing: six times 1/sqrt(df/dt), or more."""
    return max(10 / (FLOOR * f_min), 6 * spa_time(max(time_to_merger, 0.0), f_min))


def fade_in(f: Real, f_min: float) -> Real:
    """Return the factor with which a simulated signal begins, below the band. It has two continuous derivatives."""
    x = np.clip(f / (FLOOR * f_min) - 1, 0.0, 1.0)
    return x - np.sin(2 * np.pi * x) / (2 * np.pi)


def add_signal(
    series: TimeSeries, instrument: Instrument, model: Model, source: Source, f_min: float, factor: float = 1.0
) -> None:
    """Add `factor` times a source's signal to the samples, in place. May raise WaveformError.

    They are cut from a longer transform, in which the signal fades in before they begin and out after they end.
    """
    instrument = replace(instrument, mixing=None)  # Samples are never mixed.
    grid, merger, ringing = series.grid, arrival_time(instrument, source), _run_up(f_min, 0.0)
    waveform = model.generate(model.binary(source), simulation_reach(f_min, merger - grid.start), exact=True)
    if (n_used := grid.index(merger + ringing)) == 0:
        return
    fade = Sweep.of(waveform, model.modes, FLOOR * f_min).fade(np.array([[grid.start, grid.end]]) - merger, EXACT)
    first, last = merger + np.array(fade.times(FLOOR * f_min))
    n_before = int((max(grid.start - first, 0.0) + ringing) / grid.step)
    n_fft = fast_length(n_before + max(int((last + ringing - grid.start) / grid.step), n_used))
    f = grid.part(0, n_fft).frequencies
    low, full = np.searchsorted(f, [FLOOR * f_min, 2 * FLOOR * f_min])
    strain_cf = signal_spectra(waveform, model.modes, source, instrument, f[low:-1], None, grid.time(-n_before), fade)
    strain_cf[:, : full - low] *= fade_in(f[low:-1][: full - low], f_min)
    padded_f = np.zeros(f.size, complex)
    for strain_t, strain_f in zip(series.strain_ct, strain_cf, strict=True):
        np.multiply(strain_f, factor / grid.step, out=padded_f[low:-1])
        strain_t[:n_used] += np.fft.irfft(padded_f, n_fft)[n_before : n_before + n_used]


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


def add_correlated_noise(series: TimeSeries, noise: UnequalArmNoise, seed: int) -> None:
    """Add Gaussian noise that follows the arms' lengths, in place. It is interpolated between times a week apart."""
    grid, random = series.grid, np.random.default_rng([seed, *b"noise"])
    n_fft = fast_length(grid.size)
    f, time_t = grid.part(0, n_fft).frequencies, grid.times(slice(None))
    f_k, first = noise.knots(_LOWEST, f[-1]), int(np.searchsorted(f, _LOWEST))
    white_cf = random.standard_normal((3, 2 * (f.size - first))).view(complex) * np.sqrt(n_fft / (4 * grid.step))
    times, step = np.linspace(grid.start, grid.end, 2 + int((grid.end - grid.start) / (7 * DAY)), retstep=True)
    for time in times:
        diagonal = DiagonalNoise.of(noise.model.tdi, f_k, noise.matrix(f_k, time), CHANNELS)
        strain_cf = white_cf * np.sqrt(diagonal.psd(f[first:]))
        for row, column, coefficient_f in zip(*LOWER, diagonal.mixing(f[first:]) if diagonal.mixing else ()):
            strain_cf[row] -= coefficient_f * strain_cf[column]
        strain_ct = np.fft.irfft(np.pad(strain_cf, ((0, 0), (first, 0))), n_fft)[:, : grid.size]
        series.strain_ct[:] += strain_ct * np.maximum(1 - abs(time_t - time) / step, 0)
