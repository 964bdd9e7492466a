"""Posterior samples' ln L against the likelihood written out, with a taper, a transform and a sum of its own.

Only the signal's time series, the PSD and the spacing of the bins come from mpirift. The taper and the notches are
written afresh to the method's prescription, since others would define another likelihood.
Axes: c channel, t time, f frequency, n sample.
"""

import h5py
import numpy as np
import pytest
from analysis_cases import configure

import mpirift
from mpirift.cli import main

ARM_SECONDS = 2.5e9 / 299792458


def case(binary, distance, **data):
    return {"injection": binary | {"luminosity_distance": distance}, "start": binary, "data": data}


def at_a_null(total, tdi):
    light = {"mass_1": 0.7 * total, "mass_2": 0.3 * total, "spin_1z": 0.1, "spin_2z": -0.1}
    return case(light, 4000, sample_interval=5, tdi=tdi)


def breaking_off(seed, merger):
    """IMRPhenomD ends abruptly, and at an SNR of 4000 that is heard."""
    heavy = {"mass_1": 1.7e7, "mass_2": 3e6, "spin_1z": 0.0, "spin_2z": -0.3, "lisa_time": merger}
    sections = case(heavy, 1500, duration=2.6e6, noise_seed=seed)
    sections["injection"]["coalescence_time"] = None
    return sections


CASES = {
    "quadrupole": {},
    "higher modes": {"waveform": {"model": "IMRPhenomXHM"}},
    "begins before the data": case({"mass_1": 4e5, "mass_2": 2e5}, 9000, sample_interval=5),
    **{f"breaks off while loud, noise {seed}": breaking_off(seed, 1.3e6) for seed in (1, 2, 3)},
    **{f"null of TDI 1.5, {total:.2g} Msun": at_a_null(total, 1.5) for total in (2.6e5, 3e5, 3.4e5)},
    **{f"null of TDI 2, {total:.2g} Msun": at_a_null(total, 2) for total in (5.5e5, 6.5e5)},
}


def injected_data(config):
    """Return the times, and A, E and T, of the file that `mpirift inject` writes."""
    assert main(["inject", str(config.path)]) == 0
    with h5py.File(config.run.output / "data.h5") as file:
        time_t, x, y, z = (file["obs/tdi"][:, 0][name] for name in "tXYZ")
    return time_t, np.array([(z - x) / 2**0.5, (x - 2 * y + z) / 6**0.5, (x + y + z) / 3**0.5])


def taper(time_t, segment):
    """Return a window that opens as the data begin, and closes after the segment or else as the data end.

    A notch or an end of the band makes a loud template ring, so even a taper after the ringdown matters.
    """

    def ramp(edge, length):
        x = np.clip((time_t - edge) / length, 0, 1)
        return x - np.sin(2 * np.pi * x) / (2 * np.pi)

    def length_at(edge):
        clear = abs(edge - segment["epoch"])
        return min(clear / 4, 30 * clear**0.5)

    (first, last), taper_length = time_t[[0, -1]], 2 / segment["f_min"]
    closed = segment["t_last"] + taper_length
    return ramp(first, length_at(first)) * (
        ramp(closed, -taper_length) if closed < last else ramp(last, -length_at(last))
    )


def weights(f, summary, tdi, whole, segment):
    """Return 4 df / PSD over the whole band, and zero outside it and within 0.2% of a null of TDI."""
    above = whole.frequencies > segment.frequencies[-1]
    known_f, known_cf = np.r_[segment.frequencies, whole.frequencies[above]], np.c_[segment.psd, whole.psd[:, above]]
    spacing = 1 / (ARM_SECONDS * (4 if tdi == 2 else 2))
    null_f = spacing * np.maximum(np.round(f / spacing), 1)
    used_f = (summary["band"]["f_min"] <= f) & (f < summary["band"]["f_max"]) & (abs(f / null_f - 1) > 0.002)
    return 4 * f[1] * used_f / np.array([np.interp(f, known_f, psd_f) for psd_f in known_cf])


@pytest.mark.parametrize("name", CASES)
def test_samples_have_the_whittle_likelihood_of_their_time_series(tmp_path, name):
    data = {"noise": "gaussian", **CASES[name].get("data", {})}
    config = configure(tmp_path, **CASES[name] | {"data": data, "run": {"max_iterations": 1}})
    result = mpirift.analyse(config.path, quiet=True)
    whole, segment = mpirift.Likelihood(config.path), mpirift.Likelihood(result.folder)
    time_t, data_ct = injected_data(config)
    step, window_t = time_t[1] - time_t[0], taper(time_t, result.summary["stretch"])
    # Where an end of the band cuts the signal, the sum depends on where the bins fall.
    n_fft = round(1 / (step * np.diff(segment.frequencies).mean()))
    assert n_fft >= time_t.size
    weight_cf = weights(np.fft.rfftfreq(n_fft, step), result.summary, data.get("tdi"), whole, segment)
    data_cf = step * np.fft.rfft(window_t * data_ct, n_fft)

    def ln_likelihood(sample):
        signal_cf = step * np.fft.rfft(window_t * whole.time_series(sample)[1], n_fft)
        return np.sum(weight_cf * ((data_cf - signal_cf / 2) * signal_cf.conj()).real)

    samples = [result.sample(row) for row in np.linspace(0, result.posterior["mass_1"].size - 1, 10, dtype=int)]
    exact_n = np.array([ln_likelihood(sample) for sample in samples])
    error_n = [sample["log_likelihood"] for sample in samples] - exact_n
    assert np.ptp(exact_n) > 2
    # Only differences shape the posterior. A run allows each value an error of 0.05, of either sign.
    assert np.ptp(error_n) < 0.1
    # A common error shifts the evidence, and has the same allowance.
    assert abs(error_n.mean()) < 0.05
