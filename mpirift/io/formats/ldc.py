"""The HDF5 files of the first two LISA Data Challenges: Radler, Sangria and Spritz."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from mpirift.constants import ARM_LENGTH, SPEED_OF_LIGHT
from mpirift.errors import InputError
from mpirift.io.formats.layout import Layout, Metadata, StoredSeries, timed_samples
from mpirift.lisa.noise import NoiseModel
from mpirift.lisa.orbits import Orbits, equal_arm_orbits
from mpirift.numerics.arrays import Real

_RADLER_SAMPLES = "H5LISA/PreProcess/TDIdata"
#: The group in which `mpirift inject` records what the Sangria layout has no place for.
OWN_GROUP = "mpirift"
#: Spritz's first samples, which the challenge's own tutorial leaves out.
_SPRITZ_TRANSIENT = 200


def open_radler(path: Path, file: h5py.File) -> Layout | None:
    """Recognise a Radler file: one array of t, X, Y and Z."""
    if _RADLER_SAMPLES not in file:
        return None
    array = file[_RADLER_SAMPLES]
    if array.ndim != 2 or array.shape[1] != 4:
        raise InputError(f"{path}: {_RADLER_SAMPLES} has shape {array.shape}; expected the columns t, X, Y and Z")
    settings = _scalars(file, "H5LISA/Observatory/DataSources/Orbits")
    orbits = equal_arm_orbits(settings.get("initialposition", 0.0), settings.get("initialrotation", 0.0))
    return Layout(Metadata("Radler", 1.5, orbits), {"obs": timed_samples(path, array.__getitem__, len(array), "XYZ")})


def open_sangria(path: Path, file: h5py.File) -> Layout | None:
    """Recognise a Sangria or Spritz file: tables of t, X, Y and Z called `tdi`, under `obs` and elsewhere."""
    groups = ["obs", *(name for name in file if name != "obs")]
    if isinstance(file.get("sky"), h5py.Group):
        groups += [f"sky/{name}" for name in file["sky"]]
    series = {
        name.lower().removeprefix("sky/"): _table(path, file[f"{name}/tdi"])
        for name in groups
        if isinstance(file.get(name), h5py.Group) and isinstance(file[name].get("tdi"), h5py.Dataset)
    }
    if not series:
        return None
    settings = _scalars(file, "instru/config") | _scalars(file, "obs/config")
    if OWN_GROUP in file:
        return Layout(_own_metadata(file[OWN_GROUP]), series)
    if not np.isclose(arm := settings.get("nominal_arm_length", 2.5e9), ARM_LENGTH * SPEED_OF_LIGHT):
        raise InputError(f"{path}: its arms are {arm:g} m long; only LISA's 2.5e9 m are supported")
    if "clean" in series or "noisefree" in series or settings.get("tdi_generation") == 2:
        metadata = Metadata(
            "Spritz",
            settings.get("tdi_generation", 2.0),
            noise_model="spritz",
            needs_orbits="Spritz data were made with unequal arms, which come in a separate orbits.h5",
        )
        series = {name: samples.from_row(_SPRITZ_TRANSIENT) for name, samples in series.items()}
    else:
        orbits = equal_arm_orbits(settings.get("initial_position", 0.0), settings.get("initial_rotation", 0.0))
        metadata = Metadata("Sangria", 1.5 if "tdi_generation" in settings else None, orbits, noise_model="sangria")
    return Layout(metadata, series, needs_series="" if "obs" in series or len(series) == 1 else "it has no series obs")


def _own_metadata(group: h5py.Group) -> Metadata:
    table, attrs = group["orbits"], group.attrs
    orbits = Orbits(
        float(table.attrs["start_time"]),
        float(table.attrs["step"]),
        table["position"][()],
        table["velocity"][()],
        bool(table.attrs["periodic"]),
    )
    metadata = Metadata(
        "Sangria", float(attrs["tdi"]), orbits, ideal_t=bool(attrs["ideal_t"]), f_min=float(attrs["f_min"])
    )
    if "noise_model" not in attrs:
        return metadata
    model = NoiseModel(str(attrs["noise_model"]), float(attrs["confusion_years"]), float(attrs["tdi"]))
    return replace(metadata, noise_model=model.name, psd=model)


def _table(path: Path, table: h5py.Dataset) -> StoredSeries:
    fields = {name.upper(): name for name in table.dtype.names or ()}
    channels = "AET" if {"t", "A", "E", "T"} <= set(table.dtype.names or ()) else "XYZ"
    names = ["t", *"AET"] if channels == "AET" else [fields.get(name, "") for name in "TXYZ"]
    if "" in names or table.size != len(table):
        raise InputError(f"{path}: {table.name} is not one column of rows with the fields t, X, Y and Z")

    def read(rows: slice) -> Real:
        return structured_to_unstructured(table[rows].ravel()[names], dtype=float)

    return timed_samples(path, read, len(table), channels)


def _scalars(file: h5py.File, group: str) -> dict[str, float]:
    """Return the numbers in a group of settings, by their names in lower case."""
    return {
        name.lower(): float(np.ravel(item[()])[0])
        for name, item in file.get(group, {}).items()
        if isinstance(item, h5py.Dataset) and item.size == 1 and item.dtype.kind in "fi"
    }
