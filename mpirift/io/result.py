"""Write and read a run's posterior.dat and summary.json."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mpirift.errors import InputError
from mpirift.numerics.arrays import Real, blocks
from mpirift.runtime.pool import Pool

#: Of summary.json and campaign.json.
RESULT_FORMAT = 1


@dataclass(frozen=True, eq=False)
class Result:
    """A finished run: the columns of its posterior.dat, and the content of its summary.json."""

    folder: Path
    posterior: dict[str, Real] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)

    def sample(self, row: int) -> dict[str, float]:
        """Return every parameter of one sample."""
        return {name: float(column[row]) for name, column in self.posterior.items()}


def load_result(folder: Path | str) -> Result:
    """Return the finished run in `folder`, or raise InputError."""
    summary, path = read_summary(Path(folder)), Path(folder) / "posterior.dat"
    try:
        with open(path, encoding="utf-8") as file:
            names, table = file.readline().removeprefix("#").split(), np.loadtxt(file, ndmin=2)
        if table.shape[1] != len(names):
            raise ValueError(f"its header names {len(names)} columns, and its rows have {table.shape[1]}")
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    return Result(Path(folder), dict(zip(names, table.T.copy(), strict=True)), summary)


def read_summary(folder: Path) -> dict[str, Any]:
    """Return the summary of the finished run in `folder`."""
    path = Path(folder) / "summary.json"
    try:
        summary = json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise InputError(f"{folder} holds no finished run: it has no summary.json") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if not (isinstance(summary, dict) and {"format_version", "best_fit"} <= summary.keys()):
        raise InputError(f"{path} is not the summary of an mpirift run")
    return summary


def _lines(row_format: str, value_nd: Real) -> bytes:
    return (row_format * len(value_nd) % tuple(value_nd.ravel().tolist())).encode()


def write_posterior(path: Path, posterior: dict[str, Real], pool: Pool) -> None:
    """Write a text table under one header line. Times keep a microsecond, and other columns ten digits."""
    row = " ".join("%.6f" if name.endswith("_time") or name == "log_likelihood" else "%.10g" for name in posterior)
    value_nd = np.column_stack(list(posterior.values()))
    with open(path, "wb") as file:
        file.write(f"# {' '.join(posterior)}\n".encode())
        file.writelines(pool.gather(_lines, row + "\n", [value_nd[rows] for rows in blocks(len(value_nd), size=1024)]))


def write_summary(path: Path, summary: dict[str, Any]) -> None:
    """Write the summary as JSON."""
    path.write_text(json.dumps(summary, indent=1) + "\n", encoding="utf-8")
