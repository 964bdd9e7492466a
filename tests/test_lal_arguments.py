"""What is handed to LAL's reduced-order models, whose data files are too large for a test."""

import lalsimulation
import numpy as np
import pytest

from mpirift.parameters.binary import Binary
from mpirift.waveforms import lal_models


@pytest.mark.parametrize("version", [4, 5])
def test_nearly_equal_masses_reach_a_reduced_order_model_as_equal(monkeypatch, version):
    calls = []
    monkeypatch.setattr(
        lalsimulation, f"SimIMRSEOBNRv{version}HMROMFrequencySequence_Modes", lambda *given: calls.append(given)
    )
    getattr(lal_models, f"seobnr_v{version}hm_rom")(Binary(1e6 + 1e-3, 1e6, 0.5, 0.2), [], np.array([1e-3]), 1e-3)
    [(mass_1, mass_2, *spins)] = [given[5:9] for given in calls]
    assert (mass_1 / mass_2, spins) == (1, [0.5, 0.2])
