"""Weights that turn the posteriors of overlapping sources into their joint one.

Each source is sampled with the others' variations integrated out, which is nearly its marginal. For signals h + dh,

    ln L = sum of each one's ln L, given the others' best fits h, less the sum over pairs of (dh|dh').

The partners' dh span few dimensions (axis r), so the last term is a product of short vectors. Each draw of the source
(axis n) can then be weighed against thousands of draws of its partners (axis j).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from mpirift.data.spectrum import Spectrum
from mpirift.errors import WaveformError
from mpirift.inference.prepared_likelihood import PreparedLikelihood, Recipe, clustered
from mpirift.inference.problem import Problem
from mpirift.likelihood.clustered_likelihood import ClusteredLikelihood
from mpirift.likelihood.marginal_likelihood import drawn_source
from mpirift.likelihood.relative_binning.binned_sum import BinnedSum, summary_data
from mpirift.numerics.arrays import Complex, Integer, Real, Records, blocks
from mpirift.runtime.pool import Pool
from mpirift.sampling.samples import Samples
from mpirift.sampling.weights import pick_in_rows, relative_weights

#: The basis is made of this many draws of each partner, and leaves less than this SNR of each.
_N_SPANNING, _LEFT_OUT = 60, 0.3


@dataclass(frozen=True, eq=False)
class Conditional:
    """One source in data without the others' best fits, with a likelihood for each of its clusters."""

    recipes: Sequence[Recipe]
    likelihoods: list[PreparedLikelihood]

    @classmethod
    def of(cls, problem: Problem, recipes: Sequence[Recipe], pool: Pool) -> Conditional:
        """Build the likelihoods."""
        problem = replace(problem, full_sum=False)
        return cls(recipes, [PreparedLikelihood.of(problem, recipe, pool) for recipe in recipes])

    def _best_fit(self, spectrum: Spectrum) -> Complex:
        first = self.likelihoods[0]
        return spectrum.signal(first.best_waveform, first.profile.sum.modes, self.recipes[0].best_fit)(spectrum.f)

    def changes(self, samples: Samples, spectrum: Spectrum) -> Iterator[Complex]:
        """Yield dh for some samples, scaled for `Spectrum.basis`."""
        target, best_cf = self.likelihoods[0].target, self._best_fit(spectrum)
        templates, slow_d = target.templates, target.space.slow_d
        for point_d, value in zip(samples.point_nd[:_N_SPANNING], samples.value_n, strict=False):
            signal = spectrum.signal(
                templates.waveform(point_d[slow_d]), templates.model.modes, drawn_source(value, spectrum)
            )
            yield (signal(spectrum.f) - best_cf) / _LEFT_OUT

    def projector(self, spectrum: Spectrum, basis_rcf: Complex) -> Projector:
        """Return what evaluates this source's draws against a basis in a spectrum."""
        sums, summaries, best_cf = [], [], self._best_fit(spectrum)
        for likelihood in self.likelihoods:
            profile = likelihood.profile
            own = replace(spectrum, nuisance_rcf=basis_rcf).at_epoch(profile.epoch)
            plain = replace(own, nuisance_rcf=basis_rcf[:0])
            rows = [summary_data(profile.phase, profile.coverage, plain, row_cf) for row_cf in own.nuisance_rcf]
            sums.append((profile.sum, profile.marginaliser.offset))
            summaries.append(np.reshape(rows, (len(rows), profile.sum.data_mcf.size)).view(float))
        best_r = np.array([spectrum.inner(row_cf, best_cf) for row_cf in basis_rcf])
        return Projector(clustered(self.recipes, self.likelihoods), sums, summaries, best_r)


@dataclass(frozen=True, eq=False)
class Projector:
    """For each cluster, its binned sum with the offset of ln L, and the basis's summary data."""

    target: ClusteredLikelihood
    sums: list[tuple[BinnedSum, float]]
    summaries: list[Real]
    best_r: Real

    def __call__(self, pool: Pool, point_nd: Real, value_n: Records) -> tuple[Real, Real]:
        """Return the conditional ln L less that with which some points were sampled, and their dh in the basis."""
        tasks = [(point_nd[part], value_n[part]) for part in blocks(len(value_n), size=64)]
        result_nx = np.vstack([np.zeros((0, 1 + self.best_r.size)), *pool.gather(Projector._evaluate, self, tasks)])
        return result_nx[:, 0], result_nx[:, 1:]

    def _evaluate(self, task: tuple[Real, Records]) -> Real:
        result_nx = np.zeros((len(task[1]), 1 + self.best_r.size))
        for result_x, point_d, value, k in zip(result_nx, *task, self.target.cluster(task[0]), strict=True):
            (binned, offset), templates = self.sums[k], self.target.parts[k].templates
            try:
                signal_mcf = binned.signal(templates.waveform(point_d[self.target.space.slow_d]), value)
            except WaveformError:
                result_x[0] = -np.inf
                continue
            exact = np.vdot(signal_mcf, binned.data_mcf - binned.weighted(signal_mcf[None])[0] / 2).real + offset
            result_x[0] = exact - value["log_likelihood"]
            result_x[1:] = self.summaries[k] @ signal_mcf.ravel().view(float) - self.best_r
        return result_nx


@dataclass(frozen=True, eq=False)
class JointWeights:
    """The source's projector, and for each joint draw of its partners its ln weight and the sum of their dh."""

    projector: Projector
    ln_weight_j: Real
    change_jr: Real

    @classmethod
    def of(
        cls,
        own: Conditional,
        ln_gain: float,
        partners: Sequence[tuple[Conditional, Samples]],
        spectrum: Spectrum,
        pool: Pool,
    ) -> JointWeights:
        """Take equally many draws of each partner. The source's best fit has `ln_gain`, and gets a weight of one."""
        basis_rcf = spectrum.basis(cf for partner, draws in partners for cf in partner.changes(draws, spectrum))
        ln_weight_j, total_jr = np.zeros(1), np.zeros((1, len(basis_rcf)))
        for partner, draws in partners:
            gain_j, change_jr = partner.projector(spectrum, basis_rcf)(pool, draws.point_nd, draws.value_n)
            ln_weight_j, total_jr = ln_weight_j + gain_j - (total_jr * change_jr).sum(axis=1), total_jr + change_jr
        return cls(own.projector(spectrum, basis_rcf), ln_weight_j - logsumexp(ln_weight_j) - ln_gain, total_jr)

    def _pairs(self, pool: Pool, point_nd: Real, value_n: Records) -> Iterator[Real]:
        """Yield ln of the weights of all pairs, for some points at a time."""
        gain_n, change_nr = self.projector(pool, point_nd, value_n)
        for part in blocks(gain_n.size, size=256):
            yield gain_n[part, None] + self.ln_weight_j - change_nr[part] @ self.change_jr.T

    def ln_weights(self, pool: Pool, point_nd: Real, value_n: Records) -> Real:
        """Return ln of the exact marginal over the one with which some points were sampled."""
        parts = [logsumexp(ln_weight_nj, axis=1) for ln_weight_nj in self._pairs(pool, point_nd, value_n)]
        return np.concatenate([np.zeros(0), *parts])

    def partners_of(self, pool: Pool, samples: Samples, rng: np.random.Generator) -> Integer:
        """Return a draw of the partners for each of the source's samples."""
        pairs = self._pairs(pool, samples.point_nd, samples.value_n)
        return np.concatenate([pick_in_rows(relative_weights(ln_weight_nj), rng) for ln_weight_nj in pairs])
