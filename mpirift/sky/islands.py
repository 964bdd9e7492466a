"""The separate parts of a credible region on the sky."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from mpirift.numerics.arrays import Real
from mpirift.sky.sky_density import SkyDensity

#: The points between two patches at which the density is looked at.
_N_STEPS = 12


class Island(NamedTuple):
    """One part: the probability and the solid angle (sr) within it, and directions that fill it, the densest first."""

    probability: float
    area: float
    direction_nx: Real


def find_islands(sky: SkyDensity, probability: float) -> list[Island]:
    """Return the parts of the least region that holds this `probability`, the likeliest first.

    Two patches belong together if the density between their centres stays near the region's edge, or above it.
    """
    level, share_s = sky.level(probability), np.linspace(0, 1, _N_STEPS)[:, None, None, None]
    inside_k = sky(sky.centre_kx) >= min(level, sky(sky.centre_kx).max())
    centre_kx = sky.centre_kx[inside_k]
    path_skkx = share_s * centre_kx[:, None] + (1 - share_s) * centre_kx
    path_skkx /= np.linalg.norm(path_skkx, axis=-1, keepdims=True)
    lowest_kk = sky(path_skkx.reshape(-1, 3)).reshape(path_skkx.shape[:-1]).min(axis=0)
    # The points between nearly opposite centres would all crowd at the ends.
    is_linked_kk = (lowest_kk > 0.7 * level) & (centre_kx @ centre_kx.T > -0.5)
    n_islands, island_k = connected_components(is_linked_kk, directed=False)
    direction_nx, weight_n, density_n = (array[sky.nodes[2] >= level] for array in sky.nodes)
    island_n = island_k[sky.shares(direction_nx)[inside_k].argmax(axis=0)]
    islands = [
        Island(float(weight_n[own_n].sum()), float((weight_n / density_n)[own_n].sum()), direction_nx[own_n])
        for own_n in island_n == np.arange(n_islands)[:, None]
        if own_n.any()
    ]
    return sorted(islands, key=lambda island: -island.probability)
