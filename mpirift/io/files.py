"""Opening files, so that each fault in one becomes a message that names the cause."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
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
        raise InputError(f"{path}: the file is {cause} ({error})") from None
    except KeyError as error:
        raise InputError(f"{path}: a part of the file is missing or damaged ({error.args[0]})") from None


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open a file to read, without the lock that many clusters' file systems refuse."""
    with reading(path), h5py.File(path, "r", locking=False) as file:
        yield file


def is_hdf5(path: Path) -> bool:
    """Return whether `path` begins as an HDF5 file does."""
    with reading(path):
        return bool(h5py.is_hdf5(path))
