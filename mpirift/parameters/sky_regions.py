"""The sizes of a posterior's credible regions, on the sky and in space."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import SKY_PARAMETERS
from mpirift.parameters.prior import Prior
from mpirift.sky.localisation import Localisation
from mpirift.sky.sphere import SQUARE_DEGREE

#: Keys of summary.json: two areas (deg^2) and a volume (Mpc^3).
REGIONS = ("sky_area_50", "sky_area_90", "comoving_volume_90")
#: The effective samples that a region needs.
_FEWEST = 30


def localised(posterior: Mapping[str, Real]) -> Localisation | None:
    """Return the localisation in the ecliptic frame, or None if the sky is fixed or the samples are too few."""
    longitude_n, latitude_n = (posterior[name] for name in SKY_PARAMETERS)
    found = Localisation.of(longitude_n, latitude_n, posterior["luminosity_distance"])
    return found if _FEWEST * found.weight_n @ found.weight_n <= 1 else None


def region_sizes(found: Localisation | None, prior: Prior) -> dict[str, float | None]:
    """Return the `REGIONS`. They are zero for a fixed sky, and None where samples are too few."""
    if found is None:
        return dict.fromkeys(REGIONS, 0.0 if prior.fixed_sky else None)
    areas = (found.sky.area(probability) / SQUARE_DEGREE for probability in (0.5, 0.9))
    return dict(zip(REGIONS, (*areas, found.volume(0.9, prior.cosmology.comoving_volume_density)), strict=True))


def rounded_size(size: float | None) -> str:
    """Return an area or a volume to the two figures that it is good for."""
    if size is None:
        return "unknown"
    if size == 0 or 1e-4 <= size < 1e5:
        return np.format_float_positional(size, 2, fractional=False, trim="-")
    return f"{size:.1e}".replace("e+0", "e").replace("e+", "e")


def regions_text(sizes: Mapping[str, Any]) -> str:
    """Return a sentence on the `REGIONS`, or nothing if they are zero or unknown."""
    if not sizes.get("sky_area_90"):
        return ""
    inner, outer, volume = (rounded_size(sizes[name]) for name in REGIONS)
    in_space = f"; 90% comoving volume {volume} Mpc^3" * bool(sizes["comoving_volume_90"])
    return f"Sky area {inner} deg^2 (50%), {outer} deg^2 (90%){in_space}"
