"""The sections that describe a source: [start], [truth] and [injection]."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpirift.config import values
from mpirift.config.keys import BadKey, key, parameter_keys
from mpirift.config.sections.template import Modes, parse_model, parse_modes
from mpirift.parameters.parameter import GROUPS, SOURCE_PARAMETERS, keyed_in
from mpirift.waveforms.interface import write_modes


@dataclass(frozen=True)
class _SourceSection:
    """What [start], [injection] and [truth] share. Parameters that are given override a catalogue's values."""

    parameters: dict[str, float] = parameter_keys(keyed_in("start"), values.parameter)
    catalogue: Path | None = key(values.input_path, in_folder=True)
    #: One row or several: each section declares this key in its own way.
    row: Any = None

    def __post_init__(self) -> None:
        if self.parameters.get("mass_1", math.inf) < self.parameters.get("mass_2", 0):
            raise BadKey("mass_1", "must be the heavier body; swap the masses, and the spins with them")
        if {"lisa_time", "coalescence_time"} <= self.parameters.keys():
            raise BadKey("coalescence_time", "give either this or lisa_time")
        if self.row is not None and self.catalogue is None:
            raise BadKey("catalogue", "is missing; it goes with row")


@dataclass(frozen=True)
class StartSection(_SourceSection):
    """[start]: parameters, a row of a catalogue, or another run."""

    row: int | None = key(values.whole(0))
    run: Path | None = key(values.input_path, in_folder=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.catalogue is None and self.run is None:
            for pair in (GROUPS["masses"], GROUPS["sky"]):
                for given, missing in (pair, pair[::-1]):
                    if given in self.parameters and missing not in self.parameters:
                        raise BadKey(missing, f"is missing; it goes with {given}")
        if self.catalogue is not None and self.run is not None:
            raise BadKey("run", "give either this or catalogue")


def _rows(text: str) -> tuple[int, ...] | str:
    if text.lower() == "all":
        return "all"
    return tuple(dict.fromkeys(values.whole(0)(word) for word in values.words(text)))


@dataclass(frozen=True)
class TruthSection(_SourceSection):
    """[truth]: sources known to be in a file's data."""

    row: tuple[int, ...] | str | None = key(_rows)
    parameters: dict[str, float] = parameter_keys(keyed_in("source", "start"), values.parameter)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.catalogue is None:
            for name in SOURCE_PARAMETERS:
                if name not in self.parameters and not (name == "coalescence_time" and "lisa_time" in self.parameters):
                    raise BadKey(name, "is missing; give all eleven parameters, or a catalogue and a row")


@dataclass(frozen=True)
class InjectionSection(TruthSection):
    """[injection]: sources to add to the data. Without a `model`, they take the template's model and modes."""

    model: str | None = key(parse_model, in_folder=True, identity=False)  # part of the data's digest
    modes: Modes | None = key(parse_modes, write=write_modes)
