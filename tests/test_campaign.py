"""Campaigns: the draws follow the prior, the P-P test has the right size and power, and no failure is lost."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from report_cases import finished
from scipy import stats

from mpirift.campaign.calibration import calibration
from mpirift.campaign.injection import draw_injection
from mpirift.campaign.injection_record import InjectionRecord
from mpirift.campaign.population import draw_source
from mpirift.config import read_config
from mpirift.errors import InputError
from mpirift.inputs.problem import choose_model
from mpirift.io.result import load_result
from mpirift.parameters.binary import SKY_PARAMETERS, SOURCE_PARAMETERS, chirp_mass
from mpirift.parameters.prior import Prior
from mpirift.pipeline import campaign as conduct
from mpirift.pipeline import dispatch as program
from mpirift.report.campaign import report_many
from mpirift.runtime.pool import SerialPool

SETTINGS = """
[run]
output = {output}
effective_samples = 300
[campaign]
injections = 2
mass_band = 2
snr = 100, 300
[data]
noise = gaussian
duration = 3 d
[waveform]
model = IMRPhenomD
[prior]
chirp_mass = 1e6, 6e6
mass_ratio = 0.2, 1
"""


def campaign(folder, old="", new=""):
    path = folder / "campaign.ini"
    path.write_text(SETTINGS.format(output=folder / "run").replace(old, new))
    return read_config(path)


def test_draws_match_those_made_by_rejection():
    rng = np.random.default_rng(1)
    prior = Prior((1e6, 3e6), (0.1, 0.8), (-0.5, 0.9), (0.2, 0.2), (1e3, 1e5), (10, 20), "volume", "isotropic")
    drawn = [draw_source(prior, rng) for _ in range(1500)]
    heavy, light = rng.uniform(1e5, 1.5e7, (2, 400_000))
    inside = (abs(chirp_mass(heavy, light) - 2e6) < 1e6) & (0.1 < light / heavy) & (light / heavy < 0.8)
    pole = rng.normal(size=(3, 20_000))
    cosine = pole[2] / np.linalg.norm(pole, axis=0)
    spin, radius = cosine * rng.uniform(size=cosine.size), np.linalg.norm(rng.uniform(0, 1e5, (3, 40_000)), axis=0)
    expected = {
        "mass_1": heavy[inside],
        "mass_2": light[inside],
        "spin_1z": spin[(-0.5 < spin) & (spin < 0.9)],
        "luminosity_distance": radius[(1e3 < radius) & (radius < 1e5)],
        "iota": np.arccos(cosine),
        "ecliptic_latitude": np.arcsin(cosine),
    }
    for name, values in expected.items():
        assert stats.ks_2samp([source[name] for source in drawn], values).pvalue > 1e-3, name
    assert {source["spin_2z"] for source in drawn} == {0.2}


def test_an_injection_is_analysed_with_the_prior_that_it_was_drawn_from(tmp_path, monkeypatch):
    config, priors = campaign(tmp_path), []
    monkeypatch.setattr(
        "mpirift.campaign.injection.draw_source", lambda prior, rng: priors.append(prior) or draw_source(prior, rng)
    )
    drawn = draw_injection(config, choose_model(config), 7)
    (tmp_path / "one.ini").write_text(drawn.to_ini())
    posed = program.prepare(read_config(tmp_path / "one.ini"))[1].prior
    assert posed == priors[-1]
    assert posed.chirp_mass[1] / posed.chirp_mass[0] == pytest.approx(2)
    assert drawn.run.seed != draw_injection(config, choose_model(config), 8).run.seed


def test_quiet_injections_are_told_by_their_data(tmp_path, monkeypatch):
    config, verdicts = campaign(tmp_path, "snr = 100, 300", "snr = 15, 15"), iter([14.9, 15.1])
    monkeypatch.setattr("mpirift.campaign.injection._dominant_snr", lambda *_: 15.5)
    monkeypatch.setattr("mpirift.campaign.injection._best_snr", lambda _: next(verdicts))
    draw_injection(config, choose_model(config), 0)
    assert next(verdicts, None) is None  # The first was refused, although its own SNR is above the cut.


def gaussian_records(n, mixing, shift, seed):
    """Posteriors that are correlated Gaussians, with truths that are `shift` standard deviations off."""
    rng = np.random.default_rng(seed)
    deviate = rng.normal(size=(n, 201, len(mixing))) @ (mixing / np.linalg.norm(mixing, axis=0))
    deviate[:, 0] += shift
    return [
        InjectionRecord(i, "", 1.0, 1, quantiles=dict(zip("abcd", row[0])), stand_in_sp=row[1:])
        for i, row in enumerate(stats.norm.cdf(deviate))
    ]


def test_independent_parameters_combine_as_fisher_says():
    test = calibration(gaussian_records(60, np.eye(4), 0.0, 3))
    assert test.combined_p_value == pytest.approx(test.fisher_p_value, abs=0.04)


def test_copies_of_one_parameter_count_once():
    records = gaussian_records(60, np.ones((4, 4)), 0.2, 3)
    test, alone = calibration(records), stats.kstest([record.quantiles["a"] for record in records], "uniform").pvalue
    assert test.p_values["d"] == pytest.approx(alone)
    assert test.combined_p_value == pytest.approx(alone, abs=0.01)
    assert test.fisher_p_value < alone / 10


def test_a_bias_is_noticed():
    assert calibration(gaussian_records(200, np.eye(4) + 0.5, 0.4, 0)).combined_p_value < 0.002


def test_a_posterior_of_one_point_counts_in_every_free_parameter(tmp_path_factory):
    result = load_result(finished(tmp_path_factory, "special"))
    truth, point = result.summary["truth"], result.sample(0)
    record = InjectionRecord.of(
        0, replace(result, posterior={name: np.full(300, value) for name, value in point.items()})
    )
    free = {*SOURCE_PARAMETERS, "dephasing"} - {"spin_1z", "spin_2z", *SKY_PARAMETERS}
    assert record.quantiles == {name: float(point[name] < truth[name]) for name in free}


def test_a_failure_is_recorded_and_alone_is_tried_again(tmp_path, monkeypatch):
    config, solve, solved = campaign(tmp_path), conduct.solve, []

    def failing_at_first(single, *rest):
        solved.append(single.run.label)
        if len(solved) == 1:
            raise ZeroDivisionError("<b>oops</b>")
        return solve(single, *rest)

    monkeypatch.setattr(conduct, "solve", failing_at_first)
    assert not program.run(config, SerialPool())
    with open(tmp_path / "run/campaign.csv") as file:
        failed, good = csv.DictReader(file)
    assert (failed["failure"], good["failure"]) == ("ZeroDivisionError: <b>oops</b>", "")
    assert read_config(tmp_path / "run/injection_0000/config.ini") == draw_injection(config, choose_model(config), 0)
    result = load_result(tmp_path / "run/injection_0001")
    single = read_config(tmp_path / "run/injection_0001/config.ini")
    truth = single.injections["injection"].mass_1
    assert float(good["quantile_mass_1"]) == pytest.approx(np.mean(result.posterior["mass_1"] < truth))
    assert "injection_0000  ZeroDivisionError" in report_many(tmp_path / "run", config)
    assert "&lt;b&gt;oops" in (tmp_path / "run/report.html").read_text()

    assert program.run(config, SerialPool())
    assert solved == ["injection_0000", "injection_0001", "injection_0000"]
    assert json.loads((tmp_path / "run/campaign.json").read_text())["calibration"]["n_injections"] == 2
    assert program.run(replace(single, run=replace(single.run, output=tmp_path / "alone")), SerialPool())
    assert np.array_equal(load_result(tmp_path / "alone").posterior["mass_1"], result.posterior["mass_1"])


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("chirp_mass = 1e6, 6e6", "", r"\[prior\] chirp_mass: is missing"),
        ("snr = 100, 300", "", "either this or .* luminosity_distance"),
        ("snr = 100, 300", "snr = 12, 300", "below min_snr"),
        ("duration = 3 d", "noise_seed = 3", "its own noise"),
        ("duration = 3 d", "duration = 1 h", r"\[data\] duration: must be at least"),
        ("[waveform]", "[start]\nlisa_time = 5\n[waveform]", r"\[start\]: does not go with"),
    ],
)
def test_settings_that_a_campaign_cannot_use(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        program.run(campaign(tmp_path, old, new), SerialPool())
    assert not (tmp_path / "run").exists()
