"""Run a program on rank 0 of an MPI job, and turn however it ends into one message and an exit status."""

import faulthandler
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from mpirift.runtime import communicator, environment
from mpirift.runtime.mpi_pool import EXPECTED, MpiPool, Worker
from mpirift.runtime.pool import Pool, SerialPool
from mpirift.runtime.status import Status, Stopped, WorkerError, WriteError, failure_report

_NO_LIBRARY = "load your cluster's MPI module, or install mpirift with the extra [mpich]"


def run_job(program: Callable[[Pool], Status], warm_up: Callable[[], None] = lambda: None) -> Status:
    """Call `program` on rank 0 with a pool of all ranks. Every rank calls this; all but rank 0 return DONE.

    `warm_up` imports what tasks need, and calls their compiled kernels. Workers do that while rank 0 reads the data.
    """
    n_launched, launcher_rank = environment.launched()
    try:
        world = communicator.start()
    except (ImportError, RuntimeError) as error:
        if n_launched == 1:
            return run_alone(program)
        return _refuse(launcher_rank, f"no MPI library could be loaded ({str(error).splitlines()[0]}): {_NO_LIBRARY}")
    faulthandler.enable(sys.__stderr__ or sys.stderr)
    if world.size == 1 < n_launched:
        status = _refuse(
            launcher_rank,
            (
                f"the launcher started {n_launched} processes, but each is alone in its MPI job. Use the launcher of "
                f"{communicator.library_version()}, or the right `srun --mpi=` option. If they are meant to run "
                f"separately, set {environment.INDEPENDENT}=1"
            ),
        )
    elif world.size == 1:
        status = run_alone(program)
    else:
        status = _run_together(world, program, warm_up)
    communicator.finish()
    return status


def run_alone(program: Callable[[Pool], Status]) -> Status:
    """Call `program` in this process alone."""
    try:
        return _report(program, SerialPool())
    except MemoryError as error:
        _say(failure_report("the process", error))
        return Status.CRASHED


def describe_mpi() -> str:
    """Return the MPI library's name and version, or say that there is none. This does not start MPI."""
    try:
        return communicator.library_version()
    except ImportError, RuntimeError:
        return f"none, so only one rank can run: {_NO_LIBRARY}"


def _run_together(
    world: communicator.Communicator, program: Callable[[Pool], Status], warm_up: Callable[[], None]
) -> Status:
    name = f"rank {world.rank} on {socket.gethostname()}"
    try:
        if world.rank == 0:
            pool = MpiPool(world, warm_up)
            status = _report(program, pool)
            pool.close()
            return status
        _prepare_worker(warm_up)
        Worker(world, name).serve()
        return Status.DONE
    except BaseException as error:
        # The other ranks may be in a long task or a collective call, so they are aborted, not asked to stop.
        _say(str(error) if isinstance(error, WorkerError) else failure_report(name, error))
        time.sleep(0.2)  # A launcher drops output that it has not yet passed on.
        world.abort(Status.CRASHED)


def _prepare_worker(warm_up: Callable[[], None]) -> None:
    """Load what is cached. Rank 0 alone compiles the rest, once a task needs it, and alone saves it."""
    from mpirift.numerics import jit

    jit.never_save_kernels()
    with suppress(jit.NotCached), jit.without_compiling():
        warm_up()


def _report(program: Callable[[Pool], Status], pool: Pool) -> Status:
    try:
        return program(pool)
    except Stopped as stopped:
        _say(f"stopped, because {stopped}. The state is saved, and the same command resumes.")
        return Status.RESUME
    except EXPECTED as error:
        _say(f"error: {error}")
        return Status.CANNOT_WRITE if isinstance(error, WriteError) else Status.BAD_INPUT


def _refuse(launcher_rank: int, cause: str) -> Status:
    # Only the first process fails. If the others did too, the launcher might kill it before it printed the cause.
    if launcher_rank:
        return Status.DONE
    _say(f"error: {cause}")
    return Status.BAD_INPUT


def _say(message: str) -> None:
    with suppress(OSError):  # The job's output may lie on a full disk.
        sys.stderr.write(f"mpirift: {message}\n")
        sys.stderr.flush()
