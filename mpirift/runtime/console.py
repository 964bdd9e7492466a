"""What a run shows as it goes: its log lines and, on a terminal, a progress bar."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_LAUNCHERS = ("hydra", "mpiexec", "mpirun", "orte", "prte")


class Console(logging.StreamHandler):
    """Writes log lines to standard output, over the bar if there is one."""

    def __init__(self) -> None:
        super().__init__(sys.stdout)
        self.has_bar = _is_on_terminal()
        if self.has_bar:
            self.setFormatter(logging.Formatter("\r\x1b[K%(message)s"))

    def handleError(self, record: logging.LogRecord) -> None:
        """Discard further output if the pipe has been closed, as by `mpirift ... | head`."""
        if isinstance(sys.exception(), BrokenPipeError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
        else:
            super().handleError(record)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], object]]:
    """Yield `advance(n)`, which moves a bar of `total` steps if the log goes to a terminal."""
    if not any(isinstance(handler, Console) and handler.has_bar for handler in logging.getLogger("mpirift").handlers):
        yield lambda n: None
        return
    from tqdm import tqdm

    # A launcher's pipe or terminal has no size of its own.
    with tqdm(desc=description, total=total, file=sys.stdout, leave=False, ncols=79, nrows=24, delay=0.2) as bar:
        yield bar.update


def _is_on_terminal() -> bool:
    """Return whether standard output ends on a terminal.

    A launcher relays it through a pipe (MPICH) or a pseudo-terminal (Open MPI), so the launcher's output is checked.
    """
    outermost, parent = None, os.getppid()
    with suppress(OSError):
        while match := re.match(r"\d+ \((.*)\) . (\d+)", Path(f"/proc/{parent}/stat").read_text(errors="replace")):
            if not match[1].startswith(_LAUNCHERS):
                break
            outermost, parent = parent, int(match[2])
        if outermost is not None:
            return os.readlink(f"/proc/{outermost}/fd/1").startswith(("/dev/pts/", "/dev/tty"))
    return os.isatty(1)


@contextmanager
def only_warnings() -> Iterator[None]:
    """Hold back the log's ordinary lines."""
    logger = logging.getLogger("mpirift")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
