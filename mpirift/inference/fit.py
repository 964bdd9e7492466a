"""The fit to the evaluated marginal likelihoods: a normalised density, from which the next grid is drawn.

It is a mixture on the sky, times a mixture in straightened masses and spins given the sky. Skies are LISA-frame
(longitude, latitude), and have no coordinates when the prior fixes them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpirift.arrays import Real
from mpirift.inference.climb import Peak
from mpirift.inference.mixture import Mixture
from mpirift.inference.sky import Cusp
from mpirift.inference.straightening import Straightening
from mpirift.inference.surface import INTRINSIC, SKY
from mpirift.inference.weights import normalised, softening, thinned
from mpirift.prior import Prior

_MAX_SKY_COMPONENTS, _MAX_INTRINSIC_COMPONENTS = 32, 8
#: No more points than this enter one fit.
_MAX_POINTS = 8000


class Draws(NamedTuple):
    """Points inside the prior, each with several skies (axis s).

    Summing a function over both axes, times exp(-ln_density_ns), estimates its integral over the free coordinates.
    """

    intrinsic_nd: Real
    sky_nsd: Real
    ln_density_ns: Real


@dataclass(frozen=True, eq=False)
class Fit:
    """The two mixtures, and the map between them."""

    sky: Mixture
    straightening: Straightening
    intrinsic: Mixture

    @classmethod
    def from_peaks(cls, prior: Prior, peaks: Sequence[Peak], cusps: Sequence[Cusp], rng: np.random.Generator) -> "Fit":
        """Return the first fit, from the Fisher matrices of the peaks."""
        height_k = np.array([peak.ln_likelihood + peak.gain for peak in peaks])
        share_k = normalised(height_k / 4)
        n_sky = 0 if prior.fixed_sky else 2
        free_d = np.append(prior.free_d, [n_sky > 0] * 2)
        points, weights = [], []
        for peak, share in zip(peaks, share_k, strict=True):
            point_nd = np.tile(peak.centre_d, (1000, 1))
            root_dd = np.linalg.cholesky(peak.covariance_dd[np.ix_(free_d, free_d)])
            point_nd[:, free_d] += rng.standard_normal((len(point_nd), len(root_dd))) @ root_dd.T
            points.append(point_nd[prior.contains(point_nd[:, INTRINSIC])])
            weights.append(np.full(len(points[-1]), share / max(len(points[-1]), 1)))
        point_nd, weight_n = np.vstack(points), np.concatenate(weights)
        sky = _first_sky(peaks, share_k, cusps) if n_sky else Mixture.gaussian(point_nd[:, :0], weight_n)
        return cls._about(sky, peaks[0].centre_d[SKY], point_nd[:, INTRINSIC][:, prior.free_d],
                          point_nd[:, SKY][:, :n_sky], weight_n, weight_n, max_degree=1)

    @classmethod
    def _about(cls, sky: Mixture, best_sky_d: Real, point_nd: Real, sky_nd: Real, weight_n: Real, wide_weight_n: Real,
               max_degree: int) -> "Fit":
        straightening = Straightening.fitted(point_nd, sky_nd, wide_weight_n, best_sky_d, max_degree)
        round_nd = straightening.straighten(point_nd, sky_nd)
        intrinsic = Mixture.gaussian(round_nd, weight_n).fitted(round_nd, weight_n, _MAX_INTRINSIC_COMPONENTS)
        return cls(sky, straightening, intrinsic)

    def refitted(self, prior: Prior, intrinsic_nd: Real, sky_nsd: Real, ln_weight_ns: Real,
                 rng: np.random.Generator) -> "Fit":
        """Return the fit to weighted points. Weights too uneven to fit are softened, and the fit goes part way."""
        n_points, n_skies = ln_weight_ns.shape
        ln_weight_n = np.logaddexp.reduce(ln_weight_ns, axis=1)
        power = softening(ln_weight_n, max(100, 0.03 * n_points))
        weight_n = normalised(power * ln_weight_n)
        within_ns = np.exp(power * (ln_weight_ns - np.where(np.isfinite(ln_weight_n), ln_weight_n, 0)[:, None]))
        within_ns /= within_ns.sum(axis=1, keepdims=True) + 1e-300

        rows, row_weight = thinned((weight_n[:, None] * within_ns).ravel(), _MAX_POINTS, rng)
        sky = self.sky.fitted(sky_nsd.reshape(n_points * n_skies, -1)[rows], row_weight, _MAX_SKY_COMPONENTS)
        kept, kept_weight = thinned(weight_n, _MAX_POINTS, rng)
        # The square root of the weights reaches further along the ridge, where the puffed draws must follow it.
        wide_weight = kept_weight / np.sqrt(weight_n[kept])
        return self._about(sky, self.straightening.best_sky_d, intrinsic_nd[kept][:, prior.free_d],
                           sky_nsd[kept, pick_skies(within_ns[kept], rng)], kept_weight, wide_weight, max_degree=4)

    def _candidates(self, prior: Prior, n_points: int, n_skies: int, puff: float,
                    rng: np.random.Generator) -> tuple[Real, Real, np.ndarray]:
        sky_nd, valid_n = self.sky.draw(n_points * n_skies, puff, rng)
        sky_nsd = sky_nd.reshape(n_points, n_skies, -1)
        valid_ns = (valid_n & (abs(sky_nd[:, 1:]) < np.pi / 2).all(axis=1)).reshape(n_points, n_skies)
        intrinsic_nd = np.tile(prior.bounds_bd[0], (n_points, 1))
        intrinsic_nd[:, prior.free_d] = self.straightening.bend(self.intrinsic.draw(n_points, puff, rng)[0], sky_nsd[:, 0])
        return intrinsic_nd, sky_nsd, valid_ns

    def draw(self, prior: Prior, n_points: int, n_skies: int, puff: float, rng: np.random.Generator) -> Draws:
        """Draw a grid. Candidates outside the prior cost nothing, and count as points of no weight."""
        parts, n_inside, n_tried = [], 0, 0
        while n_inside < n_points:
            n_wanted = n_points - n_inside
            n_new = min(int(1.05 * n_wanted * (n_tried + 1) / (n_inside + 1)) + 16, 4 * n_points, 32768)
            intrinsic_nd, sky_nsd, valid_ns = self._candidates(prior, n_new, n_skies, puff, rng)
            inside = np.flatnonzero(valid_ns[:, 0] & prior.contains(intrinsic_nd))[:n_wanted]
            parts.append((intrinsic_nd[inside], sky_nsd[inside], valid_ns[inside]))
            n_inside, n_tried = n_inside + inside.size, n_tried + (inside[-1] + 1 if inside.size == n_wanted else n_new)
            if n_tried > 1e4 * (n_inside + 100):
                raise RuntimeError("the fit has left the prior")
        intrinsic_nd, sky_nsd, valid_ns = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))

        # Any of a point's skies could have been the one that it was drawn from.
        ln_given_ns = np.column_stack([
            self.intrinsic.ln_density(self.straightening.straighten(intrinsic_nd[:, prior.free_d], sky_nsd[:, s]), puff)
            for s in range(n_skies)]) + self.straightening.ln_jacobian
        ln_given_n = np.logaddexp.reduce(np.where(valid_ns, ln_given_ns, -np.inf), axis=1)
        ln_sky_ns = self.sky.ln_density(sky_nsd.reshape(n_points * n_skies, -1), puff).reshape(n_points, n_skies)
        return Draws(intrinsic_nd, sky_nsd, np.where(valid_ns, ln_sky_ns + ln_given_n[:, None] + np.log(n_tried), np.inf))


def pick_skies(weight_ns: Real, rng: np.random.Generator) -> np.ndarray:
    """Return the index of one sky for each point, drawn by weight."""
    total_ns = weight_ns.cumsum(axis=1)
    return (total_ns[:, :-1] <= rng.random((len(total_ns), 1)) * total_ns[:, -1:]).sum(axis=1)


def _first_sky(peaks: Sequence[Peak], share_k: Real, cusps: Sequence[Cusp]) -> Mixture:
    """Return a component on each peak, a ladder of ever wider ones on each cusp, and one over the whole sky."""
    top = max(peak.ln_likelihood + peak.gain for peak in peaks)
    rows = [(0.0, np.array([np.pi, 0.0]), np.diag([2.5, 0.7]) ** 2, 0.003, True)]
    for peak, share in zip(peaks, share_k, strict=True):
        floor = 0.004 * min(np.exp((peak.ln_likelihood + peak.gain - top + 8) / 4), 1)
        rows.append((share, peak.centre_d[SKY], peak.covariance_dd[SKY, SKY], floor, False))
    for cusp in cusps:
        height = min(cusp.ln_likelihood - top, 0)
        core = np.linalg.det(cusp.covariance_dd) ** 0.25
        for scale in 1.3 * 3.0 ** np.arange(np.clip(np.log(0.15 / core) / np.log(3), 1, 6)):
            rows.append((0.08 * share_k[0] * np.exp(height / 4), cusp.sky_d, cusp.covariance_dd * scale**2,
                         0.0015 * min(np.exp((height + 10) / 4), 1), True))
    weight_k, mean_kd, covariance_kdd, floor_k, anchored_k = map(np.array, zip(*rows, strict=True))
    return Mixture(weight_k / weight_k.sum(), mean_kd, covariance_kdd, np.array([2 * np.pi, np.inf]), floor_k, anchored_k)
