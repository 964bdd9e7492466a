"""The L1 files of the Mojito challenge: TDI 2 in Hz, with flags for gaps and a table of the orbits."""

from pathlib import Path

import h5py
import numpy as np

from mpirift.data.time_series import TimeGrid
from mpirift.errors import InputError
from mpirift.io.formats.layout import Layout, Metadata, StoredSeries
from mpirift.io.formats.orbit_files import orbits_in
from mpirift.lisa.response import AET_FROM_XYZ
from mpirift.numerics.arrays import Real


def open_mojito(path: Path, file: h5py.File) -> Layout | None:
    """Recognise a Mojito file by its group `tdis`."""
    if "tdis/X2" not in file:
        return None
    sampling = file["tdis/sampling"].attrs
    grid = TimeGrid(float(sampling["t0"]), float(sampling["dt"]), int(sampling["size"]))
    columns = [file[f"tdis/{letter}2"] for letter in "XYZ"]
    flags = file.get("tdis/tdi_flags")
    for column in columns if flags is None else (*columns, flags):
        if column.shape != (grid.size,):
            raise InputError(f"{path}: {column.name} has {column.size} samples of {grid.size}; is the file truncated?")

    def read(rows: slice) -> Real:
        values = np.stack([column[rows] for column in columns], axis=1, dtype=float)
        if flags is not None:
            values[flags[rows] != 0] = np.nan
        return values

    orbits = orbits_in(path, file)
    metadata = Metadata(
        "Mojito", 2.0, orbits, needs_orbits="" if orbits else "this Mojito file has no table of the orbits"
    )
    return Layout(metadata, {"obs": StoredSeries(grid, read, "XYZ", 1 / float(file.attrs["laser_frequency"]))})


def noise_estimate(path: Path, file: h5py.File) -> Real:
    """Return the file's own estimate of the noise, averaged over time, as the columns f, A, E and T."""
    if "noise_estimates/XYZ" not in file:
        raise InputError(
            f"{path}: it has no noise_estimates; to measure the noise in a data file, set psd = welch "
            "and name it in [noise] file"
        )
    sampling = file["noise_estimates/log_frequency_sampling"].attrs
    f = np.geomspace(sampling["fmin"], sampling["fmax"], int(sampling["size"]))
    covariance_fcc = np.nanmean(file["noise_estimates/XYZ"][()].real, axis=0) / file.attrs["laser_frequency"] ** 2
    return np.column_stack([f, np.einsum("ci,fij,cj->fc", AET_FROM_XYZ, covariance_fcc, AET_FROM_XYZ)])
