"""The prior, normalised over its bounds, and the coordinates in which grids are laid.

A point's intrinsic coordinates run from the worst measured to the best:

    spin_2z,  (m1 - m2) / (m1 + m2),  the model's extra parameters,  spin_1z,  ln(chirp mass).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from mpirift.numerics.arrays import Boolean, Range, Real
from mpirift.parameters import densities
from mpirift.parameters.binary import Binary, component_masses

#: Where each of the four usual coordinates stands.
SPIN_2, DIFFERENCE, SPIN_1, LN_CHIRP_MASS = 0, 1, -2, -1
EXTRA = slice(2, -2)


def _flip(value: float) -> float:
    """Turn the mass ratio into the mass difference, or back."""
    return (1 - value) / (1 + value)


def _difference_density(difference: Real) -> Real:
    """Uniform component masses have dm1 dm2 = M^2 / 2 d(difference) d(ln chirp mass), a product of two factors."""
    return (1 - difference**2) ** -1.2


def _ln_chirp_mass_density(ln_chirp_mass: Real) -> Real:
    return np.exp(2 * ln_chirp_mass)


@cache
def _integral(density: densities.Density, low: float, high: float) -> float:
    """Integrate by midpoints that crowd towards the ends, where a density may be steep."""
    angle = (np.arange(2**14) + 0.5) * np.pi / 2**14
    return (high - low) / 2 * np.pi * np.mean(density(low + (high - low) * np.sin(angle / 2) ** 2) * np.sin(angle))


@dataclass(frozen=True)
class Prior:
    """Bounds and densities. A range whose ends are equal holds its parameter fixed."""

    chirp_mass: Range
    mass_ratio: Range
    spin_1z: Range
    spin_2z: Range
    luminosity_distance: Range
    lisa_time: Range
    distance: str = "uniform"
    spins: str = "uniform"
    sky: str = "isotropic"
    #: The ecliptic longitude and latitude, if they are held fixed.
    fixed_sky: tuple[float, float] | None = None
    extra: Mapping[str, Range] = field(default_factory=dict)
    #: Those of `extra` whose range is one period.
    periodic: tuple[str, ...] = ()
    #: How far the coordinates' bounds are moved from the ranges above: not at all, except for periodic ones.
    seam_shifts: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def bounds_bd(self) -> Real:
        """The lower and the upper bounds of the intrinsic coordinates."""
        extra = [np.add(ends, self.seam_shifts.get(name, 0.0)) for name, ends in self.extra.items()]
        difference = _flip(self.mass_ratio[1]), _flip(self.mass_ratio[0])
        return np.array([self.spin_2z, difference, *extra, self.spin_1z, np.log(self.chirp_mass)], float).T

    @cached_property
    def free_d(self) -> Boolean:
        """Which intrinsic coordinates vary."""
        return self.bounds_bd[0] < self.bounds_bd[1]

    def centred_on(self, intrinsic_d: Real) -> "Prior":
        """Return the same prior, with the seam of each periodic parameter opposite this point."""
        values = dict(zip(self.extra, intrinsic_d[EXTRA], strict=True))
        return replace(self, seam_shifts={name: values[name] - sum(self.extra[name]) / 2 for name in self.periodic})

    def coordinates(self, binary: Binary) -> Real:
        """Return a binary's intrinsic coordinates."""
        return np.array(
            [
                binary.spin_2z,
                _flip(binary.mass_2 / binary.mass_1),
                *(binary.extra[name] for name in self.extra),
                binary.spin_1z,
                math.log(binary.chirp_mass),
            ]
        )

    def _extra_values(self, values: list) -> dict:
        named = dict(zip(self.extra, values, strict=True))
        for name in self.periodic:
            low, high = self.extra[name]
            named[name] = low + (named[name] - low) % (high - low)
        return named

    def binary(self, intrinsic_d: Real) -> Binary:
        """Invert `coordinates`."""
        spin_2z, difference, *extra, spin_1z, ln_chirp_mass = intrinsic_d.tolist()
        return Binary(
            *component_masses(math.exp(ln_chirp_mass), _flip(difference)), spin_1z, spin_2z, self._extra_values(extra)
        )

    def parameters(self, intrinsic_nd: Real) -> dict[str, Real]:
        """Return the masses, spins and extra parameters of many points."""
        spin_2z, difference, *extra, spin_1z, ln_chirp_mass = intrinsic_nd.T
        mass_1, mass_2 = component_masses(np.exp(ln_chirp_mass), _flip(difference))
        return {"mass_1": mass_1, "mass_2": mass_2, "spin_1z": spin_1z, "spin_2z": spin_2z, **self._extra_values(extra)}

    def contains(self, intrinsic_nd: Real) -> Boolean:
        """Return which points lie within the bounds."""
        return ((self.bounds_bd[0] <= intrinsic_nd) & (intrinsic_nd <= self.bounds_bd[1])).all(axis=-1)

    def ln_intrinsic_density(self, intrinsic_nd: Real) -> Real:
        """Return the density in the free coordinates, at points within the bounds."""
        spin, ln_density_n = densities.SPINS[self.spins], np.zeros(len(intrinsic_nd))
        density_d: list[densities.Density] = [spin, _difference_density, spin, _ln_chirp_mass_density]
        density_d[EXTRA] = [np.ones_like] * len(self.extra)
        for d in np.flatnonzero(self.free_d):
            ln_density_n += np.log(density_d[d](intrinsic_nd[:, d]) / _integral(density_d[d], *self.bounds_bd[:, d]))
        return ln_density_n

    def ln_sky_density(self, ecliptic_latitude: Real) -> Real:
        """Return the density per steradian."""
        density = densities.LATITUDE[self.sky]
        norm = 2 * np.pi * _integral(density, -np.pi / 2, np.pi / 2)
        return np.log(density(ecliptic_latitude) / (norm * np.cos(ecliptic_latitude)))

    @cached_property
    def ln_distance_density(self) -> Real:
        """ln p(D) at distances evenly spaced in their logarithm between the bounds."""
        distances = np.geomspace(*self.luminosity_distance, 2049)
        density = densities.DISTANCE[self.distance](distances)
        return np.log(density / np.trapezoid(density * distances, np.log(distances)))
