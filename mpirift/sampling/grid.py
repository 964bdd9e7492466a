"""A grid, as RIFT calls one iteration's batch of points, and the pooling of several into a posterior.

Each grid is drawn from a known proposal density, so its points carry exact importance weights. A poor proposal then
costs efficiency, and causes no bias. Axis s runs over the fast draws that share one point's slow coordinates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpirift.numerics.arrays import Boolean, Integer, Real, Records
from mpirift.sampling.samples import Samples
from mpirift.sampling.weights import effective_size, normalised, pick_in_rows, relative_weights


@dataclass(frozen=True, eq=False)
class Grid:
    """Points, and room for the target's outputs: evaluating them fills `value_ns` and `done_n`."""

    point_nsd: Real
    seed_ns: Integer
    #: ln(prior / proposal), with the proposal scaled to the number of draws.
    ln_measure_ns: Real
    value_ns: Records
    done_n: Boolean

    @property
    def size(self) -> int:
        """The number of draws of the slow coordinates."""
        return self.done_n.size

    @property
    def n_failed(self) -> int:
        """The number of evaluated points at which the target gave no value."""
        return int(np.count_nonzero(np.isnan(self.value_ns["ln_marginal"][:, 0]) & self.done_n))

    @cached_property
    def ln_weight_ns(self) -> Real:
        """Weights whose sum estimates the evidence. Ask only once every point is done."""
        return np.nan_to_num(self.value_ns["ln_marginal"], nan=-np.inf, neginf=-np.inf) + self.ln_measure_ns

    @cached_property
    def samples(self) -> Samples:
        """Each point with one of its fast draws, chosen by weight, and with the weight of all of them."""
        rng = np.random.default_rng(self.seed_ns[0])
        picked = np.arange(self.size), pick_in_rows(relative_weights(self.ln_weight_ns), rng)
        return Samples(self.point_nsd[picked], self.value_ns[picked], np.logaddexp.reduce(self.ln_weight_ns, axis=1))


def pooled(grids: Sequence[Grid]) -> Samples:
    """Return the samples of several grids as one set."""
    parts = [grid.samples for grid in grids]
    return Samples(
        np.vstack([part.point_nd for part in parts]),
        np.concatenate([part.value_n for part in parts]),
        np.concatenate([part.ln_weight_n + share for part, share in zip(parts, ln_shares(grids), strict=True)]),
    )


def ln_shares(grids: Sequence[Grid]) -> Real:
    """Return each grid's part in a pool of them. It depends on their sizes alone, which keeps the pool unbiased."""
    size = np.array([grid.size for grid in grids])
    return np.log(size / size.sum())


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
