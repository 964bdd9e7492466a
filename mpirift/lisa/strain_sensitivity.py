"""LISA's sensitivity to strain, averaged over the sky and the polarisation or towards one source."""

import numpy as np

from mpirift.lisa.response import Instrument, Track, mode_responses
from mpirift.numerics.arrays import Complex, Range, Real
from mpirift.sky.sphere import spiral

_N_DIRECTIONS = 96


def strain_sensitivity(instrument: Instrument, time: float, f: Real, inverse_psd_cf: Real) -> Real:
    """Return S_n (1/Hz), for which the mean SNR^2 is 4 times the integral of (|h+|^2 + |hx|^2) / S_n.

    `inverse_psd_cf` is zero in channels that are not used.
    """
    track, (share_n, longitude_n) = Track.of(instrument, f, np.zeros((1, f.size)), time), spiral(_N_DIRECTIONS)
    positions = zip(longitude_n, np.arcsin(2 * share_n - 1), strict=True)
    power_cf = np.mean([abs(mode_responses(track, *position)[0]) ** 2 for position in positions], axis=(0, 2))
    return 1 / (power_cf * inverse_psd_cf).sum(axis=0)


def sensitivity_towards(track: Track, position: Range, weight_p: Complex, inverse_psd_cf: Real) -> Real:
    """Return the same at one ecliptic position, for the first mode of a track, with its weights in plus and cross."""
    power_cf = abs(np.einsum("cpf,p->cf", mode_responses(track, *position)[0], weight_p)) ** 2
    return (abs(weight_p) ** 2).sum() / (power_cf * inverse_psd_cf).sum(axis=0)
