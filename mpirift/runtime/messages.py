"""What rank 0 and its workers say to each other. Maps are numbered, so that an abandoned one's results are known."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Evaluate(NamedTuple):
    """Add a task to the worker's hand."""

    map_number: int
    position: int
    function: Callable
    task: Any


class Withdraw(NamedTuple):
    """Drop a task from the hand if it has not begun; with no position, drop them all."""

    position: int | None = None


class NewContext(NamedTuple):
    """Join the broadcast of a context, and of the kernels that rank 0 has compiled."""


class FormGroups(NamedTuple):
    """Split into groups, and work there until they close."""

    group_size: int


class Close(NamedTuple):
    """No more tasks will come. A worker answers with the same, as its last message."""


class Outcome(NamedTuple):
    """A task's result, or the exception that rank 0 is to raise."""

    map_number: int
    position: int
    result: Any
    error: Exception | None = None
