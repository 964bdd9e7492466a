"""Maximise a likelihood within bounds by Levenberg-Marquardt steps, with the Fisher matrix for its curvature."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from mpirift.numerics.arrays import Boolean, Real
from mpirift.parameters.parameter_space import ParameterSpace, shortest_offset

#: A step may end this share of a ball's radius outside it, and is then pulled in. It is corrected this often.
_BULGE, _BALL_ROUNDS = 1e-4, 6


class Slopes(NamedTuple):
    """The gradient of ln L and the Fisher matrix."""

    gradient_d: Real
    fisher_dd: Real


class Objective(Protocol):
    """A likelihood that can be climbed. `free_d` says which coordinates will move."""

    @property
    def space(self) -> ParameterSpace:
        """Its coordinates."""

    def value(self, point_d: Real, free_d: Boolean) -> np.void | None:
        """Return a record whose field `log_likelihood` is to be maximised, or None where there is none."""

    def slopes(self, point_d: Real, value: np.void, free_d: Boolean) -> Slopes:
        """Return the slopes at a point that has this `value`. They may be zero in coordinates that are not free."""


@dataclass(frozen=True, eq=False)
class Peak:
    """Where a climb ended, the objective's value there, and the Gaussian (Laplace) approximation about it."""

    point_d: Real
    value: np.void
    #: One more step leads to the Gaussian's centre, and is expected to raise ln L by `rise`.
    centre_d: Real
    rise: float
    #: Zero in coordinates that were not free.
    covariance_dd: Real
    #: All but `value` describe ln L divided by this.
    temperature: float = 1.0

    @property
    def ln_likelihood(self) -> float:
        """ln L at the point."""
        return float(self.value["log_likelihood"]) / self.temperature

    @property
    def top(self) -> float:
        """The ln L that is expected at the centre."""
        return self.ln_likelihood + self.rise

    def twin(self, space: ParameterSpace) -> Peak:
        """Return the same peak at its twin. Its `value` stays as it is."""
        sign_d = np.where(space.odd_d, -1.0, 1.0)
        covariance_dd = self.covariance_dd * np.outer(sign_d, sign_d)
        return replace(
            self, point_d=sign_d * self.point_d, centre_d=sign_d * self.centre_d, covariance_dd=covariance_dd
        )

    def facing(self, other: Peak, space: ParameterSpace) -> Peak:
        """Return this peak or its twin, whichever lies nearer to another in the slow coordinates."""
        variance_d = np.diag(self.covariance_dd + other.covariance_dd) + 1e-20
        is_opposite = np.sum((self.point_d * other.point_d / variance_d)[space.odd_d & space.slow_d]) < 0
        return self.twin(space) if is_opposite else self

    def holds(self, point_d: Real, space: ParameterSpace, n_sigma: float = 1.0) -> bool:
        """Return whether a point lies within `n_sigma` standard deviations of the centre in every coordinate."""
        offset_d = shortest_offset(point_d - self.centre_d, space.period_d)
        return bool((offset_d**2 <= n_sigma**2 * np.diag(self.covariance_dd) + 1e-20).all())


@dataclass(frozen=True, eq=False)
class Optimiser:
    """Climbs an objective in the coordinates `free_d`, with ln L divided by a `temperature`."""

    objective: Objective
    free_d: Boolean
    temperature: float = 1.0

    def climb(self, point_d: Real, tolerance: float = 0.1, max_steps: int = 30, floor: float = -np.inf) -> Peak | None:
        """Climb until a step would raise ln L by less than `tolerance`.

        Give up once the peak looks sure to lie below `floor`. Return None if the start has no likelihood.
        """
        space = self.objective.space
        point_d = space.confined(point_d)
        ln_l, value = self._evaluate(point_d)
        if value is None or not np.isfinite(ln_l):
            return None
        slopes, damping = self._slopes(point_d, value), 0.3
        for n_steps in range(max_steps):
            step_d, rise, damping = self._step(point_d, slopes, damping)
            if rise < tolerance or (n_steps >= 3 and ln_l + 5 * rise + 10 < floor):
                break
            trial_d = self._moved(point_d, step_d)
            trial_ln_l, trial = self._evaluate(trial_d)
            if trial is not None and -np.inf < trial_ln_l < ln_l:
                # A long step leaves a curved ridge. A heavily damped one from there falls back on to it.
                back_d = self._step(trial_d, self._slopes(trial_d, trial), 30 * max(damping, 10))[0]
                trial_d = self._moved(trial_d, back_d)
                trial_ln_l, trial = self._evaluate(trial_d)
            if trial is not None and trial_ln_l > ln_l:
                point_d, value, ln_l = trial_d, trial, trial_ln_l
                slopes, damping = self._slopes(point_d, value), max(damping / 4, 0.1)
            else:
                damping = 6 * max(damping, 0.3 * rise / ((step_d / space.scale_d) ** 2).sum())
        return self._peak(point_d, value, slopes)

    def _evaluate(self, point_d: Real) -> tuple[float, np.void | None]:
        value = self.objective.value(point_d, self.free_d)
        return -np.inf if value is None else float(value["log_likelihood"]) / self.temperature, value

    def _slopes(self, point_d: Real, value: np.void) -> Slopes:
        return Slopes(*(part / self.temperature for part in self.objective.slopes(point_d, value, self.free_d)))

    def _moved(self, point_d: Real, step_d: Real) -> Real:
        return np.where(self.free_d, self.objective.space.confined(point_d + step_d), point_d)

    def _step(self, point_d: Real, slopes: Slopes, damping: float) -> tuple[Real, float, float]:
        """Return a step within the bounds and the scales, its expected rise in ln L, and the damping that it took."""
        (gradient_d, fisher_dd), space = slopes, self.objective.space
        while True:
            step_d = self._within_balls(point_d, fisher_dd + np.diag(damping / space.scale_d**2), gradient_d)
            if not (abs(step_d) > space.scale_d).any():
                return step_d, float(step_d @ (gradient_d - fisher_dd @ step_d / 2)), damping
            damping *= 4

    def _within_balls(self, point_d: Real, matrix_dd: Real, pull_d: Real) -> Real:
        """Return the best step that ends within each ball, whose Lagrange multiplier is raised until it does."""
        step_d, free = self._solved(point_d, matrix_dd, pull_d), np.ix_(self.free_d, self.free_d)
        for member_d, radius in _BALL_ROUNDS * self.objective.space.ball_masks:
            end_d = (point_d + step_d) * member_d
            if (length := np.linalg.norm(end_d)) > radius * (1 + _BULGE) and end_d[self.free_d].any():
                # Newton's method on 1 / length, which is nearly linear in the multiplier (More and Sorensen).
                softness = end_d[self.free_d] @ np.linalg.solve(matrix_dd[free], end_d[self.free_d])
                more_d = member_d * length**2 / softness * (length / radius - 1)
                matrix_dd, pull_d = matrix_dd + np.diag(more_d), pull_d - more_d * point_d
                step_d = self._solved(point_d, matrix_dd, pull_d)
        return step_d

    def _solved(self, point_d: Real, matrix_dd: Real, pull_d: Real) -> Real:
        """Return Newton's step. Coordinates that would cross a bound are pinned to it, one at a time."""
        low_d, high_d = self.objective.space.walls_bd - point_d
        step_d, moving_d = np.zeros(point_d.size), self.free_d.copy()
        while moving_d.any():
            rest_d = pull_d - matrix_dd[:, ~moving_d] @ step_d[~moving_d]
            step_d[moving_d] = np.linalg.solve(matrix_dd[np.ix_(moving_d, moving_d)], rest_d[moving_d])
            bounded_d = np.clip(step_d, low_d, high_d)
            if (bounded_d == step_d).all():
                break
            first = np.argmin(np.divide(bounded_d, step_d, out=np.ones(point_d.size), where=bounded_d != step_d))
            step_d[first], moving_d[first] = bounded_d[first], False
        return step_d

    def _peak(self, point_d: Real, value: np.void, slopes: Slopes) -> Peak:
        step_d, rise, _ = self._step(point_d, slopes, 3.0)
        # Against a bound the posterior falls off exponentially, so there the remaining gradient sets the width.
        remaining_d = slopes.gradient_d - slopes.fisher_dd @ step_d
        precision_dd = slopes.fisher_dd + np.diag(self.objective.space.scale_d**-2 + remaining_d**2)
        covariance_dd, free = np.zeros_like(precision_dd), np.ix_(self.free_d, self.free_d)
        covariance_dd[free] = np.linalg.inv(precision_dd[free])
        return Peak(point_d, value, self._moved(point_d, step_d), rise, covariance_dd, self.temperature)
