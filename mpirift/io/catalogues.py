"""Catalogues of massive black hole binaries, in LDC's names or ours, converted to our parameters."""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpirift.errors import InputError, WaveformError
from mpirift.files import is_hdf5
from mpirift.io.catalogue_conventions import checked, from_ldc, from_mojito
from mpirift.io.catalogue_rows import MOJITO_NAMES, OUR_NAMES, Row, Unmodelled, log_once, read_rows
from mpirift.io.catalogue_spins import check_aligned, spins_to_use, swapped, tilt_columns
from mpirift.lisa.standard_form import standard_form
from mpirift.parameters.cosmology import PLANCK15, Cosmology
from mpirift.parameters.forms import (
    DRAWABLE,
    OTHER_FORMS,
    PRECESSING_NAMES,
    either_form,
    lacking,
)
from mpirift.parameters.parameter import GROUPS, SOURCE_PARAMETERS, VIEW_SPINS, Source, declared
from mpirift.parameters.spins import view_spins
from mpirift.spelling import suggestion

logger = logging.getLogger("mpirift")

#: What others call the parameters that are drawn if a catalogue lacks them. Their conventions may differ from ours.
_SYNONYMS = {
    "iota": r"(cos_?)?(i|iota|inc|incl|inclination(_?angle)?|theta_?jn)",
    "phase": r"(ref(erence)?_?|coa(lescence)?_?)?(phase|phi)_?(0|c|ref)?",
    "psi": r"pol(ari[sz]ation(_?angle)?)?",
    "ecliptic_longitude": r"(ecliptic_?|e)?(lon|long|longitude)|lambda|right_?ascension|ra_.*",
    "ecliptic_latitude": r"(sin_?|ecliptic_?|e)?(lat|(co)?latitude|beta)|declination|dec_.*",
    "coalescence_time": r"(merger|coa|coal|coalescence|geocent|ref|reference)?_?time|t_?(c|0|coal?|merger?|ref)?",
}
#: What `mpirift inject` lists of a precessing source, beside its spins. With these it needs no model to be converted.
_BOTH_FORMS = ("phase", "coalescence_time", "reference_phase", "reference_frequency", "spin_1x")
REDSHIFTED_MASSES = (
    "mass_1 and mass_2 are taken as redshifted; name source-frame masses mass_1_source and mass_2_source"
)


@dataclass(frozen=True)
class CatalogueRow:
    """A row's source in the standard form or, if no model can make it, no source and the `objection`."""

    source: Source
    objection: str
    #: The cells of the columns that are not its parameters.
    carried: dict[str, str | float]


def read_source(
    path: Path, row: int | None, given: Source | None = None, cosmology: Cosmology = PLANCK15, precessing: bool = False
) -> Source:
    """Return one row, counted from 0, as the start of a run. A catalogue of one source needs no `row`."""
    rows = None if row is None else (row,)
    [source] = read_sources(path, rows, True, (), given, DRAWABLE, cosmology, precessing).values()
    return source


def read_sources(
    path: Path,
    rows: tuple[int, ...] | str | None,
    approximate: bool = False,
    extra: Collection[str] = (),
    given: Source | None = None,
    optional: Collection[str] = (),
    cosmology: Cosmology = PLANCK15,
    precessing: bool = False,
) -> dict[str, Source]:
    """Return some `rows` of a catalogue, or "all", each under its number or the name that it was injected with.

    Tilted spins are refused unless the model is `precessing`. With `approximate`, which suits a start or a truth but
    no signal, they give only a warning. Columns that are the model's `extra` parameters are never taken for spins.
    What is `given` overrides the rows, and they may lack the `optional` parameters.
    """
    listed = _listed_rows(path)
    if rows is None and len(listed) > 1:
        raise InputError(f"{path} lists {len(listed)} sources; choose one with row, from 0 to {len(listed) - 1}")
    sources = {}
    for row in rows if isinstance(rows, tuple) else range(len(listed)):
        if not 0 <= row < len(listed):
            raise InputError(f"{path} has no row {row}; its rows run from 0 to {len(listed) - 1}")
        name, values = listed[row]
        with _naming_the_row(path, row):
            if (spins := spins_to_use(path, values, approximate, precessing, given or ())) is None:
                check_aligned(path, row, values, approximate, extra)
            sources[name] = _convert(path, values, spins, given, optional, cosmology, extra)
    return sources


def read_population(
    path: Path,
    extra: Collection[str],
    n_rows: int | None = None,
    cosmology: Cosmology = PLANCK15,
    precessing: bool = False,
) -> list[CatalogueRow]:
    """Return a catalogue's first rows, or all. They may lack what can be drawn. A malformed one refuses the file."""
    population = []
    for number, (_, row) in enumerate(_listed_rows(path)[:n_rows]):
        with _naming_the_row(path, number):
            columns = (*row.defining, *extra, *(tilt_columns(row).values() if precessing else ()))
            used = {name.lower().replace("_", "") for name in columns}
            carried = {name: cell for name, cell in row.cells.items() if re.sub("[ _]", "", name.lower()) not in used}
            try:
                spins = spins_to_use(path, row, False, precessing)
                source = _convert(path, row, spins, None, DRAWABLE, cosmology, extra)
                if spins is None:
                    check_aligned(path, number, row, False, extra)
                population.append(CatalogueRow(source, "", carried))
            except (Unmodelled, WaveformError) as error:
                population.append(CatalogueRow({}, str(error), carried))
    return population


@contextmanager
def _naming_the_row(path: Path, number: int) -> Iterator[None]:
    try:
        yield
    except (ValueError, WaveformError) as error:
        raise InputError(f"{path}, row {number}: not a usable source: {error}") from None


def _listed_rows(path: Path) -> list[tuple[str, Row]]:
    if not (listed := list(read_rows(path).items())):
        raise InputError(f"{path} lists no massive black hole binaries")
    return listed


def listed_sources(path: Path) -> dict[str, Source]:
    """Return the mergers that a data file lists beside its samples. They only mark plots, so a fault is a warning."""
    sources: dict[str, Source] = {}
    try:
        for i, (name, row) in enumerate((read_rows(path) if is_hdf5(path) else {}).items()):
            if all(map(row.has, _BOTH_FORMS)):
                source = _convert(path, row, spins_to_use(path, row, False, True))
                sources[name] = {**source, **view_spins(source)}
            elif row.has("mass_1") or row.has("CoalescenceTime"):
                check_aligned(path, i, row, approximate=True)
                sources[name] = _convert(path, row, None)
    except (InputError, ValueError, TypeError, WaveformError) as error:
        logger.warning("The catalogue in %s is not used as the truth: %s", path, error)
        return {}
    return sources


def with_principal_angles(source: Source) -> Source:
    """Return the same source, with its longitude and phase in [0, 2 pi) and its polarisation in [0, pi)."""
    return {name: declared(name).wrapped(value) for name, value in source.items()}


def _convert(
    path: Path,
    row: Row,
    spins: Source | None,
    given: Source | None = None,
    optional: Collection[str] = (),
    cosmology: Cosmology = PLANCK15,
    extra: Collection[str] = (),
) -> Source:
    """Return a row in the standard form, with the `spins_to_use` if there are any."""
    spins = spins or {}
    if row.convention is SOURCE_PARAMETERS:
        values = _from_ours(path, row, spins, (*(given or ()), *optional))
        # The parameters of precession come from `spins` alone. An aligned model may have one of the same name.
        unused = set(PRECESSING_NAMES).difference(() if VIEW_SPINS[0] in extra else extra)
        values = {name: value for name, value in values.items() if name not in unused}
    else:
        values = from_mojito(row) if row.convention is MOJITO_NAMES else from_ldc(row)
    first, second = row.take(*row.defining[:2])
    values |= spins if first >= second else swapped(spins)
    finite = {name: value for name, value in values.items() if np.isfinite(value)}
    source = standard_form(with_principal_angles(finite), given, cosmology)
    if lacking(["coalescence_time"], {*source, *optional} - {"lisa_time"}) and "lisa_time" not in (given or ()):
        row.take("coalescence_time")
    return source


def _from_ours(path: Path, row: Row, spins: Source, optional: Collection[str]) -> dict[str, float]:
    """Return a row's values in the forms that it has. Further columns may be a model's parameters, or `lisa_time`."""
    names = [name for name in row.defining if name not in spins]
    missing = lacking(SOURCE_PARAMETERS, (*names, *spins))
    if needed := [name for name in missing if name not in DRAWABLE or lacking([name], optional)]:
        row.take(*map(either_form, needed))
    for name in missing:
        for column in row.as_written.keys() - spins.keys():
            if re.fullmatch(_SYNONYMS[name], column, re.I) or suggestion(column, [name, OTHER_FORMS.get(name, name)]):
                raise ValueError(
                    f"it has no column {name}, but one called {column}; rename that, to {name} if it is the same"
                )
    if "redshift" in names and "mass_1" in names:
        log_once(logging.WARNING, f"{path}: {REDSHIFTED_MASSES}")
    further = {
        name: value for name, value in row.as_written.items() if name.lower() not in OUR_NAMES or name == "lisa_time"
    }
    values = {name: spins[name] for name in GROUPS["spins"] if name in spins} | dict(zip(names, row.take(*names)))
    if "reference_phase" in spins and not row.has("reference_phase"):
        del values["phase"]  # It is bilby's.
    return further | checked(values.values(), values)
