"""Named coordinates with bounds and a prior density: all that the optimiser and the sampler know of a problem.

A point is an array whose last axis runs over the coordinates. Only the space knows which stands where.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mpirift.numerics.arrays import Boolean, Range, Real, Records


@dataclass(frozen=True)
class Coordinate:
    """One axis. Parameters that are held fixed have none."""

    name: str
    bounds: Range
    #: The longest step that an optimiser takes, and the widest that a peak is taken to be.
    scale: float
    #: Whether the bounds span one period.
    periodic: bool = False
    #: Whether a change in it alone is cheap to evaluate, as a new sky position needs no new waveform.
    fast: bool = False
    #: For a latitude, the name of its longitude. A step over a pole comes down half a turn further on.
    longitude: str = ""
    #: A point has a twin that stands for the same source, with the other sign in all the odd coordinates. The space
    #: then covers every source twice, which spares it a seam. The last odd coordinate is positive in a grid's points.
    odd: bool = False


class Ball(NamedTuple):
    """A bound on the length of the vector that some coordinates form."""

    names: tuple[str, ...]
    radius: float


class JointDensity(NamedTuple):
    """One factor of the prior: a function of the named coordinates that returns ln of their normalised density."""

    names: tuple[str, ...]
    ln_density: Callable[..., Real]


#: (slow coordinates, fast coordinates) of some points -> rows of functions that do not use the last slow coordinate.
Trends = Callable[[Real, Real], Real]


@dataclass(frozen=True, eq=False)
class ParameterSpace:
    """Coordinates, of which the slow ones run from the worst measured to the best, and the factors of their prior."""

    coordinates: tuple[Coordinate, ...]
    densities: tuple[JointDensity, ...] = ()
    #: ln of factors that also depend on what a target draws at each point. They take coordinates and outputs by name.
    output_densities: tuple[Callable[[Mapping[str, Real]], Real], ...] = ()
    #: Functions in which the best value of the last slow coordinate is nearly linear, if no polynomial follows it.
    trends: Trends | None = None
    balls: tuple[Ball, ...] = ()

    def __add__(self, other: ParameterSpace) -> ParameterSpace:
        return ParameterSpace(
            self.coordinates + other.coordinates,
            self.densities + other.densities,
            self.output_densities + other.output_densities,
            balls=self.balls + other.balls,
        )

    def __len__(self) -> int:
        return len(self.coordinates)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The coordinates' names, in order."""
        return tuple(coordinate.name for coordinate in self.coordinates)

    @cached_property
    def bounds_bd(self) -> Real:
        """The lower and the upper bounds."""
        return np.array([coordinate.bounds for coordinate in self.coordinates], float).reshape(-1, 2).T

    @cached_property
    def walls_bd(self) -> Real:
        """The bounds that a step cannot cross. Periodic coordinates and latitudes have none."""
        open_d = np.array([coordinate.periodic or bool(coordinate.longitude) for coordinate in self.coordinates], bool)
        return np.where(open_d, [[-np.inf], [np.inf]], self.bounds_bd)

    @cached_property
    def scale_d(self) -> Real:
        """Each `Coordinate.scale`."""
        return np.array([coordinate.scale for coordinate in self.coordinates], float)

    @cached_property
    def period_d(self) -> Real:
        """The periods, which are infinite for coordinates that are not periodic."""
        return np.array([np.ptp(item.bounds) if item.periodic else np.inf for item in self.coordinates], float)

    @cached_property
    def fast_d(self) -> Boolean:
        """Which coordinates are fast."""
        return np.array([coordinate.fast for coordinate in self.coordinates], bool)

    @cached_property
    def slow_d(self) -> Boolean:
        """Which coordinates are not."""
        return ~self.fast_d

    @cached_property
    def odd_d(self) -> Boolean:
        """Which coordinates are odd."""
        return np.array([coordinate.odd for coordinate in self.coordinates], bool)

    @cached_property
    def ball_masks(self) -> list[tuple[Boolean, float]]:
        """The coordinates of each ball, and its radius."""
        return [(self.mask(*ball.names), ball.radius) for ball in self.balls]

    def twins(self, point_nd: Real) -> list[Real]:
        """Return all that stand for the same sources: the points themselves, and any twins."""
        return [point_nd, np.where(self.odd_d, -point_nd, point_nd)] if self.odd_d.any() else [point_nd]

    def upright(self, point_nd: Real) -> Real:
        """Return each point within the bounds or its twin, whichever has a positive last odd coordinate."""
        if not self.odd_d.any():
            return point_nd
        return np.where(self.odd_d & (point_nd[..., self.odd_d][..., -1:] < 0), -point_nd, point_nd)

    def mask(self, *names: str) -> Boolean:
        """Return which coordinates have one of these names. A name that the space lacks selects nothing."""
        return np.array([name in names for name in self.names], bool)

    def columns(self, point_nd: Real) -> dict[str, Real]:
        """Return each coordinate of some points by name."""
        return {name: point_nd[..., d] for d, name in enumerate(self.names)}

    def joined(self, slow_nd: Real, fast_nd: Real) -> Real:
        """Return the points that have these slow and these fast coordinates, whose other axes are broadcast."""
        point_nd = np.empty((*np.broadcast_shapes(slow_nd.shape[:-1], fast_nd.shape[:-1]), len(self)))
        point_nd[..., self.slow_d], point_nd[..., self.fast_d] = slow_nd, fast_nd
        return point_nd

    def contains(self, point_nd: Real) -> Boolean:
        """Return which points lie within the bounds."""
        inside_n = ((self.bounds_bd[0] <= point_nd) & (point_nd <= self.bounds_bd[1])).all(axis=-1)
        for member_d, radius in self.ball_masks:
            inside_n &= np.linalg.norm(point_nd[..., member_d], axis=-1) <= radius
        return inside_n

    def confined(self, point_nd: Real) -> Real:
        """Return points within the bounds: carried over a pole, wrapped round a period, or else moved to the bound."""
        point_nd = np.array(point_nd, float)
        for d, coordinate in enumerate(self.coordinates):
            if coordinate.longitude and (beyond_n := abs(point_nd[..., d]) > np.pi / 2).any():
                point_nd[..., d] = np.arcsin(np.sin(point_nd[..., d]))
                point_nd[..., self.names.index(coordinate.longitude)] += np.pi * beyond_n
        for d in np.flatnonzero(np.isfinite(self.period_d)).tolist():
            point_nd[..., d] -= self.period_d[d] * np.floor(
                (point_nd[..., d] - self.bounds_bd[0, d]) / self.period_d[d]
            )
        for member_d, radius in self.ball_masks:
            length_n = np.linalg.norm(point_nd[..., member_d], axis=-1, keepdims=True)
            point_nd[..., member_d] *= radius / np.maximum(length_n, radius)
        return np.clip(point_nd, *self.bounds_bd)

    def centred_on(self, point_d: Real) -> ParameterSpace:
        """Return the same space with each period cut opposite a point, so that the cut does not split a peak there."""
        coordinates = (
            replace(coordinate, bounds=(value - period / 2, value + period / 2)) if coordinate.periodic else coordinate
            for coordinate, value, period in zip(
                self.coordinates, point_d.tolist(), self.period_d.tolist(), strict=True
            )
        )
        return replace(self, coordinates=tuple(coordinates))

    def ln_prior(self, point_nd: Real) -> Real:
        """Return ln of the prior density at points within the bounds."""
        columns = self.columns(point_nd)
        factors = (density.ln_density(*(columns[name] for name in density.names)) for density in self.densities)
        return sum(factors, np.zeros(point_nd.shape[:-1]))

    def ln_output_prior(self, point_nd: Real, value_n: Records) -> Real:
        """Return ln of the prior's other factors, once the points are evaluated. Where that failed, they are zero."""
        columns = {name: value_n[name].ravel() for name in value_n.dtype.names or ()}
        columns |= {name: column.ravel() for name, column in self.columns(point_nd).items()}
        with np.errstate(all="ignore"):
            ln_n = sum((density(columns) for density in self.output_densities), np.zeros(value_n.size))
        return np.where(ln_n < np.inf, ln_n, -np.inf).reshape(value_n.shape)


def shortest_offset(offset_nd: Real, period_d: Real) -> Real:
    """Return the differences between points, each within half of its coordinate's period."""
    return offset_nd - np.where(np.isfinite(period_d), period_d, 0.0) * np.round(offset_nd / period_d)
