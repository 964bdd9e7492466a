"""Values that are several lengths of time. Each may have a unit, so spaces do not separate them."""

import re
from typing import NamedTuple

from mpirift.config import values
from mpirift.numerics.arrays import Range


def duration_list(text: str) -> tuple[float, ...]:
    """Read `7 d, 1 h, 10 min`."""
    items = [item.strip() for item in text.strip("[]() ").split(",")]
    bare = [item for item in items if re.fullmatch(r"[\d.e+]+", item.lower())]
    # A unit applies to one number only, so `1, 7 d` would begin at 1 s, which is unlikely to be meant.
    if bare and len(bare) < len(items):
        raise ValueError(f"{text!r} is ambiguous: give {bare[0]} a unit too, and write decimals with a point")
    return tuple(map(values.duration, items))


def duration_range(text: str) -> Range:
    """Read `10 min, 7 d` or `10 min to 7 d`, or one length for both ends."""
    ends = duration_list(re.sub(r"\s+to\s+", ", ", text, flags=re.IGNORECASE))
    if len(ends) > 2 or ends[0] > ends[-1]:
        raise ValueError(f"expected 'shortest, longest' or one length, got {text!r}")
    return ends[0], ends[-1]


class Recurrence(NamedTuple):
    """Something that lasts from `shortest` to `longest`, and comes once in each `period`. All are in seconds."""

    shortest: float
    longest: float
    period: float

    @classmethod
    def parse(cls, text: str) -> Recurrence:
        """Read `7 h every 14 d` or `10 s to 5 min every 1 d`."""
        parts = re.split(r"\s+every\s+", text, flags=re.IGNORECASE)
        if len(parts) != 2:
            raise ValueError(f"expected 'LENGTH every PERIOD' or 'SHORTEST to LONGEST every PERIOD', got {text!r}")
        made = cls(*duration_range(parts[0]), values.duration(parts[1]))
        if made.longest >= made.period:
            raise ValueError(f"the length must be less than the period, got {text!r}")
        return made

    def text(self) -> str:
        """Invert `parse`."""
        return "{} to {} every {}".format(*map(values.as_setting, self))
