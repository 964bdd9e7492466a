"""The multi-start search on sums of Gaussians, whose peaks are known."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.stats import qmc

from mpirift.parameters.parameter_space import Coordinate, ParameterSpace, shortest_offset
from mpirift.runtime.pool import SerialPool
from mpirift.sampling.multi_start import NEGLIGIBLE, Trial, explore, tempered_draw
from mpirift.sampling.optimiser import Optimiser, Slopes

VALUE = np.dtype([("log_likelihood", float)])


@dataclass(frozen=True)
class Hills:
    """A `Landscape` whose ln L is that of the highest of some round Gaussians. A climb costs 1."""

    space: ParameterSpace
    centre_kd: np.ndarray
    height_k: np.ndarray
    width_k: np.ndarray
    #: Whether the opposite of a point is offered as its image.
    mirrored: bool = False

    def _highest(self, point_d):
        offset_kd = shortest_offset(point_d - self.centre_kd, self.space.period_d)
        ln_k = self.height_k - (offset_kd**2).sum(axis=1) / self.width_k**2 / 2
        return ln_k.max(), offset_kd[ln_k.argmax()], self.width_k[ln_k.argmax()]

    def value(self, point_d, free_d):
        return np.void((self._highest(point_d)[0],), VALUE)

    def slopes(self, point_d, value, free_d):
        _, offset_d, width = self._highest(point_d)
        return Slopes(-offset_d / width**2, np.eye(point_d.size) / width**2)

    def climb(self, trial, floor):
        start_d = max(trial.point_sd, key=lambda point_d: self._highest(point_d)[0])
        return Optimiser(self, np.ones(start_d.size, bool)).climb(start_d, 0.01, floor=floor), 1

    def images(self, point_d):
        return -point_d[None] if self.mirrored else np.zeros((0, point_d.size))


def hills(centre_kd, height_k, width_k, periodic=False, mirrored=False):
    names = map(str, range(len(centre_kd[0])))
    space = ParameterSpace(tuple(Coordinate(name, (-5.0, 5.0), 2.0, periodic) for name in names))
    return Hills(space, np.array(centre_kd, float), np.array(height_k, float), np.array(width_k, float), mirrored)


def search(landscape, seed=0, start_nd=None, pool=None, known_nd=(), least=-np.inf):
    """Explore from some fresh starts, or else from uniform draws."""
    rng = np.random.default_rng(seed)
    if start_nd is None:
        start_nd = rng.uniform(*landscape.space.bounds_bd, (200, len(landscape.space)))
    known, fresh = (
        [Trial(np.array([point_d], float), np.void((0.0,), VALUE)) for point_d in point_nd]
        for point_nd in (known_nd, start_nd)
    )
    return explore(landscape, pool or SerialPool(), known, iter(fresh), rng, least)


def assert_found(peaks, landscape, n_peaks):
    """The landscape lists its hills highest first."""
    assert [peak.top for peak in peaks] == pytest.approx(landscape.height_k[:n_peaks], abs=0.01)
    offset_kd = np.array([peak.centre_d for peak in peaks]) - landscape.centre_kd[:n_peaks]
    assert abs(shortest_offset(offset_kd, landscape.space.period_d)).max() < 1e-3


def four_hills(n_dimensions):
    """They are far apart, and have basins of like size."""
    centre_kd = np.resize([[3, 3], [-3, 3], [3, -3], [-3, -3]], (4, 2)).repeat(n_dimensions // 2, axis=1)
    return hills(centre_kd, [100, 97, 92, 85], [0.1] * 4)


@pytest.mark.parametrize("n_dimensions", [1, 2, 10])
def test_one_peak_costs_one_batch_of_trials_and_its_own_hops(n_dimensions):
    landscape = hills([np.linspace(-2, 3, n_dimensions)], [100], [0.05])
    peaks, n_climbs = search(landscape)
    assert_found(peaks, landscape, 1)
    assert peaks[0].covariance_dd == pytest.approx(0.05**2 * np.eye(n_dimensions), abs=1e-5)
    assert n_climbs <= 15


@pytest.mark.parametrize("n_dimensions", [2, 10])
def test_unequal_peaks_are_each_found_once_at_a_cost_that_follows_their_number(n_dimensions):
    landscape, sobol = four_hills(n_dimensions), qmc.Sobol(n_dimensions, seed=0)
    peaks, n_climbs = search(landscape, start_nd=10 * sobol.random(128) - 5)
    assert_found(peaks, landscape, 4)
    assert 15 < n_climbs < 100


def test_random_trials_seldom_miss_the_highest_of_four_peaks():
    assert sum(search(four_hills(10), seed)[0][0].top < 99 for seed in range(60)) <= 3


def test_hops_lead_along_a_chain_of_peaks_from_a_start_on_the_lowest():
    landscape = hills([[0.0], [0.8], [1.6], [2.4]], [100, 96, 92, 88], [0.1] * 4)
    assert search(landscape, start_nd=[[2.45]])[0][0].top == pytest.approx(100, abs=0.01)


@pytest.mark.parametrize("mirrored", [False, True])
def test_an_image_leads_to_a_peak_that_no_hop_reaches(mirrored):
    landscape = hills([[-4, -3], [4, 3]], [100, 95], [0.01, 0.01], mirrored=mirrored)
    peaks = search(landscape, start_nd=[[3.5, 3.5]])[0]
    assert [round(peak.top) for peak in peaks] == ([100, 95] if mirrored else [95])


def test_a_peak_on_the_wrap_of_periodic_coordinates_is_one_peak():
    landscape = hills([[5, -5], [0, 0.5]], [100, 95], [0.1, 0.1], periodic=True)
    start_nd = [[4.5, 4.5], [-4.5, 4.5], [4.5, -4.5], [-4.5, -4.5], [1, 1]]
    assert_found(search(landscape, start_nd=start_nd)[0], landscape, 2)


@pytest.mark.parametrize("depth, n_peaks", [(NEGLIGIBLE + 1, 1), (NEGLIGIBLE - 1, 2)])
def test_a_negligible_peak_is_dropped(depth, n_peaks):
    landscape = hills([[3, 3], [-3, -3]], [1000, 1000 - depth], [0.1, 0.1])
    assert_found(search(landscape, start_nd=[[2, 2], [-2, -2]])[0], landscape, n_peaks)


def test_every_known_trial_is_climbed_and_no_peak_below_the_least_is_explored():
    peaks, n_climbs = search(four_hills(2), start_nd=[], known_nd=[[-3, -3]] * 20 + [[3, 3]], least=101)
    assert ([round(peak.top) for peak in peaks], n_climbs) == ([100, 85], 21)


def test_no_trials_give_no_peaks():
    assert search(four_hills(2), start_nd=[]) == ([], 0)


class BackwardPool(SerialPool):
    """Does the last task first."""

    def map(self, function, context, tasks):
        for index, result in super().map(function, context, tasks[::-1]):
            yield len(tasks) - 1 - index, result


def test_the_order_in_which_tasks_end_changes_nothing():
    (peaks, cost), (others, other_cost) = (search(four_hills(10), pool=pool) for pool in (SerialPool(), BackwardPool()))
    assert cost == other_cost
    np.testing.assert_array_equal([peak.point_d for peak in peaks], [peak.point_d for peak in others])


def test_a_draw_with_no_variance_stays_in_its_corner():
    space = ParameterSpace((Coordinate("x", (0.0, 1.0), 0.1), Coordinate("y", (0.0, 1.0), 0.1)))
    corner_d = np.array([0.0, 1.0])
    np.testing.assert_allclose(tempered_draw(space, corner_d, np.zeros((2, 2)), np.random.default_rng(0)), corner_d)
