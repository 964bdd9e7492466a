"""What a campaign keeps of each injection, in its checkpoint and in its table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from mpirift.campaign.measures import measures_of
from mpirift.config import read_config
from mpirift.errors import InputError
from mpirift.io.result import Result, load_result
from mpirift.io.tables import write_rows
from mpirift.numerics.arrays import Real
from mpirift.parameters.cosmology import Cosmology
from mpirift.parameters.forms import SPIN_ANGLES
from mpirift.parameters.parameter import GROUPS, PRECESSION_COLUMNS, SOURCE_PARAMETERS, VIEW_SPINS
from mpirift.parameters.prior import Prior

#: Posterior samples whose quantiles are kept, to show how the truth's would be correlated.
_N_STAND_INS = 256
#: The reasons why a catalogue's row is only listed. Its `failure` begins with one.
TOO_QUIET, OUTSIDE = "too quiet", "outside the model"


def injection_folder(index: int) -> str:
    """Return the name of an injection's sub-folder."""
    return f"injection_{index:04d}"


def cause_of(error: Exception) -> str:
    """Return what a table says of the error that ended one of many runs."""
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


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
    #: The sky areas and the intervals, and how the merger lies to the data's end and gaps, if its summary has areas.
    measures: dict[str, float] = field(default_factory=dict)

    @property
    def has_result(self) -> bool:
        """Whether there is a posterior, converged or not."""
        return bool(self.quantiles)

    @property
    def status(self) -> str:
        """Whether it has converged or failed, or the reason why it is only listed."""
        reason = self.failure.partition(":")[0]
        return reason if reason in (TOO_QUIET, OUTSIDE) else "failed" if reason else "converged"

    @property
    def has_failed(self) -> bool:
        """Whether it should have a converged posterior, and has none."""
        return self.status == "failed"

    def truth_at_source(self, cosmology: Cosmology) -> dict[str, float]:
        """Return the redshift and the source-frame masses that follow from the truth."""
        if not self.truth:
            return {}
        z = float(cosmology.redshift(self.truth["luminosity_distance"]))
        return {"redshift": z} | {f"{name}_source": self.truth[name] / (1 + z) for name in GROUPS["masses"]}

    @classmethod
    def of(cls, index: int, result: Result) -> InjectionRecord:
        """Describe a finished run."""
        posterior, summary = result.posterior, result.summary
        truth, prior = summary["truth"], Prior.from_summary(summary["prior"])
        names, held = _tested_names(prior), set(prior.fixed)
        if {"chirp_mass", "mass_ratio"} <= held:
            held |= set(GROUPS["masses"])
        # What is fixed is read from the prior, since a poor run's samples may all be one point.
        free = [name for name in names if name not in held]
        n_samples = posterior[names[0]].size
        rows = np.random.default_rng(index).choice(n_samples, min(_N_STAND_INS, n_samples), replace=False)
        quantile_ps = np.array(
            [_quantiles(posterior[name], np.append(truth[name], posterior[name][rows])) for name in free]
        )
        listed = (*SOURCE_PARAMETERS, *prior.extra_names, *(name for name in PRECESSION_COLUMNS if name in truth))
        return cls(
            index,
            "; ".join(summary["faults"]),
            sum(summary["seconds"].values()),
            summary["ranks"],
            summary["snr"],
            summary["effective_samples"],
            len(summary["iterations"]),
            summary["likelihood_evaluations"],
            {name: truth[name] for name in dict.fromkeys(listed) if name not in VIEW_SPINS},
            dict(zip(free, quantile_ps[:, 0].tolist(), strict=True)),
            quantile_ps[:, 1:].T.astype(np.float32),
            measures_of(result) | _coverage(result) if "sky_area_90" in summary else {},
        )


def _tested_names(prior: Prior) -> list[str]:
    """Return the parameters of a P-P test. Spins that are free to tilt are tested in bilby's form."""
    names = [*SOURCE_PARAMETERS, *prior.extra_names]
    if len(prior.tilted_spins) < 2 or not prior.fixed.keys().isdisjoint(GROUPS["spins"]):
        return names
    return [name for name in names if name not in (*GROUPS["spins"], *VIEW_SPINS, "iota")] + list(SPIN_ANGLES)


def _coverage(result: Result) -> dict[str, float]:
    """Return the times (s) from the data's end to a later merger, and from the nearest gap to the merger."""
    try:
        data, merger = read_config(result.folder / "config.ini").data, result.summary["truth"]["lisa_time"]
    except InputError:
        return {}
    times = {"time_left": merger - data.span[1]} if data.span and merger > data.span[1] else {}
    distances = [max(gap[0] - merger, merger - gap[1], 0.0) for gap in data.gaps if isinstance(gap, tuple)]
    return times | ({"time_to_gap": min(distances)} if distances else {})


def _quantiles(sample_n: Real, value_s: Real) -> Real:
    """Return the share of samples below each value. Those that equal it count half."""
    sorted_n = np.sort(sample_n)
    return np.mean([np.searchsorted(sorted_n, value_s, side) for side in ("left", "right")], axis=0) / sorted_n.size


def with_measures(folder: Path, records: Mapping[int, InjectionRecord]) -> dict[int, InjectionRecord]:
    """Return the records, with any measures that a checkpoint lacks taken from the injections' folders."""
    filled = dict(records)
    for index, record in records.items():
        if record.has_result and not record.measures:
            with suppress(InputError):
                result = load_result(folder / injection_folder(index))
                filled[index] = replace(record, measures=InjectionRecord.of(index, result).measures)
    return filled


def write_table(
    path: Path,
    records: Sequence[InjectionRecord],
    warnings: Mapping[int, str],
    cosmology: Cosmology,
    carried: Sequence[Mapping[str, Any]] = (),
) -> None:
    """Write one row for each injection, failures included. Without any `warnings` there is no such column.

    A forecast's rows end with the cells that are `carried` from its catalogue.
    """
    scalars = [item.name for item in fields(InjectionRecord) if item.type in (int, float)]
    rows = [
        {
            **{name: getattr(record, name) for name in scalars},
            **record.truth,
            **{f"quantile_{name}": value for name, value in record.quantiles.items()},
            "failure": record.failure,
            **({"warnings": warnings.get(record.index, "")} if warnings else {}),
            **({"status": record.status} if carried else {}),
            **(record.truth_at_source(cosmology) if carried or record.measures else {}),
            **record.measures,
        }
        for record in records
    ]
    ours = {name for row in rows for name in row}
    for row, cells in zip(rows, carried):
        row |= {f"catalogue_{name}" if name.lower() in ours else name: cell for name, cell in cells.items() if name}
    write_rows(path, rows)
