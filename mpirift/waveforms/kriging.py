"""Regression by a Gaussian process, with one kernel for any number of outputs.

Axis n runs over the points at which the outputs are known, q over points that are asked about, and o over outputs.
The kernel is 1 / sqrt(1 + r^2). With long lengths it fits as a polynomial does, and with short ones locally, so it
needs no pieces for a long or a parted region. The nugget is the share of the variance that is taken for noise.
"""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mpirift.numerics.arrays import Boolean, Integer, Real
from mpirift.parameters.parameter_space import shortest_offset

_NUGGETS = 1e-12, 1e-2
#: The first guess of a length, and its limits, in standard deviations of the points.
_FIRST_LENGTH, _LENGTHS = 12.0, (0.3, 3e3)
#: The outputs are continued this far beyond the points, as a share of their range, and then stay as they are.
_OVERHANG = 1.0


class Fold(NamedTuple):
    """A symmetry under a change of sign in the odd coordinates. The outputs are fitted on one side of a plane."""

    odd_d: Boolean
    normal_d: Real

    def is_beyond(self, point_qd: Real) -> Boolean:
        """Return which points lie on the other side."""
        return (point_qd * self.normal_d).sum(axis=-1) < 0

    def signs(self, point_qd: Real) -> Real:
        """Return the factors that take each point to the fitted side."""
        return np.where(self.is_beyond(point_qd)[..., None] & self.odd_d, -1.0, 1.0)


_NO_FOLD = Fold(np.zeros(1, bool), np.zeros(1))


@dataclass(frozen=True, eq=False)
class Kriging:
    """The known points, and the kernel's lengths and nugget. A period is infinite if the coordinate has none."""

    point_nd: Real
    period_d: Real
    #: How far each periodic coordinate seems to turn for a change of one in each other. An anomaly is given long before
    #: the data, so the masses and spins wind it many times over a posterior, where its sum with this hardly changes.
    winding_dd: Real
    length_d: Real
    nugget: float = 1e-9
    #: The known points lie on its fitted side, and any other point stands for its image there.
    fold: Fold = _NO_FOLD

    @classmethod
    def guessed(
        cls, point_nd: Real, period_d: Real, winding_dd: Real, spread_nd: Real, fold: Fold = _NO_FOLD
    ) -> Kriging:
        """Return a regression whose lengths suit a region with the points `spread_nd`."""
        plain = cls(point_nd, period_d, winding_dd, np.ones(period_d.size), fold=fold)
        return replace(plain, length_d=_FIRST_LENGTH * plain._spread(spread_nd))

    def tuned(self, value_no: Real, tolerance: float) -> Kriging:
        """Return the regression that best predicts each point's outputs from the other points, as far as `tolerance`.

        The errors are averaged in their logarithm, so that a few outlying points do not decide.
        """
        spread_d, periodic_d = self._spread(self.point_nd), np.isfinite(self.period_d)
        low_d, high_d = np.outer(_LENGTHS, spread_d)

        def stretched(kriging: Kriging, size: float, ln_length_d: Real, ln_nugget: float) -> Kriging:
            length_d = np.clip(kriging.length_d * np.exp(size * ln_length_d), low_d, high_d)
            nugget = float(np.clip(kriging.nugget * np.exp(size * ln_nugget), *_NUGGETS))
            return replace(kriging, length_d=length_d, nugget=nugget)

        def wound(kriging: Kriging, size: float, change_dd: Real) -> Kriging:
            return replace(kriging, winding_dd=kriging.winding_dd + size * change_dd)

        def cost(kriging: Kriging) -> float:
            try:
                return float(np.log(kriging.left_out(value_no) ** 2 + tolerance**2).mean())
            except np.linalg.LinAlgError:
                return np.inf

        # Longer lengths shrink the part of the kernel that matters, so they go well with a smaller nugget.
        unit_dd, all_d = np.eye(spread_d.size), np.ones(spread_d.size)
        changes = [(all_d, -6.0), (all_d, 0.0), *((unit_d, 0.0) for unit_d in unit_dd), (0 * all_d, 3.0)]
        moves = [partial(stretched, ln_length_d=by_d, ln_nugget=by) for by_d, by in changes] + [
            partial(wound, change_dd=np.outer(angle_d * self.period_d[angle_d > 0] / 40, other_d / spread_d))
            for angle_d in unit_dd[periodic_d]
            for other_d in unit_dd[~periodic_d]
        ]
        best, least = self, cost(self)
        for size, move, sign in itertools.product((1.0, 1.0, 0.4), moves, (1, -1)):
            while (tried := cost(trial := move(best, sign * size))) < least - 1e-3:
                best, least = trial, tried
        return best

    def correlations(self, point_qd: Real) -> Real:
        """Return the kernel between some points and the known ones. Times `solved` outputs, it predicts theirs."""
        inside_qd = np.clip(point_qd * self.fold.signs(point_qd), *self._box_bd)
        return _kernel(self._features(inside_qd), self._known_features)

    def solved(self, value_no: Real) -> Real:
        """Return the outputs, whose mean should be zero, divided by the kernel's matrix."""
        from scipy.linalg import cho_solve

        return cho_solve((self._root_nn, True), value_no)

    def left_out(self, value_no: Real) -> Real:
        """Return the norm of the error at each known point, when that is predicted from all the others."""
        return np.linalg.norm(self._inverse_nn @ value_no, axis=1) / np.diag(self._inverse_nn)

    def shares(self, new_nd: Real, point_qd: Real, weight_q: Real) -> Real:
        """Return the weight of the points that lie nearer to each new one than to any other, new or known."""
        nearest_q = _kernel(self._features(point_qd), self._features(np.vstack([new_nd, self.point_nd]))).argmax(axis=1)
        return np.bincount(nearest_q, weight_q, len(new_nd))[: len(new_nd)].astype(float)

    def twins(self, new_nd: Real, point_qd: Real, share: float) -> Real:
        """Return a point beside each new one, at this share of the usual distance between the points `point_qd`.

        It lies towards a near one of those, since the way to a far one would leave a curved region.
        """
        spread_d, step = self._spread(point_qd), share * np.sqrt(2 * self.period_d.size)
        wound_nqd = shortest_offset(self._offsets(point_qd) - self._offsets(new_nd)[:, None], self.period_d)
        distance_nq = np.linalg.norm(wound_nqd / spread_d, axis=2)
        nearest = np.arange(len(new_nd)), np.where(distance_nq > step, distance_nq, np.inf).argmin(axis=1)
        offset_nd = (wound_nqd[nearest] - wound_nqd[nearest] @ self.winding_dd.T) * self.fold.signs(new_nd)
        return new_nd + offset_nd * step / np.maximum(distance_nq[nearest], step + 1e-300)[:, None]

    def uncertainty(self, point_qd: Real) -> Real:
        """Return the standard deviation of the prediction at some points, up to a common factor."""
        return np.sqrt(self._variance(self._explained(point_qd)))

    def roughness(self, point_qd: Real, value_no: Real) -> Real:
        """Return how far the errors exceed the `uncertainty` at the three known points that are nearest to each."""
        square_n = self.left_out(value_no) ** 2 * np.diag(self._inverse_nn)
        return np.sqrt(square_n[np.argsort(-self.correlations(point_qd), axis=1)[:, :3]].mean(axis=1))

    def most_needed(self, point_qd: Real, weight_q: Real, n_wanted: int, n_certain: int = 0) -> Integer:
        """Choose points one at a time, each where `uncertainty` times weight is greatest once those before are known.

        The first `n_certain` are chosen in any case.
        """
        feature_qe, explained_nq, chosen = self._features(point_qd), self._explained(point_qd), list[int]()
        for count in range(min(n_wanted, len(point_qd))):
            variance_q = self._variance(explained_nq)
            score_q = variance_q * weight_q**2
            score_q[chosen] = -1.0
            chosen.append(best := count if count < n_certain else int(score_q.argmax()))
            covariance_q = _kernel(feature_qe[[best]], feature_qe)[0] - explained_nq[:, best] @ explained_nq
            explained_nq = np.vstack([explained_nq, covariance_q / np.sqrt(variance_q[best] + self.nugget)])
        return np.array(chosen, int)

    def _explained(self, point_qd: Real) -> Real:
        from scipy.linalg import solve_triangular

        return solve_triangular(self._root_nn, _kernel(self._known_features, self._features(point_qd)), lower=True)

    def _variance(self, explained_nq: Real) -> Real:
        return np.maximum(1 - (explained_nq**2).sum(axis=0), 1e-3 * _NUGGETS[0])

    def _offsets(self, point_qd: Real) -> Real:
        offset_qd = point_qd * self.fold.signs(point_qd) - self.point_nd[0]
        return shortest_offset(offset_qd + offset_qd @ self.winding_dd.T, self.period_d)

    def _spread(self, point_qd: Real) -> Real:
        return self._offsets(point_qd).std(axis=0) + 1e-12

    def _features(self, point_qd: Real) -> Real:
        """Return coordinates in which the kernel is round. A periodic one becomes a circle."""
        scaled_qd, periodic_d = self._offsets(point_qd) / self.length_d, np.isfinite(self.period_d)
        if not periodic_d.any():
            return scaled_qd
        radius_d = (self.period_d / self.length_d)[periodic_d] / (2 * np.pi)
        angle_qd = scaled_qd[:, periodic_d] / radius_d
        return np.hstack([scaled_qd[:, ~periodic_d], radius_d * np.cos(angle_qd), radius_d * np.sin(angle_qd)])

    @cached_property
    def _known_features(self) -> Real:
        return self._features(self.point_nd)

    @cached_property
    def _box_bd(self) -> Real:
        margin_d = np.where(np.isfinite(self.period_d), np.inf, _OVERHANG * np.ptp(self.point_nd, axis=0))
        return np.array([self.point_nd.min(axis=0) - margin_d, self.point_nd.max(axis=0) + margin_d])

    @cached_property
    def _root_nn(self) -> Real:
        kernel_nn = _kernel(self._known_features, self._known_features)
        return np.asarray(np.linalg.cholesky(kernel_nn + self.nugget * np.eye(len(kernel_nn))), float)

    @cached_property
    def _inverse_nn(self) -> Real:
        return self.solved(np.eye(len(self.point_nd)))


def _kernel(first_qe: Real, second_ne: Real) -> Real:
    offset_qne = first_qe[:, None] - second_ne
    return 1 / np.sqrt(1 + np.einsum("qne,qne->qn", offset_qne, offset_qne))
