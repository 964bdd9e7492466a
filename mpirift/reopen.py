"""Pose a run's problem again, from its folder."""

from pathlib import Path

from mpirift.config import Config, read_config
from mpirift.errors import InputError
from mpirift.inference.problem import Problem
from mpirift.pose import with_defaults
from mpirift.program import prepare
from mpirift.run import identity


def reopen(folder: Path, saved: dict[str, str]) -> tuple[Config, Problem]:
    """Read the data again. Raise InputError if they, the model or the settings differ from the `saved` identity."""
    config, problem = prepare(read_config(folder / "config.ini"))
    now = identity(with_defaults(config, problem.prior), problem.observation.digest, problem.model)
    if changed := sorted({name for name, _ in saved.items() ^ now.items()}):
        raise InputError(f"{folder}: these are no longer those that the run used: {'; '.join(changed)}")
    return config, problem
