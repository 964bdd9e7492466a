"""Features of the sky at fixed masses and spins: its highest places, and its cusps.

With the (2,2) mode alone, the marginal likelihood has a cusp wherever the source would look face-on.
It falls as r^(-3/2) from a core about 1/SNR wide, and can hold
much of the weight far out in the tail of a sky mode. A grid would find it only by luck.
"""

from typing import NamedTuple

import numpy as np

from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.likelihood.profile_likelihood import Surface
from mpirift.lisa import frames
from mpirift.numerics.arrays import Complex, Integer, Real, blocks
from mpirift.runtime.pool import Pool


class Cusp(NamedTuple):
    """A cusp's LISA-frame position, the covariance of its core, and the best ln L there."""

    sky_d: Real
    covariance_dd: Real
    ln_likelihood: float


def even_sky(n_points: int) -> Real:
    """Return positions spread evenly over the sphere, on a Fibonacci spiral."""
    index = np.arange(n_points) + 0.5
    return np.column_stack([np.pi * (1 + np.sqrt(5)) * index % (2 * np.pi), np.arcsin(2 * index / n_points - 1)])


def highest_places(sky_nd: Real, height_n: Real, n_places: int, separation: float = 0.3) -> Real:
    """Return the highest positions that have no higher one within `separation` radians."""
    direction_nx = frames.direction(*sky_nd.T)
    overshadowed_nn = (direction_nx @ direction_nx.T > np.cos(separation)) & (height_n > height_n[:, None])
    order = np.argsort(-height_n)
    return sky_nd[order[~overshadowed_nn.any(axis=1)[order]][:n_places]]


def _heights(surface: Surface, task: tuple[Complex, Real, Integer]) -> Real:
    return surface.heights(*task)[:, marginal.LN_MARGINAL]


def scan(surface: Surface, pool: Pool, remainder_mf: Complex, sky_nd: Real, seed_n: Integer | None = None) -> Real:
    """Return the best ln L or, with seeds, ln L_marg at many positions, which the ranks share."""
    seed_n = np.full(len(sky_nd), marginal.MAXIMISE) if seed_n is None else seed_n
    tasks = [(remainder_mf, sky_nd[part], seed_n[part]) for part in blocks(len(sky_nd), size=32)]
    return np.concatenate(pool.gather(_heights, surface, tasks))


def _face_on_heights(surface: Surface, remainder_mf: Complex, sky_nd: Real, delay: float) -> Real:
    """Return the best ln L of the (2,2) mode seen face-on and face-off, shape (position, helicity)."""
    shift_f = np.exp(2j * np.pi * surface.sum.panels.f * delay)
    by_sky = (surface.sum.overlaps_of(remainder_mf, *sky) for sky in surface.ecliptic(sky_nd).tolist())
    return np.array(
        [abs(data_kf[:2] @ shift_f) ** 2 / (2 * template_kk.diagonal()[:2].real) for data_kf, template_kk in by_sky]
    )


def find_cusps(surface: Surface, pool: Pool, remainder_mf: Complex, delay: float) -> list[Cusp]:
    """Return the cusp nearest to the best face-on fit among positions all over the sky, and those of other octants."""
    sky_nd = even_sky(96)
    best_d = sky_nd[_face_on_heights(surface, remainder_mf, sky_nd, delay).max(axis=1).argmax()]
    images = frames.sky_images(*_find_cusp(surface, (remainder_mf, best_d, delay)).sky_d)
    return pool.gather(_find_cusp, surface, [(remainder_mf, sky_d, delay) for sky_d in images])


def _find_cusp(surface: Surface, task: tuple[Complex, Real, float]) -> Cusp:
    """Climb the face-on likelihood from a position, by Newton's method."""
    remainder_mf, sky_d, delay = task
    tiny, stencil_nd = 1e-3, np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1], [1, 1]])
    height_nk = _face_on_heights(surface, remainder_mf, sky_d + tiny * stencil_nd, delay)
    helicity = height_nk[0].argmax()
    for _ in range(20):
        here, east, west, north, south, corner = height_nk[:, helicity]
        mixed = east + north - here - corner
        values, axes = np.linalg.eigh(
            np.array([[2 * here - east - west, mixed], [mixed, 2 * here - north - south]]) / tiny**2
        )
        covariance_dd = axes / (abs(values) + 4) @ axes.T
        gradient_d = np.array([east - west, north - south]) / (2 * tiny)
        step_d = covariance_dd @ gradient_d
        if step_d @ gradient_d < 0.05:
            break
        trial_nd = sky_d + np.outer(min(1, 0.3 / abs(step_d).max()) * 0.4 ** np.arange(3), step_d)
        sky_d = trial_nd[_face_on_heights(surface, remainder_mf, trial_nd, delay)[:, helicity].argmax()]
        sky_d = np.array(frames.angles(frames.direction(*sky_d)))
        height_nk = _face_on_heights(surface, remainder_mf, sky_d + tiny * stencil_nd, delay)
    return Cusp(sky_d, covariance_dd, surface.heights(remainder_mf, sky_d[None])[0, marginal.LN_LIKELIHOOD])
