"""The Phenom models in frequency: their origin, their times, their signs, and the table of a costly one."""

import pickle

import lal
import lalsimulation
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from waveform_cases import MONTH, TABLE_1, binary_of, mismatch, waveform_mismatch

from mpirift.waveforms.chirp import Chirp
from mpirift.waveforms.conventions import ANCHOR, PROBE, TIMED_PROBE, find_origin
from mpirift.waveforms.frequency_domain import FrequencyDomainWaveform
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.lal_models import MEGAPARSEC, lal_binary, phenom_xhm
from mpirift.waveforms.registry import load_model

CHEAP = ["IMRPhenomD", "IMRPhenomXAS", "IMRPhenomXHM"]
masses, ratios, spins = st.floats(4, 8.5).map(lambda power: 10**power), st.floats(0.1, 1), st.floats(-0.99, 0.99)


@given(st.floats(0.05, 0.13), st.floats(-300, 300), st.floats(-3, 3))
def test_origin_of_a_known_peak(peak, time, phase):
    angle = phase - 2 * np.pi * PROBE * time + 900 * (PROBE - peak) ** 2
    found_time, found_phase = find_origin(np.exp(1j * angle) / (1 + ((PROBE - peak) / 0.015) ** 2) / PROBE**2, 20.0)
    assert found_time == pytest.approx(20 * time, abs=2e-2)
    assert np.exp(1j * found_phase) == pytest.approx(np.exp(1j * phase), abs=1e-3)


@given(st.floats(0.07, 0.15), st.floats(-3000, 3000), st.floats(0, 3))
def test_origin_is_the_last_peak_with_all_its_turns_however_slow_the_inspiral(peak, time, bump):
    """Before the peak t(f) falls by up to 4,000 M, as at a mass ratio of 1/1000, and the spectrum has another hill."""
    f = TIMED_PROBE
    angle = -2 * np.pi * (f * time + 1e9 * np.maximum(peak - 0.01 - f, 0) ** 4 / 500)
    height = 1 / (1 + ((f - peak) / 0.008) ** 2) + bump * np.exp(-(((f - 0.042) / 0.005) ** 2))
    found_time, found_phase = find_origin(np.exp(1j * (angle - angle[ANCHOR])) * height / f**2, 1.0)
    assert found_time == pytest.approx(time, abs=1e-3)
    assert found_phase == pytest.approx(-angle[ANCHOR], abs=1e-3)


@pytest.mark.parametrize("name", [*CHEAP, "IMRPhenomHM", "IMRPhenomTHM"])
@settings(max_examples=12)
@given(st.floats(0, 1), st.floats(-0.998, 0.998), st.floats(-1, 1))
@example(1, 0.998, 1)
@example(1, -0.99, 0)
@example(1, 0.9, 0)
@example(0.6, 0.998, 0.998)
def test_time_zero_is_in_the_ringdown_all_over_the_allowed_range(name, depth, spin_1z, spin_2z):
    model = load_model(name)
    binary = binary_of(2e7, (1.000001 * model.widest["mass_ratio"][0]) ** depth, spin_1z, spin_2z)
    eta = min(Chirp.of(binary).eta, 0.25)
    f_ring = lalsimulation.SimIMRPhenomXfring22(lalsimulation.SimIMRPhenomXFinalSpin2017(eta, spin_1z, spin_2z))
    f = f_ring * np.array([0.95, 0.9501]) / binary.time_scale
    strain_mf = model.generate(binary, Reach(1e-4, 1e5)).spectra(f)
    assert abs(np.angle(strain_mf[0, 1] / strain_mf[0, 0]) / (2 * np.pi * np.ptp(f))) < 200 * binary.time_scale


@settings(max_examples=25)
@given(st.floats(-6.9, 0).map(np.exp), st.floats(-1, 1), st.floats(-1, 1))
@example(0.1, 0.98, 0.5)
@example(0.02, 0.998, 0.998)
@example(0.005, -0.5, 0.0)
def test_mixed_mode_is_the_mean_of_lals_without_its_scatter(ratio, spin_1z, spin_2z):
    """Binaries that differ in the thirteenth digit have the same waveform, and independent round-off."""
    binaries = [binary_of(1e6, ratio, spin_1z * (1 - 1e-11) + 1e-13 * n, spin_2z) for n in range(64)]
    f, f_ref = np.linspace(0.01, 0.2, 12) / binaries[0].time_scale, 0.08 / binaries[0].time_scale
    call = lalsimulation.SimIMRPhenomXHMFrequencySequenceOneMode
    theirs_nf = np.array([call(f, *lal_binary(item), 3, -2, MEGAPARSEC, 0, f_ref, None).data.data for item in binaries])
    ours_nf = np.array([phenom_xhm(item, [(3, 2)], f, f_ref)[0] for item in binaries])
    np.testing.assert_allclose(abs(ours_nf), abs(theirs_nf), rtol=1e-12)
    theirs_nf, ours_nf = np.angle(theirs_nf / ours_nf[0]), np.angle(ours_nf / ours_nf[0])
    scatter = theirs_nf.std(axis=0).max()
    # The round-off in LAL's first derivative stays. At extreme mass ratios it turns the inspiral by up to 1e-5.
    assert ours_nf.std(axis=0).max() < 0.03 * scatter + 2e-5
    assert abs(theirs_nf.mean(axis=0) - ours_nf.mean(axis=0)).max() < 0.6 * scatter + 2e-5


@pytest.mark.parametrize("name", [*CHEAP, "IMRPhenomHM", "IMRPhenomTHM"])
@settings(max_examples=20)
@given(ratios, st.floats(-0.99, 0.9), spins)
def test_time_and_phase_are_zero_where_the_spectrum_peaks(name, ratio, spin_1z, spin_2z):
    binary = binary_of(4e6, ratio, spin_1z, spin_2z)
    waveform, f = load_model(name).generate(binary, Reach(1e-3, 1e5)), np.arange(0.03, 0.17, 2e-5)
    height = f * f * abs(waveform.spectra(f / binary.time_scale)[0])
    near = slice(height.argmax() - 3, height.argmax() + 4)
    peak = np.polynomial.Polynomial.fit(f[near], height[near], 2).deriv().roots()[0]
    below, at, above = waveform.spectra((peak + np.array([-1e-5, 0, 1e-5])) / binary.time_scale)[0]
    time = -np.angle(above / below) / (4e-5 * np.pi)
    # A time-domain model's kinks put ripples on the peak, finer than the probe's spacing.
    tolerance = 0.05 if name == "IMRPhenomTHM" else 3e-3
    assert abs(time) < tolerance
    assert abs(np.angle(at) + 2 * np.pi * peak * time) < tolerance


@pytest.mark.parametrize("name", CHEAP)
def test_whole_range_is_finite_and_silent_and_ends_at_the_cutoff(name, capfd):
    model = load_model(name)

    @settings(max_examples=60)
    @given(masses, ratios, spins, spins)
    @example(4e6, 1.0, 0.5, 0.5)
    @example(4e6, 1 - 1e-9, 0.99, -0.99)
    @example(4e6, 0.1, 0.99, 0.99)
    def check(total_mass, ratio, spin_1z, spin_2z):
        waveform = model.generate(binary := binary_of(total_mass, ratio, spin_1z, spin_2z), MONTH)
        f = waveform.f_max * np.r_[np.geomspace(1e-3, 0.9, 40), 1 - np.logspace(-2, -10, 5), 1, 1.1]
        strain_mf, time_mf = waveform.spectra(f), waveform.times(f)
        assert np.all(strain_mf[0, :-2] != 0)
        assert np.all(strain_mf[:, -2:] == 0)
        assert np.all(abs(time_mf[0, -7:]) <= 700 * binary.time_scale)
        assert np.all(time_mf[:, -1] == 0)
        assert np.all(np.isfinite(time_mf))
        for alone in (f[:1], f[-4:-3], f[-1:]):
            np.testing.assert_allclose(waveform.spectra(alone)[0], strain_mf[0, np.isin(f, alone)], rtol=1e-9)

    check()
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", [*CHEAP, "IMRPhenomHM", "IMRPhenomTHM"])
@pytest.mark.parametrize("n_frequencies", [30, 3000])
def test_early_times_are_those_of_the_post_newtonian_chirp(name, n_frequencies):
    model, binary = load_model(name), binary_of(1e6, 0.5, 0.0, 0.0)
    f, eta = np.geomspace(2e-4, 4e-4, n_frequencies), Chirp.of(binary).eta
    for (_, m), time_f in zip(model.modes, model.generate(binary, Reach(2e-4, 3e7)).times(f), strict=True):
        v = np.cbrt(2 * np.pi * binary.time_scale * f / m)
        series = (
            1
            + (743 / 252 + 11 / 3 * eta) * v**2
            - 32 / 5 * np.pi * v**3
            + (3058673 / 508032 + 5429 / 504 * eta + 617 / 72 * eta**2) * v**4
            - (7729 / 252 - 13 / 3 * eta) * np.pi * v**5
        )
        # The next term is of order 500 v^6.
        assert np.all(abs(time_f / (-5 / 256 * binary.time_scale / eta * series / v**8) - 1) < 700 * v**6)


def test_identical_bodies_have_no_odd_modes_and_finite_times():
    model, f = load_model("IMRPhenomXHM"), np.geomspace(1e-4, 1e-2, 50)
    waveform = model.generate(binary_of(4e6, 1, 0.4, 0.4), MONTH)
    odd = [m % 2 == 1 for _, m in model.modes]
    assert np.all(waveform.spectra(f)[odd] == 0)
    assert np.all(waveform.times(f)[odd] == 0)


@pytest.mark.parametrize("name", ["IMRPhenomXHM", "IMRPhenomHM", "IMRPhenomTHM"])
def test_odd_modes_keep_their_sign_along_a_line_through_parameter_space(name):
    model, f = load_model(name, ((2, 2), (3, 3))), np.array([0.09, 0.1]) / binary_of(4e6, 1, 0, 0).time_scale
    line = [
        model.generate(binary_of(4e6, 0.15 + 0.7 * x, 0.8 - 1.6 * x, x - 0.5), Reach(1e-3, 1e5)).spectra(f)[1, 0]
        for x in np.linspace(0, 1, 60)
    ]
    assert np.max(abs(np.angle(np.divide(line[1:], line[:-1])))) < 0.7


def test_phenom_hm_is_lal_own_but_for_the_origin():
    model, df = load_model("IMRPhenomHM"), 1e-5
    mass_1, mass_2, spin_1z, spin_2z = lal_binary(TABLE_1)
    linked = lalsimulation.SimInspiralChooseFDModes(
        mass_1,
        mass_2,
        0,
        0,
        spin_1z,
        0,
        0,
        spin_2z,
        df,
        1e-4,
        1e-2,
        1e-7,
        0,
        MEGAPARSEC,
        0,
        lal.CreateDict(),
        lalsimulation.IMRPhenomHM,
    )
    bins, theirs = np.arange(30, 900), {}
    while linked is not None:
        theirs[linked.l, -linked.m], linked = linked.mode.data.data[linked.mode.data.length // 2 + bins], linked.next
    ours_mf = model.generate(TABLE_1, MONTH).spectra(bins * df)
    slope, turn = np.polyfit(bins, np.unwrap(np.angle(ours_mf[0] / theirs[2, 2])), 1)
    m = np.array([m for _, m in model.modes])[:, None]
    moved_mf = np.array([theirs[mode] for mode in model.modes]) * np.exp(1j * (slope * bins + m / 2 * turn))
    # An overall sign of the strain, or half a turn of the orbit, is convention.
    assert min(mismatch(ours_mf, moved_mf * 1j ** (k * (m - 2))) for k in range(4)) < 1e-8


@settings(max_examples=10)
@given(st.floats(5.3, 7.5), st.floats(0.1, 0.99), spins, spins)
def test_table_of_a_costly_model_matches_direct_calls(power, ratio, spin_1z, spin_2z):
    model, binary, year = load_model("IMRPhenomHM"), binary_of(10**power, ratio, spin_1z, spin_2z), Reach(1e-4, 3e7)
    table = pickle.loads(pickle.dumps(model.generate(binary, year)))
    assert waveform_mismatch(table, FrequencyDomainWaveform(model, binary), year) < 1e-9
