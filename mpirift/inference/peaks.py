"""Find every peak that the first grid must cover: the eight sky modes, and rivals on the sky and along the ridge."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpirift.arrays import Real
from mpirift.errors import NoSignalError
from mpirift.inference.approach import sky_candidates
from mpirift.inference.climb import Climber, Peak, free_coordinates, in_parallel
from mpirift.inference.sky import highest_places
from mpirift.inference.surface import INTRINSIC, SKY, Surface
from mpirift.likelihood import marginal
from mpirift.lisa import frames
from mpirift.prior import DIFFERENCE, EXTRA, SPIN_2, Prior
from mpirift.runtime.pool import Pool

#: A peak or cusp this far below the best in ln L holds no weight, however wide or sharp it is.
NEGLIGIBLE = 25.0
#: How near its top, in ln L, the best peak is climbed.
_POLISHED = 0.003


@dataclass(frozen=True, eq=False)
class Survey:
    """Peaks, highest first, and the number of waveforms made to find them."""

    peaks: list[Peak]
    n_waveforms: int


def _climb(surface: Surface, task: tuple[Real, float, float]) -> tuple[Peak | None, int]:
    point_d, tolerance, floor = task
    climber, templates = Climber(surface), surface.templates
    free_d = free_coordinates(templates.prior, extra=bool(templates.model.validity.extra))
    return climber.climb(point_d, free_d, tolerance, floor=floor), climber.n_waveforms


def _distinct(peaks: Sequence[Peak | None]) -> list[Peak]:
    """Sort peaks by height, and drop the low ones and the repeats."""
    found = sorted((peak for peak in peaks if peak is not None), key=lambda peak: -peak.ln_likelihood)
    if not found:
        raise NoSignalError("no signal found near the start: the likelihood has no peak there")
    kept: list[Peak] = []
    for peak in found:
        high = peak.height > found[0].ln_likelihood - NEGLIGIBLE
        if high and not any(other.holds(peak.centre_d, 1.0) for other in kept):
            kept.append(peak)
    return kept


def _along_the_ridge(peak: Peak, prior: Prior) -> list[Real]:
    """Return points far out along the ridge, to each side, in the second spin and in the mass difference."""
    points = []
    for axis, distance in ((SPIN_2, 0.6), (DIFFERENCE, 0.2)):
        for side in (-1, 1) if prior.free_d[axis] else ():
            move = np.clip(peak.point_d[axis] + side * distance, *prior.bounds_bd[:, axis]) - peak.point_d[axis]
            slope_d = peak.covariance_dd[axis, INTRINSIC] / peak.covariance_dd[axis, axis]
            if abs(move) > distance / 4:
                points.append(np.append(peak.point_d[INTRINSIC] + move * slope_d, peak.point_d[SKY]))
    return points


def _images(surface: Surface, point_d: Real) -> list[Real]:
    """Return the point's seven other sky modes, unless the sky is fixed."""
    if surface.templates.prior.fixed_sky is not None:
        return []
    return [np.append(point_d[INTRINSIC], sky) for sky in frames.sky_images(*point_d[SKY])[1:]]


def _climb_from(surface: Surface, pool: Pool, points: Sequence[Real], tolerance: float, floor: float = -np.inf,
                earlier: Survey | None = None) -> Survey:
    """Climb from each point on a rank of its own, and add what is found to an `earlier` survey."""
    earlier = earlier or Survey([], 0)
    results = pool.gather(_climb, surface, [(point_d, tolerance, floor) for point_d in points])
    return Survey(_distinct([*earlier.peaks, *(peak for peak, _ in results)]),
                  earlier.n_waveforms + sum(count for _, count in results))


def survey(surface: Surface, pool: Pool, intrinsic_d: Real, sky: tuple[float, float] | None) -> Survey:
    """Search a cheap model's surface, starting from one point on its ridge."""
    sky_nd = sky_candidates(surface, sky, 384)
    remainder_mf = surface.sum.remainder(surface.templates.waveform(intrinsic_d))
    places = highest_places(sky_nd, surface.heights(remainder_mf, sky_nd)[:, marginal.LN_LIKELIHOOD], 6)
    found = _climb_from(surface, pool, [np.append(intrinsic_d, place) for place in places], 0.3)
    for _ in range(4):
        best = found.peaks[0]
        points = [*_along_the_ridge(best, surface.templates.prior), *_images(surface, best.point_d)]
        found = _climb_from(surface, pool, points, 0.1, best.ln_likelihood - NEGLIGIBLE, found)
        if found.peaks[0].ln_likelihood < best.ln_likelihood + 2:
            break
    return _climb_from(surface, pool, [found.peaks[0].point_d], _POLISHED, earlier=found)


def transfer(surface: Surface, pool: Pool, points: Sequence[Real], rng: np.random.Generator) -> Survey:
    """Carry the points of a guide model's peaks, best first, over to a costly model's surface."""
    prior, best_d, n_waveforms = surface.templates.prior, points[0], 0
    if prior.free_d[EXTRA].any():
        # The guide knows nothing of the extra parameters, and the start may not either.
        trial_nd = np.tile(best_d[INTRINSIC], (32, 1))
        trial_nd[1:, EXTRA] = rng.uniform(*prior.bounds_bd[:, EXTRA], trial_nd[1:, EXTRA].shape)
        remainders = map(surface.remainder, in_parallel(surface, pool)(list(trial_nd)))
        heights = [-np.inf if remainder is None else surface.heights(remainder, best_d[None, SKY])[0, 0]
                   for remainder in remainders]
        best_d, n_waveforms = np.append(trial_nd[np.argmax(heights)], best_d[SKY]), len(trial_nd)
    found = _climb_sparingly(surface, pool, best_d, [point_d[SKY] for point_d in points])
    return Survey(found.peaks, found.n_waveforms + n_waveforms)


def revisit(surface: Surface, pool: Pool, peaks: Sequence[Peak]) -> Survey:
    """Find the same peaks again on a surface that has changed a little."""
    if surface.templates.model.costly:
        return _climb_sparingly(surface, pool, peaks[0].point_d, [peak.point_d[SKY] for peak in peaks])
    points = [*(peak.point_d for peak in peaks), *_images(surface, peaks[0].point_d)]
    found = _climb_from(surface, pool, points, 0.1, peaks[0].ln_likelihood - 10 * NEGLIGIBLE)
    return _climb_from(surface, pool, [found.peaks[0].point_d], _POLISHED, earlier=found)


def _climb_sparingly(surface: Surface, pool: Pool, point_d: Real, skies: Sequence[Real]) -> Survey:
    """Climb to one peak, making each step's waveforms in parallel. The other sky modes reuse its waveforms."""
    climber = Climber(surface, in_parallel(surface, pool))
    free_d, sky_d = free_coordinates(surface.templates.prior), free_coordinates(surface.templates.prior, intrinsic=False)
    peaks = _distinct([climber.climb(point_d, free_d, tolerance=0.03)])
    for _ in range(3):
        best = peaks[0]
        points = [*(np.append(best.point_d[INTRINSIC], sky) for sky in skies), *_images(surface, best.point_d)]
        on_sky = (climber.climb(point_d, sky_d) for point_d in points)
        peaks = _distinct([best, *(climber.climb(peak.point_d, free_d, max_steps=0) for peak in on_sky if peak)])
        rival = max(peaks, key=lambda peak: peak.height)
        if rival.height < best.height + 3:
            break
        peaks = _distinct([best, climber.climb(rival.point_d, free_d, tolerance=0.03)])
    return Survey(peaks, climber.n_waveforms)


