"""The marginal likelihood of a posterior whose clusters of peaks lie too far apart to share a fiducial waveform."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpirift.likelihood.marginal_likelihood import MarginalLikelihood
from mpirift.numerics.arrays import Integer, Real, Records
from mpirift.parameters.parameter_space import ParameterSpace, shortest_offset


@dataclass(frozen=True, eq=False)
class ClusteredLikelihood:
    """A target with one likelihood for each cluster (axis k). A point is given to the nearest, by the Fisher metric."""

    parts: Sequence[MarginalLikelihood]
    #: Each cluster's best fit in the intrinsic coordinates, and its inverse covariance.
    centre_kd: Real
    precision_kdd: Real

    @property
    def outputs(self) -> np.dtype:
        """The fields that `evaluate` returns."""
        return self.parts[0].outputs

    @property
    def space(self) -> ParameterSpace:
        """The coordinates, with periods cut opposite the first cluster."""
        return self.parts[0].space

    @property
    def n_fast(self) -> int:
        """How many sky positions share each waveform."""
        return self.parts[0].n_fast

    @property
    def expensive(self) -> bool:
        """Whether a point takes many milliseconds."""
        return self.parts[0].expensive

    def cluster(self, point_nd: Real) -> Integer:
        """Return the index of the part that evaluates each point."""
        slow_d, point_tnd = self.space.slow_d, np.array(self.space.twins(point_nd))
        offset_tnkd = shortest_offset(point_tnd[:, :, None, slow_d] - self.centre_kd, self.space.period_d[slow_d])
        return np.einsum("tnkd,kde,tnke->tnk", offset_tnkd, self.precision_kdd, offset_tnkd).min(axis=0).argmin(axis=1)

    def evaluate(self, point_nsd: Real, seed_ns: Integer) -> Records:
        """Return what each point's part does."""
        value_ns, cluster_n = np.empty(seed_ns.shape, self.outputs), self.cluster(point_nsd[:, 0])
        for k in np.unique(cluster_n):
            own_n = cluster_n == k
            value_ns[own_n] = self.parts[k].evaluate(point_nsd[own_n], seed_ns[own_n])
        return value_ns
