"""The shapes that [prior] can name. Each is a density up to a constant; a new row is all that a new one needs."""

from collections.abc import Callable

import numpy as np

from mpirift.numerics.arrays import Real
from mpirift.parameters.cosmology import comoving_volume_density

Density = Callable[[Real], Real]

#: In luminosity distance (Mpc).
DISTANCE: dict[str, Density] = {
    "uniform": np.ones_like,
    "volume": np.square,
    "comoving_volume": comoving_volume_density,
}

#: In each spin's component along the orbital angular momentum.
SPINS: dict[str, Density] = {
    "uniform": np.ones_like,
    # A uniform magnitude up to one, in any direction. The cap takes off a millionth of it.
    "isotropic": lambda spin: -np.log(np.maximum(abs(spin), 1e-6)),
}

#: In ecliptic latitude.
LATITUDE: dict[str, Density] = {
    "isotropic": np.cos,
    "uniform_latitude": np.ones_like,
}
