"""A frequency-domain waveform kept as a table, so that a costly model is called once."""

from dataclasses import dataclass

import numpy as np

from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.fastmath import phasor, scaled
from mpirift.numerics.jit import helper, kernel
from mpirift.parameters.binary import Binary
from mpirift.waveforms.chirp import LN_STEP, Chirp, Timing, excess_phase
from mpirift.waveforms.harmonics import Mode
from mpirift.waveforms.interface import Reach, Waveform

# The (2,2) phase is fitted up to this frequency, times the total mass, and extrapolated beyond it.
_FIT_END = 0.045
# The accuracy check's table is this many times as dense.
_EXACT_DENSITY = 16


@dataclass(frozen=True)
class TabulatedWaveform:
    """Each mode as h = remainder exp(2 pi i turns), both slowly varying, on knots evenly spaced in ln f."""

    modes: tuple[Mode, ...]
    binary: Binary
    f_max: float
    ln_first: float
    ln_step: float
    turns_mf: Real
    remainder_mf: Complex

    @classmethod
    def of(
        cls, waveform: Waveform, modes: tuple[Mode, ...], binary: Binary, reach: Reach, exact: bool
    ) -> TabulatedWaveform:
        """Tabulate `waveform` from one call of its `spectra`."""
        chirp = Chirp.of(binary)
        time_scale = binary.time_scale
        ln_step = LN_STEP / (_EXACT_DENSITY if exact else 1)
        # Mode m takes its fast phase from the (2,2) at 2 f / m. No mode is needed before the data start.
        f_low = max(
            2 * reach.f_min * time_scale / max(m for _, m in modes),
            chirp.start_frequency(1.2 * reach.duration / time_scale) / 3,
        )
        ln_top = np.log(waveform.f_max * time_scale) - 1e-9
        ln_f = ln_top - ln_step * np.arange(np.ceil((ln_top - np.log(0.9 * min(f_low, 0.01))) / ln_step), -1, -1)
        f = np.exp(ln_f)
        strain_mf = waveform.spectra(f / time_scale)
        fitted = f <= _FIT_END
        excess_f = excess_phase(chirp, f[fitted], strain_mf[0, fitted])
        # A polynomial is smooth whatever kinks the model has, and leaves a remainder that turns slowly.
        excess = np.polynomial.Chebyshev.fit(ln_f[fitted], excess_f, 20, w=f[fitted] ** 0.5)
        turns_mf = np.empty(strain_mf.shape)
        for row, (_, m) in zip(turns_mf, modes, strict=True):
            row[:] = m / 2 * _fitted_phase(chirp, excess, 2 / m * f) / (2 * np.pi)
        return cls(
            modes,
            binary,
            waveform.f_max,
            ln_f[0] - np.log(time_scale),
            ln_step,
            turns_mf,
            strain_mf * np.exp(-2j * np.pi * turns_mf),
        )

    def spectra(self, f: Real) -> Complex:
        strain_mf = np.zeros((len(self.modes), f.size), complex)
        _interpolate((np.log(f) - self.ln_first) / self.ln_step, self.turns_mf, self.remainder_mf, strain_mf)
        return strain_mf

    def times(self, f: Real) -> Real:
        time_scale = self.binary.time_scale
        timing = Timing.of(
            Chirp.of(self.binary),
            lambda f: self.spectra(f / time_scale)[0],
            np.exp(self.ln_first + self.ln_step) * time_scale,
        )
        return timing.times(self.modes, f * time_scale) * time_scale


def _fitted_phase(chirp: Chirp, excess: np.polynomial.Chebyshev, f: Real) -> Real:
    """Return the (2,2) phase, continued with constant slope in ln f beyond the ends of the fit."""
    inside_f = np.clip(np.log(f), *excess.domain)
    return chirp.phase(f) + excess(inside_f) + excess.deriv()(inside_f) * (np.log(f) - inside_f)


@helper
def cubic_weights(position: float, n_knots: int) -> tuple[int, tuple[float, float, float, float]]:
    """Return the first of the four knots about a position, and their weights in the cubic through them."""
    first = min(max(int(position) - 1, 0), n_knots - 4)
    u = position - first
    return first, (
        (1 - u) * (2 - u) * (3 - u) / 6,
        u * (2 - u) * (3 - u) / 2,
        u * (u - 1) * (3 - u) / 2,
        u * (u - 1) * (u - 2) / 6,
    )


@kernel
def _interpolate(position_f: Real, turns_mf: Real, remainder_mf: Complex, out_mf: Complex) -> None:
    """Interpolate with cubics, at positions counted in knots. Beyond the table, leave `out_mf` as it is."""
    n_knots = turns_mf.shape[1]
    for i in range(position_f.size):
        if not 0 <= position_f[i] <= n_knots - 1:
            continue
        first, weights = cubic_weights(position_f[i], n_knots)
        for mode in range(out_mf.shape[0]):
            turns, remainder = 0.0, 0j
            for j in range(4):
                turns += weights[j] * turns_mf[mode, first + j]
                remainder += scaled(remainder_mf[mode, first + j], weights[j])
            out_mf[mode, i] = remainder * phasor(turns)
