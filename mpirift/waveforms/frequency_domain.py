"""The adapter for models that give their modes at any list of frequencies, and do so cheaply."""

import cmath
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mpirift.arrays import Complex, Real
from mpirift.errors import WaveformError
from mpirift.harmonics import Mode
from mpirift.parameters import Binary
from mpirift.waveforms.interface import Model, Reach
from mpirift.waveforms.origin import ANCHOR, PROBE, find_origin, move_origin

#: (binary, modes, frequencies, reference frequency) -> one spectrum per mode, with the model's own origins.
RawModes = Callable[[Binary, Sequence[Mode], Real, float], Sequence[Complex]]

#: Half the step (Hz) of the difference that gives t(f); unambiguous for times up to 80 years.
_HALF_STEP = 1e-10
#: Longer lists of frequencies get their times by interpolation between this many.
_MAX_TIMES = 1024


@dataclass(frozen=True)
class FrequencyDomainModel(Model):
    """A model given by `raw_modes`, which is zero above `cutoff` / (total mass)."""

    raw_modes: RawModes
    cutoff: float
    #: Whether `raw_modes` takes frequencies in any order. One call then finds the origin too.
    any_order: bool = False

    def generate(self, binary: Binary, reach: Reach, exact: bool = False) -> "FrequencyDomainWaveform":
        return FrequencyDomainWaveform(self, binary)


class FrequencyDomainWaveform:
    """Calls the model afresh for each list of frequencies."""

    def __init__(self, model: FrequencyDomainModel, binary: Binary) -> None:
        self._model, self._binary = model, binary
        self._origin: tuple[float, float] | None = None
        self.f_max = model.cutoff / binary.time_scale

    def _raw(self, modes: Sequence[Mode], f: Real) -> Sequence[Complex]:
        try:
            return self._model.raw_modes(self._binary, modes, f, PROBE[ANCHOR] / self._binary.time_scale)
        except RuntimeError as error:
            raise WaveformError(f"{self._model.name} failed at {self._binary}: {error}") from error

    def spectra(self, f: Real) -> Complex:
        modes, time_scale = self._model.modes, self._binary.time_scale
        if f[0] >= self.f_max:
            return np.zeros((len(modes), f.size), complex)
        if self._origin is not None:
            raw = self._raw(modes, f)
        elif self._model.any_order:
            raw = self._raw(modes, np.concatenate((f, PROBE / time_scale)))
            self._origin = find_origin(raw[0][f.size:], time_scale)
        else:
            raw = self._raw(modes, f)
            self._origin = find_origin(self._raw(modes[:1], PROBE / time_scale)[0], time_scale)
        time, phase = self._origin
        strain_mf = np.empty((len(modes), f.size), complex)
        for i, (_, m) in enumerate(modes):
            if not move_origin(raw[i], f, self.f_max, time, cmath.exp(-0.5j * m * phase), strain_mf[i]):
                raise WaveformError(f"{self._model.name} is not finite at {self._binary}")
        return strain_mf

    def times(self, f: Real) -> Real:
        if f.size <= _MAX_TIMES:
            return self._differenced_times(f)
        # t f^(8/3) is constant at leading order. Short lists of knots would miss the ringdown.
        knots = np.geomspace(f[0], f[-1], int(np.clip(_MAX_TIMES * np.log(f[-1] / f[0]), 64, 4 * _MAX_TIMES)))
        flattened_mk, chirp_f = self._differenced_times(knots) * knots ** (8 / 3), f ** (-8 / 3)
        return np.array([np.interp(f, knots, row) * chirp_f for row in flattened_mk])

    def _differenced_times(self, f: Real) -> Real:
        # Near the merger times are short, and a wider step keeps round-off in the phase out of them.
        half_step = np.maximum(_HALF_STEP, 1e-4 * f * np.minimum(f * self._binary.time_scale / 0.02, 1) ** (5 / 3))
        below, above = self.spectra(f - half_step), self.spectra(f + half_step)
        return -np.angle(above * below.conj()) / (4 * np.pi * half_step)
