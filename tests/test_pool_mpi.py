"""The pool on real ranks: `mpirun -n 3 pytest --only-mpi -m mpi`."""

import os
import time

import numpy as np
import pytest

from mpirift.errors import InputError, NoSignalError
from mpirift.runtime import communicator
from mpirift.runtime.checkpoint import read_checkpoint
from mpirift.runtime.pool import SerialPool
from mpirift.runtime.run_folder import RunFolder
from mpirift.runtime.status import Stopped, WorkerError

pytestmark = pytest.mark.mpi(min_size=3)


def scale(context, task):
    return context["factor"] * task


def who(context, seconds):
    time.sleep(seconds)
    return os.getpid()


def test_every_task_comes_back_once(on_ranks):
    def program(pool):
        for n_tasks in (0, 1, 2, 3, 100):
            results = sorted(pool.map(scale, {"factor": 3}, range(n_tasks)))
            assert results == [(i, 3 * i) for i in range(n_tasks)]

    on_ranks(program)


def test_all_ranks_work(on_ranks):
    def program(pool):
        assert len(set(pool.gather(who, None, [0.1] * pool.size))) == pool.size

    on_ranks(program)


@pytest.mark.parametrize("shared_above", [0, 1 << 40])
def test_messages_longer_than_a_chunk_arrive_exactly(on_ranks, monkeypatch, shared_above):
    monkeypatch.setattr(communicator, "CHUNK", 1000)
    monkeypatch.setattr(communicator, "SHARED_ABOVE", shared_above)
    rng = np.random.default_rng(1)
    context = {"factor": rng.normal(size=(7, 1001)).T, "odd": np.ones(3, bool), "empty": np.zeros((0, 3))}
    tasks = [rng.normal(size=(1001, 7)) for _ in range(8)]

    def program(pool):
        np.testing.assert_array_equal(pool.gather(scale, context, tasks), context["factor"] * np.array(tasks))

    on_ranks(program)


def strided_sum(context, task):
    return context @ task, context.flags.c_contiguous, context.flags.writeable


def test_a_strided_context_gives_the_same_bits_on_every_rank(on_ranks):
    rng = np.random.default_rng(2)
    context, tasks = rng.normal(size=3000)[::3], list(rng.normal(size=(1000, 12)).T)

    def program(pool):
        assert pool.gather(strided_sum, context, tasks) == SerialPool().gather(strided_sum, context, tasks)

    on_ranks(program)


def private_megabytes(context, task):
    total = context.sum() if context is not None else 0
    time.sleep(0.1)
    with open("/proc/self/status") as file:
        return os.getpid(), total, next(int(line.split()[1]) for line in file if line.startswith("RssAnon")) / 1e3


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="reads Linux's account of memory")
def test_a_large_context_is_not_copied_to_each_worker(on_ranks):
    def program(pool):
        before = {pid: size for pid, _, size in pool.gather(private_megabytes, None, range(pool.size))}
        for pid, total, size in pool.gather(private_megabytes, np.ones(10_000_000), range(pool.size)):
            assert total == 1e7
            assert pid == os.getpid() or size - before[pid] < 20  # A copy would be 80.

    on_ranks(program)


class LargeTasks:
    """Twenty tasks of 10 MB, which count how many have been asked for."""

    n_taken = 0

    def __len__(self):
        return 20

    def __getitem__(self, index):
        self.n_taken += 1
        return np.zeros(1_250_000)


def summed(context, task):
    return task.sum()


def test_large_tasks_do_not_pile_up_on_the_workers(on_ranks):
    def program(pool):
        results = pool.map(summed, None, tasks := LargeTasks())
        next(results)
        assert tasks.n_taken == pool.size
        assert len(list(results)) == 19

    on_ranks(program)


class Counted:
    n_sent = 0

    def __reduce__(self):
        Counted.n_sent += 1
        return dict, ([("factor", 2)],)


def test_a_context_is_sent_once(on_ranks):
    def program(pool):
        context = Counted()
        pool.gather(scale, context, range(9))
        n_sent = Counted.n_sent
        assert pool.gather(scale, context, range(3)) == [0, 2, 4]
        assert Counted.n_sent == n_sent

    on_ranks(program)


def test_an_abandoned_map_does_not_reach_the_next(on_ranks):
    def program(pool):
        abandoned = pool.map(who, None, [0.01] * 50)
        next(abandoned)
        assert pool.gather(scale, {"factor": 1}, range(50)) == list(range(50))
        with pytest.raises(RuntimeError, match="another"):
            next(abandoned)

    on_ranks(program)


def fail_elsewhere(context, error):
    if os.getpid() != context:
        raise error


def test_errors_on_workers_reach_rank_zero(on_ranks):
    def program(pool):
        with pytest.raises(NoSignalError, match="^a.ini: nothing there$"):
            pool.gather(fail_elsewhere, os.getpid(), [NoSignalError("a.ini: nothing there")] * 3)
        with pytest.raises(WorkerError, match=r"(?s)rank \d failed.*fail_elsewhere.*KeyError: 'lost'"):
            pool.gather(fail_elsewhere, os.getpid(), [KeyError("lost")] * 3)

    on_ranks(program)


def cpu_seconds(context, task):
    time.sleep(0.1)
    return os.getpid(), time.process_time()


def test_waiting_workers_sleep(on_ranks):
    def program(pool):
        before = dict(pool.gather(cpu_seconds, None, range(pool.size)))
        time.sleep(2)
        after = dict(pool.gather(cpu_seconds, None, range(pool.size)))
        assert all(after[pid] - before[pid] < 0.2 for pid in before)

    on_ranks(program)


def analysis(context, task, pool):
    return pool.size, sum(pool.gather(scale, context, range(task)))


@pytest.mark.parametrize("group_size", [1, 2, 100])
def test_groups_run_whole_analyses(on_ranks, group_size):
    def program(pool):
        results = dict(pool.map_groups(analysis, {"factor": 2}, range(7), group_size))
        assert [results[n][1] for n in range(7)] == [n * (n - 1) for n in range(7)]
        assert {size for size, _ in results.values()} <= {group_size, group_size + pool.size % group_size, pool.size}
        assert pool.gather(scale, {"factor": 1}, range(5)) == list(range(5))

    on_ranks(program)


def endless_analysis(path, task, pool):
    """Runs until it is stopped, unless it is the one that ends early."""
    index, ending = task
    with RunFolder(path / str(index), {}, 300.0, 1e-9 if ending == "time" else None) as folder:
        if ending == "error":
            raise InputError("bad source")
        for _ in pool.map(who, None, [0.01] * 3000):
            folder.checkpoint(lambda: {"index": index})


@pytest.mark.parametrize("which", [0, 2])
@pytest.mark.parametrize(("ending", "error"), [("time", Stopped), ("error", InputError)])
def test_when_one_group_ends_early_the_others_save_and_stop(on_ranks, tmp_path, which, ending, error):
    def program(pool):
        tasks = [(index, ending if index == which else None) for index in range(3)]
        with pytest.raises(error):
            list(pool.map_groups(endless_analysis, tmp_path, tasks, 1))
        for folder in tmp_path.iterdir():
            if folder.name != str(which):
                assert read_checkpoint(folder).state == {"index": int(folder.name)}
        assert len(list(pool.map_groups(analysis, {"factor": 1}, range(4), 1))) == 4

    on_ranks(program)
