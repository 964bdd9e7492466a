"""The sky as coordinates of the grid: longitude and latitude in the LISA frame, where the sky modes are simplest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mpirift.lisa import frames
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter_space import Coordinate, JointDensity, ParameterSpace
from mpirift.parameters.prior import Prior
from mpirift.sky.sky_priors import Cone
from mpirift.sky.sphere import spiral

#: A prior that keeps the source within this radius (rad) bounds the coordinates. A wider one only weights them.
_WIDEST_CONE = 1.2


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
    def _cone(self) -> Cone | None:
        """A cone that holds the prior, with its centre in this frame."""
        if (cone := self.prior.sky_cone) is None or cone.radius > _WIDEST_CONE:
            return None
        longitude, latitude = frames.angles(self.axes_xx @ frames.ecliptic_axes() @ cone.centre_x)
        return Cone(float(longitude), float(latitude), cone.radius)

    @cached_property
    def space(self) -> ParameterSpace:
        """The coordinates and their prior."""
        if not self.is_free:
            return ParameterSpace(())
        longitude = Coordinate("lisa_longitude", (0.0, 2 * np.pi), 0.4, periodic=True, fast=True)
        latitude = Coordinate("lisa_latitude", (-np.pi / 2, np.pi / 2), 0.3, fast=True, longitude=longitude.name)
        if cone := self._cone:
            low, high = max(cone.dec - cone.radius, -np.pi / 2), min(cone.dec + cone.radius, np.pi / 2)
            latitude = Coordinate(latitude.name, (low, high), min(latitude.scale, cone.radius / 2), fast=True)
            if abs(cone.dec) + cone.radius < np.pi / 2:
                reach = float(np.arcsin(np.sin(cone.radius) / np.cos(cone.dec)))
                ends = cone.ra - reach, cone.ra + reach
                longitude = Coordinate(longitude.name, ends, min(longitude.scale, reach / 2), fast=True)
        density = JointDensity((longitude.name, latitude.name), partial(_ln_density, self.axes_xx, self.prior))
        return ParameterSpace((longitude, latitude), (density,))

    def ecliptic(self, sky_nd: Real) -> Real:
        """Return the ecliptic longitude and latitude of some positions."""
        if not self.is_free:
            return np.full((*sky_nd.shape[:-1], 2), self.prior.fixed_sky)
        return np.stack(frames.angles(frames.direction(*np.moveaxis(sky_nd, -1, 0)) @ self.axes_xx), axis=-1)

    def from_ecliptic(self, position: Sequence[float]) -> Real:
        """Invert `ecliptic`, for one position."""
        if not self.is_free:
            return np.zeros(0)
        return self.on_branch(np.array(frames.angles(self.axes_xx @ frames.direction(*position))))

    def on_branch(self, sky_nd: Real) -> Real:
        """Return positions with their longitudes moved by whole turns to the range of that coordinate."""
        turns_n = np.floor((sky_nd[..., :1] - self.space.bounds_bd[:, 0].mean()) / (2 * np.pi) + 0.5)
        return sky_nd - turns_n * [2 * np.pi, 0]

    def spread(self, n_points: int) -> Real:
        """Return positions spread evenly over the sky that is allowed, on a Fibonacci spiral, or else the only one."""
        if not self.is_free:
            return np.zeros((1, 0))
        share_n, azimuth_n = spiral(n_points)
        if self._cone:
            return self.on_branch(np.column_stack(frames.angles(self._cone.at(share_n, azimuth_n))))
        return np.column_stack([azimuth_n, np.arcsin(2 * share_n - 1)])

    def images(self, sky_d: Real) -> Real:
        """Return the eight positions that LISA can hardly tell from this one, itself first; none for a fixed sky.

        The position itself stands for any that lie out of bounds.
        """
        if not self.is_free:
            return np.zeros((0, 0))
        image_nd = self.on_branch(frames.sky_images(*sky_d))
        return np.where(self.space.contains(image_nd)[:, None], image_nd, image_nd[0])


def _ln_density(axes_xx: Real, prior: Prior, longitude_n: Real, latitude_n: Real) -> Real:
    """A rotation keeps the solid angle, cos(latitude) dlatitude dlongitude."""
    return prior.ln_sky_density(frames.direction(longitude_n, latitude_n) @ axes_xx) + np.log(np.cos(latitude_n))
