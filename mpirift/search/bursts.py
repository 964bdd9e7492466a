"""An alternative explanation of a trigger: a burst that does not chirp.

Two families are tried. Pulses, f^k / (1 + 2 pi i f decay)^2, include spikes and steps in any readout and the
test-mass kicks that LISA Pathfinder saw. Sine-Gaussians stand for anything that rings.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mpirift.data.observation import Observation
from mpirift.likelihood.matched_filter import MatchedFilter
from mpirift.numerics.arrays import Complex, Range
from mpirift.search.bank import F_TOP
from mpirift.search.scan import FilterSegment

_POWERS = np.arange(-3, 1.1, 0.5)
_QUALITIES = (2, 4, 8, 16, 32)
#: A piece of an inspiral rings, and may be a sine-Gaussian of any higher quality.
_BRIEF_QUALITY = 4
#: Seconds added to each end of a burst, for the delayed copies of it that TDI makes.
_MARGIN = 150.0


class Burst(NamedTuple):
    """The best match, the times that it covers, and whether it has too few cycles to be part of an inspiral."""

    snr: float
    times: Range
    brief: bool


def _shapes(whole: MatchedFilter) -> Iterator[tuple[MatchedFilter, Complex, Range, bool]]:
    """Yield each shape's band, its spectrum there, its extent in time and whether it is brief."""
    f_min, f_max = whole.f[0], whole.f[-1]
    ln_f = np.log(whole.f / 1e-3)
    for decay in (0.0, *np.geomspace(0.1 / f_max, 0.5 / f_min, 16)):
        pole_f = (1 + 2j * np.pi * whole.f * decay) ** -2
        for power in _POWERS:
            yield whole, np.exp(power * ln_f) * pole_f, (0.0, 12 * decay), True
    for quality in _QUALITIES:
        for centre in np.exp(np.arange(np.log(f_min), np.log(f_max), 0.7 / quality)):
            width = centre / quality
            band, half_length = whole.within(centre - 5 * width, centre + 5 * width), 0.7 / width
            if band.f.size > 4:
                yield (
                    band,
                    np.exp(-0.5 * ((band.f - centre) / width) ** 2),
                    (-half_length, half_length),
                    quality <= _BRIEF_QUALITY,
                )


def loudest_burst(observation: Observation, times: Range) -> Burst:
    """Return the burst that best matches the data within `times`."""
    segment, best = FilterSegment.of(observation, times, F_TOP), Burst(0.0, times, False)
    if segment is None:
        return best
    for band, strain_f, (before, after), brief in _shapes(segment.filter):
        time_t, snr_squared_t = segment.series(band, (strain_f / abs(strain_f).max()).astype(np.complex64))
        if (snr := float(np.sqrt(snr_squared_t.max()))) > best.snr:
            time = float(time_t[snr_squared_t.argmax()])
            best = Burst(snr, (time + before - _MARGIN, time + after + _MARGIN), brief)
    return best
