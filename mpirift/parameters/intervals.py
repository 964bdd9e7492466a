"""Periodic parameters on one branch, so that medians and intervals do not break where the range wraps round."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mpirift.numerics.arrays import Real

_ANGLES = {"phase": (0.0, 2 * np.pi), "psi": (0.0, np.pi), "ecliptic_longitude": (0.0, 2 * np.pi)}
#: Samples form one cluster if, as points on the unit circle, their mean lies this far out.
_CLUSTERED = 0.9


def unwrapped(columns: Mapping[str, Any], guide: Mapping[str, Real], prior: Mapping[str, Any]) -> dict[str, Any]:
    """Return samples or single values, with each periodic parameter about the samples of `guide` if those cluster.

    `prior` is as in summary.json, and says which of a model's extra parameters are periodic.
    """
    ranges, columns = _ANGLES | {name: prior["extra"][name] for name in prior["periodic"]}, dict(columns)
    for name in ranges.keys() & columns.keys() & guide.keys():
        low, period = ranges[name][0], np.ptp(ranges[name])
        mean = np.exp(2j * np.pi * (guide[name] - low) / period).mean()
        if abs(mean) >= _CLUSTERED:
            centre = low + period * (np.angle(mean) / (2 * np.pi) % 1)
            columns[name] = columns[name] - period * np.round((columns[name] - centre) / period)
    return columns
