"""LAL's own code for the models that need a data file, run on stand-in files.

LAL loads a file once in a process's life, so the models run in a process of their own.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import stand_in_files
from analysis_cases import TRUTH, configure
from stand_in_files import BINARIES, EARLIEST, SOURCE, source_mode
from waveform_cases import mismatch, whitened

import mpirift
from mpirift.errors import WaveformError
from mpirift.runtime import environment
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model

NAMES = "NRHybSur3dq8", "SEOBNRv4HM_ROM", "SEOBNRv5HM_ROM"


def use_files(folder):
    environment.prepare_libraries()
    os.environ["LAL_DATA_PATH"] = str(folder)


@pytest.fixture(scope="module")
def with_files(tmp_path_factory):
    """Return a function that calls another where LAL finds the files."""
    folder = tmp_path_factory.mktemp("lal_data")
    stand_in_files.write_surrogate(folder)
    stand_in_files.write_reduced_orders(folder)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), use_files, (folder,)) as process:
        yield lambda *call: process.submit(*call).result()


def generated(name, binary, reach):
    return load_model(name).modes, load_model(name).generate(binary, reach)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("point, mass_factor", [(0, 1), (1, 4), (2, 0.5)])
def test_every_mode_is_that_of_the_model_that_the_file_was_made_from(with_files, name, point, mass_factor):
    binary, reach = BINARIES[point], Reach(1e-4, 1e6)
    binary = replace(binary, mass_1=mass_factor * binary.mass_1, mass_2=mass_factor * binary.mass_2)
    (modes, ours), theirs = with_files(generated, name, binary, reach), SOURCE.generate(binary, reach)
    f = np.geomspace(1e-4, 0.25 / binary.time_scale, 1500)
    weight_mf, expected_mf = whitened(theirs, f, reach.duration), theirs.spectra(f)
    for mode, strain_f in zip(modes, ours.spectra(f), strict=True):
        own, factor = source_mode(mode)
        # The surrogate's file holds the modes of positive m, whose mirror images differ by (-1)^l.
        factor *= (-1) ** (mode[0] - own[0]) if name == "NRHybSur3dq8" else 1
        row = SOURCE.modes.index(own)
        # The files smooth IMRPhenomTHM's kinks, which moves the origin of phase by some 0.003 m rad.
        assert mismatch(weight_mf[row] * factor * expected_mf[row], weight_mf[row] * strain_f) < 5e-4, mode


def test_the_surrogate_starts_as_early_as_its_file(with_files):
    binary, f = BINARIES[0], np.geomspace(1e-5, 1e-3, 300)
    reach = Reach(f[0], 0.6 * EARLIEST * binary.time_scale)
    ours, theirs = with_files(generated, "NRHybSur3dq8", binary, reach)[1], SOURCE.generate(binary, reach)
    early_f = abs(theirs.times(f)[0] / reach.duration + 0.7) < 0.15
    np.testing.assert_allclose(ours.spectra(f[early_f])[0], theirs.spectra(f[early_f])[0], rtol=0.02)
    with pytest.raises(WaveformError, match="the waveform starts 4.* days before the merger"):
        with_files(generated, "NRHybSur3dq8", binary, Reach(f[0], 1.05 * EARLIEST * binary.time_scale))


def analysed(path):
    result = mpirift.analyse(path, quiet=True)
    return result.summary, dict(result.posterior)


@pytest.mark.parametrize("name", ["NRHybSur3dq8", "SEOBNRv5HM_ROM"])
def test_a_whole_run_finds_a_signal_of_the_model_that_the_file_was_made_from(with_files, tmp_path, name):
    truth = TRUTH | {key: value for key, value in BINARIES[0].values.items() if key in TRUTH}
    config = configure(
        tmp_path,
        run={"effective_samples": 200},
        data={"start_time": 200000, "duration": 200000},
        injection=truth | {"model": "IMRPhenomTHM", "modes": "22, 33"},
        waveform={"model": name, "modes": "22, 33"},
        start={"mass_1": 3.4e6, "mass_2": 1.12e6, "spin_1z": 0.55},
    )
    summary, posterior = with_files(analysed, config.path)
    assert summary["converged"] and summary["residual"]["residual_snr"] < 1
    for key in ("mass_1", "mass_2", "spin_1z", "spin_2z"):
        assert 0.1 < np.mean(posterior[key] < truth[key]) < 0.9, key
