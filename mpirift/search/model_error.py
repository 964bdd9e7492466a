"""How well a residual is explained by the error of a source's waveform model.

Such an error follows the source's own tracks in time and frequency. It is taken as a Gaussian process: the fitted
signal, and each mode in each polarisation, times smooth functions of frequency. The size of each group of those is
the one that the residual favours (MacKay's evidence approximation). Axis n runs over the functions.
"""

from collections.abc import Iterator

import numpy as np

from mpirift.data.glitch import wavelet
from mpirift.data.simulate import simulation_reach
from mpirift.data.spectrum import Spectrum
from mpirift.lisa.response import Track, mode_signals
from mpirift.lisa.signal import arrival_time
from mpirift.numerics.arrays import Complex, Integer, Real
from mpirift.numerics.fastmath import phasors
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import SKY_PARAMETERS, Source
from mpirift.waveforms.registry import load_model

#: The smooth functions are Gaussians of these widths in ln f. The first is a constant.
_WIDTHS = 100.0, 0.4, 0.1
#: The error is at most this share of the signal or, since precession moves power between them, of any mode.
_MOST_OF_SIGNAL, _MOST_OF_MODE = 0.5, 1.0
#: The inspiral and the merger have sizes of their own. They part at this M f of the (2,2) mode.
_PLUNGE = 0.03
#: What a group that is used costs, in 2 ln(Bayes factor).
_GROUP_COST = 3.0
_N_ITERATIONS = 15


def model_error_evidence(spectrum: Spectrum, source: Source, fitted_cf: Complex) -> float:
    """Return 2 ln of the Bayes factor for an error of the model, against noise, in the spectrum of a residual."""
    basis_nx, group_n, most_g = _basis(spectrum, source, fitted_cf)
    if not len(basis_nx):
        return 0.0
    data_x = (spectrum.strain_cf * np.sqrt(spectrum.weight_cf))[spectrum.product.channels].ravel()
    gram_nn, data_n = basis_nx.conj() @ basis_nx.T, basis_nx.conj() @ data_x
    count_g, square_g = np.bincount(group_n, minlength=most_g.size), (0.03 * most_g) ** 2
    for _ in range(_N_ITERATIONS):
        size_n = np.sqrt(square_g[group_n])
        inverse_nn = np.linalg.inv(matrix_nn := np.eye(size_n.size) + gram_nn * np.outer(size_n, size_n))
        fit_n = inverse_nn @ (size_n * data_n)
        measured_g = count_g - np.bincount(group_n, inverse_nn.diagonal().real, most_g.size)
        found_g = np.bincount(group_n, abs(size_n * fit_n) ** 2, most_g.size) / 2
        square_g = np.minimum(found_g / (measured_g + 1e-9), most_g**2)
    gain = np.vdot(size_n * data_n, fit_n).real - 2 * np.linalg.slogdet(matrix_nn)[1]
    return float(gain - _GROUP_COST * np.minimum(measured_g, 1).sum())


def _basis(spectrum: Spectrum, source: Source, fitted_cf: Complex) -> tuple[Complex, Integer, Real]:
    """Return the whitened functions, the group of each, and the largest size of each group."""
    f, time_scale, rows, keys = spectrum.f, Binary.of(source).time_scale, [], []
    for number, (half_m, signal_pcf) in enumerate(_signals(spectrum, source, fitted_cf)):
        signal_pcf = (signal_pcf * np.sqrt(spectrum.weight_cf))[:, spectrum.product.channels]
        for width in _WIDTHS:
            for centre in np.exp(np.arange(np.log(f[0]), np.log(f[-1]), 1.5 * width)).tolist():
                part_px = (signal_pcf * wavelet(f, centre, width)[0]).reshape(len(signal_pcf), -1)
                loud_px = part_px[np.linalg.norm(part_px, axis=1) > 2]
                rows += list(loud_px)
                keys += [(number, width, centre * time_scale > _PLUNGE * half_m)] * len(loud_px)
    key_gd, group_n = np.unique(np.reshape(keys, (-1, 3)), axis=0, return_inverse=True)
    return np.array(rows), group_n, np.where(key_gd[:, 0] == 0, _MOST_OF_SIGNAL, _MOST_OF_MODE)


def _signals(spectrum: Spectrum, source: Source, fitted_cf: Complex) -> Iterator[tuple[float, Complex]]:
    """Yield m / 2 and the signal, by polarisation: the fitted one, and then each mode that a merger has."""
    observation, f = spectrum.observation, spectrum.f
    lisa_time, sky = arrival_time(observation.instrument, source), [source[name] for name in SKY_PARAMETERS]
    reach = simulation_reach(observation.f_min, lisa_time - observation.start_time)
    yield 1.0, fitted_cf[None]
    usual = load_model("IMRPhenomXHM")
    waveform = usual.generate(usual.binary(source), reach)
    strain_mf, time_mf, half_m = waveform.spectra(f), waveform.times(f), [m / 2 for _, m in usual.modes]
    # A mode that these masses and spins nearly lack may be there all the same.
    strain_mf = np.maximum(abs(strain_mf), 0.1 * abs(strain_mf[0])) * np.exp(1j * np.angle(strain_mf))
    # The (5,5) and (6,6) modes are made by stretching the (4,4).
    for stretch in (5 / 4, 6 / 4):
        time_f = waveform.times(f / stretch)[m := usual.modes.index((4, 4))]
        phase_f = np.cumsum((time_f + np.append(time_f[0], time_f[:-1])) / 2) * (f[1] - f[0])
        strain_mf = np.vstack([strain_mf, abs(waveform.spectra(f / stretch)[m]) * phasors(-phase_f)])
        time_mf, half_m = np.vstack([time_mf, time_f]), [*half_m, 2 * stretch]
    strain_mf *= observation.series.is_observed(time_mf + lisa_time) * phasors(f * (spectrum.epoch - lisa_time))
    track = Track.of(observation.instrument, f, time_mf, lisa_time)
    signal_mcpf = mode_signals(track, strain_mf[:, None] * (0.3 / source["luminosity_distance"]), sky[0], sky[1])
    yield from zip(half_m, signal_mcpf.swapaxes(1, 2), strict=True)
