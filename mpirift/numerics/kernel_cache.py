"""Keep numba's cache files between runs, and pass them between ranks.

numba needs a folder that it can write to, even to read. It does not lock that folder, check what it reads, or survive a
full disk. So each process gives numba a private temporary folder, and fills it from one shared file, the archive. The
archive has a checksum and is replaced in one step, so jobs may share it, and it may be read-only, damaged or missing.
"""

import atexit
import hashlib
import io
import os
import shutil
import socket
import sys
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path


def archive_path() -> Path:
    """Return where this installation keeps its compiled kernels."""
    parent = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    installation = hashlib.sha256(os.fsencode(f"{sys.version} {sys.prefix} {__file__}")).hexdigest()[:16]
    return Path(parent) / "mpirift" / f"kernels-{installation}"


class KernelCache:
    """This process's private folder of numba's files, which lasts until the process exits."""

    def __init__(self) -> None:
        #: The folder's content when it was last packed or unpacked.
        self.archive = b""
        self._path = archive_path()
        self._root = _private_folder()
        with suppress(OSError):
            self.unpack(self._path.read_bytes())

    def folder(self, module: str, key: str) -> Path | None:
        """Return the folder for a module's kernels, and drop those of other keys. None if no disk has room."""
        if self._root is None:
            return None
        for folder in (self._root / module).glob("*"):
            if folder.name != key:
                shutil.rmtree(folder)
        return self._root / module / key

    def unpack(self, archive: bytes) -> None:
        """Add the files of `archive` to the folder, unless it is damaged."""
        if self._root is None or archive == self.archive or archive[:4] != _checksum(archive[4:]):
            return
        self.archive = archive
        partial = self._root / "partial"  # A disk that fills up must not leave numba half a file.
        with suppress(OSError), zipfile.ZipFile(io.BytesIO(archive[4:])) as files:
            for name in files.namelist():
                (self._root / name).parent.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(files.read(name))
                partial.replace(self._root / name)

    def pack(self) -> None:
        """Bring `archive` up to date with the folder."""
        if root := self._root:
            with zipfile.ZipFile(stream := io.BytesIO(), "w") as files:
                for path in root.rglob("*.nb[ic]"):
                    files.write(path, path.relative_to(root))
            self.archive = _checksum(stream.getvalue()) + stream.getvalue()

    def save(self) -> None:
        """Replace the shared file with `archive`, if the disk allows."""
        if not self.archive:
            return
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._path.parent) as scratch:
                partial = Path(scratch) / self._path.name
                partial.write_bytes(self.archive)
                partial.replace(self._path)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def _private_folder() -> Path | None:
    """Make a temporary folder: in memory if there is room for a whole node's ranks, else on disk, else nowhere."""
    prefix = f"mpirift-kernels@{socket.gethostname()}@"
    for parent, min_free_bytes in ((lambda: "/dev/shm", 1 << 31), (tempfile.gettempdir, 1 << 26)):
        with suppress(OSError):
            _remove_orphans(Path(parent()), prefix)
            if shutil.disk_usage(parent()).free > min_free_bytes:
                folder = tempfile.mkdtemp(prefix=f"{prefix}{os.getpid()}@", dir=parent())
                atexit.register(_remove, folder, os.getpid())
                return Path(folder)
    return None


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child inherits the exit handlers.
        shutil.rmtree(folder, ignore_errors=True)


def _remove_orphans(parent: Path, prefix: str) -> None:
    """Remove the folders of this host's processes that were killed before they could."""
    for folder in parent.glob(f"{prefix}*@*"):
        try:
            os.kill(int(folder.name.split("@")[2]), 0)
        except ProcessLookupError:
            shutil.rmtree(folder, ignore_errors=True)
        except PermissionError, ValueError:  # Another user's, or not ours at all.
            pass
