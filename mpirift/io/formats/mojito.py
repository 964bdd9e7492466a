"""The L1 files of the Mojito challenge: TDI 2 in Hz, with flags for gaps and a table of the orbits."""

from pathlib import Path

import h5py
import numpy as np

from mpirift.data.time_series import TimeGrid
from mpirift.errors import InputError
from mpirift.io.formats.layout import Layout, Metadata, StoredSeries
from mpirift.io.formats.orbit_files import orbits_in
from mpirift.lisa.response import AET_FROM_XYZ
from mpirift.numerics.arrays import Complex, Real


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


def noise_estimates(path: Path, file: h5py.File) -> tuple[Real, Real, Complex]:
    """Return the times and frequencies of the file's own estimates of the noise, and their matrices in A, E and T.

    Times at which some value is missing, as in a gap, are left out.
    """
    if "noise_estimates/XYZ" not in file:
        raise InputError(
            f"{path}: it has no noise_estimates; to measure the noise in a data file, set psd = welch "
            "and name it in [noise] file"
        )
    group = file["noise_estimates"]
    sampling, xyz_tkcc = group["log_frequency_sampling"].attrs, group["XYZ"][()] / file.attrs["laser_frequency"] ** 2
    f_k = np.geomspace(sampling["fmin"], sampling["fmax"], int(sampling["size"]))
    if xyz_tkcc.shape[1:] != (f_k.size, 3, 3):
        raise InputError(f"{path}: noise_estimates/XYZ has the shape {xyz_tkcc.shape}, for {f_k.size} frequencies")
    matrix_tkcc, is_known_tk = AET_FROM_XYZ @ xyz_tkcc @ AET_FROM_XYZ.T, np.isfinite(xyz_tkcc).all(axis=(2, 3))
    if not (kept_t := (is_known_tk == is_known_tk.any(axis=0)).all(axis=1)).any():
        raise InputError(f"{path}: every one of its noise_estimates has values missing")
    if "sampling" not in group:
        return np.zeros(1), f_k, matrix_tkcc[kept_t].mean(axis=0, keepdims=True)
    time_t = group["sampling"].attrs["t0"] + group["sampling"].attrs["dt"] * np.arange(kept_t.size)
    return time_t[kept_t], f_k, matrix_tkcc[kept_t]
