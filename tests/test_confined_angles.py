"""The five-dimensional integral within ranges of the angles, against the whole and against a plain sum."""

import numpy as np
import pytest
from brute_force import DISTANCE, WIDE_DELAYS, WIDE_DISTANCES, Toy
from scipy.special import logsumexp

WHOLE = (0.0, np.pi), (0.0, 2 * np.pi), (0.0, np.pi)
CASES = pytest.mark.parametrize(("model", "snr"), [("IMRPhenomD", 30), ("IMRPhenomXHM", 500)])


def ln_integral(toy, ranges=(), n_seeds=100):
    return logsumexp(toy.marginalised(range(n_seeds), angle_ranges=ranges)["ln_marginal"]) - np.log(n_seeds)


@CASES
@pytest.mark.parametrize("angle", range(3), ids=["iota", "phase", "psi"])
def test_ranges_that_meet_at_the_peak_add_up_to_the_whole(model, snr, angle):
    toy = Toy(model, snr, 1.0, seed=4)
    cut = toy.truth[angle]
    edges = [0, cut, np.pi] if angle == 0 else cut + np.array([-0.5, 0, 0.5]) * WHOLE[angle][1]
    parts = [(*WHOLE[:angle], ends, *WHOLE[angle + 1 :]) for ends in zip(edges[:-1], edges[1:])]
    if angle == 2:  # Only a range of at most half the period is kept to; these two are just under it.
        parts = [(*WHOLE[:2], (low + 1e-9, high - 1e-9)) for *_, (low, high) in parts]
    assert logsumexp([ln_integral(toy, part) for part in parts]) == pytest.approx(ln_integral(toy), abs=0.03)
    drawn_n = toy.marginalised(range(20), angle_ranges=parts[1])[("iota", "phase", "psi")[angle]]
    assert ((drawn_n - cut) % WHOLE[angle][1] < edges[2] - cut).all()


@CASES
def test_slivers_give_the_integral_over_distance_and_time_alone(model, snr):
    toy, reach = Toy(model, snr, 1.0, seed=5), 1e-6
    distance_n, delay_n = DISTANCE * (1 + np.linspace(-7, 7, 41) / snr), toy.time_width * np.linspace(-5, 5, 61)
    ln_sum = logsumexp([toy.ln_likelihood(*toy.truth, distance, delay) for distance in distance_n for delay in delay_n])
    measure = np.diff(distance_n)[0] * np.diff(delay_n)[0] / (np.ptp(WIDE_DISTANCES) * np.ptp(WIDE_DELAYS))
    measure *= (2 * reach) ** 3 * np.sin(toy.truth[0]) / (4 * np.pi**2)
    slivers = tuple((angle - reach, angle + reach) for angle in toy.truth)
    assert ln_integral(toy, slivers) == pytest.approx(ln_sum + np.log(measure), abs=0.03)
