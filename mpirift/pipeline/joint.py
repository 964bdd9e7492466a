"""The joint posterior of a source and its partners: sample those, and weight the source's grids by them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from mpirift.config import Config
from mpirift.config.sections.prior import PriorSection
from mpirift.inference.analysis import Analysis
from mpirift.inference.joint_weights import Conditional, JointWeights
from mpirift.inference.problem import Problem
from mpirift.inference.surroundings import FittedSource
from mpirift.inputs.problem import build_problem
from mpirift.numerics.arrays import Real
from mpirift.pipeline.summary import columns_of
from mpirift.runtime.console import only_warnings
from mpirift.runtime.pool import Pool, WatchedPool
from mpirift.sampling.grid import Grid
from mpirift.sampling.sampler import Purpose, Save
from mpirift.sampling.samples import Samples
from mpirift.sampling.weights import resample
from mpirift.search.follow_up import negated
from mpirift.waveforms.registry import guide_model

logger = logging.getLogger("mpirift")

#: The effective samples of each partner.
_N_DRAWS = 4000
#: A point this far below a grid's heaviest, in ln of its weight, is not worth weighing.
_NEGLIGIBLE = 25.0


class Joint:
    """It does nothing without partners. Their samples are not checkpointed: a restart draws the same again."""

    def __init__(self, config: Config, problem: Problem, analysis: Analysis, pool: Pool, save: Save) -> None:
        """Take the `problem` as it is before the surroundings are applied."""
        self._config = replace(config, prior=PriorSection(cosmology=config.prior.cosmology))
        self._problem, self._analysis, self._surroundings = problem, analysis, analysis.state.surroundings
        self._pool = WatchedPool(pool, lambda: save(False))
        self._made: tuple[object, JointWeights] | None = None

    @cached_property
    def _conditional(self) -> Problem:
        return self._surroundings.applied(self._problem, conditional=True)

    @cached_property
    def _partners(self) -> list[tuple[Analysis, Samples]]:
        return [self._sampled(partner) for partner in self._surroundings.partners]

    def _sampled(self, partner: FittedSource) -> tuple[Analysis, Samples]:
        """Return a partner's analysis, in which the source and the other partners are integrated out, and draws."""
        own, run_model = self._surroundings.own, self._problem.model
        assert own is not None
        logger.info("Sampling the neighbour at %.0f s", partner.source["lisa_time"])
        data = self._conditional.observation.subtract(guide_model(run_model), [own.source])
        data = data.subtract(model := partner.made_by(run_model), [negated(partner.source)])
        others = [item.variations(run_model) for item in (own, *self._surroundings.partners) if item is not partner]
        problem = build_problem(
            self._config, replace(data, nuisances=(*data.nuisances, *others)), model, partner.source
        )
        with only_warnings():
            analysis = Analysis.begin(replace(problem, effective_samples=_N_DRAWS, full_sum=False), self._pool)
            analysis.run()
        samples, rng = analysis.state.history.posterior(), Purpose.RESAMPLE.rng(problem.seed, len(others))
        rows = rng.permutation(resample(samples.weight_n, _N_DRAWS, rng))
        return analysis, Samples(samples.point_nd[rows], samples.value_n[rows], np.zeros(rows.size))

    @property
    def _weights(self) -> JointWeights:
        """The weights for the source's present likelihood."""
        if self._made is None or self._made[0] is not self._analysis.target:
            self._made = self._analysis.target, self._built()
        return self._made[1]

    def _built(self) -> JointWeights:
        analyses = [self._analysis, *(analysis for analysis, _ in self._partners)]
        fits = [
            (analysis.state.surrogate.applied(analysis.problem), analysis.state.recipe.best_fit)
            for analysis in analyses
        ]
        segments = [analysis.state.recipe.segment for analysis in analyses]
        span = {name: min(getattr(item, name) for item in segments) for name in ("t_first", "f_min")}
        span |= {name: max(getattr(item, name) for item in segments) for name in ("t_last", "f_max")}
        # From the data with all of them, each source's own are made by taking out the others' best fits.
        whole = self._conditional.observation
        for partner in self._surroundings.partners:
            whole = whole.subtract(partner.made_by(self._problem.model), [negated(partner.source)])
        conditionals = []
        for analysis, (problem, _) in zip(analyses, fits, strict=True):
            data = whole
            for other, best_fit in (fit for fit in fits if fit[0] is not problem):
                data = data.subtract(other.model, [best_fit])
            recipes = [replace(recipe, segment=replace(recipe.segment, **span)) for recipe in analysis.state.recipes]
            conditionals.append(Conditional.of(replace(problem, observation=data), recipes, self._pool))
        own, *others = conditionals
        ln_gain = own.likelihoods[0].ln_likelihood - self._analysis.likelihood.ln_likelihood
        partners = list(zip(others, (draws for _, draws in self._partners), strict=True))
        return JointWeights.of(own, ln_gain, partners, own.likelihoods[0].spectrum, self._pool)

    def reweight(self, grid: Grid) -> None:
        """Make a grid's weights those of the joint posterior's marginal."""
        if self._surroundings.partners:
            ln_weight_ns = np.nan_to_num(grid.value_ns["ln_marginal"], nan=-np.inf, neginf=-np.inf) + grid.ln_measure_ns
            rows = ln_weight_ns > ln_weight_ns.max() - _NEGLIGIBLE
            grid.ln_measure_ns[rows] += self._weights.ln_weights(self._pool, grid.point_nsd[rows], grid.value_ns[rows])

    def faults(self) -> list[str]:
        """Return why the partners' samples cannot be trusted."""
        pairs = zip(self._surroundings.partners, self._partners, strict=True)
        return [
            f"for the neighbour at {partner.source['lisa_time']:.0f} s, {fault}"
            for partner, (analysis, _) in pairs
            for fault in analysis.faults()
        ]

    def partner_rows(self, samples: Samples) -> Iterator[dict[str, Real]]:
        """Yield each partner's columns, with a row for each of the source's samples."""
        if self._partners:
            rows = self._weights.partners_of(self._pool, samples, Purpose.RESAMPLE.rng(self._problem.seed, 0))
            for analysis, draws in self._partners:
                yield columns_of(
                    analysis.problem, Samples(draws.point_nd[rows], draws.value_n[rows], np.zeros(rows.size))
                )
