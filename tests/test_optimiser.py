"""The optimiser on a Gaussian in made-up coordinates, whose peak and covariance are known."""

from dataclasses import dataclass

import numpy as np
import pytest

from mpirift.parameters.parameter_space import Coordinate, ParameterSpace, shortest_offset
from mpirift.sampling.optimiser import Optimiser, Slopes

SPACE = ParameterSpace(
    (*(Coordinate(name, (-5.0, 5.0), 1.0) for name in "abcdefg"), Coordinate("angle", (0.0, 7.0), 1.0, periodic=True))
)
CENTRE = np.array([0.5, -1.0, 0.0, 2.0, 1.0, -2.0, 0.3, 0.05])
ROOT = np.random.default_rng(0).normal(0, 100, (16, 8))
FISHER, ALL = ROOT.T @ ROOT, np.ones(8, bool)
#: The angle starts on the other side of its wrap.
START = np.array([3.0, 1.0, -2.0, 0.0, 4.0, 0.0, -1.0, 6.0])


@dataclass
class Gaussian:
    """An `Objective` of height 50. It has no value beyond `limit` in the first coordinate."""

    centre_d: np.ndarray
    limit: float = np.inf
    space = SPACE

    def value(self, point_d, free_d):
        offset_d = shortest_offset(point_d - self.centre_d, SPACE.period_d)
        record = np.array([(50 - offset_d @ FISHER @ offset_d / 2,)], [("log_likelihood", float)])[0]
        return None if point_d[0] > self.limit else record

    def slopes(self, point_d, value, free_d):
        return Slopes(-FISHER @ shortest_offset(point_d - self.centre_d, SPACE.period_d), FISHER)


def conditional_peak(centre_d, held_d, values):
    """Return the highest point that has `values` in the coordinates that are held."""
    point_d, free_d = np.where(held_d, values, centre_d), ~held_d
    point_d[free_d] -= np.linalg.solve(FISHER[np.ix_(free_d, free_d)], (FISHER @ (point_d - centre_d))[free_d])
    return point_d


def test_climb_crosses_the_wrap_to_the_peak_and_gives_its_covariance():
    peak = Optimiser(Gaussian(CENTRE), ALL).climb(START)
    assert peak.top == pytest.approx(50, abs=1e-3) and peak.ln_likelihood > 49.9
    assert peak.centre_d == pytest.approx(CENTRE, abs=1e-5)
    assert peak.covariance_dd @ FISHER == pytest.approx(np.eye(8), abs=1e-3)
    assert peak.holds(CENTRE + 7 * SPACE.mask("angle"), SPACE) and not peak.holds(CENTRE + 0.1, SPACE)


def test_coordinates_that_are_not_free_stay_and_the_rest_find_their_conditional_peak():
    held_d = SPACE.mask("b", "angle")
    start_d = np.where(held_d, CENTRE + 0.1, START)
    peak = Optimiser(Gaussian(CENTRE), ~held_d).climb(start_d)
    assert (peak.point_d[held_d] == start_d[held_d]).all() and not peak.covariance_dd[held_d].any()
    assert peak.centre_d == pytest.approx(conditional_peak(CENTRE, held_d, start_d), abs=1e-5)


def test_peak_beyond_a_bound_gives_the_highest_point_on_that_bound():
    held_d = SPACE.mask("d")
    beyond_d = np.where(held_d, 5.1, CENTRE + 1)
    peak = Optimiser(Gaussian(beyond_d), ALL).climb(CENTRE)
    assert peak.centre_d == pytest.approx(conditional_peak(beyond_d, held_d, 5.0), abs=1e-5)


def test_start_without_a_likelihood_gives_no_peak():
    assert Optimiser(Gaussian(CENTRE, limit=2.0), ALL).climb(START) is None
