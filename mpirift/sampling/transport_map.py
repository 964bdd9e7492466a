"""Coordinates in which the thin, curved ridge of masses and spins is a round blob.

Each coordinate in turn has a fitted function of the earlier ones taken off, and is scaled: a triangular map, whose
Jacobian is constant. The first two coordinates run along the ridge, and the later ones are polynomials in them. Each
also moves with the sky, separately in each sky mode, since LISA's velocity shifts the masses.
"""

from dataclasses import dataclass

import numpy as np

from mpirift.lisa import frames
from mpirift.numerics.arrays import Real
from mpirift.sampling.weights import effective_size

_N_MODES, _N_LONG, _MAX_FEATURE = 8, 2, 8.0


@dataclass(frozen=True, eq=False)
class Straightening:
    """The map's coefficients. Skies are LISA-frame positions, or have no coordinates when the sky is fixed."""

    origin_d: Real
    scale_d: Real
    #: The position that numbers the sky modes, and each one's centre and spread about its image.
    best_sky_d: Real
    sky_centre_md: Real
    sky_spread_md: Real
    degree: int
    #: Row d begins with the coefficients of coordinate d's features.
    coefficient_dj: Real
    width_d: Real

    @property
    def ln_jacobian(self) -> float:
        """ln of the straightened volume per unit of the original."""
        return -float(np.log(self.scale_d * self.width_d).sum())

    def _sky_features(self, sky_nd: Real) -> Real:
        feature_jn = np.zeros((3 * _N_MODES + 1, len(sky_nd)))
        feature_jn[-1] = 1
        if sky_nd.shape[1]:
            mode_n, offset_nd = _offsets(sky_nd, self.best_sky_d)
            scaled_nd = np.clip((offset_nd - self.sky_centre_md[mode_n]) / self.sky_spread_md[mode_n], -4, 4)
            for j, value in enumerate((1, *scaled_nd.T)):
                feature_jn[3 * mode_n + j, np.arange(len(sky_nd))] = value
        return feature_jn

    def _features(self, sky_jn: Real, earlier: list[Real]) -> Real:
        """Return the features of the coordinate that follows `earlier`."""
        clipped = [np.clip(values, -_MAX_FEATURE, _MAX_FEATURE) for values in earlier]
        if len(earlier) < _N_LONG:
            return np.vstack([sky_jn, *(values**power for values in clipped for power in range(1, self.degree + 1))])
        first, second, *thin = clipped
        rows, level = [], [sky_jn[-1]]
        for _ in range(self.degree):
            level = [*(row * first for row in level), level[-1] * second]
            rows += level
        rows += [
            values * factor for values in thin for factor in ((1, first, second, values) if self.degree > 2 else (1,))
        ]
        return np.vstack([sky_jn, *rows])

    def _expected(self, sky_jn: Real, earlier: list[Real]) -> Real:
        feature_jn = self._features(sky_jn, earlier)
        return self.coefficient_dj[len(earlier), : len(feature_jn)] @ feature_jn

    def straighten(self, point_nd: Real, sky_nd: Real) -> Real:
        """Map points into the round coordinates."""
        sky_jn, round_nd, earlier = self._sky_features(sky_nd), np.empty_like(point_nd), list[Real]()
        for d, value_n in enumerate(((point_nd - self.origin_d) / self.scale_d).T):
            round_nd[:, d] = (value_n - self._expected(sky_jn, earlier)) / self.width_d[d]
            earlier.append(value_n if d < _N_LONG else round_nd[:, d])
        return round_nd

    def bend(self, round_nd: Real, sky_nd: Real) -> Real:
        """Invert `straighten`."""
        sky_jn, value_nd, earlier = self._sky_features(sky_nd), np.empty_like(round_nd), list[Real]()
        for d, round_n in enumerate(round_nd.T):
            value_nd[:, d] = round_n * self.width_d[d] + self._expected(sky_jn, earlier)
            earlier.append(value_nd[:, d] if d < _N_LONG else round_n)
        return self.origin_d + self.scale_d * value_nd

    @classmethod
    def fitted(cls, point_nd: Real, sky_nd: Real, weight_n: Real, best_sky_d: Real) -> "Straightening":
        """Fit the map to weighted points, with as many terms as they can bear."""
        centre_md, spread_md = np.zeros((_N_MODES, 2)), np.ones((_N_MODES, 2))
        weight_n, usable_j = weight_n.copy(), np.arange(3 * _N_MODES + 1) == 3 * _N_MODES
        if sky_nd.shape[1]:
            mode_n, offset_nd = _offsets(sky_nd, best_sky_d)
            for m in range(_N_MODES):
                if (size := effective_size(weight_n[inside := mode_n == m])) > 4:
                    centre_md[m], spread_md[m] = _moments(offset_nd[inside], weight_n[inside])
                    usable_j[3 * m : 3 * m + 3] = True, size > 30, size > 30
                    # However light a sky mode is, its own offset must be learnt.
                    weight_n[inside] *= max(1.0, 1e-3 * weight_n.max() / weight_n[inside].max())
        weight_n /= weight_n.sum()
        degree = 1 + int(np.searchsorted([40, 150, 1000], effective_size(weight_n)))
        n_dimensions = point_nd.shape[1]
        self = cls(
            *_moments(point_nd, weight_n),
            best_sky_d,
            centre_md,
            spread_md,
            degree,
            np.zeros((n_dimensions, usable_j.size + 14 + 4 * n_dimensions)),
            np.ones(n_dimensions),
        )
        sky_jn, earlier = self._sky_features(sky_nd) * usable_j[:, None], list[Real]()
        for d, value_n in enumerate(((point_nd - self.origin_d) / self.scale_d).T):
            feature_jn = self._features(sky_jn, earlier)
            weighted_jn = feature_jn * weight_n
            normal_jj = weighted_jn @ feature_jn.T
            normal_jj += np.diag(1e-9 * np.diag(normal_jj) + 1e-14)
            self.coefficient_dj[d, : len(feature_jn)] = np.linalg.solve(normal_jj, weighted_jn @ value_n)
            left_n = value_n - self._expected(sky_jn, earlier)
            # Longer axes along the ridge make a mixture split there first.
            self.width_d[d] = max(np.sqrt(weight_n @ left_n**2), 1e-9) / (1.5 if d < _N_LONG else 1.0)
            earlier.append(value_n if d < _N_LONG else left_n / self.width_d[d])
        return self


def _offsets(sky_nd: Real, best_sky_d: Real) -> tuple[np.ndarray, Real]:
    """Return each position's sky mode, and its offset from that image of the best position."""
    mode_n = frames.sky_mode(sky_nd[:, 0], sky_nd[:, 1], *best_sky_d)
    return mode_n, (sky_nd - frames.sky_images(*best_sky_d)[mode_n] + np.pi) % (2 * np.pi) - np.pi


def _moments(value_nd: Real, weight_n: Real) -> tuple[Real, Real]:
    mean_d = weight_n @ value_nd / weight_n.sum()
    return mean_d, np.sqrt(weight_n @ (value_nd - mean_d) ** 2 / weight_n.sum()) + 1e-12
