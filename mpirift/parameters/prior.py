"""The prior: a product over the sampled parameters, some of which derived ones or a region of the sky may replace."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mpirift.numerics.arrays import Range, Real
from mpirift.parameters import stand_ins
from mpirift.parameters.binary import Binary, component_masses, mass_and_spin_combinations
from mpirift.parameters.cosmology import PLANCK15, Cosmology, named_cosmology
from mpirift.parameters.distributions import (
    distribution_entry,
    draw_value,
    ln_marginal_prior,
    own_density,
    shaped,
    stored_distribution,
)
from mpirift.parameters.parameter import (
    BINARY_PARAMETERS,
    GROUPS,
    ICRS_PARAMETERS,
    PARAMETERS,
    PRECESSION_COLUMNS,
    SHAPES,
    SKY_PARAMETERS,
    VIEW_SPINS,
    Parameter,
    Role,
    declared,
    intrinsic_parameters,
    own_names,
)
from mpirift.parameters.parameter_space import Ball, Coordinate, JointDensity, ParameterSpace
from mpirift.parameters.spins import MAGNITUDES, IsotropicSpin, spin_angles
from mpirift.sky.sky_priors import Cone, SkyPrior, sky_prior_entry, stored_sky_prior
from mpirift.sky.sphere import angles, direction, ecliptic_axes

#: The extrinsic angles, which the marginaliser integrates with their default densities.
ANGLES = ("iota", "phase", "psi")
#: An extrinsic parameter that is held fixed is integrated over a sliver, which reaches this far to each side: a share
#: of the distance, seconds, or radians. That of the inclination keeps this far from the poles.
_SLIVERS, _OFF_POLE = {"luminosity_distance": 1e-7, "lisa_time": 1e-4, **dict.fromkeys(ANGLES, 1e-6)}, 1e-4
#: The components of each spin of a precessing model, and the name of its magnitude.
_SPIN_VECTORS, MAGNITUDE_NAMES = ((*VIEW_SPINS[:2], "spin_1z"), (*VIEW_SPINS[2:], "spin_2z")), ("a_1", "a_2")


@dataclass(frozen=True)
class Prior:
    """Each of `factors` is a sampled parameter whose `limits` and `density` are those of the prior."""

    factors: Mapping[str, Parameter]
    #: The name of the density that each key of `SHAPES` has chosen.
    shapes: Mapping[str, str]
    #: The same for derived parameters that have a prior; see `stand_ins`.
    derived: Mapping[str, Parameter] = field(default_factory=dict)
    region: SkyPrior | None = None
    cosmology: Cosmology = PLANCK15
    #: Gives `coalescence_time` from `lisa_time` and the position. Only a prior on the former needs it.
    at_barycentre: Callable[[Real, Real, Real], Real] | None = field(default=None, compare=False)

    @classmethod
    def of(
        cls,
        intrinsic: Mapping[str, Parameter],
        bounds: Mapping[str, Range],
        shapes: Mapping[str, str] | None = None,
        region: SkyPrior | None = None,
    ) -> Prior:
        """Return the prior over a model's `intrinsic` parameters, the sky and the extrinsic parameters.

        A parameter that has no `bounds` keeps its limits, and a key that is not among `shapes` its default.
        Bounds may be a `ShapedRange`, and may name derived parameters. Raise PriorConflict if they cannot all hold.
        """
        shapes = {key: (shapes or {}).get(key, next(iter(choices))) for key, choices in SHAPES.items()}
        cosmology = named_cosmology(shapes["cosmology"])

        def bounded(parameter: Parameter) -> Parameter:
            ends, density = bounds.get(parameter.name, parameter.limits), parameter.density
            if key := parameter.shape_key:
                is_comoving = shapes[key] == "comoving_volume"
                density = cosmology.comoving_volume_density if is_comoving else SHAPES[key][shapes[key]]
            return replace(parameter, density=own_density(ends) or density).within(ends)

        others = {name: item for name, item in PARAMETERS.items() if item.role in (Role.SKY, Role.EXTRINSIC)}
        factors = {name: bounded(item) for name, item in {**intrinsic, **others}.items()}
        derived = {name: bounded(item) for name, item in PARAMETERS.items() if name in bounds and name not in factors}
        if VIEW_SPINS[0] in factors:
            shapes["spins"], factors = "isotropic", _with_tilted_spins(factors, bounds)
            derived |= {
                name: declared(name).within(np.clip(bounds.get(name, MAGNITUDES), *MAGNITUDES).tolist())
                for name in MAGNITUDE_NAMES
            }
            derived |= {"chi_p": declared("chi_p").within((0, 0))} if "chi_p" in bounds else {}
        factors = stand_ins.settled(factors, bounds, derived, cosmology)
        if "chi_eff" in derived:
            derived["chi_eff"] = stand_ins.attainable_spin(factors, derived["chi_eff"])
        return cls(factors, shapes, derived, region, cosmology)

    @classmethod
    def from_summary(cls, stored: Mapping[str, Any]) -> Prior:
        """Invert `to_summary`."""
        own = [
            replace(declared(name), limits=tuple(ends), periodic=name in stored["periodic"])
            for name, ends in stored["extra"].items()
        ]
        bounds = {name: stored[name] for name in stored if name in PARAMETERS | PRECESSION_COLUMNS} | stored["extra"]
        bounds |= {name: (angle, angle) for name, angle in zip(SKY_PARAMETERS, stored["fixed_sky"] or ())}
        for name, entry in stored.get("densities", {}).items():
            bounds[name] = shaped(bounds[name], stored_distribution(entry))
        region = stored_sky_prior(stored["sky_region"]) if "sky_region" in stored else None
        return cls.of(intrinsic_parameters(*own), bounds, stored, region)

    def to_summary(self) -> dict[str, Any]:
        """Return the entry `prior` of summary.json."""
        densities = {name: density for name, ends in self.ranges.items() if (density := own_density(ends))}
        return {
            **{name: tuple(ends) for name, ends in self.ranges.items() if name not in self.extra_names},
            **self.shapes,
            "fixed_sky": self.fixed_sky,
            "extra": {name: self.bounds[name] for name in self.extra_names},
            "periodic": [name for name in self.extra_names if self.factors[name].periodic],
            **(
                {"densities": {name: distribution_entry(item) for name, item in densities.items()}} if densities else {}
            ),
            **({"sky_region": sky_prior_entry(self.region)} if self.region else {}),
        }

    def within(self, **bounds: Range) -> Prior:
        """Return the same prior with other bounds for some parameters."""
        changed = {name: self.factors[name].within(ends) for name, ends in bounds.items()}
        return replace(self, factors={**self.factors, **changed})

    @cached_property
    def ranges(self) -> dict[str, Range]:
        """The ranges, with their own densities, that define this prior. A sky that is held fixed has none."""
        ranges = {name: shaped(item.limits, item.density) for name, item in {**self.factors, **self.derived}.items()}
        for name in (*ANGLES, *SKY_PARAMETERS):
            if ranges[name] == declared(name).limits or (name in SKY_PARAMETERS and self.fixed_sky):
                del ranges[name]
        return ranges

    @cached_property
    def bounds(self) -> dict[str, Range]:
        """The bounds of every factor, within which it is searched and integrated."""
        bounds = {name: parameter.limits for name, parameter in self.factors.items()}
        for name in self.fixed.keys() & _SLIVERS.keys():
            value = min(max(self.fixed[name], _OFF_POLE), np.pi - _OFF_POLE) if name == "iota" else self.fixed[name]
            reach = _SLIVERS[name] * (value if name == "luminosity_distance" else 1.0)
            bounds[name] = value - reach, value + reach
        return bounds

    @cached_property
    def extra_names(self) -> tuple[str, ...]:
        """The model's own parameters."""
        return own_names(self.factors)

    @property
    def is_precessing(self) -> bool:
        """Whether the model has spins in the orbital plane, even if they are held at zero."""
        return VIEW_SPINS[0] in self.factors

    @cached_property
    def tilted_spins(self) -> dict[tuple[str, ...], IsotropicSpin]:
        """The names of the three components of each spin that may be tilted, and its prior."""
        spins = zip(_SPIN_VECTORS, MAGNITUDE_NAMES, strict=True)
        return {
            names: IsotropicSpin(self.derived[magnitude].limits)
            for names, magnitude in spins
            if names[0] in self.factors and names[0] not in self.fixed
        }

    @property
    def isotropic_names(self) -> list[str]:
        """The aligned spins whose prior follows wholly from that of the magnitude."""
        return [
            name
            for name, magnitude in zip(GROUPS["spins"], MAGNITUDE_NAMES, strict=True)
            if isinstance(self.factors[name].density, IsotropicSpin)
            and self.factors[name].limits == (-(most := self.derived[magnitude].limits[1]), most)
        ]

    @cached_property
    def fixed(self) -> dict[str, float]:
        """The parameters that are held fixed, and their values."""
        return {name: parameter.limits[0] for name, parameter in self.factors.items() if parameter.is_fixed}

    @property
    def fixed_sky(self) -> tuple[float, ...] | None:
        """The ecliptic longitude and latitude, if they are held fixed."""
        return tuple(self.fixed[name] for name in SKY_PARAMETERS if name in self.fixed) or None

    @cached_property
    def sky_cone(self) -> Cone | None:
        """A cone that holds all of the sky that is allowed, if the prior narrows that at all."""
        if self.region is not None:
            return self.region.cone
        first, second = self._sky_factors
        if all(item.limits == declared(item.name).limits for item in (first, second)):
            return None
        longitude_n, latitude_n = np.linspace(*first.limits, 65), np.linspace(*second.limits, 65)
        direction_nx = direction(longitude_n[:, None], latitude_n).reshape(-1, 3)
        margin = np.hypot(longitude_n[1] - longitude_n[0], latitude_n[1] - latitude_n[0])
        return Cone.around(direction_nx if first.name == "ra" else direction_nx @ ecliptic_axes(), margin)

    @property
    def _sky_factors(self) -> list[Parameter]:
        """The priors of the two angles in which the sky's is given."""
        if self.derived.keys().isdisjoint(ICRS_PARAMETERS):
            return [self.factors[name] for name in SKY_PARAMETERS]
        return [self.derived.get(name) or declared(name) for name in ICRS_PARAMETERS]

    def on_branch(self, name: str, value_n: Real) -> Real:
        """Move an angle by whole periods to where the prior's range lies, which may cross the usual cut."""
        parameter, usual = self.factors.get(name) or self.derived.get(name), declared(name)
        if parameter is None or parameter.periodic or not usual.periodic:
            return value_n
        period = np.ptp(usual.limits)
        return value_n - period * np.round((value_n - sum(parameter.limits) / 2) / period)

    def ln_density(self, name: str, value_n: Real) -> Real:
        """Return ln of one factor's normalised density."""
        return ln_marginal_prior(self.factors[name], self.on_branch(name, value_n))

    def ln_sky_density(self, direction_nx: Real) -> Real:
        """Return ln of the probability per steradian, at ecliptic unit vectors. The sky must be free."""
        if self.region is not None:
            with np.errstate(divide="ignore"):
                return np.log(self.region(direction_nx @ ecliptic_axes()))
        position = angles(direction_nx @ ecliptic_axes() if self._sky_factors[0].name == "ra" else direction_nx)
        parts = (ln_marginal_prior(item, self.on_branch(item.name, x)) for item, x in zip(self._sky_factors, position))
        return sum(parts) - np.log(np.cos(position[1]))

    def ln_joint_density(self, columns: Mapping[str, Real]) -> Real:
        """Return ln of the density in all of `factors` that are free, at sources with their `derived_columns`."""
        replaced = (*stand_ins.replaced_names(self.derived), *SKY_PARAMETERS, *VIEW_SPINS)
        ln_n = stand_ins.ln_stand_ins(self.factors, self.derived, columns)
        ln_n += sum(spin.ln_in_plane(*(columns[name] for name in names)) for names, spin in self.tilted_spins.items())
        ln_n += sum(self.ln_density(name, columns[name]) for name in self.factors if name not in replaced)
        if self.fixed_sky is None:
            longitude_n, latitude_n = (columns[name] for name in SKY_PARAMETERS)
            ln_n += self.ln_sky_density(direction(longitude_n, latitude_n)) + np.log(np.cos(latitude_n))
        return ln_n

    def excludes_position(self, source: Mapping[str, float]) -> bool:
        """Return whether a source lies outside a sky that is not held fixed."""
        direction_nx = direction(*(np.array([source[name]]) for name in SKY_PARAMETERS))
        return self.fixed_sky is None and not np.isfinite(self.ln_sky_density(direction_nx)).all()

    def derived_columns(self, columns: Mapping[str, Real]) -> dict[str, Real]:
        """Return the parameters that follow from those of sources without LISA's orbits."""
        derived = mass_and_spin_combinations(columns)
        derived["redshift"] = self.cosmology.redshift(columns["luminosity_distance"])
        for name in ("mass_1", "mass_2", "chirp_mass"):
            derived[f"{name}_source"] = {**columns, **derived}[name] / (1 + derived["redshift"])
        icrs = angles(direction(*(columns[name] for name in SKY_PARAMETERS)) @ ecliptic_axes())
        if columns.keys() >= {*VIEW_SPINS, "reference_frequency"}:
            derived |= spin_angles(columns)
        return derived | dict(zip(ICRS_PARAMETERS, icrs, strict=True))

    def _ln_remainder(self, outputs: Mapping[str, Real]) -> Real:
        """Return ln of the prior over the product of `space`'s densities, the sky's and the marginaliser's.

        That has the prior's own density in distance, and the default ones in the `ANGLES` and the time.
        """
        coordinates = [outputs[name] for name in self.space.names]
        columns = {**self._intrinsic_values(coordinates), **outputs}
        for name in (*BINARY_PARAMETERS, *self.extra_names):
            columns[name] = np.broadcast_to(columns[name], outputs["iota"].shape)
        columns |= self.derived_columns(columns)
        if self.at_barycentre is not None:
            time_n = np.nan_to_num(columns["lisa_time"], nan=self.bounds["lisa_time"][0])
            columns["coalescence_time"] = self.at_barycentre(time_n, *(columns[name] for name in SKY_PARAMETERS))
        ln_n = stand_ins.ln_stand_ins(self.factors, self.derived, columns)
        ln_n -= sum(self.ln_density(name, columns[name]) for name in stand_ins.replaced_names(self.derived))
        for name in sorted(self.ranges.keys() & ANGLES):
            ln_n += self.ln_density(name, columns[name]) - ln_marginal_prior(declared(name), columns[name])
            if name in self.fixed:  # The marginaliser cannot always keep to the sliver.
                offset_n = self.on_branch(name, columns[name]) - np.mean(self.bounds[name])
                ln_n[abs(offset_n) > 2 * _SLIVERS[name]] = -np.inf
        for name in (*ANGLES, "luminosity_distance"):
            ln_n -= np.log(np.ptp(self.bounds[name])) if name in self.fixed else 0.0
        if own_density(self.ranges["lisa_time"]):
            ln_n += self.ln_density("lisa_time", columns["lisa_time"]) + np.log(np.ptp(self.bounds["lisa_time"]))
        return ln_n

    def draw(self, rng: np.random.Generator) -> dict[str, float]:
        """Return one source, with its `lisa_time` in place of its `coalescence_time`. Nothing may be replaced."""
        if replaced := stand_ins.replaced_names(self.derived):
            raise ValueError(f"cannot draw from a prior that replaces {replaced[0]}")
        names = [*(name for name in self.factors if name in PARAMETERS), *self.extra_names]
        values = {name: draw_value(self.factors[name], rng) for name in names}
        values = self._with_joint_spins(values, rng)
        if self.region or (self._sky_factors[0].name == "ra" and not self.fixed_sky):
            icrs_x = (
                self.region.draw(rng) if self.region else direction(*(draw_value(x, rng) for x in self._sky_factors))
            )
            values |= dict(zip(SKY_PARAMETERS, map(float, angles(ecliptic_axes() @ icrs_x)), strict=True))
        return _with_component_masses(values)

    def draw_spins(self, mass_ratio: float, rng: np.random.Generator) -> dict[str, float]:
        """Return the spins of a binary of this mass ratio, with any in-plane ones in the view frame."""
        names = (name for vector in _SPIN_VECTORS for name in vector if name in self.factors)
        values = {name: draw_value(self.factors[name], rng) for name in names}
        return self._with_joint_spins(values | {"mass_ratio": mass_ratio}, rng)

    def _with_joint_spins(self, values: dict[str, float], rng: np.random.Generator) -> dict[str, float]:
        """Draw again those spins among some independent draws whose prior depends on the other `values`."""
        if "chi_eff" in self.derived:
            values |= stand_ins.draw_spins(self.factors, self.derived["chi_eff"], values["mass_ratio"], rng)
        for (x, y, z), spin in self.tilted_spins.items():
            values[x], values[y] = spin.draw_in_plane(values[z], rng)
        return values

    @cached_property
    def free_intrinsic(self) -> tuple[Parameter, ...]:
        """The parameters that the coordinates of `space` stand for."""
        free = (item for item in self.factors.values() if item.role is Role.INTRINSIC and not item.is_fixed)
        return tuple(sorted(free, key=lambda parameter: parameter.precision))

    @cached_property
    def space(self) -> ParameterSpace:
        """The coordinates on which the waveform depends."""
        coordinates, densities, balls = [], [], []
        for parameter in self.free_intrinsic:
            low, high = sorted(float(_coordinate(parameter, end)) for end in parameter.limits)
            name, scale = parameter.coordinate_name, parameter.scale or (high - low) / 4
            coordinates.append(Coordinate(name, (low, high), scale, parameter.periodic, odd=parameter.odd))
            if name not in VIEW_SPINS:
                densities.append(JointDensity((name,), partial(_ln_coordinate_density, parameter)))
        for names, spin in self.tilted_spins.items():
            held: dict[str, Any] = {"spin_z": self.fixed[names[2]]} if names[2] in self.fixed else {}
            densities.append(JointDensity(names[: 3 - len(held)], partial(spin.ln_in_plane, **held)))
            balls.append(Ball(densities[-1].names, np.sqrt(spin.magnitudes[1] ** 2 - held.get("spin_z", 0.0) ** 2)))
        is_plain = not (
            self.derived.keys() - PRECESSION_COLUMNS.keys()
            or self.ranges.keys() & ANGLES
            or "luminosity_distance" in self.fixed
            or own_density(self.ranges["lisa_time"])
        )
        outputs = () if is_plain else (self._ln_remainder,)
        return ParameterSpace(tuple(coordinates), tuple(densities), outputs, balls=tuple(balls))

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


def _with_tilted_spins(factors: Mapping[str, Parameter], bounds: Mapping[str, Range]) -> dict[str, Parameter]:
    """Return the factors for isotropic spins, of which the z part may have a prior of its own.

    A `chi_p` of zero leaves only those parts.
    """
    if tuple(bounds.get("chi_p", (0, 0))) != (0, 0):
        raise stand_ins.PriorConflict("chi_p", "can only be held at 0; bound a_1 and a_2 to limit it")
    if factors["iota"].is_fixed:
        raise stand_ins.PriorConflict("iota", "cannot be held fixed with a precessing model; give it a narrow range")
    factors = dict(factors)
    for (*in_plane, along), magnitude in zip(_SPIN_VECTORS, MAGNITUDE_NAMES, strict=True):
        least, most = ends = bounds.get(magnitude, MAGNITUDES)
        if own_density(ends) or not least < most:
            raise stand_ins.PriorConflict(magnitude, "needs a plain range, over which it is uniform")
        most = min(most, MAGNITUDES[1])
        if not (factors[along].limits[0] < most and -most < factors[along].limits[1]):
            raise stand_ins.PriorConflict(along, f"leaves no spin whose magnitude is below {most:g}")
        density = own_density(bounds.get(along)) or IsotropicSpin((least, most))
        factors[along] = replace(factors[along], density=density).within(
            np.clip(factors[along].limits, -most, most).tolist()
        )
        for name in in_plane:
            held = (0, 0) if "chi_p" in bounds else factors[name].limits
            factors[name] = factors[name].within(held if held[0] == held[1] else (-most, most))
    return factors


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
    return ln_marginal_prior(parameter, value_n) + np.log(jacobian_n)
