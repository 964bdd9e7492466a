"""Tables of the spacecraft's positions: in a Mojito file, or in a file of LISA Orbits."""

from pathlib import Path

import h5py
import numpy as np

from mpirift.errors import InputError
from mpirift.files import open_hdf5
from mpirift.lisa.orbits import Orbits, tabulated_orbits


def read_orbits(path: Path) -> Orbits:
    """Return the orbits in a file, or raise InputError."""
    with open_hdf5(path) as file:
        if (orbits := orbits_in(path, file)) is None:
            raise InputError(f"{path}: unknown layout; expected a Mojito file with orbits, or a file of LISA Orbits")
        return orbits


def orbits_in(path: Path, file: h5py.File) -> Orbits | None:
    """Return the orbits in an open file, if it has any."""
    if "orbits/sc_position_1" in file:
        sampling = file["orbits/sampling"].attrs
        position, velocity = (
            np.stack([file[f"orbits/sc_{kind}_{s}"][()] for s in "123"], axis=1) for kind in ("position", "velocity")
        )
    elif "tcb/x" in file:
        sampling, position, velocity = file.attrs, file["tcb/x"][()], file["tcb/v"][()]
    elif "tcb/sc_1" in file:  # LISA Orbits 1
        times, tables = file["tcb/t"][()], [file[f"tcb/sc_{s}"][()] for s in "123"]
        if times.size < 2 or np.ptp(np.diff(times)) > 1e-3:
            raise InputError(f"{path}: the orbits' times are uneven")
        sampling = {"t0": times[0], "dt": np.diff(times).mean()}
        position, velocity = (
            np.array([[table[prefix + x] for x in "xyz"] for table in tables]).transpose(2, 0, 1)
            for prefix in ("", "v")
        )
    else:
        return None
    try:
        return tabulated_orbits(float(sampling["t0"]), float(sampling["dt"]), position, velocity)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
