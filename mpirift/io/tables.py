"""Tables of numbers in npy files and in text, as scripts and spreadsheets save them."""

import csv
import gzip
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from mpirift.errors import InputError
from mpirift.files import reading
from mpirift.numerics.arrays import Real

_NUMBER = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_UNIT = re.compile(r"\s*(?:\([^)]*\)|\[[^]]*])")
#: A column's name, of one word or two, and a unit in which no column is read.
_FOREIGN_UNIT = re.compile(
    r"(\w+ )?(\w+)\s*[(\[]\s*(ms|min|minutes|h|hours?|d|days?|yr|years?|mHz|[kG]pc|deg|degrees?|°)\s*[)\]]"
)
#: A spreadsheet's error, such as #N/A or #DIV/0!, is a cell and no comment.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")
#: While a line is split, what would end a cell or the line is hidden within quotes, as a character of private use.
_HIDE = {ord(mark): 0xE000 + i for i, mark in enumerate(' \t,;#"')}
_REVEAL = {hidden: mark for mark, hidden in _HIDE.items()}
_HIDDEN = re.compile(f"[{''.join(map(chr, _REVEAL))}]+")
#: A spreadsheet takes a cell that begins so for a formula.
_FORMULA = re.compile(r"\s*[-+=@]")
#: Lines parsed at once, and the most that may stand above the numbers.
_BLOCK, _MAX_PREAMBLE = 1 << 16, 1000


@dataclass(frozen=True, eq=False)
class NumericTable:
    """Numbers by row and column."""

    values: Real
    #: The columns' names, if a header gives one for each and the reader knows some of them.
    names: tuple[str, ...] | None
    #: The words of the line that looks most like a header, whether or not they can serve as `names`.
    header: tuple[str, ...] = ()
    #: Each row's cells as they are written, if the file is text and they were asked for.
    texts: tuple[list[str], ...] = ()

    @property
    def description(self) -> str:
        """What the file says of its columns, for a message."""
        n_columns = self.values.shape[1]
        listed = ", ".join(name for name in self.header if name)
        if not self.header:
            return f"it has {n_columns} columns and no header"
        if len(self.header) != n_columns:
            return f"it has {n_columns} columns, but its header has {len(self.header)} names: {listed}"
        return f"its header names {listed}"


def read_table(path: Path, known_name: re.Pattern[str], with_texts: bool = False) -> NumericTable:
    """Read an npy file, or text whose columns are separated by spaces, tabs, commas or semicolons.

    Titles and comments may stand above the numbers. The header is the line among them that has a name for each
    column, with two or more of `known_name`; one will do for two columns. An empty cell is NaN, and so are words in
    a column of another name. A known column whose header gives a foreign unit, as in `time (min)`, is refused.
    """
    with reading(path):
        with path.open("rb") as file:
            magic = file.read(6)
        if magic == b"\x93NUMPY":
            return _read_npy(path)
        with (gzip.open if magic[:2] == b"\x1f\x8b" else open)(path, "rt", encoding="utf-8-sig") as lines:
            number, first_row, header, names = _find_start(path, lines, known_name)
            if names:
                needed = [bool(known_name.fullmatch(name)) for name in names]
            else:
                needed = [not cell or _is_number(cell) for cell in _trimmed(_cells(first_row))]
            kept = [first_row, *lines] if with_texts else []
            values = _parse(path, iter(kept) if with_texts else chain([first_row], lines), number, needed)
    texts = tuple([cell.translate(_REVEAL) for cell in cells] for cells in map(_split, kept) if any(cells))
    return NumericTable(values, tuple(names) or None, tuple(header), texts)


def number_fields(records: np.ndarray) -> dict[str, Real]:
    """Return the fields of a structured array that hold real numbers, each as a column."""
    return {name: records[name].ravel() for name in records.dtype.names or () if records[name].dtype.kind in "fiu"}


def _read_npy(path: Path) -> NumericTable:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{path}: the file is truncated, or holds no plain array ({error})") from None
    if columns := number_fields(array):
        return NumericTable(np.column_stack(list(columns.values())), tuple(columns), tuple(columns))
    if array.ndim != 2 or array.dtype.kind not in "fi":
        raise InputError(f"{path}: expected a real array with two axes, got {array.dtype} of shape {array.shape}")
    return NumericTable(array.T if array.shape[0] < min(array.shape[1], 5) else array, None)


def _cells(line: str) -> list[str]:
    """Split one line into names and numbers. Where something else separates the cells, a comma is a decimal point."""
    return [_HIDDEN.sub("_", cell.replace(",", ".")) for cell in _split(line)]


def _split(line: str) -> list[str]:
    line = (
        _COMMENT.sub("", _QUOTED.sub(_as_one_word, line)).replace('"', "").replace("\N{MINUS SIGN}", "-").strip(" \r\n")
    )
    words = line.split()
    # Among many commas, a lone semicolon or tab is part of a name.
    semicolons, tabs = (2 * line.count(mark) >= max(line.count(","), 1) for mark in ";\t")
    # Spaces beside tabs separate cells too, unless they lie within a name.
    spaces = " " in line and not re.search(r"(?:^|\t)(?!nan |inf )[^\W\d]\S* +\S", line, re.IGNORECASE)
    if semicolons or (tabs and not spaces and not re.search(r",\t|\t,", line)):
        cells = line.split(";" if semicolons else "\t")
    elif "," in line and (len(words) < 2 or re.search(r",\s|\s,", line) or not all(map(_is_number, words))):
        cells = line.split(",")
    else:
        cells = words
    return [cell.strip() for cell in cells]


def _as_one_word(quoted: re.Match[str]) -> str:
    """Hide what would split a quoted name. A quoted number, or a whole line in quotes, stays as it is."""
    is_name = re.search(r"[^\W\de]", quoted[0], re.IGNORECASE) and quoted[0] != quoted.string.strip()
    return quoted[0][1:-1].replace('""', '"').strip().translate(_HIDE) if is_name else quoted[0]


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell), default=0)]


def _find_start(path: Path, lines: Iterable[str], known_name: re.Pattern[str]) -> tuple[int, str, list[str], list[str]]:
    """Return the first row's line number and text, the likeliest header, and that again if it names the columns."""
    names: list[str] = []
    words_by_count: dict[int, list[str]] = {}
    for number, line in enumerate(islice(lines, _MAX_PREAMBLE), 1):
        cells = _cells(line)
        n_numbers = sum(map(_is_number, cells))
        width = len(_trimmed(cells))
        if n_numbers and width <= len(names) <= len(cells):
            return number, line, names, names
        header = names or words_by_count.get(width, [])
        if n_numbers >= max(sum(map(bool, cells)), 2) or (header and not names and n_numbers > max(width / 2, 3)):
            by_one_name = width == 2 == len(header) and any(map(known_name.fullmatch, header))
            return number, line, header, header if by_one_name else []
        # A row that does not fit the header must not pass for a title: the next row would take its number.
        if names and cells and sum(map(_is_number, re.split(r"[\s,;]", line))) > len(names) / 2:
            fault = "its cells are not numbers for the" if width == len(names) else f"{width} columns, but"
            raise InputError(f"{path}, line {number}: {fault} {len(names)} names: {', '.join(names)}")
        words = _trimmed(_cells(_UNIT.sub("", line.lstrip("#% ").rpartition(":")[2])))
        words_by_count[len(words)] = words
        if sum(bool(known_name.fullmatch(word)) for word in words) >= 2:
            names = words
            for before, last, unit in _FOREIGN_UNIT.findall(line):
                if name := next(filter(known_name.fullmatch, (last, before + last)), None):
                    raise InputError(
                        f"{path}, line {number}: {name} is in {unit}; tables are read in s, Hz, Mpc and radians"
                    )
    if names:
        raise InputError(f"{path}: no rows of numbers follow its header")
    raise InputError(f"{path}: unknown layout; it is empty, or does not begin with rows of numbers")


def _parse(path: Path, lines: Iterator[str], line_number: int, needed: list[bool]) -> Real:
    """Parse rows with a cell for each of `needed`, which says whether a cell of words is an error."""
    blocks = []
    while block := list(islice(lines, _BLOCK)):
        values = np.empty((0, 0))
        # numpy reads tidy rows ten times faster than the loop below, which also names a bad line.
        with suppress(ValueError):
            if _cells(block[0]):
                values = np.loadtxt(block, delimiter="," if "," in block[0] else None, comments=None, ndmin=2)
        if values.shape[1] != len(needed):
            rows = [
                _row(f"{path}, line {number}", cells, needed)
                for number, line in enumerate(block, line_number)
                if any(cells := _cells(line))
            ]
            values = np.reshape(rows, (-1, len(needed)))
        blocks.append(values)
        line_number += len(block)
    return np.concatenate(blocks)


def _row(place: str, cells: list[str], needed: list[bool]) -> list[float]:
    width = len(needed)
    if len(cells) < width or any(cells[width:]):
        raise InputError(
            f"{place}: {len(cells)} columns where the first row has {width}"
            + "; is the file truncated?" * (len(cells) < width)
        )
    values = []
    for cell, is_needed in zip(cells, needed):
        if not (is_number := _is_number(cell)) and cell and is_needed:
            raise InputError(f"{place}: {cell[:40]!r} is not a number")
        values.append(float(cell) if is_number else np.nan)
    return values


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """Write a table with these `columns`, or those of its fullest row and then any others.

    Numbers keep every digit. Text that a spreadsheet would take for a formula is written after an apostrophe.
    """
    columns = columns or list(dict.fromkeys(chain(sorted(rows, key=len, reverse=True)[0], *rows)))
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_written, columns))
        writer.writerows([_as_written(row.get(name, "")) for name in columns] for row in rows)


def _as_written(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _is_number(cell) else cell
