"""Turn the modes of the frame that follows the orbital plane into those of the fixed frame ("twisting up").

A rotation is a unit spinor (a, b): for the Euler angles about z, y and z, a = cos(y / 2) exp(i (z1 + z2) / 2) and
b = sin(y / 2) exp(i (z2 - z1) / 2).
"""

import math

import numpy as np

from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.fastmath import phasor, scaled
from mpirift.numerics.jit import kernel
from mpirift.waveforms.tabulated import cubic_weights


@kernel
def rotations(first: tuple[float, float, float], z1_f: Real, cos_y_f: Real, z2_f: Real) -> Complex:
    """Return a and b for the rotation by the `first` Euler angles, times each of those by some others."""
    left_a = scaled(phasor((first[0] + first[2]) / (4 * np.pi)), math.cos(first[1] / 2))
    left_b = scaled(phasor((first[2] - first[0]) / (4 * np.pi)), math.sin(first[1] / 2))
    spinor_sf = np.empty((2, z1_f.size), np.complex128)
    for i in range(z1_f.size):
        a = scaled(phasor((z1_f[i] + z2_f[i]) / (4 * np.pi)), math.sqrt(abs(1 + cos_y_f[i]) / 2))
        b = scaled(phasor((z2_f[i] - z1_f[i]) / (4 * np.pi)), math.sqrt(abs(1 - cos_y_f[i]) / 2))
        spinor_sf[0, i], spinor_sf[1, i] = left_a * a - left_b.conjugate() * b, left_b * a + left_a.conjugate() * b
    return spinor_sf


@kernel
def interpolated(spinor_sk: Complex, position_f: Real) -> Complex:
    """Return rotations between the rows of a table, by cubics."""
    spinor_sf = np.zeros((2, position_f.size), np.complex128)
    for i in range(position_f.size):
        first, weights = cubic_weights(position_f[i], spinor_sk.shape[1])
        for k in range(4):
            spinor_sf[0, i] += scaled(spinor_sk[0, first + k], weights[k])
            spinor_sf[1, i] += scaled(spinor_sk[1, first + k], weights[k])
    return spinor_sf


@kernel
def twist(ell: int, m: int, spinor_sf: Complex, strain_jmf: Complex, row: int) -> None:
    """Fill the sidebands of the (l, -m) mode that stands in a `row` of `PrecessingWaveform.sidebands`, now zero.

    Wigner's D are, but for their norm, the coefficients of (conj(a) x + conj(b))^(l - m) (a - b x)^(l + m).
    """
    first, a_f, b_f = len(strain_jmf) // 2 - ell, spinor_sf[0], spinor_sf[1]
    strain_jmf[first, row] = strain_jmf[0, row]
    for degree in range(2 * ell):
        for power in range(first + degree, first - 1, -1):
            lower_f, upper_f = strain_jmf[power, row], strain_jmf[power + 1, row]
            if degree < ell - m:
                for i in range(a_f.size):
                    upper_f[i] += lower_f[i] * a_f[i].conjugate()
                    lower_f[i] *= b_f[i].conjugate()
            else:
                for i in range(a_f.size):
                    upper_f[i] -= lower_f[i] * b_f[i]
                    lower_f[i] *= a_f[i]
    for j in range(-ell, ell + 1):
        norm = math.gamma(ell + j + 1) * math.gamma(ell - j + 1) / (math.gamma(ell + m + 1) * math.gamma(ell - m + 1))
        strain_f, factor = strain_jmf[first + ell + j, row], math.sqrt(norm)
        for i in range(a_f.size):
            strain_f[i] = scaled(strain_f[i], factor)
