"""The interface through which an analysis spreads tasks over ranks, and its implementation for one process."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol


class Pool(Protocol):
    """Ranks that evaluate tasks. One map is under way at a time; abandoning its iterator is safe.

    A context is the data that all tasks of a map share.
    Functions are defined at module level. Contexts, tasks and results can be pickled, and nobody changes them.
    An InputError, WaveformError or Stopped that a task raises on any rank is raised by the iterator.
    """

    size: int

    def map[Context, Task, Output](
        self, function: Callable[[Context, Task], Output], context: Context, tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Output]]:
        """Yield (index, function(context, tasks[index])) once for each task, in any order.

        The context is broadcast once, and kept while the same object is passed again. A task is indexed only when it
        is sent, and may be evaluated twice, so it must have no side effects.
        """

    def map_groups[Context, Task, Output](
        self,
        function: Callable[[Context, Task, Pool], Output],
        context: Context,
        tasks: Sequence[Task],
        group_size: int,
    ) -> Iterator[tuple[int, Output]]:
        """Like `map`, for tasks that are whole analyses: yield (index, function(context, tasks[index], pool)).

        The ranks split into groups of `group_size`; any left over join the last. A group's leader takes one task at a
        time, with the group as its `pool`, and may open a RunFolder, which alone gets its log. No task runs twice.
        When one raises, or the iterator is abandoned, the others are asked to save and stop.
        """

    def gather[Context, Task, Output](
        self, function: Callable[[Context, Task], Output], context: Context, tasks: Sequence[Task]
    ) -> list[Output]:
        """Return the results of `map` in the order of the tasks."""
        results = dict(self.map(function, context, tasks))
        return [results[index] for index in range(len(tasks))]


class SerialPool(Pool):
    """A pool of this process alone. It calls `between_tasks` before each task."""

    def __init__(self, between_tasks: Callable[[], None] = lambda: None) -> None:
        self.size = 1
        self._between_tasks = between_tasks
        self._given: Any = object()
        self._context: Any = None

    def map[Context, Task, Output](
        self, function: Callable[[Context, Task], Output], context: Context, tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Output]]:
        self._keep(context)
        for index in range(len(tasks)):
            self._between_tasks()
            yield index, self._evaluate(function, tasks[index])

    def map_groups[Context, Task, Output](
        self,
        function: Callable[[Context, Task, Pool], Output],
        context: Context,
        tasks: Sequence[Task],
        group_size: int,
    ) -> Iterator[tuple[int, Output]]:
        return self.map(GroupTask(function, SerialPool(self._between_tasks)), context, tasks)

    def _keep(self, context: object) -> bool:
        """Make `context` the current one, and return whether it is new."""
        if context is self._given:
            return False
        self._given, self._context = context, _as_sent(context)
        return True

    def _evaluate[Task, Output](self, function: Callable[[Any, Task], Output], task: Task) -> Output:
        return _as_sent(function(self._context, _as_sent(task)))


class GroupTask:
    """A function of `map_groups`, bound to its group's pool. Its log lines go only to its own run's folder."""

    def __init__(self, function: Callable[[Any, Any, Pool], Any], pool: Pool) -> None:
        self._function, self._pool = function, pool

    def __call__(self, context: Any, task: Any) -> Any:
        logger = logging.getLogger("mpirift")
        handlers, logger.handlers = logger.handlers, [logging.NullHandler()]
        try:
            return self._function(context, task, self._pool)
        finally:
            logger.handlers = handlers


def _as_sent[Task](value: Task) -> Task:
    """Return `value` as another rank would receive it, without copying contiguous arrays.

    Sending makes a strided array contiguous, which changes the order of sums over it. The last digits of a result
    would otherwise depend on which rank made it.
    """
    buffers: list[pickle.PickleBuffer] = []
    return pickle.loads(pickle.dumps(value, 5, buffer_callback=buffers.append), buffers=buffers)


class WatchedPool(Pool):
    """Another pool, which calls `after_task` on rank 0 as each result arrives. That may save, or raise to stop."""

    def __init__(self, pool: Pool, after_task: Callable[[], None]) -> None:
        self.size, self._pool, self._after_task = pool.size, pool, after_task

    def map[Context, Task, Output](
        self, function: Callable[[Context, Task], Output], context: Context, tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Output]]:
        for result in self._pool.map(function, context, tasks):
            self._after_task()
            yield result

    def map_groups(self, *arguments: Any, **keywords: Any) -> Iterator[tuple[int, Any]]:
        return self._pool.map_groups(*arguments, **keywords)
