"""Campaigns: the draws follow the prior, the P-P test has the right size and power, and no failure is lost."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from report_cases import finished
from scipy import stats

from mpirift.campaign.calibration import calibration
from mpirift.campaign.injection import draw_injection
from mpirift.campaign.injection_record import InjectionRecord
from mpirift.checkpoints.schema import campaign_tree
from mpirift.config import read_config
from mpirift.errors import InputError
from mpirift.inputs.problem import choose_model
from mpirift.io.result import load_result
from mpirift.parameters.binary import chirp_mass
from mpirift.parameters.parameter import SKY_PARAMETERS, SOURCE_PARAMETERS, intrinsic_parameters
from mpirift.parameters.prior import Prior
from mpirift.pipeline import campaign as conduct
from mpirift.pipeline import dispatch as program
from mpirift.report.overview import report_many
from mpirift.runtime.checkpoint import encode, read_checkpoint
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
    bounds = {"chirp_mass": (1e6, 3e6), "mass_ratio": (0.1, 0.8), "spin_1z": (-0.5, 0.9), "spin_2z": (0.2, 0.2)}
    bounds |= {"luminosity_distance": (1e3, 1e5), "lisa_time": (10, 20)}
    prior = Prior.of(intrinsic_parameters(), bounds, {"distance": "volume", "spins": "isotropic"})
    drawn = [prior.draw(rng) for _ in range(1500)]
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
    config, priors, draw = campaign(tmp_path), [], Prior.draw
    monkeypatch.setattr(Prior, "draw", lambda prior, rng: priors.append(prior) or draw(prior, rng))
    drawn = draw_injection(config, choose_model(config), 7)
    (tmp_path / "one.ini").write_text(drawn.to_ini())
    posed = program.prepare(read_config(tmp_path / "one.ini"))[1].prior
    assert posed == priors[-1]
    assert posed.bounds["chirp_mass"][1] / posed.bounds["chirp_mass"][0] == pytest.approx(2)
    assert drawn.run.seed != draw_injection(config, choose_model(config), 8).run.seed


def test_quiet_injections_are_told_by_their_data(tmp_path, monkeypatch):
    config, verdicts = campaign(tmp_path, "snr = 100, 300", "snr = 15, 15"), iter([14.9, 15.1])
    monkeypatch.setattr("mpirift.campaign.injection._snr_bounds", lambda *_: (15.5, 15.5))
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
    truth = single.injections["injection"].parameters["mass_1"]
    assert float(good["quantile_mass_1"]) == pytest.approx(np.mean(result.posterior["mass_1"] < truth))
    assert "injection_0000  ZeroDivisionError" in report_many(tmp_path / "run", config)
    assert "&lt;b&gt;oops" in (tmp_path / "run/report.html").read_text()

    assert program.run(config, SerialPool())
    assert solved == ["injection_0000", "injection_0001", "injection_0000"]
    assert json.loads((tmp_path / "run/campaign.json").read_text())["calibration"]["n_injections"] == 2
    assert program.run(replace(single, run=replace(single.run, output=tmp_path / "alone")), SerialPool())
    assert np.array_equal(load_result(tmp_path / "alone").posterior["mass_1"], result.posterior["mass_1"])


@pytest.fixture(scope="module")
def finished_campaign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("campaign")
    assert program.run(campaign(folder), SerialPool())
    return folder / "run"


@pytest.fixture
def earlier_rows(finished_campaign, tmp_path):
    """Copy the finished campaign to the test's folder, and return its table."""
    shutil.copytree(finished_campaign, tmp_path / "run")
    return rows(tmp_path)


def rows(folder):
    with open(folder / "run/campaign.csv") as file:
        return list(csv.DictReader(file))


def figures_of(table):
    """Return the cells that the checkpoint holds."""
    return [dict(list(row.items())[: list(row).index("warnings")]) for row in table]


def refuse_to_solve(monkeypatch):
    def refusing(*arguments):
        raise InputError("refused")

    monkeypatch.setattr(conduct, "solve", refusing)


def rewrite_checkpoint(folder, identity=None, state=None):
    saved = read_checkpoint(folder / "run")
    (folder / "run/checkpoint.h5").write_bytes(encode(saved.identity | (identity or {}), state or saved.state))


MORE = "effective_samples = 300", "effective_samples = 100000"


@pytest.mark.parametrize("lost", ["nothing", "folders", "records"])
def test_a_failed_extension_keeps_the_earlier_rows(tmp_path, earlier_rows, monkeypatch, caplog, lost):
    refuse_to_solve(monkeypatch)
    if lost == "folders":
        for folder in tmp_path.glob("run/injection_*"):
            shutil.rmtree(folder)
    if lost == "records":  # as after an extension that turned the rows to nan
        rewrite_checkpoint(tmp_path, state=campaign_tree({i: InjectionRecord(i, "refused", 1.0, 1) for i in (0, 1)}))
    assert not program.run(campaign(tmp_path, *MORE), SerialPool())
    assert figures_of(rows(tmp_path)) == figures_of(earlier_rows)
    assert rows(tmp_path)[0]["mass_1_95"] == earlier_rows[0]["mass_1_95"]
    assert all(row["warnings"].endswith("the extension failed: refused") for row in rows(tmp_path))
    summary = json.loads((tmp_path / "run/campaign.json").read_text())
    assert list(summary["failed_extensions"].values()) == ["refused"] * 2 and not summary["failures"]
    assert "the extension failed for 2 of 2" in caplog.messages[-1]
    assert program.run(campaign(tmp_path), SerialPool())


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_results_that_the_checkpoint_lacks_are_read_back(tmp_path, earlier_rows, monkeypatch, has_checkpoint):
    refuse_to_solve(monkeypatch)
    rewrite_checkpoint(tmp_path, state=campaign_tree({}))
    for path in () if has_checkpoint else tmp_path.glob("run/checkpoint*"):
        path.unlink()
    assert program.run(campaign(tmp_path), SerialPool())
    assert rows(tmp_path) == earlier_rows


def test_another_campaigns_injections_are_not_adopted(tmp_path, earlier_rows):
    for path in tmp_path.glob("run/checkpoint*"):
        path.unlink()
    with pytest.raises(InputError, match="other settings: campaign.snr"):
        program.run(campaign(tmp_path, "snr = 100, 300", "snr = 100, 200"), SerialPool())
    assert rows(tmp_path) == earlier_rows


def test_a_digest_that_differs_by_rounding_does_not_refuse_the_campaign(tmp_path, earlier_rows):
    [name] = [name for name in read_checkpoint(tmp_path / "run").identity if "content of the data" in name]
    rewrite_checkpoint(tmp_path, identity={name: "from another CPU"})
    assert program.run(campaign(tmp_path), SerialPool()) and rows(tmp_path) == earlier_rows
    with pytest.raises(InputError, match="psd was .* and is now sangria"):
        program.run(campaign(tmp_path, "[waveform]", "[noise]\npsd = sangria\n[waveform]"), SerialPool())


def test_a_changed_psd_file_refuses_the_campaign(tmp_path, monkeypatch):
    refuse_to_solve(monkeypatch)
    f = np.geomspace(1e-5, 1, 100)
    np.savetxt(tmp_path / "psd.txt", np.column_stack([f, 1e-41 + 0 * f, 1e-41 + 0 * f]), header="f A E")
    config = campaign(tmp_path, "[waveform]", "[noise]\npsd = psd.txt\nsimulate = SciRDv1\n[waveform]")
    assert not program.run(config, SerialPool())
    np.savetxt(tmp_path / "psd.txt", np.column_stack([f, 2e-41 + 0 * f, 2e-41 + 0 * f]), header="f A E")
    with pytest.raises(InputError, match="content of the data and noise"):
        program.run(config, SerialPool())


@pytest.mark.parametrize("damage", [lambda text: text[:50], lambda text: text.replace("iota = ", "iota = 0.5 ; ")])
def test_the_settings_that_a_failure_left_bind_nothing(tmp_path, monkeypatch, damage):
    refuse_to_solve(monkeypatch)
    config, path = campaign(tmp_path, "injections = 2", "injections = 1"), tmp_path / "run/injection_0000/config.ini"
    assert not program.run(config, SerialPool())
    drawn = path.read_text()
    path.write_text(damage(drawn))
    assert path.read_text() != drawn and not program.run(config, SerialPool())
    assert path.read_text() == drawn and rows(tmp_path)[0]["failure"] == "refused"


def test_a_failure_in_a_folder_without_settings_does_not_end_the_campaign(tmp_path, earlier_rows, monkeypatch):
    refuse_to_solve(monkeypatch)
    (tmp_path / "run/injection_0000/config.ini").unlink()
    assert not program.run(campaign(tmp_path, *MORE), SerialPool())
    assert [row["warnings"].endswith("refused") for row in rows(tmp_path)] == [True, True]


def test_an_injections_warnings_reach_the_table_the_log_and_the_report(tmp_path, earlier_rows, caplog):
    path, warning = tmp_path / "run/injection_0001/summary.json", {"kind": "truth", "key": "[start]", "serious": True}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"warnings": [warning]}))
    assert program.run(campaign(tmp_path), SerialPool())
    assert rows(tmp_path)[1]["warnings"] == "TRUTH [start]" and "DO NOT TRUST 1 of 2" in caplog.messages[-1]
    assert "injection_0001  TRUTH [start]" in report_many(tmp_path / "run", campaign(tmp_path))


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
