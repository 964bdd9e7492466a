"""The section [data]."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mpirift.config import values
from mpirift.config.keys import BadKey, key
from mpirift.config.provisional import Provisional
from mpirift.numerics.arrays import Range
from mpirift.parameters.parameter import PARAMETERS

ORBIT_KINDS = ("equal_arm", "keplerian", "lisa_rift")
#: The band (Hz), and the time between simulated samples (s), that serve most sources.
USUAL_F_MIN, USUAL_F_MAX, USUAL_STEP = 1e-4, 0.1, 5.0


def series_names(text: str) -> tuple[str, ...]:
    """Read the names of a file's series: `obs`, or `mbhb, vgb`."""
    return tuple(dict.fromkeys(word.lower().strip("/").removesuffix("/tdi") for word in values.words(text)))


def _channels(text: str) -> tuple[str, ...]:
    if re.fullmatch(r"[xyz, ]+", text.lower()):
        raise ValueError("choose among A, E and T; a file's X, Y and Z are converted to them")
    return values.choices("A", "E", "T")(" ".join(text) if re.fullmatch("[aet]+", text.lower()) else text)


def _generation(text: str) -> float:
    if (generation := values.number(text)) not in (1, 1.5, 2):
        raise ValueError(f"expected 1.5 or 2, got {text}")
    return max(generation, 1.5)  # LDC's "first generation" is 1.5


def _gaps(text: str, folder: Path) -> tuple[Path | Range, ...]:
    items = [text] if os.path.isfile(folder / text) else [item.strip() for item in text.split(",")]
    return ordered_gaps([values.input_path(item, folder) if _is_file(item, folder) else _gap(item) for item in items])


def _is_file(text: str, folder: Path) -> bool:
    return bool(re.search(r"\.[a-z]{2,}$", text, re.IGNORECASE)) or os.path.isfile(folder / text)


def ordered_gaps(gaps: Sequence[Path | Range]) -> tuple[Path | Range, ...]:
    """Return the items of [data] gaps as they are read: first the tables, and then the ranges in order of time."""
    return *(gap for gap in gaps if isinstance(gap, Path)), *sorted(gap for gap in gaps if not isinstance(gap, Path))


def _gap(text: str) -> Range:
    ends = re.split(r"\s+to\s+", text.lower())
    if len(ends) != 2 or (gap := (values.seconds(ends[0]), values.seconds(ends[1])))[0] >= gap[1]:
        raise ValueError(f"expected 'START to END, START to END, ...' in rising time, or a file, got {text!r}")
    # A unit applies to one end only, so `20 to 20.3 d` would begin at 20 s, which is unlikely to be meant.
    end = re.fullmatch(r"(.*[\d.])\s*(?!s)([a-z]+)", ends[1])
    if end and not ends[0][-1].isalpha() and 0 < gap[0] < values.number(end[1]):
        raise ValueError(f"{text!r} is ambiguous: write its start as '{ends[0]} {end[2]}' or '{ends[0]} s'")
    return gap


def _write_gaps(gaps: tuple[Path | Range, ...]) -> str:
    return ", ".join(str(gap) if isinstance(gap, Path) else " to ".join(map(values.as_setting, gap)) for gap in gaps)


def _step(text: str) -> float:
    if not 0.1 <= (step := values.seconds(text)) <= 1000:
        raise ValueError(f"must lie between 0.1 and 1000 s, got {text}")
    return step


_frequency = values.between(1e-5, 5, "Hz")


@dataclass(frozen=True)
class DataSection:
    """[data]. Times are in seconds of mission time. With a file, they select a part of it."""

    file: Path | None = key(values.input_path, in_folder=True)
    series: tuple[str, ...] = key(series_names, ())
    subtract: tuple[str, ...] = key(series_names, ())
    start_time: float | None = key(values.seconds)
    end_time: float | None = key(values.seconds)
    duration: float | None = key(values.duration)
    #: Later samples are dropped once all are simulated, so runs that differ only in this have the same noise.
    observed_until: float | None = key(values.seconds)
    sample_interval: float | None = key(_step)
    gaps: tuple[Path | Range, ...] = key(_gaps, (), write=_write_gaps, in_folder=True)
    #: Unless it is "keep", a run with a start cuts out or fits the glitches in a file's data.
    glitches: str | None = key(values.choice("remove", "keep"))
    noise: str = key(values.choice("none", "gaussian"), "none")
    noise_seed: int | None = key(values.whole(0))
    f_min: float = key(_frequency, Provisional(USUAL_F_MIN))
    f_max: float | None = key(_frequency)
    channels: tuple[str, ...] | None = key(_channels)
    tdi: float | None = key(_generation)
    orbits: str | Path | None = key(values.word_or_path(ORBIT_KINDS, "a file"), in_folder=True)
    initial_position: float | None = key(values.parameter(PARAMETERS["phase"]))
    initial_rotation: float | None = key(values.parameter(PARAMETERS["phase"]))

    def __post_init__(self) -> None:
        if not self.is_band_open:
            object.__setattr__(self, "f_min", float(self.f_min))
        if self.f_max is not None and self.f_max <= self.f_min:
            raise BadKey("f_max", f"must lie above f_min = {self.f_min:g} Hz")
        if self.end_time is not None and self.duration is not None:
            raise BadKey("end_time", "give either this or duration")
        if self.start_time is not None and self.end_time is not None and self.end_time <= self.start_time:
            raise BadKey("end_time", "must lie after start_time")
        for name in ("series", "subtract"):
            if getattr(self, name) and self.file is None:
                raise BadKey(name, "names series of a file, but there is no file")
        if self.file is not None and self.sample_interval is not None:
            raise BadKey("sample_interval", "is for simulated data; the file sets its own")
        for name in ("initial_position", "initial_rotation"):
            if getattr(self, name) is not None and isinstance(self.orbits, Path):
                raise BadKey(name, "does not apply to orbits from a file")

    @property
    def span(self) -> Range | None:
        """The times at which the data begin and end, if the settings alone tell them."""
        if self.file is not None and self.start_time is None:
            return None
        start = self.start_time or 0.0
        end = self.end_time if self.duration is None else start + self.duration
        return None if end is None or end <= start else (start, end)

    @property
    def is_band_open(self) -> bool:
        """Whether the data are simulated, and the settings give neither a band nor a sampling for them."""
        return isinstance(self.f_min, Provisional) and self.file is self.f_max is self.sample_interval is None

    @property
    def step(self) -> float:
        """The time between simulated samples."""
        return self.sample_interval or min(USUAL_STEP, 0.5 / (self.f_max or USUAL_F_MAX))

    @property
    def highest_frequency(self) -> float:
        """The top of the band of simulated data."""
        return self.f_max or min(USUAL_F_MAX, 0.5 / self.step)
