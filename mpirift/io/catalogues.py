"""LDC's catalogues of massive black hole binaries, converted to our parameters."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mpirift.errors import InputError
from mpirift.files import is_hdf5, open_hdf5
from mpirift.io.tables import number_fields, read_table
from mpirift.lisa import frames
from mpirift.lisa.orbits import ECLIPTIC_AXES
from mpirift.numerics.arrays import Real
from mpirift.parameters.binary import SKY_PARAMETERS, SOURCE_PARAMETERS, Binary, Source
from mpirift.parameters.cosmology import redshift
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model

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
#: Columns by which a text table's header is known, and whose units are checked.
_KNOWN = re.compile(r"mass[_ ]?[12]|\w+MassSSBFrame|luminosity_?distance|coalescence_?time", re.IGNORECASE)


class _Row:
    """A catalogue's row. Its columns are found in any letter case, and a missing one is the user's error."""

    def __init__(self, values: Mapping[str, float]) -> None:
        self.as_written = {name: float(value) for name, value in values.items()}
        self._by_folded = {name.lower().replace(" ", ""): value for name, value in self.as_written.items()}

    def has(self, name: str) -> bool:
        return name.lower() in self._by_folded

    def take(self, *names: str) -> list[float]:
        for name in names:
            if not self.has(name):
                raise ValueError(f"it has no column {name}")
            if not np.isfinite(self._by_folded[name.lower()]):
                raise ValueError(f"its {name} is not a number")
        return [self._by_folded[name.lower()] for name in names]


def read_source(path: Path, row: int | None) -> Source:
    """Return one row of a catalogue, counted from 0. A catalogue of one source needs no `row`."""
    [source] = read_sources(path, None if row is None else (row,)).values()
    return source


def read_sources(path: Path, rows: tuple[int, ...] | str | None) -> dict[str, Source]:
    """Return some `rows` of a catalogue, or "all", each under its number or the name that it was injected with."""
    listed = list(_read_rows(path).items())
    if not listed:
        raise InputError(f"{path} lists no massive black hole binaries")
    if rows is None and len(listed) > 1:
        raise InputError(f"{path} lists {len(listed)} sources; choose one with row, from 0 to {len(listed) - 1}")
    sources = {}
    for row in rows if isinstance(rows, tuple) else range(len(listed)):
        if not 0 <= row < len(listed):
            raise InputError(f"{path} has no row {row}; its rows run from 0 to {len(listed) - 1}")
        try:
            sources[listed[row][0]] = _convert(listed[row][1])
        except ValueError as error:
            raise InputError(f"{path}, row {row}: not a usable source: {error}") from None
    return sources


def listed_sources(path: Path) -> dict[str, Source]:
    """Return the mergers that a data file lists beside its samples, if it lists any."""
    if not is_hdf5(path):
        return {}
    return {
        name: _convert(row) for name, row in _read_rows(path).items() if row.has("mass_1") or row.has("CoalescenceTime")
    }


def _read_rows(path: Path) -> dict[str, _Row]:
    if not is_hdf5(path):
        table = read_table(path, _KNOWN)
        if table.names is None:
            raise InputError(f"{path} has no header line that names its {table.values.shape[1]} columns, as LDC does")
        return _numbered(dict(zip(table.names, table.values.T, strict=True)))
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
    periods = {"ecliptic_longitude": 2 * np.pi, "phase": 2 * np.pi, "psi": np.pi}
    return {**source, **{name: source[name] % period for name, period in periods.items()}}


def _convert(row: _Row) -> Source:
    if row.has("mass_1"):
        source = _checked(row.take(*SOURCE_PARAMETERS))
        # Further columns may be a model's extra parameters, or `lisa_time`.
        source |= {name: value for name, value in row.as_written.items() if name.lower() not in source}
    elif row.has(_MOJITO_NAMES[0]):
        source = _checked(row.take(*_MOJITO_NAMES))
        angles = ("ecliptic_longitude", "ecliptic_latitude", "psi")
        source |= zip(
            angles, map(float, frames.rotate_angles(ECLIPTIC_AXES, *(source[name] for name in angles))), strict=True
        )
    else:
        source = _from_ldc(row)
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
    masses = row.take("Mass1", "Mass2")
    spins = np.multiply(row.take("Spin1", "Spin2"), np.cos(row.take("PolarAngleOfSpin1", "PolarAngleOfSpin2")))
    distance, phase, time, *sky = row.take(
        "Distance", "PhaseAtCoalescence", "CoalescenceTime", "EclipticLongitude", "EclipticLatitude"
    )
    # Radler's distances are in Gpc and the others' in Mpc. The redshift tells which, whatever the file calls them.
    [z] = row.take("Redshift")
    distance = min(distance, 1e3 * distance, key=lambda mpc: abs(np.log(redshift(abs(mpc)) / z)) if z > 0 else 0)
    if row.has("InitialPolarAngleL") or not row.has("Inclination"):
        polar, azimuth = row.take("InitialPolarAngleL", "InitialAzimuthalAngleL")
        orbit_x, (u_x, v_x) = frames.direction(azimuth, np.pi / 2 - polar), frames.polarisation_basis(*sky)
        iota = np.arccos(np.clip(-orbit_x @ frames.direction(*sky), -1, 1))
        psi = np.arctan2(orbit_x @ v_x, orbit_x @ u_x)
    else:
        iota, psi = np.array(row.take("Inclination", "Polarization"))
    source = _checked((*masses, *spins, distance, iota, phase, psi, *sky, time))
    lag, turn = _ldc_origin(Binary.of(source))
    return source | {"coalescence_time": time - lag, "phase": source["phase"] + turn / 2}


def _ldc_origin(binary: Binary) -> tuple[float, float]:
    """Return the time and the (2,2) stationary phase, on our scales, at LDC's origin: IMRPhenomD's peak frequency."""
    import lalsimulation

    f = np.array([lalsimulation.IMRPhenomDGetPeakFreq(binary.mass_1, binary.mass_2, binary.spin_1z, binary.spin_2z)])
    waveform = load_model("IMRPhenomD").generate(binary, Reach(f[0], 0.0))
    lag = float(waveform.times(f)[0, 0])
    return lag, float(np.angle(waveform.spectra(f)[0, 0] * np.exp(2j * np.pi * f[0] * lag)))
