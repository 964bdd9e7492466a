"""The weights of the modes in the polarisations, against LAL's harmonics and LAL's own polarisations."""

import lal
import lalsimulation
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from waveform_cases import TABLE_1

from mpirift.waveforms.harmonics import polarisation_weights
from mpirift.waveforms.lal_models import MEGAPARSEC, lal_binary, phenom_xhm

MODES = tuple((ell, m) for ell in range(2, 9) for m in range(ell, 0, -1))
angles = st.floats(0, 2 * np.pi)


@given(st.floats(0, np.pi), angles, angles)
def test_weights_are_lal_harmonics_turned_by_twice_psi(iota, phase, psi):
    for (ell, m), (plus, cross) in zip(MODES, polarisation_weights(MODES, iota, phase, psi), strict=True):
        direct = lal.SpinWeightedSphericalHarmonic(iota, phase, -2, ell, -m)
        mirror = (-1) ** ell * np.conj(lal.SpinWeightedSphericalHarmonic(iota, phase, -2, ell, m))
        assert plus - 1j * cross == pytest.approx(direct * np.exp(-2j * psi), abs=1e-11)
        assert plus + 1j * cross == pytest.approx(mirror * np.exp(2j * psi), abs=1e-11)


@pytest.mark.parametrize("iota", [0.0, 0.7, np.pi / 2, 2.5])
def test_weighted_modes_are_lal_polarisations(iota):
    modes, f = ((2, 2), (2, 1), (3, 3), (4, 4)), np.geomspace(2e-4, 1e-2, 50)
    array, settings, (mass_1, mass_2, *spins) = (
        lalsimulation.SimInspiralCreateModeArray(),
        lal.CreateDict(),
        lal_binary(TABLE_1),
    )
    for ell, m in modes:
        lalsimulation.SimInspiralModeArrayActivateMode(array, ell, m)
        lalsimulation.SimInspiralModeArrayActivateMode(array, ell, -m)
    lalsimulation.SimInspiralWaveformParamsInsertModeArray(settings, array)
    plus, cross = lalsimulation.SimIMRPhenomXHMFrequencySequence(
        f, mass_1, mass_2, *spins, MEGAPARSEC, iota, 0.0, 1e-3, settings
    )
    # LAL's observer stands at an azimuth of pi/2.
    ours_pf = polarisation_weights(modes, iota, np.pi / 2, 0.0).T @ np.array(phenom_xhm(TABLE_1, modes, f, 1e-3))
    np.testing.assert_allclose(
        ours_pf / abs(plus.data.data), [plus.data.data, cross.data.data] / abs(plus.data.data), atol=1e-8
    )
