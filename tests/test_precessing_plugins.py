"""Plug-ins that give all their modes in a fixed frame, and models whose modes lack the mirror symmetry."""

import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from precessing_cases import SPINS, Polarisations, lal_in_time, lal_mismatch, rising, tilted_source, time_scale
from scipy import fft
from waveform_cases import TABLE_1, needs_pyseobnr, write_simulation

from mpirift.errors import InputError, WaveformError
from mpirift.waveforms import mirror
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.lal_form import origin_of, own_form
from mpirift.waveforms.plugin import frequency_domain, time_domain
from mpirift.waveforms.registry import load_model

CONFIGS = Path(__file__).parents[1] / "configs"
SOURCE = tilted_source(4e6, 1 / 3, (0.5, 0.3, 0.2), (-0.2, 0.6, 0.1))
REACH = Reach(1e-4, 5e4)

#: IMRPhenomTPHM in the limit of a short step, rotated with LAL's Wigner matrices. `change` acts on its own modes.
PLUGIN = """
import lal
import numpy as np
from scipy.spatial.transform import Rotation

from mpirift.waveforms.plugin import time_domain
from mpirift.waveforms.registry import load_model

BASE = load_model("IMRPhenomTPHM", ((2, 2), (2, 1), (3, 3)))


@time_domain(modes=BASE.modes, precessing={precessing})
def mine(binary, step, f_start):
    binary = BASE.binary({source} | binary.values)
    series, _ = BASE._late(binary, BASE.modes, 7000)
    t, strain_mt = series.read(-7000, 400, 0.6)
    kept = (abs(t) < 100) | (np.arange(t.size) % np.where(t > -600, 4, 24) == 0)
    t, own = t[kept], {{}}
    for (ell, m), h in zip(BASE.modes, strain_mt[:, kept]):
        own[ell, -m], own[ell, m] = h, (-1) ** ell * h.conj()
    own[2, 0] = np.zeros(t.size)
    first, polar, last = Rotation.from_quat(series.frame(t)).as_euler("ZYZ", suppress_warnings=True).T
    modes = {{(ell, j): 0 for ell in (2, 3) for j in range(-ell, ell + 1)}}
    for (ell, m), h in own.items():
        for j in range(-ell, ell + 1):
            small_d = np.array([lal.WignerdMatrix(ell, j, m, angle) for angle in polar])
            modes[ell, j] += small_d * np.exp(-1j * (j * first + m * last)) * ({change})
    return (t + {shift}) * binary.time_scale, {{(ell, j): {finish} for (ell, j), h in modes.items() if {wanted}}}
"""


@pytest.fixture(autouse=True)
def nothing_told(monkeypatch):
    monkeypatch.setattr(mirror, "_told", {})


def plugin(folder, source=SOURCE, **options):
    options = {"precessing": True, "change": "h", "shift": 0, "finish": "h", "wanted": True} | options
    values = {name: float(value) for name, value in own_form(load_model("IMRPhenomTPHM", ((2, 2),)), source).items()}
    (folder / "mine.py").write_text(PLUGIN.format(source=values, **options))
    return load_model("mine.py", folder=folder)


def difference(model, source):
    """Return the relative difference of the sidebands from the built-in model's, and that of the origins."""
    f, built_in = np.geomspace(0.012, 0.15, 300) / time_scale(source), load_model("IMRPhenomTPHM", model.modes)
    ours, theirs = (item.generate(item.binary(own_form(built_in, source)), REACH) for item in (model, built_in))
    error = np.linalg.norm((ours.sidebands(f) - theirs.sidebands(f)) * f) / np.linalg.norm(theirs.sidebands(f) * f)
    return error, *np.subtract(ours.origin, theirs.origin)


@pytest.mark.parametrize(
    "source",
    [
        SOURCE,
        tilted_source(4e6, 0.15, (0.1, 0.05, -0.94), (0, 0.2, -0.5)),
        tilted_source(4e6, 0.5, (0, 0, 0.3), (0, 0, 0)),
    ],
    ids=["tilted", "transitional", "aligned"],
)
def test_frame_and_modes_are_found_again_from_the_fixed_frames_modes(tmp_path, caplog, source):
    error, time, azimuth = difference(plugin(tmp_path, source), source)
    assert error < 3e-4 and abs(time) < 0.01 * time_scale(source) and abs(np.sin(azimuth / 2)) < 1e-3
    assert not caplog.text


def test_origin_follows_the_models_own_time_phase_and_sign(tmp_path):
    error, time, azimuth = difference(plugin(tmp_path, change="-h * np.exp(0.4j * m)", shift=30), SOURCE)
    assert error < 3e-4 and time / time_scale(SOURCE) == pytest.approx(30, abs=0.01)
    assert np.exp(1j * azimuth) == pytest.approx(np.exp(-0.4j), abs=2e-3)


def test_memory_does_not_carry_the_frame_away(tmp_path):
    memory = "h + (m == 0) * 0.15 * abs(own[2, 2]).max() / (1 + np.exp(-t.clip(-900) / 10))"
    assert difference(plugin(tmp_path, change=memory), SOURCE)[0] < 1e-3


def polarisations_of(t, strain_t):
    """Transform plus - i cross."""
    strain_pf = fft.rfft(np.array([strain_t.real, -strain_t.imag]) * rising(t, t[0], t[0] / 2)) * (t[1] - t[0])
    wave = Polarisations(t.size * (t[1] - t[0]), t[-1], strain_pf)
    wave.strain_pf[:] *= np.exp(-2j * np.pi * wave.f * t[0])
    return wave


@needs_pyseobnr
def test_seobnr_v5phm_gives_the_polarisations_of_pyseobnr():
    from pyseobnr.generate_waveform import GenerateWaveform

    model, scale = load_model("SEOBNRv5PHM"), time_scale(SOURCE)
    light = 50 / (SOURCE["mass_1"] + SOURCE["mass_2"])  # pyseobnr refuses LISA's masses.
    settings = {name.replace("_", ""): SOURCE[name] for name in SPINS} | {
        "mass1": SOURCE["mass_1"] * light,
        "mass2": SOURCE["mass_2"] * light,
        "distance": light,
        "inclination": SOURCE["iota"],
        "phi_ref": SOURCE["reference_phase"],
        "f_ref": SOURCE["reference_frequency"] / light,
        "f22_start": 0.006 / (scale * light),
        "deltaT": 0.5 * scale * light,
        "enable_antisymmetric_modes": False,
    }
    plus, cross = GenerateWaveform(settings | {"approximant": "SEOBNRv5PHM"}).generate_td_polarizations()
    t = (float(plus.epoch) + plus.deltaT * np.arange(plus.data.length)) / light
    assert lal_mismatch(model, SOURCE, polarisations_of(t, plus.data.data - 1j * cross.data.data), 0.015, 0.15) < 0.02


def test_example_gives_lals_polarisations():
    model, scale = load_model("model_precessing.py", folder=CONFIGS), time_scale(SOURCE)
    wave = polarisations_of(*lal_in_time(SOURCE, 0.5 * scale, 0.006 / scale, model.modes))
    # LAL's series change by this much with their first sample. Mirroring its modes would err by 0.3.
    assert lal_mismatch(model, SOURCE, wave, 0.015, 0.15) < 0.02
    assert abs(origin_of(model, own_form(model, SOURCE)).time) < 30 * scale


def told_asymmetry(caplog):
    [size] = re.findall(r"lack the mirror symmetry .* by (\S+)% of their amplitude", caplog.text)
    return float(size) / 100


@pytest.mark.parametrize("precessing", [True, False])
def test_asymmetry_is_measured_and_told_once(tmp_path, caplog, precessing):
    source = SOURCE if precessing else tilted_source(4e6, 0.5, (0, 0, 0.3), (0, 0, 0))
    model = plugin(tmp_path, source, precessing=precessing, change="h * (1 + 0.03 * np.sign(m) * (m % 2 == 0))")
    for _ in range(2):
        model.generate(model.binary(own_form(load_model("IMRPhenomTPHM"), source)), REACH)
    # The (2,2) mode has nine tenths of the energy.
    assert told_asymmetry(caplog) == pytest.approx(0.03 * 0.95, rel=0.06)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precessing": False}, r"mirror images.*precessing=True"),
        ({"wanted": "j > 0"}, r"keys \(2, -2\)"),
        ({"finish": "h.conj()"}, "conjugate"),
        ({"shift": 7000}, "time zero"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_faulty_model_fails_with_its_cause(tmp_path, options, message):
    model = plugin(tmp_path, **options)
    with pytest.raises(WaveformError, match=message):
        model.generate(model.binary(own_form(load_model("IMRPhenomTPHM"), SOURCE)), REACH)


def test_kinds_of_model_that_cannot_precess_are_refused():
    with pytest.raises(ValueError, match="given in time"):
        frequency_domain(precessing=True)
    with pytest.raises(ValueError, match="uneven times"):
        time_domain(precessing=True, any_step=True)


def test_asymmetric_spectra_are_told(tmp_path, caplog):
    (tmp_path / "mine.py").write_text(
        "from mpirift.waveforms.plugin import frequency_domain\n"
        "from mpirift.waveforms.registry import load_model\n"
        "@frequency_domain()\n"
        "def mine(binary, f):\n"
        "    [h] = load_model('IMRPhenomD').generate(binary, None).spectra(f)\n"
        "    return {(2, 2): 1.02 * h, (2, -2): 0.98 * h.conj()}\n"
    )
    load_model("mine.py", folder=tmp_path).generate(TABLE_1, REACH)
    assert told_asymmetry(caplog) == pytest.approx(0.02)


def test_asymmetric_simulation_is_told_or_refused(tmp_path, caplog):
    def scaled(factor):
        with h5py.File(path := write_simulation(tmp_path / "nr.h5", TABLE_1), "a") as file:
            file["amp_l2_m-2/Y"][:] *= factor
        return str(path)

    load_model(scaled(1.0))
    assert not caplog.text
    load_model(scaled(1.04))
    assert told_asymmetry(caplog) == pytest.approx(0.02 * 0.95, rel=0.1)
    with pytest.raises(InputError, match="mirror images"):
        load_model(scaled(1.5))
