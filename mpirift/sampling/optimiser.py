"""Climb to a peak of the likelihood by damped Gauss-Newton steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpirift.likelihood.marginal_likelihood import Templates, try_waveform
from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.likelihood.profile_likelihood import INTRINSIC, SKY, Maker, Slopes, Surface
from mpirift.lisa import frames
from mpirift.numerics.arrays import Boolean, Complex, Real
from mpirift.parameters.prior import EXTRA, Prior
from mpirift.runtime.pool import Pool
from mpirift.waveforms.interface import Waveform


@dataclass(frozen=True, eq=False)
class Peak:
    """A point, its best extrinsic parameters (the marginaliser's columns), and the Gaussian that fits about it."""

    point_d: Real
    fit_d: Real
    centre_d: Real
    #: Zero in coordinates that are held fixed.
    covariance_dd: Real
    #: How much higher ln L is expected to be at the centre.
    gain: float

    @property
    def ln_likelihood(self) -> float:
        """ln L at the point."""
        return float(self.fit_d[marginal.LN_LIKELIHOOD])

    @property
    def height(self) -> float:
        """ln L expected at the centre."""
        return self.ln_likelihood + self.gain

    def holds(self, point_d: Real, n_sigma: float) -> bool:
        """Return whether a point lies within `n_sigma` of the centre in every coordinate."""
        offset_d = point_d - self.centre_d
        offset_d[-2] = (offset_d[-2] + np.pi) % (2 * np.pi) - np.pi
        return bool((offset_d**2 <= n_sigma**2 * np.diag(self.covariance_dd) + 1e-20).all())


def free_coordinates(prior: Prior, intrinsic: bool = True, extra: bool = True) -> Boolean:
    """Return which of a point's coordinates may move: those that the prior leaves free, of the kinds asked for."""
    free_d = prior.free_d & intrinsic
    free_d[EXTRA] &= extra
    return np.append(free_d, [prior.fixed_sky is None] * 2)


class ParallelMaker:
    """Makes a costly model's waveforms, each on a rank of its own, and keeps the latest."""

    def __init__(self, templates: Templates, pool: Pool) -> None:
        self._templates, self._pool = templates, pool
        self._made: dict[bytes, Waveform | None] = {}
        self.n_waveforms = 0

    def __call__(self, points: Sequence[Real]) -> list[Waveform | None]:
        new = {point.tobytes(): point for point in points if point.tobytes() not in self._made}
        self._made |= zip(new, self._pool.gather(try_waveform, self._templates, list(new.values())), strict=True)
        self.n_waveforms += len(new)
        waveforms = [self._made[point.tobytes()] for point in points]
        self._made = dict(list(self._made.items())[-48:])
        return waveforms


class Climber:
    """Climbs on one surface, and keeps the waveforms that it has made."""

    def __init__(self, surface: Surface, make: Maker | None = None) -> None:
        """`make`, if given, makes a point's waveform together with its neighbours', as suits many ranks."""
        self._surface, self._maker = surface, make
        self._remainders: dict[bytes, Complex | None] = {}
        self._derivatives: dict[bytes, dict[int, Complex]] = {}
        self.n_waveforms = 0
        prior = surface.templates.prior
        self._bounds_bd = np.column_stack([prior.bounds_bd, [[-np.inf] * 2, [np.inf] * 2]])
        # The longest step in each coordinate, and the widest that a peak is taken to be.
        self._scale_d = np.array([0.5, 0.2, *np.ptp(prior.bounds_bd[:, EXTRA], axis=0) / 4, 0.5, 0.2, 0.4, 0.3])

    def _make(self, points: Sequence[Real]) -> list[Waveform | None]:
        templates = self._surface.templates
        return self._maker(points) if self._maker else [try_waveform(templates, point) for point in points]

    def at(self, intrinsic_d: Real, free_d: Boolean) -> "Climber":
        """Return a climber that can be sent to other ranks, and needs no new waveform for any sky at this point."""
        other, key = Climber(self._surface), intrinsic_d.tobytes()
        other._remainders[key] = self.remainder(intrinsic_d, free_d)
        other._derivatives[key] = self._derivatives.get(key, {})
        return other

    def remainder(self, intrinsic_d: Real, free_d: Boolean | None = None) -> Complex | None:
        """Return a point's waveform at the nodes. With `free_d`, find its derivatives too."""
        key = intrinsic_d.tobytes()
        wanted = [] if key in self._remainders else [intrinsic_d]
        derive = free_d is not None and free_d.any() and key not in self._derivatives
        neighbours = self._surface.neighbours(intrinsic_d, free_d) if derive and free_d is not None else []
        waveforms = self._make(wanted + neighbours) if wanted or neighbours else []
        self.n_waveforms += len(waveforms)
        if wanted:
            self._remainders[key] = self._surface.remainder(waveforms[0])
        remainder_mf = self._remainders[key]
        if neighbours and remainder_mf is not None:
            self._derivatives[key] = self._surface.derivatives(remainder_mf, neighbours, waveforms[len(wanted) :])
        return remainder_mf

    def _fit(self, point_d: Real, free_d: Boolean) -> Real:
        remainder_mf = self.remainder(point_d[INTRINSIC], free_d[INTRINSIC] if self._maker else None)
        if remainder_mf is None:
            return np.full(len(marginal.COLUMNS), -np.inf)
        return self._surface.heights(remainder_mf, point_d[None, SKY])[0]

    def _slopes(self, point_d: Real, fit_d: Real, free_d: Boolean) -> Slopes:
        remainder_mf = self.remainder(point_d[INTRINSIC], free_d[INTRINSIC])
        assert remainder_mf is not None
        derivatives = self._derivatives[point_d[INTRINSIC].tobytes()] if free_d[INTRINSIC].any() else {}
        return self._surface.slopes(point_d, fit_d, remainder_mf, derivatives)

    def _step(self, point_d: Real, slopes: Slopes, free_d: Boolean, damping: float) -> tuple[Real, float, float]:
        """Return a step within the bounds and the scales, its expected gain in ln L, and the damping that it took."""
        gradient_d, fisher_dd = slopes
        low_d, high_d = self._bounds_bd - point_d
        while True:
            step_d, moving_d = np.zeros(point_d.size), free_d.copy()
            while moving_d.any():
                matrix = (fisher_dd + np.diag(damping / self._scale_d**2))[np.ix_(moving_d, moving_d)]
                pull_d = gradient_d - fisher_dd[:, ~moving_d] @ step_d[~moving_d]
                step_d[moving_d] = np.linalg.solve(matrix, pull_d[moving_d])
                bounded_d = np.clip(step_d, low_d, high_d)
                if (bounded_d == step_d).all():
                    break
                first = np.argmin(np.divide(bounded_d, step_d, out=np.ones(point_d.size), where=bounded_d != step_d))
                step_d[first], moving_d[first] = bounded_d[first], False
            if not (abs(step_d) > self._scale_d).any():
                return step_d, float(step_d @ (gradient_d - fisher_dd @ step_d / 2)), damping
            damping *= 4

    def _moved(self, point_d: Real, step_d: Real) -> Real:
        moved_d = np.clip(point_d + step_d, *self._bounds_bd)
        if step_d[SKY].any():
            moved_d[SKY] = frames.angles(frames.direction(*moved_d[SKY]))
        return moved_d

    def climb(
        self, point_d: Real, free_d: Boolean, tolerance: float = 0.1, max_steps: int = 30, floor: float = -np.inf
    ) -> Peak | None:
        """Climb in the `free_d` coordinates, until a step would gain less than `tolerance` in ln L.

        Give up once the peak looks sure to lie below `floor`. Return None if the model fails at the start.
        """
        point_d = np.clip(point_d, *self._bounds_bd)
        fit_d = self._fit(point_d, free_d)
        if not np.isfinite(fit_d[0]):
            return None
        slopes, damping = self._slopes(point_d, fit_d, free_d), 0.3
        for n_steps in range(max_steps):
            step_d, gain, damping = self._step(point_d, slopes, free_d, damping)
            if gain < tolerance or (n_steps >= 3 and fit_d[0] + 5 * gain + 10 < floor):
                break
            trial_d = self._moved(point_d, step_d)
            trial_fit_d = self._fit(trial_d, free_d)
            if -np.inf < trial_fit_d[0] < fit_d[0]:
                # A long step leaves a curved ridge; a stiffly damped one from there falls back on to it.
                trial_slopes = self._slopes(trial_d, trial_fit_d, free_d)
                trial_d = self._moved(trial_d, self._step(trial_d, trial_slopes, free_d, 30 * max(damping, 10))[0])
                trial_fit_d = self._fit(trial_d, free_d)
            if trial_fit_d[0] > fit_d[0]:
                point_d, fit_d, damping = trial_d, trial_fit_d, max(damping / 4, 0.1)
                slopes = self._slopes(point_d, fit_d, free_d)
            else:
                damping = 6 * max(damping, 0.3 * gain / ((step_d / self._scale_d) ** 2).sum())
        return self._peak(point_d, fit_d, slopes, free_d)

    def _peak(self, point_d: Real, fit_d: Real, slopes: Slopes, free_d: Boolean) -> Peak:
        step_d, gain, _ = self._step(point_d, slopes, free_d, 3.0)
        # Against a bound, the slope that is left sets the width.
        left_d = slopes.gradient_d - slopes.fisher_dd @ step_d
        precision_dd = slopes.fisher_dd + np.diag(self._scale_d**-2 + left_d**2)
        covariance_dd = np.zeros_like(precision_dd)
        covariance_dd[np.ix_(free_d, free_d)] = np.linalg.inv(precision_dd[np.ix_(free_d, free_d)])
        return Peak(point_d, fit_d, self._moved(point_d, step_d), covariance_dd, gain)
