"""The distribution of distance along a line of sight, in the form that sky maps hold: r^2 times a Gaussian."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from mpirift.numerics.arrays import Real


class RadialProfile(NamedTuple):
    """p(r) = norm r^2 N(r; mu, sigma) for r > 0, along many lines of sight."""

    mu: Real
    sigma: Real
    norm: Real

    @classmethod
    def with_moments(cls, mean: Real, deviation: Real) -> RadialProfile:
        """Return the profiles with these means and standard deviations. None is wider than 0.55 of its mean."""
        ratio = np.interp(mean / deviation, *_ratios())
        second, third, _ = _moments(ratio)
        sigma = mean * second / third
        return cls(ratio * sigma, sigma, 1 / (sigma**2 * second))

    def ln_density(self, distance: Real) -> Real:
        """Return ln of the probability per unit of distance."""
        height = self.norm * np.square(distance) / (np.sqrt(2 * np.pi) * self.sigma)
        return np.log(height) - 0.5 * ((distance - self.mu) / self.sigma) ** 2


def _moments(ratio: Real) -> list[Real]:
    """Return the integrals of x^2, x^3 and x^4 times N(x; ratio, 1) over x > 0."""
    moments = [ndtr(ratio), ratio * ndtr(ratio) + np.exp(-0.5 * ratio**2) / np.sqrt(2 * np.pi)]
    for power in (1, 2, 3):
        moments.append(ratio * moments[-1] + power * moments[-2])
    return moments[2:]


@cache
def _ratios() -> tuple[Real, Real]:
    """Return a table of mean / deviation, and of mu / sigma."""
    ratio = np.append(np.linspace(-5, 20, 500), np.geomspace(21, 1e6, 200))
    second, third, fourth = _moments(ratio)
    return (second * fourth / third**2 - 1) ** -0.5, ratio
