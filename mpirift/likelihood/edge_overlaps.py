"""The exact part of (h|h) near holes in the data: the sum of the squares of its overlaps with an orthonormal basis.

The nuisances that the inner product integrates out take such a sum from (h|h), and are treated here too.
Unlike the rest of (h|h), that depends on when the signal arrives, and on the phase of each amplitude. Axis r runs over
the basis, a over the real and imaginary parts of the amplitudes of the modes and helicities, h over the two helicities,
and j over the terms of a Taylor series.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mpirift.numerics.arrays import Complex, Integer, Real
from mpirift.numerics.fastmath import phasor
from mpirift.numerics.jit import kernel


class EdgeSummary(NamedTuple):
    """The summary data of that basis for one group of holes, in some channels and at some nodes of each mode."""

    channel_c: Integer
    node_mf: Integer
    f_mf: Real
    weight_cmfr: Complex
    #: Whether it is the basis of the nuisances instead. Each of its vectors spans all channels.
    is_nuisance: bool = False

    def overlaps(self, signal_vmcf: Complex) -> Real:
        """Return the overlaps, by channel and basis vector, of some signals (v) that are given at all nodes.

        They have the sign with which the basis enters (h|h).
        """
        near_cmvf = np.take_along_axis(
            signal_vmcf.transpose(2, 1, 0, 3)[self.channel_c], self.node_mf[None, :, None], 3
        )
        overlap_vcr = (near_cmvf.conj() @ self.weight_cmfr).real.sum(axis=1).swapaxes(0, 1)
        return (
            np.broadcast_to(-overlap_vcr.sum(axis=1)[:, None], overlap_vcr.shape) if self.is_nuisance else overlap_vcr
        )

    def add_summary(self, overlap_cr: Real, data_mcf: Complex) -> None:
        """Add the summary data of a sum of basis vectors to those of all nodes."""
        for c, weight_mfr, overlap_r in zip(self.channel_c, self.weight_cmfr, overlap_cr, strict=True):
            data_mcf[np.arange(len(data_mcf))[:, None], c, self.node_mf] += weight_mfr @ overlap_r


class EdgeOverlaps(NamedTuple):
    """An edge, and the conjugates of one point's modes and helicities at its nodes."""

    edge: EdgeSummary
    signal_cmhf: Complex

    def series(self, time: float, carrier_m: Real, n_terms: int) -> Real:
        """Return the Taylor series of the overlaps about an arrival time, with axes r, and j and a joined."""
        term_cmnf = _delayed(self.signal_cmhf, self.edge.f_mf, carrier_m, time, n_terms)
        overlap_cmjhr = (term_cmnf @ self.edge.weight_cmfr).reshape(*term_cmnf.shape[:2], n_terms, 2, -1)
        if self.edge.is_nuisance:
            overlap_cmjhr = overlap_cmjhr.sum(axis=0, keepdims=True)
        overlap_crjmh = np.ascontiguousarray(overlap_cmjhr.transpose(0, 4, 2, 1, 3))
        return overlap_crjmh.view(float).reshape(-1, 4 * len(carrier_m) * n_terms)


def edge_series(edges: Sequence[EdgeOverlaps], time: float, carrier_m: Real, n_terms: int) -> Real:
    """Return the Taylor series of the sum of squares, a matrix in the amplitudes, with axes a, j and a.

    Each mode's frequencies count from its carrier.
    """
    parts = [edge.series(time, carrier_m, n_terms) for edge in edges]
    product_xx = sum((-1) ** edge.edge.is_nuisance * (part_rx.T @ part_rx) for edge, part_rx in zip(edges, parts))
    return _summed_by_order(np.reshape(product_xx, (n_terms, 4 * len(carrier_m), n_terms, -1)))


@kernel
def _delayed(signal_cmhf: Complex, f_mf: Real, carrier_m: Real, time: float, n_terms: int) -> Complex:
    """Return the Taylor series of the signals times exp(2 pi i f t), with axes c, m, j and h joined, and f."""
    n_channels, n_modes, _, n_f = signal_cmhf.shape
    term_cmnf, factor_f = np.empty((n_channels, n_modes, 2 * n_terms, n_f), np.complex128), np.empty(n_f, np.complex128)
    for m in range(n_modes):
        for i in range(n_f):
            factor_f[i] = phasor((f_mf[m, i] - carrier_m[m]) * time)
        for j in range(n_terms):
            for c in range(n_channels):
                for h in range(2):
                    for i in range(n_f):
                        term_cmnf[c, m, 2 * j + h, i] = signal_cmhf[c, m, h, i] * factor_f[i]
            for i in range(n_f):
                factor_f[i] *= complex(0.0, 2 * np.pi * (f_mf[m, i] - carrier_m[m]) / (j + 1))
    return term_cmnf


@kernel
def _summed_by_order(product_jaja: Real) -> Real:
    n_terms, size = product_jaja.shape[:2]
    series_aja = np.zeros((size, n_terms, size))
    for i in range(n_terms):
        for a in range(size):
            for j in range(n_terms - i):
                for b in range(size):
                    series_aja[a, i + j, b] += product_jaja[i, a, j, b]
    return series_aja
