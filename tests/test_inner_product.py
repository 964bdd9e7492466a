"""The inner product of any pattern of samples, against the dense covariance of those samples."""

import numpy as np
import pytest
from dense_covariance import dense_whitening
from hypothesis import given, settings
from hypothesis import strategies as st

from mpirift.data.hole_filling import HoleFilling
from mpirift.data.inner_product import InnerProduct, inverse_psd
from mpirift.data.observation import Observation
from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import TimeGrid, TimeSeries
from mpirift.lisa.noise import NoiseModel
from mpirift.lisa.response import Instrument

STEP, SIZE = 20.0, 600
GAPS = st.lists(st.tuples(st.integers(1, SIZE - 100), st.integers(1, 90)), max_size=6)


def observation_of(strain_ct, gaps, tdi):
    series = TimeSeries(TimeGrid(0.0, STEP, strain_ct.shape[1]), strain_ct)
    series = series.with_gaps((first, first + length) for first, length in gaps)
    return Observation(series, Instrument(tdi=tdi), NoiseModel(tdi=tdi), 1e-4, 0.025, ("A", "E", "T"), {}, "")


@settings(max_examples=25)
@given(GAPS, st.sampled_from([1.5, 2.0]), st.sampled_from([0, 2]), st.floats(5e-4, 0.02), st.integers(0, 2**31))
def test_it_is_that_of_the_observed_samples_whatever_the_holes_hold(gaps, tdi, channel, frequency, seed):
    rng, observation = np.random.default_rng(seed), observation_of(np.zeros((3, SIZE)), gaps, tdi)
    product = InnerProduct(observation, 4096)
    rows = np.flatnonzero(observation.series.is_observed(STEP * np.arange(SIZE)))
    series_nt = np.sin(2 * np.pi * frequency * STEP * np.arange(4096) + rng.uniform(0, 6, (2, 1)))
    series_nt *= np.sqrt(observation.psd(np.array([frequency]))[channel])
    whitened_nt = dense_whitening(rows, STEP, tdi, channel)(series_nt[:, rows])
    weight_f = product.weights(slice(None))[channel] * STEP**2 * np.r_[np.ones(2048), 0.5]
    expected_nn = whitened_nt @ whitened_nt.T
    # What lies in the holes is a thousand times as loud as what is seen, as a hidden merger can be.
    hidden_nf = np.fft.rfft(rng.normal(size=(2, 4096)) * ~np.isin(np.arange(4096), rows))
    hidden_nf *= 1e3 * np.sqrt(expected_nn.diagonal() / (abs(hidden_nf) ** 2 @ weight_f))[:, None]

    first_f, second_f = np.fft.rfft(series_nt) + hidden_nf
    group = product.groups[channel]
    unbroken = np.sum(weight_f * abs(first_f) ** 2)
    norm = unbroken - group.unobserved(first_f[None])
    assert norm == pytest.approx(expected_nn[0, 0], rel=2e-3, abs=1e-11 * unbroken)
    group.fill(first_f[None])
    overlap = np.sum(weight_f * first_f * second_f.conj()).real
    assert overlap == pytest.approx(expected_nn[0, 1], abs=2e-3 * np.trace(expected_nn))


@pytest.mark.parametrize("tdi", [1.5, 2.0])
def test_noise_overlaps_a_cut_signal_with_the_variance_that_its_norm_gives(tdi):
    """The data are the middle of a longer series, so their ends do not meet."""
    rng, overlaps = np.random.default_rng(0), []
    f = np.fft.rfftfreq(16 * SIZE, STEP)[1:]
    deviation_cf = np.sqrt(NoiseModel(tdi=tdi)(f) * 16 * SIZE / (4 * STEP))
    for _ in range(300):
        noise_ct = np.fft.irfft(np.pad(deviation_cf * rng.normal(size=(3, f.size, 2)).dot([1, 1j]), ((0, 0), (1, 0))))
        spectrum = Spectrum.of(observation_of(noise_ct[:, :SIZE], [(560, 20)], tdi), (0.0, 3e4), STEP * SIZE)
        signal_cf = np.exp(-0.5 * ((spectrum.f - 2e-3) / 4e-4) ** 2) / np.sqrt(spectrum.weight_cf)
        overlaps.append(spectrum.inner(spectrum.strain_cf, signal_cf))
    assert spectrum.snr_squared(signal_cf) < 0.5 * spectrum.inner(signal_cf, signal_cf)
    assert np.var(overlaps) == pytest.approx(spectrum.snr_squared(signal_cf), rel=0.25)  # three standard errors


@pytest.mark.parametrize("length", [1, 37, 3000, 60000])
def test_one_hole_of_any_length_is_filled_in_one_step(length):
    observation = observation_of(np.zeros((3, 8)), [], 2.0)
    f = np.fft.rfftfreq(2**17, 2.0)
    filling = HoleFilling(4 * inverse_psd(observation, f)[0][0], 2**17, [(5, 5 + length)])
    strain_f = np.random.default_rng(length).normal(size=(f.size, 2)).dot([1, 1j]) / np.sqrt(filling.gain_f + 1)
    strain_f[0] = 0
    before = filling.excess(strain_f[None])
    strain_f -= filling.transform(before[0][0])
    assert np.vdot(*filling.excess(strain_f[None], 0.0)) < 1e-14 * np.vdot(*before)
