"""A mixture density that is fitted to weighted points.

Each component is a Gaussian and, with probability `puff`, a wider Student t in its place. That is RIFT's puffball: it
finds what the fit has missed, and keeps importance weights bounded.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from mpirift.numerics.arrays import Boolean, Real
from mpirift.numerics.jit import helper, kernel

#: The puffed copy's width, relative to its Gaussian. It has four degrees of freedom.
_PUFF_WIDTH = 1.5


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components, and the period of each axis (infinite for most)."""

    weight_k: Real
    mean_kd: Real
    covariance_kdd: Real
    period_d: Real
    #: The least share of draws that each component keeps, however little weight it seems to hold.
    floor_k: Real
    #: Which components keep their place and shape in a fit.
    anchored_k: Boolean

    @classmethod
    def gaussian(cls, point_nd: Real, weight_n: Real) -> "Mixture":
        """Return one component with the mean and covariance of points whose spread is near one."""
        mean_d, n_dimensions = weight_n @ point_nd / weight_n.sum(), point_nd.shape[1]
        covariance_dd = (point_nd - mean_d).T * weight_n @ (point_nd - mean_d) / weight_n.sum()
        return cls(
            np.ones(1),
            mean_d[None],
            (covariance_dd + 1e-6 * np.eye(n_dimensions))[None],
            np.full(n_dimensions, np.inf),
            np.zeros(1),
            np.zeros(1, bool),
        )

    def _shares(self) -> Real:
        """Light components get more than their weight, so that their own weight is measured well."""
        root_k = np.sqrt(self.weight_k)
        share_k = np.maximum(0.9 * self.weight_k + 0.1 * root_k / root_k.sum(), self.floor_k)
        return share_k / share_k.sum()

    def _sums(self, share_k: Real, puff: float, point_nd: Real, weight_n: Real) -> tuple[Real, Real, Real, Real]:
        if point_nd.shape[1:] != self.period_d.shape or weight_n.size not in (0, len(point_nd)):
            raise ValueError(f"need points of {self.period_d.size} coordinates, each with a weight or all without")
        whitener_kdd = np.linalg.inv(np.linalg.cholesky(self.covariance_kdd))
        half = self.period_d.size / 2
        height_k = share_k * np.prod(np.einsum("kdd->kd", whitener_kdd), axis=1) / (2 * np.pi) ** half
        puffed = puff * math.gamma(2 + half) / (2 * _PUFF_WIDTH**2) ** half
        return _weigh(
            np.array(point_nd.T, order="C"),
            np.array(weight_n),
            self.mean_kd,
            whitener_kdd,
            self.period_d,
            height_k,
            1.0 - puff,
            puffed,
        )

    def ln_density(self, point_nd: Real, puff: float) -> Real:
        """Return the density of `draw`."""
        return np.log(self._sums(self._shares(), puff, point_nd, np.zeros(0))[0])

    def draw(self, n_points: int, puff: float, rng: np.random.Generator) -> tuple[Real, Boolean]:
        """Return points, and which of them count: those within half a period of their component."""
        k_n = rng.choice(self.weight_k.size, n_points, p=self._shares())
        widening_n = np.where(rng.random(n_points) < puff, _PUFF_WIDTH * np.sqrt(4 / rng.chisquare(4, n_points)), 1.0)
        unit_nd = rng.standard_normal((n_points, self.period_d.size)) * widening_n[:, None]
        offset_nd = np.einsum("nde,ne->nd", np.linalg.cholesky(self.covariance_kdd)[k_n], unit_nd)
        return self.mean_kd[k_n] + offset_nd, (abs(offset_nd) < self.period_d / 2).all(axis=1)

    def fitted(self, point_nd: Real, weight_n: Real, max_components: int) -> "Mixture":
        """Return the fit to weighted points, starting from this one. Components split while they have the points."""
        n_dimensions = self.period_d.size
        mixture, size_k = self._improved(point_nd, weight_n, 3)
        for _ in range(3):
            plenty = np.flatnonzero(
                (size_k > 25 * (n_dimensions + 1) * (n_dimensions + 2) / 2)
                & ~mixture.anchored_k
                & (mixture.weight_k > 0.02)
            )
            room = max_components - np.count_nonzero(~mixture.anchored_k)
            if room <= 0 or not plenty.size or not n_dimensions:
                break
            heaviest = plenty[np.argsort(-mixture.weight_k[plenty], kind="stable")[:room]]
            mixture, size_k = mixture._split(heaviest)._improved(point_nd, weight_n, 8)
        return mixture

    def _improved(self, point_nd: Real, weight_n: Real, n_steps: int) -> tuple["Mixture", Real]:
        """Take steps of expectation-maximisation. A component with few points stays near where it was."""
        mixture, size_k = self, self.weight_k
        for _ in range(n_steps):
            _, total_kj, first_kd, second_kdd = mixture._sums(
                mixture.weight_k + 0.1 * self.floor_k + 1e-9, 0.02, point_nd, weight_n / weight_n.sum()
            )
            total_k, square_k = total_kj.T + 1e-100
            size_k = total_k**2 / square_k
            offset_kd = first_kd / total_k[:, None]
            spread_kdd = second_kdd / total_k[:, None, None] - offset_kd[:, :, None] * offset_kd[:, None]
            trust_k = ~self.anchored_k * size_k / (size_k + 2 * self.period_d.size + 2)
            move_kd = mixture.mean_kd + offset_kd - self.mean_kd
            spread_kdd += (1 - trust_k[:, None, None]) * move_kd[:, :, None] * move_kd[:, None]
            mixture = replace(
                self,
                weight_k=total_k / total_k.sum(),
                mean_kd=self.mean_kd + trust_k[:, None] * move_kd,
                covariance_kdd=self.covariance_kdd + trust_k[:, None, None] * (spread_kdd - self.covariance_kdd),
            )
        return mixture, size_k

    def _split(self, chosen: np.ndarray) -> "Mixture":
        """Cut each chosen component in two along its longest axis."""
        variances, axes = np.linalg.eigh(self.covariance_kdd[chosen])
        step_kd = 0.7 * np.sqrt(variances[:, -1:]) * axes[:, :, -1]
        index, copies = np.append(np.arange(self.weight_k.size), chosen), slice(self.weight_k.size, None)
        weight_k, floor_k, mean_kd = self.weight_k[index], self.floor_k[index], self.mean_kd[index]
        covariance_kdd = self.covariance_kdd[index]
        for half, sign in ((chosen, 1), (copies, -1)):
            weight_k[half] /= 2
            floor_k[half] /= 2
            mean_kd[half] += sign * step_kd
            covariance_kdd[half] -= step_kd[:, :, None] * step_kd[:, None]
        return Mixture(weight_k, mean_kd, covariance_kdd, self.period_d, floor_k, self.anchored_k[index])


@helper
def _gaussian(square: float) -> float:
    """Return exp(-square / 2) to 1e-8 of itself, or zero below 1e-13. The C library's exp does not vectorise."""
    x = min(square, 60.0) / 128
    even, odd = 1 + x * x * (3 / 28 + x * x / 1680), x * (1 / 2 + x * x / 84)
    value = (even - odd) / (even + odd)  # Pade's approximation to exp(-x)
    for _ in range(6):
        value *= value
    return value if square < 60 else 0.0


@kernel
def _weigh(
    point_dn: Real,
    weight_n: Real,
    mean_kd: Real,
    whitener_kdd: Real,
    period_d: Real,
    height_k: Real,
    plain: float,
    puffed: float,
) -> tuple[Real, Real, Real, Real]:
    """Return the density and, given weights, each component's sums of w and w^2, of w dx, and of w dx dx."""
    (n_dimensions, n_points), n_components, size = point_dn.shape, height_k.size, 256
    density_n, total_kj = np.zeros(n_points), np.zeros((n_components, 2))
    first_kd, second_kdd = np.zeros((n_components, n_dimensions)), np.zeros((n_components, n_dimensions, n_dimensions))
    offset_kdi, part_ki = np.empty((n_components, n_dimensions, size)), np.empty((n_components, size))
    row_i, square_i = np.empty(size), np.empty(size)
    for start in range(0, n_points, size):
        density_i = density_n[start : start + size]
        count = density_i.size
        for k in range(n_components):
            for i in range(count):
                square_i[i] = 0.0
            for d in range(n_dimensions):
                point_i, offset_i, mean, period = point_dn[d, start:], offset_kdi[k, d], mean_kd[k, d], period_d[d]
                lap = period if period < np.inf else 0.0
                for i in range(count):
                    offset_i[i] = point_i[i] - mean - lap * np.floor((point_i[i] - mean) / period + 0.5)
                    row_i[i] = 0.0
                for e in range(d + 1):
                    other_i, factor = offset_kdi[k, e], whitener_kdd[k, d, e]
                    for i in range(count):
                        row_i[i] += factor * other_i[i]
                for i in range(count):
                    square_i[i] += row_i[i] * row_i[i]
            part_i = part_ki[k]
            for i in range(count):
                row_i[i] = 1 / np.sqrt(1 + square_i[i] / (4 * _PUFF_WIDTH**2))
                part_i[i] = puffed * height_k[k]
            for _ in range(4 + n_dimensions):
                for i in range(count):
                    part_i[i] *= row_i[i]
            for i in range(count):
                part_i[i] += plain * height_k[k] * _gaussian(square_i[i])
                density_i[i] += part_i[i]
        for k in range(n_components if weight_n.size else 0):
            part_i, weight_i, total, square = part_ki[k], weight_n[start:], 0.0, 0.0
            for i in range(count):
                part_i[i] *= weight_i[i] / density_i[i]
                total, square = total + part_i[i], square + part_i[i] * part_i[i]
            total_kj[k, 0] += total
            total_kj[k, 1] += square
            for d in range(n_dimensions):
                for e in range(d + 1):
                    offset_i, other_i, first, second = offset_kdi[k, d], offset_kdi[k, e], 0.0, 0.0
                    for i in range(count):
                        first, second = first + part_i[i] * offset_i[i], second + part_i[i] * offset_i[i] * other_i[i]
                    second_kdd[k, d, e] += second
                    second_kdd[k, e, d] = second_kdd[k, d, e]
                    if e == d:
                        first_kd[k, d] += first
    return density_n, total_kj, first_kd, second_kdd
