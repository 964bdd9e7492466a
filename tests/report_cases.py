"""A few tiny runs, each made once and shared by the tests of reports. Tests that write copy them first."""

import shutil
from pathlib import Path

from analysis_cases import TRUTH, configure

from mpirift.parameters.parameter import SKY_PARAMETERS
from mpirift.pipeline import dispatch as program
from mpirift.runtime.pool import SerialPool

LABEL = '_<script>alert("&")</script> $x_ \\$y$'
NOISY = {"noise": "gaussian"}
CASES = {
    "healthy": {"data": NOISY, "run": {"label": LABEL}},
    "narrow_prior": {"data": NOISY, "prior": {"chirp_mass": "1.47e6, 2e6"}, "start": {"mass_1": 3.05e6, "mass_2": 1e6}},
    "cut_short": {"data": NOISY, "run": {"max_iterations": 1}},
    "wrong_model": {"data": NOISY, "injection": {"model": "IMRPhenomXHM"}, "run": {"max_iterations": 2}},
    "special": {
        "waveform": {"model": Path(__file__).parent.parent / "configs/model_dephasing.py", "modes": 22},
        "data": {"channels": "A"},
        "injection": {"dephasing": 0},
        "prior": {"fixed": "spins, sky"},
        "start": {name: TRUTH[name] for name in ("spin_1z", "spin_2z", *SKY_PARAMETERS)},
    },
    "equal_masses": {
        "injection": {"mass_1": 2e6, "mass_2": 1.98e6, "luminosity_distance": 400000},
        "start": {"mass_1": 2e6, "mass_2": 1.96e6},
    },
}


def finished(factory, name):
    """Return the folder of one of the runs."""
    home = factory.getbasetemp() / f"shared_{name}"
    if not (home / "run/summary.json").exists():
        home.mkdir(exist_ok=True)
        program.run(configure(home, **CASES[name]), SerialPool())
    return home / "run"


def copied(factory, name):
    return shutil.copytree(finished(factory, name), factory.mktemp("copy") / name)
