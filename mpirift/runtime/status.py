"""The ways in which a job ends, and the exit status of each."""

from enum import IntEnum


class Status(IntEnum):
    """Exit statuses. Batch scripts rely on the numbers; the last two are those of sysexits.h."""

    DONE = 0
    CRASHED = 1
    BAD_INPUT = 2
    NOT_CONVERGED = 3
    CANNOT_WRITE = 74
    RESUME = 75


class Stopped(Exception):
    """The run was asked to stop, or is out of time, and has saved its state. The message says which."""


class WriteError(Exception):
    """A file could not be written, as on a full disk. The message names the file and the cause."""


class WorkerError(Exception):
    """A task raised an unexpected exception on another rank. The message holds the rank and its traceback."""
