"""How a signal's SNR builds up in frequency and in time, from a few hundred frequencies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpirift.data.observation import Observation
from mpirift.data.time_series import observed_share
from mpirift.errors import NoSignalError
from mpirift.likelihood.matched_filter import overhead_transfer
from mpirift.lisa.fade import NEAR, Fade, Sweep
from mpirift.lisa.response import CHANNELS
from mpirift.lisa.signal import signal_spectra
from mpirift.numerics.arrays import Range, Real
from mpirift.parameters.parameter import Source
from mpirift.waveforms.harmonics import Mode
from mpirift.waveforms.interface import Model, Reach, Waveform


@dataclass(frozen=True, eq=False)
class CumulativeSnr:
    """The share of the observed SNR^2 by mode and frequency step, for a typical orientation, and when it arrives."""

    f: Real
    time_mf: Real
    share_mf: Real
    faded_mf: Real
    #: The SNR^2 that those are shares of: that in A, of modes of unit weight from overhead, at 1 Mpc.
    total: float
    fade: Fade

    @classmethod
    def of(
        cls, waveform: Waveform, modes: Sequence[Mode], observation: Observation, lisa_time: float, depth: float = NEAR
    ) -> CumulativeSnr:
        """Follow a waveform that merges at `lisa_time` through the band, as far as a fade of some `depth` leaves it."""
        if not waveform.f_max > 1.1 * observation.f_min:
            raise NoSignalError(f"a signal of these masses ends at {waveform.f_max:.3g} Hz, below the band")
        sweep, edge_ib = Sweep.of(waveform, modes, observation.f_min), observation.series.edge_ib - lisa_time
        fade = sweep.fade(edge_ib, depth)
        f_low, f_high = max(observation.f_min, fade.band_mb().min()), min(observation.f_max, fade.band_mb().max())
        f = np.geomspace(f_low, max(min(f_high, waveform.f_max), 1.001 * f_low), 512)
        time_mf, psd_f = waveform.times(f), observation.psd(f)[0]
        response_f = abs(overhead_transfer(observation.instrument, f, lisa_time)[0]) ** 2
        weight_f = 4 * np.log(f[1] / f[0]) * np.divide(f * response_f, psd_f, out=np.zeros(f.size), where=psd_f > 0)
        faded_mf = abs(waveform.spectra(f) * fade(f)) ** 2 * weight_f
        # A frequency is heard for about a cycle, and the highest all through the ringdown.
        half_mf = 0.5 / f + abs(np.gradient(time_mf, axis=1)) / 2
        power_mf = faded_mf * observed_share(edge_ib, time_mf - half_mf, time_mf + half_mf + sweep.ringdown / 10)
        if not (f_low < f_high and power_mf[0].sum() > 0):
            raise NoSignalError("a signal of these masses and this time is not in the band while the data last")
        total = float(power_mf.sum())
        return cls(f, time_mf, power_mf / total, faded_mf / total, total, fade)

    @property
    def faded(self) -> CumulativeSnr:
        """The same for all that the fade leaves, in holes too. Its shares are those of the observed SNR^2."""
        return replace(self, share_mf=self.faded_mf)

    @property
    def quadrupole(self) -> CumulativeSnr:
        """The same for the (2,2) mode alone."""
        return replace(self, time_mf=self.time_mf[:1], share_mf=self.share_mf[:1] / self.share_mf[0].sum())

    def top_frequency(self, share: float) -> float:
        """Return the frequency above which lies at most `share` of SNR^2."""
        return float(self.f[-max(int(np.searchsorted(self.share_mf.sum(axis=0)[::-1].cumsum(), share)), 1)])

    def measured(self, first_n: Real, last_n: Real) -> tuple[Real, Real]:
        """Return the share of SNR^2 that arrives within each span of time, and its leverage.

        The leverage is how many of the five numbers that describe a chirp's phase it measures.
        """
        half_m, ln_f = self.fade.sweep.half_m[:, None], np.log(self.f / self.frequency(0.5))
        phase_mfj = np.exp(np.multiply.outer(ln_f - np.log(half_m), [0, 1, -5 / 3, -1, -2 / 3]))
        basis_nj = np.linalg.qr((phase_mfj * (half_m * np.sqrt(self.share_mf))[..., None]).reshape(-1, 5))[0]
        order = np.argsort(self.time_mf, axis=None)
        share_n, leverage_n = (
            np.diff(np.interp([first_n, last_n], self.time_mf.ravel()[order], part_n[order].cumsum()), axis=0)[0]
            for part_n in (self.share_mf.ravel(), (basis_nj**2).sum(axis=1))
        )
        return share_n, leverage_n

    def orbital_frequency(self) -> float:
        """Return the frequency, times m, about which the modes gather their SNR."""
        half_m = self.fade.sweep.half_m
        return float(half_m @ self.share_mf @ self.f / (2 * half_m**2 @ self.share_mf.sum(axis=1)))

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
        weight_f = self.share_mf[0] * (self.f >= f_min) + 1e-30
        mean = np.average(self.f, weights=weight_f)
        return 2 * np.pi * max(float(np.sqrt(np.average((self.f - mean) ** 2, weights=weight_f))), 0.01 * mean)


def rough_snr(observation: Observation, model: Model, source: Source, *times: Range) -> float:
    """Return the SNR in A and E that arrives within ascending `times`, or the data's span, from 1000 frequencies."""
    edges = np.ravel(times or (observation.start_time, observation.end_time))
    f = np.geomspace(observation.f_min, observation.f_max, 1000)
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
