"""The frame that follows a precessing binary's orbital plane in time, and the sidebands into which it spreads modes.

Times are in units of the total mass. Axis b runs over the sidebands: j = -l to l of one mode after another.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from mpirift.numerics.arrays import Complex, Integer, Real
from mpirift.waveforms.harmonics import Mode
from mpirift.waveforms.twisting import twist

#: Times -> the rotations that carry the fixed frame into the moving one, as quaternions (x, y, z, w) on a last axis.
FrameInTime = Callable[[Real], Real]


def frame_through(t: Real, quaternion_tq: Real) -> FrameInTime:
    """Interpolate between rotations. A quaternion and its negative are the same one."""
    from scipy.interpolate import make_interp_spline

    return make_interp_spline(t, without_flips(quaternion_tq), 5)


def without_flips(vector_tx: Real) -> Real:
    """Return the vectors, each with the sign that brings it nearer to the one before."""
    flip_t = np.einsum("tx,tx->t", vector_tx[1:], vector_tx[:-1]) < 0
    return vector_tx * np.cumprod(np.append(1, np.where(flip_t, -1, 1)))[:, None]


def at_whole_counts(count_t: Real) -> Integer:
    """Return the indices of the two ends, and of the samples at which a steady count passes a whole number."""
    return np.unique(np.concatenate(([0, count_t.size - 1], np.flatnonzero(np.diff(np.floor(count_t))))))


@cache
def sideband_places(modes: tuple[Mode, ...]) -> tuple[Integer, Integer]:
    """Return where each sideband stands on the first two axes of `PrecessingWaveform.sidebands`."""
    top = max(ell for ell, _ in modes)
    place_bx = np.array([(1 + top + j, row) for row, (ell, _) in enumerate(modes) for j in range(-ell, ell + 1)])
    return place_bx[:, 0], place_bx[:, 1]


def stacked_sidebands(modes: tuple[Mode, ...], strain_mf: Complex, strain_bf: Complex) -> Complex:
    """Return modes and their sidebands in the layout of `PrecessingWaveform.sidebands`."""
    strain_jmf = np.zeros((2 * max(ell for ell, _ in modes) + 2, *strain_mf.shape), complex)
    strain_jmf[0], strain_jmf[sideband_places(modes)] = strain_mf, strain_bf
    return strain_jmf


def twisted(modes: tuple[Mode, ...], strain_mt: Complex, quaternion_tq: Real) -> Complex:
    """Return the sidebands of the modes (l, -m) of a moving frame. An m may be negative."""
    x, y, z, w = quaternion_tq.T
    spinor_st, rows = np.array([w + 1j * z, y + 1j * x]), []
    for (ell, m), strain_t in zip(modes, strain_mt):
        strain_jmt = np.zeros((2 * ell + 2, 1, strain_t.size), complex)
        strain_jmt[0, 0] = strain_t
        twist(ell, m, spinor_st, strain_jmt, 0)
        rows.append(strain_jmt[1:, 0])
    return np.concatenate(rows)
