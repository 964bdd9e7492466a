"""The Fourier transform of a long chirp, at any frequency, without the stationary-phase approximation.

Smooth windows that sum to one cut the signal into chunks, each four times as far from the merger as the
next. An early chunk holds only low frequencies, so few samples describe it: the work and the storage
grow with the number of cycles and not with the duration. Each chunk's FFT is read between its bins with
a Gaussian, whose effect is divided out beforehand (the non-uniform FFT of Dutt and Rokhlin).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.fastmath import phasor, scaled
from mpirift.numerics.jit import kernel
from mpirift.waveforms.chirp import Chirp

#: (first, last, longest step) -> evenly spaced times and a fresh array of modes, as from `ModeSeries.read`.
Reader = Callable[[float, float, float], tuple[Real, Complex]]

#: An edge runs this many widths to either side of its centre, where 3e-7 of it is left.
_EDGE_WIDTHS = 5.0

# The chunks meet at the times to merger _LAST_CUT * _CUT_RATIO^n.
_LAST_CUT, _CUT_RATIO = 1500.0, 4.0
# Modes are read at this step near the merger, or at their own if that is longer.
_MERGER_STEP = 0.5
# With twofold padding, this Gaussian over this many bins errs by less than 1e-6.
_N_BINS, _VARIANCE = 14, 1.5
_GAUSSIAN = np.exp(-(np.arange(_N_BINS) ** 2) / (2 * _VARIANCE))


@dataclass(frozen=True)
class Edge:
    """One side of a window: an error function, which rises with time if `width` is positive."""

    centre: float
    width: float

    @classmethod
    def from_outer(cls, outer: float, width: float) -> Edge:
        return cls(outer + _EDGE_WIDTHS * width, width)

    @classmethod
    def between(cls, outer: float, inner: float) -> Edge:
        return cls((outer + inner) / 2, (inner - outer) / (2 * _EDGE_WIDTHS))

    @property
    def outer(self) -> float:
        """The time beyond which the window is zero."""
        return self.centre - _EDGE_WIDTHS * self.width

    @property
    def inner(self) -> float:
        """The time beyond which the window is one."""
        return self.centre + _EDGE_WIDTHS * self.width

    @property
    def complement(self) -> Edge:
        """The edge that adds up to one with this."""
        return Edge(self.centre, -self.width)


@dataclass(frozen=True)
class Band:
    """The frequencies to keep: up to `factor` times the chirp's in the inspiral, and `cutoff` at the merger."""

    chirp: Chirp
    factor: float
    cutoff: float
    #: Negative frequencies reach this share of the highest. They are left out, but must not pass for high ones.
    negative: float = 0.0

    def highest(self, time: float) -> float:
        """Return a bound on the frequencies present until a time before the merger."""
        return self.factor * self.chirp.frequency(-time)


@dataclass(frozen=True)
class Chunk:
    """The padded FFT of one windowed chunk, from just below zero frequency to just above `f_max`."""

    centre: float
    bin_width: float
    f_max: float
    strain_fm: Complex


def leakage(edges: Sequence[Edge]) -> float:
    """Return the frequency by which a product of edges widens a spectrum, down to 1e-7."""
    return 0.9 * float(np.sqrt(sum(edge.width**-2 for edge in edges)))


def chunks(read: Reader, factor_m: Complex, rise: Edge, fall: Edge, band: Band) -> Iterator[Chunk]:
    """Transform the first modes that are `read`, each times its factor, between two edges."""
    n_cuts = max(int(np.ceil(np.log(-2 * rise.outer / _LAST_CUT) / np.log(_CUT_RATIO))), 0)
    cuts = [Edge(-tau, tau / (2 * _EDGE_WIDTHS)) for tau in _LAST_CUT * _CUT_RATIO ** np.arange(n_cuts)]
    for i in range(n_cuts + 1):
        edges = [rise, fall, *cuts[i : i + 1], *(cut.complement for cut in cuts[max(i - 1, 0) : i])]
        first = max(edge.outer for edge in edges if edge.width > 0)
        last = min(edge.outer for edge in edges if edge.width < 0)
        edges = [edge for edge in edges if (edge.inner > first if edge.width > 0 else edge.inner < last)]
        if last >= 0:
            yield _transform(*read(first, last, _MERGER_STEP), factor_m, edges, band.cutoff)
        elif first < last:
            top = min(band.highest(last) + leakage(edges), band.cutoff)
            below = band.negative * top + leakage(edges)
            t, strain_mt = read(first, last, 1 / (top + below))
            if t.size > 1:
                yield _transform(t, strain_mt, factor_m, edges, min(top, 1 / (t[1] - t[0]) - below))


def _transform(t: Real, strain_mt: Complex, factor_m: Complex, edges: Sequence[Edge], f_max: float) -> Chunk:
    from scipy.fft import fft, next_fast_len
    from scipy.special import ndtr

    step = (t[-1] - t[0]) / (t.size - 1)
    middle = t.size // 2
    size = next_fast_len(2 * t.size)
    weight_t = np.exp(2 * np.pi**2 * _VARIANCE * ((np.arange(t.size) - middle) / size) ** 2)
    weight_t *= step / np.sqrt(2 * np.pi * _VARIANCE)
    for edge in edges:
        weight_t *= ndtr((t - edge.centre) / edge.width)
    padded_mt = np.zeros((factor_m.size, size), complex)
    strain_mt = strain_mt[: factor_m.size]
    strain_mt *= weight_t
    strain_mt *= factor_m[:, None]
    padded_mt[:, : t.size - middle], padded_mt[:, size - middle :] = strain_mt[:, middle:], strain_mt[:, :middle]
    bins = np.arange(1 - _N_BINS // 2, int(f_max * step * size) + _N_BINS // 2 + 2)
    return Chunk(t[middle], 1 / (step * size), f_max, fft(padded_mt, overwrite_x=True).T.take(bins, 0, mode="wrap"))


def spectra(parts: Sequence[Chunk], f: Real, time: float = 0.0) -> Complex:
    """Return the sum of the chunks, shape (mode, frequency), at ascending positive `f`, with `time` as zero."""
    strain_mf = np.zeros((parts[0].strain_fm.shape[1], f.size), complex)
    for part in parts:
        _add_chunk(part.strain_fm, part.bin_width, time - part.centre, part.f_max, f, strain_mf)
    return strain_mf


@kernel
def _add_chunk(bins_fm: Complex, bin_width: float, advance: float, f_max: float, f: Real, out_mf: Complex) -> None:
    weights = np.empty(_N_BINS)
    for i in range(f.size):
        if not 0 <= f[i] < f_max:
            continue
        first = int(f[i] / bin_width)
        offset = f[i] / bin_width - first + _N_BINS // 2 - 1
        # exp(-(offset - j)^2 / 2 V) = exp(-offset^2 / 2 V) exp(offset / V)^j exp(-j^2 / 2 V)
        power, ratio = np.exp(-offset * offset / (2 * _VARIANCE)), np.exp(offset / _VARIANCE)
        for j in range(_N_BINS):
            weights[j] = power * _GAUSSIAN[j]
            power *= ratio
        shift = phasor(f[i] * advance)
        for mode in range(out_mf.shape[0]):
            total = 0j
            for j in range(_N_BINS):
                total += scaled(bins_fm[first + j, mode], weights[j])
            out_mf[mode, i] += total * shift
