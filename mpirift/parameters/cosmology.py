"""Redshift and comoving volume in the flat Planck 2015 cosmology, which LISA-RIFT and bilby also use."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from mpirift.constants import SPEED_OF_LIGHT
from mpirift.numerics.arrays import Real

_HUBBLE_DISTANCE = SPEED_OF_LIGHT / 67.74e3  # Mpc
_MATTER = 0.3089  # with the massive neutrino
_RADIATION = 7.9e-5  # photons and the two massless neutrinos


@cache
def _table() -> tuple[Real, Real, Real]:
    """Return the logarithms of D_L, z and dV_c/dD_L, for z from 1e-8 to 1000."""
    ln_z = np.linspace(np.log(1e-8), np.log(1e3), 12001)
    z = np.exp(ln_z)
    rate = _HUBBLE_DISTANCE / np.sqrt(_RADIATION * (1 + z) ** 4 + _MATTER * (1 + z) ** 3 + 1 - _MATTER - _RADIATION)
    comoving = rate[0] * z[0] + np.concatenate(([0], np.cumsum(np.diff(z) * (rate[1:] + rate[:-1]) / 2)))
    density = 4 * np.pi * comoving**2 * rate / (comoving + (1 + z) * rate)
    return np.log((1 + z) * comoving), ln_z, np.log(density)


def redshift(distance: ArrayLike) -> Real:
    """Return the redshift at a luminosity distance (Mpc)."""
    ln_distance, ln_z, _ = _table()
    return np.exp(np.interp(np.log(distance), ln_distance, ln_z))


def luminosity_distance(redshift: ArrayLike) -> Real:
    """Invert `redshift`."""
    ln_distance, ln_z, _ = _table()
    return np.exp(np.interp(np.log(redshift), ln_z, ln_distance))


def comoving_volume_density(distance: ArrayLike) -> Real:
    """Return dV_c/dD_L (Mpc^2), over the whole sky, at a luminosity distance (Mpc)."""
    ln_distance, _, ln_density = _table()
    return np.exp(np.interp(np.log(distance), ln_distance, ln_density))
