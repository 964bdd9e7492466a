"""Small problems for tests of the likelihood and the iteration."""

import configparser

from mpirift.config import read_config
from mpirift.inputs.problem import load_problem

TRUTH = {
    "mass_1": 3e6,
    "mass_2": 1e6,
    "spin_1z": 0.5,
    "spin_2z": 0.2,
    "luminosity_distance": 60000,
    "iota": 1.0,
    "phase": 0.7,
    "psi": 0.4,
    "ecliptic_longitude": 1.2,
    "ecliptic_latitude": 0.5,
    "coalescence_time": 350000,
}


def configure(folder, **sections):
    """Write and read a configuration: four noise-free days, with keys changed or, if None, removed."""
    parser = configparser.ConfigParser(allow_no_value=True)
    parser.read_dict(
        {
            "run": {"output": folder / "run", "effective_samples": 1000},
            "data": {"duration": 400000, "sample_interval": 20, "noise": "none"},
            "injection": TRUTH,
            "waveform": {"model": "IMRPhenomD"},
            "start": {"mass_1": 3.03e6, "mass_2": 0.99e6, "spin_1z": 0.45, "spin_2z": 0.25, "lisa_time": 349800},
        }
    )
    parser.read_dict(sections)
    for section in parser.values():
        for key in [key for key, value in section.items() if value is None]:
            del section[key]
    with open(folder / "case.ini", "w") as file:
        parser.write(file)
    return read_config(folder / "case.ini")


def problem_of(folder, **sections):
    return load_problem(configure(folder, **sections))[1]
