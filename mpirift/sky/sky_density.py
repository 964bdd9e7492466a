"""The density of samples on the sphere: a mixture of many small patches (axis k).

Each patch is a Student t in the equal-area plane about its own centre, with its own size and shape. So one mixture
follows a cusp of arcseconds, a thin arc and the whole sky alike, and knows of no pole or seam. The patches begin as the
leaves of a tree over the samples, and are then fitted by expectation-maximisation.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mpirift.numerics.arrays import Integer, Real, blocks
from mpirift.sky.sphere import from_plane, spiral, tangent_axes

#: The degrees of freedom. The density falls as (1 + r^2 / nu)^-8, which needs no exponential.
_NU = 14
#: A leaf holds at most this many times the root of the number of effective samples.
_LEAF = 3.0
#: A patch needs this many effective samples.
_FEWEST = 4.0
#: The leaves are widened by this factor before the fits, or the density would keep their seams.
_OVERLAP, _N_FITS = 2.0, 5
#: No patch is narrower (rad); round-off in the samples' moments is near.
_NARROWEST = 1e-7
#: How many points stand for the mixture in integrals over it.
_N_NODES = 4000
#: Pairs of a point and a patch that are handled at once, so that they stay in the processor's cache.
_N_PAIRS = 2**15


@dataclass(frozen=True, eq=False)
class SkyDensity:
    """Probability per steradian."""

    weight_k: Real
    centre_kx: Real
    #: The Cholesky factor of each patch's scale matrix, in offsets east and north.
    scale_kdd: Real
    #: The share that is spread over the whole sky. It stands for modes too light to have been sampled.
    background: float

    @classmethod
    def of(cls, direction_nx: Real, weight_n: Real) -> SkyDensity:
        """Fit distinct unit vectors, whose weights sum to one."""
        size = 1 / float(weight_n @ weight_n)
        term_nj = _terms(direction_nx) * weight_n[:, None]
        moment_kj = np.array([term_nj[leaf].sum(axis=0) for leaf in _leaves(direction_nx, weight_n, _LEAF / size**0.5)])
        density = cls._with_moments(moment_kj, size)
        density = replace(density, scale_kdd=_OVERLAP * density.scale_kdd)
        for _ in range(_N_FITS):
            density = cls._with_moments(density._sums(direction_nx, term_nj), size)
        return density

    @classmethod
    def _with_moments(cls, moment_kj: Real, size: float) -> SkyDensity:
        """Return the patches whose samples have these sums of `_terms`."""
        moment_kj = moment_kj[moment_kj[:, 0] >= min(_FEWEST / size, moment_kj[:, 0].max())]
        weight_k, mean_kj = moment_kj[:, 0], moment_kj[:, 1:] / moment_kj[:, :1]
        length_k = np.linalg.norm(mean_kj[:, :3], axis=1)
        centre_kx = mean_kj[:, :3] / length_k[:, None]
        axes_kdx = tangent_axes(centre_kx)
        covariance_kdd = axes_kdx @ mean_kj[:, 3:].reshape(-1, 3, 3) @ axes_kdx.swapaxes(1, 2)
        # The projection stretches by 2 / (1 + cosine), and few samples understate the spread of those to come.
        factor_k = 2 / (1 + length_k) * (1 + 1 / (size * weight_k)) * (_NU - 2) / _NU
        scale_kdd = np.linalg.cholesky(factor_k[:, None, None] * covariance_kdd + _NARROWEST**2 * np.eye(2))
        background = 1 / (size + 1)
        return cls(weight_k * (1 - background) / weight_k.sum(), centre_kx, scale_kdd, background)

    def __call__(self, direction_nx: Real) -> Real:
        """Return the density at unit vectors."""
        return np.concatenate([total_n for _, _, total_n in self._evaluated(direction_nx)])

    def shares(self, direction_nx: Real) -> Real:
        """Return each patch's share (first axis) of the density at unit vectors."""
        share_kn = np.empty((self.weight_k.size, len(direction_nx)))
        for rows, part_kn, total_n in self._evaluated(direction_nx):
            np.multiply(part_kn, self._height_k[:, None] / total_n, out=share_kn[:, rows])
        return share_kn

    def _sums(self, direction_nx: Real, term_nj: Real) -> Real:
        """Return the sums of some terms over the points, for each patch by its shares."""
        sum_kj = np.zeros((self.weight_k.size, term_nj.shape[1]))
        for rows, part_kn, total_n in self._evaluated(direction_nx):
            sum_kj += part_kn @ (term_nj[rows] / total_n[:, None])
        return sum_kj * self._height_k[:, None]

    @cached_property
    def whitening_kdx(self) -> Real:
        """What turns a unit vector near each patch into offsets in units of its scale."""
        return np.linalg.inv(self.scale_kdd) @ tangent_axes(self.centre_kx)

    @cached_property
    def _height_k(self) -> Real:
        """The densities at the centres. The sphere ends at an offset of 2, which cuts the tails of a wide patch."""
        root_k = self.scale_kdd[:, 0, 0] * self.scale_kdd[:, 1, 1]
        return self.weight_k / (2 * np.pi * root_k * (1 - (1 + 4 / (_NU * root_k)) ** (-_NU / 2)))

    def _evaluated(self, direction_nx: Real) -> Iterator[tuple[slice, Real, Real]]:
        """Yield blocks of the points, each patch's density there relative to its height, and the whole density."""
        axes_akx = np.array([*self.whitening_kdx.swapaxes(0, 1) * np.sqrt(2 / _NU), self.centre_kx])
        for rows in blocks(len(direction_nx), size=max(_N_PAIRS // self.weight_k.size, 1)):
            # In the plane r^2 = 2 (east^2 + north^2) / (1 + cosine). The arrays are reused, which halves the time.
            east_kn, north_kn, part_kn = axes_akx @ direction_nx[rows].T
            part_kn += 1 + 1e-12
            east_kn *= east_kn
            east_kn += np.square(north_kn, out=north_kn)
            east_kn += part_kn
            part_kn /= east_kn
            for _ in range(3):
                part_kn *= part_kn
            yield rows, part_kn, self._height_k @ part_kn + self.background / (4 * np.pi)

    @cached_property
    def nodes(self) -> tuple[Real, Real, Real]:
        """Directions that stand for the patches, their weights, and the density there. The densest comes first."""
        share_n, azimuth_n = spiral(max(_N_NODES // self.weight_k.size, 32))
        radius_n = np.sqrt(_NU * (share_n ** (-2 / _NU) - 1))
        offset_nd = radius_n[:, None] * np.column_stack([np.cos(azimuth_n), np.sin(azimuth_n)])
        offset_knd = offset_nd @ self.scale_kdd.swapaxes(1, 2)
        inside_kn = (offset_knd**2).sum(axis=-1) < 4
        direction_nx = from_plane(self.centre_kx, offset_knd)[inside_kn]
        weight_n = (inside_kn * (self.weight_k / inside_kn.sum(axis=1))[:, None])[inside_kn]
        density_n = self(direction_nx)
        order = np.argsort(-density_n)
        return direction_nx[order], weight_n[order], density_n[order]

    def area(self, probability: float) -> float:
        """Return the least solid angle (sr) that holds this much of the probability."""
        _, weight_n, density_n = self.nodes
        return float(np.interp(probability, weight_n.cumsum(), (weight_n / density_n).cumsum()))

    def level(self, probability: float) -> float:
        """Return the density at the edge of that region."""
        _, weight_n, density_n = self.nodes
        return float(np.interp(probability, weight_n.cumsum(), density_n))

    def searched_probability(self, direction_nx: Real) -> Real:
        """Return the probability that lies at higher densities than that at each direction."""
        _, weight_n, density_n = self.nodes
        return np.interp(-self(direction_nx), -density_n, weight_n.cumsum(), 0.0, 1.0)


def _terms(direction_nx: Real) -> Real:
    """Return 1, the components, and their nine products."""
    product_nj = (direction_nx[:, :, None] * direction_nx[:, None]).reshape(-1, 9)
    return np.column_stack([np.ones(len(direction_nx)), direction_nx, product_nj])


def _leaves(direction_nx: Real, weight_n: Real, heaviest: float) -> Iterator[Integer]:
    """Yield the rows of compact groups. A group is cut across its longest axis at its mean, which finds any gap."""
    groups = [np.arange(weight_n.size)]
    while groups:
        rows = groups.pop()
        if weight_n[rows].sum() > heaviest and rows.size > 2 * _FEWEST:
            offset_nx = direction_nx.take(rows, axis=0)
            offset_nx -= np.full(rows.size, 1 / rows.size) @ offset_nx
            along_n = offset_nx @ np.linalg.eigh(offset_nx.T @ offset_nx)[1][:, -1]
            if 0 < np.count_nonzero(beyond_n := along_n > 0) < rows.size:
                groups += [rows[beyond_n], rows[~beyond_n]]
                continue
        yield rows
