"""What the modes' amplitudes, fitted with no tie between them, say of the viewing direction.

A source at (iota, phase) gives mode m and helicity +-1 the amplitude P(iota) exp(-i m phase +- 2 i psi) / D, with P
real. Its ln L falls short of the free fit's by n^2 / 2 or more, if one amplitude must move n standard deviations to
take that form. So most of the sphere can be ruled out without a visit.
"""

import math
from typing import NamedTuple

import numpy as np

from mpirift.likelihood.marginalisation.arrival import whitened
from mpirift.numerics.arrays import Complex, Integer, Real
from mpirift.numerics.fastmath import angle_of, dot
from mpirift.numerics.jit import helper


class Amplitudes(NamedTuple):
    """The best value for each mode and helicity, and its standard deviation with all others and the time left free."""

    value_k: Complex
    deviation_k: Real
    #: The larger eigenvalue of the two (2,2) amplitudes' covariance.
    widest: float


def pattern_signs(pattern_kj: Real) -> Real:
    """Return the sign of each P, given as a polynomial in cos(iota), or zero where that changes with iota."""
    return np.trunc(np.sign(np.polynomial.polynomial.polyval(np.linspace(-0.95, 0.95, 40), pattern_kj.T)).mean(axis=1))


@helper
def free_amplitudes(whitener_kk: Complex, series_kj: Complex, time_width: float) -> Amplitudes:
    """Return the amplitudes at the centre of the series."""
    size, covariance = len(whitener_kk), 0j
    value_k, rate_k, deviation_k = np.zeros(size, np.complex128), np.zeros(size, np.complex128), np.zeros(size)
    for row in range(size):
        value, rate = whitened(whitener_kk, series_kj, row, 0), whitened(whitener_kk, series_kj, row, 1)
        covariance += whitener_kk[row, 0].conjugate() * whitener_kk[row, 1]
        for k in range(row + 1):
            factor = whitener_kk[row, k].conjugate()
            value_k[k], rate_k[k] = value_k[k] + factor * value, rate_k[k] + factor * rate
            deviation_k[k] += dot(factor, factor)
    mean, difference = (deviation_k[0] + deviation_k[1]) / 2, (deviation_k[0] - deviation_k[1]) / 2
    for k in range(size):
        deviation_k[k] = math.sqrt(deviation_k[k] + dot(rate_k[k], rate_k[k]) * time_width**2)
    return Amplitudes(value_k, deviation_k, mean + math.sqrt(difference**2 + dot(covariance, covariance)))


@helper
def first_guess(amplitudes: Amplitudes, template_kk: Complex) -> tuple[float, float, float, float]:
    """Return the iota and phase that the (2,2) amplitudes point to, the SNR^2 of their weaker mix, and of both."""
    right, left = amplitudes.value_k[0], amplitudes.value_k[1]
    iota = 2 * math.atan((dot(left, left) / dot(right, right)) ** 0.125)
    snr_squared = (
        dot(right, template_kk[0, 0] * right)
        + dot(left, template_kk[1, 1] * left)
        + 2 * dot(right, template_kk[0, 1] * left)
    )
    return iota, -angle_of(right * left) / 4, (dot(right, right) + dot(left, left)) / amplitudes.widest, snr_squared


@helper
def inclination_tension(amplitudes: Amplitudes, iota_min: float, iota_max: float) -> float:
    """Return the least n for a range of iota. The (2,2) amplitudes have the ratio tan(iota / 2)^4."""
    right, left, tension = abs(amplitudes.value_k[0]), abs(amplitudes.value_k[1]), 0.0
    for iota, side in ((iota_min, 1.0), (iota_max, -1.0)):
        sine, cosine = (1 - math.cos(iota)) ** 2, (1 + math.cos(iota)) ** 2
        deviation = sine * amplitudes.deviation_k[0] + cosine * amplitudes.deviation_k[1]
        tension = max(tension, side * (sine * right - cosine * left) / deviation)
    return tension


@helper
def phase_tensions(amplitudes: Amplitudes, order_m: Integer, sign_k: Real, phase: float, n_sectors: int) -> Real:
    """Return the least n for each of some equal sectors, of which the first is centred on `phase`.

    Any two amplitudes whose `pattern_signs` are not zero tell a multiple of the phase.
    """
    size, sector = sign_k.size, 2 * np.pi / n_sectors
    tension_n, angle_k, looseness_k = np.zeros(n_sectors), np.empty(size), np.empty(size)
    for k in range(size):
        # In these angles psi enters both helicities alike.
        value, turns = sign_k[k] * amplitudes.value_k[k], order_m[k // 2] * (-1 if k % 2 else 1)
        angle_k[k] = angle_of(value.conjugate() if k % 2 else value)
        looseness_k[k] = amplitudes.deviation_k[k] / math.sqrt(dot(value, value))
        for other in range(k):
            looseness = looseness_k[k] + looseness_k[other]
            multiple = turns - order_m[other // 2] * (-1 if other % 2 else 1)
            for n in range(n_sectors if looseness < 0.2 and multiple else 0):
                miss = (angle_k[k] - angle_k[other] + multiple * (phase + n * sector)) / (2 * np.pi)
                excess = min(2 * np.pi * abs(miss - np.floor(miss + 0.5)) - abs(multiple) * sector / 2, 1.4)
                if excess > 0:
                    tension_n[n] = max(tension_n[n], (excess - excess**3 / 6) / looseness)  # at most its sine
    return tension_n
