"""The tables that searches and campaigns write."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """Write a table with these `columns`, or those of its fullest row. Numbers keep every digit."""
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns or max(map(list, rows), key=len), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
