"""[start]: a point of significant likelihood."""

from dataclasses import dataclass
from pathlib import Path

from mpirift.config import values
from mpirift.config.keys import BadKey, key
from mpirift.config.source import SourceSection


@dataclass(frozen=True)
class StartSection(SourceSection):
    """Parameters, a row of a catalogue, or another run."""

    row: int | None = key(values.whole(0))
    run: Path | None = key(values.input_path, in_folder=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.catalogue is None and self.run is None:
            for pair in (("mass_1", "mass_2"), ("ecliptic_longitude", "ecliptic_latitude")):
                for given, missing in (pair, pair[::-1]):
                    if getattr(self, given) is not None and getattr(self, missing) is None:
                        raise BadKey(missing, f"is missing; it goes with {given}")
        if self.catalogue is not None and self.run is not None:
            raise BadKey("run", "give either this or catalogue")
