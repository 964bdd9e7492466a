"""Credible intervals of periodic parameters, and the digits that an interval is written to."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpirift.parameters.intervals import Interval, unwrapped
from mpirift.parameters.parameter import Parameter, intrinsic_parameters
from mpirift.parameters.prior import Prior

PRIOR = Prior.of(intrinsic_parameters(Parameter("anomaly", (-1.0, 1.0), periodic=True)), {})
TURN = 2 * np.pi


def modes(centres, weights, width=0.01):
    rng = np.random.default_rng(0)
    return (rng.choice(centres, 4000, p=weights) + rng.normal(0, width, 4000)) % TURN


def on_branch(sample_n, values=None, name="ecliptic_longitude"):
    return unwrapped({name: sample_n if values is None else values}, {name: sample_n}, PRIOR)[name]


def n_clusters(value_n):
    return 1 + np.count_nonzero(np.diff(np.sort(value_n)) > 0.3)


@pytest.mark.parametrize("other", [0.9, np.pi, 4.73])
def test_heavier_mode_on_the_wrap_holds_the_median_and_is_not_split(other):
    sample_n = modes([0.0, other], [0.63, 0.37])
    interval = Interval.of(on_branch(sample_n))
    assert abs(np.sin(interval.median / 2)) < 0.01 and 0 <= interval.median < TURN
    assert interval.high - interval.low == pytest.approx(min(other, TURN - other), abs=0.05)
    assert n_clusters(on_branch(sample_n)) == 2
    # A truth on either side of the wrap is put beside the median.
    assert on_branch(sample_n, np.array([0.001, TURN - 0.001])) == pytest.approx(interval.median, abs=0.02)


@given(st.floats(0, TURN))
def test_none_of_four_equal_modes_is_split(first):
    sample_n = modes(first + TURN * np.arange(4) / 4, [0.25] * 4, 0.05)
    value_n = on_branch(sample_n)
    assert n_clusters(value_n) == 4 and 0 <= np.median(value_n) < TURN
    assert np.exp(1j * value_n) == pytest.approx(np.exp(1j * sample_n))


def test_modes_that_are_clear_of_the_wrap_keep_their_usual_values():
    sample_n = modes(0.7 + TURN * np.arange(4) / 4, [0.25] * 4, 0.05)
    assert on_branch(sample_n) == pytest.approx(sample_n)


@pytest.mark.parametrize("size", [300, 4000, 20000])
def test_uniform_angle_keeps_its_usual_range(size):
    for seed in range(20):
        sample_n = np.random.default_rng(seed).uniform(0, TURN, size)
        assert on_branch(sample_n) == pytest.approx(sample_n), seed


def test_period_comes_from_the_prior_and_other_parameters_are_left_alone():
    sample_n = (np.linspace(0.9, 1.06, 161) + 1) % 2 - 1
    assert Interval.of(on_branch(sample_n, name="anomaly")) == pytest.approx((0.98, 0.908, 1.052))
    assert (on_branch(sample_n, name="spin_1z") == sample_n).all()


@pytest.mark.parametrize("exponent", range(-11, 13))
def test_text_resolves_a_hundredth_of_the_interval_at_any_size(exponent):
    for median in np.array([1.2345678912, -9.99996]) * 10.0**exponent:
        for width in abs(median) * np.array([3.0, 1e-2, 1e-6]):
            interval = Interval(median, median - width / 2, median + width / 2)
            for value in interval:
                text = interval.text(value)
                assert abs(float(text) - value) <= width / 200, text
                assert len(text) <= 15, text


@pytest.mark.parametrize(
    ("interval", "text"),
    [
        (Interval(3000123.456, 2.99e6, 3.01e6), "3000123"),
        (Interval(0.51234, 0.5, 0.52), "0.5123"),
        (Interval(-1e-9, -0.1, 0.1), "0.000"),
        (Interval(2.3456e-11, 2e-11, 2.5e-11), "2.346e-11"),
        (Interval(1.2346e12, 1e12, 1.5e12), "1.235e+12"),
        (Interval(0.3, 0.3, 0.3), "0.3"),
        (Interval(0.0, 0.0, 0.0), "0"),
    ],
)
def test_text_has_no_needless_digit_or_sign(interval, text):
    assert interval.text(interval.median) == text
