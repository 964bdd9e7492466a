"""The segment: the part of the data, in time and in frequency, that holds one signal."""

import math
from dataclasses import dataclass, replace

from mpirift.constants import DAY
from mpirift.data.observation import Observation
from mpirift.data.simulate import simulation_reach
from mpirift.data.spectrum import Spectrum
from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.numerics.arrays import Range
from mpirift.parameters.prior import Prior
from mpirift.waveforms.interface import Reach

#: The SNR^2 that may be left out at each end of the signal. That moves no posterior by more than 0.03 of its width.
_NEGLIGIBLE = 1e-3
#: The SNR^2 that a Fourier bin at an end of the band may hold, and the most time that is added to achieve that.
_EDGE_BIN, _LONGEST_MARGIN = 0.05, 30 * DAY


@dataclass(frozen=True)
class Segment:
    """A range of time and frequency, and the `epoch` near the merger from which its spectrum counts time.

    The times hold all of a faded template, so they reach beyond the data if an end of those cuts the signal.
    """

    t_first: float
    t_last: float
    epoch: float
    f_min: float
    f_max: float

    @classmethod
    def holding(
        cls,
        cumulative: CumulativeSnr,
        share: float,
        observation: Observation,
        merger_times: Range,
        epoch: float,
        time_scale: float,
        f_min: float = 0.0,
    ) -> Segment:
        """Return the segment that holds all but `share` of a signal's SNR^2, wherever in `merger_times` it merges."""
        f_min = max(f_min, observation.f_min)
        margin, (first, last) = 300 * time_scale + 2 / f_min, cumulative.fade.times(f_min)
        is_resumed = observation.between(epoch, merger_times[1] + margin).series.grid.size > 0
        # Where the data cut the signal, every template that fits them lies as the best one does.
        return cls(
            max(merger_times[0] + 1.25 * cumulative.faded.time(share), epoch + first) - margin,
            min(merger_times[1], epoch + last if last < 0 and not is_resumed else math.inf) + margin,
            epoch,
            f_min,
            min(observation.f_max, 1.3 * float(max(cumulative.f[-1], is_resumed * cumulative.fade.sweep.f_max))),
        )

    def resolving(self, cumulative: CumulativeSnr, ln_likelihood: float, observation: Observation) -> Segment:
        """Lengthen the segment, within the data, until the Fourier bins at the band's ends hold little of the signal.

        A band that ends where the signal is loud makes the template ring, long before and after its own times. The ends
        move out to round times, so that analyses from different starts see the same Fourier bins.
        """
        margin = min(ln_likelihood * cumulative.faded.edge_density / _EDGE_BIN, _LONGEST_MARGIN)
        first = min(max(self.t_first - margin, observation.start_time), self.t_first)
        last = max(min(self.t_last + margin, observation.end_time), self.t_last)
        if margin > (span := observation.end_time - observation.start_time):
            # Even all of the data leave much in that bin, so its place must depend on their length alone.
            return replace(self, t_first=first, t_last=first + span * max(math.ceil((last - first) / span), 2))
        coarse = 2.0 ** math.floor(math.log2((last - first) / 4))

        def rounded(time: float, side: int, end: float) -> float:
            """Beyond the data, more room only costs time."""
            far, near = (side * unit * math.ceil(side * time / unit) for unit in (coarse, coarse / 16))
            return side * max(min(side * far, side * end), side * near)

        return replace(
            self, t_first=rounded(first, -1, observation.start_time), t_last=rounded(last, 1, observation.end_time)
        )

    def spectrum(self, observation: Observation) -> Spectrum:
        """Cut the segment out."""
        return Spectrum.of(observation, (self.t_first, self.t_last), self.epoch, (self.f_min, self.f_max))

    def reach(self, observation: Observation, prior: Prior, best_fit: bool = False) -> Reach:
        """Return how much of a waveform the segment holds. A `best_fit` needs lower frequencies too."""
        duration = prior.bounds["lisa_time"][1] - max(self.t_first, observation.start_time)
        reach = simulation_reach(observation.f_min, duration)
        return reach if best_fit else replace(reach, f_min=self.f_min)


def negligible_share(ln_likelihood: float) -> float:
    """Return the share of SNR^2 that may be left out of a signal whose best ln L is given."""
    return _NEGLIGIBLE / max(2 * ln_likelihood, 1.0)
