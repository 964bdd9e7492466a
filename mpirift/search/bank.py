"""A bank of short (2,2) templates, placed stochastically until nearly every source in the range has a good match.

A template holds only the band with most of its SNR, and at most the last hours. That is enough to raise a trigger,
and the fit that follows does the rest.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mpirift.constants import SOLAR_MASS
from mpirift.data.observation import Observation
from mpirift.likelihood.matched_filter import overhead_transfer
from mpirift.numerics.arrays import Range, Real
from mpirift.parameters.binary import Binary, component_masses, frequency_before_merger, frequency_of_cycles
from mpirift.runtime.pool import Pool
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model

#: No template lasts much longer (s), has many more cycles, or goes above this frequency (Hz).
LONGEST, _MOST_CYCLES, F_TOP = 4e4, 60, 0.04
#: The share of SNR^2 that is left out below and above a template's band.
_LOW_SHARE, _HIGH_SHARE = 0.12, 0.03
_MIN_MATCH = 0.88
#: A mass band is full when this many trial binaries in a row have found a match.
_PATIENCE = 30
_N_KNOTS, _N_NEIGHBOURS = 192, 24
MODEL = "IMRPhenomD"


@dataclass(frozen=True)
class BankRanges:
    """The binaries that are sought. Both ranges of mass apply."""

    chirp_mass: Range
    total_mass: Range
    mass_ratio: Range
    spin_1z: Range
    spin_2z: Range

    @property
    def chirp_masses(self) -> Range:
        """The chirp masses that both ranges allow. Its ends are reversed if there are none."""
        least, most = (1 / sum(component_masses(1.0, ratio)) for ratio in self.mass_ratio)
        return max(self.chirp_mass[0], self.total_mass[0] * least), min(self.chirp_mass[1], self.total_mass[1] * most)

    def draw(self, chirp_mass: Range, rng: np.random.Generator) -> Binary | None:
        """Return a binary in a part of the range of chirp mass, or None if its total mass is out of range."""
        masses = component_masses(*np.exp(rng.uniform(*np.log([chirp_mass, self.mass_ratio]).T)).tolist())
        if not self.total_mass[0] * (1 - 1e-9) <= sum(masses) <= self.total_mass[1] * (1 + 1e-9):
            return None
        # Equal spins span the range of the effective spin, which is all that a short template feels.
        fraction = rng.uniform()
        spin_1z, spin_2z = (low + fraction * (high - low) for low, high in (self.spin_1z, self.spin_2z))
        return Binary(masses[0], min(masses), spin_1z, spin_2z)


class BankTemplate(NamedTuple):
    """A binary's amplitude, at most 1, and its phase, at knots across its band."""

    binary: Binary
    f_k: Real
    amplitude_k: Real
    phase_k: Real

    def strain(self, f: Real) -> np.ndarray:
        """Return the spectrum in single precision, at frequencies in the band."""
        phase_f, strain_f = np.interp(f, self.f_k, self.phase_k).astype(np.float32), np.empty(f.size, np.complex64)
        strain_f.real, strain_f.imag = np.cos(phase_f), np.sin(phase_f)
        return strain_f * np.interp(f, self.f_k, self.amplitude_k).astype(np.float32)


class Sensitivity(NamedTuple):
    """SNR^2 per unit of ln f, for a spectrum of unit size."""

    f: Real
    weight_f: Real

    @classmethod
    def of(cls, observation: Observation) -> Sensitivity:
        """Tabulate it over the band that is searched."""
        f = np.geomspace(observation.f_min, min(observation.f_max, F_TOP), 400)
        response_f = abs(overhead_transfer(observation.instrument, f, observation.start_time)[0]) ** 2
        return cls(f, f * response_f / observation.psd(f)[0])


def _lowest_frequency(chirp_mass: float) -> float:
    return max(frequency_of_cycles(chirp_mass, _MOST_CYCLES), frequency_before_merger(chirp_mass, LONGEST))


class _Trial(NamedTuple):
    binary: Binary
    amplitude_k: Real
    phase_k: Real
    #: The whitened amplitude, of unit norm.
    unit_k: Real
    #: The time from the first knot to the merger, by which similar templates are found.
    duration: float


def matches(f_k: Real, unit_k: Real, phase_k: Real, unit_nk: Real, phase_nk: Real) -> Real:
    """Return a lower bound on one waveform's match with each of some others, at the best time and phase."""
    weight_nk, difference_nk = unit_k * unit_nk, phase_k - phase_nk
    offset_nk = f_k - (weight_nk @ f_k / (weight_nk.sum(axis=1) + 1e-30))[:, None]
    slope_n = (weight_nk * offset_nk * difference_nk).sum(axis=1) / ((weight_nk * offset_nk**2).sum(axis=1) + 1e-30)
    return abs((weight_nk * np.exp(1j * (difference_nk - slope_n[:, None] * offset_nk))).sum(axis=1))


def _fill(context: tuple[BankRanges, Sensitivity], chirp_mass: Range) -> list[BankTemplate]:
    """Return the templates for a narrow range of chirp mass, which all begin at one frequency."""
    (ranges, sensitivity), model, rng = context, load_model(MODEL), np.random.default_rng(0)
    centre = float(np.sqrt(np.prod(chirp_mass)))
    reach = Reach(sensitivity.f[0], np.inf)
    # The most unequal binary merges at the lowest frequency.
    typical = model.generate(Binary(*component_masses(centre, ranges.mass_ratio[0] ** 0.5), 0.0, 0.0), reach)
    power_f = np.cumsum(abs(typical.spectra(sensitivity.f)[0]) ** 2 * sensitivity.weight_f)
    f_low = max(float(np.interp(_LOW_SHARE * power_f[-1], power_f, sensitivity.f)), _lowest_frequency(centre))
    f_high = min(sensitivity.f[-1], 0.2 / (SOLAR_MASS * sum(component_masses(chirp_mass[0], ranges.mass_ratio[1]))))
    if not (power_f[-1] > 0 and f_high > 1.25 * f_low):
        return []
    f_k = np.geomspace(f_low, f_high, _N_KNOTS)
    root_weight_k = np.sqrt(np.interp(f_k, *sensitivity))

    kept: list[_Trial] = []
    n_matched = 0.0
    while n_matched < _PATIENCE:
        binary = ranges.draw(chirp_mass, rng)
        waveform = None if binary is None else model.generate(binary, reach)
        if binary is None or waveform is None or waveform.f_max < 1.25 * f_low:
            n_matched += 0.05
            continue
        amplitude_k, time_k = abs(waveform.spectra(f_k)[0]), waveform.times(f_k)[0]
        phase_k = -np.pi * np.append(0.0, np.cumsum((time_k[1:] + time_k[:-1]) * np.diff(f_k)))
        unit_k = amplitude_k * root_weight_k / np.linalg.norm(amplitude_k * root_weight_k)
        nearest = [kept[i] for i in np.argsort([abs(other.duration + time_k[0]) for other in kept])[:_N_NEIGHBOURS]]
        unit_nk, phase_nk = (
            np.array([other.unit_k for other in nearest]),
            np.array([other.phase_k for other in nearest]),
        )
        if nearest and matches(f_k, unit_k, phase_k, unit_nk, phase_nk).max() >= _MIN_MATCH:
            n_matched += 1
        else:
            kept.append(_Trial(binary, amplitude_k / amplitude_k.max(), phase_k, unit_k, -time_k[0]))
            n_matched = 0
    return [_trimmed(trial, f_k) for trial in kept]


def _trimmed(trial: _Trial, f_k: Real) -> BankTemplate:
    band = slice(int(np.searchsorted(np.cumsum(trial.unit_k**2), 1 - _HIGH_SHARE)) + 3)
    return BankTemplate(trial.binary, f_k[band], trial.amplitude_k[band], trial.phase_k[band])


def build_bank(ranges: BankRanges, observation: Observation, pool: Pool) -> list[BankTemplate]:
    """Return the templates, light ones first. Masses that merge outside the band get none."""
    low, high = ranges.chirp_masses
    if low > high:
        return []
    edges = np.geomspace(low, high, 2 + int(np.log(high / low) / np.log(1.7))).tolist()
    bands = pool.gather(_fill, (ranges, Sensitivity.of(observation)), list(pairwise(edges)))
    return [template for band in bands for template in band]
