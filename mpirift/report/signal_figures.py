"""Figures of the best fit against the data."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from mpirift.constants import DAY
from mpirift.diagnosis.best_fit import BestFit
from mpirift.lisa.response import CHANNELS
from mpirift.numerics.arrays import Real
from mpirift.report.style import COLOURS, GREY, PAGE_WIDTH

#: The best fit's zero crossings that are shown before its loudest moment.
_CROSSINGS = 22
_N_BANDS = 160


def whitened_figure(fit: BestFit) -> Figure:
    """Draw each channel's whitened data and best fit about the merger, over their difference."""
    figure = Figure(figsize=(PAGE_WIDTH, 0.6 + 1.85 * len(fit.channels)), layout="constrained")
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
    figure.legend(
        handles=[handle for axes in panels[:2] for handle in axes.get_legend_handles_labels()[0]],
        loc="outside upper center",
        ncols=4,
    )
    return figure


def strain_figure(fit: BestFit) -> Figure:
    """Draw the characteristic strain of the best fit, its modes and the residual against the noise's."""
    spectrum, modes = fit.spectrum, fit.problem.model.modes
    figure = Figure(figsize=(PAGE_WIDTH, 0.8 + 1.95 * len(fit.channels)), layout="constrained")
    panels = figure.subplots(len(fit.channels), sharex=True, squeeze=False)[:, 0]
    coarse, amplitude_mcf, _ = fit.by_mode
    for channel, axes in zip(fit.channels, panels, strict=True):
        used = spectrum.weight_cf[channel] > 0
        f, best_f = spectrum.f[used], fit.strain_cf[channel, used]
        smooth_f = np.geomspace(f[0], f[-1], 1000)
        noise_f = np.sqrt(smooth_f * fit.problem.observation.psd(smooth_f)[channel])
        if spectrum.noisy:
            centre_f, power_f = _banded(f, abs(spectrum.strain_cf[channel, used] - best_f) ** 2, _N_BANDS)
            axes.plot(
                centre_f,
                np.sqrt(2 * centre_f * power_f / spectrum.window.integral(2)),
                color=GREY,
                alpha=0.7,
                linewidth=0.8,
                label="Residual",
            )
        axes.plot(smooth_f, noise_f, color="black", linestyle="--", label=r"Noise, $\sqrt{f S_n}$")
        centre_f, power_f = _banded(f, abs(best_f) ** 2, 4 * _N_BANDS)
        signal_f = 2 * centre_f * np.sqrt(power_f)
        axes.plot(centre_f, signal_f, color=COLOURS[0], linewidth=1.4, label=r"Best fit, $2f\,|\tilde{h}|$", zorder=3)
        for m, mode in enumerate(modes if len(modes) > 1 else ()):
            centre_f, power_f = _banded(coarse, amplitude_mcf[m, channel] ** 2, 4 * _N_BANDS)
            axes.plot(
                centre_f,
                2 * centre_f * np.sqrt(power_f),
                color=COLOURS[1 + m % 5],
                linewidth=0.8,
                linestyle=("-", "-.", ":")[m // 5 % 3],
                label=f"({mode[0]}, {mode[1]})",
            )
        floor = min(np.quantile(noise_f[noise_f > 0], 0.02), signal_f.max()) / 8
        axes.set(
            xscale="log",
            yscale="log",
            xlim=f[[0, -1]] * [0.98, 1],
            ylim=(floor, 3 * max(signal_f.max(), noise_f.max())),
            ylabel=f"Characteristic strain in ${CHANNELS[channel]}$",
        )
    panels[-1].set_xlabel("Frequency [mHz]")
    panels[-1].xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        minor_formatter=NullFormatter(),
        major_formatter=lambda f, _: f"{1e3 * f:g}",
    )
    figure.legend(
        handles=panels[0].get_lines(),
        loc="outside upper center",
        ncols=8,
        columnspacing=1.1,
        handlelength=1.5,
        handletextpad=0.5,
    )
    return figure


def _banded(f: Real, power_f: Real, n_bands: int) -> tuple[Real, Real]:
    """Return mean frequencies and powers in bands of equal ratio, widened where they would hold under four bins."""
    firsts = np.unique(np.searchsorted(f, np.geomspace(f[0], f[-1], n_bands, endpoint=False)) // 4 * 4)
    size_f = np.diff(firsts, append=f.size)
    return np.add.reduceat(f, firsts) / size_f, np.add.reduceat(power_f, firsts) / size_f
