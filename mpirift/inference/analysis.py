"""Keep the sampler supplied with a likelihood that holds: rebuild it for a higher peak, a wider prior or finer bins."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mpirift.data.observation import Observation
from mpirift.inference.analysis_state import MAX_FAILED, AnalysisState
from mpirift.inference.audit import MAX_ERROR, N_AUDITED, Audit, hard_points, largest_error, slow_form
from mpirift.inference.default_bounds import covering
from mpirift.inference.global_search import GlobalSearch, SearchProgress
from mpirift.inference.locate import Locator
from mpirift.inference.missed_modes import N_MIRRORED, with_missed_modes
from mpirift.inference.prepared_likelihood import PreparedLikelihood, clustered
from mpirift.inference.problem import Problem
from mpirift.inference.refinement import Refiner
from mpirift.inference.seed import Seed
from mpirift.inference.segments import FAINT_SNR
from mpirift.inference.surrogate_trainer import SurrogateTrainer, wants_surrogate
from mpirift.likelihood.marginal_likelihood import source_columns
from mpirift.numerics.arrays import Real
from mpirift.parameters.binary import mass_and_spin_combinations
from mpirift.parameters.parameter import SKY_PARAMETERS
from mpirift.parameters.prior import Prior
from mpirift.runtime.pool import Pool, WatchedPool
from mpirift.runtime.stopwatch import stopwatch
from mpirift.sampling.clustered_proposal import ClusteredProposal
from mpirift.sampling.grid import Grid
from mpirift.sampling.sampler import History, Purpose, Sampler, Save
from mpirift.sampling.weights import resample

logger = logging.getLogger("mpirift")

#: About how many grid points a faint source takes for each effective sample.
_POINTS_PER_SAMPLE = 5
#: The effective samples that an early audit, or a look at the prior's bounds, needs.
_FEWEST_SAMPLES = 100
#: The best of many posterior samples lies within about 3 of the peak in ln L, or 10 where the prior shuns the peak.
_PEAK_MISSED = 20.0
#: A grid point this far above the best fit in ln L shows that the best fit is not on the highest peak.
_HIGHER_PEAK = 6.0
#: A change in ln L_marg that is more than the scatter of its integral.
_CHANGED = 0.1


class Analysis:
    """One problem, on rank 0. It adds to its `state`."""

    def __init__(
        self, problem: Problem, pool: Pool, state: AnalysisState, likelihoods: list[PreparedLikelihood]
    ) -> None:
        self.problem, self._pool, self.state = problem.within(state.bounds), pool, state
        self._sampler = Sampler(state.history, pool, problem.seed, problem.effective_samples, state.seconds)
        self._use(likelihoods)

    def _use(self, likelihoods: list[PreparedLikelihood]) -> None:
        self._likelihoods, self.target = likelihoods, clustered(self.state.recipes, likelihoods)
        self.state.bounds |= {name: self.problem.prior.bounds[name] for name in self.problem.movable}

    @property
    def likelihood(self) -> PreparedLikelihood:
        """The likelihood about the best fit."""
        return self._likelihoods[0]

    @classmethod
    def begin(
        cls, problem: Problem, pool: Pool, progress: SearchProgress | None = None, save: Save = lambda force: None
    ) -> Analysis:
        """Find the signal near the problem's start, or raise NoSignalError. `save` offers to save the `progress`."""
        seconds, progress, watched = (
            dict[str, float](),
            progress or SearchProgress(),
            WatchedPool(pool, partial(save, False)),
        )
        with stopwatch(seconds, "locate"):
            seeds = GlobalSearch(problem, watched, progress).run()
            if wants_surrogate(problem):
                seeds = SurrogateTrainer(problem, pool, progress.surrogate, save).located(seeds, progress)
            locator = Locator(progress.surrogate.applied(problem), watched, seeds, Purpose.LOCATE.rng(problem.seed, 0))
            clusters, proposal = locator.clusters()
        _log_widening(problem.prior, locator.problem.prior)
        likelihoods, n_peaks = (
            [cluster.likelihood for cluster in clusters],
            sum(len(cluster.peaks) for cluster in clusters),
        )
        peaks = f"{n_peaks} peak{'s' * (n_peaks > 1)}" + f" in {len(clusters)} clusters" * (len(clusters) > 1)
        logger.info("Found SNR %.1f, with %s to explore (%.1f s)", likelihoods[0].snr, peaks, seconds["locate"])
        history = History(likelihoods[0].target.space.names, proposal)
        state = AnalysisState(
            [cluster.recipe for cluster in clusters], history, seconds=seconds, surrogate=progress.surrogate
        )
        _count_waveforms(state, locator, progress)
        return cls(replace(problem, prior=locator.problem.prior), pool, state, likelihoods)

    @classmethod
    def rebuilt(cls, problem: Problem, pool: Pool, state: AnalysisState) -> Analysis:
        """Build the likelihood of a state's clusters in the problem's data."""
        return cls(problem, pool, state, _prepared(problem.within(state.bounds), state, pool))

    @classmethod
    def resume(cls, problem: Problem, pool: Pool, state: AnalysisState) -> Analysis | None:
        """Build the likelihood of a saved state again. Return None if it has changed so much that nothing holds."""
        self = cls.rebuilt(problem, pool, state)
        if (change := self._change()) > _HIGHER_PEAK:
            logger.info("The likelihood is not the one that was saved; starting again")
            return None
        if change > _CHANGED:
            logger.info("The likelihood has changed a little; the earlier grids serve only to draw the next")
            del state.history.grids[len(state.history.iterations) :]
            state.history.discard()
        logger.info("Resuming in iteration %d", len(state.history.grids))
        return self

    def _change(self) -> float:
        """Return how far the likelihood at the best point of the last grid lies from what was stored."""
        history = self.state.history
        if not (grids := [grid for grid in history.grids[history.first_valid :] if grid.done_n.any()]):
            return 0.0
        grid, stored_ns = grids[-1], np.nan_to_num(grids[-1].value_ns["ln_marginal"], nan=-np.inf)
        row = np.unravel_index(stored_ns.argmax(), stored_ns.shape)
        value_ns = self.target.evaluate(grid.point_nsd[None, row[0]], grid.seed_ns[None, row[0]])["ln_marginal"]
        if (change := float(abs(value_ns.max() - stored_ns[row]))) <= _CHANGED:
            return change
        # ln L_marg also changes with the prior, as in a reweighted run. The draw's own ln L does not.
        return float(np.fmin(change, abs(self._slow_form_at(grid, row) - grid.value_ns["log_likelihood"][row])))

    def _slow_form_at(self, grid: Grid, row: tuple[Any, ...]) -> float:
        point_nd, value_n = grid.point_nsd[row][None], np.array([grid.value_ns[row]])
        self.state.count(1)
        return float(slow_form(self._likelihoods[self.target.cluster(point_nd)[0]], self._pool, point_nd, value_n)[0])

    def use(self, observation: Observation) -> None:
        """Go on in slightly different data or noise. The grids so far then serve only to draw the next."""
        self.problem = replace(self.problem, observation=observation)
        self.state.history.discard()
        self._rebuild()
        pairs = zip(self.state.recipes, self._likelihoods, strict=True)
        self.state.recipes = [replace(recipe, ln_likelihood=likelihood.ln_likelihood) for recipe, likelihood in pairs]

    def run(self, save: Save = lambda force: None, reweight: Callable[[Grid], None] = lambda grid: None) -> None:
        """Iterate until converged, or out of iterations. `reweight` may change the measure of each evaluated grid."""
        history = self.state.history

        def vet(grid: Grid) -> None:
            self._vet(grid)
            reweight(grid)

        while history.is_pending or not history.grids or not self._review(save):
            self._sampler.iterate(self.target, save, vet)

    def faults(self) -> list[str]:
        """Return the reasons why the posterior cannot be trusted. There are none if the run has converged."""
        faults = [f"{fault}; raise [run] max_iterations" for fault in self._sampling_faults()]
        if (error := self.state.audit_error) is None or error > MAX_ERROR:
            is_exact = self.problem.full_sum or self.state.recipe.corrected
            remedy = "the model's fast and exact waveforms differ" if is_exact else "set [likelihood] sum = full"
            faults.append(f"the audit finds an error of {error or np.inf:.2g} in ln L, above {MAX_ERROR}; {remedy}")
        if self.state.surrogate.is_used and not ((audit := self.state.surrogate.audit) and audit.excess <= 1):
            faults.append("the surrogate has not passed its audit; raise [run] max_iterations")
        if self.state.failed_share > MAX_FAILED:
            faults.append(
                f"the waveform model failed at {self.state.failed_share:.1%} of the posterior's grid points, which "
                "leaves a hole in it; narrow [prior] to where the model works"
            )
        return faults

    def reaches_peak(self, ln_likelihood_n: Real) -> bool:
        """Return whether the best of some posterior samples is about as high as the best fit, and not far higher."""
        return bool(abs(np.nanmax(ln_likelihood_n) - self.likelihood.ln_likelihood) < _PEAK_MISSED)

    def _sampling_faults(self) -> list[str]:
        iterations = self.state.history.iterations
        highest = max(iteration.max_log_likelihood for iteration in iterations[iterations[-1].first_kept :])
        is_reached = highest > self.likelihood.ln_likelihood - _PEAK_MISSED
        return self._sampler.faults() + ["the grids do not reach the likelihood's peak"] * (not is_reached)

    def _review(self, save: Save) -> bool:
        """After an iteration, mend the likelihood if it needs it. Return whether the run is over."""
        history, is_last = self.state.history, len(self.state.history.grids) >= self.problem.max_iterations
        trainer = SurrogateTrainer(self.problem, self._pool, self.state.surrogate, save)
        trainer.audit(history, self.target, self.likelihood.snr, is_last, self.state.seconds)
        if is_last:
            self._audit()
            return True
        if history.first_valid == len(history.grids):  # It was mended before a restart.
            return False
        if trainer.improve(history, self.target.space, self.likelihood.snr, self.state.seconds):
            self._rebuild() if self.state.surrogate.is_used else self._relocate(self.problem, save)
            return False
        if history.iterations[-1].max_log_likelihood > self.likelihood.ln_likelihood + _HIGHER_PEAK:
            logger.info("The grid found a higher peak; starting again from it")
            self._relocate(self.problem, save)
        elif (prior := self._covering_prior()) != self.problem.prior:
            self._widen(prior, save)
        elif not self._sampling_faults() and (proposal := self._with_missed_modes()):
            logger.info("The grids have lost a sky mode; drawing there too")
            history.discard(proposal)
        elif not self._sampling_faults() or self._wants_early_audit():
            self._audit()
            self._refine()
        return not self._sampling_faults()

    def _vet(self, grid: Grid) -> None:
        """Give the slow form to the points that lie far above the best fit, until one of them really does.

        Far from the fiducial waveform the sums fail, and beside a hole they can then be too high.
        """
        ln_l_ns, limit = grid.value_ns["log_likelihood"], self.likelihood.ln_likelihood + _HIGHER_PEAK
        while (ln_l_ns > limit).any():
            row = np.unravel_index(np.nanargmax(ln_l_ns), ln_l_ns.shape)
            if not (exact := self._slow_form_at(grid, row)) <= limit:
                return
            grid.value_ns["ln_marginal"][row] += exact - ln_l_ns[row]
            ln_l_ns[row] = exact

    def _with_missed_modes(self) -> ClusteredProposal | None:
        history = self.state.history
        rng = Purpose.IMAGES.rng(self.problem.seed, len(history.grids))
        self.state.count(N_MIRRORED)
        return with_missed_modes(history.proposal, self.target, history.posterior(), self._pool, rng)

    def _wants_early_audit(self) -> bool:
        """An early audit can save the grids from being made twice, which is worth a third of their cost."""
        likelihood, state = self.likelihood, self.state
        n_points = self.problem.effective_samples * (_POINTS_PER_SAMPLE if likelihood.snr < FAINT_SNR else 1)
        n_terms_in_grids = likelihood.profile.sum.bins.f.size * n_points
        is_cheap = likelihood.target.expensive or N_AUDITED * likelihood.spectrum.f.size < n_terms_in_grids / 3
        return (
            is_cheap and state.audit_error is None and state.history.iterations[-1].effective_samples > _FEWEST_SAMPLES
        )

    def _audit(self) -> None:
        """Audit the posterior, once for each iteration."""
        state, iteration = self.state, len(self.state.history.grids) - 1
        if state.audits and state.audits[-1].iteration == iteration:
            return
        with stopwatch(state.seconds, "audit"):
            samples, rng = state.history.posterior(), Purpose.AUDIT.rng(self.problem.seed, iteration)
            rows = hard_points(samples, self.target.space, rng)
            point_nd, value_n = samples.point_nd[rows], samples.value_n[rows]
            cluster_n = self.target.cluster(point_nd)
            error = max(
                largest_error(likelihood, self._pool, point_nd[cluster_n == k], value_n[cluster_n == k])
                for k, likelihood in enumerate(self._likelihoods)
                if k in cluster_n
            )
        state.audits.append(Audit(error, iteration, state.recipe.refinement))
        state.count(len(point_nd))
        logger.info("Audit: the largest error in ln L is %.2g", error)

    def _refine(self) -> None:
        """Mend the likelihood, if the audit asks for it."""
        state, n_before = self.state, len(self.state.recipes)
        with stopwatch(state.seconds, "audit"):
            if not (recipes := Refiner(self.problem, state, self._likelihoods).recipes(bool(self._sampling_faults()))):
                return
            state.recipes = recipes
            self._rebuild()
        state.history.discard()
        state.count(2 * len(recipes))
        if len(recipes) > n_before:
            logger.info("The posterior is wide; it now has %d fiducial waveforms", len(recipes))
        elif state.recipe.corrected:
            logger.info("Finer bins would not do; from here on the slow form corrects each point")
        else:
            logger.info("Refined the relative binning to %d nodes", self.likelihood.profile.sum.bins.f.size)

    def _rebuild(self) -> None:
        del self._likelihoods, self.target  # to make room for the next
        self._use(_prepared(self.problem, self.state, self._pool))

    def _covering_prior(self) -> Prior:
        """Return the prior, with any default range widened that the posterior comes near."""
        prior, samples = self.problem.prior, self.state.history.posterior()
        if not self.problem.movable or samples.effective_size < _FEWEST_SAMPLES:
            return prior
        rows = resample(samples.weight_n, 500, np.random.default_rng(0))
        columns = source_columns(prior, samples.point_nd[rows], samples.value_n[rows])
        columns |= mass_and_spin_combinations(columns)
        # Whether a range of the model's cuts the posterior off is judged by a small share of it.
        widest, is_precise = (
            self.problem.model.widest,
            samples.effective_size >= min(self.problem.effective_samples, 500),
        )
        return covering(
            prior, [name for name in self.problem.movable if is_precise or name not in widest], columns, widest
        )

    def _widen(self, prior: Prior, save: Save) -> None:
        """Go on with wider default ranges. A best fit that lies clear of the bounds on distance stays where it is."""
        name, before = "luminosity_distance", self.problem.prior
        low, high = before.bounds[name]
        if (
            prior != before.within(**{name: prior.bounds[name]})
            or not 1.01 * low < self.state.recipe.best_fit[name] < high / 1.01
        ):
            self._relocate(replace(self.problem, prior=prior), save)
            return
        _log_widening(before, prior)
        self.problem = replace(self.problem, prior=prior)
        self._rebuild()
        self.state.history.discard()

    def _relocate(self, problem: Problem, save: Save) -> None:
        """Search again from the best point of the last grid and from the clusters, and begin anew with `problem`."""
        state, grid, slow_d = self.state, self.state.history.grids[-1], self.target.space.slow_d
        with stopwatch(state.seconds, "locate"):
            best = np.unravel_index(np.nanargmax(grid.value_ns["log_likelihood"]), grid.seed_ns.shape)
            seeds = [_seed(grid.point_nsd[best][slow_d], grid.value_ns[best], grid.value_ns[best]["log_likelihood"])]
            seeds += [_seed(recipe.best_d, recipe.best_fit, recipe.ln_likelihood) for recipe in state.recipes]
            del self._likelihoods, self.target  # to make room for the next
            problem = state.surrogate.applied(problem)
            search = GlobalSearch(problem, WatchedPool(self._pool, partial(save, False)))
            # A guide's peaks would lead back to where a costly model has just been found not to peak.
            seeds = seeds if problem.model.costly else search.refined(seeds)
            rng = Purpose.LOCATE.rng(problem.seed, len(state.history.grids))
            locator = Locator(problem, search.pool, seeds, rng, guided=not problem.model.costly)
            clusters, proposal = locator.clusters()
        _log_widening(before := self.problem.prior, locator.problem.prior)
        self.problem = replace(self.problem, prior=locator.problem.prior)
        state.recipes = [cluster.recipe for cluster in clusters]
        self._use([cluster.likelihood for cluster in clusters])
        # What the grids have learnt may be more than the peaks show.
        is_widened, known = problem.prior != before, state.history.proposal
        state.history.discard(None if is_widened else proposal.joined(known))
        _count_waveforms(state, locator, search.progress)


def _prepared(problem: Problem, state: AnalysisState, pool: Pool) -> list[PreparedLikelihood]:
    problem = state.surrogate.applied(problem)
    return [PreparedLikelihood.of(problem, recipe, pool) for recipe in state.recipes]


def _seed(intrinsic_d: Real, source: Any, ln_likelihood: float) -> Seed:
    sky = [source[name] for name in (*SKY_PARAMETERS, "iota")]
    return Seed(intrinsic_d, np.zeros((intrinsic_d.size,) * 2), source["lisa_time"], ln_likelihood, sky)


def _count_waveforms(state: AnalysisState, locator: Locator, progress: SearchProgress) -> None:
    n_of_guide, is_costly = locator.n_guide_waveforms + progress.n_waveforms, locator.problem.model.costly
    state.count(locator.n_costly_waveforms if is_costly else n_of_guide)
    state.n_guide_waveforms += n_of_guide if is_costly else 0


def _log_widening(before: Prior, after: Prior) -> None:
    for name, (low, high) in after.bounds.items():
        if (low, high) != before.bounds[name]:
            logger.info(
                "The signal comes near a default bound; the prior of %s now spans %.10g to %.10g", name, low, high
            )
