"""The time-domain adapter against a plain FFT, and its models against IMRPhenomXHM."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.fft import fft, next_fast_len
from scipy.special import ndtr
from waveform_cases import (
    MONTH,
    TABLE_1,
    binary_of,
    lal_modes_in_time,
    mismatch,
    needs_pyseobnr,
    waveform_mismatch,
    whitened,
)

from mpirift.errors import InputError, WaveformError
from mpirift.waveforms.chirp import Chirp
from mpirift.waveforms.harmonics import distinct_modes
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model

#: Total mass, mass ratio, spins, and the seconds of data before the merger.
CASES = [
    (2e5, 1, 0.5, 0.5, 3e5),
    (2e5, 0.3, -0.5, 0.5, 3e5),
    (1e6, 0.125, -0.8, -0.8, 1e6),
    (4.5e6, 1 / 3, 0.6, 0.25, 5e6),
    (1e7, 1, 0.0, 0.0, 1e7),
    (3e7, 1, 0.3, -0.4, 3e7),
    (3e7, 0.1, 0.9, 0.0, 3e7),
    (3e7, 0.3, -0.9, 0.4, 3e7),
]


def mismatch_with_fft(waveform, modes, t, strains, reach, taper_end):
    """Compare with one FFT of h_lm(t), on all its bins, after fitting the origin of time and phase."""
    step, size, width = (t[-1] - t[0]) / (t.size - 1), next_fast_len(t.size + 2000), (taper_end - t[0]) / 10
    f = np.arange(size) / (size * step)
    band = (f >= reach.f_min) & (f < min(waveform.f_max, 0.1))
    f, window = f[band], ndtr((t - t[0]) / width - 5)
    weight = whitened(waveform, f, reach.duration)
    plain = np.array(
        [
            fft((-1) ** ell * np.conj(strain) * window, size)[band]
            for (ell, _), strain in zip(modes, strains, strict=True)
        ]
    )
    ours, plain = waveform.spectra(f) * weight, plain * weight * step * np.exp(-2j * np.pi * f * t[0])
    used, m = weight[0] > 0, np.array([m for _, m in modes])[:, None]
    slope, turn = np.polyfit(f[used], np.unwrap(np.angle(ours[0, used] / plain[0, used])), 1, w=abs(ours[0, used]))
    plain *= np.exp(1j * (slope * f + m / 2 * turn))
    return min(mismatch(ours, plain * 1j ** (k * (m - 2))) for k in range(4))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_phenom_thm_against_brute_force(case):
    """The FFT has its own single call of LAL, which starts earlier."""
    model, binary, reach = load_model("IMRPhenomTHM"), binary_of(*case[:4]), Reach(1e-4, case[4])
    chirp, scale = Chirp.of(binary), binary.time_scale
    lead = min(reach.duration / scale, 1.3 * chirp.time_to_merger(0.4e-4 * scale)) + 1e4
    t, modes = lal_modes_in_time(
        "IMRPhenomTHM", binary, scale * (0.25 if case[0] > 2e7 else 1), 0.75 * chirp.frequency(lead) / scale
    )
    found = mismatch_with_fft(
        model.generate(binary, reach), model.modes, t, [modes[mode] for mode in model.modes], reach, -1.1 * lead * scale
    )
    print(f"mismatch {found:.1e}")
    assert found < 1e-8


@pytest.mark.parametrize("case", CASES, ids=str)
def test_seobnr_v4hm_against_brute_force(case):
    """The model differs from itself by up to 1e-6 when it starts elsewhere, so the FFT takes the same samples."""
    model, binary, reach, calls = load_model("SEOBNRv4HM_PA"), binary_of(*case[:4]), Reach(1e-4, case[4]), []

    def recorded(binary, modes, step, lead):
        calls.append((model.raw_series(binary, modes, step, 1.5 * lead), lead))
        return calls[-1][0]

    waveform = replace(model, raw_series=recorded).generate(binary, reach)
    ((samples, lead),) = calls
    t = (samples.first + samples.step * np.arange(samples.strains[0].size)) * binary.time_scale
    found = mismatch_with_fft(waveform, model.modes, t, samples.strains, reach, -lead * binary.time_scale)
    print(f"mismatch {found:.1e}")
    assert found < 1e-8


@settings(max_examples=15)
@given(st.floats(5.5, 8), st.floats(0.05, 1), st.floats(-0.99, 0.99), st.floats(-0.99, 0.99), st.floats(4, 6.3))
def test_shortcuts_do_not_show_in_the_audit(ln_mass, ratio, spin_1z, spin_2z, ln_duration):
    model, binary = load_model("IMRPhenomTHM"), binary_of(10**ln_mass, ratio, spin_1z, spin_2z)
    reach = Reach(1e-4, 10**ln_duration)
    assert waveform_mismatch(model.generate(binary, reach), model.generate(binary, reach, exact=True), reach) < 5e-10


def test_a_year_at_low_mass_is_small_and_its_end_is_that_of_a_month():
    model, binary = load_model("IMRPhenomTHM"), binary_of(2e5, 0.5, 0.3, 0.1)
    year = model.generate(binary, Reach(1e-4, 3.15e7))
    assert len(pickle.dumps(year)) < 30e6
    assert waveform_mismatch(year, model.generate(binary, MONTH), MONTH) < 1e-9


def test_spectra_are_smooth_in_the_parameters():
    model, f = load_model("IMRPhenomTHM"), np.geomspace(1e-4, 1e-2, 500)
    line = [model.generate(replace(TABLE_1, mass_1=TABLE_1.mass_1 * (1 + 1e-6 * i)), MONTH) for i in range(9)]
    strain_nmf = np.array([waveform.spectra(f) for waveform in line]) * whitened(line[0], f, MONTH.duration)
    # Fourth differences of white noise have 70 times its variance. What is left is LAL's own jitter.
    jitter = np.linalg.norm(np.diff(strain_nmf, 4, axis=0)) / np.sqrt(70 * 5) / np.linalg.norm(strain_nmf[0])
    assert jitter < 3e-5


def _available(name):
    try:
        return load_model(name)
    except InputError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize(
    "name", ["IMRPhenomTHM", "SEOBNRv4HM_PA", "SEOBNRv5HM", "NRHybSur3dq8", "SEOBNRv4HM_ROM", "SEOBNRv5HM_ROM"]
)
@pytest.mark.parametrize("binary", [TABLE_1, binary_of(1e7, 0.2, -0.5, 0.3), binary_of(5e6, 0.7, 0.1, 0.7)], ids="abc")
def test_every_mode_has_the_size_sign_and_time_of_phenom_xhm(name, binary):
    """This runs for the models that need a data file or a package wherever those are present."""
    model, guide = pickle.loads(pickle.dumps(_available(name))), load_model("IMRPhenomXHM")
    ours, theirs = model.generate(binary, MONTH), guide.generate(binary, MONTH)
    f_22 = np.linspace(0.02, 0.04, 20) / binary.time_scale
    drift = np.angle(ours.spectra(f_22)[0] / theirs.spectra(f_22)[0])
    assert np.all(abs(drift) < 0.6)
    for mode in set(model.modes) & set(guide.modes):
        f, i, j = f_22 * mode[1] / 2, model.modes.index(mode), guide.modes.index(mode)
        ratio = ours.spectra(f)[i] / theirs.spectra(f)[j] * np.exp(-0.5j * mode[1] * drift)
        assert np.all(abs(ratio - 1) < 0.5), mode
        np.testing.assert_allclose(ours.times(f)[i], theirs.times(f)[j], atol=15 * binary.time_scale)


def test_a_choice_of_modes_changes_none_of_them():
    binary, f = binary_of(4e6, 0.6, 0.7, -0.2), np.geomspace(2e-4, 1e-2, 200)
    every = load_model("IMRPhenomTHM").generate(binary, MONTH).spectra(f)
    for i, mode in enumerate(load_model("IMRPhenomTHM").modes):
        chosen = load_model("IMRPhenomTHM", ((2, 2), mode)).generate(binary, MONTH).spectra(f)
        assert mismatch(every[i], chosen[-1]) < 1e-7


@pytest.mark.parametrize("name", ["IMRPhenomTHM", "SEOBNRv4HM_PA", "IMRPhenomHM"])
@pytest.mark.parametrize(
    "corner", [(1 - 1e-9, 0.99, -0.99), (1, 0.0, 0.0), (1 / 18, -0.99, 0.99), (1 / 18, 0.99, 0.99)], ids=str
)
def test_corners_of_the_range_work_silently(name, corner, capfd):
    for total_mass in (3e6, 3e8):
        waveform, f = (
            load_model(name).generate(binary_of(total_mass, *corner), Reach(1e-4, 3e5)),
            np.geomspace(1e-4, 0.1, 99),
        )
        assert np.all(np.isfinite(waveform.times(f)))
        assert abs(waveform.spectra(f)[0, 0]) > 0 or waveform.times(f)[0, 0] < -3e5
        assert abs(waveform.spectra(f)).max() > 0
    assert capfd.readouterr().err == ""


def test_signal_too_long_for_the_model_is_refused_before_lal_fills_the_memory():
    with pytest.raises(WaveformError, match=r"SEOBNRv4HM_PA .* samples; shorten the data"):
        load_model("SEOBNRv4HM_PA").generate(binary_of(2e5, 0.5, 0, 0), Reach(1e-4, 3e7))


@needs_pyseobnr
def test_eccentric_model_is_circular_at_zero_and_departs_in_proportion():
    """The model's own jitter is a mismatch of a few 1e-6."""
    model, reach = load_model("SEOBNRv5EHM"), Reach(1e-4, 3e6)
    model = replace(model, modes=distinct_modes(model.modes))  # Whole modes, as the circular model has.
    circular, slight, double, turned = (
        model.generate(binary_of(2e7, 0.5, 0.3, 0.1, eccentricity=e, anomaly=anomaly), reach)
        for e, anomaly in ((0, 1), (0.01, 1), (0.02, 1), (0.02, 1 + 2 * np.pi))
    )
    assert (
        waveform_mismatch(
            circular, load_model("SEOBNRv5HM", model.modes).generate(binary_of(2e7, 0.5, 0.3, 0.1), reach), reach
        )
        < 1e-5
    )
    assert waveform_mismatch(circular, double, reach) / waveform_mismatch(circular, slight, reach) == pytest.approx(
        4, rel=0.4
    )
    assert waveform_mismatch(double, turned, reach) < 1e-5
