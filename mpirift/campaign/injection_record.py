"""What a campaign keeps of each injection, in its checkpoint and in its table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np

from mpirift.io.result import Result
from mpirift.io.tables import write_rows
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import GROUPS, SOURCE_PARAMETERS
from mpirift.parameters.prior import Prior

#: Posterior samples whose quantiles are kept, to show how the truth's would be correlated.
_N_STAND_INS = 256


def injection_folder(index: int) -> str:
    """Return the name of an injection's sub-folder."""
    return f"injection_{index:04d}"


@dataclass(frozen=True, eq=False)
class InjectionRecord:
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

    @property
    def has_result(self) -> bool:
        """Whether there is a posterior, converged or not."""
        return bool(self.truth)

    @classmethod
    def of(cls, index: int, result: Result) -> "InjectionRecord":
        """Describe a finished run."""
        posterior, summary = result.posterior, result.summary
        truth, prior = summary["truth"], Prior.from_summary(summary["prior"])
        names, held = (*SOURCE_PARAMETERS, *prior.extra_names), set(prior.fixed)
        if {"chirp_mass", "mass_ratio"} <= held:
            held |= set(GROUPS["masses"])
        # What is fixed is read from the prior, since a poor run's samples may all be one point.
        free = [name for name in names if name not in held]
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
    """Return the share of samples below each value. Those that equal it count half."""
    sorted_n = np.sort(sample_n)
    return np.mean([np.searchsorted(sorted_n, value_s, side) for side in ("left", "right")], axis=0) / sorted_n.size


def write_table(path: Path, records: Sequence[InjectionRecord], warnings: Mapping[int, str]) -> None:
    """Write one row for each injection, failures included. Without any `warnings` there is no such column."""
    scalars = [item.name for item in fields(InjectionRecord) if item.type in (int, float)]
    rows = [
        {
            **{name: getattr(record, name) for name in scalars},
            **record.truth,
            **{f"quantile_{name}": value for name, value in record.quantiles.items()},
            "failure": record.failure,
            **({"warnings": warnings.get(record.index, "")} if warnings else {}),
        }
        for record in records
    ]
    write_rows(path, rows)
