"""The rapid phase that the compressed sum takes out of each mode."""

from dataclasses import dataclass

import numpy as np

from mpirift.likelihood.relative_binning.bins import ORDER, POWERS_FROM_NODES, Panels
from mpirift.numerics.arrays import Complex, Integer, Real
from mpirift.numerics.fastmath import phasor
from mpirift.numerics.jit import kernel
from mpirift.waveforms.interface import Waveform


@dataclass(frozen=True, eq=False)
class Carrier:
    """A waveform's t(f), as a cubic on each panel."""

    panels: Panels
    #: The waveform's own times at the nodes, and the cubics' coefficients by mode, panel and power.
    time_mf: Real
    time_powers: Real

    @classmethod
    def of(cls, waveform: Waveform, time_scale: float, panels: Panels) -> "Carrier":
        """Follow a waveform of total mass `time_scale` (s)."""
        time_mf = waveform.times(panels.f)
        # Where a weak mode's phase is wild, a running median tames t(f). It leaves the rising inspiral as it is.
        padded = np.pad(np.minimum(time_mf, 30 * time_scale), ((0, 0), (2, 2)), mode="edge")
        steady_mf = np.median(np.lib.stride_tricks.sliding_window_view(padded, 5, axis=1), axis=2)
        return cls(panels, time_mf, steady_mf.reshape(len(time_mf), -1, ORDER) @ POWERS_FROM_NODES.T)

    def at(self, places: tuple[Integer, Real]) -> tuple[Complex, Real]:
        """Return exp(-2 pi i integral of t df), counted from each panel's middle, and t, for each mode and place."""
        return _carrier(self.time_powers, self.panels.half_widths, *places)


@kernel
def _carrier(time_powers: Real, half_widths: Real, panel_f: Integer, x_f: Real) -> tuple[Complex, Real]:
    n_modes = time_powers.shape[0]
    carrier_mf, time_mf = np.empty((n_modes, x_f.size), np.complex128), np.empty((n_modes, x_f.size))
    turns_f = np.empty(x_f.size)
    for m in range(n_modes):
        for i in range(x_f.size):
            panel, x = panel_f[i], x_f[i]
            time = integral = 0.0
            for power in range(ORDER - 1, -1, -1):
                time = time * x + time_powers[m, panel, power]
                integral = (integral + time_powers[m, panel, power] / (power + 1)) * x
            time_mf[m, i], turns_f[i] = time, -integral * half_widths[panel]
        for i in range(x_f.size):
            carrier_mf[m, i] = phasor(turns_f[i])
    return carrier_mf, time_mf
