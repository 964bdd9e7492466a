"""Best fits, by the likelihood that the posteriors use, and how well each explains its data."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np

from mpirift.config import Config
from mpirift.data.observation import Observation
from mpirift.data.simulate import describe
from mpirift.data.spectrum import Spectrum
from mpirift.errors import NoSignalError
from mpirift.inference.approach import Seed, approach
from mpirift.inference.locate import locate
from mpirift.inference.problem import Problem
from mpirift.inputs.problem import build_problem
from mpirift.numerics.arrays import Complex
from mpirift.parameters.parameter import BINARY_PARAMETERS, SOURCE_PARAMETERS, Source
from mpirift.runtime.pool import Pool
from mpirift.waveforms.interface import Model

_N_BANDS = 16
#: A light binary has half of its SNR^2 below about this frequency (Hz), and the factor by which it is approached.
_LOUDEST_FREQUENCY, _STEP = 4e-3, 1.5
#: A fit that moves this far in ln(chirp mass) starts again from there, at most so often.
_FAR, _MAX_MOVES = 0.4, 4


@dataclass(frozen=True, eq=False)
class FollowUp:
    """A source, with its `lisa_time`, and the segment of data that it was fitted to."""

    source: dict[str, float]
    problem: Problem
    spectrum: Spectrum
    strain_cf: Complex

    @property
    def ln_likelihood(self) -> float:
        """(d|h) - (h|h)/2."""
        return self.spectrum.ln_likelihood(self.strain_cf)

    @property
    def snr(self) -> float:
        """The root of 2 ln L."""
        return float(np.sqrt(2 * max(self.ln_likelihood, 0.0)))

    def gain_over(self, other: Source) -> float:
        """Return how much higher ln L is than that of another source, in the same data."""
        return self.ln_likelihood - self.spectrum.ln_likelihood(self.problem.signal(other, self.spectrum))

    def is_consistent(self, noise_level: float, mismatch: float) -> bool:
        """Return whether the SNR builds up as the fit predicts, but for noise and a share `mismatch` of SNR^2.

        This is Allen's chi-squared: the residual's SNR^2 along the fit, in each channel and in bands of equal SNR.
        """
        weight_cf, strain_cf = self.spectrum.weight_cf[:2], self.strain_cf[:2]
        power_cf = weight_cf * abs(strain_cf) ** 2
        share_f = np.cumsum(power_cf.sum(axis=0))
        starts = np.unique(np.searchsorted(share_f, share_f[-1] * np.arange(_N_BANDS) / _N_BANDS))
        overlap_cb = np.add.reduceat(
            weight_cf * (self.spectrum.strain_cf[:2] - strain_cf) * strain_cf.conj(), starts, axis=1
        )
        power_cb = np.add.reduceat(power_cf, starts, axis=1)
        heard_cb = power_cb > 0
        chi_squared, n_free = np.sum(abs(overlap_cb[heard_cb]) ** 2 / power_cb[heard_cb]), 2 * heard_cb.sum()
        return bool(chi_squared < noise_level * (n_free + 5 * np.sqrt(2 * n_free)) + mismatch * self.snr**2)


def _located(problem: Problem, seed: Seed, pool: Pool) -> FollowUp:
    found = locate(problem, pool, seed, np.random.default_rng(problem.seed))
    source = {
        name: found.recipe.best_fit[name] for name in (*SOURCE_PARAMETERS, *problem.prior.extra_names, "lisa_time")
    }
    return FollowUp(source, problem, found.likelihood.spectrum, found.likelihood.best_fit_cf)


def _posed(config: Config, observation: Observation, model: Model, values: Source) -> Problem:
    """Return the problem for a best fit, whose window suits a rough time, whatever the posterior's will be."""
    config = replace(config, prior=replace(config.prior, time_window=None))
    return replace(build_problem(config, observation, model, dict(values)), full_sum=False)


def _moved_to(values: Source, problem: Problem, seed: Seed) -> Source:
    binary = problem.prior.binary(seed.intrinsic_d)
    return {**values, **{name: getattr(binary, name) for name in BINARY_PARAMETERS}, "lisa_time": seed.lisa_time}


def fit_from_afar(
    config: Config, observation: Observation, model: Model, values: Source, f_min: float, pool: Pool
) -> FollowUp:
    """Return the best fit from masses and a `lisa_time` that match above `f_min`, or raise NoSignalError."""
    # A light binary has thousands of cycles below its template's band, which must be taken in by steps.
    while f_min > _LOUDEST_FREQUENCY:
        problem, f_min = _posed(config, replace(observation, f_min=f_min), model, values), f_min / _STEP
        with suppress(NoSignalError):
            values = _moved_to(values, problem, approach(problem))
    # The default prior lies about the start, and a template tells the total mass far better than the chirp mass.
    for _ in range(_MAX_MOVES):
        problem = _posed(config, observation, model, values)
        seed = approach(problem)
        if abs(np.log(problem.prior.binary(seed.intrinsic_d).chirp_mass / problem.start.binary.chirp_mass)) < _FAR:
            break
        values = _moved_to(values, problem, seed)
    return _located(problem, seed, pool)


def refit(config: Config, observation: Observation, model: Model, source: Source, snr: float, pool: Pool) -> FollowUp:
    """Return the best fit near a `source` that was fitted to slightly different data, or with another model."""
    problem = _posed(config, observation, model, source)
    intrinsic_d = problem.prior.space.confined(problem.prior.point(problem.start.binary))
    return _located(problem, Seed(intrinsic_d, problem.start.sky, source["lisa_time"], snr**2 / 2), pool)


def negated(source: Source) -> Source:
    """Return the source whose signal is the opposite: turning the polarisation by a right angle flips the sign."""
    return {**source, "psi": source["psi"] + np.pi / 2}


def digest_without(observation: Observation, model: Model, sources: Iterable[Source]) -> str:
    """Return the digest of the observation less `sources`, in whichever way the subtraction is done."""
    names = (*SOURCE_PARAMETERS, *model.extra_names)
    parts = sorted(describe(model, {name: source[name] for name in names}) for source in sources)
    return sha256(" less ".join((observation.digest, *parts)).encode()).hexdigest()
