"""The segment: the part of the data, in time and in frequency, that holds one signal."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mpirift.constants import DAY
from mpirift.data.spectrum import Spectrum
from mpirift.data.window import Window
from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.likelihood.windowing import Windowing
from mpirift.numerics.arrays import Range, Real
from mpirift.parameters.binary import Binary, frequency_before_merger, spa_time
from mpirift.parameters.prior import Prior
from mpirift.waveforms.interface import Reach

#: The SNR^2 that may be left out at each end of the signal. That moves no posterior by more than 0.03 of its width.
_NEGLIGIBLE = 1e-3
#: The SNR^2 that a Fourier bin at an end of the band may hold, and the most time that is added to achieve that.
_EDGE_BIN, _LONGEST_MARGIN = 0.05, 30 * DAY


@dataclass(frozen=True)
class Segment:
    """A range of time and frequency, and the `epoch` near the merger from which its spectrum counts time."""

    t_first: float
    t_last: float
    epoch: float
    f_min: float
    f_max: float
    #: Seconds of zeros after the data. There are some only where a taper or a gap meets the signal.
    padding: float = 0.0

    @classmethod
    def holding(
        cls,
        cumulative: CumulativeSnr,
        share: float,
        windowing: Windowing,
        merger_times: Range,
        epoch: float,
        time_scale: float,
        f_min: float = 0.0,
    ) -> "Segment":
        """Return the segment that holds all but `share` of a signal's SNR^2, wherever in `merger_times` it merges."""
        f_min = max(f_min, windowing.observation.f_min)
        margin = 300 * time_scale + 2 / f_min
        # Far above the last frequency that the data hold, the overlaps' Taylor series in time would diverge.
        f_top = 1.3 * (cumulative.f[-1] if windowing.missed_merger is None else cumulative.frequency(1 - 1e-4))
        return cls(
            merger_times[0] + 1.25 * cumulative.time(share) - margin,
            merger_times[1] + margin,
            epoch,
            f_min,
            min(windowing.observation.f_max, f_top),
        )

    def resolving(self, cumulative: CumulativeSnr, ln_likelihood: float) -> "Segment":
        """Lengthen the segment until the Fourier bins at the band's ends hold little of the signal.

        A band that ends where the signal is loud makes the template ring, long before and after its own times.
        """
        margin = min(ln_likelihood * cumulative.edge_density / _EDGE_BIN, _LONGEST_MARGIN)
        return replace(self, t_first=self.t_first - margin, t_last=self.t_last + margin)

    def rounded(self) -> "Segment":
        """Move the ends out to round times, so that analyses from different starts see the same Fourier bins."""
        unit = 2.0 ** math.floor(math.log2((self.t_last - self.t_first) / 4))
        return replace(
            self, t_first=unit * math.floor(self.t_first / unit), t_last=unit * math.ceil(self.t_last / unit)
        )

    def padded(self, cumulative: CumulativeSnr, share: float, windowing: Windowing, binary: Binary) -> "Segment":
        """Make room for an `outer_window`, if more than `share` of the SNR^2 is near a gap or an end of the data."""
        time_mf, spa_time_mf = cumulative.time_mf + self.epoch, _spa_time(binary, -cumulative.time_mf)
        intervals, clear_mf = windowing.observation.observed_intervals, np.zeros(time_mf.shape, bool)
        for first, last in intervals:
            clear_mf |= (first < time_mf - 2 * spa_time_mf) & (time_mf + 2 * spa_time_mf < last)
        # A gap that is short enough can fall between the steps in frequency.
        gapped = any(self.epoch + cumulative.time(share) < first < self.epoch for first, _ in intervals[1:])
        if not gapped and cumulative.share_mf[~clear_mf].sum() <= share:
            return self
        earliest = windowing.reach(self.t_first, self.epoch).duration
        return replace(self, padding=4 * float(_spa_time(binary, np.array(earliest))))

    def outer_window(self, window: Window, binary: Binary) -> Window:
        """Return a window that is one over all of `window`, and has long tapers within the padding."""
        before, after = self.padding / 4, float(_spa_time(binary, np.array(self.epoch - window.end)))
        return Window(
            np.array([[window.start - 3 * before, window.start - before, window.end + after, window.end + 3 * after]])
        )

    def spectrum(self, windowing: Windowing) -> Spectrum:
        """Cut the segment out."""
        return windowing.spectrum(self.t_first, self.t_last, self.epoch, (self.f_min, self.f_max), self.padding)

    def reach(self, windowing: Windowing, prior: Prior, best_fit: bool = False) -> Reach:
        """Return how much of a waveform the segment and its taper hold. A `best_fit` needs lower frequencies too."""
        reach = windowing.reach(self.t_first, prior.bounds["lisa_time"][1])
        return Reach(reach.f_min if best_fit else self.f_min, reach.duration + self.padding, reach.least)


def _spa_time(binary: Binary, duration: Real) -> Real:
    """Return the SPA time that long before the merger, plus the length of the ringdown."""
    duration = np.maximum(duration, binary.time_scale)
    return spa_time(duration, frequency_before_merger(binary.chirp_mass, duration)) + 150 * binary.time_scale


def negligible_share(ln_likelihood: float) -> float:
    """Return the share of SNR^2 that may be left out of a signal whose best ln L is given."""
    return _NEGLIGIBLE / max(2 * ln_likelihood, 1.0)
