"""The five-dimensional integral, against brute force and its own symmetries."""

import numpy as np
import pytest
from brute_force import DISTANCE, WIDE_DELAYS, WIDE_DISTANCES, Toy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from mpirift.likelihood.marginalisation.f_statistic import TimedOverlaps, expand_in_time
from mpirift.likelihood.marginalisation.marginaliser import MAXIMISE
from mpirift.parameters.binary import Binary

MODELS = ("IMRPhenomD", "IMRPhenomXHM")


def mean_ln(ln_values):
    return logsumexp(ln_values) - np.log(len(ln_values))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("snr", [10, 100, 1000, 3000])
@pytest.mark.parametrize("iota", [0.0, 0.45, np.pi / 2, 2.9], ids=["face-on", "tilted", "edge-on", "face-off"])
def test_marginal_likelihood_equals_brute_force(model, snr, iota):
    toy = Toy(model, snr, iota, seed=snr + round(10 * iota))
    errors = toy.marginalised(range(20))["ln_marginal"] - toy.ln_marginal()
    assert abs(errors).max() < 0.05


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("snr", [30, 1000])
def test_source_in_the_plane_of_the_constellation(model, snr):
    toy = Toy(model, snr, 1.2, seed=snr, lisa_latitude=0.05)
    assert toy.marginalised(range(20))["ln_marginal"] == pytest.approx(toy.ln_marginal(), abs=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_signal_that_is_mostly_higher_modes(seed):
    toy = Toy("IMRPhenomXHM", 20, 1.5, seed, lisa_latitude=0.15, binary=Binary(3e7, 4e6, -0.8, -0.5))
    assert toy.marginalised(range(20))["ln_marginal"] == pytest.approx(toy.ln_marginal(), abs=0.05)


@settings(max_examples=150)
@given(st.floats(1.5, 3.5), st.floats(0, np.pi), st.floats(6.3, 7.4), st.floats(0.1, 1), st.integers(0, 2**31))
def test_the_cells_that_are_ruled_out_never_hold_the_source(log_snr, iota, log_mass, mass_ratio, seed):
    toy = Toy("IMRPhenomXHM", 10**log_snr, iota, seed, binary=Binary(10**log_mass, mass_ratio * 10**log_mass, 0.3, 0))
    best, drawn = toy.marginalised([MAXIMISE, 0])["log_likelihood"]
    at_truth = toy.ln_likelihood(*toy.truth, DISTANCE, toy.delay)
    assert best > at_truth - 0.02
    assert drawn > at_truth - 15  # twice a draw's shortfall is chi-squared with five degrees of freedom


@pytest.mark.parametrize("mass_ratio", [0.1, 0.33])
def test_strong_higher_modes_do_not_mislead_the_time(mass_ratio):
    toy = Toy("IMRPhenomXHM", 3000, 1.3, seed=1, noise=0, binary=Binary(2e7, 2e7 * mass_ratio, -0.5, 0.1))
    drawn = toy.marginalised(range(20))
    assert drawn["log_likelihood"].mean() == pytest.approx(3000**2 / 2 - 2.5, abs=1.5)


@pytest.mark.parametrize("model", MODELS)
def test_arrival_between_samples_changes_nothing(model):
    delays = np.linspace(0, 5, 17)
    toys = [Toy(model, 1000, 1.0, 3, delay=delay, noise=0) for delay in delays]
    best = [toy.marginalised(MAXIMISE) for toy in toys]
    assert np.ptp([toy.marginalised(0)["ln_marginal"] for toy in toys]) < 0.005
    assert [one["log_likelihood"] for one in best] == pytest.approx([1000**2 / 2] * delays.size, abs=0.005)
    assert [one["delay"] for one in best] == pytest.approx(delays, abs=0.01)


def test_arrival_far_from_the_epoch_is_found():
    best = Toy("IMRPhenomD", 100, 1.0, 3, delay=-700.0, noise=0).marginalised(MAXIMISE)
    assert best["delay"] == pytest.approx(-700, abs=0.1)


@settings(max_examples=25)
@given(st.sampled_from(MODELS), st.floats(1.2, 3.5), st.floats(0, np.pi), st.integers(0, 2**31))
def test_each_draw_has_the_likelihood_of_its_parameters(model, log_snr, iota, seed):
    toy = Toy(model, 10**log_snr, iota, seed)
    draw = toy.marginalised(seed)
    parameters = [draw[name] for name in ("iota", "phase", "psi", "luminosity_distance", "delay")]
    assert draw["log_likelihood"] == pytest.approx(toy.ln_likelihood(*parameters), abs=0.02)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("snr", [15, 1000])
@pytest.mark.parametrize("column", ["luminosity_distance", "delay"])
def test_bounds_through_the_peak_split_the_integral_as_the_draws_do(model, snr, column):
    toy = Toy(model, snr, 1.1, seed=5)
    whole = toy.marginalised(range(1500))
    name, (low, high) = ("distances", WIDE_DISTANCES) if column == "luminosity_distance" else ("delays", WIDE_DELAYS)
    cut = np.quantile(whole[column], 0.3)
    shares = []
    for bounds in ((low, cut), (cut, high)):
        part = toy.marginalised(range(200), **{name: bounds})
        assert bounds[0] <= part[column].min() and part[column].max() <= bounds[1]
        ratio = np.exp(mean_ln(part["ln_marginal"]) - mean_ln(whole["ln_marginal"]))
        shares.append(ratio * np.ptp(bounds) / (high - low))
    assert sum(shares) == pytest.approx(1, abs=0.02)
    assert shares[0] == pytest.approx(0.3, abs=0.04)  # the quantile of 1500 draws scatters by 0.012


def test_distance_prior_that_excludes_the_source_leaves_it_on_the_bound():
    drawn = Toy("IMRPhenomXHM", 1000, 1.1, seed=2).marginalised(range(20), distances=(1.5 * DISTANCE, 10 * DISTANCE))
    assert np.ptp(drawn["ln_marginal"]) < 0.3
    assert drawn["luminosity_distance"] == pytest.approx(1.5 * DISTANCE, rel=1e-3)


def test_quadrupole_draws_fill_all_four_copies_of_the_phase():
    toy = Toy("IMRPhenomD", 1000, 1.1, seed=4, noise=0)
    turns = np.round((toy.marginalised(range(800))["phase"] - toy.truth[1]) / (np.pi / 2)).astype(int) % 4
    assert stats.chisquare(np.bincount(turns, minlength=4)).pvalue > 0.001


@pytest.mark.parametrize("fill", [0.0, np.nan])
def test_overlaps_without_a_signal_give_zero_likelihood(fill):
    toy = Toy("IMRPhenomXHM", 100, 1.0, seed=0)
    toy.data_cf[:] = fill
    result = toy.marginalised([MAXIMISE, 0])
    assert (result["ln_marginal"] == -np.inf).all()
    assert result["luminosity_distance"] == pytest.approx(WIDE_DISTANCES[1])


@pytest.mark.parametrize("radius", [1.0, 30.0])
def test_series_in_time_equals_the_sum_over_frequency(radius):
    toy = Toy("IMRPhenomXHM", 100, 1.0, seed=0)
    data_kf = toy.overlaps().data_kf
    tolerance = 1e-9 * abs(data_kf.sum(axis=1)).max()
    series_kj = np.full((len(data_kf), 24), np.nan, complex)
    timed = TimedOverlaps(data_kf, np.eye(10) + 0j, toy.f, np.full(5, 2), 0.0, np.zeros((20, 0, 20)), 0.0)
    n_terms = expand_in_time(timed, 7.0, radius, tolerance, series_kj)
    exact_k = data_kf @ np.exp(2j * np.pi * toy.f * (7.0 + radius))
    assert n_terms < 24
    assert series_kj[:, :n_terms] @ radius ** np.arange(n_terms) == pytest.approx(exact_k, abs=tolerance)


@pytest.mark.parametrize("seed", range(4))
def test_a_ringdown_is_integrated_over_all_of_its_cycles(seed):
    """Without slices the integral falls short by 0.4 to 2.6. The run's warning tells of the error that is left."""
    toy = Toy("IMRPhenomXHM", 15, (1.9, 0.8)[seed % 2], seed, binary=Binary(8e7, 2e7, -0.1, 0.7))
    drawn = toy.marginalised(range(8), time_slice=700.0)
    assert mean_ln(drawn["ln_marginal"]) == pytest.approx(toy.ln_marginal_everywhere(), abs=0.25)
    parameters = [drawn[name][0] for name in ("iota", "phase", "psi", "luminosity_distance", "delay")]
    assert drawn["log_likelihood"][0] == pytest.approx(toy.ln_likelihood(*parameters), abs=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_the_highest_peak_of_a_ringdown_is_found_with_the_wrong_binary(seed):
    """The (2,2) mode's amplitudes then point far from it. A dense grid gives a lower bound on its height."""
    true, tried = (
        Toy("IMRPhenomXHM", 100, 1.5, seed, 0.1, binary=Binary(*binary))
        for binary in ((7e7, 8e6, -0.8, -0.6), (6e7, 2e7, -0.95, 0.0))
    )
    tried.data_cf, tried.weight_cf = true.data_cf, true.weight_cf
    best = tried.marginalised(MAXIMISE)
    axes = np.linspace(0.02, 3.12, 60), np.linspace(0, 2 * np.pi, 120), best["delay"] + np.linspace(-1000, 1000, 21)
    assert best["log_likelihood"] > (tried.whitened(*axes)[0] ** 2).sum(axis=2).max() / 2 - 0.1


@pytest.mark.parametrize("model", MODELS)
def test_slices_of_time_add_up_to_the_whole(model):
    toy = Toy(model, 100, 1.0, seed=2)
    sliced = toy.marginalised(range(20), time_slice=2 * toy.time_width)
    assert mean_ln(sliced["ln_marginal"]) == pytest.approx(toy.ln_marginal(), abs=0.05)
