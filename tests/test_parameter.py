"""A parameter is declared once, and everything else follows."""

import json

import h5py
import numpy as np
import pytest
from analysis_cases import configure

import mpirift
from mpirift.checkpoints.schema import read_analysis
from mpirift.parameters.parameter import SOURCE_PARAMETERS, Parameter, intrinsic_parameters
from mpirift.runtime.checkpoint import read_checkpoint
from mpirift.waveforms import lal_models, registry


def rippled(binary, modes, f, f_ref):
    turn_f = binary.extra["ripple"] * np.sin(6 * np.log(f / 1e-3))
    return [strain_f * np.exp(1j * turn_f) for strain_f in lal_models.phenom_d(binary, modes, f, f_ref)]


def test_one_declaration_in_a_model_gives_keys_a_coordinate_a_column_and_a_prior_for_bilby(tmp_path, monkeypatch):
    parameters = intrinsic_parameters(Parameter("ripple", (-0.3, 0.3)))
    row = registry._in_frequency("Rippled", ((2, 2),), rippled, cutoff=0.2, costly=False, parameters=parameters)
    monkeypatch.setattr(registry, "_BUILT_IN", (*registry._BUILT_IN, row))
    config = configure(
        tmp_path,
        run={"effective_samples": 300},
        waveform={"model": "Rippled"},
        injection={"ripple": 0.08},
        start={"ripple": 0.0},
        prior={"ripple": "-0.1, 0.2"},
    )
    result = mpirift.analyse(config.path, quiet=True)
    assert "ripple" in read_analysis(read_checkpoint(result.folder)).history.names
    assert list(result.posterior)[len(SOURCE_PARAMETERS)] == "ripple"
    assert 0.04 < np.quantile(result.posterior["ripple"], 0.05) < 0.08 < np.quantile(result.posterior["ripple"], 0.95)
    assert result.summary["truth"]["ripple"] == 0.08
    with h5py.File(result.folder / "result.hdf5") as file:
        prior = json.loads(file["priors"][()])["ripple"]
        assert b"ripple" in file["search_parameter_keys"][()] and "ripple" in file["posterior"]
    assert (prior["__name__"], prior["kwargs"]) == ("Uniform", {"name": "ripple", "minimum": -0.1, "maximum": 0.2})


def test_part_of_a_period_is_not_periodic():
    angle = Parameter("angle", (0, 2 * np.pi), periodic=True)
    assert angle.within((0, 6.283)) is angle and angle.wrapped(-1.0) == pytest.approx(2 * np.pi - 1)
    assert not angle.within((1, 2)).periodic and not angle.within((1, 2)).allows(3)
