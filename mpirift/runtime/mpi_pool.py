"""A pool of MPI ranks: rank 0's side, and the loop in which the others serve it."""

import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from mpirift.errors import InputError, WaveformError
from mpirift.numerics import kernel_cache
from mpirift.runtime import stopping
from mpirift.runtime.mpi import Channel, wait_until
from mpirift.runtime.pool import Context, GroupTask, Output, Pool, SerialPool, Task
from mpirift.runtime.scheduler import Scheduler
from mpirift.runtime.status import Stopped, WorkerError, WriteError

#: The errors that end a job in good order, and that reach rank 0 as they were raised.
EXPECTED = (InputError, WaveformError, Stopped, WriteError)

_DEPTH = 5  # Tasks in a worker's hand: enough to outlast one of rank 0's that takes four times as long.
_HAND_BYTES = 1 << 24  # Fewer, where they would take more memory than this.
_OTHER_GROUP = "another analysis of this job has stopped"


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


class Reply(NamedTuple):
    """A task's result, or the exception that rank 0 is to raise."""

    map_number: int
    position: int
    result: Any
    error: Exception | None = None


class MpiPool(SerialPool):
    """Rank 0's side of a pool. It calls `compile_kernels` before the first map, so that no worker need compile."""

    def __init__(
        self,
        channel: Channel,
        compile_kernels: Callable[[], None] = lambda: None,
        between_tasks: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(between_tasks)
        self.size = channel.size
        self._channel = channel
        self._workers = range(1, channel.size)
        self._compile_kernels = compile_kernels
        self._kernels_sent: set[str] | None = None
        self._map: _Map | None = None
        self._groups: Generator | None = None

    def map(
        self, function: Callable[[Context, Task], Output], context: Context, tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Output]]:
        return self._run(function, function, context, tasks, _DEPTH)

    def map_groups(
        self,
        function: Callable[[Context, Task, Pool], Output],
        context: Context,
        tasks: Sequence[Task],
        group_size: int,
    ) -> Iterator[tuple[int, Output]]:
        if group_size < 1:
            raise ValueError(f"a group needs at least one rank, got {group_size}")
        self._abandon()
        self._groups = self._run_groups(function, context, tasks, group_size)
        return self._groups

    def close(self) -> None:
        """Let the workers go, once they have finished the tasks that they have begun."""
        self._abandon()
        self._channel.send(self._workers, Close())
        serving = set(self._workers)

        def all_left() -> bool:
            serving.difference_update(rank for rank, message in self._channel.receive() if isinstance(message, Close))
            return not serving and not any(map(self._channel.n_unsent, self._workers))

        wait_until(all_left)

    def _abandon(self) -> None:
        if self._groups is not None:
            self._groups.close()
        if self._map is not None and self._map.dealer.unfinished:
            self._channel.send(self._workers, Withdraw())

    def _share(self, context: object) -> None:
        """Give the workers `context`, unless they have it, and any machine code that they have not been sent."""
        if self._keep(context) and self._workers:
            if self._kernels_sent is None:
                self._compile_kernels()
                self._kernels_sent = set()
            kernels = {name: code for name, code in kernel_cache.entries.items() if name not in self._kernels_sent}
            self._kernels_sent.update(kernels)
            self._channel.send(self._workers, NewContext())
            self._channel.broadcast((kernels, context))

    def _run(
        self, function: Callable, own_function: Callable, context: object, tasks: Sequence, depth: int
    ) -> Iterator[tuple[int, Any]]:
        self._abandon()
        this = self._map = _Map(self._channel, self._map.number + 1 if self._map else 0, function, tasks, depth)
        if len(tasks):
            self._share(context)
        while this.dealer.unfinished or this.results:
            self._between_tasks()
            this.collect()
            own = this.dealer.take()
            this.deal()
            if own is not None and this.error is None:
                this.deliver()
                try:
                    this.finish(0, own, self._evaluate(own_function, tasks[own]))
                except Stopped as stopped:
                    this.error = this.error or stopped
                this.collect()
            elif not this.results:
                wait_until(lambda: self._between_tasks() or this.collect() or this.error, longest_sleep=0.002)
            while this.results:
                yield this.results.popleft()
                if self._map is not this:
                    raise RuntimeError("a pool cannot go back to a map after it has begun another")
            if this.error is not None:
                raise this.error
        this.tasks = ()  # They may be views of large arrays that the caller is about to free.

    def _run_groups(self, function: Callable, context: object, tasks: Sequence, group_size: int) -> Generator:
        self._share(None)
        self._channel.send(self._workers, FormGroups(group_size))
        with _groups(self._channel, group_size) as (group, leaders):
            dealer = MpiPool(leaders)

            def serve_leaders() -> None:
                # This rank is deep in an analysis of its own, so the other groups are dealt to between its tasks.
                assert dealer._map is not None
                dealer._map.collect()
                dealer._map.deal()
                if dealer._map.error is not None:
                    stopping.requests.add(_OTHER_GROUP)

            pool = MpiPool(group, between_tasks=serve_leaders)
            try:
                yield from dealer._run(function, GroupTask(function, pool), context, tasks, depth=1)
            except (GeneratorExit, *EXPECTED) as error:
                ending: BaseException | None = error
            else:
                ending = None
            dealer.close()
            pool.close()
        if ending is not None:
            raise ending


class _Map:
    """The messages of one map, as rank 0 sends and receives them."""

    def __init__(self, channel: Channel, number: int, function: Callable, tasks: Sequence, depth: int) -> None:
        self._channel, self.number, self._function, self.tasks = channel, number, function, tasks
        self.dealer = Scheduler(len(tasks), channel.size, depth)
        self.results: deque[tuple[int, Any]] = deque()
        self.error: Exception | None = None
        self._idle: list[int] = []

    def finish(self, rank: int, index: int, result: object) -> None:
        if self.dealer.finish(rank, index):
            self.results.append((index, result))

    def collect(self) -> bool:
        """Take in the workers' replies, and return whether there were any."""
        replies = [(rank, reply) for rank, reply in self._channel.receive() if reply.map_number == self.number]
        for rank, reply in replies:
            if reply.error is None:
                self.finish(rank, reply.position, reply.result)
            elif self.error is None or isinstance(self.error, Stopped):
                self.error = reply.error
        return bool(replies)

    def deal(self) -> None:
        if self.error is not None:
            return
        self._idle = []
        for rank, index in self.dealer.deal():
            n_bytes = self._channel.send([rank], Evaluate(self.number, index, self._function, self.tasks[index]))
            self.dealer.depth = min(self.dealer.depth, max(_HAND_BYTES // n_bytes, 1))
            if len(self.dealer.hands[rank]) == 1:
                self._idle.append(rank)
        while self.dealer.withdrawn:
            rank, index = self.dealer.withdrawn.pop()
            self._channel.send([rank], Withdraw(index))

    def deliver(self) -> None:
        """Wait until the workers that were idle have a task each, which might not reach them while rank 0 works."""
        wait_until(lambda: all(self._channel.n_unsent(rank) < len(self.dealer.hands[rank]) for rank in self._idle))


class Worker:
    """The side of a pool that the other ranks are on. `name` stands for this one in a traceback."""

    def __init__(self, channel: Channel, name: str) -> None:
        self._channel, self._name = channel, name
        self._orders: deque = deque()
        self._context: Any = None
        self._bind: Callable[[Callable], Callable] = lambda function: function

    def serve(self) -> None:
        """Evaluate tasks until rank 0 closes the pool."""
        while True:
            wait_until(self._read_orders)
            match self._orders.popleft():
                case Evaluate() as order:
                    self._channel.send([0], self._evaluate(order))
                case NewContext():
                    self._context = None  # Free the old one first.
                    kernels, self._context = self._channel.broadcast()
                    kernel_cache.entries.update(kernels)
                case FormGroups(group_size):
                    with _groups(self._channel, group_size) as (group, leaders):
                        (Worker(group, self._name) if group.rank else _Leader(leaders, self._name, group)).serve()
                case Close():
                    self._channel.send([0], Close())
                    wait_until(lambda: not self._channel.n_unsent(0))
                    return

    def _read_orders(self) -> bool:
        for _, message in self._channel.receive():
            if isinstance(message, Withdraw):
                self._withdraw(message.position)
            else:
                self._orders.append(message)
        return bool(self._orders)

    def _withdraw(self, position: int | None) -> None:
        self._orders = deque(
            order for order in self._orders if not (isinstance(order, Evaluate) and position in (None, order.position))
        )

    def _evaluate(self, order: Evaluate) -> Reply:
        try:
            return Reply(order.map_number, order.position, self._bind(order.function)(self._context, order.task))
        except (*EXPECTED, WorkerError) as error:
            return Reply(order.map_number, order.position, None, error)
        except Exception:
            report = f"{self._name} failed:\n{traceback.format_exc().rstrip()}"
            return Reply(order.map_number, order.position, None, WorkerError(report))


class _Leader(Worker):
    """A worker whose tasks are whole analyses, which it runs as rank 0 of its group."""

    def __init__(self, leaders: Channel, name: str, group: Channel) -> None:
        super().__init__(leaders, name)
        self._pool = MpiPool(group, between_tasks=self._listen)
        self._bind = lambda function: GroupTask(function, self._pool)

    def serve(self) -> None:
        super().serve()
        self._pool.close()

    def _listen(self) -> None:
        self._read_orders()

    def _withdraw(self, position: int | None) -> None:
        super()._withdraw(position)
        stopping.requests.add(_OTHER_GROUP)


@contextmanager
def _groups(channel: Channel, group_size: int) -> Iterator[tuple[Channel, Channel]]:
    """Yield the channels within this rank's group and, for a group's leader, between the leaders."""
    group = channel.split(min(channel.rank // group_size, max(channel.size // group_size - 1, 0)))
    leaders = channel.split(min(group.rank, 1))
    yield group, leaders
    stopping.requests.discard(_OTHER_GROUP)
    channel.barrier()
    group.free()
    leaders.free()
