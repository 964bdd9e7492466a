"""The conventions that all models share: time and phase count from the peak of f^2 |h22|, and signs are PN theory's."""

import numpy as np

from mpirift.errors import WaveformError
from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.fastmath import angle_of, phasor
from mpirift.numerics.jit import helper, kernel
from mpirift.parameters.binary import Binary
from mpirift.waveforms.harmonics import Mode, distinct_modes
from mpirift.waveforms.interface import Model

#: The frequencies, times the total mass, at which the (2,2) mode is probed for its peak.
PROBE = np.linspace(0.04, 0.16, 121)
#: The same and one more, so near to the last that the two give a rough time of merger.
TIMED_PROBE = np.append(PROBE, PROBE[-1] + 1e-6)
#: The index in `PROBE` from which the phase is unwrapped. There it must lie between -pi and pi.
ANCHOR = 40

# A polynomial is fitted through this many probes about the highest. The Phenom amplitudes have a kink just below it.
_BELOW, _ABOVE = 1, 4
_POLYNOMIAL_FROM_VALUES = np.linalg.inv(np.vander(np.arange(-_BELOW, _ABOVE + 1.0), increasing=True))
# The ringdown's hill has at least this share of the greatest height, and ends where the height falls by this factor.
_LEAST_HEIGHT, _DIP = 0.3, 0.95


@kernel
def _highest_probe(probe_f: Complex) -> int:
    """Return the top of the last hill of f^2 |h22|. At extreme mass ratios the late inspiral makes a higher one."""
    square_f, greatest = np.empty(PROBE.size), 0.0
    for i in range(PROBE.size):
        square_f[i] = PROBE[i] ** 4 * (probe_f[i].real ** 2 + probe_f[i].imag ** 2)
        greatest = max(greatest, square_f[i])
    top = PROBE.size - 1
    for i in range(PROBE.size - 2, -1, -1):
        if square_f[i] > square_f[top]:
            top = i
        elif square_f[i] < _DIP**2 * square_f[top] and square_f[top] > _LEAST_HEIGHT**2 * greatest:
            break
    return top


@helper
def _step(probe_f: Complex, i: int, expected: float) -> float:
    """Return the change of phase from probe i to the next, with the number of turns that is nearest to `expected`."""
    step = angle_of(probe_f[i + 1] * probe_f[i].conjugate())
    return step + 2 * np.pi * np.floor((expected - step) / (2 * np.pi) + 0.5)


@kernel
def find_origin(probe_f: Complex, time_scale: float) -> tuple[float, float]:
    """Return the time (s) and stationary phase at the peak, from the (2,2) mode at `PROBE / time_scale`.

    The peak must lie within 400 M of time zero or, if the mode is given at `TIMED_PROBE`, of the time at its end.
    """
    top = min(max(_highest_probe(probe_f), _BELOW), PROBE.size - _ABOVE - 1)
    n_terms, first, at_peak = _BELOW + _ABOVE + 1, top - _BELOW, 0.0
    if probe_f.size > PROBE.size:
        at_peak = _step(probe_f, PROBE.size - 1, 0.0) * (PROBE[1] - PROBE[0]) / (TIMED_PROBE[-1] - PROBE[-1])
    at_peak = change = _step(probe_f, first, at_peak)
    phase = angle_of(probe_f[ANCHOR])
    for i in range(first - 1, ANCHOR - 1, -1):
        change = _step(probe_f, i, change)
        phase += change
    for i in range(first, ANCHOR):
        change = _step(probe_f, i, change)
        phase -= change
    ln_amplitude, angle = np.zeros(n_terms), np.zeros(n_terms)
    for j in range(n_terms):
        i = first + j
        phase += _step(probe_f, i - 1, at_peak) if j else 0.0
        value = np.log(PROBE[i] ** 2 * abs(probe_f[i]))
        for power in range(n_terms):
            ln_amplitude[power] += _POLYNOMIAL_FROM_VALUES[power, j] * value
            angle[power] += _POLYNOMIAL_FROM_VALUES[power, j] * phase
    u = 0.0  # the peak's offset from the highest probe, in probes, by Newton's method
    for _ in range(5):
        slope, curvature = 0.0, 0.0
        for power in range(n_terms - 1, 0, -1):
            slope, curvature = slope * u + power * ln_amplitude[power], curvature * u + slope
        if curvature < 0:
            u = min(max(u - slope / curvature, -1.0), 1.0)
    phase, slope = 0.0, 0.0
    for power in range(n_terms - 1, -1, -1):
        phase, slope = phase * u + angle[power], slope * u + phase
    step = PROBE[1] - PROBE[0]
    # t = -(d arg h / df) / 2 pi, and the stationary phase is arg h + 2 pi f t.
    return -slope / (2 * np.pi * step) * time_scale, phase - slope * (PROBE[top] / step + u)


def checked_origin(probe_f: Complex) -> tuple[float, float]:
    """Return `find_origin` in units of the total mass, for a model that may have no peak to find."""
    if not _BELOW <= _highest_probe(probe_f) < PROBE.size - _ABOVE:
        raise WaveformError(
            f"the waveform has no merger: f^2 |h22| must peak between {PROBE[_BELOW]:.3f} and "
            f"{PROBE[-_ABOVE - 1]:.3f} over the total mass"
        )
    time, phase = find_origin(probe_f, 1.0)
    if not np.isfinite(time + phase):
        raise WaveformError("the waveform has no merger: it breaks off at its peak")
    return time, phase


@kernel
def move_origin(raw_f: Complex, f: Real, f_max: float, time: float, factor: complex, out_f: Complex) -> bool:
    """Write `factor` times a spectrum, with `time` as its new zero and cut at `f_max`. Return whether it is finite."""
    total = 0.0
    for i in range(out_f.size):
        value = raw_f[i] * factor * phasor(f[i] * time)
        out_f[i] = complex(value.real if f[i] < f_max else 0.0, value.imag if f[i] < f_max else 0.0)
        total += out_f[i].real + out_f[i].imag
    return np.isfinite(total)


# These fix the sign of the odd modes, since one of them is strong wherever any odd mode is.
_STRONG_ODD_MODES = ((2, 1), (3, 3))


def generated_modes(model: Model) -> tuple[Mode, ...]:
    """Return the model's chosen modes, followed by any others that are needed to tell their signs."""
    if all(m % 2 == 0 for _, m in model.modes):
        return distinct_modes(model.modes)
    return (*distinct_modes(model.modes), *(mode for mode in model.unused_modes if mode in _STRONG_ODD_MODES))


def inspiral_amplitudes(modes: tuple[Mode, ...], binary: Binary, velocity: float) -> Complex:
    """Return each h_{l,-m} over |h22| at zero orbital phase; zero for modes too weak to tell a sign by.

    These are the leading terms of Blanchet, Living Rev. Relativ. 17, 2, and the (2,1) mode's first spin term.
    """
    total = binary.mass_1 + binary.mass_2
    delta = (binary.mass_1 - binary.mass_2) / total
    eta = binary.mass_1 * binary.mass_2 / total**2
    spin = (binary.mass_1 * binary.spin_1z - binary.mass_2 * binary.spin_2z) / total
    known = {
        (2, 1): -1j * velocity * (delta / 3 - velocity * spin / 2),
        (3, 3): -0.75j * np.sqrt(15 / 14) * velocity * delta,
        (4, 3): 9j / (4 * np.sqrt(70)) * velocity**3 * delta * (1 - 2 * eta),
        (4, 4): -8 / 9 * np.sqrt(5 / 7) * velocity**2 * (1 - 3 * eta),
        (5, 5): 625j / (96 * np.sqrt(66)) * velocity**3 * delta * (1 - 2 * eta),
    }
    return np.array([known.get(mode, 0) for mode in modes], complex)


def quarter_turns(modes: tuple[Mode, ...], overlap_m: Complex) -> tuple[int, Complex]:
    """Return the k and the factors i^(k (m - 2)) that best match modes h to modes g, given `overlap_m` = h conj(g).

    Conventions that agree on the (2,2) mode can differ by k quarter turns of the orbit, with a sign of (-1)^k.
    """
    factor_km = 1j ** (np.outer(range(4), [m - 2 for _, m in modes]) % 4)
    best = int(np.argmax((factor_km @ overlap_m).real))
    return best, factor_km[best]


def sign_factors(modes: tuple[Mode, ...], overlap_m: Complex) -> Complex:
    """Return only the factors."""
    return quarter_turns(modes, overlap_m)[1]
