"""Take the round-off out of the phase of IMRPhenomXHM's (3,2) mode. Frequencies are times the total mass.

The mode's intermediate phase is meant to meet the ringdown's with the same second derivative (Garcia-Quiros et al.,
arXiv:2001.10914). LAL finds that derivative by differences with a step of 1e-7, so round-off enters it, and turns the
ringdown by up to 0.03 rad, at random from one binary to the next. The error shows as a jump in the second derivative
where the two parts meet. The phase is linear in it, so the jump is measured, and its effect taken out.
"""

from collections.abc import Callable
from functools import cache

import lal
import lalsimulation
import numpy as np

from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.fastmath import angle_of, phasor
from mpirift.numerics.jit import helper, kernel
from mpirift.parameters.binary import Binary
from mpirift.waveforms.remnant import Remnant

#: The jump is taken from frequencies this far apart, by the one-sided differences of fourth order.
_STEP = 4e-5
_ONE_SIDED = np.array([45, -154, 214, -156, 61, -10]) / (12 * _STEP**2)
_JUMP_FROM_PHASES = np.concatenate((_ONE_SIDED[:0:-1], [0], -_ONE_SIDED[1:]))
_OFFSETS = _STEP * np.arange(1 - _ONE_SIDED.size, _ONE_SIDED.size)
#: The steps in which the error's slope is integrated.
_N_STEPS = 48


def without_round_off(mode: Callable[[Real], Complex], binary: Binary, f: Real) -> Complex:
    """Return the (3,2) mode at ascending `f` (Hz), from one call of LAL's `mode`."""
    (eta, mass, spin, f_ring, f_damp), time_scale = Remnant.of(binary), binary.time_scale
    f_end = f_ring - f_damp / 2
    f_join = f_end * (1.2 - binary.spin_1z / 4 if eta < 0.01 and binary.spin_1z < 0 else 1.0)
    strain_f = mode(_with_probes(f, f_join, time_scale))
    f_inspiral = lalsimulation.SimIMRPhenomXfMECO(eta, binary.spin_1z, binary.spin_2z)
    _correct(strain_f, f, time_scale, eta, f_inspiral, f_end, f_join, mass, spin, _ringdowns())
    return strain_f[: f.size]


@cache
def _ringdowns() -> Complex:
    """Return the (3,2) mode's complex ringdown frequency for a unit mass, at even steps in sqrt(1 - spin)."""
    omega, table = lal.CreateCOMPLEX16Vector(1), []
    for spin in 1 - 2 * np.linspace(0, 1, 33) ** 2:
        lalsimulation.SimIMREOBGenerateQNMFreqV5fromFinal(omega, 1.0, np.clip(spin, -0.999, 0.999), 3, 2, 1)
        table.append(omega.data[0] * lal.MTSUN_SI / (2 * np.pi))
    return np.array(table)


@kernel
def _with_probes(f: Real, f_join: float, time_scale: float) -> Real:
    """Append the frequencies about the join. LAL takes any order, but gives zero above the last entry."""
    asked = np.empty(f.size + _OFFSETS.size + 1)
    for i in range(f.size):
        asked[i] = f[i]
    for i in range(_OFFSETS.size):
        asked[f.size + i] = (f_join + _OFFSETS[i]) / time_scale
    asked[-1] = 1.001 * max(f[-1], asked[-2])
    return asked


@helper
def _slope(f: float, knot_k: Real, pole: complex, residue: complex) -> float:
    """Return the error in the phase's slope, up to a factor.

    It is a Lorentzian less the quartic in 1/f that meets it at five knots: the error of interpolating a simple pole.
    """
    product = 1.0
    for knot in knot_k:
        product *= 1 / f - knot
    return (residue * product / (1 / f - pole)).imag


@kernel
def _correct(
    strain_f: Complex,
    f: Real,
    time_scale: float,
    eta: float,
    f_inspiral: float,
    f_end: float,
    f_join: float,
    mass: float,
    spin: float,
    ringdowns: Complex,
) -> None:
    """Turn the first entries of `strain_f`, at `f` (Hz), by what the probes after them show."""
    jump, middle = 0.0, strain_f[f.size + _OFFSETS.size // 2].conjugate()
    for i in range(_OFFSETS.size):
        jump += _JUMP_FROM_PHASES[i] * angle_of(strain_f[f.size + i] * middle)

    place = np.sqrt(max(1 - spin, 0.0) / 2) * (ringdowns.size - 1)
    row = min(int(place), ringdowns.size - 2)
    pole = mass / (ringdowns[row] + (place - row) * (ringdowns[row + 1] - ringdowns[row]))
    first, knot_k, residue = f_inspiral * (1 + 0.001 * (0.25 / eta - 1)), np.empty(5), pole * pole
    for k, share in enumerate((0.0, 0.5 - np.sqrt(3) / 4, 0.25, 0.5, 1.0)):
        knot_k[k] = 1 / (first + share * (f_end - first))
        residue /= pole - knot_k[k]
    curvature = (_slope(f_join + 1e-6, knot_k, pole, residue) - _slope(f_join - 1e-6, knot_k, pole, residue)) / 2e-6
    scale, at_join = -jump / (2 * np.pi * curvature), _slope(f_join, knot_k, pole, residue)

    # The inspiral goes on with the slope at its end, and is aligned with the (2,2) mode at one frequency.
    step, turns_k = (f_join - f_inspiral) / _N_STEPS, np.empty(_N_STEPS + 2)
    early_slope = scale * (_slope(f_inspiral, knot_k, pole, residue) - at_join)
    turns_k[0] = early_slope * f_inspiral * (0.4 if eta > 0.05 else 0.0)
    for k in range(_N_STEPS):
        slope = _slope(f_inspiral + (k + 0.5) * step, knot_k, pole, residue) - at_join
        turns_k[k + 1] = turns_k[k] + scale * slope * step
    turns_k[-1] = turns_k[-2]
    turns_f = np.empty(f.size)
    for i in range(f.size):
        offset = f[i] * time_scale - f_inspiral
        place = min(max(offset / step, 0.0), _N_STEPS)
        k = int(place)
        turns_f[i] = turns_k[k] + (place - k) * (turns_k[k + 1] - turns_k[k]) + early_slope * min(offset, 0.0)
    for i in range(f.size):
        strain_f[i] *= phasor(turns_f[i])
