"""Medians and 90% credible intervals, also of periodic parameters, and the digits that they are worth."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mpirift.numerics.arrays import Real
from mpirift.parameters.forms import PRECESSING_NAMES
from mpirift.parameters.parameter import Parameter, declared
from mpirift.parameters.prior import Prior

#: The rows of the table that ends a run, followed by `shown_names`.
HEADLINE = (
    "mass_1",
    "mass_2",
    "chirp_mass",
    "spin_1z",
    "spin_2z",
    "chi_eff",
    "luminosity_distance",
    "iota",
    "ecliptic_longitude",
    "ecliptic_latitude",
    "lisa_time",
)
TILTED = ("chi_p", "a_1", "a_2", "tilt_1", "tilt_2")
#: An arc of a periodic parameter counts as empty if it holds at most this share of the samples.
_EMPTY = 0.01


class Interval(NamedTuple):
    """The median, and the quantiles of 5% and 95%."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, sample_n: Real) -> Interval:
        """Describe equal-weight samples. Those of a periodic parameter must be `unwrapped`."""
        return cls(*np.quantile(sample_n, [0.5, 0.05, 0.95]).tolist())

    def text(self, value: float) -> str:
        """Write a value to a hundredth of the interval, with an exponent where decimals would be mostly zeros."""
        width, size = self.high - self.low, max(abs(self.low), abs(self.high), abs(value))
        if not width > 1e-12 * size:
            return format(value, "z.9g")
        last_digit = int(np.floor(np.log10(width))) - 2
        if 1e-4 <= size < 1e11:
            return format(value, f"z.{max(-last_digit, 0)}f")
        return format(value, f"z.{int(np.floor(np.log10(size))) - last_digit}e")


def shown_names(prior: Prior) -> tuple[str, ...]:
    """Return the model's extra parameters as tables show them. Tilted spins have magnitudes and tilts there."""
    own = tuple(name for name in prior.extra_names if name not in PRECESSING_NAMES)
    return (*TILTED, *own) if prior.is_precessing and "chi_p" not in prior.derived else own


def unwrapped(columns: Mapping[str, Any], posterior: Mapping[str, Real], prior: Prior) -> dict[str, Any]:
    """Return samples or single values, with each periodic parameter on a branch that splits no mode of `posterior`.

    The median of `posterior` stays within the parameter's usual range.
    """
    columns = dict(columns)
    for name in columns.keys() & posterior.keys():
        parameter = prior.factors.get(name) or declared(name)
        if parameter.periodic:
            (low, high), cut = parameter.limits, _branch_cut(parameter, posterior[name])
            branch = replace(parameter, limits=(cut, cut + high - low))
            is_above = np.median(branch.wrapped(posterior[name])) >= high
            columns[name] = branch.wrapped(columns[name]) - (high - low) * is_above
    return columns


def _branch_cut(parameter: Parameter, sample_n: Real) -> float:
    """Return the middle of the longest empty arc. Keep the usual cut if no arc is empty, or its own nearly as long."""
    low, high = parameter.limits
    start_n = np.sort(parameter.wrapped(sample_n))
    n_spacings, ln_size = int(_EMPTY * start_n.size) + 1, np.log(start_n.size)
    end_n = np.append(start_n, start_n + high - low)[n_spacings:][: start_n.size]
    length_n = end_n - start_n
    # Uniform samples leave arcs of up to this many mean spacings by chance (a tail bound of the gamma distribution).
    by_chance = n_spacings + 2 * np.sqrt(n_spacings * ln_size) + 2 * ln_size
    if length_n.max() < (high - low) * min(by_chance / start_n.size, 0.5):
        return low
    # An arc may reach a little way into the modes on either side, so the usual cut must lie well inside it.
    holds_usual_n = abs((start_n + end_n) / 2 - high) < 0.4 * length_n
    if (holds_usual_n & (length_n > 0.6 * length_n.max())).any():
        return low
    longest = length_n.argmax()
    return float(parameter.wrapped(start_n[longest] + length_n[longest] / 2))
