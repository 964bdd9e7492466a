"""Catalogues of massive black hole binaries, in LDC's names or ours, converted to our parameters."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mpirift.errors import InputError, WaveformError
from mpirift.files import is_hdf5, open_hdf5
from mpirift.io.tables import number_fields, read_table
from mpirift.lisa import frames
from mpirift.lisa.orbits import ECLIPTIC_AXES
from mpirift.lisa.standard_form import standard_form
from mpirift.numerics.arrays import Real
from mpirift.parameters.binary import Binary
from mpirift.parameters.cosmology import PLANCK15, Cosmology, redshift
from mpirift.parameters.forms import DRAWABLE, OTHER_FORMS, REDSHIFTS, SOURCE_FRAME_MASSES, either_form, lacking
from mpirift.parameters.parameter import GROUPS, ICRS_PARAMETERS, SKY_PARAMETERS, SOURCE_PARAMETERS, Source, declared
from mpirift.spelling import lookup, suggestion
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.lal_models import TimeDomainModes
from mpirift.waveforms.registry import load_model
from mpirift.waveforms.time_domain import TimeDomainModel

logger = logging.getLogger("mpirift")

#: Where `mpirift inject` lists its sources: a numbered group for each, with our parameters in it.
OWN_SOURCES = "mpirift/sources"
_LDC_TABLES = ("sky/mbhb/cat", "sky/cat")
_RADLER_SOURCES = "H5LISA/GWSources"

_MOJITO_NAMES = (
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
#: The mission time (s) from which Mojito's catalogues count, and at which their phases hold.
_MOJITO_EPOCH = 97729089.327664
_LDC_NAMES = (
    *("Mass1", "Mass2", "Spin1", "Spin2", "PolarAngleOfSpin1", "PolarAngleOfSpin2", "Distance", "Redshift"),
    *("PhaseAtCoalescence", "CoalescenceTime", "EclipticLongitude", "EclipticLatitude"),
)
#: LDC gives the orbit's orientation in one of these two ways.
_LDC_AXIS, _LDC_ANGLES = ("InitialPolarAngleL", "InitialAzimuthalAngleL"), ("Inclination", "Polarization")

#: Columns that show a spin in the orbital plane, as bilby, LAL, RIFT and Mojito name them, and a measure of that part.
_TILTS: dict[str, Callable[[float], float]] = {
    r"(?:spin|chi|[sa])_?[12]_?(?:[xy]|p|perp|in_plane)|chi_?p|(?:Primary|Secondary)SpinComp[XY]": abs,
    r"tilt_?[12]|PolarAngleOfSpin[12]": np.sin,
    r"cos_?tilt_?[12]": lambda cosine: 1 - abs(cosine),
}
#: The columns of a spin's magnitude and of its aligned part, which is less if the spin is tilted.
_MAGNITUDES = {
    "a_1": "spin_1z",
    "a_2": "spin_2z",
    "PrimarySpinParameter": "PrimarySpinCompZ",
    "SecondarySpinParameter": "SecondarySpinCompZ",
}
#: Smaller tilts are taken for rounding, as of pi to 3.1416.
_ROUNDING = 1e-4

_OUR_NAMES = (*SOURCE_PARAMETERS, *OTHER_FORMS.values())
#: What others call the parameters that are drawn if a catalogue lacks them. Their conventions may differ from ours.
_SYNONYMS = {
    "iota": r"(cos_?)?(i|iota|inc|incl|inclination(_?angle)?|theta_?jn)",
    "phase": r"(ref(erence)?_?|coa(lescence)?_?)?(phase|phi)_?(0|c|ref)?",
    "psi": r"pol(ari[sz]ation(_?angle)?)?",
    "ecliptic_longitude": r"(ecliptic_?|e)?(lon|long|longitude)|lambda|right_?ascension|ra_.*",
    "ecliptic_latitude": r"(sin_?|ecliptic_?|e)?(lat|(co)?latitude|beta)|declination|dec_.*",
    "coalescence_time": r"(merger|coa|coal|coalescence|geocent|ref|reference)?_?time|t_?(c|0|coal?|merger?|ref)?",
}
REDSHIFTED_MASSES = (
    "mass_1 and mass_2 are taken as redshifted; name source-frame masses mass_1_source and mass_2_source"
)

#: Columns by which a text table's header is known, and whose units and cells are checked. Distance may be in Gpc.
_ALL_NAMES = {*_OUR_NAMES, *_MOJITO_NAMES, *_LDC_NAMES, *_LDC_AXIS, *_LDC_ANGLES} - {"Distance"}
_KNOWN = re.compile("|".join([*("[ _]?".join(name.replace("_", "")) for name in _ALL_NAMES), *_TILTS]), re.IGNORECASE)


class _Unmodelled(ValueError):
    """A row that is well formed, but whose source no model can make."""


class _Row:
    """A catalogue's row. Its columns are found in any letter case, and a missing one is the user's error."""

    def __init__(self, values: Mapping[str, float], texts: Iterable[str] = ()) -> None:
        #: Each cell as a text table has it, or else its number.
        self.cells: dict[str, str | float] = {name: float(values[name]) for name in values} | dict(zip(values, texts))
        self.as_written = {name.replace(" ", "_"): float(value) for name, value in values.items()}
        # "Mass 1" may be our mass_1 or LDC's Mass1.
        self._by_folded = {name.lower().replace(" ", gap): float(values[name]) for name in values for gap in ("", "_")}

    def has(self, name: str) -> bool:
        return name.lower() in self._by_folded

    def take(self, *names: str) -> list[float]:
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
            (SOURCE_PARAMETERS, _MOJITO_NAMES, _LDC_NAMES),
            key=lambda names: np.mean([self.has(name) or self.has(OTHER_FORMS.get(name, name)) for name in names]),
        )

    @property
    def defining(self) -> list[str]:
        """The columns that give the source. Of a parameter's two forms, ours takes the first."""
        if self.convention is not SOURCE_PARAMETERS:
            return [name for name in (*self.convention, *_LDC_AXIS, *_LDC_ANGLES) if self.has(name)]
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

    @property
    def tilts(self) -> dict[str, float]:
        """The columns that show a spin out of line with the orbital angular momentum."""
        found = {}
        for name, value in self.as_written.items():
            sizes = [measure(value) for pattern, measure in _TILTS.items() if re.fullmatch(pattern, name, re.I)]
            if aligned := _MAGNITUDES.get(lookup(name, _MAGNITUDES) or ""):
                sizes.append(abs(value) - abs(self._by_folded.get(aligned.lower(), np.nan)))
            if any(abs(size) > _ROUNDING for size in sizes):
                found[name] = value
        return found


@dataclass(frozen=True)
class CatalogueRow:
    """A row's source in the standard form or, if no model can make it, no source and the `objection`."""

    source: Source
    objection: str
    #: The cells of the columns that are not its parameters.
    carried: dict[str, str | float]


def read_source(path: Path, row: int | None, given: Source | None = None, cosmology: Cosmology = PLANCK15) -> Source:
    """Return one row, counted from 0, as the start of a run. A catalogue of one source needs no `row`."""
    [source] = read_sources(path, None if row is None else (row,), True, (), given, DRAWABLE, cosmology).values()
    return source


def read_sources(
    path: Path,
    rows: tuple[int, ...] | str | None,
    approximate: bool = False,
    extra: Collection[str] = (),
    given: Source | None = None,
    optional: Collection[str] = (),
    cosmology: Cosmology = PLANCK15,
) -> dict[str, Source]:
    """Return some `rows` of a catalogue, or "all", each under its number or the name that it was injected with.

    A precessing source is refused. With `approximate`, which suits a start or a truth in a plot but no signal,
    it gives only a warning. Columns that are the model's `extra` parameters are never taken for spins.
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
            _check_spins(path, row, values, approximate, extra)
            sources[name] = _convert(path, values, given, optional, cosmology)
    return sources


def read_population(
    path: Path, extra: Collection[str], n_rows: int | None = None, cosmology: Cosmology = PLANCK15
) -> list[CatalogueRow]:
    """Return a catalogue's first rows, or all. They may lack what can be drawn. A malformed one refuses the file."""
    population = []
    for number, (_, row) in enumerate(_listed_rows(path)[:n_rows]):
        used = {name.lower().replace("_", "") for name in (*row.defining, *extra)}
        carried = {name: cell for name, cell in row.cells.items() if re.sub("[ _]", "", name.lower()) not in used}
        with _naming_the_row(path, number):
            try:
                source = _convert(path, row, None, DRAWABLE, cosmology)
                _check_spins(path, number, row, False, extra)
                population.append(CatalogueRow(source, "", carried))
            except (_Unmodelled, WaveformError) as error:
                population.append(CatalogueRow({}, str(error), carried))
    return population


@contextmanager
def _naming_the_row(path: Path, number: int) -> Iterator[None]:
    try:
        yield
    except (ValueError, WaveformError) as error:
        raise InputError(f"{path}, row {number}: not a usable source: {error}") from None


def _listed_rows(path: Path) -> list[tuple[str, _Row]]:
    if not (listed := list(_read_rows(path).items())):
        raise InputError(f"{path} lists no massive black hole binaries")
    return listed


def listed_sources(path: Path) -> dict[str, Source]:
    """Return the mergers that a data file lists beside its samples. They only mark plots, so a fault is a warning."""
    sources = {}
    try:
        for i, (name, row) in enumerate((_read_rows(path) if is_hdf5(path) else {}).items()):
            if row.has("mass_1") or row.has("CoalescenceTime"):
                _check_spins(path, i, row, approximate=True)
                sources[name] = _convert(path, row)
    except (InputError, ValueError, TypeError, WaveformError) as error:
        logger.warning("The catalogue in %s is not used as the truth: %s", path, error)
        return {}
    return sources


def _check_spins(path: Path, number: int, row: _Row, approximate: bool, extra: Collection[str] = ()) -> None:
    """Refuse in-plane spins, which no model has, or log that they are left out."""
    tilts = {name: value for name, value in row.tilts.items() if not lookup(name, extra)}
    # Radler, Sangria and Spritz list tilts, but made their signals with IMRPhenomD from the aligned parts alone.
    precessing = [name for name in tilts if not (row.convention is _LDC_NAMES and lookup(name, _LDC_NAMES))]
    if precessing:
        cause = f"its spins are tilted ({', '.join(f'{name} = {tilts[name]:g}' for name in precessing)})"
        if not approximate:
            raise _Unmodelled(f"{cause}, and no model precesses; to use the aligned parts alone, remove those columns")
        _log_once(
            logging.WARNING, f"{path}, row {number}: {cause}; only their aligned parts are used", *logger.handlers
        )
    elif tilts:
        message = f"{path}: only the aligned parts of its tilted spins are used, as in LDC's own signals"
        _log_once(logging.INFO, message, *logger.handlers)


@cache
def _log_once(level: int, message: str, *handlers: logging.Handler) -> None:
    """Several sections may read one catalogue. The `handlers` tell one run's log from the next one's."""
    logger.log(level, "%s", message)


def _read_rows(path: Path) -> dict[str, _Row]:
    if not is_hdf5(path):
        return _text_rows(path)
    with open_hdf5(path) as file:
        if OWN_SOURCES in file:
            return {
                group.attrs["name"]: _Row({key: group[key][()] for key in group})
                for _, group in sorted(file[OWN_SOURCES].items(), key=lambda item: int(item[0]))
            }
        if _RADLER_SOURCES in file:
            groups = [group for name, group in file[_RADLER_SOURCES].items() if name.startswith("MBHB")]
            return {
                str(i): _Row({name: values[0] for name, values in _columns(group, scalar=True).items()})
                for i, group in enumerate(groups)
            }
        if "Binaries" in file:
            return _numbered(_columns(file["Binaries"], scalar=False))
        for name in _LDC_TABLES:
            if name in file:
                return _numbered(number_fields(file[name][()]))
    return {}


def _text_rows(path: Path) -> dict[str, _Row]:
    table = read_table(path, _KNOWN, with_texts=True)
    if table.names is None:
        raise InputError(f"{path}: {table.description}; it needs {', '.join(SOURCE_PARAMETERS)}, or LDC's names")
    folded = [name.lower() for name in table.names]
    for name in table.names:
        if folded.count(name.lower()) > 1 and (_KNOWN.fullmatch(name) or lookup(name, _LDC_NAMES)):
            raise InputError(f"{path}: its header names {name} more than once")
    return {
        str(i): _Row(dict(zip(table.names, values, strict=True)), table.texts[i] if table.texts else ())
        for i, values in enumerate(table.values)
    }


def _columns(group: h5py.Group, scalar: bool) -> dict[str, Real]:
    return {
        name: np.ravel(item[()])
        for name, item in group.items()
        if isinstance(item, h5py.Dataset) and item.dtype.kind in "fi" and (item.size == 1 or not scalar)
    }


def _numbered(columns: Mapping[str, Real]) -> dict[str, _Row]:
    return {
        str(i): _Row(dict(zip(columns, values, strict=True)))
        for i, values in enumerate(zip(*columns.values(), strict=False))
    }


def with_principal_angles(source: Source) -> Source:
    """Return the same source, with its longitude and phase in [0, 2 pi) and its polarisation in [0, pi)."""
    return {name: declared(name).wrapped(value) for name, value in source.items()}


def _convert(
    path: Path, row: _Row, given: Source | None = None, optional: Collection[str] = (), cosmology: Cosmology = PLANCK15
) -> Source:
    if row.convention is SOURCE_PARAMETERS:
        values = _from_ours(path, row, (*(given or ()), *optional))
    else:
        values = _from_mojito(row) if row.convention is _MOJITO_NAMES else _from_ldc(row)
    finite = {name: value for name, value in values.items() if np.isfinite(value)}
    source = standard_form(with_principal_angles(finite), given, cosmology)
    if "coalescence_time" not in (*source, *optional) and "lisa_time" not in (given or ()):
        row.take("coalescence_time")
    return source


def _from_ours(path: Path, row: _Row, optional: Collection[str]) -> dict[str, float]:
    """Return a row's values in the forms that it has. Further columns may be a model's parameters, or `lisa_time`."""
    names = row.defining
    missing = lacking(SOURCE_PARAMETERS, names)
    if needed := [name for name in missing if name not in DRAWABLE or lacking([name], optional)]:
        row.take(*map(either_form, needed))
    for name in missing:
        for column in row.as_written:
            if re.fullmatch(_SYNONYMS[name], column, re.I) or suggestion(column, [name, OTHER_FORMS.get(name, name)]):
                raise ValueError(
                    f"it has no column {name}, but one called {column}; rename that, to {name} if it is the same"
                )
    if "redshift" in names and "mass_1" in names:
        _log_once(logging.WARNING, f"{path}: {REDSHIFTED_MASSES}", *logger.handlers)
    further = {
        name: value for name, value in row.as_written.items() if name.lower() not in _OUR_NAMES or name == "lisa_time"
    }
    return further | _checked(row.take(*names), names)


def _checked(values: Iterable[Any], names: Iterable[str] = SOURCE_PARAMETERS) -> dict[str, float]:
    """Name the values, put the heavier body first, and refuse what no source has."""
    source = dict(zip(names, map(float, values), strict=True))
    for name in ("luminosity_distance", "redshift"):
        if not source.get(name, 1) > 0:
            raise ValueError(f"its {name.removeprefix('luminosity_')} is not positive")
    if not REDSHIFTS[0] <= source.get("redshift", 1) <= REDSHIFTS[1]:
        raise _Unmodelled("its redshift is not between {:g} and {:g}".format(*REDSHIFTS))
    for name in ("iota", "phase", "psi", *SKY_PARAMETERS, *ICRS_PARAMETERS):
        if abs(source.get(name, 0)) > (1.5708 if name in ("ecliptic_latitude", "dec") else 12.6):
            raise ValueError(f"its {name} is {source[name]:g}; angles must be in radians")
    masses = GROUPS["masses"] if "mass_1" in source else SOURCE_FRAME_MASSES
    if source[masses[0]] < source[masses[1]]:
        for first, second in (masses, GROUPS["spins"]):
            source[first], source[second] = source[second], source[first]
        if "phase" in source:
            source["phase"] += np.pi
    binary = Binary.of(standard_form(source))  # refuses masses and spins that no binary has
    if not 1e2 <= binary.mass_2 <= binary.mass_1 <= 1e10:
        raise _Unmodelled("its masses are not between 1e2 and 1e10 solar masses")
    return source


def _from_ldc(row: _Row) -> dict[str, float]:
    """Convert a row of Radler, Sangria or Spritz."""
    mass_1, mass_2, a_1, a_2, tilt_1, tilt_2, distance, z, phase, time, *sky = row.take(*_LDC_NAMES)
    spins = np.multiply([a_1, a_2], np.cos([tilt_1, tilt_2]))
    # Radler's distances are in Gpc and the others' in Mpc. The redshift tells which, whatever the file calls them.
    distance = min(distance, 1e3 * distance, key=lambda mpc: abs(np.log(redshift(abs(mpc)) / z)) if z > 0 else 0)
    if row.has(_LDC_AXIS[0]) or not row.has(_LDC_ANGLES[0]):
        polar, azimuth = row.take(*_LDC_AXIS)
        orbit_x = frames.direction(azimuth, np.pi / 2 - polar)
        u_x, v_x = frames.polarisation_basis(*sky)
        iota = np.arccos(np.clip(-orbit_x @ frames.direction(*sky), -1, 1))
        psi = np.arctan2(orbit_x @ v_x, orbit_x @ u_x)
    else:
        iota, psi = np.array(row.take(*_LDC_ANGLES))
    source = _checked((mass_1, mass_2, *spins, distance, iota, phase, psi, *sky, time))
    origin_time, origin_phase = _ldc_origin(Binary.of(source))
    return source | {"coalescence_time": time - origin_time, "phase": source["phase"] + origin_phase / 2}


def _ldc_origin(binary: Binary) -> tuple[float, float]:
    """Return the time and the (2,2) stationary phase, on our scales, at LDC's origin: IMRPhenomD's peak frequency."""
    import lalsimulation

    f = np.array([lalsimulation.IMRPhenomDGetPeakFreq(binary.mass_1, binary.mass_2, binary.spin_1z, binary.spin_2z)])
    waveform = load_model("IMRPhenomD").generate(binary, Reach(f[0], 0.0))
    time = float(waveform.times(f)[0, 0])
    return time, float(np.angle(waveform.spectra(f)[0, 0] * np.exp(2j * np.pi * f[0] * time)))


def _from_mojito(row: _Row) -> dict[str, float]:
    """Convert a row of Mojito, read as the global fit in lisa-analysis-tools reads it.

    The signal is IMRPhenomTHM's. The row's time runs from the epoch to that model's time zero, the peak of |h22|.
    The (2,2) phase is zero at the epoch, and the observer's azimuth is pi/2 less the row's phase.
    """
    source = _checked(row.take(*_MOJITO_NAMES))
    [phase] = row.take("PhaseReferenceSourceFrame")  # IMRPhenomTHM's is the heavier body's, in either order
    angles = (*SKY_PARAMETERS, "psi")
    rotated = frames.rotate_angles(ECLIPTIC_AXES, *(source[name] for name in angles))
    source |= zip(angles, map(float, rotated), strict=True)
    binary = Binary.of(source)
    duration = source["coalescence_time"]
    if not duration > 0:
        raise ValueError(f"its {_MOJITO_NAMES[-1]} is not positive")
    model = load_model("IMRPhenomTHM", ((2, 2),))
    assert isinstance(model, TimeDomainModel)
    model = replace(model, raw_series=TimeDomainModes("IMRPhenomTHM", own_time_zero=True))
    waveform = model.generate(binary, Reach(1e-9, duration))
    duration += waveform.peak_time * binary.time_scale
    return source | {
        "coalescence_time": _MOJITO_EPOCH + duration,
        "phase": np.pi / 2 - phase + waveform.inspiral_phase(duration) / 2,
    }
