"""Complex arithmetic for compiled loops, with a sine and cosine that vectorise, which the C library's do not."""

import math

import numpy as np

from mpirift.numerics.jit import helper


@helper
def phasor(turns: float) -> complex:
    """Return exp(2 pi i turns), to 2e-15."""
    half = np.pi * (turns - np.floor(turns + 0.5))
    square = half * half
    # Taylor series of the half angle, which lies within pi/2 of zero.
    sine = half * (
        1
        + square
        * (
            -1 / 6
            + square
            * (
                1 / 120
                + square
                * (
                    -1 / 5040
                    + square
                    * (
                        1 / 362880
                        + square
                        * (
                            -1 / 39916800
                            + square
                            * (
                                1 / 6227020800
                                + square
                                * (
                                    -1 / 1307674368000
                                    + square * (1 / 355687428096000 - square * (1 / 121645100408832000))
                                )
                            )
                        )
                    )
                )
            )
        )
    )
    cosine = 1 + square * (
        -1 / 2
        + square
        * (
            1 / 24
            + square
            * (
                -1 / 720
                + square
                * (
                    1 / 40320
                    + square
                    * (
                        -1 / 3628800
                        + square
                        * (
                            1 / 479001600
                            + square
                            * (
                                -1 / 87178291200
                                + square
                                * (
                                    1 / 20922789888000
                                    + square * (-1 / 6402373705728000 + square * (1 / 2432902008176640000))
                                )
                            )
                        )
                    )
                )
            )
        )
    )
    return complex(1 - 2 * sine * sine, 2 * sine * cosine)


@helper
def angle_of(value: complex) -> float:
    """Return the argument. A kernel that calls np.angle imports scipy.linalg whenever it is loaded."""
    return math.atan2(value.imag, value.real)


@helper
def scaled(value: complex, factor: float) -> complex:
    """Return value * factor without promoting the factor to a complex number."""
    return complex(value.real * factor, value.imag * factor)


@helper
def dot(a: complex, b: complex) -> float:
    """Return the real part of conj(a) * b."""
    return a.real * b.real + a.imag * b.imag
