"""Run the bank over the data, a block of some days at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from mpirift.data.observation import Observation
from mpirift.likelihood.matched_filter import MatchedFilter, short_spectrum
from mpirift.numerics.arrays import Range, Real
from mpirift.runtime.pool import Pool
from mpirift.search.bank import LONGEST, BankTemplate

#: The columns of an array of triggers. The noise level is the filter's variance over what the PSD predicts, or 1.
SNR, TIME, NOISE_LEVEL, TEMPLATE = range(4)

#: Only the loudest trigger in each interval of this many seconds is kept.
_CLUSTER = 1800.0
_TEMPLATES_PER_TASK = 48
#: The median of SNR^2 in noise, for one channel and for two.
_MEDIANS = {1: 1.3863, 2: 3.3567}


@dataclass(frozen=True)
class FilterSegment:
    """Data ready to be filtered, for arrivals within `times`. Delays count from the first of these."""

    filter: MatchedFilter
    times: Range

    @classmethod
    def of(cls, observation: Observation, times: Range, f_max: float) -> FilterSegment | None:
        """Cut the data out, or return None if there are none."""
        ringing = 1.5 / observation.f_min
        cut = times[0] - 1.5 * LONGEST - ringing, times[1] + ringing
        if (spectrum := short_spectrum(observation, cut, (0.0, f_max), times[0])) is None:
            return None
        return cls(MatchedFilter.of(spectrum, observation.instrument).in_single_precision(), times)

    def series(self, band: MatchedFilter, strain_f: np.ndarray) -> tuple[Real, Real]:
        """Return the arrival times and the SNR^2 of a template that is given on a `band` of the filter."""
        delay_t, snr_squared_t = band(strain_f)
        n_times = int((self.times[1] - self.times[0]) / delay_t[1]) + 1
        return self.times[0] + delay_t[1] * np.arange(n_times), snr_squared_t[:n_times]


def time_blocks(times: Range, f_min: float) -> list[Range]:
    """Split a range of arrival times evenly, into blocks that are long beside a template."""
    edges = np.linspace(*times, 2 + int((times[1] - times[0]) / (7 * (LONGEST + 3 / f_min)))).tolist()
    return list(pairwise(edges))


def _clustered(trigger_nd: Real) -> Real:
    trigger_nd = trigger_nd[np.lexsort((trigger_nd[:, TEMPLATE], -trigger_nd[:, SNR]))]
    return trigger_nd[np.unique(trigger_nd[:, TIME] // _CLUSTER, return_index=True)[1]]


def _filter(context: tuple[Sequence[BankTemplate], float], task: tuple[FilterSegment | None, range]) -> Real:
    (bank, threshold), (segment, indices), found = context, task, [np.zeros((0, 4))]
    if segment is None:
        return found[0]
    for index in indices:
        template = bank[index]
        band = segment.filter.within(template.f_k[0], template.f_k[-1])
        if band.f.size < 4:
            continue
        time_t, snr_squared_t = segment.series(band, template.strain(band.f))
        if snr_squared_t.max() > threshold**2:
            # The Galaxy's seasons, or a PSD that is too low, would raise triggers, so the threshold follows the noise.
            level = max(float(np.median(snr_squared_t[:: 1 + time_t.size // 2000])) / _MEDIANS[len(band.data_cf)], 1.0)
            middle_t = snr_squared_t[1:-1]
            peaks = 1 + np.flatnonzero(
                (middle_t > level * threshold**2) & (middle_t >= snr_squared_t[:-2]) & (middle_t >= snr_squared_t[2:])
            )
            found.append(
                np.column_stack(np.broadcast_arrays(np.sqrt(snr_squared_t[peaks]), time_t[peaks], level, index))
            )
    return _clustered(np.vstack(found))


class _Tasks(Sequence):
    """Each block with each part of the bank. A block is cut out only when its turn comes."""

    def __init__(self, observation: Observation, bank: Sequence[BankTemplate], times: Sequence[Range]) -> None:
        self._bank, self._n_blocks = bank, len(times)
        self.parts = [
            range(len(bank))[first : first + _TEMPLATES_PER_TASK] for first in range(0, len(bank), _TEMPLATES_PER_TASK)
        ]
        f_max = max(template.f_k[-1] for template in bank)
        self._segment = lru_cache(4)(lambda block: FilterSegment.of(observation, times[block], f_max))

    def __len__(self) -> int:
        return self._n_blocks * len(self.parts)

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        block, part = divmod(index, len(self.parts))
        segment, templates = self._segment(block), [self._bank[i] for i in self.parts[part]]
        band = min(template.f_k[0] for template in templates), max(template.f_k[-1] for template in templates)
        return segment and FilterSegment(segment.filter.within(*band), segment.times), self.parts[part]


def scan(
    observation: Observation, bank: Sequence[BankTemplate], times: Sequence[Range], threshold: float, pool: Pool
) -> Iterator[tuple[int, Real]]:
    """Yield the index of each block in `times`, in any order, with its triggers above the `threshold` in SNR."""
    tasks, parts = _Tasks(observation, bank, times), dict[int, list[Real]]()
    for index, trigger_nd in pool.map(_filter, (bank, threshold), tasks):
        block = index // len(tasks.parts)
        parts.setdefault(block, []).append(trigger_nd)
        if len(parts[block]) == len(tasks.parts):
            yield block, _clustered(np.vstack(parts.pop(block)))
