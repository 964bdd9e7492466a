"""Compiled kernels are reused when they can be, are never stale, and are compiled by one rank of a job."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from test_jobs import launch

from mpirift.numerics.fastmath import phasor
from mpirift.numerics.jit import kernel
from mpirift.numerics.kernel_cache import KernelCache, archive_path

pytestmark = pytest.mark.mpi_skip

SOURCES = {
    "toy/__init__.py": "",
    "toy/constants.py": "OFFSET = 1.0\n",
    "toy/tables.py": "import numpy as np\nTABLE = np.array([10.0])\n",
    "toy/unrelated.py": "UNUSED = 5\n",
    "toy/helpers.py": """
from mpirift.numerics.jit import helper
from .constants import OFFSET
@helper
def shifted(x):
    return 2 * x + OFFSET
""",
    "toy/kernels.py": """
from mpirift.numerics.jit import kernel
from toy import (
    tables,
)
from toy.helpers import shifted
@kernel
def total(x):
    return shifted(x) + tables.TABLE[0]
@kernel
def square(x):
    return x * x
""",
    "job.py": """
import json, os, signal, sys, time
from mpirift.runtime import environment, job
environment.prepare_libraries()
if environment.launched()[1]:
    os.environ.update(json.loads(os.environ.get("ON_WORKERS", "{}")))
import toy.unrelated
from numba.core import event
from toy.kernels import square, total

passes = event.RecordingListener()
event.register("numba:run_pass", passes)

def evaluate(context, task):
    value = total(3.0) + square(0.0) + square(0)
    time.sleep(0.1 * task)
    return environment.launched()[1], value, bool(passes.buffer)

def evaluate_in_group(context, task, pool):
    return environment.launched()[1], total(3.0), bool(passes.buffer)

def program(pool):
    if "groups" in sys.argv:
        results = [result for _, result in pool.map_groups(evaluate_in_group, None, range(pool.size), 1)]
    else:
        results = pool.gather(evaluate, None, range(pool.size))
    print(json.dumps(results), flush=True)
    if "killed" in sys.argv:
        os.kill(os.getpid(), signal.SIGKILL)
    return 0

sys.exit(job.run_job(program, lambda: total(3.0)))
""",
}
COMPILED, LOADED = ({17}, [0]), ({17}, [])


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a job with one edit to the sources. Returns the tasks' values, and the ranks that compiled."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (tmp_path / "toy").mkdir()
    for name, source in SOURCES.items():
        (tmp_path / name).write_text(source)

    def run(old="", new="", n_ranks=1, arguments=(), **on_workers):
        for name, source in SOURCES.items():
            if (tmp_path / name).read_text() != (edited := source.replace(old, new)):
                (tmp_path / name).write_text(edited)
        job = launch(n_ranks, sys.executable, tmp_path / "job.py", *arguments, ON_WORKERS=json.dumps(on_workers))
        assert (job.returncode, job.stderr) == (0, "")
        results = json.loads(job.stdout)
        assert sorted(rank for rank, _, _ in results) == list(range(n_ranks))
        return {value for _, value, _ in results}, sorted(rank for rank, _, compiled in results if compiled)

    return run


def test_an_edit_recompiles_if_the_kernel_imports_the_file(run, tmp_path):
    assert run() == COMPILED
    size = archive_path().stat().st_size
    assert run("UNUSED = 5", "UNUSED = 6") == LOADED
    assert run("2 * x", "3 * x") == ({20}, [0])
    assert run("OFFSET = 1.0", "OFFSET = 2.0") == ({18}, [0])
    assert run("[10.0]", "[20.0]") == ({27}, [0])
    assert archive_path().stat().st_size < 1.1 * size  # Kernels of earlier sources are dropped.
    assert not list(tmp_path.rglob("*.nb[ic]"))


def test_a_damaged_archive_is_compiled_over(run):
    run()
    content = bytearray(archive_path().read_bytes())
    content[len(content) // 2] ^= 1
    archive_path().write_bytes(content)
    assert run() == COMPILED
    assert run() == LOADED


def test_a_read_only_cache_is_used_and_not_touched(run):
    run()
    paths = archive_path(), archive_path().parent
    for path in paths:
        path.chmod(0o555)
    times = [path.stat().st_mtime_ns for path in paths]
    assert run(n_ranks=2) == LOADED
    assert [path.stat().st_mtime_ns for path in paths] == times


def test_jobs_that_start_together_leave_one_good_archive(run):
    with ThreadPoolExecutor() as threads:
        assert [values for values, _ in threads.map(lambda _: run(), range(3))] == [{17}] * 3
    assert list(archive_path().parent.iterdir()) == [archive_path()]
    assert run() == LOADED


def test_with_no_usable_folder_rank_zero_compiles_for_all(run, tmp_path):
    """The warm-up reaches only one of the tasks' three signatures."""
    (tmp_path / "cache").write_text("a file, so that no folder can be made")
    assert run(n_ranks=5) == COMPILED


def test_workers_need_no_cache_of_their_own_and_write_none(run, tmp_path):
    assert run(n_ranks=3, NUMBA_CACHE_DIR=str(tmp_path / "node")) == COMPILED
    assert run(n_ranks=3, NUMBA_CACHE_DIR=str(tmp_path / "node")) == LOADED
    assert not (tmp_path / "node").exists()


def test_leaders_of_groups_are_sent_the_kernels_of_the_warm_up(run):
    assert run(n_ranks=3, arguments=["groups"]) == COMPILED


def test_a_worker_with_another_cpu_compiles_for_itself(run, tmp_path):
    variables = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path / "node")}
    assert run(n_ranks=2, **variables) == ({17}, [0, 1])
    assert not (tmp_path / "node").exists()


def test_a_killed_process_is_cleaned_up_after(run, tmp_path):
    def folders(process):
        return list(KernelCache().folder("module", "key").parents[2].glob(f"mpirift-kernels@*@{process.pid}@*"))

    with subprocess.Popen([sys.executable, tmp_path / "job.py", "killed"], stdout=subprocess.DEVNULL) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # Until it is reaped, it counts as alive.
        assert len(folders(process)) == 1
    assert process.returncode == -signal.SIGKILL
    assert folders(process) == []


def test_a_full_disk_leaves_the_old_archive(run, monkeypatch):
    run()
    cache, before = KernelCache(), archive_path().read_bytes()

    def write_half(path, content, write=Path.write_bytes):
        write(path, content[: len(content) // 2])
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    cache.save()
    assert [path.read_bytes() for path in archive_path().parent.iterdir()] == [before]


def test_with_no_room_for_a_private_folder_numba_gets_none(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    assert KernelCache().folder("module", "key") is None


def test_the_users_own_functions_keep_their_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    ours, users = kernel(lambda x: x), numba.njit(cache=True)(lambda x: x)
    assert Path(users.stats.cache_path).is_relative_to(tmp_path)
    assert not Path(ours.stats.cache_path).is_relative_to(tmp_path)


def test_a_kernel_is_inlined_into_its_callers():
    """Shared copies of a callee would make the last digits depend on which kernels were compiled, and which loaded."""

    def long_sum(values):  # The compiler would not inline so much of its own accord.
        return (np.sin(values) + np.cumsum(values) * np.cos(values)).sum() + values.std() + np.cumprod(values).mean()

    def n_calls(callee):
        caller = numba.njit(lambda values: callee(values) + callee(2 * values))
        assert caller(np.ones(3)) == pytest.approx(long_sum(np.ones(3)) + long_sum(np.full(3, 2.0)))
        return len(re.findall(r"call .*@_ZN\w+long_sum", *caller.inspect_llvm().values()))

    assert n_calls(kernel(long_sum)) == 0 < n_calls(numba.njit(long_sum))


def test_a_kernel_multiplies_complex_numbers_plainly_and_a_users_function_as_python_does():
    """Recovering an infinity takes branches, with which no loop vectorises."""

    def product(first, second):
        return first * second

    ours, users, infinite = kernel(product), numba.njit(product), complex(np.inf, np.inf)
    assert ours(1 + 2j, 3 - 5j) == users(1 + 2j, 3 - 5j) == 13 + 1j
    assert np.isnan(ours(infinite, 1 + 0j).real) and users(infinite, 1 + 0j) == infinite


def test_phasor_is_accurate():
    turns = np.random.default_rng(0).uniform(-0.5, 0.5, 1000) // 2**-20 * 2**-20  # Adding 100 is exact.
    evaluate = numba.njit(lambda turn: phasor(turn))
    np.testing.assert_allclose([evaluate(turn + 100) for turn in turns], np.exp(2j * np.pi * turns), rtol=0, atol=3e-15)
