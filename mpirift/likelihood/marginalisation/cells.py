"""Divide the sphere of orientations (iota, phase) into cells that hold one peak each, and bound ln L in each cell.

`propose_cells` is for aligned spins, and takes k = 0 and 1 to be the (2,2) mode. The two amplitudes of that mode give
iota, and the phase up to quarter turns, so the cells are sectors of phase about those four copies.

A source at (iota, phase) gives mode m and helicity +-1 the amplitude P(iota) exp(-i m phase +- 2 i psi) / D, with P
real. If one of the F-statistic's amplitudes must move by n standard deviations to take that form, ln L <= F - n^2 / 2.
This n is called the mismatch below. It rules out most cells of a loud source without evaluating ln L in them.
"""

import math
from typing import NamedTuple

import numpy as np

from mpirift.likelihood.marginalisation.f_statistic import Arrival
from mpirift.numerics.arrays import Complex, Integer, Real
from mpirift.numerics.fastmath import angle_of, dot
from mpirift.numerics.jit import helper

#: Only this share of n^2 / 2 is counted, since n treats the amplitudes as linear in the arrival time.
_SAFETY_FACTOR = 0.5
#: Below this share of SNR^2, the (2,2) mode no longer decides where the peaks are.
_MIN_QUADRUPOLE_SHARE = 0.45
#: Below this SNR^2 in the weaker polarisation, the (2,2) mode allows several peaks in iota.
_MIN_WEAK_SNR_SQUARED = 60.0


class Cell(NamedTuple):
    """A range of inclination and of phase."""

    iota_min: float
    iota_max: float
    phase_min: float
    phase_max: float


class Cells(NamedTuple):
    """Cells (axis n) that cover the sphere without overlap."""

    #: The fields of each `Cell`, and the (iota, phase) from which to search for its peak.
    bounds_nd: Real
    start_nd: Real
    #: An upper bound on ln L in each cell, and the cell in which that is highest.
    max_ln_likelihood_n: Real
    likeliest: int
    #: Whether the cells cover only a quarter of the phase, because the likelihood repeats in the other three.
    fourfold: bool
    #: The SNR^2 that the signal would have in the polarisation to which LISA is least sensitive.
    weak_snr_squared: float
    #: The ranges of inclination into which each sector is cut. Cell n lies in sector n // `n_bands`.
    n_bands: int


class Amplitudes(NamedTuple):
    """The amplitudes that maximise the F-statistic, with standard deviations marginalised over the others and time."""

    value_k: Complex
    sigma_k: Real
    #: The larger eigenvalue of the covariance of the two (2,2) amplitudes.
    max_variance: float


@helper
def cell_at(cells: Cells, n: int) -> Cell:
    """Return the bounds of cell n."""
    return Cell(cells.bounds_nd[n, 0], cells.bounds_nd[n, 1], cells.bounds_nd[n, 2], cells.bounds_nd[n, 3])


@helper
def propose_cells(arrival: Arrival, azimuthal_m: Integer, sign_k: Real) -> Cells:
    """Return the cells about the F-statistic's peak. `sign_k` is `pattern_signs`."""
    amplitudes = best_amplitudes(arrival)
    iota, phase = _quadrupole_orientation(amplitudes)
    snr_squared, weak_snr_squared = _quadrupole_snr_squared(arrival, amplitudes)
    fourfold = True
    for m in azimuthal_m:
        fourfold = fourfold and m == 2
    # Higher modes that hold most of the signal make more peaks, in both angles.
    higher_modes_dominate = not fourfold and snr_squared < _MIN_QUADRUPOLE_SHARE * 2 * arrival.f_statistic
    n_bands = 3 if higher_modes_dominate or weak_snr_squared < _MIN_WEAK_SNR_SQUARED else 1
    n_sectors = 12 if higher_modes_dominate else 4
    n_cells = n_bands * (1 if fourfold else n_sectors)
    sector_width = 2 * np.pi / n_sectors

    mismatch_by_sector = phase_mismatches(amplitudes, azimuthal_m, sign_k, phase, n_sectors)
    bounds_nd = np.empty((n_cells, 4))
    start_nd = np.empty((n_cells, 2))
    max_ln_likelihood_n = np.empty(n_cells)
    likeliest = 0
    for n in range(n_cells):
        sector, band = n // n_bands, n % n_bands
        iota_min, iota_max = band * np.pi / n_bands, (band + 1) * np.pi / n_bands
        middle = phase + sector * sector_width
        bounds_nd[n, 0], bounds_nd[n, 1] = iota_min, iota_max
        bounds_nd[n, 2], bounds_nd[n, 3] = middle - sector_width / 2, middle + sector_width / 2
        start_nd[n, 0], start_nd[n, 1] = iota, middle
        mismatch = max(mismatch_by_sector[sector], inclination_mismatch(amplitudes, iota_min, iota_max))
        max_ln_likelihood_n[n] = arrival.f_statistic - _SAFETY_FACTOR * mismatch**2 / 2
        if max_ln_likelihood_n[n] > max_ln_likelihood_n[likeliest]:
            likeliest = n
    return Cells(bounds_nd, start_nd, max_ln_likelihood_n, likeliest, fourfold, weak_snr_squared, n_bands)


def pattern_signs(pattern_kj: Real) -> Real:
    """Return the sign of each P, given as a polynomial in cos(iota), or zero where that changes with iota."""
    return np.trunc(np.sign(np.polynomial.polynomial.polyval(np.linspace(-0.95, 0.95, 40), pattern_kj.T)).mean(axis=1))


@helper
def best_amplitudes(arrival: Arrival) -> Amplitudes:
    """Return the amplitudes at the F-statistic's peak."""
    inverse_aa, size = arrival.inverse_cholesky_aa, arrival.amplitude_a.size // 2
    value_k, sigma_k, variance_k = np.empty(size, np.complex128), np.empty(size), np.empty(size)
    covariance = 0j  # of the two (2,2) amplitudes
    for k in range(size):
        variance, ellipticity = 0.0, 0j
        for a in range(2 * k, 2 * size):
            factor = complex(inverse_aa[a, 2 * k], inverse_aa[a, 2 * k + 1])
            variance += dot(factor, factor) / 2
            ellipticity += factor * factor / 2
            if k == 1:
                covariance += factor * complex(inverse_aa[a, 0], -inverse_aa[a, 1]) / 2
        # Beside a hole in the data an amplitude's error is not the same in all directions. This is the largest.
        variance_k[k] = variance + abs(ellipticity)
        value_k[k] = complex(arrival.amplitude_a[2 * k], arrival.amplitude_a[2 * k + 1])
        rate_squared = arrival.rate_a[2 * k] ** 2 + arrival.rate_a[2 * k + 1] ** 2
        sigma_k[k] = math.sqrt(variance_k[k] + rate_squared * arrival.time_width**2)
    mean, difference = (variance_k[0] + variance_k[1]) / 2, (variance_k[0] - variance_k[1]) / 2
    return Amplitudes(value_k, sigma_k, mean + math.sqrt(difference**2 + dot(covariance, covariance)))


@helper
def _quadrupole_orientation(amplitudes: Amplitudes) -> tuple[float, float]:
    """Return iota and phase, from |left / right| = tan(iota / 2)^4 and arg(left right) = -4 phase."""
    right, left = amplitudes.value_k[0], amplitudes.value_k[1]
    return 2 * math.atan((dot(left, left) / dot(right, right)) ** 0.125), -angle_of(right * left) / 4


@helper
def _quadrupole_snr_squared(arrival: Arrival, amplitudes: Amplitudes) -> tuple[float, float]:
    """Return the (2,2) mode's SNR^2, and what that would be in the polarisation to which LISA is least sensitive."""
    right, left = amplitudes.value_k[0], amplitudes.value_k[1]
    snr_squared = 0.0
    for a in range(4):
        for b in range(4):
            snr_squared += arrival.amplitude_a[a] * arrival.norm_aa[a, b] * arrival.amplitude_a[b]
    return snr_squared, (dot(right, right) + dot(left, left)) / amplitudes.max_variance


@helper
def inclination_mismatch(amplitudes: Amplitudes, iota_min: float, iota_max: float) -> float:
    """Return a lower bound on n in a range of iota, from the ratio of the (2,2) amplitudes."""
    right, left = abs(amplitudes.value_k[0]), abs(amplitudes.value_k[1])
    mismatch = 0.0
    for iota, side in ((iota_min, 1.0), (iota_max, -1.0)):
        right_pattern, left_pattern = (1 + math.cos(iota)) ** 2, (1 - math.cos(iota)) ** 2
        sigma = left_pattern * amplitudes.sigma_k[0] + right_pattern * amplitudes.sigma_k[1]
        mismatch = max(mismatch, side * (left_pattern * right - right_pattern * left) / sigma)
    return mismatch


@helper
def phase_mismatches(amplitudes: Amplitudes, azimuthal_m: Integer, sign_k: Real, phase: float, n_sectors: int) -> Real:
    """Return a lower bound on n in each of some equal sectors of phase, of which the first is centred on `phase`.

    With the sign of P taken out and the second helicity conjugated, an amplitude's argument is -+m phase plus a term
    in psi that all share. So each pair of well-measured amplitudes gives a multiple of the phase.
    """
    sector_width = 2 * np.pi / n_sectors
    mismatch_n = np.zeros(n_sectors)
    angle_k = np.empty(sign_k.size)
    angle_sigma_k = np.empty(sign_k.size)
    for k in range(sign_k.size):
        value = sign_k[k] * amplitudes.value_k[k]
        angle_k[k] = angle_of(value.conjugate() if k % 2 else value)
        angle_sigma_k[k] = amplitudes.sigma_k[k] / math.sqrt(dot(value, value))
        for l in range(k):
            sigma = angle_sigma_k[k] + angle_sigma_k[l]
            multiple = azimuthal_m[k // 2] * (-1 if k % 2 else 1) - azimuthal_m[l // 2] * (-1 if l % 2 else 1)
            if not (sigma < 0.2 and multiple):
                continue
            for n in range(n_sectors):
                turns = (angle_k[k] - angle_k[l] + multiple * (phase + n * sector_width)) / (2 * np.pi)
                from_middle = 2 * np.pi * abs(turns - np.floor(turns + 0.5))
                from_edge = min(from_middle - abs(multiple) * sector_width / 2, 1.4)
                if from_edge > 0:
                    mismatch_n[n] = max(mismatch_n[n], (from_edge - from_edge**3 / 6) / sigma)  # x - x^3 / 6 < sin x
    return mismatch_n
