"""Tilted spins: their three forms, and their prior.

All hold at `reference_frequency`, with z along the orbital angular momentum. In LALSimulation's frame x runs along the
line between the bodies. In the *view frame*, which the grid uses, the line of sight lies in the x-z plane. A turn of
the orbit then leaves the spins where they are, and so stays extrinsic, as in cogwheel. The third
form is bilby's, in magnitudes and angles.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpirift.constants import SOLAR_MASS
from mpirift.numerics.arrays import Range, Real
from mpirift.parameters.binary import Binary, frequency_before_merger
from mpirift.parameters.parameter import GROUPS, IN_PLANE_SPINS, VIEW_SPINS, Source

#: The default range of a spin's magnitude. It ends at Thorne's limit.
MAGNITUDES = (0.0, 0.998)
#: The prior's cusp at zero spin is capped here.
_TINY = 1e-6
#: Reference frequencies, times the total mass: the default, near which spins are best measured, and the highest.
_REFERENCE, _MERGED = 0.012, 0.1


def _turned(values: Mapping[str, Any], names: tuple[str, ...], angle: Any) -> list[Any]:
    first, second = (part * np.exp(1j * angle) for part in in_plane_parts(values, names))
    return [first.real, first.imag, second.real, second.imag]


def lal_spins(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `IN_PLANE_SPINS`, from the `VIEW_SPINS`. LAL's observer lies at the azimuth pi/2 - `reference_phase`."""
    return dict(zip(IN_PLANE_SPINS, _turned(values, VIEW_SPINS, np.pi / 2 - values["reference_phase"]), strict=True))


def view_spins(values: Mapping[str, Any]) -> dict[str, Any]:
    """Invert `lal_spins`."""
    return dict(zip(VIEW_SPINS, _turned(values, IN_PLANE_SPINS, values["reference_phase"] - np.pi / 2), strict=True))


def in_plane_parts(values: Mapping[str, Any], names: tuple[str, ...] = VIEW_SPINS) -> tuple[Any, Any]:
    """Return x + i y of each spin."""
    return values[names[0]] + 1j * values[names[1]], values[names[2]] + 1j * values[names[3]]


def chi_p(values: Mapping[str, Any], mass_ratio: Any) -> Any:
    """Return the effective precession spin (Schmidt et al., arXiv:1408.1810), from the spins in the view frame."""
    first, second = in_plane_parts(values)
    return np.maximum(abs(first), mass_ratio * (4 * mass_ratio + 3) / (4 + 3 * mass_ratio) * abs(second))


def direction_of_j(values: Mapping[str, Any], names: tuple[str, ...] = VIEW_SPINS) -> Real:
    """Return the total angular momentum's unit vector, in the frame of the in-plane spins that have these `names`."""
    mass_1, mass_2, (first, second) = values["mass_1"], values["mass_2"], in_plane_parts(values, names)
    total = mass_1 + mass_2
    eta, velocity = mass_1 * mass_2 / total**2, np.cbrt(np.pi * total * SOLAR_MASS * values["reference_frequency"])
    # As in LAL's conversion, the orbit's angular momentum has its first post-Newtonian term.
    along = eta / velocity * (1 + velocity**2 * (1.5 + eta / 6))
    along = along + (mass_1**2 * values["spin_1z"] + mass_2**2 * values["spin_2z"]) / total**2
    across = (mass_1**2 * first + mass_2**2 * second) / total**2
    return np.array([across.real, across.imag, along]) / np.hypot(abs(across), along)


def spin_angles(columns: Mapping[str, Real]) -> dict[str, Real]:
    """Return bilby's spin parameters, and `chi_p`, from the masses, `iota` and the spins in the view frame."""
    (first, second), iota, total_x = in_plane_parts(columns), columns["iota"], direction_of_j(columns)
    sight_x = np.array([np.sin(iota), 0 * iota, np.cos(iota)])
    cosine = (total_x * sight_x).sum(axis=0)
    # The azimuth of L about J, counted from the direction that lies a quarter turn before the line of sight.
    phi_jl = np.arctan2(sight_x[2] - cosine * total_x[2], np.cross(sight_x, total_x, axis=0)[2])
    return {
        "a_1": np.hypot(abs(first), columns["spin_1z"]),
        "a_2": np.hypot(abs(second), columns["spin_2z"]),
        "tilt_1": np.arctan2(abs(first), columns["spin_1z"]),
        "tilt_2": np.arctan2(abs(second), columns["spin_2z"]),
        "phi_12": np.angle(second * first.conj()) % math.tau,
        "phi_jl": phi_jl % math.tau,
        "theta_jn": np.arccos(np.clip(cosine, -1, 1)),
        "chi_p": chi_p(columns, columns["mass_2"] / columns["mass_1"]),
    }


def spin_components(values: Source, azimuth: float = 0.0) -> dict[str, float]:
    """Return the six components from the magnitudes, the tilts, `phi_12` and the `azimuth` of the first spin."""
    components: dict[str, float] = {}
    for n, angle in ((1, azimuth), (2, azimuth + values["phi_12"])):
        magnitude, tilt = values[f"a_{n}"], values[f"tilt_{n}"]
        direction_x = math.sin(tilt) * math.cos(angle), math.sin(tilt) * math.sin(angle), math.cos(tilt)
        components |= {f"spin_{n}{axis}": magnitude * part for axis, part in zip("xyz", direction_x, strict=True)}
    return components


def from_spin_angles(values: Source) -> dict[str, float]:
    """Invert `spin_angles`: return `iota`, the aligned spins and those of the view frame."""
    spins = spin_components(values)
    total_x = direction_of_j({**values, **spins}, IN_PLANE_SPINS)
    across = complex(*total_x[:2])
    # At right angles to J, and towards L.
    towards_x = np.array([*(-total_x[2] * f(np.angle(across)) for f in (np.cos, np.sin)), abs(across)])
    around_x = math.sin(values["phi_jl"]) * towards_x + math.cos(values["phi_jl"]) * np.cross(total_x, towards_x)
    x, y, z = (math.cos(values["theta_jn"]) * total_x + math.sin(values["theta_jn"]) * around_x).tolist()
    in_view = map(float, _turned(spins, IN_PLANE_SPINS, -math.atan2(y, x)))
    aligned = {name: spins[name] for name in GROUPS["spins"]}
    return {"iota": math.atan2(math.hypot(x, y), z), **aligned, **dict(zip(VIEW_SPINS, in_view, strict=True))}


def suited_frequency(binary: Binary, time_left: float = 0.0) -> float:
    """Return a round reference frequency that a binary passes more than `time_left` (s) before its merger."""
    last = frequency_before_merger(binary.chirp_mass, max(time_left, 1e-9))
    return float(f"{min(_REFERENCE / binary.time_scale, 0.8 * last):.2g}")


def frequency_objection(binary: Binary, frequency: float) -> str | None:
    """Say why a binary's spins cannot be given at a frequency, if they cannot."""
    if frequency * binary.time_scale <= _MERGED:
        return None
    return (
        f"{frequency:g} Hz is not passed before the merger of {binary.mass_1 + binary.mass_2:.3g} solar masses; "
        f"{suited_frequency(binary):g} Hz would suit them"
    )


@dataclass(frozen=True)
class IsotropicSpin:
    """A spin of any direction, whose magnitude is uniform within a range. Called, it is the density of its z part."""

    magnitudes: Range

    def __call__(self, spin_z: Real) -> Real:
        low, high = self.magnitudes
        return np.log(high / np.clip(abs(spin_z), max(low, _TINY), high * (1 - 1e-12)))

    def ln_in_plane(self, spin_x: Real, spin_y: Real, spin_z: Any) -> Real:
        """Return ln of the density of the part in the orbital plane, given the z part."""
        (low, high), square = self.magnitudes, spin_x**2 + spin_y**2 + spin_z**2
        ln_density = -np.log(2 * np.pi * np.maximum(square, _TINY**2) * self(spin_z))
        return np.where((low**2 <= square) & (square <= high**2 * (1 + 1e-9)), ln_density, -np.inf)

    def draw_in_plane(self, spin_z: float, rng: np.random.Generator) -> tuple[float, float]:
        """Draw from that density, under which ln of the magnitude is uniform."""
        least = max(abs(spin_z), self.magnitudes[0], _TINY)
        magnitude = least * (self.magnitudes[1] / least) ** rng.random()
        length, angle = math.sqrt(max(magnitude**2 - spin_z**2, 0.0)), rng.uniform(0, math.tau)
        return length * math.cos(angle), length * math.sin(angle)
