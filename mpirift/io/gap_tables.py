"""Tables of the times at which gaps in the data begin and end."""

import re
from pathlib import Path

import numpy as np

from mpirift.errors import InputError
from mpirift.io.tables import read_table
from mpirift.numerics.arrays import Range

_COLUMNS = {
    role: rf"(?:(?:gap|t|time)[ _]?)?(?:{words})(?:[ _]?time)?"
    for role, words in (("start", "start|begin|from"), ("end", "end|stop|to"), ("duration", "duration|length"))
}
_KNOWN = re.compile("|".join(_COLUMNS.values()), re.IGNORECASE)


def read_gaps(path: Path) -> list[Range]:
    """Return a table's gaps, in seconds. Its header names `start`, and `end` or `duration`, or it has no header."""
    table = read_table(path, _KNOWN)
    if not table.header and table.values.shape[1] == 2:
        start_n, end_n = table.values.T
    else:
        named = [
            (role, column_n)
            for name, column_n in zip(table.names or (), table.values.T)
            for role, pattern in _COLUMNS.items()
            if re.fullmatch(pattern, name, re.IGNORECASE)
        ]
        columns = dict(named)
        if "start" not in columns or not 1 < len(columns) == len(named):
            raise InputError(f"{path}: {table.description}; it needs one column start, and one end or duration")
        start_n = columns["start"]
        end_n = columns["end"] if "end" in columns else start_n + columns["duration"]
    if (bad := np.flatnonzero(~(np.isfinite(start_n) & np.isfinite(end_n) & (start_n < end_n)))).size:
        raise InputError(
            f"{path}, row {bad[0]}: a gap needs a start and a later end, got {start_n[bad[0]]:.10g} and "
            f"{end_n[bad[0]]:.10g}; rows count from 0, and a column of lengths needs the header duration"
        )
    return list(zip(start_n.tolist(), end_n.tolist(), strict=True))
