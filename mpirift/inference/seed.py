"""A peak in a form that any stage of the search can start from, and that a checkpoint can hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpirift.inference.problem import Start
from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import SKY_PARAMETERS
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.parameters.prior import Prior
from mpirift.sampling.multi_start import Trial, tempered_draw
from mpirift.sampling.optimiser import Peak

#: Trials about a seed are drawn at this temperature, since the next stage's peak lies elsewhere within its width.
_TEMPERATURE = 4.0
#: Sky positions that are tried for a seed that has none, and twice as many if each has an inclination too.
_N_SKIES = 32
#: The standard deviation of the in-plane spins that an aligned seed is given.
_TILT = 0.15


@dataclass(frozen=True, eq=False)
class Seed:
    """Intrinsic coordinates and their covariance, the time and ln L, and any of ecliptic position and `iota`."""

    intrinsic_d: Real
    covariance_dd: Real
    lisa_time: float
    ln_likelihood: float
    sky: Sequence[float] | None = None

    @classmethod
    def at(cls, space: ParameterSpace, peak: Peak) -> Seed:
        """Describe a peak."""
        slow_d, value = space.slow_d, peak.value
        sky = [float(value[name]) for name in SKY_PARAMETERS if name in (value.dtype.names or ())]
        sky += peak.point_d[space.mask("iota")].tolist()
        covariance_dd = peak.covariance_dd[np.ix_(slow_d, slow_d)]
        lisa_time, ln_likelihood = float(value["lisa_time"]), float(value["log_likelihood"])
        return cls(peak.point_d[slow_d], covariance_dd, lisa_time, ln_likelihood, sky or None)

    @classmethod
    def of(cls, prior: Prior, start: Start, ln_likelihood: float = 0.0) -> Seed:
        """Describe a start, whose uncertainty is not known."""
        intrinsic_d = prior.space.confined(prior.point(start.binary))
        return cls(intrinsic_d, np.zeros((intrinsic_d.size,) * 2), start.lisa_time, ln_likelihood, start.sky)

    @property
    def snr(self) -> float:
        """The root of 2 ln L."""
        return math.sqrt(2 * max(self.ln_likelihood, 0.0))

    @property
    def nearby(self) -> np.void:
        """The record that a `Trial` needs."""
        return np.void((self.ln_likelihood, self.lisa_time), [("log_likelihood", float), ("lisa_time", float)])

    def tilted(self, space: ParameterSpace, rng: np.random.Generator) -> Seed:
        """Return an aligned seed with random spins in the orbital plane, if the space has any, and room about those."""
        if self.intrinsic_d[space.odd_d].any() or not space.odd_d.any():
            return self
        intrinsic_d = space.confined(self.intrinsic_d + _TILT * space.odd_d * rng.standard_normal(len(space)))
        is_peak = self.covariance_dd.any()
        return replace(
            self, intrinsic_d=intrinsic_d, covariance_dd=self.covariance_dd + np.diag(is_peak * _TILT**2 * space.odd_d)
        )

    def holds(self, other: Seed) -> bool:
        """Return whether another peak that has no sky lies within three standard deviations in every coordinate."""
        is_near = ((other.intrinsic_d - self.intrinsic_d) ** 2 < 9 * np.diag(self.covariance_dd)).all()
        return bool(is_near and other.sky is None and other.covariance_dd.any())

    def trial(self, sky: SkyCoordinates) -> Trial:
        """Return the trial at this seed."""
        n_skies = _N_SKIES * (1 + sky.prior.is_precessing)
        sky_sd = sky.from_ecliptic(self.sky)[None] if self.sky and self.sky[2:] else sky.spread(n_skies, self.sky)
        return Trial((sky.prior.space + sky.space).joined(self.intrinsic_d, sky_sd), self.nearby)

    def draw(self, sky: SkyCoordinates, rng: np.random.Generator) -> Trial:
        """Return a trial near this seed, anywhere on the sky."""
        intrinsic_d = tempered_draw(sky.prior.space, self.intrinsic_d, _TEMPERATURE * self.covariance_dd, rng)
        return (
            replace(self, intrinsic_d=intrinsic_d, sky=None).trial(sky)._replace(origin_d=self.trial(sky).point_sd[0])
        )


def climbed(seeds: Sequence[Seed]) -> Sequence[Seed]:
    """Return the seeds that are peaks, and so have a covariance; all of them if none is."""
    return [seed for seed in seeds if seed.covariance_dd.any()] or seeds
