"""The sections that describe a source: [start], [truth] and [injection]."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from mpirift.config import values
from mpirift.config.keys import BadKey, key, parameter_keys
from mpirift.config.sections.template import Modes, parse_model, parse_modes
from mpirift.parameters.forms import (
    DRAWABLE,
    OTHER_FORMS,
    PRECESSING_FORMS,
    PRECESSING_NAMES,
    REDSHIFTS,
    SOURCE_FRAME_MASSES,
    SPIN_ANGLES,
    SPIN_FORMS,
    either_form,
    lacking,
    signs_of_precession,
    spin_form,
)
from mpirift.parameters.parameter import GROUPS, ICRS_PARAMETERS, SKY_PARAMETERS, SOURCE_PARAMETERS, keyed_in
from mpirift.waveforms.interface import write_modes


def _keys(*places: str) -> list[str]:
    return list(dict.fromkeys((*keyed_in(*places), *OTHER_FORMS.values(), *PRECESSING_NAMES)))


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
        self._check_precession()

    def _check_precession(self) -> None:
        given, form = self.parameters, spin_form(self.parameters)
        if len(firsts := [name for other in SPIN_FORMS for name in [n for n in other if n in given][:1]]) > 1:
            raise BadKey(firsts[1], f"and {firsts[0]} belong to two forms of the spins; give only one form")
        for name, other in (*PRECESSING_FORMS.items(), ("lisa_time", "reference_time")):
            if name in given and other in given:
                raise BadKey(name, f"give either this or {other}")
        if form is SPIN_ANGLES:
            if "phase" in given and "theta_jn" in given:
                raise BadKey("phase", "does not go with bilby's angles; what bilby calls phase is reference_phase here")
            return
        for n in "12":
            names = [name for name in (*form, *GROUPS["spins"]) if name in given and name.startswith(f"spin_{n}")]
            if (magnitude := math.hypot(*(given[name] for name in names))) > 1:
                raise BadKey(", ".join(names), f"make a spin of magnitude {magnitude:.6g}, which must not exceed 1")

    def _require_all(self, names: tuple[str, ...]) -> None:
        """Refuse spins in bilby's form that lack any of `names`."""
        if spin_form(self.parameters) is SPIN_ANGLES and (missing := lacking(names, self.parameters)):
            raise BadKey(missing[0], f"is missing; spins in bilby's form need {', '.join(names)}")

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
            self._require_all(SPIN_ANGLES[:4])
            signs = [name for name in signs_of_precession(self.parameters) if name in spin_form(self.parameters)]
            if signs and lacking(["mass_1"], self.parameters):
                raise BadKey("mass_1", f"is missing; {signs[0]} is of use only beside the masses")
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
            self._require_all(SPIN_ANGLES[:4] if self.optional else SPIN_ANGLES)
            if "phi_jl" in self.parameters and "theta_jn" not in self.parameters:
                raise BadKey("theta_jn", "is missing; it goes with phi_jl, in place of iota")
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
