"""One merger as a block of a global fit: arrays in, a posterior draw and its signal out, and no files."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mpirift.checkpoints.schema import kind_of, read_analysis
from mpirift.config import parse_config, read_config
from mpirift.config.values import as_setting
from mpirift.data.observation import Observation
from mpirift.data.simulate import add_signal
from mpirift.data.time_series import TimeSeries
from mpirift.errors import InputError
from mpirift.inference.analysis import Analysis
from mpirift.inference.analysis_state import AnalysisState
from mpirift.inference.problem import Problem
from mpirift.inputs.arrays import observation_of
from mpirift.inputs.problem import build_problem, choose_model, with_inherited_prior
from mpirift.inputs.start_values import start_values
from mpirift.io.result import Result
from mpirift.numerics.arrays import Real
from mpirift.pipeline.summary import columns_of
from mpirift.runtime.checkpoint import read_newest
from mpirift.runtime.console import only_warnings
from mpirift.runtime.pool import SerialPool
from mpirift.sampling.resampling_step import resampling_step
from mpirift.sampling.samples import Samples

#: The effective samples with which a proposal is learnt, and the points that one update draws from it.
_N_LEARNT, _N_CANDIDATES = 300, 96
#: The proposal is learnt again if an update's points are worth fewer samples than this.
_FEWEST = 4.0


@dataclass(frozen=True, eq=False)
class Draw:
    """One sample of the posterior, with the columns of posterior.dat, and its A, E and T at the residual's times."""

    parameters: dict[str, float]
    signal: Real = field(repr=False)
    #: Whether the block had to find the posterior first. Such a draw is fair, but does not depend on the last.
    is_cold: bool


class Block:
    """Draws one merger's parameters, given a residual and its noise. It remembers where the posterior lay.

    `settings` are a configuration's file, or its sections as mappings. With an earlier result as `start`, they need
    no [start], and the block begins with that run's proposal and prior.
    """

    def __init__(self, settings: Path | str | Mapping[str, Mapping[str, object]], start: Result | None = None) -> None:
        if isinstance(settings, Mapping):
            texts = {name: {key: as_setting(value) for key, value in keys.items()} for name, keys in settings.items()}
            config = parse_config(texts, Path("Block"))
        else:
            config = read_config(settings)
        if start is not None:
            config = replace(
                config, start=parse_config({"start": {"run": str(start.folder.absolute())}}, config.path).start
            )
        if config.start is None or not config.start.is_whole or config.start.injection:
            raise config.error("start", "", "a block needs the masses and the time, or an earlier result")
        self._model = choose_model(config)
        self._config, self._rng = with_inherited_prior(config, self._model), np.random.default_rng(config.run.seed)
        self._problem: Problem | None = None
        self._state: AnalysisState | None = None
        self._last: Samples | None = None

    def update(self, residual: ArrayLike, noise: tuple[ArrayLike, ArrayLike]) -> Draw:
        """Return a draw. The chain of draws leaves the posterior invariant, so this is a step of a Gibbs sampler.

        `residual` is the data less all other sources: A, E and perhaps T, by sample, with NaN in gaps.
        `noise` is some frequencies and the PSD there, by channel and frequency, or the matrices, by frequency.
        """
        observation = observation_of(self._config, residual, noise)
        with only_warnings():
            analysis = self._carried_over(observation)
            candidates = analysis and self._candidates(analysis, self._last)
            if is_cold := not (analysis and candidates and _suit(analysis, candidates)):
                analysis = self._converged()
                candidates = self._candidates(analysis, None)
        assert analysis is not None and candidates is not None
        row = [self._rng.choice(candidates.weight_n.size, p=candidates.weight_n)]
        step = Samples(candidates.point_nd[row], candidates.value_n[row], np.zeros(1))
        self._state, self._last = analysis.state, step
        parameters = {name: float(column[0]) for name, column in columns_of(analysis.problem, step).items()}
        series = TimeSeries(observation.series.grid, np.zeros((3, observation.series.grid.size)))
        add_signal(series, observation.instrument, self._model, parameters, observation.f_min)
        return Draw(parameters, series.strain_ct[: np.shape(residual)[0]], is_cold)

    def _carried_over(self, observation: Observation) -> Analysis | None:
        """Return the last analysis with its likelihood built in new data, if there has been one."""
        if self._problem is None:
            values = start_values(self._config, observation, self._model)
            problem = build_problem(self._config, observation, self._model, values)
            self._problem, self._state = replace(problem, effective_samples=_N_LEARNT), self._earlier(problem)
        self._problem = replace(self._problem, observation=observation)
        return Analysis.rebuilt(self._problem, SerialPool(), self._state) if self._state else None

    def _earlier(self, problem: Problem) -> AnalysisState | None:
        """Return the state of the run that the block starts from, if that had this model and these coordinates."""
        assert self._config.start is not None
        if (run := self._config.start.run) is None or (saved := read_newest(run)[0]) is None:
            return None
        if kind_of(saved) != "analysis" or self._model.identity not in saved.identity.values():
            return None
        state, space = read_analysis(saved), problem.prior.space
        is_alike = state.recipe.best_d.size == len(space) and set(space.names) <= set(state.history.names)
        is_alike &= ("lisa_longitude" in state.history.names) == ("ecliptic_longitude" not in problem.prior.fixed)
        return replace(state, bounds={}) if is_alike else None

    def _candidates(self, analysis: Analysis, last: Samples | None) -> Samples:
        """Return weighted points for the next draw, with the last one among them."""
        last_d = last.point_nd[0] if last else None
        return resampling_step(analysis.target, analysis.state.history.proposal, last_d, _N_CANDIDATES, self._rng)

    def _converged(self) -> Analysis:
        assert self._problem is not None
        analysis = Analysis.begin(replace(self._problem, seed=int(self._rng.integers(2**31))), SerialPool())
        analysis.run()
        if faults := analysis.faults():
            raise InputError(f"the block has not converged: {'; '.join(faults)}")
        return analysis


def _suit(analysis: Analysis, candidates: Samples) -> bool:
    """Return whether some draws of the proposal show that it still suits the posterior."""
    return candidates.effective_size > _FEWEST and analysis.reaches_peak(candidates.value_n["log_likelihood"])
