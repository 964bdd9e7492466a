"""The exact noise-weighted inner product of whatever samples were observed. It knows nothing of any source.

The samples are laid on a circle, whose holes are the gaps and a pad that parts the two ends. The holes, an offset and a
linear drift are integrated out. That takes the noise at all frequencies, but only a template's part within the band
counts: away from any hole, the product is the usual sum over the band's Fourier bins.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from mpirift.data.hole_filling import HoleFilling
from mpirift.data.observation import Observation
from mpirift.data.time_series import TimeGrid
from mpirift.lisa.noise import near_null
from mpirift.lisa.orbits import arm_spread
from mpirift.lisa.response import CHANNELS
from mpirift.numerics.arrays import Boolean, Complex, Real, blocks

#: Samples further apart than this (s), and than 1.5 / f_min, hardly feel each other through the inverse covariance.
_MEMORY = 15000.0


def memory(observation: Observation) -> float:
    """Return the time (s) over which the weighting of the noise mixes samples."""
    return max(_MEMORY, 1.5 / observation.f_min, 16 * observation.series.grid.step)


def inverse_psd(observation: Observation, f: Real) -> tuple[Real, Boolean]:
    """Return 1 / PSD at the frequencies of a real FFT, zero in unused channels, and which lie in a notch.

    At a null of TDI the noise is kept at its level beside the notch, since real data fill the null. Below the band it
    is taken to rise at least as a random walk does, so that whatever lies there cannot leak in at a hole.
    """
    instrument, f_min, inverse_cf = observation.instrument, observation.f_min, np.zeros((3, f.size))
    notched_f = near_null(f, instrument.tdi, arm_spread(instrument.orbits))
    with np.errstate(divide="ignore"):
        for block in blocks(f.size, 1):
            np.divide(1, observation.psd(f[block]), out=inverse_cf[:, block])
    below, notched = slice(int(np.searchsorted(f, f_min))), np.flatnonzero(notched_f)
    walk_cf = (f[below] / f_min) ** 2 / observation.psd(np.array([f_min]))
    np.minimum(inverse_cf[:, below], walk_cf, out=inverse_cf[:, below])
    if notched.size:
        beside = np.setdiff1d(np.append(notched - 1, notched + 1).clip(max=f.size - 1), notched)
        inverse_cf[:, notched] = [np.interp(notched, beside, inverse_f[beside]) for inverse_f in inverse_cf]
    inverse_cf[~np.isin(CHANNELS, observation.channels)] = 0
    return inverse_cf, notched_f


@dataclass(frozen=True, eq=False)
class InnerProduct:
    """An observation without its samples, whose first and last are observed, on a circle of `size` samples."""

    observation: Observation
    size: int

    def __getstate__(self) -> dict[str, Any]:
        """The long arrays stay on the rank that made them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def grid(self) -> TimeGrid:
        """The circle's times."""
        return self.observation.series.grid.part(0, self.size)

    @cached_property
    def _noise(self) -> tuple[list[Real], Boolean]:
        """The spectrum of K for each channel, and the notches. Channels with the same noise share an array."""
        inverse_cf, notched_f = inverse_psd(self.observation, self.grid.frequencies)
        gains = [2 * self.grid.step * inverse_f for inverse_f in inverse_cf]
        return [next(other for other in gains if np.array_equal(other, gain_f)) for gain_f in gains], notched_f

    def weights(self, bins: slice) -> Real:
        """Return 4 df / PSD at some Fourier bins. It is zero for unused channels, and in the notches."""
        gains, notched_f = self._noise
        return np.array([gain_f[bins] for gain_f in gains]) * (~notched_f[bins] * (2 / (self.size * self.grid.step**2)))

    @cached_property
    def _fillings(self) -> dict[int, tuple[HoleFilling, Complex]]:
        """For each channel that is used: its holes, and a linear drift that is filled and has unit norm."""
        series, made = self.observation.series, dict[int, tuple[HoleFilling, Complex]]()
        for gain_f in self._noise[0]:
            if id(gain_f) not in made and gain_f.any():
                filling = HoleFilling(gain_f, self.size, (*series.gaps, (series.grid.size, self.size)))
                drift_f = np.append(0j, 1j / np.tan(np.pi / self.size * np.arange(1, gain_f.size)) - 1)
                drift_f *= self.size / np.sqrt(filling.inner(drift_f, drift_f))
                filling.fill(drift_f)
                made[id(gain_f)] = filling, drift_f / np.sqrt(filling.inner(drift_f, drift_f))
        return {c: made[id(gain_f)] for c, gain_f in enumerate(self._noise[0]) if id(gain_f) in made}

    @property
    def channels(self) -> list[int]:
        """The rows of the channels that are used."""
        return list(self._fillings)

    def fill(self, channel: int, strain_f: Complex) -> None:
        """Fill the holes of a real FFT on the circle, and take out its drift, in place.

        The sum with `weights` of the result and any other series is then their exact inner product.
        """
        filling, drift_f = self._fillings[channel]
        filling.fill(strain_f)
        strain_f -= filling.inner(drift_f, strain_f) * drift_f

    def unobserved(self, channel: int, strain_f: Complex) -> float:
        """Return what the holes and the drift take of (a|a), for a real FFT on the circle."""
        filling, drift_f = self._fillings[channel]
        # In T, holes that nearly touch make the solver underrate its error by a factor of up to 1000.
        excess_nh, pull_nh = filling.excess(strain_f[None], 1e-4 if CHANNELS[channel] == "T" else 0.01)
        return float(np.vdot(excess_nh, pull_nh)) + filling.inner(drift_f, strain_f) ** 2
