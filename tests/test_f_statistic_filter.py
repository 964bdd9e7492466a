"""The F-statistic of noise-free data: its height, its time and its slopes."""

from dataclasses import replace

import numpy as np
import pytest
from analysis_cases import TRUTH, problem_of

from mpirift.likelihood.f_statistic_filter import FStatisticFilter
from mpirift.likelihood.matched_filter import MatchedFilter, short_spectrum
from mpirift.lisa.signal import arrival_time
from mpirift.parameters.binary import Binary

TIMES, BAND = (347000.0, 353000.0), (6e-4, 0.012)
MODELS = {"IMRPhenomD": "22", "IMRPhenomXHM": "22, 21, 33, 44"}


@pytest.fixture(scope="module", params=MODELS)
def case(request, tmp_path_factory):
    """The filter, the true point and time, and SNR^2 / 2 of the data that are filtered."""
    problem = problem_of(
        tmp_path_factory.mktemp("filter"), waveform={"model": request.param, "modes": MODELS[request.param]}
    )
    observation = problem.observation
    spectrum = short_spectrum(observation, (300000.0, 365000.0), BAND, TIMES[0])
    objective = FStatisticFilter(problem.guide, MatchedFilter.of(spectrum, observation.instrument), TIMES, 100.0)
    height = np.sum(spectrum.weight_cf[:2] * abs(spectrum.strain_cf[:2]) ** 2) / 2
    return objective, problem.prior.point(Binary.of(TRUTH)), arrival_time(observation.instrument, TRUTH), height


def test_at_the_truth_it_is_half_the_snr_squared_at_the_time_of_arrival(case):
    objective, true_d, lisa_time, height = case
    value = objective.value(true_d)
    assert 0.99 * height < value["log_likelihood"] <= height
    # The time is that at the constellation's centre, and light takes 8 s along an arm.
    assert value["lisa_time"] == pytest.approx(lisa_time, abs=8)


def test_it_is_lower_at_another_mass_and_outside_the_times_of_the_merger(case):
    objective, true_d, _, height = case
    assert objective.value(true_d + 0.3 * objective.space.mask("ln_chirp_mass"))["log_likelihood"] < 0.8 * height
    earlier = replace(objective, times=(TIMES[0], TIMES[0] + 500))
    value = earlier.value(true_d)
    assert value["log_likelihood"] < 0.2 * height and earlier.times[0] <= value["lisa_time"] <= earlier.times[1]


def test_its_gradient_is_that_of_finite_differences(case):
    objective, true_d, *_ = case
    # The slopes leave out the small penalty on weak modes' amplitudes, which shows most near the peak.
    point_d, step_dd = true_d + [0.2, -0.05, 0.1, 0.05], 1e-4 * np.eye(4)
    gradient_d = objective.slopes(point_d, objective.value(point_d), np.ones(4, bool)).gradient_d
    above_d, below_d = (
        np.array([objective.value(point_d + sign * step_d)["log_likelihood"] for step_d in step_dd]) for sign in (1, -1)
    )
    assert gradient_d == pytest.approx((above_d - below_d) / 2e-4, rel=0.02)


def test_at_the_truth_its_fisher_matrix_is_its_curvature(case):
    objective, true_d, *_ = case
    top = objective.value(true_d)
    fisher_dd = objective.slopes(true_d, top, np.ones(4, bool)).fisher_dd
    for direction_d in (*np.eye(4), np.ones(4)):
        step_d = direction_d / np.sqrt(direction_d @ fisher_dd @ direction_d)
        sides = sum(objective.value(true_d + sign * step_d)["log_likelihood"] for sign in (1, -1))
        assert 2 * top["log_likelihood"] - sides == pytest.approx(1, rel=0.05)
