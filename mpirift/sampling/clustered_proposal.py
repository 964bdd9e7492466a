"""The density from which a grid is drawn: a proposal for each cluster of peaks (axis k), each with its own map.

Axis s runs over the fast draws that share one point's slow coordinates.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.sampling.network_proposal import NetworkProposal
from mpirift.sampling.proposal import Proposal
from mpirift.sampling.weights import effective_size, normalised

#: The share of the draws that is split evenly among the clusters, so that a light one's weight is measured well.
_EVEN_SHARE = 0.15
#: A cluster with fewer points than this keeps its proposal.
_FEWEST_POINTS = 30
#: A fit is made to at least this many effective samples, by tempering their weights.
_FITTED = 30
#: Below this efficiency a scout is set on this many of the heaviest points, and gets this share of the draws.
_POOR, _N_HEAVY, _SCOUT_SHARE = 0.12, 5, 0.3
_MAX_PARTS = 6


class Draws(NamedTuple):
    """Points inside the bounds. Summing a function over them, times exp(-ln_density_ns), estimates its integral."""

    point_nsd: Real
    ln_density_ns: Real


@dataclass(frozen=True, eq=False)
class ClusteredProposal[Part: Proposal | NetworkProposal = Any]:
    """The clusters' proposals, and their shares of the posterior as far as those are known."""

    parts: list[Part]
    weight_k: Real
    #: None or one. It looks where the parts may be too thin, and becomes one if there are samples enough to fit it.
    scouts: list[Part] = field(default_factory=list)

    @property
    def _share_k(self) -> Real:
        share_k = (1 - _EVEN_SHARE) * self.weight_k + _EVEN_SHARE / self.weight_k.size
        return np.append(share_k * (1 - _SCOUT_SHARE), _SCOUT_SHARE) if self.scouts else share_k

    @property
    def has_networks(self) -> bool:
        """Whether the parts are regressed on the posterior's values, in place of being `refitted` to weights."""
        return isinstance(self.parts[0], NetworkProposal)

    def joined(self, other: ClusteredProposal) -> ClusteredProposal:
        """Return this proposal with the heaviest part of another as a minor one."""
        parts = [*self.parts, other.parts[other.weight_k.argmax()]]
        return ClusteredProposal(parts, np.append(0.8 * self.weight_k, 0.2), self.scouts)

    def covering(
        self: ClusteredProposal[Proposal], space: ParameterSpace, point_nd: Real, weight_n: Real
    ) -> ClusteredProposal:
        """Return this proposal with a further part on some weighted points."""
        part = self.parts[self.weight_k.argmax()].moved_to(space, point_nd, weight_n / weight_n.sum())
        return ClusteredProposal([*self.parts, part], np.append(0.7 * self.weight_k, 0.3), self.scouts)

    def ln_density(self, space: ParameterSpace, point_nsd: Real) -> Real:
        """Return ln of the density with which a single point would be drawn, with the usual puff."""
        return np.logaddexp.reduce(np.vstack([self.ln_part_densities(space, x) for x in space.twins(point_nsd)]))

    def ln_part_densities(self, space: ParameterSpace, point_nsd: Real) -> Real:
        """Return each part's term of the same, without the twins'."""
        return self._ln_densities(space, point_nsd, 0.1)[0]

    def draw(self, space: ParameterSpace, n_points: int, n_fast: int, puff: float, rng: np.random.Generator) -> Draws:
        """Draw a grid. Candidates outside the bounds cost nothing, and count as points of no weight."""
        parts, batches, n_inside, n_tried = self.parts + self.scouts, [], 0, 0
        while n_inside < n_points:
            n_wanted = n_points - n_inside
            n_new = min(int(1.05 * n_wanted * (n_tried + 1) / (n_inside + 1)) + 16, 4 * n_points, 32768)
            cluster_n = rng.choice(len(parts), n_new, p=self._share_k)
            point_nsd, valid_ns = np.empty((n_new, n_fast, len(space))), np.empty((n_new, n_fast), bool)
            for k in np.unique(cluster_n):
                own_n = cluster_n == k
                point_nsd[own_n], valid_ns[own_n] = parts[k].candidates(space, own_n.sum(), n_fast, puff, rng)
            inside = np.flatnonzero(valid_ns[:, 0])[:n_wanted]
            batches.append((point_nsd[inside], valid_ns[inside], cluster_n[inside]))
            n_inside += inside.size
            n_tried += inside[-1] + 1 if inside.size == n_wanted else n_new
            if n_tried > 1e4 * (n_inside + 100):
                raise RuntimeError("the proposal has left the prior")
        point_nsd, valid_ns, cluster_n = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
        ln_joint_kns, ln_slow_kns = self._ln_densities(space, point_nsd, puff)
        # The slow coordinates could have been drawn for any of the point's fast draws, so those densities add up.
        ln_slow_ns = ln_slow_kns[cluster_n, np.arange(n_points)]
        ln_any_n = np.logaddexp.reduce(np.where(valid_ns, ln_slow_ns, -np.inf), axis=1)
        for twin_nsd in space.twins(point_nsd)[1:]:
            ln_joint_kns = np.vstack([ln_joint_kns, self._ln_densities(space, twin_nsd, puff)[0]])
        ln_density_ns = np.logaddexp.reduce(ln_joint_kns) + ln_any_n[:, None] - ln_slow_ns + np.log(n_tried)
        return Draws(space.upright(space.confined(point_nsd)), np.where(valid_ns, ln_density_ns, np.inf))

    def _ln_densities(self, space: ParameterSpace, point_nsd: Real, puff: float) -> tuple[Real, Real]:
        """Return ln of each cluster's part of the density, and of its slow coordinates' density given the fast."""
        ln_fast_kns, ln_slow_kns = np.array(
            [part.ln_densities(space, point_nsd, puff) for part in self.parts + self.scouts]
        ).swapaxes(0, 1)
        return np.log(self._share_k)[:, None, None] + ln_fast_kns + ln_slow_kns, ln_slow_kns

    def refitted(
        self: ClusteredProposal[Proposal],
        space: ParameterSpace,
        point_nsd: Real,
        ln_weight_ns: Real,
        rng: np.random.Generator,
    ) -> ClusteredProposal:
        """Fit each part to its share of some weighted points. If those are too uneven, add a scout."""
        ln_weight_n = np.logaddexp.reduce(ln_weight_ns, axis=1)
        size, scouts = effective_size(weight_n := normalised(ln_weight_n)), []
        parts = (self.parts + self.scouts)[: max(len(self.parts), min(int(size / _FITTED / 2), _MAX_PARTS))]
        ln_own_kn = np.zeros((1, len(point_nsd)))
        if len(parts) > 1:
            ln_own_kn = np.logaddexp.reduce(self.ln_part_densities(space, point_nsd)[: len(parts)], axis=2)
            ln_own_kn -= np.logaddexp.reduce(ln_own_kn)
        for k, part in enumerate(parts):
            if (n_own := np.exp(ln_own_kn[k]) @ np.isfinite(ln_weight_n)) >= _FEWEST_POINTS:
                wanted = max(min(_FITTED, n_own / 3), 0.01 * n_own)
                parts[k] = part.refitted(space, point_nsd, ln_weight_ns + ln_own_kn[k, :, None], wanted, rng)
        if size < _POOR * weight_n.size:
            heavy = np.unravel_index(np.argsort(-ln_weight_ns, axis=None)[:_N_HEAVY], ln_weight_ns.shape)
            parent = parts[ln_own_kn[:, heavy[0][0]].argmax()]
            scouts.append(parent.moved_to(space, point_nsd[heavy], normalised(ln_weight_ns[heavy] / 2)))
        return ClusteredProposal(parts, np.exp(ln_own_kn) @ weight_n, scouts)
