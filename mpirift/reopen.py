"""Pose a run's problem again, from its folder."""

from pathlib import Path

from mpirift.config import Config, read_config
from mpirift.errors import InputError
from mpirift.inference.problem import Problem
from mpirift.program import prepare


def reopen(folder: Path, identity: dict[str, str]) -> tuple[Config, Problem]:
    """Read the data again. Raise InputError if they, or the model, are not those of the checkpoint's `identity`."""
    config, problem = prepare(read_config(folder / "config.ini"))
    if not {problem.observation.digest, problem.model.identity} <= set(identity.values()):
        raise InputError(f"{folder}: the data, the noise or the waveform model are no longer those that the run used")
    return config, problem
