"""A pool of MPI ranks: rank 0's side, and the loop in which the others serve it.

Workers do not compile. One whose task needs a kernel that is not cached says so; rank 0 compiles the kernel, broadcasts
its cache, and sends the task again. `jit` is imported late, because the command line must start without numba.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from mpirift.errors import InputError, WaveformError
from mpirift.runtime import stopping
from mpirift.runtime.communicator import Communicator, wait_until
from mpirift.runtime.pool import GroupTask, Pool, SerialPool
from mpirift.runtime.scheduler import Scheduler
from mpirift.runtime.status import Stopped, WorkerError, WriteError, failure_report

if TYPE_CHECKING:
    from mpirift.numerics.jit import KernelSignature

#: The errors that end a job with one message and no traceback. A worker passes them to rank 0 unchanged.
EXPECTED = (InputError, WaveformError, Stopped, WriteError)

_DEPTH = 5  # Tasks in a worker's queue: enough to keep it busy while rank 0 is on a task four times as long.
_QUEUE_BYTES = 1 << 24  # The queue is shorter if its tasks would take more memory than this.
_OTHER_GROUP = "another analysis of this job has stopped"


class Evaluate(NamedTuple):
    """Add a task to the worker's queue."""

    map_number: int
    position: int
    function: Callable
    task: Any
    #: A kernel that rank 0 has compiled for this task. A worker that still lacks it has another CPU, and compiles.
    compiled: KernelSignature | None = None


class Withdraw(NamedTuple):
    """Drop a task from the queue if it has not begun; with no position, drop them all."""

    position: int | None = None


class NewContext(NamedTuple):
    """Join the broadcast of a context."""


class NewKernels(NamedTuple):
    """Join the broadcast of rank 0's cache of compiled kernels."""


class FormGroups(NamedTuple):
    """Split into groups, and work there until they close."""

    group_size: int


class Close(NamedTuple):
    """No more tasks will come. A worker answers with the same, as its last message."""


class Reply(NamedTuple):
    """A task's result, or the exception that rank 0 is to raise, or the kernel that it is to compile."""

    map_number: int
    position: int
    result: Any
    error: Exception | None = None
    missing: KernelSignature | None = None


class MpiPool(SerialPool):
    """Rank 0's side of a pool. It calls `compile_kernels` before it forms groups, whose leaders cannot ask for any."""

    def __init__(
        self,
        ranks: Communicator,
        compile_kernels: Callable[[], None] = lambda: None,
        between_tasks: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(between_tasks)
        self.size = ranks.size
        self._ranks = ranks
        self._workers = range(1, ranks.size)
        self._compile_kernels = compile_kernels
        self._kernels_sent = b""
        self._map: _Map | None = None
        self._groups: Generator | None = None

    def map[Context, Task, Output](
        self, function: Callable[[Context, Task], Output], context: Context, tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Output]]:
        return self._run(function, function, context, tasks, _DEPTH)

    def map_groups[Context, Task, Output](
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
        self._ranks.send(self._workers, Close())
        serving = set(self._workers)

        def all_left() -> bool:
            serving.difference_update(rank for rank, message in self._ranks.receive() if isinstance(message, Close))
            return not serving and not any(map(self._ranks.n_unsent, self._workers))

        wait_until(all_left)

    def _abandon(self) -> None:
        if self._groups is not None:
            self._groups.close()
        if self._map is not None and self._map.scheduler.unfinished:
            self._ranks.send(self._workers, Withdraw())

    def _share(self, context: object) -> None:
        """Give the workers `context`, unless they have it."""
        if self._keep(context) and self._workers:
            self._ranks.send(self._workers, NewContext())
            self._ranks.broadcast(context)

    def _share_kernels(self) -> None:
        """Give the workers this rank's cache of compiled kernels, unless they have been sent it."""
        from mpirift.numerics import jit

        if (archive := jit.export_kernels()) != self._kernels_sent:
            self._kernels_sent = archive
            self._ranks.send(self._workers, NewKernels())
            self._ranks.broadcast(archive)

    def _run(
        self, function: Callable, own_function: Callable, context: object, tasks: Sequence, depth: int
    ) -> Iterator[tuple[int, Any]]:
        self._abandon()
        this = self._map = _Map(self._ranks, self._map.number + 1 if self._map else 0, function, tasks, depth)
        if len(tasks):
            self._share(context)
        while this.scheduler.unfinished or this.results:
            self._between_tasks()
            this.collect()
            if this.blocked and this.error is None:
                for signature in {reply.missing for _, reply in this.blocked if reply.missing}:
                    signature.compile()
                self._share_kernels()
                this.resend_blocked()
            own = this.scheduler.take()
            this.assign()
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
        self._compile_kernels()
        self._share_kernels()
        self._share(None)
        self._ranks.send(self._workers, FormGroups(group_size))
        with _groups(self._ranks, group_size) as (group, leaders):
            leader_pool = MpiPool(leaders)

            def serve_leaders() -> None:
                # This rank is busy with its own group's analysis, so it serves the other leaders between its tasks.
                assert leader_pool._map is not None
                leader_pool._map.collect()
                leader_pool._map.assign()
                if leader_pool._map.error is not None:
                    stopping.requests.add(_OTHER_GROUP)

            pool = MpiPool(group, between_tasks=serve_leaders)
            try:
                yield from leader_pool._run(function, GroupTask(function, pool), context, tasks, depth=1)
            except (GeneratorExit, *EXPECTED) as error:
                ending: BaseException | None = error
            else:
                ending = None
            leader_pool.close()
            pool.close()
        if ending is not None:
            raise ending


class _Map:
    """The messages of one map, as rank 0 sends and receives them."""

    def __init__(self, ranks: Communicator, number: int, function: Callable, tasks: Sequence, depth: int) -> None:
        self._ranks, self.number, self._function, self.tasks = ranks, number, function, tasks
        self.scheduler = Scheduler(len(tasks), ranks.size, depth)
        self.results: deque[tuple[int, Any]] = deque()
        self.error: Exception | None = None
        #: (rank, reply) of the tasks that wait for a kernel.
        self.blocked: list[tuple[int, Reply]] = []
        self._idle: list[int] = []

    def finish(self, rank: int, index: int, result: object) -> None:
        if self.scheduler.finish(rank, index):
            self.results.append((index, result))

    def collect(self) -> bool:
        """Take in the workers' replies, and return whether there were any."""
        replies = [(rank, reply) for rank, reply in self._ranks.receive() if reply.map_number == self.number]
        for rank, reply in replies:
            if reply.missing is not None:
                self.blocked.append((rank, reply))
            elif reply.error is None:
                self.finish(rank, reply.position, reply.result)
            elif self.error is None or isinstance(self.error, Stopped):
                self.error = reply.error
        return bool(replies)

    def resend_blocked(self) -> None:
        """Send the tasks that waited for a kernel again, unless they have since been stolen."""
        for rank, reply in self.blocked:
            if (index := reply.position) in self.scheduler.queues[rank]:
                task = self.tasks[index]
                self._ranks.send([rank], Evaluate(self.number, index, self._function, task, reply.missing))
        self.blocked = []

    def assign(self) -> None:
        """Fill the workers' queues, and tell them which of their tasks have been stolen."""
        if self.error is not None:
            return
        self._idle = []
        for rank, index in self.scheduler.assign():
            n_bytes = self._ranks.send([rank], Evaluate(self.number, index, self._function, self.tasks[index]))
            self.scheduler.depth = min(self.scheduler.depth, max(_QUEUE_BYTES // n_bytes, 1))
            if len(self.scheduler.queues[rank]) == 1:
                self._idle.append(rank)
        while self.scheduler.stolen:
            rank, index = self.scheduler.stolen.pop()
            self._ranks.send([rank], Withdraw(index))

    def deliver(self) -> None:
        """Wait until each idle worker has been sent a task: a long message stalls while rank 0 is outside MPI."""
        wait_until(lambda: all(self._ranks.n_unsent(rank) < len(self.scheduler.queues[rank]) for rank in self._idle))


class Worker:
    """The side of a pool that every rank but 0 runs. `name` identifies this rank in a traceback."""

    def __init__(self, ranks: Communicator, name: str) -> None:
        self._ranks, self._name = ranks, name
        self._orders: deque = deque()
        self._context: Any = None

    def serve(self) -> None:
        """Evaluate tasks until rank 0 closes the pool."""
        from mpirift.numerics import jit

        while True:
            wait_until(self._read_orders)
            match self._orders.popleft():
                case Evaluate() as order:
                    self._ranks.send([0], self._evaluate(order))
                case NewContext():
                    self._context = None  # Free the old one first.
                    self._context = self._ranks.broadcast()
                case NewKernels():
                    jit.import_kernels(self._ranks.broadcast())
                case FormGroups(group_size):
                    with _groups(self._ranks, group_size) as (group, leaders):
                        (Worker(group, self._name) if group.rank else _Leader(leaders, self._name, group)).serve()
                case Close():
                    self._ranks.send([0], Close())
                    wait_until(lambda: not self._ranks.n_unsent(0))
                    return

    def _read_orders(self) -> bool:
        for _, message in self._ranks.receive():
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
        from mpirift.numerics import jit

        try:
            return Reply(order.map_number, order.position, self._call(order))
        except jit.NotCached as not_cached:
            return Reply(order.map_number, order.position, None, missing=not_cached.signature)
        except (*EXPECTED, WorkerError) as error:
            return Reply(order.map_number, order.position, None, error)
        except Exception as error:
            return Reply(order.map_number, order.position, None, WorkerError(failure_report(self._name, error)))

    def _call(self, order: Evaluate) -> Any:
        from mpirift.numerics import jit

        with jit.without_compiling(unless=order.compiled):
            return order.function(self._context, order.task)


class _Leader(Worker):
    """A worker whose tasks are whole analyses, which it runs as rank 0 of its group."""

    def __init__(self, leaders: Communicator, name: str, group: Communicator) -> None:
        super().__init__(leaders, name)
        self._pool = MpiPool(group, between_tasks=self._listen)

    def _call(self, order: Evaluate) -> Any:
        # An analysis writes files and must not run twice, so a leader compiles what it lacks, for its whole group.
        return GroupTask(order.function, self._pool)(self._context, order.task)

    def serve(self) -> None:
        super().serve()
        self._pool.close()

    def _listen(self) -> None:
        self._read_orders()

    def _withdraw(self, position: int | None) -> None:
        super()._withdraw(position)
        stopping.requests.add(_OTHER_GROUP)


@contextmanager
def _groups(ranks: Communicator, group_size: int) -> Iterator[tuple[Communicator, Communicator]]:
    """Yield the communicators within this rank's group and, for a group's leader, between the leaders."""
    group = ranks.split(min(ranks.rank // group_size, max(ranks.size // group_size - 1, 0)))
    leaders = ranks.split(min(group.rank, 1))
    yield group, leaders
    stopping.requests.discard(_OTHER_GROUP)
    ranks.barrier()
    group.free()
    leaders.free()
