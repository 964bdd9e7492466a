"""Decide which rank evaluates which task of one map.

Rank 0 deals and works too. So that nobody waits while it works, each worker holds a few tasks in hand. So that those
leave no tail when costs are uneven, a rank that runs dry takes over a task that another has not begun.
"""

from collections.abc import Iterator


class Scheduler:
    """The state of a map of `n_tasks` on `n_ranks`, of which each worker holds at most `depth` at a time."""

    def __init__(self, n_tasks: int, n_ranks: int, depth: int) -> None:
        self.unfinished = set(range(n_tasks))
        #: Each worker's tasks, in the order that it evaluates them.
        self.hands: dict[int, list[int]] = {rank: [] for rank in range(1, n_ranks)}
        #: (rank, index) of the tasks taken back, of which their holders have yet to be told.
        self.withdrawn: list[tuple[int, int]] = []
        self._undealt = iter(range(n_tasks))
        self.depth = depth

    def take(self) -> int | None:
        """Return a task for a rank that has none, or None if all have begun."""
        index = next(self._undealt, None)
        if index is None:
            rank = max(self.hands, key=lambda rank: len(self.hands[rank]), default=0)
            if rank and len(self.hands[rank]) > 1:
                index = self.hands[rank].pop()
                self.withdrawn.append((rank, index))
        return index

    def deal(self) -> Iterator[tuple[int, int]]:
        """Yield (rank, index) to fill the workers' hands, evenly, and with no more than their share of what is left."""
        share = -(-len(self.unfinished) // (len(self.hands) + 1))
        for level in range(min(self.depth, share)):
            for rank, hand in self.hands.items():
                if level >= self.depth:  # The caller may lower it on seeing a task.
                    return
                if len(hand) == level:
                    index = next(self._undealt, None) if hand else self.take()
                    if index is None:
                        return
                    hand.append(index)
                    yield rank, index

    def finish(self, rank: int, index: int) -> bool:
        """Note a result, and return whether it is the task's first: a worker may begin one as it is taken back."""
        if index in self.hands.get(rank, ()):
            self.hands[rank].remove(index)
        is_first = index in self.unfinished
        self.unfinished.discard(index)
        return is_first
