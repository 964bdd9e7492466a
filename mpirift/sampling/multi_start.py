"""Find the peaks of a likelihood in any parameter space, by climbing from many places until nothing new appears.

Each round climbs from two kinds of trial. Fresh ones come from the caller, and are taken while they keep ending in
different places. The others come from each new high peak: its images under the likelihood's symmetries, and draws from
its Gaussian at high temperatures (basin hopping). So a likelihood with one peak costs two rounds, a rugged one more.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.runtime.pool import Pool
from mpirift.sampling.optimiser import Peak

#: A peak this far below the best in ln L holds no weight, however wide it is.
NEGLIGIBLE = 25.0
#: Peaks within this of the best are explored further.
_PROMISING = 12.0
#: The fewest fresh trials. Beyond that they number three times the square of the places in which they have ended, which
#: leaves little room for one more (Boender and Rinnooy Kan's rule).
_FEWEST_FRESH = 6
#: The temperatures of the hops from a peak.
_TEMPERATURES = (1.0, 4.0, 16.0, 64.0, 256.0, 1024.0)
#: Random values of the fast coordinates among which each hop chooses.
_N_FAST = 16
_MAX_PEAKS = 32


class Effort(NamedTuple):
    """The most fresh trials, the peaks explored in one round, and the rounds in a row that may find nothing higher."""

    n_fresh: int
    n_explored: int
    patience: int


#: The second is for a search whose peaks only lead to another.
THOROUGH, BRIEF = Effort(36, 2, 2), Effort(12, 1, 1)


class Trial(NamedTuple):
    """Points that share their slow coordinates, of which the best is to be climbed from."""

    point_sd: Real
    #: The likelihood's value nearby. It may tell the landscape where to look in parameters that it maximises over.
    nearby: np.void
    #: The point that has that value, if it is not one of these.
    origin_d: Real | None = None


class Landscape(Protocol):
    """A likelihood that can be climbed from anywhere in its space. It is sent to every rank."""

    @property
    def space(self) -> ParameterSpace:
        """Its coordinates."""

    def climb(self, trial: Trial, floor: float) -> tuple[Peak | None, int]:
        """Return the peak, if any, and the cost. A climb that is sure to end below `floor` may stop early."""

    def images(self, point_d: Real) -> Real:
        """Return the other points that approximate symmetries give nearly the same likelihood."""


def distinct(space: ParameterSpace, peaks: Iterable[Peak | None], depth: float = NEGLIGIBLE) -> list[Peak]:
    """Return the peaks within `depth` of the best, each once, highest first.

    Climbs end all over a plateau. If there are too many, those that lie nearest to a higher one give way.
    """
    kept, n_sigma = sorted(filter(None, peaks), key=lambda peak: -peak.ln_likelihood), 1.0
    while True:
        found, kept = kept, kept[:1]
        for peak in (other.facing(found[0], space) for other in found[1:]):
            is_high = peak.top > found[0].ln_likelihood - depth
            if is_high and not any(other.holds(peak.centre_d, space, n_sigma) for other in kept):
                kept.append(peak)
        if len(kept) <= _MAX_PEAKS:
            return kept
        n_sigma *= 1.3


def same_place(space: ParameterSpace, peak: Peak, other: Peak) -> bool:
    """Return whether the `other` peak lies within three standard deviations of `peak` in every slow coordinate."""
    return peak.holds(np.where(space.slow_d, other.centre_d, peak.centre_d), space, 3.0)


def climb_all(landscape: Landscape, pool: Pool, trials: Sequence[Trial], floor: float = -np.inf) -> tuple[list, int]:
    """Return the peak or None for each trial, and their total cost."""
    results = pool.gather(_climb, landscape, [(trial, floor) for trial in trials])
    return [peak for peak, _ in results], sum(cost for _, cost in results)


def _climb(landscape: Landscape, task: tuple[Trial, float]) -> tuple[Peak | None, int]:
    return landscape.climb(*task)


def explore(
    landscape: Landscape,
    pool: Pool,
    known: Sequence[Trial],
    fresh: Iterator[Trial],
    rng: np.random.Generator,
    least: float = -np.inf,
    effort: Effort = THOROUGH,
) -> tuple[list[Peak], int]:
    """Return the peaks that matter, highest first, and the cost of finding them.

    Every `known` trial is climbed, and as many `fresh` ones as are needed. Peaks below `least` are not explored.
    """
    space, peaks, total_cost, n_idle = landscape.space, list[Peak](), 0, 0
    places, explored, trials, n_fresh = list[Peak](), list[Peak](), list(known), 0
    while n_idle < effort.patience:
        batch = list(
            itertools.islice(fresh, int(np.clip(3 * len(places) ** 2, _FEWEST_FRESH, effort.n_fresh)) - n_fresh)
        )
        if not batch + trials:
            break
        before = peaks[0].top if peaks else -np.inf
        found, cost = climb_all(landscape, pool, batch + trials, max(before, least) - NEGLIGIBLE)
        peaks, trials, n_explored = distinct(space, found + peaks), [], len(explored)
        n_fresh, total_cost = n_fresh + len(batch), total_cost + cost
        n_idle = 0 if peaks and peaks[0].top > max(before, least) + 1 else n_idle + 1
        for peak in filter(None, found[: len(batch)]):
            if peak.top > least and not any(same_place(space, place, peak) for place in places):
                places.append(peak)
        for peak in peaks:
            is_new = not any(peak.top < other.top + 1 and same_place(space, other, peak) for other in explored)
            is_high = peak.top > max(peaks[0].top - _PROMISING, least)
            if is_new and is_high and len(explored) < n_explored + effort.n_explored:
                explored.append(peak)
                trials += _offspring(landscape, peak, rng)
    return peaks, total_cost


def _offspring(landscape: Landscape, peak: Peak, rng: np.random.Generator) -> list[Trial]:
    space, (low_d, high_d) = landscape.space, landscape.space.bounds_bd
    trials = [Trial(image_d[None], peak.value) for image_d in landscape.images(peak.point_d)]
    for temperature in _TEMPERATURES:
        hop_d = tempered_draw(space, peak.point_d, temperature * peak.covariance_dd, rng)
        point_sd = np.where(space.fast_d, rng.uniform(low_d, high_d, (_N_FAST, len(space))), hop_d)
        # A cold hop stays on this peak's slow coordinates, and serves to look for others in the fast ones.
        if temperature > 1:
            point_sd[0, space.fast_d] = peak.point_d[space.fast_d]
        trials.append(Trial(point_sd, peak.value, peak.point_d))
    return trials


def tempered_draw(space: ParameterSpace, point_d: Real, covariance_dd: Real, rng: np.random.Generator) -> Real:
    """Return a draw from a Gaussian about a point, within the bounds.

    It is shortened along its own direction, so that it stays on a thin ridge: no coordinate moves by more than
    twice its scale, and one that would cross a bound makes the whole step turn back if that leaves more room.
    """
    variance_d, axes_dd = np.linalg.eigh(covariance_dd)
    step_d = axes_dd @ (np.sqrt(abs(variance_d)) * rng.standard_normal(point_d.size)) * (np.diag(covariance_dd) > 0)
    room_bd = np.clip(space.walls_bd - point_d, -2 * space.scale_d, 2 * space.scale_d)
    with np.errstate(divide="ignore", invalid="ignore"):
        # The largest multiple of the step, forwards and backwards, that stays within the room.
        forwards, backwards = (
            np.fmin.reduce(np.fmax.reduce(room_bd / (sign * step_d))[step_d != 0], initial=1.0) for sign in (1, -1)
        )
    length = forwards if forwards >= backwards else -backwards
    return space.confined(point_d + (length if abs(length) > 0.1 else 0.1) * step_d)
