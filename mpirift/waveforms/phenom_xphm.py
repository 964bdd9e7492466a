"""IMRPhenomXPHM, from LAL's co-precessing modes and its default (MSA) Euler angles.

LAL's own sum over the modes cannot be used, since each mode passes a frequency at its own time.
"""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import lal
import lalsimulation
import numpy as np

from mpirift.constants import SOLAR_MASS
from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.binary import Binary
from mpirift.waveforms.conventions import ANCHOR, PROBE, TIMED_PROBE, find_origin
from mpirift.waveforms.frequency_domain import FrequencyDomainModel, FrequencyDomainWaveform
from mpirift.waveforms.harmonics import Mode
from mpirift.waveforms.interface import Origin, PrecessingWaveform, Reach, Waveform
from mpirift.waveforms.lal_models import MEGAPARSEC, lal_binary, phenom_xas_phase
from mpirift.waveforms.twisting import interpolated, rotations, twist

#: LAL's change of frame fails for a binary that merges below 30 Hz, so it is given one of this total mass.
_STELLAR_MASS = 20.0
#: Places on the way, in ln f, from the reference frequency to `ANCHOR`, along which the (2,2) phase is unwrapped.
_WAY = np.linspace(1.0, 0.0, 24)
#: Above this M f the table of rotations has so many rows for each e-fold. Below, where the orbital plane turns ever
#: faster, they are evenly spaced in 1 / f.
_KNEE, _ROWS = 0.012, 28
#: A spike's shape holds to this share of its size.
_SPIKE_MISFIT = 0.1


@cache
def _settings() -> Any:
    settings = lal.CreateDict()
    lalsimulation.SimInspiralWaveformParamsInsertPhenomXPHMPrecModes(settings, 1)
    return settings


def _arguments(binary: Binary) -> tuple[float, ...]:
    """Return the masses and the six spins. With the view frame's, LAL's bodies start on the plane of sight."""
    return *lal_binary(binary)[:2], *binary.spin_1, *binary.spin_2


def co_precessing_modes(binary: Binary, modes: Sequence[Mode], f: Real, f_ref: float) -> list[Complex]:
    """Return IMRPhenomXHM's modes with the precessing binary's remnant, at its own reference frequency."""
    if f.size == 1:  # LAL complains of a list whose first and last entries are equal
        return [mode[:1] for mode in co_precessing_modes(binary, modes, f * [1, 2], f_ref)]
    arguments = *_arguments(binary), MEGAPARSEC, 0.0, 0.0, binary.reference_frequency, _settings()
    return [
        lalsimulation.SimIMRPhenomXPHMFrequencySequenceOneMode(f, ell, -m, *arguments)[0].data.data for ell, m in modes
    ]


@dataclass(frozen=True)
class PhenomXPHM(FrequencyDomainModel):
    """Its `raw_modes` must be `co_precessing_modes`."""

    def generate(self, binary: Binary, reach: Reach, exact: bool = False) -> Waveform:
        return _TwistedWaveform(self, binary, exact)


class _TwistedWaveform(FrequencyDomainWaveform, PrecessingWaveform):
    def __init__(self, model: PhenomXPHM, binary: Binary, exact: bool) -> None:
        super().__init__(model, binary)
        self._exact = exact

    def _first_native_call(self, f: Real) -> Sequence[Complex]:
        """LAL's phase is zero at the reference frequency, so the odd modes' sign needs all the turns from there on.

        The remnant hardly changes the inspiral, and so the aligned model's phase, which has its turns, leads the way.
        """
        binary, modes, time_scale = self._binary, self._model.modes, self._binary.time_scale
        way_f = (min(binary.reference_frequency * time_scale, PROBE[0]) / PROBE[ANCHOR]) ** _WAY * PROBE[ANCHOR]
        # LAL takes any order, but gives zero above the last entry.
        asked = np.concatenate((f, way_f / time_scale, TIMED_PROBE / time_scale, [max(f[-1], self.f_max)]))
        [strain_f] = self._raw(modes[:1], asked)
        way_f, on_way_f = asked[f.size : f.size + _WAY.size], strain_f[f.size : f.size + _WAY.size]
        aligned_f = phenom_xas_phase(binary, way_f, binary.reference_frequency)
        rest_f = on_way_f * np.exp(-1j * aligned_f)
        at_anchor = aligned_f[-1] + cmath.phase(rest_f[0]) + np.angle(rest_f[1:] * rest_f[:-1].conj()).sum()
        self._time, phase = find_origin(strain_f[f.size + _WAY.size : -1], time_scale)
        self._azimuth = (phase + at_anchor - cmath.phase(on_way_f[-1])) / 2
        self._factors = [cmath.exp(-1j * m * self._azimuth) for _, m in modes]
        return [strain_f, *self._raw(modes[1:], f)]

    @property
    def origin(self) -> Origin:
        if not self._factors:
            self.spectra(np.array([self.f_max / 2]))
        return Origin(self._time, self._azimuth)

    @cached_property
    def _direction_of_j(self) -> tuple[float, float]:
        """The azimuth and the polar angle of the total angular momentum, about which LAL's angles turn."""
        mass_1, mass_2, *spins = _arguments(binary := self._binary)
        scale = _STELLAR_MASS * SOLAR_MASS / binary.time_scale
        polar = lalsimulation.SimIMRPhenomXPCalculateModelParametersFromSourceFrame(
            mass_1 * scale, mass_2 * scale, binary.reference_frequency / scale, 0.0, 0.0, *spins, None
        )[3]
        return float(np.angle(mass_1**2 * complex(*spins[:2]) + mass_2**2 * complex(*spins[3:5]))), polar

    def _rotations(self, f: Real) -> Complex:
        """Return the rotation from the view frame to the co-precessing one, when the (2,2) mode passes `f`."""
        f_ref, (azimuth, polar) = self._binary.reference_frequency, self._direction_of_j
        asked = np.concatenate(([f_ref], f, [4 * self.f_max]))
        angles = lalsimulation.SimIMRPhenomXPMSAAngles(asked, *_arguments(self._binary), 0.0, f_ref, 2, _settings())
        alpha_f, gamma_f, cos_beta_f = (angle.data[:-1] for angle in angles)
        # At the reference frequency the two frames agree.
        others = alpha_f[1:] - alpha_f[0], cos_beta_f[1:], gamma_f[1:] - (gamma_f[0] + azimuth + np.pi)
        return rotations((azimuth, polar, np.pi), *others)

    def _rotations_for(self, f: Real) -> Complex:
        """Return the same. LAL's angles cost more than all else, so many of them come from a table."""
        time_scale = self._binary.time_scale
        position_f = _table_position(f * time_scale)
        first, last = math.floor(position_f.min()) - 1, math.floor(position_f.max()) + 3
        if self._exact or last - first > f.size:
            return without_spikes(self._rotations(f))
        return interpolated(
            self._rotations(_table_frequency(np.arange(first, last, 1.0)) / time_scale), position_f - first
        )

    def sidebands(self, f: Real) -> Complex:
        modes = self._model.modes
        strain_jmf = np.zeros((2 * max(ell for ell, _ in modes) + 2, len(modes), f.size), complex)
        strain_jmf[0], orders = self.spectra(f), sorted({m for _, m in modes})
        try:
            # Mode m passes f when the (2,2) passes 2 f / m.
            spinor_sf = self._rotations_for(np.outer(np.divide(2, orders), np.minimum(f, self.f_max)).ravel())
        except RuntimeError as error:
            raise self._failure(error) from error
        if not np.isfinite(spinor_sf.sum()):
            raise self._failure("the angles of precession are not finite")
        for row, (ell, m) in enumerate(modes):
            first = orders.index(m) * f.size
            twist(ell, m, spinor_sf[:, first : first + f.size].copy(), strain_jmf, row)
        return strain_jmf


def without_spikes(value_sf: Complex) -> Complex:
    """Put each entry that stands alone, off an otherwise smooth curve, half way between its neighbours, in place.

    LAL's angles have such spikes, each far narrower than a Fourier bin, which a bin hits by chance.
    """
    bend_sf = value_sf[:, 1:-1] - (value_sf[:, :-2] + value_sf[:, 2:]) / 2
    # A spike bends the curve at its own place, and half as much the other way on each side.
    size_f, middle_sf = np.linalg.norm(bend_sf[:, 1:-1], axis=0), bend_sf[:, 1:-1] / 2
    misfit_f = np.linalg.norm(abs(bend_sf[:, :-2] + middle_sf) + abs(bend_sf[:, 2:] + middle_sf), axis=0)
    spikes = np.flatnonzero(misfit_f < _SPIKE_MISFIT * size_f)
    value_sf[:, spikes + 2] -= bend_sf[:, spikes + 1]
    return value_sf


def _table_position(f: Real) -> Real:
    """Return places among the table's rows, for frequencies times the total mass."""
    return -_ROWS * (_KNEE / f + np.log(-np.expm1(-_KNEE / f)))


def _table_frequency(position: Real) -> Real:
    """Invert `_table_position`."""
    return _KNEE / np.logaddexp(0.0, position / -_ROWS)
