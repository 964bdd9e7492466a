"""What `mpirift check` reports: the SNR near the start, and the memory and time that a run will take."""

import pickle
import resource
import sys
import time
from dataclasses import replace

import numpy as np

from mpirift.inference.locate import Locator
from mpirift.inference.prepared_likelihood import PreparedLikelihood
from mpirift.inference.problem import Problem
from mpirift.inference.surrogate_trainer import expected_calls, wants_surrogate
from mpirift.pipeline.search_cost import search_cost
from mpirift.runtime.pool import SerialPool
from mpirift.sampling.sampler import GRID_UNIT
from mpirift.waveforms.interface import FixedModel

#: Grid points spent before the proposal is good, and a cautious efficiency after that.
_LEARNING_POINTS, _EFFICIENCY = 3 * GRID_UNIT, 0.7
#: A worker's libraries and compiled code, and what one task needs at once, in MB.
_WORKER_MEMORY = 240
#: A usual batch of a surrogate's calls.
_CALLS_AT_ONCE = 24


def estimate(problem: Problem, n_ranks: int) -> str:
    """Find the signal with the guide, time a few grid points there, and scale up."""
    began, (seed, skipped_seconds) = time.process_time(), search_cost(problem)
    locator = Locator(problem, SerialPool(), [seed], np.random.default_rng(problem.seed))
    likelihood = PreparedLikelihood.of(locator.problem, recipe := locator.guide_recipe())
    target, profile, spectrum = likelihood.target, likelihood.profile, likelihood.spectrum
    setup_seconds = time.process_time() - began + skipped_seconds / min(n_ranks, GRID_UNIT)
    point_d, seconds = target.point(recipe.best_fit), list[float]()
    calls, call_seconds = "", 0.0
    if wants_surrogate(problem):
        n_calls, began = expected_calls(problem), time.process_time()
        fixed = FixedModel("", problem.model.modes, target.templates.required(recipe.best_d))
        call_seconds = n_calls * (time.process_time() - began)
        calls = f"Surrogate: about {n_calls} calls of the model, {_duration(call_seconds)} of CPU time\n"
        # Its waveforms cost about as much as reading one that is at hand.
        target = replace(target, templates=replace(target.templates, model=fixed))
    while len(seconds) < 2 or (sum(seconds) < 0.2 and len(seconds) < 100):
        began = time.perf_counter()
        target.evaluate(np.tile(point_d, (1, target.n_fast, 1)), np.zeros((1, target.n_fast), int))
        seconds.append(time.perf_counter() - began)
    n_points = _LEARNING_POINTS + problem.effective_samples / _EFFICIENCY
    grid_seconds = n_points * min(seconds)
    shared = len(pickle.dumps(target)) / 1e6
    here = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    here += 100 + n_points * target.n_fast * 1e-3
    nodes = "" if problem.full_sum else f", summarised at {profile.sum.bins.f.size} nodes"
    snr, wall_seconds = np.sqrt(2 * seed.ln_likelihood), grid_seconds / min(n_ranks, GRID_UNIT) + 1.5 * setup_seconds
    wall_seconds += call_seconds / min(n_ranks, _CALLS_AT_ONCE)
    found = f"at lisa_time {seed.lisa_time:.1f}"
    if skipped_seconds:
        found = "of the known source. The search from the start is long, so it was timed but not finished"
    return (
        f"Model: {problem.model.identity}\n"
        f"SNR near the start: {snr:.1f}, {found}\n"
        f"Likelihood: {spectrum.f.size} Fourier bins{nodes}\n"
        f"Memory: about {here:.0f} MB on rank 0 and {_WORKER_MEMORY} MB on each "
        f"other rank, and {shared:.0f} MB shared on each node\n"
        f"{calls}"
        f"Cost: about {n_points:.0f} grid points at {1e3 * min(seconds):.3g} ms each, {_duration(grid_seconds)} of CPU "
        f"time; about {_duration(wall_seconds + 2)} on {n_ranks} {'rank' if n_ranks == 1 else 'ranks'}"
    )


def _duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 120
        else f"{seconds / 60:.0f} min"
        if seconds < 7200
        else f"{seconds / 3600:.1f} h"
    )
