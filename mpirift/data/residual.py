"""Whether what the best fit leaves of the data looks like the noise that the PSD describes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft

from mpirift.constants import DAY
from mpirift.data.band_series import band_centres, band_series, power_of, whitened
from mpirift.data.spectrum import Spectrum
from mpirift.lisa.noise_matrix import Passage
from mpirift.lisa.response import CHANNELS
from mpirift.numerics.arrays import Complex, Real, blocks

#: A variance is flagged when it is this factor from 1, and this many standard errors beyond that.
#: A PSD that is off by 20% changes error bars by 10%.
_TOLERANCE, _SIGMAS = 1.2, 4.5
#: Independent values that a band should hold.
_FEWEST_VALUES = 200
#: Along a signal, bands lie this factor apart, and each has its own time.
_RATIO = 1.25
#: The share of a signal by which other simulators differ from ours.
SIMULATORS_DIFFER = 0.002


def allowed_residual(snr: float) -> float:
    """Return the SNR that a good fit may leave of noise-free data. A posterior sample misses the peak by about 3."""
    return 6 + SIMULATORS_DIFFER * snr


def check_residual(spectrum: Spectrum, best_fit_cf: Complex, passage: Passage | None = None) -> dict[str, Any]:
    """Return the check's result, ready for JSON. `best_fit_cf` is filled, as the data are.

    A PSD that holds only along the signal is checked about the times of its `passage`.

    noise_free     whether the data hold only signals
    residual_snr   the SNR of the residual; in noisy data, of its excess over the expected noise
    variance       the whitened variance of each channel, 1 if the PSD fits
    bands          the same by band: channel, f_min, f_max, variance, its standard error, and whether it fits
    messages       a sentence for each fault. Only stationary noise is blamed on the PSD, by one that begins "The PSD"
    """
    f = spectrum.f
    # Holes lower the power in a bin, and correlate neighbouring bins.
    values_per_bin = (f[1] - f[0]) * spectrum.observed_time
    expected = 2 * values_per_bin
    bands, variance, messages = [], {}, []
    excess, local = 0.0, _along(spectrum, best_fit_cf, passage) if passage and spectrum.noisy else None
    for channel, strain_f, fit_f, weight_f in zip(CHANNELS, spectrum.strain_cf, best_fit_cf, spectrum.weight_cf):
        if not (used := weight_f > 0).any():
            continue
        parts_f = (
            (power_of(strain_f[part] - fit_f[part]) * weight_f[part])[used[part]] / expected for part in blocks(f.size)
        )
        whitened_f = np.concatenate(list(parts_f))
        used_f, excess = f[used], excess + expected * (whitened_f.sum() - spectrum.noisy * whitened_f.size)
        ranges = (slice(None), *_octaves(used_f, round(_FEWEST_VALUES / values_per_bin)))
        measured = (
            local(channel, used_f[bins])
            if local
            else (float(whitened_f[bins].mean()), used_f[bins].size * values_per_bin)
            for bins in ranges
        )
        whole, *parts = (
            {"channel": channel, **_band(used_f[bins], pair[0], pair[1], spectrum.noisy)}
            for bins, pair in zip(ranges, measured)
        )
        bands += parts
        variance[channel] = whole["variance"]
        if misfits := [band for band in parts if not band["fits"]] or [whole] * (not whole["fits"]):
            # The noise of a mixed T is overstated on purpose, where the arms flex.
            is_overstated = channel == "T" and spectrum.observation.instrument.mixing is not None
            lasting = [band for band in misfits if band["variance"] < 1 and not is_overstated]
            if (worst := max(misfits, key=lambda band: band["variance"]))["variance"] > 1:
                bins = slice(*np.searchsorted(f, [worst["f_min"], worst["f_max"]]))
                if _is_stationary(spectrum, (strain_f[bins] - fit_f[bins]) * np.sqrt(weight_f[bins]), worst):
                    lasting = misfits
                else:
                    messages.append(f"For part of the time, channel {channel} holds more than noise: {_span(worst)}.")
            if lasting:
                messages.append(_psd_message(channel, lasting))
    residual_snr = float(np.sqrt(max(excess, 0.0)))
    if not spectrum.noisy and residual_snr > allowed_residual(np.sqrt(spectrum.inner(best_fit_cf, best_fit_cf))):
        messages.append(f"The data are noise-free, yet the best fit leaves a residual of SNR {residual_snr:.1f}.")
    return {
        "noise_free": not spectrum.noisy,
        "residual_snr": residual_snr,
        "variance": variance,
        "bands": bands,
        "messages": messages,
    }


def _along(spectrum: Spectrum, best_fit_cf: Complex, passage: Passage) -> Callable[[str, Real], tuple[float, float]]:
    """Return what gives a channel's variance along a signal, at some frequencies, and the values that it rests on."""
    f, rows = spectrum.f, []
    centres = band_centres(f, _RATIO)
    for series in band_series(spectrum, whitened(spectrum, spectrum.strain_cf - best_fit_cf), centres):
        near_t = abs(series.time_t - passage(np.array(series.f))) < max(DAY, _FEWEST_VALUES / 2 * series.step)
        sums = [series.observed_t[near_t].sum(), *power_of(series.value_ct[:, near_t]).sum(axis=1) / 2]
        rows.append([series.f, *(series.worth * np.array(sums))])
    f_k, count_k, *power_ck = np.reshape(rows, (-1, 2 + len(spectrum.product.channels))).T

    def variance(channel: str, f: Real) -> tuple[float, float]:
        inside_k = (f[0] / _RATIO**0.5 <= f_k) & (f_k <= f[-1] * _RATIO**0.5)
        count = max(count_k[inside_k].sum(), 1e-9)
        return power_ck[spectrum.product.channels.index(CHANNELS.index(channel))][inside_k].sum() / count, count

    return variance


def _is_stationary(spectrum: Spectrum, whitened_f: Complex, band: dict[str, Any]) -> bool:
    """Return whether most of a band's excess power is there at all times, and not only during a signal or a glitch.

    The power of stationary noise is exponentially distributed, so its median over time is ln 2 times its mean.
    """
    power_t, series = (
        power_of(scipy.fft.ifft(whitened_f, scipy.fft.next_fast_len(whitened_f.size))),
        spectrum.observation.series,
    )
    period, start = 1 / (spectrum.f[1] - spectrum.f[0]), series.grid.start
    observed_t = series.is_observed(
        start + (np.arange(power_t.size) * period / power_t.size + spectrum.epoch - start) % period
    )
    share = np.median(power_t[observed_t]) / np.log(2) * observed_t.sum() / power_t.sum()
    return bool(share * band["variance"] - 1 > 0.5 * (band["variance"] - 1))


def _octaves(f: Real, fewest_bins: int) -> list[slice]:
    """Split the bins into bands of an octave, or wider where that would hold too few."""
    edges = [0]
    while (edge := max(int(np.searchsorted(f, 2 * f[edges[-1]])), edges[-1] + fewest_bins)) + fewest_bins <= f.size:
        edges.append(edge)
    return list(map(slice, edges, [*edges[1:], f.size], strict=False))


def _band(f: Real, variance: float, n_values: float, noisy: bool) -> dict[str, Any]:
    variance, error = float(variance), float(n_values**-0.5)
    limit = _TOLERANCE * np.exp(min(_SIGMAS * error, 50))
    return {
        "f_min": float(f[0]),
        "f_max": float(f[-1]),
        "variance": variance,
        "error": error,
        "fits": bool(not noisy or 1 / limit < variance < limit),
    }


def _psd_message(channel: str, misfits: list[dict[str, Any]]) -> str:
    worst = max(misfits, key=lambda band: max(band["variance"], 1 / (band["variance"] + 1e-300)))
    others = f" ({len(misfits) - 1} more of its bands are off too)" if len(misfits) > 1 else ""
    return (
        f"The PSD does not fit channel {channel}: {_span(worst)}{others}. The error bars are too "
        f"{'narrow' if worst['variance'] > 1 else 'wide'}; "
        "check [noise] psd and confusion_years, or measure the noise with psd = welch."
    )


def _span(band: dict[str, Any]) -> str:
    return (
        f"from {1e3 * band['f_min']:.3g} to {1e3 * band['f_max']:.3g} mHz the residual has "
        f"{band['variance']:.3g} times the PSD's power"
    )
