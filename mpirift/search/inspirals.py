"""Inspirals whose merger falls in a gap or after the data.

The bank takes the last cycles before the edge for a heavier binary's merger, so this hypothesis must be tried too.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mpirift.constants import DAY
from mpirift.data.observation import Observation
from mpirift.numerics.arrays import Range
from mpirift.parameters.binary import Binary, component_masses, frequency_before_merger
from mpirift.search.bank import LONGEST, MODEL, BankRanges
from mpirift.search.scan import FilterSegment
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model

#: How far (s) beyond the edge a merger is sought, and the frequency (Hz) above which an inspiral adds little.
_HORIZON, _F_MAX = 2 * DAY, 8e-3
_LN_CHIRP_MASS_STEP = 0.015


class Inspiral(NamedTuple):
    """The best match, and the times over which it could trigger the bank."""

    snr: float
    binary: Binary
    lisa_time: float
    times: Range


def loudest_inspiral(observation: Observation, ranges: BankRanges, time: float) -> Inspiral | None:
    """Return the best inspiral that the next gap or the end of the data cuts off, if that is near enough to `time`."""
    intervals = observation.observed_intervals
    ends = zip((last for _, last in intervals), [*(first for first, _ in intervals[1:]), np.inf], strict=True)
    edge, resumption = next(gap for gap in ends if time < gap[1])
    times = edge - 2 * LONGEST, min(resumption, edge + 2 * LONGEST)
    if not times[0] <= time <= times[1]:
        return None
    series, t_first, t_last = observation.series, edge - _HORIZON, min(resumption, edge + _HORIZON)
    before = series.with_gaps([(0, series.grid.index(t_first)), (series.grid.index(edge) + 1, series.grid.size)])
    if (segment := FilterSegment.of(replace(observation, series=before), (t_first, t_last), _F_MAX)) is None:
        return None
    model, (low, high), best = load_model(MODEL), ranges.chirp_masses, None
    mass_ratio, spins = (
        float(np.clip(0.5, *ranges.mass_ratio)),
        np.clip(0.0, *np.transpose([ranges.spin_1z, ranges.spin_2z])),
    )
    for chirp_mass in np.geomspace(low, high, 1 + int(np.log(high / low) / _LN_CHIRP_MASS_STEP)).tolist():
        binary = Binary(*component_masses(chirp_mass, mass_ratio), *spins.tolist())
        waveform = model.generate(binary, Reach(observation.f_min, np.inf))
        band = segment.filter.within(frequency_before_merger(chirp_mass, t_last - t_first), waveform.f_max)
        if band.f.size < 8:
            continue
        strain_f, time_f = waveform.spectra(band.f)[0], np.maximum.accumulate(waveform.times(band.f)[0])
        strain_f = (strain_f / abs(strain_f).max()).astype(np.complex64)
        time_t, snr_squared_t = segment.series(band, strain_f)
        # The filter divides by the whole template's power, of which the data hold only a share.
        share_f = np.cumsum(band.weight_cf[0] * abs(strain_f) ** 2, dtype=float)
        held_t = np.interp(edge - time_t, time_f, share_f) - np.interp(t_first - time_t, time_f, share_f)
        # Nor can less than a few cycles be told from the taper's own ringing.
        n_cycles_t = np.interp(edge - time_t, time_f, band.f, left=0) * (edge - np.maximum(t_first, time_t + time_f[0]))
        snr_squared_t = np.divide(
            snr_squared_t * share_f[-1],
            held_t,
            out=np.zeros(time_t.size),
            where=(time_t > edge) & (n_cycles_t > 5) & (held_t > 0),
        )
        if (snr := float(np.sqrt(snr_squared_t.max()))) > (best.snr if best else 0.0):
            best = Inspiral(snr, binary, float(time_t[snr_squared_t.argmax()]), times)
    return best
