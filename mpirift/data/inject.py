"""`mpirift inject`: write the simulated data to a file in the Sangria layout."""

from pathlib import Path

import h5py
import numpy as np

from mpirift.config import Config
from mpirift.data.acquire import Data, acquire
from mpirift.data.catalogue import OWN_SOURCES
from mpirift.data.formats.ldc import OWN_GROUP
from mpirift.data.noise import simulated_psd
from mpirift.data.render import FLOOR
from mpirift.errors import InputError
from mpirift.lisa.noise import NoiseModel
from mpirift.lisa.response import AET_FROM_XYZ
from mpirift.waveforms.registry import load_model

_ROW = np.dtype([(name, "<f8") for name in "tXYZ"])
_BLOCK = 1 << 16


def inject(config: Config) -> Path:
    """Write the configuration's data to `data.h5` in the run's folder, and return its path.

    A file that holds other data is never replaced.
    """
    if not config.injections and config.data.noise == "none":
        raise config.error("injection", "", "is missing; there is nothing to simulate")
    try:
        model = load_model(config.waveform.model, config.waveform.modes, config.path.parent)
    except InputError as error:
        raise config.error("waveform", "model", str(error)) from None
    path, data = config.run.output / "data.h5", acquire(config, model)
    if path.exists() and _identity(path) != data.identity:
        raise config.error("run", "output", f"{path} holds other data; remove it, or choose another output")
    partial = path.with_suffix(".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("w+b") as stream, h5py.File(stream, "w") as file:
                _write_samples(file, data)
                _write_origin(file, config, data)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise config.error("run", "output", f"cannot write {path}: {error.strerror or error}") from None
    return path


def _identity(path: Path) -> str | None:
    try:
        with h5py.File(path, "r", locking=False) as file:
            return str(file[OWN_GROUP].attrs["identity"])
    except (OSError, KeyError):
        return None


def _write_samples(file: h5py.File, data: Data) -> None:
    series, grid = data.series, data.series.grid
    table = file.create_dataset("obs/tdi", (grid.size, 1), _ROW)
    table.attrs.update(coord="t", dt=grid.step, t0=grid.start, units="dimensionless")
    file["instru/config/TDI_GENERATION"] = data.instrument.tdi
    missing_t = np.zeros(grid.size, bool)
    for first, last in series.gaps:
        missing_t[first:last] = True
    for start in range(0, grid.size, _BLOCK):
        rows = slice(start, min(start + _BLOCK, grid.size))
        values = np.empty((rows.stop - start, 4))
        values[:, 0], values[:, 1:] = grid.times(rows), series.strain_ct[:, rows].T @ AET_FROM_XYZ
        values[missing_t[rows], 1:] = np.nan
        table[rows] = values.view(_ROW)


def _write_origin(file: h5py.File, config: Config, data: Data) -> None:
    """Record the instrument, the noise and the sources, so that the file can be analysed with no other setting."""
    group, orbits = file.create_group(OWN_GROUP), data.instrument.orbits
    group.attrs.update(identity=data.identity, tdi=data.instrument.tdi, ideal_t=data.facts.ideal_t,
                       f_min=max(2 * FLOOR * config.data.f_min * bool(config.injections), data.facts.f_min))
    group["config"] = config.to_ini()
    group["orbits/position"], group["orbits/velocity"] = orbits.position_tsx, orbits.velocity_tsx
    group["orbits"].attrs.update(start_time=orbits.start_time, step=orbits.step, periodic=orbits.periodic)
    if config.data.noise == "gaussian" or not data.noisy:
        psd = simulated_psd(config, data.facts, data.instrument, data.f_max)
        if isinstance(psd, NoiseModel):
            group.attrs.update(noise_model=psd.name, confusion_years=psd.confusion_years)
    for i, (name, source) in enumerate(data.truths.items()):
        entry = file.create_group(f"{OWN_SOURCES}/{i}")
        entry.attrs["name"] = name
        entry.update(source)
