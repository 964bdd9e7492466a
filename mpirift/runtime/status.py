"""The ways in which a job ends, and the exit status of each."""

import traceback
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


def failure_report(name: str, error: BaseException) -> str:
    """Return what to print when the process called `name` meets an unexpected error."""
    if not isinstance(error, MemoryError):
        return f"{name} failed:\n{''.join(traceback.format_exception(error)).rstrip()}"
    return (
        f"{name} ran out of memory{f' ({error})' if str(error) else ''}. Give the job more, or use shorter [data] or "
        "fewer [run] effective_samples. With more memory, the same command resumes from the last checkpoint"
    )
