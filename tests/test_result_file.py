"""result.hdf5 against its readers. They come with the extra [readers]; without them only the layout is tested."""

import json

import h5py
import numpy as np
import pytest
from analysis_cases import configure
from report_cases import LABEL, finished

import mpirift
from mpirift.io.bilby_result import write_result
from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.parameters.binary import Binary, component_masses
from mpirift.parameters.prior import Prior


@pytest.fixture
def run(tmp_path_factory):
    """The run as posterior.dat and summary.json give it, the file's path, and the file's columns."""
    result = mpirift.load_result(finished(tmp_path_factory, "healthy"))
    with h5py.File(path := result.folder / "result.hdf5") as file:
        return result, str(path), {name: column[()] for name, column in file["posterior"].items()}


def test_the_file_holds_the_same_result_as_the_text_files(run):
    result, path, columns = run
    assert list(columns) == list(result.posterior)
    for name, column in columns.items():
        np.testing.assert_allclose(column, result.posterior[name], rtol=1e-9)
    with h5py.File(path) as file:
        assert json.loads(file["meta_data/mpirift/summary"][()]) == result.summary


def test_bilby_returns_the_samples_unchanged(run):
    result, path, columns = run
    read = pytest.importorskip("bilby").core.result.read_in_result(path)
    np.testing.assert_equal({name: read.posterior[name].to_numpy() for name in read.posterior}, columns)
    assert (read.label, read.log_bayes_factor) == (LABEL, result.summary["log_bayes_factor"])
    assert read.injection_parameters == result.summary["truth"]


def test_pesummary_returns_the_samples_unchanged(run):
    result, path, columns = run
    read = pytest.importorskip("pesummary.io").read(path)
    np.testing.assert_equal({name: np.array(read.samples_dict[name]) for name in read.parameters}, columns)
    assert read.extra_kwargs["meta_data"]["f_low"] == result.summary["band"]["f_min"]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"distance": "volume", "spin_2z": [0.2, 0.2], "extra": {"e": [0, 0.4]}},
        {"distance": "comoving_volume", "spins": "isotropic", "sky": "uniform_latitude"},
    ],
)
def test_bilby_reads_the_priors_that_the_run_used(run, tmp_path, changes):
    bilby, (result, _, columns) = pytest.importorskip("bilby"), run
    settings = result.summary["prior"] | changes
    write_result(tmp_path / "result.hdf5", columns, result.summary | {"prior": settings})
    theirs, ours = bilby.core.result.read_in_result(str(tmp_path / "result.hdf5")).priors, Prior.from_summary(settings)
    point = {
        "chirp_mass": 1.3e6,
        "mass_ratio": 0.4,
        "spin_1z": -0.3,
        "spin_2z": 0.2,
        **dict.fromkeys(ours.extra_names, 0.1),
    }
    binary = Binary(*component_masses(1.3e6, 0.4), -0.3, 0.2, {"e": 0.1})
    # Ours is a density in ln(chirp mass) and (1 - q) / (1 + q).
    density = np.exp(ours.space.ln_prior(ours.point(binary))) / 1.3e6 * 2 / 1.4**2
    free = [name for name in point if not theirs[name].is_fixed]
    assert np.prod([theirs[name].prob(point[name]) for name in free]) == pytest.approx(density, rel=5e-3)
    distance = np.sqrt(np.prod(ours.bounds["luminosity_distance"]))
    assert theirs["luminosity_distance"].prob(distance) == pytest.approx(
        np.exp(ours.ln_density("luminosity_distance", distance)), rel=1e-3
    )
    assert theirs["ecliptic_latitude"].prob(0.7) * theirs["ecliptic_longitude"].prob(1.0) == pytest.approx(
        np.exp(SkyCoordinates(np.eye(3), ours).space.ln_prior(np.array([1.0, 0.7])))
    )


@pytest.fixture(scope="module", params=[0.3, 1 / 3])
def fixed_ratio(request, tmp_path_factory):
    """A mass ratio, and a run that holds it fixed. Component masses lose its last digits."""
    ratio = request.param
    masses = {"mass_1": 3e6, "mass_2": 3e6 * ratio}
    config = configure(
        tmp_path_factory.mktemp("fixed"),
        injection=masses,
        start=masses,
        prior={"mass_ratio": repr(ratio)},
        run={"effective_samples": 300},
    )
    return ratio, mpirift.analyse(config.path, quiet=True)


def test_every_sample_of_a_fixed_mass_ratio_equals_the_priors_value_exactly(fixed_ratio):
    ratio, result = fixed_ratio
    with h5py.File(result.folder / "result.hdf5") as file:
        prior, ratio_n = json.loads(file["priors"][()])["mass_ratio"], file["posterior/mass_ratio"][()]
    assert (prior["__name__"], prior["kwargs"]["peak"]) == ("DeltaFunction", ratio)
    assert set(ratio_n) == {ratio}


def test_bilby_finds_every_sample_of_a_fixed_mass_ratio_within_its_prior(fixed_ratio):
    read = pytest.importorskip("bilby").core.result.read_in_result(str(fixed_ratio[1].folder / "result.hdf5"))
    assert read.priors["mass_ratio"].is_fixed
    assert (read.priors["mass_ratio"].prob(read.posterior["mass_ratio"].to_numpy()) > 0).all()
