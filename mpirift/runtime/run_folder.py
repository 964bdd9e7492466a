"""A run's folder: its lock, its log, its checkpoints, and files that appear whole or not at all."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from mpirift.errors import InputError
from mpirift.runtime.checkpoint import NEWEST, PREVIOUS, Checkpoint, Tree, encode, read_newest
from mpirift.runtime.folder_lock import FolderLock
from mpirift.runtime.status import Stopped, WriteError
from mpirift.runtime.stopping import Budget

logger = logging.getLogger("mpirift")

_PARTIAL = ".partial-"


class RunFolder:
    """The folder of a run whose settings are `identity`. Entering it refuses a live run's, or another analysis's.

    A folder that holds a checkpoint stays as it is until the first call of `checkpoint` or `write`.
    Checkpoints are `interval` seconds apart, and the run stops before `wall_time`.
    """

    def __init__(self, path: Path, identity: dict[str, str], interval: float, wall_time: float | None) -> None:
        self.path = Path(path)
        self._identity = identity
        self._interval = interval
        self._budget = Budget(wall_time)
        self._log = _Log(self.path / "run.log")
        #: What the folder held when it was entered; None for a new run.
        self.saved: Checkpoint | None = None
        self._damaged: list[Path] = []
        self._syncing: list[Future] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                self._lock = FolderLock(self.path)
            except OSError as error:
                raise WriteError(f"cannot write in the output folder {self.path}: {error.strerror}") from error
            stack.callback(self._lock.release)
            self._syncer = stack.enter_context(ThreadPoolExecutor(1))
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
            stack.callback(logger.removeHandler, self._log)
            logger.addHandler(self._log)
            saved, self._damaged = read_newest(self.path)
            if saved is None:
                self._begin()
            else:
                self._refuse_changes(saved.identity)
                self.saved = saved
            self._saved_at = time.monotonic()
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._exit_stack:
            if error is None:
                with self._reporting(self.path):
                    self._wait_for_disk()
            else:
                self._log.note_end(error)

    def checkpoint(self, state: Callable[[], Tree], force: bool = False) -> None:
        """Save `state()` if forced or due. If the run must stop, save it and raise Stopped."""
        self._begin()
        reason = self._budget.reason_to_stop()
        if force or reason or time.monotonic() - self._saved_at >= self._interval:
            content = encode(self._identity, state())
            with self.write(NEWEST) as partial:
                partial.write_bytes(content)
                self._wait_for_disk()  # A node may crash, so the one to fall back on must be on the disk.
                self._lock.check()
                with suppress(FileNotFoundError):
                    os.replace(self.path / NEWEST, self.path / PREVIOUS)
            self._saved_at = time.monotonic()
        if reason:
            raise Stopped(reason)

    def discard_checkpoints(self) -> None:
        """Remove the checkpoints, so that the folder will take a run with other settings."""
        self._lock.check()
        with self._reporting(self.path):
            for name in (PREVIOUS, NEWEST):
                (self.path / name).unlink(missing_ok=True)

    @contextmanager
    def write(self, name: str) -> Iterator[Path]:
        """Yield a temporary path with the same suffix, which becomes the file `name` if the block succeeds."""
        self._begin()
        path = self.path / name
        partial = path.with_name(f"{_PARTIAL}{os.getpid()}-{path.name}")
        self._lock.check()
        with self._reporting(path):
            try:
                yield partial
                self._lock.check()
                descriptor = os.open(partial, os.O_RDWR)
                self._syncing.append(self._syncer.submit(_sync, descriptor))
                os.replace(partial, path)
            finally:
                partial.unlink(missing_ok=True)

    def _begin(self) -> None:
        """Start changing the folder: open the log, clear what a killed run half wrote, and set damaged files aside."""
        if self._log.is_held:
            self._log.open()
            with self._reporting(self.path):
                for path in self.path.glob(f"{_PARTIAL}*"):
                    path.unlink()
                for path in self._damaged:
                    path.rename(path.with_suffix(".damaged"))

    def _wait_for_disk(self) -> None:
        while self._syncing:
            self._syncing.pop().result()

    def _refuse_changes(self, saved: dict[str, str]) -> None:
        changes = []
        for name in sorted(saved.keys() | self._identity.keys()):
            was, now = (settings.get(name) or "not set" for settings in (saved, self._identity))
            if was != now:
                section, _, key = name.rpartition(".")
                changes.append(f"{f'[{section}] ' if section else ''}{key} was {was} and is now {now}")
        if changes:
            raise InputError(
                f"{self.path}: holds a run with other settings: {'; '.join(changes)}. "
                "Nothing was changed. Restore them to resume, or choose another [run] output"
            )

    @contextmanager
    def _reporting(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise WriteError(
                f"cannot write {path}: {cause}. The last checkpoint is intact; the same command resumes from it"
            ) from error


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class _Log(logging.Handler):
    """Appends to a file, but holds its lines back until `open`. Lines that a full disk refuses are kept for later."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        self.is_held = True
        self._path = path
        self._lines: list[str] = []

    def open(self) -> None:
        self.is_held = False
        self.flush()

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(self.format(record) + "\n")
        self.flush()

    def flush(self) -> None:
        if self._lines and not self.is_held:
            with suppress(OSError):
                with open(self._path, "a", encoding="utf-8", errors="backslashreplace") as file:
                    file.writelines(self._lines)
                self._lines.clear()

    def note_end(self, error: BaseException) -> None:
        """Log why the run ends early, here only, since the command line tells the terminal."""
        record = {"msg": f"{'stopped' if isinstance(error, Stopped) else 'error'}: {error}"}
        if not isinstance(error, (Stopped, InputError, WriteError)):
            self.is_held = False
            self.emit(logging.makeLogRecord({**record, "exc_info": (type(error), error, error.__traceback__)}))
        else:
            self.emit(logging.makeLogRecord(record))
