"""The global search for the posterior's peaks, with a cheap model.

It is one multi-start optimisation (`explore`), run on a sequence of ever sharper likelihoods, each of which starts from
the peaks of the one before: first the F-statistic of the last cycles, and then ln L on a ladder of ever lower
starting frequencies.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from mpirift.constants import DAY
from mpirift.errors import NoSignalError
from mpirift.inference.binned_landscape import BinnedLandscape
from mpirift.inference.problem import Problem
from mpirift.inference.screen import MIN_SNR, filter_for, first_frequency, screen
from mpirift.inference.seed import Seed, climbed
from mpirift.inference.segments import segment_for
from mpirift.inference.surrogate_state import SurrogateState
from mpirift.inference.surroundings import Surroundings
from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.limits import check_snr
from mpirift.lisa.signal import barycentre_time
from mpirift.numerics.arrays import Range
from mpirift.parameters.binary import Binary
from mpirift.runtime.pool import Pool
from mpirift.sampling.multi_start import BRIEF, THOROUGH, Effort, explore

#: The ladder's rungs lie this factor apart in frequency, while more than this share of SNR^2 is left below them.
_RUNG_RATIO, _RUNG_SHARE = 2.5, 0.1
#: A true peak reaches this share of the ln L that its F promises, but for noise.
_PROMISE_KEPT = 0.8
#: The share of SNR^2 that the last rung leaves out. It is what makes a long signal costly.
_LAST_SHARE = 0.002
#: A louder signal is sought this far (s) beyond a time window that may move, and beyond one that may not.
_FAR, _NEAR = 2 * DAY, 8 * 3600.0
#: No two mergers are told apart within this time (s).
MERGER_ZONE = 1800.0


@dataclass
class SearchProgress:
    """The seeds with which each finished stage ended, by its name, and the waveforms made. A checkpoint holds this."""

    stages: dict[str, list[Seed]] = field(default_factory=dict)
    n_waveforms: int = 0
    #: The calls of a costly model that have followed.
    surrogate: SurrogateState = field(default_factory=SurrogateState)
    #: What has been taken out of the data that these stages have searched.
    surroundings: Surroundings | None = None

    def restart(self, surroundings: Surroundings) -> None:
        """Forget all that was found in other data."""
        self.stages, self.surrogate, self.surroundings = {}, SurrogateState(), surroundings


@dataclass(frozen=True, eq=False)
class GlobalSearch:
    """The search of one problem, on rank 0. It adds to `progress`, and repeats no stage that this holds."""

    problem: Problem
    pool: Pool
    progress: SearchProgress = field(default_factory=SearchProgress)
    #: That of the last rung.
    effort: Effort = THOROUGH

    def run(self) -> list[Seed]:
        """Return the peaks that matter, highest first, or raise NoSignalError."""
        problem, (earliest, latest) = self.problem, self.problem.prior.bounds["lisa_time"]
        if "lisa_time" not in problem.movable:
            return self._within_window()
        times = 2 * earliest - latest, 2 * latest - earliest
        seeds = self._screened("near the start", near := self._narrowed(times))
        louder = self._louder_elsewhere(seeds, near, _FAR)
        found = self._about(louder.lisa_time, latest - earliest) if louder else []
        # Beside a hole, F can promise what is not there.
        is_louder = found and all(found[0].ln_likelihood > seed.ln_likelihood for seed in seeds)
        seeds = found if is_louder else self._confirmed("in any window", seeds, times)
        if earliest <= seeds[0].lisa_time <= latest or not self._is_another_in_window(seeds[0]):
            return seeds
        return self._within_window()

    def _about(self, time: float, reach: float) -> list[Seed]:
        """Return the peaks within `reach` of a time away from the start, if there are any."""
        times = time - reach, time + reach
        try:
            return self._confirmed("elsewhere", self._screened("elsewhere", times), times)
        except NoSignalError:
            return []

    def _within_window(self) -> list[Seed]:
        times = self.problem.prior.bounds["lisa_time"]
        seeds = self._screened("in the window", self._narrowed(times))
        if louder := self._louder_elsewhere(seeds, times, _NEAR):
            raise NoSignalError(
                f"the signal lies outside the time window, {times[0]:.0f} to {times[1]:.0f} s: it matches far "
                f"better near lisa_time = {louder.lisa_time:.0f}"
            )
        return self._confirmed("in the window", seeds, times)

    def _narrowed(self, times: Range) -> Range:
        """Return those of some times that an earlier run leaves open, with room to spare."""
        if (earlier := self.problem.start.times) is None:
            return times
        room = (earlier[1] - earlier[0]) / 2 + merger_zone(self.problem.start.binary)
        first, last = max(times[0], earlier[0] - room), min(times[1], earlier[1] + room)
        return (first, last) if first < last else times

    def refined(self, seeds: Sequence[Seed]) -> list[Seed]:
        """Return the peaks that the last rung has near some `seeds`."""
        return self._rung("again", self.problem.unbounded(), list(seeds), 0.0)

    def climbed(self, seed: Seed) -> tuple[dict[str, float], float]:
        """Return the source and the SNR at the peak that is nearest to a seed, roughly. May raise NoSignalError."""
        landscape = self._landscape(self.problem, [seed], 0.0)
        if (peak := landscape.climb(seed.trial(landscape.shared.sky), -np.inf)[0]) is None:
            raise NoSignalError("no signal found near the start: the likelihood has no peak there")
        source = landscape.shared.source(peak)
        source["coalescence_time"] = barycentre_time(self.problem.observation.instrument, source)
        return source, Seed.at(landscape.space, peak).snr

    def _stage(self, name: str, work: Callable[[np.random.Generator], tuple[list[Seed], int]]) -> list[Seed]:
        if name not in self.progress.stages:
            self.progress.stages[name], cost = work(np.random.default_rng([self.problem.seed, *name.encode()]))
            self.progress.n_waveforms += cost
        return self.progress.stages[name]

    def _screened(self, name: str, times: Range, by_promise: bool = True, insists: bool = True) -> list[Seed]:
        work = partial(screen, self.problem.unbounded(times), self.pool, times, by_promise, insists)
        seeds = self._stage(f"screen {name}", work)
        check_snr(seeds[0].snr if seeds else 0.0)
        return seeds

    def _louder_elsewhere(self, seeds: Sequence[Seed], times: Range, reach: float) -> Seed | None:
        """Return where the start or the best seed matches far better, if that is outside `times` and within `reach`.

        A heavy binary's template matches a part of a loud signal's inspiral, and may pass for a signal of its own.
        """
        problem, observation = self.problem.unbounded(), self.problem.observation
        wider = max(times[0] - reach, observation.start_time), times[1] + reach
        loudest, least = None, max(1.3 * seeds[0].ln_likelihood + 50 if seeds else 0.0, MIN_SNR**2 / 2)
        for seed in (Seed.of(problem.prior, problem.start), *seeds[:1]):
            made = filter_for(problem, seed.intrinsic_d, wider)
            value = None if made is None else made.filter.value(seed.intrinsic_d)
            if value is not None and value["log_likelihood"] > least and not times[0] <= value["lisa_time"] <= times[1]:
                least = value["log_likelihood"]
                loudest = replace(seed, lisa_time=float(value["lisa_time"]), ln_likelihood=least)
        return loudest

    def _is_another_in_window(self, seed: Seed) -> bool:
        """Return whether the time window still holds a merger once a signal outside it is subtracted."""
        problem = self.problem.unbounded((seed.lisa_time - _NEAR, seed.lisa_time + _NEAR))
        source = replace(self, problem=problem).climbed(seed)[0]
        residual = problem.observation.subtract(problem.guide.model, [source])
        without = replace(self.problem, observation=residual)
        window = self.problem.prior.bounds["lisa_time"]
        others = replace(self, problem=without)._screened("of the residual", window, insists=False)
        # What an imperfect model leaves of a loud merger lies at that merger's own time.
        zone = merger_zone(problem.prior.binary(seed.intrinsic_d))
        return bool(others) and others[0].snr > MIN_SNR + 1 and abs(others[0].lisa_time - seed.lisa_time) > zone

    def _confirmed(self, name: str, seeds: list[Seed], times: Range) -> list[Seed]:
        """Take the seeds down the ladder. If they fall short of their promise, try the peaks of the plain F too."""
        found, promise = self._descended(name, seeds, times)
        if found[0].ln_likelihood < _PROMISE_KEPT * promise - 20:
            others = self._descended(f"{name}, again", self._screened(f"{name}, again", times, False), times)[0]
            found = max(found, others, key=lambda peaks: peaks[0].ln_likelihood)
        if not found[0].snr > MIN_SNR:
            raise NoSignalError(
                f"no signal found near the start: the best match has SNR {found[0].snr:.1f}, "
                f"and {MIN_SNR:.0f} is needed"
            )
        return found

    def _descended(self, name: str, seeds: list[Seed], times: Range) -> tuple[list[Seed], float]:
        """Return the peaks that the seeds and the start lead to, and the ln L that the first seed promised."""
        problem = self.problem.unbounded(times)
        seeds = [
            *seeds[:1],
            Seed.of(problem.prior, problem.start, seeds[0].ln_likelihood if seeds else 0.0),
            *seeds[1:],
        ]
        cumulative = CumulativeSnr.of(
            problem.guide.required(seeds[0].intrinsic_d),
            problem.guide.model.modes,
            problem.observation,
            seeds[0].lisa_time,
        )
        f_min = first_frequency(cumulative, problem.prior.binary(seeds[0].intrinsic_d).chirp_mass)
        promise, number, is_last = seeds[0].ln_likelihood / (1 - cumulative.share_below(f_min)), 0, False
        while not is_last:
            number, f_min = number + 1, f_min / _RUNG_RATIO
            is_last = cumulative.share_below(f_min) < _RUNG_SHARE / _RUNG_RATIO**2
            seeds = self._rung(f"{number} {name}", problem, seeds, 0.0 if is_last else f_min)
        return seeds, promise

    def _rung(self, name: str, problem: Problem, seeds: list[Seed], f_min: float) -> list[Seed]:
        def work(rng: np.random.Generator) -> tuple[list[Seed], int]:
            landscape = self._landscape(problem, seeds, f_min)
            tilted = [seed.tilted(problem.prior.space, rng) for seed in seeds]
            sky, widths = landscape.shared.sky, climbed(tilted)
            # Seeds that share a plateau with a higher one are tried only while climbs keep ending in new places.
            own = [seed for n, seed in enumerate(tilted) if not any(other.holds(seed) for other in tilted[:n])]
            others = (seed.trial(sky) for seed in tilted if seed not in own)
            draws = (seed.draw(sky, rng) for seed in itertools.cycle(widths))
            fresh = filter(None, itertools.chain.from_iterable(itertools.zip_longest(draws, others)))
            known, least = [seed.trial(sky) for seed in own], MIN_SNR**2 / 4
            peaks, cost = explore(landscape, self.pool, known, fresh, rng, least, BRIEF if f_min else self.effort)
            return [Seed.at(landscape.space, peak) for peak in peaks], cost

        if not (found := self._stage(f"rung {name}", work)):
            raise NoSignalError("no signal found near the start: the likelihood has no peak there")
        return found

    def _landscape(self, problem: Problem, seeds: Sequence[Seed], f_min: float) -> BinnedLandscape:
        """Return the likelihood above `f_min` or, if that is zero, of all but the last share."""
        segment = segment_for(problem, seeds, f_min, _LAST_SHARE)
        return BinnedLandscape.about(problem.guide, segment.spectrum(problem.observation), seeds[0])


def merger_zone(binary: Binary) -> float:
    """Return the time (s) within which two mergers are not told apart."""
    return max(MERGER_ZONE, 100 * binary.time_scale)
