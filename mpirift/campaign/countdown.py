"""A countdown: one source, analysed in ever more of the same data as its merger nears."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from mpirift.campaign.injection import heard_snr, stored_settings
from mpirift.config import Config
from mpirift.config.sections.sources import StartSection
from mpirift.config.values import as_setting
from mpirift.constants import DAY
from mpirift.inference.problem import Problem
from mpirift.inputs.problem import held_names
from mpirift.inputs.start_values import start_values
from mpirift.lisa.signal import arrival_time
from mpirift.parameters.parameter import BINARY_PARAMETERS, Source
from mpirift.waveforms.interface import Model
from mpirift.waveforms.registry import aligned_guide, guide_model

#: A known source is the one that is meant if it merges within the time window's length of the start, or within this.
_NEAR = 2 * DAY


def in_units(seconds: float) -> str:
    """Write a length of time in the largest unit of which it is a whole number: `7 d`, `90 min`."""
    size, unit = next((pair for pair in ((DAY, "d"), (3600, "h"), (60, "min")) if seconds % pair[0] == 0), (1, "s"))
    return f"{as_setting(seconds / size)} {unit}"


class Stage(NamedTuple):
    """One analysis of a countdown. The last has all the data, and no `time_left` (s)."""

    time_left: float | None
    #: When its data end.
    end_time: float
    #: The known source's rough SNR in them.
    expected_snr: float | None

    @property
    def folder(self) -> str:
        """The name of its sub-folder."""
        return "all_data" if self.time_left is None else f"before_{in_units(self.time_left).replace(' ', '')}"


@dataclass(frozen=True, eq=False)
class Countdown:
    """The stages that a configuration asks for. They count down to `merger_time`."""

    config: Config
    model: Model
    data_digest: str
    merger_time: float
    stages: tuple[Stage, ...]
    #: The start's values that must be every stage's, since the prior depends on them.
    held: Source

    @classmethod
    def of(cls, config: Config, problem: Problem) -> Countdown:
        """Lay out the stages of the `problem` that all the data pose."""
        assert config.countdown is not None
        observation, start = problem.observation, problem.start.lisa_time
        earliest, latest = problem.prior.bounds["lisa_time"]
        known = {arrival_time(observation.instrument, source): source for source in observation.truths.values()}
        near = [time for time in known if abs(time - start) <= max(latest - earliest, _NEAR)]
        merger = min(near, key=lambda time: abs(time - start), default=start)
        truth = known[merger] if near else None
        guide = (guide_model if "reference_frequency" in (truth or ()) else aligned_guide)(
            replace(problem.model, costly=True)
        )
        if config.countdown.merger_time is not None:
            merger = config.countdown.merger_time
        # A whole number of seconds is the same on every CPU.
        merger, stages = float(round(merger)), []
        for time_left in (*config.countdown.time_left, None):
            end = observation.end_time if time_left is None else merger - time_left
            if time_left is not None and not observation.start_time + time_left < end < observation.end_time:
                raise config.error(
                    "countdown",
                    "time_left",
                    f"{in_units(time_left)} before the merger at {merger:.10g} s needs data from before "
                    f"{end - time_left:.10g} to after {end:.10g} s, and they run from {observation.start_time:.10g} "
                    f"to {observation.end_time:.10g} s",
                )
            heard = [(first, min(last, end)) for first, last in observation.observed_intervals if first < end]
            stages.append(Stage(time_left, end, None if truth is None else heard_snr(observation, guide, truth, heard)))
        values = start_values(config, observation, problem.model)
        held = [*held_names(config, values), *["lisa_time"] * (config.prior.time_window is not None)]
        return cls(config, problem.model, observation.digest, merger, tuple(stages), {key: values[key] for key in held})

    def settings(self, stage: Stage, last_fit: Source | None) -> Config:
        """Return a stage's configuration, which can be run alone. It starts at an earlier stage's best fit, if any."""
        config, output = self.config, self.config.run.output / stage.folder
        start, data = config.start, config.data
        if stored := stored_settings(output):
            start = stored.start  # The stage before may have been extended since.
        elif last_fit is not None:
            followed = (*BINARY_PARAMETERS, *self.model.extra_names, "lisa_time")
            start = StartSection({name: last_fit[name] for name in followed} | dict(self.held))
        if stage.time_left is not None:
            data = replace(data, observed_until=stage.end_time)
        run = replace(config.run, output=output, label=f"{config.run.label}, {stage.folder}")
        return replace(config, run=run, data=data, start=start, countdown=None)
