"""The section [countdown]."""

from dataclasses import dataclass

from mpirift.config import values
from mpirift.config.durations import duration_list
from mpirift.config.keys import BadKey, key
from mpirift.constants import DAY

MAX_STAGES = 1000


def _descending(text: str) -> tuple[float, ...]:
    return tuple(sorted(set(duration_list(text)), reverse=True))


@dataclass(frozen=True)
class CountdownSection:
    """[countdown]. Stages may be added to one that has finished."""

    #: How long before the merger each stage's data end, in seconds.
    time_left: tuple[float, ...] = key(_descending, (7 * DAY, DAY, 3600.0), identity=False)
    #: The `lisa_time` that those count down to. By default that of the known source, or else of the start.
    merger_time: float | None = key(values.seconds)

    def __post_init__(self) -> None:
        if len(self.time_left) > MAX_STAGES:
            raise BadKey("time_left", f"must list at most {MAX_STAGES} times, got {len(self.time_left)}")
