"""The warning about a source that lies beyond its model's calibration."""

from dataclasses import replace

import numpy as np

from mpirift.diagnosis.calibration import check_calibration
from mpirift.waveforms.registry import MODELS

MODEL, EVEN = MODELS["IMRPhenomXHM"], np.linspace(-1, 1, 1000)
INSIDE = {"mass_ratio": 0.5 + 0.1 * EVEN, "spin_1z": np.full(1000, 0.99), "spin_2z": EVEN}


def test_a_spin_on_the_edge_or_not_measured_is_no_cause_for_a_warning():
    assert check_calibration(MODEL, INSIDE) == ("The source lies within the calibration of IMRPhenomXHM.", ())


def test_the_warning_names_each_parameter_that_is_beyond_and_is_not_serious():
    beyond = INSIDE | {"mass_ratio": 0.045 + 0.01 * EVEN, "spin_1z": 0.998 + 0.001 * EVEN}
    [warning] = check_calibration(MODEL, beyond)[1]
    assert "75% of the posterior of mass_ratio" in warning["message"]
    assert "100% of the posterior of spin_1z" in warning["message"]
    assert "spin_2z" not in warning["message"] and not warning["serious"]
    assert not check_calibration(replace(MODEL, calibration={}), beyond)[1]
