"""How the data are windowed for one merger, and what that window does to a signal exactly.

A template is multiplied by window(t(f)). That is the stationary-phase approximation, and holds while a taper lasts much
longer than the SPA time 1 / sqrt(df/dt). If the data hold the merger, its SNR outweighs the errors of short tapers in
the inspiral. If they miss it, or cut into it, they must end before it, with a long taper.
"""

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mpirift.constants import SOLAR_MASS
from mpirift.data.observation import Observation
from mpirift.data.simulate import FLOOR, SignalSpectra, render, simulation_reach
from mpirift.data.spectrum import Spectrum, windowed_transform
from mpirift.data.time_series import TimeGrid, fast_length
from mpirift.data.window import Window, ramp
from mpirift.errors import InputError
from mpirift.lisa.signal import WindowFunction
from mpirift.numerics.arrays import Complex, Range, Real
from mpirift.parameters.binary import chirp_mass, frequency_before_merger, spa_time
from mpirift.waveforms.interface import Reach

logger = logging.getLogger("mpirift")

#: Seconds, by TDI generation and whether T is used. The noise of T and of TDI 2 falls steeply to low frequencies,
#: where a shorter taper would leak a burst of SNR above 2 or 3.
_SHORTEST_TAPER = {(1.5, False): 60.0, (1.5, True): 400.0, (2.0, False): 200.0, (2.0, True): 1600.0}
#: Below 1 mHz the noise of A and E in TDI 1.5 is a random walk, whose level at an edge shows in a mean this short (s).
_WALK_SPAN = 2500.0
#: Total masses before and after the merger. A taper outside them changes the posterior's widths by under 15%.
_PLUNGE, _RINGDOWN = 30, 15


@dataclass(frozen=True, eq=False)
class Windowing:
    """An observation, and the tapers that suit one merger in it."""

    observation: Observation
    #: The time and the total mass (s) of the merger, if the data miss it.
    missed_merger: tuple[float, float] | None = None

    @classmethod
    def for_merger(cls, observation: Observation, lisa_time: float, time_scale: float) -> "Windowing":
        """Choose the tapers for a merger of total mass `time_scale` (s). T is left out if its own are too long."""
        channels = tuple(name for name in observation.channels if name != "T") or observation.channels
        for windowing in (cls(observation), cls(replace(observation, channels=channels))):
            taper = max(windowing._shortest_taper, _RINGDOWN * time_scale / 3)
            if any(
                first + taper + _PLUNGE * time_scale <= lisa_time <= last - taper - _RINGDOWN * time_scale
                for first, last in observation.observed_intervals
            ):
                if windowing.observation is not observation:
                    logger.info("T is left out: it needs a longer taper than fits beside the merger")
                return windowing
        logger.info("The data miss the merger at %.10g s, or cut into it; only the inspiral is used", lisa_time)
        return cls(observation, (lisa_time, time_scale))

    @property
    def without_samples(self) -> "Windowing":
        """The same with an empty series, to be sent to other ranks along with a spectrum."""
        series = replace(self.observation.series, strain_ct=np.zeros((3, 0)))
        return replace(self, observation=replace(self.observation, series=series))

    @property
    def _shortest_taper(self) -> float:
        observation = self.observation
        shortest = _SHORTEST_TAPER[observation.instrument.tdi, "T" in observation.channels]
        return max(shortest, 8 * observation.series.grid.step)

    @property
    def _least_outer_taper(self) -> float:
        return max(2 / self.observation.f_min, self._shortest_taper)

    @property
    def _spans(self) -> list[float]:
        """The span of `Window.apply` for each channel that is transformed."""
        observation = self.observation
        long_span = 2 / observation.f_min
        span = max(_WALK_SPAN, 8 * observation.series.grid.step) if observation.instrument.tdi == 1.5 else long_span
        return [span, span] + [long_span] * ("T" in observation.channels)

    def reach(self, t_first: float, epoch: float) -> Reach:
        """Return how much of a best fit's waveform `corrected` asks for."""
        earliest = t_first - Window.outer_taper(t_first, epoch, self._least_outer_taper)
        return simulation_reach(self.observation.f_min, epoch - max(self.observation.start_time, earliest))

    def window(self, t_first: float, t_last: float, epoch: float) -> Window:
        """Return the window over [t_first, t_last] for a merger at `epoch`. It has no pieces if there are no data."""
        intervals, taper = self.observation.observed_intervals, partial(_short_taper, epoch)
        if self.missed_merger is not None:
            taper = partial(_long_taper, *self.missed_merger)
            intervals = [(first, min(last, self.missed_merger[0])) for first, last in intervals]
            # An interval with no room for one such taper would hold all the error, and little of the signal.
            intervals = [(first, last) for first, last in intervals if last - first > taper(last, np.inf)] or intervals
        window = Window.over(intervals, t_first, t_last, epoch, taper, self._shortest_taper, self._least_outer_taper)
        return replace(window, merger=epoch) if self.missed_merger is None and window.is_open(epoch) else window

    def spectrum(
        self, t_first: float, t_last: float, epoch: float, band: Range = (0.0, np.inf), padding: float = 0.0
    ) -> Spectrum:
        """Return the spectrum of [t_first, t_last], for a merger at `epoch`, followed by `padding` seconds of zeros.

        Where the data go on, the tapers lie outside those times.
        """
        observation, window = self.observation, self.window(t_first, t_last, epoch)
        if not window.corners.size:
            raise InputError(
                f"there are no data between {t_first:.10g} and {t_last:.10g} s: they run from "
                f"{observation.start_time:.10g} to {observation.end_time:.10g} s, with "
                f"{len(observation.series.gaps)} gaps"
            )
        grid = observation.series.grid
        n_samples = grid.index(window.end) - grid.index(window.start) + int(padding / grid.step)
        return Spectrum.of(observation, window, epoch, band, n_samples, self._spans, 0.2 / window.taper_lengths.min())

    def corrected(self, spectrum: Spectrum, best_fit: SignalSpectra) -> Spectrum:
        """Add to the data the error that window(t(f)) makes on a best fit, so that it cancels from d - h there.

        A spectrum can take hundreds of MB, so the result takes over the array of the one that is given.
        """
        grid, f = self.observation.series.grid, spectrum.f
        first, step = grid.index(spectrum.window.start), (f[-1] - f[0]) / (f.size - 1)
        padded = grid.part(first, first + round(1 / (step * grid.step)))
        bins = slice(round(f[0] / step), round(f[0] / step) + f.size)
        correction_cf = self._window_error(best_fit, spectrum.epoch, spectrum.window, padded, bins)
        correction_cf[len(self._spans) :] = 0
        spectrum.strain_cf[:, : correction_cf.shape[1]] += correction_cf
        return replace(spectrum, correction_cf=correction_cf)

    def _window_error(
        self, signal: SignalSpectra, merger: float, window: Window, grid: TimeGrid, bins: slice
    ) -> Complex:
        """Return the signal times window(t(f)), less the transform of the signal times the window in time.

        The result covers the first of `bins`, as far as the two differ. While the window is flat over the merger they
        differ only in the early inspiral, and a coarse time grid will do.
        """
        duration, nyquist, f_min, span = (
            grid.size * grid.step,
            0.5 / grid.step,
            self.observation.f_min,
            min(self._spans),
        )
        f_full, f_zero = _frequencies_at_tapers(signal, merger, window, span, FLOOR * f_min, nyquist)
        tapers = window.taper_lengths[(window.corners[:, ::2].ravel() < merger) | (f_full >= nyquist)]
        bandwidth = min(f_zero, nyquist) + max(16 / tapers.min(), 4 / span)
        n_coarse = min(grid.size, fast_length(int(2 * duration * bandwidth)))
        bins = slice(bins.start, min(bins.stop, n_coarse // 2))
        if bins.stop <= bins.start:
            return np.zeros((3, 0), complex)

        def early_part(f: Real, window: WindowFunction, epoch: float) -> Complex:
            strain_cf = np.zeros((3, f.size), complex)
            if n := int(np.searchsorted(f, f_zero)):
                strain_cf[:, :n] = signal(f[:n], window, epoch) * ramp((f_zero - f[:n]) / (f_zero - f_full))
            return strain_cf

        coarse = TimeGrid(grid.start, duration / n_coarse, n_coarse)
        strain_ct = render(early_part, merger, coarse, f_min)
        exact_cf = windowed_transform(strain_ct, coarse, window, self._spans, bins, merger)
        return early_part(np.arange(bins.start, bins.stop) / duration, window, merger) - exact_cf


def _frequencies_at_tapers(
    signal: SignalSpectra, merger: float, window: Window, span: float, f_low: float, nyquist: float
) -> tuple[float, float]:
    """Return a frequency above which the signal meets no taper, and a higher one by which it can be faded out."""
    f = np.geomspace(f_low, nyquist, 100)

    def highest(until: float) -> float:
        present = np.flatnonzero(signal(f, lambda times: (times < until).astype(float), merger).any(axis=0))
        return float(f[min(present.max(initial=0) + 1, f.size - 1)])

    # Every model ends by 0.3 / M, so this leaves the ringdown 200 M.
    ringdown = 60 / highest(np.inf)
    for start, full, fall, end in window.corners:
        full = max(full, start + span)
        if full < merger and merger + ringdown <= min(fall, end - span):
            f_full = highest((full + merger) / 2)
            return f_full, f_full + max(f_full / 2, 40 / (merger - full))
    return nyquist, 2 * nyquist


def _short_taper(merger: float, edge: float, interval_length: float) -> float:
    """Return the length of a taper that stays clear of the merger, and costs little of the inspiral."""
    return min(abs(edge - merger) / 4, 30 * np.sqrt(abs(edge - merger)), interval_length / 8)


def _long_taper(merger: float, time_scale: float, edge: float, interval_length: float) -> float:
    """Return the length of a taper that lasts three SPA times at its middle, for a total mass `time_scale` (s)."""
    length, chirp = 100 * time_scale, chirp_mass(0.5, 0.5) * time_scale / SOLAR_MASS
    for _ in range(10):
        middle = abs(edge - merger) + length / 2
        length = 3 * spa_time(middle, frequency_before_merger(chirp, middle))
    return min(length, interval_length / 2)
