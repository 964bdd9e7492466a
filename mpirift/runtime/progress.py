"""A progress bar, for terminals only."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], object]]:
    """Yield `advance(n)`, which moves a bar of `total` steps on a terminal, and does nothing in a batch log."""
    if not _is_watched():
        yield lambda n: None
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0
    with tqdm(desc=description, total=total, leave=False, ncols=79, delay=0.2) as bar:
        yield bar.update


def _is_watched() -> bool:
    return os.isatty(2)
