"""Figures of the best fit against the data."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from mpirift.constants import DAY
from mpirift.diagnosis.best_fit import BestFit
from mpirift.lisa.response import CHANNELS, Track
from mpirift.lisa.strain_sensitivity import sensitivity_towards, strain_sensitivity
from mpirift.numerics.arrays import Boolean, Real
from mpirift.report.style import COLOURS, GREY, PAGE_WIDTH, add_legend
from mpirift.waveforms.harmonics import distinct_modes, polarisations
from mpirift.waveforms.interface import basis_spectra

#: The best fit's zero crossings that are shown before its loudest moment.
_CROSSINGS = 22
_N_BANDS = 160


def whitened_figure(fit: BestFit, label: str) -> Figure:
    """Draw each channel's whitened data and best fit about the merger, over their difference."""
    figure = Figure(figsize=(PAGE_WIDTH, 0.8 + 1.85 * len(fit.channels)), layout="constrained")
    panels = figure.subplots(2 * len(fit.channels), sharex=True, height_ratios=[2.3, 1] * len(fit.channels))
    series = {channel: fit.whitened_series(fit.strain_cf, channel) for channel in fit.channels}
    time_t, loudest_t = series[int(fit.snr_c.argmax())]
    crossings = np.flatnonzero(np.diff(loudest_t[: time_t.size // 2] > 0))
    first = max([np.argmax(abs(loudest_t) > 0.01 * abs(loudest_t).max()), *crossings[-_CROSSINGS:][:1]])
    shown = slice(first, time_t.size // 2 + max((time_t.size // 2 - first) // 3, 20))
    span = np.ptp(time_t[shown])
    unit, seconds = ("d", DAY) if span > 4 * DAY else ("h", 3600) if span > 4 * 3600 else ("min", 60)
    time_t = time_t[shown] / seconds
    for channel, above, below in zip(fit.channels, panels[::2], panels[1::2], strict=True):
        data_t, best_t = fit.whitened_series(fit.spectrum.strain_cf, channel)[1][shown], series[channel][1][shown]
        above.plot(time_t, data_t, color="#b0b0b0", linewidth=2.8 if abs(best_t).max() > 10 else 1.2, label="Data")
        above.plot(time_t, best_t, color=COLOURS[0], linewidth=0.9, label="Best fit")
        below.axhspan(-1, 1, color=COLOURS[1], alpha=0.25, linewidth=0, label=r"Noise, $\pm 1\sigma$")
        below.plot(time_t, data_t - best_t, color="black", linewidth=0.6, label="Residual")
        reach = max(3.8, 1.1 * abs(data_t - best_t).max())
        below.yaxis.set_major_locator(MaxNLocator(3, integer=True, symmetric=True))
        above.set(ylabel=rf"Whitened ${CHANNELS[channel]}$ [$\sigma$]")
        below.set(ylabel=r"Res. [$\sigma$]", ylim=(-reach, reach), xlim=time_t[[0, -1]])
    panels[-1].set_xlabel(f"Time after the merger reaches LISA [{unit}]")
    figure.align_ylabels()
    add_legend(figure, [handle for axes in panels[:2] for handle in axes.get_legend_handles_labels()[0]], label)
    return figure


class Strains(NamedTuple):
    """Characteristic strains. The integral of (signal / noise)^2 over ln f is the SNR^2."""

    f: Real
    #: The root of f S_n, for the sensitivity S_n of the channels that are used.
    noise_f: Real
    #: The same for the position and the polarisation of the source's (2,2) mode.
    own_noise_f: Real
    #: 2 f sqrt(|h+|^2 + |hx|^2) of each mode, and whether it passes that frequency while the data are taken.
    mode_mf: Real
    observed_mf: Boolean
    #: The same for the sum of all modes, as far as they are observed.
    total_f: Real

    @classmethod
    def of(cls, fit: BestFit) -> Strains:
        """Describe the best fit, over the band that was analysed."""
        observation, source, waveform = fit.problem.observation, fit.source, fit.likelihood.best_waveform
        f = np.geomspace(fit.spectrum.f[0], fit.spectrum.f[-1], 4 * _N_BANDS)
        inverse_psd_cf = np.isin(range(len(CHANNELS)), fit.channels)[:, None] / observation.psd(f)
        noise_f = np.sqrt(f * strain_sensitivity(observation.instrument, fit.lisa_time, f, inverse_psd_cf))
        angles = source["iota"], source["phase"], source["psi"]
        strain_mpf = polarisations(fit.problem.model.modes, basis_spectra(waveform, f), *angles)
        mode_mf = 2 * f * np.linalg.norm(strain_mpf, axis=1)
        mode_mf *= (f < waveform.f_max) / source["luminosity_distance"]
        edges = np.ravel(observation.observed_intervals)
        time_mf, position = waveform.times(f), (source["ecliptic_longitude"], source["ecliptic_latitude"])
        observed_mf = np.searchsorted(edges, time_mf + fit.lisa_time) % 2 == 1
        # Before the data begin LISA is taken to stand still, for its orbits may not be known there.
        track = Track.of(observation.instrument, f, np.maximum(time_mf[:1], edges[0] - fit.lisa_time), fit.lisa_time)
        # The polarisation turns as a binary precesses, and is taken where the signal is loudest.
        loudest_p = strain_mpf[0, :, np.argmax(mode_mf[0] / noise_f * (observed_mf[0] + 1e-9))]
        own_noise_f = np.sqrt(f * sensitivity_towards(track, position, loudest_p, inverse_psd_cf))
        # Different modes pass one frequency at different times, so their interference averages out.
        return cls(f, noise_f, own_noise_f, mode_mf, observed_mf, np.linalg.norm(mode_mf * observed_mf, axis=0))


def strain_figure(fit: BestFit, label: str) -> Figure:
    """Draw the characteristic strain of the best fit, its modes and the residual against LISA's sensitivity."""
    strains, modes = Strains.of(fit), distinct_modes(fit.problem.model.modes)
    figure = Figure(figsize=(PAGE_WIDTH, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.plot(strains.f, strains.noise_f, color="black", label=r"LISA, $\sqrt{f S_n}$", zorder=3)
    axes.plot(strains.f, strains.own_noise_f, color="black", linewidth=0.7, linestyle="--", label="Towards the source")
    if fit.spectrum.noisy:
        centre_f, excess_f = _residual_excess(fit)
        noise_f = np.exp(np.interp(np.log(centre_f), np.log(strains.f), np.log(strains.noise_f)))
        axes.plot(centre_f, noise_f * np.sqrt(excess_f), color=GREY, linewidth=0.8, label="Residual")
    total_f = np.where(strains.total_f > 0, strains.total_f, np.nan)
    axes.plot(strains.f, total_f, color=COLOURS[0], linewidth=1.8, label=r"Best fit, $2f\,|\tilde{h}|$")
    axes.fill_between(
        strains.f, strains.own_noise_f, np.fmax(total_f, strains.own_noise_f), color=COLOURS[0], alpha=0.1, lw=0
    )
    for m, (ell, order) in enumerate(modes):
        colour = COLOURS[1 + m % 5] if len(modes) > 1 else COLOURS[0]
        seen_f, unseen_f = (
            np.where(kept_f, strains.mode_mf[m], np.nan) for kept_f in (strains.observed_mf[m], ~strains.observed_mf[m])
        )
        axes.plot(strains.f, unseen_f, color=colour, linewidth=0.8, linestyle=":")
        if len(modes) > 1:
            axes.plot(
                strains.f,
                seen_f,
                color=colour,
                linewidth=0.8,
                linestyle=("-", "--")[m // 5 % 2],
                label=f"({ell}, {order})",
            )
    if not strains.observed_mf.all():
        axes.plot([], [], color=GREY, linewidth=0.8, linestyle=":", label="Not in the data")
    axes.set(
        xscale="log",
        yscale="log",
        xlim=strains.f[[0, -1]],
        ylim=(
            min(strains.noise_f.min(), strains.total_f.max()) / 8,
            3 * max(strains.mode_mf.max(), strains.noise_f.max()),
        ),
        xlabel="Frequency [mHz]",
        ylabel="Characteristic strain",
    )
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5) if strains.f[-1] > 20 * strains.f[0] else (1, 1.5, 2, 3, 5, 7)),
        minor_formatter=NullFormatter(),
        major_formatter=lambda f, _: f"{1e3 * f:g}",
    )
    add_legend(figure, axes.get_legend_handles_labels()[0], label, 5)
    return figure


def _residual_excess(fit: BestFit) -> tuple[Real, Real]:
    """Return frequencies, and the residual's power about each over the noise's."""
    spectrum = fit.spectrum
    used_cf = spectrum.weight_cf > 0
    used_f = used_cf.any(axis=0)
    power_cf = 2 * abs(spectrum.strain_cf - fit.strain_cf) ** 2 / spectrum.observed_time
    excess_cf = np.divide(power_cf, fit.problem.observation.psd(spectrum.f), out=0 * power_cf, where=used_cf)
    return _banded(spectrum.f[used_f], excess_cf.sum(axis=0)[used_f] / used_cf.sum(axis=0)[used_f], _N_BANDS)


def _banded(f: Real, power_f: Real, n_bands: int) -> tuple[Real, Real]:
    """Return mean frequencies and powers in bands of equal ratio, widened where they would hold under four bins."""
    firsts = np.unique(np.searchsorted(f, np.geomspace(f[0], f[-1], n_bands, endpoint=False)) // 4 * 4)
    size_f = np.diff(firsts, append=f.size)
    return np.add.reduceat(f, firsts) / size_f, np.add.reduceat(power_f, firsts) / size_f
