"""Posterior samples' ln L against the likelihood written out in the time domain.

Only the signal's time series, the PSD and the spacing of the bins come from mpirift.
Axes: c channel, t time, f frequency, n sample.
"""

from dataclasses import replace

import h5py
import numpy as np
import pytest
from analysis_cases import configure
from dense_covariance import dense_whitening, noise_for_holes, padded_weighting

import mpirift
from mpirift.cli import main
from mpirift.inference.prepared_likelihood import PreparedLikelihood, Recipe
from mpirift.inference.seed import Seed
from mpirift.inference.segments import segment_for
from mpirift.inputs.problem import load_problem
from mpirift.likelihood.marginal_likelihood import source_columns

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


def uncounted(f, tdi, f_min):
    """Return which frequencies lie below `f_min` or in the notch at a null of TDI, as the method describes it."""
    spacing = 1 / (ARM_SECONDS * (4 if tdi == 2 else 2))
    number = np.maximum(np.round(f / spacing), 1)
    is_double = (tdi == 2) & (number == 2)
    return (f < f_min) | (abs(f - spacing * number) < np.where(is_double, 1.074e-3, 0.002 * spacing * number))


def inverse_noise(f, tdi):
    kept = (f > 0) & ~uncounted(f, tdi, 0)
    return np.array([np.interp(f, f[kept], 1 / psd_f) for psd_f in noise_for_holes(f[kept], tdi)]) * (f > 0)


def errors(result, whole, ln_likelihood, n_samples=10):
    samples = [result.sample(row) for row in np.linspace(0, result.posterior["mass_1"].size - 1, n_samples, dtype=int)]
    exact_n = np.array([ln_likelihood(whole.time_series(sample)[1]) for sample in samples])
    assert np.ptp(exact_n) > 2
    return [sample["log_likelihood"] for sample in samples] - exact_n


@pytest.mark.parametrize("name", CASES)
def test_samples_have_the_likelihood_of_their_time_series(tmp_path, request, name):
    data = {"noise": "gaussian", **CASES[name].get("data", {})}
    config = configure(tmp_path, **CASES[name] | {"data": data, "run": {"max_iterations": 1}})
    result, (time_t, data_ct), tdi = (
        mpirift.analyse(config.path, quiet=True),
        injected_data(config),
        data.get("tdi", 1.5),
    )
    step, size = time_t[1] - time_t[0], time_t.size + 1500
    weighted = padded_weighting(2 * step * inverse_noise(np.fft.rfftfreq(size, step), tdi), size, time_t.size)
    # Where an end of the band cuts the signal, the sum depends on where the bins fall.
    n_fft = round(1 / (step * np.diff(mpirift.Likelihood(result.folder).frequencies).mean()))
    f = np.fft.rfftfreq(n_fft, step)
    left_out_f = uncounted(f, tdi, 1e-4 * name.startswith("breaks off"))
    likelihood = mpirift.Likelihood(config.path)

    # The samples begin abruptly, and that must not leak from below the band into it.
    x_t = np.clip(8 * np.linspace(0, 1, time_t.size), 0, 1)
    opening_t = x_t - np.sin(2 * np.pi * x_t) / (2 * np.pi) if name.startswith("breaks off") else 1.0

    def outside(signal_ct):
        left_out_ct = np.fft.irfft(np.fft.rfft(opening_t * signal_ct, n_fft) * left_out_f, n_fft)
        return left_out_ct[:, : time_t.size] + (1 - opening_t) * signal_ct

    data_ct = data_ct - outside(likelihood.time_series(result.summary["best_fit"])[1])

    def ln_likelihood(signal_ct):
        signal_ct = signal_ct - outside(signal_ct)
        return np.sum(weighted(signal_ct) * (data_ct - signal_ct / 2))

    error_n = errors(result, likelihood, ln_likelihood)
    # Only differences shape the posterior. A run allows each value an error of 0.05, of either sign.
    assert np.ptp(error_n) < 0.1
    if name == "null of TDI 2, 5.5e+05 Msun":
        request.applymarker(pytest.mark.xfail(reason="its common error is 0.62; see docs/holes.md", strict=True))
    # A common error shifts the evidence, and has the same allowance. But a loud part that is left out of the band rings
    # beyond the data, where the two sides end it differently: this side's own value moves by 0.06 with its pad.
    assert abs(error_n.mean()) < (0.5 if name.startswith(("breaks off", "null")) else 0.05)


HOLES = {
    "ends an hour before": {"duration": 146400},
    "ends at the merger": {"duration": 150060},
    "gap over the merger": {"gaps": "149400 to 150180"},
    "many gaps": {"gaps": ", ".join(f"{first} to {first + 300 + first % 900}" for first in range(5000, 160000, 7100))},
    "begins just before": {"start_time": 147000},
}


def cut_data(folder, model, holes):
    """Return the settings, and ln L of a signal's time series by the dense covariance."""
    binary = {"mass_1": 6e6, "mass_2": 2e6, "lisa_time": 150000}
    sections = case(binary, 15000, noise="gaussian", channels="A, E", sample_interval=50, duration=165000)
    sections["injection"]["coalescence_time"] = None
    sections["data"] |= holes
    config = configure(folder, **sections, waveform={"model": model}, run={"effective_samples": 150})
    time_t, data_ct = injected_data(config)
    rows = np.flatnonzero(np.isfinite(data_ct[0]))
    whitened = dense_whitening(rows, time_t[1] - time_t[0])
    data_ct = whitened(data_ct[:2, rows])

    def ln_likelihood(signal_ct):
        signal_ct = whitened(signal_ct[:2, rows])
        return np.sum((data_ct - signal_ct / 2) * signal_ct)

    return config, ln_likelihood


@pytest.mark.parametrize("name", HOLES)
def test_samples_in_cut_data_have_the_likelihood_of_the_dense_covariance(tmp_path, name):
    # IMRPhenomD's abrupt end rings into the hole, so that run falls back on the slow form.
    model = "IMRPhenomD" if name == "begins just before" else "IMRPhenomXHM"
    config, ln_likelihood = cut_data(tmp_path, model, HOLES[name])
    result = mpirift.analyse(config.path, quiet=True)
    assert result.summary["converged"]
    error_n = errors(result, mpirift.Likelihood(config.path), ln_likelihood)
    assert np.ptp(error_n) < 0.1
    # The band leaves out what lies below f_min, and the circle ties the ends of the data a little.
    assert abs(error_n.mean()) < 1e-3 * result.summary["max_log_likelihood"]
    assert result.summary["max_log_likelihood"] > ln_likelihood(signal_at_truth(config)) + error_n.mean() - 1


def test_a_merger_late_enough_to_be_heard_after_its_gap_has_the_likelihood_of_the_dense_covariance(tmp_path):
    """The fiducial waveform merges 150 total masses before the gap's end, and the others up to 90 later."""
    config, ln_likelihood = cut_data(tmp_path, "IMRPhenomXHM", {"gaps": "135000 to 156000"})
    problem, whole = load_problem(config)[1], mpirift.Likelihood(config.path)
    truth = dict(whole.truths["injection"])
    true_d = problem.prior.point(problem.model.binary(truth))
    segment = segment_for(problem, [Seed(true_d, np.zeros((4, 4)), 150000.0, 3500.0)])
    recipe = Recipe(segment, true_d, truth, 3500.0, true_d, 1, 150000.0, np.eye(4))
    target = PreparedLikelihood.of(problem, recipe).target
    point_nd = target.point(truth) - np.outer([0, 0.06, 0.08], target.space.mask("ln_chirp_mass"))

    def errors_of(target):
        # The circle's ln L differs from the dense one by about 3e-5 of itself, which varies with the angles drawn.
        # So each point's error is the mean of four draws.
        drawn_nd = np.tile(point_nd, (4, 1))
        value_n = target.evaluate(drawn_nd[:, None], np.arange(12)[:, None])[:, 0]
        columns = source_columns(problem.prior, drawn_nd, value_n)
        signals = (whole.time_series(dict(zip(columns, row)))[1] for row in zip(*columns.values()))
        exact_n = np.array(list(map(ln_likelihood, signals)))
        exact_n, error_n = (x_n.reshape(4, 3).mean(axis=0) for x_n in (exact_n, value_n["log_likelihood"] - exact_n))
        # The last point's ln L is -4e5, of which the two sides share six digits.
        return max(abs(error_n - error_n[0]) / (0.1 + 1e-6 * abs(exact_n)))

    assert errors_of(target) < 1 < 10 < errors_of(replace(target, spectrum=None))
    mixed_n, slow_n = (
        item.evaluate(point_nd[:, None], np.arange(3)[:, None])[:, 0]["log_likelihood"]
        for item in (target, replace(target, slow_from=-np.inf))
    )
    assert mixed_n == pytest.approx(slow_n, abs=0.01)


def signal_at_truth(config):
    likelihood = mpirift.Likelihood(config.path)
    return likelihood.time_series(likelihood.truths["injection"])[1]
