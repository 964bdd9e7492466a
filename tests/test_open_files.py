"""An HDF5 file that the user also has open, in this process or in another, is read as any other."""

import os
import subprocess
import sys

import h5py
import pytest
from waveform_cases import TABLE_1, write_simulation

from mpirift.errors import InputError
from mpirift.files import open_hdf5

# HDF5 reads its environment once, and the tests' own turns locks off. A notebook's does not.
WITH_LOCKS = {name: value for name, value in os.environ.items() if name != "HDF5_USE_FILE_LOCKING"}

NOTEBOOK = """
import h5py
import numpy as np
from pathlib import Path

from mpirift.constants import SPEED_OF_LIGHT
from mpirift.io.formats.orbit_files import read_orbits
from mpirift.io.recording import read_recording
from mpirift.io.writer import written_identity
from mpirift.lisa.orbits import equal_arm_orbits
from mpirift.waveforms.nr_file import load_simulation

path, orbits = Path("all.h5"), equal_arm_orbits()
with h5py.File(path, "a") as file:
    file["H5LISA/PreProcess/TDIdata"] = np.outer(np.arange(100.0), [10, 0, 0, 0])
    file["tcb/x"], file["tcb/v"] = orbits.position_tsx * SPEED_OF_LIGHT, orbits.velocity_tsx * SPEED_OF_LIGHT
    file.attrs.update(t0=5.0, dt=orbits.step)
    file.create_group("mpirift").attrs["identity"] = "r"
for mode, options in [("r", {}), ("r", {"locking": True}), ("r", {"swmr": True}), ("a", {})]:
    with h5py.File(path, mode, **options) as file:
        if mode == "a":
            file["mpirift"].attrs["identity"] = "unsaved"
        print(
            read_recording(path, 0.0).series.grid.size,
            read_orbits(path).start_time,
            load_simulation(path).modes[1],
            written_identity(path),
            file["tcb/x"].ndim,
        )
"""


def test_data_orbits_and_simulations_open_in_this_process(tmp_path):
    write_simulation(tmp_path / "all.h5", TABLE_1)
    run = subprocess.run([sys.executable, "-c", NOTEBOOK], cwd=tmp_path, env=WITH_LOCKS, capture_output=True, text=True)
    assert run.stdout.splitlines() == 3 * ["100 5.0 (2, 1) r 3"] + ["100 5.0 (2, 1) unsaved 3"], run.stderr


@pytest.mark.parametrize(("mode", "version"), [("r", "earliest"), ("a", "earliest"), ("a", "latest")])
def test_a_file_open_in_another_process(tmp_path, mode, version):
    with h5py.File(path := tmp_path / "d.h5", "w", libver=version) as file:
        file["x"] = 7
    program = f"import h5py; file = h5py.File({str(path)!r}, {mode!r}, libver={version!r}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], env=WITH_LOCKS, stdin=-1, stdout=-1) as other:
        other.stdout.readline()
        with open_hdf5(path) as file:
            assert file["x"][()] == 7
        other.communicate(b"\n")


def test_external_links_are_followed_and_a_cut_file_is_refused(tmp_path):
    with h5py.File(tmp_path / "part.h5", "w") as part, h5py.File(tmp_path / "d.h5", "w") as whole:
        part["x"], whole["x"] = 7, h5py.ExternalLink("part.h5", "x")
    with open_hdf5(tmp_path / "d.h5") as file:
        assert file["x"][()] == 7
    os.truncate(tmp_path / "part.h5", 1000)
    with pytest.raises(InputError, match="truncated, or is still being written"), open_hdf5(tmp_path / "part.h5"):
        pass
