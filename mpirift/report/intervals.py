"""Medians and intervals of posteriors."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mpirift.numerics.arrays import Real
from mpirift.parameters.binary import BINARY_PARAMETERS, SKY_PARAMETERS
from mpirift.parameters.intervals import unwrapped
from mpirift.report.page import Table
from mpirift.report.style import quantity

COMBINED = ("chirp_mass", "mass_ratio", "chi_eff")
EXTRINSIC = ("luminosity_distance", "iota", *SKY_PARAMETERS, "phase", "psi", "lisa_time")
_DERIVED = ("coalescence_time", "redshift", "mass_1_source", "mass_2_source")


def varying(names: Iterable[str], columns: Mapping[str, Real]) -> list[str]:
    """Return those of `names` that are among the columns, and are not held fixed."""
    # Rounding moves the tenth digit of a fixed parameter. A free time may vary by less than that.
    rounding = {name: 0.0 if name.endswith("_time") else 2e-9 for name in names if name in columns}
    return [name for name, share in rounding.items() if np.ptp(columns[name]) > share * abs(columns[name]).max()]


def interval_table(posterior: Mapping[str, Real], truth: Mapping[str, float] | None, prior: Mapping[str, Any]) -> Table:
    """Return the medians and 90% intervals and, where it is known, the truth and the share of samples below it."""
    posterior, truth = (unwrapped(columns, posterior, prior) for columns in (posterior, truth or {}))
    header, rows = ["parameter", "unit", "median", "5%", "95%", *(("truth", "below truth") if truth else ())], []
    for name in (*BINARY_PARAMETERS, *prior["extra"], *COMBINED, *EXTRINSIC, *_DERIVED):
        if name not in posterior:
            continue
        is_free = bool(varying([name], posterior))
        median, low, high = np.quantile(posterior[name], [0.5, 0.05, 0.95])
        form = f"z.{np.clip(2 - np.floor(np.log10(high - low)), 0, 9):.0f}f" if is_free and high > low else "z.9g"
        row = [name, quantity(name).plain_unit, format(median, form)]
        row += [format(low, form), format(high, form)] if is_free else ["fixed", "fixed"]
        if name in truth:
            row += [format(truth[name], form), f"{np.mean(posterior[name] < truth[name]):.1%}" if is_free else ""]
        rows.append(row + [""] * (len(header) - len(row)))
    return Table(header, rows, 2)
