"""Best fits, by the likelihood that the posteriors use, and how well each explains its data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np

from mpirift.config import Config
from mpirift.data.observation import Observation
from mpirift.data.simulate import describe
from mpirift.data.spectrum import Spectrum
from mpirift.inference.global_search import GlobalSearch
from mpirift.inference.locate import Locator
from mpirift.inference.problem import Problem
from mpirift.inference.seed import Seed
from mpirift.inference.surroundings import FittedSource
from mpirift.inputs.problem import build_problem
from mpirift.numerics.arrays import Complex
from mpirift.parameters.parameter import SOURCE_PARAMETERS, Source
from mpirift.runtime.pool import Pool
from mpirift.sampling.multi_start import BRIEF
from mpirift.waveforms.interface import Model
from mpirift.waveforms.lal_form import upright

_N_BANDS = 16


@dataclass(frozen=True, eq=False)
class FollowUp:
    """A source, with its `lisa_time`, and the segment of data that it was fitted to."""

    source: dict[str, float]
    problem: Problem
    spectrum: Spectrum
    #: The signal as the data show it, and (d|h) - (h|h) / 2.
    strain_cf: Complex
    ln_likelihood: float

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


def _located(problem: Problem, seeds: Sequence[Seed], pool: Pool) -> FollowUp:
    locator = Locator(problem, pool, seeds, np.random.default_rng(problem.seed))
    recipe, likelihood, _ = locator.best_cluster()
    best_fit = upright(recipe.best_fit)
    source = {name: best_fit[name] for name in (*SOURCE_PARAMETERS, *problem.prior.extra_names, "lisa_time")}
    return FollowUp(source, locator.problem, likelihood.spectrum, likelihood.best_fit_cf, likelihood.ln_likelihood)


def _problem(config: Config, observation: Observation, model: Model, values: Source) -> Problem:
    """Return the problem for a best fit. Its time window suits a rough time, and stays clear of other triggers."""
    problem = build_problem(replace(config, prior=replace(config.prior, time_window=None)), observation, model, values)
    return replace(problem, full_sum=False, movable=tuple(name for name in problem.movable if name != "lisa_time"))


def fit_from_afar(config: Config, observation: Observation, model: Model, values: Source, pool: Pool) -> FollowUp:
    """Return the best fit near rough masses and a `lisa_time`, or raise NoSignalError."""
    problem = _problem(config, observation, model, values)
    return _located(problem, GlobalSearch(problem, pool, effort=BRIEF).run(), pool)


def refit(config: Config, observation: Observation, model: Model, source: Source, snr: float, pool: Pool) -> FollowUp:
    """Return the best fit near a `source` that was fitted to slightly different data, or with another model."""
    problem = _problem(config, observation, model, source)
    return _located(
        problem, GlobalSearch(problem, pool).refined([Seed.of(problem.prior, problem.start, snr**2 / 2)]), pool
    )


def polish(config: Config, observation: Observation, model: Model, source: Source, snr: float, pool: Pool) -> FollowUp:
    """Return the peak that is nearest to such a source. It is quicker, since it tries no other."""
    problem = _problem(config, observation, model, source)
    return _located(problem, [Seed.of(problem.prior, problem.start, snr**2 / 2)], pool)


def climb(
    config: Config, observation: Observation, model: Model, values: Source, snr: float, pool: Pool
) -> FittedSource:
    """Return the same from a single rough climb."""
    problem = _problem(config, observation, model, values).unbounded()
    source, snr = GlobalSearch(problem, pool).climbed(Seed.of(problem.prior, problem.start, snr**2 / 2))
    return FittedSource(upright(source), snr)


def negated(source: Source) -> Source:
    """Return the source whose signal is the opposite: turning the polarisation by a right angle flips the sign."""
    return {**source, "psi": source["psi"] + np.pi / 2}


def digest_without(observation: Observation, model: Model, sources: Iterable[Source]) -> str:
    """Return the digest of the observation less `sources`, in whichever way the subtraction is done."""
    names = (*SOURCE_PARAMETERS, *model.extra_names)
    parts = sorted(describe(model, {name: source[name] for name in names}) for source in sources)
    return sha256(" less ".join((observation.digest, *parts)).encode()).hexdigest()
