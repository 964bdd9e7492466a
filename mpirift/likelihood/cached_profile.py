"""The profile likelihood as the optimiser's objective, making no waveform twice."""

from collections.abc import Sequence

import numpy as np

from mpirift.likelihood.profile_likelihood import Maker, ProfileLikelihood
from mpirift.likelihood.relative_binning.binned_sum import Ratio
from mpirift.likelihood.templates import Templates, mode_derivatives
from mpirift.numerics.arrays import Boolean, Real
from mpirift.runtime.pool import Pool
from mpirift.sampling.optimiser import Optimiser, Peak, Slopes
from mpirift.waveforms.interface import Waveform


class ParallelMaker:
    """Makes a costly model's waveforms, each on a rank of its own, and keeps the latest."""

    def __init__(self, templates: Templates, pool: Pool) -> None:
        self._templates, self._pool = templates, pool
        self._made: dict[bytes, Waveform | None] = {}
        self.n_waveforms = 0

    def __call__(self, points: Sequence[Real]) -> list[Waveform | None]:
        new = {point.tobytes(): point for point in points if point.tobytes() not in self._made}
        self._made |= zip(new, self._pool.gather(Templates.optional, self._templates, list(new.values())), strict=True)
        self.n_waveforms += len(new)
        waveforms = [self._made[point.tobytes()] for point in points]
        self._made = dict(list(self._made.items())[-48:])
        return waveforms


class CachedProfile:
    """Keeps the ratio and its derivatives at each intrinsic point that it has visited."""

    def __init__(self, profile: ProfileLikelihood, make: Maker | None = None, one_sided: bool = False) -> None:
        """With `make`, each waveform is made together with its neighbours, so that many ranks are busy at once.

        Derivatives that are `one_sided` cost half as much, and blur the worst measured directions.
        """
        self.profile, self.space, self._make, self._one_sided = profile, profile.space, make, one_sided
        self._ratios: dict[bytes, Ratio | None] = {}
        self._derivatives: dict[bytes, dict[int, Ratio]] = {}
        self.n_waveforms = 0

    @property
    def modelled_d(self) -> Boolean:
        """The coordinates on which the signal depends."""
        return self.space.joined(self.profile.templates.modelled_d.astype(float), np.ones(1)) > 0

    def climb(self, point_sd: Real, tolerance: float, floor: float = -np.inf) -> Peak | None:
        """Climb from the best of some points that share a waveform: first on the sky alone, and then in all."""
        if (ratio := self.ratio(point_sd[0])) is None:
            return None
        point_d, fast_d = point_sd[0], self.space.fast_d
        if fast_d.any():
            point_d = point_sd[self.profile.over_sky(ratio, point_sd[:, fast_d])["log_likelihood"].argmax()]
            if on_sky := Optimiser(self, fast_d).climb(point_d, max(tolerance, 1.0), max_steps=4):
                point_d = on_sky.point_d
        return Optimiser(self, self.modelled_d).climb(point_d, tolerance, floor=floor)

    def at(self, point_d: Real, free_d: Boolean) -> CachedProfile:
        """Return one that can be sent to other ranks, and needs no new waveform for any sky at this point."""
        other, key = CachedProfile(self.profile), point_d[self.space.slow_d].tobytes()
        other._ratios[key] = self.ratio(point_d, free_d)
        other._derivatives[key] = self._derivatives.get(key, {})
        return other

    def ratio(self, point_d: Real, free_d: Boolean | None = None) -> Ratio | None:
        """Return a point's ratio, or None where the model fails. With `free_d`, find its derivatives too."""
        profile, intrinsic_d = self.profile, point_d[self.space.slow_d]
        key, neighbours = intrinsic_d.tobytes(), []
        if free_d is not None and key not in self._derivatives:
            slow_free_d = free_d[self.space.slow_d]
            neighbours = profile.templates.neighbours(intrinsic_d, slow_free_d, profile.phase_to_go, self._one_sided)
        ratios = {key: self._ratios[key]} if key in self._ratios else {}
        new = {point.tobytes(): point for point in (intrinsic_d, *neighbours) if point.tobytes() not in ratios}
        waveforms = self._make([*new.values()]) if self._make and new else map(profile.templates.optional, new.values())
        ratios |= zip(new, map(profile.ratio, waveforms), strict=True)
        self._ratios[key], self.n_waveforms = ratios[key], self.n_waveforms + len(new)
        if neighbours and (ratio := ratios[key]) is not None:
            self._derivatives[key] = _derivatives(ratio, neighbours, [ratios[point.tobytes()] for point in neighbours])
        return self._ratios[key]

    def value(self, point_d: Real, free_d: Boolean) -> np.void | None:
        """Return the maximum over the extrinsic parameters."""
        ratio = self.ratio(point_d, free_d if self._make else None)
        return None if ratio is None else self.profile.over_sky(ratio, point_d[None, self.space.fast_d])[0]

    def slopes(self, point_d: Real, value: np.void, free_d: Boolean) -> Slopes:
        """Return the gradient and the Fisher matrix."""
        intrinsic_is_free = free_d[self.space.slow_d].any()
        ratio = self.ratio(point_d, free_d if intrinsic_is_free else None)
        assert ratio is not None
        derivatives = self._derivatives[point_d[self.space.slow_d].tobytes()] if intrinsic_is_free else {}
        return self.profile.slopes(point_d, value, ratio, derivatives)


def _derivatives(ratio: Ratio, neighbours: Sequence[Real], others: Sequence[Ratio | None]) -> dict[int, Ratio]:
    """Return the derivatives of a ratio's two parts, in each coordinate where the model gave both `neighbours`."""
    changes = mode_derivatives(ratio.strain_jmf, neighbours, [other and other.strain_jmf for other in others])
    step_id = np.diff(np.reshape(neighbours, (-1, 2, neighbours[0].size)), axis=1)[:, 0]
    shift_d = np.diff([other.shift if other else 0.0 for other in others])[::2] / step_id.max(axis=1) @ (step_id > 0)
    return {d: Ratio(change_jmf, shift_d[d]) for d, change_jmf in changes.items()}
