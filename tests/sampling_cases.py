"""Toy targets, and short ways to sample them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.runtime.pool import SerialPool
from mpirift.sampling.anchors import Anchors
from mpirift.sampling.clustered_proposal import ClusteredProposal
from mpirift.sampling.mixture import Mixture
from mpirift.sampling.proposal import Proposal
from mpirift.sampling.sampler import History, Sampler


@dataclass(frozen=True)
class ToyTarget:
    """A `Target` whose ln L is a plain function of the points."""

    space: ParameterSpace
    ln_likelihood: Callable
    n_fast: int = 1
    expensive: bool = False
    outputs = np.dtype([("ln_marginal", float), ("log_likelihood", float)])

    def evaluate(self, point_nsd, seed_ns):
        value_ns = np.empty(seed_ns.shape, self.outputs)
        value_ns["ln_marginal"] = value_ns["log_likelihood"] = self.ln_likelihood(point_nsd)
        return value_ns


def mixture(mean_kd, width_d, period_d):
    n = len(mean_kd)
    return Mixture(
        np.full(n, 1 / n),
        np.array(mean_kd, float),
        np.tile(np.diag(np.square(width_d)), (n, 1, 1)),
        np.array(period_d, float),
        np.zeros(n),
        np.zeros(n, bool),
    )


def first_history(space, centre_d, width_d):
    """Return the history of a sampler that starts from one Gaussian."""
    slow, fast = (
        mixture([centre_d[kept]] * n, width_d[kept], space.period_d[kept])
        for kept, n in ((space.slow_d, 2), (space.fast_d, 1))
    )
    slow = replace(slow, period_d=np.full(slow.period_d.size, np.inf))
    anchors = Anchors(centre_d[None, space.fast_d], space.period_d[space.fast_d])
    proposal = Proposal.first(slow, fast if space.fast_d.any() else None, anchors, np.random.default_rng(0))
    return History(space.names, ClusteredProposal([proposal], np.ones(1)))


def converge(target, history, effective_samples):
    """Iterate until the sampler finds no fault, and return its samples."""
    sampler = Sampler(history, SerialPool(), 1, effective_samples)
    while not history.iterations or sampler.faults():
        assert len(history.grids) < 40
        sampler.iterate(target)
    return history.posterior()
