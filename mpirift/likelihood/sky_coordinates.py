"""The sky as coordinates of the grid: longitude and latitude in the LISA frame, where the sky modes are simplest.

A precessing binary's inclination follows them, since it too needs no new waveform. It runs round a whole circle, on
whose far side the binary is seen from the opposite azimuth. That is the twin of reversing the in-plane spins.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mpirift.lisa import frames
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import SKY_PARAMETERS, VIEW_SPINS, Source
from mpirift.parameters.parameter_space import Coordinate, JointDensity, ParameterSpace, shortest_offset
from mpirift.parameters.prior import Prior
from mpirift.sampling.anchors import Anchors
from mpirift.sky.sky_priors import Cone
from mpirift.sky.sphere import spiral

#: A prior that keeps the source within this radius (rad) bounds the coordinates. A wider one only weights them.
_WIDEST_CONE = 1.2
#: Positions that are spread out step round the circle of inclination by this share, which the spiral's is not near.
_INCLINATION_STEP = 2**0.5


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
        if not self.prior.is_precessing:
            return self._on_sky
        inclination = Coordinate("iota", (-np.pi, np.pi), 0.4, periodic=True, fast=True, odd=True)
        if any(self.prior.fixed.get(name) for name in VIEW_SPINS):  # Their reverse is then not allowed.
            inclination = replace(inclination, bounds=(0.0, np.pi), periodic=False, odd=False)
        return self._on_sky + ParameterSpace((inclination,), (JointDensity(("iota",), _ln_inclination_density),))

    @cached_property
    def _on_sky(self) -> ParameterSpace:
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
        """Return the ecliptic longitude and latitude of some positions, and then any inclination."""
        if self.is_free:
            direction_nx = frames.direction(sky_nd[..., 0], sky_nd[..., 1]) @ self.axes_xx
            ecliptic_nd = np.stack(frames.angles(direction_nx), axis=-1)
        else:
            ecliptic_nd = np.full((*sky_nd.shape[:-1], 2), self.prior.fixed_sky)
        return np.concatenate([ecliptic_nd, sky_nd[..., len(self._on_sky) :]], axis=-1)

    def view_of(self, source: Source | np.void) -> list[float]:
        """Return a source's row of `ecliptic`."""
        return [float(source[name]) for name in (*SKY_PARAMETERS, *["iota"] * self.prior.is_precessing)]

    def from_ecliptic(self, view: Sequence[float]) -> Real:
        """Invert `ecliptic`, for one position."""
        inclination = [view[2]] if self.prior.is_precessing else []
        if not self.is_free:
            return np.array(inclination, float)
        return self.on_branch(np.array([*frames.angles(self.axes_xx @ frames.direction(*view[:2])), *inclination]))

    def on_branch(self, sky_nd: Real) -> Real:
        """Return positions with their longitudes moved by whole turns to the range of that coordinate."""
        turns_n = np.floor((sky_nd[..., :1] - self.space.bounds_bd[:, 0].mean()) / (2 * np.pi) + 0.5)
        return sky_nd - turns_n * 2 * np.pi * np.eye(1, sky_nd.shape[-1])[0]

    def spread(self, n_points: int, about: Sequence[float] | None = None) -> Real:
        """Return positions spread evenly over all that is allowed, on a Fibonacci spiral, or else the only one.

        They all lie at the ecliptic position `about`, if that is given.
        """
        share_n, azimuth_n = spiral(n_points)
        if about is not None or not self.is_free:
            sky_nd = np.tile(self.from_ecliptic([*(about or (0, 0)), 0.0])[: len(self._on_sky)], (n_points, 1))
        elif self._cone:
            sky_nd = self.on_branch(np.column_stack(frames.angles(self._cone.at(share_n, azimuth_n))))
        else:
            sky_nd = np.column_stack([azimuth_n, np.arcsin(2 * share_n - 1)])
        if not self.prior.is_precessing:
            return sky_nd if about is None and self.is_free else sky_nd[:1]
        side_n, share_n = np.divmod(2 * (np.arange(0.5, n_points) * _INCLINATION_STEP % 1), 1)
        return np.column_stack([sky_nd, np.arccos(1 - 2 * share_n) - np.pi * side_n * self.space.odd_d[-1]])

    def images(self, sky_d: Real) -> Real:
        """Return the eight positions that LISA can hardly tell from this one, itself first; none for a fixed sky.

        The position itself stands for any that lie out of bounds. A reflection shows the binary from behind.
        """
        if not self.is_free:
            return np.zeros((0, sky_d.size))
        iota_nd = (sky_d[2:] + np.pi * np.repeat([[1], [0]], 4, axis=0)) % (2 * np.pi) - np.pi
        image_nd = self.on_branch(np.hstack([frames.sky_images(*sky_d[:2]), iota_nd]))
        return np.where(self.space.contains(image_nd)[:, None], image_nd, image_nd[0])

    def anchors(self, sky_d: Real) -> Anchors:
        """Return a position's `images`, or else itself, as if they mirrored each other."""
        if not self.is_free:
            return Anchors(sky_d[None], self.space.period_d, np.ones((1, sky_d.size)))
        image_ad, period_d = self.images(sky_d), self.space.period_d
        return Anchors(image_ad, period_d, np.sign(shortest_offset(self.images(sky_d + 1e-3) - image_ad, period_d)))


def _ln_inclination_density(iota_n: Real) -> Real:
    """It is that of a source, whose two twins share one density of draws."""
    return np.log(abs(np.sin(iota_n)) / 2 + 1e-300)


def _ln_density(axes_xx: Real, prior: Prior, longitude_n: Real, latitude_n: Real) -> Real:
    """A rotation keeps the solid angle, cos(latitude) dlatitude dlongitude."""
    return prior.ln_sky_density(frames.direction(longitude_n, latitude_n) @ axes_xx) + np.log(np.cos(latitude_n))
