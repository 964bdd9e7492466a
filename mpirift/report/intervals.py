"""Medians and intervals of posteriors."""

from collections.abc import Iterable, Mapping

import numpy as np

from mpirift.arrays import Real
from mpirift.report.page import Table
from mpirift.report.style import quantity

INTRINSIC = ("mass_1", "mass_2", "spin_1z", "spin_2z")
COMBINED = ("chirp_mass", "mass_ratio", "chi_eff")
SKY = ("ecliptic_longitude", "ecliptic_latitude")
EXTRINSIC = ("luminosity_distance", "iota", *SKY, "phase", "psi", "lisa_time")
_DERIVED = ("coalescence_time", "redshift", "mass_1_source", "mass_2_source")


def listed(extra_names: Iterable[str]) -> list[str]:
    """Return the parameters that tables list."""
    return [*INTRINSIC, *extra_names, *COMBINED, *EXTRINSIC, *_DERIVED]


def varying(names: Iterable[str], columns: Mapping[str, Real]) -> list[str]:
    """Return those of `names` that are among the columns, and are not held fixed."""
    return [
        name
        for name in names
        if name in columns and np.ptp(columns[name]) > 2e-9 * abs(columns[name]).max() * (not name.endswith("_time"))
    ]


def unwrapped(name: str, values: Real, guide: Real) -> Real:
    """Return an angle on the branch about the samples of `guide`, if those form one cluster. Leave all else alone."""
    if not quantity(name).periodic:
        return values
    period = quantity(name).limits[1]
    mean = np.exp(2j * np.pi * guide / period).mean()
    if abs(mean) < 0.9:
        return values
    centre = np.angle(mean) % (2 * np.pi) * period / (2 * np.pi)
    return values - period * np.round((values - centre) / period)


def interval_table(posterior: Mapping[str, Real], names: Iterable[str], truth: Mapping[str, float] | None) -> Table:
    """Return the medians and 90% intervals and, where it is known, the truth and the share of samples below it."""
    rows = []
    for name in filter(posterior.__contains__, names):
        values, is_free = unwrapped(name, posterior[name], posterior[name]), bool(varying([name], posterior))
        median, low, high = np.quantile(values, [0.5, 0.05, 0.95])
        form = f"z.{np.clip(2 - np.floor(np.log10(high - low)), 0, 9):.0f}f" if is_free and high > low else "z.9g"
        row = [
            name,
            quantity(name).plain_unit,
            format(median, form),
            *((format(low, form), format(high, form)) if is_free else ("fixed", "fixed")),
        ]
        if truth is not None and name in truth:
            true = float(unwrapped(name, np.array(truth[name]), posterior[name]))
            row += [format(true, form), f"{np.mean(values < true):.1%}" if is_free else ""]
        rows.append(row + [""] * (7 - len(row)) * (truth is not None))
    return Table(["parameter", "unit", "median", "5%", "95%", *(("truth", "below truth") if truth else ())], rows, 2)
