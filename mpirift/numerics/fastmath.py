"""Complex arithmetic for compiled loops, with a sine and cosine that vectorise, which the C library's do not."""

import math

import numpy as np

from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.jit import helper, kernel

# Taylor coefficients of sin(x) / x and of cos(x) in powers of x^2, highest first. They suffice for |x| <= pi/2.
_SINE_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(10)))
_COSINE_SERIES = tuple((-1) ** n / math.factorial(2 * n) for n in reversed(range(11)))


@helper
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """Evaluate by Horner's rule. The compiler unrolls the loop, since a tuple's length is part of its type."""
    value = coefficients[0]
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


@helper
def phasor(turns: float) -> complex:
    """Return exp(2 pi i turns), to 2e-15, from the sine and cosine of half the angle."""
    half = np.pi * (turns - np.floor(turns + 0.5))
    sine = half * _polynomial(_SINE_SERIES, half * half)
    cosine = _polynomial(_COSINE_SERIES, half * half)
    return complex(1 - 2 * sine * sine, 2 * sine * cosine)


@helper
def angle_of(value: complex) -> float:
    """Return the argument (rad) of a complex number."""
    return math.atan2(value.imag, value.real)


@helper
def scaled(value: complex, factor: float) -> complex:
    """Return value * factor without promoting the factor to a complex number."""
    return complex(value.real * factor, value.imag * factor)


@helper
def dot(a: complex, b: complex) -> float:
    """Return the real part of conj(a) * b."""
    return a.real * b.real + a.imag * b.imag


@kernel
def phasors(turns_f: Real) -> Complex:
    """Return exp(2 pi i turns) of an array, several times as fast as numpy."""
    value_f = np.empty(turns_f.size, np.complex128)
    for n in range(turns_f.size):
        value_f[n] = phasor(turns_f[n])
    return value_f
