"""A countdown: its stages share their data, follow each other, resume, and tell what they could not do."""

import csv
import json
import shutil

import numpy as np
import pytest

from mpirift.config import read_config
from mpirift.errors import InputError, NoSignalError
from mpirift.inputs.data import load_observation
from mpirift.inputs.problem import choose_model
from mpirift.io.result import load_result
from mpirift.pipeline import dispatch
from mpirift.report.command import report
from mpirift.runtime.pool import SerialPool

SETTINGS = """
[run]
output = {folder}/run
effective_samples = 300
[countdown]
time_left = 1 h
[data]
duration = 400000
sample_interval = 20
noise = gaussian
gaps = 1000 to 2000, 346000 to 346500, 390000 to 391000
[waveform]
model = IMRPhenomD
[injection]
mass_1 = 1.5e6
mass_2 = 1e6
spin_1z = 0.5
spin_2z = 0.2
luminosity_distance = 3000
iota = 1.0
phase = 0.7
psi = 0.4
ecliptic_longitude = 1.2
ecliptic_latitude = 0.5
lisa_time = 350000
[start]
injection = yes
[prior]
fixed = spins, sky
"""


def countdown(folder, old="", new=""):
    (folder / "case.ini").write_text(SETTINGS.format(folder=folder).replace(old, new))
    return read_config(folder / "case.ini")


def rows(folder):
    with open(folder / "run/countdown.csv") as file:
        return {row["folder"]: row for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("countdown")
    assert dispatch.run(countdown(folder), SerialPool())
    return folder


@pytest.fixture
def copied(finished, tmp_path):
    shutil.copytree(finished / "run", tmp_path / "run")
    return tmp_path


def test_a_stage_has_the_first_samples_of_all_the_data(finished):
    configs = [read_config(finished / "run" / name / "config.ini") for name in ("before_1h", "all_data")]
    early, whole = (load_observation(config, choose_model(config)) for config in configs)
    assert (early.end_time, early.series.gaps) == (346400, ((50, 100), (17300, 17320)))
    assert np.array_equal(early.series.strain_ct, whole.series.strain_ct[:, :17320]) and early.digest != whole.digest


def test_a_stage_starts_at_the_last_fit_and_holds_what_is_fixed(finished):
    fit = load_result(finished / "run/before_1h").summary["best_fit"]
    start = read_config(finished / "run/all_data/config.ini").start.parameters
    assert (start["mass_1"], start["lisa_time"]) == (fit["mass_1"], fit["lisa_time"]) and fit["mass_1"] != 1.5e6
    assert (start["spin_1z"], start["ecliptic_latitude"]) == (0.5, 0.5)


def test_the_table_and_the_report_give_each_posterior(finished):
    table = rows(finished)
    for name, row in table.items():
        time_n = load_result(finished / "run" / name).posterior["lisa_time"]
        assert np.mean(time_n < float(row["lisa_time_95"])) == pytest.approx(0.95, abs=0.02)
    assert [float(row["time_left"]) for row in table.values()] == [3600, -50000]
    assert float(table["all_data"]["snr"]) == pytest.approx(float(table["all_data"]["expected_snr"]), rel=0.05)
    assert f"{float(table['before_1h']['snr']):.1f}" in report(finished / "run")
    assert (finished / "run/figures/countdown.pdf").exists()


@pytest.mark.parametrize("distance, status", [(3000, "failed"), (1e6, "not detected")])
def test_a_stage_may_miss_only_a_faint_signal(tmp_path, monkeypatch, distance, status):
    def missing(*arguments):
        raise NoSignalError("no signal found")

    monkeypatch.setattr(dispatch, "solve", missing)
    assert not dispatch.run(countdown(tmp_path, "distance = 3000", f"distance = {distance}"), SerialPool())
    assert rows(tmp_path)["before_1h"]["status"] == status
    assert "NOT CONVERGED" in report(tmp_path / "run")


def test_a_stage_is_added_and_its_failure_costs_no_other(finished, copied, monkeypatch):
    solve = dispatch.solve

    def failing(config, *rest):
        if config.run.output.name == "before_90min":
            raise ZeroDivisionError("oops")
        return solve(config, *rest)

    monkeypatch.setattr(dispatch, "solve", failing)
    assert not dispatch.run(countdown(copied, "= 1 h", "= 1 h, 1.5 h"), SerialPool())
    table = rows(copied)
    assert table.pop("before_90min")["failure"] == "ZeroDivisionError: oops" and table == rows(finished)
    assert json.loads((copied / "run/countdown.json").read_text())["finished"]


def test_other_data_are_refused(finished, copied):
    with pytest.raises(InputError, match="iota was 1 and is now 1.1"):
        dispatch.run(countdown(copied, "iota = 1.0", "iota = 1.1"), SerialPool())
    assert rows(copied) == rows(finished)


def test_a_count_to_the_wrong_time_is_pointed_out(copied, caplog):
    for path in copied.glob("run/checkpoint*"):
        path.unlink()
    dispatch.run(countdown(copied, "= 1 h", "= 1 h\nmerger_time = 350000"), SerialPool())
    assert not any("count down to" in message for message in caplog.messages)
    for path in copied.glob("run/checkpoint*"):
        path.unlink()
    dispatch.run(countdown(copied, "= 1 h", "= 1 h\nmerger_time = 360000"), SerialPool())
    assert any("count down to 360000 s, but the merger is measured at 3" in message for message in caplog.messages)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("= 1 h", "= 3 d", r"\[countdown\] time_left: 3 d before the merger at 350000 s needs data"),
        ("= 1 h", "= 1, 2 h", "ambiguous"),
        ("injection = yes", "spin_1z = 0", r"\[countdown\]: needs a \[start\]"),
        ("noise = gaussian", "observed_until = 100", "observed_until: leaves 5 samples"),
    ],
)
def test_settings_that_a_countdown_cannot_use(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        dispatch.run(countdown(tmp_path, old, new), SerialPool())
    assert not (tmp_path / "run").exists()
