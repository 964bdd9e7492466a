"""The sections that describe a source: [start], [truth] and [injection]."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from mpirift.config import values
from mpirift.config.keys import BadKey, key, parameter_keys
from mpirift.config.sections.template import Modes, parse_model, parse_modes
from mpirift.parameters.forms import DRAWABLE, OTHER_FORMS, REDSHIFTS, SOURCE_FRAME_MASSES, either_form, lacking
from mpirift.parameters.parameter import GROUPS, ICRS_PARAMETERS, SKY_PARAMETERS, SOURCE_PARAMETERS, keyed_in
from mpirift.waveforms.interface import write_modes


def _keys(*places: str) -> list[str]:
    return list(dict.fromkeys((*keyed_in(*places), *OTHER_FORMS.values())))


@dataclass(frozen=True)
class _SourceSection:
    """What [start], [injection] and [truth] share. Parameters that are given override a catalogue's values."""

    parameters: dict[str, float] = parameter_keys(_keys("start"), values.parameter)
    catalogue: Path | None = key(values.input_path, in_folder=True)
    #: One row or several: each section declares this key in its own way.
    row: Any = None

    def __post_init__(self) -> None:
        given = self.parameters
        for heavier, lighter in (GROUPS["masses"], SOURCE_FRAME_MASSES):
            if given.get(heavier, math.inf) < given.get(lighter, 0):
                raise BadKey(heavier, "must be the heavier body; swap the masses, and the spins with them")
        for name, other in OTHER_FORMS.items():
            # Source-frame masses take the redshift, so another cosmology's distance may stand beside it.
            if name in given and other in given and other != "redshift":
                raise BadKey(name, f"give either this or {other}")
        self._require_pairs(ICRS_PARAMETERS)
        if not REDSHIFTS[0] <= given.get("redshift", 1) <= REDSHIFTS[1]:
            raise BadKey("redshift", "must lie between {:g} and {:g}, got {:g}".format(*REDSHIFTS, given["redshift"]))
        if self.row is not None and self.catalogue is None:
            raise BadKey("catalogue", "is missing; it goes with row")

    def _require_pairs(self, *pairs: tuple[str, ...]) -> None:
        for pair in pairs:
            for given, missing in (pair, pair[::-1]):
                if given in self.parameters and missing not in self.parameters:
                    raise BadKey(missing, f"is missing; it goes with {given}")


@dataclass(frozen=True)
class StartSection(_SourceSection):
    """[start]: parameters, a row of a catalogue, another run, or an injection."""

    row: int | None = key(values.whole(0))
    run: Path | None = key(values.input_path, in_folder=True)
    #: The NAME of an [injection.NAME], or "yes" for the only one.
    injection: str | None = key(str)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.origins) > 1:
            raise BadKey(self.origins[1], f"give either this or {self.origins[0]}")
        if not self.origins:
            self._require_pairs(GROUPS["masses"], SOURCE_FRAME_MASSES, SKY_PARAMETERS)
            if "mass_1_source" in self.parameters and "redshift" not in self.parameters:
                raise BadKey("redshift", "is missing; it goes with mass_1_source")
            if "redshift" in self.parameters and "mass_1_source" not in self.parameters:
                raise BadKey("redshift", "goes with mass_1_source and mass_2_source; mass_1 and mass_2 are redshifted")

    @property
    def origins(self) -> list[str]:
        """Those that are given of the keys that supply a whole start."""
        return [name for name in ("catalogue", "run", "injection") if getattr(self, name) is not None]

    @property
    def is_whole(self) -> bool:
        """Whether it gives the masses and the time."""
        return bool(self.origins) or not lacking(("mass_1", "coalescence_time"), self.parameters)


def _rows(text: str) -> tuple[int, ...] | str:
    if text.lower() == "all":
        return "all"
    return tuple(dict.fromkeys(values.whole(0)(word) for word in values.words(text)))


@dataclass(frozen=True)
class TruthSection(_SourceSection):
    """[truth]: sources known to be in a file's data."""

    row: tuple[int, ...] | str | None = key(_rows)
    parameters: dict[str, float] = parameter_keys(_keys("source", "start"), values.parameter)
    #: The parameters that may be left out.
    optional: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.catalogue is None:
            for name in lacking(SOURCE_PARAMETERS, (*self.parameters, *self.optional)):
                raise BadKey(name, f"is missing; give {either_form(name)}, or a catalogue and a row")
            self._require_pairs(GROUPS["masses"], SKY_PARAMETERS)
            if {"redshift", "luminosity_distance", "mass_1"} <= self.parameters.keys():
                raise BadKey("redshift", "give either this or luminosity_distance")


@dataclass(frozen=True)
class InjectionSection(TruthSection):
    """[injection]: sources to add to the data. Without a `model`, they take the template's model and modes."""

    optional = DRAWABLE
    model: str | None = key(parse_model, in_folder=True, identity=False)  # part of the data's digest
    modes: Modes | None = key(parse_modes, write=write_modes)
