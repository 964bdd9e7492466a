"""Judge the triggers, loudest first.

A merger is fitted and subtracted and a glitch is cut out, and their blocks are scanned again. That removes the
triggers that they raised in the bank's other templates, and uncovers quieter sources.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from time import process_time
from typing import NamedTuple

import numpy as np

from mpirift.constants import DAY
from mpirift.data.observation import Observation
from mpirift.errors import NoSignalError
from mpirift.inference.global_search import MERGER_ZONE
from mpirift.inference.surroundings import FittedSource
from mpirift.likelihood.cumulative_snr import rough_snr
from mpirift.numerics.arrays import Range, Real
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import BINARY_PARAMETERS
from mpirift.runtime.console import progress
from mpirift.runtime.pool import Pool
from mpirift.search.bank import F_TOP, LONGEST, BankTemplate, build_bank
from mpirift.search.bursts import Burst, loudest_burst
from mpirift.search.clearing import Clearing
from mpirift.search.follow_up import FollowUp, fit_from_afar
from mpirift.search.inspirals import Inspiral, hole_near, holes, loudest_inspiral
from mpirift.search.scan import NOISE_LEVEL, SNR, TEMPLATE, TIME, scan, time_blocks
from mpirift.search.scene import SceneFitter, zone_of
from mpirift.search.search_space import SearchSpace
from mpirift.search.search_state import (
    ECHO,
    GLITCH,
    INSPIRAL,
    MERGER,
    POOR_FIT,
    QUIET,
    UNEXAMINED,
    Candidate,
    SearchState,
)

logger = logging.getLogger("mpirift")

#: The share of a source's SNR that its trigger recovers at least: usually, and for the lightest binaries.
_USUAL_SHARE, _LEAST_SHARE = 0.7, 0.3
#: An inspiral is fitted if it has this share of the least SNR, and the second of that of any source in its hole.
_INSPIRAL_SHARE, _LEFT_OVER = 0.8, 0.05
#: A merger this near (s) to the range that is searched could raise triggers within it.
_ARTEFACT_REACH = 2 * DAY
#: A merger is preferred to a rival unless that has this much more SNR^2.
_RIVAL_MARGIN = 12.0
#: No merger is fitted if another hypothesis beats the trigger's SNR by this factor.
_CLEAR_LEAD = 1.5
_MAX_REJECTIONS_PER_DAY = 20


class _Alternatives(NamedTuple):
    """The best matches to a trigger that are no merger."""

    burst: Burst
    inspiral: Inspiral | None
    #: Whether a louder source could have left the burst: a merger that was subtracted, or an inspiral that was not.
    is_artefact: bool

    @property
    def snr(self) -> float:
        """The higher SNR of the two."""
        return max(self.burst.snr, self.inspiral.snr if self.inspiral else 0.0)

    def rule_out(self, snr: float) -> bool:
        """Return whether a trigger of this SNR is not worth fitting as a merger."""
        return self.snr > (1.0 if self.is_artefact and not self.burst.brief else _CLEAR_LEAD) * snr


class TriggerLoop:
    """One search, on rank 0. It adds to `state`, and calls `checkpoint` whenever that could be saved."""

    def __init__(
        self,
        space: SearchSpace,
        observation: Observation,
        pool: Pool,
        state: SearchState,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        self._space, self._pool, self._state, self._checkpoint = space, pool, state, checkpoint
        self._less_mergers, self._n_subtracted = observation, 0
        first, last = space.times
        self._blocks = time_blocks(
            (max(first - _ARTEFACT_REACH, observation.start_time), min(last + _ARTEFACT_REACH, observation.end_time)),
            observation.f_min,
        )

    @cached_property
    def _bank(self) -> list[BankTemplate]:
        parts = (build_bank(ranges, self._less_mergers, self._pool) for ranges in self._space.bank_ranges)
        if not (bank := [template for part in parts for template in part]):
            raise self._space.guide_config.error(
                "search", "total_mass", "no binary within this range and [prior] merges in the band of the data"
            )
        return bank

    @property
    def _residual(self) -> Observation:
        """The data less the mergers and glitches found so far. Subtraction waits until it is needed."""
        mergers = self._state.having(MERGER)
        if new := mergers[self._n_subtracted :]:
            self._less_mergers = self._less_mergers.subtract(self._space.guide, [merger.source for merger in new])
            self._n_subtracted = len(mergers)
        series = self._less_mergers.series
        gaps = [
            (series.grid.index(glitch.t_first), series.grid.index(glitch.t_last))
            for glitch in self._state.having(GLITCH)
        ]
        return replace(self._less_mergers, series=series.with_gaps(gaps))

    def cost(self) -> tuple[int, float]:
        """Return the size of the bank, and the CPU time of a whole scan as judged from one block."""
        n_templates, began = len(self._bank), process_time()
        self._scan([len(self._blocks) // 2])
        return n_templates, (process_time() - began) * len(self._blocks)

    def run(self) -> None:
        """Scan the data, and judge triggers until none is left that could matter."""
        state, (first, last) = self._state, self._space.times
        masses = [template.binary.mass_1 + template.binary.mass_2 for template in self._bank]
        logger.info(
            "Searching %.4g days with %d templates, of total mass %.2g to %.2g",
            (last - first) / DAY,
            len(masses),
            min(masses),
            max(masses),
        )
        self._scan([block for block in range(len(self._blocks)) if block not in state.triggers])
        while (top := self._next_trigger()) is not None:
            block, trigger_d = top
            if block in state.stale:
                self._scan([block])
                continue
            self._add(self._judge(trigger_d))
            self._checkpoint()
        self._find_inspirals()
        self._list_the_rest()
        state.sifted = True

    def _find_inspirals(self) -> None:
        """Look before each long hole for inspirals that are too slow or too faint to have raised a trigger."""
        (first, last), settings = self._space.wanted_times, self._space.settings
        for hole in holes(self._residual):
            while hole[1] - hole[0] > DAY and first < hole[1] and hole[0] < last:
                least = settings.min_snr
                if settings.sources == "loudest":
                    least = max([least, *(merger.snr for merger in mergers_within(self._state, (first, last)))])
                inspiral = loudest_inspiral(residual := self._residual, self._space.bank_ranges[0], hole, self._pool)
                if inspiral is None or inspiral.snr < max(_INSPIRAL_SHARE * settings.min_snr, _USUAL_SHARE * least):
                    break
                # What is left of a source that has been judged must not be judged for ever.
                judged = (item for item in self._state.candidates if item.t_last > hole[0] and item.lisa_time < hole[1])
                if any(item.verdict != MERGER or inspiral.snr < _LEFT_OVER * item.snr for item in judged):
                    break
                self._add(self._as_inspiral(residual, inspiral, 1.0))
                self._checkpoint()

    def _as_inspiral(self, residual: Observation, inspiral: Inspiral, noise_level: float) -> Candidate:
        """Fit an inspiral. It then counts as a merger, though one that the data do not hold."""
        fit, min_snr = self._fit(residual, inspiral.binary, inspiral.lisa_time), self._space.settings.min_snr
        mismatch = self._space.mismatch
        if fit is not None and fit.snr >= min_snr * np.sqrt(noise_level) and fit.is_consistent(noise_level, mismatch):
            return self._as_new_merger(fit) or Candidate(ECHO, inspiral.lisa_time, inspiral.snr, *inspiral.times)
        verdict = QUIET if max(inspiral.snr, fit.snr if fit else 0.0) < min_snr * np.sqrt(noise_level) else INSPIRAL
        masses = {"mass_1": inspiral.binary.mass_1, "mass_2": inspiral.binary.mass_2}
        return Candidate(verdict, inspiral.lisa_time, inspiral.snr, *inspiral.times, masses)

    def _scan(self, indices: Sequence[int]) -> None:
        threshold, times = _USUAL_SHARE * self._space.settings.min_snr, [self._blocks[block] for block in indices]
        with progress("Searching", len(indices)) as advance:
            for i, trigger_nd in scan(self._residual, self._bank, times, threshold, self._pool):
                self._state.triggers[indices[i]] = trigger_nd
                self._state.stale.discard(indices[i])
                advance(1)
                self._checkpoint()

    def _open_triggers(self) -> tuple[np.ndarray, Real]:
        """Return the blocks and the triggers that no candidate accounts for, loudest first."""
        triggers = self._state.triggers
        block_n = np.concatenate([np.full(len(triggers[block]), block) for block in sorted(triggers)])
        trigger_nd = np.vstack([triggers[block] for block in sorted(triggers)])
        order = np.argsort(-trigger_nd[:, SNR], kind="stable")
        for candidate in self._state.candidates:
            order = order[~_within(trigger_nd[order, TIME], (candidate.t_first, candidate.t_last))]
        return block_n[order], trigger_nd[order]

    def _next_trigger(self) -> tuple[int, Real] | None:
        block_n, trigger_nd = self._open_triggers()
        first, last = self._space.times
        wanted_n = _within(trigger_nd[:, TIME], (first - MERGER_ZONE, last + MERGER_ZONE))
        if self._space.settings.sources == "loudest":
            loudest = max((merger.snr for merger in mergers_within(self._state, self._space.wanted_times)), default=0.0)
            wanted_n &= trigger_nd[:, SNR] > _LEAST_SHARE * loudest
        return (int(block_n[0]), trigger_nd[0]) if wanted_n.any() else None

    def _judge(self, trigger_d: Real) -> Candidate:
        """Compare the hypotheses: a merger, a burst, an inspiral that is cut off, and a subtraction artefact."""
        snr, time, noise_level = trigger_d[[SNR, TIME, NOISE_LEVEL]].tolist()
        residual, template = self._residual, self._bank[int(trigger_d[TEMPLATE])]
        others = self._alternatives(residual, time)
        fit = None if others.rule_out(snr) else self._fit(residual, template.binary, time)
        snr, min_snr = max(snr, fit.snr if fit else 0.0), self._space.settings.min_snr * np.sqrt(noise_level)
        around = _about(time, MERGER_ZONE / 2)
        if max(snr, others.snr) < min_snr:
            return Candidate(QUIET, time, snr, *around)
        # A ringdown is itself a burst, and noise decides which of the two fits better.
        is_as_good = fit is not None and fit.snr**2 > others.snr**2 - _RIVAL_MARGIN * noise_level
        if (
            fit is not None
            and fit.snr >= min_snr
            and is_as_good
            and fit.is_consistent(noise_level, self._space.mismatch)
        ):
            return self._as_new_merger(fit) or Candidate(ECHO, time, snr, *around)
        if others.is_artefact:
            return Candidate(ECHO, time, snr, *around)
        if others.inspiral is not None and others.inspiral.snr >= _USUAL_SHARE * max(snr, others.burst.snr):
            return self._as_inspiral(residual, others.inspiral, noise_level)
        glitch = self._as_glitch(others.burst, snr)
        return glitch or (fit and self._as_overlap(fit, min_snr)) or _as_poor_fit(fit, time, snr)

    def _as_overlap(self, fit: FollowUp, min_snr: float) -> Candidate | None:
        """Return the loudest merger if a poor fit is one of several, or lies under a glitch. Add the others."""
        space, (first, last) = self._space, zone_of(fit.source)
        fitter = SceneFitter(space.guide_config, residual := fit.problem.observation, space.guide, self._pool)
        part = residual.between(first - _ARTEFACT_REACH, last)
        clearing = Clearing(fit.problem, fitter, (part.start_time, part.end_time), F_TOP, seeks_glitches=True)
        scene = clearing.at_merger(FittedSource(fit.source, fit.snr))
        mergers = sorted((item for item in scene.sources if item.snr >= min_snr), key=lambda item: item.snr)
        if len(mergers) + bool(scene.glitches) < 2:
            return None
        *others, loudest = (
            Candidate(MERGER, item.source["lisa_time"], item.snr, *zone_of(item.source), item.source)
            for item in mergers
        )
        for other in others:
            self._add(other)
        return loudest

    def _alternatives(self, residual: Observation, time: float) -> _Alternatives:
        burst = loudest_burst(residual, (time - LONGEST, time + MERGER_ZONE))
        if self._is_artefact(residual, burst, time):
            return _Alternatives(burst, None, True)
        lightest = self._space.bank_ranges[0]  # Heavier binaries have no inspiral in the band.
        hole = hole_near(residual, time)
        return _Alternatives(burst, hole and loudest_inspiral(residual, lightest, hole, self._pool), False)

    def _is_artefact(self, residual: Observation, burst: Burst, time: float) -> bool:
        """Return whether a source that is already known is louder than the burst, at the burst's times."""
        mergers, inspirals = self._state.having(MERGER), self._state.having(INSPIRAL)
        if any(rough_snr(residual, self._space.guide, other.source, burst.times) > burst.snr for other in mergers):
            return True
        return not burst.brief and any(other.lisa_time > time and other.snr > burst.snr for other in inspirals)

    def _as_new_merger(self, fit: FollowUp) -> Candidate | None:
        """Return None if the fit has landed on a merger that is already subtracted."""
        arrival = fit.source["lisa_time"]
        if any(other.t_first <= arrival <= other.t_last for other in self._state.having(MERGER)):
            return None
        return Candidate(MERGER, arrival, fit.snr, *zone_of(fit.source), fit.source)

    def _as_glitch(self, burst: Burst, merger_snr: float) -> Candidate | None:
        if burst.brief and burst.snr >= merger_snr and (gate := self._gate(burst)):
            return Candidate(GLITCH, sum(burst.times) / 2, burst.snr, *gate)
        return None

    def _fit(self, residual: Observation, binary: Binary, time: float) -> FollowUp | None:
        space, values = self._space, {name: getattr(binary, name) for name in BINARY_PARAMETERS}
        values |= space.given | {"lisa_time": max(time, residual.start_time + 1)}
        try:
            return fit_from_afar(space.guide_config, residual, space.guide, values, self._pool)
        except NoSignalError:
            return None

    def _gate(self, burst: Burst) -> Range | None:
        """Return the times to cut out. A burst at the edge of an earlier cut shows that cut to be too short."""
        first, last = burst.times
        for glitch in self._state.having(GLITCH):
            if glitch.t_first <= last + MERGER_ZONE / 2 and first - MERGER_ZONE / 2 <= glitch.t_last:
                length = glitch.t_last - glitch.t_first
                first, last = min(first, glitch.t_first - length / 4), max(last, glitch.t_last + length / 2)
        return (first, last) if last - first < DAY else None

    def _add(self, candidate: Candidate) -> None:
        state = self._state
        state.candidates.append(candidate)
        if candidate.verdict == MERGER:
            logger.info(
                "Merger at %.0f s: SNR %.1f, masses %.4g and %.4g",
                candidate.lisa_time,
                candidate.snr,
                candidate.source["mass_1"],
                candidate.source["mass_2"],
            )
        elif candidate.verdict == INSPIRAL:
            logger.warning(
                "Warning: an inspiral of SNR %.0f would merge near %.0f s, where there are no data, but no binary fits "
                "it. It is not subtracted; to analyse it, give that time and masses near %.3g and %.3g as [start]",
                candidate.snr,
                candidate.lisa_time,
                *candidate.source.values(),
            )
        elif candidate.verdict != QUIET:
            logger.info("Rejected at %.0f s: SNR %.1f, %s", candidate.lisa_time, candidate.snr, candidate.verdict)
        if candidate.verdict in (MERGER, GLITCH):
            earliest = -np.inf if candidate.verdict == MERGER else candidate.t_first - LONGEST
            state.stale |= {
                block
                for block, (first, last) in enumerate(self._blocks)
                if earliest < last and first < candidate.t_last + _ARTEFACT_REACH
            }
        limit = _MAX_REJECTIONS_PER_DAY * (self._blocks[-1][1] - self._blocks[0][0] + 5 * DAY) / DAY
        if len(state.candidates) - len(state.having(MERGER)) > limit:
            raise self._space.guide_config.error(
                "noise",
                "psd",
                f"the search has rejected {limit:.0f} triggers, and more "
                "remain; the noise is far from this PSD. Mend it, or raise [search] min_snr",
            )

    def _list_the_rest(self) -> None:
        """Note the triggers that were too quiet to matter, but for those that may be artefacts of a louder one."""
        trigger_nd = self._open_triggers()[1]
        louder = [merger.lisa_time for merger in self._state.having(MERGER)]
        for snr, time in trigger_nd[_within(trigger_nd[:, TIME], self._space.times)][:, [SNR, TIME]].tolist():
            if snr >= self._space.settings.min_snr and not any(
                -2 * _ARTEFACT_REACH < time - other < _ARTEFACT_REACH / 2 for other in louder
            ):
                self._state.candidates.append(Candidate(UNEXAMINED, time, snr, time, time))
            louder.append(time)


def mergers_within(state: SearchState, times: Range) -> list[Candidate]:
    """Return the mergers that arrive within `times`, in order of time."""
    return sorted(
        (merger for merger in state.having(MERGER) if times[0] <= merger.lisa_time <= times[1]),
        key=lambda merger: merger.lisa_time,
    )


def _as_poor_fit(fit: FollowUp | None, time: float, snr: float) -> Candidate:
    ends = (*_about(time, MERGER_ZONE / 2), *(zone_of(fit.source) if fit else ()))
    return Candidate(POOR_FIT, time, snr, min(ends), max(ends))


def _about(time: float, reach: float) -> Range:
    return time - reach, time + reach


def _within(time_n: Real, times: Range) -> np.ndarray:
    return (times[0] <= time_n) & (time_n <= times[1])
