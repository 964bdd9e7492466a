"""Priors on derived parameters. Each stands in for the prior of a parameter that is sampled, its subject.

The derived parameter then has exactly the density that was asked for, and the whole prior stays normalised.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from mpirift.constants import ASTRONOMICAL_UNIT
from mpirift.numerics.arrays import Range, Real, blocks
from mpirift.parameters.binary import chirp_mass, component_masses
from mpirift.parameters.cosmology import Cosmology
from mpirift.parameters.distributions import cumulative_table, draw_value, ln_marginal_prior, own_density
from mpirift.parameters.parameter import GROUPS, ICRS_PARAMETERS, SKY_PARAMETERS, Density, Parameter
from mpirift.sky.sphere import angles, direction, ecliptic_axes

_MASSES = ("mass_1", "mass_2", "mass_1_source", "mass_2_source", "chirp_mass_source")
_PAIRS = (_MASSES[:2], _MASSES[2:4], ICRS_PARAMETERS, SKY_PARAMETERS)
_SUBJECTS = {
    **dict.fromkeys(_MASSES, "chirp_mass"),
    **dict.fromkeys((*ICRS_PARAMETERS, *SKY_PARAMETERS), SKY_PARAMETERS[0]),
    "symmetric_mass_ratio": "mass_ratio",
    "redshift": "luminosity_distance",
    "coalescence_time": "lisa_time",
}
#: Functions of their subject alone. They become its density, and a range of the subject may cut them.
ONE_TO_ONE = ("redshift", "symmetric_mass_ratio")
#: A wave passes LISA within this time (s) of the barycentre.
_LIGHT_TIME = 1.05 * ASTRONOMICAL_UNIT
#: Nodes of the integral over one spin.
_N_SPINS = 128

Factors = Mapping[str, Parameter]


class PriorConflict(ValueError):
    """The prior on the parameter `name` cannot be had."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name}: {cause}")
        self.name, self.cause = name, cause


def subject(name: str) -> str:
    """Return the sampled parameter whose prior is set by one on `name`. The longitude stands for the whole sky."""
    return _SUBJECTS.get(name, name)


def confined_names(given: Collection[str]) -> list[str]:
    """Return the sampled parameters whose whole range follows from the priors that are `given` on derived ones."""
    names = [subject(name) for name in (*ONE_TO_ONE, "coalescence_time") if name in given]
    return names + ["mass_ratio"] * (len(set(given) & set(_MASSES)) == 2)


def overridden(old: Mapping[str, Range], new: Iterable[str]) -> dict[str, Range]:
    """Return those of the `old` priors that may remain beside `new` ones."""
    subjects = set(map(subject, new))
    return {name: ends for name, ends in old.items() if subject(name) not in subjects}


def refuse_rivals(given: Mapping[str, Range]) -> None:
    """Raise PriorConflict if two of the `given` priors set the same thing."""
    for name in given.keys() & _SUBJECTS.keys():
        allowed = {name, *(other for pair in _PAIRS if name in pair for other in pair)}
        if name in ONE_TO_ONE and own_density(given.get(subject(name))) is None:
            allowed.add(subject(name))
        rivals = [other for other in given if subject(other) == subject(name) and other not in allowed]
        if len(allowed & given.keys() & set(_MASSES)) == 2:
            shaping = ("mass_ratio", "symmetric_mass_ratio")
            rivals += [other for other in shaping if own_density(given.get(other)) is not None]
        if rivals:
            first, second = sorted((name, rivals[0]))
            raise PriorConflict(first, f"and {second} set the same part of the prior; give only one of them")


@dataclass(frozen=True)
class _Converted:
    """The density that a subject has when a function of it has `density`."""

    density: Density
    function: Callable[[Real], Real]
    slope: Callable[[Real], Real]

    def __call__(self, value_n: Real) -> Real:
        return self.density(self.function(value_n)) * self.slope(value_n)


def _symmetric(mass_ratio: Real) -> Real:
    return mass_ratio / (1 + mass_ratio) ** 2


def _symmetric_slope(mass_ratio: Real) -> Real:
    return (1 - mass_ratio) / (1 + mass_ratio) ** 3


def _mass_ratio(symmetric: Real) -> Real:
    return 2 * symmetric / (1 - 2 * symmetric + np.sqrt(1 - 4 * symmetric))


def settled(
    factors: Factors, bounds: Mapping[str, Range], given: Factors, cosmology: Cosmology
) -> dict[str, Parameter]:
    """Return the `factors`, changed as the priors that are `given` on derived parameters require."""
    factors = dict(factors)
    for name, inverse, *conversion in (
        ("redshift", cosmology.luminosity_distance, cosmology.redshift, cosmology.redshift_slope),
        ("symmetric_mass_ratio", _mass_ratio, _symmetric, _symmetric_slope),
    ):
        if name in given:
            old = factors[subject(name)]
            ends = _overlap(name, inverse(np.array(given[name].limits)).tolist(), old)  # type: ignore[operator]
            density = own_density(bounds[name])
            density = old.density if density is None else _Converted(density, *conversion)  # type: ignore[assignment]
            factors[old.name] = replace(old, density=density).within(ends)  # type: ignore[arg-type]
    ranges = _implied_masses(factors, given, cosmology) | _held_sky(factors, given)
    if time := given.get("coalescence_time"):
        if time.is_fixed:
            raise PriorConflict(time.name, "cannot be held fixed; give it a range, or hold lisa_time")
        ranges["lisa_time"] = time.limits[0] - _LIGHT_TIME, time.limits[1] + _LIGHT_TIME
    return factors | {name: factors[name].within(ends) for name, ends in ranges.items()}


def _overlap(name: str, ends: Range, other: Parameter) -> Range:
    """Return the part of a range that `other` allows."""
    low, high = np.clip(ends, *other.limits).tolist()
    if low == high and not (ends[0] - 1e-9 * abs(low) <= low <= ends[1] + 1e-9 * abs(low)):
        raise PriorConflict(name, "lies outside the range of {}, {:.6g} to {:.6g}".format(other.name, *other.limits))
    return low, high


def _implied_masses(factors: Factors, given: Factors, cosmology: Cosmology) -> dict[str, Range]:
    """Return the ranges of the chirp mass and the mass ratio that follow from fixed masses, or from two."""
    masses = [given[name] for name in _MASSES if name in given]
    distance, ratio = factors["luminosity_distance"], factors["mass_ratio"]
    if len(masses) == 2 and not any(mass.is_fixed for mass in masses):
        if ratio.is_fixed or not _share_of_pairs(masses[0], masses[1], ratio.limits) > 0:
            cause = "and {} leave no room within the mass ratios {:.6g} to {:.6g}; the first must be the heavier"
            raise PriorConflict(masses[0].name, cause.format(masses[1].name, *ratio.limits))
        (low, high), (least, most) = (mass.limits for mass in masses)
        return {"mass_ratio": _overlap(masses[0].name, (least / high, most / low), ratio)}
    if not (held := [mass for mass in masses if mass.is_fixed]):
        return {}
    name, values = held[0].name, [mass.limits[0] for mass in held]
    if name.endswith("_source"):
        if not distance.is_fixed:
            raise PriorConflict(name, "can be held fixed only with the redshift; else give it a narrow gaussian")
        values = [value * (1 + float(cosmology.redshift(distance.limits[0]))) for value in values]
    if len(held) == 2:
        ends = _overlap(name, (values[1] / values[0],) * 2, ratio)
        return {"chirp_mass": (chirp_mass(*values),) * 2, "mass_ratio": ends}
    if name != "chirp_mass_source":
        if len(masses) == 2 or not ratio.is_fixed:
            cause = "can be held fixed only with the other mass or the mass_ratio; else give it a narrow gaussian"
            raise PriorConflict(name, cause)
        values[0] /= component_masses(1.0, ratio.limits[0])[name.startswith("mass_2")]
    return {"chirp_mass": (values[0],) * 2}


def _held_sky(factors: Factors, given: Factors) -> dict[str, Range]:
    """Return the ecliptic position of a fixed `ra` and `dec`."""
    for pair, known in ((ICRS_PARAMETERS, given), (SKY_PARAMETERS, factors)):
        if len(held := [name for name in pair if name in known and known[name].is_fixed]) == 1:
            raise PriorConflict(held[0], f"can be held fixed only if both {' and '.join(pair)} are")
    if "ra" not in given or not given["ra"].is_fixed:
        return {}
    position = angles(ecliptic_axes() @ direction(*(given[name].limits[0] for name in ICRS_PARAMETERS)))
    return {name: (float(angle),) * 2 for name, angle in zip(SKY_PARAMETERS, position, strict=True)}


def attainable_spin(factors: Factors, effective: Parameter) -> Parameter:
    """Return the prior on `chi_eff`, within what the two spins reach at every mass ratio."""
    spins, ratio_b = [factors[name] for name in GROUPS["spins"]], np.array(factors["mass_ratio"].limits)
    if effective.is_fixed or any(spin.is_fixed for spin in spins):
        raise PriorConflict(effective.name, "needs a range, and so do both spins")
    low_b, high_b = ((first + ratio_b * second) / (1 + ratio_b) for first, second in zip(*(s.limits for s in spins)))
    low, high = max(effective.limits[0], low_b.max()), min(effective.limits[1], high_b.min())
    if not low < high:
        raise PriorConflict(effective.name, "lies beyond what the ranges of the two spins give at every mass ratio")
    return effective.within((low, high))


def replaced_names(given: Factors) -> list[str]:
    """Return the factors whose own density has no part in the prior."""
    masses = [name for name in _MASSES if name in given and not given[name].is_fixed]
    return ["chirp_mass", "mass_ratio"][: len(masses)] + ["lisa_time"] * ("coalescence_time" in given)


def ln_stand_ins(factors: Factors, given: Factors, columns: Mapping[str, Real]) -> Real:
    """Return ln of what the priors on masses, `chi_eff` and `coalescence_time` put in place of `replaced_names`."""
    masses = [given[name] for name in _MASSES if name in given and not given[name].is_fixed]
    others = [given[name] for name in ("chi_eff", "coalescence_time") if name in given]
    ln_n = np.zeros_like(columns["chirp_mass"])
    for parameter in masses + others:
        ln_n += ln_marginal_prior(parameter, columns[parameter.name])
    if masses:  # Each mass is the chirp mass times a function of the other parameters.
        ln_n += np.log(columns[masses[0].name] / columns["chirp_mass"])
    if len(masses) == 2:  # and then m2 = q m1
        ln_n += np.log(columns[masses[0].name] / _share_of_pairs(masses[0], masses[1], factors["mass_ratio"].limits))
    if "chi_eff" in given:
        for rows in blocks(ln_n.size, size=1024):
            _, weight_ns = _spin_line(factors, columns["chi_eff"][rows], columns["mass_ratio"][rows])
            ln_n[rows] -= np.log(weight_ns.sum(axis=1) + 1e-300)
    return ln_n


@cache
def _share_of_pairs(heavier: Parameter, lighter: Parameter, ratio_b: Range) -> float:
    """Return the share of independent draws of two masses whose ratio lies within bounds."""
    (edge_n, first_n), (other_n, second_n) = (cumulative_table(m.density, *m.limits) for m in (heavier, lighter))
    below_bn = np.interp(np.outer(ratio_b, (edge_n[1:] + edge_n[:-1]) / 2), other_n, second_n)
    return float(np.diff(first_n) @ (below_bn[1] - below_bn[0]) / (first_n[-1] * second_n[-1]))


def _spin_line(factors: Factors, effective_n: Real, ratio_n: Real) -> tuple[Real, Real]:
    """Return values of spin_2z (axis s) that give each `chi_eff`, and weights that sum to the spins' density of it."""
    first, second = (factors[name] for name in GROUPS["spins"])
    sum_n = effective_n * (1 + ratio_n)
    low_n, high_n = (np.clip((sum_n - end) / ratio_n, *second.limits) for end in first.limits[::-1])
    second_ns = low_n[:, None] + np.outer(high_n - low_n, (np.arange(_N_SPINS) + 0.5) / _N_SPINS)
    first_ns = sum_n[:, None] - ratio_n[:, None] * second_ns
    density_ns = np.exp(ln_marginal_prior(first, first_ns) + ln_marginal_prior(second, second_ns))
    return second_ns, density_ns * ((1 + ratio_n) * (high_n - low_n) / _N_SPINS)[:, None]


def draw_spins(factors: Factors, effective: Parameter, ratio: float, rng: np.random.Generator) -> dict[str, float]:
    """Draw `chi_eff`, and then two spins that have it."""
    value = draw_value(effective, rng)
    (second_s,), (weight_s,) = _spin_line(factors, np.array([value]), np.array([ratio]))
    second = rng.choice(second_s, p=weight_s / weight_s.sum()) + rng.uniform(-0.5, 0.5) * (second_s[1] - second_s[0])
    return dict(zip(GROUPS["spins"], (float(value * (1 + ratio) - ratio * second), float(second)), strict=True))
