"""Directions on the celestial sphere."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from mpirift.numerics.arrays import Real

#: In steradians.
SQUARE_DEGREE = (np.pi / 180) ** 2


def direction(longitude: ArrayLike, latitude: ArrayLike) -> Real:
    """Return unit vectors towards the source, with one more axis: xyz."""
    across = np.cos(latitude)
    return np.stack(np.broadcast_arrays(across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)), -1)


def angles(direction_x: Real) -> tuple[Real, Real]:
    """Invert `direction`: return the longitude in [0, 2 pi) and the latitude."""
    x, y, z = np.moveaxis(direction_x, -1, 0)
    return np.arctan2(y, x) % (2 * np.pi), np.arctan2(z, np.hypot(x, y))


def polarisation_basis(longitude: ArrayLike, latitude: ArrayLike) -> tuple[Real, Real]:
    """Return LDC's vectors u (west) and v (north) across the line of sight; psi turns u towards v."""
    west = direction(np.subtract(longitude, np.pi / 2), np.zeros_like(latitude, dtype=float))
    return west, direction(longitude, np.add(latitude, np.pi / 2))


@cache
def ecliptic_axes() -> Real:
    """Return the axes of the mean ecliptic and equinox of J2000 (IAU 2006) in the ICRS, as the rows of a matrix."""
    import erfa  # workers seldom need it

    return erfa.ecm06(erfa.DJ00, 0.0)


def tangent_axes(direction_x: Real) -> Real:
    """Return east and north at some directions, as the rows of a matrix for each."""
    west_x, north_x = polarisation_basis(*angles(direction_x))
    return np.stack([-west_x, north_x], axis=-2)


def to_plane(centre_x: Real, direction_nx: Real) -> Real:
    """Return offsets east and north (last axis) in Lambert's azimuthal projection, which keeps areas."""
    stretch_n = np.sqrt(2 / np.maximum(1 + direction_nx @ centre_x, 1e-12))
    return stretch_n[..., None] * (direction_nx @ tangent_axes(centre_x).T)


def from_plane(centre_x: Real, offset_nd: Real) -> Real:
    """Invert `to_plane`. Offsets of 2 or more give the antipode. Centres and offsets may share leading axes."""
    square_n = np.minimum((offset_nd**2).sum(axis=-1, keepdims=True), 4)
    return (1 - square_n / 2) * centre_x[..., None, :] + np.sqrt(1 - square_n / 4) * offset_nd @ tangent_axes(centre_x)


def spiral(n_points: int) -> tuple[Real, Real]:
    """Return evenly spaced numbers between 0 and 1, and azimuths that make a Fibonacci spiral of them."""
    index = np.arange(n_points) + 0.5
    return index / n_points, np.pi * (1 + np.sqrt(5)) * index % (2 * np.pi)
