"""Follow the ridge of masses and spins to its ends.

The ridge is thin and curved, and its tails can run far beyond what the Fisher matrix or the first grids show. A fit
that misses one gives no sign of it, since no point ever lands there. So the ridge is traced directly, and a chain of
Gaussians along it supplies a share of every grid.
"""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial import Polynomial

from mpirift.arrays import Boolean, Real
from mpirift.inference.climb import Climber, Peak, free_coordinates
from mpirift.inference.mixture import Mixture
from mpirift.inference.surface import INTRINSIC, SKY, Surface
from mpirift.inference.weights import normalised
from mpirift.likelihood.grid import try_waveform
from mpirift.prior import Prior
from mpirift.runtime.pool import Pool

#: The ridge is followed until ln L has fallen by this much.
_DEPTH = 12.0
_LONGEST_STEP = 0.25
#: A ridge narrower than this in its worst measured coordinate is straight, and not worth a costly model's time.
_SHORT = 0.04
#: Gaussians between neighbouring stations.
_LINKS = 5
#: The chain follows the likelihood to this power, so that its tails get many times their share.
_SOFTNESS = 0.4


def _march(surface: Surface, task: tuple[Peak, int], climber: Climber | None = None) -> tuple[list[Peak], int]:
    """Step along the first free coordinate, to one side of the peak, and climb in all others at each station."""
    (peak, side), climber, prior = task, climber or Climber(surface), surface.templates.prior
    free_d, axis = free_coordinates(prior), int(prior.free_d.argmax())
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


def trace(surface: Surface, pool: Pool, peak: Peak) -> tuple[list[Peak], int]:
    """Return stations in order along the ridge through `peak`, and the number of waveforms that they took."""
    prior, costly = surface.templates.prior, surface.templates.model.costly
    axis = int(prior.free_d.argmax())
    if prior.free_d.sum() < 2 or (costly and peak.covariance_dd[axis, axis] < _SHORT**2):
        return [], 0
    if costly:
        sides = [_march(surface, (peak, side), Climber(surface, lambda points: pool.gather(try_waveform, surface.templates, points)))
                 for side in (-1, 1)]
    else:
        sides = pool.gather(_march, surface, [(peak, -1), (peak, 1)])
    along_d = peak.covariance_dd[axis]
    middle = Peak(peak.point_d, peak.fit_d, peak.centre_d, peak.covariance_dd - np.outer(along_d, along_d) / along_d[axis], peak.gain)
    return [*sides[0][0][::-1], middle, *sides[1][0]], sides[0][1] + sides[1][1]


def _free(value_d: Real, free_d: Boolean) -> Real:
    """Keep the free intrinsic coordinates of a vector or a matrix."""
    return value_d[np.ix_(*[np.flatnonzero(free_d)] * value_d.ndim)]


def chain(prior: Prior, peaks: Sequence[Peak], stations: Sequence[Peak]) -> Mixture:
    """Return Gaussians in the free intrinsic coordinates: one on each peak, and short ones along the ridge."""
    top = max(peak.height for peak in (*peaks, *stations))
    ln_weights = [_SOFTNESS * (peak.height - top) - np.log(len(peaks) * 4.0) for peak in peaks]
    means = [_free(peak.centre_d[INTRINSIC], prior.free_d) for peak in peaks]
    covariances = [_free(peak.covariance_dd, prior.free_d) for peak in peaks]
    if len(stations) > 1:
        centre_nd = np.array([_free(station.centre_d[INTRINSIC], prior.free_d) for station in stations])
        root_ndd = np.array([np.linalg.cholesky(_free(station.covariance_dd, prior.free_d)[1:, 1:]) for station in stations])
        place_n, height_n, links = centre_nd[:, 0], np.array([station.height for station in stations]), []
        for n in range(len(stations) - 1):
            near, length = slice(max(n - 1, 0), n + 3), (place_n[n + 1] - place_n[n]) / _LINKS
            curves = [Polynomial.fit(place_n[near], values, len(values) - 1) for values in centre_nd[near].T]
            slopes = [curve.deriv() for curve in curves]
            for part in (np.arange(_LINKS) + 0.5) / _LINKS:
                place = place_n[n] + part * _LINKS * length
                root_dd = np.zeros((len(curves), len(curves)))
                root_dd[:, 0] = [0.6 * length * slope(place) for slope in slopes]
                root_dd[1:, 1:] = 1.15 * ((1 - part) * root_ndd[n] + part * root_ndd[n + 1])
                links.append(_SOFTNESS * (np.interp(place, place_n, height_n) - top) + np.log(length))
                means.append(np.array([curve(place) for curve in curves]))
                covariances.append(root_dd @ root_dd.T)
        ln_weights += list(np.array(links) - np.logaddexp.reduce(links))
    return Mixture(normalised(np.array(ln_weights)), np.array(means), np.array(covariances),
                   np.full(prior.free_d.sum(), np.inf), np.zeros(len(means)), np.ones(len(means), bool))
