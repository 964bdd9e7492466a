"""Evaluated grids, the posterior that they give, and the tests of whether it can be trusted.

Each grid is drawn from a known density, so its points carry exact importance weights. The posterior pools the latest
grids. A poor fit then costs efficiency, and causes no bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.numerics.arrays import Boolean, Integer, Real
from mpirift.sampling.proposal import pick_skies
from mpirift.sampling.weights import effective_size, jensen_shannon, normalised

MAX_JSD = 0.001
#: The largest part of the weights' variance that one point may bring.
MAX_DOMINANCE = 0.2


@dataclass(frozen=True, eq=False)
class Grid:
    """One iteration's points, each with several skies (axis s). Evaluating them fills `value_nsd` and `done_n`."""

    intrinsic_nd: Real
    #: The fit's coordinates on the sky, and the same positions in the ecliptic frame.
    sky_nsd: Real
    ecliptic_nsd: Real
    seed_ns: Integer
    #: ln(prior / density): what turns a marginal likelihood into a point's part of the evidence.
    ln_measure_ns: Real
    #: The marginaliser's columns; NaN where the model failed.
    value_nsd: Real
    done_n: Boolean
    #: The time from which the delays count.
    epoch: float

    @property
    def size(self) -> int:
        """The number of points, which is the number of waveforms."""
        return self.done_n.size

    @property
    def n_failed(self) -> int:
        """The number of evaluated points at which the model failed."""
        return int(np.count_nonzero(np.isnan(self.value_nsd[:, 0, 0]) & self.done_n))

    @cached_property
    def ln_weight_ns(self) -> Real:
        """Weights whose sum estimates the evidence. Ask only once every point is done."""
        return (
            np.nan_to_num(self.value_nsd[..., marginal.LN_MARGINAL], nan=-np.inf, neginf=-np.inf) + self.ln_measure_ns
        )

    @cached_property
    def samples(self) -> "Samples":
        """Each point with one of its skies, drawn by weight, and the weight of all of them."""
        ln_weight_n = np.logaddexp.reduce(self.ln_weight_ns, axis=1)
        within_ns = np.exp(self.ln_weight_ns - np.where(np.isfinite(ln_weight_n), ln_weight_n, 0)[:, None])
        picked = np.arange(self.size), pick_skies(within_ns, np.random.default_rng(self.seed_ns[0]))
        return Samples(self.intrinsic_nd, self.ecliptic_nsd[picked], self.value_nsd[picked], ln_weight_n)


@dataclass(frozen=True, eq=False)
class Samples:
    """Weighted samples of all parameters. The weights sum to the evidence."""

    intrinsic_nd: Real
    ecliptic_nd: Real
    value_nd: Real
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
    def dominance(self) -> float:
        """The heaviest point's part of the sum of squared weights."""
        return float(self.weight_n.max() ** 2 * self.effective_size)

    @property
    def fit_error(self) -> float:
        """The standard deviation of ln(posterior / fit) over the posterior."""
        heard = self.weight_n > 0
        return (
            float(np.sqrt(np.cov(self.ln_weight_n[heard], aweights=self.weight_n[heard], ddof=0)))
            if heard.any()
            else 0.0
        )

    @property
    def central_point(self) -> Real:
        """The intrinsic coordinates of the sample nearest to their mean."""
        offset_nd = self.intrinsic_nd - self.weight_n @ self.intrinsic_nd
        distance_n = (offset_nd**2 / (self.weight_n @ offset_nd**2 + 1e-24)).sum(axis=1)
        return self.intrinsic_nd[np.argmin(np.where(self.weight_n > 0, distance_n, np.inf))]

    def divergence(self, other: "Samples") -> float:
        """Return the largest Jensen-Shannon divergence, in bits, among the marginals of the grid's coordinates."""
        if not min(self.effective_size, other.effective_size) > 0:
            return 1.0
        mine, theirs = (np.column_stack([samples.intrinsic_nd, samples.ecliptic_nd]).T for samples in (self, other))
        return max(jensen_shannon(a, self.weight_n, b, other.weight_n) for a, b in zip(mine, theirs, strict=True))

    def agrees_with(self, other: "Samples") -> bool:
        """Return whether two independent sets differ by no more than their sizes explain."""
        scatter = 1 / max(self.effective_size, 1) + 1 / max(other.effective_size, 1)
        # 8 ln 2 JSD / scatter is chi-squared with nine degrees of freedom, which exceeds 28 once in a thousand.
        return (
            self.divergence(other) < 28 * scatter / (8 * np.log(2))
            and abs(self.ln_evidence - other.ln_evidence)
            < 3.5 * np.hypot(self.ln_evidence_error, other.ln_evidence_error) + 0.01
        )


def ln_shares(grids: Sequence[Grid]) -> Real:
    """Return each grid's part in a pool of them. It depends on their sizes alone, which keeps the pool unbiased."""
    size = np.array([grid.size for grid in grids])
    return np.log(size / size.sum())


def pooled(grids: Sequence[Grid]) -> Samples:
    """Return the samples of several grids as one set."""
    parts = [grid.samples for grid in grids]
    return Samples(
        np.vstack([part.intrinsic_nd for part in parts]),
        np.vstack([part.ecliptic_nd for part in parts]),
        np.vstack([part.value_nd for part in parts]),
        np.concatenate([part.ln_weight_n + share for part, share in zip(parts, ln_shares(grids), strict=True)]),
    )


def first_kept(grids: Sequence[Grid], earliest: int) -> int:
    """Return the index, from `earliest` on, of the first grid to pool with all later ones.

    It is the one that gives the most effective samples, among those that agree with the grids after them.
    """
    sizes = {
        first: effective_size(
            normalised(np.concatenate([grid.samples.ln_weight_n + np.log(grid.size) for grid in grids[first:]]))
        )
        for first in range(earliest, len(grids))
    }
    for first in sorted(sizes, key=lambda first: -sizes[first]):
        if first == len(grids) - 1 or grids[first].samples.agrees_with(pooled(grids[first + 1 :])):
            return first
    return len(grids) - 1
