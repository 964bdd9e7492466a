"""The scheduling of tasks, on simulated ranks with a simulated clock."""

import heapq

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpirift.runtime.scheduler import Scheduler


def simulate(costs, n_ranks):
    """Return when the map ends and the tasks finished. Rank 0 hears nothing while it works."""
    scheduler, finished = Scheduler(len(costs), n_ranks, depth=5), []
    queues, free_at, results, now = {rank: [] for rank in scheduler.queues}, [0.0] * n_ranks, [], 0.0

    def advance(until):
        for rank, queue in queues.items():
            while queue and (begin := max(free_at[rank], queue[0][1])) <= until:
                index, _ = queue.pop(0)
                free_at[rank] = begin + costs[index]
                heapq.heappush(results, (free_at[rank], rank, index))

    while scheduler.unfinished:
        advance(now)
        while results and results[0][0] <= now:
            _, rank, index = heapq.heappop(results)
            finished += [index] * scheduler.finish(rank, index)
        own = scheduler.take()
        for rank, index in scheduler.assign():
            queues[rank].append((index, now))
        while scheduler.stolen:
            rank, index = scheduler.stolen.pop()
            queues[rank] = [item for item in queues[rank] if item[0] != index]
        advance(now)
        if own is not None:
            now += costs[own]
            finished += [own] * scheduler.finish(0, own)
        elif scheduler.unfinished:
            now = results[0][0]
    return now, finished


@given(st.lists(st.floats(0.01, 100), max_size=60), st.integers(1, 9))
def test_every_task_finishes_once(costs, n_ranks):
    assert sorted(simulate(costs, n_ranks)[1]) == list(range(len(costs)))


@pytest.mark.parametrize(("n_tasks", "n_ranks"), [(2, 2), (512, 32), (512, 512), (1024, 512), (4096, 512)])
def test_equal_tasks_end_together(n_tasks, n_ranks):
    assert simulate([0.5] * n_tasks, n_ranks)[0] == 0.5 * n_tasks / n_ranks


@pytest.mark.parametrize("n_ranks", [2, 32, 512])
def test_uneven_tasks_leave_a_tail_of_at_most_one_task(n_ranks):
    costs = np.random.default_rng(n_ranks).uniform(0.25, 1.0, 8 * n_ranks)
    assert simulate(costs, n_ranks)[0] < costs.sum() / n_ranks + 1.0


def test_nothing_waits_behind_one_very_slow_task():
    costs = [1.0] * 40
    costs[1] = 20.0  # The first worker's first.
    assert simulate(costs, 4)[0] == 20.0
