"""Injections, gaps and the residual check."""

import pickle

import numpy as np
import pytest
from data_cases import (
    BLIND_CATALOGUE,
    SOURCE,
    WEEK,
    fit,
    injection,
    observe,
    residual_snr,
    signal_of,
    snr,
    whole_spectrum,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from mpirift.data.residual import check_residual
from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import fast_length
from mpirift.errors import InputError
from mpirift.lisa.signal import arrival_time
from mpirift.waveforms.registry import load_model

MERGER = 599788.0  # SOURCE's arrival at LISA, to the second


def ending(end, gaps=""):
    return f"[data]\nend_time = {end}\nsample_interval = 10\n" + (gaps and f"gaps = {gaps}\n")


@pytest.mark.parametrize("end", [655360, MERGER - 3000, 100000], ids=["after", "just before", "long before"])
def test_an_injection_is_a_cut_of_the_same_signal_in_longer_data(tmp_path, end):
    long = observe(tmp_path, "[data]\nstart_time = -4e6\nend_time = 2e6\nsample_interval = 10\n" + injection())
    short = observe(tmp_path, ending(end) + injection()).series.strain_ct
    expected = long.series.strain_ct[:, 400000 : 400000 + short.shape[1]]
    assert abs(short - expected)[0, :5000].max() < 1e-3 * abs(expected[0, :5000]).max()
    assert abs(short - expected).max() < 1e-3 * abs(expected).max()


@pytest.mark.parametrize("longitude", [1.2, 1.2 + np.pi])
def test_the_merger_arrives_with_the_light_delay(tmp_path, longitude):
    series = observe(tmp_path, WEEK + "start_time = 12345\n" + injection(ecliptic_longitude=longitude)).series
    loudest = series.grid.time(int((series.strain_ct**2).sum(axis=0).argmax()))
    delay = -499.0 * np.cos(0.5) * np.cos(2 * np.pi * 6e5 / 3.1558e7 - longitude)
    assert -200 < loudest - (6e5 + delay) < 0  # the strain peaks within 10 M before; the delay is 205 s either way


def test_a_segment_keeps_the_whole_snr(tmp_path):
    observation = observe(tmp_path, "[data]\nstart_time = -4e6\nend_time = 1e6\nsample_interval = 20\n" + injection())
    f = np.arange(1e-4, 0.025, 1e-6) + 5e-7
    optimal = np.sqrt(np.sum(4e-6 * abs(signal_of(whole_spectrum(observation))(f)) ** 2 / observation.psd(f)))
    spectrum = Spectrum.of(observation, (MERGER - 2.5e6, MERGER + 5000), MERGER)
    signal_cf = signal_of(spectrum)(spectrum.f)
    assert spectrum.inner(spectrum.strain_cf, signal_cf) == pytest.approx(optimal**2, rel=1e-5)
    assert pickle.loads(pickle.dumps(spectrum)).snr_squared(signal_cf) == pytest.approx(optimal**2, rel=1e-5)


@pytest.mark.parametrize("model", ["IMRPhenomD", "IMRPhenomXHM"])
@pytest.mark.parametrize(
    "data",
    [
        ending(655360, f"1e5 to 125200, 4e5 to 425200, {MERGER - 32400} to {MERGER - 7200}"),
        ending(655360, f"{MERGER - 500} to {MERGER + 500}"),
        ending(MERGER - 3600),
        ending(MERGER + 100),
    ],
    ids=["three gaps", "merger in a gap", "ends before", "ends just after"],
)
def test_the_truth_leaves_no_residual_whatever_the_holes(tmp_path, data, model):
    observation = observe(tmp_path, data + injection(), model)
    assert residual_snr(observation, model=model) < 0.05
    assert residual_snr(observation, SOURCE | {"phase": 0.75}, model) > 3


def test_a_gap_hides_what_lies_in_it(tmp_path):
    observation = observe(tmp_path, ending(655360, "3e5 to 3.1e5") + injection())
    observation.series.strain_ct[:, 30000:31000] = 1e-15
    assert residual_snr(observation) < 0.05
    with pytest.raises(InputError, match="no data between"):
        Spectrum.of(observation, (3.01e5, 3.09e5), 3.05e5)


@given(st.integers(100, 10**9))
@settings(derandomize=True)
def test_fast_lengths_are_smooth_and_close(n):
    length = fast_length(n)
    assert n <= length <= 1.12 * n and length % 2 == 0 and 30**40 % length == 0


def test_injections_add_with_their_own_models_and_subtract_again(tmp_path):
    second = {"mass_1": 5e6, "coalescence_time": 3e5}
    text = WEEK + injection() + injection("injection.Other", **second, model="IMRPhenomXHM", modes="22, 33")
    observation = observe(tmp_path, text)
    assert observation.truths == {"injection": SOURCE, "Other": SOURCE | second}
    cleaned = observation.subtract(load_model("IMRPhenomXHM", ((2, 2), (3, 3))), [SOURCE | second])
    assert residual_snr(cleaned) < 0.05 < 100 < residual_snr(observation)
    assert cleaned.digest != observation.digest


def test_an_injection_takes_a_model_s_extra_parameters(tmp_path):
    model = BLIND_CATALOGUE.with_name("model_dephasing.py")
    plain, dephased = (observe(tmp_path, WEEK + injection(model=model, dephasing=value)) for value in (0, 0.01))
    assert dephased.truths["injection"]["dephasing"] == 0.01
    assert residual_snr(plain, model="IMRPhenomXHM") < 0.05 < 10 < residual_snr(dephased, model="IMRPhenomXHM")
    with pytest.raises(InputError, match="dephasing: is missing"):
        observe(tmp_path, WEEK + injection(model=model))


def test_an_injection_can_be_timed_at_lisa_or_listed_in_a_catalogue(tmp_path):
    observation = observe(tmp_path, WEEK + injection().replace("coalescence_time", "lisa_time"))
    assert arrival_time(observation.instrument, observation.truths["injection"]) == pytest.approx(6e5, abs=1e-6)
    truths = observe(tmp_path, f"{WEEK}[injection.x]\ncatalogue = {BLIND_CATALOGUE}\nrow = 0, 5\niota = 0").truths
    assert {name: (source["mass_1"], source["iota"]) for name, source in truths.items()} == {
        "x.0": (1757638.4, 0),
        "x.5": (2551381, 0),
    }


def test_the_digest_follows_the_samples_and_the_psd_but_not_the_place(tmp_path):
    noisy = WEEK + "noise = gaussian\n"
    texts = [
        WEEK + injection(),
        WEEK + injection(psi=0.41),
        noisy + injection(),
        noisy + "noise_seed = 2\n" + injection(),
        WEEK + injection() + "[noise]\npsd = sangria",
        WEEK + "gaps = 10 to 50\n" + injection(),
        WEEK + "initial_rotation = 1\n" + injection(),
    ]
    digests = [observe(tmp_path, text).digest for text in texts]
    assert len(set(digests)) == len(texts)
    (tmp_path / "elsewhere").mkdir()
    assert observe(tmp_path / "elsewhere", texts[2]).digest == digests[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[data]\nduration = 1 d", r"\[data\] file: is missing"),
        (injection(), r"\[data\] duration: is missing"),
        (WEEK + "f_max = 0.1\n" + injection(), "f_max: .*Nyquist frequency, which is 0.05 Hz"),
        ("[data]\nduration = 1000 yr\n" + injection(), "duration: .*samples"),
        (WEEK + "gaps = 0 to 1e6\n" + injection(), "every sample lies in a gap"),
        (WEEK + injection(mass_2=1e3), "mass_ratio"),
        (WEEK + injection(eccentricity=0.1), "eccentricity: unknown key"),
        (WEEK + injection(model="IMRPhenomZ"), "model: unknown model"),
        (WEEK + injection() + "[noise]\npsd = welch", "no noise to measure"),
    ],
)
def test_faults_name_the_key(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        observe(tmp_path, text)


@pytest.mark.parametrize("tdi", [1.5, 2])
@pytest.mark.parametrize("gaps", ["", f"gaps = 1e5 to 1.3e5, {MERGER + 300} to {MERGER + 2e4}\n"])
def test_simulated_noise_whitens_in_every_band_of_every_channel(tmp_path, tdi, gaps):
    observation = observe(tmp_path, f"[data]\nduration = 655360\nnoise = gaussian\ntdi = {tdi}\n{gaps}" + injection())
    spectrum, template_cf = fit(observation)
    result = check_residual(spectrum, template_cf)
    assert not result["messages"] and not result["noise_free"]
    assert result["variance"] == pytest.approx(dict.fromkeys("AET", 1), abs=0.02)
    deviations = [(band["variance"] - 1) / band["error"] for band in result["bands"]]
    assert np.abs(deviations).max() < 4 and 0.6 < np.std(deviations) < 1.4
    # Leakage would show first in the lowest bins of T, and beside the notches.
    power_cf = spectrum.weight_cf * abs(spectrum.strain_cf - template_cf) ** 2
    assert power_cf.max() < 16 * power_cf.mean()


def test_an_offset_and_a_drift_do_not_reach_the_band(tmp_path):
    observation = observe(tmp_path, ending(MERGER + 3000, "3e5 to 3.1e5") + injection())
    observation.series.strain_ct[:] += 1e-17 * np.linspace(1, 3, observation.series.grid.size)
    assert residual_snr(observation) < 0.05


def test_the_ends_of_short_data_add_no_burst_of_low_frequency_noise(tmp_path):
    variances = []
    for seed in range(20):
        observation = observe(
            tmp_path,
            f"""[data]\nduration = 2e6\nsample_interval = 50\nchannels = A, E
            noise = gaussian\nnoise_seed = {seed}\ngaps = 0 to 1e6, 1.1e6 to 2e6""",
        )
        spectrum = Spectrum.of(observation, (0, 2e6), 1.1e6, (0, 5e-4))
        variances += check_residual(spectrum, 0 * spectrum.strain_cf)["variance"].values()
    assert np.mean(variances) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("true", "assumed", "cause"), [("SciRDv1", "sangria", "narrow"), ("sangria", "SciRDv1", "wide")]
)
def test_a_wrong_psd_is_reported(tmp_path, true, assumed, cause):
    text = WEEK + "noise = gaussian\n" + injection() + f"[noise]\nsimulate = {true}\npsd = {assumed}"
    messages = check_residual(*fit(observe(tmp_path, text)))["messages"]
    assert len(messages) == 3 and all(f"too {cause}" in message for message in messages)


def test_noise_free_data_are_faulted_only_for_a_residual(tmp_path):
    observation = observe(tmp_path, WEEK + injection(), "IMRPhenomXHM")
    right, wrong = (check_residual(*fit(observation, model=model)) for model in ("IMRPhenomXHM", "IMRPhenomXAS"))
    assert right["noise_free"] and right["residual_snr"] < 0.05 and not right["messages"]
    spectrum, template_cf = fit(observation, model="IMRPhenomXAS")
    assert wrong["residual_snr"] == pytest.approx(snr(spectrum, spectrum.strain_cf - template_cf))
    assert "noise-free" in wrong["messages"][0]
