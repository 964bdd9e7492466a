"""The F-statistic, whose peak gives the arrival time, and the Taylor series of the overlaps about that time.

The F-statistic is ln L maximised over an independent complex amplitude for each mode and helicity. With their real and
imaginary parts along axis a, ln L is Q(t).x - x.M(t).x / 2 for amplitudes x, and

    F(t) = Q(t).M(t)^-1.Q(t) / 2 = |W Q(t)|^2 / 2,

where W is the inverse Cholesky factor of M. In unbroken data M is the real form of U. The peak is far narrower than the
data's sampling interval, so time is never put on a grid to be summed.
"""

import math
from typing import NamedTuple

import numpy as np

from mpirift.numerics.arrays import Complex, Integer, Range, Real
from mpirift.numerics.fastmath import dot, phasor, scaled
from mpirift.numerics.jit import helper, kernel

#: The step of the differences in time, in units of 1 / bandwidth.
_STEP = 0.003


class TimedOverlaps(NamedTuple):
    """The overlaps as functions of the arrival time t. Mode m is turned by m `carrier` t as it is delayed."""

    data_kf: Complex
    template_kk: Complex
    f: Real
    azimuthal_m: Integer
    #: An orbital frequency (Hz).
    carrier: float
    #: The Taylor series, about `edge_centre`, of the part of M near holes in the data. It may have no terms.
    edge_aja: Real
    edge_centre: float


class Arrival(NamedTuple):
    """The peak of F(t): its time (s), its value, and its standard deviation in time (s)."""

    time: float
    f_statistic: float
    time_width: float
    #: Where Newton's method would go next, if no bound held it.
    next_time: float
    #: The best amplitudes and their rates of change, and M and W.
    amplitude_a: Real
    rate_a: Real
    norm_aa: Real
    inverse_cholesky_aa: Real


@kernel
def expand_in_time(overlaps: TimedOverlaps, time: float, radius: float, tolerance: float, series_kj: Complex) -> int:
    """Fill `series_kj` with the Taylor series of each Q_k about `time`, and return the length of the longest.

    A series has at least three terms, and ends with the first that is below `tolerance` at `time` +- `radius`.
    """
    data_kf, f = overlaps.data_kf, overlaps.f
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
        carrier = overlaps.azimuthal_m[k // 2] * overlaps.carrier
        factor = phasor(-carrier * time)  # times (2 pi i)^j / j!
        power = 1.0  # radius^j
        moments = 0j, 0j, 0j
        for j in range(series_kj.shape[1]):
            if j % 3 == 0:
                moments = _next_moments(real_f, imag_f, f, carrier)
            series_kj[k, j] = term = factor * moments[j % 3]
            n_terms = max(n_terms, j + 1)
            if j >= 2 and dot(term, term) * power**2 < tolerance**2:
                break
            factor *= complex(0.0, 2 * np.pi / (j + 1))
            power *= radius
    return n_terms


@helper
def _next_moments(real_f: Real, imag_f: Real, f: Real, carrier: float) -> tuple[complex, complex, complex]:
    """Return the sums of z, z f and z f^2, with f from `carrier`. Replace z = real + i imag by z f^3 for the next."""
    zeroth = first = second = 0j
    for n in range(f.size):
        z = complex(real_f[n], imag_f[n])
        offset = f[n] - carrier
        square = offset * offset
        zeroth += z
        first += scaled(z, offset)
        second += scaled(z, square)
        z = scaled(z, square * offset)
        real_f[n], imag_f[n] = z.real, z.imag
    return zeroth, first, second


@helper
def varies_in_time(overlaps: TimedOverlaps) -> bool:
    """Return whether (h|h) depends on the time at which the other parameters are held."""
    return overlaps.carrier != 0 or overlaps.edge_aja.shape[1] > 0


@helper
def _prior_precision(overlaps: TimedOverlaps) -> float:
    """Return the precision of a Gaussian prior on each amplitude, some three times as wide as the (2,2) amplitude.

    It regularises M, which is nearly singular where LISA barely sees a mode or a polarisation.
    """
    amplitude_squared = 0.0
    for k in range(2):
        overlap = 0j
        for n in range(overlaps.f.size):
            overlap += overlaps.data_kf[k, n]
        norm = overlaps.template_kk[k, k].real
        if overlaps.edge_aja.shape[1]:
            norm += (overlaps.edge_aja[2 * k, 0, 2 * k] + overlaps.edge_aja[2 * k + 1, 0, 2 * k + 1]) / 2
        amplitude_squared += dot(overlap, overlap) / norm**2 + 1 / abs(norm)
    return 0.1 / amplitude_squared


@helper
def _fill_norm(overlaps: TimedOverlaps, time: float, norm_aa: Real) -> None:
    """Write M."""
    size, edge_aja = len(overlaps.template_kk), overlaps.edge_aja
    turn_k = np.empty(size, np.complex128)
    for k in range(size):
        turn_k[k] = phasor(overlaps.azimuthal_m[k // 2] * overlaps.carrier * time)
    for k in range(size):
        for l in range(size):
            value = turn_k[k].conjugate() * overlaps.template_kk[k, l] * turn_k[l]
            norm_aa[2 * k, 2 * l] = norm_aa[2 * k + 1, 2 * l + 1] = value.real
            norm_aa[2 * k, 2 * l + 1], norm_aa[2 * k + 1, 2 * l] = -value.imag, value.imag
    for a in range(2 * size):
        power = 1.0
        for j in range(edge_aja.shape[1]):
            for b in range(2 * size):
                norm_aa[a, b] += power * edge_aja[a, j, b]
            power *= time - overlaps.edge_centre


@helper
def _fill_inverse_cholesky(norm_aa: Real, prior_precision: float, inverse_aa: Real) -> None:
    """Write the lower triangular W for which W' W is the covariance of the amplitudes."""
    size = len(norm_aa)
    cholesky_aa = np.empty((size, size))
    for a in range(size):
        pivot = norm_aa[a, a] * (1 + 1e-10) + prior_precision
        row = inverse_aa[a]
        for b in range(size):
            row[b] = 0.0
        for b in range(a):
            value = norm_aa[a, b]
            for i in range(b):
                value -= cholesky_aa[a, i] * cholesky_aa[b, i]
            cholesky_aa[a, b] = value = value * inverse_aa[b, b]
            pivot -= value * value
            for i in range(b + 1):
                row[i] -= value * inverse_aa[b, i]
        row[a] = 1.0
        diagonal = 1 / math.sqrt(max(abs(pivot), prior_precision))
        for b in range(a + 1):
            row[b] *= diagonal


@kernel
def _f_statistic(
    overlaps: TimedOverlaps, time: float, prior_precision: float, norm_aa: Real, inverse_aa: Real, amplitude_a: Real
) -> float:
    """Return F, and write the best amplitudes. M and W are written unless the first element of W shows them to hold."""
    if inverse_aa[0, 0] == 0 or varies_in_time(overlaps):
        _fill_norm(overlaps, time, norm_aa)
        _fill_inverse_cholesky(norm_aa, prior_precision, inverse_aa)
    shift_f, overlap_a = np.empty(overlaps.f.size, np.complex128), np.empty(amplitude_a.size)
    for n in range(shift_f.size):
        shift_f[n] = phasor(overlaps.f[n] * time)
    for k in range(len(overlaps.data_kf)):
        row_f, overlap = overlaps.data_kf[k], 0j
        for n in range(shift_f.size):
            overlap += row_f[n] * shift_f[n]
        overlap *= phasor(-overlaps.azimuthal_m[k // 2] * overlaps.carrier * time)
        overlap_a[2 * k], overlap_a[2 * k + 1] = overlap.real, overlap.imag
    value = 0.0
    for a in range(amplitude_a.size):
        whitened = amplitude_a[a] = 0.0
        for b in range(a + 1):
            whitened += inverse_aa[a, b] * overlap_a[b]
        for b in range(a + 1):
            amplitude_a[b] += inverse_aa[a, b] * whitened
        value += 0.5 * whitened**2
    return value


@kernel
def find_arrival(overlaps: TimedOverlaps, time_range: Range, bandwidth: float, expected: float) -> Arrival:
    """Return the peak of F within `time_range`. `bandwidth` is the spread of the signal's angular frequency.

    Newton's method starts at `edge_centre`. If it ends below the `expected` F, it starts again from the best of a scan.
    """
    earliest, latest = time_range
    max_step, small_step, prior_precision = 0.7 / bandwidth, _STEP / bandwidth, _prior_precision(overlaps)
    size = 2 * len(overlaps.data_kf)
    norm_aa, inverse_aa, amplitude_na = np.empty((size, size)), np.zeros((size, size)), np.empty((3, size))
    time = next_time = min(max(overlaps.edge_centre, earliest), latest)
    value = curvature = 0.0
    for rescanned in range(2):
        for _ in range(16):
            before = _f_statistic(overlaps, time - small_step, prior_precision, norm_aa, inverse_aa, amplitude_na[0])
            after = _f_statistic(overlaps, time + small_step, prior_precision, norm_aa, inverse_aa, amplitude_na[2])
            value = _f_statistic(overlaps, time, prior_precision, norm_aa, inverse_aa, amplitude_na[1])
            slope, curvature = (after - before) / (2 * small_step), (after + before - 2 * value) / small_step**2
            # The step is Newton's for ln F, which stays concave much further from the peak than F does.
            precision = max(slope * slope / value - curvature, 0.2 * value * bandwidth**2)
            next_time = time + min(max(slope / precision, -max_step), max_step)
            step = min(max(next_time, earliest), latest) - time
            if not step * step * precision > 0.1:
                break
            time += step
        if rescanned or not value < expected:
            break
        best = value
        for i in range(-12, 13):
            if earliest <= i * max_step <= latest:
                trial = _f_statistic(overlaps, i * max_step, prior_precision, norm_aa, inverse_aa, amplitude_na[0])
                if trial > best:
                    best, time = trial, i * max_step
    for a in range(size):
        amplitude_na[2, a] = (amplitude_na[2, a] - amplitude_na[0, a]) / (2 * small_step)
    width = 1 / math.sqrt(max(-curvature, 0.2 * value * bandwidth**2))
    return Arrival(time, value, width, next_time, amplitude_na[1], amplitude_na[2], norm_aa, inverse_aa)
