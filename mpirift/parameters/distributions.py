"""The densities that the settings can give to any one parameter, and the integrals of densities."""

from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from mpirift.numerics.arrays import Range, Real
from mpirift.parameters.parameter import Density, Parameter

#: A Gaussian ends this many standard deviations from its mean.
GAUSSIAN_REACH = 5.0


@dataclass(frozen=True)
class Uniform:
    """A constant density."""

    kind: ClassVar[str] = "uniform"

    def __call__(self, value_n: Real) -> Real:
        return np.ones_like(value_n)


@dataclass(frozen=True)
class LogUniform:
    """Uniform in the logarithm."""

    kind: ClassVar[str] = "log_uniform"

    def __call__(self, value_n: Real) -> Real:
        return 1 / value_n


@dataclass(frozen=True)
class Gaussian:
    """A normal distribution."""

    mean: float
    sigma: float
    kind: ClassVar[str] = "gaussian"

    def __call__(self, value_n: Real) -> Real:
        return np.exp(-0.5 * ((value_n - self.mean) / self.sigma) ** 2)


@dataclass(frozen=True)
class DensityTable:
    """Straight lines between densities at ascending values."""

    values: tuple[float, ...]
    densities: tuple[float, ...]
    #: Where it was read from.
    file: str = field(compare=False)
    kind: ClassVar[str] = "table"

    def __call__(self, value_n: Real) -> Real:
        return np.interp(value_n, self.values, self.densities)


Distribution = Uniform | LogUniform | Gaussian | DensityTable
DISTRIBUTIONS = {item.kind: item for item in (Uniform, LogUniform, Gaussian, DensityTable)}


class ShapedRange(tuple[float, float]):
    """A range with a density of its own. A plain range keeps the parameter's default density."""

    density: Distribution

    def __new__(cls, ends: Range, density: Distribution) -> Self:
        shaped = super().__new__(cls, (float(ends[0]), float(ends[1])))
        shaped.density = density
        return shaped

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self), self.density

    def __eq__(self, other: object) -> bool:
        return tuple.__eq__(self, other) is True and self.density == own_density(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


def own_density(ends: object) -> Distribution | None:
    """Return a range's density, if it has one."""
    return ends.density if isinstance(ends, ShapedRange) else None


def shaped(ends: Range, density: object) -> Range:
    """Return the range with this density, if that is one that the settings can give."""
    return ShapedRange(ends, density) if isinstance(density, Distribution) else (ends[0], ends[1])


def is_open_ended(ends: Range) -> bool:
    """Return whether a range's ends follow from its density, so that other limits may cut it."""
    return isinstance(own_density(ends), Gaussian | DensityTable)


def distribution_entry(density: Distribution) -> dict[str, Any]:
    """Return a density as it stands in summary.json."""
    return {"kind": density.kind, **asdict(density)}


def stored_distribution(entry: dict[str, Any]) -> Distribution:
    """Invert `distribution_entry`."""
    arguments: dict[str, Any] = {name: tuple(item) if isinstance(item, list) else item for name, item in entry.items()}
    return DISTRIBUTIONS[arguments.pop("kind")](**arguments)


@cache
def normalisation(density: Density, low: float, high: float) -> float:
    """Integrate by midpoints that crowd towards the ends, where a density may be steep; over decades, in ln x."""
    angle = (np.arange(2**14) + 0.5) * np.pi / 2**14
    share, weight = np.sin(angle / 2) ** 2, np.pi / 2 * np.sin(angle)
    if 0 < 100 * low < high:
        value = low * (high / low) ** share
        return np.log(high / low) * np.mean(density(value) * value * weight)
    return (high - low) * np.mean(density(low + (high - low) * share) * weight)


def ln_marginal_prior(parameter: Parameter, value_n: Real) -> Real:
    """Return ln of a parameter's density, normalised within its limits. It is zero for one that is held fixed."""
    if parameter.is_fixed:
        return np.zeros_like(value_n)
    value_n, (low, high) = parameter.wrapped(value_n), parameter.limits
    slack = 1e-9 * (high - low) + 4 * np.spacing(max(abs(low), abs(high)))
    density_n = parameter.density(np.clip(value_n, low, high)) * (low - slack <= value_n) * (value_n <= high + slack)
    with np.errstate(divide="ignore"):
        return np.log(density_n / normalisation(parameter.density, low, high))


def cumulative_table(density: Density, low: float, high: float) -> tuple[Real, Real]:
    """Return values from `low` to `high`, and the integral of a density up to each."""
    edges = (np.geomspace if low > 0 else np.linspace)(low, high, 4097)
    return edges, np.append(0.0, np.cumsum(density((edges[1:] + edges[:-1]) / 2) * np.diff(edges)))


def draw_value(parameter: Parameter, rng: np.random.Generator) -> float:
    """Draw a value by inverting a table of the cumulative distribution."""
    low, high = parameter.limits
    if parameter.density is np.ones_like:
        return rng.uniform(low, high)
    edges, cumulative = cumulative_table(parameter.density, low, high)
    return float(np.clip(np.interp(rng.uniform(0, cumulative[-1]), cumulative, edges), low, high))
