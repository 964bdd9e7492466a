"""Settings and fixtures that all tests share."""

from pathlib import Path

import pytest
from hypothesis import settings

from mpirift.runtime import communicator, environment
from mpirift.runtime.mpi_pool import MpiPool, Worker

environment.prepare_libraries()

# Seeded, and with no deadline, since a first example may wait for the compiler.
settings.register_profile("mpirift", derandomize=True, deadline=None, database=None)
settings.load_profile("mpirift")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the long cases of features that a quicker test also covers. `pytest -m slow` runs them."""
    slow = Path(__file__).with_name("slow_tests.txt").read_text().splitlines()
    for item in items:
        if f"{item.path.name}::{item.name}" in slow:
            item.add_marker("slow")


@pytest.fixture
def on_ranks():
    """For tests marked `mpi`: call `program(pool)` on rank 0, while the other ranks serve the pool."""

    def run(program):
        world = communicator.start()
        if world.rank:
            return Worker(world, f"rank {world.rank}").serve()
        pool = MpiPool(world)
        try:
            return program(pool)
        finally:
            pool.close()

    return run
