"""The rapidly turning phase of the fiducial waveform, which relative binning divides out of each mode."""

from dataclasses import dataclass

import numpy as np

from mpirift.likelihood.relative_binning.bins import ORDER, POWERS_FROM_NODES, Bins
from mpirift.numerics.arrays import Complex, Integer, Real
from mpirift.numerics.fastmath import phasor
from mpirift.numerics.jit import kernel
from mpirift.waveforms.interface import Waveform


@dataclass(frozen=True, eq=False)
class FiducialPhase:
    """The integral of a waveform's t(f), which is taken as a cubic on each bin."""

    bins: Bins
    #: The waveform's own times at the nodes, and the cubics' coefficients by mode, bin and power.
    time_mf: Real
    time_powers: Real

    @classmethod
    def of(cls, waveform: Waveform, time_scale: float, bins: Bins) -> FiducialPhase:
        """Follow a waveform of total mass `time_scale` (s)."""
        time_mf = waveform.times(bins.f)
        # Near a zero of a weak mode t(f) jumps about. A running median removes that, and leaves a rising t(f) alone.
        padded = np.pad(np.minimum(time_mf, 30 * time_scale), ((0, 0), (2, 2)), mode="edge")
        steady_mf = np.median(np.lib.stride_tricks.sliding_window_view(padded, 5, axis=1), axis=2)
        return cls(bins, time_mf, steady_mf.reshape(len(time_mf), -1, ORDER) @ POWERS_FROM_NODES.T)

    def at(self, places: tuple[Integer, Real]) -> tuple[Complex, Real]:
        """Return exp(-2 pi i integral of t df), counted from each bin's middle, and t, for each mode and place."""
        return _phase_factors(self.time_powers, self.bins.half_widths, *places)


@kernel
def _phase_factors(time_powers: Real, half_widths: Real, bin_f: Integer, x_f: Real) -> tuple[Complex, Real]:
    n_modes = time_powers.shape[0]
    factor_mf, time_mf = np.empty((n_modes, x_f.size), np.complex128), np.empty((n_modes, x_f.size))
    turns_f = np.empty(x_f.size)
    for m in range(n_modes):
        for i in range(x_f.size):
            n, x = bin_f[i], x_f[i]
            time = integral = 0.0
            for power in range(ORDER - 1, -1, -1):
                time = time * x + time_powers[m, n, power]
                integral = (integral + time_powers[m, n, power] / (power + 1)) * x
            time_mf[m, i], turns_f[i] = time, -integral * half_widths[n]
        for i in range(x_f.size):
            factor_mf[m, i] = phasor(turns_f[i])
    return factor_mf, time_mf
