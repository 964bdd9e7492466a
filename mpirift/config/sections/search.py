"""The section [search]."""

from dataclasses import dataclass
from pathlib import Path

from mpirift.config import values
from mpirift.config.keys import BadKey, key
from mpirift.numerics.arrays import Range


@dataclass(frozen=True)
class SearchSection:
    """[search]. A run whose [start] lacks the masses or the time searches, even without this section."""

    sources: str = key(values.choice("loudest", "all"), "loudest")
    #: The range of `lisa_time`, in seconds of mission time; by default that of the data.
    start_time: float | None = key(values.seconds)
    end_time: float | None = key(values.seconds)
    #: By default what [prior] chirp_mass allows, or else 1e5 to 1e8.
    total_mass: Range | None = key(values.span(values.between(1e4, 1e9, "solar masses")))
    min_snr: float = key(values.between(9, 1e5), 10.0)
    #: Unless it is "keep", mergers that overlap the source are fitted. Those of a catalogue are subtracted first.
    neighbours: str | Path | None = key(values.word_or_path(("fit", "keep"), "a catalogue"), in_folder=True)

    def __post_init__(self) -> None:
        if self.neighbours == "keep" and self.sources == "all":
            raise BadKey("neighbours", "cannot be kept with sources = all, which fits every merger")
        if self.start_time is not None and self.end_time is not None and self.end_time <= self.start_time:
            raise BadKey("end_time", "must lie after start_time")
