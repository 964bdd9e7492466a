"""The proposal for one cluster of peaks: a normalised density, fitted to the weighted points.

It takes the place of the fit in RIFT's CIP step. It is a mixture in the fast coordinates, times a mixture in the slow
ones given those, after a transport map. A defensive mixture takes a share of the draws of the slow coordinates, and
covers what that fit has missed. Axis s runs over the fast draws that share one slow one.
"""

from dataclasses import dataclass, replace

import numpy as np

from mpirift.numerics.arrays import Boolean, Real
from mpirift.parameters.parameter_space import ParameterSpace, Trends
from mpirift.sampling.anchors import Anchors
from mpirift.sampling.mixture import Mixture
from mpirift.sampling.transport_map import TransportMap
from mpirift.sampling.weights import normalised, pick_in_rows, relative_weights, tempering, thinned

_MAX_SLOW_COMPONENTS, _MAX_FAST_COMPONENTS = 8, 32
#: The defensive mixture's share of the draws, relative to the puff's. Its own puff stays wide: it is never refitted.
_DEFENSIVE_PER_PUFF, _DEFENSIVE_PUFF = 0.8, 0.3
#: No more points than this enter one fit.
_MAX_POINTS = 8000
#: The width of a Gaussian on a single point, relative to that of all the points.
_WIDE = 1.3


@dataclass(frozen=True, eq=False)
class Proposal:
    """The three mixtures, and the map."""

    fast: Mixture
    transport: TransportMap
    slow: Mixture
    #: Gaussians in the slow coordinates themselves. The first spans the whole posterior, and the second is on its peak.
    defensive: Mixture

    @classmethod
    def first(
        cls,
        defensive: Mixture,
        fast: Mixture | None,
        anchors: Anchors,
        rng: np.random.Generator,
        trends: Trends | None = None,
    ) -> Proposal:
        """Return the proposal before any grid. `fast` is None if there are no fast coordinates."""
        slow_nd, weight_n = defensive.draw(2000, 0.0, rng)[0], np.ones(2000)
        fast = fast or Mixture.gaussian(slow_nd[:, :0], weight_n)
        return cls._fitted(defensive, fast, anchors, slow_nd, slow_nd[:, :0], weight_n, weight_n, trends)

    @classmethod
    def _fitted(
        cls,
        defensive: Mixture,
        fast: Mixture,
        anchors: Anchors,
        slow_nd: Real,
        fast_nd: Real,
        weight_n: Real,
        tempered_n: Real,
        trends: Trends | None,
    ) -> Proposal:
        transport = TransportMap.fitted(slow_nd, fast_nd, tempered_n, anchors, trends)
        round_nd = transport.forward(slow_nd, fast_nd, trends)
        slow = Mixture.gaussian(round_nd, weight_n).fitted(round_nd, weight_n, _MAX_SLOW_COMPONENTS)
        mean_d = np.average(slow_nd, axis=0, weights=tempered_n)
        spread_dd = (slow_nd - mean_d).T * tempered_n @ (slow_nd - mean_d) / tempered_n.sum()
        broad_dd = 1.5 * spread_dd + np.diag(1e-8 * np.diag(spread_dd) + 1e-20)
        defensive = replace(
            defensive,
            mean_kd=np.vstack([mean_d, defensive.mean_kd[1:]]),
            covariance_kdd=np.vstack([broad_dd[None], defensive.covariance_kdd[1:]]),
        )
        return cls(fast, transport, slow, defensive)

    def refitted(
        self, space: ParameterSpace, point_nsd: Real, ln_weight_ns: Real, wanted: float, rng: np.random.Generator
    ) -> Proposal:
        """Return the fit to points, whose weights are tempered until they are worth `wanted` effective samples."""
        slow_nd, fast_nsd = point_nsd[:, 0, space.slow_d], point_nsd[..., space.fast_d]
        ln_weight_n = np.logaddexp.reduce(ln_weight_ns, axis=1)
        beta = tempering(ln_weight_n, wanted)
        weight_n, within_ns = normalised(beta * ln_weight_n), relative_weights(beta * ln_weight_ns)
        fast_nd, anchors = fast_nsd.reshape(within_ns.size, -1), self.transport.anchors
        fast = fitted_fast(self.fast, anchors, fast_nd, (weight_n[:, None] * within_ns).ravel(), rng)
        kept, kept_weight = thinned(weight_n, _MAX_POINTS, rng)
        return self._fitted(
            self._covering(slow_nd, normalised(ln_weight_n)),
            fast,
            anchors,
            slow_nd[kept],
            fast_nsd[kept, pick_in_rows(within_ns[kept], rng)],
            kept_weight,
            # The square root of the weights reaches further along the ridge, where the puffed draws must follow it.
            kept_weight / np.sqrt(weight_n[kept]),
            space.trends,
        )

    def moved_to(self, space: ParameterSpace, point_nd: Real, weight_n: Real) -> Proposal:
        """Return a proposal with the same map, and a wide Gaussian on each of a few points."""
        slow_nd, fast_nd, transport = point_nd[:, space.slow_d], point_nd[:, space.fast_d], self.transport
        round_nd, fast = transport.forward(slow_nd, fast_nd, space.trends), self.fast
        if fast_nd.size:
            width_d = np.minimum(
                transport.offset_scale_ad[transport.anchors.folded(fast_nd)[0][0]], space.scale_d[space.fast_d]
            )
            fast = Mixture.on(*transport.anchors.with_images(fast_nd, weight_n), _WIDE * width_d, fast.period_d)
        width_d = np.full(round_nd.shape[1], _WIDE)
        return replace(self, fast=fast, slow=Mixture.on(round_nd, weight_n, width_d, self.slow.period_d))

    def _covering(self, slow_nd: Real, weight_n: Real) -> Mixture:
        """Return the defensive mixture with a Gaussian on each heavy point: it may be all that is seen of a peak."""
        defensive, heavy = self.defensive, np.argsort(-weight_n)[:3]
        heavy = heavy[weight_n[heavy] > max(0.02, 20 / weight_n.size)]
        # The new ones take the shape of the best peak's.
        index = np.append(np.arange(defensive.weight_k.size), np.ones(heavy.size, int))
        weight_k = np.append(defensive.weight_k, np.minimum(weight_n[heavy], 0.15))
        return replace(
            defensive,
            weight_k=weight_k / weight_k.sum(),
            mean_kd=np.vstack([defensive.mean_kd, slow_nd[heavy]]),
            covariance_kdd=defensive.covariance_kdd[index],
            floor_k=defensive.floor_k[index],
            anchored_k=defensive.anchored_k[index],
        )

    def candidates(
        self, space: ParameterSpace, n_points: int, n_fast: int, puff: float, rng: np.random.Generator
    ) -> tuple[Real, Boolean]:
        """Return points, and which of them lie inside the space."""
        fast_nd, valid_n = self.fast.draw(n_points * n_fast, puff, rng)
        fast_nsd = fast_nd.reshape(n_points, n_fast, -1)
        slow_nd = self.transport.inverse(self.slow.draw(n_points, puff, rng)[0], fast_nsd[:, 0], space.trends)
        defended = np.flatnonzero(rng.random(n_points) < _DEFENSIVE_PER_PUFF * puff)
        slow_nd[defended] = self.defensive.draw(defended.size, _DEFENSIVE_PUFF, rng)[0]
        # The mixture in the fast coordinates is itself periodic where they are.
        point_nsd, wraps_d = space.joined(slow_nd[:, None], fast_nsd), space.fast_d & np.isfinite(space.period_d)
        inside_ns = space.contains(np.where(wraps_d, space.bounds_bd[0], point_nsd))
        return point_nsd, inside_ns & valid_n.reshape(n_points, n_fast)

    def ln_densities(self, space: ParameterSpace, point_nsd: Real, puff: float) -> tuple[Real, Real]:
        """Return ln of the density of the fast coordinates, and of the slow ones given those, for each fast draw."""
        slow_nd, fast_nsd = point_nsd[:, 0, space.slow_d], point_nsd[..., space.fast_d]
        mapped = (self.transport.forward(slow_nd, fast_nd, space.trends) for fast_nd in fast_nsd.swapaxes(0, 1))
        ln_fitted_ns, share = (
            np.column_stack([self.slow.ln_density(round_nd, puff) for round_nd in mapped]),
            _DEFENSIVE_PER_PUFF * puff,
        )
        ln_slow_ns = np.logaddexp(
            ln_fitted_ns + self.transport.ln_jacobian + np.log(1 - share),
            self.defensive.ln_density(slow_nd, _DEFENSIVE_PUFF)[:, None] + np.log(share),
        )
        return self.fast.ln_density(fast_nsd.reshape(ln_slow_ns.size, -1), puff).reshape(ln_slow_ns.shape), ln_slow_ns


def fitted_fast(mixture: Mixture, anchors: Anchors, fast_nd: Real, weight_n: Real, rng: np.random.Generator) -> Mixture:
    """Return a mixture in the fast coordinates, fitted to weighted points and to any images that they have."""
    rows, weight_n = thinned(weight_n, _MAX_POINTS // (1 + bool(anchors.sign_ad.size)), rng)
    return mixture.fitted(
        *anchors.with_images(fast_nd[rows], weight_n), _MAX_FAST_COMPONENTS + 8 * len(anchors.sign_ad)
    )
