"""Look for sky modes that the grids have lost.

A fit to few effective samples can drop a mode, and nothing is drawn there again. But the modes mirror each other,
so the images of some samples show where the posterior is high and the proposal is not.
"""

import numpy as np

from mpirift.likelihood.clustered_likelihood import ClusteredLikelihood
from mpirift.numerics.arrays import blocks
from mpirift.runtime.pool import Pool
from mpirift.sampling.clustered_proposal import ClusteredProposal
from mpirift.sampling.sampler import evaluate_part
from mpirift.sampling.samples import Samples
from mpirift.sampling.weights import resample

#: The samples whose images are tried.
N_MIRRORED = 16
#: An image is missed if its importance weight would be this many times a typical sample's.
_MISSED = 100.0
#: Missed images matter if they show at least this share of the posterior.
_LEAST_SHARE = 0.02


def with_missed_modes(
    proposal: ClusteredProposal, target: ClusteredLikelihood, samples: Samples, pool: Pool, rng: np.random.Generator
) -> ClusteredProposal | None:
    """Return the proposal with a further part on the modes that it misses, or None if there are none."""
    space, sky = target.space, target.parts[0].sky
    if not sky.is_free or proposal.has_networks:  # Networks keep drawing at every image.
        return None
    point_nd = samples.point_nd[resample(samples.weight_n, N_MIRRORED, rng)]
    point_nsd = space.joined(
        point_nd[:, None, space.slow_d], np.array(list(map(sky.images, point_nd[:, space.fast_d])))
    )
    point_nsd, seed_ns = space.confined(point_nsd), rng.integers(2**32, size=point_nsd.shape[:2])
    tasks = [(point_nsd[part], seed_ns[part]) for part in blocks(N_MIRRORED, size=1)]
    value_ns = np.concatenate(pool.gather(evaluate_part, target, tasks))
    ln_posterior_ns = np.nan_to_num(value_ns["ln_marginal"] + space.ln_prior(point_nsd), nan=-np.inf, neginf=-np.inf)
    ln_weight_ns = ln_posterior_ns - proposal.ln_density(space, point_nsd)
    # A symmetry keeps volumes, so an image stands for this share of the posterior.
    share_ns = np.exp(np.minimum(ln_posterior_ns - ln_posterior_ns[:, :1], 0.0)) / N_MIRRORED
    missed_ns = ln_weight_ns > np.median(ln_weight_ns[:, 0]) + np.log(_MISSED)
    missed_ns[:, 0] = False
    if not share_ns[missed_ns].sum() > _LEAST_SHARE:
        return None
    return proposal.covering(space, point_nsd[missed_ns], share_ns[missed_ns])
