"""A precessing source's signal, against a response in the time domain. benchmarks/precessing_response.py has more."""

import pytest
from precessing_cases import residual_snr, tilted_source


@pytest.mark.parametrize(
    ("name", "total_mass", "binary", "duration"),
    [
        ("IMRPhenomXPHM", 3e6, (0.1, (0.2, 0.9, -0.2), (0.5, 0, 0.5)), 2e5),
        ("IMRPhenomXPHM", 1e7, (0.15, (0.1, 0.05, -0.94), (0, 0.2, -0.5)), 8e5),
        # A long signal's sidebands pass a frequency hours apart.
        ("IMRPhenomXPHM", 1e5, (0.1, (0.2, 0.9, -0.2), (0.5, 0, 0.5)), 4e5),
        # Its counter-rotating part, which is left out, grows with the tilts.
        ("IMRPhenomTPHM", 3e6, (0.5, (0.05, 0.05, 0.6), (0, -0.1, 0.2)), 5e4),
    ],
)
def test_residual_is_below_one_at_an_snr_of_1000(name, total_mass, binary, duration):
    assert residual_snr(name, tilted_source(total_mass, *binary), duration) < 1
