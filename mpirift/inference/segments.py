"""Choose the segment that holds the signal of every seed that matters."""

from collections.abc import Sequence

import numpy as np

from mpirift.inference.default_bounds import default_window
from mpirift.inference.problem import Problem
from mpirift.inference.seed import Seed, climbed
from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.likelihood.segment import Segment, negligible_share
from mpirift.lisa.fade import EXACT

#: Below this SNR a posterior can reach much lower masses than its peaks, by this much in ln(chirp mass).
FAINT_SNR, _FAINT_REACH = 60.0, 0.5


def segment_for(problem: Problem, seeds: Sequence[Seed], f_min: float = 0.0, share: float | None = None) -> Segment:
    """Return the segment of the posterior or, for a search, one that leaves out `share` of SNR^2 and all below `f_min`.

    The first seed is the best. The posterior's segment hardly depends on the start, so that evidences do not.
    """
    observation, prior, best = problem.observation, problem.prior, seeds[0]
    binary, seeds = prior.binary(best.intrinsic_d), climbed(seeds)
    lightest_d = min((seed.intrinsic_d for seed in seeds), key=lambda point_d: prior.binary(point_d).time_scale)
    if not observation.series.is_observed(np.array(best.lisa_time)):
        lightest_d = best.intrinsic_d  # The data fix when the signal passes each frequency, whatever the masses.
    elif best.snr < FAINT_SNR and share is None:
        lightest_d = prior.space.confined(lightest_d - _FAINT_REACH * prior.space.mask("ln_chirp_mass"))
    cumulative, lightest = (
        CumulativeSnr.of(problem.guide.required(point_d), problem.guide.model.modes, observation, best.lisa_time, EXACT)
        for point_d in (best.intrinsic_d, lightest_d)
    )
    times = prior.bounds["lisa_time"]
    if "lisa_time" in problem.movable:
        half_window = default_window(binary, best.lisa_time, observation) / 2
        times = min(seed.lisa_time for seed in seeds) - half_window, max(seed.lisa_time for seed in seeds) + half_window
    if share is not None:
        f_min = max(f_min, min(cumulative.frequency(share), lightest.frequency(share)) * 0.8)
        share = max(share, lightest.share_below(f_min)) / 2
        return Segment.holding(lightest, share, observation, times, best.lisa_time, binary.time_scale, f_min)
    share = negligible_share(best.ln_likelihood)
    segment = Segment.holding(lightest, share, observation, times, best.lisa_time, binary.time_scale)
    return segment.resolving(cumulative, best.ln_likelihood, observation)
