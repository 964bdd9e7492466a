"""How each mode enters the two polarisations, for a binary whose modes are symmetric about its orbital plane.

The (l, -m) spectrum h and its mirror mode give plus = P h exp(-i m phase) and cross = i X h exp(-i m phase).
P and X are real: sin(iota)^(m mod 2) times a polynomial in cos(iota).

A precessing mode has no such constants. Seen from one inclination, its sidebands add up to a plus and a cross of its
own (axis p). It is then *polarised*: it enters as a mode with P = 1 and X = 0 would, with those two in place of h.

An eccentric orbit's mode is listed several times, once for each *radial harmonic*. Those pass a frequency at different
times, and otherwise enter as the mode does.
"""

import math
from collections.abc import Sequence
from functools import cache
from math import comb, factorial

import numpy as np
from numpy.polynomial import polynomial

from mpirift.numerics.arrays import Complex, Real

Mode = tuple[int, int]
#: One from which all modes and sidebands are seen.
ANY_INCLINATION = 1.0
#: The multiples of the radial frequency that a mode's first and further listings add to its own frequency.
_RADIAL_ORDERS = (0, 1, -1, 2, 3, 4)


def with_radial_harmonics(modes: tuple[Mode, ...]) -> tuple[Mode, ...]:
    """Return some modes, followed by their further listings. The louder a mode is, the more it gets."""
    counts = (5 if (ell, m) == (2, 2) else 3 if ell == m else min(m, 2) for ell, m in modes)
    return (*modes, *(mode for mode, count in zip(modes, counts, strict=True) for _ in range(count)))


def radial_orders(modes: Sequence[Mode]) -> list[int]:
    """Return which radial harmonic each listing stands for."""
    return [_RADIAL_ORDERS[modes[:n].count(mode)] for n, mode in enumerate(modes)]


def half_orders(modes: Sequence[Mode]) -> Real:
    """Return each one's frequency over that of the (2,2) mode, as it would be if the periastron did not advance."""
    return np.array([(m + j) / 2 for (_, m), j in zip(modes, radial_orders(modes), strict=True)])


def distinct_modes(modes: Sequence[Mode]) -> tuple[Mode, ...]:
    """Return each mode once."""
    return tuple(dict.fromkeys(modes))


def _harmonic(ell: int, m: int) -> Real:
    """Return the spin -2 harmonic at zero azimuth, over sin(iota)^(m mod 2), as a polynomial in cos(iota)."""
    norm = np.sqrt(
        (2 * ell + 1)
        / (4 * np.pi)
        * factorial(ell + m)
        * factorial(ell - m)
        / (factorial(ell + 2) * factorial(ell - 2))
    )
    total = np.zeros(ell + 1)
    for r in range(max(0, m + 2), min(ell + 2, ell + m) + 1):
        # The term has sin(iota/2)^(2 ell - power) cos(iota/2)^power.
        power = 2 * r - 2 - m
        term = polynomial.polymul(
            polynomial.polypow([0.5, 0.5], power // 2), polynomial.polypow([0.5, -0.5], (2 * ell - power) // 2)
        )
        total[: term.size] += (-1) ** (ell - r + m) * comb(ell + 2, r) * comb(ell - 2, r - 2 - m) * term
    return norm * total / 2 ** (m % 2)


@cache
def _patterns(modes: tuple[Mode, ...]) -> Real:
    patterns = np.zeros((len(modes), 2, max(ell for ell, _ in modes) + 1))
    for row, (ell, m) in zip(patterns, modes, strict=True):
        direct, mirror = _harmonic(ell, -m), (-1) ** ell * _harmonic(ell, m)
        row[:, : ell + 1] = (direct + mirror) / 2, (direct - mirror) / 2
    return patterns


def helicity_patterns(modes: tuple[Mode, ...]) -> Real:
    """Return the polynomials of P - X and P + X, with a row for each mode and helicity."""
    plus, cross = _patterns(tuple(modes)).swapaxes(0, 1)
    return np.stack([plus - cross, plus + cross], axis=1).reshape(2 * len(modes), -1)


@cache
def _sideband_patterns(modes: tuple[Mode, ...], top: int) -> Real:
    """Return the polynomials of P and X for each sideband, by mode, polarisation, j from -`top` on, and power."""
    patterns = np.zeros((len(modes), 2, 2 * top + 1, top + 1))
    for row, (ell, m) in zip(patterns, modes, strict=True):
        for j in range(-ell, ell + 1):
            direct, mirror = _harmonic(ell, j), (-1) ** (ell + j + m) * _harmonic(ell, -j)
            row[:, top + j, : ell + 1] = (direct + mirror) / 2, (direct - mirror) / 2
    return patterns


def viewed(modes: tuple[Mode, ...], strain_jmf: Complex, iota: float) -> Complex:
    """Return each mode of `basis_spectra` as the response takes it: itself, after any plus and cross (axis p)."""
    if (top := len(strain_jmf) // 2 - 1) < 0:
        return strain_jmf[0, :, None]
    pattern_mpj = _sideband_patterns(tuple(modes), top) @ math.cos(iota) ** np.arange(top + 1)
    pattern_mpj[..., (top + 1) % 2 :: 2] *= math.sin(iota)
    strain_mpf = np.empty((len(modes), 3, strain_jmf.shape[2]), complex)
    np.matmul(pattern_mpj, strain_jmf[1:].view(float).swapaxes(0, 1), out=strain_mpf.view(float)[:, :2])
    strain_mpf[:, 1] *= 1j
    strain_mpf[:, 2] = strain_jmf[0]
    return strain_mpf


def polarisation_weights(
    modes: tuple[Mode, ...], iota: float, phase: float, psi: float, polarised: bool = False
) -> Complex:
    """Return the weight of each mode's spectrum in the plus and cross of the ecliptic basis, shape (mode, 2)."""
    m = np.array([m for _, m in modes])
    source_frame_mp = np.exp(-1j * m * phase)[:, None] * [1, 0 if polarised else 1j]
    if not polarised:
        patterns = _patterns(tuple(modes))
        source_frame_mp *= (patterns @ np.cos(iota) ** np.arange(patterns.shape[2])) * np.sin(iota) ** (m[:, None] % 2)
    cos, sin = np.cos(2 * psi), np.sin(2 * psi)
    return source_frame_mp @ np.array([[cos, sin], [-sin, cos]])


def polarisation_matrix(modes: tuple[Mode, ...], iota: float, phase: float, psi: float, polarised: bool) -> Complex:
    """Return the weights, by mode, of each `viewed` wave (last axis) in the plus and cross of the ecliptic basis."""
    weight_mp = polarisation_weights(modes, iota, phase, psi, polarised)
    return np.stack([weight_mp, weight_mp[:, ::-1] * [-1, 1]], axis=2) if polarised else weight_mp[..., None]


def polarisations(modes: tuple[Mode, ...], strain_jmf: Complex, iota: float, phase: float, psi: float) -> Complex:
    """Return each mode's plus and cross in the ecliptic basis."""
    weight_mpq = polarisation_matrix(modes, iota, phase, psi, len(strain_jmf) > 1)
    return weight_mpq @ viewed(modes, strain_jmf, iota)[:, : weight_mpq.shape[2]]
