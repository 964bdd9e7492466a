"""Follow the ridge of masses and spins to its ends, by scans of the profile likelihood.

The ridge is thin and curved, and its tails can run far beyond what the Fisher matrix or the first grids show. A
proposal that misses one gives no sign of it, since no point ever lands there. So the ridge is traced directly, and
Gaussians along it make up the proposal's defensive mixture.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.polynomial import polynomial

from mpirift.likelihood.cached_profile import CachedProfile
from mpirift.likelihood.profile_likelihood import Maker, ProfileLikelihood
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter_space import ParameterSpace, shortest_offset
from mpirift.runtime.pool import Pool
from mpirift.sampling.mixture import Mixture
from mpirift.sampling.optimiser import Optimiser, Peak
from mpirift.sampling.weights import normalised

#: The ridge is followed until ln L has fallen by this much.
_DEPTH = 12.0
_LONGEST_STEP = 0.25
#: A ridge narrower than this in its worst measured coordinate is straight, and not worth a costly model's time.
_SHORT = 0.04
#: Gaussians between neighbouring points of a scan.
_LINKS = 5
#: Their weights follow the likelihood to this power, so that the tails get many times their share.
_BETA = 0.4


def _scan_side(
    profile: ProfileLikelihood, task: tuple[Peak, int, int], make: Maker | None = None
) -> tuple[list[Peak], int]:
    """Step along one coordinate, to one side of the peak, and maximise over all others at each step."""
    (peak, axis, side), objective, space = task, CachedProfile(profile, make), profile.space
    optimiser, width = Optimiser(objective, np.arange(len(space)) != axis), np.sqrt(peak.covariance_dd[axis, axis])
    slope_d, step = peak.covariance_dd[axis] / width**2, min(1.3 * width, _LONGEST_STEP)
    scan, last = list[Peak](), peak
    for _ in range(20):
        move = np.clip(last.centre_d[axis] + side * step, *space.bounds_bd[:, axis]) - last.centre_d[axis]
        if abs(move) < 0.05 * width or last.top < peak.top - _DEPTH:
            break
        found = optimiser.climb(last.centre_d + move * slope_d * space.slow_d, tolerance=1.0, max_steps=6)
        if found is None:
            break
        slope_d = shortest_offset(found.centre_d - last.centre_d, space.period_d) / move
        step = min(step * (1.4 if last.top - found.top < 1.5 else 1.0), _LONGEST_STEP)
        scan.append(last := found)
    return scan, objective.n_waveforms


def profile_scan(
    profile: ProfileLikelihood, pool: Pool, peak: Peak, axis: int, make: Maker | None = None
) -> tuple[list[Peak], int]:
    """Return conditional maxima in order along one coordinate, and how many waveforms they took."""
    tasks, along_d = [(peak, axis, side) for side in (-1, 1)], peak.covariance_dd[axis]
    sides = [_scan_side(profile, task, make) for task in tasks] if make else pool.gather(_scan_side, profile, tasks)
    (below, n_below), (above, n_above) = sides
    middle = replace(peak, covariance_dd=peak.covariance_dd - np.outer(along_d, along_d) / along_d[axis])
    return [*below[::-1], middle, *above], n_below + n_above


def trace(profile: ProfileLikelihood, pool: Pool, peak: Peak, make: Maker | None) -> tuple[dict[int, list[Peak]], int]:
    """Return a scan along each of the two worst measured coordinates. A costly model's waveforms come from `make`.

    The second is scanned only if it is long too, as it is for faint signals and nearly equal masses.
    """
    width_d, space = np.sqrt(np.diag(peak.covariance_dd)), profile.space
    axes = np.flatnonzero(space.slow_d & np.isinf(space.period_d))[:-1].tolist()
    if profile.templates.model.is_precessing:  # Its ridge has too many directions, and its networks follow them.
        return {}, 0
    scans = {
        axis: profile_scan(profile, pool, peak, axis, make)
        for axis, short in zip(axes, (_SHORT if make else 0.0, _SHORT / 3), strict=False)
        if width_d[axis] > short
    }
    return {axis: scan for axis, (scan, _) in scans.items()}, sum(count for _, count in scans.values())


def _links(space: ParameterSpace, axis: int, scan: Sequence[Peak]) -> Iterator[tuple[float, Real, Real]]:
    """Yield the ln weight, mean and covariance of short Gaussians between the points of a scan."""
    point_nd, others_d = space.confined(np.array([peak.centre_d for peak in scan])), np.arange(len(space)) != axis
    centre_nd, place_n, across_d = point_nd[:, space.slow_d], point_nd[:, axis], others_d[space.slow_d]
    across = np.ix_(*[space.slow_d & others_d] * 2)
    root_ndd, top_n = [np.linalg.cholesky(peak.covariance_dd[across]) for peak in scan], [peak.top for peak in scan]
    for n in range(len(scan) - 1):
        near, gap = slice(max(n - 1, 0), n + 3), place_n[n + 1] - place_n[n]
        curve_jd = polynomial.polyfit((place_n[near] - place_n[n]) / gap, centre_nd[near], len(place_n[near]) - 1)
        for part in (np.arange(_LINKS) + 0.5) / _LINKS:
            root_dd = np.zeros((across_d.size, across_d.size))
            root_dd[:, 0] = 0.6 / _LINKS * polynomial.polyval(part, polynomial.polyder(curve_jd))
            root_dd[across_d, 1:] = 1.15 * ((1 - part) * root_ndd[n] + part * root_ndd[n + 1])
            top = (1 - part) * top_n[n] + part * top_n[n + 1]
            yield _BETA * top + np.log(gap), polynomial.polyval(part, curve_jd), root_dd @ root_dd.T


def defensive_mixture(space: ParameterSpace, peaks: Sequence[Peak], scans: Mapping[int, Sequence[Peak]]) -> Mixture:
    """Return Gaussians in the slow coordinates: one on each peak, and short ones along each scan."""
    slow_d = space.slow_d
    on_peaks = [
        (_BETA * peak.top, space.confined(peak.centre_d)[slow_d], peak.covariance_dd[np.ix_(slow_d, slow_d)])
        for peak in peaks
    ]
    # The proposal replaces the first by one that spans the whole posterior.
    groups = [
        on_peaks[:1],
        on_peaks,
        *(list(_links(space, axis, scan)) for axis, scan in scans.items() if len(scan) > 1),
    ]
    weight_k = np.concatenate(
        [
            normalised(np.array([ln_weight for ln_weight, _, _ in group])) * (1.0 if n > 1 else 0.5)
            for n, group in enumerate(groups)
        ]
    )
    _, mean_kd, covariance_kdd = map(np.array, zip(*itertools.chain(*groups), strict=True))
    period_d, floor_k = np.full(slow_d.sum(), np.inf), np.zeros(weight_k.size)
    return Mixture(weight_k / weight_k.sum(), mean_kd, covariance_kdd, period_d, floor_k, np.ones(weight_k.size, bool))
