"""The fit to the evaluated marginal likelihoods: a normalised density, from which the next grid is drawn.

It is a mixture on the sky, times a mixture in straightened masses and spins given the sky. Skies are LISA-frame
(longitude, latitude), and have no coordinates when the prior fixes them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mpirift.inference import sky_map
from mpirift.numerics.arrays import Real
from mpirift.parameters.prior import Prior
from mpirift.sampling.mixture import Mixture
from mpirift.sampling.transport_map import Straightening
from mpirift.sampling.weights import normalised, softening, thinned

_MAX_COMPONENTS = 8
#: The ridge's share of the draws, relative to the puff's.
_RIDGE_PER_PUFF = 0.8
#: The chain is never refitted, so it keeps a wide puff.
_RIDGE_PUFF = 0.3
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
    #: A chain of Gaussians in the free intrinsic coordinates, which takes a share of the draws whatever the sky.
    #: Its first is a blanket over the whole posterior, for corners that the fit has not reached.
    ridge: Mixture

    @classmethod
    def first(cls, ridge: Mixture, sky: Mixture | None, best_sky_d: Real, rng: np.random.Generator) -> "Fit":
        """Return the fit that follows from the chain along the ridge and the map of the sky, before any grid."""
        point_nd, weight_n = ridge.draw(2000, 0.0, rng)[0], np.ones(2000)
        no_sky_nd = point_nd[:, :0]
        return cls._about(
            ridge, sky or Mixture.gaussian(no_sky_nd, weight_n), best_sky_d, point_nd, no_sky_nd, weight_n, weight_n
        )

    @classmethod
    def _about(
        cls,
        ridge: Mixture,
        sky: Mixture,
        best_sky_d: Real,
        point_nd: Real,
        sky_nd: Real,
        weight_n: Real,
        wide_weight_n: Real,
    ) -> "Fit":
        straightening = Straightening.fitted(point_nd, sky_nd, wide_weight_n, best_sky_d)
        round_nd = straightening.straighten(point_nd, sky_nd)
        intrinsic = Mixture.gaussian(round_nd, weight_n).fitted(round_nd, weight_n, _MAX_COMPONENTS)
        mean_d = np.average(point_nd, axis=0, weights=wide_weight_n)
        spread_dd = (point_nd - mean_d).T * wide_weight_n @ (point_nd - mean_d) / wide_weight_n.sum()
        blanket_dd = 1.5 * spread_dd + np.diag(1e-8 * np.diag(spread_dd) + 1e-20)
        return cls(
            sky,
            straightening,
            intrinsic,
            replace(
                ridge,
                mean_kd=np.vstack([mean_d, ridge.mean_kd[1:]]),
                covariance_kdd=np.vstack([blanket_dd[None], ridge.covariance_kdd[1:]]),
            ),
        )

    def refitted(
        self, prior: Prior, intrinsic_nd: Real, sky_nsd: Real, ln_weight_ns: Real, rng: np.random.Generator
    ) -> "Fit":
        """Return the fit to weighted points. Weights too uneven to fit are softened, and the fit goes part way."""
        n_points, n_skies = ln_weight_ns.shape
        ln_weight_n = np.logaddexp.reduce(ln_weight_ns, axis=1)
        power = softening(ln_weight_n, max(100, 0.03 * n_points))
        weight_n = normalised(power * ln_weight_n)
        within_ns = np.exp(power * (ln_weight_ns - np.where(np.isfinite(ln_weight_n), ln_weight_n, 0)[:, None]))
        within_ns /= within_ns.sum(axis=1, keepdims=True) + 1e-300

        rows, row_weight = thinned((weight_n[:, None] * within_ns).ravel(), _MAX_POINTS, rng)
        sky = self.sky.fitted(sky_nsd.reshape(n_points * n_skies, -1)[rows], row_weight, sky_map.MAX_COMPONENTS)
        kept, kept_weight = thinned(weight_n, _MAX_POINTS, rng)
        # The square root of the weights reaches further along the ridge, where the puffed draws must follow it.
        wide_weight = kept_weight / np.sqrt(weight_n[kept])
        return self._about(
            self._scouting(intrinsic_nd[:, prior.free_d], normalised(ln_weight_n)),
            sky,
            self.straightening.best_sky_d,
            intrinsic_nd[kept][:, prior.free_d],
            sky_nsd[kept, pick_skies(within_ns[kept], rng)],
            kept_weight,
            wide_weight,
        )

    def _scouting(self, free_nd: Real, weight_n: Real) -> Mixture:
        """Return the chain with a Gaussian added on each heavy point: it may be all that is known of another peak."""
        ridge, heavy = self.ridge, np.argsort(-weight_n)[:3]
        heavy = heavy[weight_n[heavy] > max(0.02, 20 / weight_n.size)]
        # The new ones take the shape of the best peak's.
        index = np.append(np.arange(ridge.weight_k.size), np.ones(heavy.size, int))
        weight_k = np.append(ridge.weight_k, np.minimum(weight_n[heavy], 0.15))
        return replace(
            ridge,
            weight_k=weight_k / weight_k.sum(),
            mean_kd=np.vstack([ridge.mean_kd, free_nd[heavy]]),
            covariance_kdd=ridge.covariance_kdd[index],
            floor_k=ridge.floor_k[index],
            anchored_k=ridge.anchored_k[index],
        )

    def _candidates(
        self, prior: Prior, n_points: int, n_skies: int, puff: float, rng: np.random.Generator
    ) -> tuple[Real, Real, np.ndarray]:
        sky_nd, valid_n = self.sky.draw(n_points * n_skies, puff, rng)
        sky_nsd = sky_nd.reshape(n_points, n_skies, -1)
        valid_ns = (valid_n & (abs(sky_nd[:, 1:]) < np.pi / 2).all(axis=1)).reshape(n_points, n_skies)
        intrinsic_nd = np.tile(prior.bounds_bd[0], (n_points, 1))
        free_nd = self.straightening.bend(self.intrinsic.draw(n_points, puff, rng)[0], sky_nsd[:, 0])
        on_ridge = np.flatnonzero(rng.random(n_points) < _RIDGE_PER_PUFF * puff)
        free_nd[on_ridge] = self.ridge.draw(on_ridge.size, _RIDGE_PUFF, rng)[0]
        intrinsic_nd[:, prior.free_d] = free_nd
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
        free_nd, share = intrinsic_nd[:, prior.free_d], _RIDGE_PER_PUFF * puff
        ln_fitted_ns = np.column_stack(
            [
                self.intrinsic.ln_density(self.straightening.straighten(free_nd, sky_nsd[:, s]), puff)
                for s in range(n_skies)
            ]
        )
        ln_given_ns = np.logaddexp(
            ln_fitted_ns + self.straightening.ln_jacobian + np.log(1 - share),
            self.ridge.ln_density(free_nd, _RIDGE_PUFF)[:, None] + np.log(share),
        )
        ln_given_n = np.logaddexp.reduce(np.where(valid_ns, ln_given_ns, -np.inf), axis=1)
        ln_sky_ns = self.sky.ln_density(sky_nsd.reshape(n_points * n_skies, -1), puff).reshape(n_points, n_skies)
        return Draws(
            intrinsic_nd, sky_nsd, np.where(valid_ns, ln_sky_ns + ln_given_n[:, None] + np.log(n_tried), np.inf)
        )


def pick_skies(weight_ns: Real, rng: np.random.Generator) -> np.ndarray:
    """Return the index of one sky for each point, drawn by weight."""
    total_ns = weight_ns.cumsum(axis=1)
    return (total_ns[:, :-1] <= rng.random((len(total_ns), 1)) * total_ns[:, -1:]).sum(axis=1)
