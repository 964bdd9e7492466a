"""Choose what a configuration asks for: one source from a start, a search, a countdown or a campaign."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from mpirift.campaign.countdown import Countdown
from mpirift.checkpoints.schema import kind_of, read_analysis
from mpirift.config import Config, read_config
from mpirift.config.sections.search import SearchSection
from mpirift.errors import InputError
from mpirift.inference.analysis_state import AnalysisState
from mpirift.inference.problem import Problem
from mpirift.inputs.limits import within_limits
from mpirift.inputs.problem import choose_model, load_problem, with_defaults
from mpirift.inputs.suited_band import with_band
from mpirift.pipeline.single import check_single, run_identity, solve
from mpirift.runtime.checkpoint import Checkpoint
from mpirift.runtime.pool import Pool, SerialPool


def needs_search(config: Config) -> bool:
    """Return whether [start] lacks the masses or the time. Refuse a [search] that does not go with the answer."""
    start, settings = config.start, config.search or SearchSection()
    has_start = start is not None and start.is_whole
    if has_start and replace(settings, neighbours=None) != SearchSection():
        raise config.error(
            "search", "", "has nothing to do, since [start] gives the masses and the time; remove one of the two"
        )
    if not has_start and config.listed_neighbours:
        raise config.error("search", "neighbours", "needs a [start] with the masses and the time")
    return not has_start


def _with_band(config: Config) -> Config:
    return with_band(config, choose_model(config)) if config.data.is_band_open else config


def _countdown(config: Config) -> Countdown:
    """Lay out the stages, from the problem that all the data pose."""
    if needs_search(config):
        raise config.error("countdown", "", "needs a [start] with the masses and the time, or [start] injection")
    return Countdown.of(config, prepare(config)[1])


def prepare(config: Config) -> tuple[Config, Problem]:
    """Read the data, subtract any neighbours, and build the problem that [start] describes."""
    config, problem = load_problem(_with_band(config))
    if config.listed_neighbours is None:
        return config, problem
    from mpirift.pipeline.catalogue import without_neighbours

    return config, without_neighbours(config, problem)


def run(config: Config, pool: Pool) -> bool:
    """Run or resume it, and return whether everything has converged."""
    with within_limits(config):
        return _run(config, pool)


def _run(config: Config, pool: Pool) -> bool:
    if config.campaign is not None:
        from mpirift.pipeline.campaign import run_campaign

        return run_campaign(config, pool)
    config = _with_band(config)
    if config.countdown is not None:
        from mpirift.pipeline.countdown import run_countdown

        return run_countdown(_countdown(config), partial(_run, pool=pool))
    if needs_search(config):
        from mpirift.pipeline.blind_search import BlindSearch

        return BlindSearch(config, pool).run()
    began = time.perf_counter()
    config, problem = prepare(config)
    return solve(config, problem, pool, time.perf_counter() - began)["converged"]


def check(config: Config, n_ranks: int) -> str:
    """Validate the settings, and describe what a run would do."""
    with within_limits(config):
        return _check(config, n_ranks)


def _check(config: Config, n_ranks: int) -> str:
    if config.campaign is not None:
        from mpirift.pipeline.campaign import check_campaign

        return check_campaign(config, n_ranks)
    config = _with_band(config)
    if config.countdown is not None:
        from mpirift.pipeline.countdown import check_countdown

        return check_countdown(_countdown(config), n_ranks)
    if needs_search(config):
        from mpirift.pipeline.blind_search import BlindSearch

        return BlindSearch(config, SerialPool()).estimate(n_ranks)
    return check_single(config, n_ranks)


def stored_analysis(folder: Path, saved: Checkpoint) -> AnalysisState:
    """Return the state in the checkpoint of a run's folder. Raise InputError if it has no likelihood to offer."""
    if (kind := kind_of(saved)) == "global search":
        raise InputError(
            f"{folder}: the run has not yet found the signal's peaks, so it has no likelihood and no grid. "
            "If it has stopped, the same command resumes it; see run.log"
        )
    if kind != "analysis":
        raise InputError(f"{folder}: holds a {kind}, and not one source's analysis; name the folder of a run")
    return read_analysis(saved)


def reopen(folder: Path, saved: dict[str, str], state: AnalysisState) -> tuple[Config, Problem]:
    """Read the data again, and return the problem as the run had it: without its surroundings, and within its bounds.

    Raise InputError if the data, the model or the settings differ from the `saved` identity.
    """
    config, problem = prepare(read_config(folder / "config.ini"))
    now = run_identity(with_defaults(config, problem.prior), problem.observation.digest, problem.model)
    if changed := sorted({name for name, _ in saved.items() ^ now.items()}):
        raise InputError(f"{folder}: these are no longer those that the run used: {'; '.join(changed)}")
    return config, state.surroundings.applied(problem).within(state.bounds)
