"""Forecasts: each row of a catalogue is analysed alone, or listed with the reason why it is not."""

import csv
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpirift import Likelihood
from mpirift.campaign.forecast import Forecast, _between_gaps
from mpirift.config import read_config
from mpirift.errors import InputError
from mpirift.inputs.problem import choose_model
from mpirift.io.result import load_result
from mpirift.pipeline import dispatch
from mpirift.report.command import report
from mpirift.runtime.pool import SerialPool

SETTINGS = """
[run]
output = {folder}/run
effective_samples = 300
[campaign]
catalogue = sources.csv
[data]
duration = 100 d
[waveform]
model = IMRPhenomD
"""
TABLE = """name,mass_1_source,mass_2_source,redshift,spin_1z,spin_2z,chi_p,lisa_time,snr
quiet,300,200,15,0,0,0,4e6,1
"=loud, <b>",2e6,1e6,4,0.5,0.2,0,8e6,2
unequal,1e7,1e3,1,0,0,0,4e6,3
tilted,2e6,1e6,3,0.5,0.2,0.4,4e6,4
stellar,30,20,0.1,0,0,0,4e6,5
too early,2e6,1e6,3,0.5,0.2,0,-1e6,6
"""


def forecast(folder, old="", new=""):
    (folder / "sources.csv").write_text(TABLE.replace(old, new))
    (folder / "case.ini").write_text(SETTINGS.format(folder=folder).replace(old, new))
    return read_config(folder / "case.ini")


def rows(folder):
    with open(folder / "run/campaign.csv") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast")
    assert dispatch.run(forecast(folder), SerialPool())
    return folder


def test_rows_that_cannot_be_analysed_are_listed_and_stop_nothing(finished):
    table = rows(finished)
    assert [row["status"] for row in table] == ["too quiet", "converged", *["outside the model"] * 3, "too quiet"]
    for row, cause in zip(table, ("below [campaign] min_snr", "", "mass_ratio is", "tilted", "masses", "begins")):
        assert cause in row["failure"]
    assert [path.name for path in finished.glob("run/injection_*")] == ["injection_0001"]
    summary = json.loads((finished / "run/campaign.json").read_text())
    assert (summary["converged"], summary["failures"], len(summary["not_analysed"])) == (True, {}, 5)


def test_the_table_has_the_truth_the_intervals_and_the_catalogues_own_columns(finished):
    row, result = rows(finished)[1], load_result(finished / "run/injection_0001")
    assert (row["name"], row["catalogue_snr"], float(row["mass_1"])) == ("'=loud, <b>", "2", 1e7)
    assert (float(row["redshift"]), float(row["sky_area_90"])) == pytest.approx((4, result.summary["sky_area_90"]))
    assert np.mean(result.posterior["redshift"] < float(row["redshift_05"])) == pytest.approx(0.05, abs=0.02)
    assert float(row["mass_1_05"]) < 1e7 < float(row["mass_1_95"])
    # The source is nearly face-on, so its true mass in its own frame lies at an end of its interval.
    assert np.mean(result.posterior["mass_1_source"] < float(row["mass_1_source_95"])) == pytest.approx(0.95, abs=0.02)


def test_a_rows_data_hold_all_that_the_mission_hears_of_it(finished, tmp_path):
    config = read_config(finished / "run/injection_0001/config.ini")
    text = config.to_ini()
    whole = "[data]\nduration = 100 d\nsample_interval = 40\nf_min = 3e-5\n" + text[text.index("[waveform]") :]
    (tmp_path / "whole.ini").write_text(whole)
    likelihood = Likelihood(tmp_path / "whole.ini")
    assert likelihood.snr(likelihood.truths["injection"]) == pytest.approx(float(rows(finished)[1]["snr"]), rel=1e-3)
    assert config.data.end_time - config.data.start_time < 50 * 86400


def test_the_report_shows_the_population(finished):
    assert "outside the model     3" in report(finished / "run")
    assert all((finished / f"run/figures/{name}.png").exists() for name in ("population", "errors"))


def test_a_catalogue_may_grow_but_a_finished_row_may_not_change(finished, tmp_path, monkeypatch):
    shutil.copytree(finished / "run", tmp_path / "run")
    monkeypatch.setattr("mpirift.pipeline.campaign.solve", None)
    assert dispatch.run(forecast(tmp_path, "-1e6,6\n", "-1e6,6\nmore,300,200,16,0,0,0,4e6,7\n"), SerialPool())
    assert len(rows(tmp_path)) == 7 and rows(tmp_path)[1] == rows(finished)[1]
    with pytest.raises(InputError, match="row 1 has another spin_1z"):
        dispatch.run(forecast(tmp_path, "4,0.5", "4,0.51"), SerialPool())


def screened(config, index):
    return Forecast.of(config, choose_model(config)).screened(index)


def test_rows_are_cut_before_their_merger_and_share_the_missions_gaps(tmp_path):
    keys = "sources.csv\ntime_left = 10 min\nscheduled_gaps = 1 h every 1 d"
    config = forecast(tmp_path, "sources.csv", keys)
    (tmp_path / "sources.csv").write_text(TABLE.replace("-1e6,6", "7.9e6,6"))
    first, second = (screened(config, index).config.data for index in (1, 5))
    assert (first.end_time, second.end_time) == (8e6 - 600, 7.9e6 - 600)
    assert second.gaps[-1] in first.gaps and np.diff(first.gaps, axis=0) == pytest.approx(86400)


@pytest.mark.parametrize("name, value", [("spin_1z", 0.5), ("chi_eff", 0.4), ("redshift", 4)])
def test_a_row_that_the_prior_excludes_is_listed(tmp_path, name, value):
    config = forecast(tmp_path, "[waveform]", f"[prior]\n{name} = 0.1, 0.3\n[waveform]")
    assert screened(config, 1).reason == f"outside the model: {name} is {value}, which [prior] {name} excludes"


@given(st.lists(st.tuples(st.integers(-5, 25), st.integers(1, 8)), max_size=6))
def test_the_times_between_gaps(pairs):
    gaps = tuple(sorted((start, start + length) for start, length in pairs))
    heard = [time for first, last in _between_gaps(0, 20, gaps) for time in range(first, last)]
    assert heard == [time for time in range(20) if not any(first <= time < last for first, last in gaps)]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("duration = 100 d", "", r"\[data\] duration: is missing"),
        ("sources.csv", "sources.csv\nmass_band = 2", "does not go with catalogue"),
        ("sources.csv", "absent.csv", r"\[campaign\] catalogue: .*no such file"),
        ("4,0.5", "4,1.5", r"\[campaign\] catalogue: .*row 1: .*spins within"),
    ],
)
def test_settings_that_a_forecast_cannot_use(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        dispatch.run(forecast(tmp_path, old, new), SerialPool())
    assert not (tmp_path / "run").exists()
