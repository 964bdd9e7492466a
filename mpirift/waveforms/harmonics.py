"""How each mode enters the two polarisations, for a binary that is symmetric about its orbital plane.

The (l, -m) spectrum h and its mirror mode give plus = P h exp(-i m phase) and cross = i X h exp(-i m phase).
P and X are real: sin(iota)^(m mod 2) times a polynomial in cos(iota).
"""

from functools import cache
from math import comb, factorial

import numpy as np
from numpy.polynomial import polynomial

from mpirift.numerics.arrays import Complex, Real

Mode = tuple[int, int]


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


def polarisation_weights(modes: tuple[Mode, ...], iota: float, phase: float, psi: float) -> Complex:
    """Return the weight of each mode's spectrum in the plus and cross of the ecliptic basis, shape (mode, 2)."""
    patterns = _patterns(tuple(modes))
    m = np.array([m for _, m in modes])
    common_m = np.sin(iota) ** (m % 2) * np.exp(-1j * m * phase)
    source_frame_mp = (patterns @ np.cos(iota) ** np.arange(patterns.shape[2])) * common_m[:, None] * [1, 1j]
    cos, sin = np.cos(2 * psi), np.sin(2 * psi)
    return source_frame_mp @ np.array([[cos, sin], [-sin, cos]])
