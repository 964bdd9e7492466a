"""Areas, volumes and distances from samples, against distributions whose regions are known in closed form."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.spatial.transform import Rotation

from mpirift.sky.localisation import Localisation
from mpirift.sky.radial_profile import RadialProfile
from mpirift.sky.sphere import angles, direction, from_plane, spiral, to_plane

N = 12000


def about_pole(radius_n, rng):
    return direction(rng.uniform(0, 2 * np.pi, radius_n.size), np.pi / 2 - radius_n)


def spot(rng):
    """One by ten arcseconds."""
    return direction(*rng.normal(0, [[5e-6], [5e-5]], (2, N))), np.pi * 5e-6 * 5e-5 * stats.chi2(2).ppf(0.9)


def cusp(rng):
    """The density falls as r^(-3/2), out to two arcminutes."""
    return about_pole(6e-4 * rng.random(N) ** 2, rng), np.pi * (0.81 * 6e-4) ** 2


def ring(rng):
    return about_pole(rng.normal(1.0, 0.004, N), rng), 2 * np.pi * np.sin(1.0) * 0.004 * 2 * stats.norm.ppf(0.95)


def eight_modes(rng):
    longitude_n, latitude_n = rng.integers(4, size=N) * np.pi / 2, rng.choice([-0.6, 0.6], N)
    longitude_n += rng.normal(0, 0.01 / np.cos(0.6), N)
    return direction(longitude_n, rng.normal(latitude_n, 0.01)), 8 * np.pi * 1e-4 * stats.chi2(2).ppf(0.9)


def most_of_the_sky(rng):
    """The density is proportional to 1 + cos(radius)."""
    return about_pole(np.arccos(2 * np.sqrt(rng.random(N)) - 1), rng), 4 * np.pi * (1 - np.sqrt(0.1))


def localise(direction_nx, distance_n=None):
    return Localisation.of(*angles(direction_nx), np.ones(len(direction_nx)) if distance_n is None else distance_n)


@pytest.mark.parametrize("shape", [spot, cusp, ring, eight_modes, most_of_the_sky])
@settings(max_examples=3)
@given(st.integers(0, 1000))
def test_area_is_the_closed_form_and_holds_fresh_samples(shape, seed):
    rng = np.random.default_rng(seed)
    turn = Rotation.random(random_state=seed) if seed else Rotation.identity()  # on the pole and the seam
    (fitted_nx, area), fresh_nx = shape(rng), shape(rng)[0]
    sky = localise(turn.apply(fitted_nx)).sky
    assert sky.area(0.9) == pytest.approx(area, rel=0.1)
    assert np.mean(sky.searched_probability(turn.apply(fresh_nx)) < 0.9) == pytest.approx(0.9, abs=0.03)


def test_density_integrates_to_one():
    share_n, azimuth_n = spiral(20000)
    sky = localise(most_of_the_sky(np.random.default_rng(1))[0][:300]).sky
    assert 4 * np.pi * sky(direction(azimuth_n, np.arcsin(2 * share_n - 1))).mean() == pytest.approx(1, abs=2e-3)


def test_repeated_samples_count_by_their_number():
    rng = np.random.default_rng(2)
    wide_n = rng.normal(0, 0.015, (2, N))
    weight_n = np.exp(-0.5 * (wide_n**2).sum(axis=0) * (0.01**-2 - 0.015**-2))
    sky = localise(direction(*wide_n[:, rng.choice(N, N, p=weight_n / weight_n.sum())])).sky
    assert sky.area(0.9) == pytest.approx(np.pi * 1e-4 * stats.chi2(2).ppf(0.9), rel=0.1)


@pytest.mark.parametrize("correlation", [0.0, 0.98])
def test_volume_is_that_of_a_gaussian_ellipsoid(correlation):
    x_n, y_n, z_n = np.random.default_rng(3).normal(size=(3, N))
    rest = np.sqrt(1 - correlation**2)
    found = localise(direction(0.002 * x_n, 0.005 * y_n), 1e4 + 100 * (correlation * x_n + rest * z_n))
    expected = 4 / 3 * np.pi * stats.chi2(3).ppf(0.9) ** 1.5 * 20 * 50 * 100 * rest
    assert found.volume(0.9, lambda distance: 4 * np.pi * distance**2) == pytest.approx(expected, rel=0.1)
    (mean,), (deviation,) = found.distance_moments(direction([0.002], [0.0]))
    assert (mean - 1e4, deviation) == pytest.approx((100 * correlation, 100 * rest), abs=12 * rest)


@given(st.floats(1, 1e6), st.floats(-4, np.log10(0.5)))
def test_radial_profile_has_the_moments_that_it_was_given(mean, log_width):
    deviation = mean * 10**log_width
    distance_n = np.linspace(max(mean - 12 * deviation, 1e-9), mean + 12 * deviation, 2001)
    density_n = np.exp(RadialProfile.with_moments(np.array([mean]), np.array([deviation])).ln_density(distance_n))
    offset_n = (distance_n - mean) / deviation
    moments = [integrate.simpson(density_n * offset_n**power, x=distance_n) for power in range(3)]
    assert moments == pytest.approx([1, 0, 1], abs=2e-3)


@given(st.floats(0, 6.28), st.floats(-1.57, 1.57), st.floats(-1.3, 1.3), st.floats(-1.3, 1.3))
def test_offset_in_the_plane_is_the_chord(longitude, latitude, east, north):
    centre_x = direction(longitude, latitude)
    there_nx = from_plane(centre_x, np.array([[east, north]]))
    assert np.linalg.norm(there_nx - centre_x) == pytest.approx(np.hypot(east, north), abs=1e-12)
    assert to_plane(centre_x, there_nx)[0] == pytest.approx([east, north], abs=1e-12)
