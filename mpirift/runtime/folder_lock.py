"""Keep a second live run out of a folder, without flock, which many cluster file systems refuse.

Each run leaves an empty file named for its host and process, and touches it every second. A lock is stale when its
process is gone or it is no longer touched. A run that was only suspended finds its lock removed, and writes no more.
"""

import os
import secrets
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from mpirift.errors import InputError

#: Seconds between touches of a lock, and seconds without a touch after which it is stale.
HEARTBEAT, PATIENCE = 1.0, 30.0


class FolderLock:
    """Takes the lock on `folder`, or raises InputError."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f".lock@{socket.gethostname()}@{os.getpid()}@{secrets.token_hex(4)}"
        self._released = threading.Event()
        # Of two runs that start together, each makes its file before it looks, so at least one sees the other.
        self._path.touch()
        threading.Thread(target=self._beat, daemon=True).start()
        try:
            for other in folder.glob(".lock@*@*@*"):
                if other != self._path:
                    with suppress(FileNotFoundError):
                        self._clear(other)
        except BaseException:
            self.release()
            raise

    def check(self) -> None:
        """Raise InputError if another run has taken the folder over."""
        if not self._path.exists():
            raise InputError(f"{self._path.parent}: the folder was removed, or another run has taken it over")

    def release(self) -> None:
        """Let other runs in."""
        self._released.set()
        self._path.unlink(missing_ok=True)

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT):
            with suppress(OSError):
                os.utime(self._path)

    def _clear(self, other: Path) -> None:
        """Remove another run's lock once it proves stale, or raise InputError once it proves live."""
        _, host, process, _ = other.name.split("@")
        touched = _touched(other)
        # The two files' times come from one file system, whatever the nodes' clocks say.
        deadline = time.monotonic() + PATIENCE - max(_touched(self._path) - touched, 0)
        while time.monotonic() < deadline and (host != socket.gethostname() or _is_running(int(process))):
            time.sleep(HEARTBEAT / 10)
            if _touched(other) != touched:
                raise InputError(
                    f"{other.parent}: another run is using this folder (process {process} on {host}). "
                    "Wait for it, or choose another [run] output"
                )
        other.unlink()


def _touched(path: Path) -> float:
    with open(path) as file:  # Opening the file makes NFS refresh its cached times.
        return os.fstat(file.fileno()).st_mtime


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except (ProcessLookupError, PermissionError) as error:
        return isinstance(error, PermissionError)
    with suppress(OSError):  # A killed process lingers as a zombie until its parent collects its exit status.
        return ") Z " not in Path(f"/proc/{process}/stat").read_text()
    return True
