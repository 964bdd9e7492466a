"""The warm-up calls every kernel that searches and analyses need, so that no leader of a group compiles its own."""

import subprocess
import sys

from analysis_cases import configure

PROGRAM = """
import sys

from mpirift.config import read_config
from mpirift.likelihood.warm_up import warm_up
from mpirift.numerics import jit
from mpirift.pipeline.dispatch import run
from mpirift.runtime.pool import SerialPool


def signatures():
    return {(name, types) for name, kernel in jit._kernels.items() for types in kernel.signatures}


warm_up()
ready = signatures()
assert ready
for path in sys.argv[1:]:
    run(read_config(path), SerialPool())
for missed in signatures() - ready:
    print(missed)
"""
CASES = {
    "search": {"start": {"mass_1": None, "mass_2": None, "spin_1z": None, "spin_2z": None}},
    "higher_modes_and_a_gap": {
        "waveform": {"model": "IMRPhenomXHM"},
        "data": {"gaps": "3e5 to 3.1e5", "noise": "gaussian"},
    },
    "fixed_sky": {
        "waveform": {"model": "IMRPhenomXAS"},
        "prior": {"fixed": "sky"},
        "start": {"ecliptic_longitude": 1.2, "ecliptic_latitude": 0.5},
    },
}


def test_runs_with_the_cheap_models_call_no_kernel_that_the_warm_up_has_not(tmp_path):
    paths = []
    for name, sections in CASES.items():
        (tmp_path / name).mkdir()
        paths.append(configure(tmp_path / name, **sections, run={"max_iterations": 2}).path)
    assert (
        subprocess.run([sys.executable, "-c", PROGRAM, *paths], check=True, stdout=subprocess.PIPE, text=True).stdout
        == ""
    )
