"""Channels whose noise is uncorrelated: A, then E less what A's noise tells of it, then T less what both tell."""

from dataclasses import dataclass

import numpy as np

from mpirift.numerics.arrays import Complex, Real

#: The places of the coefficients in the matrix: A in E, A in T, and E in T.
LOWER = np.tril_indices(3, -1)


@dataclass(frozen=True, eq=False)
class Mixing:
    """The coefficients (axis j) with which earlier channels are added to later ones, at some knots (Hz)."""

    f_k: Real
    coefficient_jk: Complex

    def __call__(self, f: Real) -> Complex:
        """Return the coefficients at any frequencies. Beyond the knots they are constant."""
        return np.array([np.interp(f, self.f_k, coefficient_k) for coefficient_k in self.coefficient_jk])

    def matrix(self, f: Real) -> Complex:
        """Return the matrix that turns A, E and T into the mixed channels, by frequency."""
        matrix_fcc = np.tile(np.eye(3, dtype=complex), (f.size, 1, 1))
        matrix_fcc[:, *LOWER] = self(f).T
        return matrix_fcc
