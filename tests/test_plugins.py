"""Users' own models, in either domain and in any convention, against the built-in ones that they wrap."""

import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import small_run
from waveform_cases import MONTH, TABLE_1, binary_of, mismatch, waveform_mismatch

from mpirift.config import read_config
from mpirift.config.config import SECTIONS
from mpirift.config.keys import key_names
from mpirift.errors import InputError, WaveformError
from mpirift.pipeline import dispatch
from mpirift.runtime.pool import SerialPool
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.plugin import frequency_domain
from mpirift.waveforms.registry import load_model

CONFIGS = Path(__file__).parents[1] / "configs"

IN_FREQUENCY = """
import numpy as np
from mpirift.waveforms.plugin import frequency_domain
from mpirift.waveforms.registry import load_model
BASE = load_model("IMRPhenomXHM", ((2, 2), (2, 1), (3, 3), (4, 4)))

@frequency_domain(modes=BASE.modes[::-1], {options})
def mine(binary, f):
    open(__file__ + ".calls", "a").write(".")
    strains = BASE.generate(binary, None).spectra(f)
    return {{(ell, m): {change} for (ell, m), h in zip(BASE.modes, strains)}}
"""

IN_TIME = """
import numpy as np
from mpirift.waveforms.plugin import time_domain
from waveform_cases import lal_modes_in_time

@time_domain(modes=[(2, 2), (2, 1), (3, 3), (4, 4), (5, 5)], {options})
def mine(binary, step, f_start):
    t, modes = lal_modes_in_time("IMRPhenomTHM", binary, step, f_start)
    kept = {kept}
    return t[kept] + 12345, {{(ell, m): ({change})[kept] for (ell, m), h in modes.items()}}
"""


def plugin(folder, template, change="h", options="", kept="slice(None)", modes=None):
    (folder / "mine.py").write_text(template.format(change=change, options=options, kept=kept))
    return load_model("mine.py", modes, folder)


@pytest.mark.parametrize("options", ["", "costly=False"])
@pytest.mark.parametrize("change", ["h", "-h", "h * (-1) ** m", "h * np.exp(1j * (0.9 * m - 2 * np.pi * f * 5e4))"])
def test_frequency_plugin_is_brought_to_the_common_convention(tmp_path, change, options):
    model = plugin(tmp_path, IN_FREQUENCY, change, options)
    for binary in (TABLE_1, binary_of(3e5, 0.9, -0.7, 0.2), binary_of(2e7, 1, 0.5, 0.5)):
        built_in = load_model("IMRPhenomXHM", model.modes).generate(binary, MONTH)
        assert waveform_mismatch(built_in, model.generate(binary, MONTH), MONTH) < 1e-10


@pytest.mark.parametrize("exact", [False, True])
def test_costly_waveform_is_one_call(tmp_path, exact):
    waveform = plugin(tmp_path, IN_FREQUENCY).generate(TABLE_1, MONTH, exact)
    f, built_in = np.geomspace(2e-4, 1e-2, 20000), load_model("IMRPhenomXHM").generate(TABLE_1, MONTH)
    assert mismatch(built_in.spectra(f)[0], waveform.spectra(f)[0]) < 1e-12
    np.testing.assert_allclose(waveform.times(f[:15000])[0], built_in.times(f[:15000])[0], rtol=1e-5, atol=1)
    assert (tmp_path / "mine.py.calls").read_text() == "."


@pytest.mark.parametrize(
    ("change", "options", "kept"),
    [
        ("h", "", "slice(None)"),
        ("-h * np.exp(0.7j * m)", "any_step=True", "slice(None)"),
        ("h * (-1) ** m", "", "(t > -500 * binary.time_scale) | (np.arange(t.size) % 20 == 0)"),
    ],
)
def test_time_plugin_is_brought_to_the_common_convention(tmp_path, change, options, kept):
    model, reach = plugin(tmp_path, IN_TIME, change, options, kept), Reach(1e-4, 1e6)
    built_in = load_model("IMRPhenomTHM").generate(TABLE_1, reach)
    assert waveform_mismatch(built_in, model.generate(TABLE_1, reach), reach) < 1e-8


def test_example_dephases_the_inspiral_as_it_says():
    model = load_model("model_dephasing.py", folder=CONFIGS)
    assert {name: model.parameters[name].limits for name in model.extra_names} == {"dephasing": (-0.05, 0.05)}
    f = np.geomspace(2e-4, 3e-3, 100)
    plain, changed = (
        model.generate(replace(TABLE_1, extra={"dephasing": value}), MONTH).spectra(f) for value in (0, 0.002)
    )
    assert mismatch(plain, load_model("IMRPhenomXHM").generate(TABLE_1, MONTH).spectra(f)) < 1e-12
    # The new origin adds a line.
    rest = np.angle(changed[0] / plain[0]) + 0.002 / (np.pi * TABLE_1.time_scale * f)
    np.testing.assert_allclose(rest, np.polyval(np.polyfit(f, rest, 1), f), atol=1e-7)


def test_example_in_time_has_the_amplitudes_of_the_model_that_it_calls():
    model, reach = load_model("model_in_time.py", folder=CONFIGS), Reach(1e-4, 1e6)
    built_in = load_model("IMRPhenomTHM", model.modes)
    assert waveform_mismatch(built_in.generate(TABLE_1, reach), model.generate(TABLE_1, reach), reach) < 1e-8


def test_model_works_in_another_process_as_it_was_when_loaded(tmp_path):
    model = plugin(tmp_path, IN_FREQUENCY)
    doubled = plugin(tmp_path, IN_FREQUENCY, "2 * h")
    assert doubled.identity != model.identity
    program = (
        "import pickle, sys, numpy; model, *where = pickle.load(sys.stdin.buffer);"
        "print(abs(model.generate(*where).spectra(numpy.array([1e-3]))[0, 0]))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps((model, TABLE_1, MONTH)), check=True, capture_output=True
    ).stdout
    assert 2 * float(printed) == pytest.approx(
        abs(doubled.generate(TABLE_1, MONTH).spectra(np.array([1e-3]))[0, 0]), rel=1e-12, abs=0
    )


def test_module_beside_the_configuration_and_choice_among_functions(tmp_path):
    text = (
        IN_FREQUENCY.format(change="h", options="")
        + "\nother = frequency_domain()(lambda binary, f: mine(binary, f))\n"
    )
    (tmp_path / "two_models.py").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert load_model("two_models:other", folder=tmp_path).modes == ((2, 2),)
    assert (
        load_model("two_models.py:mine", folder=tmp_path).identity
        == load_model("two_models:mine", folder=tmp_path).identity
    )
    for name in ("two_models.py", "two_models.py:BASE", "two_models:mien"):
        with pytest.raises(InputError, match="one of :mine, :other"):
            load_model(name, folder=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("extra={'mass_1': (0, 1)}", "cannot name an extra"),
        ("extra={'redshift': (0, 1)}", "cannot name an extra"),
        ("extra={'a b': (0, 1)}", "cannot name an extra"),
        ("extra={'spin_1x': (-1, 1)}", "spin_1x.*precessing=True"),
        ("extra={'S2y': (-1, 1)}", "precessing=True"),
        ("extra={'chi_p': (0, 1)}", "precessing=True"),
        ("extra={'tilt_2': (0, 3)}", "precessing=True"),
        ("extra={'a': (1, 0)}", "a needs a finite range"),
        ("mass_ratio=(1, 8)", "mass_ratio needs"),
        ("periodic=['a']", "periodic names"),
        ("spin=(0, 1)", "spin is none of .*spin_1z"),
        ("cutoff=0.02", "ringdown"),
        ("undefined", "SyntaxError"),
    ],
)
def test_bad_declaration_is_refused_with_its_cause(tmp_path, options, message):
    with pytest.raises(InputError, match=f"mine.py.*{message}"):
        plugin(tmp_path, IN_FREQUENCY, options=options)


@pytest.mark.parametrize(
    ("template", "change", "kept", "message"),
    [
        (IN_FREQUENCY, "h / undefined", "", r"NameError.*mine.py, line 11"),
        (IN_FREQUENCY, "h[1:]", "", "array of shape"),
        (IN_FREQUENCY, "h * np.nan", "", "not finite"),
        (IN_FREQUENCY, "h.conj()", "", "conjugate"),
        (IN_FREQUENCY, "h * (f * binary.time_scale < 0.02)", "", "no merger"),
        (IN_TIME, "h.conj()", ":", "conjugate"),
        (IN_TIME, "h * np.nan", ":", "finite"),
        (IN_TIME, "h", "t > -1e5", "raise f_min"),
        (IN_TIME, "h", "t < -1e3", "ringdown"),
        (IN_TIME, "h", "slice(None, None, 100)", "less than pi"),
    ],
    ids=lambda value: value[:30],
)
def test_faulty_model_fails_with_its_cause(tmp_path, template, change, kept, message):
    with pytest.raises(WaveformError, match=message):
        plugin(tmp_path, template, change, kept=kept.replace(":", "slice(None)")).generate(TABLE_1, Reach(1e-4, 1e6))


def test_dephasing_becomes_a_dimension_of_the_posterior_and_is_recovered(tmp_path):
    text = small_run.CONFIG.format(folder=tmp_path).replace(
        "IMRPhenomD", f"{CONFIGS / 'model_dephasing.py'}\nmodes = 22, 33"
    )
    text = text.replace("noise = gaussian", "noise = none").replace("60000", "10000\ndephasing = 0.02")
    (tmp_path / "run.ini").write_text(text + "[prior]\nfixed = spins\n")
    assert dispatch.run(read_config(tmp_path / "run.ini"), SerialPool())
    posterior = np.genfromtxt(tmp_path / "run" / "posterior.dat", names=True)
    dephasing = posterior["dephasing"]
    # Without noise the posterior is centred on the truth. The start, at zero, lies far outside it.
    assert dephasing.std() < 0.02 / 5
    assert abs(dephasing.mean() - 0.02) < 0.3 * dephasing.std()
    # Under the name of any other column or key, one of the two would have been lost.
    keys = [name for section in ("start", "prior", "injection") for name in key_names(SECTIONS[section])]
    for name in {*posterior.dtype.names, *keys} - {"dephasing"}:
        with pytest.raises(ValueError, match="cannot name an extra"):
            frequency_domain(extra={name: (0, 1)})
