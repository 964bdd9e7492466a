"""Features of the sky at fixed masses and spins: its highest places, and its cusps.

With the (2,2) mode alone, the marginal likelihood has a cusp wherever the source would look face-on, which is
where one of the mode's two free helicities vanishes. It falls as r^(-3/2) from a core about 1/SNR wide, and can hold
much of the weight far out in the tail of a sky mode. A grid would find it only by luck.
"""

from typing import NamedTuple

import numpy as np

from mpirift.arrays import Complex, Real
from mpirift.inference.surface import Surface
from mpirift.likelihood import marginal
from mpirift.lisa import frames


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


def _helicity_ratios(surface: Surface, remainder_mf: Complex, sky_nd: Real, delay: float) -> Complex:
    """Return each of the (2,2) mode's two free helicities, in units of its error and relative to the other's phase."""
    shift_f = np.exp(2j * np.pi * surface.sum.panels.f * delay)
    by_sky = [surface.sum.nodes.overlaps(remainder_mf, *sky) for sky in surface.ecliptic(sky_nd).tolist()]
    covariance_nkk = np.linalg.pinv([overlaps.template_kk for overlaps in by_sky], rcond=1e-12, hermitian=True)
    amplitude_nk = np.einsum("nkl,nl->nk", covariance_nkk[:, :2], [overlaps.data_kf @ shift_f for overlaps in by_sky])
    error_nk = np.sqrt(np.einsum("nkk->nk", covariance_nkk[:, :2, :2]).real)
    # Both turn with the polarisation basis, which spins quickly near the ecliptic's poles.
    _, _, turn_n = frames.rotate_angles(surface.axes_xx.T, *sky_nd.T)
    amplitude_nk *= np.exp(-2j * turn_n[:, None] * [1, -1])
    return amplitude_nk / error_nk * np.exp(-1j * np.angle(amplitude_nk[:, ::-1]))


def find_cusp(surface: Surface, remainder_mf: Complex, sky_d: Real, delay: float) -> Cusp | None:
    """Follow the weaker helicity to its zero by Newton's method, starting from `sky_d`."""
    tiny, weaker = 1e-5, None
    for _ in range(25):
        ratio_nk = _helicity_ratios(surface, remainder_mf, sky_d + tiny * np.eye(3, 2, -1), delay)
        weaker = int(abs(ratio_nk[0]).argmin()) if weaker is None else weaker
        value_nd = np.column_stack([ratio_nk[:, weaker].real, ratio_nk[:, weaker].imag])
        jacobian_dd = (value_nd[1:] - value_nd[0]).T / tiny
        if not np.isfinite(jacobian_dd).all():
            return None
        covariance_dd = np.linalg.inv(jacobian_dd.T @ jacobian_dd + np.eye(2) * 4)
        step_d = -covariance_dd @ jacobian_dd.T @ value_nd[0]
        sky_d = np.array(frames.angles(frames.direction(*sky_d + step_d * min(1, 0.25 / abs(step_d).max()))))
        if np.hypot(*value_nd[0]) < 0.3:
            return Cusp(sky_d, covariance_dd, surface.heights(remainder_mf, sky_d[None])[0, marginal.LN_LIKELIHOOD])
    return None
