"""The leading-order chirp, and the phase and t(f) of a (2,2) spectrum, in units of the total mass."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.binary import Binary, Number
from mpirift.waveforms.harmonics import Mode

#: The spacing in ln f of the frequencies on which a phase is followed.
LN_STEP = 1 / 512


@dataclass(frozen=True)
class Chirp:
    """A circular inspiral at leading order. `lead` is a time before the merger, and `f` the (2,2) frequency."""

    eta: float
    chi_eff: float

    @classmethod
    def of(cls, binary: Binary) -> "Chirp":
        total = binary.mass_1 + binary.mass_2
        return cls(
            binary.mass_1 * binary.mass_2 / total**2,
            (binary.mass_1 * binary.spin_1z + binary.mass_2 * binary.spin_2z) / total,
        )

    def lead(self, f: Number) -> Number:
        """Return how long before the merger a frequency is passed."""
        return 5 / (256 * self.eta) * (np.pi * f) ** (-8 / 3)

    def frequency(self, lead: float) -> float:
        """Invert `lead`."""
        return (self.lead(1.0) / lead) ** (3 / 8)

    def phase(self, f: Real) -> Real:
        """Return the phase of the spectrum."""
        return -6 / 5 * np.pi * f * self.lead(f)

    def coherence_time(self, lead: float, m: int = 2) -> float:
        """Return the time over which mode m adds up in phase at one frequency."""
        return float(np.sqrt(8 * lead / (3 * np.pi * m * self.frequency(lead)))) * self._lag(lead)

    def lead_at_most(self, f: float) -> float:
        """Return a time before the merger at which a binary of any spins has not yet reached `f`."""
        return self.lead(f) * (1 + 4 * (np.pi * f) ** (2 / 3)) + 300

    def start_frequency(self, lead: float) -> float:
        """Return a frequency from which the binary will, as a rule, last `lead` or a little longer."""
        return self.frequency(lead) / self._lag(lead)

    def _lag(self, lead: float) -> float:
        """Bound the factor by which the true frequency falls short, as the tail and the spins hasten the merger."""
        return 1 + (6 + 13 * max(0.3 - self.chi_eff, 0)) * np.pi * self.frequency(lead)


def excess_phase(chirp: Chirp, f: Real, strain_f: Complex) -> Real:
    """Return a (2,2) spectrum's continuous phase, less the chirp's, at frequencies evenly spaced in ln f.

    The phase may turn many times between neighbours, except at the last, where it has its principal value.
    """
    flat_f = strain_f * np.exp(-1j * chirp.phase(f))
    steps = np.unwrap(np.angle(flat_f[:-1] * flat_f[1:].conj())[::-1])
    # Summing the steps gives the number of turns; the fraction of a turn is taken afresh, free of round-off.
    rough_f = np.angle(strain_f[-1]) - chirp.phase(f[-1:]) + np.concatenate((np.cumsum(steps)[::-1], [0]))
    return rough_f + np.angle(flat_f * np.exp(-1j * rough_f))


@dataclass(frozen=True)
class Timing:
    """When a signal passes each frequency. Mode m passes f when the (2,2) passes 2 f / m."""

    f: Real
    #: t f^(8/3), which is constant at leading order.
    flat_time_f: Real

    @classmethod
    def of(cls, chirp: Chirp, spectrum: Callable[[Real], Complex], f_low: float) -> "Timing":
        """Follow the (2,2) `spectrum` from `f_low` to its peak, at time zero, where the ringdown stays."""
        f = np.exp(np.arange(np.log(min(f_low, 0.02)), np.log(0.15), LN_STEP))
        strain_f = spectrum(f)
        end = int(np.argmax(f * f * abs(strain_f) * (f > 0.035))) + 1
        f = f[:end]
        excess_f = np.gradient(excess_phase(chirp, f, strain_f[:end]), LN_STEP, edge_order=2) / (2 * np.pi * f)
        flat_time_f = -(chirp.lead(f) + excess_f) * f ** (8 / 3)
        flat_time_f[-1] = 0
        return cls(f, flat_time_f)

    def times(self, modes: tuple[Mode, ...], f: Real) -> Real:
        """Return the times, shape (mode, frequency)."""
        chirp_f = f ** (-8 / 3)
        return np.array(
            [np.interp(2 / m * f, self.f, self.flat_time_f) * (m / 2) ** (8 / 3) * chirp_f for _, m in modes]
        )
