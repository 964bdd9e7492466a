"""The command line, within the tests' own process."""

from unittest.mock import patch

from mpirift import cli
from mpirift.runtime import job, stopping


def command(*arguments):
    """Return a command's exit status. It does without MPI, which a process can start only once, and without signals."""
    with (
        patch.object(job, "run_job", lambda program, *_: job.run_alone(program)),
        patch.object(stopping, "catch_signals"),
    ):
        return cli.main(list(map(str, arguments)))
