"""How the chirp mass that fits an inspiral follows the other parameters.

An inspiral measures little but df/dt. To that, each post-Newtonian term of the phase adds in proportion to its
coefficient, and LISA's acceleration in proportion to the direction of the source. The posterior is a thin sheet that
spans all mass ratios and spins, and is flat in those.
"""

import numpy as np

from mpirift.lisa import frames
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import BINARY_PARAMETERS
from mpirift.parameters.prior import Prior


def inspiral_trends(prior: Prior, intrinsic_nd: Real, sky_nd: Real) -> Real:
    """Return those coefficients at a fixed chirp mass (Blanchet, Living Rev. Relativ. 17, 2), and the direction."""
    columns = prior.columns(prior.space.confined(intrinsic_nd))
    mass_1, mass_2, spin_1z, spin_2z = (columns[name] for name in BINARY_PARAMETERS)
    total = mass_1 + mass_2
    eta, effective = mass_1 * mass_2 / total**2, (mass_1 * spin_1z + mass_2 * spin_2z) / total
    mean, unit = (spin_1z + spin_2z) / 2, eta**-0.2
    terms = [
        unit**2 * (3715 / 756 + 55 / 9 * eta),
        unit**3 * (113 / 3 * effective - 76 / 3 * eta * mean - 16 * np.pi),
        unit**4 * (30.10 + 53.86 * eta + 42.85 * eta**2 - 405 / 8 * effective**2 + 50 * eta * (spin_1z - spin_2z) ** 2),
        unit**5 * (160.6 - 22.7 * eta - 323.2 * effective + 299.5 * eta * mean),
        unit**6,
        unit**6 * effective,
    ]
    direction_nx = frames.direction(*sky_nd.T[:2]) if sky_nd.shape[1] > 1 else np.zeros((len(sky_nd), 3))
    return np.vstack([terms, direction_nx.T])
