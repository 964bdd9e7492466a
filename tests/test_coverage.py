"""Campaigns whose data end early or have gaps, and tables of gaps."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from test_campaign import campaign

from mpirift.campaign.coverage import draw_coverage, draw_time_left
from mpirift.campaign.injection import draw_injection
from mpirift.config import read_config
from mpirift.constants import DAY
from mpirift.errors import InputError
from mpirift.inputs.data import load_observation
from mpirift.inputs.problem import choose_model
from mpirift.parameters.prior import Prior
from mpirift.pipeline import dispatch
from mpirift.runtime.pool import SerialPool

SCALES = 10.0, 30.0


def with_keys(folder, keys, old="", new=""):
    path = campaign(folder, "mass_band = 2", f"mass_band = 2\n{keys}").path
    path.write_text(path.read_text().replace(old, new))
    return read_config(path)


def coverages(config, n):
    rng = np.random.default_rng(5)
    return [draw_coverage(config, index, SCALES, draw_time_left(config, rng), rng) for index in range(n)]


def test_the_time_left_is_log_uniform_and_the_window_lies_after_the_data(tmp_path):
    drawn = coverages(with_keys(tmp_path, "time_left = 10 min to 7 d", "duration = 3 d", ""), 400)
    left_nb = np.array([np.subtract(window, data.start_time + data.duration) for data, window in drawn])
    assert stats.kstest(left_nb.mean(axis=1), stats.loguniform(600, 7 * DAY).cdf).pvalue > 0.01
    assert left_nb[:, 1] == pytest.approx(3 * left_nb[:, 0], abs=2)
    assert all(data.duration > left for (data, _), left in zip(drawn, left_nb[:, 1]))


def test_random_gaps_are_a_poisson_process(tmp_path):
    drawn = coverages(with_keys(tmp_path, "random_gaps = 1 min to 10 min every 6 h"), 300)
    count_n = np.array([len(data.gaps) for data, _ in drawn])
    assert (count_n.mean(), count_n.var()) == (pytest.approx(12, abs=0.7), pytest.approx(12, abs=3.5))
    start_n, end_n = np.vstack([np.subtract(data.gaps, data.start_time) for data, _ in drawn]).T
    assert stats.kstest(start_n / (3 * DAY), "uniform").pvalue > 0.01
    assert stats.kstest(end_n - start_n, stats.loguniform(60, 600).cdf).pvalue > 0.01


@pytest.mark.parametrize("share", [0, 1])
def test_scheduled_gaps_keep_their_period(tmp_path, share):
    drawn = coverages(with_keys(tmp_path, f"scheduled_gaps = 2 h every 20 h\nmerger_in_gap = {share}"), 100)
    for data, _ in drawn:
        start_n, end_n = np.subtract(data.gaps, data.start_time).T
        assert np.diff(start_n) == pytest.approx(72000) and end_n - start_n == pytest.approx(7200)
        assert end_n[0] <= 72000 and start_n[-1] >= 3 * DAY - 72000
    phases = [(data.gaps[0][1] - data.start_time) / 72000 for data, _ in drawn]
    assert share or stats.kstest(phases, "uniform").pvalue > 0.01


@settings(max_examples=15)
@given(share=st.floats(0, 1), n=st.integers(1, 60))
def test_the_given_share_of_windows_lies_about_a_gap(tmp_path_factory, share, n):
    keys = f"random_gaps = 30 s to 20 min every 1000 yr\nmerger_in_gap = {share}"
    gapped = [item for item in coverages(with_keys(tmp_path_factory.mktemp("share"), keys), n) if item[0].gaps]
    assert abs(len(gapped) - share * n) <= 0.5 + 1e-9
    for data, (earliest, latest) in gapped:
        [(first, last)] = data.gaps
        assert (earliest + 15 * SCALES[0], latest - 30 * SCALES[0]) == pytest.approx((first, last), abs=0.11, rel=0)


@pytest.mark.parametrize("keys", ["time_left = 1 h, 1 d", "random_gaps = 5 min every 1 d\nmerger_in_gap = 1"])
def test_the_prior_is_that_of_the_draw_and_the_data_betray_nothing_more(tmp_path, monkeypatch, keys):
    config, priors, draw = with_keys(tmp_path, keys), [], Prior.draw
    monkeypatch.setattr("mpirift.campaign.injection._best_snr", lambda _: 100.0)
    monkeypatch.setattr(Prior, "draw", lambda prior, rng: priors.append(prior) or draw(prior, rng))
    drawn = draw_injection(config, choose_model(config), 3)
    (tmp_path / "one.ini").write_text(drawn.to_ini())
    posed = dispatch.prepare(read_config(tmp_path / "one.ini"))[1].prior
    assert np.array(list(posed.bounds.values())) == pytest.approx(np.array(list(priors[-1].bounds.values())), rel=1e-14)
    monkeypatch.setattr(Prior, "draw", lambda prior, rng: draw(prior, rng) and draw(prior, rng))
    other = draw_injection(config, choose_model(config), 3)
    times = [item.injections["injection"].parameters["lisa_time"] for item in (drawn, other)]
    assert times[0] != times[1] and other.data == drawn.data
    assert other.start.parameters["lisa_time"] == drawn.start.parameters["lisa_time"]


@pytest.mark.parametrize(
    "keys, message",
    [
        ("time_left = 1, 7 d", "ambiguous: give 1 a unit"),
        ("time_left = 1 d, 1 h", "shortest, longest"),
        ("time_left = 7", "is a unit missing"),
        ("time_left = 2 d", r"\[data\] duration: must be at least twice"),
        ("random_gaps = 5 min", "LENGTH every PERIOD"),
        ("random_gaps = 2 h every 1 h", "less than the period"),
        ("random_gaps = 1 s every 2 s", "at most 100000"),
        ("merger_in_gap = 0.3", "needs random_gaps or scheduled_gaps"),
        ("merger_in_gap = 0.3\ntime_left = 1 h", "does not go with time_left"),
    ],
)
def test_settings_that_cannot_be_used(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        dispatch.run(with_keys(tmp_path, keys), SerialPool())


def observed_gaps(folder, table, setting="my gaps.csv"):
    (folder / "my gaps.csv").write_bytes(table.encode())
    (folder / "data.ini").write_text(f"[data]\nduration = 5000\nnoise = gaussian\ngaps = {setting}\n")
    (folder / "copy.ini").write_text(read_config(folder / "data.ini").to_ini())
    config = read_config(folder / "copy.ini")
    return load_observation(config, choose_model(config)).series.gaps


@pytest.mark.parametrize(
    "table",
    [
        "100 200\n1000 1502.5\n",
        "start,end\n1000,1502.5\n100,200\n",
        "\ufeffGaps of a day\r\n\r\nStop;Start time (s);Cause\r\n200;100;antenna\r\n;;\r\n1502,5;1000;glitch\r\n",
        "start\tend\tcause\n100\t200\tantenna 2 turned\n1000\t1502.5\tglitch\n",
        "# t_start duration\n100 100\n1000 502.5\n",
    ],
)
def test_a_table_gives_gaps(tmp_path, table):
    assert observed_gaps(tmp_path, table) == ((20, 40), (200, 301))
    assert observed_gaps(tmp_path, table, "1 h to 3700, my gaps.csv") == ((20, 40), (200, 301), (720, 740))


@pytest.mark.parametrize(
    "table, message",
    [
        ("100 100\n1000 502.5\n", "row 0: a gap needs a start and a later end"),
        ("start,end\n100,200\n300,\n", "row 1: a gap needs"),
        ("start time (d),end time (d)\n1,2\n", "start time is in d"),
        ("first_day,last_day\n1,2\n", "its header names first_day, last_day; it needs"),
        ("start,end\nn/a,200\n300,400\n", "line 2: 'n/a' is not a number"),
        ("start,end,cause\n100,200,a &amp; b\n300,400,c\n", "line 2: "),
        ("1 2 3\n", "3 columns and no header"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, table, message):
    with pytest.raises(InputError, match=rf"\[data\] gaps: .*my gaps.csv.*{message}"):
        observed_gaps(tmp_path, table)


def test_a_changed_table_of_gaps_refuses_the_campaign(tmp_path, monkeypatch):
    monkeypatch.setattr("mpirift.pipeline.campaign.solve", None)
    (tmp_path / "gaps.txt").write_text("1e9 2e9\n")
    config = campaign(tmp_path, "duration = 3 d", "duration = 3 d\ngaps = gaps.txt")
    assert not dispatch.run(config, SerialPool())
    (tmp_path / "gaps.txt").write_text("1e9 3e9\n")
    with pytest.raises(InputError, match="content of the gaps"):
        dispatch.run(config, SerialPool())
