"""Numerical-relativity files, written here from models whose spectra are known."""

import pickle
from dataclasses import replace

import h5py
import lalsimulation
import numpy as np
import pytest
from analysis_cases import TRUTH
from waveform_cases import MONTH, TABLE_1, binary_of, mismatch, waveform_mismatch, write_simulation

from mpirift.data.simulate import add_signal
from mpirift.data.time_series import TimeGrid, TimeSeries
from mpirift.errors import InputError, WaveformError
from mpirift.lisa.response import Instrument
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.lal_models import MEGAPARSEC, lal_binary
from mpirift.waveforms.registry import load_model


def test_modes_are_those_that_lal_reads(tmp_path):
    path, scale = write_simulation(tmp_path / "nr.h5", TABLE_1), TABLE_1.time_scale
    model, array = load_model(str(path)), lalsimulation.SimInspiralCreateModeArray()
    for mode in model.modes:
        lalsimulation.SimInspiralModeArrayActivateMode(array, *mode)
    mass_1, mass_2, spin_1z, spin_2z = lal_binary(TABLE_1)
    _, linked = lalsimulation.SimInspiralNRWaveformGetHlms(
        scale, mass_1, mass_2, MEGAPARSEC, 0.006 / scale, -1, 0, 0, spin_1z, 0, 0, spin_2z, str(path), array
    )
    series = model.raw_series(TABLE_1, model.modes, 1.0, 1.0)
    for i, mode in enumerate(model.modes):
        theirs = lalsimulation.SphHarmTimeSeriesGetMode(linked, *mode)
        t = float(theirs.epoch) / scale + np.arange(theirs.data.length) - model.raw_series.peak
        assert mismatch(series.evaluate(t)[i], theirs.data.data) < 1e-9


@pytest.mark.parametrize(
    ("ratio", "spins", "sign"), [(1 / 3, (0.6, 0.25), 1), (1, (0.3, 0.3), -1), (0.15, (-0.5, 0.0), -1)]
)
@pytest.mark.parametrize("total_mass", [1e6, 1e8])
def test_simulation_with_its_early_inspiral_is_the_model_it_was_made_from(tmp_path, ratio, spins, sign, total_mass):
    path = write_simulation(tmp_path / "nr.H5", binary_of(4e6, ratio, *spins), sign=sign)
    model, binary = (
        pickle.loads(pickle.dumps(load_model("nr.H5", folder=path.parent))),
        binary_of(total_mass, ratio, *spins),
    )
    assert model.violation(binary) is None
    # The file ends at 150 M, and its splines smooth the model's kinks.
    assert (
        waveform_mismatch(load_model("IMRPhenomTHM").generate(binary, MONTH), model.generate(binary, MONTH), MONTH)
        < 1e-7
    )


def test_another_model_joins_smoothly_and_keeps_its_own_merger(tmp_path):
    model = load_model(str(write_simulation(tmp_path / "nr.h5", TABLE_1, "SEOBNRv4HM_PA")))
    hybrid, late = model.generate(TABLE_1, MONTH), Reach(0.025 / TABLE_1.time_scale, MONTH.duration)
    assert waveform_mismatch(hybrid, load_model("SEOBNRv4HM_PA").generate(TABLE_1, MONTH), late) < 1e-6
    assert np.all(np.diff(hybrid.times(np.geomspace(2e-4, 2e-3, 2000))[0]) > 0)


def test_other_spins_and_a_long_eccentric_signal_are_refused(tmp_path):
    model = load_model(str(write_simulation(tmp_path / "nr.h5", TABLE_1)))
    with pytest.raises(WaveformError, match="holds it at 0.6"):
        model.generate(replace(TABLE_1, spin_1z=0.61), MONTH)
    eccentric = load_model(str(write_simulation(tmp_path / "eccentric.h5", TABLE_1, eccentricity=np.float32(0.1))))
    assert eccentric.identity != model.identity
    with pytest.raises(WaveformError, match="raise f_min"):
        eccentric.generate(TABLE_1, MONTH)


@pytest.mark.parametrize("share", [0.1, 0.8])
def test_simulation_that_is_not_extended_need_only_cover_the_data(tmp_path, share):
    """Its samples are those of the model that it was made from, which fades in long before the simulation starts."""
    binary = binary_of(2e7, 0.5, 0.3, 0.1)
    model = load_model(str(write_simulation(tmp_path / "nr.h5", binary, eccentricity=0.1)), ((2, 2), (3, 3)))
    length = -model.raw_series(binary, model.modes, 0, 0).first * binary.time_scale

    def samples(model, share):
        series = TimeSeries(TimeGrid(0.0, 20.0, 60000), np.zeros((3, 60000)))
        source = TRUTH | binary.values | {"coalescence_time": share * length}
        add_signal(series, Instrument(), model, source, 1e-4)
        return series.strain_ct[:2]

    assert mismatch(samples(load_model("IMRPhenomTHM", model.modes), share), samples(model, share)) < 1e-6
    with pytest.raises(WaveformError, match=r"starts \S+ days before the merger.*shorten the data"):
        samples(model, 0.99)


def test_lighter_body_first_swaps_the_spins(tmp_path):
    path = write_simulation(tmp_path / "nr.h5", TABLE_1, mass1=0.25, mass2=0.75)
    assert load_model(str(path)).parameters["spin_1z"].limits == (0.25, 0.25)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.pop("amp_l2_m2"), "amp_l2_m2"),
        (lambda file: file.pop("phase_l3_m3"), "phase_l3_m3"),
        (lambda file: file.attrs.pop("eta"), "eta"),
        (lambda file: file.attrs.modify("eta", 0.3), "eta = 0.3"),
        (lambda file: file.attrs.modify("spin1x", 0.2), "precession"),
        (lambda file: file["amp_l2_m1/Y"].write_direct(np.full(file["amp_l2_m1/Y"].shape, np.nan)), "(?i)nan"),
    ],
)
def test_unusable_file_is_refused_with_its_cause(tmp_path, damage, message):
    with h5py.File(path := write_simulation(tmp_path / "nr.h5", TABLE_1), "a") as file:
        damage(file)
    with pytest.raises(InputError, match=message):
        load_model(str(path))


def test_file_that_is_not_hdf5_is_refused(tmp_path):
    (tmp_path / "nr.h5").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match=r"nr\.h5 as a numerical-relativity waveform"):
        load_model("nr.h5", folder=tmp_path)
