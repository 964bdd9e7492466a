"""Catalogues of massive black hole binaries, in LDC's names or ours, converted to our parameters."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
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
from mpirift.numerics.arrays import Real
from mpirift.parameters.binary import Binary
from mpirift.parameters.cosmology import redshift
from mpirift.parameters.parameter import SKY_PARAMETERS, SOURCE_PARAMETERS, Source, declared
from mpirift.spelling import lookup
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

#: Columns by which a text table's header is known, and whose units and cells are checked. Distance may be in Gpc.
_ALL_NAMES = {*SOURCE_PARAMETERS, *_MOJITO_NAMES, *_LDC_NAMES, *_LDC_AXIS, *_LDC_ANGLES} - {"Distance"}
_KNOWN = re.compile("|".join([*("[ _]?".join(name.replace("_", "")) for name in _ALL_NAMES), *_TILTS]), re.IGNORECASE)


class _Row:
    """A catalogue's row. Its columns are found in any letter case, and a missing one is the user's error."""

    def __init__(self, values: Mapping[str, float]) -> None:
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
        return max((SOURCE_PARAMETERS, _MOJITO_NAMES, _LDC_NAMES), key=lambda names: np.mean([*map(self.has, names)]))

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


def read_source(path: Path, row: int | None) -> Source:
    """Return one row, counted from 0, as the start of a run. A catalogue of one source needs no `row`."""
    [source] = read_sources(path, None if row is None else (row,), approximate=True).values()
    return source


def read_sources(
    path: Path, rows: tuple[int, ...] | str | None, approximate: bool = False, extra: Collection[str] = ()
) -> dict[str, Source]:
    """Return some `rows` of a catalogue, or "all", each under its number or the name that it was injected with.

    A precessing source is refused. With `approximate`, which suits a start or a truth in a plot but no signal,
    it gives only a warning. Columns that are the model's `extra` parameters are never taken for spins.
    """
    listed = list(_read_rows(path).items())
    if not listed:
        raise InputError(f"{path} lists no massive black hole binaries")
    if rows is None and len(listed) > 1:
        raise InputError(f"{path} lists {len(listed)} sources; choose one with row, from 0 to {len(listed) - 1}")
    sources = {}
    for row in rows if isinstance(rows, tuple) else range(len(listed)):
        if not 0 <= row < len(listed):
            raise InputError(f"{path} has no row {row}; its rows run from 0 to {len(listed) - 1}")
        name, values = listed[row]
        try:
            _check_spins(path, row, values, approximate, extra)
            sources[name] = _convert(values)
        except (ValueError, WaveformError) as error:
            raise InputError(f"{path}, row {row}: not a usable source: {error}") from None
    return sources


def listed_sources(path: Path) -> dict[str, Source]:
    """Return the mergers that a data file lists beside its samples. They only mark plots, so a fault is a warning."""
    sources = {}
    try:
        for i, (name, row) in enumerate((_read_rows(path) if is_hdf5(path) else {}).items()):
            if row.has("mass_1") or row.has("CoalescenceTime"):
                _check_spins(path, i, row, approximate=True)
                sources[name] = _convert(row)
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
            raise ValueError(f"{cause}, and no model precesses; to use the aligned parts alone, remove those columns")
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
    table = read_table(path, _KNOWN)
    if table.names is None:
        raise InputError(f"{path}: {table.description}; it needs {', '.join(SOURCE_PARAMETERS)}, or LDC's names")
    folded = [name.lower() for name in table.names]
    for name in table.names:
        if folded.count(name.lower()) > 1 and (_KNOWN.fullmatch(name) or lookup(name, _LDC_NAMES)):
            raise InputError(f"{path}: its header names {name} more than once")
    return _numbered(dict(zip(table.names, table.values.T, strict=True)))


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


def _convert(row: _Row) -> Source:
    if row.convention is SOURCE_PARAMETERS:
        source = _checked(row.take(*SOURCE_PARAMETERS))
        # Further columns may be a model's extra parameters, or `lisa_time`.
        source |= {name: value for name, value in row.as_written.items() if name.lower() not in source}
    else:
        source = _from_mojito(row) if row.convention is _MOJITO_NAMES else _from_ldc(row)
    return with_principal_angles({name: value for name, value in source.items() if np.isfinite(value)})


def _checked(values: Iterable[Any]) -> dict[str, float]:
    """Name the values of `SOURCE_PARAMETERS`, put the heavier body first, and refuse what no source has."""
    source = dict(zip(SOURCE_PARAMETERS, map(float, values), strict=True))
    if not source["luminosity_distance"] > 0:
        raise ValueError("its distance is not positive")
    for name in ("iota", "phase", "psi", *SKY_PARAMETERS):
        if abs(source[name]) > (1.5708 if name == "ecliptic_latitude" else 12.6):
            raise ValueError(f"its {name} is {source[name]:g}; angles must be in radians")
    if source["mass_1"] < source["mass_2"]:
        source |= {
            "mass_1": source["mass_2"],
            "mass_2": source["mass_1"],
            "spin_1z": source["spin_2z"],
            "spin_2z": source["spin_1z"],
            "phase": source["phase"] + np.pi,
        }
    Binary.of(source)  # refuses masses and spins that no binary has
    if not 1e2 <= source["mass_2"] <= source["mass_1"] <= 1e10:
        raise ValueError("its masses are not between 1e2 and 1e10 solar masses")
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
