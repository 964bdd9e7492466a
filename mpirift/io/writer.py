"""Writing samples in the Sangria layout, with enough beside them to be analysed with no other setting."""

from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np

from mpirift.data.observation import Observation
from mpirift.data.time_series import TimeSeries
from mpirift.errors import InputError
from mpirift.files import open_hdf5
from mpirift.io.catalogue_rows import OWN_SOURCES
from mpirift.io.formats.layout import Metadata
from mpirift.io.formats.ldc import OWN_GROUP
from mpirift.lisa.noise import NoiseModel
from mpirift.lisa.response import AET_FROM_XYZ, Instrument
from mpirift.parameters.parameter import VIEW_SPINS, Source

_ROW = np.dtype([(name, "<f8") for name in "tXYZ"])
_BLOCK = 1 << 16


def write_data(path: Path, observation: Observation, identity: str) -> None:
    """Write an observation's samples, such as a residual, and list no sources. May raise OSError."""
    metadata = Metadata("Sangria", psd=observation.psd, ideal_t="T" in observation.channels)
    write_series(path, observation.series, observation.instrument, metadata, {}, identity)


def write_series(
    path: Path,
    series: TimeSeries,
    instrument: Instrument,
    metadata: Metadata,
    sources: Mapping[str, Source],
    identity: str,
) -> None:
    """Write samples, with NaN in their gaps. Of `metadata`, it keeps `ideal_t`, `f_min` and a `psd` that is a model."""
    # Through a Python stream, HDF5 takes no lock and a full disk is an OSError.
    with path.open("w+b") as stream, h5py.File(stream, "w") as file:
        _write_samples(file, series)
        file["instru/config/TDI_GENERATION"] = instrument.tdi
        group, orbits = file.create_group(OWN_GROUP), instrument.orbits
        group.attrs.update(identity=identity, tdi=instrument.tdi, ideal_t=metadata.ideal_t, f_min=metadata.f_min)
        if isinstance(metadata.psd, NoiseModel):
            group.attrs.update(noise_model=metadata.psd.name, confusion_years=metadata.psd.confusion_years)
        group["orbits/position"], group["orbits/velocity"] = orbits.position_tsx, orbits.velocity_tsx
        group["orbits"].attrs.update(start_time=orbits.start_time, step=orbits.step, periodic=orbits.periodic)
        for i, (name, source) in enumerate(sources.items()):
            entry = file.create_group(f"{OWN_SOURCES}/{i}")
            entry.attrs["name"] = name
            entry.update({key: value for key, value in source.items() if key not in VIEW_SPINS})


def written_identity(path: Path) -> str | None:
    """Return the identity that a file was written with, or None if it is not one of ours."""
    try:
        with open_hdf5(path) as file:
            return str(file[OWN_GROUP].attrs["identity"])
    except InputError:
        return None


def _write_samples(file: h5py.File, series: TimeSeries) -> None:
    grid = series.grid
    table = file.create_dataset("obs/tdi", (grid.size, 1), _ROW)
    table.attrs.update(coord="t", dt=grid.step, t0=grid.start, units="dimensionless")
    missing_t = np.zeros(grid.size, bool)
    for first, last in series.gaps:
        missing_t[first:last] = True
    for start in range(0, grid.size, _BLOCK):
        rows = slice(start, min(start + _BLOCK, grid.size))
        values = np.empty((rows.stop - start, 4))
        values[:, 0], values[:, 1:] = grid.times(rows), series.strain_ct[:, rows].T @ AET_FROM_XYZ
        values[missing_t[rows], 1:] = np.nan
        table[rows] = values.view(_ROW)
