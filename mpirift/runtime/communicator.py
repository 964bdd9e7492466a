"""Messages between ranks, of any size, with waits that sleep. This is the one module that imports mpi4py.

MPI's own waits spin on a core, so every call here that could last is non-blocking, and is polled.
"""

import mmap
import os
import pickle
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm, Request

#: The most bytes in one MPI call, whose counts are 32-bit.
CHUNK = 1 << 30
#: A broadcast of more bytes than this is stored once on each node.
SHARED_ABOVE = 1 << 22

_MORE, _LAST = 0, 1  # MPI tags: whether more chunks of the message follow.
_ALIGNMENT = 64


def _library() -> Any:
    """Load the MPI library without starting it. Raises RuntimeError if there is none."""
    import mpi4py

    mpi4py.rc.initialize = False
    from mpi4py import MPI

    return MPI


def library_version() -> str:
    """Return the MPI library's name and version, without starting it."""
    return " ".join(_library().Get_library_version().splitlines()[0].split(",")[0].replace("Version:", "").split())


def start() -> Communicator:
    """Start MPI, and return the communicator of all ranks."""
    mpi = _library()
    if not mpi.Is_initialized():
        mpi.Init_thread(mpi.THREAD_FUNNELED)
    return Communicator(mpi.COMM_WORLD)


def finish() -> None:
    """End MPI. Every rank calls this."""
    _library().Finalize()


def wait_until(ready: Callable[[], object], longest_sleep: float = 0.01) -> None:
    """Sleep until `ready()`. Sleeps grow with the wait, so that they add about 1% to it."""
    began = time.monotonic()
    while not ready():
        time.sleep(min(max((time.monotonic() - began) / 64, 2e-5), longest_sleep))


def _chunks(data: Any) -> list[memoryview]:
    view = memoryview(data)
    return [view[first : first + CHUNK] for first in range(0, len(view), CHUNK)]


def _complete(request: Request) -> None:
    # One test moves only a little of a long message, so a few are made between sleeps.
    wait_until(lambda: any(request.Test() for _ in range(4)))


def _fill(comm: Intracomm, data: Any) -> None:
    """Overwrite `data` with rank 0's."""
    for chunk in _chunks(data):
        _complete(comm.Ibcast(chunk))


def _bytes_of_root(comm: Intracomm, data: bytes) -> bytearray:
    """Return rank 0's `data`."""
    length = bytearray(len(data).to_bytes(8))
    _fill(comm, length)
    copy = bytearray(data) if comm.rank == 0 else bytearray(int.from_bytes(length))
    _fill(comm, copy)
    return copy


class Communicator:
    """Sends Python objects over an MPI communicator. Those from one rank to another arrive in order."""

    def __init__(self, comm: Intracomm) -> None:
        self._comm = comm
        self.rank, self.size = comm.rank, comm.size
        self._status = _library().Status()
        self._sending: dict[int, deque[list[Request]]] = defaultdict(deque)
        self._arriving: dict[int, deque[tuple[Request, bytearray, int]]] = defaultdict(deque)
        self._arrived: dict[int, bytearray] = {}

    def send(self, ranks: Iterable[int], message: object) -> int:
        """Start sending `message` to each of `ranks`, and return its length in bytes."""
        chunks = _chunks(pickle.dumps(message, 5))
        for rank in ranks:
            self.n_unsent(rank)
            self._sending[rank].append(
                [self._comm.Isend(chunk, rank, _LAST if chunk is chunks[-1] else _MORE) for chunk in chunks]
            )
        return sum(map(len, chunks))

    def n_unsent(self, rank: int) -> int:
        """Return how many of the latest messages to `rank` have yet to leave. A long one needs both ranks in MPI."""
        sending = self._sending[rank]
        while sending and all(request.Test() for request in sending[0]):
            sending.popleft()
        return len(sending)

    def receive(self) -> Iterator[tuple[int, Any]]:
        """Yield the sender and content of each message that has arrived whole, without waiting."""
        status = self._status
        # Probe twice: a probe that finds nothing also advances MPI, and so may complete a message's arrival.
        while probed := self._comm.Improbe(status=status) or self._comm.Improbe(status=status):
            chunk = bytearray(status.Get_count())
            self._arriving[status.source].append((probed.Irecv(chunk), chunk, status.tag))
        for rank, arriving in list(self._arriving.items()):
            while arriving and arriving[0][0].Test():
                _, chunk, tag = arriving.popleft()
                if self._arrived.setdefault(rank, chunk) is not chunk:
                    self._arrived[rank] += chunk
                if tag == _LAST:
                    yield rank, pickle.loads(self._arrived.pop(rank))
            if not arriving:
                del self._arriving[rank]

    def broadcast(self, value: object = None) -> Any:
        """Send rank 0's `value` to the others, which return it. The ranks of a node share its large arrays."""
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, 5, buffer_callback=buffers.append)
        arrays = [buffer.raw() for buffer in buffers]
        header = pickle.dumps((outline, [len(array) for array in arrays]))
        outline, lengths = pickle.loads(_bytes_of_root(self._comm, header))
        *offsets, total = accumulate((length + -length % _ALIGNMENT for length in lengths), initial=0)

        def load(comm: Intracomm, block: Any) -> None:
            for offset, array in zip(offsets, arrays):
                block[offset : offset + len(array)] = array
            _fill(comm, block)

        if total > SHARED_ABOVE:
            block = self._share(total, load)
        else:
            load(self._comm, block := memoryview(bytearray(total)))
        if self.rank == 0:
            return value
        return pickle.loads(outline, buffers=[block[first : first + length] for first, length in zip(offsets, lengths)])

    def _share(self, n_bytes: int, load: Callable[[Intracomm, Any], None]) -> memoryview:
        """Return memory that the first rank of this node has loaded, and which lasts as long as a view of it.

        It is a mapped file. An MPI window would have to be freed by all ranks at once, even if an array still used it.
        """
        node, leaders = self._nodes
        if node.rank == 0:
            descriptor, name = tempfile.mkstemp(prefix="mpirift-", dir=_memory_folder(n_bytes))
            _bytes_of_root(node, os.fsencode(name))
        else:
            descriptor = os.open(bytes(_bytes_of_root(node, b"")), os.O_RDONLY)
        _complete(node.Ibarrier())
        if node.rank == 0:
            os.unlink(name)  # Now the memory is freed however the job ends.
            os.ftruncate(descriptor, n_bytes)
            load(leaders, mmap.mmap(descriptor, n_bytes))
        _complete(node.Ibarrier())
        # Copy-on-write keeps the arrays writable, as on rank 0; numba would compile anew for read-only ones.
        block = mmap.mmap(descriptor, n_bytes, access=mmap.ACCESS_COPY)
        os.close(descriptor)
        return memoryview(block)

    @cached_property
    def _nodes(self) -> tuple[Any, Any]:
        """MPI communicators of this node's ranks and, on a node's first rank, of the first ranks of all nodes."""
        self.barrier()
        node = self._comm.Split_type(_library().COMM_TYPE_SHARED)
        return node, self._comm.Split(min(node.rank, 1))

    def barrier(self) -> None:
        """Sleep until every rank has come here."""
        _complete(self._comm.Ibarrier())

    def split(self, colour: int) -> Communicator:
        """Return a communicator of the ranks that give the same `colour`. Every rank calls this."""
        self.barrier()
        return Communicator(self._comm.Split(colour))  # type: ignore[arg-type]

    def free(self) -> None:
        """Release the MPI resources of a communicator that `split` made."""
        for comm in (*self.__dict__.get("_nodes", ()), self._comm):
            comm.Free()

    def abort(self, status: int) -> NoReturn:
        """End every rank of the job at once."""
        self._comm.Abort(status)


def _memory_folder(n_bytes: int) -> str | None:
    """Return /dev/shm, or None for the temporary folder where that is missing (macOS) or too small (containers)."""
    if not os.access("/dev/shm", os.W_OK):
        return None
    space = os.statvfs("/dev/shm")
    return "/dev/shm" if space.f_bavail * space.f_frsize > 2 * n_bytes else None
