"""The cells that the F-statistic's amplitudes rule out, against sources made with LAL's harmonics."""

import numpy as np
from brute_force import Toy
from hypothesis import given, settings
from hypothesis import strategies as st

from mpirift.likelihood.marginalisation.cells import (
    best_amplitudes,
    inclination_mismatch,
    pattern_signs,
    phase_mismatches,
)
from mpirift.likelihood.marginalisation.f_statistic import TimedOverlaps, find_arrival
from mpirift.numerics.jit import kernel
from mpirift.parameters.binary import Binary
from mpirift.waveforms.harmonics import helicity_patterns


@kernel
def compiled_mismatches(arrival, azimuthal_m, sign_k, phase):
    amplitudes = best_amplitudes(arrival)
    by_band = np.empty(6)
    for band in range(6):
        by_band[band] = inclination_mismatch(amplitudes, band * np.pi / 6, (band + 1) * np.pi / 6)
    return by_band, phase_mismatches(amplitudes, azimuthal_m, sign_k, phase, 12)


def mismatches(toy):
    """In six bands of iota, and in twelve sectors, of which the first holds the source near its edge."""
    overlaps, modes = toy.overlaps(), toy.model.modes
    azimuthal_m = np.array([m for _, m in modes])
    sign_k = pattern_signs(helicity_patterns(modes))
    phase = toy.truth[1] + 0.25
    timed = TimedOverlaps(*overlaps[:2], toy.f, azimuthal_m, 0.0, np.zeros((20, 0, 20)), 0.0)
    return compiled_mismatches(find_arrival(timed, (-1e3, 1e3), toy.bandwidth, -np.inf), azimuthal_m, sign_k, phase)


@settings(max_examples=100)
@given(st.floats(1.5, 3.5), st.floats(0, 3.14), st.floats(6.3, 7.4), st.floats(0.1, 1), st.integers(0, 2**31))
def test_the_source_is_within_the_noise_of_its_own_cell(log_snr, iota, log_mass, mass_ratio, seed):
    binary = Binary(10**log_mass, mass_ratio * 10**log_mass, 0.3, 0)
    by_band, by_sector = mismatches(Toy("IMRPhenomXHM", 10**log_snr, iota, seed, binary=binary))
    assert max(by_band[int(6 * iota / np.pi)], by_sector[0]) < 4


@given(st.sampled_from([0.8, 1.3, 1.85, 2.35]), st.integers(0, 2**31))
def test_a_loud_source_rules_out_all_but_its_neighbourhood(iota, seed):
    by_band, by_sector = mismatches(Toy("IMRPhenomXHM", 3000, iota, seed, binary=Binary(6e6, 1e6, 0.3, 0)))
    assert np.count_nonzero(by_band < 5) <= 2
    assert by_sector[1:-1].min() > 5
