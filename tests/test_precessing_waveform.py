"""IMRPhenomXPHM and the forms of a precessing source, against LALSimulation's own polarisations and conversions."""

import lal
import lalsimulation
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpirift.parameters.parameter import IN_PLANE_SPINS, VIEW_SPINS
from mpirift.parameters.spins import spin_angles
from mpirift.waveforms.harmonics import polarisations
from mpirift.waveforms.interface import Reach, basis_spectra
from mpirift.waveforms.lal_form import own_form, upright, with_lal_form
from mpirift.waveforms.phenom_xphm import without_spikes
from mpirift.waveforms.registry import load_model

SPINS = [f"spin_{n}{axis}" for n in "12" for axis in "xyz"]
MODEL = load_model("IMRPhenomXPHM")


def random_source(seed):
    """Return a source in LALSimulation's form."""
    rng = np.random.default_rng(seed)
    total, ratio, spin_nx = 10 ** rng.uniform(5, 7.5), rng.uniform(0.05, 0.98), rng.normal(size=(2, 3))
    spin_nx *= rng.uniform(0.02, 0.99, (2, 1)) / np.linalg.norm(spin_nx, axis=1, keepdims=True)
    return dict(zip(SPINS, spin_nx.ravel().tolist(), strict=True)) | {
        "mass_1": total / (1 + ratio),
        "mass_2": total * ratio / (1 + ratio),
        "iota": np.arccos(rng.uniform(-1, 1)),
        "reference_phase": rng.uniform(0, 2 * np.pi),
        "reference_time": 0.0,
        "reference_frequency": 10 ** rng.uniform(-3, -1.5) / (total * lal.MTSUN_SI),
    }


def band(source):
    return np.geomspace(0.002, 0.25, 200) / ((source["mass_1"] + source["mass_2"]) * lal.MTSUN_SI)


def ours(model, source, f):
    waveform = model.generate(model.binary(source), Reach(f[0], 1e9))
    strain_mpf = polarisations(model.modes, basis_spectra(waveform, f), source["iota"], source["phase"], 0.0)
    return strain_mpf.sum(axis=0) * np.exp(-2j * np.pi * f * source["coalescence_time"])


def mismatch(first_pf, second_pf, f):
    return np.linalg.norm((first_pf - second_pf) * f) / np.linalg.norm(second_pf * f)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_polarisations_are_lals(seed):
    source = random_source(seed)
    masses, f = (source["mass_1"] * lal.MSUN_SI, source["mass_2"] * lal.MSUN_SI), band(source)
    view = 1e6 * lal.PC_SI, source["iota"], source["reference_phase"], source["reference_frequency"]
    theirs = lalsimulation.SimIMRPhenomXPHMFrequencySequence(f, *masses, *map(source.get, SPINS), *view, None)
    # What is left is LAL's round-off in the (3,2) mode and in the angles, which changes with the spins' frame.
    assert mismatch(ours(MODEL, own_form(MODEL, source), f), np.array([h.data.data for h in theirs]), f) < 2e-3


@pytest.mark.parametrize("seed", range(5))
def test_the_two_forms_invert_each_other(seed):
    given_form = random_source(seed)
    source = {name: value for name, value in own_form(MODEL, given_form).items() if name not in IN_PLANE_SPINS}
    del source["reference_phase"], source["reference_time"]
    again = with_lal_form(MODEL.generate(MODEL.binary(source), Reach(1e-4, 0.0)), source)
    assert {name: again[name] for name in given_form} == pytest.approx(given_form, abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_negative_inclination_is_the_view_from_the_opposite_azimuth(seed):
    source = own_form(MODEL, random_source(seed))
    source["iota"] *= -1
    twin, f = upright(source), band(source)
    assert twin["iota"] > 0 and twin[VIEW_SPINS[0]] == -source[VIEW_SPINS[0]]
    assert mismatch(ours(MODEL, twin, f), ours(MODEL, source, f), f) < 1e-6


@pytest.mark.parametrize("seed", range(8))
def test_co_precessing_modes_keep_the_aligned_conventions(seed):
    """Whatever the reference frequency, the odd modes have the same sign."""
    source = own_form(MODEL, random_source(seed) | dict.fromkeys(IN_PLANE_SPINS, 1e-4))
    f, aligned = band(source), load_model("IMRPhenomXHM")
    tilted_mf, aligned_mf = (
        item.generate(item.binary(source), Reach(f[0], 1e9)).spectra(f) for item in (MODEL, aligned)
    )
    for mode in (0, 1, 2, 4):
        assert mismatch(tilted_mf[mode], aligned_mf[mode], f) < 0.3


@pytest.mark.parametrize("seed", range(10))
def test_spin_angles_give_lal_the_same_source(seed):
    source = own_form(MODEL, random_source(seed))
    angles = spin_angles({name: np.array([value]) for name, value in source.items()})
    iota, *spins = lalsimulation.SimInspiralTransformPrecessingNewInitialConditions(
        *(angles[name][0] for name in ("theta_jn", "phi_jl", "tilt_1", "tilt_2", "phi_12", "a_1", "a_2")),
        *(source[name] * lal.MSUN_SI for name in ("mass_1", "mass_2")),
        source["reference_frequency"],
        source["reference_phase"],
    )
    assert [iota, *spins] == pytest.approx([source[name] for name in ("iota", *SPINS)], abs=1e-8)


def test_a_spike_in_the_angles_is_taken_out_and_all_else_is_left():
    x = np.concatenate([np.linspace(0, 1, 500), np.geomspace(1.1, 9, 40)])
    smooth_sf = np.array([np.exp(5j * x), 0.3 * np.exp(-2j * x) * np.where(x < 0.7, 1, -1)])
    spiked_sf = smooth_sf.copy()
    spiked_sf[:, 100] += [0.02j, -0.01]
    np.testing.assert_allclose(without_spikes(spiked_sf), smooth_sf, atol=1e-4)
