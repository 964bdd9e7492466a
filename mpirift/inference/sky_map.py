"""The first fit of the sky, at the best masses and spins, where a position costs no waveform.

The likelihood's peaks are a poor guide to it: the distance prior often favours other parts of a sky mode.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mpirift.inference.peaks import NEGLIGIBLE
from mpirift.inference.sky import Cusp, even_sky, find_cusps, scan
from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.likelihood.profile_likelihood import SKY, Surface
from mpirift.lisa import frames
from mpirift.numerics.arrays import Complex, Real
from mpirift.runtime.pool import Pool
from mpirift.sampling.mixture import Mixture
from mpirift.sampling.optimiser import Peak
from mpirift.sampling.weights import effective_size, normalised, softening

MAX_COMPONENTS = 32
_N_POINTS, _PUFF = 768, 0.3


class _Handicap:
    """Another sky mode may prefer other masses. This is how much lower each lies at the best peak's."""

    def __init__(self, surface: Surface, peaks: Sequence[Peak], remainder_mf: Complex) -> None:
        sky_kd = np.array([peak.point_d[SKY] for peak in peaks])
        self._direction_kx = frames.direction(*sky_kd.T)
        self._loss_k = [peak.height for peak in peaks] - surface.heights(remainder_mf, sky_kd)[
            :, marginal.LN_LIKELIHOOD
        ]

    def __call__(self, sky_nd: Real) -> Real:
        nearness_nk = frames.direction(sky_nd[..., 0], sky_nd[..., 1]) @ self._direction_kx.T
        return np.where(nearness_nk.max(axis=-1) > np.cos(0.7), self._loss_k[nearness_nk.argmax(axis=-1)], 0.0)


def _weighty(cusps: Sequence[Cusp], best: Peak, handicap: _Handicap) -> list[Cusp]:
    """Return the cusps that may hold weight, each once."""
    found = list[Cusp]()
    for cusp in cusps:
        cusp = cusp._replace(ln_likelihood=cusp.ln_likelihood + float(handicap(cusp.sky_d)))
        core = np.linalg.det(cusp.covariance_dd) ** 0.25
        repeated = any(np.allclose(cusp.sky_d, other.sky_d, atol=core) for other in found)
        if not repeated and cusp.ln_likelihood > best.height - NEGLIGIBLE:
            found.append(cusp)
    return found


def _from_features(peaks: Sequence[Peak], cusps: Sequence[Cusp]) -> Mixture:
    """Return a component on each peak, a ladder of ever wider ones on each cusp, and one over the whole sky."""
    top = max(peak.height for peak in peaks)
    rows = [(0.02, np.array([np.pi, 0.0]), np.diag([2.5, 0.7]) ** 2, 0.003, True)]
    for peak in peaks:
        rows.append(
            (
                np.exp((peak.height - top) / 4),
                peak.centre_d[SKY],
                peak.covariance_dd[SKY, SKY],
                0.004 * min(np.exp((peak.height - top + 8) / 4), 1),
                False,
            )
        )
    for cusp in cusps:
        height, core = min(cusp.ln_likelihood - top, 0), np.linalg.det(cusp.covariance_dd) ** 0.25
        floor = 0.0015 * min(np.exp((height + 10) / 4), 1)
        scales = 1.3 * 3.0 ** np.arange(np.clip(np.log(0.1 / core) / np.log(3), 1, 6))
        rows += [
            (0.15 * np.exp(height / 4), cusp.sky_d, cusp.covariance_dd * scale**2, floor, True) for scale in scales
        ]
        rows.append((0.5 * np.exp(height / 4), cusp.sky_d, np.eye(2) * 0.2**2, floor, False))
    weight_k, mean_kd, covariance_kdd, floor_k, anchored_k = map(np.array, zip(*rows, strict=True))
    return Mixture(
        weight_k / weight_k.sum(), mean_kd, covariance_kdd, np.array([2 * np.pi, np.inf]), floor_k, anchored_k
    )


def map_sky(
    surface: Surface, pool: Pool, peaks: Sequence[Peak], remainder_mf: Complex, rng: np.random.Generator
) -> Mixture:
    """Return a mixture in LISA-frame longitude and latitude. `remainder_mf` is the first peak's waveform."""

    def ln_posterior(sky_nd: Real) -> Real:
        seed_n = rng.integers(2**32, size=len(sky_nd))
        return scan(surface, pool, remainder_mf, sky_nd, seed_n) + handicap(sky_nd) + surface.ln_sky_prior(sky_nd)

    handicap = _Handicap(surface, peaks, remainder_mf)
    cusps = find_cusps(surface, pool, remainder_mf, peaks[0].fit_d[marginal.DELAY])
    mixture = _from_features(peaks, _weighty(cusps, peaks[0], handicap))
    for _ in range(4):
        sky_nd, valid_n = mixture.draw(_N_POINTS, _PUFF, rng)
        sky_nd = sky_nd[valid_n & (abs(sky_nd[:, 1]) < np.pi / 2)]
        ln_weight_n = ln_posterior(sky_nd) - mixture.ln_density(sky_nd, _PUFF)
        if effective_size(normalised(ln_weight_n)) > 0.5 * _N_POINTS:
            break
        mixture = mixture.fitted(sky_nd, normalised(softening(ln_weight_n, 100) * ln_weight_n), MAX_COMPONENTS)
    # Where much of the sky holds a little weight, more of the draws must cover all of it.
    even_nd, floor_k = even_sky(128), mixture.floor_k.copy()
    ln_excess_n = ln_posterior(even_nd) - np.log(np.cos(even_nd[:, 1]) / (4 * np.pi)) - np.logaddexp.reduce(ln_weight_n)
    floor_k[0] += 0.15 * np.mean(ln_excess_n + np.log(_N_POINTS) > np.log(2e-3))
    return replace(mixture, floor_k=floor_k)
