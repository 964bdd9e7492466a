"""Keep the sampler supplied with a likelihood that holds: rebuild it on a higher peak, or when its audit fails."""

import logging
from dataclasses import replace

import numpy as np

from mpirift.inference.analysis_state import MAX_FAILED, AnalysisState
from mpirift.inference.approach import Seed, approach
from mpirift.inference.audit import MAX_ERROR, N_AUDITED, Audit, hard_points, largest_error
from mpirift.inference.locate import locate
from mpirift.inference.prepared_likelihood import PreparedLikelihood
from mpirift.inference.problem import Problem
from mpirift.parameters.parameter import SKY_PARAMETERS
from mpirift.runtime.pool import Pool
from mpirift.runtime.stopwatch import stopwatch
from mpirift.sampling.sampler import History, Purpose, Sampler, Save

logger = logging.getLogger("mpirift")

_MAX_REFINEMENT = 5
#: The best of many posterior samples lies within about 3 of the peak in ln L, or 10 where the prior shuns the peak.
_PEAK_MISSED = 20.0
#: A grid point this far above the best fit in ln L shows that the best fit is not on the highest peak.
_HIGHER_PEAK = 6.0
#: While it still helps, an early audit refines the bins at this share of the limit, lest the last one just fail.
_MARGIN = 0.6


class Analysis:
    """One problem, on rank 0. It adds to its `state`."""

    def __init__(self, problem: Problem, pool: Pool, state: AnalysisState, likelihood: PreparedLikelihood) -> None:
        self.problem, self._pool, self.state, self.likelihood = problem, pool, state, likelihood
        self._sampler = Sampler(state.history, pool, problem.seed, problem.effective_samples, state.seconds)

    @classmethod
    def begin(cls, problem: Problem, pool: Pool) -> "Analysis":
        """Find the signal near the problem's start, or raise NoSignalError."""
        seconds = dict[str, float]()
        with stopwatch(seconds, "locate"):
            found = locate(problem, pool, approach(problem), Purpose.LOCATE.rng(problem.seed, 0))
        peaks = f"{found.n_peaks} {'peak' if found.n_peaks == 1 else 'peaks'}"
        logger.info("Found SNR %.1f, with %s to explore (%.1f s)", found.likelihood.snr, peaks, seconds["locate"])
        history = History(found.likelihood.target.space.names, found.proposal)
        state = AnalysisState(found.recipe, history, [], found.n_waveforms, found.n_guide_waveforms, seconds)
        return cls(problem, pool, state, found.likelihood)

    @classmethod
    def resume(cls, problem: Problem, pool: Pool, state: AnalysisState) -> "Analysis":
        """Build the likelihood of a saved state again."""
        likelihood = PreparedLikelihood.of(problem, state.recipe, pool)
        logger.info("Resuming in iteration %d", len(state.history.grids))
        return cls(problem, pool, state, likelihood)

    def run(self, save: Save = lambda force: None) -> None:
        """Iterate until converged, or out of iterations."""
        history = self.state.history
        while history.is_pending or not history.grids or not self._review():
            self._sampler.iterate(self.likelihood.target, save)

    def faults(self) -> list[str]:
        """Return the reasons why the posterior cannot be trusted. There are none if the run has converged."""
        faults = [f"{fault}; raise [run] max_iterations" for fault in self._sampling_faults()]
        if (error := self.state.audit_error) is None or error > MAX_ERROR:
            full_sum = self.problem.full_sum
            remedy = "the model's fast and exact waveforms differ" if full_sum else "set [likelihood] sum = full"
            faults.append(f"the audit finds an error of {error or np.inf:.2g} in ln L, above {MAX_ERROR}; {remedy}")
        if self.state.failed_share > MAX_FAILED:
            faults.append(
                f"the waveform model failed at {self.state.failed_share:.1%} of the posterior's grid points, which "
                "leaves a hole in it; narrow [prior] to where the model works"
            )
        return faults

    def _sampling_faults(self) -> list[str]:
        iterations = self.state.history.iterations
        highest = max(iteration.max_log_likelihood for iteration in iterations[iterations[-1].first_kept :])
        is_reached = highest > self.likelihood.ln_likelihood - _PEAK_MISSED
        return self._sampler.faults() + ["the grids do not reach the likelihood's peak"] * (not is_reached)

    def _review(self) -> bool:
        """After an iteration, mend the likelihood if it needs it. Return whether the run is over."""
        history = self.state.history
        if len(history.grids) >= self.problem.max_iterations:
            self._audit()
            return True
        if history.iterations[-1].max_log_likelihood > self.likelihood.ln_likelihood + _HIGHER_PEAK:
            self._relocate()
        elif not self._sampling_faults() or self._wants_early_audit():
            self._audit()
            if self._wants_refinement():
                self._refine()
        return not self._sampling_faults()

    def _wants_early_audit(self) -> bool:
        """An early audit can save the grids from being made twice, which is worth a third of their cost."""
        likelihood, state = self.likelihood, self.state
        n_terms_in_grids = likelihood.profile.sum.bins.f.size * self.problem.effective_samples
        is_cheap = likelihood.target.expensive or N_AUDITED * likelihood.summed.f.size < n_terms_in_grids / 3
        return is_cheap and state.audit_error is None and state.history.iterations[-1].effective_samples > 100

    def _audit(self) -> None:
        """Audit the posterior, once for each iteration."""
        state, likelihood, iteration = self.state, self.likelihood, len(self.state.history.grids) - 1
        if state.audits and state.audits[-1].iteration == iteration:
            return
        with stopwatch(state.seconds, "audit"):
            target, instrument = likelihood.target, self.problem.observation.instrument
            point_nd = hard_points(
                state.history.posterior(), target.space, Purpose.AUDIT.rng(self.problem.seed, iteration)
            )
            error = largest_error(target, likelihood.summed, instrument, self._pool, point_nd)
        state.audits.append(Audit(error, iteration, state.recipe.refinement))
        state.n_waveforms += 2 * len(point_nd)
        logger.info("Audit: the largest error in ln L is %.2g", error)

    def _wants_refinement(self) -> bool:
        state, refinement, error = self.state, self.state.recipe.refinement, self.state.audit_error or 0.0
        before = min((audit.error for audit in state.audits if audit.refinement == refinement - 1), default=np.inf)
        limit = MAX_ERROR * (_MARGIN if self._sampling_faults() and error < _MARGIN * before else 1.0)
        return error > limit and refinement < _MAX_REFINEMENT and not self.problem.full_sum

    def _refine(self) -> None:
        """Move the fiducial waveform to the posterior's centre, and make the bins finer."""
        state = self.state
        with stopwatch(state.seconds, "audit"):
            centre_d = state.history.posterior().central_point(self.likelihood.target.space.slow_d)
            state.recipe = replace(state.recipe, fiducial_d=centre_d, refinement=state.recipe.refinement + 1)
            del self.likelihood  # to make room for the next
            self.likelihood = PreparedLikelihood.of(self.problem, state.recipe, self._pool)
        state.history.discard()
        state.n_waveforms += 2
        logger.info("Refined the relative binning to %d nodes", self.likelihood.profile.sum.bins.f.size)

    def _relocate(self) -> None:
        """Begin again from the best point of the last grid."""
        state, grid = self.state, self.state.history.grids[-1]
        with stopwatch(state.seconds, "locate"):
            best = np.unravel_index(np.nanargmax(grid.value_ns["log_likelihood"]), grid.seed_ns.shape)
            value, intrinsic_d = grid.value_ns[best], grid.point_nsd[best][self.likelihood.target.space.slow_d]
            seed = Seed(
                intrinsic_d, tuple(value[name] for name in SKY_PARAMETERS), value["lisa_time"], value["log_likelihood"]
            )
            del self.likelihood  # to make room for the next
            rng = Purpose.LOCATE.rng(self.problem.seed, len(state.history.grids))
            found = locate(self.problem, self._pool, seed, rng, guided=False)
        self.likelihood, state.recipe = found.likelihood, found.recipe
        state.history.discard(found.proposal)
        state.n_waveforms += found.n_waveforms
        logger.info("The grid found a higher peak, of SNR %.1f; starting again from it", self.likelihood.snr)
