"""Whether the prior gives the posterior on the sky a feature too narrow for the grids to have met."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mpirift.diagnosis.warning import RunWarning
from mpirift.numerics.arrays import Real
from mpirift.parameters.prior import ANGLES, Prior
from mpirift.parameters.sky_regions import localised
from mpirift.sky.sky_priors import MapFile
from mpirift.sky.sphere import ecliptic_axes

#: The effective samples that the likelihood's shape needs.
_FEWEST = 100
#: On a sky of more than this area (deg^2), the distance and the angles follow the position closely.
_WIDE = 1.0


def thin_arcs(summary: Mapping[str, Any], prior: Prior) -> Iterator[RunWarning]:
    """Yield a warning if the distance or an angle is held fixed on a wide sky, of which that leaves only arcs."""
    held = [name for name in (*ANGLES, "luminosity_distance") if name in prior.fixed]
    if held and (summary.get("sky_area_90") or 0) > _WIDE:
        message = (
            f"With {held[0]} held fixed, the sky's posterior may be thin arcs whose faint ends the grids miss, and the "
            "evidence a little low. Fix the sky too, or check the result with a narrow gaussian and more samples."
        )
        yield RunWarning(kind="railing", key="[run] effective_samples", serious=False, message=message)


def unseen_peaks(posterior: Mapping[str, Real], prior: Prior) -> Iterator[RunWarning]:
    """Yield a warning if the map's small pixels should hold far more of the posterior than they do.

    The samples, each divided by the prior, give the likelihood on the sky. That is smooth over such pixels.
    """
    if not isinstance(prior.region, MapFile) or (found := localised(posterior)) is None:
        return
    weight_n, pixels = found.weight_n / np.exp(prior.ln_sky_density(found.direction_nx)), prior.region.pixels
    if _FEWEST * (weight_n @ weight_n) > weight_n.sum() ** 2:
        return
    likelihood = replace(found, weight_n=weight_n / weight_n.sum()).sky
    small_n = pixels.area_n < likelihood.area(0.5) / 30
    if not small_n.any():
        return
    ratio_n = weight_n.sum() * likelihood(pixels.centre_nx[small_n] @ ecliptic_axes().T)
    expected = (pixels.density_n * pixels.area_n)[small_n] @ ratio_n
    if expected > 0.1 + 1.5 * found.weight_n @ small_n[pixels.rows(found.direction_nx @ ecliptic_axes())]:
        message = (
            "The map of [prior] sky has a peak that is too narrow for the grids to have met, and that should hold much "
            "of the posterior. Give that peak as a cone, or as a map that is zero elsewhere."
        )
        yield RunWarning(kind="railing", key="[prior] sky", serious=True, message=message)
