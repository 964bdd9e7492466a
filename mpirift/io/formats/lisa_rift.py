"""LISA-RIFT's frames: an HDF5 file for each of A, E and T, and the cache that lists them.

A frame does not say which way its time runs, which for a spectrum is the sign of its Fourier transform.
The chirp in the data does.
"""

from pathlib import Path

import h5py
import numpy as np

from mpirift.data.time_series import TimeGrid
from mpirift.errors import InputError
from mpirift.files import open_hdf5, reading
from mpirift.io.formats.layout import Layout, Metadata, StoredSeries
from mpirift.lisa.noise import NoiseModel, near_null
from mpirift.lisa.orbits import equal_arm_orbits, without_orbital_delay
from mpirift.lisa.response import CHANNELS
from mpirift.numerics.arrays import Complex, Real

_NEEDS_ORBITS = (
    "time-domain frames do not say who made them. Set it to lisa_rift for that program's injections, "
    "which lack the orbital delay, or to equal_arm for challenge data"
)


def open_frame(path: Path, file: h5py.File) -> Layout | None:
    """Recognise one channel's frame. The others lie beside it, and differ in the first letter of their names."""
    if "data" not in file or not {"deltaF", "deltaT"} & file.attrs.keys():
        return None
    if path.name[0] not in CHANNELS:
        raise InputError(f"{path}: a LISA-RIFT frame's name must begin with its channel; or name the cache file")
    return _open([path.with_name(channel + path.name[1:]) for channel in CHANNELS])


def open_cache(path: Path) -> Layout | None:
    """Recognise a cache. A frame that is not where the cache says is sought beside it, as in a copied folder."""
    with reading(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        entries = [
            fields
            for line in file.read(10000).splitlines()
            if len(fields := line.split(maxsplit=4)) == 5
            and fields[4].strip().endswith((".h5", ".hdf5"))
            and fields[0] in CHANNELS
        ]
    if not entries:
        return None
    if sorted(fields[0] for fields in entries) != list(CHANNELS):
        raise InputError(f"{path}: the cache must list one frame for each of A, E and T")
    listed = [
        path.parent / fields[4].strip().removeprefix("file://").removeprefix("localhost") for fields in sorted(entries)
    ]
    return _open([frame if frame.exists() else path.with_name(frame.name) for frame in listed])


def _open(paths: list[Path]) -> Layout:
    arrays, steps = zip(*map(_read_frame, paths), strict=True)
    if len({(array.shape, array.dtype.kind) for array in arrays}) > 1 or len(set(steps)) > 1:
        raise InputError(f"{paths[0]}: the frames of A, E and T differ in length or spacing")
    stored = np.array(arrays)
    step, size = steps[0], arrays[0].size
    grid = TimeGrid(0.0, step, size)
    f = np.fft.rfftfreq(size, step)
    metadata = Metadata("LISA-RIFT frames", 1.5, needs_orbits=_NEEDS_ORBITS)
    injected = False
    if not np.iscomplexobj(stored):
        strain_cf = np.fft.rfft(stored) * step
    else:
        # Zero frequency is in the middle. LISA-RIFT's injections fill only the half below it, and its readers of
        # challenge data fill both, with the conjugate in the lower.
        lower_cf, upper_cf = stored[:, size // 2 :: -1], np.roll(stored, -size // 2, axis=1)[:, : f.size]
        lower, upper = np.linalg.norm(lower_cf[:, 1:-1]), np.linalg.norm(upper_cf[:, 1:-1])
        strain_cf = lower_cf if upper < lower / 2 else upper_cf
        injected = min(lower, upper) < max(lower, upper) / 2
        orbits = equal_arm_orbits()
        metadata = Metadata("LISA-RIFT frames", 1.5, without_orbital_delay(orbits) if injected else orbits)
    peak, direction = _find_chirp(f, strain_cf, size)
    if injected:
        # LISA-RIFT shifts the signal to its merger time t with f - df for f: undo the constant phase 2 pi df t.
        strain_cf = strain_cf * np.exp(-2j * np.pi * peak / size)
    strain_tc = np.fft.irfft(strain_cf, size).T / step

    def samples(sign: int) -> StoredSeries:
        return StoredSeries(grid, lambda rows: strain_tc[sign * np.arange(*rows.indices(size))], "AET")

    series = {"forward": samples(1), "reversed": samples(-1)}
    if not direction:
        return Layout(metadata, series, needs_series="no chirp in the frames shows which way their time runs")
    return Layout(metadata, {"obs": samples(direction), **series})


def _read_frame(path: Path) -> tuple[np.ndarray, float]:
    """Return a frame's array, and the time between its samples."""
    with open_hdf5(path) as file:
        array = file["data"][()]
        if array.ndim != 1 or array.size % 2 or array.size != file.attrs["length"]:
            raise InputError(f"{path}: expected an even length, {file.attrs['length']}, but the shape is {array.shape}")
        if not np.isfinite(array).all():
            raise InputError(f"{path}: the frame holds values that are not finite")
        return array, float(1 / (array.size * file.attrs["deltaF"]) if np.iscomplexobj(array) else file.attrs["deltaT"])


def _find_chirp(f: Real, strain_cf: Complex, size: int) -> tuple[int, int]:
    """Return the loudest sample, and +1 if the power builds up before it, -1 if after it, or 0 if that is unclear."""
    band = (f > 1e-4) & (f < 0.8 * f[-1]) & ~near_null(f, 1.5, 0.01)
    whitened_cf = np.zeros((2, size), complex)
    whitened_cf[:, : f.size][:, band] = strain_cf[:2, band] * np.sqrt(4 * f[1] / NoiseModel()(f[band])[:2])
    # SNR squared in each sample: noise of the model's level gives 4 for each Fourier bin, in all.
    power_t = (abs(np.fft.ifft(whitened_cf)) ** 2).sum(axis=0) * size
    peak = int(power_t.argmax())
    before, after = (np.cumsum(power_t[(peak + sign * np.arange(1, size // 2)) % size]) for sign in (-1, 1))
    # Compare the power from n to 4 n samples before and after the peak, for n = 1, 2, 4..., in standard errors.
    near = 2 ** np.arange(int(np.log2(size // 2 - 2)) - 1)
    early, late = before[4 * near] - before[near], after[4 * near] - after[near]
    level = max(float(np.median(power_t)), 4 * band.sum() / size)
    significance = (early - late) / np.sqrt((early + late) * 2 * level * size / band.sum() + ((early + late) / 20) ** 2)
    best = significance[abs(significance).argmax()]
    return peak, int(np.sign(best)) * bool(abs(best) > 6)
