"""Refit a proposal of networks to the posterior's values on all grids so far, as RIFT's CIP step fits ln L."""

from collections.abc import Sequence

import numpy as np

from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.runtime.pool import Pool
from mpirift.sampling.clustered_proposal import ClusteredProposal
from mpirift.sampling.grid import Grid
from mpirift.sampling.network_proposal import NetworkProposal, shares

#: A fit costs as much as a few thousand points, so it is not repeated after a grid of this efficiency.
_GOOD = 0.4
#: After this many grids, and no more, whose efficiency is poor, the fit is to a power of the likelihood. It then
#: overshoots a bulk that lies far from the peaks, which it would otherwise only creep towards.
_N_HOT, _POOR, _BETA = 3, 0.1, 0.5
#: The fewest points to which a cluster is fitted, and the most, which are the latest, that enter a fit.
_FEWEST, _MOST = 200, 50000


def _points(space: ParameterSpace, grids: Sequence[Grid], beta: float) -> tuple[Real, Real, Real]:
    """Return the points that the prior allows, with ln of the posterior and of the density of their draws."""
    point_nd = np.vstack([grid.point_nsd[:, 0] for grid in grids])
    ln_marginal_n = np.concatenate([grid.value_ns["ln_marginal"][:, 0] for grid in grids])
    ln_measure_n = np.concatenate([grid.ln_measure_ns[:, 0] + np.log(grid.size) for grid in grids])
    rows = np.flatnonzero(np.isfinite(ln_measure_n))[-_MOST:]
    ln_prior_n = space.ln_prior(point_nd[rows])
    ln_value_n = np.nan_to_num(beta * ln_marginal_n[rows] + ln_prior_n, nan=-np.inf, neginf=-np.inf)
    return point_nd[rows], ln_value_n, ln_prior_n - ln_measure_n[rows]


def regressed(
    proposal: ClusteredProposal[NetworkProposal],
    space: ParameterSpace,
    grids: Sequence[Grid],
    pool: Pool,
    rng: np.random.Generator,
) -> ClusteredProposal[NetworkProposal]:
    """Fit each part to its share of the posterior.

    Each point goes to one part (axis k), as itself or as its twin (axis t), with the chance that it would be drawn so.
    """
    if (efficiency := grids[-1].samples.effective_size / grids[-1].size) > _GOOD:
        return proposal
    point_nd, ln_value_n, ln_drawn_n = _points(
        space, grids, _BETA if len(grids) <= _N_HOT and efficiency < _POOR else 1
    )
    point_tnd, parts = np.array(space.twins(point_nd)), list(proposal.parts)
    ln_own_tkn = np.array([proposal.ln_part_densities(space, twin_nd[:, None])[..., 0] for twin_nd in point_tnd])
    ln_own_tkn -= np.logaddexp.reduce(ln_own_tkn.reshape(-1, len(point_nd)))
    chosen_n = (ln_own_tkn + rng.gumbel(size=ln_own_tkn.shape)).reshape(-1, len(point_nd)).argmax(axis=0)
    twin_n, cluster_n = np.divmod(chosen_n, len(parts))
    for k, part in enumerate(parts):
        if (rows := np.flatnonzero(cluster_n == k)).size >= _FEWEST:
            ln_own_n = ln_own_tkn[twin_n[rows], k, rows]
            values = ln_value_n[rows] + ln_own_n, ln_drawn_n[rows] + ln_own_n
            parts[k] = part.refitted(space, point_tnd[twin_n[rows], rows], *values, pool, rng)
    return ClusteredProposal(parts, shares(cluster_n, ln_value_n - ln_drawn_n, len(parts)))
