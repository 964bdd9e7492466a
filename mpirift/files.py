"""Opening files, so that each fault in one becomes a message that names the cause."""

import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import h5py

from mpirift.errors import InputError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the errors of reading `path` into an InputError."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: unknown layout; it is not HDF5, npy or text in UTF-8") from None
    except (IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = "truncated" if "truncated" in str(error) or isinstance(error, EOFError) else "damaged"
        raise InputError(f"{path}: the file is {cause}, or is still being written ({error})") from None
    except KeyError as error:
        raise InputError(
            f"{path}: a part of the file is missing, damaged or not yet written ({error.args[0]})"
        ) from None


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open a file to read, whoever else has it open. Every HDF5 file of the user's is opened here."""
    with reading(path), ExitStack() as stack:
        yield stack.enter_context(_open_by_name(path) or h5py.File(stack.enter_context(path.open("rb")), "r"))


def _open_by_name(path: Path) -> h5py.File | None:
    """Return None if HDF5 refuses. A Python stream then ignores its locks and flags, but follows no external link."""
    # No lock comes first, since many clusters' file systems refuse one. But a file that this process has open
    # already can be shared, with its unsaved changes, only under the setting that it was opened with.
    for locking in (False, "best-effort", True):
        with suppress(OSError):
            return h5py.File(path, "r", locking=locking)
    return None


def is_hdf5(path: Path) -> bool:
    """Return whether `path` begins as an HDF5 file does."""
    with reading(path):
        return bool(h5py.is_hdf5(path))
