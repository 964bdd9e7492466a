"""The global search as `mpirift check` needs it: carried out if that is quick, and otherwise only timed."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from mpirift.diagnosis.known_sources import KnownSources, known_source
from mpirift.errors import WaveformError
from mpirift.inference.global_search import GlobalSearch
from mpirift.inference.problem import Problem
from mpirift.inference.screen import MIN_SNR
from mpirift.inference.seed import Seed
from mpirift.likelihood.cumulative_snr import rough_snr
from mpirift.runtime.pool import SerialPool
from mpirift.waveforms.registry import guide_model

#: A batch of tasks is given up if the rest of it would take this many seconds, to judge by this many tasks.
_PATIENCE, _N_TIMED = 5.0, 5


class SearchCost(NamedTuple):
    """The signal's peak, or the start in its place; and the CPU time of the part of the search that was skipped."""

    seed: Seed
    skipped_seconds: float = 0.0


class _TooSlow(Exception):
    """Its argument is the CPU time that is left to spend."""


class _ImpatientPool(SerialPool):
    def map(self, function: Callable[[Any, Any], Any], context: Any, tasks: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        seconds, began = list[float](), time.process_time()
        for index, result in super().map(function, context, tasks):
            seconds.append(time.process_time() - began)
            # The median ignores a task that had to wait for the compiler.
            if len(seconds) == _N_TIMED and (rest := statistics.median(seconds) * (len(tasks) - _N_TIMED)) > _PATIENCE:
                raise _TooSlow(rest)
            yield index, result
            began = time.process_time()


def search_cost(problem: Problem) -> SearchCost:
    """Find the signal near the start. A long search is cut short if a loud source is known to merge there."""
    name, snr = KnownSources.of(problem, problem.start.lisa_time).matched, 0.0
    guide, observation = guide_model(problem.model), problem.observation
    if name is not None and (truth := known_source(problem, name)).keys() >= set(guide.extra_names):
        with suppress(WaveformError):
            snr = rough_snr(observation, guide, truth, *observation.observed_intervals)
    try:
        return SearchCost(GlobalSearch(problem, _ImpatientPool() if snr > MIN_SNR else SerialPool()).run()[0])
    except _TooSlow as error:
        return SearchCost(Seed.of(problem.prior, problem.start, snr**2 / 2), error.args[0])
