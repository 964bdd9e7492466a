"""The F-statistic, whose peak gives the arrival time, and the Taylor series of the overlaps about that time.

The F-statistic is ln L maximised over an independent complex amplitude for each mode and helicity:

    F(t) = Q(t)^H U^-1 Q(t) / 2 = |W Q(t)|^2 / 2,

where W is the inverse Cholesky factor of U. The peak is far narrower than the data's sampling interval, so time is
never put on a grid to be summed.
"""

import math
from typing import NamedTuple

import numpy as np

from mpirift.numerics.arrays import Complex, Range, Real
from mpirift.numerics.fastmath import dot, phasor, scaled
from mpirift.numerics.jit import helper, kernel


class Arrival(NamedTuple):
    """The peak of F(t): its time (s), its value, and its standard deviation in time (s)."""

    time: float
    f_statistic: float
    time_width: float


@kernel
def expand_in_time(data_kf: Complex, f: Real, time: float, radius: float, tolerance: float, series_kj: Complex) -> int:
    """Fill `series_kj` with the Taylor series of each Q_k about `time`, and return the length of the longest.

    A series has at least three terms, and ends with the first that is below `tolerance` at `time` +- `radius`.
    """
    # Real and imaginary parts are kept apart, so that the sums vectorise without shuffles.
    cos_f, sin_f = np.empty(f.size), np.empty(f.size)
    real_f, imag_f = np.empty(f.size), np.empty(f.size)
    for n in range(f.size):
        shift = phasor(f[n] * time)
        cos_f[n], sin_f[n] = shift.real, shift.imag
    n_terms = 3
    for k in range(series_kj.shape[0]):
        row_f = data_kf[k]
        for n in range(f.size):
            shifted = row_f[n] * complex(cos_f[n], sin_f[n])
            real_f[n], imag_f[n] = shifted.real, shifted.imag
        for j in range(series_kj.shape[1]):
            series_kj[k, j] = 0j
        factor = 1 + 0j  # (2 pi i)^j / j!
        power = 1.0  # radius^j
        moments = 0j, 0j, 0j
        for j in range(series_kj.shape[1]):
            if j % 3 == 0:
                moments = _next_moments(real_f, imag_f, f)
            series_kj[k, j] = term = factor * moments[j % 3]
            n_terms = max(n_terms, j + 1)
            if j >= 2 and dot(term, term) * power**2 < tolerance**2:
                break
            factor *= complex(0.0, 2 * np.pi / (j + 1))
            power *= radius
    return n_terms


@helper
def _next_moments(real_f: Real, imag_f: Real, f: Real) -> tuple[complex, complex, complex]:
    """Return the sums of z, z f and z f^2, and replace z = real + i imag by z f^3 for the next three."""
    zeroth = first = second = 0j
    for n in range(f.size):
        z = complex(real_f[n], imag_f[n])
        square = f[n] * f[n]
        zeroth += z
        first += scaled(z, f[n])
        second += scaled(z, square)
        z = scaled(z, square * f[n])
        real_f[n], imag_f[n] = z.real, z.imag
    return zeroth, first, second


@kernel
def inverse_cholesky(data_kf: Complex, template_kk: Complex) -> Complex:
    """Return the lower triangular W for which W^H W is the covariance of the F-statistic's amplitudes.

    U is nearly singular where LISA barely sees a mode or a polarisation. It is regularised by a Gaussian prior on each
    amplitude, some three times as wide as the (2,2) amplitude.
    """
    amplitude_squared = 0.0
    for k in range(2):
        overlap = 0j
        for n in range(data_kf.shape[1]):
            overlap += data_kf[k, n]
        norm = template_kk[k, k].real
        amplitude_squared += dot(overlap, overlap) / norm**2 + 1 / norm
    prior_precision = 0.1 / amplitude_squared

    size = len(template_kk)
    cholesky_kk = np.zeros((size, size), np.complex128)
    inverse_kk = np.zeros((size, size), np.complex128)
    for k in range(size):
        pivot = template_kk[k, k].real * (1 + 1e-10) + prior_precision
        for j in range(k):
            value = template_kk[k, j]
            for i in range(j):
                value -= cholesky_kk[k, i] * cholesky_kk[j, i].conjugate()
            cholesky_kk[k, j] = value = scaled(value, inverse_kk[j, j].real)
            pivot -= dot(value, value)
        inverse_kk[k, k] = diagonal = 1 / math.sqrt(max(pivot, prior_precision))
        for j in range(k):
            for i in range(j, k):
                inverse_kk[k, j] -= scaled(cholesky_kk[k, i] * inverse_kk[i, j], diagonal)
    return inverse_kk


@helper
def whitened_series(inverse_cholesky_kk: Complex, series_kj: Complex, k: int) -> tuple[complex, complex, complex]:
    """Return the first three terms of the Taylor series of (W Q)_k."""
    constant = linear = quadratic = 0j
    for i in range(k + 1):
        constant += inverse_cholesky_kk[k, i] * series_kj[i, 0]
        linear += inverse_cholesky_kk[k, i] * series_kj[i, 1]
        quadratic += inverse_cholesky_kk[k, i] * series_kj[i, 2]
    return constant, linear, quadratic


@helper
def _f_statistic(data_kf: Complex, inverse_cholesky_kk: Complex, f: Real, time: float) -> tuple[float, float, float]:
    """Return F and its first two derivatives in time."""
    series_kj = np.empty((len(data_kf), 3), np.complex128)
    expand_in_time(data_kf, f, time, 0.0, 0.0, series_kj)
    value = slope = curvature = 0.0
    for k in range(len(data_kf)):
        constant, linear, quadratic = whitened_series(inverse_cholesky_kk, series_kj, k)
        value += 0.5 * dot(constant, constant)
        slope += dot(constant, linear)
        curvature += dot(linear, linear) + 2 * dot(constant, quadratic)
    return value, slope, curvature


@kernel
def find_arrival(
    data_kf: Complex, inverse_cholesky_kk: Complex, f: Real, time_range: Range, bandwidth: float, expected: float
) -> Arrival:
    """Return the peak of F within `time_range`. `bandwidth` is the spread of the signal's angular frequency.

    Newton's method starts at time zero. If it ends below the `expected` F, it starts again from the best of a scan.
    """
    earliest, latest = time_range
    max_step = 0.7 / bandwidth
    time = min(max(0.0, earliest), latest)
    value = curvature = 0.0
    for rescanned in range(2):
        for _ in range(16):
            value, slope, curvature = _f_statistic(data_kf, inverse_cholesky_kk, f, time)
            # The step is Newton's for ln F, which stays concave much further from the peak than F does.
            precision = max(slope * slope / value - curvature, 0.2 * value * bandwidth**2)
            step = min(max(slope / precision, -max_step, earliest - time), max_step, latest - time)
            if not step * step * precision > 0.1:
                break
            time += step
        if rescanned or not value < expected:
            break
        best = value
        for i in range(-12, 13):
            if earliest <= i * max_step <= latest:
                trial = _f_statistic(data_kf, inverse_cholesky_kk, f, i * max_step)[0]
                if trial > best:
                    best, time = trial, i * max_step
    return Arrival(time, value, 1 / math.sqrt(max(-curvature, 0.2 * value * bandwidth**2)))
