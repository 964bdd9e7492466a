"""The prior's densities, against direct draws."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mpirift.parameters.binary import Binary, chirp_mass
from mpirift.parameters.prior import SPIN_1, Prior

PRIOR = Prior((5e5, 2e6), (0.1, 0.9), (-0.5, 0.9), (-0.99, 0.99), (1e3, 2e5), (0.0, 600.0))


def weighted_box(prior, seed):
    point_nd = np.random.default_rng(seed).uniform(*prior.bounds_bd, (400000, prior.free_d.size))
    return point_nd, np.exp(prior.ln_intrinsic_density(point_nd)) * np.ptp(prior.bounds_bd, axis=0)[prior.free_d].prod()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"spins": "isotropic"},
        {"chirp_mass": (1e6, 1e6)},
        {"mass_ratio": (1.0, 1.0)},
        {"spin_2z": (0.2, 0.2), "extra": {"e": (0.0, 0.3)}},
    ],
    ids=str,
)
def test_density_integrates_to_one(changes):
    assert weighted_box(replace(PRIOR, **changes), 0)[1].mean() == pytest.approx(1, abs=0.01)


def test_masses_are_uniform_in_their_components():
    mass_1, mass_2 = np.random.default_rng(1).uniform(0, [[9e6], [2.2e6]], (2, 200000))
    inside = (abs(chirp_mass(mass_1, mass_2) - 1.25e6) < 7.5e5) & (abs(mass_2 / mass_1 - 0.5) < 0.4)
    point_nd, weight_n = weighted_box(PRIOR, 2)
    for name, direct in (("mass_1", mass_1[inside]), ("mass_2", mass_2[inside])):
        assert np.average(PRIOR.parameters(point_nd)[name], weights=weight_n) == pytest.approx(direct.mean(), rel=0.005)


def test_isotropic_spins_are_the_projection_of_uniform_magnitudes():
    size, cosine = np.random.default_rng(3).uniform([[0], [-1]], 1, (2, 200000))
    direct = (size * cosine)[abs(size * cosine - 0.2) < 0.7]
    point_nd, weight_n = weighted_box(replace(PRIOR, spins="isotropic"), 4)
    assert stats.wasserstein_distance(point_nd[:, SPIN_1], direct, weight_n) < 0.004


@pytest.mark.parametrize(("kind", "power"), [("uniform", 0), ("volume", 2)])
def test_distance_density_is_a_normalised_power_law(kind, power):
    distances = np.geomspace(1e3, 2e5, PRIOR.ln_distance_density.size)
    expected = (power + 1) * distances**power / (2e5 ** (power + 1) - 1e3 ** (power + 1))
    assert np.exp(replace(PRIOR, distance=kind).ln_distance_density) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", ["isotropic", "uniform_latitude"])
def test_sky_density_integrates_to_one(kind):
    latitude = (np.arange(1000) - 499.5) * np.pi / 1000
    density = np.exp(replace(PRIOR, sky=kind).ln_sky_density(latitude)) * np.cos(latitude)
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
    prior = replace(PRIOR, extra={"anomaly": (0.0, 2 * np.pi)}, periodic=("anomaly",))
    prior = prior.centred_on(np.array([0, 0, seam, 0, 0]))
    back = prior.binary(
        prior.coordinates(Binary(mass_1, mass_1 * ratio, spin_1z, spin_2z, {"anomaly": anomaly - 2 * np.pi}))
    )
    assert (back.mass_1, back.mass_2, back.spin_1z, back.spin_2z, back.extra["anomaly"]) == pytest.approx(
        (mass_1, mass_1 * ratio, spin_1z, spin_2z, anomaly)
    )
    assert prior.bounds_bd[:, 2] == pytest.approx([seam - np.pi, seam + np.pi])
