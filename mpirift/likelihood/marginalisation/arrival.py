"""Find when the signal arrives, and expand its overlaps with the data about that time.

The peak is far narrower than the data's sampling interval, so time is never put on a grid to be summed.
"""

import numpy as np

from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.fastmath import dot, phasor, scaled
from mpirift.numerics.jit import helper, kernel


@kernel
def expand(data_kf: Complex, f: Real, time: float, reach: float, negligible: float, series_kj: Complex) -> int:
    """Fill the rows of `series_kj` with the Taylor series of Q_k about `time`; return the number of terms.

    Each row has at least three, and ends with one that is below `negligible` at a distance `reach`.
    """
    shift_f, term_f, n_terms = np.empty(f.size, np.complex128), np.empty(f.size, np.complex128), 3
    for n in range(f.size):
        shift_f[n] = phasor(f[n] * time)
    for k in range(series_kj.shape[0]):
        row_f = data_kf[k]
        for n in range(f.size):
            term_f[n] = row_f[n] * shift_f[n]
        factor, size, done = 1 + 0j, 1.0, False
        for j in range(series_kj.shape[1]):
            total = 0j
            if not done:
                for n in range(f.size):
                    total += term_f[n]
                    term_f[n] = scaled(term_f[n], f[n])
                total *= factor
                n_terms = max(n_terms, j + 1)
                done = j >= 2 and (total.real**2 + total.imag**2) * size**2 < negligible**2
                factor, size = factor * complex(0.0, 2 * np.pi / (j + 1)), size * reach
            series_kj[k, j] = total
    return n_terms


@kernel
def whitener(data_kf: Complex, template_kk: Complex) -> Complex:
    """Return the triangular W for which W^H W is the covariance of the amplitudes, when every one of them is free.

    A weak prior, some three times as wide as the (2,2) amplitude, keeps those in check that the data do not.
    """
    size, amplitude_squared = len(template_kk), 0.0
    for k in range(2):
        overlap = 0j
        for n in range(data_kf.shape[1]):
            overlap += data_kf[k, n]
        amplitude_squared += (overlap.real**2 + overlap.imag**2) / template_kk[k, k].real ** 2 + 1 / template_kk[
            k, k
        ].real
    root_kk, inverse_kk = np.zeros((size, size), np.complex128), np.zeros((size, size), np.complex128)
    for k in range(size):
        pivot = template_kk[k, k].real * (1 + 1e-10) + 0.1 / amplitude_squared
        for j in range(k):
            value = template_kk[k, j]
            for i in range(j):
                value -= root_kk[k, i] * root_kk[j, i].conjugate()
            root_kk[k, j] = value = scaled(value, inverse_kk[j, j].real)
            pivot -= value.real**2 + value.imag**2
        inverse = 1 / np.sqrt(max(pivot, 0.1 / amplitude_squared))
        inverse_kk[k, k] = inverse
        for j in range(k):
            for i in range(j, k):
                inverse_kk[k, j] -= scaled(root_kk[k, i] * inverse_kk[i, j], inverse)
    return inverse_kk


@helper
def whitened(whitener_kk: Complex, series_kj: Complex, k: int, j: int) -> complex:
    """Return element k of W times term j of the series."""
    total = 0j
    for i in range(k + 1):
        total += whitener_kk[k, i] * series_kj[i, j]
    return total


@kernel
def _statistic(data_kf: Complex, whitener_kk: Complex, f: Real, time: float) -> tuple[float, float, float]:
    """Return the F-statistic, SNR^2 / 2 with every amplitude free, and its first two derivatives in time."""
    series_kj, height, slope, bend = np.empty((len(data_kf), 3), np.complex128), 0.0, 0.0, 0.0
    expand(data_kf, f, time, 0.0, 0.0, series_kj)
    for k in range(len(data_kf)):
        value, rate = whitened(whitener_kk, series_kj, k, 0), whitened(whitener_kk, series_kj, k, 1)
        height, slope = height + 0.5 * dot(value, value), slope + dot(value, rate)
        bend += dot(rate, rate) + 2 * dot(value, whitened(whitener_kk, series_kj, k, 2))
    return height, slope, bend


@kernel
def find_arrival(
    data_kf: Complex, whitener_kk: Complex, f: Real, earliest: float, latest: float, bandwidth: float, expected: float
) -> tuple[float, float, float]:
    """Return the time, height and width of the F-statistic's peak between `earliest` and `latest`.

    `bandwidth` is the spread of the signal's angular frequency. The climb starts at time zero; if it ends below
    the `expected` height, it starts again from the best of a scan.
    """
    stride, time, height, bend = 0.7 / bandwidth, min(max(0.0, earliest), latest), 0.0, 0.0
    for attempt in range(2):
        for _ in range(16):
            height, slope, bend = _statistic(data_kf, whitener_kk, f, time)
            # The logarithm stays concave much further out than the statistic itself.
            curvature = max(slope * slope / height - bend, 0.2 * height * bandwidth**2)
            step = min(max(slope / curvature, -stride, earliest - time), stride, latest - time)
            if not step * step * curvature > 0.1:
                break
            time += step
        if attempt or not height < expected:
            break
        best = height
        for i in range(-12, 13):
            if earliest <= i * stride <= latest:
                trial = _statistic(data_kf, whitener_kk, f, i * stride)[0]
                if trial > best:
                    best, time = trial, i * stride
    return time, height, 1 / np.sqrt(max(-bend, 0.2 * height * bandwidth**2))
