"""The signal that one source leaves in A, E and T, at every frequency asked for."""

from collections.abc import Callable

import numpy as np

from mpirift.lisa import frames
from mpirift.lisa.response import Instrument, Track, channel_spectra
from mpirift.numerics.arrays import Boolean, Complex, Real, blocks
from mpirift.numerics.fastmath import phasors
from mpirift.parameters.parameter import Source
from mpirift.waveforms.harmonics import Mode, polarisation_weights, viewed
from mpirift.waveforms.interface import PrecessingWaveform, Waveform, basis_spectra

#: A window, between 0 and 1, as a function of mission time.
WindowFunction = Callable[[Real], Real | Boolean]


def arrival_time(instrument: Instrument, source: Source) -> float:
    """Return the source's `lisa_time`."""
    return float(
        frames.lisa_time(
            instrument.orbits, source["coalescence_time"], source["ecliptic_longitude"], source["ecliptic_latitude"]
        )
    )


def signal_spectra(
    waveform: Waveform,
    modes: tuple[Mode, ...],
    source: Source,
    instrument: Instrument,
    f: Real,
    window: WindowFunction | None = None,
    epoch: float = 0.0,
    fade: Callable[[Real], Real] | None = None,
) -> Complex:
    """Return the A, E and T spectra (1/Hz) at ascending positive frequencies, with time counted from `epoch`.

    Each frequency of each mode is scaled by the `window` at the time when it reaches LISA, and by the `fade`.
    """
    sky, lisa_time = (source["ecliptic_longitude"], source["ecliptic_latitude"]), arrival_time(instrument, source)
    weight_mp = polarisation_weights(
        modes, source["iota"], source["phase"], source["psi"], isinstance(waveform, PrecessingWaveform)
    )
    weight_mp /= source["luminosity_distance"]
    strain_cf, end = np.zeros((3, f.size), complex), int(np.searchsorted(f, waveform.f_max))
    for block in blocks(end):
        if not (fade_mf := np.ones((1, 1)) if fade is None else fade(f[block])).any():
            continue
        strain_mpf, time_mf = viewed(modes, basis_spectra(waveform, f[block]), source["iota"]), waveform.times(f[block])
        if window is not None:
            fade_mf = fade_mf * window(time_mf + lisa_time)
        track = Track.of(instrument, f[block], time_mf, lisa_time)
        delay_f = phasors(f[block] * (epoch - lisa_time))
        strain_cf[:, block] = channel_spectra(track, strain_mpf * fade_mf[:, None], weight_mp, *sky) * delay_f
    return strain_cf


def barycentre_time(instrument: Instrument, source: Source) -> float:
    """Return the `coalescence_time` of a source that has a `lisa_time`."""
    sky = source["ecliptic_longitude"], source["ecliptic_latitude"]
    return float(frames.coalescence_time(instrument.orbits, source["lisa_time"], *sky))
