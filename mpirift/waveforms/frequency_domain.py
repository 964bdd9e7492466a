"""The adapter for models that give their modes at any list of frequencies."""

import cmath
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mpirift.constants import YEAR
from mpirift.errors import WaveformError
from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.binary import Binary, time_to_merger
from mpirift.waveforms.chirp import Chirp, excess_phase
from mpirift.waveforms.conventions import (
    ANCHOR,
    PROBE,
    TIMED_PROBE,
    checked_origin,
    find_origin,
    generated_modes,
    inspiral_amplitudes,
    move_origin,
    sign_factors,
)
from mpirift.waveforms.harmonics import Mode
from mpirift.waveforms.interface import Model, Reach, Waveform
from mpirift.waveforms.tabulated import TabulatedWaveform

#: (binary, modes, frequencies, reference frequency) -> one spectrum per mode, with the model's own origins.
RawModes = Callable[[Binary, Sequence[Mode], Real, float], Sequence[Complex]]

#: Half the step (Hz) of the difference that gives t(f); unambiguous for times up to 80 years.
_HALF_STEP = 1e-10
#: Beyond this time (s), the leading order stands in for it.
_LONGEST = 40 * YEAR
#: Longer lists of frequencies get their times by interpolation between this many.
_MAX_TIMES = 1024
#: The ringdown is over after this many total masses. A later t(f) is noise in the phase of a mode's faint tail.
_LATEST = 100.0

# Two values of M f whose difference in phase gives the merger's time, if that lies within 1e7 M of zero.
_PAIR = np.array([0.05, 0.05 + 5e-8])
# Values of M f along which the phase is unwrapped, from the inspiral, where the modes' signs are known, to the merger.
_PATH = np.geomspace(0.008, PROBE[ANCHOR], 160)


@dataclass(frozen=True)
class FrequencyDomainModel(Model):
    """A model given by `raw_modes`, which is zero above `cutoff` / (total mass). A costly one is tabulated."""

    raw_modes: RawModes
    cutoff: float
    #: Whether `raw_modes` takes frequencies in any order. One call then finds the origin too.
    any_order: bool = False
    #: Whether it merges near time zero and has IMRPhenomXHM's signs and phase reference, so none need be measured.
    native: bool = False

    def generate(self, binary: Binary, reach: Reach, exact: bool = False) -> Waveform:
        waveform = FrequencyDomainWaveform(self, binary)
        return TabulatedWaveform.of(waveform, self.modes, binary, reach, exact) if self.costly else waveform


class FrequencyDomainWaveform:
    """Calls the model afresh for each list of frequencies."""

    def __init__(self, model: FrequencyDomainModel, binary: Binary) -> None:
        self._model, self._binary = model, binary
        self._time: float = 0.0
        self._factors: Sequence[complex] = ()
        self.f_max = model.cutoff / binary.time_scale

    def _failure(self, cause: object) -> WaveformError:
        return WaveformError(f"{self._model.name} failed at {self._binary}: {cause}")

    def _raw(self, modes: Sequence[Mode], f: Real) -> Sequence[Complex]:
        try:
            return self._model.raw_modes(self._binary, modes, f, PROBE[ANCHOR] / self._binary.time_scale)
        except (WaveformError, RuntimeError) as error:
            raise self._failure(error) from error

    def spectra(self, f: Real) -> Complex:
        modes = self._model.modes
        if f.size == 0 or f[0] >= self.f_max:
            return np.zeros((len(modes), f.size), complex)
        if self._factors:
            raw = self._raw(modes, f)
        else:
            raw = self._first_native_call(f) if self._model.native else self._first_call(f)
        strain_mf = np.empty((len(modes), f.size), complex)
        for i in range(len(modes)):
            if not move_origin(raw[i], f, self.f_max, self._time, self._factors[i], strain_mf[i]):
                raise self._failure("the waveform is not finite")
        return strain_mf

    def _first_native_call(self, f: Real) -> Sequence[Complex]:
        """Return the raw modes, and find their origin."""
        modes = self._model.modes
        time_scale = self._binary.time_scale
        if self._model.any_order:
            raw = self._raw(modes, np.concatenate((f, TIMED_PROBE / time_scale)))
            probe_f = raw[0][f.size :]
        else:
            raw, probe_f = self._raw(modes, f), self._raw(modes[:1], TIMED_PROBE / time_scale)[0]
        self._time, phase = find_origin(probe_f, time_scale)
        self._factors = [cmath.exp(-0.5j * m * phase) for _, m in modes]
        return raw

    def _first_call(self, f: Real) -> Sequence[Complex]:
        """Return the raw modes, and find their origin and signs, all from one call."""
        modes = generated_modes(self._model)
        time_scale = self._binary.time_scale
        half_m = np.array([m / 2 for _, m in modes])
        extras = (_PAIR, PROBE, _PATH, half_m * _PATH[0])
        asked, place = np.unique(np.concatenate((f, *(extra / time_scale for extra in extras))), return_inverse=True)
        raw_mf = np.take(self._raw(modes, asked), place, axis=1)
        _, pair, probe, path, inspiral = np.split(raw_mf, np.cumsum([f.size, *map(len, extras[:-1])]), axis=1)
        if not np.all(np.isfinite(raw_mf[:, f.size :])):
            raise self._failure("the waveform is not finite")
        rough_time = -np.angle(pair[0, 1] * pair[0, 0].conj()) / (2 * np.pi * (_PAIR[1] - _PAIR[0]))
        probe_f, path_f, inspiral_m = (
            values * np.exp(2j * np.pi * rough_time * extra)
            for values, extra in zip((probe[0], path[0], inspiral.diagonal()), extras[1:], strict=True)
        )
        try:
            time, phase = checked_origin(probe_f)
        except WaveformError as error:
            raise self._failure(error) from None
        chirp = Chirp.of(self._binary)
        phase_f = excess_phase(chirp, _PATH, path_f) + chirp.phase(_PATH)
        if phase_f[1] < phase_f[0]:
            raise self._failure(
                "the inspiral follows the merger under numpy's sign of the Fourier transform; conjugate the modes"
            )
        # Each mode's spectrum gains pi/4 at its stationary point.
        measured_m = inspiral_m * np.exp(-1j * (half_m * (phase_f[0] - np.pi / 4) + np.pi / 4))
        overlap_m = measured_m * inspiral_amplitudes(modes, self._binary, np.cbrt(np.pi * _PATH[0])).conj()
        self._time = (rough_time + time) * time_scale
        self._factors = (np.exp(-1j * half_m * phase) * sign_factors(modes, overlap_m)).tolist()
        return list(np.ascontiguousarray(raw_mf[:, : f.size]))

    def times(self, f: Real) -> Real:
        if f.size <= _MAX_TIMES:
            return self._differenced_times(f)
        # t f^(8/3) is constant at leading order. Short lists of knots would miss the ringdown.
        knots = np.geomspace(f[0], f[-1], int(np.clip(_MAX_TIMES * np.log(f[-1] / f[0]), 64, 4 * _MAX_TIMES)))
        scaled_time_mk = self._differenced_times(knots) * knots ** (8 / 3)
        chirp_f = f ** (-8 / 3)
        return np.array([np.interp(f, knots, row) * chirp_f for row in scaled_time_mk])

    def _differenced_times(self, f: Real) -> Real:
        # Near the merger times are short, and a wider step keeps round-off in the phase out of them.
        half_step = np.maximum(_HALF_STEP, 1e-4 * f * np.minimum(f * self._binary.time_scale / 0.02, 1) ** (5 / 3))
        below, above = self.spectra(f - half_step), self.spectra(f + half_step)
        # Where a mode is zero, adding 0j turns -0.0 into 0.0, whose angle is 0 and not pi.
        time_mf = -np.angle(above * below.conj() + 0j) / (4 * np.pi * half_step)
        # A longer time has wrapped round, and could pass for the merger's.
        rough_mf = -time_to_merger(self._binary.chirp_mass, 2 * f / np.array([[m] for _, m in self._model.modes]))
        return np.where(rough_mf < -_LONGEST, rough_mf, np.minimum(time_mf, _LATEST * self._binary.time_scale))
