"""The kinds of value that a key can take. Each parser turns text into a value, or raises ValueError with the cause."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from mpirift.constants import DAY, YEAR
from mpirift.numerics.arrays import Range
from mpirift.parameters.parameter import Parameter
from mpirift.spelling import lookup, suggestion

#: No mission time or length of data is greater. A double still resolves 4 microseconds there.
_MAX_YEARS = 1000

_SECONDS = {
    "s": 1.0,
    "min": 60.0,
    "h": 3600.0,
    "d": DAY,
    "day": DAY,
    "days": DAY,
    "yr": YEAR,
    "year": YEAR,
    "years": YEAR,
}


_RADIANS = {"rad": 1.0, "deg": math.pi / 180, "°": math.pi / 180, "arcmin": math.pi / 10800, "arcsec": math.pi / 648000}


def words(text: str) -> list[str]:
    """Split a list at commas or spaces. Brackets round it are allowed."""
    if not (items := text.strip("[]() ").replace(",", " ").split()):
        raise ValueError(f"the list {text!r} is empty")
    return items


def number(text: str) -> float:
    """A finite number."""
    try:
        value = float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        hint = " (write decimals with a point, and no thousands separator)" if re.search(r"\d,\d", text) else ""
        raise ValueError(f"expected one number, got {text!r}{hint}") from None
    if not math.isfinite(value):
        raise ValueError(f"expected a finite number, got {text!r}")
    return value


def radians(text: str) -> float:
    """An angle in radians, or with a unit: rad, deg, arcmin or arcsec."""
    if match := re.fullmatch(rf"(.*[\d.])\s*({'|'.join(_RADIANS)})", text.lower()):
        return number(match[1]) * _RADIANS[match[2]]
    return number(text)


def quantities(text: str) -> list[str]:
    """Split a list of numbers, each of which may have a unit."""
    return words(re.sub(r"(?<=[\d.])\s+(?=[a-zA-Z°])", "", text))


def between(low: float, high: float, unit: str = "", read: Callable[[str], float] = number) -> Callable[[str], float]:
    """A number from `low` to `high`."""

    def parse(text: str) -> float:
        if not low <= (value := read(text)) <= high:
            raise ValueError(f"must lie between {low:g} and {high:g}{unit and ' '}{unit}, got {text}")
        return value

    return parse


def whole(least: int) -> Callable[[str], int]:
    """A whole number, `least` or more. 2e4 is one."""

    def parse(text: str) -> int:
        if re.fullmatch(r"[1-9]\d{0,2}\.000", text):
            raise ValueError(f"{text!r} is ambiguous: write a whole number with no separator")
        value = int(text) if text.isdecimal() else number(text)
        if value != int(value) or value < least:
            raise ValueError(f"expected a whole number, {least} or more, got {text}")
        return int(value)

    return parse


def seconds(text: str) -> float:
    """A mission time in seconds, or with a unit: s, min, h, d or yr."""
    return _within_mission(_any_seconds(text), text)


def _within_mission(value: float, text: str) -> float:
    if abs(value) > _MAX_YEARS * YEAR:
        raise ValueError(f"must be at most {_MAX_YEARS} years, got {text}")
    return value


def _any_seconds(text: str) -> float:
    if match := re.fullmatch(rf"(.*[\d.])\s*({'|'.join(_SECONDS)})", text.lower()):
        return number(match[1]) * _SECONDS[match[2]]
    return number(text)


def duration(text: str) -> float:
    """A length of mission time, written as a `clock_duration`."""
    return _within_mission(clock_duration(text), text)


def clock_duration(text: str) -> float:
    """A time above zero, however long: in seconds, with a unit, or as HH:MM:SS or D-HH:MM:SS."""
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]?\d):([0-5]?\d)", text):
        value = sum(int(part or 0) * unit for part, unit in zip(match.groups(), (DAY, 3600, 60, 1), strict=True))
    elif ":" in text:
        raise ValueError(f"expected seconds, HH:MM:SS or D-HH:MM:SS, got {text!r}")
    else:
        value = _any_seconds(text)
    if value <= 0:
        raise ValueError(f"must be above zero, got {text}")
    return value


def span(parse_end: Callable[[str], float]) -> Callable[[str], Range]:
    """`low, high`, or one number for both."""

    def parse(text: str) -> Range:
        ends = quantities(text)
        if len(ends) not in (1, 2):
            raise ValueError(f"expected 'low, high', or one number to hold it fixed, got {text!r}")
        low, high = parse_end(ends[0]), parse_end(ends[-1])
        if low > high:
            raise ValueError(f"the lower bound comes first, got {text!r}")
        return low, high

    return parse


def choice(*options: str) -> Callable[[str], str]:
    """One of `options`, in any letter case."""

    def parse(text: str) -> str:
        if (option := lookup(text, options)) is None:
            raise ValueError(f"{text!r} is not one of {', '.join(options)}{suggestion(text, options)}")
        return option

    return parse


def choices(*options: str) -> Callable[[str], tuple[str, ...]]:
    """One or more of `options`. They come back in the order of `options`."""

    def parse(text: str) -> tuple[str, ...]:
        chosen = [choice(*options)(word) for word in words(text)]
        return tuple(option for option in options if option in chosen)

    return parse


def input_path(text: str, folder: Path) -> Path:
    """A file or folder to read. A relative one starts at the config's `folder`."""
    return folder / Path(text).expanduser()


def word_or_path(options: Sequence[str], kind: str) -> Callable[[str, Path], str | Path]:
    """Return a parser of one of some words, or else the path of a `kind` of file."""

    def parse(text: str, folder: Path) -> str | Path:
        if word := lookup(text, options):
            return word
        if not Path(text).suffix and not (folder / text).exists():
            raise ValueError(f"expected {', '.join(options)} or {kind}, got {text!r}{suggestion(text, options)}")
        return input_path(text, folder)

    return parse


def output_path(text: str) -> Path:
    """A file or folder to write. A relative one starts at the working folder."""
    return Path(text).expanduser().absolute()


def as_setting(value: object) -> str:
    """Return the text that parses back to `value`."""
    if isinstance(value, tuple | list):
        return ", ".join(map(as_setting, value))
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def parameter(declaration: Parameter) -> Callable[[str], float]:
    """A value of a parameter."""
    if declaration.unit == "s":
        return seconds
    read = radians if declaration.unit == "rad" else number
    return between(*(declaration.accepted or declaration.limits), declaration.hint, read)
