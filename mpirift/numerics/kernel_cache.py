"""Compiled kernels by name: in memory, where other ranks' can be added, and on disk if the disk allows.

A name covers all that the machine code depends on (see `mpirift.jit`), so an entry is never stale or rewritten.
"""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

#: Every kernel that this process has compiled, loaded or been sent.
entries: dict[str, bytes] = {}

_may_write = True
_may_compile = True


class NotCached(Exception):
    """A kernel would have to be compiled, inside `without_compiling`."""


def folder() -> Path:
    """Return where the kernels are kept."""
    parent = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(parent) / "mpirift"


def load(name: str) -> bytes | None:
    """Return a kernel, or None if it must be compiled. A damaged file counts as none."""
    if name not in entries:
        with suppress(OSError):
            content = (folder() / name).read_bytes()
            if content[:32] == hashlib.sha256(content[32:]).digest():
                entries[name] = content[32:]
    if name not in entries and not _may_compile:
        raise NotCached(name)
    return entries.get(name)


def store(name: str, code: bytes) -> None:
    """Keep a kernel. Its file appears whole or not at all, so jobs may share the folder."""
    entries[name] = code
    if _may_write:
        with suppress(OSError):
            folder().mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder()) as scratch:
                partial = Path(scratch) / name
                partial.write_bytes(hashlib.sha256(code).digest() + code)
                partial.replace(folder() / name)


def never_write() -> None:
    """Keep this process from writing to the disk."""
    global _may_write
    _may_write = False


@contextmanager
def without_compiling() -> Iterator[None]:
    """Make a call of a kernel that is not in the cache raise NotCached."""
    global _may_compile
    _may_compile = False
    try:
        yield
    finally:
        _may_compile = True
