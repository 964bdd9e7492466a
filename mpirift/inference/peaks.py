"""Find every peak that the first grid must cover: the eight sky modes, and rivals on the sky and along the ridge."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpirift.errors import NoSignalError
from mpirift.inference import ridge
from mpirift.inference.approach import sky_candidates
from mpirift.inference.sky import highest_places, scan
from mpirift.likelihood.marginal_likelihood import try_waveform
from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.likelihood.profile_likelihood import INTRINSIC, SKY, Maker, Surface
from mpirift.lisa import frames
from mpirift.numerics.arrays import Boolean, Real
from mpirift.parameters.prior import DIFFERENCE, EXTRA, LN_CHIRP_MASS, SPIN_1, SPIN_2, Prior
from mpirift.runtime.pool import Pool
from mpirift.sampling.optimiser import Climber, Peak, free_coordinates

#: A peak or cusp this far below the best in ln L holds no weight, however wide or sharp it is.
NEGLIGIBLE = 25.0
#: How near its top, in ln L, the best peak is climbed, and how near the others.
_POLISHED, _ROUGH = 0.003, 0.2
#: Scattered masses and spins that are tried where there may be rival peaks, as there may below this SNR.
_N_SCATTERED, FAINT_SNR = 256, 60.0


@dataclass(frozen=True, eq=False)
class Survey:
    """Peaks, highest first, and the number of waveforms made to find them."""

    peaks: list[Peak]
    n_waveforms: int


def _distinct(peaks: Sequence[Peak | None]) -> list[Peak]:
    """Sort peaks by height, and drop the low ones and the repeats."""
    found = sorted((peak for peak in peaks if peak is not None), key=lambda peak: -peak.ln_likelihood)
    if not found:
        raise NoSignalError("no signal found near the start: the likelihood has no peak there")
    kept = found[:1]
    for peak in found[1:]:
        if peak.height > found[0].ln_likelihood - NEGLIGIBLE and not any(
            other.holds(peak.centre_d, 1.0) for other in kept
        ):
            kept.append(peak)
    return kept


def _climb(surface: Surface, task: tuple[Real, float, float]) -> tuple[Peak | None, int]:
    """Climb from a point, or from intrinsic coordinates alone at the best of some skies."""
    (point_d, tolerance, floor), climber, templates = task, Climber(surface), surface.templates
    if point_d.size == templates.prior.free_d.size:
        sky_nd, remainder_mf = sky_candidates(surface, None, 64), climber.remainder(point_d)
        if remainder_mf is None:
            return None, 1
        point_d = np.append(point_d, sky_nd[surface.heights(remainder_mf, sky_nd)[:, marginal.LN_LIKELIHOOD].argmax()])
    free_d = free_coordinates(templates.prior, extra=bool(templates.model.validity.extra))
    return climber.climb(point_d, free_d, tolerance, floor=floor), climber.n_waveforms


def _climb_from(surface: Surface, pool: Pool, points: Sequence[Real], tolerance: float, earlier: Survey) -> Survey:
    """Climb from each point on a rank of its own, and add what is found to an `earlier` survey."""
    floor = earlier.peaks[0].ln_likelihood - NEGLIGIBLE if earlier.peaks else -np.inf
    results = pool.gather(_climb, surface, [(point_d, tolerance, floor) for point_d in points])
    return Survey(
        _distinct([*(peak for peak, _ in results), *earlier.peaks]),
        earlier.n_waveforms + sum(count for _, count in results),
    )


def _free_heights(surface: Surface, task: tuple[Real, Real]) -> list[float]:
    intrinsic_nd, sky_d = task
    remainders = (surface.remainder(try_waveform(surface.templates, intrinsic_d)) for intrinsic_d in intrinsic_nd)
    return [
        0.0 if remainder_mf is None else surface.marginaliser.free_height(surface.sum.overlaps_of(remainder_mf, *sky_d))
        for remainder_mf in remainders
    ]


def scattered_rivals(
    surface: Surface, pool: Pool, intrinsic_d: Real, sky_d: Real, rng: np.random.Generator
) -> list[Real]:
    """Return masses and spins, far from these, that fit nearly as well when every mode's amplitude is free.

    A template of the (2,2) mode alone can lock on to a higher mode, at quite other masses, and noise can
    give a faint signal several peaks.
    """
    prior = surface.templates.prior
    low_d, high_d = prior.bounds_bd.copy()
    low_d[LN_CHIRP_MASS] = max(low_d[LN_CHIRP_MASS], intrinsic_d[LN_CHIRP_MASS] - 0.7)
    high_d[LN_CHIRP_MASS] = min(high_d[LN_CHIRP_MASS], intrinsic_d[LN_CHIRP_MASS] + 0.7)
    point_nd = rng.uniform(low_d, high_d, (_N_SCATTERED, intrinsic_d.size))
    point_nd[:, SPIN_2], point_nd[:, EXTRA] = point_nd[:, SPIN_1], intrinsic_d[EXTRA]
    point_nd = np.clip([intrinsic_d, *point_nd], *prior.bounds_bd)
    height_n = np.concatenate(
        pool.gather(_free_heights, surface, [(part, sky_d) for part in np.array_split(point_nd, 8)])
    )
    order = 1 + np.argsort(-height_n[1:])
    return set_apart([point_nd[n] for n in order if height_n[n] > 0.8 * height_n[0]], 5)


def set_apart(points: Sequence[Real], n_points: int) -> list[Real]:
    """Return the first `n_points` of some intrinsic coordinates that are unlike each other in their masses."""
    kept: list[Real] = []
    for point_d in points:
        if len(kept) < n_points and all(
            abs(point_d - other_d)[[DIFFERENCE, LN_CHIRP_MASS]].max() > 0.12 for other_d in kept
        ):
            kept.append(point_d)
    return kept


def may_have_rivals(surface: Surface, ln_likelihood: float) -> bool:
    """Return whether masses and spins may have several peaks: with higher modes, or for a faint signal."""
    return len(surface.templates.model.modes) > 1 or 2 * ln_likelihood < FAINT_SNR**2


def _along_the_ridge(peak: Peak, prior: Prior) -> list[Real]:
    """Return points far out along the ridge, to each side, in the second spin and in the mass difference."""
    points = []
    for axis, distance in ((SPIN_2, 0.6), (DIFFERENCE, 0.2)):
        for side in (-1, 1) if prior.free_d[axis] else ():
            move = np.clip(peak.point_d[axis] + side * distance, *prior.bounds_bd[:, axis]) - peak.point_d[axis]
            slope_d = peak.covariance_dd[axis, INTRINSIC] / peak.covariance_dd[axis, axis]
            # Further than some tens of widths, the climb only finds its way back.
            if distance / 4 < abs(move) < 60 * np.sqrt(peak.covariance_dd[axis, axis]):
                points.append(np.append(peak.point_d[INTRINSIC] + move * slope_d, peak.point_d[SKY]))
    return points


def _climb_on_sky(climber: Climber, task: tuple[Real, Boolean, Boolean]) -> Peak | None:
    point_d, sky_only_d, free_d = task
    peak = climber.climb(point_d, sky_only_d, _ROUGH, 12)
    return peak and climber.climb(peak.point_d, free_d, max_steps=0)


def _other_skies(climber: Climber, surface: Surface, pool: Pool, best: Peak, skies: Sequence[Real]) -> list[Peak]:
    """Climb on the sky alone from `skies` and the best peak's images, with that peak's waveform.

    Each one's own masses and spins are then foretold from that waveform's derivatives.
    """
    prior = surface.templates.prior
    if prior.fixed_sky is not None:
        return []
    free_d = free_coordinates(prior, extra=bool(surface.templates.model.validity.extra))
    intrinsic_d, found = best.point_d[INTRINSIC], [best]
    tasks = [
        (np.append(intrinsic_d, sky_d), free_coordinates(prior, intrinsic=False), free_d)
        for sky_d in (*frames.sky_images(*best.point_d[SKY])[1:], *skies)
    ]
    for peak in filter(None, pool.gather(_climb_on_sky, climber.at(intrinsic_d, free_d[INTRINSIC]), tasks)):
        if not any(other.holds(np.append(other.centre_d[INTRINSIC], peak.point_d[SKY]), 1.0) for other in found):
            found.append(peak)
    return found[1:]


def survey(surface: Surface, pool: Pool, starts: Sequence[Real]) -> Survey:
    """Search a cheap model's surface from some points, which may lack a sky."""
    found, climber = _climb_from(surface, pool, starts, _ROUGH, Survey([], 0)), Climber(surface)
    for _ in range(4):
        best, sky_nd = found.peaks[0], sky_candidates(surface, None, 256)
        remainder_mf = climber.remainder(best.point_d[INTRINSIC])
        assert remainder_mf is not None
        places = highest_places(sky_nd, scan(surface, pool, remainder_mf, sky_nd), 4)
        others = _other_skies(climber, surface, pool, best, list(places))
        unsure = [
            peak.centre_d for peak in others if peak.gain > 1 and peak.height + peak.gain > best.height - NEGLIGIBLE
        ]
        found = Survey(_distinct([*found.peaks, *(peak for peak in others if peak.gain <= 1)]), found.n_waveforms)
        found = _climb_from(surface, pool, [*unsure, *_along_the_ridge(best, surface.templates.prior)], _ROUGH, found)
        if may_have_rivals(surface, best.ln_likelihood):
            found = _with_humps(surface, pool, found)
        if found.peaks[0].ln_likelihood < best.ln_likelihood + 2:
            break
    return _polished(surface, pool, Survey(found.peaks, found.n_waveforms + climber.n_waveforms))


def _with_humps(surface: Surface, pool: Pool, found: Survey) -> Survey:
    """Add the peaks that noise or faint higher modes raise along a ridge that is long in the mass difference."""
    if found.peaks[0].covariance_dd[DIFFERENCE, DIFFERENCE] < 0.015**2:
        return found
    stations, n_waveforms = ridge.line(surface, pool, found.peaks[0], DIFFERENCE)
    height_n = np.array([-np.inf, *(station.height for station in stations), -np.inf])
    humps = [
        station.centre_d
        for n, station in enumerate(stations)
        if height_n[n + 1] == height_n[n : n + 3].max() and not found.peaks[0].holds(station.centre_d, 1.0)
    ]
    return _climb_from(surface, pool, humps, _ROUGH, Survey(found.peaks, found.n_waveforms + n_waveforms))


def _polished(surface: Surface, pool: Pool, found: Survey) -> Survey:
    return _climb_from(surface, pool, [found.peaks[0].point_d], _POLISHED, found)


def revisit(surface: Surface, pool: Pool, peaks: Sequence[Peak]) -> Survey:
    """Find a cheap model's peaks again, on a surface that has changed a little."""
    return _polished(surface, pool, _climb_from(surface, pool, [peak.point_d for peak in peaks], _ROUGH, Survey([], 0)))


def best_extras(surface: Surface, make: Maker, point_d: Real, rng: np.random.Generator) -> Real:
    """Return the point with the best of many values of the extra parameters, of which a guide model knows nothing."""
    prior = surface.templates.prior
    if not prior.free_d[EXTRA].any():
        return point_d
    trial_nd = np.tile(point_d[INTRINSIC], (32, 1))
    low_d, high_d = prior.bounds_bd[:, EXTRA]
    trial_nd[1:, EXTRA] = rng.uniform(low_d, high_d, trial_nd[1:, EXTRA].shape)
    heights = [
        -np.inf
        if remainder_mf is None
        else surface.heights(remainder_mf, point_d[None, SKY])[0, marginal.LN_LIKELIHOOD]
        for remainder_mf in map(surface.remainder, make(list(trial_nd)))
    ]
    return np.append(trial_nd[np.argmax(heights)], point_d[SKY])


def climb_sparingly(surface: Surface, pool: Pool, make: Maker, points: Sequence[Real]) -> list[Peak]:
    """Climb a costly model's surface from the first point. The skies of the others reuse its waveforms."""
    climber, free_d = Climber(surface, make), free_coordinates(surface.templates.prior)
    peaks = _distinct([climber.climb(points[0], free_d, tolerance=0.05)])
    for _ in range(3):
        best = peaks[0]
        peaks = _distinct([best, *_other_skies(climber, surface, pool, best, [point_d[SKY] for point_d in points[1:]])])
        rival = max(peaks, key=lambda peak: peak.height)
        if rival.height < best.height + 3:
            break
        peaks = _distinct([best, climber.climb(rival.point_d, free_d, tolerance=0.05)])
    return peaks
