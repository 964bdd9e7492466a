"""Whole analyses: what they recover, when they say that they have failed, and what they refuse."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from analysis_cases import TRUTH, configure, problem_of
from scipy import stats

from mpirift.errors import InputError, NoSignalError, WaveformError
from mpirift.inference.analysis import Analysis
from mpirift.inference.missed_modes import N_MIRRORED, with_missed_modes
from mpirift.io.result import Result
from mpirift.likelihood.marginal_likelihood import MarginalLikelihood
from mpirift.likelihood.relative_binning.bins import Bins
from mpirift.likelihood.relative_binning.placement import posterior_bins
from mpirift.likelihood.templates import Templates
from mpirift.lisa import frames
from mpirift.parameters.parameter import BINARY_PARAMETERS, SOURCE_PARAMETERS
from mpirift.pipeline.dispatch import check, run
from mpirift.pipeline.summary import draw_posterior, summarise
from mpirift.runtime.pool import SerialPool

SKY = {"ecliptic_longitude": 1.2, "ecliptic_latitude": 0.5}


def outcome(analysis):
    problem, state, faults = analysis.problem, analysis.state, analysis.faults()
    posterior = draw_posterior(problem, state.history)
    summary = {"converged": not faults, "faults": faults} | summarise(problem, state, analysis.likelihood, posterior)
    return Result(None, posterior, summary)


def analyse(problem):
    analysis = Analysis.begin(problem, SerialPool())
    analysis.run()
    return outcome(analysis)


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return analyse(problem_of(tmp_path_factory.mktemp("baseline"), run={"effective_samples": 4000}))


def assert_same_posterior(result, other):
    for name in (*BINARY_PARAMETERS, "luminosity_distance", "ecliptic_latitude"):
        assert stats.ks_2samp(result.posterior[name], other.posterior[name]).statistic < 0.06
    assert result.summary["log_bayes_factor"] == pytest.approx(other.summary["log_bayes_factor"], abs=0.1)


def test_noise_free_run_peaks_at_the_truth_with_chi_squared_likelihoods(tmp_path):
    result = analyse(problem_of(tmp_path, waveform={"model": "IMRPhenomXHM"}, injection={"luminosity_distance": 20000}))
    summary = result.summary
    assert summary["converged"] and summary["residual"]["residual_snr"] < 0.3
    for name in BINARY_PARAMETERS:
        assert summary["best_fit"][name] == pytest.approx(TRUTH[name], abs=0.2 * result.posterior[name].std())
    # Eleven well measured parameters; the reflected sky mode lies lower, and is left out.
    true_mode = np.sign(result.posterior["lisa_latitude"]) == np.sign(summary["truth"]["lisa_latitude"])
    assert 2 * (summary["max_log_likelihood"] - result.posterior["log_likelihood"][true_mode]).mean() == pytest.approx(
        11, abs=0.6
    )
    for name in SOURCE_PARAMETERS:
        assert 0.35 < np.mean(result.posterior[name][true_mode] < summary["truth"][name]) < 0.65


@pytest.mark.parametrize("image", [2, 5])
def test_start_in_another_sky_mode_gives_the_same_posterior(tmp_path, baseline, image):
    problem, truth = problem_of(tmp_path, run={"effective_samples": 2000}), baseline.summary["truth"]
    elsewhere = frames.sky_images(truth["lisa_longitude"], truth["lisa_latitude"])[image]
    sky = frames.rotate_angles(frames.lisa_axes(problem.observation.instrument.orbits, 350000).T, *elsewhere)[:2]
    assert_same_posterior(analyse(replace(problem, start=replace(problem.start, sky=sky))), baseline)


def test_rough_start_gives_the_same_posterior(tmp_path, baseline):
    start = {"mass_1": 2e6, "mass_2": 2e6, "spin_1z": None, "spin_2z": None, "lisa_time": 350900}
    prior = {
        "chirp_mass": "{}, {}".format(*baseline.summary["prior"]["chirp_mass"]),
        "time_window": np.ptp(baseline.summary["prior"]["lisa_time"]),
    }
    assert_same_posterior(
        analyse(problem_of(tmp_path, start=start, prior=prior, run={"effective_samples": 2000})), baseline
    )


def test_evidence_follows_the_volume_of_the_prior(tmp_path, baseline):
    narrow = analyse(problem_of(tmp_path, prior={"spin_1z": "0, 0.99"}))
    assert narrow.summary["log_bayes_factor"] - baseline.summary["log_bayes_factor"] == pytest.approx(
        np.log(2), abs=0.08
    )


@pytest.mark.parametrize("fixed", ["masses", "spins", "sky", "masses, spins", "masses, spins, sky"])
def test_fixed_parameters_stay_at_the_start_and_the_rest_are_recovered(tmp_path, fixed):
    start = {name: TRUTH[name] for name in BINARY_PARAMETERS} | SKY
    result = analyse(problem_of(tmp_path, start=start, prior={"fixed": fixed}, run={"effective_samples": 500}))
    assert result.summary["converged"]
    for group, names in (("masses", BINARY_PARAMETERS[:2]), ("spins", BINARY_PARAMETERS[2:]), ("sky", SKY)):
        for name in names:
            if group in fixed:
                assert result.posterior[name] == pytest.approx(TRUTH[name], rel=1e-12)
            else:
                assert 0.02 < np.mean(result.posterior[name] < TRUTH[name]) < 0.98


def test_audit_catches_and_mends_bins_that_are_too_coarse(tmp_path, monkeypatch):
    def too_coarse(*arguments):
        edges = posterior_bins(*arguments).edges
        return Bins(np.append(edges[:-1:6], edges[-1]))

    monkeypatch.setattr("mpirift.likelihood.profile_likelihood.posterior_bins", too_coarse)
    analysis = Analysis.begin(problem_of(tmp_path, data={"noise": "gaussian"}), SerialPool())
    analysis.run()
    assert analysis.state.audits[0].error > 0.05 >= analysis.state.audit_error
    assert not analysis.faults()
    assert analysis.state.history.iterations[-1].first_kept > analysis.state.audits[0].iteration


def test_a_point_that_only_seems_high_gets_its_true_likelihood_and_starts_nothing(tmp_path, monkeypatch, caplog):
    analysis, evaluate = Analysis.begin(problem_of(tmp_path), SerialPool()), MarginalLikelihood.evaluate

    def with_a_spike(self, point_nsd, seed_ns):
        value_ns = evaluate(self, point_nsd, seed_ns)
        for name in ("ln_marginal", "log_likelihood"):
            value_ns[name][(seed_ns % 500 == 0) & (seed_ns > 0)] += 1e6
        return value_ns

    monkeypatch.setattr(MarginalLikelihood, "evaluate", with_a_spike)
    with caplog.at_level("INFO", "mpirift"):
        analysis.run()
    assert "higher peak" not in caplog.text and not analysis.faults()
    grid = analysis.state.history.grids[1]
    assert (spiked_n := grid.seed_ns[:, 0] % 500 == 0).any()
    true_ns = evaluate(analysis.likelihood.target, grid.point_nsd[spiked_n], grid.seed_ns[spiked_n])
    assert grid.value_ns["ln_marginal"][spiked_n] == pytest.approx(true_ns["ln_marginal"], abs=0.05)


def test_the_images_of_samples_show_a_hemisphere_that_the_proposal_has_lost(tmp_path):
    analysis = Analysis.begin(problem_of(tmp_path), SerialPool())
    analysis.run()
    proposal, samples = analysis.state.history.proposal, analysis.state.history.posterior()
    is_north_n = samples.point_nd[:, -1] > 0
    assert 0.1 < samples.weight_n[is_north_n].sum() < 0.9
    northern = replace(samples, ln_weight_n=np.where(is_north_n, samples.ln_weight_n, -np.inf))
    lopsided = SimpleNamespace(
        ln_density=lambda space, point_nsd: proposal.ln_density(space, point_nsd) - 20 * (point_nsd[..., -1] < 0),
        covering=lambda space, point_nd, share_n: point_nd,
        has_networks=False,
    )
    missed_nd, of_whole = (
        with_missed_modes(tried, analysis.target, northern, SerialPool(), np.random.default_rng(0))
        for tried in (lopsided, proposal)
    )
    assert of_whole is None and len(missed_nd) >= N_MIRRORED and np.mean(missed_nd[:, -1] < 0) > 0.9


def test_grid_that_finds_a_higher_peak_starts_the_analysis_again(tmp_path, baseline, caplog):
    problem = problem_of(tmp_path, run={"effective_samples": 2000})
    begun = Analysis.begin(problem, SerialPool())
    state, recipe = begun.state, begun.state.recipe
    poorer = recipe.best_fit | {"mass_1": 1.006 * recipe.best_fit["mass_1"]}
    poorer_d = problem.prior.point(problem.model.binary(poorer))
    state.recipes[0] = replace(recipe, best_fit=poorer, best_d=poorer_d, fiducial_d=poorer_d)
    analysis = Analysis.resume(problem, SerialPool(), state)
    assert analysis.likelihood.ln_likelihood < begun.likelihood.ln_likelihood - 10
    with caplog.at_level("INFO", "mpirift"):
        analysis.run()
    assert caplog.text.count("The grid found a higher peak") == 1
    assert state.history.first_fitted == 1 <= state.history.iterations[-1].first_kept
    assert state.history.posterior().weight_n.size <= sum(grid.size for grid in state.history.grids[1:])
    assert analysis.likelihood.ln_likelihood == pytest.approx(begun.likelihood.ln_likelihood, abs=0.5)
    assert not analysis.faults()
    assert_same_posterior(outcome(analysis), baseline)


def test_hole_in_the_model_is_counted_and_fails_the_run(tmp_path, monkeypatch):
    make = Templates.waveform

    def with_hole(self, intrinsic_d):
        if 0.27 < self.prior.binary(intrinsic_d).spin_2z < 0.30:
            raise WaveformError("hole")
        return make(self, intrinsic_d)

    monkeypatch.setattr(Templates, "waveform", with_hole)
    summary = analyse(problem_of(tmp_path)).summary
    assert summary["failed_waveforms"] > 20
    assert not summary["converged"] and "model failed" in summary["faults"][0]


def test_run_out_of_iterations_says_so_and_can_be_continued(tmp_path, caplog):
    assert not run(configure(tmp_path, run={"max_iterations": 1}), SerialPool())
    assert "NOT CONVERGED" in caplog.text
    assert not json.loads((tmp_path / "run" / "summary.json").read_text())["converged"]
    assert run(configure(tmp_path), SerialPool())
    posterior = np.genfromtxt(tmp_path / "run" / "posterior.dat", names=True)
    assert len(posterior) >= 1000 and posterior.dtype.names[:11] == SOURCE_PARAMETERS


def test_run_from_another_gives_the_bayes_factor_between_their_models(tmp_path):
    data = {"injection": {"model": "IMRPhenomXHM", "luminosity_distance": 4e5}}
    assert run(configure(tmp_path, **data, waveform={"model": "IMRPhenomXHM"}), SerialPool())
    start = dict.fromkeys((*BINARY_PARAMETERS, "lisa_time")) | {"run": tmp_path / "run"}
    assert run(
        configure(
            tmp_path, **data, waveform={"model": "IMRPhenomXAS"}, start=start, run={"output": tmp_path / "other"}
        ),
        SerialPool(),
    )
    first, second = (json.loads((tmp_path / name / "summary.json").read_text()) for name in ("run", "other"))
    assert second["prior"]["chirp_mass"] == first["prior"]["chirp_mass"]
    # The simpler model loses half the SNR^2 of what it cannot fit, less a modest Occam factor.
    assert second["start_run"]["log_bayes_factor"] == pytest.approx(
        -(second["residual"]["residual_snr"] ** 2) / 2, abs=12
    )
    assert second["start_run"]["log_bayes_factor"] < -50


def test_check_reports_the_snr(tmp_path, baseline):
    snr = re.search(r"SNR near the start: ([\d.]+)", check(configure(tmp_path), 512))[1]
    assert float(snr) == pytest.approx(baseline.summary["snr"], rel=0.01)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"start": {"lisa_time": -5}}, r"\[start\] lisa_time: -5 s is outside the data"),
        ({"start": {"lisa_time": 3e7}}, r"\[start\] lisa_time: .* outside the data"),
        ({"prior": {"spin_1z": "0.6, 0.9"}}, r"\[start\] spin_1z: .* 0.45, outside the prior's range of 0.6 to 0.9"),
        ({"prior": {"chirp_mass": "2e6, 3e6"}}, r"\[start\] mass_1: the start's chirp_mass"),
        ({"prior": {"mass_ratio": "0.001, 1"}}, r"\[prior\] mass_ratio: .* outside the range of IMRPhenomD"),
        ({"prior": {"fixed": "sky"}}, r"\[prior\] fixed: .* lacks ecliptic_longitude"),
        ({"prior": {"mass_1": 3e6}}, r"\[prior\] mass_1: can be held fixed only with the other mass"),
        ({"prior": {"chirp_mas": "1, 2"}}, r"\[prior\] chirp_mas: .*chirp_mass"),
        ({"waveform": {"model": "IMRPhenomXHN"}}, r"\[waveform\] model: .*IMRPhenomXHM"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_settings_that_do_not_fit_together_are_refused(tmp_path, sections, message):
    with pytest.raises(InputError, match=r"case\.ini: " + message):
        run(configure(tmp_path, **sections), SerialPool())


@pytest.mark.parametrize(
    "sections",
    [
        {"data": {"noise": "gaussian"}, "injection": {"luminosity_distance": 1e7}},
        {"data": {"noise": "gaussian"}, "start": {"lisa_time": 390000}, "prior": {"time_window": 3600}},
        {"start": {"lisa_time": 330000}, "prior": {"time_window": 3600}},
        {"start": {"lisa_time": 349000}, "prior": {"time_window": 600}},
        {"start": {"mass_1": 3e9, "mass_2": 1e9}},
    ],
    ids=["noise", "after the merger", "before the merger", "merger just outside the window", "below the band"],
)
def test_no_signal_near_the_start_is_an_error(tmp_path, sections):
    with pytest.raises(NoSignalError, match=r"case\.ini: \[start\]: .*signal"):
        run(configure(tmp_path, **sections), SerialPool())
    assert not (tmp_path / "run" / "posterior.dat").exists()
