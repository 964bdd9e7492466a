"""Rank galaxies as hosts of a run's source, by their positions and redshifts."""

from pathlib import Path
from typing import Any

import numpy as np

from mpirift.diagnosis.warning import in_brief
from mpirift.errors import InputError
from mpirift.io.host_tables import Galaxies, read_galaxies
from mpirift.io.result import Result, load_result
from mpirift.io.tables import write_rows
from mpirift.numerics.arrays import Real, blocks
from mpirift.parameters.distributions import is_open_ended
from mpirift.parameters.parameter import ICRS_PARAMETERS, SKY_PARAMETERS
from mpirift.parameters.prior import Prior
from mpirift.parameters.sky_regions import localised
from mpirift.runtime.status import WriteError
from mpirift.sky.localisation import Localisation
from mpirift.sky.radial_profile import RadialProfile
from mpirift.sky.sky_priors import MapFile
from mpirift.sky.sphere import direction, ecliptic_axes

#: The nodes of an integral over distance, in standard deviations.
_NODES = np.linspace(-5, 5, 41)
#: The least relative error of a galaxy's distance.
_EXACT = 1e-6
_N_PRINTED = 10


def rank_hosts(run: Path | str, table: Path | str, distance_scatter: float = 0.0) -> list[dict[str, Any]]:
    """Return a row for each galaxy of a `table`, the likeliest host first.

    `distance_scatter` is the relative scatter of the distance at a given redshift, as lensing causes.
    """
    return _ranked(load_result(run), Path(table), distance_scatter)


def _ranked(result: Result, table: Path, scatter: float) -> list[dict[str, Any]]:
    if not 0 <= scatter <= 0.2:
        raise InputError(f"the distance's scatter is a share of it, from 0 to 0.2; got {scatter}")
    prior = Prior.from_summary(result.summary["prior"])
    placed = (*SKY_PARAMETERS, *ICRS_PARAMETERS, "luminosity_distance", "redshift")
    # In the tails of such a prior the posterior is too poorly known to divide by it.
    is_peaked = isinstance(prior.region, MapFile) or any(
        is_open_ended(prior.ranges.get(name, (0, 0))) for name in placed
    )
    if is_peaked or not prior.fixed.keys().isdisjoint(placed):
        raise InputError(
            f"{result.folder}: its prior already places the source; rank hosts by a run that leaves the sky "
            "and the distance free"
        )
    if (found := localised(result.posterior)) is None:
        raise InputError(f"{result.folder}: has too few effective samples to place the source")
    galaxies = read_galaxies(table)
    direction_nx = direction(galaxies.ra_n, galaxies.dec_n) @ ecliptic_axes().T
    mean_n, deviation_n = found.distance_moments(direction_nx)
    ln_factor_n = _ln_sky_factor(found, prior, direction_nx)
    for rows in blocks(mean_n.size):
        ln_factor_n[rows] += _ln_distance_factor(prior, galaxies, rows, mean_n[rows], deviation_n[rows], scatter)
    with np.errstate(divide="ignore"):
        ln_odds_n = ln_factor_n + np.log(galaxies.weight_n)
    if not np.isfinite(ln_odds_n).any():
        raise InputError(f"{table}: every galaxy has no weight, or lies outside the run's prior")
    columns = {
        "probability": np.exp(ln_odds_n - np.logaddexp.reduce(ln_odds_n)),
        "log_bayes_factor": ln_factor_n,
        "searched_probability": found.sky.searched_probability(direction_nx),
        "source_redshift": prior.cosmology.redshift(mean_n),
        "source_redshift_error": prior.cosmology.redshift_slope(mean_n) * deviation_n,
    }
    own = [f"{name}_given" if name in ("row", *columns) else name for name in galaxies.names]
    return [
        {"row": n, **{name: float(column[n]) for name, column in columns.items()}, **dict(zip(own, galaxies.cells[n]))}
        for n in np.argsort(-ln_odds_n, kind="stable").tolist()
    ]


def _ln_sky_factor(found: Localisation, prior: Prior, direction_nx: Real) -> Real:
    """Return ln of the posterior over the prior, which is the Bayes factor of a position (Savage and Dickey)."""
    ln_prior_n = prior.ln_sky_density(direction_nx)
    return np.where(np.isfinite(ln_prior_n), np.log(found.sky(direction_nx)) - ln_prior_n, -np.inf)


def _ln_distance_factor(
    prior: Prior, galaxies: Galaxies, rows: slice, mean_n: Real, deviation_n: Real, scatter: float
) -> Real:
    """Return the same for the distance along each line of sight, averaged over the galaxy's Gaussian in redshift."""
    cosmology, is_known_n = prior.cosmology, np.isfinite(galaxies.redshift_n[rows])
    redshift_n = np.where(is_known_n, galaxies.redshift_n[rows], 1.0)
    distance_n = cosmology.luminosity_distance(redshift_n)
    slope_n = cosmology.redshift_slope(distance_n)
    error_n = np.hypot(galaxies.redshift_error_n[rows], max(scatter, _EXACT) * distance_n * slope_n)
    # The nodes (axis s) span the narrower of the two distributions.
    step_n = np.minimum(error_n / slope_n, deviation_n)
    distance_sn = np.where(step_n < deviation_n, distance_n, mean_n) + np.outer(_NODES, step_n)
    ln_prior_sn = prior.ln_density("luminosity_distance", distance_sn)
    distance_sn = np.maximum(distance_sn, prior.bounds["luminosity_distance"][0])
    ln_galaxy_sn = -0.5 * ((cosmology.redshift(distance_sn) - redshift_n) / error_n) ** 2
    ln_galaxy_sn += np.log(cosmology.redshift_slope(distance_sn) / (np.sqrt(2 * np.pi) * error_n))
    ln_sn = RadialProfile.with_moments(mean_n, deviation_n).ln_density(distance_sn) + ln_galaxy_sn - ln_prior_sn
    ln_n = np.logaddexp.reduce(np.where(np.isfinite(ln_prior_sn), ln_sn, -np.inf)) + np.log(step_n * np.diff(_NODES)[0])
    return np.where(is_known_n, ln_n, 0.0)


def write_hosts(run: Path, table: Path, output: Path | None, distance_scatter: float) -> str:
    """Write the ranking, by default as hosts.csv in the run's folder, and return its head as text."""
    result, output = load_result(run), output or run / "hosts.csv"
    if output.resolve() == table.resolve():
        raise InputError(f"{table}: would be overwritten by the ranking; name another output")
    rows = _ranked(result, table, distance_scatter)
    try:
        write_rows(output, rows)
    except OSError as error:
        raise WriteError(f"cannot write {output}: {error.strerror}") from error
    lines = [f"{'row':>8}{'probability':>13}{'ln B':>10}{'searched':>10}  galaxy"]
    for row in rows[:_N_PRINTED]:
        number, probability, ln_factor, searched, _, _, *cells = row.values()
        described = "".join(filter(str.isprintable, "  ".join(cells)))[:70]
        lines.append(f"{number:8}{probability:13.4f}{ln_factor:10.1f}{searched:10.1%}  {described}")
    lines.append(f"\nThe probabilities assume that the host is one of the {len(rows)} galaxies.")
    if max(row["log_bayes_factor"] for row in rows) < 0:
        lines.append("None fits better than a place drawn from the prior, so most likely it is not.")
    if serious := [warning for warning in result.summary.get("warnings", []) if warning["serious"]]:
        lines.append(f"DO NOT TRUST this ranking. The run has these warnings: {in_brief(serious)}")
    return "\n".join([*lines, f"Wrote {output}"])
