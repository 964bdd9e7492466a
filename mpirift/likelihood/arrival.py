"""Find when the signal arrives, and expand its overlaps with the data about that time.

The peak is far narrower than the data's sampling interval, so time is never put on a grid to be summed.
"""

import numpy as np

from mpirift.arrays import Complex, Real
from mpirift.jit import helper, kernel
from mpirift.phasors import phasor, scaled

MAX_TERMS = 24
#: The series is cut where a term changes ln L by less than this, at the edge of its reach.
_TOLERANCE = 0.01


@kernel
def expand(data_kf: Complex, f: Real, time: float, reach: float, negligible_k: Real, series_kj: Complex) -> int:
    """Fill the rows of `series_kj` with the Taylor series of Q_k about `time`; return the number of terms.

    There are at least three, and enough for two in a row to be below `negligible_k` at a distance `reach`.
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
                done = j >= 2 and (total.real**2 + total.imag**2) * size**2 < negligible_k[k] ** 2
                factor, size = factor * complex(0.0, 2 * np.pi / (j + 1)), size * reach
            series_kj[k, j] = total
    return n_terms


@helper
def free_amplitudes(template_kk: Complex, first: complex, second: complex, ridge: float) -> tuple[complex, complex]:
    """Solve for the (2,2) mode's two helicities, given their overlaps with the data."""
    extra = ridge * (template_kk[0, 0].real + template_kk[1, 1].real)
    a, b, off = template_kk[0, 0].real + extra, template_kk[1, 1].real + extra, template_kk[0, 1]
    inverse = 1 / (a * b - off.real**2 - off.imag**2)
    return scaled(scaled(first, b) - off * second, inverse), scaled(scaled(second, a) - off.conjugate() * first, inverse)


@kernel
def _statistic(data_kf: Complex, template_kk: Complex, f: Real, time: float) -> tuple[float, float, float]:
    """Return the (2,2) F-statistic, which is SNR^2 / 2, and its first two derivatives in time."""
    q = np.empty((2, 3), np.complex128)
    expand(data_kf, f, time, 0.0, np.zeros(2), q)
    a, b = free_amplitudes(template_kk, q[0, 0], q[1, 0], 1e-9)
    a_rate, b_rate = free_amplitudes(template_kk, q[0, 1], q[1, 1], 1e-9)
    a, b = a.conjugate(), b.conjugate()
    bend = a_rate.conjugate() * q[0, 1] + b_rate.conjugate() * q[1, 1] + 2 * (a * q[0, 2] + b * q[1, 2])
    return 0.5 * (a * q[0, 0] + b * q[1, 0]).real, (a * q[0, 1] + b * q[1, 1]).real, bend.real


@kernel
def find_arrival(data_kf: Complex, template_kk: Complex, f: Real, earliest: float, latest: float, bandwidth: float,
                 expected: float) -> tuple[float, float, float]:
    """Return the time, height and width of the F-statistic's peak between `earliest` and `latest`.

    `bandwidth` is the spread of the signal's angular frequency. The climb starts at time zero; if it ends below
    the `expected` height, it starts again from the best of a scan.
    """
    stride, time, height, bend = 0.7 / bandwidth, min(max(0.0, earliest), latest), 0.0, 0.0
    for attempt in range(2):
        for _ in range(16):
            height, slope, bend = _statistic(data_kf, template_kk, f, time)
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
                trial = _statistic(data_kf, template_kk, f, i * stride)[0]
                if trial > best:
                    best, time = trial, i * stride
    return time, height, 1 / np.sqrt(max(-bend, 0.2 * height * bandwidth**2))


@helper
def series_about(data_kf: Complex, template_kk: Complex, f: Real, time: float, reach: float, height: float) -> tuple[Complex, int]:
    """Return every row's Taylor series, good out to `reach`, and its number of terms."""
    series_kj, negligible_k = np.empty((len(data_kf), MAX_TERMS), np.complex128), np.empty(len(data_kf))
    # No mode's coefficient is much larger than the amplitude that gives the (2,2) mode this height.
    amplitude = np.sqrt(2 * height / min(template_kk[0, 0].real, template_kk[1, 1].real))
    for k in range(negligible_k.size):
        negligible_k[k] = _TOLERANCE / amplitude
    return series_kj, expand(data_kf, f, time, reach, negligible_k, series_kj)
