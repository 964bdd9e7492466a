"""The rows of a catalogue of massive black hole binaries, as a text table or an HDF5 file has them."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

import h5py
import numpy as np

from mpirift.errors import InputError
from mpirift.files import is_hdf5, open_hdf5
from mpirift.io.tables import number_fields, read_table
from mpirift.numerics.arrays import Real
from mpirift.parameters.forms import (
    OTHER_FORMS,
    PRECESSING_NAMES,
    SOURCE_FRAME_MASSES,
)
from mpirift.parameters.parameter import GROUPS, SOURCE_PARAMETERS, declared
from mpirift.spelling import lookup

logger = logging.getLogger("mpirift")

#: Where `mpirift inject` lists its sources: a numbered group for each, with our parameters in it.
OWN_SOURCES = "mpirift/sources"
_LDC_TABLES = ("sky/mbhb/cat", "sky/cat")
_RADLER_SOURCES = "H5LISA/GWSources"

MOJITO_NAMES = (
    "PrimaryMassSSBFrame",
    "SecondaryMassSSBFrame",
    "PrimarySpinCompZ",
    "SecondarySpinCompZ",
    "LuminosityDistance",
    "InclinationAngle",
    "PhaseReferenceSourceFrame",
    "PolarisationAngle",
    "RightAscension",
    "Declination",
    "TimeCoalescencePhenomTPHMSSBFrame",
)
LDC_NAMES = (
    *("Mass1", "Mass2", "Spin1", "Spin2", "PolarAngleOfSpin1", "PolarAngleOfSpin2", "Distance", "Redshift"),
    *("PhaseAtCoalescence", "CoalescenceTime", "EclipticLongitude", "EclipticLatitude"),
)
#: LDC gives the orbit's orientation in one of these two ways.
LDC_AXIS, LDC_ANGLES = ("InitialPolarAngleL", "InitialAzimuthalAngleL"), ("Inclination", "Polarization")

#: Columns that show a spin in the orbital plane, as bilby, LAL, RIFT and Mojito name them, and a measure of that part.
TILTS: dict[str, Callable[[float], float]] = {
    r"(?:spin|chi|[sa])_?[12]_?(?:[xy](?:_view)?|p|perp|in_plane)|chi_?p|(?:Primary|Secondary)SpinComp[XY]": abs,
    r"tilt_?[12]|PolarAngleOfSpin[12]": np.sin,
    r"cos_?tilt_?[12]": lambda cosine: 1 - abs(cosine),
}
OUR_NAMES = (*SOURCE_PARAMETERS, *OTHER_FORMS.values())

#: Columns by which a text table's header is known, and whose units and cells are checked. Distance may be in Gpc.
_ALL_NAMES = {*OUR_NAMES, *MOJITO_NAMES, *LDC_NAMES, *LDC_AXIS, *LDC_ANGLES, *PRECESSING_NAMES} - {"Distance"}
_KNOWN = re.compile("|".join([*("[ _]?".join(name.replace("_", "")) for name in _ALL_NAMES), *TILTS]), re.IGNORECASE)


class Unmodelled(ValueError):
    """A row that is well formed, but whose source no model can make."""


class Row:
    """A catalogue's row. Its columns are found in any letter case, and a missing one is the user's error."""

    def __init__(self, values: Mapping[str, float], texts: Iterable[str] = ()) -> None:
        #: Each cell as a text table has it, or else its number.
        self.cells: dict[str, str | float] = {name: float(values[name]) for name in values} | dict(zip(values, texts))
        self.as_written = {name.replace(" ", "_"): float(value) for name, value in values.items()}
        # "Mass 1" may be our mass_1 or LDC's Mass1.
        self._by_folded = {name.lower().replace(" ", gap): float(values[name]) for name in values for gap in ("", "_")}

    def has(self, name: str) -> bool:
        """Return whether there is such a column."""
        return name.lower() in self._by_folded

    def get(self, name: str) -> float:
        """Return a column's value, which is NaN if there is none."""
        return self._by_folded.get(name.lower(), np.nan)

    def take(self, *names: str) -> list[float]:
        """Return some columns' values, or raise ValueError."""
        if missing := [name for name in names if not self.has(name)]:
            raise ValueError(f"it has no column {', '.join(missing)}; its columns are {', '.join(self.as_written)}")
        for name in names:
            if not np.isfinite(self._by_folded[name.lower()]):
                raise ValueError(f"its {name} is not a number")
        return [self._by_folded[name.lower()] for name in names]

    @property
    def convention(self) -> tuple[str, ...]:
        """The names, ours, Mojito's or LDC's, of which the row has the greatest share."""
        return max(
            (SOURCE_PARAMETERS, MOJITO_NAMES, LDC_NAMES),
            key=lambda names: np.mean([self.has(name) or self.has(OTHER_FORMS.get(name, name)) for name in names]),
        )

    @property
    def defining(self) -> list[str]:
        """The columns that give the source. Of a parameter's two forms, ours takes the first."""
        if self.convention is not SOURCE_PARAMETERS:
            return [name for name in (*self.convention, *LDC_AXIS, *LDC_ANGLES) if self.has(name)]
        names = []
        for name in SOURCE_PARAMETERS:
            # The two masses come in one form, as do the two angles of the sky.
            group = GROUPS.get(declared(name).group, (name,))
            if any(map(self.has, group)):
                names.append(name)
            elif any(self.has(OTHER_FORMS.get(member, member)) for member in group):
                names.append(OTHER_FORMS[name])
        return names + ["redshift"] * (
            SOURCE_FRAME_MASSES[0] in names and "redshift" not in names and self.has("redshift")
        )


def log_once(level: int, message: str) -> None:
    """Log what several sections that read one catalogue would otherwise repeat."""
    _log(level, message, *logger.handlers)


@cache
def _log(level: int, message: str, *handlers: logging.Handler) -> None:
    """The `handlers` tell one run's log from the next one's."""
    logger.log(level, "%s", message)


def read_rows(path: Path) -> dict[str, Row]:
    """Return each row under its number, or the name that it was injected with."""
    if not is_hdf5(path):
        return _text_rows(path)
    with open_hdf5(path) as file:
        if OWN_SOURCES in file:
            return {
                group.attrs["name"]: Row({key: group[key][()] for key in group})
                for _, group in sorted(file[OWN_SOURCES].items(), key=lambda item: int(item[0]))
            }
        if _RADLER_SOURCES in file:
            groups = [group for name, group in file[_RADLER_SOURCES].items() if name.startswith("MBHB")]
            return {
                str(i): Row({name: values[0] for name, values in _columns(group, scalar=True).items()})
                for i, group in enumerate(groups)
            }
        if "Binaries" in file:
            return _numbered(_columns(file["Binaries"], scalar=False))
        for name in _LDC_TABLES:
            if name in file:
                return _numbered(number_fields(file[name][()]))
    return {}


def _text_rows(path: Path) -> dict[str, Row]:
    table = read_table(path, _KNOWN, with_texts=True)
    if table.names is None:
        raise InputError(f"{path}: {table.description}; it needs {', '.join(SOURCE_PARAMETERS)}, or LDC's names")
    folded = [name.lower() for name in table.names]
    for name in table.names:
        if folded.count(name.lower()) > 1 and (_KNOWN.fullmatch(name) or lookup(name, LDC_NAMES)):
            raise InputError(f"{path}: its header names {name} more than once")
    return {
        str(i): Row(dict(zip(table.names, values, strict=True)), table.texts[i] if table.texts else ())
        for i, values in enumerate(table.values)
    }


def _columns(group: h5py.Group, scalar: bool) -> dict[str, Real]:
    return {
        name: np.ravel(item[()])
        for name, item in group.items()
        if isinstance(item, h5py.Dataset) and item.dtype.kind in "fi" and (item.size == 1 or not scalar)
    }


def _numbered(columns: Mapping[str, Real]) -> dict[str, Row]:
    return {
        str(i): Row(dict(zip(columns, values, strict=True)))
        for i, values in enumerate(zip(*columns.values(), strict=False))
    }
