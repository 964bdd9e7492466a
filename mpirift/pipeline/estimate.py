"""What `mpirift check` reports: the SNR near the start, and the memory and time that a run will take."""

import pickle
import resource
import sys
import time

import numpy as np

from mpirift.inference.analysis import GRID_UNIT, skies_per_point
from mpirift.inference.approach import approach, carrier_at
from mpirift.inference.locate import stretch_for
from mpirift.inference.problem import Problem
from mpirift.inference.setup import grid_likelihood
from mpirift.likelihood.marginal_likelihood import Points, Templates, evaluate
from mpirift.likelihood.segment import compress

#: Grid points spent before the fit is good, and a cautious efficiency after that.
_LEARNING_POINTS, _EFFICIENCY = 3 * GRID_UNIT, 0.7
#: A worker's libraries and compiled code, and what one task needs at once, in MB.
_WORKER_MEMORY = 240


def forecast(problem: Problem, n_ranks: int) -> str:
    """Find the signal with the guide's (2,2) mode, time a few grid points there, and scale up."""
    began, observation = time.process_time(), problem.observation
    foothold = approach(problem)
    stretch = stretch_for(problem, foothold)
    templates = Templates(problem.model, problem.prior, stretch.reach(observation, problem.prior))
    spectrum, carrier = stretch.spectrum(observation), carrier_at(templates, foothold.intrinsic_d)
    surface = compress(templates, observation, spectrum, foothold.intrinsic_d, carrier, foothold.ln_likelihood, 0)
    likelihood, setup_seconds = grid_likelihood(problem, surface, spectrum), time.process_time() - began

    n_skies, seconds = skies_per_point(problem), list[float]()
    point = Points(
        foothold.intrinsic_d[None], np.tile(foothold.sky or (0.0, 0.0), (1, n_skies, 1)), np.zeros((1, n_skies), int)
    )
    while len(seconds) < 2 or (sum(seconds) < 0.2 and len(seconds) < 100):
        began = time.perf_counter()
        evaluate(likelihood, point)
        seconds.append(time.perf_counter() - began)
    n_points = _LEARNING_POINTS + problem.effective_samples / _EFFICIENCY
    grid_seconds = n_points * min(seconds)
    shared = len(pickle.dumps(likelihood)) / 1e6
    here = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    nodes = "" if problem.full_sum else f", compressed to {surface.sum.panels.f.size} nodes"
    snr, wall_seconds = np.sqrt(2 * foothold.ln_likelihood), grid_seconds / min(n_ranks, GRID_UNIT) + 3 * setup_seconds
    return (
        f"Model: {problem.model.identity}\n"
        f"SNR near the start: {snr:.1f} in the (2,2) mode, at lisa_time {foothold.lisa_time:.1f}\n"
        f"Likelihood: {spectrum.f.size} bins{nodes}\n"
        f"Memory: about {here + 100 + n_points * n_skies * 1e-3:.0f} MB on rank 0 and {_WORKER_MEMORY} MB on each "
        f"other rank, and {shared:.0f} MB shared on each node\n"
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
