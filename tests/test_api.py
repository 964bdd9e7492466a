"""The interface for notebooks."""

import subprocess
import sys

import numpy as np
import pytest
from analysis_cases import TRUTH, configure
from report_cases import finished

import mpirift
from mpirift.lisa.signal import arrival_time


def test_importing_the_package_loads_nothing_heavy():
    code = (
        "import sys, mpirift; assert not {'numpy', 'h5py'} & set(sys.modules); mpirift.load_result; "
        "assert not {'numba', 'lal', 'matplotlib', 'mpi4py'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_analyse_gives_the_samples_of_the_command(tmp_path, tmp_path_factory, capsys):
    folder = finished(tmp_path_factory, "cut_short")
    result = mpirift.analyse(folder / "config.ini", output=tmp_path / "again")
    np.testing.assert_equal(result.posterior, mpirift.load_result(folder).posterior)
    assert result.folder == tmp_path / "again" and "Iteration 1" in capsys.readouterr().out


def test_analyse_stops_at_the_wall_time_and_resumes(tmp_path):
    with pytest.raises(mpirift.Stopped, match="wall time"):
        mpirift.analyse(configure(tmp_path, run={"wall_time": 1}).path)
    assert (tmp_path / "run" / "checkpoint.h5").exists()
    assert mpirift.analyse(configure(tmp_path).path).summary["converged"]


def test_a_runs_likelihood_gives_its_best_fit_the_summarys_snr(tmp_path_factory):
    folder = finished(tmp_path_factory, "healthy")
    summary = mpirift.load_result(folder).summary
    assert mpirift.Likelihood(folder).snr(summary["best_fit"]) == pytest.approx(summary["snr"], rel=1e-5)


@pytest.fixture
def noise_free(tmp_path):
    return mpirift.Likelihood(configure(tmp_path).path)


def test_without_noise_ln_l_follows_the_distance_in_closed_form(noise_free):
    snr = noise_free.snr(TRUTH)
    for factor in (0.5, 1.0, 1.3):
        assert noise_free(TRUTH, luminosity_distance=TRUTH["luminosity_distance"] / factor) == pytest.approx(
            snr**2 * (factor - factor**2 / 2), rel=1e-5
        )
    f, signal_cf = noise_free.frequencies, noise_free.signal(**TRUTH)
    assert 4 * np.trapezoid(abs(signal_cf) ** 2 / noise_free.psd, f).sum() == pytest.approx(snr**2, rel=1e-3)


def test_the_time_series_is_the_transform_of_the_signal(noise_free):
    time_t, strain_ct = noise_free.time_series(TRUTH)
    bins = np.searchsorted(noise_free.frequencies, [1e-3, 3e-3])
    basis_tf = np.exp(-2j * np.pi * np.outer(time_t - noise_free.epoch, noise_free.frequencies[bins]))
    np.testing.assert_allclose(20 * strain_ct[:2] @ basis_tf, noise_free.signal(TRUTH)[:2, bins], rtol=0.01)


def test_the_time_that_is_given_as_a_keyword_counts(noise_free):
    instrument = noise_free._observation.instrument
    both = TRUTH | {"lisa_time": arrival_time(instrument, TRUTH)}
    later = noise_free(TRUTH, coalescence_time=TRUTH["coalescence_time"] + 10)
    assert later < noise_free(both) - 100
    assert noise_free(both, coalescence_time=TRUTH["coalescence_time"] + 10) == later
    assert noise_free(both, lisa_time=both["lisa_time"] + 10) == pytest.approx(later, abs=1)


@pytest.mark.parametrize(
    "given, changes, words",
    [
        (TRUTH, {"mass1": 3e6}, "mass1 is no parameter.*mass_1"),
        ({"mass_1": 3e6}, {}, "missing: mass_2"),
        (TRUTH, {"mass_2": 4e6}, "mass_1 >= mass_2"),
        (TRUTH, {"mass_2": 1e3}, "outside the model's range"),
        (TRUTH, {"iota": np.nan}, "finite"),
        (TRUTH, {"chirp_mass": 1e6}, "no parameter"),
    ],
)
def test_bad_parameters_are_named(noise_free, given, changes, words):
    with pytest.raises(mpirift.InputError, match=words):
        noise_free(given, **changes)
