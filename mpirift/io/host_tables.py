"""Tables of galaxies: text as catalogues and spreadsheets write it, or FITS, VOTable and ECSV."""

import gzip
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from mpirift.errors import InputError
from mpirift.files import reading
from mpirift.io.tables import NumericTable, read_table
from mpirift.numerics.arrays import Real

_EPOCH_AND_UNIT = r"(?:[ _]?(?:j?2000|icrs))?(?:_?(?:deg|rad))?"
_REDSHIFT = r"(?:redshift|z)(?:[ _]?(?:spec|phot|cmb|best))?|(?:spec|photo?)[ _]?z"
_COLUMNS = {
    "ra": rf"_?(?:ra|right[ _]?ascension|alpha){_EPOCH_AND_UNIT}",
    "dec": rf"_?(?:decl?|de|declination|delta){_EPOCH_AND_UNIT}",
    "redshift": _REDSHIFT,
    "redshift_error": rf"(?:{_REDSHIFT})[ _]?(?:err|error|sigma|unc|uncertainty)|(?:e|d|err|sigma)[ _]?(?:{_REDSHIFT})",
    "weight": "weight",
}
_KNOWN = re.compile("|".join(_COLUMNS.values()), re.IGNORECASE)
_ANGLE_UNIT = re.compile(r"[ _]*[(\[]\s*(?:(deg(?:rees?)?|°)|rad(?:ians?)?)\s*[)\]]", re.IGNORECASE)
_HOURS = re.compile(r"\b(?:ra|ascension)\w*\s*[(\[]\s*h", re.IGNORECASE)
#: How astropy's formats begin, and their names.
_FORMATS = {b"SIMPLE  =": "fits", b"# %ECSV": "ascii.ecsv", b"<?xml": "votable"}


@dataclass(frozen=True, eq=False)
class Galaxies:
    """ICRS positions in radians. An unknown redshift is NaN."""

    ra_n: Real
    dec_n: Real
    redshift_n: Real
    redshift_error_n: Real
    weight_n: Real
    #: The table's own header, and each row's cells.
    names: tuple[str, ...]
    cells: Any


def read_galaxies(path: Path) -> Galaxies:
    """Read `ra`, `dec` and `redshift`, and any `redshift_error` and `weight`."""
    with reading(path):
        content = path.read_bytes()
        content = gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
        kind = next((name for start, name in _FORMATS.items() if content.startswith(start)), None)
        table = _with_astropy(path, kind) if kind else _text(path, content.decode("utf-8-sig"))
    names, found = table.names or (), dict[str, str]()
    for role, pattern in _COLUMNS.items():
        matches = [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]
        if len(matches := [name for name in matches if name.lower() == role] or matches) > 1:
            raise InputError(f"{path}: both {matches[0]} and {matches[1]} may be the {role}; name one of them {role}")
        found |= dict.fromkeys([role] * len(matches), *matches)
    if missing := [role for role in ("ra", "dec", "redshift") if role not in found]:
        raise InputError(f"{path}: {table.description}; it needs a column {missing[0]}")
    columns = {role: table.values[:, names.index(name)] for role, name in found.items()}
    ra_n, dec_n = _in_radians(path, {found[role]: columns[role] for role in ("ra", "dec")})
    # Catalogues mark what is unknown by an empty cell, by zero, or by a negative number.
    redshift_n = np.where(columns["redshift"] > 0, columns["redshift"], np.nan)
    error_n = np.fmax(columns.get("redshift_error", 0 * ra_n), 0)
    weight_n = columns.get("weight", np.ones(ra_n.size))
    _require(path, "the redshift is above 50; leave an unknown one empty", ~(redshift_n > 50))
    _require(path, "the redshift's error is not finite", np.isfinite(error_n))
    _require(path, "the weight is empty or negative", np.isfinite(weight_n) & (weight_n >= 0))
    return Galaxies(ra_n, dec_n, redshift_n, error_n, weight_n, names, table.texts)


def _require(path: Path, cause: str, holds_n: np.ndarray) -> None:
    if not holds_n.all():
        raise InputError(f"{path}, row {holds_n.argmin()}: {cause}; rows count from 0")


def _in_radians(path: Path, columns: dict[str, Real]) -> tuple[Real, Real]:
    """Convert both angles. Without a unit they are in degrees, as in catalogues, unless they could be radians."""
    ra_n, dec_n = columns.values()
    _require(path, "the position is empty", np.isfinite(ra_n + dec_n))
    units = {name.lower()[-3:] for name in columns} & {"deg", "rad"}
    if len(units) > 1 or not (units or (abs(ra_n) > 2 * np.pi).any() or (abs(dec_n) > np.pi / 2).any()):
        raise InputError(
            f"{path}: the positions may be in degrees or in radians; name the columns ra_deg and dec_deg, "
            "or ra_rad and dec_rad"
        )
    ra_n, dec_n = (ra_n, dec_n) if units == {"rad"} else (np.radians(ra_n), np.radians(dec_n))
    _require(path, "the position is not on the sky", (abs(dec_n) < 1.5708) & (abs(ra_n) < 6.2832))
    return ra_n, dec_n


def _text(path: Path, text: str) -> NumericTable:
    """Read text. The common reader takes angles only in radians, so a unit first becomes part of its column's name."""
    if _HOURS.search(text[:10_000]):
        raise InputError(f"{path}: the right ascension is in hours; give it in decimal degrees")
    with TemporaryDirectory() as folder:
        copy = Path(folder) / "table"
        copy.write_text(_ANGLE_UNIT.sub(lambda unit: "_deg" if unit[1] else "_rad", text), encoding="utf-8", newline="")
        try:
            return read_table(copy, _KNOWN, with_texts=True)
        except InputError as error:
            hint = "; give positions in decimal degrees" * bool(re.search(r"\d[:h]\d\d[:m]\d", text[:10_000]))
            raise InputError(str(error).replace(str(copy), str(path)) + hint) from None


def _with_astropy(path: Path, kind: str) -> NumericTable:
    from astropy.table import Table

    try:
        with warnings.catch_warnings(action="ignore"), open(path, "rb") as file:
            table = Table.read(file, format=kind)
        names, values = [], []
        for column in table.itercols():
            is_number = column.dtype.kind in "fiu" and column.ndim == 1
            is_angle = is_number and getattr(column.unit, "physical_type", None) == "angle"
            names.append(re.sub("(?i)_?(deg|rad)$", "", column.name) + "_deg" if is_angle else column.name)
            value_n = np.ma.filled(np.ma.array(column, float), np.nan) if is_number else np.full(len(table), np.nan)
            values.append(np.asarray(value_n) * (column.unit.to("deg") if is_angle else 1))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path}: cannot be read as a table: {error}") from None
    if not len(table):
        raise InputError(f"{path}: the table has no rows")
    shown = [
        value_n.tolist() if np.isfinite(value_n).any() and column.dtype.kind == "f" else column
        for value_n, column in zip(values, table.itercols())
    ]
    return NumericTable(
        np.column_stack(values), tuple(names), tuple(names), tuple(list(map(str, row)) for row in zip(*shown))
    )
