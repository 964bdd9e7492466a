"""How the settings name a model's file and its modes. It is light to import, for the configuration's sake."""

import re
from collections.abc import Iterable
from pathlib import Path


def split_file(name: str, folder: Path) -> tuple[Path, str | None] | None:
    """Return the absolute path and the function of `FILE.py[:function]` or `FILE.h5`; None for any other name."""
    match = re.fullmatch(r"(.+\.(?:py|h5|hdf5|hdf))(?:\s*:\s*(\w+))?", name.strip(), re.IGNORECASE)
    return None if match is None else ((folder / Path(match[1]).expanduser()).resolve(), match[2])


def write_modes(modes: Iterable[tuple[int, int]]) -> str:
    """Return modes as the settings list them: `22, 21, 33`."""
    return ", ".join(f"{ell}{m}" for ell, m in modes)
