"""Decide where a costly model is called, when its surrogate is fitted again, and when that is given up.

The calls of a batch depend only on the seed and on earlier results, and are kept in the state before they are made.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mpirift.errors import NoSignalError
from mpirift.inference.costly_peaks import N_EXTRA_TRIALS
from mpirift.inference.global_search import GlobalSearch, SearchProgress
from mpirift.inference.locate import Locator
from mpirift.inference.problem import Problem
from mpirift.inference.seed import Seed, climbed
from mpirift.inference.segments import segment_for
from mpirift.inference.surrogate_audit import (
    AUDIT_CALLS,
    MAX_SURROGATE_ERROR,
    Region,
    calls_to_average,
    findings,
    has_holes,
)
from mpirift.inference.surrogate_calls import Caller, planned
from mpirift.inference.surrogate_state import Batch, SurrogateState, SurrogateVerdict
from mpirift.likelihood.clustered_likelihood import ClusteredLikelihood
from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.likelihood.templates import Templates
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.runtime.pool import Pool, WatchedPool
from mpirift.runtime.stopwatch import stopwatch
from mpirift.sampling.sampler import History, Save
from mpirift.waveforms.encoding import Encoding
from mpirift.waveforms.interface import Model, Waveform
from mpirift.waveforms.kriging import Kriging
from mpirift.waveforms.surrogate import Surrogate, principal, spin_fold

logger = logging.getLogger("mpirift")

#: Calls for each free coordinate: in the first batch, and in each later one while the model's own peaks are sought.
_FIRST_CALLS, _LATER_CALLS = 6, 3
#: That takes at most this many batches. It ends once the surrogate predicts a batch to this SNR, or its peak stays.
_MAX_LOCATING, _LOCATED = 8, 1.0
#: A prediction that errs by this SNR shows that the surrogate has led too far from its calls.
_ASTRAY = 30.0
#: Calls are made about the peaks within this of the best in ln L: out to this many of their standard deviations, and at
#: first to this share of each coordinate's scale, since the model's peak may lie far from the guide's.
_PEAK_DEPTH, _PEAK_WIDTHS, _LEAST_WIDTH = 14.0, 1.5, 0.03
#: The step with which a winding is measured, as a share of a coordinate's scale, unless its parameter has a step.
_WINDING_STEP = 0.004
#: A fit is audited once it has given this many effective samples, or grids.
_FEWEST_SAMPLES, _MOST_GRIDS = 200, 3
#: It is audited again if the grids go where it is this many times less certain than the audit has vouched for.
_NEW_GROUND = 4.0
#: A fit that fails gets this share of its calls again.
_GROWTH = 0.4
#: The surrogate is given up at the first of these counts of calls if it no longer improves, and at the second anyway.
_PATIENCE, _MAX_CALLS = 700, 1400


def wants_surrogate(problem: Problem) -> bool:
    """Return whether an analysis that begins now would build a surrogate."""
    return problem.model.costly and problem.surrogate


def expected_calls(problem: Problem) -> int:
    """Return about how many calls the surrogate takes, within a factor of two, if it reaches its accuracy."""
    n_dimensions, n_extra = max(len(problem.prior.space), 1), int(np.sum(~problem.guide.modelled_d))
    n_climbing = (N_EXTRA_TRIALS + 4 * (2 * n_dimensions + 1)) * bool(n_extra)
    n_calls = (_FIRST_CALLS + _LATER_CALLS) * n_dimensions + AUDIT_CALLS
    # One audit fails as often as not, and another for each extra parameter.
    for _ in range(1 + n_extra):
        n_calls += int(_GROWTH * n_calls) + AUDIT_CALLS
    return n_climbing + n_calls


@dataclass(frozen=True, eq=False)
class SurrogateTrainer:
    """Adds to a `state`, on rank 0. The `problem` has the costly model."""

    problem: Problem
    pool: Pool
    state: SurrogateState
    save: Save

    # Before the grids.

    def located(self, seeds: list[Seed], progress: SearchProgress) -> list[Seed]:
        """Fit a surrogate about the guide's peaks, follow it to the model's, and return those.

        If it fails, the guide's are returned. No batch or stage that the state and the `progress` hold is repeated.
        """
        state, guides, trainer = self.state, seeds, replace(self, problem=_searched(self.problem, seeds))
        # No few calls could span a parameter that the guide lacks, so the model itself is climbed first.
        if is_located := not self.problem.guide.modelled_d.all():
            guides = seeds = self._climbed_directly(seeds, progress)
        for index in range(0 if state.fallback else _MAX_LOCATING):
            before, name = seeds[0].ln_likelihood, f"surrogate {index}"
            if index == len(state.batches):
                trainer._plan_about(seeds, is_located)
            if index == state.n_fitted:
                trainer._caller(seeds[0].snr).complete(state.batches[index], self.pool, self.save)
                trainer._fit()
            error = float(np.median(np.nan_to_num(state.batches[index].error_ne[:, 0], nan=np.inf)))
            if state.fallback or is_located or error < _LOCATED:
                break
            if is_located := 0 < index < _MAX_LOCATING - 1 and error > _ASTRAY:
                guides = seeds = self._climbed_directly(guides, progress)
                continue
            if name not in progress.stages:
                progress.stages[name] = trainer._climbed(seeds, progress)
            seeds = progress.stages[name]
            if state.fallback or (index and abs(seeds[0].ln_likelihood - before) < _LOCATED):
                break
        return guides if state.fallback else seeds

    def _plan_about(self, seeds: Sequence[Seed], is_located: bool) -> None:
        """Add a batch that covers the peaks, beginning with the best. If `is_located`, they are the model's own."""
        state, space, rng = self.state, self.problem.prior.space, self._rng()
        n_dimensions = max(len(space), 1)
        if state.encoding is not None:
            cloud_nd, kriging = _cloud(seeds, space, np.zeros(len(space)), rng), self._surrogate().kriging
            n_calls = (_FIRST_CALLS if is_located else _LATER_CALLS) * n_dimensions
            chosen = kriging.most_needed(cloud_nd, np.ones(len(cloud_nd)), n_calls, n_certain=1)
            return state.batches.append(planned(state.encoding, cloud_nd[chosen]))
        cloud_nd = _cloud(seeds, space, _LEAST_WIDTH * (not is_located) * space.scale_d, rng)
        fold = spin_fold(self.problem.prior, cloud_nd[0])
        kriging = Kriging.guessed(cloud_nd[:1], space.period_d, np.zeros((len(space),) * 2), cloud_nd, fold)
        chosen = kriging.most_needed(cloud_nd, np.ones(len(cloud_nd)), _FIRST_CALLS * n_dimensions, n_certain=1)
        self._begin(seeds, np.vstack([cloud_nd[:1], self._beside(cloud_nd[0]), cloud_nd[chosen[1:]]]))

    def _beside(self, point_d: Real) -> Real:
        """Return a point a step away along each coordinate, if there is a periodic one whose winding they will show."""
        prior, space = self.problem.prior, self.problem.prior.space
        step_d = np.where(np.isfinite(space.period_d), space.period_d / 25, _WINDING_STEP * space.scale_d)
        step_d = np.array([item.step or step for item, step in zip(prior.free_intrinsic, step_d, strict=True)])
        step_dd = np.diag(np.where(point_d + step_d < space.walls_bd[1], step_d, -step_d))
        return point_d + step_dd[: len(space) * np.isfinite(space.period_d).any()]

    def _begin(self, seeds: Sequence[Seed], point_nd: Real) -> None:
        """Add the first batch, and make its first call, at the best seed. That waveform settles the encoding."""
        problem, state, best = self.problem, self.state, seeds[0]
        reach = segment_for(problem, seeds).reach(problem.observation, problem.prior, best_fit=True)
        waveform, binary = (
            Templates(problem.model, problem.prior, reach).required(point_nd[0]),
            problem.prior.binary(point_nd[0]),
        )
        encoding = Encoding.about(
            waveform, problem.model.modes, binary, reach, partial(_weights, problem, waveform, best)
        )
        batch = planned(encoding, point_nd)
        (batch.carrier_nj[0], batch.remainder_nmk[0]), batch.done_n[0] = encoding.code(waveform, binary), True
        state.encoding, state.reach, state.batches = encoding, reach, [batch]

    def _climbed_directly(self, seeds: list[Seed], progress: SearchProgress) -> list[Seed]:
        """Return the peaks of the model itself, near the guide's."""
        if "model" not in progress.stages:
            locator = Locator(self.problem, WatchedPool(self.pool, partial(self.save, False)), seeds, self._rng())
            progress.stages["model"] = locator.model_seeds()
            self.state.n_climbing_calls += locator.n_costly_waveforms
            progress.n_waveforms += locator.n_guide_waveforms
        return progress.stages["model"]

    def _climbed(self, seeds: list[Seed], progress: SearchProgress) -> list[Seed]:
        search = GlobalSearch(self.state.applied(self.problem), self.pool)
        try:
            seeds = search.refined(seeds)
        except NoSignalError:
            self._give_up("its likelihood has no peak near the guide's")
        progress.n_waveforms += search.progress.n_waveforms
        return seeds

    # Between the grids.

    def audit(
        self, history: History, target: ClusteredLikelihood, snr: float, is_last: bool, seconds: dict[str, float]
    ) -> None:
        """Audit the surrogate on the latest posterior, if that is due."""
        state, iteration = self.state, len(history.grids) - 1
        if not state.is_used or history.first_valid > iteration or (state.audit and state.audit.excess > 1):
            return
        surrogate = target.parts[0].templates.model
        assert isinstance(surrogate, Surrogate)
        region = Region.of(posterior := history.posterior(), target.space, self._rng(iteration))
        if len(state.audits) == sum(batch.is_audit for batch in state.batches):
            is_ripe = posterior.effective_size >= min(_FEWEST_SAMPLES, self.problem.effective_samples)
            if state.audit is not None:
                if region.doubt(surrogate) <= _NEW_GROUND * state.audit.vouched:
                    return
            elif not (is_ripe or is_last or iteration + 1 - history.first_valid >= _MOST_GRIDS):
                return
            state.batches.append(region.audit_batch(surrogate))
        with stopwatch(seconds, "surrogate"):
            self._caller(snr, surrogate, target).complete(batch := state.batches[-1], self.pool, self.save)
        found = (
            dict.fromkeys(_FINDINGS, np.inf)
            if has_holes(batch)
            else findings(state.batches, len(surrogate.kriging.point_nd))
        )
        state.audits.append(
            SurrogateVerdict(iteration, state.n_calls, state.n_fitted, **found, vouched=region.doubt(surrogate))
        )
        logger.info("Surrogate: %s", _describe(state.audits[-1]))
        self.save(True)

    def improve(self, history: History, space: ParameterSpace, snr: float, seconds: dict[str, float]) -> bool:
        """After an audit that failed, fit the surrogate to more calls or give it up. Return whether there was one."""
        state = self.state
        if not (state.is_used and (audit := state.audit) and audit.excess > 1):
            return False
        if state.batches[-1].is_audit:
            if reason := self._hopeless(audit):
                history.discard(history.proposal)
                self._give_up(reason, len(history.grids))
                return True
            region = Region.of(history.posterior(), space, self._rng(len(history.grids) - 1))
            state.batches.append(self._growth(region, audit))
        with stopwatch(seconds, "surrogate"):
            self._caller(snr).complete(state.batches[-1], self.pool, self.save)
            history.discard()
            self._fit()
        return True

    def _hopeless(self, audit: SurrogateVerdict) -> str:
        """Return why more calls would not help, if they would not."""
        if has_holes(self.state.batches[-1]):
            return "the model fails at points of the posterior"
        at_half = min((item.excess for item in self.state.audits if 2 * item.calls <= audit.calls), default=np.inf)
        is_stalled = audit.calls >= _PATIENCE and audit.excess > max(0.7 * at_half, 1.5)
        if is_stalled or (1 + _GROWTH) * audit.calls > _MAX_CALLS:
            return (
                f"after {audit.calls} calls its error is {audit.excess:.2g} times the limit; "
                "the model may have a kink or a step within the posterior"
            )
        return ""

    def _growth(self, region: Region, audit: SurrogateVerdict) -> Batch:
        """Return calls where the fit to all calls so far is least certain, and has erred most."""
        kriging, value_no = self._tuned()
        weight_n = region.strictness_n * kriging.roughness(region.point_nd, value_no)
        # The next audit may find more jitter than this one.
        n_lacking = calls_to_average(2 * audit.jitter_snr, kriging.length_d.size) - len(value_no)
        chosen = kriging.most_needed(region.point_nd, weight_n, max(int(_GROWTH * len(value_no)), n_lacking))
        assert self.state.encoding is not None
        return planned(self.state.encoding, region.point_nd[chosen])

    # Both.

    def _rng(self, iteration: int | None = None) -> np.random.Generator:
        """Return the stream of a grid's iteration, or else of the next batch."""
        counts = [0, len(self.state.batches)] if iteration is None else [1, iteration]
        return np.random.default_rng([self.problem.seed, *b"surrogate", *counts])

    def _surrogate(self) -> Surrogate:
        surrogate = self.state.applied(self.problem).model
        assert isinstance(surrogate, Surrogate)
        return surrogate

    def _caller(self, snr: float, surrogate: Model | None = None, target: ClusteredLikelihood | None = None) -> Caller:
        state = self.state
        assert state.encoding is not None and state.reach is not None
        if surrogate is None and state.is_used and not state.audits:
            surrogate = self._surrogate()
        return Caller(
            Templates(self.problem.model, self.problem.prior, state.reach), state.encoding, snr, surrogate, target
        )

    def _tuned(self) -> tuple[Kriging, Real]:
        """Return the best regression on all calls, and their waveforms as short vectors."""
        state, period_d = self.state, self.problem.prior.space.period_d
        assert state.encoding is not None
        point_nd, codes, fold = state.training(len(state.batches), self.problem.prior)
        value_no = principal(state.encoding.whitened(codes))
        winding_dd, periodic_d = np.zeros((period_d.size,) * 2), np.isfinite(period_d)
        if periodic_d.any() and not state.batches[0].failed_n[: period_d.size + 1].any():
            beside = slice(1, period_d.size + 1)
            slope_do = (value_no[beside] - value_no[0]) / np.diag(point_nd[beside] - point_nd[0])[:, None]
            solution = np.linalg.lstsq(slope_do[periodic_d].T, slope_do[~periodic_d].T)[0]
            winding_dd[np.ix_(periodic_d, ~periodic_d)] = solution
        guess = Kriging.guessed(point_nd, period_d, winding_dd, point_nd, fold)
        return guess.tuned(value_no, MAX_SURROGATE_ERROR / 5), value_no

    def _fit(self) -> None:
        state = self.state
        if not state.audits and 2 * sum(batch.failed_n.sum() for batch in state.batches) > state.n_calls:
            return self._give_up("the model fails at most points about the peak")
        kriging = self._tuned()[0]
        state.n_fitted, state.winding_dd = len(state.batches), kriging.winding_dd
        state.length_d, state.nugget = kriging.length_d, kriging.nugget
        logger.info("Surrogate: fitted to %d calls of %s", len(kriging.point_nd), self.problem.model.name)
        self.save(True)

    def _give_up(self, reason: str, first_direct: int = 0) -> None:
        self.state.fallback, self.state.first_direct = reason, first_direct
        logger.warning("No surrogate is used, and %s is called at every point: %s", self.problem.model.name, reason)


_FINDINGS = "residual_snr residual_ln_l jitter_snr jitter_ln_l error_snr error_ln_l excess".split()


def _describe(audit: SurrogateVerdict) -> str:
    if not np.isfinite(audit.jitter_snr):
        return "the model failed in the audit"
    return (
        f"the audit {'passes' if audit.excess <= 1 else 'fails'} after {audit.calls} calls; the error has SNR "
        f"{audit.error_snr:.2g} and is {audit.error_ln_l:.2g} in ln L, beside the model's own jitter of "
        f"{audit.jitter_snr:.2g} and {audit.jitter_ln_l:.2g}; the worst finding is {audit.excess:.2g} of its limit"
    )


def _searched(problem: Problem, seeds: Sequence[Seed]) -> Problem:
    """Return the problem with those default ranges moved that would keep a search from the seeds."""
    (earliest, latest), time = problem.prior.bounds["lisa_time"], seeds[0].lisa_time
    half = (latest - earliest) / 2
    return problem.unbounded((time - half, time + half) if "lisa_time" in problem.movable else None)


def _cloud(seeds: Sequence[Seed], space: ParameterSpace, least_d: Real, rng: np.random.Generator) -> Real:
    """Return the best seed's point, and draws about every high seed. They are mirrored at the bounds."""
    high = [seed for seed in climbed(seeds) if seed.ln_likelihood > seeds[0].ln_likelihood - _PEAK_DEPTH] or seeds[:1]
    draws = [seeds[0].intrinsic_d[None]]
    for seed in high:
        square_d, axis_dd = np.linalg.eigh(_PEAK_WIDTHS**2 * seed.covariance_dd + np.diag(least_d**2))
        normal_nd = rng.standard_normal((400 // len(high) + 1, len(space)))
        draws.append(seed.intrinsic_d + normal_nd * np.sqrt(np.maximum(square_d, 0)) @ axis_dd.T)
    cloud_nd = np.vstack(draws)
    return space.confined(2 * np.clip(cloud_nd, *space.walls_bd) - cloud_nd)


def _weights(problem: Problem, waveform: Waveform, seed: Seed, f: Real) -> Real:
    """Return the SNR^2 per unit of ln f of a strain of one in each mode, as far as the data hold that mode.

    A mode that the waveform lacks, as at equal masses, gets its weight too.
    """
    cumulative = CumulativeSnr.of(waveform, problem.model.modes, problem.observation, seed.lisa_time)
    heard_mf, ln_f = cumulative.share_mf > 0, np.log(cumulative.f)
    power_f = (abs(waveform.spectra(cumulative.f)) ** 2 * heard_mf).sum(axis=0) * (ln_f[1] - ln_f[0])
    density_f = np.divide(cumulative.share_mf.sum(axis=0), power_f, out=np.zeros(ln_f.size), where=power_f > 0)
    time_mf, heard_time_n = waveform.times(f), cumulative.time_mf[heard_mf]
    latest = np.inf if heard_time_n.max() > -1.0 else heard_time_n.max()
    in_data_mf = (max(heard_time_n.min(), 1.25 * cumulative.time(1e-3 / seed.snr**2)) <= time_mf) & (time_mf <= latest)
    return seed.snr**2 * np.interp(np.log(f), ln_f, density_f, 0.0, 0.0) * in_data_mf
