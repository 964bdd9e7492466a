"""The measured PSD and PSD tables, against the model that made the noise."""

import gzip

import h5py
import numpy as np
import pytest
from data_cases import WEEK, configure, injection, observe

from mpirift.data.measured_noise import MeasuredNoise
from mpirift.data.spectrum import Spectrum
from mpirift.errors import InputError
from mpirift.lisa.noise import NoiseModel
from mpirift.pipeline.inject import inject

TRUE = NoiseModel("sangria", 1.0)
MONTH = """[noise]\npsd = welch\nsimulate = sangria\nconfusion_years = 1
[data]\nduration = 30 d\nsample_interval = 20\nnoise = gaussian\n"""
F = np.geomspace(1.2e-4, 0.024, 200)
KNOTS = np.geomspace(5e-5, 0.06, 300)


def test_welch_is_unbiased_by_a_loud_merger_gaps_and_a_glitch(tmp_path):
    quiet = observe(tmp_path, MONTH)
    ratio_cf = quiet.psd(F) / TRUE(F)
    assert abs(ratio_cf.mean(axis=1) - 1).max() < 0.04 and ratio_cf.std() < 0.06
    loud = observe(
        tmp_path,
        MONTH
        + "gaps = 5 d to 5.3 d, 20 d to 20.3 d\n"
        + injection(mass_1=6e6, mass_2=5e6, luminosity_distance=15000, coalescence_time=1.4e6),
    )
    loud.series.strain_ct[0, 20000:20003] += 1e-17
    psd = MeasuredNoise.of(loud, is_rough=True).average.psd
    ratio_cf = psd(F) / quiet.psd(F)
    assert abs(ratio_cf.mean(axis=1) - 1).max() < 0.04 and abs(ratio_cf - 1).max() < 0.25


@pytest.mark.parametrize("tdi", [1.5, 2])
def test_welch_follows_the_noise_to_the_edge_of_each_notch(tmp_path, tdi):
    observation = observe(tmp_path, f"[data]\nduration = 10 d\nnoise = gaussian\ntdi = {tdi}\n[noise]\npsd = welch")
    spectrum = Spectrum.of(observation, (0, 1e6), 8e5, (0.01, np.inf))
    f = spectrum.f[spectrum.weight_cf[0] > 0]
    assert abs(observation.psd(f) / NoiseModel(tdi=tdi)(f) - 1).max() < 0.25


def test_welch_from_another_file_weights_noise_free_data(tmp_path):
    path = inject(configure(tmp_path, f"[run]\noutput = {tmp_path}\n" + MONTH))
    text = WEEK + injection() + f"[noise]\npsd = welch\nfile = {path}"
    observation = observe(tmp_path, text.replace("[data]", "[data]\nf_max = 0.025"))
    assert not observation.noisy and np.mean(observation.psd(F) / TRUE(F)) == pytest.approx(1, abs=0.03)
    with pytest.raises(InputError, match=r"\[noise\] file: its Nyquist frequency"):
        observe(tmp_path, text)


@pytest.mark.parametrize(
    ("scale", "tdi", "message"), [(1, 2, "looks like that of TDI 1.5"), (1e4, 1.5, "fractional frequency")]
)
def test_welch_refuses_a_noise_file_of_another_generation_or_unit(tmp_path, scale, tdi, message):
    series = observe(tmp_path, WEEK + "noise = gaussian").series
    columns = [series.grid.times(slice(None)), *scale * series.strain_ct]
    np.save(tmp_path / "noise.npy", np.rec.fromarrays(columns, names="t,A,E,T"))
    with pytest.raises(InputError, match=rf"\[noise\] file: .*{message}"):
        observe(tmp_path, WEEK + f"tdi = {tdi}\n" + injection() + "[noise]\npsd = welch\nfile = noise.npy")


def test_welch_refuses_data_too_short(tmp_path):
    with pytest.raises(InputError, match="too short to measure the noise"):
        observe(tmp_path, MONTH.replace("30 d", "10 h"))


def read_psd(folder, names):
    return observe(folder, WEEK + injection() + f"[noise]\npsd = {names}")


def save(path, *columns, header=""):
    np.savetxt(path, np.column_stack(columns), header=header)


def test_tables_in_every_form(tmp_path):
    a, _, t = TRUE(KNOTS)
    save(tmp_path / "plain.txt", KNOTS, a, 2 * a, t, header="PSD for channel A")
    save(tmp_path / "named.txt", t[::-1], 2 * a[::-1], a[::-1], KNOTS[::-1], header="S_T S_E S_A freq [Hz]")
    for channel, psd in zip("AET", (a, 2 * a, t)):
        save(tmp_path / f"{channel}_psd.txt", KNOTS, psd)
        stream = " ".join(f"{f!r} {value!r}" for f, value in zip([0.0, *KNOTS.tolist()], [0.0, *psd.tolist()]))
        (tmp_path / f"{channel}-psd.xml.gz").write_bytes(
            gzip.compress(
                f'<LIGO_LW Name="psd"><LIGO_LW Name="REAL8FrequencySeries"><Param Name="f0:param">0</Param><Array>'
                f"<Stream>{stream}</Stream></Array></LIGO_LW></LIGO_LW>".encode()
            )
        )
    for names in (
        "plain.txt",
        "named.txt",
        "T_psd.txt, A_psd.txt, E_psd.txt",
        "A-psd.xml.gz,E-psd.xml.gz,T-psd.xml.gz",
    ):
        observation = read_psd(tmp_path, names)
        np.testing.assert_allclose(observation.psd(F), TRUE(F) * [[1], [2], [1]], rtol=5e-3)
        assert observation.channels == ("A", "E", "T")
    assert read_psd(tmp_path, "A_psd.txt").channels == ("A", "E")


def test_a_mojito_noise_estimate_is_a_table(tmp_path):
    a, _, t = TRUE(KNOTS)
    covariance = (t - a)[:, None, None] / 3 + a[:, None, None] * np.eye(3)
    with h5py.File(tmp_path / "noise.h5", "w") as file:
        file.attrs["laser_frequency"] = 3e14
        file["noise_estimates/XYZ"] = 9e28 * np.array([0.5 * covariance, 1.5 * covariance], complex)
        file.create_group("noise_estimates/log_frequency_sampling").attrs.update(fmin=5e-5, fmax=0.06, size=300)
    np.testing.assert_allclose(read_psd(tmp_path, "noise.h5").psd(F), TRUE(F), rtol=5e-3)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f, psd: (f, np.where(f == f[100], np.nan, psd)), "PSD of A is NaN at 0.000535"),
        (lambda f, psd: (f, np.where(f == f[100], -psd, psd)), "negative"),
        (lambda f, psd: (f, np.where(f == f[100], 0, psd)), "zero"),
        (lambda f, psd: (f, np.sqrt(psd)), "square an amplitude"),
        (lambda f, psd: (f, NoiseModel(tdi=2)(f)[0]), "TDI 2, but the data are TDI 1.5"),
        (lambda f, psd: (f, psd / (100 * f) ** 2 / np.sin(52.4 * f) ** 2), "sensitivity curve|times LISA's noise"),
        (lambda f, psd: (f[:200], psd[:200]), "it covers 5e-05 to 0.0056"),
        (lambda f, psd: (1e3 * f, psd), "it covers 0.05 to 60 Hz"),
        (lambda f, psd: (np.roll(f, 5), psd), "must rise"),
        (lambda f, psd: (f, psd, psd, psd, psd), "5 columns"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, spoil, message):
    save(tmp_path / "psd.txt", *spoil(KNOTS, TRUE(KNOTS)[0]))
    with pytest.raises(InputError, match=rf"\[noise\] psd: .*psd.txt: .*({message})"):
        read_psd(tmp_path, "psd.txt")
