"""The exact noise-weighted inner product of whatever samples were observed. It knows nothing of any source.

The samples are laid on a circle, whose holes are the gaps and a pad that parts the two ends. The holes, an offset and a
linear drift are integrated out. That takes the noise at all frequencies, but only a template's part within the band
counts: away from any hole, the product is the usual sum over the band's Fourier bins. Channels whose noise is
correlated are mixed so that it is not, and are filled as one group (axis g).
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mpirift.data.hole_filling import CorrelatedFilling, HoleFilling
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

    @property
    def channels(self) -> list[int]:
        """The rows of the channels that are used."""
        return [c for c, name in enumerate(CHANNELS) if name in self.observation.channels]

    @cached_property
    def groups(self) -> list[ChannelGroup]:
        """The same in the groups that are filled together."""
        series, gains, mixing = self.observation.series, self._noise[0], self.observation.instrument.mixing
        holes, used = (*series.gaps, (series.grid.size, self.size)), self.channels
        fillings = {id(gain_f): gain_f for gain_f in gains if gain_f.any()}
        made = {key: HoleFilling(gain_f, self.size, holes) for key, gain_f in fillings.items()}
        if mixing is None or len(used) == 1:
            alike = {key: ChannelGroup.of([0], filling) for key, filling in made.items()}
            return [alike[id(gains[c])]._replace(channels=[c]) for c in used]
        matrix_fgg = mixing.matrix(self.grid.frequencies)[:, used][:, :, used]
        matrix_fgg[[0, -1]] = matrix_fgg[[0, -1]].real
        return [ChannelGroup.of(used, CorrelatedFilling([made[id(gains[c])] for c in used], matrix_fgg))]


class ChannelGroup(NamedTuple):
    """The rows of some channels, their holes, and their linear drifts, which are filled and orthonormal."""

    channels: list[int]
    filling: HoleFilling | CorrelatedFilling
    drifts: list[Complex]

    @classmethod
    def of(cls, channels: list[int], filling: HoleFilling | CorrelatedFilling) -> ChannelGroup:
        """Make the drifts."""
        self, size = cls(channels, filling, []), filling.size
        ramp_f = np.append(0j, 1j / np.tan(np.pi / size * np.arange(1, size // 2 + 1)) - 1)
        for unit_g in np.eye(len(channels)):
            drift_gf = filling.mixed(unit_g[:, None] * ramp_f)
            drift_gf *= size / np.sqrt(filling.inner(drift_gf, drift_gf))
            self.fill(drift_gf)
            self.drifts.append(drift_gf / np.sqrt(filling.inner(drift_gf, drift_gf)))
        return self

    def fill(self, strain_gf: Complex) -> None:
        """Fill the holes of mixed real FFTs on the circle, and take out their drifts, in place.

        The sum with `InnerProduct.weights` of the result and any other series is then their exact inner product.
        """
        if (excess_gh := self.filling.excess(strain_gf)[0]).any():
            strain_gf -= self.filling.transform(excess_gh)
        for drift_gf in self.drifts:
            strain_gf -= self.filling.inner(drift_gf, strain_gf) * drift_gf

    def unobserved(self, strain_gf: Complex) -> float:
        """Return what the holes and the drifts take of (a|a), for mixed real FFTs on the circle."""
        # In T, holes that nearly touch make the solver underrate its error by a factor of up to 1000.
        excess_gh, pull_gh = self.filling.excess(strain_gf, 1e-4 if CHANNELS[self.channels[-1]] == "T" else 0.01)
        in_drifts = sum(self.filling.inner(drift_gf, strain_gf) ** 2 for drift_gf in self.drifts)
        return float(np.vdot(excess_gh, pull_gh)) + in_drifts
