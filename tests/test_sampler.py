"""The sampler on toy targets. It knows no physics, so made-up coordinates serve as well as a binary's."""

from functools import partial

import numpy as np
import pytest
from sampling_cases import ToyTarget, converge, first_history
from scipy import stats

from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.lisa import frames
from mpirift.lisa.orbits import equal_arm_orbits
from mpirift.parameters.binary import mass_and_spin_combinations
from mpirift.parameters.parameter import intrinsic_parameters
from mpirift.parameters.parameter_space import Coordinate, JointDensity, ParameterSpace, shortest_offset
from mpirift.parameters.prior import Prior
from mpirift.runtime.pool import SerialPool
from mpirift.sampling.sampler import Sampler
from mpirift.sampling.weights import resample

#: Nine coordinates, each with a uniform prior. The last two are fast, and the angle's peak straddles its wrap.
COORDINATES = (
    *(Coordinate(name, (-5.0, 5.0), 1.0) for name in "abcdefg"),
    Coordinate("angle", (0.0, 7.0), 1.0, periodic=True, fast=True),
    Coordinate("height", (0.0, 4.0), 1.0, fast=True),
)


def ln_uniform(coordinate, value_n):
    return np.full(value_n.shape, -np.log(np.ptp(coordinate.bounds)))


SPACE = ParameterSpace(
    COORDINATES, tuple(JointDensity((item.name,), partial(ln_uniform, item)) for item in COORDINATES)
)
CENTRE = np.array([0.5, -1.0, 0.0, 2.0, 1.0, -2.0, 0.3, 0.05, 2.0])
WIDTH = np.array([0.5, 0.3, 0.05, 0.02, 0.1, 0.01, 0.2, 0.3, 0.1])
LN_EVIDENCE = np.log(np.sqrt(2 * np.pi) * WIDTH / np.ptp(SPACE.bounds_bd, axis=0)).sum()


def standardised(point_nd):
    """Undo a bend and a shear, neither of which changes volumes."""
    offset_nd = shortest_offset(point_nd - CENTRE, SPACE.period_d)
    offsets = SPACE.columns(offset_nd)
    offsets["c"] -= 0.4 * offsets["a"] ** 2
    offsets["f"] -= 0.5 * offsets["b"] + 0.1 * offsets["height"]
    return offset_nd / WIDTH


def ridge(point_nd):
    return -(standardised(point_nd) ** 2).sum(axis=-1) / 2


def half_ridge(point_nd):
    return np.where(SPACE.columns(point_nd - CENTRE)["g"] > 0, np.nan, ridge(point_nd))


def flat(point_nd):
    return 0.0


def rough_history():
    return first_history(SPACE, CENTRE + WIDTH, np.maximum(1.5 * WIDTH, 0.2 * SPACE.mask("c", "f")))


def assert_uniform(columns, limit):
    for uniform_n in columns:
        assert stats.kstest(uniform_n, "uniform").statistic < limit


@pytest.mark.parametrize("n_fast", [1, 4])
def test_curved_ridge_gives_its_evidence_and_its_marginals(n_fast):
    samples = converge(ToyTarget(SPACE, ridge, n_fast), rough_history(), 5000)
    assert samples.effective_size >= 5000 and samples.ln_evidence_error < 0.015
    assert samples.ln_evidence == pytest.approx(LN_EVIDENCE, abs=4 * samples.ln_evidence_error)
    assert SPACE.contains(samples.point_nd).all()
    rows = resample(samples.weight_n, 20000, np.random.default_rng(0))
    assert_uniform(stats.norm.cdf(standardised(samples.point_nd[rows])).T, 0.03)


def test_target_that_fails_in_half_of_the_posterior_has_half_of_the_evidence():
    history = rough_history()
    samples = converge(ToyTarget(SPACE, half_ridge), history, 2000)
    assert history.iterations[0].failed_waveforms > 0
    assert samples.ln_evidence == pytest.approx(LN_EVIDENCE - np.log(2), abs=4 * samples.ln_evidence_error)


def test_history_of_other_coordinates_is_refused():
    target = ToyTarget(ParameterSpace(COORDINATES[::-1]), flat)
    with pytest.raises(ValueError, match="the history has the coordinates"):
        Sampler(rough_history(), SerialPool(), 1, 100).iterate(target)


@pytest.mark.parametrize("shape", ["isotropic", "uniform_latitude"])
def test_flat_likelihood_returns_the_prior_of_a_binary(shape):
    bounds = {"chirp_mass": (1.2e6, 1.8e6), "mass_ratio": (0.2, 1), "spin_1z": (-0.5, 0.9)}
    prior = Prior.of(intrinsic_parameters(), bounds, {"sky": shape})
    sky = SkyCoordinates(frames.lisa_axes(equal_arm_orbits(), 350000.0), prior)
    space = prior.space + sky.space
    history = first_history(space, space.bounds_bd.mean(axis=0), np.ptp(space.bounds_bd, axis=0) / 5)
    samples = converge(ToyTarget(space, flat), history, 5000)
    assert samples.ln_evidence == pytest.approx(0, abs=4 * samples.ln_evidence_error)
    point_nd = samples.point_nd[resample(samples.weight_n, 20000, np.random.default_rng(0))]
    posterior = prior.columns(point_nd[:, space.slow_d])
    posterior |= mass_and_spin_combinations(posterior)
    longitude, latitude = sky.ecliptic(point_nd[:, space.fast_d]).T
    ratio = np.linspace(0.2, 1, 1001)
    ratio_cdf = np.cumsum((1 + ratio) ** 0.4 / ratio**1.2)
    columns = (
        (posterior["chirp_mass"] ** 2 - 1.2e6**2) / (1.8e6**2 - 1.2e6**2),
        np.interp(posterior["mass_ratio"], ratio, ratio_cdf / ratio_cdf[-1]),
        (posterior["spin_1z"] + 0.5) / 1.4,
        (posterior["spin_2z"] + 0.99) / 1.98,
        longitude / (2 * np.pi),
        (1 + np.sin(latitude)) / 2 if shape == "isotropic" else latitude / np.pi + 0.5,
    )
    assert_uniform(columns, 0.03)
