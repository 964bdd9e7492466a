"""What a checkpoint stores comes back as it was, under the names of format 2.

The names are written out here because released files have them. To change one needs a new format, and a migration.
"""

from dataclasses import fields, is_dataclass, replace
from functools import reduce

import numpy as np
import pytest
from analysis_cases import problem_of

from mpirift.campaign.injection_record import InjectionRecord
from mpirift.checkpoints.schema import (
    analysis_tree,
    campaign_tree,
    kind_of,
    progress_tree,
    read_analysis,
    read_campaign,
    read_progress,
    read_search,
    search_tree,
)
from mpirift.data.glitch import Glitch
from mpirift.inference.analysis import Analysis
from mpirift.inference.global_search import SearchProgress
from mpirift.inference.seed import Seed
from mpirift.inference.surroundings import FittedSource, Surroundings
from mpirift.lisa.mixing import Mixing
from mpirift.lisa.noise import NoiseModel, TabulatedPsd
from mpirift.lisa.noise_matrix import DiagonalNoise
from mpirift.runtime.checkpoint import encode, read_checkpoint
from mpirift.runtime.pool import SerialPool
from mpirift.search.search_state import Candidate, SearchState

MIXTURE = "weights means covariances periods least_shares anchored"
ANALYSIS = {
    "": "n_waveforms n_guide_waveforms seconds bounds clusters sampler audits surrogate surroundings",
    "surroundings": "glitches neighbours own noise",
    "surrogate": "encoding reach batches n_climbing_calls "
    "n_fitted windings lengths nugget audits fallback first_direct",
    "bounds": "chirp_mass luminosity_distance lisa_time mass_ratio spin_1z spin_2z",
    "clusters/0": "best_fit ln_likelihood refinement epoch corrected segment precision best_point fiducial_point",
    "clusters/0/segment": "t_first t_last epoch f_min f_max",
    "audits/0": "error iteration refinement",
    "sampler": "first_fitted first_valid coordinates proposal grids iterations",
    "sampler/grids/0": "points seeds ln_measures outputs done",
    "sampler/iterations/0": "first_kept effective_samples jsd dominance points efficiency fit_error "
    "max_log_likelihood failed_waveforms",
    "sampler/proposal": "clusters weights scouts",
    "sampler/proposal/clusters/0": "fast transport slow defensive",
    "sampler/proposal/clusters/0/fast": MIXTURE,
    "sampler/proposal/clusters/0/slow": MIXTURE,
    "sampler/proposal/clusters/0/defensive": MIXTURE,
    "sampler/proposal/clusters/0/transport": "degree origin scales anchors offset_means offset_scales "
    "coefficients widths trends",
    "sampler/proposal/clusters/0/transport/anchors": "places periods signs",
}


def stored(folder, tree):
    """Take a tree through a file."""
    (folder / "checkpoint.h5").write_bytes(encode({}, tree))
    return read_checkpoint(folder)


def assert_names(tree, expected):
    for path, names in expected.items():
        assert set(reduce(dict.get, filter(None, path.split("/")), tree)) == set(names.split()), path


def plain(value):
    """Return every field of nested dataclasses, so that one which the schema forgets is noticed."""
    if is_dataclass(value):
        return {item.name: plain(getattr(value, item.name)) for item in fields(value)}
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return [plain(item) for item in value] if isinstance(value, list) else value


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    problem = problem_of(tmp_path_factory.mktemp("schema"), run={"max_iterations": 2})
    analysis = Analysis.begin(problem, SerialPool())
    analysis.run()
    return analysis.state


def test_analysis_comes_back_as_it_was(tmp_path, state):
    history = replace(state.history, first_fitted=1, first_valid=2)
    state = replace(
        state, history=history, recipes=[replace(state.recipe, refinement=3), state.recipe], n_guide_waveforms=7
    )
    checkpoint = stored(tmp_path, analysis_tree(state))
    assert (checkpoint.version, kind_of(checkpoint)) == (2, "analysis")
    assert plain(read_analysis(checkpoint)) == plain(state)


def test_analysis_is_stored_under_the_names_of_the_format(tmp_path, state):
    tree = stored(tmp_path, analysis_tree(state)).state["analysis"]
    assert_names(tree, ANALYSIS)
    coordinates = "spin_2z mass_difference spin_1z ln_chirp_mass lisa_longitude lisa_latitude"
    assert tree["sampler"]["coordinates"] == coordinates.split()
    outputs = (
        "ln_marginal log_likelihood luminosity_distance iota phase psi ecliptic_longitude ecliptic_latitude lisa_time"
    )
    assert set(tree["sampler"]["grids"]["0"]["outputs"].dtype.names) == set(outputs.split())


def test_surroundings_come_back_as_they_were(tmp_path, state):
    fit = FittedSource({"mass_1": 2e6}, 30.0, np.eye(2), True)
    glitches = [Glitch(5.0, 20.0, 1.0, 9.0, np.ones((n, 3)), np.full((n, 3), 1j)) for n in (0, 2)]
    f_k = np.array([1e-3, 1e-2])
    noise = DiagonalNoise(
        TabulatedPsd(NoiseModel(tdi=2.0), f_k, np.ones((3, 2)), "x"), Mixing(f_k, np.full((3, 2), 1j))
    )
    state = replace(state, surroundings=Surroundings(glitches, [fit], fit, noise))
    assert plain(read_analysis(stored(tmp_path, analysis_tree(state))).surroundings) == plain(state.surroundings)


def test_global_search_comes_back_as_it_was(tmp_path):
    seeds = [Seed(np.arange(4.0) + n, np.eye(4), 5.0, 60.0 - n, [1.0, 0.5] if n else None) for n in range(12)]
    progress = SearchProgress({"screen near the start": seeds, "screen elsewhere": []}, 7)
    checkpoint = stored(tmp_path, progress_tree(progress))
    assert kind_of(checkpoint) == "global search"
    again = read_progress(checkpoint)
    assert again.n_waveforms == 7
    assert {name: plain(stage) for name, stage in again.stages.items()} == {
        name: plain(stage) for name, stage in progress.stages.items()
    }
    names = {
        "": "stages n_waveforms surrogate surroundings",
        "stages/screen near the start/0": "point covariance lisa_time ln_likelihood sky",
    }
    assert_names(checkpoint.state["global search"], names)


def test_search_comes_back_as_it_was(tmp_path):
    candidates = [Candidate("echo", 1.0 + n, 9.0, 0.5, 2.5, {"mass_1": 1e6}, 2, True) for n in range(12)]
    state = SearchState({0: np.arange(8.0).reshape(2, 4), 3: np.zeros((0, 4))}, {3}, candidates, True, 2)
    checkpoint = stored(tmp_path, search_tree(state))
    assert kind_of(checkpoint) == "search"
    np.testing.assert_equal(plain(read_search(checkpoint)), plain(state))
    names = {
        "": "scanned triggers stale sifted n_rounds candidates",
        "candidates/0": "verdict lisa_time snr t_first t_last source n_refits settled",
    }
    assert_names(checkpoint.state["search"], names)


def test_campaign_comes_back_as_it_was(tmp_path):
    record = InjectionRecord(
        11, "why", 2.5, 3, 40.0, 900.0, 4, 5000, {"iota": 1.0}, {"iota": 0.3}, np.ones((5, 1), "f4")
    )
    checkpoint = stored(tmp_path, campaign_tree({11: record}))
    assert kind_of(checkpoint) == "campaign"
    assert {index: plain(item) for index, item in read_campaign(checkpoint).items()} == {11: plain(record)}
    names = "index failure seconds ranks snr effective_samples iterations likelihood_evaluations truth quantiles"
    assert_names(checkpoint.state["campaign"], {"11": f"{names} measures sample_quantiles"})
