"""Where the three spacecraft are. Every kind of orbit is one table, so the response knows no other."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mpirift.arrays import Real
from mpirift.constants import ARM_LENGTH, ASTRONOMICAL_UNIT, YEAR
from mpirift.jit import helper, kernel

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
    rate, size = 2 * np.pi / YEAR, ARM_LENGTH / (4 * np.sqrt(3))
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
