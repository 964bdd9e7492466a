"""Directions and times in the barycentre's ecliptic frame, in the ICRS, and in the frame that turns with LISA."""

import numpy as np
from numpy.typing import ArrayLike

from mpirift.lisa.orbits import Orbits
from mpirift.numerics.arrays import Real
from mpirift.sky.sphere import angles, direction, ecliptic_axes, polarisation_basis


def rotate_angles(
    rotation_xx: Real, longitude: ArrayLike, latitude: ArrayLike, psi: ArrayLike = 0.0
) -> tuple[Real, Real, Real]:
    """Return (longitude, latitude, psi) in the frame whose axes are the rows of `rotation_xx`.

    The rotation may have leading axes, one matrix for each source. psi comes back in [0, pi).
    """

    def rotate(vector_x: Real) -> Real:
        return np.einsum("...ij,...j->...i", rotation_xx, vector_x)

    new_longitude, new_latitude = angles(rotate(direction(longitude, latitude)))
    old_west = rotate(polarisation_basis(longitude, latitude)[0])
    west, north = polarisation_basis(new_longitude, new_latitude)
    turn = np.arctan2((old_west * north).sum(-1), (old_west * west).sum(-1))
    return new_longitude, new_latitude, np.mod(np.add(psi, turn), np.pi)


def icrs_to_ecliptic(ra: ArrayLike, dec: ArrayLike, psi: ArrayLike = 0.0) -> tuple[Real, Real, Real]:
    """Return the ecliptic (longitude, latitude, psi) of a source whose psi is measured from the equator's west."""
    return rotate_angles(ecliptic_axes(), ra, dec, psi)


def ecliptic_to_icrs(longitude: ArrayLike, latitude: ArrayLike, psi: ArrayLike = 0.0) -> tuple[Real, Real, Real]:
    """Invert `icrs_to_ecliptic`: return (ra, dec, psi)."""
    return rotate_angles(ecliptic_axes().T, longitude, latitude, psi)


def lisa_axes(orbits: Orbits, times: ArrayLike) -> Real:
    """Return the LISA frame's x, y and z axes as the rows of a matrix, for each of `times`.

    z is normal to the constellation, on the ecliptic's north side, and x points from spacecraft 1 to the centre.
    """
    position_sx = orbits.positions(times)
    first, second, third = np.moveaxis(position_sx - position_sx.mean(axis=-2, keepdims=True), -2, 0)
    normal = np.cross(second - first, third - first)
    z = normal * np.sign(normal[..., 2:]) / np.linalg.norm(normal, axis=-1, keepdims=True)
    x = -first / np.linalg.norm(first, axis=-1, keepdims=True)
    return np.stack([x, np.cross(z, x), z], axis=-2)


def coalescence_time(orbits: Orbits, lisa_time: ArrayLike, longitude: ArrayLike, latitude: ArrayLike) -> Real:
    """Return when a wavefront passes the barycentre, given when it passes the constellation's centre."""
    return np.add(lisa_time, (direction(longitude, latitude) * orbits.centre(lisa_time)).sum(-1))


def lisa_time(orbits: Orbits, barycentre_time: ArrayLike, longitude: ArrayLike, latitude: ArrayLike) -> Real:
    """Invert `coalescence_time`."""
    time = wanted = np.asarray(barycentre_time, dtype=float)
    for _ in range(4):  # each pass gains the orbital speed, 1e-4
        time = time + (wanted - coalescence_time(orbits, time, longitude, latitude))
    return time


def sky_images(longitude: float, latitude: float) -> Real:
    """Return the eight LISA-frame (longitude, latitude) that a short, slow signal cannot tell apart.

    The first four are the given position turned by quarter turns, and the last four their reflections.
    """
    return np.array(
        [((longitude + k * np.pi / 2) % (2 * np.pi), sign * latitude) for sign in (1, -1) for k in range(4)]
    )


def sky_mode(longitude: Real, latitude: Real, best_longitude: float, best_latitude: float) -> np.ndarray:
    """Return which of the best position's `sky_images` shares an octant with each LISA-frame position."""
    quarter_turns = np.round((longitude - best_longitude) / (np.pi / 2)).astype(int) % 4
    return quarter_turns + 4 * ((latitude < 0) != (best_latitude < 0))
