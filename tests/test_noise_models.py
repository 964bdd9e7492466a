"""The noise models, the orbits and the cosmology, against closed forms, other codes and published figures."""

import numpy as np
import pytest
from data_cases import BLIND_CATALOGUE, WEEK, fit, injection, observe, snr

from mpirift.constants import ARM_LENGTH, ASTRONOMICAL_UNIT, SPEED_OF_LIGHT, YEAR
from mpirift.lisa.noise import NoiseModel
from mpirift.lisa.orbits import ECLIPTIC_AXES, arm_spread, equal_arm_orbits, keplerian_orbits, tabulated_orbits
from mpirift.parameters import cosmology


def test_channels_are_the_eigenvalues_of_the_michelson_covariance():
    f = np.geomspace(1e-3, 0.1, 50)
    x = 2 * np.pi * f * ARM_LENGTH
    test_mass = 9e-30 * (1 + (4e-4 / f) ** 2) * (1 + (f / 8e-3) ** 4) / (2 * np.pi * f * SPEED_OF_LIGHT) ** 2
    optical = 2.25e-22 * (1 + (2e-3 / f) ** 4) * (2 * np.pi * f / SPEED_OF_LIGHT) ** 2
    xx = 16 * np.sin(x) ** 2 * (optical + (3 + np.cos(2 * x)) * test_mass)
    xy = -4 * np.sin(x) * np.sin(2 * x) * (optical + 4 * test_mass)
    np.testing.assert_allclose(NoiseModel()(f), [xx - xy, xx - xy, xx + 2 * xy], rtol=1e-7)
    np.testing.assert_allclose(NoiseModel(tdi=2)(f), 4 * np.sin(2 * x) ** 2 * NoiseModel()(f), rtol=1e-7)


@pytest.mark.parametrize(("row", "published"), [(0, 972.3), (2, 1839.2), (4, 341.2)])
def test_sangria_sources_have_the_snr_that_ldc_publishes(tmp_path, row, published):
    merger = {0: 6712404, 2: 19324060, 4: 22801420}[row]
    observation = observe(
        tmp_path,
        f"""[data]\nstart_time = {merger - 3e6}\nduration = 3.1e6\nsample_interval = 20
        channels = A, E\n[noise]\npsd = sangria\nconfusion_years = 1
        [injection]\ncatalogue = {BLIND_CATALOGUE}\nrow = {row}""",
    )
    spectrum, _ = fit(observation, observation.truths["injection"])
    assert snr(spectrum, spectrum.strain_cf) == pytest.approx(published, rel=5e-4)


def test_a_light_source_has_one_snr_in_both_generations_across_the_nulls(tmp_path):
    light = {"mass_1": 2e5, "mass_2": 1e5, "coalescence_time": 90000}
    snrs = []
    for tdi in (1.5, 2):
        observation = observe(tmp_path, f"[data]\nduration = 1e5\nf_min = 1e-3\ntdi = {tdi}\n" + injection(**light))
        spectrum, _ = fit(observation, observation.truths["injection"])
        assert not spectrum.weight_cf[:, abs(spectrum.f - 0.5 / ARM_LENGTH).argmin()].any()
        snrs.append(snr(spectrum, spectrum.strain_cf))
    assert snrs[1] == pytest.approx(snrs[0], rel=2e-3)  # TDI 2 has two more notches


def test_keplerian_orbits_obey_newton_and_stay_near_the_equal_arm_ones():
    orbits, times = keplerian_orbits(0.3, 1.1), np.linspace(0, YEAR, 20)
    position = orbits.position_tsx[1:-1]
    pull = (
        -((2 * np.pi / YEAR) ** 2) * ASTRONOMICAL_UNIT**3 * position / np.linalg.norm(position, axis=2)[..., None] ** 3
    )
    np.testing.assert_allclose(np.diff(orbits.position_tsx, 2, axis=0) / orbits.step**2, pull, atol=1e-5 * pull.max())
    np.testing.assert_allclose(
        np.gradient(orbits.position_tsx, orbits.step, axis=0)[1:-1], orbits.velocity_tsx[1:-1], atol=1e-9
    )
    assert abs(orbits.positions(times) - equal_arm_orbits(0.3, 1.1).positions(times)).max() < 0.01 * ARM_LENGTH
    assert (arm_spread(orbits), arm_spread(equal_arm_orbits())) == (pytest.approx(0.0043, abs=3e-4), 0)


@pytest.mark.parametrize("axes", [np.eye(3), ECLIPTIC_AXES], ids=["ecliptic", "equatorial"])
def test_a_table_gives_the_same_orbits_in_either_frame(axes):
    orbits = keplerian_orbits(2.0)
    position, velocity = (table[:40:4] @ axes * SPEED_OF_LIGHT for table in (orbits.position_tsx, orbits.velocity_tsx))
    table = tabulated_orbits(0.0, 4 * orbits.step, position, velocity)
    np.testing.assert_allclose(table.positions(123456.0), orbits.positions(123456.0), atol=1e-6)
    with pytest.raises(ValueError, match="metres"):
        tabulated_orbits(0.0, 1.0, position / 1e3, velocity)


def test_t_is_a_default_channel_only_for_equal_arms(tmp_path):
    assert observe(tmp_path, WEEK + injection()).channels == ("A", "E", "T")
    assert observe(tmp_path, WEEK + "orbits = keplerian\n" + injection()).channels == ("A", "E")


def test_cosmology_is_planck_2015():
    from astropy.cosmology import Planck15

    z = np.geomspace(1e-3, 30, 20)
    distance = Planck15.luminosity_distance(z).value
    np.testing.assert_allclose(cosmology.redshift(distance), z, rtol=1e-4)
    volume, slope = (
        np.diff([function(z * 0.999).value, function(z * 1.001).value], axis=0)[0]
        for function in (Planck15.comoving_volume, Planck15.luminosity_distance)
    )
    np.testing.assert_allclose(cosmology.PLANCK15.comoving_volume_density(distance), volume / slope, rtol=1e-3)
