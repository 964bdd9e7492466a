"""Choose the remedy for a likelihood that fails its audit: more fiducial waveforms, finer bins or the slow form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpirift.inference.analysis_state import AnalysisState
from mpirift.inference.audit import MAX_ERROR
from mpirift.inference.pieces import pieces
from mpirift.inference.prepared_likelihood import PreparedLikelihood, Recipe, clustered
from mpirift.inference.problem import Problem
from mpirift.sampling.weights import resample

_MAX_REFINEMENT = 5
#: For segments of these many samples, the slow form takes a few and some hundred times as long as a usual point.
_SHORT, _LONGEST_CORRECTED = 2**14, 2**18
#: The most fiducial waveforms for a wide posterior, and the most Fourier bins that they may hold together.
_MAX_PIECES, _MAX_PIECE_BINS = 12, 2_000_000
#: While it still helps, an early audit refines the bins at this share of the limit, lest the last one just fail.
_MARGIN = 0.6


@dataclass(frozen=True, eq=False)
class Refiner:
    """An analysis that has just been audited, and the likelihoods of its recipes."""

    problem: Problem
    state: AnalysisState
    likelihoods: Sequence[PreparedLikelihood]

    def recipes(self, is_early: bool) -> list[Recipe] | None:
        """Return the recipes to go on with, or None if these will do or nothing would help."""
        if not self._is_wanted(is_early):
            return None
        return cut if len(cut := self._in_pieces()) > len(self.state.recipes) else self._refined()

    def _is_wanted(self, is_early: bool) -> bool:
        recipe, error = self.state.recipe, self.state.audit_error or 0.0
        if recipe.corrected:
            return False
        if self._is_slow_form_next():
            return error > MAX_ERROR
        limit = MAX_ERROR * (_MARGIN if is_early and self._has_refinement_helped() else 1.0)
        return error > limit and recipe.refinement < _MAX_REFINEMENT

    def _has_refinement_helped(self) -> bool:
        state = self.state
        errors = (audit.error for audit in state.audits if audit.refinement == state.recipe.refinement - 1)
        return (state.audit_error or 0.0) < _MARGIN * min(errors, default=np.inf)

    def _is_slow_form_next(self) -> bool:
        """Return whether finer bins have had their chance, and the slow form can be afforded at every point."""
        refinement, size = self.state.recipe.refinement, self.likelihoods[0].spectrum.product.size
        is_stuck = refinement >= 1 + (size > _SHORT) and not self._has_refinement_helped()
        return self.problem.full_sum or ((is_stuck or refinement == _MAX_REFINEMENT) and size <= _LONGEST_CORRECTED)

    def _in_pieces(self) -> list[Recipe]:
        """Return the recipes, with more for each cluster that is too wide for one fiducial waveform."""
        old, samples, recipes = self.state.recipes, self.state.history.posterior(), list[Recipe]()
        rows = np.unique(resample(samples.weight_n, 200, np.random.default_rng(0)))
        cluster_n = clustered(old, self.likelihoods).cluster(samples.point_nd[rows])
        most = 0 if self.problem.full_sum else min(_MAX_PIECES, _MAX_PIECE_BINS // self.likelihoods[0].spectrum.f.size)
        for k, (recipe, likelihood) in enumerate(zip(old, self.likelihoods, strict=True)):
            own, room = rows[cluster_n == k], most - len(recipes) - len(old[k:])
            recipes += pieces(self.problem, recipe, likelihood, samples.point_nd[own], samples.value_n[own], room)
        return recipes

    def _refined(self) -> list[Recipe]:
        """Move each fiducial waveform to the centre of its cluster's samples, and refine or correct the sum."""
        samples, corrected, recipes = self.state.history.posterior(), self._is_slow_form_next(), list[Recipe]()
        target = clustered(self.state.recipes, self.likelihoods)
        cluster_n = target.cluster(samples.point_nd)
        for k, recipe in enumerate(self.state.recipes):
            own = replace(samples, ln_weight_n=np.where(cluster_n == k, samples.ln_weight_n, -np.inf))
            centre_d = own.central_point(target.space.slow_d) if own.effective_size else recipe.fiducial_d
            refinement = recipe.refinement + (not corrected)
            recipes.append(replace(recipe, fiducial_d=centre_d, refinement=refinement, corrected=corrected))
        return recipes
