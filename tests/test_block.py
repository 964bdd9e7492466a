"""The block for a global fit, against a whole run on the same data."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from analysis_cases import TRUTH, configure, problem_of

import mpirift
from mpirift.lisa.noise import NoiseModel

F = np.geomspace(1e-4, 0.025, 200)
NOISE = F, NoiseModel()(F)[:2]
SETTINGS = {"data": {"sample_interval": 20, "f_max": 0.02}, "waveform": {"model": "IMRPhenomD"}}
START = {"start": {"mass_1": 3e6, "mass_2": 1e6, "lisa_time": 349800}}


def test_warm_draws_follow_the_posterior_as_the_noise_changes_and_write_nothing(tmp_path):
    sections = {"data": {"channels": "A, E", "f_max": 0.02, "f_min": 3e-4}, "run": {"effective_samples": 500}}
    result = mpirift.analyse(configure(tmp_path, **sections).path, quiet=True)
    data_ct, files = problem_of(tmp_path, **sections).observation.series.strain_ct[:2], sorted(tmp_path.rglob("*"))
    block = mpirift.Block(SETTINGS | {"data": SETTINGS["data"] | {"f_min": 3e-4}}, result)
    draws = [block.update(data_ct, (F, 1.5 * NOISE[1])) for _ in range(30)]
    assert not any(draw.is_cold for draw in draws) and sorted(tmp_path.rglob("*")) == files
    chirp_mass_n, before_n = np.array([draw.parameters["chirp_mass"] for draw in draws]), result.posterior["chirp_mass"]
    assert abs(chirp_mass_n.mean() - before_n.mean()) < 0.8 * before_n.std()
    assert chirp_mass_n.std() / before_n.std() == pytest.approx(1.5**0.5, rel=0.4)
    # Noise-free, a draw misses the signal by an SNR^2 of about one for each parameter.
    f, band = np.fft.rfftfreq(20000, 20.0)[120:8000], slice(120, 8000)
    error_ncf = np.fft.rfft(
        np.array([draw.signal - data_ct for draw in draws]) * np.hanning(40001)[:20000].clip(max=0.1) * 10
    )[..., band]
    assert np.mean(np.sum(4e-3 * abs(error_ncf) ** 2 / (1.5 * NoiseModel()(f)[:2]), axis=(1, 2))) == pytest.approx(
        10.5, abs=3
    )


def test_a_block_finds_its_source_again_when_that_has_moved(tmp_path):
    block = mpirift.Block(SETTINGS | START)
    for mass, is_cold in ((3e6, True), (3e6, False), (3.3e6, True)):
        data_ct = problem_of(tmp_path, injection=TRUTH | {"mass_1": mass}).observation.series.strain_ct[:2]
        data_ct[:, 5000:5100] = np.nan
        draw = block.update(data_ct, NOISE)
        assert draw.is_cold == is_cold and draw.parameters["mass_1"] == pytest.approx(mass, rel=0.04)
        assert draw.signal.shape == data_ct.shape


@pytest.mark.parametrize(
    ("residual", "noise", "message"),
    [
        (np.zeros((1000, 3)), NOISE, "residual: expected A, E and perhaps T as rows"),
        (np.ones((2, 1000)), NOISE, "fractional frequency"),
        (np.zeros((3, 1000)), NOISE, "noise: expected frequencies and, for A, E, T"),
        (np.zeros((2, 1000)), (F[:100], NOISE[1][:, :100]), "cover the band"),
        (np.zeros((2, 1000)), (F, -NOISE[1]), "positive definite at 0.0001 Hz"),
    ],
)
def test_bad_arrays_are_named(residual, noise, message):
    with pytest.raises(mpirift.InputError, match=message):
        mpirift.Block(SETTINGS | START).update(residual, noise)


def test_a_block_needs_a_start():
    with pytest.raises(mpirift.InputError, match=r"\[start\]: a block needs"):
        mpirift.Block(SETTINGS)


def test_the_example_of_a_gibbs_loop_finds_both_mergers_and_the_noise():
    example, rng = runpy.run_path(Path(__file__).parent.parent / "configs/gibbs.py"), np.random.default_rng(0)
    *_, last = example["gibbs"](*example["simulated"](2.0, rng), 3, rng)
    assert last == pytest.approx((1.465e6, 1.1665e6, 2.0), rel=0.03)
