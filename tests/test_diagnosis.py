"""Each check fires on the fault that it is for, and names the setting; none fires on a healthy run."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from analysis_cases import configure
from hypothesis import given
from hypothesis import strategies as st
from report_cases import NOISY, copied, finished

from mpirift.inference.analysis import Analysis
from mpirift.lisa.response import CHANNELS
from mpirift.parameters.prior import Prior
from mpirift.pipeline import dispatch as program
from mpirift.report.diagnosis import diagnose, verdict
from mpirift.report.page import FAIL, PASS
from mpirift.report.railing import contacts
from mpirift.report.run_view import read_run
from mpirift.runtime.pool import SerialPool
from mpirift.waveforms.interface import Validity


def failures(folder):
    view = read_run(folder)
    checks = diagnose(view)
    failed = {check.name: check.finding for check in checks if check.verdict == FAIL}
    assert verdict(view, checks)[0] == (FAIL if failed else PASS)
    return failed


def analysed(folder, **sections):
    config = configure(folder, **sections)
    program.run(config, SerialPool())
    return config.run.output


@pytest.mark.parametrize("name", ["healthy", "equal_masses"])
def test_every_check_is_made_and_passes_on_a_healthy_run(tmp_path_factory, name):
    checks = diagnose(read_run(finished(tmp_path_factory, name)))
    assert {check.name: check.verdict for check in checks} == dict.fromkeys(
        ("convergence", "weights", "audit", "waveforms", "railing", "SNR", "residual", "truth"), PASS
    )
    if name == "equal_masses":
        assert "reaches mass_ratio = 1" in checks[4].finding


def test_a_prior_that_excludes_the_truth(tmp_path_factory):
    finding = failures(finished(tmp_path_factory, "narrow_prior"))["railing"]
    assert "cut off at the lower bound of chirp_mass, 1470000; widen [prior] chirp_mass" in finding
    assert "The true chirp_mass" in finding


def test_too_few_iterations(tmp_path_factory):
    failed = failures(finished(tmp_path_factory, "cut_short"))
    assert "[run] max_iterations" in failed["convergence"]
    assert failed.keys() <= {"convergence", "weights"}


def test_a_wrong_model(tmp_path_factory):
    failed = failures(finished(tmp_path_factory, "wrong_model"))
    assert all("[waveform] model" in failed[name] for name in ("residual", "SNR", "truth"))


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
    state.records[-1] = replace(state.records[-1], dominance=change.get("dominance", 0.0))
    faults = Analysis(view.best_fit.problem, SerialPool(), state.to_tree()).faults()
    figures = {"iterations": [asdict(record) for record in state.records], "audit_max_error": state.audits[-1].error}
    (folder / "summary.json").write_text(json.dumps(view.summary | figures | {"converged": False, "faults": faults}))
    failed = failures(folder)
    assert list(failed) == ["convergence", name] and all(setting in finding for finding in failed.values())


PRIOR = Prior((1e6, 2e6), (0.125, 1.0), (-0.8, 0.8), (-0.8, 0.8), (1e3, 1e5), (5000.0, 5600.0), extra={"e": (0.0, 0.4)})
VALIDITY = Validity((0.125, 1.0), (-0.8, 0.8), (-0.8, 0.8), {"e": (0.0, 0.4)})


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
        values, (low, high) = rng.normal(*shape, 20000), PRIOR.extra.get(name) or getattr(PRIOR, name)
        posterior[name] = values[(low < values) & (values < high)]
    return {contact.name: contact.remedy for contact in contacts(posterior, PRIOR, VALIDITY) if contact.remedy}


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
