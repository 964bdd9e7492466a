"""The leading-order chirp, and the phase and t(f) of a (2,2) spectrum, in units of the total mass."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mpirift.constants import SOLAR_MASS
from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.binary import Binary, frequency_before_merger, time_to_merger
from mpirift.waveforms.harmonics import Mode, half_orders

#: The spacing in ln f of the frequencies on which a phase is unwrapped.
LN_STEP = 1 / 512


@dataclass(frozen=True)
class Chirp:
    """A circular inspiral at leading order: `tau` is the time to merger, and `f` the (2,2) frequency."""

    eta: float
    chi_eff: float

    @classmethod
    def of(cls, binary: Binary) -> Chirp:
        total = binary.mass_1 + binary.mass_2
        return cls(
            binary.mass_1 * binary.mass_2 / total**2,
            (binary.mass_1 * binary.spin_1z + binary.mass_2 * binary.spin_2z) / total,
        )

    @property
    def _chirp_mass(self) -> float:
        """In solar masses, for a total mass of one second."""
        return self.eta**0.6 / SOLAR_MASS

    def time_to_merger[Number: (float, Real)](self, f: Number) -> Number:
        """Return tau(f), which is proportional to f^(-8/3)."""
        return time_to_merger(self._chirp_mass, 1.0) * f ** (-8 / 3)

    def frequency(self, tau: float) -> float:
        """Return f(tau)."""
        return frequency_before_merger(self._chirp_mass, tau)

    def phase(self, f: Real) -> Real:
        """Return the phase of the spectrum, -(3 / 128 eta) (pi f)^(-5/3)."""
        return -6 / 5 * np.pi * f * self.time_to_merger(f)

    def coherence_time(self, tau: float, m: int = 2) -> float:
        """Return a bound on 1 / sqrt(2 pi df/dt), the width of mode m's stationary point; df/dt = 3 f / (8 tau)."""
        return float(np.sqrt(8 * tau / (3 * np.pi * m * self.frequency(tau)))) * self._frequency_margin(tau)

    def longest_time_to_merger(self, f: float) -> float:
        """Return an upper bound on tau(f), for any spins and with the post-Newtonian terms."""
        return self.time_to_merger(f) * (1 + 4 * (np.pi * f) ** (2 / 3)) + 300

    def start_frequency(self, duration: float) -> float:
        """Return a frequency from which the binary will, as a rule, last `duration` or a little longer."""
        return self.frequency(duration) / self._frequency_margin(duration)

    def _frequency_margin(self, tau: float) -> float:
        """Bound the leading-order f(tau) over the true one, which the 1.5PN tail and spin-orbit terms lower."""
        return 1 + (6 + 13 * max(0.3 - self.chi_eff, 0)) * np.pi * self.frequency(tau)


def excess_phase(chirp: Chirp, f: Real, strain_f: Complex) -> Real:
    """Return a (2,2) spectrum's continuous phase, less the chirp's, at frequencies evenly spaced in ln f.

    It may turn many times between neighbours: its steps are unwrapped, from the top down. Only the last step must
    be below pi. At the last frequency the whole phase has its principal value.
    """
    dechirped_f = strain_f * np.exp(-1j * chirp.phase(f))
    steps = np.unwrap(np.angle(dechirped_f[:-1] * dechirped_f[1:].conj())[::-1])
    # Summing the steps gives the number of turns; the fraction of a turn is taken afresh, free of round-off.
    rough_f = np.angle(strain_f[-1]) - chirp.phase(f[-1:]) + np.concatenate((np.cumsum(steps)[::-1], [0]))
    return rough_f + np.angle(dechirped_f * np.exp(-1j * rough_f))


@dataclass(frozen=True)
class Timing:
    """When a signal passes each frequency. Mode m passes f when the (2,2) passes 2 f / m."""

    f: Real
    #: t f^(8/3), which is constant at leading order.
    scaled_time_f: Real

    @classmethod
    def of(cls, chirp: Chirp, spectrum: Callable[[Real], Complex], f_low: float) -> Timing:
        """Take t(f) = -(d arg h / df) / 2 pi from `f_low` to the (2,2) `spectrum`'s peak. Beyond it, t = 0."""
        f = np.exp(np.arange(np.log(min(f_low, 0.02)), np.log(0.15), LN_STEP))
        strain_f = spectrum(f)
        end = int(np.argmax(f * f * abs(strain_f) * (f > 0.035))) + 1
        f = f[:end]
        excess_f = np.gradient(excess_phase(chirp, f, strain_f[:end]), LN_STEP, edge_order=2) / (2 * np.pi * f)
        scaled_time_f = -(chirp.time_to_merger(f) + excess_f) * f ** (8 / 3)
        scaled_time_f[-1] = 0
        return cls(f, scaled_time_f)

    def times(self, modes: tuple[Mode, ...], f: Real) -> Real:
        """Return the times, shape (mode, frequency)."""
        chirp_f = f ** (-8 / 3)
        return np.array(
            [np.interp(f / half, self.f, self.scaled_time_f) * half ** (8 / 3) * chirp_f for half in half_orders(modes)]
        )
