"""Give any model's higher modes the signs of IMRPhenomXHM, whichever convention it came in.

With the (2,2) phase fixed, two choices are left: the overall sign of the strain, and which body the
orbital phase follows. Together they multiply mode m by i^(k (m - 2)), for k = 0 to 3. The post-Newtonian
amplitudes of the inspiral tell k.
"""

import numpy as np

from mpirift.arrays import Complex
from mpirift.harmonics import Mode
from mpirift.parameters import Binary
from mpirift.waveforms.interface import Model

# One of these is strong wherever any odd mode is.
_TELLING = ((2, 1), (3, 3))


def generated_modes(model: Model) -> tuple[Mode, ...]:
    """Return the model's chosen modes, followed by any others that are needed to tell their signs."""
    if all(m % 2 == 0 for _, m in model.modes):
        return model.modes
    return (*model.modes, *(mode for mode in model.unused_modes if mode in _TELLING))


def inspiral_amplitudes(modes: tuple[Mode, ...], binary: Binary, velocity: float) -> Complex:
    """Return each h_{l,-m} over |h22| at zero orbital phase; zero for modes too weak to tell a sign by.

    These are the leading terms of Blanchet, Living Rev. Relativ. 17, 2, and the (2,1) mode's first spin term.
    """
    total = binary.mass_1 + binary.mass_2
    delta, eta = (binary.mass_1 - binary.mass_2) / total, binary.mass_1 * binary.mass_2 / total**2
    spin = (binary.mass_1 * binary.spin_1z - binary.mass_2 * binary.spin_2z) / total
    known = {
        (2, 1): -1j * velocity * (delta / 3 - velocity * spin / 2),
        (3, 3): -0.75j * np.sqrt(15 / 14) * velocity * delta,
        (4, 3): 9j / (4 * np.sqrt(70)) * velocity**3 * delta * (1 - 2 * eta),
        (4, 4): -8 / 9 * np.sqrt(5 / 7) * velocity**2 * (1 - 3 * eta),
        (5, 5): 625j / (96 * np.sqrt(66)) * velocity**3 * delta * (1 - 2 * eta),
    }
    return np.array([known.get(mode, 0) for mode in modes], complex)


def sign_factors(modes: tuple[Mode, ...], overlap_m: Complex) -> Complex:
    """Return the factors that best turn the modes into others, given each mode times the other's conjugate."""
    factor_km = 1j ** (np.outer(range(4), [m - 2 for _, m in modes]) % 4)
    return factor_km[np.argmax((factor_km @ overlap_m).real)]
