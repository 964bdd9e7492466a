"""The data of a run, with their instrument and noise, from which stretches are cut for the likelihood."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256

import numpy as np

from mpirift.data.simulate import Signal, add_signal, describe, simulation_reach, transform, window_error
from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import TimeSeries, fast_length
from mpirift.data.window import Window, brief_taper, gentle_taper
from mpirift.errors import InputError
from mpirift.lisa.noise import Psd, near_null
from mpirift.lisa.orbits import arm_spread
from mpirift.lisa.response import CHANNELS, Instrument
from mpirift.numerics.arrays import blocks
from mpirift.parameters.binary import Source
from mpirift.waveforms.interface import Model, Reach

logger = logging.getLogger("mpirift")

#: Seconds, by TDI generation and whether T is used. The noise of T and of TDI 2 falls steeply to low frequencies,
#: where a shorter taper would leak a burst of SNR above 2 or 3.
_SHORTEST_TAPER = {(1.5, False): 60.0, (1.5, True): 400.0, (2.0, False): 200.0, (2.0, True): 1600.0}
_WALK_SPAN = 2500.0  # s
#: Total masses before and after the merger. A taper outside them changes the posterior's widths by under 15%.
_PLUNGE, _RINGDOWN = 30, 15


@dataclass(frozen=True, eq=False)
class Observation:
    """Only rank 0 holds one. Times are in seconds of mission time, and frequencies in Hz."""

    series: TimeSeries
    instrument: Instrument
    psd: Psd
    f_min: float
    f_max: float
    channels: tuple[str, ...]
    #: The sources that were injected, or that a catalogue lists, by name.
    truths: Mapping[str, Source]
    #: Changes when the samples, the instrument or the PSD do, and not with the machine.
    digest: str
    #: Whether the samples hold noise, and not only signals.
    noisy: bool = True
    #: The time and total mass (s) of the merger under analysis, if `for_merger` found that the data miss it.
    missed_merger: tuple[float, float] | None = None

    @property
    def start_time(self) -> float:
        """The time of the first sample."""
        return self.series.grid.start

    @property
    def end_time(self) -> float:
        """One step after the last sample."""
        return self.series.grid.end

    @property
    def sample_interval(self) -> float:
        """The time between samples."""
        return self.series.grid.step

    @property
    def observed_intervals(self) -> list[tuple[float, float]]:
        """The times of the first and last sample of each stretch between gaps."""
        return [
            (self.series.grid.time(first), self.series.grid.time(last - 1)) for first, last in self.series.observed_rows
        ]

    @property
    def _shortest_taper(self) -> float:
        return max(_SHORTEST_TAPER[self.instrument.tdi, "T" in self.channels], 8 * self.sample_interval)

    @property
    def _leisure(self) -> float:
        return max(2 / self.f_min, self._shortest_taper)

    @property
    def _spans(self) -> list[float]:
        """The span of `Window.apply` for each channel that is transformed."""
        long_span = 2 / self.f_min
        # Below 1 mHz the noise of A and E in TDI 1.5 is a random walk, whose level at an edge shows in a short mean.
        span = max(_WALK_SPAN, 8 * self.sample_interval) if self.instrument.tdi == 1.5 else long_span
        return [span, span] + [long_span] * ("T" in self.channels)

    def reach(self, t_first: float, epoch: float) -> Reach:
        """Return how much of a `best_fit`'s waveform `corrected` asks for."""
        earliest = t_first - Window.outer_taper(t_first, epoch, self._leisure)
        return simulation_reach(self.f_min, epoch - max(self.start_time, earliest))

    def for_merger(self, lisa_time: float, time_scale: float) -> "Observation":
        """Return the data as they must be windowed for one merger, of total mass `time_scale` (s).

        A template takes the window as gain(t(f)), which needs tapers that outlast the chirp's stay at one frequency.
        While the data hold the merger it outweighs the errors of short ones. If they miss it, or cut into it, they
        must end before it, and gently.
        """
        without_t = replace(self, channels=tuple(name for name in self.channels if name != "T") or self.channels)
        for observation in (self, without_t):
            taper = max(observation._shortest_taper, _RINGDOWN * time_scale / 3)
            if any(
                first + taper + _PLUNGE * time_scale <= lisa_time <= last - taper - _RINGDOWN * time_scale
                for first, last in self.observed_intervals
            ):
                if observation is not self:
                    logger.info("T is left out: it needs a longer taper than fits beside the merger")
                return replace(observation, missed_merger=None)
        logger.info("The data miss the merger at %.10g s, or cut into it; only the inspiral is used", lisa_time)
        return replace(self, missed_merger=(lisa_time, time_scale))

    def window(self, t_first: float, t_last: float, epoch: float) -> Window:
        """Return the window over [t_first, t_last] for a merger at `epoch`. It has no pieces if there are no data."""
        if self.missed_merger is None:
            segments, taper = self.observed_intervals, partial(brief_taper, epoch)
        else:
            taper = partial(gentle_taper, *self.missed_merger)
            segments = [(first, min(last, self.missed_merger[0])) for first, last in self.observed_intervals]
            # A segment with no room for one such taper would hold all the error, and little of the signal.
            segments = [(first, last) for first, last in segments if last - first > taper(last, np.inf)] or segments
        return Window.over(segments, t_first, t_last, epoch, taper, self._shortest_taper, self._leisure)

    def spectrum(
        self,
        t_first: float,
        t_last: float,
        epoch: float,
        f_min: float | None = None,
        f_max: float | None = None,
        padding: float = 0.0,
    ) -> Spectrum:
        """Return the spectrum of [t_first, t_last], for a merger at `epoch`, in the band or a part of it.

        Tapers lie outside the stretch where the data go on. At least `padding` seconds of zeros follow the window.
        """
        grid, tdi = self.series.grid, self.instrument.tdi
        f_low, f_high = max(f_min or 0.0, self.f_min), min(f_max or np.inf, self.f_max)
        window = self.window(t_first, t_last, epoch)
        if not window.corners.size:
            raise InputError(
                f"there are no data between {t_first:.10g} and {t_last:.10g} s: they run from "
                f"{self.start_time:.10g} to {self.end_time:.10g} s, with {len(self.series.gaps)} gaps"
            )
        first, last = grid.index(window.start), grid.index(window.end)
        padded = grid.part(first, first + fast_length(last - first + int(padding / grid.step)))
        duration = padded.size * padded.step
        bins = slice(int(np.ceil(f_low * duration)), min(int(f_high * duration) + 1, padded.size // 2))
        if bins.stop - bins.start < 2:
            raise InputError(f"{duration:.6g} s of data resolve no frequencies between {f_low:g} and {f_high:g} Hz")

        f, used = np.arange(bins.start, bins.stop) / duration, np.isin(CHANNELS, self.channels)
        strain_cf = transform(self.series.strain_ct[:, first:last], padded, window, self._spans, bins, epoch)
        notched = near_null(f, tdi, arm_spread(self.instrument.orbits), 0.2 / window.taper_lengths.min())
        weight_cf = np.zeros((3, f.size))
        for block in blocks(f.size):
            np.divide(4 / duration, self.psd(f[block]), out=weight_cf[:, block], where=used[:, None] & ~notched[block])
        return Spectrum(f, strain_cf, weight_cf, epoch, window, self.noisy)

    def corrected(self, spectrum: Spectrum, best_fit: Signal) -> Spectrum:
        """Make the window act exactly on a best fit. The spectrum's data are changed in place, and returned in a copy.

        Templates take the window as gain(t(f)), which is inexact for a short taper. The data take on that same error,
        and the two cancel.
        """
        grid, f, spans = self.series.grid, spectrum.f, self._spans
        first, step = grid.index(spectrum.gain.start), (f[-1] - f[0]) / (f.size - 1)
        padded = grid.part(first, first + round(1 / (step * grid.step)))
        bins = slice(round(f[0] / step), round(f[0] / step) + f.size)
        correction_cf = window_error(best_fit, spectrum.epoch, spectrum.gain, spans, padded, bins, self.f_min)
        correction_cf[len(spans) :] = 0
        spectrum.strain_cf[:, : correction_cf.shape[1]] += correction_cf
        return replace(spectrum, correction_cf=correction_cf)

    def subtract(self, model: Model, sources: Iterable[Source]) -> "Observation":
        """Return a copy with the signals of `sources` removed. May raise WaveformError."""
        series, digest = replace(self.series, strain_ct=self.series.strain_ct.copy()), self.digest
        for source in sources:
            add_signal(series, self.instrument, model, source, self.f_min, factor=-1.0)
            digest = sha256(f"{digest} less {describe(model, source)}".encode()).hexdigest()
        return replace(self, series=series, digest=digest)
