"""Which parameters a report shows, and its table of their medians and intervals."""

from collections.abc import Iterable, Mapping

import numpy as np

from mpirift.numerics.arrays import Real
from mpirift.parameters.intervals import Interval, unwrapped
from mpirift.parameters.parameter import BINARY_PARAMETERS, PARAMETERS, SKY_PARAMETERS, declared
from mpirift.parameters.prior import Prior
from mpirift.report.page import Table

COMBINED = ("chirp_mass", "mass_ratio", "chi_eff")
EXTRINSIC = ("luminosity_distance", "iota", *SKY_PARAMETERS, "phase", "psi", "lisa_time")
_DERIVED = ("coalescence_time", "redshift", "mass_1_source", "mass_2_source")


def varying(names: Iterable[str], columns: Mapping[str, Real]) -> list[str]:
    """Return those of `names` that are among the columns, and are not held fixed."""
    # A fixed mass scatters in its tenth digit, since it is computed from others. A time or a model's own does not.
    rounding = {name: 2e-9 * (name in PARAMETERS and not name.endswith("_time")) for name in names if name in columns}
    return [name for name, share in rounding.items() if np.ptp(columns[name]) > share * abs(columns[name]).max()]


def interval_table(posterior: Mapping[str, Real], truth: Mapping[str, float] | None, prior: Prior) -> Table:
    """Return the medians and 90% intervals and, where it is known, the truth and the share of samples below it."""
    posterior, truth = (unwrapped(columns, posterior, prior) for columns in (posterior, truth or {}))
    header, rows = ["parameter", "unit", "median", "5%", "95%", *(("truth", "below truth") if truth else ())], []
    for name in (*BINARY_PARAMETERS, *prior.extra_names, *COMBINED, *EXTRINSIC, *_DERIVED):
        if name not in posterior:
            continue
        is_free = bool(varying([name], posterior))
        interval = Interval.of(posterior[name])
        if not is_free:
            interval = Interval(*[interval.median] * 3)
        row = [
            name,
            declared(name).unit,
            *(map(interval.text, interval) if is_free else (interval.text(interval.median), "fixed", "fixed")),
        ]
        if name in truth:
            row += [interval.text(truth[name]), f"{np.mean(posterior[name] < truth[name]):.1%}" if is_free else ""]
        rows.append(row + [""] * (len(header) - len(row)))
    return Table(header, rows, 2)
