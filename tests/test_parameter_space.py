"""Bounds, periods and poles of a space of named coordinates."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpirift.lisa import frames
from mpirift.parameters.parameter_space import Coordinate, JointDensity, ParameterSpace, shortest_offset

SLOW = ParameterSpace(
    (Coordinate("size", (-1.0, 2.0), 0.5), Coordinate("turn", (1.0, 4.0), 0.5, periodic=True)),
    (JointDensity(("turn", "size"), lambda turn, size: turn - 2 * size),),
)
SPHERE = ParameterSpace(
    (
        Coordinate("latitude", (-np.pi / 2, np.pi / 2), 0.3, fast=True, longitude="longitude"),
        Coordinate("longitude", (0.0, 2 * np.pi), 0.3, periodic=True, fast=True),
    ),
    (JointDensity(("latitude",), np.sin),),
)
SPACE = SPHERE + SLOW
#: A latitude may be up to half a turn beyond a pole.
points = st.tuples(st.floats(-4.7, 4.7), *[st.floats(-30, 30)] * 3).map(np.array)


@given(points)
def test_confined_point_is_inside_and_stays_where_it_is(point_d):
    before_d, inside_d = point_d.copy(), SPACE.confined(point_d)
    assert SPACE.contains(inside_d) and (point_d == before_d).all()
    assert shortest_offset(SPACE.confined(inside_d) - inside_d, SPACE.period_d) == pytest.approx(0, abs=1e-12)


@given(points)
def test_confining_clips_at_a_wall_wraps_a_period_and_keeps_a_direction_over_a_pole(point_d):
    old, new = SPACE.columns(point_d), SPACE.columns(SPACE.confined(point_d))
    assert new["size"] == np.clip(old["size"], -1, 2)
    assert np.exp(2j * np.pi * (new["turn"] - old["turn"]) / 3) == pytest.approx(1)
    assert frames.direction(new["longitude"], new["latitude"]) == pytest.approx(
        frames.direction(old["longitude"], old["latitude"]), abs=1e-7
    )


def test_only_the_points_beyond_a_pole_are_turned():
    point_nd = SPHERE.confined(np.array([[1.0, 1.0], [2.0, 1.0], [-2.0, 4.0]]))
    assert point_nd == pytest.approx(np.array([[1, 1], [np.pi - 2, 1 + np.pi], [2 - np.pi, 4 - np.pi]]))


def test_only_plain_bounds_are_walls():
    assert (np.isfinite(SPACE.walls_bd) == SPACE.mask("size")).all()


def test_joined_points_share_their_slow_coordinates_wherever_those_stand():
    slow_nd, fast_nsd = np.arange(6.0).reshape(3, 2), -np.arange(30.0).reshape(3, 5, 2)
    columns = SPACE.columns(SPACE.joined(slow_nd[:, None], fast_nsd))
    assert (columns["turn"] == slow_nd[:, 1:]).all() and columns["turn"].shape == (3, 5)
    assert (columns["latitude"] == fast_nsd[..., 0]).all()


@given(points)
def test_centring_moves_only_the_cuts_of_the_periods(point_d):
    centred, periodic_d = SPACE.centred_on(point_d), SPACE.mask("turn", "longitude")
    assert centred.period_d == pytest.approx(SPACE.period_d) and centred.densities == SPACE.densities
    assert centred.bounds_bd.mean(axis=0)[periodic_d] == pytest.approx(point_d[periodic_d], abs=1e-12)
    assert (centred.bounds_bd == SPACE.bounds_bd)[:, ~periodic_d].all()


def test_densities_are_given_their_coordinates_by_name():
    assert SPACE.ln_prior(np.array([[0.5, 1.0, 0.25, 3.0]])) == pytest.approx([np.sin(0.5) + 3 - 0.5])


def test_empty_space_has_points_of_no_coordinates():
    empty = ParameterSpace(())
    assert (empty + SLOW).names == SLOW.names
    assert empty.contains(np.zeros((2, 0))).tolist() == [True, True]
    assert empty.ln_prior(np.zeros((2, 0))).tolist() == [0, 0]
