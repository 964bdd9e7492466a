"""[start]: a point of significant likelihood."""

from dataclasses import dataclass
from pathlib import Path

from mpirift.config import values
from mpirift.config.keys import BadKey, extra_keys, key


@dataclass(frozen=True)
class StartSection:
    """Parameters, a row of a catalogue, or another run. Keys that are given override the row's values."""

    mass_1: float | None = key(values.mass)
    mass_2: float | None = key(values.mass)
    spin_1z: float | None = key(values.spin)
    spin_2z: float | None = key(values.spin)
    lisa_time: float | None = key(values.seconds)
    coalescence_time: float | None = key(values.seconds)
    ecliptic_longitude: float | None = key(values.angle)
    ecliptic_latitude: float | None = key(values.latitude)
    catalogue: Path | None = key(values.input_path, in_folder=True)
    row: int | None = key(values.whole(0))
    run: Path | None = key(values.input_path, in_folder=True)
    extra: dict[str, float] = extra_keys(values.number)

    def __post_init__(self) -> None:
        if self.catalogue is None and self.run is None:
            for pair in (("mass_1", "mass_2"), ("ecliptic_longitude", "ecliptic_latitude")):
                for given, missing in (pair, pair[::-1]):
                    if getattr(self, given) is not None and getattr(self, missing) is None:
                        raise BadKey(missing, f"is missing; it goes with {given}")
        if self.mass_1 is not None and self.mass_2 is not None and self.mass_1 < self.mass_2:
            raise BadKey("mass_1", "must be the heavier body; swap the masses, and the spins with them")
        if self.lisa_time is not None and self.coalescence_time is not None:
            raise BadKey("coalescence_time", "give either this or lisa_time")
        if self.catalogue is not None and self.run is not None:
            raise BadKey("run", "give either this or catalogue")
        if self.row is not None and self.catalogue is None:
            raise BadKey("catalogue", "is missing; it goes with row")
