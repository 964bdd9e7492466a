"""Glitches and neighbours beside a source, against runs without them and the Fisher matrix of both."""

from dataclasses import replace

import numpy as np
import pytest
from analysis_cases import TRUTH, configure, problem_of
from hypothesis import given, settings
from hypothesis import strategies as st

import mpirift
from mpirift.data.spectrum import Spectrum
from mpirift.errors import InputError
from mpirift.inference.global_search import SearchProgress
from mpirift.inputs.data import acquire
from mpirift.inputs.problem import choose_model, load_problem
from mpirift.lisa.noise import NoiseModel
from mpirift.report.command import report
from mpirift.runtime.pool import SerialPool
from mpirift.search.excess import excesses
from mpirift.search.surroundings import begin

MERGER = 349800.0
FILE = {"file": "data.npy", "duration": None, "sample_interval": None}


def pulse(time_t, when, snr, length=150.0):
    """Return one period of a square wave in X alone, which is the shape of no wavelet."""
    shape_t = np.sign(time_t - when) * (abs(time_t - when) < length)
    f = np.fft.rfftfreq(time_t.size, 20.0)
    shape_f = np.fft.rfft(shape_t) * np.sin(2 * np.pi * f * 8.34) ** 2
    strain_cf, band = np.array([[-(0.5**0.5)], [6**-0.5], [0]]) * shape_f, (f > 1e-4) & (f < 0.01)
    norm = 4 * 20.0 / time_t.size * np.sum(abs(strain_cf[:, band]) ** 2 / NoiseModel()(f[band]))
    return np.fft.irfft(strain_cf, time_t.size) * snr / np.sqrt(norm)


def from_file(folder, glitches=(), simulated=None, **sections):
    """Write simulated data with some glitches to a file, and return the settings that analyse that."""
    config = configure(folder, **(simulated or {}))
    series = acquire(config, choose_model(config)).series
    time_t = series.grid.times(slice(None))
    strain_ct = series.strain_ct + sum(pulse(time_t, *glitch) for glitch in glitches)
    np.save(folder / "data.npy", np.rec.fromarrays([time_t, *strain_ct], names="t,A,E,T"))
    config = configure(folder, data=FILE | sections.pop("data", {}), **sections)
    config = replace(config, injections={})
    config.path.write_text(config.to_ini())
    return config


def surroundings_of(config):
    config, problem = load_problem(config)
    return begin(config, problem, SerialPool(), SearchProgress(), lambda force: None).state.surroundings


def pulls(result):
    truth = {"chirp_mass": (3e12) ** 0.6 / 4e6**0.2, "mass_ratio": 1 / 3, "chi_eff": 0.425}
    return [(np.median(result.posterior[name]) - value) / result.posterior[name].std() for name, value in truth.items()]


@settings(max_examples=10)
@given(st.integers(0, 2**31), st.floats(2e4, 3.8e5), st.floats(30, 600))
def test_noise_has_no_excess_and_a_pulse_has_one_at_its_time(tmp_path_factory, seed, when, length):
    data = {"noise": "gaussian", "noise_seed": seed, "channels": "A, E"}
    observation = problem_of(
        tmp_path_factory.mktemp("noise"), data=data, injection={"luminosity_distance": 1e7}
    ).observation

    def found():
        spectrum = Spectrum.of(observation, (0, 4e5), 0.0)
        return excesses(spectrum, spectrum.strain_cf, (MERGER - 1800, MERGER + 1800))

    assert not found()
    observation.series.strain_ct[:] += pulse(observation.series.grid.times(slice(None)), when, 25, length)
    loudest = found()[0]
    assert abs(loudest.time - when) < length + loudest.duration and 8 < loudest.snr < 45


def test_a_glitch_on_the_merger_is_fitted_and_an_earlier_one_cut_out(tmp_path):
    config = from_file(tmp_path, [(MERGER - 500, 60), (MERGER - 2e5, 500)], run={"effective_samples": 300})
    result = mpirift.analyse(config.path, quiet=True)
    early, late = result.summary["glitches"]
    assert early["treatment"] == "cut" and early["t_first"] < MERGER - 2e5 < early["t_last"] < MERGER - 1.9e5
    assert late["treatment"] == "fitted" and late["time"] == pytest.approx(MERGER - 500, abs=200)
    assert result.summary["converged"] and not result.summary["neighbours"]
    assert pulls(result) == pytest.approx([0] * 3, abs=0.7)
    # The folder gives the same likelihood again, and its report lists both.
    assert mpirift.Likelihood(result.folder)(result.sample(0)) == pytest.approx(
        result.sample(0)["log_likelihood"], abs=0.1
    )
    assert "fitted" in report(result.folder)


def test_a_glitch_that_is_kept_biases_the_fit(tmp_path):
    config = from_file(
        tmp_path,
        [(MERGER - 500, 60)],
        data={"glitches": "keep"},
        search={"neighbours": "keep"},
        run={"effective_samples": 200},
    )
    result = mpirift.analyse(config.path, quiet=True)
    assert not result.summary["glitches"] and max(map(abs, pulls(result))) > 2


def test_a_faint_source_is_found_beside_a_far_louder_glitch(tmp_path):
    simulated = {"injection": {"luminosity_distance": 8e5}, "data": {"noise": "gaussian"}}
    found = surroundings_of(from_file(tmp_path, [(MERGER + 1200, 300, 400.0)], simulated))
    assert len(found.glitches) == 1 and not found.neighbours
    assert found.own.source["lisa_time"] == pytest.approx(MERGER, abs=150)


def test_modes_that_the_model_lacks_are_neither_a_glitch_nor_a_neighbour(tmp_path):
    simulated = {"injection": {"model": "IMRPhenomXHM", "luminosity_distance": 2e5}}
    found = surroundings_of(from_file(tmp_path, simulated=simulated))
    assert not found.glitches and not found.neighbours


LOUD = TRUTH | {"mass_1": 1.5e6, "mass_2": 1.2e6, "luminosity_distance": 2e4, "coalescence_time": 361000}


def test_a_louder_merger_outside_the_window_is_fitted_unless_it_is_kept(tmp_path):
    sections = {"injection.loud": LOUD, "injection": {"luminosity_distance": 4e5}}
    found = surroundings_of(configure(tmp_path, **sections))
    assert [item.source["coalescence_time"] for item in found.neighbours] == pytest.approx([361000], abs=600)
    assert found.own.source["lisa_time"] == pytest.approx(MERGER, abs=100)
    with pytest.raises(InputError, match="outside the time window"):
        surroundings_of(configure(tmp_path, search={"neighbours": "keep"}, **sections))


def test_two_mergers_ten_minutes_apart_have_the_joint_posterior_of_their_fisher_matrix(tmp_path):
    """Noise-free, the two errors' sum has an SNR^2 of one for each parameter, and the errors partly cancel."""
    second = TRUTH | {"mass_1": 2.8e6, "mass_2": 1.2e6, "iota": 0.7, "phase": 2.0, "coalescence_time": 350600}
    config = configure(tmp_path, run={"effective_samples": 1000}, **{"injection.second": second})
    result = mpirift.analyse(config.path, quiet=True)
    assert result.summary["converged"] and not any(item["serious"] for item in result.summary["warnings"])
    table = np.genfromtxt(result.folder / result.summary["neighbours"][0]["joint"], names=True)
    likelihood = mpirift.Likelihood(configure(tmp_path, search={"neighbours": "keep"}).path)
    true_cf = [likelihood.signal(source) for source in (TRUTH, second)]

    def square(signal_cf):
        return likelihood.inner(signal_cf, signal_cf)

    def orthonormal_changes(source):
        steps = {name: 1e-6 * (1e5 if name == "coalescence_time" else abs(value)) for name, value in source.items()}
        changes = [
            likelihood.signal(source, **{name: source[name] + step})
            - likelihood.signal(source, **{name: source[name] - step})
            for name, step in steps.items()
        ]
        return np.linalg.qr(np.array([(cf / np.sqrt(likelihood.psd)).ravel().view(float) for cf in changes]).T)[0]

    overlap_n = np.linalg.svdvals(orthonormal_changes(TRUTH).T @ orthonormal_changes(second))
    rows = range(0, table.size, table.size // 150)
    own = [likelihood.signal(result.sample(row)) - true_cf[0] for row in rows]
    other = [likelihood.signal(dict(zip(table.dtype.names, table[row]))) - true_cf[1] for row in rows]
    correlated = np.sum(overlap_n**2 / (1 - overlap_n**2))
    assert np.mean([square(a + b) for a, b in zip(own, other)]) == pytest.approx(21, abs=4)
    # Posteriors that are each conditional on the other's best fit would give zero.
    assert correlated > 1.5
    assert np.mean([likelihood.inner(a, b) for a, b in zip(own, other)]) == pytest.approx(-correlated, abs=0.6)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"search": {"neighbours": "kep"}}, r"\[search\] neighbours: expected fit, keep or a catalogue.*keep"),
        ({"search": {"neighbours": "keep", "sources": "all"}}, r"\[search\] neighbours: cannot be kept"),
        ({"data": {"glitches": "no"}}, r"\[data\] glitches: .*remove"),
    ],
)
def test_bad_keys_are_named(tmp_path, sections, message):
    with pytest.raises(InputError, match=message):
        configure(tmp_path, **sections)


def test_a_neighbour_that_is_kept_is_not_taken_for_a_glitch(tmp_path):
    simulated = {
        "injection.earlier": LOUD | {"mass_1": 9e6, "mass_2": 8e6, "luminosity_distance": 6e5, "coalescence_time": 1e5}
    }
    found = surroundings_of(from_file(tmp_path, simulated=simulated, search={"neighbours": "keep"}))
    assert not found.glitches and not found.neighbours
