"""A reweighted run against a fresh one with the same prior."""

import json

import h5py
import numpy as np
import pytest
from analysis_cases import TRUTH, configure
from command_cases import command
from report_cases import finished
from scipy import stats

import mpirift
from mpirift.lisa import frames
from mpirift.sampling.weights import jensen_shannon

RA, DEC, _ = map(float, frames.ecliptic_to_icrs(TRUTH["ecliptic_longitude"], TRUTH["ecliptic_latitude"]))
AS_BEFORE = dict.fromkeys(("mass_1", "mass_2", "spin_1z", "spin_2z", "lisa_time"))


@pytest.fixture
def old(tmp_path_factory):
    return mpirift.load_result(finished(tmp_path_factory, "healthy"))


def log_of(result):
    return (result.folder / "run.log").read_text()


def test_reweighted_run_agrees_with_a_fresh_one(old, tmp_path):
    prior = {
        "mass_1_source": "log_uniform(1e5, 1e7)",
        "redshift": "gaussian(6, 0.7)",
        "chi_eff": "gaussian(0.42, 0.01)",
        "sky": f"cone({RA}, {DEC}, 10 deg)",
        "cosmology": "Planck18",
    }
    new = mpirift.reweight(old.folder, tmp_path / "new", effective_samples=1500, quiet=True, **prior)
    assert "remain" in log_of(new) and "Iteration" in log_of(new) and "afresh" not in log_of(new)
    config = configure(tmp_path, data={"noise": "gaussian"}, prior=prior, start=AS_BEFORE | {"run": old.folder})
    fresh = mpirift.analyse(config.path, quiet=True)
    assert new.summary["converged"] and new.summary["effective_samples"] >= 1500
    error = np.hypot(new.summary["log_bayes_factor_error"], fresh.summary["log_bayes_factor_error"])
    assert new.summary["log_bayes_factor"] == pytest.approx(fresh.summary["log_bayes_factor"], abs=4 * error)
    for name, ours in new.posterior.items():
        theirs = fresh.posterior[name]
        assert jensen_shannon(ours, np.ones(ours.size), theirs, np.ones(theirs.size)) < 0.01, name


def test_a_mild_change_needs_no_new_point_and_follows_log_prior(old, tmp_path):
    nearest, furthest = old.summary["prior"]["luminosity_distance"]
    setting = f"luminosity_distance = log_uniform({nearest}, {furthest})"
    assert command("reweight", old.folder, setting, "-o", tmp_path, "--effective-samples", 300) == 0
    new = mpirift.load_result(tmp_path)
    assert "Iteration" not in log_of(new)
    assert new.summary["likelihood_evaluations"] == old.summary["likelihood_evaluations"]
    assert set(new.posterior["mass_1"]) & set(old.posterior["mass_1"])

    def ratio(result):
        return (furthest - nearest) / (result.posterior["luminosity_distance"] * np.log(furthest / nearest))

    assert new.summary["start_run"]["log_bayes_factor"] == pytest.approx(np.log(ratio(old).mean()), abs=0.03)
    _, here, there = np.intersect1d(new.posterior["mass_1"], old.posterior["mass_1"], return_indices=True)
    change_n = new.posterior["log_prior"][here] - old.posterior["log_prior"][there]
    assert change_n == pytest.approx(np.log(ratio(new)[here]), abs=1e-6)


def test_log_prior_is_the_product_of_the_default_densities(old):
    columns, bounds = old.posterior, old.summary["prior"]
    ratio_n = np.linspace(*bounds["mass_ratio"], 20001)
    density_n = (
        stats.truncpareto(-2, bounds["chirp_mass"][1] / bounds["chirp_mass"][0], scale=bounds["chirp_mass"][0]).pdf(
            columns["chirp_mass"]
        )
        * (1 + columns["mass_ratio"]) ** 0.4
        / columns["mass_ratio"] ** 1.2
        / np.trapezoid((1 + ratio_n) ** 0.4 / ratio_n**1.2, ratio_n)
        * np.sin(columns["iota"])
        / (4 * np.pi**2)
        * np.cos(columns["ecliptic_latitude"])
        / (4 * np.pi)
        / np.prod([np.ptp(bounds[name]) for name in ("spin_1z", "spin_2z", "luminosity_distance", "lisa_time")])
    )
    assert columns["log_prior"] == pytest.approx(np.log(density_n), abs=1e-5)


def test_a_host_is_sampled_afresh_and_held_in_every_file(old, tmp_path):
    host = {"ra": RA, "dec": DEC, "redshift": old.summary["truth"]["redshift"]}
    new = mpirift.reweight(old.folder, tmp_path, effective_samples=300, quiet=True, **host)
    assert "afresh" in log_of(new) and new.summary["sky_area_90"] == 0
    assert new.summary["start_run"]["log_bayes_factor"] > 5
    with h5py.File(tmp_path / "result.hdf5") as file:
        priors = json.loads(file["priors"][()])
        for name, value in host.items():
            assert set(file["posterior"][name]) == {value}
        for name in ("ecliptic_longitude", "ecliptic_latitude", "luminosity_distance"):
            assert set(file["posterior"][name]) == {priors[name]["kwargs"]["peak"]}
            assert priors[name]["kwargs"]["peak"] == pytest.approx(TRUTH[name])


def test_a_wider_prior_than_was_sampled_begins_afresh(old, tmp_path):
    north = mpirift.reweight(
        old.folder, tmp_path / "north", effective_samples=100, quiet=True, ecliptic_latitude=(0.3, 1.5)
    )
    assert north.posterior["ecliptic_latitude"].min() >= 0.3
    whole = mpirift.reweight(north.folder, tmp_path / "whole", effective_samples=500, quiet=True, sky="isotropic")
    assert "afresh" in log_of(whole)
    assert whole.summary["log_bayes_factor"] == pytest.approx(old.summary["log_bayes_factor"], abs=0.1)


def test_what_cannot_be_reweighted_is_refused(old, tmp_path):
    with pytest.raises(mpirift.InputError, match="a folder of its own"):
        mpirift.reweight(old.folder, old.folder, distance="volume")
    with pytest.raises(mpirift.InputError, match=r"\[prior\] redshfit: unknown key; did you mean redshift"):
        mpirift.reweight(old.folder, tmp_path, redshfit=1)
    assert not any(tmp_path.iterdir())
