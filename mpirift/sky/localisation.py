"""Where a source is: the posterior in direction and distance. Areas, volumes, maps and hosts all come from this."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpirift.numerics.arrays import Real, blocks
from mpirift.sky.radial_profile import RadialProfile
from mpirift.sky.sky_density import SkyDensity
from mpirift.sky.sphere import direction

#: No more samples than this are used. They must come in random order.
_MOST_SAMPLES = 16_000
#: The distance is fitted to at most this many, in this many passes.
_MOST_FOR_DEPTH, _N_PASSES = 5000, 4
#: A patch's plane is followed out to this many times its scale.
_PLANE_REACH = 4.0
#: Distances along each line of sight in an integral over the volume.
_N_DEPTHS = 3


@dataclass(frozen=True, eq=False)
class Localisation:
    """Distinct samples with weights, in any one frame."""

    direction_nx: Real
    distance_n: Real
    weight_n: Real

    @classmethod
    def of(cls, longitude_n: Real, latitude_n: Real, distance_n: Real) -> Localisation:
        """Describe samples of equal weight, which may repeat."""
        # Repeats are found by one number, which sorts much faster than rows do.
        key_n = (longitude_n + np.pi * latitude_n)[:_MOST_SAMPLES]
        _, rows, count_n = np.unique(key_n, return_index=True, return_counts=True)
        return cls(direction(longitude_n[rows], latitude_n[rows]), distance_n[rows], count_n / count_n.sum())

    @cached_property
    def sky(self) -> SkyDensity:
        """The density on the sphere."""
        return SkyDensity.of(self.direction_nx, self.weight_n)

    @property
    def has_depth(self) -> bool:
        """Whether the distance varies."""
        return bool(np.ptp(self.distance_n) > 0)

    @cached_property
    def overall_distance(self) -> tuple[float, float]:
        """The mean and the standard deviation of the distance, over the whole sky."""
        mean = self.weight_n @ self.distance_n
        return float(mean), float(np.sqrt(self.weight_n @ (self.distance_n - mean) ** 2))

    @cached_property
    def _depths(self) -> tuple[Real, Real]:
        """Each patch's plane in ln(distance / mean), and the first two moments of the distance over the planes' blend.

        The scatter is measured about the blend itself, so it includes whatever the planes fail to follow.
        """
        rows = slice(None, None, -(-self.weight_n.size // _MOST_FOR_DEPTH))
        weight_n, ln_n = self.weight_n[rows], np.log(self.distance_n[rows] / self.overall_distance[0])
        share_kn, term_kjn = self._local_terms(self.direction_nx[rows])
        basis_kjn, weight_kn = term_kjn * share_kn[:, None], share_kn * weight_n
        # One sample's worth of damping keeps a thinly sampled patch level.
        normal_kjj = (basis_kjn * weight_n) @ term_kjn.swapaxes(1, 2) + weight_n.mean() * np.diag([1e-9, 1, 1])
        plane_kj, left_n = np.zeros((len(share_kn), 3)), ln_n
        for _ in range(_N_PASSES):
            plane_kj += np.linalg.solve(normal_kjj, (basis_kjn @ (weight_n * left_n))[..., None])[..., 0]
            left_n = ln_n - np.tensordot(plane_kj, basis_kjn)
        excess_n, total_k = np.expm1(left_n), weight_kn.sum(axis=1) + 1e-300
        moment_kj = weight_kn @ np.column_stack([excess_n, excess_n**2]) / total_k[:, None]
        moment_kj[:, 1] *= 1 + np.minimum(3 * weight_n.mean() / total_k, 1)
        return plane_kj, moment_kj

    def _local_terms(self, direction_nx: Real) -> tuple[Real, Real]:
        """Return each patch's share of the density at some points, and 1 and their two offsets from its centre."""
        term_kjn = np.ones((self.sky.weight_k.size, 3, len(direction_nx)))
        np.clip(self.sky.whitening_kdx @ direction_nx.T, -_PLANE_REACH, _PLANE_REACH, out=term_kjn[:, 1:])
        return self.sky.shares(direction_nx), term_kjn

    def distance_moments(self, direction_nx: Real) -> tuple[Real, Real]:
        """Return the mean and the standard deviation of the distance along each line of sight."""
        (plane_kj, moment_kj), (mean, deviation) = self._depths, self.overall_distance
        mean_n, variance_n = np.empty((2, len(direction_nx)))
        for rows in blocks(len(direction_nx), size=512):
            share_kn, term_kjn = self._local_terms(direction_nx[rows])
            blend_n = mean * np.exp(np.einsum("kn,kn->n", share_kn, (plane_kj[:, None] @ term_kjn)[:, 0]))
            first_n, second_n = moment_kj.T @ share_kn
            mean_n[rows] = blend_n * (1 + first_n)
            # Far from every patch, the distance is as over the whole sky.
            variance_n[rows] = blend_n**2 * (second_n - first_n**2) + (1 - share_kn.sum(axis=0)) * deviation**2
        return mean_n, np.sqrt(np.maximum(variance_n, (1e-6 * mean_n) ** 2))

    def volume(self, probability: float, shell_volume: Callable[[Real], Real]) -> float:
        """Return the least volume that holds this much. `shell_volume` is d volume / d distance of the whole sky."""
        if not self.has_depth:
            return 0.0
        direction_nx, weight_n, density_n = self.sky.nodes
        mean_n, deviation_n = self.distance_moments(direction_nx)
        # Importance sampling of each line of sight (depth s), from a logistic distribution.
        share_sn = (np.arange(_N_DEPTHS)[:, None] + (np.arange(mean_n.size) + 0.5) * (5**0.5 - 1) / 2 % 1) / _N_DEPTHS
        scale_n = 0.6 * deviation_n
        distance_sn = np.maximum(mean_n + scale_n * np.log(share_sn / (1 - share_sn)), 1e-6 * mean_n)
        radial_sn = np.exp(RadialProfile.with_moments(mean_n, deviation_n).ln_density(distance_sn))
        length_sn = scale_n / (share_sn * (1 - share_sn) * _N_DEPTHS)
        mass_n = (weight_n * radial_sn * length_sn).ravel()
        volume_n = (weight_n / density_n * length_sn * shell_volume(distance_sn) / (4 * np.pi)).ravel()
        order = np.argsort(-mass_n / volume_n)
        return float(np.interp(probability * mass_n.sum(), mass_n[order].cumsum(), volume_n[order].cumsum()))
