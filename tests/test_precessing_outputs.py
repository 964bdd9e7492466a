"""What is made of precessing posteriors and priors: files, figures, checks and campaigns. No test here samples."""

import json
from dataclasses import replace

import h5py
import lal
import numpy as np
import pytest
from data_cases import configure
from scipy import stats
from test_catalogues import write_csv
from test_precessing_sources import ANGLES, BILBY, DATA, LAL, START, XPHM, assert_has, problem_of, section, without

from mpirift.campaign.forecast import Forecast
from mpirift.campaign.injection import draw_injection
from mpirift.campaign.injection_record import InjectionRecord
from mpirift.config import read_config
from mpirift.diagnosis import railing
from mpirift.inputs.problem import choose_model, given_prior, load_problem
from mpirift.io.bilby_result import write_result
from mpirift.io.result import Result
from mpirift.parameters.parameter import IN_PLANE_SPINS, VIEW_SPINS
from mpirift.parameters.spins import direction_of_j
from mpirift.pipeline.single import _against_start_run
from mpirift.pipeline.summary import _truth, headline_table
from mpirift.report.precession_figures import orbital_axis, prior_chi_p
from mpirift.search.search_space import SearchSpace
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model

MODEL = load_model("IMRPhenomXPHM")


def prior_of(folder, text=""):
    config = configure(folder, f"{XPHM}reference_frequency = 5e-4\n[prior]\n{text}")
    return given_prior(config, MODEL, chirp_mass=(1e6, 2e6), luminosity_distance=(1e4, 1e5), lisa_time=(0, 1e3))


def drawn(prior, n_draws):
    rng = np.random.default_rng(1)
    draws = [prior.draw(rng) for _ in range(n_draws)]
    columns = {name: np.array([draw[name] for draw in draws]) for name in draws[0]}
    return columns | prior.derived_columns(columns) | {"coalescence_time": columns["lisa_time"]}


def summary_of(prior, **entries):
    numbers = (
        "log_bayes_factor",
        "log_bayes_factor_error",
        "likelihood_evaluations",
        "snr",
        "effective_samples",
        "ranks",
    )
    return dict.fromkeys(numbers, 1) | {
        "format_version": 1,
        "label": "run",
        "model": MODEL.identity,
        "prior": prior.to_summary(),
        "band": {"f_min": 1e-4, "f_max": 0.1},
        "data_digest": "",
        "truth": None,
        "seconds": {},
        "faults": [],
        "iterations": [],
        **entries,
    }


@pytest.fixture(scope="module")
def isotropic(tmp_path_factory):
    """A prior, draws from it as a posterior, and their result file."""
    folder = tmp_path_factory.mktemp("isotropic")
    posterior = drawn(prior := prior_of(folder, "a_1 = 0.2, 0.9"), 1500)
    write_result(folder / "result.hdf5", posterior, summary_of(prior))
    return prior, posterior, folder / "result.hdf5"


def written_priors(path):
    with h5py.File(path) as file:
        return {name: item for name, item in json.loads(file["priors"][()]).items() if not name.startswith("__")}


def test_draws_from_the_prior_follow_the_priors_that_the_result_file_states(isotropic):
    _, posterior, path = isotropic
    priors = written_priors(path)
    assert priors.keys().isdisjoint({"iota", "spin_1z", "spin_2z", *VIEW_SPINS})
    for name in ANGLES:
        low, high = (priors[name]["kwargs"][end] for end in ("minimum", "maximum"))
        cumulative = {"Uniform": stats.uniform(low, high - low).cdf, "Sine": lambda x: np.sin(x / 2) ** 2}
        assert stats.kstest(posterior[name], cumulative[priors[name]["__name__"]]).pvalue > 0.005, name
    assert priors["a_1"]["kwargs"]["minimum"] == 0.2
    with h5py.File(path) as file:
        assert float(file["meta_data/command_line_args/reference_frequency"][()]) == 5e-4


@pytest.mark.parametrize(
    ("text", "stated"),
    [
        ("chi_p = 0", {"spin_1z", "iota", *IN_PLANE_SPINS}),
        ("spin_1z = 0, 0.5", {"spin_1z", "iota"}),
        ("iota = 0, 1", {"iota", "a_1", "tilt_1"}),
    ],
)
def test_a_result_file_states_no_prior_that_would_be_false(tmp_path, isotropic, text, stated):
    write_result(tmp_path / "result.hdf5", isotropic[1], summary_of(prior_of(tmp_path, text)))
    names = {"spin_1z", "iota", "a_1", "tilt_1", "theta_jn", *IN_PLANE_SPINS}
    assert written_priors(tmp_path / "result.hdf5").keys() & names == stated


def test_bilby_and_pesummary_read_a_precessing_result(isotropic):
    bilby, pesummary = pytest.importorskip("bilby"), pytest.importorskip("pesummary.io")
    _, posterior, path = isotropic
    result, read = bilby.core.result.read_in_result(str(path)), pesummary.read(str(path))
    assert result.priors["a_1"].prob(0.5) * result.priors["tilt_1"].prob(1.0) == pytest.approx(np.sin(1) / 1.4)
    assert read.extra_kwargs["meta_data"]["f_ref"] == 5e-4
    for name in (*ANGLES, "chi_p"):
        np.testing.assert_equal(result.posterior[name].to_numpy(), posterior[name])
        np.testing.assert_equal(np.array(read.samples_dict[name]), posterior[name])


def test_the_log_and_a_campaign_have_the_spins_in_bilby_s_form(isotropic):
    prior, posterior, path = isotropic
    truth = {name: float(column[0]) for name, column in posterior.items()}
    table = headline_table(posterior, truth, prior)
    assert "view" not in table and all(f"\n{name} " in table for name in ("chi_p", "a_1", "tilt_1"))
    record = InjectionRecord.of(0, Result(path.parent, posterior, summary_of(prior, truth=truth)))
    assert len(record.quantiles) == 15 and record.quantiles.keys() >= ANGLES.keys()
    assert record.quantiles["a_1"] == pytest.approx((truth["a_1"] - 0.2) / 0.7, abs=0.04)


def test_only_a_chosen_bound_of_a_measured_magnitude_is_railing(tmp_path, isotropic):
    def faults(prior, posterior):
        spins = {name: column for name, column in posterior.items() if name.startswith(("spin", "a_"))}
        return {contact.key for contact in railing.contacts(spins, prior, MODEL.limits) if contact.remedy}

    prior, posterior, _ = isotropic
    fall_n = abs(np.random.default_rng(0).normal(0, 0.01, posterior["a_1"].size))
    assert faults(prior, posterior) == set()
    assert faults(prior, posterior | {"a_2": 0.998 - fall_n, "spin_2x_view": 0.998 - fall_n}) == set()
    assert faults(prior, posterior | {"a_1": 0.9 - fall_n, "spin_1z": 0.9 - fall_n}) == {"[prior] a_1"}
    truth = {"a_1": 0.95, "spin_1z": 0.93, "a_2": 0.999, "chi_p": 0.2, "spin_1x_view": 0.2, "reference_frequency": 1e-3}
    assert railing.excluded(prior, truth) == ["a_1"]
    assert railing.excluded(prior_of(tmp_path, "chi_p = 0"), truth) == ["chi_p"]


def test_the_prior_of_chi_p_is_that_of_isotropic_spins(tmp_path):
    rng = np.random.default_rng(2)
    first_n, second_n = rng.uniform(0, 0.998, (2, 20000)) * np.sqrt(1 - rng.uniform(-1, 1, (2, 20000)) ** 2)
    expected_n = np.maximum(first_n, 0.5 * 5 / 5.5 * second_n)
    assert stats.ks_2samp(prior_chi_p(prior_of(tmp_path), np.full(1500, 0.5)), expected_n).pvalue > 0.01


def test_the_orbital_axis_precesses_about_j_at_the_post_newtonian_rate():
    """For one spin, dL/dt = (2 + 3 q / 2) J x L / r^3 (Apostolatos et al., Phys. Rev. D 49, 6274)."""
    total, velocity = 4e6 * lal.MTSUN_SI, 0.08
    f = velocity**3 / (np.pi * total) * np.array([1, 1.00001, 3])
    spins = dict(zip(VIEW_SPINS, (0.5, 0.4, 0, 0), strict=True)) | {"spin_1z": 0.0, "spin_2z": 0.0}
    source = {"mass_1": 3e6, "mass_2": 1e6, "reference_frequency": f[0], **spins}
    axis_xf = orbital_axis(MODEL.generate(MODEL.binary(source), Reach(f[0], 1e9)), f)
    eta = 3 / 16
    seconds = 5 / 96 * total / eta / velocity**8 * 1e-5
    rate_x = 2.5 * np.cross([0.5 * 9 / 16, 0.4 * 9 / 16, 0], [0, 0, 1]) * velocity**6 / total
    assert axis_xf[:, 0] == pytest.approx([0, 0, 1], abs=1e-6)
    # The next order is smaller by about the velocity.
    assert ((axis_xf[:, 1] - axis_xf[:, 0]) / seconds)[:2] == pytest.approx(rate_x[:2], rel=velocity)
    opening = np.arctan(np.hypot(0.5, 0.4) * 9 / 16 * velocity * np.cbrt(3) / eta)
    assert np.arccos(direction_of_j(source) @ axis_xf[:, 2]) == pytest.approx(opening, rel=velocity)


def test_a_run_starts_from_another_with_or_without_precession(tmp_path):
    injection = section("injection", LAL | {"model": "IMRPhenomXPHM"})
    tilted = problem_of(tmp_path, XPHM, "reference_frequency = 4e-4\n", START, injection, "[prior]\na_1 = 0, 0.9\n")
    aligned = problem_of(tmp_path, START, injection)
    best_fit, start = _truth(aligned, 150000.0) | {"reference_frequency": 4e-4}, f"[start]\nrun = {tmp_path}\n"
    best_fit |= {name: tilted.observation.truths["injection"][name] for name in VIEW_SPINS}
    earlier = summary_of(tilted.prior, best_fit=best_fit, log_bayes_factor=30)
    (tmp_path / "summary.json").write_text(json.dumps(earlier))

    again = problem_of(tmp_path, XPHM, start, injection)
    assert again.prior.to_summary() | {"lisa_time": 0} == tilted.prior.to_summary() | {"lisa_time": 0}
    assert_has(again.start.binary.values, {name: best_fit[name] for name in VIEW_SPINS})
    config, nested = load_problem(configure(tmp_path, f"{DATA}{XPHM}{start}{injection}[prior]\nchi_p = 0"))
    assert nested.start.binary.extra == dict.fromkeys(VIEW_SPINS, 0) | {"reference_frequency": 4e-4}
    assert nested.prior.factors["spin_1z"] == tilted.prior.factors["spin_1z"]
    assert _against_start_run(config, summary_of(nested.prior))["start_run"]["log_bayes_factor_for_precession"] == 29
    assert problem_of(tmp_path, start, injection).prior.bounds["spin_1z"] == (-0.99, 0.99)

    best_fit = without(best_fit, *VIEW_SPINS, *IN_PLANE_SPINS, *ANGLES, *(n for n in best_fit if "reference" in n))
    (tmp_path / "summary.json").write_text(json.dumps(summary_of(aligned.prior, best_fit=best_fit | {"spin_2z": -1})))
    after = problem_of(tmp_path, XPHM, start, injection)
    assert after.prior.bounds["spin_1z"] == (-0.998, 0.998) and after.prior.fixed["reference_frequency"] == 5e-4
    assert after.start.binary.spin_2 == (0, 0, -0.998)
    assert after.start.sky is None and again.start.sky == (1.2, 0.5)


def test_a_search_for_a_precessing_model_has_aligned_templates(tmp_path):
    observation = problem_of(tmp_path, XPHM, START, section("injection", LAL)).observation
    space = SearchSpace.of(configure(tmp_path, f"{XPHM}[prior]\na_1 = 0, 0.5"), observation, MODEL)
    assert (space.guide.name, space.guide.modes) == ("IMRPhenomXHM", MODEL.modes)
    assert space.bank_ranges[0].spin_1z == (-0.5, 0.5)


def test_a_drawn_injection_is_lal_s_and_its_start_and_frequency_do_not_betray_it(tmp_path):
    text = f"[run]\noutput = {tmp_path}\n{DATA}{XPHM}[campaign]\nsnr = 500, 600\n[prior]\nchirp_mass = 1e6, 2e6"
    config = configure(tmp_path, text)
    first, second = (draw_injection(config, MODEL, index) for index in (0, 1))
    (tmp_path / "config.ini").write_text(first.to_ini())
    problem = load_problem(replace(read_config(tmp_path / "config.ini"), waveform=config.waveform))[1]
    given, other = (item.injections["injection"].parameters for item in (first, second))
    assert given.keys() == LAL.keys() - {"reference_time"} | {"lisa_time"}
    assert given["reference_frequency"] == other["reference_frequency"] == problem.prior.fixed["reference_frequency"]
    assert given["spin_1x"] != other["spin_1x"] and problem.start.binary.spin_1[:2] == (0, 0)
    assert_has(_truth(problem, given["lisa_time"]), given)


def test_a_forecast_injects_a_row_s_tilts_and_lists_one_that_the_prior_excludes(tmp_path):
    row = without(BILBY, "phi_12", "phi_jl", "theta_jn", "reference_phase", "reference_frequency") | {"halo": 7}
    path = write_csv(tmp_path / "rows.csv", row, row | {"a_1": 0.95})
    config = configure(tmp_path, f"{DATA}{XPHM}[campaign]\ncatalogue = {path}\n[prior]\na_1 = 0, 0.9")
    forecast = Forecast.of(config, choose_model(config))
    assert list(forecast.rows[0].carried) == ["halo"]
    assert "theta_jn" in "".join(forecast.remarks) and "0.00061 Hz" in "".join(forecast.remarks)
    (tmp_path / "config.ini").write_text(forecast.screened(0).config.to_ini())
    truth = _truth(load_problem(read_config(tmp_path / "config.ini"))[1], 150000.0)
    assert_has(truth, without(row, "halo"), 1e-5)
    assert_has(truth, forecast.source(0), 1e-10)
    assert "[prior] a_1 excludes" in forecast.screened(1).reason
