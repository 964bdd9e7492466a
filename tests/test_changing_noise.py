"""Noise that changes with time or is correlated between channels, against the noise that was simulated."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
from data_cases import SOURCE, WEEK, configure, injection, observe
from hypothesis import given, settings
from hypothesis import strategies as st

import mpirift
from mpirift.constants import DAY, SPEED_OF_LIGHT
from mpirift.data.measured_noise import in_residual
from mpirift.data.observation import Observation
from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import TimeGrid, TimeSeries
from mpirift.errors import InputError
from mpirift.lisa.noise import NoiseModel
from mpirift.lisa.noise_matrix import DiagonalNoise, UnequalArmNoise
from mpirift.lisa.orbits import equal_arm_orbits, keplerian_orbits
from mpirift.lisa.response import AET_FROM_XYZ, Instrument

TRUE = NoiseModel("sangria", 1.0)
F = np.geomspace(2e-4, 0.011, 120)


def noise_of(folder, days, more=""):
    text = f"[noise]\npsd = sangria\nconfusion_years = 1\n[data]\nduration = {days} d\nsample_interval = 40\n"
    return observe(folder, text + "noise = gaussian\nchannels = A, E\n" + more)


def measured(observation, time):
    return in_residual(observation, lambda f: time + 0 * f)


def ratio(noise):
    return (noise.psd(F) / TRUE(F))[:2]


def test_each_frequency_has_the_noise_of_its_own_time(tmp_path):
    observation = noise_of(tmp_path, 120)
    observation.series.strain_ct[:] *= 2 ** (observation.series.grid.times(slice(None)) / (120 * DAY))

    def passage(f):
        return np.interp(np.log(f), np.log([2e-4, 2e-3]), [20 * DAY, 118 * DAY])

    ratio_cf = ratio(in_residual(observation, passage)) / 4 ** (passage(F) / (120 * DAY))
    for part_cf in np.split(ratio_cf, 4, axis=1):  # The average over all times is off by factors of 0.55 to 1.7.
        assert part_cf.mean() == pytest.approx(1, abs=0.12)


def test_steady_noise_is_measured_in_all_the_data_and_stays_uncorrelated(tmp_path):
    noise = measured(noise_of(tmp_path, 40), 39 * DAY)
    assert noise.mixing is None and ratio(noise).mean() == pytest.approx(1, abs=0.03)
    assert ratio(noise)[:, F > 1e-3].std() < 0.05


def test_a_drift_changes_nothing(tmp_path):
    observation = noise_of(tmp_path, 20)
    before = ratio(measured(observation, 15 * DAY))
    x = np.linspace(-1, 1, observation.series.grid.size)
    observation.series.strain_ct[:] += 1e-17 * (x + 3) + 1e-19 * x**2
    np.testing.assert_allclose(ratio(measured(observation, 15 * DAY)), before, rtol=0.05)


def test_a_loud_line_is_resolved(tmp_path):
    observation = noise_of(tmp_path, 20)
    time_t = observation.series.grid.times(slice(None))
    observation.series.strain_ct[0] += (
        100 * np.sqrt(TRUE(np.array([2e-3]))[0] / time_t[-1]) * np.sin(4e-3 * np.pi * time_t)
    )
    f = np.array([1.93e-3, 2e-3, 2.07e-3])
    below, at, above = measured(observation, 15 * DAY).psd(f)[0] / TRUE(f)[0]
    assert at > 100 and (below, above) == pytest.approx((1, 1), abs=0.2)


def test_a_gap_every_hour_is_allowed_for(tmp_path):
    gaps = ", ".join(f"{time} to {time + 200}" for time in range(1000, 1700000, 3700))
    ratio_cf = ratio(measured(noise_of(tmp_path, 20, f"gaps = {gaps}"), 15 * DAY))
    assert [part_cf.mean() for part_cf in np.split(ratio_cf, 3, axis=1)] == pytest.approx([1] * 3, abs=0.1)


def test_in_a_day_of_data_the_estimates_own_error_is_allowed_for(tmp_path):
    """A fit weighted by w = true PSD / estimate has <w^2> / <w> times the variance that its likelihood gives."""
    weights = [
        1 / ratio(measured(noise_of(tmp_path, 1, f"noise_seed = {seed}"), DAY))[:, F < 3e-3] for seed in range(25)
    ]
    assert np.mean(np.square(weights)) / np.mean(weights) == pytest.approx(1, abs=0.05)


def test_a_correlation_of_a_and_e_is_measured(tmp_path):
    observation = noise_of(tmp_path, 20)
    a, e, _ = observation.series.strain_ct
    e[:] = 0.8 * e + 0.6 * np.roll(a, 1)
    root_fcc = measured(observation, 15 * DAY).root(F)
    cross_f = (root_fcc @ root_fcc.conj().swapaxes(1, 2))[:, 1, 0] / TRUE(F)[0]
    assert np.mean(cross_f * np.exp(2j * np.pi * F * 40)) == pytest.approx(0.6, abs=0.04)


@pytest.mark.parametrize("tdi", [1.5, 2.0])
def test_with_equal_arms_the_matrix_is_the_usual_model(tdi):
    model = NoiseModel("sangria", 1.0, tdi)
    matrix_fcc = UnequalArmNoise(model, equal_arm_orbits()).matrix(F, 1e6)
    size_fc = np.sqrt(model(F).T)
    np.testing.assert_allclose(matrix_fcc / size_fc[:, :, None] / size_fc[:, None] - np.eye(3), 0, atol=1e-4)


def second_generation_noise(size, step, position_sx, rng):
    """Return A, E and T of noise that is drawn for each test mass and each link, by the definition of X2."""
    f = np.maximum(np.fft.rfftfreq(size, step), 1e-6)

    def drawn(amplitude_f):
        return np.fft.rfft(rng.standard_normal(size)) * amplitude_f / np.sqrt(2 * step) / SPEED_OF_LIGHT

    links = [(i, j) for i in range(3) for j in range(3) if i != j]
    delay = {(i, j): np.exp(-2j * np.pi * f * np.linalg.norm(position_sx[i] - position_sx[j])) for i, j in links}
    mass = {
        link: drawn(3e-15 * np.sqrt((1 + (4e-4 / f) ** 2) * (1 + (f / 8e-3) ** 4)) / (2 * np.pi * f)) for link in links
    }
    optical_f = 15e-12 * np.sqrt(1 + (2e-3 / f) ** 4) * 2 * np.pi * f
    eta = {(i, j): drawn(optical_f) + mass[i, j] + delay[i, j] * mass[j, i] for i, j in links}

    def along(*path):
        total, lag = 0, 1
        for link in zip(path, path[1:]):
            total, lag = total + lag * eta[link], lag * delay[link]
        return total

    cycles = [(0, 1, 2), (1, 2, 0), (2, 0, 1)]
    michelsons = [along(i, k, i, j, i, j, i, k, i) - along(i, j, i, k, i, k, i, j, i) for i, j, k in cycles]
    return AET_FROM_XYZ @ np.fft.irfft(michelsons, size)


@pytest.mark.parametrize("psd", ["SciRDv1", "welch"])
def test_with_unequal_arms_and_tdi_2_the_whitened_channels_are_white_and_uncorrelated(tmp_path, psd):
    """The arms are held at their lengths in the middle of the data."""
    time_t = 5e6 + 10.0 * np.arange(50000)
    strain_ct = second_generation_noise(
        2**16, 10.0, keplerian_orbits().positions(time_t.mean()), np.random.default_rng(4)
    )
    np.save(tmp_path / "d.npy", np.rec.fromarrays([time_t, *strain_ct[:, :50000]], names="t,A,E,T"))
    text = f"[data]\nfile = d.npy\ntdi = 2\norbits = keplerian\nchannels = A, E, T\n[noise]\npsd = {psd}"
    observation = observe(tmp_path, text)
    observation = observation.with_noise(observation.local_noise(observation, lambda f: time_t.mean() + 0 * f))
    spectrum = Spectrum.of(observation, (time_t[0], time_t[-1]), time_t[0])
    share = spectrum.observed_time * (spectrum.f[1] - spectrum.f[0])
    whitened_cf = spectrum.strain_cf * np.sqrt(spectrum.weight_cf / (2 * share))
    for low in 1e-4 * 3.0 ** np.arange(6):
        band_cf = whitened_cf[:, (low < spectrum.f) & (spectrum.f < 3 * low) & (spectrum.weight_cf[0] > 0)]
        covariance_cc = band_cf @ band_cf.conj().T / band_cf.shape[1]
        assert abs(covariance_cc - np.eye(3)).max() < 0.03 + 3.5 / np.sqrt(band_cf.shape[1])
    # Unmixed, most of T's noise at low frequencies is a copy of A's and E's.
    own_c, leak_j = observation.psd(np.array([1.3e-4]))[:, 0], observation.instrument.mixing(np.array([1.3e-4]))[1:, 0]
    assert own_c[2] < abs(leak_j) ** 2 @ own_c[:2]


def correlated(f, strength):
    """Return matrices in which E holds a delayed A, and T some of both."""
    size_fc, root_fcc = np.sqrt(NoiseModel()(f).T), np.tile(np.eye(3, dtype=complex), (f.size, 1, 1))
    root_fcc[:, 1, 0] = strength * np.exp(-2j * np.pi * f * 40)
    root_fcc[:, 2, :2] = strength * np.array([0.5, -1.0])
    root_fcc *= size_fc[:, :1, None]
    return root_fcc @ root_fcc.conj().swapaxes(1, 2)


@settings(max_examples=6)
@given(st.lists(st.tuples(st.integers(1, 250), st.integers(1, 40)), max_size=3), st.floats(1e-3, 0.015))
def test_correlated_channels_with_gaps_have_the_inner_product_of_their_dense_covariance(gaps, frequency):
    step, size = 20.0, 300
    series = TimeSeries(TimeGrid(0.0, step, size), np.zeros((3, size))).with_gaps((a, a + n) for a, n in gaps)
    time_t, f_k = series.grid.times(slice(None)), np.geomspace(1e-6, 0.025, 1500)
    series.strain_ct[:] = 1e-20 * np.sin(2 * np.pi * frequency * time_t + np.arange(3)[:, None]) * np.hanning(size)
    observation = Observation(series, Instrument(), NoiseModel(), 1e-5, 0.025, ("A", "E", "T"), {}, "")
    noise = DiagonalNoise.of(1.5, f_k, correlated(f_k, 0.7), observation.channels)
    spectrum = Spectrum.of(observation.with_noise(noise), (0.0, step * size), 0.0)
    f = np.maximum(np.fft.rfftfreq(2**15, step), 1e-4)
    lagged_tcc = np.fft.irfft(correlated(f, 0.7), axis=0) / (2 * step)
    rows = np.flatnonzero(series.is_observed(time_t))
    covariance_xx = lagged_tcc[rows[:, None] - rows].transpose(2, 0, 3, 1).reshape(3 * rows.size, -1)
    trend_xx = np.kron(np.eye(3), 1e-34 * (1 + np.outer(rows, rows) / size**2))
    observed_x = series.strain_ct[:, rows].ravel()
    expected = observed_x @ np.linalg.solve(covariance_xx + trend_xx, observed_x)
    assert spectrum.inner(spectrum.strain_cf, spectrum.strain_cf) == pytest.approx(expected, rel=0.01)


def write_estimates(path, f, matrix_tfcc, times):
    with h5py.File(path, "w") as file:
        file.attrs["laser_frequency"] = 3e14
        file["noise_estimates/XYZ"] = 9e28 * AET_FROM_XYZ.T @ matrix_tfcc @ AET_FROM_XYZ
        file.create_group("noise_estimates/log_frequency_sampling").attrs.update(fmin=f[0], fmax=f[-1], size=f.size)
        file.create_group("noise_estimates/sampling").attrs.update(t0=times[0], dt=times[1] - times[0], size=len(times))


def test_mojitos_estimates_count_with_their_correlations_at_the_signals_time(tmp_path):
    f = np.geomspace(5e-5, 0.055, 600)
    scale_t = np.array([9.0, np.nan, 4.0, 4.0, 4.0, 1.0])
    write_estimates(
        tmp_path / "noise.h5", f, scale_t[:, None, None, None] * correlated(f, 0.7), 5e5 * np.arange(-2.4, 3)
    )
    text = (
        WEEK
        + "channels = A, E, T\nf_min = 4e-4\n"
        + injection()
        + "[start]\ninjection = yes\n[waveform]\nmodel = IMRPhenomD\n"
    )
    plain = mpirift.Likelihood(configure(tmp_path, text).path)
    signal_fc = plain.signal(SOURCE).T
    weighted_fc = np.linalg.solve(4 * correlated(plain.frequencies, 0.7), signal_fc[..., None])[..., 0]
    expected = np.sqrt(4 * np.diff(plain.frequencies)[0] * np.vdot(signal_fc, weighted_fc).real)
    config = configure(
        tmp_path, f"[run]\noutput = {tmp_path}/run\neffective_samples = 200\n{text}[noise]\npsd = noise.h5"
    )
    assert mpirift.Likelihood(config.path).snr(SOURCE) == pytest.approx(expected, rel=2e-3)
    summary = mpirift.analyse(config.path, quiet=True).summary
    assert summary["converged"] and summary["snr"] == pytest.approx(expected, rel=2e-3)
    assert summary["audit_max_error"] > 0 and summary["residual"]["residual_snr"] < 0.5


def test_estimates_that_are_no_covariance_are_refused(tmp_path):
    f = np.geomspace(5e-5, 0.055, 100)
    matrix_fcc = correlated(f, 0.7)
    matrix_fcc[50] *= 3 - 2 * np.eye(3)
    write_estimates(tmp_path / "noise.h5", f, np.array([matrix_fcc] * 2), [0.0, 1e6])
    with pytest.raises(InputError, match=r"\[noise\] psd: .*noise.h5: .*not positive definite at 0 s and 0.0017"):
        observe(tmp_path, WEEK + injection() + "[noise]\npsd = noise.h5")


def test_simulated_noise_follows_the_arms_where_t_is_used(tmp_path):
    observation = observe(tmp_path, WEEK + "noise = gaussian\norbits = keplerian\nchannels = A, E, T\nstart_time = 5e6")
    spectrum = Spectrum.of(replace(observation, f_max=1e-3), (5e6, 5.65e6), 5e6)
    assert np.mean(spectrum.weight_cf * abs(spectrum.strain_cf) ** 2, axis=1) == pytest.approx([1.9] * 3, rel=0.15)
