"""The compressed sum against the full one, and both against the likelihood written out."""

from dataclasses import replace

import numpy as np
import pytest
from analysis_cases import TRUTH, problem_of
from hypothesis import given
from hypothesis import strategies as st

from mpirift.data.simulate import add_signal
from mpirift.inference.analysis import Analysis
from mpirift.inference.setup import Setup
from mpirift.likelihood.marginal_likelihood import Points, evaluate
from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.likelihood.relative_binning.bins import Panels
from mpirift.likelihood.segment import sources
from mpirift.lisa.signal import signal_spectra
from mpirift.parameters.binary import Binary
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
        tmp_path_factory.mktemp("sums"), **sections | {"data": {"noise": "gaussian", **sections.get("data", {})}}
    )
    analysis = Analysis(replace(problem, max_iterations=1), SerialPool())
    analysis.run()
    return analysis


def posterior_points(analysis, n_points):
    samples = analysis.posterior
    rows = np.random.default_rng(0).choice(samples.weight_n.size, n_points, p=samples.weight_n)
    return samples.intrinsic_nd[rows], samples.ecliptic_nd[rows], samples.value_nd[rows]


def test_compressed_sum_equals_the_full_sum(analysis):
    intrinsic_nd, ecliptic_nd, _ = posterior_points(analysis, 8)
    points = Points(intrinsic_nd, ecliptic_nd[:, None], np.arange(8)[:, None])
    full = Setup.of(replace(analysis.problem, full_sum=True), analysis.state.reference).likelihood
    compressed_n, full_n = (
        evaluate(likelihood, points)[:, 0, marginal.LN_MARGINAL] for likelihood in (analysis.setup.likelihood, full)
    )
    assert np.ptp(full_n) > 1
    assert compressed_n == pytest.approx(full_n, abs=0.05)


def test_samples_have_the_likelihood_of_their_signal_injected_and_windowed(analysis):
    """Here the template goes through the time domain, and through the same cut and taper as the data."""
    problem, stretch, observation = analysis.problem, analysis.state.reference.stretch, analysis.problem.observation
    intrinsic_nd, ecliptic_nd, value_nd = posterior_points(analysis, 6)
    columns = sources(problem.prior, observation.instrument.orbits, stretch.epoch, intrinsic_nd, ecliptic_nd, value_nd)
    data, plain = stretch.spectrum(observation), []
    for n in range(6):
        series = replace(observation.series, strain_ct=np.zeros_like(observation.series.strain_ct))
        add_signal(
            series, observation.instrument, problem.model, {name: column[n] for name, column in columns.items()}, 1e-4
        )
        signal_cf = stretch.spectrum(replace(observation, series=series)).strain_cf
        plain.append(np.sum(data.weight_cf * ((data.strain_cf - signal_cf / 2) * signal_cf.conj()).real))
    error_n = value_nd[:, marginal.LN_LIKELIHOOD] - plain
    assert np.ptp(error_n) < 0.1
    assert abs(error_n.mean()) < 1e-4 * np.mean(plain)  # the stand-in for the window shifts all values alike


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_compressed_sum_follows_a_model_that_breaks_off_while_it_is_loud(tmp_path, seed):
    heavy = {"mass_1": 1.7e7, "mass_2": 3e6, "spin_1z": 0.0, "spin_2z": -0.3}
    data = {"noise": "gaussian", "duration": 2.6e6, "noise_seed": seed}
    problem = problem_of(tmp_path, injection=heavy | {"luminosity_distance": 1500}, start=heavy, data=data)
    analysis = Analysis(replace(problem, max_iterations=1), SerialPool())
    analysis.run()
    assert analysis.setup.snr > 3000
    assert analysis.audit_error < 0.05


@pytest.mark.parametrize(("total", "tdi"), [(2.6e5, 1.5), (3e5, 1.5), (3.4e5, 1.5), (5.5e5, 2), (6.5e5, 2)])
def test_compressed_sum_holds_where_the_ringdown_meets_a_null_of_tdi(tmp_path, total, tdi):
    light = {"mass_1": 0.7 * total, "mass_2": 0.3 * total, "spin_1z": 0.1, "spin_2z": -0.1}
    data = {"noise": "gaussian", "sample_interval": 5, "tdi": tdi}
    problem = problem_of(tmp_path, injection=light | {"luminosity_distance": 4000}, start=light, data=data)
    analysis = Analysis(replace(problem, max_iterations=1), SerialPool())
    analysis.run()
    assert analysis.setup.surface.sum.panels.edges[-1] > (0.06 if tdi == 1.5 else 0.03)
    assert analysis.audit_error < 0.02


def test_noise_free_likelihood_at_the_truth_is_half_the_snr_squared(tmp_path):
    problem = problem_of(tmp_path, waveform={"model": "IMRPhenomXHM"})
    setup, binary = Analysis(problem, SerialPool()).setup, Binary.of(TRUTH)
    signal_cf = signal_spectra(
        problem.model.generate(binary, setup.likelihood.templates.reach),
        problem.model.modes,
        TRUTH,
        problem.observation.instrument,
        setup.spectrum.f,
        setup.spectrum.gain,
        setup.spectrum.epoch,
    )
    point = Points(problem.prior.coordinates(binary)[None], np.array([[[1.2, 0.5]]]), np.array([[marginal.MAXIMISE]]))
    best = dict(zip(marginal.COLUMNS, evaluate(setup.likelihood, point)[0, 0], strict=True))
    assert best["log_likelihood"] == pytest.approx(np.sum(setup.spectrum.weight_cf * abs(signal_cf) ** 2) / 2, abs=0.05)
    for name in ("luminosity_distance", "iota", "phase", "psi"):
        assert best[name] == pytest.approx(TRUTH[name], rel=2e-3)


@given(st.floats(1, 500), st.floats(1, 3), st.integers(0, 2**31))
def test_node_weights_sum_any_cubic_exactly(time_scale, fineness, seed):
    rng, panels = np.random.default_rng(seed), Panels.spanning(1e-4, 3e-3, time_scale, fineness)
    f, cubic = np.linspace(1e-4, 3e-3, 999), np.polynomial.Polynomial(rng.normal(size=4), domain=[0, 3e-3])
    value_rf, weight_cf = rng.normal(size=(2, f.size, 2)) @ [1, 1j], rng.random((3, f.size))
    assert panels.project(panels.locate(f), value_rf, weight_cf) @ cubic(panels.f) == pytest.approx(
        (value_rf * cubic(f)) @ weight_cf.T, abs=1e-9
    )
