"""The prior's densities, against direct draws."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.parameters.binary import Binary, chirp_mass
from mpirift.parameters.parameter import Parameter, intrinsic_parameters
from mpirift.parameters.prior import Prior

BOUNDS = {
    "chirp_mass": (5e5, 2e6),
    "mass_ratio": (0.1, 0.9),
    "spin_1z": (-0.5, 0.9),
    "spin_2z": (-0.99, 0.99),
    "luminosity_distance": (1e3, 2e5),
    "lisa_time": (0.0, 600.0),
}


def prior_with(*own, **changes):
    """Return a prior with a model's `own` parameters, and some other bounds or shapes."""
    return Prior.of(intrinsic_parameters(*own), BOUNDS | changes, changes)


PRIOR = prior_with()


def weighted_box(prior, seed):
    space = prior.space
    point_nd = np.random.default_rng(seed).uniform(*space.bounds_bd, (400000, len(space)))
    return point_nd, np.exp(space.ln_prior(point_nd)) * np.ptp(space.bounds_bd, axis=0).prod()


@pytest.mark.parametrize(
    "prior",
    [
        PRIOR,
        prior_with(spins="isotropic"),
        prior_with(chirp_mass=(1e6, 1e6)),
        prior_with(mass_ratio=(1.0, 1.0)),
        prior_with(Parameter("e", (0.0, 0.3)), spin_2z=(0.2, 0.2)),
    ],
    ids=["default", "isotropic spins", "fixed chirp mass", "fixed mass ratio", "fixed spin and an extra"],
)
def test_density_integrates_to_one(prior):
    assert weighted_box(prior, 0)[1].mean() == pytest.approx(1, abs=0.01)


def test_masses_are_uniform_in_their_components():
    mass_1, mass_2 = np.random.default_rng(1).uniform(0, [[9e6], [2.2e6]], (2, 200000))
    inside = (abs(chirp_mass(mass_1, mass_2) - 1.25e6) < 7.5e5) & (abs(mass_2 / mass_1 - 0.5) < 0.4)
    point_nd, weight_n = weighted_box(PRIOR, 2)
    for name, direct in (("mass_1", mass_1[inside]), ("mass_2", mass_2[inside])):
        assert np.average(PRIOR.columns(point_nd)[name], weights=weight_n) == pytest.approx(direct.mean(), rel=0.005)


def test_isotropic_spins_are_the_projection_of_uniform_magnitudes():
    size, cosine = np.random.default_rng(3).uniform([[0], [-1]], 1, (2, 200000))
    direct = (size * cosine)[abs(size * cosine - 0.2) < 0.7]
    point_nd, weight_n = weighted_box(prior_with(spins="isotropic"), 4)
    assert stats.wasserstein_distance(PRIOR.columns(point_nd)["spin_1z"], direct, weight_n) < 0.004


@pytest.mark.parametrize(("kind", "power"), [("uniform", 0), ("volume", 2)])
def test_distance_density_is_a_normalised_power_law(kind, power):
    distances = np.geomspace(1e3, 2e5, 2049)
    expected = (power + 1) * distances**power / (2e5 ** (power + 1) - 1e3 ** (power + 1))
    assert np.exp(prior_with(distance=kind).ln_density("luminosity_distance", distances)) == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize("kind", ["isotropic", "uniform_latitude"])
def test_sky_density_integrates_to_one(kind):
    latitude = (np.arange(1000) - 499.5) * np.pi / 1000
    space = SkyCoordinates(np.eye(3), prior_with(sky=kind)).space
    density = np.exp(space.ln_prior(np.column_stack([np.ones(1000), latitude])))
    assert density.mean() * 2 * np.pi**2 == pytest.approx(1, rel=1e-5)
    assert (np.ptp(density) < 1e-12) == (kind == "uniform_latitude")


@given(
    st.floats(1e5, 1e8),
    st.floats(0.05, 1),
    st.floats(-1, 1),
    st.floats(-1, 1),
    st.floats(0.01, 6.27),
    st.floats(0, 6.28),
)
def test_coordinates_lead_back_to_the_binary(mass_1, ratio, spin_1z, spin_2z, anomaly, seam):
    prior = prior_with(Parameter("anomaly", (0.0, 2 * np.pi), periodic=True))
    space = prior.space.centred_on(seam * prior.space.mask("anomaly"))
    back = prior.binary(prior.point(Binary(mass_1, mass_1 * ratio, spin_1z, spin_2z, {"anomaly": anomaly - 2 * np.pi})))
    assert (back.mass_1, back.mass_2, back.spin_1z, back.spin_2z, back.extra["anomaly"]) == pytest.approx(
        (mass_1, mass_1 * ratio, spin_1z, spin_2z, anomaly)
    )
    assert space.columns(space.bounds_bd)["anomaly"] == pytest.approx([seam - np.pi, seam + np.pi])


def test_summary_leads_back_to_the_prior():
    prior = prior_with(Parameter("anomaly", (0.0, 6.0), periodic=True), distance="volume", spin_2z=(0.2, 0.2))
    back = Prior.from_summary(json.loads(json.dumps(prior.to_summary())))
    assert (back.bounds, back.shapes, back.space.coordinates) == (prior.bounds, prior.shapes, prior.space.coordinates)
