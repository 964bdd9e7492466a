"""Whether a posterior runs into a bound of its prior, and whether that is a fault.

Equal masses, extremal spins and an extra parameter of zero are nature's bounds, and a spin that is barely measured
fills any range. None of these is railing.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import FIXED_TOLERANCE, GROUPS, Parameter, keyed_in
from mpirift.parameters.prior import Prior

#: The strip next to a bound that is looked at, in units of the 90% interval.
_STRIP = 0.1
#: The share of samples in the strip when a Gaussian is cut two standard deviations out, and half of one out.
_TOUCHES, _PRESSES = 0.025, 0.1
#: A spin whose 90% interval is wider than this is barely measured.
_UNMEASURED_SPIN = 0.5
_EXTREMAL_SPIN = 0.98


class Contact(NamedTuple):
    """A posterior that reaches one bound. `remedy` is empty where that is no fault."""

    name: str
    side: str
    bound: float
    remedy: str


def _settable(prior: Prior) -> dict[str, Parameter]:
    """Return the factors of the prior whose bounds the user can set."""
    names = (*keyed_in("prior"), "lisa_time", *prior.extra_names)
    return {name: parameter for name, parameter in prior.factors.items() if name in names and not parameter.periodic}


def widening(name: str) -> str:
    """Return how to move a parameter's bounds."""
    return "widen [prior] time_window or move [start] lisa_time" if name == "lisa_time" else f"widen [prior] {name}"


def excluded(prior: Prior, truth: Mapping[str, float]) -> list[str]:
    """Return the parameters whose true value the prior excludes."""
    return [name for name, parameter in _settable(prior).items() if name in truth and not parameter.allows(truth[name])]


def contacts(posterior: Mapping[str, Real], prior: Prior, model: Mapping[str, Parameter]) -> Iterator[Contact]:
    """Yield each bound that the posterior reaches. `model` has the model's parameters, with its limits."""
    for name, parameter in _settable(prior).items():
        if parameter.is_fixed:
            continue
        measure = np.log if name == "luminosity_distance" else np.asarray
        values = measure(posterior[name])
        width = float(np.ptp(np.quantile(values, [0.05, 0.95])))
        limits = model[name].limits if name in model else (np.nan, np.nan)
        for side, bound, limit in zip(("lower", "upper"), parameter.limits, limits, strict=True):
            if (share := np.mean(abs(values - measure(bound)) <= _STRIP * width)) < _TOUCHES:
                continue
            if _is_natural(name, bound, limit, width):
                remedy = ""
            elif not abs(bound - limit) < 1e-9:
                remedy = widening(name)
            elif share > _PRESSES and width < 0.25 * (limits[1] - limits[0]):
                remedy = f"choose a [waveform] model that reaches further in {name}"
            else:
                remedy = ""
            yield Contact(name, side, bound, remedy)


def _is_natural(name: str, bound: float, limit: float, width: float) -> bool:
    if name in GROUPS["spins"]:
        return abs(bound) >= _EXTREMAL_SPIN or width > _UNMEASURED_SPIN
    return bound >= 1 - FIXED_TOLERANCE if name == "mass_ratio" else bound == limit == 0
