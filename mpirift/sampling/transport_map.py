"""A triangular (Knothe-Rosenblatt) transport map, which turns a thin, curved ridge into a round blob.

From each slow coordinate in turn, a fitted polynomial in the earlier ones is subtracted, and the rest is scaled. So the
Jacobian is constant. The two worst measured coordinates come first and run along the ridge. The map also shifts
linearly with the fast coordinates, separately about each of some anchors (axis a): LISA's velocity shifts the masses
differently in each sky mode. Axis j runs over the features of the regression.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter_space import Trends
from mpirift.sampling.anchors import Anchors
from mpirift.sampling.weights import effective_size

#: The coordinates that run along the ridge, and the standard deviations beyond which a polynomial is held constant.
_N_LONG, _MAX_FEATURE = 2, 8.0
#: The effective samples that a polynomial of degree 2, 3 and 4 needs.
_SAMPLES_FOR_DEGREE = (40, 150, 1000)


@dataclass(frozen=True, eq=False)
class TransportMap:
    """The map's coefficients."""

    #: The mean and the standard deviation of each slow coordinate.
    origin_d: Real
    scale_d: Real
    anchors: Anchors
    #: The same for the offsets from each anchor.
    offset_mean_ad: Real
    offset_scale_ad: Real
    degree: int
    #: Row d begins with the coefficients of coordinate d's features.
    coefficient_dj: Real
    width_d: Real
    #: The coefficients of the space's trends in the last coordinate, if it has any.
    trend_j: Real = field(default_factory=lambda: np.zeros(0))

    @property
    def ln_jacobian(self) -> float:
        """ln of the mapped volume per unit of the original."""
        return -float(np.log(self.scale_d * self.width_d).sum())

    def _fast_features(self, fast_nd: Real) -> Real:
        """Return a constant and the scaled offsets for each anchor, zero for other anchors' points; then ones."""
        n_each = 1 + self.anchors.period_d.size
        feature_jn = np.zeros((n_each * len(self.anchors.place_ad) + 1, len(fast_nd)))
        feature_jn[-1] = 1
        if fast_nd.shape[1]:
            anchor_n, offset_nd = self.anchors.folded(fast_nd)
            scaled_nd = np.clip((offset_nd - self.offset_mean_ad[anchor_n]) / self.offset_scale_ad[anchor_n], -4, 4)
            for j, value in enumerate((1, *scaled_nd.T)):
                feature_jn[n_each * anchor_n + j, np.arange(len(fast_nd))] = value
        return feature_jn

    def _features(self, fast_jn: Real, earlier: list[Real]) -> Real:
        """Return the features of the coordinate that follows `earlier`."""
        clipped = [np.clip(values, -_MAX_FEATURE, _MAX_FEATURE) for values in earlier]
        if len(earlier) < _N_LONG:
            return np.vstack([fast_jn, *(values**power for values in clipped for power in range(1, self.degree + 1))])
        first, second, *thin = clipped
        rows, monomials = [], [fast_jn[-1]]
        for _ in range(self.degree):
            monomials = [*(row * first for row in monomials), monomials[-1] * second]
            rows += monomials
        rows += [
            values * factor for values in thin for factor in ((1, first, second, values) if self.degree > 2 else (1,))
        ]
        return np.vstack([fast_jn, *rows])

    def _expected(self, fast_jn: Real, earlier: list[Real]) -> Real:
        feature_jn = self._features(fast_jn, earlier)
        return self.coefficient_dj[len(earlier), : len(feature_jn)] @ feature_jn

    def _trend(self, slow_nd: Real, fast_nd: Real, trends: Trends | None) -> Real:
        """Return what the trends add to each coordinate."""
        trend_nd = np.zeros_like(slow_nd)
        if trends is not None and self.trend_j.size:
            trend_nd[:, -1] = self.trend_j[:-1] @ trends(slow_nd, fast_nd) - self.trend_j[-1]
        return trend_nd

    def forward(self, slow_nd: Real, fast_nd: Real, trends: Trends | None = None) -> Real:
        """Map the slow coordinates of points into the round ones."""
        fast_jn, round_nd, earlier = self._fast_features(fast_nd), np.empty_like(slow_nd), list[Real]()
        slow_nd = slow_nd - self._trend(slow_nd, fast_nd, trends)
        for d, value_n in enumerate(((slow_nd - self.origin_d) / self.scale_d).T):
            round_nd[:, d] = (value_n - self._expected(fast_jn, earlier)) / self.width_d[d]
            earlier.append(value_n if d < _N_LONG else round_nd[:, d])
        return round_nd

    def inverse(self, round_nd: Real, fast_nd: Real, trends: Trends | None = None) -> Real:
        """Invert `forward`."""
        fast_jn, value_nd, earlier = self._fast_features(fast_nd), np.empty_like(round_nd), list[Real]()
        for d, round_n in enumerate(round_nd.T):
            value_nd[:, d] = round_n * self.width_d[d] + self._expected(fast_jn, earlier)
            earlier.append(value_nd[:, d] if d < _N_LONG else round_n)
        slow_nd = self.origin_d + self.scale_d * value_nd
        return slow_nd + self._trend(slow_nd, fast_nd, trends)

    @classmethod
    def fitted(
        cls, slow_nd: Real, fast_nd: Real, weight_n: Real, anchors: Anchors, trends: Trends | None = None
    ) -> TransportMap:
        """Fit the map to weighted points by least squares, with as many terms as they can determine.

        If `fast_nd` has no columns, the map does not depend on the fast coordinates.
        """
        mean_ad, scale_ad = np.zeros(anchors.place_ad.shape), np.ones(anchors.place_ad.shape)
        weight_n, usable_aj = weight_n.copy(), np.zeros((len(mean_ad), 1 + anchors.period_d.size), bool)
        if fast_nd.shape[1]:
            anchor_n, offset_nd = anchors.folded(fast_nd)
            for a in range(len(mean_ad)):
                if (size := effective_size(weight_n[inside := anchor_n == a])) > 4:
                    mean_ad[a], scale_ad[a] = _moments(offset_nd[inside], weight_n[inside])
                    usable_aj[a, 0], usable_aj[a, 1:] = True, size > 30
                    # However little weight an anchor has, its own shift must be learnt.
                    weight_n[inside] *= max(1.0, 1e-3 * weight_n.max() / weight_n[inside].max())
        weight_n /= weight_n.sum()
        usable_j, n_dimensions = np.append(usable_aj, True), slow_nd.shape[1]
        self = cls(
            *_moments(slow_nd, weight_n),
            anchors,
            mean_ad,
            scale_ad,
            1 + int(np.searchsorted(_SAMPLES_FOR_DEGREE, effective_size(weight_n))),
            np.zeros((n_dimensions, usable_j.size + 14 + 4 * n_dimensions)),  # a quartic in two has 14 more terms
            np.ones(n_dimensions),
        )
        fast_jn, earlier = self._fast_features(fast_nd) * usable_j[:, None], list[Real]()
        for d, value_n in enumerate(((slow_nd - self.origin_d) / self.scale_d).T):
            feature_jn = self._features(fast_jn, earlier)
            if trends is not None and d == n_dimensions - 1:
                # The trends go first, so that the polynomials, which cannot be trusted far out, have little to do.
                trend_jn = trends(slow_nd, fast_nd)
                mean_j = trend_jn @ weight_n
                trend_j = _regression(trend_jn - mean_j[:, None], value_n, weight_n)
                value_n = value_n - trend_j @ (trend_jn - mean_j[:, None])
                self = replace(self, trend_j=np.append(trend_j, trend_j @ mean_j) * self.scale_d[d])
            self.coefficient_dj[d, : len(feature_jn)] = _regression(feature_jn, value_n, weight_n)
            residual_n = value_n - self._expected(fast_jn, earlier)
            # Longer axes along the ridge make a mixture split there first.
            self.width_d[d] = max(np.sqrt(weight_n @ residual_n**2), 1e-9) / (1.5 if d < _N_LONG else 1.0)
            earlier.append(value_n if d < _N_LONG else residual_n / self.width_d[d])
        return self


def _moments(value_nd: Real, weight_n: Real) -> tuple[Real, Real]:
    mean_d = weight_n @ value_nd / weight_n.sum()
    return mean_d, np.sqrt(weight_n @ (value_nd - mean_d) ** 2 / weight_n.sum()) + 1e-12


def _regression(feature_jn: Real, value_n: Real, weight_n: Real) -> Real:
    weighted_jn = feature_jn * weight_n
    normal_jj = weighted_jn @ feature_jn.T
    normal_jj += np.diag(1e-9 * np.diag(normal_jj) + 1e-14)
    return np.linalg.solve(normal_jj, weighted_jn @ value_n).astype(float)
