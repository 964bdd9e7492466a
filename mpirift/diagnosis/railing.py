"""Whether a posterior runs into a bound of its prior, and whether that is a fault.

Equal masses, extremal spins and an extra parameter of zero are nature's bounds, and a spin that is barely measured
fills any range. None of these is railing.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import FIXED_TOLERANCE, GROUPS, SKY_PARAMETERS, VIEW_SPINS, Parameter, declared
from mpirift.parameters.prior import MAGNITUDE_NAMES, Prior
from mpirift.parameters.stand_ins import ONE_TO_ONE, subject

#: The strip next to a bound that is looked at, in units of the 90% interval.
_STRIP = 0.1
#: The share of samples in the strip when a Gaussian is cut two standard deviations out, and half of one out.
_TOUCHES, _PRESSES = 0.025, 0.1
#: A spin whose 90% interval is wider than this is barely measured.
_UNMEASURED_SPIN = 0.5
_EXTREMAL_SPIN = 0.98
_SPINS = (*GROUPS["spins"], *MAGNITUDE_NAMES)


class Contact(NamedTuple):
    """A posterior that reaches one bound. `key` and `remedy` are empty where that is no fault."""

    name: str
    side: str
    bound: float
    #: Whether it reaches the other bound too.
    fills: bool
    key: str = ""
    remedy: str = ""

    @property
    def sentence(self) -> str:
        """What is wrong, and what to do."""
        if self.fills:
            return (
                f"The posterior fills the range of {self.name}, so the prior sets its width and the data do not; "
                f"unless that is meant, {self.remedy}."
            )
        return f"The posterior is cut off at the {self.side} bound of {self.name}, {self.bound:.10g}; {self.remedy}."


def _settable(prior: Prior) -> dict[str, Parameter]:
    """Return the parameters whose bounds the user can set, and has set if they are derived or angles."""
    every = {**prior.factors, **prior.derived}
    # The bounds of a tilted spin's components follow from those of its magnitude, or from `chi_p`.
    implied = {*ONE_TO_ONE, "reference_frequency", *prior.isotropic_names}
    implied |= {name for name in VIEW_SPINS if name not in prior.fixed or "chi_p" in prior.derived}
    return {
        name: parameter
        for name, parameter in every.items()
        if (name in prior.ranges or name in prior.fixed) and not parameter.periodic and name not in implied
    }


def widening(name: str, prior: Prior, model: Mapping[str, Parameter], value: float | None = None) -> tuple[str, str]:
    """Return the key that bounds a parameter, and how to move the bound, if possible as far as `value`."""
    if value is not None and name in model and not model[name].allows(value):
        return _other_model(name)
    if name == "chi_p":
        return "[prior] chi_p", "remove [prior] chi_p to let the spins tilt"
    if name in VIEW_SPINS:
        return "[prior] fixed", "correct the spins in [start], or take them out of [prior] fixed"
    if name in SKY_PARAMETERS and prior.region is not None:
        return "[prior] sky", "widen or move [prior] sky"
    stand_ins = [other for other in prior.derived if subject(other) == subject(name)]
    if stand_ins := stand_ins or ["chi_eff"] * (name in GROUPS["spins"] and "chi_eff" in prior.derived):
        first = name if name in stand_ins else stand_ins[0]
        return f"[prior] {first}", f"widen or move [prior] {' and '.join(stand_ins)}"
    if name == "lisa_time":
        return "[prior] time_window", "widen [prior] time_window or move [start] lisa_time"
    if name in SKY_PARAMETERS and prior.fixed_sky:
        return "[prior] fixed", "correct the sky in [start], or take it out of [prior] fixed"
    return f"[prior] {name}", f"widen [prior] {name}" + ", or free it in [prior] fixed" * (name in prior.fixed)


def _other_model(name: str) -> tuple[str, str]:
    return "[waveform] model", f"choose a [waveform] model that reaches further in {name}"


def excluded(prior: Prior, truth: Mapping[str, float]) -> list[str]:
    """Return the sampled parameters whose true value the prior excludes. Nature's bounds do not count."""
    names = [
        name if name in prior.factors else GROUPS["spins"][0] if name == "chi_eff" else subject(name)
        for name, parameter in _settable(prior).items()
        if name in truth
        and not parameter.allows(truth[name])
        and not (name in _SPINS and abs(np.clip(truth[name], *parameter.limits)) >= _EXTREMAL_SPIN)
    ]
    is_placed = prior.region is not None and truth.keys() >= set(SKY_PARAMETERS)
    return list(dict.fromkeys(names + [SKY_PARAMETERS[0]] * (is_placed and prior.excludes_position(truth))))


def contacts(posterior: Mapping[str, Real], prior: Prior, model: Mapping[str, Parameter]) -> Iterator[Contact]:
    """Yield each bound that the posterior reaches. `model` has the model's parameters, with its limits."""
    for name, parameter in _settable(prior).items():
        if parameter.is_fixed or name not in posterior:
            continue
        measure = np.log if name in ("luminosity_distance", "mass_ratio") else np.asarray
        values = measure(posterior[name])
        width = float(np.ptp(np.quantile(values, [0.05, 0.95])))
        shares = [np.mean(abs(values - measure(bound)) <= _STRIP * width) for bound in parameter.limits]
        limits = model[name].limits if name in model else (np.nan, np.nan)
        # Unless they are the two ends of a period, these are nature's.
        utmost = () if declared(name).periodic else declared(name).limits
        for side, bound, limit, share in zip(("lower", "upper"), parameter.limits, limits, shares, strict=True):
            if share < _TOUCHES:
                continue
            reached = name, side, bound, bool(min(shares) >= _TOUCHES)
            if bound in utmost or _is_natural(name, bound, limit, width):
                yield Contact(*reached)
            elif not abs(bound - limit) < 1e-9 * np.ptp(parameter.limits):
                yield Contact(*reached, *widening(name, prior, model))
            elif share > _PRESSES and width < 0.25 * np.ptp(measure(limits)):
                yield Contact(*reached, *_other_model(name))
            else:
                yield Contact(*reached)


def _is_natural(name: str, bound: float, limit: float, width: float) -> bool:
    if name in _SPINS:
        return abs(bound) >= _EXTREMAL_SPIN or width > _UNMEASURED_SPIN
    return bound >= 1 - FIXED_TOLERANCE if name == "mass_ratio" else bound == limit == 0
