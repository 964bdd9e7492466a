"""Adaptive importance sampling, as RIFT iterates: draw a grid, evaluate it on all ranks, and refit the proposal.

Random numbers depend only on the seed and the iteration, and grid sizes only on earlier results. So the samples are
the same on any number of ranks and after any restart.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from mpirift.errors import InputError
from mpirift.numerics.arrays import Integer, Real, Records, blocks
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.runtime.console import progress
from mpirift.runtime.pool import Pool
from mpirift.runtime.stopwatch import stopwatch
from mpirift.sampling.clustered_proposal import ClusteredProposal
from mpirift.sampling.grid import Grid, first_kept, ln_shares, pooled
from mpirift.sampling.regression import regressed
from mpirift.sampling.samples import Samples
from mpirift.sampling.target import Target

logger = logging.getLogger("mpirift")

#: Offers to save the state. With True it must be saved now.
Save = Callable[[bool], None]

#: Grids are multiples of this size, so that as many ranks finish together.
GRID_UNIT = 512
#: The limits of convergence: a marginal's last change (bit), and one point's part of the sum of squared weights.
MAX_JSD, MAX_SHARE = 0.001, 0.2
#: The share of puffed draws while the efficiency is below `_POOR`, and once it is above.
_WIDE_PUFF, _PUFF, _POOR = 0.3, 0.1, 0.15


class Purpose(Enum):
    """The independent streams of random numbers within one iteration."""

    LOCATE, DRAW, FIT, AUDIT, RESAMPLE, IMAGES = range(6)

    def rng(self, seed: int, iteration: int) -> np.random.Generator:
        """Return this stream."""
        return np.random.default_rng([seed, iteration, self.value])


@dataclass(frozen=True)
class Iteration:
    """How the posterior stood after one iteration. The fields are keys of summary.json."""

    #: The iterations from this one on, counted from 0, make up the posterior.
    first_kept: int
    effective_samples: float
    #: The largest divergence of a marginal from the previous iteration's posterior, in bits.
    jsd: float
    #: The heaviest point's part of the sum of squared weights.
    dominance: float
    #: These describe this iteration's grid alone.
    points: int
    efficiency: float
    fit_error: float
    max_log_likelihood: float
    failed_waveforms: int


@dataclass
class History:
    """All that a sampler has done. The latest grid may be only partly evaluated, and then has no `Iteration` yet."""

    #: The names of the points' coordinates, in order.
    names: tuple[str, ...]
    proposal: ClusteredProposal
    grids: list[Grid] = field(default_factory=list)
    iterations: list[Iteration] = field(default_factory=list)
    #: The first grid that the proposal may learn from, and the first that was evaluated with the present target.
    first_fitted: int = 0
    first_valid: int = 0

    @property
    def is_pending(self) -> bool:
        """Whether the latest grid awaits its evaluation."""
        return len(self.iterations) < len(self.grids)

    def posterior(self, iteration: int = -1) -> Samples:
        """Return the weighted samples as they stood after an iteration, by default the last that has ended."""
        return pooled(self.grids[self.iterations[iteration].first_kept : range(len(self.iterations))[iteration] + 1])

    def discard(self, proposal: ClusteredProposal | None = None) -> None:
        """Keep the grids so far out of the posterior, as the target has changed. A new `proposal` forgets them too."""
        self.first_valid = len(self.grids)
        if proposal is not None:
            self.proposal, self.first_fitted = proposal, len(self.grids)


@dataclass(frozen=True, eq=False)
class Sampler:
    """Adds to a `history`, on rank 0, until it holds enough effective samples."""

    history: History
    pool: Pool
    seed: int
    effective_samples: int
    #: Wall-clock time is added to the stages "grids" and "fit".
    seconds: dict[str, float] = field(default_factory=dict)

    def iterate(
        self, target: Target, save: Save = lambda force: None, vet: Callable[[Grid], None] = lambda grid: None
    ) -> None:
        """Evaluate the pending grid, or else a new one. `vet` may correct its values before they count."""
        history = self.history
        if history.names != target.space.names:
            raise ValueError(f"the history has the coordinates {history.names}, and the target {target.space.names}")
        if not history.is_pending:
            with stopwatch(self.seconds, "fit"):
                self._refit(target.space)
                history.grids.append(self._draw(target))
            if len(history.grids) == 1:
                save(True)
        with stopwatch(self.seconds, "grids"):
            self._evaluate(target, history.grids[-1], save)
            vet(history.grids[-1])
        with stopwatch(self.seconds, "fit"):
            grid = history.grids[-1]
            grid.ln_measure_ns[:] += target.space.ln_output_prior(grid.point_nsd, grid.value_ns)
            history.iterations.append(self._describe(grid))
        save(True)

    def faults(self) -> list[str]:
        """Return the reasons to go on. There are none once the sampler has converged."""
        last, wanted = self.history.iterations[-1], self.effective_samples
        checks = (
            (self._grids_agree, "successive grids do not agree yet"),
            (last.effective_samples >= wanted, f"there are {last.effective_samples:.0f} effective samples of {wanted}"),
            (last.jsd <= MAX_JSD, f"the last iteration moved a marginal by {last.jsd:.2g} bit, above {MAX_JSD}"),
            (last.dominance <= MAX_SHARE, "one point dominates the importance weights"),
        )
        return [fault for holds, fault in checks if not holds]

    @property
    def _grids_agree(self) -> bool:
        """Whether the posterior pools two or more grids of the present target."""
        history = self.history
        return history.first_valid <= history.iterations[-1].first_kept < len(history.grids) - 1

    def _refit(self, space: ParameterSpace) -> None:
        history, n_grids = self.history, len(self.history.grids)
        if n_grids == history.first_fitted:
            return
        rng = Purpose.FIT.rng(self.seed, n_grids)
        if history.proposal.has_networks:
            history.proposal = regressed(history.proposal, space, history.grids[history.first_fitted :], self.pool, rng)
            return
        grids = history.grids[max(min(history.iterations[-1].first_kept, n_grids - 2), history.first_fitted) :]
        history.proposal = history.proposal.refitted(
            space,
            np.vstack([grid.point_nsd for grid in grids]),
            np.vstack([grid.ln_weight_ns + share for grid, share in zip(grids, ln_shares(grids), strict=True)]),
            rng,
        )

    def _plan(self, least: int) -> tuple[int, float]:
        """Return the next grid's size and puff."""
        history = self.history
        if not (n_grids := len(history.grids) - history.first_fitted):
            return least, _WIDE_PUFF
        last = history.iterations[-1]
        held = last.effective_samples if last.first_kept >= history.first_valid else 0.0
        # Grids grow with the effective samples so far. They also grow slowly without, in case the fit lacks points.
        most = min(max(6 * held, least * min(1.3 ** (n_grids - 1), 16)), 128 * GRID_UNIT)
        n_pooled = sum(grid.size for grid in history.grids[last.first_kept :])
        efficiency = max(last.efficiency, last.effective_samples / n_pooled, 1e-3)
        needed = max(
            1.04 * (self.effective_samples - held) / efficiency,
            GRID_UNIT if self._grids_agree else least,
            0.0 if last.dominance <= MAX_SHARE else held,
        )
        puff = _WIDE_PUFF if (efficiency < _POOR and n_grids < 8) or history.proposal.has_networks else _PUFF
        return GRID_UNIT * int(np.ceil(min(needed, most) / GRID_UNIT)), puff

    def _draw(self, target: Target) -> Grid:
        size, puff = self._plan(GRID_UNIT * (4 if self.history.proposal.has_networks else 1 if target.expensive else 2))
        rng = Purpose.DRAW.rng(self.seed, len(self.history.grids))
        point_nsd, ln_density_ns = self.history.proposal.draw(target.space, size, target.n_fast, puff, rng)
        return Grid(
            point_nsd,
            rng.integers(2**32, size=ln_density_ns.shape),
            target.space.ln_prior(point_nsd) - ln_density_ns,
            np.full(ln_density_ns.shape, np.nan, target.outputs),
            np.zeros(size, bool),
        )

    def _evaluate(self, target: Target, grid: Grid, save: Save) -> None:
        waiting = np.flatnonzero(~grid.done_n)
        per_task = 1 if target.expensive else int(np.clip(waiting.size // (8 * self.pool.size), 1, 128))
        parts = [waiting[part] for part in blocks(waiting.size, size=per_task)]
        tasks = [(grid.point_nsd[part], grid.seed_ns[part]) for part in parts]
        with progress(f"Iteration {len(self.history.grids)}", waiting.size) as advance:
            for index, value_ns in self.pool.map(evaluate_part, target, tasks):
                grid.value_ns[parts[index]] = value_ns
                grid.done_n[parts[index]] = True
                advance(parts[index].size)
                save(False)

    def _describe(self, grid: Grid) -> Iteration:
        history = self.history
        if grid.samples.effective_size == 0 and np.isfinite(grid.value_ns["ln_marginal"]).any():
            raise InputError(f"the prior excludes all {grid.size} points of a grid about the signal; widen [prior]")
        if grid.samples.effective_size == 0:
            raise InputError(f"no grid point has a likelihood; the model failed at {grid.n_failed} of {grid.size}")
        first = first_kept(history.grids, history.first_valid)
        posterior = pooled(history.grids[first:])
        iteration = Iteration(
            first,
            posterior.effective_size,
            posterior.divergence(history.posterior()) if history.iterations else 1.0,
            posterior.largest_share,
            grid.size,
            grid.samples.effective_size / grid.size,
            grid.samples.ln_weight_spread,
            float(grid.value_ns["log_likelihood"][np.isfinite(grid.ln_weight_ns)].max()),
            grid.n_failed,
        )
        logger.info(
            "Iteration %d: %d points at %.0f%% efficiency; %.0f effective samples, JSD %.1e bit%s",
            len(history.grids),
            grid.size,
            100 * iteration.efficiency,
            iteration.effective_samples,
            iteration.jsd,
            f"; the model failed at {grid.n_failed}" if grid.n_failed else "",
        )
        return iteration


def evaluate_part(target: Target, task: tuple[Real, Integer]) -> Records:
    """Evaluate some points with their seeds, on any rank."""
    return target.evaluate(*task)
