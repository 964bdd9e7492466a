"""Follow the ridge of masses and spins to its ends.

The ridge is thin and curved, and its tails can run far beyond what the Fisher matrix or the first grids show. A fit
that misses one gives no sign of it, since no point ever lands there. So the ridge is traced directly, and a chain of
Gaussians along it supplies a share of every grid.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.polynomial import polynomial

from mpirift.likelihood.profile_likelihood import SKY, Maker, Surface
from mpirift.numerics.arrays import Boolean, Real
from mpirift.parameters.prior import Prior
from mpirift.runtime.pool import Pool
from mpirift.sampling.mixture import Mixture
from mpirift.sampling.optimiser import Climber, Peak, free_coordinates
from mpirift.sampling.weights import normalised

#: The ridge is followed until ln L has fallen by this much.
_DEPTH = 12.0
_LONGEST_STEP = 0.25
#: A ridge narrower than this in its worst measured coordinate is straight, and not worth a costly model's time.
_SHORT = 0.04
#: Gaussians between neighbouring stations.
_LINKS = 5
#: The chain follows the likelihood to this power, so that its tails get many times their share.
_SOFTNESS = 0.4


def _march(surface: Surface, task: tuple[Peak, int, int], climber: Climber | None = None) -> tuple[list[Peak], int]:
    """Step along one coordinate, to one side of the peak, and climb in all others at each station."""
    (peak, axis, side), climber, prior = task, climber or Climber(surface), surface.templates.prior
    free_d = free_coordinates(prior)
    free_d[axis], width = False, np.sqrt(peak.covariance_dd[axis, axis])
    slope_d, step = peak.covariance_dd[axis] / width**2, min(1.3 * width, _LONGEST_STEP)
    stations, last = list[Peak](), peak
    for _ in range(20):
        move = np.clip(last.centre_d[axis] + side * step, *prior.bounds_bd[:, axis]) - last.centre_d[axis]
        if abs(move) < 0.05 * width or last.height < peak.height - _DEPTH:
            break
        guess_d = last.centre_d + move * slope_d
        guess_d[SKY] = last.centre_d[SKY]
        station = climber.climb(guess_d, free_d, tolerance=1.0, max_steps=6)
        if station is None:
            break
        slope_d, fall = (station.centre_d - last.centre_d) / move, last.height - station.height
        stations.append(last := station)
        step = min(step * (1.4 if fall < 1.5 else 1.0), _LONGEST_STEP)
    return stations, climber.n_waveforms


def line(surface: Surface, pool: Pool, peak: Peak, axis: int, make: Maker | None = None) -> tuple[list[Peak], int]:
    """Return stations in order along one coordinate, and how many waveforms they took that did not come from `make`."""
    tasks, along_d = [(peak, axis, side) for side in (-1, 1)], peak.covariance_dd[axis]
    sides = (
        [(_march(surface, task, Climber(surface, make))[0], 0) for task in tasks]
        if make
        else pool.gather(_march, surface, tasks)
    )
    (below, n_below), (above, n_above) = sides
    middle = replace(peak, covariance_dd=peak.covariance_dd - np.outer(along_d, along_d) / along_d[axis])
    return [*below[::-1], middle, *above], n_below + n_above


def trace(surface: Surface, pool: Pool, peak: Peak, make: Maker | None) -> tuple[dict[int, list[Peak]], int]:
    """Return the `line` along each of the two worst measured coordinates. A costly model's waveforms come from `make`.

    The second is traced only if it is long too, as it is for faint signals and nearly equal masses.
    """
    width_d, free = np.sqrt(np.diag(peak.covariance_dd)), np.flatnonzero(surface.templates.prior.free_d)
    lines = {
        int(axis): line(surface, pool, peak, int(axis), make)
        for axis, short in zip(free[:-1], (_SHORT if make else 0.0, _SHORT / 3), strict=False)
        if width_d[axis] > short
    }
    return {axis: stations for axis, (stations, _) in lines.items()}, sum(count for _, count in lines.values())


def _free(value_d: Real, free_d: Boolean) -> Real:
    """Keep the free intrinsic coordinates of a vector or a matrix."""
    return value_d[np.ix_(*[np.flatnonzero(free_d)] * value_d.ndim)]


def _links(prior: Prior, axis: int, stations: Sequence[Peak]) -> Iterator[tuple[float, Real, Real]]:
    """Yield the ln weight, mean and covariance of short Gaussians between the stations."""
    centre_nd = np.array([_free(station.centre_d, prior.free_d) for station in stations])
    across_d = np.flatnonzero(prior.free_d) != axis
    root_ndd = np.array(
        [
            np.linalg.cholesky(_free(station.covariance_dd, prior.free_d)[np.ix_(across_d, across_d)])
            for station in stations
        ]
    )
    place_n, height_n = centre_nd[:, ~across_d].ravel(), np.array([station.height for station in stations])
    for n in range(len(stations) - 1):
        near, gap = slice(max(n - 1, 0), n + 3), place_n[n + 1] - place_n[n]
        curve_jd = polynomial.polyfit((place_n[near] - place_n[n]) / gap, centre_nd[near], len(place_n[near]) - 1)
        for part in (np.arange(_LINKS) + 0.5) / _LINKS:
            root_dd = np.zeros((across_d.size, across_d.size))
            root_dd[:, 0] = 0.6 / _LINKS * polynomial.polyval(part, polynomial.polyder(curve_jd))
            root_dd[across_d, 1:] = 1.15 * ((1 - part) * root_ndd[n] + part * root_ndd[n + 1])
            height = (1 - part) * height_n[n] + part * height_n[n + 1]
            yield _SOFTNESS * height + np.log(gap), polynomial.polyval(part, curve_jd), root_dd @ root_dd.T


def chain(prior: Prior, peaks: Sequence[Peak], lines: Mapping[int, Sequence[Peak]]) -> Mixture:
    """Return Gaussians in the free intrinsic coordinates: one on each peak, and short ones along each line."""
    groups = [
        [
            (_SOFTNESS * peak.height, _free(peak.centre_d, prior.free_d), _free(peak.covariance_dd, prior.free_d))
            for peak in peaks
        ]
    ]
    groups.insert(0, groups[0][:1])  # the place of the fit's blanket
    groups += [list(_links(prior, axis, stations)) for axis, stations in lines.items() if len(stations) > 1]
    weight_k = np.concatenate(
        [
            normalised(np.array([ln_weight for ln_weight, _, _ in group])) * (1.0 if n > 1 else 0.5)
            for n, group in enumerate(groups)
        ]
    )
    _, mean_kd, covariance_kdd = map(np.array, zip(*itertools.chain(*groups), strict=True))
    return Mixture(
        weight_k / weight_k.sum(),
        mean_kd,
        covariance_kdd,
        np.full(prior.free_d.sum(), np.inf),
        np.zeros(weight_k.size),
        np.ones(weight_k.size, bool),
    )
