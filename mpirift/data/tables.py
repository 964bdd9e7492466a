"""Tables of numbers in npy files and in text, as scripts and spreadsheets save them."""

import gzip
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from mpirift.arrays import Real
from mpirift.data.files import reading
from mpirift.errors import InputError

_NUMBER = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_UNIT = re.compile(r"\s*(?:\([^)]*\)|\[[^]]*])")
#: Lines parsed at once, and the most that may stand above the numbers.
_BLOCK, _MAX_PREAMBLE = 1 << 16, 1000


@dataclass(frozen=True, eq=False)
class Table:
    """Numbers by row and column, with the columns' names if a header gives them."""

    values: Real
    names: tuple[str, ...] | None


def read_table(path: Path, known_name: re.Pattern[str], words_allowed: bool = False) -> Table:
    """Read an npy file, or text whose columns are separated by spaces, tabs, commas or semicolons.

    Titles and comments may stand above the numbers. The header is the line among them that has a name for each
    column, one of which is a `known_name`. An empty cell is NaN. So is a cell of words, with `words_allowed`.
    """
    with reading(path):
        with path.open("rb") as file:
            magic = file.read(6)
        if magic == b"\x93NUMPY":
            return _read_npy(path)
        with (gzip.open if magic[:2] == b"\x1f\x8b" else open)(path, "rt", encoding="utf-8-sig") as lines:
            preamble, first_row = _find_numbers(path, lines, words_allowed)
            names = _find_header(preamble, _cells(first_row), known_name)
            width = len(names or _trimmed(_cells(first_row)))
            return Table(_parse(path, chain([first_row], lines), len(preamble) + 1, width, words_allowed), names)


def _read_npy(path: Path) -> Table:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{path}: the file is truncated, or holds no plain array ({error})") from None
    if array.dtype.names:
        return Table(np.column_stack([array[name].ravel() for name in array.dtype.names]), array.dtype.names)
    if array.ndim != 2 or array.dtype.kind not in "fi":
        raise InputError(f"{path}: expected a real array with two axes, got {array.dtype} of shape {array.shape}")
    return Table(array.T if array.shape[0] < min(array.shape[1], 5) else array, None)


def _cells(line: str) -> list[str]:
    """Split one line. Where something else separates the cells, a comma is a decimal point."""
    line = line.partition("#")[0].replace('"', "").replace("\N{MINUS SIGN}", "-").strip(" \r\n")
    words = line.split()
    if ";" in line or ("\t" in line and " " not in line and not re.search(r",\t|\t,", line)):
        cells = line.replace(",", ".").split(";" if ";" in line else "\t")
    elif "," in line and (len(words) < 2 or re.search(r",\s|\s,", line) or not all(map(_NUMBER.fullmatch, words))):
        cells = line.split(",")
    else:
        cells = line.replace(",", ".").split()
    return [cell.strip() for cell in cells]


def _trimmed(cells: list[str]) -> list[str]:
    return cells[:max((i + 1 for i, cell in enumerate(cells) if cell), default=0)]


def _find_numbers(path: Path, lines: Iterable[str], words_allowed: bool) -> tuple[list[str], str]:
    """Return the lines above the first row of numbers, and that row."""
    preamble: list[str] = []
    for line in islice(lines, _MAX_PREAMBLE):
        cells = [cell for cell in _cells(line) if cell]
        if sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= (8 if words_allowed else max(len(cells), 2)):
            return preamble, line
        preamble.append(line)
    raise InputError(f"{path}: unknown layout; it {'begins with' if preamble else 'is empty, with'} no rows of numbers")


def _find_header(preamble: list[str], first_row: list[str], known_name: re.Pattern[str]) -> tuple[str, ...] | None:
    for line in reversed(preamble):
        names = _trimmed(_cells(_UNIT.sub("", line.lstrip("#% ").rpartition(":")[2])))
        if len(_trimmed(first_row)) <= len(names) <= len(first_row) and any(map(known_name.fullmatch, names)):
            return tuple(names)
    return None


def _parse(path: Path, lines: Iterator[str], line_number: int, width: int, words_allowed: bool) -> Real:
    blocks = []
    while block := list(islice(lines, _BLOCK)):
        values = np.empty((0, 0))
        # numpy reads tidy rows ten times faster than the loop below, which also names a bad line.
        with suppress(ValueError):
            if _cells(block[0]):
                values = np.loadtxt(block, delimiter="," if "," in block[0] else None, ndmin=2)
        if values.shape[1] != width:
            rows = [_row(f"{path}, line {number}", cells, width, words_allowed)
                    for number, line in enumerate(block, line_number) if any(cells := _cells(line))]
            values = np.reshape(rows, (-1, width))
        blocks.append(values)
        line_number += len(block)
    return np.concatenate(blocks)


def _row(place: str, cells: list[str], width: int, words_allowed: bool) -> list[float]:
    if len(cells) < width or any(cells[width:]):
        raise InputError(f"{place}: {len(cells)} columns where the first row has {width}"
                         + "; is the file truncated?" * (len(cells) < width))
    for cell in cells:
        if cell and not words_allowed and not _NUMBER.fullmatch(cell):
            raise InputError(f"{place}: {cell[:40]!r} is not a number")
    return [float(cell) if _NUMBER.fullmatch(cell) else np.nan for cell in cells[:width]]
