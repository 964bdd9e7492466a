"""Where the three spacecraft are. Every kind of orbit becomes a table, which is all that the response reads."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from mpirift.constants import ARM_LENGTH, ASTRONOMICAL_UNIT, SPEED_OF_LIGHT, YEAR
from mpirift.numerics.arrays import Real
from mpirift.numerics.jit import helper, kernel

#: Knots per year. Cubic interpolation between them is good to 1e-9 light seconds.
KNOTS_PER_YEAR = 1461


@dataclass(frozen=True, eq=False)
class Orbits:
    """Barycentric ecliptic positions (light seconds) and velocities (c) at evenly spaced times.

    A `periodic` table ends on a copy of its first row, and repeats. Any other is held at its ends.
    """

    start_time: float
    step: float
    position_tsx: Real
    velocity_tsx: Real
    periodic: bool = False

    def __post_init__(self) -> None:
        shape = self.position_tsx.shape
        if shape != self.velocity_tsx.shape or shape[1:] != (3, 3) or shape[0] < 2 or not self.step > 0:
            raise ValueError("orbits need two or more rows of 3 x 3 positions and velocities, in rising time")

    @property
    def table(self) -> tuple[float, float, Real, Real, bool]:
        """The orbits in the form that `interpolate_orbits` takes."""
        position, velocity = (np.ascontiguousarray(a).reshape(-1, 9) for a in (self.position_tsx, self.velocity_tsx))
        return float(self.start_time), float(self.step), position, velocity, bool(self.periodic)

    def positions(self, times: ArrayLike) -> Real:
        """Return the positions at `times`, with two more axes: spacecraft and xyz."""
        times = np.array(times, dtype=float)
        return _positions(self.table, times.ravel()).reshape(*times.shape, 3, 3)

    def centre(self, times: ArrayLike) -> Real:
        """Return the centre of the constellation at `times`, with one more axis: xyz."""
        return self.positions(times).mean(axis=-2)


def equal_arm_orbits(initial_position: float = 0.0, initial_rotation: float = 0.0) -> Orbits:
    """Return LDC's analytic orbits, first order in the eccentricity.

    At time zero the centre is at ecliptic longitude `initial_position`, and the triangle is turned by
    `initial_rotation` in its plane.
    """
    rate = 2 * np.pi / YEAR
    size = ARM_LENGTH / (4 * np.sqrt(3))
    longitude_t = (np.linspace(0, 2 * np.pi, KNOTS_PER_YEAR + 1) + initial_position)[:, None]
    cartwheel_s = 2 * np.pi * np.arange(3) / 3 + initial_rotation
    # x + iy is a circle, an epicycle at twice its rate and a fixed offset; z swings once a year.
    circle = ASTRONOMICAL_UNIT * np.exp(1j * longitude_t)
    epicycle = size * np.exp(1j * (2 * longitude_t - cartwheel_s))
    swing = -2 * np.sqrt(3) * size * np.exp(1j * (longitude_t - cartwheel_s))
    plane, plane_rate = circle + epicycle - 3 * size * np.exp(1j * cartwheel_s), 1j * rate * (circle + 2 * epicycle)
    position = np.stack([plane.real, plane.imag, swing.real], axis=-1)
    velocity = np.stack([plane_rate.real, plane_rate.imag, -rate * swing.imag], axis=-1)
    return Orbits(0.0, YEAR / KNOTS_PER_YEAR, position, velocity, periodic=True)


@helper
def interpolate_orbits(table: tuple[float, float, Real, Real, bool], time: float, out: Real) -> None:
    """Write the nine position components at `time`, then the nine of velocity, into `out`."""
    start_time, step, position, velocity, periodic = table
    n_steps = position.shape[0] - 1
    place = (time - start_time) / step
    if periodic:
        place -= n_steps * np.floor(place / n_steps)
    place = min(place, float(n_steps)) if place > 0 else 0.0
    i = min(int(place), n_steps - 1)
    u = place - i
    # The cubic Hermite polynomial in u, through the positions and velocities at both knots.
    for j in range(9):
        rise, first, last = position[i + 1, j] - position[i, j], step * velocity[i, j], step * velocity[i + 1, j]
        square, cube = 3 * rise - 2 * first - last, first + last - 2 * rise
        out[j] = position[i, j] + u * (first + u * (square + u * cube))
        out[9 + j] = (first + u * (2 * square + 3 * u * cube)) / step


@kernel
def _positions(table: tuple[float, float, Real, Real, bool], times: Real) -> Real:
    position, state = np.empty((times.size, 9)), np.empty(18)
    for t in range(times.size):
        interpolate_orbits(table, times[t], state)
        for j in range(9):
            position[t, j] = state[j]
    return position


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
    for _ in range(8):  # Kepler's equation; each pass multiplies the error by the eccentricity, 0.005
        anomaly = mean_ts + eccentricity * np.sin(anomaly)
    minor = np.sqrt(1 - eccentricity**2)
    rate = 2 * np.pi / YEAR / (1 - eccentricity * np.cos(anomaly))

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
