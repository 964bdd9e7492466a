"""Choosing a model by name, and what is checked before any work."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import h5py
import pytest
from waveform_cases import binary_of

from mpirift.config.sections.template import parse_model
from mpirift.errors import InputError
from mpirift.parameters.parameter import Parameter, intrinsic_parameters
from mpirift.waveforms.interface import write_modes
from mpirift.waveforms.registry import MODELS, guide_model, load_model

DATA_FILES = {
    "NRHybSur3dq8": "NRHybSur3dq8_lal_v1.0.h5",
    "SEOBNRv4HM_ROM": "SEOBNRv4HMROM_v1.0.hdf5",
    "SEOBNRv5HM_ROM": "SEOBNRv5HMROM_v1.0.hdf5",
}


def test_names_take_any_case_and_modes_start_with_the_dominant_one():
    model = load_model(" imrphenomthm ", ((3, 3), (2, 2), (3, 3)))
    assert (model.name, model.modes, model.identity) == ("IMRPhenomTHM", ((2, 2), (3, 3)), "IMRPhenomTHM 22 33")


@pytest.mark.parametrize(
    ("name", "modes", "message"),
    [
        ("PhenomXHM", None, "did you mean IMRPhenomXHM"),
        ("taylor", None, "Give one of IMRPhenomD"),
        ("IMRPhenomD", ((2, 2), (3, 3)), "has no mode 33; it has 22"),
        ("IMRPhenomXHM", ((3, 3),), "must include 22"),
        ("absent.py", None, "absent.py"),
        ("absent.h5", None, "absent.h5"),
        ("no.such.module:f", None, "No module named"),
    ],
)
def test_bad_choice_names_its_cause(name, modes, message):
    with pytest.raises(InputError, match=message):
        load_model(name, modes)


def test_the_manual_lists_every_built_in_model_as_it_is():
    manual = (Path(__file__).parents[1] / "docs/models.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (22[ \d]*)" + r" \| (1/\d+), ([\d.]+)" * 3, manual, re.MULTILINE)

    def ends(ranges):
        return [ranges["mass_ratio"][0], ranges["spin_1z"][1]]

    assert {name: [modes.replace(" ", ", "), *(float(Fraction(x)) for x in rest)] for name, modes, *rest in rows} == {
        name: [
            write_modes(model.modes),
            *ends({key: parameter.limits for key, parameter in model.limits.items()}),
            *ends({key: parameter.limits for key, parameter in model.parameters.items()}),
            *ends(model.calibration),
        ]
        for name, model in MODELS.items()
    }


def test_guide_is_cheap_and_shares_the_modes():
    guide, cheap = guide_model(load_model("IMRPhenomTHM")), load_model("IMRPhenomD")
    assert (guide.costly, guide.modes) == (False, ((2, 2), (2, 1), (3, 3), (4, 4)))
    assert guide_model(cheap) is cheap


@pytest.mark.parametrize("name", DATA_FILES)
def test_data_file_is_checked_first(name, tmp_path, monkeypatch):
    monkeypatch.setenv("LAL_DATA_PATH", f"{tmp_path / 'elsewhere'}:{tmp_path}")
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    with pytest.raises(InputError, match=f"{DATA_FILES[name]}, which was not found.*zenodo.*LAL_DATA_PATH"):
        load_model(name)
    (tmp_path / DATA_FILES[name]).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match="not an HDF5 file"):
        load_model(name)
    h5py.File(tmp_path / DATA_FILES[name], "w").close()
    assert load_model(name).modes == MODELS[name].modes


@pytest.mark.parametrize("name", DATA_FILES)
def test_lal_takes_the_call_of_a_model_as_far_as_its_file(name):
    """LAL checks its arguments first. It looks for the file only once in a process's life, so this needs a new one."""
    code = (
        "import numpy as np; from waveform_cases import MONTH, TABLE_1; from mpirift.waveforms.registry import MODELS; "
        f"assert np.isfinite(MODELS['{name}'].generate(TABLE_1, MONTH).spectra(np.array([1e-3]))).all()"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ended = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    if ended.returncode:  # as it must be, unless the file is installed
        assert f"Unable to resolve data file '{DATA_FILES[name]}'" in ended.stderr.partition("\n")[0]
        assert f"WaveformError: {name} failed" in ended.stderr.splitlines()[-1]


def test_violation_names_the_parameter_that_is_out():
    own = Parameter("angle", (0, 1), periodic=True), Parameter("size", (0, 1))
    model = replace(MODELS["IMRPhenomXAS"], parameters=intrinsic_parameters(*own, mass_ratio=(0.5, 0.5)), widest={})
    assert model.violation(binary_of(1e6, 0.5004, 0.99, 0, angle=7, size=1)) is None
    assert "mass_ratio is 0.51" in model.violation(binary_of(1e6, 0.51, 0, 0, angle=0, size=0))
    assert "spin_2z is -1" in model.violation(binary_of(1e6, 0.5, 0, -1, angle=0, size=0))
    assert "size is 2" in model.violation(binary_of(1e6, 0.5, 0, 0, angle=0, size=2))


def test_setting_makes_a_file_absolute_and_reads_back_the_same(tmp_path):
    (tmp_path / "my model.py").touch()
    text = parse_model("my model.py : modes", tmp_path)
    assert text == f"{tmp_path.resolve() / 'my model.py'}:modes" == parse_model(text, tmp_path / "elsewhere")
    assert parse_model("package.module:modes", tmp_path) == "package.module:modes"
    with pytest.raises(ValueError, match="no file"):
        parse_model("other.h5", tmp_path)
