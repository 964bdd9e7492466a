"""How a signal's SNR builds up in frequency and in time, from a few hundred frequencies."""

from dataclasses import dataclass

import numpy as np

from mpirift.constants import YEAR
from mpirift.data.observation import Observation
from mpirift.errors import NoSignalError
from mpirift.likelihood.matched_filter import overhead_transfer
from mpirift.likelihood.windowing import Windowing
from mpirift.lisa.response import CHANNELS
from mpirift.lisa.signal import signal_spectra
from mpirift.numerics.arrays import Range, Real
from mpirift.parameters.binary import frequency_before_merger
from mpirift.parameters.parameter import Source
from mpirift.waveforms.interface import Model, Reach, Waveform


@dataclass(frozen=True, eq=False)
class CumulativeSnr:
    """The share of SNR^2 in each mode and frequency step, for a typical orientation, and when it arrives."""

    f: Real
    time_mf: Real
    share_mf: Real

    @classmethod
    def of(
        cls, waveform: Waveform, windowing: Windowing, lisa_time: float, during: Range | None = None
    ) -> "CumulativeSnr":
        """Follow a waveform that merges at `lisa_time` through the band, `during` some times or else the data's."""
        observation = windowing.observation
        first, last = during or (observation.start_time, observation.end_time)
        if not waveform.f_max > 1.1 * observation.f_min:
            raise NoSignalError(f"a signal of these masses ends at {waveform.f_max:.3g} Hz, below the band")
        f = np.geomspace(observation.f_min, min(observation.f_max, waveform.f_max), 512)
        time_mf, psd_f = waveform.times(f), observation.psd(f)[0]
        response_f = abs(overhead_transfer(observation.instrument, f, lisa_time)[0]) ** 2
        power_mf = abs(waveform.spectra(f)) ** 2 * np.divide(
            f * response_f, psd_f, out=np.zeros(f.size), where=psd_f > 0
        )
        power_mf *= (first <= time_mf + lisa_time) & (time_mf + lisa_time <= last)
        if during is None and windowing.missed_merger is not None:
            power_mf *= windowing.window(first, last, lisa_time)(time_mf + lisa_time) ** 2
        if not power_mf[0].sum() > 0:
            raise NoSignalError("a signal of these masses and this time is not in the band while the data last")
        return cls(f, time_mf, power_mf / power_mf.sum())

    def frequency(self, share: float) -> float:
        """Return the frequency below which lies at most `share` of SNR^2."""
        return float(self.f[max(int(np.searchsorted(self.share_mf.sum(axis=0).cumsum(), share)) - 1, 0)])

    def share_below(self, frequency: float) -> float:
        """Invert `frequency`."""
        return float(self.share_mf[:, self.f < frequency].sum())

    def dephasing(self, f_min: float) -> float:
        """Return the r.m.s. change of the (2,2) phase above `f_min`, per unit of ln(total mass), at the best time."""
        weight_f, phase_f = self.share_mf[0] * (self.f >= f_min) + 1e-30, 2 * np.pi * self.f * self.time_mf[0]
        line = np.polynomial.Polynomial.fit(self.f, phase_f, 1, w=np.sqrt(weight_f))
        return float(np.sqrt(np.average((phase_f - line(self.f)) ** 2, weights=weight_f)))

    def time(self, share: float) -> float:
        """Return the time, after merger and so negative, before which arrives at most `share` of SNR^2."""
        order = np.argsort(self.time_mf, axis=None)
        index = np.searchsorted(self.share_mf.ravel()[order].cumsum(), share)
        return min(float(self.time_mf.ravel()[order[index]]), 0.0)

    @property
    def edge_density(self) -> float:
        """The share of SNR^2 per hertz at the two ends of the band."""
        return float(self.share_mf[:, 0].sum() / (self.f[1] - self.f[0])) + self.top_density

    @property
    def top_density(self) -> float:
        """The share of SNR^2 per hertz just below the band's top, or the frequency at which the model is cut off."""
        return float(self.share_mf[:, -2].sum() / (self.f[-1] - self.f[-2]))

    def bandwidth(self, f_min: float = 0.0) -> float:
        """Return the standard deviation of the (2,2) mode's angular frequency above `f_min`."""
        weight_f = self.share_mf[0] * (self.f >= f_min)
        mean = np.average(self.f, weights=weight_f)
        return 2 * np.pi * max(float(np.sqrt(np.average((self.f - mean) ** 2, weights=weight_f))), 0.01 * mean)


def rough_snr(observation: Observation, model: Model, source: Source, *times: Range) -> float:
    """Return the SNR in A and E that arrives within ascending `times`, or the data's span, from 1000 frequencies."""
    edges = np.ravel(times or (observation.start_time, observation.end_time))
    f = np.geomspace(observation.f_min, observation.f_max, 1000)
    # Lower frequencies pass so long before the data that a model may not tell when.
    lead = max(source["coalescence_time"] - edges[0], YEAR)
    f = f[f > 0.4 * frequency_before_merger(model.binary(source).chirp_mass, lead)]
    if f.size < 2:
        return 0.0
    waveform = model.generate(
        model.binary(source),
        Reach(observation.f_min, observation.end_time - observation.start_time),
    )
    strain_cf = signal_spectra(
        waveform,
        model.modes,
        source,
        observation.instrument,
        f,
        lambda time: (np.searchsorted(edges, time) % 2).astype(float),
    )
    used_c, psd_cf = np.isin(CHANNELS, observation.channels) & [True, True, False], observation.psd(f)
    power_cf = np.divide(abs(strain_cf) ** 2, psd_cf, out=np.zeros(psd_cf.shape), where=psd_cf > 0)
    return float(np.sqrt(4 * np.trapezoid(power_cf[used_c].sum(axis=0), f)))
