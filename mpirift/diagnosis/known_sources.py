"""Which of the sources that are known to be in the data a run has found."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mpirift.diagnosis.warning import RunWarning
from mpirift.errors import WaveformError
from mpirift.inference.problem import Problem
from mpirift.lisa.signal import arrival_time
from mpirift.parameters.parameter import GROUPS, IN_PLANE_SPINS, VIEW_SPINS, Source
from mpirift.parameters.prior import Prior
from mpirift.waveforms.lal_form import own_form
from mpirift.waveforms.registry import guide_model

#: A source matches if it merges within the time window's length of the best fit, or within this many seconds.
_LEAST_TOLERANCE = 3600.0
_MOST_NAMED = 20
#: The parameters that change as a binary precesses, or that are counted from a direction which does.
TURNING = (
    *(*IN_PLANE_SPINS, *VIEW_SPINS, *GROUPS["spins"], "tilt_1", "tilt_2", "phi_12", "phi_jl", "theta_jn", "chi_p"),
    *("iota", "phase", "reference_phase", "psi", "lisa_psi"),
)


def is_at_other_frequency(source: Source, prior: Prior) -> bool:
    """Return whether a source's spins hold at another frequency than those of a precessing run."""
    ours = prior.fixed.get("reference_frequency")
    return ours is not None and not math.isclose(source.get("reference_frequency", ours), ours, rel_tol=1e-8)


def known_source(problem: Problem, name: str) -> Source:
    """Return a known source. For a precessing run an aligned one gains the parameters of precession."""
    source, model = problem.observation.truths[name], problem.model
    if not model.is_precessing or "reference_frequency" in source:
        return source
    source = {**source, **dict.fromkeys(VIEW_SPINS, 0.0)}
    source["reference_frequency"] = problem.prior.fixed["reference_frequency"]
    with suppress(ValueError, WaveformError):
        return own_form(guide_model(model), source)
    return source


@dataclass(frozen=True)
class KnownSources:
    """The `lisa_time` of each known source by name, of the best fit, and of the start."""

    times: dict[str, float]
    found: float
    start: float
    tolerance: float

    @classmethod
    def of(cls, problem: Problem, lisa_time: float) -> KnownSources:
        """Set the problem's known sources against a best fit that merges at `lisa_time`, but for subtracted ones."""
        observation = problem.observation
        times = {name: arrival_time(observation.instrument, source) for name, source in observation.truths.items()}
        for merger in (arrival_time(observation.instrument, source) for source in problem.subtracted):
            name, time = min(times.items(), key=lambda item: abs(item[1] - merger), default=("", np.inf))
            if abs(time - merger) < min(abs(time - lisa_time), _LEAST_TOLERANCE):
                del times[name]
        tolerance = max(float(np.ptp(problem.prior.bounds["lisa_time"])), _LEAST_TOLERANCE)
        return cls(times, lisa_time, problem.start.lisa_time, tolerance)

    def _by_distance(self, time: float) -> list[str]:
        return sorted(self.times, key=lambda name: abs(self.times[name] - time))

    @property
    def nearest(self) -> str | None:
        """The source that merges nearest to the best fit."""
        return next(iter(self._by_distance(self.found)), None)

    @property
    def matched(self) -> str | None:
        """The same, if it is near enough to be the source that was found."""
        name = self.nearest
        return name if name is not None and abs(self.times[name] - self.found) <= self.tolerance else None

    def others_within(self, first: float, last: float) -> list[str]:
        """Return the sources that merge between two times, but for the matched one."""
        matched = self.matched
        return [name for name in self._by_distance(self.found) if name != matched and first <= self.times[name] <= last]

    def named(self, names: Sequence[str]) -> str:
        """Return the sources' names and times, for a sentence."""
        listed = ", ".join(f"'{name}' at {self.times[name]:.0f} s" for name in names[:_MOST_NAMED])
        more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        return f"the known source{'s' * (len(names) > 1)} {listed}{more}"

    def unmatched(self, neighbours_subtracted: bool) -> Iterator[RunWarning]:
        """Yield a warning if the run has passed over sources that it may have been meant to find.

        Where the neighbours are subtracted, each merger has a run of its own.
        """
        at_start, found = self._by_distance(self.start)[0], f"The best fit merges at {self.found:.0f} s"
        if self.matched is None:
            key, serious = "[start] lisa_time", not neighbours_subtracted
            message = (
                f"{found}, and does not match {self.named(self._by_distance(self.found))}. Most likely the run has "
                "found another signal or a glitch; check [start] lisa_time, and the times of the known sources."
            )
        elif neighbours_subtracted:
            return
        elif abs(self.times[at_start] - self.start) < min(abs(self.times[self.matched] - self.start), self.tolerance):
            key, serious = "[search] sources", True
            message = (
                f"{found}, with '{self.matched}', but the start points at {self.named([at_start])}. Most likely the "
                "louder one drew the run away; fit both with [search] sources = all."
            )
        elif close := self.others_within(self.found - self.tolerance, self.found + self.tolerance):
            key, serious = "[search] sources", False
            message = f"{found}, and leaves out {self.named(close)}; fit them all with [search] sources = all."
        else:
            return
        yield RunWarning(kind="truth", key=key, serious=serious, message=message)
