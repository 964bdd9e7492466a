"""Whether a posterior runs into a bound of its prior, and whether that is a fault.

Equal masses, extremal spins and an extra parameter of zero are nature's bounds, and a spin that is barely measured
fills any range. None of these is railing.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mpirift.numerics.arrays import Range, Real
from mpirift.parameters.prior import Prior
from mpirift.waveforms.interface import FIXED_TOLERANCE, Validity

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


def ranges(prior: Prior) -> dict[str, Range]:
    """Return the bounds of the parameters that have any which the user can set."""
    names = ("chirp_mass", "mass_ratio", "spin_1z", "spin_2z", "luminosity_distance", "lisa_time")
    return {
        **{name: getattr(prior, name) for name in names},
        **{name: bounds for name, bounds in prior.extra.items() if name not in prior.periodic},
    }


def widening(name: str) -> str:
    """Return how to move a parameter's bounds."""
    return "widen [prior] time_window or move [start] lisa_time" if name == "lisa_time" else f"widen [prior] {name}"


def excluded(prior: Prior, truth: Mapping[str, float]) -> list[str]:
    """Return the parameters whose true value the prior excludes."""
    slack = {
        name: FIXED_TOLERANCE * max(abs(low), 1) if low == high else 1e-9 * (high - low)
        for name, (low, high) in ranges(prior).items()
    }
    return [
        name
        for name, (low, high) in ranges(prior).items()
        if name in truth and not low - slack[name] <= truth[name] <= high + slack[name]
    ]


def contacts(posterior: Mapping[str, Real], prior: Prior, validity: Validity) -> Iterator[Contact]:
    """Yield each bound that the posterior reaches."""
    for name, bounds in ranges(prior).items():
        if bounds[0] == bounds[1]:
            continue
        measure = np.log if name == "luminosity_distance" else np.asarray
        values = measure(posterior[name])
        width = float(np.ptp(np.quantile(values, [0.05, 0.95])))
        limits = validity.extra.get(name) or getattr(validity, name, (np.nan, np.nan))
        for side, bound, limit in zip(("lower", "upper"), bounds, limits, strict=True):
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
    if name in ("spin_1z", "spin_2z"):
        return abs(bound) >= _EXTREMAL_SPIN or width > _UNMEASURED_SPIN
    return bound >= 1 - FIXED_TOLERANCE if name == "mass_ratio" else bound == limit == 0
