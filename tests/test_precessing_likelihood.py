"""A precessing binary's marginal likelihood against brute force, and a whole analysis against LAL's waveform."""

import numpy as np
import pytest
from brute_force import PrecessingToy

from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import VIEW_SPINS


def tilted(*spins):
    return Binary(3e6, 1e6, 0.4, -0.2, dict(zip(VIEW_SPINS, spins, strict=True)) | {"reference_frequency": 6e-4})


@pytest.mark.parametrize("snr", [20, 1000])
@pytest.mark.parametrize(
    ("iota", "spins"),
    [
        (1.0, (0.6, 0.3, -0.2, 0.5)),
        (1.6, (-0.1, 0.8, 0.7, 0.0)),
        (0.05, (0.03, 0.0, 0.0, 0.05)),
        (2.6, (0.2, -0.5, 0, 0)),
    ],
)
def test_marginal_likelihood_against_brute_force(snr, iota, spins):
    toy = PrecessingToy(snr, iota, round(10 * iota), tilted(*spins))
    error_n = toy.marginalised(np.arange(10), polarised=True)["ln_marginal"] - toy.ln_marginal()
    assert abs(error_n).max() < 0.05
