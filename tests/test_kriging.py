"""The Gaussian process, against closed forms and against fits that really leave a point out."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpirift.waveforms.kriging import Kriging

seeds = st.integers(0, 2**16)


def guessed(point_nd, period_d=None, winding_dd=None):
    size = point_nd.shape[1]
    period_d = np.full(size, np.inf) if period_d is None else period_d
    return Kriging.guessed(point_nd, period_d, np.zeros((size, size)) if winding_dd is None else winding_dd, point_nd)


def error(function, kriging, point_qd, noise_no=0.0):
    value_no = function(kriging.point_nd) + noise_no
    mean_o = value_no.mean(axis=0)
    kriging = kriging.tuned(value_no - mean_o, 1e-6)
    predicted_qo = mean_o + kriging.correlations(point_qd) @ kriging.solved(value_no - mean_o)
    return np.sqrt(np.mean((predicted_qo - function(point_qd)) ** 2))


@settings(max_examples=10)
@given(seeds, st.floats(-6, 3))
def test_a_smooth_function_is_learnt_in_any_units_and_an_idle_coordinate_costs_nothing(seed, power):
    rng, unit_d = np.random.default_rng(seed), 10 ** np.array([power, 0, -power])

    def function(point_nd):
        x, y, _ = (point_nd / unit_d).T
        return np.column_stack([np.sin(x + y / 2), x * y])

    point_nd, point_qd = unit_d * rng.uniform(-1, 1, (50, 3)), unit_d * rng.uniform(-0.8, 0.8, (50, 3))
    assert error(function, guessed(point_nd), point_qd) < 2e-3


def test_noise_is_averaged_away():
    rng = np.random.default_rng(1)
    point_nd, point_qd = rng.standard_normal((2, 150, 3))
    noise_no = 0.1 * rng.standard_normal((150, 3))
    # Least squares with the four true terms would leave 0.1 sqrt(4 / 150) = 0.016.
    assert error(lambda x: x @ np.arange(9.0).reshape(3, 3), guessed(point_nd), point_qd, noise_no) < 0.03


def test_a_rough_guess_at_a_winding_is_mended():
    rng, period_d = np.random.default_rng(2), np.array([2 * np.pi, np.inf])
    point_nd, point_qd = rng.uniform([0, -1], [2 * np.pi, 1], (2, 60, 2))

    def function(point_nd):
        return np.exp(1j * (point_nd @ [[1], [40]])).view(float)

    assert error(function, guessed(point_nd, period_d, np.array([[0, 39.0], [0, 0]])), point_qd) < 0.01
    assert error(function, guessed(point_nd, period_d), point_qd) > 0.3


@settings(max_examples=10)
@given(seeds)
def test_left_out_errors_and_chosen_points_are_those_of_fits_made_afresh(seed):
    rng = np.random.default_rng(seed)
    point_nd, value_no, point_qd = rng.random((12, 2)), rng.random((12, 3)), rng.random((30, 2))
    kriging = replace(guessed(point_nd), length_d=np.array([0.7, 1.5]), nugget=1e-4)
    others = replace(kriging, point_nd=point_nd[:-1])
    predicted_o = others.correlations(point_nd[-1:])[0] @ others.solved(value_no[:-1])
    assert kriging.left_out(value_no)[-1] == pytest.approx(np.linalg.norm(predicted_o - value_no[-1]))
    weight_q, grown = rng.uniform(0.5, 1, 30), kriging
    for row in kriging.most_needed(point_qd, weight_q, 4):
        assert row == np.argmax(weight_q * grown.uncertainty(point_qd))
        grown = replace(grown, point_nd=np.vstack([grown.point_nd, point_qd[row]]))


def test_a_twin_stays_on_a_curved_ridge():
    angle_q = np.random.default_rng(3).uniform(0, 5, 500)
    point_qd = np.column_stack([np.cos(angle_q), np.sin(angle_q)])
    twin_nd = guessed(point_qd).twins(point_qd[:20], point_qd, 0.08)
    np.testing.assert_allclose(np.linalg.norm((twin_nd - point_qd[:20]) / point_qd.std(axis=0), axis=1), 0.16)
    np.testing.assert_allclose(np.linalg.norm(twin_nd, axis=1), 1, atol=2e-3)
