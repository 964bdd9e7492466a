"""A binary as waveform models see it, combinations of its masses and spins, and its chirp at leading order."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from mpirift.constants import SOLAR_MASS
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import BINARY_PARAMETERS, VIEW_SPINS, Source


@dataclass(frozen=True)
class Binary:
    """All that a waveform model needs: the intrinsic parameters, heavier body first."""

    mass_1: float
    mass_2: float
    spin_1z: float
    spin_2z: float
    extra: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (np.inf > self.mass_1 >= self.mass_2 > 0 and abs(self.spin_1z) <= 1 and abs(self.spin_2z) <= 1):
            raise ValueError(f"need mass_1 >= mass_2 > 0 and spins within [-1, 1], got {self}")

    @classmethod
    def of(cls, source: Source, extra_names: Iterable[str] = ()) -> Binary:
        """Pick the intrinsic parameters out of `source`."""
        mass_1, mass_2, spin_1z, spin_2z = (float(source[name]) for name in BINARY_PARAMETERS)
        return cls(mass_1, mass_2, spin_1z, spin_2z, {name: float(source[name]) for name in extra_names})

    @property
    def values(self) -> dict[str, float]:
        """Every parameter by name, with the chirp mass and the mass ratio."""
        usual = {name: getattr(self, name) for name in BINARY_PARAMETERS}
        return usual | {"chirp_mass": self.chirp_mass, "mass_ratio": self.mass_2 / self.mass_1, **self.extra}

    @property
    def spin_1(self) -> tuple[float, float, float]:
        """The heavier body's spin in the view frame, at the `reference_frequency`."""
        return self._spin(VIEW_SPINS[:2], self.spin_1z)

    @property
    def spin_2(self) -> tuple[float, float, float]:
        """The lighter body's."""
        return self._spin(VIEW_SPINS[2:], self.spin_2z)

    def _spin(self, names: tuple[str, ...], spin_z: float) -> tuple[float, float, float]:
        return self.extra.get(names[0], 0.0), self.extra.get(names[1], 0.0), spin_z

    @property
    def reference_frequency(self) -> float:
        """The (2,2) frequency (Hz) at which a precessing binary has these spins."""
        return self.extra["reference_frequency"]

    @property
    def time_scale(self) -> float:
        """The total mass in seconds."""
        return (self.mass_1 + self.mass_2) * SOLAR_MASS

    @property
    def chirp_mass(self) -> float:
        """The chirp mass in solar masses."""
        return chirp_mass(self.mass_1, self.mass_2)


def chirp_mass[Number: (float, Real)](mass_1: Number, mass_2: Number) -> Number:
    """Return (m1 m2)^(3/5) / (m1 + m2)^(1/5)."""
    return (mass_1 * mass_2) ** 0.6 / (mass_1 + mass_2) ** 0.2


def component_masses[Number: (float, Real)](chirp: Number, mass_ratio: Number) -> tuple[Number, Number]:
    """Return (mass_1, mass_2) for a chirp mass and a mass ratio mass_2 / mass_1."""
    mass_1 = chirp * (1 + mass_ratio) ** 0.2 / mass_ratio**0.6
    return mass_1, mass_1 * mass_ratio


def mass_and_spin_combinations(columns: Mapping[str, Real]) -> dict[str, Real]:
    """Return the combinations that results list beside the masses and spins."""
    mass_1, mass_2, spin_1z, spin_2z = (columns[name] for name in BINARY_PARAMETERS)
    total = mass_1 + mass_2
    return {
        "chirp_mass": chirp_mass(mass_1, mass_2),
        "mass_ratio": mass_2 / mass_1,
        "symmetric_mass_ratio": mass_1 * mass_2 / total**2,
        "chi_eff": (mass_1 * spin_1z + mass_2 * spin_2z) / total,
    }


def time_to_merger[Number: (float, Real)](chirp: float, frequency: Number) -> Number:
    """Return the leading-order time (s) from a (2,2) frequency (Hz) to the merger."""
    return 5 / 256 * (chirp * SOLAR_MASS) ** (-5 / 3) * (np.pi * frequency) ** (-8 / 3)


def frequency_before_merger[Number: (float, Real)](chirp: float, duration: Number) -> Number:
    """Invert `time_to_merger`."""
    return (time_to_merger(chirp, 1.0) / duration) ** (3 / 8)


def spa_time[Number: (float, Real)](duration: Number, frequency: Number) -> Number:
    """Return 1 / sqrt(df/dt) at a frequency that is passed `duration` before the merger.

    This is the time scale of the stationary-phase approximation (SPA): how long the chirp stays near one frequency.
    """
    return (8 * duration / (3 * frequency)) ** 0.5


def frequency_of_cycles(chirp: float, n_cycles: float) -> float:
    """Return the (2,2) frequency (Hz) from which, at leading order, `n_cycles` are left until the merger."""
    return (32 * np.pi ** (8 / 3) * n_cycles) ** -0.6 / (chirp * SOLAR_MASS)
