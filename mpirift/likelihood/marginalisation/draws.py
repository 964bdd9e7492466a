"""Turn uniform numbers into draws from bounded distributions, inside compiled code."""

import math
from statistics import NormalDist

import numpy as np

from mpirift.numerics.jit import helper, kernel

_QUANTILES = np.array([NormalDist().inv_cdf((i + 0.5) / 2048) for i in range(2048)])
_ROOT_TWO, _ROOT_TWO_PI = math.sqrt(2), math.sqrt(2 * math.pi)


@helper
def heavy_tailed(u: float, centre: float, scale: float, low: float, high: float) -> tuple[float, float]:
    """Return the u-quantile of a Student t of two degrees of freedom cut to [low, high], and 1 / density."""
    a, b = (low - centre) / scale, (high - centre) / scale
    start = a / math.sqrt(2 + a * a)
    span = b / math.sqrt(2 + b * b) - start
    level = start + u * span
    root = math.sqrt(2 / (1 - level * level))
    return centre + scale * level * root, 0.5 * span * scale * root**3


@kernel
def _cut_normal(u: float, a: float, b: float) -> tuple[float, float, float]:
    """Draw in [a, b], where a > -b. Far in the tail an exponential stands in for the normal."""
    if a > 1:
        rate = 0.5 * (a + math.sqrt(a * a + 4))
        mass = -math.expm1(-rate * (b - a))
        excess = -math.log1p(-u * mass) / rate
        return a + excess, mass / rate, rate * excess
    above = 0.5 * math.erfc(a / _ROOT_TWO)
    mass = above - 0.5 * math.erfc(b / _ROOT_TWO)
    tail = above - u * mass
    x = -_QUANTILES[min(int(tail * _QUANTILES.size), _QUANTILES.size - 1)]
    for _ in range(2):
        now = 0.5 * math.erfc(x / _ROOT_TWO)
        x = min(max(x + math.log(now / tail) * now * _ROOT_TWO_PI * math.exp(0.5 * x * x), a), b)
    return x, mass * _ROOT_TWO_PI, 0.5 * x * x


@helper
def near_normal(u: float, mean: float, sigma: float, low: float, high: float) -> tuple[float, float, float]:
    """Return a draw from about a normal cut to [low, high], and s and e of its 1 / density = s exp(e)."""
    a, b = (low - mean) / sigma, (high - mean) / sigma
    if a < -4 and b > 4:
        x = _QUANTILES[int(u * _QUANTILES.size)]
        return mean + sigma * x, sigma * _ROOT_TWO_PI, 0.5 * x * x
    x, size, exponent = _cut_normal(u, max(a, -b), max(b, -a))
    return mean + sigma * (x if a > -b else -x), sigma * size, exponent
