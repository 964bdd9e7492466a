"""The frequency bins of relative binning. On each, a smooth function is replaced by the cubic through four nodes.

Most codes take a straight line. A cubic lets a hundred bins do at an SNR of thousands. The data's own, much finer
frequencies are always called Fourier bins.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpirift.numerics.arrays import Boolean, Complex, Integer, Real
from mpirift.numerics.fastmath import scaled
from mpirift.numerics.jit import kernel

ORDER = 4
#: The nodes of a bin that runs from -1 to 1.
NODES = np.polynomial.legendre.leggauss(ORDER)[0]
#: Turns values at `NODES` into the coefficients of their polynomial, lowest power first.
POWERS_FROM_NODES = np.linalg.inv(np.vander(NODES, increasing=True))

#: No bin is wider than this fraction of its frequency, nor than `_WIDTH` / (total mass).
_RELATIVE_WIDTH = 0.07
_WIDTH = 0.005
#: The orbital plane turns by about 0.05 / (M f) radians after f. So where it precesses, 1 / (M f) changes by no more
#: than this over a bin.
_INVERSE_WIDTH = 30.0


@dataclass(frozen=True, eq=False)
class Bins:
    """Adjacent bins between `edges` (Hz)."""

    edges: Real

    @classmethod
    def spanning(
        cls, f_min: float, f_max: float, time_scale: float, fineness: float = 1.0, precessing: bool = False
    ) -> Bins:
        """Lay bins for a total mass of `time_scale` seconds. There are `fineness` times the usual number."""
        knees = np.array([_RELATIVE_WIDTH / _INVERSE_WIDTH * precessing, _WIDTH / _RELATIVE_WIDTH]) / time_scale
        low, high = np.clip(knees, f_min, f_max).tolist()
        n_bins = np.array([(1 / f_min - 1 / low) / time_scale, np.log(high / low), (f_max - high) * time_scale])
        first, second, third = np.ceil(fineness * n_bins / [_INVERSE_WIDTH, _RELATIVE_WIDTH, _WIDTH]).astype(int) + 1
        parts = 1 / np.linspace(1 / f_min, 1 / low, first)[:-1], np.geomspace(low, high, second)
        return cls(np.concatenate([*parts, np.linspace(high, f_max, third)[1:]]))

    @cached_property
    def half_widths(self) -> Real:
        """Half of each bin's width."""
        return np.diff(self.edges) / 2

    @cached_property
    def f(self) -> Real:
        """The nodes, bin by bin."""
        return self.frequencies(NODES)

    def frequencies(self, x: Real) -> Real:
        """Return the frequencies at the same places, between -1 and 1, on each bin."""
        return (self.edges[:-1, None] + self.half_widths[:, None] * (1 + x)).ravel()

    def each(self, x: Real) -> tuple[Integer, Real]:
        """Return the same in the form that `locate` does."""
        return np.repeat(np.arange(self.half_widths.size), x.size), np.tile(x, self.half_widths.size)

    def halved(self, chosen_n: Boolean) -> Bins:
        """Return the bins with some of them cut in two."""
        return Bins(np.union1d(self.edges, (self.edges[:-1] + self.half_widths)[chosen_n]))

    def locate(self, f: Real) -> tuple[Integer, Real]:
        """Return the bin of each frequency, and its place there between -1 and 1."""
        bin_f = np.searchsorted(self.edges[1:-1], f, side="right")
        return bin_f, (f - self.edges[bin_f]) / self.half_widths[bin_f] - 1

    def summarise(self, places: tuple[Integer, Real], value_rf: Complex, weight_cf: Real) -> Complex:
        """Return summary data: weights by row, channel and node that stand in for a sum over Fourier bins.

        For any g that is cubic on each bin, their sum with g at the nodes equals the sum of
        value * weight * g over the Fourier bins at `places`, which ascend.
        """
        bin_f, x_f = places
        if not value_rf.shape[1] == weight_cf.shape[1] == x_f.size:
            raise ValueError("the factors do not match their frequencies")
        n_rows, n_channels, first = value_rf.shape[0], weight_cf.shape[0], bin_f[0]
        bounds = np.searchsorted(bin_f, np.arange(first, bin_f[-1] + 2))
        moments = _moments(np.ascontiguousarray(value_rf), np.array(weight_cf, order="C"), x_f, bounds)
        weights = np.zeros((n_rows, n_channels, self.half_widths.size, ORDER), complex)
        weights[:, :, first : first + bounds.size - 1] = moments @ POWERS_FROM_NODES
        return weights.reshape(n_rows, n_channels, -1)


@kernel
def _moments(value_rf: Complex, weight_cf: Real, x_f: Real, bounds: Integer) -> Complex:
    moments = np.empty((value_rf.shape[0], weight_cf.shape[0], bounds.size - 1, ORDER), np.complex128)
    for n in range(bounds.size - 1):
        x = x_f[bounds[n] : bounds[n + 1]]
        for r in range(value_rf.shape[0]):
            value = value_rf[r, bounds[n] : bounds[n + 1]]
            for c in range(weight_cf.shape[0]):
                weight = weight_cf[c, bounds[n] : bounds[n + 1]]
                constant = linear = square = cube = 0j
                for i in range(x.size):
                    constant += scaled(value[i], weight[i])
                    linear += scaled(value[i], weight[i] * x[i])
                    square += scaled(value[i], weight[i] * x[i] * x[i])
                    cube += scaled(value[i], weight[i] * x[i] * x[i] * x[i])
                out = moments[r, c, n]
                out[0], out[1], out[2], out[3] = constant, linear, square, cube
    return moments
