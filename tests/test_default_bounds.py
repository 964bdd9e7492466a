"""A default range widens about the signal, and all that reads the run afterwards uses the wider one."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from analysis_cases import TRUTH, configure
from hypothesis import given
from hypothesis import strategies as st

import mpirift
from mpirift.config import read_config
from mpirift.inference.default_bounds import admitting, covering
from mpirift.inputs.problem import load_problem
from mpirift.parameters.parameter import BINARY_PARAMETERS, intrinsic_parameters
from mpirift.parameters.prior import Prior
from mpirift.pipeline.dispatch import run
from mpirift.report.run_view import read_run
from mpirift.runtime.pool import SerialPool
from mpirift.waveforms.registry import load_model

BOUNDS = {"chirp_mass": (1e6, 9e6), "luminosity_distance": (10.0, 1e6), "lisa_time": (1000.0, 5000.0)}
PRIOR = Prior.of(intrinsic_parameters(), BOUNDS)
INSIDE = {"chirp_mass": [2e6, 3e6], "luminosity_distance": [1e4, 5e4], "lisa_time": [2900.0, 3000.0]}


def test_ranges_with_room_to_spare_stay_exactly_as_they_are():
    assert covering(PRIOR, BOUNDS, INSIDE) == PRIOR


@pytest.mark.parametrize(
    "name, span, expected",
    [
        ("lisa_time", [4980.0, 4990.0], (1000, 5990)),
        ("lisa_time", [-700.0, -600.0], (-1700, 5000)),
        ("lisa_time", [1200.0, 4800.0], (-2400, 8400)),
        ("chirp_mass", [5e5, 6e5], (5e5 / 9**0.25, 9e6)),
        ("luminosity_distance", [9e5, 2e6], (10, 1e7)),
    ],
    ids=["near", "beyond", "fills", "in the logarithm", "as far as is accepted"],
)
def test_a_near_bound_moves_by_a_quarter_of_the_range_or_the_whole_span(name, span, expected):
    bounds = covering(PRIOR, BOUNDS, INSIDE | {name: span}).bounds
    assert bounds[name] == pytest.approx(expected)
    assert bounds == PRIOR.bounds | {name: bounds[name]}


def test_a_range_that_the_user_chose_stays():
    assert covering(PRIOR, ["chirp_mass"], INSIDE | {"lisa_time": [0.0, 9000.0]}) == PRIOR


WIDEST = load_model("IMRPhenomXHM").widest
_EVEN, _NORMAL = np.linspace(0, 1, 500), np.random.default_rng(0).standard_normal(500)
CLEAR = {"mass_ratio": 0.5 + 0.1 * _NORMAL, "spin_1z": 0.3 + 0.01 * _NORMAL, "spin_2z": 0.99 * (2 * _EVEN - 1)}
FULL_SPINS = {"spin_1z": (-1, 1), "spin_2z": (-1, 1)}


@pytest.mark.parametrize(
    "draws, expected",
    [
        ({}, {}),
        ({"mass_ratio": 0.052 + 1e-4 * _NORMAL, "spin_1z": 0.985 + 1e-4 * _NORMAL}, {}),
        ({"mass_ratio": 0.05 + 0.002 * abs(_NORMAL)}, {"mass_ratio": (0.02, 1)}),
        ({"spin_2z": -0.99 + 0.1 * abs(_NORMAL)}, FULL_SPINS),
    ],
    ids=["unmeasured spin", "near but sharp", "mass ratio", "spin"],
)
def test_a_range_of_the_model_widens_only_if_it_cuts_the_posterior_off(draws, expected):
    assert covering(PRIOR, WIDEST, CLEAR | draws, WIDEST).bounds == PRIOR.bounds | expected
    assert covering(PRIOR, (), CLEAR | draws, WIDEST) == PRIOR


@given(st.floats(1e-3, 1), st.floats(-1, 1), st.floats(-1, 1))
def test_default_prior_admits_any_start_that_the_model_does(ratio, spin_1z, spin_2z):
    values = {"mass_ratio": ratio, "spin_1z": spin_1z, "spin_2z": spin_2z}
    prior = admitting(PRIOR, values, WIDEST)
    for name, value in values.items():
        assert prior.factors[name].allows(value) and prior.bounds[name][0] >= WIDEST[name][0]
    assert (prior == PRIOR) == all(PRIOR.factors[name].allows(value) for name, value in values.items())


#: The parameter whose default range excludes the truth, and settings that make it so.
CASES = {
    "just late": ("lisa_time", {"start": {"lisa_time": 353900}}),
    "hours late": ("lisa_time", {"data": {"noise": "gaussian"}, "start": {"lisa_time": 390000}}),
    "hours early": ("lisa_time", {"start": {"lisa_time": 330000}}),
    "light": ("chirp_mass", {"start": {"mass_1": 7.5e5, "mass_2": 2.5e5}}),
    "heavy": ("chirp_mass", {"start": {"mass_1": 1.2e7, "mass_2": 4e6}}),
    "distant": ("luminosity_distance", {"injection": {"luminosity_distance": 1.1e6, "iota": 0.2}}),
}


@pytest.fixture(scope="module", params=CASES)
def widened(request, tmp_path_factory):
    name, sections = CASES[request.param]
    config = configure(tmp_path_factory.mktemp("widened"), run={"effective_samples": 300}, **sections)
    assert run(config, SerialPool())
    return name, config, mpirift.load_result(config.run.output)


def test_a_source_beyond_a_default_range_is_recovered_and_the_wider_prior_recorded(widened):
    name, config, result = widened
    truth, (low, high) = result.summary["truth"], result.summary["prior"][name]
    assert not load_problem(config)[1].prior.factors[name].allows(truth[name])
    assert low < result.posterior[name].min() < truth[name] < result.posterior[name].max() < high
    for key in BINARY_PARAMETERS:
        assert 0.005 < np.mean(result.posterior[key] < TRUTH[key]) < 0.995
    assert result.summary["warnings"] == []


def test_the_stored_run_is_read_with_the_wider_prior(widened):
    name, config, result = widened
    assert list(read_run(config.run.output).prior.bounds[name]) == result.summary["prior"][name]
    sample = result.sample(0)
    assert mpirift.Likelihood(config.run.output)(sample) == pytest.approx(sample["log_likelihood"], abs=0.05)


@pytest.mark.parametrize("widened", ["just late", "light", "distant"], indirect=True)
def test_its_own_settings_extend_it_with_the_wider_prior(widened, tmp_path):
    name, config, before = widened
    folder = shutil.copytree(config.run.output, tmp_path / "run")
    stored, wanted = read_config(folder / "config.ini"), int(before.summary["effective_samples"]) + 1
    assert stored.prior.time_window is None and not stored.prior.parameters.keys() & BOUNDS.keys()
    assert run(replace(stored, run=replace(stored.run, output=folder, effective_samples=wanted)), SerialPool())
    after = mpirift.load_result(folder).summary
    assert after["prior"] == before.summary["prior"] and after["effective_samples"] >= wanted
    assert after["iterations"][: len(before.summary["iterations"])] == before.summary["iterations"]
    # With no summary and no data, the checkpoint alone has the bounds.
    (folder / "summary.json").unlink()
    settings = folder / "config.ini"
    settings.write_text(settings.read_text().replace("[data]", "[data]\ngaps = 1000 to 2000"))
    view = read_run(folder)
    assert view.best_fit is None and list(view.prior.bounds[name]) == after["prior"][name]


@pytest.mark.parametrize(
    "name, injection, start",
    [
        ("mass_ratio", {"mass_2": 1.2e5}, {"mass_2": 1.8e5}),
        ("mass_ratio", {"mass_2": 9e4}, {"mass_2": 9.1e4}),
        ("spin_1z", {"spin_1z": 0.998, "luminosity_distance": 2e4}, {"spin_1z": 0.95}),
    ],
    ids=["ratio, from within", "ratio, from beyond", "spin"],
)
def test_a_source_beyond_the_models_usual_range_is_recovered_with_a_note(tmp_path, name, injection, start):
    sections = {"injection": injection, "start": start, "waveform": {"model": "IMRPhenomXAS"}}
    assert run(config := configure(tmp_path, run={"effective_samples": 300}, **sections), SerialPool())
    result = mpirift.load_result(config.run.output)
    assert not PRIOR.factors[name].allows(truth := result.summary["truth"][name])
    assert 0.005 < np.mean(result.posterior[name] < truth) < 0.995
    assert [warning["kind"] for warning in result.summary["warnings"]] == ["calibration"]
