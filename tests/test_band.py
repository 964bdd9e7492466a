"""The default band of simulated data, and the warning for one that leaves out much of the signal."""

import re

import numpy as np
import pytest

from mpirift.config import read_config
from mpirift.inputs.data import load_observation
from mpirift.inputs.problem import choose_model
from mpirift.inputs.suited_band import band_losses, with_band
from mpirift.io.result import read_summary
from mpirift.pipeline import dispatch
from mpirift.runtime.pool import SerialPool

SETTINGS = """
[run]
output = {folder}/run
effective_samples = 200
[data]
duration = {duration}
{keys}
[waveform]
model = IMRPhenomD
[injection]
mass_1 = {mass}
mass_2 = {mass}
spin_1z = 0.3
spin_2z = 0.3
redshift = 2
lisa_time = {merger}
[start]
injection = yes
"""


def case(folder, mass, duration, keys=""):
    text = SETTINGS.format(folder=folder, mass=mass, duration=duration, merger=0.6 * duration, keys=keys)
    (folder / "case.ini").write_text(text)
    config = read_config(folder / "case.ini")
    return config, choose_model(config)


def power_by_frequency(config, model):
    """Return the frequencies and the cumulative share of SNR^2 in A and E, from a transform of the samples."""
    observation = load_observation(config, model)
    grid = observation.series.grid
    fade_t = np.sin(np.pi / 2 * np.minimum(np.minimum(t := np.linspace(0, 1, grid.size), 1 - t) / 0.2, 1)) ** 4
    is_used = grid.frequencies >= observation.f_min
    f, strain_cf = grid.frequencies[is_used], np.fft.rfft(observation.series.strain_ct[:2] * fade_t)[:, is_used]
    power_f = (abs(strain_cf) ** 2 / observation.psd(f)[:2]).sum(axis=0).cumsum()
    return f, power_f / power_f[-1]


def test_a_heavy_source_gets_a_lower_band_which_is_written_out(tmp_path):
    config, model = case(tmp_path, 1e8, 4e6)
    suited = with_band(config, model)
    f, share_f = power_by_frequency(*case(tmp_path, 1e8, 4e6, "f_min = 1e-5\nsample_interval = 200"))
    assert np.interp(suited.data.f_min, f, share_f) < 2e-3 < 0.1 < np.interp(1e-4, f, share_f)
    assert suited.data.sample_interval == 60
    for original in (config, suited):
        (tmp_path / "copy.ini").write_text(original.to_ini())
        assert with_band(read_config(tmp_path / "copy.ini"), model) == suited


def test_the_last_minutes_of_a_light_source_get_a_higher_band(tmp_path):
    data = with_band(*case(tmp_path, 500, 1000)).data
    assert (data.f_max, data.sample_interval) == (1.0, 0.5)


@pytest.mark.parametrize("mass, keys", [(1e5, ""), (1e7, ""), (1e8, "f_min = 1e-4"), (1e8, "sample_interval = 5")])
def test_the_usual_band_stays_where_it_serves_or_is_given(tmp_path, mass, keys):
    config, model = case(tmp_path, mass, 4e5, keys)
    assert with_band(config, model).identity() == config.identity()
    assert "f_min = 0.0001" in with_band(config, model).to_ini()


@pytest.mark.parametrize("key, end", [("f_min", 4e-3), ("f_max", 4e-3)])
def test_the_share_that_is_left_out_is_that_of_the_samples(tmp_path, key, end):
    below = np.interp(end, *power_by_frequency(*case(tmp_path, 1e6, 4e5, "sample_interval = 10")))
    config, model = case(tmp_path, 1e6, 4e5, f"sample_interval = 10\n{key} = {end}")
    observation = load_observation(config, model)
    [(named, sentence)] = band_losses(observation, model, observation.truths["injection"])
    assert named == f"[data] {key}"
    assert int(re.search(r"(\d+)%", sentence)[1]) / 100 == pytest.approx(
        below if key == "f_min" else 1 - below, abs=0.02
    )


def test_a_result_tells_of_a_poor_band(tmp_path):
    assert dispatch.run(case(tmp_path, 1e6, 4e5, "sample_interval = 20\nf_max = 4e-3")[0], SerialPool())
    [warning] = [item for item in read_summary(tmp_path / "run")["warnings"] if item["kind"] == "band"]
    assert (warning["key"], warning["serious"]) == ("[data] f_max", False)
