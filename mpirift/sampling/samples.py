"""Weighted samples, and the statistics that say whether they can be trusted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpirift.numerics.arrays import Boolean, Real, Records
from mpirift.sampling.weights import effective_size, jensen_shannon, normalised


@dataclass(frozen=True, eq=False)
class Samples:
    """Points with the target's outputs there. Their importance weights sum to the evidence."""

    point_nd: Real
    value_n: Records
    ln_weight_n: Real

    @cached_property
    def weight_n(self) -> Real:
        """The weights, scaled to sum to one."""
        return normalised(self.ln_weight_n)

    @cached_property
    def effective_size(self) -> float:
        """The number of independent draws that these are worth."""
        return effective_size(self.weight_n)

    @property
    def ln_evidence(self) -> float:
        """ln of the Bayes factor of signal against noise."""
        return float(np.logaddexp.reduce(self.ln_weight_n))

    @property
    def ln_evidence_error(self) -> float:
        """Its standard error."""
        return float(np.sqrt(max(1 / max(self.effective_size, 1) - 1 / self.weight_n.size, 0)))

    @property
    def largest_share(self) -> float:
        """The heaviest point's part of the sum of squared weights."""
        return float(self.weight_n.max() ** 2 * self.effective_size)

    @property
    def ln_weight_spread(self) -> float:
        """The standard deviation of ln(posterior / proposal) over the posterior."""
        weighted_n = self.weight_n > 0
        return (
            float(np.sqrt(np.cov(self.ln_weight_n[weighted_n], aweights=self.weight_n[weighted_n], ddof=0)))
            if weighted_n.any()
            else 0.0
        )

    def central_point(self, counted_d: Boolean) -> Real:
        """Return some coordinates of the sample that is nearest to the mean in them."""
        point_nd = self.point_nd[:, counted_d]
        offset_nd = point_nd - self.weight_n @ point_nd
        distance_n = (offset_nd**2 / (self.weight_n @ offset_nd**2 + 1e-24)).sum(axis=1)
        return point_nd[np.argmin(np.where(self.weight_n > 0, distance_n, np.inf))]

    def divergence(self, other: Samples) -> float:
        """Return the largest Jensen-Shannon divergence, in bits, among the marginals of the coordinates."""
        if not min(self.effective_size, other.effective_size) > 0:
            return 1.0
        pairs = zip(self.point_nd.T, other.point_nd.T, strict=True)
        return max((jensen_shannon(a, self.weight_n, b, other.weight_n) for a, b in pairs), default=0.0)

    def agrees_with(self, other: Samples) -> bool:
        """Return whether two independent sets differ by no more than their sizes explain."""
        scatter = 1 / max(self.effective_size, 1) + 1 / max(other.effective_size, 1)
        # 8 ln 2 JSD / scatter is chi-squared with nine degrees of freedom, which exceeds 28 once in a thousand.
        return (
            self.divergence(other) < 28 * scatter / (8 * np.log(2))
            and abs(self.ln_evidence - other.ln_evidence)
            < 3.5 * np.hypot(self.ln_evidence_error, other.ln_evidence_error) + 0.01
        )
