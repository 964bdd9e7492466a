"""The surrogate of a costly model: its waveforms, its audit, its fallback and its checkpoints."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from analysis_cases import problem_of
from hypothesis import given, settings
from hypothesis import strategies as st
from waveform_cases import binary_of, sensitivity, waveform_mismatch

from mpirift.checkpoints.schema import analysis_tree, progress_tree, read_analysis, read_progress
from mpirift.diagnosis.surrogate_check import check_surrogate
from mpirift.inference import surrogate_trainer
from mpirift.inference.analysis import Analysis
from mpirift.inference.global_search import SearchProgress
from mpirift.runtime.checkpoint import encode, read_checkpoint
from mpirift.runtime.pool import SerialPool
from mpirift.waveforms.encoding import Encoding
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model

PLUGIN = """
from dataclasses import replace

import numpy as np

from mpirift.waveforms.interface import Reach
from mpirift.waveforms.plugin import frequency_domain
from mpirift.waveforms.registry import load_model

BASE = load_model("IMRPhenomD")


def rippled(turn, costly, shift=0.0):
    def function(binary, f):
        if costly:
            with open(__file__ + ".calls", "a") as file:
                print(binary, file=file)
        ripple = turn(binary) * np.sin(6 * np.log(f / 1e-3))
        binary = replace(binary, spin_1z=binary.spin_1z - shift * (1 - binary.spin_1z**2))
        return {(2, 2): BASE.generate(binary, Reach(f[0], np.inf)).spectra(f)[0] * np.exp(1j * ripple)}

    return frequency_domain(costly=costly)(function)


def with_hole(binary):
    if binary.spin_1z > 0.52:
        raise ValueError("no waveform here")
    return 0.0


smooth, cheap_smooth = (rippled(lambda binary: 0.02 * binary.spin_1z**2, costly) for costly in (True, False))
step, cheap_step = (rippled(lambda binary: 0.006 * (binary.spin_1z > 0.51), costly) for costly in (True, False))
jittery = rippled(lambda binary: 0.02 * binary.spin_1z**2 + 0.001 * np.sin(1e9 * binary.spin_1z), True)
far, cheap_far = (rippled(lambda binary: 0.0, costly, 0.45) for costly in (True, False))
holed = rippled(with_hole, True)
"""


def problem_with(folder, model, signal=None):
    (folder / "models.py").write_text(PLUGIN)
    return problem_of(
        folder,
        run={"effective_samples": 400},
        data={"start_time": 200000, "duration": 200000, "f_min": 2e-4, "f_max": 0.01},
        injection={"model": f"models.py:{signal or model}"},
        waveform={"model": f"models.py:{model}"},
        start={"ecliptic_longitude": 1.2, "ecliptic_latitude": 0.5},
        prior={"fixed": "sky"},
    )


def calls_of(problem):
    """Return the plug-in's own list of its calls."""
    return Path(f"{problem.model.raw_modes.__self__.location}.calls").read_text().splitlines()


def analysed(problem):
    analysis = Analysis.begin(problem, SerialPool())
    analysis.run()
    return analysis


def assert_agree(analysis, reference):
    assert analysis.faults() == reference.faults() == []
    assert analysis.state.history.posterior().agrees_with(reference.state.history.posterior())


@pytest.fixture(scope="module")
def smooth(tmp_path_factory):
    problem = problem_with(tmp_path_factory.mktemp("smooth"), "smooth")
    before = len(calls_of(problem))
    return analysed(problem), len(calls_of(problem)) - before


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return analysed(problem_with(tmp_path_factory.mktemp("reference"), "cheap_smooth", "smooth"))


@pytest.mark.parametrize("name", ["IMRPhenomTHM", "IMRPhenomHM"])
@settings(max_examples=5)
@given(st.floats(5.5, 7.3), st.floats(0.1, 0.99), st.floats(-0.8, 0.8), st.floats(-1, 1))
def test_a_code_gives_back_its_waveform_and_times_also_for_another_binary(name, power, ratio, spin, change):
    model, reach = load_model(name), Reach(1e-4, 1e6)
    first, other = (
        binary_of(10**power, ratio, spin, 0.2),
        binary_of(10 ** (power + change / 100), ratio, spin + change / 8, 0),
    )
    waveform, f = model.generate(first, reach), np.geomspace(1e-4, 0.3 / first.time_scale, 500)

    def weigh(f):
        return (waveform.times(f) > -reach.duration) * (f > reach.f_min) * f / sensitivity(f)

    square = np.sum(weigh(f) * abs(waveform.spectra(f)) ** 2) * np.log(f[1] / f[0])
    encoding = Encoding.about(waveform, model.modes, first, reach, lambda f: 1000**2 * weigh(f) / square)
    original = model.generate(other, reach)
    copy = encoding.waveform(other, encoding.code(original, other))
    assert waveform_mismatch(original, copy, Reach(1e-4, 0.9e6)) < 1e-9
    time_f, inspiral_f = original.times(f)[0], (f * other.time_scale < 0.03) & (original.times(f)[0] > -0.8e6)
    np.testing.assert_allclose(copy.times(f)[0, inspiral_f], time_f[inspiral_f], 1e-4, 10 * other.time_scale)


def test_a_smooth_model_takes_few_calls_and_gives_the_posterior_of_calls_at_every_point(smooth, reference):
    analysis, n_calls = smooth
    assert analysis.state.surrogate.is_used and n_calls == analysis.state.n_model_calls < 150
    assert analysis.state.surrogate.audit.residual_snr < 0.05
    assert 0.5 < surrogate_trainer.expected_calls(analysis.problem) / n_calls < 2
    assert_agree(analysis, reference)


def test_a_model_whose_surrogate_leads_astray_is_climbed_itself(tmp_path, monkeypatch):
    """The model's peak lies far from its guide's, and any error of a prediction counts as too large."""
    for limit in ("_ASTRAY", "_LOCATED"):
        monkeypatch.setattr(f"mpirift.inference.surrogate_trainer.{limit}", 0.0)
    analysis, direct = (analysed(problem_with(tmp_path, model, "far")) for model in ("far", "cheap_far"))
    state = analysis.state
    assert state.surrogate.is_used and state.surrogate.n_climbing_calls and state.n_model_calls < 300
    assert_agree(analysis, direct)


def test_jitter_is_measured_and_averaged_away(tmp_path, reference):
    analysis = analysed(problem_with(tmp_path, "jittery", "smooth"))
    audit = analysis.state.surrogate.audit
    # The ripple and the jitter's own sine each have half their peak's power. Time and phase absorb a little.
    assert audit.jitter_snr == pytest.approx(0.001 * analysis.likelihood.snr / 2, rel=0.5)
    assert analysis.state.surrogate.is_used and audit.calls < 320
    entry = analysis.state.surrogate.to_summary()
    assert f"jitter of {audit.jitter_snr:.2g}" in check_surrogate(entry)[0]
    entry["audits"][-1]["jitter_snr"] *= 10
    assert [warning["kind"] for warning in check_surrogate(entry)[1]] == ["surrogate"]
    assert_agree(analysis, reference)


def test_a_step_is_caught_by_the_audit_and_the_model_is_called_at_every_point(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(surrogate_trainer, "_MAX_CALLS", 250)
    analysis, direct = (analysed(problem_with(tmp_path, model, "step")) for model in ("step", "cheap_step"))
    state = analysis.state
    assert len(state.surrogate.audits) > 1 and all(audit.excess > 1 for audit in state.surrogate.audits)
    assert "a kink or a step" in state.surrogate.fallback and "called at every point" in caplog.text
    assert state.history.iterations[-1].first_kept >= state.surrogate.first_direct
    assert_agree(analysis, direct)


def test_a_hole_in_the_model_is_not_filled_in(tmp_path):
    analysis = analysed(replace(problem_with(tmp_path, "holed"), max_iterations=2))
    assert "the model fails" in analysis.state.surrogate.fallback
    assert any("leaves a hole" in fault for fault in analysis.faults())


def test_a_user_can_ask_for_a_call_at_every_point(tmp_path):
    problem = replace(problem_with(tmp_path, "smooth"), surrogate=False, max_iterations=1)
    state = analysed(problem).state
    assert state.surrogate.to_summary() is None
    assert len(calls_of(problem)) >= state.n_model_calls - 5 > state.history.grids[0].size


def test_a_run_that_ends_before_the_surrogate_is_good_has_not_converged(tmp_path):
    analysis = analysed(replace(problem_with(tmp_path, "step"), max_iterations=1))
    assert any("surrogate has not passed" in fault for fault in analysis.faults())


class Stopped(Exception):
    pass


def test_restarts_and_more_samples_repeat_no_call_and_change_no_sample(smooth, tmp_path):
    (whole, n_calls), pool = smooth, SerialPool()
    problem = problem_with(tmp_path, "smooth")
    before = len(calls_of(problem))

    def stop_after(n_calls, tree, force):
        if len(calls_of(problem)) - before >= n_calls:
            (tmp_path / "checkpoint.h5").write_bytes(encode({}, tree()))
            raise Stopped

    progress = SearchProgress()
    for n_made in (10, 30):
        with pytest.raises(Stopped):
            Analysis.begin(problem, pool, progress, partial(stop_after, n_made, partial(progress_tree, progress)))
        progress = read_progress(read_checkpoint(tmp_path))
    analysis = Analysis.begin(problem, pool, progress)
    with pytest.raises(Stopped):
        analysis.run(partial(stop_after, n_calls - 9, partial(analysis_tree, analysis.state)))
    analysis = Analysis.resume(problem, pool, read_analysis(read_checkpoint(tmp_path)))
    analysis.run()
    np.testing.assert_array_equal(*(item.state.history.posterior().ln_weight_n for item in (analysis, whole)))
    assert len(calls_of(problem)) - before == n_calls
    longer = Analysis.resume(replace(problem, effective_samples=2500), pool, analysis.state)
    longer.run()
    calls = calls_of(problem)[before:]
    assert longer.faults() == [] and len(set(calls)) == len(calls) < n_calls + 40
