"""Each check fires on the fault that it is for, and names the setting; none fires on a healthy run."""

import json
import shutil
from dataclasses import asdict, replace

import numpy as np
import pytest
from analysis_cases import TRUTH, configure, problem_of
from hypothesis import given
from hypothesis import strategies as st
from report_cases import CASES, NOISY, copied, finished

from mpirift.data.residual import check_residual
from mpirift.diagnosis.diagnosis import Diagnosis
from mpirift.diagnosis.known_sources import KnownSources
from mpirift.diagnosis.railing import contacts
from mpirift.diagnosis.warning import fault_warning
from mpirift.inference.analysis import Analysis
from mpirift.io.result import read_summary
from mpirift.lisa.response import CHANNELS
from mpirift.parameters.parameter import Parameter, intrinsic_parameters
from mpirift.parameters.prior import Prior
from mpirift.pipeline import dispatch as program
from mpirift.pipeline.summary import summarise
from mpirift.report.check import list_checks, verdict
from mpirift.report.page import FAIL, PASS, WARN
from mpirift.report.run_view import read_run
from mpirift.runtime.pool import SerialPool
from mpirift.waveforms.registry import load_model


def failures(folder):
    view = read_run(folder)
    checks = list_checks(view)
    failed = {check.name: check.finding for check in checks if check.verdict == FAIL}
    assert verdict(view, checks)[0] == (FAIL if failed else PASS)
    return failed


def warned(folder):
    """Return the kind, key and seriousness of each warning that the run itself stored."""
    return [(item["kind"], item["key"], item["serious"]) for item in read_summary(folder)["warnings"]]


def last_line(folder):
    return (folder / "run.log").read_text().splitlines()[-1].split(" ", 2)[2]


def analysed(folder, **sections):
    config = configure(folder, **sections)
    program.run(config, SerialPool())
    return config.run.output


@pytest.mark.parametrize("name", ["healthy", "equal_masses"])
def test_every_check_is_made_and_passes_on_a_healthy_run(tmp_path_factory, name):
    checks = list_checks(read_run(finished(tmp_path_factory, name)))
    assert {check.name: check.verdict for check in checks} == dict.fromkeys(
        ("convergence", "weights", "audit", "waveforms", "railing", "SNR", "residual", "truth", "calibration"), PASS
    )
    assert not warned(finished(tmp_path_factory, name))
    assert last_line(finished(tmp_path_factory, name)).endswith(" effective samples")
    if name == "equal_masses":
        assert "reaches mass_ratio = 1" in checks[4].finding


def test_a_prior_that_excludes_the_truth(tmp_path_factory):
    folder = finished(tmp_path_factory, "narrow_prior")
    [finding] = [check.finding for check in list_checks(read_run(folder)) if check.name == "railing"]
    assert warned(folder)[0] == ("railing", "[prior] chirp_mass", False)
    assert {key for _, key, _ in warned(folder)} == {"[prior] chirp_mass"}
    assert "cut off at the lower bound of chirp_mass, 1470000; widen [prior] chirp_mass" in finding
    assert "The true chirp_mass" in finding


@pytest.mark.parametrize("name, bounds", [("luminosity_distance", "59990, 60010"), ("spin_1z", "0, 0.47")])
def test_a_narrow_prior_is_a_warning_and_no_reason_for_distrust(tmp_path, name, bounds):
    folder = analysed(tmp_path, prior={name: bounds})
    assert {entry[1:] for entry in warned(folder)} == {(f"[prior] {name}", False)}
    view, words = read_run(folder), f"can be trusted for the prior that you chose, but it depends on [prior] {name}"
    kind, sentence = verdict(view, list_checks(view))
    assert kind == WARN and words in sentence and words in last_line(folder) and view.summary["converged"]


def rechecked(view, defaults=(), **changes):
    return Diagnosis(view.summary | changes, view.posterior, view.prior, view.parameters, view.best_fit, defaults)


def test_a_bound_that_the_user_did_not_choose_is_serious(tmp_path_factory):
    view = read_run(finished(tmp_path_factory, "narrow_prior"))
    assert {item["serious"] for item in rechecked(view, ["chirp_mass"]).entries()["warnings"]} == {True}


@pytest.mark.parametrize("is_known", [True, False])
def test_the_models_limit_is_serious_unless_the_truth_lies_within_it(tmp_path_factory, is_known):
    view = read_run(finished(tmp_path_factory, "healthy"))
    pressed = 0.8 - abs(np.random.default_rng(0).normal(0, 0.01, 1000))
    view.prior = view.prior.within(spin_1z=(-0.8, 0.8))
    view.parameters = {**view.parameters, "spin_1z": view.prior.factors["spin_1z"]}
    view.posterior["spin_1z"] = pressed
    [warning] = rechecked(view, truth=view.truth if is_known else None).entries()["warnings"]
    assert (warning["key"], warning["serious"]) == ("[waveform] model", not is_known)


def test_a_wrong_peak_is_not_blamed_on_the_psd(tmp_path_factory):
    """The best fit is moved off the peak, by enough to spoil the variance of whole bands."""
    view = read_run(finished(tmp_path_factory, "healthy"))
    fit = view.best_fit
    strain_cf = fit.problem.signal(fit.source | {"spin_1z": -0.5}, fit.spectrum)
    view.best_fit = replace(fit, likelihood=replace(fit.likelihood, best_fit_cf=strain_cf))
    residual = check_residual(fit.spectrum, fit.spectrum.filled(strain_cf))
    assert not all(band["fits"] for band in residual["bands"])
    ln_likelihood, snr = fit.spectrum.ln_likelihood(strain_cf), fit.spectrum.snr_squared(strain_cf) ** 0.5
    warnings = rechecked(view, residual=residual, max_log_likelihood=ln_likelihood, snr=snr).entries()["warnings"]
    assert {(item["kind"], item["key"]) for item in warnings} == {
        (kind, "[start]") for kind in ("snr", "residual", "truth")
    }
    assert all("wrong peak" in item["message"] and "PSD" not in item["message"] for item in warnings)


def test_a_glitch_away_from_the_merger_is_not_blamed_on_the_psd(tmp_path_factory):
    view = read_run(finished(tmp_path_factory, "healthy"))
    spectrum = view.best_fit.spectrum
    glitch_cf = np.exp(2j * np.pi * spectrum.f * 5e4 - (spectrum.f / 2e-3) ** 2) * np.array([[1], [0], [0]])
    spectrum.strain_cf[:] += 100 * glitch_cf / np.sqrt(spectrum.snr_squared(glitch_cf))
    [warning] = rechecked(view, residual=check_residual(spectrum, view.best_fit.strain_cf)).entries()["warnings"]
    assert warning["key"] == "[data] gaps" and "glitch" in warning["message"]


@pytest.mark.parametrize("n_steps", [2048, 128])
def test_the_excess_has_the_snr_of_what_is_left_however_many_bins_are_summed(tmp_path_factory, monkeypatch, n_steps):
    monkeypatch.setattr("mpirift.diagnosis.best_fit._N_STEPS", n_steps)
    fit = read_run(finished(tmp_path_factory, "healthy")).best_fit
    assert fit.spectrum.f.size > 16 * 128 and fit.excess([]).chance > 1e-3
    # What is left is a burst of SNR 50 at the merger, in data without noise.
    spectrum = fit.spectrum
    burst_cf = np.exp(2j * np.pi * spectrum.f * (spectrum.epoch - fit.lisa_time) - (spectrum.f / 3e-3 - 2) ** 2)
    burst_cf = burst_cf * (spectrum.weight_cf > 0) / np.sqrt(spectrum.weight_cf + 1e-300)
    strain_cf = fit.strain_cf + 50 * burst_cf / np.sqrt(spectrum.snr_squared(burst_cf))
    product = replace(spectrum.product, observation=replace(spectrum.observation, noisy=False))
    likelihood = replace(fit.likelihood, spectrum=replace(spectrum, strain_cf=strain_cf, product=product))
    assert replace(fit, likelihood=likelihood).excess([]).snr == pytest.approx(50, rel=0.01)


def test_the_truths_snr_from_a_few_frequencies_is_that_of_the_full_sum(tmp_path_factory):
    view = read_run(finished(tmp_path_factory, "wrong_model"))
    fit = view.best_fit
    strain_cf = fit.problem.signal(view.truth, fit.spectrum, load_model("IMRPhenomXHM"))
    assert fit.expected_snr(view.truth) == pytest.approx(np.sqrt(fit.spectrum.snr_squared(strain_cf)), rel=1e-3)


def test_a_known_source_that_is_not_matched_is_named(tmp_path):
    folder = analysed(tmp_path, truth=TRUTH | {"coalescence_time": 300000}, run={"effective_samples": 100})
    assert warned(folder) == []  # The injection is known too, and is matched.
    view = read_run(folder)
    problem = view.best_fit.problem
    observation = replace(problem.observation, truths={"far": problem.observation.truths["truth"]})
    problem = replace(problem, observation=observation)
    view.best_fit = replace(view.best_fit, problem=problem)
    truth = summarise(problem, view.state, view.best_fit.likelihood, view.posterior)["truth"]
    [warning] = rechecked(view, truth=truth).entries()["warnings"]
    assert truth["coalescence_time"] == 300000 and warning["serious"] and "'far' at 299" in warning["message"]


@pytest.mark.parametrize(
    "other, start, subtracted, serious",
    [(5e4, 100, False, []), (2000, 100, False, [False]), (2000, 100, True, []), (-1e4, -1e4, False, [True])],
)
def test_which_other_known_sources_are_named(other, start, subtracted, serious):
    warnings = list(KnownSources({"found": 0.0, "other": other}, 1.0, start, 3600.0).unmatched(subtracted))
    assert [item["serious"] for item in warnings] == serious
    assert all("'other'" in item["message"] for item in warnings)


def test_a_close_neighbour_that_is_kept_is_the_cause_of_its_residual(tmp_path):
    other = TRUTH | {"mass_1": 2e6, "luminosity_distance": 4e5, "coalescence_time": 345000}
    folder = analysed(
        tmp_path,
        data=NOISY,
        run={"effective_samples": 100},
        search={"neighbours": "keep"},
        **{"injection.other": other},
    )
    assert {key for _, key, _ in warned(folder)} == {"[search] sources"}
    assert "'other'" in read_summary(folder)["warnings"][0]["message"]
    assert last_line(folder).startswith("DO NOT TRUST") and read_summary(folder)["converged"]


def test_a_weak_bayes_factor(tmp_path_factory):
    [warning] = rechecked(read_run(finished(tmp_path_factory, "healthy")), log_bayes_factor=2.0).entries()["warnings"]
    assert warning["kind"] == "snr" and "may be noise" in warning["message"]


def test_a_summary_without_warnings_is_checked_by_the_report_and_by_a_rerun(tmp_path_factory, tmp_path, caplog):
    folder = shutil.copytree(finished(tmp_path_factory, "narrow_prior"), tmp_path / "run")
    summary = read_summary(folder)
    (folder / "summary.json").write_text(json.dumps({k: summary[k] for k in summary.keys() - {"warnings", "checks"}}))
    assert read_run(folder).summary["warnings"] == summary["warnings"]
    caplog.clear()
    assert program.run(configure(tmp_path, **CASES["narrow_prior"]), SerialPool())
    assert "is finished" in caplog.text and all(item["message"] in caplog.text for item in summary["warnings"])


def test_too_few_iterations(tmp_path_factory):
    failed = failures(finished(tmp_path_factory, "cut_short"))
    assert "[run] max_iterations" in failed["convergence"]
    assert failed.keys() <= {"convergence", "weights"}
    assert ("convergence", "[run] max_iterations", True) in warned(finished(tmp_path_factory, "cut_short"))


def test_a_wrong_model(tmp_path_factory):
    failed = failures(finished(tmp_path_factory, "wrong_model"))
    assert all("[waveform] model" in failed[name] for name in ("residual", "SNR", "truth"))
    keys = {kind: key for kind, key, _ in warned(finished(tmp_path_factory, "wrong_model"))}
    assert {keys[kind] for kind in ("residual", "snr", "truth")} == {"[waveform] model"}
    assert "PSD" not in failed["residual"]


@pytest.mark.parametrize("factor, words", [(2.0, "too wide"), (0.5, "too narrow")])
def test_a_psd_that_is_wrong_by_two(tmp_path, tmp_path_factory, factor, words):
    f = np.geomspace(1e-5, 0.03, 2000)
    psd_cf = read_run(finished(tmp_path_factory, "healthy")).best_fit.problem.observation.psd(f)
    np.savetxt(tmp_path / "psd.txt", np.column_stack([f, factor * psd_cf.T]), header=" ".join(("f", *CHANNELS)))
    failed = failures(
        analysed(
            tmp_path, data=NOISY, run={"max_iterations": 1}, noise={"psd": tmp_path / "psd.txt", "simulate": "SciRDv1"}
        )
    )
    assert words in failed["residual"] and "[noise] psd" in failed["residual"]
    assert "no excess about the merger" in failed["residual"]


def test_a_foreground_that_the_psd_lacks_is_not_blamed_on_the_model(tmp_path):
    noise = {"psd": tmp_path / "psd.txt", "simulate": "SciRDv1"}
    f = np.geomspace(1e-5, 0.03, 2000)
    psd_cf = problem_of(tmp_path).observation.psd(f) / (1 + 9 * np.exp(-((f / 5e-4 - 4) ** 2)))
    np.savetxt(noise["psd"], np.column_stack([f, psd_cf.T]), header=" ".join(("f", *CHANNELS)))
    folder = analysed(tmp_path, data=NOISY, noise=noise, run={"effective_samples": 100})
    assert {key for _, key, _ in warned(folder)} == {"[noise] psd"}


def test_a_model_that_fails_inside_the_posterior(tmp_path):
    (tmp_path / "holed.py").write_text(
        "from mpirift.waveforms.interface import Reach\n"
        "from mpirift.waveforms.plugin import frequency_domain\n"
        "from mpirift.waveforms.registry import load_model\n"
        "from mpirift.errors import WaveformError\n"
        "WHOLE = load_model('IMRPhenomD')\n"
        "@frequency_domain(modes=[(2, 2)], costly=False)\n"
        "def holed(binary, f):\n"
        "    if 0.25 < binary.spin_2z < 0.28:\n"
        "        raise WaveformError('a hole')\n"
        "    return {(2, 2): WHOLE.generate(binary, Reach(1e-5, 1e8)).spectra(f)[0]}\n"
    )
    failed = failures(
        analysed(
            tmp_path,
            waveform={"model": "holed.py"},
            run={"max_iterations": 1},
            start={"spin_1z": 0.5, "spin_2z": 0.2},
            injection={"model": "IMRPhenomD"},
        )
    )
    assert "[prior]" in failed["waveforms"]
    assert ("waveforms", "[prior]", True) in warned(tmp_path / "run")


@pytest.mark.parametrize(
    "name, change, setting",
    [("audit", {"audit_error": 0.3}, "[likelihood] sum"), ("weights", {"dominance": 0.6}, "[run] max_iterations")],
)
def test_a_failed_audit_and_a_heavy_tail_have_their_own_checks(tmp_path_factory, name, change, setting):
    """The run mends both by itself, so they are put into its state, and its own words for them are passed on."""
    folder = copied(tmp_path_factory, "healthy")
    view = read_run(folder)
    state = view.state
    state.audits[-1] = replace(state.audits[-1], error=change.get("audit_error", 0.0))
    iterations = state.history.iterations
    iterations[-1] = replace(iterations[-1], dominance=change.get("dominance", 0.0))
    faults = Analysis(view.best_fit.problem, SerialPool(), state, [view.best_fit.likelihood]).faults()
    figures = {"iterations": [asdict(record) for record in iterations], "audit_max_error": state.audits[-1].error}
    (folder / "summary.json").write_text(json.dumps(view.summary | figures | {"converged": False, "faults": faults}))
    failed = failures(folder)
    assert list(failed) == ["convergence", name] and all(setting in finding for finding in failed.values())
    assert [(item["kind"], item["key"]) for item in map(fault_warning, faults)] == [(name, setting)]


LIMITS = {"mass_ratio": (0.125, 1.0), "spin_1z": (-0.8, 0.8), "spin_2z": (-0.8, 0.8), "e": (0.0, 0.4)}
MODEL = {
    name: parameter.within(LIMITS.get(name, parameter.limits))
    for name, parameter in intrinsic_parameters(Parameter("e")).items()
}
PRIOR = Prior.of(MODEL, {"chirp_mass": (1e6, 2e6), "luminosity_distance": (1e3, 1e5), "lisa_time": (5000.0, 5600.0)})


def remedies(seed=0, **shapes):
    """Return the faults of Gaussian posteriors, given as (mean, width), that the prior cuts."""
    shapes = {
        "chirp_mass": (1.5e6, 1e3),
        "mass_ratio": (0.5, 0.01),
        "spin_1z": (0.3, 0.01),
        "spin_2z": (0.0, 0.05),
        "luminosity_distance": (3e4, 3e3),
        "lisa_time": (5300, 5),
        "e": (0.1, 0.01),
    } | shapes
    posterior, rng = {}, np.random.default_rng(seed)
    for name, shape in shapes.items():
        values, (low, high) = rng.normal(*shape, 20000), PRIOR.bounds[name]
        posterior[name] = values[(low < values) & (values < high)]
    return {contact.name: contact.remedy for contact in contacts(posterior, PRIOR, MODEL) if contact.remedy}


@given(st.integers(0, 1000), st.floats(0.9, 1.02), st.floats(-0.8, 0.8), st.floats(0.4, 3))
def test_natures_bounds_and_unmeasured_spins_are_not_railing(seed, mass_ratio, spin, spin_width):
    assert not remedies(seed, mass_ratio=(mass_ratio, 0.02), spin_2z=(spin, spin_width), e=(0.0, 0.01))


@pytest.mark.parametrize(
    "name, shape, words",
    [
        ("lisa_time", (5595, 5), "[prior] time_window"),
        ("luminosity_distance", (9e4, 2e4), "[prior] luminosity_distance"),
        ("spin_1z", (0.81, 0.01), "[waveform] model"),
        ("mass_ratio", (0.12, 0.004), "[waveform] model"),
        ("e", (0.41, 0.01), "[waveform] model"),
    ],
)
def test_a_measured_parameter_that_presses_on_a_bound_is_railing(name, shape, words):
    found = remedies(**{name: shape})
    assert list(found) == [name] and words in found[name]


def test_a_tiny_parameters_bound_is_not_taken_for_the_models_limit():
    model = intrinsic_parameters(Parameter("coupling", (0.0, 1e-10)))
    bounds = {name: (0.5, 0.5) for name in (*model, "luminosity_distance", "lisa_time")} | {"coupling": (0.0, 3e-11)}
    posterior = {"coupling": 3e-11 - abs(np.random.default_rng(0).normal(0, 1e-12, 1000))}
    assert [contact.key for contact in contacts(posterior, Prior.of(model, bounds), model)] == ["[prior] coupling"]
