"""Opening HDF5 files and text tables, so that each fault in one becomes a message that names the cause."""

import gzip
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import h5py
import numpy as np

from mpirift.arrays import Real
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
    except (IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (OSError, EOFError) as error:
        cause = "truncated" if "truncated" in str(error) or isinstance(error, EOFError) else "damaged"
        raise InputError(f"{path}: the file is {cause} ({error})") from None
    except KeyError as error:
        raise InputError(f"{path}: a part of the file is missing or damaged ({error.args[0]})") from None


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open a file to read, without the lock that many clusters' file systems refuse."""
    with reading(path), h5py.File(path, "r", locking=False) as file:
        yield file


def text_of(value: object) -> str:
    """Return an HDF5 attribute or scalar as text."""
    value = np.ravel(np.asarray(value))[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


@dataclass(frozen=True, eq=False)
class Table:
    """Numbers by row and column, with the columns' names if a header gives them."""

    values: Real
    names: tuple[str, ...] | None


_NUMBER = r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)"
_UNIT = re.compile(r"\s*(?:\([^)]*\)|\[[^]]*])")


def read_table(path: Path, words_allowed: bool = False) -> Table:
    """Read an npy file, or text whose columns are separated by spaces, tabs, commas or semicolons.

    Titles and comments may stand above the numbers; the last of them with a name for each column is the header.
    An empty cell is NaN. So is a cell of words, with `words_allowed`.
    """
    with reading(path):
        with path.open("rb") as file:
            magic = file.read(6)
        if magic == b"\x93NUMPY":
            return _read_npy(path)
        with (gzip.open if magic[:2] == b"\x1f\x8b" else open)(path, "rt", encoding="utf-8-sig") as text:
            return _read_text(path, (line.strip() for line in text), words_allowed)


def _read_npy(path: Path) -> Table:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{path}: the file is truncated, or holds no plain array ({error})") from None
    if array.dtype.names:
        return Table(np.column_stack([array[name].ravel() for name in array.dtype.names]), array.dtype.names)
    if array.ndim != 2 or array.dtype.kind not in "fi":
        raise InputError(f"{path}: expected a real array with two axes, got {array.dtype} of shape {array.shape}")
    return Table(array.T if array.shape[0] < min(array.shape[1], 6) else array, None)


def _cells(line: str) -> list[str]:
    """Split one line. Between semicolons or tabs, a comma is a decimal point."""
    line = line.partition("#")[0].replace('"', "").replace("\N{MINUS SIGN}", "-").strip()
    for separator in ";\t":
        if separator in line and not re.search(r",\s", line):
            return [cell.strip() for cell in line.replace(",", ".").split(separator)]
    return [cell.strip() for cell in line.split(",")] if "," in line else line.split()


def _read_text(path: Path, lines: Iterator[str], words_allowed: bool) -> Table:
    preamble = []
    for line in lines:
        cells = [cell for cell in _cells(line) if cell]
        n_numbers = sum(bool(re.fullmatch(_NUMBER, cell, re.IGNORECASE)) for cell in cells)
        if n_numbers >= (8 if words_allowed else max(len(cells), 2)):
            break
        preamble.append(line)
        if len(preamble) > 1000:
            raise InputError(f"{path}: unknown layout; its first 1000 lines hold no row of numbers")
    else:
        raise InputError(f"{path}: unknown layout; it holds no rows of numbers")
    values = _parse_rows(path, enumerate(chain([line], lines), len(preamble) + 1), words_allowed)
    for line in reversed(preamble):
        names = _cells(_UNIT.sub("", line.lstrip("#% ")))
        while len(names) > values.shape[1] and not names[-1]:
            names.pop()
        if len(names) == values.shape[1] and any(names):
            return Table(values, tuple(names))
    return Table(values, None)


def _parse_rows(path: Path, lines: Iterator[tuple[int, str]], words_allowed: bool) -> Real:
    def value(cell: str, number: int) -> float:
        try:
            return float(cell or "nan")
        except ValueError:
            if words_allowed:
                return np.nan
            raise InputError(f"{path}, line {number}: {cell[:40]!r} is not a number") from None

    def numbers() -> Iterator[float]:
        for number, line in lines:
            if not any(cells := _cells(line)):
                continue
            if not width:
                width.append(max(i for i, cell in enumerate(cells) if cell) + 1)
            if len(cells) < width[0] or any(cells[width[0]:]):
                raise InputError(f"{path}, line {number}: {len(cells)} columns where the first row has {width[0]}; "
                                 "is the file truncated?")
            yield from (value(cell, number) for cell in cells[:width[0]])

    width: list[int] = []
    return np.fromiter(numbers(), float).reshape(-1, width[0])
