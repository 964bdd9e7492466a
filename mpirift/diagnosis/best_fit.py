"""The best fit against the data and the truth. A run makes these measurements, so none transforms the whole data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.fft
from scipy.special import chdtrc, chdtri

from mpirift.config import Config
from mpirift.data.spectrum import Spectrum
from mpirift.errors import NoSignalError, WaveformError
from mpirift.inference.audit import exact_ln_likelihood
from mpirift.inference.prepared_likelihood import PreparedLikelihood
from mpirift.inference.problem import Problem
from mpirift.inputs.sources import injections
from mpirift.likelihood.marginal_likelihood import with_position
from mpirift.likelihood.profile_likelihood import ProfileLikelihood
from mpirift.lisa.response import CHANNELS
from mpirift.lisa.signal import arrival_time, signal_spectra
from mpirift.numerics.arrays import BLOCK, Complex, Integer, Real, blocks
from mpirift.parameters.parameter import Source
from mpirift.runtime.pool import SerialPool
from mpirift.waveforms.interface import Model, Waveform

#: The most frequencies at which a signal's power is evaluated: for the checks, and by mode for a figure.
_N_COARSE, _N_BY_MODE = 4000, 20000
#: The residual is examined for this many time steps on either side of the loudest moment.
_N_STEPS = 2048
#: An excess is looked for from 3 n steps before that moment to n after it.
_SPANS = (1, 2, 4, 8, 16, 32, 64)


class MergerExcess(NamedTuple):
    """The SNR that the residual has beyond the noise's, and the chance that noise gives as much."""

    snr: float
    chance: float


@dataclass(frozen=True, eq=False)
class BestFit:
    """The segment of data that a run analysed, and the best `source` that it found there."""

    config: Config
    problem: Problem
    likelihood: PreparedLikelihood
    source: Source
    _waveforms: dict[tuple[str, float], Waveform | None] = field(default_factory=dict)

    @property
    def spectrum(self) -> Spectrum:
        """The data."""
        return self.likelihood.spectrum

    @cached_property
    def channels(self) -> list[int]:
        """The rows of the channels that are used."""
        return np.flatnonzero(self._coarse[1].any(axis=1)).tolist()

    @property
    def neighbours_subtracted(self) -> bool:
        """Whether the other mergers have been taken out of the data."""
        return self.config.listed_neighbours is not None

    @cached_property
    def lisa_time(self) -> float:
        """The merger's arrival at LISA."""
        return arrival_time(self.problem.observation.instrument, self.source)

    @property
    def _step(self) -> float:
        """The time between independent values of the whitened data: the inverse of the band's width."""
        f = self.spectrum.f
        return 1 / (f[1] - f[0]) / f.size

    def _bands(self, n_bands: int) -> tuple[Integer, Real]:
        """Return the middle bins of bands of equal ratio, and the summed weights by channel and band."""
        f = self.spectrum.f
        firsts = np.unique(np.searchsorted(f, np.geomspace(f[0], f[-1], n_bands, endpoint=False)))
        middles = (firsts + np.append(firsts[1:], f.size) - 1) // 2
        return middles, np.add.reduceat(self.spectrum.weight_cf, firsts, axis=1)

    @cached_property
    def _coarse(self) -> tuple[Integer, Real]:
        return self._bands(_N_COARSE)

    def _signal(self, waveform: Waveform, modes: tuple, source: Source, f: Real, only: int | None = None) -> Complex:
        """Return a signal without the frequencies that pass while nothing is observed, or `only` one mode."""
        observation = self.spectrum.observation
        window = observation.series.is_observed
        fade = None if only is None else lambda f: np.eye(len(modes))[only, :, None]
        return signal_spectra(waveform, modes, source, observation.instrument, f, window, self.spectrum.epoch, fade)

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
        middles, weight_cf = self._bands(_N_BY_MODE)
        coarse, modes, waveform = self.spectrum.f[middles], self.problem.model.modes, self.likelihood.best_waveform
        amplitude_mcf = np.array(
            [abs(self._signal(waveform, modes, self.source, coarse, m)) for m in range(len(modes))], float
        )
        return coarse, amplitude_mcf, np.sqrt(np.sum(weight_cf * amplitude_mcf**2, axis=-1))

    def whitened_series(self, strain_cf: Complex, channel: int, n_samples: int = 4000) -> tuple[Real, Real]:
        """Return times about the loudest moment, counted from the merger, and a channel in units of the noise."""
        f, weight_f = self.spectrum.f, self.spectrum.weight_cf[channel]
        df, first = f[1] - f[0], round(f[0] / (f[1] - f[0]))
        shift_f = np.exp(2j * np.pi * f * (self.lisa_time - self.spectrum.epoch))
        whitened_f = strain_cf[channel] * np.sqrt(weight_f / np.count_nonzero(weight_f)) * shift_f
        size = scipy.fft.next_fast_len(6 * (first + f.size), real=True)
        series_t = scipy.fft.irfft(np.pad(whitened_f, (first, 0)), size, norm="forward") / 2
        half = min(n_samples, size) // 2
        rows = round(self._loudest_time * size * df) + np.arange(-half, half)
        return rows / (size * df), series_t[rows % size]

    @cached_property
    def _loudest_time(self) -> float:
        """When the best fit is loudest, counted from the merger. That is earlier if the data or the band end first.

        Each frequency's power is placed at the t(f) of the (2,2) mode.
        """
        (middles, weight_cf), waveform = self._coarse, self.likelihood.best_waveform
        power_f = np.sum(weight_cf * abs(self.strain_cf[:, middles]) ** 2, axis=0)
        f = self.spectrum.f[middles]
        time_f = waveform.times(f[f <= waveform.f_max])[0]
        order = np.argsort(time_f)
        time_t, total_t = time_f[order], power_f[order].cumsum()
        before_t, after_t = (np.interp(time_t + steps * self._step, time_t, total_t) for steps in (-2, 2))
        return float(time_t[np.argmax(after_t - before_t)])

    def _residual_power(self, channel: int, bands: Sequence[Mapping[str, Any]]) -> Real:
        """Return a channel's whitened power in time steps from the loudest moment on, cyclically. Noise gives two.

        Sums of adjacent bins keep only the times about that moment, and leave white noise white. So the transform is
        short however long the data are.
        """
        spectrum, f = self.spectrum, self.spectrum.f
        n_summed, n_used = max(f.size // (8 * _N_STEPS), 1), np.count_nonzero(spectrum.weight_cf[channel])
        angle = 2 * np.pi * (self.lisa_time + self._loudest_time - spectrum.epoch)
        shift_k, sums = np.exp(1j * angle * (f[:n_summed] - f[0])), []
        for part in blocks(f.size // n_summed * n_summed, size=max(BLOCK // n_summed, 1) * n_summed):
            residual_f = spectrum.strain_cf[channel, part] - self.strain_cf[channel, part]
            residual_f *= np.sqrt(spectrum.weight_cf[channel, part])
            sums.append(residual_f.reshape(-1, n_summed) @ shift_k)
        sum_f = np.concatenate(sums)
        first_f = f[::n_summed][: sum_f.size]
        # Noise that the PSD underrates in one band would pass for bursts.
        for band in bands:
            if band["channel"] == CHANNELS[channel] and not band["fits"] and band["variance"] > 1:
                sum_f[(band["f_min"] <= first_f) & (first_f <= band["f_max"])] /= np.sqrt(band["variance"])
        return abs(scipy.fft.ifft(sum_f * np.exp(1j * angle * first_f), norm="forward")) ** 2 / n_used

    def excess(self, bands: Sequence[Mapping[str, Any]]) -> MergerExcess:
        """Return the residual's most significant excess about the loudest moment, where a wrong fit shows most.

        `bands` are those of `check_residual`.
        """
        spectrum, n_values = self.spectrum, 2 * len(self.channels)
        power_t = np.sum([self._residual_power(channel, bands) for channel in self.channels], axis=0)
        half = min(_N_STEPS, power_t.size // 2)
        rows = np.arange(-half, half)
        spans = [power_t[rows[half - 3 * n : half + n]] for n in _SPANS if 3 * n <= half]
        if not spectrum.noisy:
            return MergerExcess(float(np.sqrt(max((span.sum() for span in spans), default=0.0))), 0.0)
        # A PSD that is too low, or a foreground at its yearly maximum, is no fault of the fit.
        observed_t = spectrum.observation.series.is_observed(self.lisa_time + self._loudest_time + self._step * rows)
        observed_t |= not observed_t.any()
        level = max(1.0, float(np.median(power_t[rows][observed_t]) / chdtri(n_values, 0.5)))
        sums = [(n_values * span.size, span.sum() / level) for span in spans]
        return min(
            (MergerExcess(float(np.sqrt(max(total - n, 0))), float(chdtrc(n, total))) for n, total in sums),
            key=lambda excess: (excess.chance, -excess.snr),
            default=MergerExcess(0.0, 1.0),
        )

    def _waveform(self, model: Model, truth: Source) -> Waveform | None:
        """Return a known source's waveform, or None if the model cannot make it. Each is made once."""
        if (key := (model.identity, truth["coalescence_time"])) not in self._waveforms:
            self._waveforms[key] = None
            if _can_make(model, truth):
                with suppress(WaveformError):
                    self._waveforms[key] = model.generate(model.binary(truth), self.likelihood.target.templates.reach)
        return self._waveforms[key]

    def expected_snr(self, truth: Source) -> float | None:
        """Return the truth's SNR, from the model that injected it if one did; None if no model can make it."""
        observation, model = self.problem.observation, self.problem.model
        model, truth = next(
            (
                (injection.model, injection.source)
                for injection in injections(self.config, model, observation.instrument)
                if injection.source["coalescence_time"] == truth["coalescence_time"]
            ),
            (model, truth),
        )
        if (waveform := self._waveform(model, truth)) is None:
            return None
        middles, weight_cf = self._coarse
        try:
            if self.likelihood.profile.sum.nodes.edges:
                return (
                    self.spectrum.snr_squared(self.spectrum.signal(waveform, model.modes, truth)(self.spectrum.f))
                    ** 0.5
                )
            true_cf = self._signal(waveform, model.modes, truth, self.spectrum.f[middles])
        except WaveformError:
            return None
        # The errors of the coarse sum cancel in the ratio to the best fit, whose SNR is exact.
        best_cf = self._signal(
            self.likelihood.best_waveform, self.problem.model.modes, self.source, self.spectrum.f[middles]
        )
        true, best = (np.sum(weight_cf * abs(strain_cf) ** 2) for strain_cf in (true_cf, best_cf))
        return float(self.likelihood.snr * np.sqrt(true / best))

    def best_ln_likelihood_at(self, truth: Source, exact: bool) -> float | None:
        """Return ln L at the truth's masses, spins and sky; None if the model cannot make them.

        It is maximised over the other parameters, whose conventions differ between catalogues and models. Unless it is
        `exact`, it holds only near the best fit.
        """
        if (waveform := self._waveform(self.problem.model, truth)) is None:
            return None
        profile, ecliptic_nd = self.likelihood.profile, np.array([self.likelihood.profile.sky.view_of(truth)])
        try:
            if exact:
                spectrum = self.spectrum.at_epoch(arrival_time(self.problem.observation.instrument, truth))
                intrinsic_d = self.problem.prior.point(self.problem.model.binary(truth))
                profile = ProfileLikelihood.about(
                    profile.templates, spectrum, intrinsic_d, waveform, self.likelihood.ln_likelihood, profile.sky
                )
            [overlaps] = profile.sum.overlaps(waveform, ecliptic_nd)
            [value] = with_position(profile.marginaliser(overlaps)[None], ecliptic_nd, profile.epoch)
        except WaveformError, NoSignalError:
            return None
        if exact and np.isfinite(value["log_likelihood"]):
            return exact_ln_likelihood(self.spectrum, waveform, self.problem.model.modes, value, SerialPool())
        return None if np.isnan(value["log_likelihood"]) else float(value["log_likelihood"])


def _can_make(model: Model, source: Source) -> bool:
    return source.keys() >= set(model.extra_names) and not model.violation(model.binary(source))
