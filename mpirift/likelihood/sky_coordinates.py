"""The sky as coordinates of the grid: longitude and latitude in the LISA frame, where the sky modes are simplest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mpirift.lisa import frames
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import SKY_PARAMETERS
from mpirift.parameters.parameter_space import Coordinate, JointDensity, ParameterSpace
from mpirift.parameters.prior import Prior


@dataclass(frozen=True, eq=False)
class SkyCoordinates:
    """The LISA frame's axes at one time, and the prior. If that fixes the sky, a position has no coordinates."""

    axes_xx: Real
    prior: Prior

    @property
    def is_free(self) -> bool:
        """Whether the position varies."""
        return self.prior.fixed_sky is None

    @cached_property
    def space(self) -> ParameterSpace:
        """The coordinates and their prior."""
        if not self.is_free:
            return ParameterSpace(())
        longitude = Coordinate("lisa_longitude", (0.0, 2 * np.pi), 0.4, periodic=True, fast=True)
        latitude = Coordinate("lisa_latitude", (-np.pi / 2, np.pi / 2), 0.3, fast=True, longitude=longitude.name)
        density = JointDensity((longitude.name, latitude.name), partial(_ln_density, self.axes_xx, self.prior))
        return ParameterSpace((longitude, latitude), (density,))

    def ecliptic(self, sky_nd: Real) -> Real:
        """Return the ecliptic longitude and latitude of some positions."""
        if not self.is_free:
            return np.full((*sky_nd.shape[:-1], 2), self.prior.fixed_sky)
        return np.stack(frames.angles(frames.direction(*np.moveaxis(sky_nd, -1, 0)) @ self.axes_xx), axis=-1)

    def from_ecliptic(self, position: Sequence[float]) -> Real:
        """Invert `ecliptic`, for one position."""
        return np.array(frames.angles(self.axes_xx @ frames.direction(*position)) if self.is_free else [], float)

    def spread(self, n_points: int) -> Real:
        """Return positions spread evenly over the sphere, on a Fibonacci spiral, or else the one that is allowed."""
        if not self.is_free:
            return np.zeros((1, 0))
        index = np.arange(n_points) + 0.5
        return np.column_stack([np.pi * (1 + np.sqrt(5)) * index % (2 * np.pi), np.arcsin(2 * index / n_points - 1)])

    def images(self, sky_d: Real) -> Real:
        """Return the eight positions that LISA can hardly tell from this one, itself first; none for a fixed sky."""
        return frames.sky_images(*sky_d) if self.is_free else np.zeros((0, 0))


def _ln_density(axes_xx: Real, prior: Prior, longitude_n: Real, latitude_n: Real) -> Real:
    """The prior is given in ecliptic angles. A rotation keeps the solid angle, cos(latitude) dlatitude dlongitude."""
    ecliptic = frames.angles(frames.direction(longitude_n, latitude_n) @ axes_xx)
    ln_density_n = sum(prior.ln_density(name, angle_n) for name, angle_n in zip(SKY_PARAMETERS, ecliptic, strict=True))
    return ln_density_n + np.log(np.cos(latitude_n) / np.cos(ecliptic[1]))
