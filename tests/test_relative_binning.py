"""Relative binning against the full sum, and both against the likelihood written out."""

from dataclasses import replace

import numpy as np
import pytest
from analysis_cases import TRUTH, problem_of
from hypothesis import given
from hypothesis import strategies as st

from mpirift.data.simulate import add_signal
from mpirift.inference.analysis import Analysis
from mpirift.inference.prepared_likelihood import PreparedLikelihood
from mpirift.likelihood.marginal_likelihood import source_columns
from mpirift.likelihood.marginalisation.marginaliser import MAXIMISE
from mpirift.likelihood.relative_binning.bins import Bins
from mpirift.lisa.signal import signal_spectra
from mpirift.parameters.binary import Binary
from mpirift.pipeline.summary import with_derived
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


def test_samples_have_the_likelihood_of_their_signal_injected_and_windowed(analysis):
    """Here the template goes through the time domain, and through the same cut and taper as the data."""
    problem, segment, observation = analysis.problem, analysis.state.recipe.segment, analysis.problem.observation
    columns = with_derived(problem, source_columns(problem.prior, *posterior_points(analysis, 6)))
    data, plain = segment.spectrum(problem.windowing), []
    for n in range(6):
        series = replace(observation.series, strain_ct=np.zeros_like(observation.series.strain_ct))
        add_signal(
            series, observation.instrument, problem.model, {name: column[n] for name, column in columns.items()}, 1e-4
        )
        signal_cf = segment.spectrum(
            replace(problem.windowing, observation=replace(observation, series=series))
        ).strain_cf
        plain.append(np.sum(data.weight_cf * ((data.strain_cf - signal_cf / 2) * signal_cf.conj()).real))
    error_n = columns["log_likelihood"] - plain
    assert np.ptp(error_n) < 0.1
    assert abs(error_n.mean()) < 1e-4 * np.mean(
        plain
    )  # window(t(f)), in place of the exact window, shifts all values alike


def test_noise_free_likelihood_at_the_truth_is_half_the_snr_squared(tmp_path):
    problem = problem_of(tmp_path, waveform={"model": "IMRPhenomXHM"})
    likelihood = Analysis.begin(problem, SerialPool()).likelihood
    target, spectrum = likelihood.target, likelihood.spectrum
    waveform = problem.model.generate(Binary.of(TRUTH), target.templates.reach)
    instrument = problem.observation.instrument
    signal_cf = signal_spectra(
        waveform, problem.model.modes, TRUTH, instrument, spectrum.f, spectrum.window, spectrum.epoch
    )
    best = target.evaluate(target.point(TRUTH)[None, None], np.array([[MAXIMISE]]))[0, 0]
    assert best["log_likelihood"] == pytest.approx(np.sum(spectrum.weight_cf * abs(signal_cf) ** 2) / 2, abs=0.05)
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
