"""The RIFT iteration: lay a grid, evaluate its marginal likelihoods on all ranks, fit, and go on until converged.

Random numbers depend only on the seed and the iteration, and grid sizes only on earlier results. So the samples are
the same on any number of ranks and after any restart.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from mpirift.errors import InputError
from mpirift.inference import audit
from mpirift.inference.approach import Foothold, approach
from mpirift.inference.locate import locate
from mpirift.inference.problem import Problem
from mpirift.inference.setup import Setup
from mpirift.inference.state import Audit, Record, State
from mpirift.likelihood.marginal_likelihood import Points, evaluate
from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.runtime.checkpoint import Tree
from mpirift.runtime.console import progress
from mpirift.runtime.pool import Pool
from mpirift.sampling.grid import MAX_DOMINANCE, MAX_JSD, Grid, Samples, first_kept, ln_shares, pooled

logger = logging.getLogger("mpirift")

#: Offers the state for saving: (a function that returns it, whether it must be saved now).
Checkpoint = Callable[[Callable[[], Tree], bool], None]

#: Grids are multiples of this size, so that as many ranks finish together.
GRID_UNIT = 512
#: Skies that share each waveform of a costly model.
_SKIES_PER_COSTLY_WAVEFORM = 12
#: The share of puffed draws while the fit is poor, and once it is good.
_WIDE_PUFF, _PUFF = 0.3, 0.1
#: Below this efficiency a fit is poor.
_POOR = 0.15
_MAX_REFINEMENT = 5
#: The best of many posterior samples lies within about 3 of the peak in ln L, or 10 where the prior shuns the peak.
_PEAK_MISSED = 20.0
#: The share of the posterior's grid points at which the model may fail.
MAX_FAILED = 0.005

_LOCATE, _DRAW, _FIT, _AUDIT, RESAMPLE = range(5)


def skies_per_point(problem: Problem) -> int:
    """Return how many sky positions share each waveform."""
    shared = problem.model.costly and not problem.full_sum and problem.prior.fixed_sky is None
    return _SKIES_PER_COSTLY_WAVEFORM if shared else 1


class Analysis:
    """One problem's iteration, on rank 0. It begins by locating the peaks, unless given a saved state."""

    def __init__(
        self,
        problem: Problem,
        pool: Pool,
        saved: Tree | None = None,
        checkpoint: Checkpoint = lambda state, force: None,
    ) -> None:
        self.problem, self._pool, self._checkpoint = problem, pool, checkpoint
        began = time.perf_counter()
        if saved is None:
            found = locate(problem, pool, approach(problem), self.rng(_LOCATE, 0))
            self.setup = found.setup
            self.state = State(
                found.reference,
                found.fit,
                list(problem.prior.extra),
                n_waveforms=found.n_waveforms,
                n_guide_waveforms=found.n_guide_waveforms,
                seconds={"locate": time.perf_counter() - began},
            )
            logger.info(
                "Found SNR %.1f, with %d %s to explore (%.1f s)",
                found.setup.snr,
                found.n_peaks,
                "peak" if found.n_peaks == 1 else "peaks",
                self.state.seconds["locate"],
            )
        else:
            self.state = State.from_tree(saved)
            self.setup = Setup.of(problem, self.state.reference, pool)
            logger.info("Resuming in iteration %d", len(self.state.grids))

    def rng(self, purpose: int, iteration: int) -> np.random.Generator:
        """Return the random numbers for one step of one iteration."""
        return np.random.default_rng([self.problem.seed, iteration, purpose])

    @property
    def posterior(self) -> Samples:
        """The weighted samples of the last finished iteration's posterior."""
        return self._posterior(len(self.state.records))

    def _posterior(self, n_iterations: int) -> Samples:
        return pooled(self.state.grids[self.state.records[n_iterations - 1].first_kept : n_iterations])

    @property
    def _audits(self) -> list[Audit]:
        return [item for item in self.state.audits if item.iteration >= self.state.first_valid]

    @property
    def audit_error(self) -> float:
        """The largest error that the audits of the present likelihood found; infinite before the first."""
        return max((item.error for item in self._audits), default=np.inf)

    def run(self) -> None:
        """Iterate until converged, or out of iterations."""
        state = self.state
        if not state.grids:
            self._add_grid()
            self._checkpoint(state.to_tree, True)
        while True:
            if len(state.records) < len(state.grids):
                self._evaluate(state.grids[-1])
                self._record()
                self._checkpoint(state.to_tree, True)
            last = len(state.grids) >= self.problem.max_iterations
            if not last and self._relocate():
                self._add_grid()
                continue
            if last or not self._sampling_faults() or self._wants_early_audit():
                self._audit()
                if not last:
                    self._refine()
            if last or not self._sampling_faults():
                return
            self._refit()
            self._add_grid()

    def _wants_early_audit(self) -> bool:
        """An early audit can save the grids from being made twice, which is worth a third of their cost."""
        problem, n_nodes = self.problem, self.setup.surface.sum.panels.f.size
        cheap = audit.N_POINTS * self.setup.data.f.size < n_nodes * problem.effective_samples / 3
        is_due = not self._audits and self.state.records[-1].effective_samples > 100
        return is_due and (cheap or problem.model.costly or problem.full_sum)

    def faults(self) -> list[str]:
        """Return the reasons why the posterior cannot be trusted. There are none if the run has converged."""
        faults = [f"{fault}; raise [run] max_iterations" for fault in self._sampling_faults()]
        if not self.audit_error <= audit.MAX_ERROR:
            faults.append(
                f"the audit finds an error of {self.audit_error:.2g} in ln L, above {audit.MAX_ERROR}; "
                + (
                    "the model's fast and exact waveforms differ"
                    if self.problem.full_sum
                    else "set [likelihood] sum = full"
                )
            )
        kept = self.state.grids[self.state.records[-1].first_kept :]
        if (failed := sum(grid.n_failed for grid in kept) / sum(grid.size for grid in kept)) > MAX_FAILED:
            faults.append(
                f"the waveform model failed at {failed:.1%} of the posterior's grid points, which leaves a "
                "hole in it; narrow [prior] to where the model works"
            )
        return faults

    def _settled(self) -> bool:
        """Whether two or more grids of the present likelihood agree."""
        return self.state.first_valid <= self.state.records[-1].first_kept < len(self.state.grids) - 1

    def _sampling_faults(self) -> list[str]:
        record, wanted = self.state.records[-1], self.problem.effective_samples
        highest = max(kept.max_log_likelihood for kept in self.state.records[record.first_kept :])
        checks = (
            (self._settled(), "successive grids do not agree yet"),
            (
                record.effective_samples >= wanted,
                f"there are {record.effective_samples:.0f} effective samples of {wanted}",
            ),
            (record.jsd <= MAX_JSD, f"the last iteration moved a marginal by {record.jsd:.2g} bit, above {MAX_JSD}"),
            (highest > self.setup.height - _PEAK_MISSED, "the grids do not reach the likelihood's peak"),
            (record.dominance <= MAX_DOMINANCE, "one point dominates the importance weights"),
        )
        return [fault for holds, fault in checks if not holds]

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.state.seconds[stage] = self.state.seconds.get(stage, 0.0) + time.perf_counter() - began

    def _plan(self) -> tuple[int, float]:
        """Return the next grid's size and puff."""
        state, wanted = self.state, self.problem.effective_samples
        least, n_grids = GRID_UNIT * (1 if self.problem.model.costly else 2), len(state.grids) - state.first_located
        if not n_grids:
            return least, _WIDE_PUFF
        record = state.records[-1]
        held = record.effective_samples if record.first_kept >= state.first_valid else 0.0
        # Grids grow with what is known, and slowly in any case, in case the fit is short of points.
        most = min(max(6 * held, least * min(1.3 ** (n_grids - 1), 16)), 128 * GRID_UNIT)
        efficiency = max(record.efficiency, record.effective_samples / self.posterior.weight_n.size, 1e-3)
        needed = max(
            1.04 * (wanted - held) / efficiency,
            GRID_UNIT if self._settled() else least,
            0.0 if record.dominance <= MAX_DOMINANCE else held,
        )
        puff = _WIDE_PUFF if efficiency < _POOR and n_grids < 8 else _PUFF
        return GRID_UNIT * int(np.ceil(min(needed, most) / GRID_UNIT)), puff

    def _add_grid(self) -> None:
        with self._timing("fit"):
            state, surface, (size, puff) = self.state, self.setup.surface, self._plan()
            prior, rng = surface.templates.prior, self.rng(_DRAW, len(state.grids))
            draws = state.fit.draw(prior, size, skies_per_point(self.problem), puff, rng)
            shape = draws.ln_density_ns.shape
            ln_measure_ns = prior.ln_intrinsic_density(draws.intrinsic_nd)[:, None] - draws.ln_density_ns
            if prior.fixed_sky is None:
                ecliptic_nsd = surface.ecliptic(draws.sky_nsd)
                ln_measure_ns += surface.ln_sky_prior(draws.sky_nsd)
            else:
                ecliptic_nsd = np.tile(prior.fixed_sky, (*shape, 1))
            state.grids.append(
                Grid(
                    draws.intrinsic_nd,
                    draws.sky_nsd,
                    ecliptic_nsd,
                    rng.integers(2**32, size=shape),
                    ln_measure_ns,
                    np.full((*shape, len(marginal.COLUMNS)), np.nan),
                    np.zeros(size, bool),
                    state.reference.stretch.epoch,
                )
            )

    def _evaluate(self, grid: Grid) -> None:
        waiting = np.flatnonzero(~grid.done_n)
        slow = self.problem.model.costly or self.problem.full_sum
        per_task = 1 if slow else int(np.clip(waiting.size // (8 * self._pool.size), 1, 128))
        chunks = [waiting[first : first + per_task] for first in range(0, waiting.size, per_task)]
        tasks = [Points(grid.intrinsic_nd[chunk], grid.ecliptic_nsd[chunk], grid.seed_ns[chunk]) for chunk in chunks]
        with self._timing("grids"), progress(f"Iteration {len(self.state.grids)}", waiting.size) as advance:
            for index, value_nsd in self._pool.map(evaluate, self.setup.likelihood, tasks):
                grid.value_nsd[chunks[index]], grid.done_n[chunks[index]] = value_nsd, True
                advance(chunks[index].size)
                self._checkpoint(self.state.to_tree, False)

    def _record(self) -> None:
        with self._timing("fit"):
            state, grid = self.state, self.state.grids[-1]
            if grid.samples.effective_size == 0:
                raise InputError(f"no grid point has a likelihood; the model failed at {grid.n_failed} of {grid.size}")
            first = first_kept(state.grids, state.first_valid)
            posterior = pooled(state.grids[first:])
            record = Record(
                first,
                posterior.effective_size,
                posterior.divergence(self.posterior) if state.records else 1.0,
                posterior.dominance,
                grid.size,
                grid.samples.effective_size / grid.size,
                grid.samples.fit_error,
                float(np.nanmax(grid.value_nsd[..., marginal.LN_LIKELIHOOD])),
                grid.n_failed,
            )
            state.records.append(record)
        logger.info(
            "Iteration %d: %d points at %.0f%% efficiency; %.0f effective samples, JSD %.1e bit%s",
            len(state.grids),
            grid.size,
            100 * record.efficiency,
            record.effective_samples,
            record.jsd,
            f"; the model failed at {grid.n_failed}" if grid.n_failed else "",
        )

    def _refit(self) -> None:
        with self._timing("fit"):
            state = self.state
            grids = state.grids[max(min(state.records[-1].first_kept, len(state.grids) - 2), state.first_located) :]
            ln_weight_ns = np.vstack(
                [grid.ln_weight_ns + share for grid, share in zip(grids, ln_shares(grids), strict=True)]
            )
            state.fit = state.fit.refitted(
                self.setup.surface.templates.prior,
                np.vstack([grid.intrinsic_nd for grid in grids]),
                np.vstack([grid.sky_nsd for grid in grids]),
                ln_weight_ns,
                self.rng(_FIT, len(state.grids)),
            )

    def _relocate(self) -> bool:
        """Begin again from the best grid point, if that lies well above the peak that was found."""
        state, grid = self.state, self.state.grids[-1]
        if not state.records[-1].max_log_likelihood > self.setup.height + 6:
            return False
        with self._timing("locate"):
            n, s = np.unravel_index(np.nanargmax(grid.value_nsd[..., marginal.LN_LIKELIHOOD]), grid.seed_ns.shape)
            foothold = Foothold(
                grid.intrinsic_nd[n],
                tuple(grid.ecliptic_nsd[n, s]),
                grid.epoch + grid.value_nsd[n, s, marginal.DELAY],
                state.records[-1].max_log_likelihood,
            )
            del self.setup  # to make room for the next
            found = locate(self.problem, self._pool, foothold, self.rng(_LOCATE, len(state.grids)), guided=False)
            self.setup, state.reference, state.fit = found.setup, found.reference, found.fit
            state.first_located = state.first_valid = len(state.grids)
            state.n_waveforms += found.n_waveforms
        logger.info("The grid found a higher peak, of SNR %.1f; starting again from it", self.setup.snr)
        return True

    def _audit(self) -> None:
        """Audit the posterior, once for each iteration."""
        state, iteration = self.state, len(self.state.grids) - 1
        if state.audits and state.audits[-1].iteration == iteration:
            return
        with self._timing("audit"):
            posterior, instrument = self.posterior, self.problem.observation.instrument
            hard = audit.hard_points(posterior, self.rng(_AUDIT, iteration))
            error = audit.audit(
                self.setup.likelihood,
                self.setup.data,
                instrument,
                self._pool,
                posterior.intrinsic_nd[hard],
                posterior.ecliptic_nd[hard],
            )
            state.audits.append(Audit(error, iteration, state.reference.refinement))
            state.n_waveforms += 2 * hard.size
        logger.info("Audit: the largest error in ln L is %.2g", error)

    def _refine(self) -> None:
        """If the audit calls for it, move the carrier to the posterior's centre and halve the panels."""
        state, refinement = self.state, self.state.reference.refinement
        before = min((item.error for item in state.audits if item.refinement == refinement - 1), default=np.inf)
        # While refining helps, an early audit keeps a margin, lest the last one throw the whole posterior away.
        cautious = bool(self._sampling_faults()) and self.audit_error < 0.6 * before
        if (
            self.audit_error <= audit.MAX_ERROR * (0.6 if cautious else 1.0)
            or refinement == _MAX_REFINEMENT
            or self.problem.full_sum
        ):
            return
        with self._timing("audit"):
            state.reference = replace(
                state.reference, carrier_d=self.posterior.central_point, refinement=refinement + 1
            )
            del self.setup  # to make room for the next
            self.setup, state.first_valid = Setup.of(self.problem, state.reference, self._pool), len(state.grids)
            state.n_waveforms += 2
        logger.info("Refined the compressed sum to %d nodes", self.setup.surface.sum.panels.f.size)
