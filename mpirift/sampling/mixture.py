"""A Gaussian mixture for use as a proposal, fitted to weighted points by expectation-maximisation.

Each component is a Gaussian and, with probability `puff`, a wider Student t in its place. That is RIFT's puffball: it
finds what the proposal has missed, and keeps importance weights bounded.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from mpirift.numerics.arrays import Boolean, Real
from mpirift.numerics.jit import helper, kernel

#: The puffed copy's width, relative to its Gaussian. It has four degrees of freedom.
_PUFF_WIDTH = 1.5
#: Points handled at once (axis i). Every inner loop runs over them, so that it vectorises.
_BLOCK = 256


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components, and the period of each axis (infinite for most)."""

    weight_k: Real
    mean_kd: Real
    covariance_kdd: Real
    period_d: Real
    #: The least share of draws that each component keeps, however little weight it seems to hold.
    floor_k: Real
    #: Which components keep their mean and covariance when the mixture is fitted.
    anchored_k: Boolean

    @classmethod
    def gaussian(cls, point_nd: Real, weight_n: Real) -> Mixture:
        """Return one component with the points' mean and covariance. They should be scaled to about unit variance."""
        n_dimensions = point_nd.shape[1]
        mean_d = weight_n @ point_nd / weight_n.sum()
        covariance_dd = (point_nd - mean_d).T * weight_n @ (point_nd - mean_d) / weight_n.sum()
        return cls(
            np.ones(1),
            mean_d[None],
            (covariance_dd + 1e-6 * np.eye(n_dimensions))[None],
            np.full(n_dimensions, np.inf),
            np.zeros(1),
            np.zeros(1, bool),
        )

    @classmethod
    def on(cls, point_kd: Real, weight_k: Real, width_d: Real, period_d: Real) -> Mixture:
        """Return a component of these standard deviations on each point."""
        covariance_kdd, zero_k = np.tile(np.diag(width_d**2), (weight_k.size, 1, 1)), np.zeros(weight_k.size)
        return cls(weight_k / weight_k.sum(), point_kd, covariance_kdd, period_d, zero_k, zero_k > 0)

    def joined(self, other: Mixture, share: float) -> Mixture:
        """Return this mixture followed by another's components, which get a `share` of the weight."""
        return Mixture(
            np.append((1 - share) * self.weight_k, share * other.weight_k),
            np.vstack([self.mean_kd, other.mean_kd]),
            np.vstack([self.covariance_kdd, other.covariance_kdd]),
            self.period_d,
            np.append(self.floor_k, other.floor_k),
            np.append(self.anchored_k, other.anchored_k),
        )

    def _shares(self) -> Real:
        """Return each component's share of draws. Light ones get more than their weight, to measure that well."""
        root_k = np.sqrt(self.weight_k)
        share_k = np.maximum(0.9 * self.weight_k + 0.1 * root_k / root_k.sum(), self.floor_k)
        return share_k / share_k.sum()

    def _sums(self, share_k: Real, puff: float, point_nd: Real, weight_n: Real) -> tuple[Real, Real, Real, Real]:
        """Return `_density_and_moments` for the components in these shares."""
        if point_nd.shape[1:] != self.period_d.shape or weight_n.size not in (0, len(point_nd)):
            raise ValueError(f"need points of {self.period_d.size} coordinates, each with a weight or all without")
        inverse_cholesky_kdd = np.linalg.inv(np.linalg.cholesky(self.covariance_kdd))
        half = self.period_d.size / 2
        norm_k = share_k * np.prod(np.einsum("kdd->kd", inverse_cholesky_kdd), axis=1) / (2 * np.pi) ** half
        student_over_gaussian = math.gamma(2 + half) / (2 * _PUFF_WIDTH**2) ** half
        return _density_and_moments(
            np.array(point_nd.T, order="C"),
            np.array(weight_n),
            self.mean_kd,
            inverse_cholesky_kdd,
            self.period_d,
            (1.0 - puff) * norm_k,
            puff * student_over_gaussian * norm_k,
        )

    def ln_density(self, point_nd: Real, puff: float) -> Real:
        """Return ln of the density from which `draw` draws."""
        return np.log(self._sums(self._shares(), puff, point_nd, np.zeros(0))[0])

    def draw(self, n_points: int, puff: float, rng: np.random.Generator) -> tuple[Real, Boolean]:
        """Return points, and which of them are valid: those within half a period of their component's mean."""
        k_n = rng.choice(self.weight_k.size, n_points, p=self._shares())
        widening_n = np.where(rng.random(n_points) < puff, _PUFF_WIDTH * np.sqrt(4 / rng.chisquare(4, n_points)), 1.0)
        unit_nd = rng.standard_normal((n_points, self.period_d.size)) * widening_n[:, None]
        offset_nd = np.einsum("nde,ne->nd", np.linalg.cholesky(self.covariance_kdd)[k_n], unit_nd)
        return self.mean_kd[k_n] + offset_nd, (abs(offset_nd) < self.period_d / 2).all(axis=1)

    def fitted(self, point_nd: Real, weight_n: Real, max_components: int) -> Mixture:
        """Return the mixture fitted to weighted points, starting from this one.

        A component is split if it has 25 effective points for each of its parameters.
        """
        n_dimensions = self.period_d.size
        n_parameters = (n_dimensions + 1) * (n_dimensions + 2) / 2
        mixture, n_effective_k = self._improved(point_nd, weight_n, 3)
        for _ in range(3):
            splittable = np.flatnonzero(
                (n_effective_k > 25 * n_parameters) & ~mixture.anchored_k & (mixture.weight_k > 0.64 / max_components)
            )
            room = max_components - np.count_nonzero(~mixture.anchored_k)
            if room <= 0 or not splittable.size or not n_dimensions:
                break
            heaviest = splittable[np.argsort(-mixture.weight_k[splittable], kind="stable")[:room]]
            mixture, n_effective_k = mixture._split(heaviest)._improved(point_nd, weight_n, 8)
        return mixture

    def _improved(self, point_nd: Real, weight_n: Real, n_steps: int) -> tuple[Mixture, Real]:
        """Take steps of expectation-maximisation. Return the result, and each component's effective number of points.

        This mixture acts as a prior worth 2 (d + 1) points, so a component with few points stays near where it was.
        """
        mixture = self
        n_effective_k = np.zeros(self.weight_k.size)
        for _ in range(n_steps):
            _, total_kj, first_kd, second_kdd = mixture._sums(
                mixture.weight_k + 0.1 * self.floor_k + 1e-9, 0.02, point_nd, weight_n / weight_n.sum()
            )
            total_k, square_k = total_kj.T + 1e-100
            n_effective_k = total_k**2 / square_k
            offset_kd = first_kd / total_k[:, None]
            spread_kdd = second_kdd / total_k[:, None, None] - offset_kd[:, :, None] * offset_kd[:, None]
            trust_k = ~self.anchored_k * n_effective_k / (n_effective_k + 2 * self.period_d.size + 2)
            move_kd = mixture.mean_kd + offset_kd - self.mean_kd
            spread_kdd += (1 - trust_k[:, None, None]) * move_kd[:, :, None] * move_kd[:, None]
            mixture = replace(
                self,
                weight_k=total_k / total_k.sum(),
                mean_kd=self.mean_kd + trust_k[:, None] * move_kd,
                covariance_kdd=self.covariance_kdd + trust_k[:, None, None] * (spread_kdd - self.covariance_kdd),
            )
        return mixture, n_effective_k

    def _split(self, chosen: np.ndarray) -> Mixture:
        """Cut each chosen component in two along its longest axis."""
        variances, axes = np.linalg.eigh(self.covariance_kdd[chosen])
        step_kd = 0.7 * np.sqrt(variances[:, -1:]) * axes[:, :, -1]
        index = np.append(np.arange(self.weight_k.size), chosen)
        copies = slice(self.weight_k.size, None)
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
def _density_and_moments(
    point_dn: Real,
    weight_n: Real,
    mean_kd: Real,
    inverse_cholesky_kdd: Real,
    period_d: Real,
    gaussian_norm_k: Real,
    student_norm_k: Real,
) -> tuple[Real, Real, Real, Real]:
    """Return the density and, given weights, each component's sums of w and w^2, of w dx, and of w dx dx.

    Here w is a point's weight times the component's share of the density there, and dx its offset from the mean.
    """
    n_components, n_dimensions = mean_kd.shape
    density_n = np.zeros(point_dn.shape[1])
    total_kj = np.zeros((n_components, 2))
    first_kd = np.zeros((n_components, n_dimensions))
    second_kdd = np.zeros((n_components, n_dimensions, n_dimensions))
    offset_kdi = np.empty((n_components, n_dimensions, _BLOCK))
    part_ki = np.empty((n_components, _BLOCK))
    square_i, scratch_i = np.empty(_BLOCK), np.empty(_BLOCK)
    for start in range(0, density_n.size, _BLOCK):
        density_i = density_n[start : start + _BLOCK]
        count = density_i.size
        for k in range(n_components):
            part_i = part_ki[k, :count]
            _fill_offsets(point_dn, start, count, mean_kd[k], period_d, offset_kdi[k])
            _fill_mahalanobis(offset_kdi[k], inverse_cholesky_kdd[k], scratch_i, square_i[:count])
            _fill_density(square_i, n_dimensions, gaussian_norm_k[k], student_norm_k[k], scratch_i, part_i)
            for i in range(count):
                density_i[i] += part_i[i]
        for k in range(n_components if weight_n.size else 0):
            part_i, weight_i = part_ki[k, :count], weight_n[start:]
            for i in range(count):
                part_i[i] *= weight_i[i] / density_i[i]
            _add_moments(part_i, offset_kdi[k], total_kj[k], first_kd[k], second_kdd[k])
    return density_n, total_kj, first_kd, second_kdd


@helper
def _fill_offsets(point_dn: Real, start: int, count: int, mean_d: Real, period_d: Real, offset_di: Real) -> None:
    """Write the offsets of a block of points from the mean, wrapped to within half a period."""
    for d in range(mean_d.size):
        point_i, offset_i = point_dn[d, start:], offset_di[d]
        mean, period = mean_d[d], period_d[d]
        for i in range(count):
            offset_i[i] = point_i[i] - mean
        if period < np.inf:
            for i in range(count):
                offset_i[i] -= period * np.floor(offset_i[i] / period + 0.5)


@helper
def _fill_mahalanobis(offset_di: Real, inverse_cholesky_dd: Real, whitened_i: Real, square_i: Real) -> None:
    """Write the squared Mahalanobis distances. `whitened_i` is scratch space."""
    for i in range(square_i.size):
        square_i[i] = 0.0
    for d in range(len(offset_di)):
        offset_i, factor = offset_di[d], inverse_cholesky_dd[d, d]
        for i in range(square_i.size):
            whitened_i[i] = factor * offset_i[i]
        for e in range(d):
            offset_i, factor = offset_di[e], inverse_cholesky_dd[d, e]
            for i in range(square_i.size):
                whitened_i[i] += factor * offset_i[i]
        for i in range(square_i.size):
            square_i[i] += whitened_i[i] * whitened_i[i]


@helper
def _fill_density(
    square_i: Real, n_dimensions: int, gaussian_norm: float, student_norm: float, root_i: Real, density_i: Real
) -> None:
    """Write one component's density at these squared distances. `root_i` is scratch space."""
    for i in range(density_i.size):
        root_i[i] = 1 / np.sqrt(1 + square_i[i] / (4 * _PUFF_WIDTH**2))
        density_i[i] = student_norm
    for _ in range(4 + n_dimensions):  # pow does not vectorise
        for i in range(density_i.size):
            density_i[i] *= root_i[i]
    for i in range(density_i.size):
        density_i[i] += gaussian_norm * _gaussian(square_i[i])


@helper
def _add_moments(weight_i: Real, offset_di: Real, total_j: Real, first_d: Real, second_dd: Real) -> None:
    """Add a block of points to one component's sums."""
    total = square = 0.0
    for i in range(weight_i.size):
        total += weight_i[i]
        square += weight_i[i] * weight_i[i]
    total_j[0] += total
    total_j[1] += square
    for d in range(first_d.size):
        for e in range(d + 1):
            offset_i, other_i = offset_di[d], offset_di[e]
            first = second = 0.0
            for i in range(weight_i.size):
                first += weight_i[i] * offset_i[i]
                second += weight_i[i] * offset_i[i] * other_i[i]
            second_dd[d, e] += second
            second_dd[e, d] = second_dd[d, e]
            if e == d:
                first_d[d] += first
