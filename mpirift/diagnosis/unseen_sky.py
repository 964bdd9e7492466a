"""Whether a map that is the sky's prior has a peak too narrow for the grids to have met."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from mpirift.diagnosis.warning import RunWarning
from mpirift.numerics.arrays import Real
from mpirift.parameters.prior import Prior
from mpirift.parameters.sky_regions import localised
from mpirift.sky.sky_priors import MapFile
from mpirift.sky.sphere import ecliptic_axes

#: The effective samples that the likelihood's shape needs.
_FEWEST = 100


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
