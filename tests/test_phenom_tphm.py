"""IMRPhenomTPHM, against LALSimulation's own polarisations."""

import pickle

import numpy as np
import pytest
from precessing_cases import lal_mismatch, phenom_tphm, tilted_source, time_scale

from mpirift.errors import WaveformError
from mpirift.waveforms.harmonics import polarisations
from mpirift.waveforms.interface import Reach, basis_spectra
from mpirift.waveforms.lal_form import origin_of, own_form
from mpirift.waveforms.registry import load_model

MODEL = load_model("IMRPhenomTPHM")
TILTED = 1 / 3, (0.5, 0.3, 0.2), (-0.2, 0.6, 0.1)


def test_merger_is_lals_at_a_short_step_but_for_the_counter_rotating_part():
    model = load_model("IMRPhenomTPHM", ((2, 2), (2, 1)))
    source = tilted_source(4e6, 0.1, (0.9, 0.1, -0.2), (0, 0.6, 0.1), reference=0.02)
    scale = time_scale(source)
    whole, co_rotating = (phenom_tphm(source, 2000 * scale, 0.15 * scale, model.modes, flag) for flag in (False, True))
    assert lal_mismatch(model, source, co_rotating, 0.015, 0.15) < 5e-4
    assert lal_mismatch(model, source, whole, 0.015, 0.15) < 0.02


@pytest.mark.parametrize(
    ("binary", "reference"),
    [(TILTED, 0.012), ((0.15, (0.1, 0.05, -0.94), (0, 0.2, -0.5)), 0.005)],
    ids=["tilted", "transitional"],
)
def test_inspiral_is_lals_on_both_sides_of_the_reference_and_of_the_join(binary, reference):
    model = load_model("IMRPhenomTPHM", ((2, 2), (2, 1)))
    source = tilted_source(1e6, *binary, seed=1, reference=reference)
    scale = time_scale(source)
    # The counter-rotating part, which comes from the merger, is what is left.
    assert lal_mismatch(model, source, phenom_tphm(source, 25000 * scale, scale, model.modes), 0.0045, 0.008) < 1e-3


def test_without_tilts_it_is_phenom_thm():
    source = own_form(MODEL, tilted_source(4e6, 0.4, (0, 0, 0.5), (0, 0, -0.3)))
    f, reach = np.geomspace(2e-4, 0.01, 300), Reach(1e-4, 1e6)
    ours, aligned = (
        polarisations(model.modes, basis_spectra(model.generate(model.binary(source), reach), f), 1.0, 0.3, 0.2)
        for model in (MODEL, load_model("IMRPhenomTHM"))
    )
    heard = MODEL.generate(MODEL.binary(source), reach).times(f)[:, None] > -reach.duration
    assert np.linalg.norm((ours - aligned) * f * heard) < 1e-4 * np.linalg.norm(aligned * f * heard)


@pytest.mark.parametrize("tilt", [0.0, 1e-9])
def test_spins_that_hardly_move_give_one_sideband_at_any_reach(tilt):
    model = load_model("IMRPhenomTPHM", ((2, 2),))
    binary = model.binary(own_form(model, tilted_source(4e6, 1, (tilt, 0, 0), (0, 0, 0))))
    for duration in np.linspace(0, 6e4, 12):
        strain_jmf = model.generate(binary, Reach(1e-4, duration)).sidebands(np.array([1e-3, 4e-3]))
        np.testing.assert_allclose(strain_jmf[1], strain_jmf[0], rtol=1e-6)


def test_origin_does_not_depend_on_the_reach_and_travels_with_the_waveform():
    source = own_form(MODEL, tilted_source(1e6, *TILTED))
    waveform = pickle.loads(pickle.dumps(MODEL.generate(MODEL.binary(source), Reach(1e-4, 3e6), exact=True)))
    assert waveform.origin == pytest.approx(origin_of(MODEL, source), abs=1e-4, rel=0)


def test_waveform_is_smooth_as_the_merger_moves_through_lals_samples():
    source, f = own_form(MODEL, tilted_source(4e6, *TILTED)), np.geomspace(1e-3, 7e-3, 100)
    # Each step moves the reference frequency by about 0.15 total masses.
    binaries = [MODEL.binary(source | {"mass_1": source["mass_1"] * (1 + 2e-4 * n)}) for n in range(8)]
    strain_njmf = np.array([MODEL.generate(binary, Reach(1e-3, 1e4)).sidebands(f) * f for binary in binaries])
    # Third differences are sqrt(20) times the jitter, which is 5e-5 in LAL's IMRPhenomTHM.
    assert np.linalg.norm(np.diff(strain_njmf, 3, axis=0)) / np.sqrt(20) < 1e-4 * np.linalg.norm(strain_njmf[3:])


@pytest.mark.parametrize(("reference", "message"), [(1e-4, "raise it to"), (0.04, "too near to the merger")])
def test_a_reference_frequency_that_lal_cannot_serve_is_refused(reference, message):
    with pytest.raises(WaveformError, match=message):
        own_form(MODEL, tilted_source(1e6, *TILTED, reference=reference))


def test_higher_modes_are_lals():
    source = tilted_source(4e6, 0.2, (0.05, 0.1, 0.3), (0, 0.3, 0), seed=2)
    wave = phenom_tphm(source, 2000 * time_scale(source), 0.4 * time_scale(source))
    assert lal_mismatch(MODEL, source, wave, 0.025, 0.2) < 2e-3
