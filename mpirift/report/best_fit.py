"""The best fit against the data: all of a report that needs the data themselves."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.special import chdtrc, chdtri

from mpirift.config import Config
from mpirift.data.spectrum import Spectrum
from mpirift.errors import WaveformError
from mpirift.inference.prepared_likelihood import PreparedLikelihood
from mpirift.inference.problem import Problem
from mpirift.inputs.sources import injections
from mpirift.likelihood.marginal_likelihood import EXTRINSIC_FIELDS
from mpirift.lisa.signal import arrival_time, signal_spectra
from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.parameter import SKY_PARAMETERS, Source
from mpirift.waveforms.interface import Model, Waveform

#: The most frequencies at which each mode's power is evaluated. Without the other modes it is smooth.
_N_COARSE = 20000


class Excess(NamedTuple):
    """The SNR that the residual has beyond the noise's, and the chance that noise gives as much."""

    snr: float
    chance: float


@dataclass(frozen=True, eq=False)
class _OneMode:
    whole: Waveform
    index: int

    @property
    def f_max(self) -> float:
        return self.whole.f_max

    def spectra(self, f: Real) -> Complex:
        return self.whole.spectra(f)[[self.index]]

    def times(self, f: Real) -> Real:
        return self.whole.times(f)[[self.index]]


@dataclass(frozen=True, eq=False)
class BestFit:
    """The segment of data that a run analysed, and the best `source` that it found there."""

    config: Config
    problem: Problem
    likelihood: PreparedLikelihood
    source: Source

    @property
    def spectrum(self) -> Spectrum:
        """The data."""
        return self.likelihood.spectrum

    @property
    def channels(self) -> list[int]:
        """The rows of the channels that are used."""
        return np.flatnonzero(self.spectrum.weight_cf.any(axis=1)).tolist()

    @property
    def delay(self) -> float:
        """The merger's arrival at LISA, in seconds after the spectrum's epoch."""
        return arrival_time(self.problem.observation.instrument, self.source) - self.spectrum.epoch

    def _signal(self, waveform: Waveform, modes: tuple, source: Source, f: Real) -> Complex:
        return signal_spectra(
            waveform, modes, source, self.problem.observation.instrument, f, self.spectrum.window, self.spectrum.epoch
        )

    @property
    def strain_cf(self) -> Complex:
        """The best fit's spectra."""
        return self.likelihood.best_fit_cf

    @cached_property
    def snr_c(self) -> Real:
        """The best fit's SNR in each channel."""
        return np.sqrt(np.sum(self.spectrum.weight_cf * abs(self.strain_cf) ** 2, axis=1))

    @cached_property
    def by_mode(self) -> tuple[Real, Real, Real]:
        """Some frequencies, the amplitude there by mode, channel and frequency, and the SNR by mode and channel."""
        f = self.spectrum.f
        firsts = np.unique(np.searchsorted(f, np.geomspace(f[0], f[-1], _N_COARSE, endpoint=False)))
        coarse = f[(firsts + np.append(firsts[1:], f.size) - 1) // 2]
        amplitude_mcf = np.array(
            [
                abs(self._signal(_OneMode(self.likelihood.best_waveform, m), (mode,), self.source, coarse))
                for m, mode in enumerate(self.problem.model.modes)
            ],
            float,
        )
        weight_cf = np.add.reduceat(self.spectrum.weight_cf, firsts, axis=1)
        return coarse, amplitude_mcf, np.sqrt(np.sum(weight_cf * amplitude_mcf**2, axis=-1))

    def _whitened(self, strain_cf: Complex, channel: int) -> Complex:
        """Return a spectrum whose plain sum over frequencies, in noise, has a real part of unit variance."""
        weight_f = self.spectrum.weight_cf[channel]
        shift_f = np.exp(2j * np.pi * self.spectrum.f * self.delay)
        return strain_cf[channel] * np.sqrt(weight_f / np.count_nonzero(weight_f)) * shift_f

    def whitened_series(self, strain_cf: Complex, channel: int, n_samples: int = 4000) -> tuple[Real, Real]:
        """Return times about the loudest moment, counted from the merger, and a channel in units of the noise."""
        f = self.spectrum.f
        df, first = f[1] - f[0], round(f[0] / (f[1] - f[0]))
        size = scipy.fft.next_fast_len(6 * (first + f.size), real=True)
        series_t = scipy.fft.irfft(np.pad(self._whitened(strain_cf, channel), (first, 0)), size, norm="forward") / 2
        reach = min(n_samples, size) // 2
        rows = round(self._loudest_time * size * df) + np.arange(-reach, reach)
        return rows / (size * df), series_t[rows % size]

    def _power(self, strain_cf: Complex) -> Real:
        """Return the whitened power in independent steps of time from the merger on. Noise gives two per channel."""
        return np.sum(
            [abs(scipy.fft.ifft(self._whitened(strain_cf, channel), norm="forward")) ** 2 for channel in self.channels],
            axis=0,
        )

    @cached_property
    def _loudest_time(self) -> float:
        """When the best fit is loudest, counted from the merger. That is earlier if the data or the band end first."""
        f, start = self.spectrum.f, self.spectrum.window.start - self.spectrum.epoch - self.delay
        period = 1 / (f[1] - f[0])
        return start + (self._power(self.strain_cf).argmax() * period / f.size - start) % period

    @cached_property
    def excess(self) -> Excess:
        """The residual's most significant excess in spans about the loudest moment, where a wrong model shows most."""
        spectrum, n_values = self.spectrum, 2 * len(self.channels)
        step, reach = 1 / (spectrum.f[1] - spectrum.f[0]) / spectrum.f.size, min(2048, spectrum.f.size // 2)
        rows = round(self._loudest_time / step) + np.arange(-reach, reach)
        power_t = self._power(spectrum.strain_cf - self.strain_cf)[rows % spectrum.f.size]
        # A PSD that is too low, or a foreground at its yearly maximum, is no fault of the model.
        window_t = spectrum.window(spectrum.epoch + self.delay + step * rows)
        level = max(1.0, float(np.median(power_t[window_t >= 0.95 * window_t.max()]) / chdtri(n_values, 0.5)))
        spans = [power_t[reach - 3 * n : reach + n] / level for n in (1, 2, 4, 8, 16, 32, 64) if 3 * n <= reach]
        return min(
            (
                Excess(
                    float(np.sqrt(max(span.sum() - n_values * span.size, 0))),
                    float(chdtrc(n_values * span.size, span.sum())),
                )
                for span in spans
            ),
            key=lambda excess: (excess.chance, -excess.snr),
            default=Excess(0.0, 1.0),
        )

    def expected_snr(self, truth: Source) -> float | None:
        """Return the truth's SNR, from the model that injected it if one did; None if no model can make it."""
        observation, model = self.problem.observation, self.problem.model
        model, truth = next(
            (
                (theirs, source)
                for _, _, theirs, source in injections(self.config, model, observation.instrument)
                if source["coalescence_time"] == truth["coalescence_time"]
            ),
            (model, truth),
        )
        if _can_make(model, truth):
            with suppress(WaveformError):
                strain_cf = self.problem.signal(truth, self.spectrum, model)
                # The run's own SNR has the window applied exactly, which changes a like signal's by a like factor.
                exact = self.likelihood.snr / np.linalg.norm(self.snr_c)
                return float(exact * np.sqrt(self.spectrum.snr_squared(strain_cf)))
        return None

    def best_ln_likelihood_at(self, truth: Source) -> float | None:
        """Return ln L at the truth's masses, spins and sky; None if the model cannot make them.

        It is maximised over the other parameters, whose conventions differ between catalogues and models.
        """
        if not _can_make(self.problem.model, truth):
            return None
        target, ecliptic_nd = self.likelihood.target, np.array([[truth[name] for name in SKY_PARAMETERS]])
        try:
            waveform = self.problem.model.generate(self.problem.model.binary(truth), target.templates.reach)
            [overlaps] = target.sum.overlaps(waveform, ecliptic_nd)
        except WaveformError:
            return None
        value = float(target.marginaliser(overlaps).view(EXTRINSIC_FIELDS)["log_likelihood"][0])
        return None if np.isnan(value) else value


def _can_make(model: Model, source: Source) -> bool:
    return source.keys() >= set(model.extra_names) and not model.violation(model.binary(source))
