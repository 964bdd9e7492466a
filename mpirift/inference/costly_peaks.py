"""Move from the guide's peaks to those of a costly model, in few calls of it."""

from collections.abc import Sequence

import numpy as np

from mpirift.likelihood.cached_profile import CachedProfile
from mpirift.likelihood.profile_likelihood import Maker, ProfileLikelihood
from mpirift.numerics.arrays import Real
from mpirift.runtime.pool import Pool
from mpirift.sampling.multi_start import distinct
from mpirift.sampling.optimiser import Optimiser, Peak
from mpirift.waveforms.registry import guide_model

#: Values that are tried of the parameters that the guide lacks, and how near its top a peak is climbed in ln L.
N_EXTRA_TRIALS, _TOLERANCE = 32, 0.05


def with_best_extras(profile: ProfileLikelihood, make: Maker, point_d: Real, rng: np.random.Generator) -> Real:
    """Return the point with the best of many values of the extra parameters, of which the guide knows nothing."""
    space, trial_nd = profile.space, np.tile(point_d, (N_EXTRA_TRIALS, 1))
    extra_d = space.mask(
        *set(profile.templates.prior.extra_names) - set(guide_model(profile.templates.model).extra_names)
    )
    if not extra_d.any():
        return point_d
    low_d, high_d = space.bounds_bd[:, extra_d]
    trial_nd[1:, extra_d] = rng.uniform(low_d, high_d, trial_nd[1:, extra_d].shape)
    ln_l_n = [
        -np.inf if ratio is None else profile.over_sky(ratio, point_d[None, space.fast_d])["log_likelihood"][0]
        for ratio in map(profile.ratio, make(list(trial_nd[:, space.slow_d])))
    ]
    return trial_nd[np.argmax(ln_l_n)]


def _climb_on_sky(objective: CachedProfile, point_d: Real) -> Peak | None:
    """The peak's own masses and spins are predicted from the derivatives of the one waveform."""
    peak = Optimiser(objective, objective.space.fast_d).climb(point_d, 4 * _TOLERANCE, 12)
    return peak and Optimiser(objective, objective.modelled_d).climb(peak.point_d, max_steps=0)


def climb_sparingly(profile: ProfileLikelihood, pool: Pool, make: Maker, points: Sequence[Real]) -> list[Peak]:
    """Climb from the first point. Its images and the other points' skies reuse the waveform that this ends with."""
    objective, space = CachedProfile(profile, make), profile.space
    optimiser = Optimiser(objective, objective.modelled_d)
    peaks = distinct(space, [optimiser.climb(points[0], _TOLERANCE)])
    for _ in range(3 if peaks and profile.sky.is_free else 0):
        intrinsic_d, sky_d = profile.split((best := peaks[0]).point_d)
        sky_nd = np.vstack([profile.sky.images(sky_d)[1:], *(profile.split(point_d)[1] for point_d in points[1:])])
        starts = list(space.joined(intrinsic_d, sky_nd))
        peaks = distinct(
            space, [best, *pool.gather(_climb_on_sky, objective.at(best.point_d, optimiser.free_d), starts)]
        )
        highest = max(peaks, key=lambda peak: peak.top)
        if highest.top < best.top + 3:
            break
        peaks = distinct(space, [best, optimiser.climb(highest.point_d, _TOLERANCE)])
    return peaks
