"""Orbits beyond the equal-arm ones: Keplerian, and tabulated in the ecliptic or the equatorial frame."""

from dataclasses import replace

import numpy as np

from mpirift.arrays import Real
from mpirift.constants import ARM_LENGTH, ASTRONOMICAL_UNIT, SPEED_OF_LIGHT, YEAR
from mpirift.lisa.orbits import KNOTS_PER_YEAR, Orbits

_OBLIQUITY = np.radians(84381.406 / 3600)  # J2000, IAU 2006
#: Its rows are the ecliptic axes in the equatorial (ICRS) frame.
ECLIPTIC_AXES = np.array(
    [[1, 0, 0], [0, np.cos(_OBLIQUITY), np.sin(_OBLIQUITY)], [0, -np.sin(_OBLIQUITY), np.cos(_OBLIQUITY)]]
)


def keplerian_orbits(initial_position: float = 0.0, initial_rotation: float = 0.0) -> Orbits:
    """Return three Kepler ellipses, tilted for the least flexing of the arms (Nayak et al. 2006).

    The angles are those of `equal_arm_orbits`, which these orbits equal to first order in the eccentricity.
    """
    size = ARM_LENGTH / (2 * ASTRONOMICAL_UNIT)
    # Spacecraft 1 is at perihelion when it is farthest below the ecliptic.
    offset = 2 * size / np.sqrt(3) * np.exp(1j * (np.pi / 3 + 5 / 8 * size))
    eccentricity, tilt = abs(1 + offset) - 1, np.angle(1 + offset)
    perihelion_s = 2 * np.pi * np.arange(3) / 3 + initial_rotation
    mean_ts = np.linspace(0, 2 * np.pi, KNOTS_PER_YEAR + 1)[:, None] + initial_position - perihelion_s
    anomaly = mean_ts
    for _ in range(8):  # each pass gains a factor of the eccentricity, 0.005
        anomaly = mean_ts + eccentricity * np.sin(anomaly)
    minor, rate = np.sqrt(1 - eccentricity**2), 2 * np.pi / YEAR / (1 - eccentricity * np.cos(anomaly))

    def place(along: Real, across: Real) -> Real:
        plane = (along * np.cos(tilt) + 1j * across) * np.exp(1j * perihelion_s)
        return ASTRONOMICAL_UNIT * np.stack([plane.real, plane.imag, -along * np.sin(tilt)], axis=-1)

    return Orbits(
        0.0,
        YEAR / KNOTS_PER_YEAR,
        place(np.cos(anomaly) - eccentricity, minor * np.sin(anomaly)),
        place(-rate * np.sin(anomaly), rate * minor * np.cos(anomaly)),
        periodic=True,
    )


def tabulated_orbits(start_time: float, step: float, position_tsx: Real, velocity_tsx: Real) -> Orbits:
    """Return the orbits of a table in m and m/s, or raise ValueError if they cannot be LISA's.

    Files do not say whether their frame is ecliptic or equatorial, but the plane of the orbit does.
    """
    orbits = Orbits(start_time, step, position_tsx / SPEED_OF_LIGHT, velocity_tsx / SPEED_OF_LIGHT)
    if not (np.isfinite(position_tsx).all() and np.isfinite(velocity_tsx).all()):
        raise ValueError("the orbits hold values that are not finite")
    if not abs(_arms(orbits.position_tsx) / ARM_LENGTH - 1).max() < 0.1:
        raise ValueError("the arms are not within 10% of 2.5e9 m; positions must be in metres")
    normal_x = np.cross(position_tsx.mean(axis=1), velocity_tsx.mean(axis=1)).mean(axis=0)
    for axes_xx in (np.eye(3), ECLIPTIC_AXES):
        if axes_xx[2] @ normal_x > 0.99 * np.linalg.norm(normal_x):
            return replace(
                orbits, position_tsx=orbits.position_tsx @ axes_xx.T, velocity_tsx=orbits.velocity_tsx @ axes_xx.T
            )
    raise ValueError("the orbits are in neither the ecliptic nor the equatorial frame")


def without_orbital_delay(orbits: Orbits) -> Orbits:
    """Return a constellation that turns as `orbits` does, with its centre held at the barycentre."""
    return replace(
        orbits,
        position_tsx=orbits.position_tsx - orbits.position_tsx.mean(axis=1, keepdims=True),
        velocity_tsx=orbits.velocity_tsx - orbits.velocity_tsx.mean(axis=1, keepdims=True),
    )


def arm_spread(orbits: Orbits) -> float:
    """Return the largest relative departure of an arm from 2.5e9 m: zero for equal arms."""
    return round(float(abs(_arms(orbits.position_tsx) / ARM_LENGTH - 1).max()), 6)


def has_equal_arm_form(orbits: Orbits) -> bool:
    """Return whether these are `equal_arm_orbits` of some two angles, and none of the kinds above."""
    about_the_sun = np.linalg.norm(orbits.position_tsx[0].mean(axis=0)) > ASTRONOMICAL_UNIT / 2
    return orbits.periodic and arm_spread(orbits) == 0 and bool(about_the_sun)


def _arms(position_tsx: Real) -> Real:
    return np.linalg.norm(position_tsx - np.roll(position_tsx, 1, axis=1), axis=-1)
