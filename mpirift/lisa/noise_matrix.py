"""The noise of A, E and T with their correlations: its diagonal form, and a model of it for unequal arms.

An element of a noise matrix is the one-sided cross-spectrum of its row's channel with the conjugate of its column's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np

from mpirift.lisa.mixing import LOWER, Mixing
from mpirift.lisa.noise import NoiseModel, TabulatedPsd, near_null
from mpirift.lisa.orbits import Orbits, arm_spread
from mpirift.lisa.response import AET_FROM_XYZ, CHANNELS
from mpirift.numerics.arrays import Complex, Real

#: The mission time at which a signal passes each of some frequencies.
type Passage = Callable[[Real], Real]

#: A lower coherence changes no error bar by more than half as much, and is ignored.
_LEAST_COHERENCE = 0.03


@dataclass(frozen=True, eq=False)
class DiagonalNoise:
    """A `Mixing`, unless the channels are uncorrelated as they are, and the PSD of the mixed channels."""

    psd: TabulatedPsd
    mixing: Mixing | None

    @classmethod
    def of(cls, tdi: float, f_k: Real, matrix_kcc: Complex, channels: Sequence[str]) -> DiagonalNoise:
        """Factor positive definite noise matrices. The channels that are not used stay out of the others."""
        used_c, reference = np.isin(CHANNELS, channels), NoiseModel(tdi=tdi)
        size_kc = np.sqrt(matrix_kcc.diagonal(axis1=1, axis2=2).real)
        coherence_kcc = matrix_kcc / (size_kc[:, :, None] * size_kc[:, None]) * np.outer(used_c, used_c)
        coherence_kcc *= abs(coherence_kcc[:, *LOWER]).max() > _LEAST_COHERENCE
        coherence_kcc[:, *np.diag_indices(3)] = 1
        root_kcc = size_kc[:, :, None] * np.linalg.cholesky(coherence_kcc)
        own_kc = root_kcc.diagonal(axis1=1, axis2=2).real
        coefficient_jk = np.linalg.inv(root_kcc / own_kc[:, None])[:, *LOWER].T
        identity = f"matrix {sha256(np.ascontiguousarray(matrix_kcc).tobytes()).hexdigest()}"
        psd = TabulatedPsd(reference, f_k, own_kc.T**2 / reference(f_k), identity)
        return cls(psd, Mixing(f_k, coefficient_jk) if coherence_kcc[:, *LOWER].any() else None)

    def root(self, f: Real) -> Complex:
        """Return the matrices that turn white noise of unit PSD into this noise."""
        root_fcc = np.eye(3, dtype=complex) * np.sqrt(self.psd(f).T)[:, None]
        return root_fcc if self.mixing is None else np.linalg.solve(self.mixing.matrix(f), root_fcc)


@dataclass(frozen=True, eq=False)
class UnequalArmNoise:
    """A model's noise in each of the six links, combined by TDI with the arms' own lengths."""

    model: NoiseModel
    orbits: Orbits

    def knots(self, f_min: float, f_max: float) -> Real:
        """Return frequencies between which the matrix is smooth, but for the notches."""
        f_k = np.union1d(np.geomspace(f_min, f_max, 300), np.arange(0.01, f_max, 2e-4))
        return f_k[~near_null(f_k, self.model.tdi, arm_spread(self.orbits))]

    def matrix(self, f: Real, time_f: Real | float) -> Complex:
        """Return the matrix at each frequency's own time."""
        position_fsx = self.orbits.positions(np.broadcast_to(time_f, f.shape))
        length_fss = np.linalg.norm(position_fsx[:, :, None] - position_fsx[:, None], axis=-1)
        delay_fss = np.exp(-2j * np.pi * f[:, None, None] * length_fss)
        # How X, Y and Z take in the link that spacecraft i receives from j.
        link_fcss = np.zeros((f.size, 3, 3, 3), complex)
        for i in range(3):
            arms = (i + 2) % 3, (i + 1) % 3
            trips = [delay_fss[:, i, j] ** 2 for j in arms]
            generation = 1 - trips[0] * trips[1] if self.model.tdi == 2 else 1
            for sign, j, other_trip in zip((1, -1), arms, trips[::-1], strict=True):
                link_fcss[:, i, i, j] = sign * generation * (1 - other_trip)
                link_fcss[:, i, j, i] = link_fcss[:, i, i, j] * delay_fss[:, i, j]
        link_fcss = np.einsum("cd,fdij->fcij", AET_FROM_XYZ, link_fcss)
        # A test mass moves its own link at once, and the opposite one a light time later.
        mass_fcss = link_fcss + link_fcss.swapaxes(2, 3) * delay_fss[:, None]
        optical_f, test_mass_f = self.model.in_one_link(f)
        matrix_fcc = np.einsum("f,fcij,fdij->fcd", optical_f, link_fcss, link_fcss.conj())
        matrix_fcc += np.einsum("f,fcij,fdij->fcd", test_mass_f, mass_fcss, mass_fcss.conj())
        return matrix_fcc + self._foreground(f, link_fcss * np.sqrt(delay_fss)[:, None] * length_fss[:, None])

    def _foreground(self, f: Real, strain_fcss: Complex) -> Complex:
        """Return the Galaxy's part, given how each link's strain enters. The three arms' strains sum to zero."""
        ends = np.arange(3), np.roll(np.arange(3), 1)
        arm_fca = strain_fcss[..., *ends] + strain_fcss[..., *ends[::-1]]
        shape_fcc = arm_fca @ (np.eye(3) - 1 / 3) @ arm_fca.conj().swapaxes(1, 2)
        level_f = self.model(f)[0] - replace(self.model, confusion_years=0.0)(f)[0]
        return shape_fcc * (2 * level_f / (shape_fcc[:, 0, 0] + shape_fcc[:, 1, 1]).real)[:, None, None]
