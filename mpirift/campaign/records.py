"""What a campaign keeps of each injection, in its checkpoint and in its table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from mpirift.arrays import Real
from mpirift.csv_table import write_rows
from mpirift.parameters import SOURCE_PARAMETERS
from mpirift.runtime.checkpoint import Tree

#: Posterior samples whose quantiles are kept, to show how the truth's would be correlated.
_N_STAND_INS = 256


def folder_name(index: int) -> str:
    """Return the name of an injection's sub-folder."""
    return f"injection_{index:04d}"


@dataclass(frozen=True, eq=False)
class Record:
    """One injection's outcome. `failure` says why it has no converged posterior, and is empty if it has one."""

    index: int
    failure: str
    #: The wall time, and the ranks that shared it.
    seconds: float
    ranks: int
    snr: float = float("nan")
    effective_samples: float = 0.0
    iterations: int = 0
    likelihood_evaluations: int = 0
    truth: dict[str, float] = field(default_factory=dict)
    #: The share of the posterior below the truth, for each parameter that is not held fixed.
    quantiles: dict[str, float] = field(default_factory=dict)
    #: The same for some posterior samples (axis s) in place of the truth.
    stand_in_sp: Real = field(default_factory=lambda: np.zeros((0, 0)))

    @classmethod
    def of(cls, index: int, folder: Path, summary: Mapping[str, Any]) -> "Record":
        """Describe the finished run in `folder`."""
        with open(folder / "posterior.dat", encoding="utf-8") as file:
            posterior = dict(zip(file.readline().split()[1:], np.loadtxt(file, ndmin=2).T, strict=True))
        truth, names = summary["truth"], (*SOURCE_PARAMETERS, *summary["prior"]["extra"])
        free = [name for name in names if np.ptp(posterior[name]) > 0]
        n_samples = posterior[names[0]].size
        rows = np.random.default_rng(index).choice(n_samples, min(_N_STAND_INS, n_samples), replace=False)
        quantile_ps = np.array(
            [_quantiles(posterior[name], np.append(truth[name], posterior[name][rows])) for name in free]
        )
        return cls(
            index,
            "; ".join(summary["faults"]),
            sum(summary["seconds"].values()),
            summary["ranks"],
            summary["snr"],
            summary["effective_samples"],
            len(summary["iterations"]),
            summary["likelihood_evaluations"],
            {name: truth[name] for name in names},
            dict(zip(free, quantile_ps[:, 0].tolist(), strict=True)),
            quantile_ps[:, 1:].T.astype(np.float32),
        )


def _quantiles(sample_n: Real, value_s: Real) -> Real:
    sorted_n = np.sort(sample_n)
    return (np.searchsorted(sorted_n, value_s, "left") + np.searchsorted(sorted_n, value_s, "right")) / (
        2 * sorted_n.size
    )


def to_tree(records: Mapping[int, Record]) -> Tree:
    """Return a campaign's state."""
    return {"injections": {str(index): vars(records[index]) for index in sorted(records)}}


def from_tree(tree: Tree) -> dict[int, Record]:
    """Invert `to_tree`."""
    return {int(index): Record(**values) for index, values in tree["injections"].items()}


def write_table(path: Path, records: Sequence[Record]) -> None:
    """Write one row for each injection, failures included."""
    scalars = [item.name for item in fields(Record) if item.type in (int, float)]
    rows = [
        {
            **{name: getattr(record, name) for name in scalars},
            **record.truth,
            **{f"quantile_{name}": value for name, value in record.quantiles.items()},
            "failure": record.failure,
        }
        for record in records
    ]
    write_rows(path, rows)
