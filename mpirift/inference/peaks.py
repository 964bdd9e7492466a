"""Find every peak that the first grid must cover: the eight sky modes, and others on the sky and along the ridge."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpirift.errors import NoSignalError
from mpirift.inference.approach import mass_distance
from mpirift.inference.ridge import profile_scan
from mpirift.inference.sky_proposal import NEGLIGIBLE, scan_sky
from mpirift.likelihood.cached_profile import CachedProfile
from mpirift.likelihood.profile_likelihood import Maker, ProfileLikelihood
from mpirift.lisa import frames
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import GROUPS
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.runtime.pool import Pool
from mpirift.sampling.optimiser import Optimiser, Peak

#: How near its top, in ln L, the best peak is climbed, and how near the others.
_POLISHED, _ROUGH = 0.003, 0.2
#: Random masses and spins that are tried where there may be secondary modes, as there may below this SNR.
_N_SCATTERED, FAINT_SNR = 256, 60.0


@dataclass(frozen=True, eq=False)
class Survey:
    """Peaks, highest first, and the number of waveforms made to find them."""

    peaks: list[Peak]
    n_waveforms: int


def _distinct(space: ParameterSpace, peaks: Sequence[Peak | None]) -> list[Peak]:
    """Sort peaks by height, and drop the low ones and the repeats."""
    found = sorted((peak for peak in peaks if peak is not None), key=lambda peak: -peak.ln_likelihood)
    if not found:
        raise NoSignalError("no signal found near the start: the likelihood has no peak there")
    kept = found[:1]
    for peak in found[1:]:
        if peak.top > found[0].ln_likelihood - NEGLIGIBLE and not any(
            other.holds(peak.centre_d, space) for other in kept
        ):
            kept.append(peak)
    return kept


def _climb(profile: ProfileLikelihood, task: tuple[Real, float, float]) -> tuple[Peak | None, int]:
    """Climb from a point, or from intrinsic coordinates alone at the best of some skies."""
    (point_d, tolerance, floor), objective = task, CachedProfile(profile)
    if point_d.size < len(profile.space):
        sky_nd = profile.sky.spread(64)
        point_nd = profile.space.joined(point_d, sky_nd)
        if (ratio_mf := objective.ratio(point_nd[0])) is None:
            return None, 1
        point_d = point_nd[profile.over_sky(ratio_mf, sky_nd)["log_likelihood"].argmax()]
    return Optimiser(objective, profile.modelled_d).climb(point_d, tolerance, floor=floor), objective.n_waveforms


def _climb_from(
    profile: ProfileLikelihood, pool: Pool, points: Sequence[Real], tolerance: float, earlier: Survey
) -> Survey:
    """Climb from each point on a rank of its own, and add what is found to an `earlier` survey."""
    floor = earlier.peaks[0].ln_likelihood - NEGLIGIBLE if earlier.peaks else -np.inf
    results = pool.gather(_climb, profile, [(point_d, tolerance, floor) for point_d in points])
    return Survey(
        _distinct(profile.space, [*(peak for peak, _ in results), *earlier.peaks]),
        earlier.n_waveforms + sum(count for _, count in results),
    )


def _f_statistics(profile: ProfileLikelihood, task: tuple[Real, Real]) -> list[float]:
    intrinsic_nd, ecliptic_d = task
    ratios = (profile.ratio(profile.templates.optional(intrinsic_d)) for intrinsic_d in intrinsic_nd)
    return [
        0.0
        if ratio_mf is None
        else profile.marginaliser.f_statistic(*profile.sum.ratio_overlaps(ratio_mf, ecliptic_d[None]))
        for ratio_mf in ratios
    ]


def scattered_starts(profile: ProfileLikelihood, pool: Pool, point_d: Real, rng: np.random.Generator) -> list[Real]:
    """Return masses and spins, far from a point's, whose F-statistic is nearly as high.

    A template of the (2,2) mode alone can lock on to a higher mode, at quite other masses, and noise can
    give a faint signal several peaks.
    """
    prior, (intrinsic_d, sky_d) = profile.templates.prior, profile.split(point_d)
    space = prior.space
    reach_d = np.where(space.mask("ln_chirp_mass"), 0.7, np.where(space.mask(*prior.extra_names), 0.0, np.inf))
    low_d, high_d = np.clip([intrinsic_d - reach_d, intrinsic_d + reach_d], *space.walls_bd)
    point_nd, spins_d = rng.uniform(low_d, high_d, (_N_SCATTERED, intrinsic_d.size)), space.mask(*GROUPS["spins"])
    point_nd[:, spins_d] = point_nd[:, spins_d][:, -1:]
    point_nd = space.confined(np.vstack([intrinsic_d, point_nd]))
    tasks = [(part, profile.sky.ecliptic(sky_d)) for part in np.array_split(point_nd, 8)]
    statistic_n = np.concatenate(pool.gather(_f_statistics, profile, tasks))
    order = 1 + np.argsort(-statistic_n[1:])
    return set_apart(space, [point_nd[n] for n in order if statistic_n[n] > 0.8 * statistic_n[0]], 5)


def set_apart(space: ParameterSpace, points: Sequence[Real], n_points: int) -> list[Real]:
    """Return the first `n_points` that are unlike each other in their masses."""
    kept: list[Real] = []
    for point_d in points:
        if len(kept) < n_points and all(mass_distance(space, point_d, other_d) > 0.12 for other_d in kept):
            kept.append(point_d)
    return kept


def may_be_multimodal(profile: ProfileLikelihood, ln_likelihood: float) -> bool:
    """Return whether masses and spins may have several peaks: with higher modes, or for a faint signal."""
    return len(profile.templates.model.modes) > 1 or 2 * ln_likelihood < FAINT_SNR**2


def _along_the_ridge(peak: Peak, space: ParameterSpace) -> list[Real]:
    """Return points far out along the ridge, to each side, in the second spin and in the mass difference."""
    points = []
    for name, distance in (("spin_2z", 0.6), ("mass_difference", 0.2)):
        for axis, side in itertools.product(np.flatnonzero(space.mask(name)), (-1, 1)):
            move = np.clip(peak.point_d[axis] + side * distance, *space.bounds_bd[:, axis]) - peak.point_d[axis]
            slope_d = space.slow_d * peak.covariance_dd[axis] / peak.covariance_dd[axis, axis]
            # Further than some tens of widths, the climb only finds its way back.
            if distance / 4 < abs(move) < 60 * np.sqrt(peak.covariance_dd[axis, axis]):
                points.append(peak.point_d + move * slope_d)
    return points


def _highest_places(sky_nd: Real, ln_l_n: Real, n_places: int, separation: float = 0.3) -> Real:
    """Return the highest positions that have no higher one within `separation` radians."""
    direction_nx = frames.direction(*sky_nd.T)
    overshadowed_nn = (direction_nx @ direction_nx.T > np.cos(separation)) & (ln_l_n > ln_l_n[:, None])
    order = np.argsort(-ln_l_n)
    return sky_nd[order[~overshadowed_nn.any(axis=1)[order]][:n_places]]


def _climb_on_sky(objective: CachedProfile, point_d: Real) -> Peak | None:
    peak = Optimiser(objective, objective.space.fast_d).climb(point_d, _ROUGH, 12)
    return peak and Optimiser(objective, objective.profile.modelled_d).climb(peak.point_d, max_steps=0)


def _other_skies(objective: CachedProfile, pool: Pool, best: Peak, skies: Sequence[Real]) -> list[Peak]:
    """Climb on the sky alone from `skies` and the best peak's images, with that peak's waveform.

    Each one's own masses and spins are then predicted from that waveform's derivatives.
    """
    profile, space, found = objective.profile, objective.space, [best]
    intrinsic_d, best_sky_d = profile.split(best.point_d)
    starts = [space.joined(intrinsic_d, sky_d) for sky_d in (*profile.sky.images(best_sky_d)[1:], *skies)]
    for peak in filter(None, pool.gather(_climb_on_sky, objective.at(best.point_d, profile.modelled_d), starts)):
        if not any(other.holds(np.where(space.fast_d, peak.point_d, other.centre_d), space) for other in found):
            found.append(peak)
    return found[1:]


def survey(profile: ProfileLikelihood, pool: Pool, starts: Sequence[Real]) -> Survey:
    """Search a cheap model's likelihood from some points, which may lack a sky."""
    found, objective = _climb_from(profile, pool, starts, _ROUGH, Survey([], 0)), CachedProfile(profile)
    for _ in range(4):
        best, others = found.peaks[0], []
        if profile.sky.is_free:
            sky_nd, ratio_mf = profile.sky.spread(256), objective.ratio(best.point_d)
            assert ratio_mf is not None
            places = _highest_places(sky_nd, scan_sky(profile, pool, ratio_mf, sky_nd), 4)
            others = _other_skies(objective, pool, best, list(places))
        unsure = [peak.centre_d for peak in others if peak.rise > 1 and peak.top + peak.rise > best.top - NEGLIGIBLE]
        peaks = _distinct(profile.space, [*found.peaks, *(peak for peak in others if peak.rise <= 1)])
        starts = [*unsure, *_along_the_ridge(best, profile.space)]
        found = _climb_from(profile, pool, starts, _ROUGH, Survey(peaks, found.n_waveforms))
        if may_be_multimodal(profile, best.ln_likelihood):
            found = _with_ridge_maxima(profile, pool, found)
        if found.peaks[0].ln_likelihood < best.ln_likelihood + 2:
            break
    return _polished(profile, pool, Survey(found.peaks, found.n_waveforms + objective.n_waveforms))


def _with_ridge_maxima(profile: ProfileLikelihood, pool: Pool, found: Survey) -> Survey:
    """Add the peaks that noise or faint higher modes raise along a ridge that is long in the mass difference."""
    best = found.peaks[0]
    long_d = profile.space.mask("mass_difference") & (np.diag(best.covariance_dd) >= 0.015**2)
    if not long_d.any():
        return found
    scan, n_waveforms = profile_scan(profile, pool, best, int(long_d.argmax()))
    top_n = np.array([-np.inf, *(peak.top for peak in scan), -np.inf])
    maxima = [
        peak.centre_d
        for n, peak in enumerate(scan)
        if top_n[n + 1] == top_n[n : n + 3].max() and not best.holds(peak.centre_d, profile.space)
    ]
    return _climb_from(profile, pool, maxima, _ROUGH, Survey(found.peaks, found.n_waveforms + n_waveforms))


def _polished(profile: ProfileLikelihood, pool: Pool, found: Survey) -> Survey:
    return _climb_from(profile, pool, [found.peaks[0].point_d], _POLISHED, found)


def revisit(profile: ProfileLikelihood, pool: Pool, peaks: Sequence[Peak]) -> Survey:
    """Find a cheap model's peaks again, in a likelihood that has changed a little."""
    return _polished(profile, pool, _climb_from(profile, pool, [peak.point_d for peak in peaks], _ROUGH, Survey([], 0)))


def best_extras(profile: ProfileLikelihood, make: Maker, point_d: Real, rng: np.random.Generator) -> Real:
    """Return the point with the best of many values of the extra parameters, of which a guide model knows nothing."""
    space, trial_nd = profile.space, np.tile(point_d, (32, 1))
    extra_d = space.mask(*profile.templates.prior.extra_names)
    if not extra_d.any():
        return point_d
    low_d, high_d = space.bounds_bd[:, extra_d]
    trial_nd[1:, extra_d] = rng.uniform(low_d, high_d, trial_nd[1:, extra_d].shape)
    ln_l_n = [
        -np.inf if ratio_mf is None else profile.over_sky(ratio_mf, point_d[None, space.fast_d])["log_likelihood"][0]
        for ratio_mf in map(profile.ratio, make(list(trial_nd[:, space.slow_d])))
    ]
    return trial_nd[np.argmax(ln_l_n)]


def climb_sparingly(profile: ProfileLikelihood, pool: Pool, make: Maker, points: Sequence[Real]) -> list[Peak]:
    """Climb a costly model's likelihood from the first point. The skies of the others reuse its waveforms."""
    objective, space = CachedProfile(profile, make), profile.space
    optimiser = Optimiser(objective, profile.modelled_d)
    peaks = _distinct(space, [optimiser.climb(points[0], tolerance=0.05)])
    for _ in range(3 * profile.sky.is_free):
        best = peaks[0]
        peaks = _distinct(
            space, [best, *_other_skies(objective, pool, best, [point_d[space.fast_d] for point_d in points[1:]])]
        )
        highest = max(peaks, key=lambda peak: peak.top)
        if highest.top < best.top + 3:
            break
        peaks = _distinct(space, [best, optimiser.climb(highest.point_d, tolerance=0.05)])
    return peaks
