"""A quick estimate of a source's SNR, in all the data or in a part of them."""

import numpy as np

from mpirift.data.observation import Observation
from mpirift.lisa.response import CHANNELS
from mpirift.parameters import Binary, Source
from mpirift.signals import signal_spectra
from mpirift.waveforms.interface import Model, Range, Reach


def rough_snr(observation: Observation, model: Model, source: Source, times: Range | None = None) -> float:
    """Return the SNR in A and E that arrives within `times`, from a few hundred frequencies. Gaps are ignored."""
    first, last = times or (observation.start_time, observation.end_time)
    f = np.geomspace(observation.f_min, observation.f_max, 1000)
    waveform = model.generate(
        Binary.of(source, tuple(model.validity.extra)),
        Reach(observation.f_min, observation.end_time - observation.start_time),
    )
    strain_cf = signal_spectra(
        waveform,
        model.modes,
        source,
        observation.instrument,
        f,
        lambda time: ((first <= time) & (time <= last)).astype(float),
    )
    used_c, psd_cf = np.isin(CHANNELS, observation.channels) & [True, True, False], observation.psd(f)
    power_cf = np.divide(abs(strain_cf) ** 2, psd_cf, out=np.zeros(psd_cf.shape), where=psd_cf > 0)
    return float(np.sqrt(4 * np.trapezoid(power_cf[used_c].sum(axis=0), f)))
