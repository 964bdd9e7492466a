"""The five-dimensional integral, against brute force and its own symmetries."""

import numpy as np
import pytest
from brute_force import DISTANCE, WIDE_DELAYS, WIDE_DISTANCES, Toy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.parameters.binary import Binary

MODELS = ("IMRPhenomD", "IMRPhenomXHM")


def mean_ln(ln_values):
    return logsumexp(ln_values) - np.log(len(ln_values))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("snr", [10, 100, 1000, 3000])
@pytest.mark.parametrize("iota", [0.0, 0.45, np.pi / 2, 2.9], ids=["face-on", "tilted", "edge-on", "face-off"])
def test_marginal_likelihood_equals_brute_force(model, snr, iota):
    toy = Toy(model, snr, iota, seed=snr + round(10 * iota))
    errors = toy.product(range(20))[:, marginal.LN_MARGINAL] - toy.ln_marginal()
    assert abs(errors).max() < 0.05


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("snr", [30, 1000])
def test_source_in_the_plane_of_the_constellation(model, snr):
    toy = Toy(model, snr, 1.2, seed=snr, lisa_latitude=0.05)
    assert toy.product(range(20))[:, marginal.LN_MARGINAL] == pytest.approx(toy.ln_marginal(), abs=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_signal_that_is_mostly_higher_modes(seed):
    toy = Toy("IMRPhenomXHM", 20, 1.5, seed, lisa_latitude=0.15, binary=Binary(3e7, 4e6, -0.8, -0.5))
    assert toy.product(range(20))[:, marginal.LN_MARGINAL] == pytest.approx(toy.ln_marginal(), abs=0.05)


@settings(max_examples=150)
@given(st.floats(1.5, 3.5), st.floats(0, np.pi), st.floats(6.3, 7.4), st.floats(0.1, 1), st.integers(0, 2**31))
def test_the_patches_that_are_ruled_out_never_hold_the_source(log_snr, iota, log_mass, mass_ratio, seed):
    toy = Toy("IMRPhenomXHM", 10**log_snr, iota, seed, binary=Binary(10**log_mass, mass_ratio * 10**log_mass, 0.3, 0))
    best, drawn = toy.product([marginal.MAXIMISE, 0])[:, marginal.LN_LIKELIHOOD]
    at_truth = toy.ln_likelihood(*toy.truth, DISTANCE, toy.delay)
    assert best > at_truth - 0.02
    assert drawn > at_truth - 15  # twice a draw's shortfall is chi-squared with five degrees of freedom


@pytest.mark.parametrize("mass_ratio", [0.1, 0.33])
def test_strong_higher_modes_do_not_mislead_the_time(mass_ratio):
    toy = Toy("IMRPhenomXHM", 3000, 1.3, seed=1, noise=0, binary=Binary(2e7, 2e7 * mass_ratio, -0.5, 0.1))
    drawn = toy.product(range(20))
    assert drawn[:, marginal.LN_LIKELIHOOD].mean() == pytest.approx(3000**2 / 2 - 2.5, abs=1.5)


@pytest.mark.parametrize("model", MODELS)
def test_arrival_between_samples_changes_nothing(model):
    delays = np.linspace(0, 5, 17)
    best = np.array(
        [Toy(model, 1000, 1.0, 3, delay=delay, noise=0).product([marginal.MAXIMISE, 0]) for delay in delays]
    )
    assert np.ptp(best[:, 1, marginal.LN_MARGINAL]) < 0.005
    assert best[:, 0, marginal.LN_LIKELIHOOD] == pytest.approx(1000**2 / 2, abs=0.005)
    assert best[:, 0, marginal.DELAY] == pytest.approx(delays, abs=0.01)


def test_arrival_far_from_the_epoch_is_found():
    best = Toy("IMRPhenomD", 100, 1.0, 3, delay=-700.0, noise=0).product(marginal.MAXIMISE)
    assert best[marginal.DELAY] == pytest.approx(-700, abs=0.1)


@settings(max_examples=25)
@given(st.sampled_from(MODELS), st.floats(1.2, 3.5), st.floats(0, np.pi), st.integers(0, 2**31))
def test_each_draw_has_the_likelihood_of_its_parameters(model, log_snr, iota, seed):
    toy = Toy(model, 10**log_snr, iota, seed)
    draw = toy.product(seed)
    parameters = draw[[marginal.IOTA, marginal.PHASE, marginal.PSI, marginal.DISTANCE, marginal.DELAY]]
    assert draw[marginal.LN_LIKELIHOOD] == pytest.approx(toy.ln_likelihood(*parameters), abs=0.02)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("snr", [15, 1000])
@pytest.mark.parametrize("column", [marginal.DISTANCE, marginal.DELAY], ids=["distance", "time"])
def test_bounds_through_the_peak_split_the_integral_as_the_draws_do(model, snr, column):
    toy = Toy(model, snr, 1.1, seed=5)
    whole = toy.product(range(1500))
    name, (low, high) = ("distances", WIDE_DISTANCES) if column == marginal.DISTANCE else ("delays", WIDE_DELAYS)
    cut, shares = np.quantile(whole[:, column], 0.3), []
    for bounds in ((low, cut), (cut, high)):
        part = toy.product(range(200), **{name: bounds})
        assert bounds[0] <= part[:, column].min() and part[:, column].max() <= bounds[1]
        ratio = np.exp(mean_ln(part[:, marginal.LN_MARGINAL]) - mean_ln(whole[:, marginal.LN_MARGINAL]))
        shares.append(ratio * np.ptp(bounds) / (high - low))
    assert sum(shares) == pytest.approx(1, abs=0.02)
    assert shares[0] == pytest.approx(0.3, abs=0.04)  # the quantile of 1500 draws scatters by 0.012


def test_distance_prior_that_excludes_the_source_leaves_it_on_the_bound():
    drawn = Toy("IMRPhenomXHM", 1000, 1.1, seed=2).product(range(20), distances=(1.5 * DISTANCE, 10 * DISTANCE))
    assert np.ptp(drawn[:, marginal.LN_MARGINAL]) < 0.3
    assert drawn[:, marginal.DISTANCE] == pytest.approx(1.5 * DISTANCE, rel=1e-3)


def test_quadrupole_draws_fill_all_four_copies_of_the_phase():
    toy = Toy("IMRPhenomD", 1000, 1.1, seed=4, noise=0)
    turns = np.round((toy.product(range(800))[:, marginal.PHASE] - toy.truth[1]) / (np.pi / 2)).astype(int) % 4
    assert stats.chisquare(np.bincount(turns, minlength=4)).pvalue > 0.001
