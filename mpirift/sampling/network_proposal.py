"""The proposal for one cluster of peaks in a space of many coordinates, where a mixture would need too many samples.

Each point belongs to the nearest of some anchors (axis a), which nearly mirror each other. It is folded on to the
first and whitened, and then has the density of a `DensityNetwork`, whose label is the anchor.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpirift.numerics.arrays import Boolean, Integer, Real, blocks
from mpirift.parameters.parameter_space import ParameterSpace, shortest_offset
from mpirift.runtime.pool import Pool
from mpirift.sampling.anchors import Anchors
from mpirift.sampling.density_network import DensityNetwork
from mpirift.sampling.mixture import Mixture
from mpirift.sampling.optimiser import Peak
from mpirift.sampling.weights import normalised, tempering

#: The draws from the peaks' Gaussians to which the first proposal is fitted.
_N_DRAWS = 20000
#: An anchor's own peak is unlike the image of the highest if it lies this far above that in ln L.
_UNLIKE = 8.0
#: Shares are tempered until they rest on this many effective samples.
_WEIGHED = 100
#: The share of the draws that is split evenly among the anchors, and the share that follows the root of their weight.
_EVEN_SHARE, _ROOT_SHARE = 0.03, 0.1
#: The steps of a fit. The first, to a few Gaussians, is the easiest.
_N_STEPS, _N_FIRST_STEPS = 600, 200
_N_NETWORKS = 4


@dataclass(frozen=True, eq=False)
class NetworkProposal:
    """The anchors, the map to the network's coordinates, and the networks."""

    anchors: Anchors
    #: Their shares of the posterior, as far as those are known.
    weight_a: Real
    #: For each ball, the length within which its centre is spread out; see `_spread`.
    core_b: Real
    #: Each anchor's centre in all coordinates, once the balls are spread, and the directions of its offsets.
    centre_ad: Real
    sign_ad: Real
    #: Its columns are the principal axes of the folded offsets, longest first, times their standard deviations.
    axes_dd: Real
    #: Each errs in its own way, so that their mean is seldom far too low.
    networks: list[DensityNetwork]

    @classmethod
    def first(
        cls,
        space: ParameterSpace,
        peaks: Sequence[Peak],
        anchors: Anchors,
        image_ln_l_a: Real,
        pool: Pool,
        rng: np.random.Generator,
    ) -> NetworkProposal:
        """Return the proposal before any grid: the Gaussians of all the peaks, folded, about every anchor.

        The anchors are the images of the first and highest peak, where ln L is `image_ln_l_a`.
        """
        centre_ad = space.joined(peaks[0].point_d[None, space.slow_d], anchors.place_ad)
        weight_k, top_a = normalised(np.array([peak.top for peak in peaks]) / 2), image_ln_l_a.copy()
        variance_d = weight_k @ [np.diag(peak.covariance_dd) for peak in peaks]

        def distance(peak: Peak) -> float:
            return (shortest_offset(peak.centre_d - centre_ad, space.period_d) ** 2 @ (1 / variance_d)).min()

        peaks = [min(peak, peak.twin(space), key=distance) for peak in peaks]
        mean_kd = np.array([peak.centre_d for peak in peaks])
        # An anchor that does not mirror the first one well is centred on a peak of its own.
        for peak, a in zip(peaks, anchors.nearest(mean_kd[:, space.fast_d])[0], strict=True):
            if peak.top > top_a[a] + _UNLIKE:
                centre_ad[a], top_a[a] = peak.centre_d, peak.top
        core_b = np.array([np.sqrt(variance_d[member_d].sum()) for member_d, _ in space.ball_masks])
        self = cls(
            anchors,
            normalised(top_a / 2),
            core_b,
            _spread(space, core_b, centre_ad)[0],
            space.joined(np.ones((1, space.slow_d.sum())), anchors.sign_ad),
            np.diag(space.scale_d),
            [DensityNetwork.standard(len(space), len(centre_ad), rng) for _ in range(_N_NETWORKS)],
        )

        covariance_kdd = np.array([peak.covariance_dd for peak in peaks])
        gaussians = Mixture(weight_k, mean_kd, covariance_kdd, space.period_d, 0 * weight_k, weight_k < 0)
        point_nd = gaussians.draw(_N_DRAWS, 0.0, rng)[0]
        scaled_nd = self._mapped(space, point_nd)[0]
        _, width_d, axes_dd = np.linalg.svd(scaled_nd - (mean_d := scaled_nd.mean(axis=0)), full_matrices=False)
        width_d /= np.sqrt(_N_DRAWS)
        round_nd = (scaled_nd - mean_d) @ axes_dd.T / width_d
        return replace(
            self,
            centre_ad=self.centre_ad + mean_d * space.scale_d * self.sign_ad,
            axes_dd=space.scale_d[:, None] * axes_dd.T * width_d,
            networks=self._trained(pool, DensityNetwork.fitted_to_draws, (round_nd, _N_FIRST_STEPS), rng),
        )

    def _trained(
        self, pool: Pool, fit: Callable[..., DensityNetwork], data: tuple, rng: np.random.Generator
    ) -> list[DensityNetwork]:
        return pool.gather(_fitted, (fit, data), list(zip(self.networks, rng.spawn(len(self.networks)), strict=True)))

    @property
    def _share_a(self) -> Real:
        weight_a = self.weight_a
        root_a = np.sqrt(weight_a) / np.sqrt(weight_a).sum()
        return (1 - _EVEN_SHARE - _ROOT_SHARE) * weight_a + _ROOT_SHARE * root_a + _EVEN_SHARE / weight_a.size

    def _mapped(self, space: ParameterSpace, point_nd: Real) -> tuple[Real, Integer, Real]:
        """Return the network's coordinates and label, and ln of its volume per unit of the original."""
        anchor_n = self.anchors.nearest(point_nd[:, space.fast_d])[0]
        spread_nd, ln_jacobian_n = _spread(space, self.core_b, point_nd)
        offset_nd = shortest_offset(spread_nd - self.centre_ad[anchor_n], space.period_d) * self.sign_ad[anchor_n]
        return offset_nd @ np.linalg.inv(self.axes_dd).T, anchor_n, ln_jacobian_n - np.linalg.slogdet(self.axes_dd)[1]

    def candidates(
        self, space: ParameterSpace, n_points: int, n_fast: int, puff: float, rng: np.random.Generator
    ) -> tuple[Real, Boolean]:
        """Return points, and which of them lie inside the space and belong to the anchor that they were drawn for."""
        assert n_fast == 1
        anchor_n = rng.choice(len(self.centre_ad), n_points, p=self._share_a)
        round_nd, network_n = np.empty((n_points, len(space))), rng.integers(len(self.networks), size=n_points)
        for k, network in enumerate(self.networks):
            for rows in np.array_split(np.flatnonzero(network_n == k), 1 + n_points // 2048):
                round_nd[rows] = network.draw(anchor_n[rows], puff, rng)
        offset_nd = round_nd @ self.axes_dd.T * self.sign_ad[anchor_n]
        point_nd = _gathered(space, self.core_b, self.centre_ad[anchor_n] + offset_nd)
        is_own_n = self.anchors.nearest(point_nd[:, space.fast_d])[0] == anchor_n
        inside_n = space.contains(np.where(np.isfinite(space.period_d), space.bounds_bd[0], point_nd))
        return point_nd[:, None], (inside_n & is_own_n & (abs(offset_nd) < space.period_d / 2).all(axis=1))[:, None]

    def ln_densities(self, space: ParameterSpace, point_nsd: Real, puff: float) -> tuple[Real, Real]:
        """Return the two factors of `Proposal.ln_densities`. The second holds the whole density."""
        round_nd, anchor_n, ln_n = self._mapped(space, point_nsd.reshape(-1, len(space)))
        for rows in blocks(ln_n.size, size=512):
            ln_kn = [network.ln_density(round_nd[rows], anchor_n[rows], puff) for network in self.networks]
            ln_n[rows] += np.logaddexp.reduce(ln_kn) - np.log(len(ln_kn))
        return np.zeros(point_nsd.shape[:2]), (ln_n + np.log(self._share_a)[anchor_n]).reshape(point_nsd.shape[:2])

    def refitted(
        self,
        space: ParameterSpace,
        point_nd: Real,
        ln_value_n: Real,
        ln_drawn_n: Real,
        pool: Pool,
        rng: np.random.Generator,
    ) -> NetworkProposal:
        """Return the fit to this part's share of the posterior, at points that were drawn with some density."""
        round_nd, anchor_n, ln_jacobian_n = self._mapped(space, point_nd)
        values = (ln_n - ln_jacobian_n for ln_n in (ln_value_n, ln_drawn_n))
        networks = self._trained(pool, DensityNetwork.fitted, (round_nd, anchor_n, *values, _N_STEPS), rng)
        return replace(self, weight_a=shares(anchor_n, ln_value_n - ln_drawn_n, self.weight_a.size), networks=networks)


def shares(group_n: Integer, ln_weight_n: Real, n_groups: int) -> Real:
    """Return each group's share of some importance weights, tempered so that no few points decide it."""
    return np.bincount(group_n, normalised(tempering(ln_weight_n, _WEIGHED) * ln_weight_n), n_groups).astype(float)


def _fitted(
    job: tuple[Callable[..., DensityNetwork], tuple], task: tuple[DensityNetwork, np.random.Generator]
) -> DensityNetwork:
    (fit, data), (network, rng) = job, task
    return fit(network, *data, rng)


def _spread(space: ParameterSpace, core_b: Real, point_nd: Real) -> tuple[Real, Real]:
    """Move points away from the centre of each ball, from a to r with r^3 = a^3 + core^2 a. Return ln(Jacobian) too.

    A prior that is uniform in the length of a vector of three has a cusp there, whose importance weights would have no
    variance. This makes it a round top.
    """
    point_nd, ln_jacobian_n = point_nd.copy(), np.zeros(len(point_nd))
    for (member_d, _), core in zip(space.ball_masks, core_b, strict=True):
        if member_d.sum() == 3:
            ratio_n = core**2 / ((point_nd[:, member_d] ** 2).sum(axis=1) + 1e-24)
            point_nd[:, member_d] *= np.cbrt(1 + ratio_n)[:, None]
            ln_jacobian_n += np.log1p(ratio_n / 3)
    return point_nd, ln_jacobian_n


def _gathered(space: ParameterSpace, core_b: Real, point_nd: Real) -> Real:
    """Invert `_spread`, by the cubic's root in hyperbolic form."""
    point_nd = point_nd.copy()
    for (member_d, _), core in zip(space.ball_masks, core_b, strict=True):
        if member_d.sum() == 3:
            length_n, unit = np.linalg.norm(point_nd[:, member_d], axis=1, keepdims=True), core / np.sqrt(3)
            point_nd[:, member_d] *= 2 * unit * np.sinh(np.arcsinh((length_n / unit) ** 3 / 2) / 3) / length_n
    return point_nd
