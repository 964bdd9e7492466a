"""Relative binning against the full sum."""

from dataclasses import replace

import numpy as np
import pytest
from analysis_cases import TRUTH, problem_of
from hypothesis import given
from hypothesis import strategies as st

from mpirift.inference.analysis import Analysis
from mpirift.inference.prepared_likelihood import PreparedLikelihood
from mpirift.likelihood.marginalisation.marginaliser import MAXIMISE
from mpirift.likelihood.relative_binning.bins import Bins
from mpirift.runtime.pool import SerialPool

LIGHT = {"mass_1": 4e5, "mass_2": 2e5, "luminosity_distance": 9000}
CASES = {
    "quadrupole": {},
    "higher modes": {"waveform": {"model": "IMRPhenomXHM"}},
    "begins before the data": {
        "injection": LIGHT,
        "start": {"mass_1": 4e5, "mass_2": 2e5},
        "data": {"sample_interval": 5},
    },
    "ends before the merger": {"data": {"duration": 340000, "gaps": "2e5 to 2.1e5"}},
}


@pytest.fixture(scope="module", params=CASES)
def analysis(request, tmp_path_factory):
    sections = CASES[request.param]
    problem = problem_of(
        tmp_path_factory.mktemp("binning"), **sections | {"data": {"noise": "gaussian", **sections.get("data", {})}}
    )
    analysis = Analysis.begin(replace(problem, max_iterations=1), SerialPool())
    analysis.run()
    return analysis


def posterior_points(analysis, n_points):
    samples = analysis.state.history.posterior()
    rows = np.random.default_rng(0).choice(samples.weight_n.size, n_points, p=samples.weight_n)
    return samples.point_nd[rows], samples.value_n[rows]


def test_relative_binning_equals_the_full_sum(analysis):
    point_nsd, seed_ns = posterior_points(analysis, 8)[0][:, None], np.arange(8)[:, None]
    full = PreparedLikelihood.of(replace(analysis.problem, full_sum=True), analysis.state.recipe)
    binned_n, full_n = (
        likelihood.target.evaluate(point_nsd, seed_ns)["ln_marginal"][:, 0]
        for likelihood in (analysis.likelihood, full)
    )
    assert np.ptp(full_n) > 1
    assert binned_n == pytest.approx(full_n, abs=0.05)


def test_noise_free_likelihood_at_the_truth_is_half_the_snr_squared(tmp_path):
    problem = problem_of(tmp_path, waveform={"model": "IMRPhenomXHM"})
    likelihood = Analysis.begin(problem, SerialPool()).likelihood
    target, spectrum = likelihood.target, likelihood.spectrum
    best = target.evaluate(target.point(TRUTH)[None, None], np.array([[MAXIMISE]]))[0, 0]
    assert best["log_likelihood"] == pytest.approx(spectrum.snr_squared(problem.signal(TRUTH, spectrum)) / 2, abs=0.05)
    for name in ("luminosity_distance", "iota", "phase", "psi"):
        assert best[name] == pytest.approx(TRUTH[name], rel=2e-3)


@given(st.floats(1, 500), st.floats(1, 3), st.integers(0, 2**31))
def test_summary_data_sum_any_cubic_exactly(time_scale, fineness, seed):
    rng, bins = np.random.default_rng(seed), Bins.spanning(1e-4, 3e-3, time_scale, fineness)
    f, cubic = np.linspace(1e-4, 3e-3, 999), np.polynomial.Polynomial(rng.normal(size=4), domain=[0, 3e-3])
    value_rf, weight_cf = rng.normal(size=(2, f.size, 2)) @ [1, 1j], rng.random((3, f.size))
    assert bins.summarise(bins.locate(f), value_rf, weight_cf) @ cubic(bins.f) == pytest.approx(
        (value_rf * cubic(f)) @ weight_cf.T, abs=1e-9
    )
