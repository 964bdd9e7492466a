"""Which parameters a report shows, and its table of their medians and intervals."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mpirift.errors import InputError
from mpirift.numerics.arrays import Real
from mpirift.parameters.intervals import Interval, shown_names, unwrapped
from mpirift.parameters.parameter import BINARY_PARAMETERS, GROUPS, SKY_PARAMETERS, declared, own_names
from mpirift.parameters.prior import Prior
from mpirift.report.page import Table
from mpirift.spelling import lookup, suggestion

COMBINED = ("chirp_mass", "mass_ratio", "chi_eff")
EXTRINSIC = ("luminosity_distance", "iota", *SKY_PARAMETERS, "phase", "psi", "lisa_time")
_DERIVED = ("ra", "dec", "coalescence_time", "redshift", "mass_1_source", "mass_2_source")


def intrinsic_names(*priors: Prior) -> list[str]:
    """Return the masses, spins and extra parameters for a corner plot. Tilts replace the aligned spins."""
    shown = [shown_names(prior) for prior in priors]
    is_tilted = all("chi_p" in names for names in shown)
    usual = GROUPS["masses"] if is_tilted else BINARY_PARAMETERS
    return list(dict.fromkeys((*usual, *(name for names in shown for name in names))))


def varying(names: Iterable[str], columns: Mapping[str, Real]) -> list[str]:
    """Return those of `names` that are among the columns, and are not held fixed."""
    # A fixed mass scatters in its tenth digit, since it is computed from others. A time or a model's own does not.
    rounding = {
        name: 2e-9 * (name not in own_names([name]) and not name.endswith("_time")) for name in names if name in columns
    }
    return [name for name, share in rounding.items() if np.ptp(columns[name]) > share * abs(columns[name]).max()]


def chosen_names(names: Sequence[str], posteriors: Sequence[Mapping[str, Real]]) -> list[str]:
    """Return the parameters that a user has named for a corner plot, or raise InputError."""
    free = list(dict.fromkeys(name for columns in posteriors for name in varying(columns, columns)))
    if names and not free:
        raise InputError("--corner: the run has too few samples for a corner plot")
    for name in names:
        if lookup(name, free) is None:
            is_held = any(lookup(name, columns) for columns in posteriors)
            hint = suggestion(name, free) or f"; choose among {', '.join(free)}"
            raise InputError(f"--corner: {name} is " + ("held fixed" if is_held else f"no parameter of the run{hint}"))
    return list(dict.fromkeys(str(lookup(name, free)) for name in names))


def interval_table(posterior: Mapping[str, Real], truth: Mapping[str, float] | None, prior: Prior) -> Table:
    """Return the medians and 90% intervals and, where it is known, the truth and the share of samples below it."""
    posterior, truth = (unwrapped(columns, posterior, prior) for columns in (posterior, truth or {}))
    header, rows = ["parameter", "unit", "median", "5%", "95%", *(("truth", "below truth") if truth else ())], []
    further = ("theta_jn", "phi_jl", "phi_12", "reference_frequency") if "chi_p" in shown_names(prior) else ()
    for name in (*BINARY_PARAMETERS, *shown_names(prior), *COMBINED, *EXTRINSIC, *further, *_DERIVED):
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
