"""Decide which rank evaluates which task of one map, by work stealing.

Rank 0 assigns the tasks and evaluates some itself. So that nobody waits while it does, each worker has a short queue.
So that the ranks finish together when costs are uneven, one that runs out steals the last task of the longest queue.
"""

from collections.abc import Iterator


class Scheduler:
    """The state of a map of `n_tasks` on `n_ranks`, in which a worker's queue holds at most `depth` tasks."""

    def __init__(self, n_tasks: int, n_ranks: int, depth: int) -> None:
        self.unfinished = set(range(n_tasks))
        #: Each worker's tasks, in the order that it evaluates them. The first is the one in progress.
        self.queues: dict[int, list[int]] = {rank: [] for rank in range(1, n_ranks)}
        #: (rank, index) of the tasks stolen from ranks that have yet to be told.
        self.stolen: list[tuple[int, int]] = []
        self._unassigned = iter(range(n_tasks))
        self.depth = depth

    def take(self) -> int | None:
        """Return a task for an idle rank: a new one, else a stolen one, or None if all have begun."""
        index = next(self._unassigned, None)
        if index is None:
            rank = max(self.queues, key=lambda rank: len(self.queues[rank]), default=0)
            if rank and len(self.queues[rank]) > 1:
                index = self.queues[rank].pop()
                self.stolen.append((rank, index))
        return index

    def assign(self) -> Iterator[tuple[int, int]]:
        """Yield (rank, index) to fill the queues evenly, each with no more than its share of the unfinished tasks."""
        share = -(-len(self.unfinished) // (len(self.queues) + 1))
        for level in range(min(self.depth, share)):
            for rank, queue in self.queues.items():
                if level >= self.depth:  # The caller lowers the depth if it finds that the tasks are large.
                    return
                if len(queue) == level:
                    index = next(self._unassigned, None) if queue else self.take()
                    if index is None:
                        return
                    queue.append(index)
                    yield rank, index

    def finish(self, rank: int, index: int) -> bool:
        """Note a result, and return whether it is the task's first: a worker may begin a task just as it is stolen."""
        if index in self.queues.get(rank, ()):
            self.queues[rank].remove(index)
        is_first = index in self.unfinished
        self.unfinished.discard(index)
        return is_first
