"""A Markov step by importance resampling: the last point competes with fresh draws of the proposal (i-SIR)."""

import numpy as np

from mpirift.numerics.arrays import Real
from mpirift.sampling.clustered_proposal import ClusteredProposal
from mpirift.sampling.samples import Samples
from mpirift.sampling.target import Target

#: The share of puffed draws for which `ClusteredProposal.ln_density` holds.
_PUFF = 0.1


def resampling_step(
    target: Target, proposal: ClusteredProposal, last_d: Real | None, n_fresh: int, rng: np.random.Generator
) -> Samples:
    """Return weighted candidates. Picking one by its weight leaves the posterior invariant, however few they are."""
    space, draws = target.space, proposal.draw(target.space, n_fresh, 1, _PUFF, rng)
    point_nsd = draws.point_nsd[np.isfinite(draws.ln_density_ns[:, 0])]
    if last_d is not None:
        point_nsd = np.concatenate([last_d[None, None], point_nsd])
    value_ns = target.evaluate(point_nsd, rng.integers(2**32, size=point_nsd.shape[:2]))
    ln_weight_ns = value_ns["ln_marginal"] + space.ln_prior(point_nsd) + space.ln_output_prior(point_nsd, value_ns)
    ln_weight_ns -= proposal.ln_density(space, point_nsd)
    return Samples(point_nsd[:, 0], value_ns[:, 0], np.nan_to_num(ln_weight_ns[:, 0], nan=-np.inf, neginf=-np.inf))
