"""The keys that [start], [injection] and [truth] share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpirift.config import values
from mpirift.config.keys import BadKey, extra_keys, key


@dataclass(frozen=True)
class SourceSection:
    """A source's masses, spins, time and sky position. Keys that are given override a catalogue's values."""

    mass_1: float | None = key(values.mass)
    mass_2: float | None = key(values.mass)
    spin_1z: float | None = key(values.spin)
    spin_2z: float | None = key(values.spin)
    lisa_time: float | None = key(values.seconds)
    coalescence_time: float | None = key(values.seconds)
    ecliptic_longitude: float | None = key(values.angle)
    ecliptic_latitude: float | None = key(values.latitude)
    extra: dict[str, float] = extra_keys(values.number)
    catalogue: Path | None = key(values.input_path, in_folder=True)
    #: One row or several: each section declares this key in its own way.
    row: Any = None

    def __post_init__(self) -> None:
        if self.mass_1 is not None and self.mass_2 is not None and self.mass_1 < self.mass_2:
            raise BadKey("mass_1", "must be the heavier body; swap the masses, and the spins with them")
        if self.lisa_time is not None and self.coalescence_time is not None:
            raise BadKey("coalescence_time", "give either this or lisa_time")
        if self.row is not None and self.catalogue is None:
            raise BadKey("catalogue", "is missing; it goes with row")
