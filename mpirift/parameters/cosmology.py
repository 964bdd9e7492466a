"""Redshift and comoving volume. The default is the flat Planck 2015 cosmology, which LISA-RIFT and bilby also use."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from mpirift.constants import SPEED_OF_LIGHT
from mpirift.numerics.arrays import Real
from mpirift.spelling import lookup

_LN_Z = np.linspace(np.log(1e-8), np.log(1e3), 12001)
#: Planck 2015's matter, with the massive neutrino, and its photons and two massless neutrinos.
_MATTER, _RADIATION = 0.3089, 7.9e-5


@dataclass(frozen=True)
class Cosmology:
    """A flat cosmology. It is plain numbers, so a worker that is sent one needs no astropy."""

    #: As the settings spell it.
    name: str = "Planck15"
    #: In km/s/Mpc.
    hubble_constant: float = 67.74
    #: ln(H(z) / H_0), evenly spaced in ln z. None are needed for the default.
    ln_expansion: tuple[float, ...] = ()

    def redshift(self, distance: ArrayLike) -> Real:
        """Return the redshift at a luminosity distance (Mpc)."""
        return np.exp(np.interp(np.log(distance), _table(self)[0], _LN_Z))

    def luminosity_distance(self, redshift: ArrayLike) -> Real:
        """Invert `redshift`."""
        return np.exp(np.interp(np.log(redshift), _LN_Z, _table(self)[0]))

    def comoving_volume_density(self, distance: ArrayLike) -> Real:
        """Return dV_c/dD_L (Mpc^2), over the whole sky, at a luminosity distance (Mpc)."""
        ln_distance, ln_density, _ = _table(self)
        return np.exp(np.interp(np.log(distance), ln_distance, ln_density))

    def redshift_slope(self, distance: ArrayLike) -> Real:
        """Return dz/dD_L (1/Mpc) at a luminosity distance (Mpc)."""
        ln_distance, _, ln_slope = _table(self)
        return np.exp(np.interp(np.log(distance), ln_distance, ln_slope))


PLANCK15 = Cosmology()


@cache
def named_cosmology(name: str) -> Cosmology:
    """Return one of astropy's, or the flat one that is named `H0, Omega_m`. Raise ValueError for any other name."""
    if lookup(name, [PLANCK15.name]):
        return PLANCK15
    import astropy.cosmology  # takes a second, so the default does without

    available = astropy.cosmology.realizations.available
    if known := lookup(name, available):
        name, model = known, getattr(astropy.cosmology, known)
    else:
        try:
            hubble_constant, matter = map(float, name.replace(",", " ").split())
        except ValueError:
            raise ValueError(f"expected one of {', '.join(available)}, or 'H0, Omega_m', got {name!r}") from None
        if not (10 <= hubble_constant <= 200 and 0 < matter <= 1):
            raise ValueError(f"H0 must lie between 10 and 200 km/s/Mpc, and Omega_m between 0 and 1, got {name}")
        name, model = f"{hubble_constant!r}, {matter!r}", astropy.cosmology.FlatLambdaCDM(hubble_constant, matter)
    return Cosmology(name, float(model.H0.value), tuple(np.log(model.efunc(np.exp(_LN_Z[::6]))).tolist()))


@cache
def _table(cosmology: Cosmology) -> tuple[Real, Real, Real]:
    """Return the logarithms of D_L, dV_c/dD_L and dz/dD_L."""
    z = np.exp(_LN_Z)
    if cosmology.ln_expansion:
        expansion = np.exp(np.interp(_LN_Z, _LN_Z[::6], cosmology.ln_expansion))
    else:
        expansion = np.sqrt(_RADIATION * (1 + z) ** 4 + _MATTER * (1 + z) ** 3 + 1 - _MATTER - _RADIATION)
    rate = SPEED_OF_LIGHT / (1e3 * cosmology.hubble_constant) / expansion
    comoving = rate[0] * z[0] + np.concatenate(([0], np.cumsum(np.diff(z) * (rate[1:] + rate[:-1]) / 2)))
    slope = 1 / (comoving + (1 + z) * rate)
    return np.log((1 + z) * comoving), np.log(4 * np.pi * comoving**2 * rate * slope), np.log(slope)


#: In the default cosmology.
redshift = PLANCK15.redshift
