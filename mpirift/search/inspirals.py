"""Inspirals whose merger falls in a gap or after the data.

Such a signal is little more than a frequency and its rate of change. So one family of templates, which differ only in
mass, is tried at every time of merger. Each range of the time that is left has a filter of its own, for the last data
before the hole. The bank of mergers takes the last cycles before a hole for a heavier binary's merger, so its triggers
there are set against this hypothesis too.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mpirift.constants import DAY
from mpirift.data.observation import Observation
from mpirift.likelihood.matched_filter import MatchedFilter, short_spectrum
from mpirift.numerics.arrays import Range, Real, blocks
from mpirift.numerics.fastmath import phasors
from mpirift.parameters.binary import Binary, component_masses, frequency_before_merger
from mpirift.runtime.pool import Pool
from mpirift.search.bank import LONGEST, MODEL, BankRanges, BankTemplate
from mpirift.search.scan import FilterSegment
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model

#: The ends of the ranges of the time (s) from the hole's edge to the merger.
_TIMES_LEFT = (0.0, *(45 * DAY / 4.0 ** np.arange(5, -1, -1)).tolist())
#: A filter holds the data for this many times its longest time left, within these limits (s).
_STRETCH, _STRETCHES = 6, (DAY, 12 * DAY)
#: Above this frequency (Hz) an inspiral adds little.
_F_MAX = 0.012
#: Neighbouring templates differ in phase by this much (r.m.s.), and in ln(chirp mass) by at most the second.
_PHASE_STEP, _LONGEST_STEP = 0.7, 0.03
#: Fewer cycles cannot be told from whatever else the data hold at their edge.
_FEWEST_CYCLES = 5
_TEMPLATES_PER_TASK = 200


class Inspiral(NamedTuple):
    """The best match, and the times over which it could trigger the bank."""

    snr: float
    binary: Binary
    lisa_time: float
    times: Range


def hole_near(observation: Observation, time: float) -> Range | None:
    """Return the next gap or the time after the data, if an inspiral that it cuts off could trigger at `time`."""
    edge, resumption = next(hole for hole in holes(observation) if time < hole[1])
    return (edge, resumption) if edge - 2 * LONGEST <= time <= edge + 2 * LONGEST else None


def holes(observation: Observation) -> list[Range]:
    """Return the gaps, and all the time after the data."""
    edges = [*observation.series.edge_ib.ravel()[1:].tolist(), math.inf]
    return list(zip(edges[::2], edges[1::2], strict=True))


@cache
def _master(mass_ratio: float, spins: tuple[float, float]) -> tuple[BankTemplate, Real]:
    """Return the template of a chirp mass of 1e6, and its t(f). Those of other masses are scaled copies."""
    binary = Binary(*component_masses(1e6, mass_ratio), *spins)
    waveform = load_model(MODEL).generate(binary, Reach(5e-6, np.inf))
    f_k = np.geomspace(5e-6, 0.7 * waveform.f_max, 60000)
    time_k = np.maximum.accumulate(waveform.times(f_k)[0])
    phase_k = np.pi * np.append(0.0, np.cumsum(((time_k[1:] + time_k[:-1]) * np.diff(f_k))[::-1]))[::-1]
    amplitude_k = abs(waveform.spectra(f_k)[0])
    return BankTemplate(binary, f_k, amplitude_k / amplitude_k.max(), phase_k), time_k


@dataclass(frozen=True, eq=False)
class _Filter:
    """The data of a `stretch` (s) before a hole's `edge`, for mergers that follow it by a time within `left`."""

    segment: FilterSegment
    edge: float
    stretch: float
    left: Range
    shape: tuple[float, tuple[float, float]]

    def _band(self, chirp_mass: float) -> Range:
        highest = frequency_before_merger(chirp_mass, max(self.left[0], 1.0))
        return frequency_before_merger(chirp_mass, self.left[1] + self.stretch), 1.1 * highest

    def chirp_masses(self, low: float, high: float) -> Iterator[float]:
        """Yield the templates' chirp masses within a range, as long as they are in the band."""
        while low <= high and self._band(low)[1] > self.segment.filter.f[0]:
            yield low
            # About the last e-folding of the time left counts, since most of the SNR comes last.
            left = max(self.left[0], self.left[1] / 4)
            heard = min(self.stretch, 3 * left)
            rate = 3 / 8 * frequency_before_merger(low, left + heard / 2) / (left + heard / 2)
            low *= math.exp(min(_PHASE_STEP / (5 / 3 * np.pi * rate * heard**2 / math.sqrt(180)), _LONGEST_STEP))

    def best(self, chirp_mass: float) -> tuple[float, float, float]:
        """Return the highest SNR of one template, its chirp mass and its time of merger."""
        (master, time_k), scale = _master(*self.shape), chirp_mass / 1e6
        low, high = self._band(chirp_mass)
        band = self.segment.filter.within(low, min(high, master.f_k[-1] / scale))
        if band.f.size < 8:
            return 0.0, chirp_mass, self.edge
        f, amplitude_f = band.f * scale, np.interp(band.f * scale, master.f_k, master.amplitude_k)
        amplitude_f /= amplitude_f.max()
        strain_f = amplitude_f * phasors(np.interp(f, master.f_k, master.phase_k) / (2 * np.pi))
        time_t, snr_squared_t = self.segment.series(band, strain_f.astype(np.complex64))
        # The filter divides by the whole template's power, of which the data hold only a share. Half a cycle more is
        # counted, so that no merger gains by a signal that it barely reaches.
        time_f, total_f = scale * np.interp(f, master.f_k, time_k), np.cumsum(band.weight_cf[0] * amplitude_f**2)
        last_t = self.edge - time_t
        highest_t = np.interp(last_t, time_f, band.f, left=0)
        held_t = np.interp(last_t + 0.25 / np.maximum(highest_t, band.f[0]), time_f, total_f)
        held_t -= np.interp(last_t - self.stretch, time_f, total_f)
        is_heard_t = (highest_t * np.minimum(self.stretch, last_t - time_f[0]) > _FEWEST_CYCLES) & (held_t > 0)
        snr_squared_t = np.divide(snr_squared_t * total_f[-1], held_t, out=np.zeros(time_t.size), where=is_heard_t)
        return math.sqrt(snr_squared_t.max()), chirp_mass, float(time_t[snr_squared_t.argmax()])


def _best_of(filters: list[_Filter], task: tuple[int, list[float]]) -> tuple[float, float, float]:
    return max(map(filters[task[0]].best, task[1]))


def loudest_inspiral(observation: Observation, ranges: BankRanges, hole: Range, pool: Pool) -> Inspiral | None:
    """Return the best inspiral that merges in a hole, no longer after its edge than the data have lasted."""
    edge, resumption = hole
    horizon = min(resumption - edge, 0.9 * (edge - observation.start_time))
    spin_1z, spin_2z = np.clip(0.0, *np.transpose([ranges.spin_1z, ranges.spin_2z])).tolist()
    shape, filters = (float(np.clip(0.5, *ranges.mass_ratio)), (spin_1z, spin_2z)), list[_Filter]()
    for least, most in pairwise([left for left in _TIMES_LEFT if left < horizon] + [min(horizon, _TIMES_LEFT[-1])]):
        stretch, times = float(np.clip(_STRETCH * most, *_STRETCHES)), (edge + least, edge + most)
        span = edge - stretch - (most - least), times[1] + LONGEST
        spectrum = short_spectrum(observation.between(edge - stretch, edge), span, (0.0, _F_MAX), times[0])
        if spectrum is not None and least < most:
            segment = FilterSegment(MatchedFilter.of(spectrum, observation.instrument).in_single_precision(), times)
            filters.append(_Filter(segment, edge, min(stretch, edge - observation.start_time), (least, most), shape))
    tasks = [
        (n, masses[part])
        for n, masses in enumerate(list(item.chirp_masses(*ranges.chirp_masses)) for item in filters)
        for part in blocks(len(masses), size=_TEMPLATES_PER_TASK)
    ]
    snr, chirp_mass, time = max(pool.gather(_best_of, filters, tasks), default=(0.0, 0.0, 0.0))
    if not snr > 0:
        return None
    times = edge - 2 * LONGEST, min(resumption, edge + 2 * LONGEST)
    return Inspiral(snr, Binary(*component_masses(chirp_mass, shape[0]), *shape[1]), time, times)
