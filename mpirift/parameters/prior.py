"""The prior: a product over parameters, each normalised within its bounds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from mpirift.numerics.arrays import Range, Real
from mpirift.parameters.binary import Binary, component_masses
from mpirift.parameters.parameter import (
    BINARY_PARAMETERS,
    GROUPS,
    PARAMETERS,
    SHAPES,
    SKY_PARAMETERS,
    Density,
    Parameter,
    Role,
    intrinsic_parameters,
    keyed_in,
    own_names,
)
from mpirift.parameters.parameter_space import Coordinate, JointDensity, ParameterSpace


@dataclass(frozen=True)
class Prior:
    """Each of `factors` is a parameter whose `limits` and `density` are those of the prior."""

    factors: Mapping[str, Parameter]
    #: The name of the density that each key of `SHAPES` has chosen.
    shapes: Mapping[str, str]

    @classmethod
    def of(
        cls, intrinsic: Mapping[str, Parameter], bounds: Mapping[str, Range], shapes: Mapping[str, str] | None = None
    ) -> "Prior":
        """Return the prior over a model's `intrinsic` parameters, the sky and the extrinsic parameters.

        A parameter that has no `bounds` keeps its limits, and a key that is not among `shapes` its default.
        """
        shapes = {key: (shapes or {}).get(key, next(iter(choices))) for key, choices in SHAPES.items()}
        others = {name: item for name, item in PARAMETERS.items() if item.role in (Role.SKY, Role.EXTRINSIC)}
        factors = {}
        for name, parameter in {**intrinsic, **others}.items():
            if parameter.shape_key:
                parameter = replace(parameter, density=SHAPES[parameter.shape_key][shapes[parameter.shape_key]])
            factors[name] = parameter.within(bounds.get(name, parameter.limits))
        return cls(factors, shapes)

    @classmethod
    def from_summary(cls, stored: Mapping[str, Any]) -> "Prior":
        """Invert `to_summary`."""
        own = [Parameter(name, tuple(ends), name in stored["periodic"]) for name, ends in stored["extra"].items()]
        bounds = {name: stored[name] for name in stored if name in PARAMETERS}
        bounds |= {name: (angle, angle) for name, angle in zip(SKY_PARAMETERS, stored["fixed_sky"] or ())}
        return cls.of(intrinsic_parameters(*own), bounds, stored)

    def to_summary(self) -> dict[str, Any]:
        """Return the entry `prior` of summary.json."""
        return {
            **{name: self.bounds[name] for name in self.factors if name in (*keyed_in("prior"), "lisa_time")},
            **self.shapes,
            "fixed_sky": self.fixed_sky,
            "extra": {name: self.bounds[name] for name in self.extra_names},
            "periodic": [name for name in self.extra_names if self.factors[name].periodic],
        }

    def within(self, **bounds: Range) -> "Prior":
        """Return the same prior with other bounds for some parameters."""
        changed = {name: self.factors[name].within(ends) for name, ends in bounds.items()}
        return replace(self, factors={**self.factors, **changed})

    @cached_property
    def bounds(self) -> dict[str, Range]:
        """The bounds of every factor."""
        return {name: parameter.limits for name, parameter in self.factors.items()}

    @cached_property
    def extra_names(self) -> tuple[str, ...]:
        """The model's own parameters."""
        return own_names(self.factors)

    @cached_property
    def fixed(self) -> dict[str, float]:
        """The parameters that are held fixed, and their values."""
        return {name: parameter.limits[0] for name, parameter in self.factors.items() if parameter.is_fixed}

    @property
    def fixed_sky(self) -> tuple[float, ...] | None:
        """The ecliptic longitude and latitude, if they are held fixed."""
        return tuple(self.fixed[name] for name in SKY_PARAMETERS if name in self.fixed) or None

    def ln_density(self, name: str, value_n: Real) -> Real:
        """Return ln of one parameter's normalised density, at values within its bounds."""
        parameter = self.factors[name]
        return np.log(parameter.density(parameter.wrapped(value_n)) / _integral(parameter.density, *parameter.limits))

    def draw(self, rng: np.random.Generator) -> dict[str, float]:
        """Return one source, with its `lisa_time` in place of its `coalescence_time`."""
        names = [*(name for name in self.factors if name in PARAMETERS), *self.extra_names]
        return _with_component_masses({name: _draw(self.factors[name], rng) for name in names})

    @cached_property
    def free_intrinsic(self) -> tuple[Parameter, ...]:
        """The parameters that the coordinates of `space` stand for."""
        free = (item for item in self.factors.values() if item.role is Role.INTRINSIC and not item.is_fixed)
        return tuple(sorted(free, key=lambda parameter: parameter.precision))

    @cached_property
    def space(self) -> ParameterSpace:
        """The coordinates on which the waveform depends."""
        coordinates, densities = [], []
        for parameter in self.free_intrinsic:
            low, high = sorted(float(_coordinate(parameter, end)) for end in parameter.limits)
            name, scale = parameter.coordinate_name, parameter.scale or (high - low) / 4
            coordinates.append(Coordinate(name, (low, high), scale, parameter.periodic))
            densities.append(JointDensity((name,), partial(_ln_coordinate_density, parameter)))
        return ParameterSpace(tuple(coordinates), tuple(densities))

    def point(self, binary: Binary) -> Real:
        """Return a binary's coordinates in `space`. They may lie outside its bounds."""
        values = binary.values
        return np.array([_coordinate(parameter, values[parameter.name]) for parameter in self.free_intrinsic], float)

    def binary(self, intrinsic_d: Real) -> Binary:
        """Invert `point`."""
        return Binary.of(self._intrinsic_values(intrinsic_d.tolist()), self.extra_names)

    def columns(self, intrinsic_nd: Real) -> dict[str, Real]:
        """Return the masses, spins and extra parameters of many points."""
        values = self._intrinsic_values(list(intrinsic_nd.T))
        return {name: np.full(len(intrinsic_nd), values[name]) for name in (*BINARY_PARAMETERS, *self.extra_names)}

    def _intrinsic_values(self, coordinates: list) -> dict[str, Any]:
        values = {item.name: _value(item, coordinate) for item, coordinate in zip(self.free_intrinsic, coordinates)}
        return _with_component_masses(self.fixed | values)


def _with_component_masses(values: dict[str, Any]) -> dict[str, Any]:
    masses = component_masses(values.pop("chirp_mass"), values.pop("mass_ratio"))
    return dict(zip(GROUPS["masses"], masses)) | values


def _coordinate(parameter: Parameter, value: Any) -> Any:
    return value if parameter.substitution is None else parameter.substitution.forward(value)


def _value(parameter: Parameter, coordinate: Any) -> Any:
    return (
        parameter.wrapped(coordinate) if parameter.substitution is None else parameter.substitution.inverse(coordinate)
    )


def _ln_coordinate_density(parameter: Parameter, coordinate_n: Real) -> Real:
    value_n = _value(parameter, coordinate_n)
    jacobian_n = 1.0 if parameter.substitution is None else parameter.substitution.jacobian(value_n)
    return np.log(parameter.density(value_n) * jacobian_n / _integral(parameter.density, *parameter.limits))


@cache
def _integral(density: Density, low: float, high: float) -> float:
    """Integrate by midpoints that crowd towards the ends, where a density may be steep."""
    angle = (np.arange(2**14) + 0.5) * np.pi / 2**14
    return (high - low) / 2 * np.pi * np.mean(density(low + (high - low) * np.sin(angle / 2) ** 2) * np.sin(angle))


def _draw(parameter: Parameter, rng: np.random.Generator) -> float:
    """Draw a value by inverting a table of the cumulative distribution."""
    low, high = parameter.limits
    if parameter.density is np.ones_like:
        return rng.uniform(low, high)
    edges = (np.geomspace if low > 0 else np.linspace)(low, high, 4097)
    cumulative = np.append(0.0, np.cumsum(parameter.density((edges[1:] + edges[:-1]) / 2) * np.diff(edges)))
    return float(np.clip(np.interp(rng.uniform(0, cumulative[-1]), cumulative, edges), low, high))
