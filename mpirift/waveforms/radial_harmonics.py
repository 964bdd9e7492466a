"""Part the modes of an eccentric orbit into their harmonics, so that each can get LISA's response at its own time.

Mode m is a sum of a_j exp(i (m phase + j anomaly)), where the orbit's mean phase, its mean anomaly and each amplitude
a_j change slowly. A Gaussian filter over about an orbit picks out each a_j. Whatever the other harmonics leave stays
with j = 0, so the parts always add up to the mode. In the last orbits they cannot be told apart, and that is all of it.
Before the data begin that rest is dropped: no fade could find it, so it would wrap round into them.

Times are in units of the total mass. Axis p runs over even steps of the mean phase, which is counted in orbits.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.fastmath import phasors
from mpirift.waveforms.chirp import Chirp
from mpirift.waveforms.harmonics import Mode, distinct_modes, radial_orders
from mpirift.waveforms.mode_series import ModeSeries

if TYPE_CHECKING:
    from scipy.interpolate import BSpline

#: The modes are read at this step, and resampled at this many points for each orbit. The harmonics need fewer.
_STEP, _PER_ORBIT, _KNOTS_PER_ORBIT = 10.0, 32, 8
#: The filter's standard deviation, in orbits.
_WIDTH = 1.1
#: The harmonics fade in between these numbers of orbits from either end of the series.
_FROM_ENDS = 2.0, 6.0
#: They also fade as the radial frequency falls to these shares of the orbit's, which brings them too near each other.
_RADIAL_SHARES = 0.55, 0.68
#: A first harmonic that is weaker than this, beside the main one, does not show the anomaly.
_FAINT = 1e-3


class Tracks(NamedTuple):
    """Each harmonic's frequency at some times before the last orbits, and the size of the (2,2) mode's highest."""

    time_p: Real
    frequency_mp: Real
    highest_p: Real


@dataclass(frozen=True, eq=False)
class RadialHarmonics:
    """A series, and the harmonics of some of its modes. A mode is listed once for each."""

    series: ModeSeries
    modes: tuple[Mode, ...]
    time_p: Real
    #: The mean phase and the mean anomaly, in orbits.
    phase_p: Real
    anomaly_p: Real
    amplitude_mp: Complex
    #: The mean phase from which the whole of each mode is needed.
    first_phase: float

    @classmethod
    def of(cls, series: ModeSeries, modes: tuple[Mode, ...], chirp: Chirp, duration: float) -> RadialHarmonics:
        """Find the harmonics of a signal whose last `duration` is in the data."""
        t, strain_mt = series.read(series.first, 0.0, _STEP)
        orbits_t = np.maximum.accumulate(np.unwrap(np.angle(strain_mt[0]))) / (4 * np.pi)
        phase_p = np.arange(orbits_t[0], orbits_t[-1], 1 / _PER_ORBIT)
        # The time at each phase swings with the radial motion, which the filter takes out.
        true_p = np.interp(phase_p, orbits_t, t)
        step_p = _filtered(np.gradient(true_p)).real
        time_p = np.cumsum(step_p) - step_p / 2
        time_p += np.median(true_p - time_p)
        orbits_t = np.interp(t, time_p, phase_p)
        turning_mp = np.array(
            [
                np.interp(time_p, t, strain_t * np.exp(-2j * np.pi * m * orbits_t))
                for strain_t, (_, m) in zip(strain_mt, series.modes, strict=True)
            ]
        )

        # The anomaly of a test mass is near enough to find the first harmonic, which shows the true one.
        share_p = _radial_share(2 * np.pi / (_PER_ORBIT * step_p), chirp.chi_eff)
        from_end_p = np.minimum(phase_p - phase_p[0], phase_p[-1] - phase_p)
        fade_p = _rising(from_end_p, *_FROM_ENDS) * _rising(share_p, *_RADIAL_SHARES)
        anomaly_p = np.cumsum(share_p) / _PER_ORBIT
        first_p = fade_p * _filtered(turning_mp[0] * np.exp(-2j * np.pi * anomaly_p)) / abs(turning_mp[0]).mean()
        drift_p = (first_p.conj() * np.gradient(first_p)).imag / (abs(first_p) ** 2 + _FAINT**2)
        anomaly_p += np.cumsum(fade_p * drift_p) / (2 * np.pi)

        amplitude_mp = np.array(
            [
                _filtered(turning_mp[series.modes.index(mode)] * np.exp(-2j * np.pi * j * anomaly_p))
                for mode, j in zip(modes, radial_orders(modes), strict=True)
            ]
        )
        amplitude_mp[np.flatnonzero(radial_orders(modes))] *= fade_p
        return cls(
            series, modes, time_p, phase_p, anomaly_p, amplitude_mp, float(np.interp(-duration, time_p, phase_p))
        )

    def read(self, first: float, last: float, max_step: float) -> tuple[Real, Complex]:
        """Do what `ModeSeries.read` does, with a row for each harmonic."""
        t, whole_mt = self.series.read(first, last, max_step)
        value_xt = self._spline(np.clip(t, self._spline.t[0], self._spline.t[-1]))
        (phase_t, anomaly_t), strain_mt = value_xt[:2].real, value_xt[2:]
        for strain_t, (_, m), j in zip(strain_mt, self.modes, radial_orders(self.modes), strict=True):
            strain_t *= phasors(m * phase_t + j * anomaly_t)
        kept_t = _rising(phase_t - self.first_phase, -_FROM_ENDS[1], -_FROM_ENDS[0])
        for row, mode in enumerate(distinct_modes(self.modes)):
            parts_t = strain_mt[[other == mode for other in self.modes]].sum(axis=0)
            strain_mt[row] += kept_t * (whole_mt[self.series.modes.index(mode)] - parts_t)
        return t, strain_mt

    @cached_property
    def _spline(self) -> BSpline:
        """The mean phase, the mean anomaly and the amplitudes, as functions of time."""
        from scipy.interpolate import make_interp_spline

        kept = slice(None, None, _PER_ORBIT // _KNOTS_PER_ORBIT)
        value_xp = np.vstack([self.phase_p[kept], self.anomaly_p[kept], self.amplitude_mp[:, kept]])
        return make_interp_spline(self.time_p[kept], value_xp, axis=1)

    def tracks(self, peak_time: float) -> Tracks:
        """Return the tracks, once for each orbit, with times that count from `peak_time`."""
        margin, order_m = int(3 * _WIDTH * _PER_ORBIT), np.array(radial_orders(self.modes))
        kept, step_p = slice(margin, -margin, _PER_ORBIT), np.gradient(self.time_p)
        rate_mp = np.array([m for _, m in self.modes])[:, None] / _PER_ORBIT
        rate_mp = rate_mp + order_m[:, None] * _filtered(np.gradient(self.anomaly_p)).real[kept]
        highest_p = abs(self.amplitude_mp[order_m.argmax(), kept] / self.amplitude_mp[0, kept]).astype(float)
        return Tracks(self.time_p[kept] - peak_time, np.maximum.accumulate(rate_mp / step_p[kept], axis=1), highest_p)


def _filtered(value_p: np.ndarray) -> Complex:
    """Return a series smoothed by the Gaussian. Beyond its ends it is mirrored."""
    from scipy import fft

    width, size = _WIDTH * _PER_ORBIT, value_p.size
    margin = int(6 * width)
    padded_p = np.pad(value_p, (margin, fft.next_fast_len(size + 2 * margin) - size - margin), mode="symmetric")
    gain_f = np.exp(-2 * (np.pi * width * fft.fftfreq(padded_p.size)) ** 2)
    return fft.ifft(fft.fft(padded_p) * gain_f)[margin : margin + size]


def _radial_share(angular_p: Real, spin: float) -> Real:
    """Return the radial frequency over the orbit's, for a test mass on a circle about a black hole of this spin."""
    inverse_p = np.maximum(1 / angular_p - spin, 1.0) ** (-2 / 3)
    square_p = 1 - 6 * inverse_p + 8 * spin * inverse_p**1.5 - 3 * (spin * inverse_p) ** 2
    return np.sqrt(np.maximum(np.minimum.accumulate(square_p), 0.0))


def _rising(x: Real, low: float, high: float) -> Real:
    """Go from 0 at `low` to 1 at `high`, with two continuous derivatives."""
    u = np.clip((x - low) / (high - low), 0.0, 1.0)
    return u - np.sin(2 * np.pi * u) / (2 * np.pi)
