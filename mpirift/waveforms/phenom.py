"""LALSimulation's frequency-domain models, each as a function of `frequency_domain.RawModes`."""

from collections.abc import Sequence

import lal
import lalsimulation
import numpy as np

from mpirift.arrays import Complex, Real
from mpirift.harmonics import Mode
from mpirift.parameters import Binary

MEGAPARSEC = 1e6 * lal.PC_SI


def lal_binary(binary: Binary) -> tuple[float, float, float, float]:
    """Return the masses in kg, and the spins."""
    return binary.mass_1 * lal.MSUN_SI, binary.mass_2 * lal.MSUN_SI, binary.spin_1z, binary.spin_2z


def phenom_d(binary: Binary, modes: Sequence[Mode], f: Real, f_ref: float) -> list[Complex]:
    """IMRPhenomD, which LAL returns as the mode times sqrt(5 / 16 pi): a shorter distance undoes that."""
    distance = MEGAPARSEC * np.sqrt(5 / (16 * np.pi))
    return [lalsimulation.SimIMRPhenomDFrequencySequence(f, 0.0, f_ref, *lal_binary(binary), distance, None,
                                                         lalsimulation.NoNRT_V).data.data]


def phenom_xhm(binary: Binary, modes: Sequence[Mode], f: Real, f_ref: float) -> list[Complex]:
    """IMRPhenomXHM, whose (2,2) mode is IMRPhenomXAS. The one-mode call uses no multibanding."""
    if f.size == 1:  # LAL complains of a list whose first and last entries are equal
        return [mode[:1] for mode in phenom_xhm(binary, modes, f * [1, 2], f_ref)]
    source = lal_binary(binary)
    return [lalsimulation.SimIMRPhenomXHMFrequencySequenceOneMode(f, *source, ell, -m, MEGAPARSEC, 0.0, f_ref,
                                                                  None).data.data for ell, m in modes]
