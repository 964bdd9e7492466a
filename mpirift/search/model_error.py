"""How well a residual is explained by the error of a source's waveform model.

Such an error follows the source's own tracks in time and frequency. It is taken as a Gaussian process: the fitted
signal, and each mode in each polarisation, times smooth functions of frequency. The size of each group of those is
the one that the residual favours (MacKay's evidence approximation). Axis n runs over the functions.
"""

import numpy as np

from mpirift.data.glitch import wavelet
from mpirift.data.simulate import simulation_reach
from mpirift.data.spectrum import Spectrum
from mpirift.lisa.response import Track, mode_signals
from mpirift.lisa.signal import arrival_time
from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.fastmath import phasors
from mpirift.parameters.parameter import SKY_PARAMETERS, Source
from mpirift.waveforms.interface import Model
from mpirift.waveforms.registry import load_model

#: The smooth functions are Gaussians of this width in ln f.
_WIDTH = 0.1
#: The error is at most this share of the signal or, since precession moves power between them, of any mode.
_MOST_OF_SIGNAL, _MOST_OF_MODE = 0.5, 1.0
#: The inspiral and the merger have sizes of their own. They part at this M f of the (2,2) mode.
_PLUNGE = 0.03
#: What a group that is used costs, in 2 ln(Bayes factor).
_GROUP_COST = 3.0
_N_ITERATIONS = 25


def model_error_evidence(spectrum: Spectrum, model: Model, source: Source) -> float:
    """Return 2 ln of the Bayes factor for an error of the model, against noise, in the spectrum of a residual."""
    basis_nx, group_n, most_g = _basis(spectrum, model, source)
    if not len(basis_nx):
        return 0.0
    gram_nn, data_n = (
        basis_nx.conj() @ basis_nx.T,
        basis_nx.conj() @ (spectrum.strain_cf * np.sqrt(spectrum.weight_cf)).ravel(),
    )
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


def _basis(spectrum: Spectrum, model: Model, source: Source) -> tuple[Complex, np.ndarray, Real]:
    """Return the whitened functions, the group of each, and the largest size of each group."""
    observation, f, usual = spectrum.observation, spectrum.f, load_model("IMRPhenomXHM")
    lisa_time, binary = arrival_time(observation.instrument, source), usual.binary(source)
    reach = simulation_reach(observation.f_min, lisa_time - observation.start_time)
    fitted_cf = spectrum.signal(model.generate(model.binary(source), reach), model.modes, source)(f)
    waveform = usual.generate(binary, reach)
    time_mf = waveform.times(f)
    strain_mf = waveform.spectra(f) * observation.series.is_observed(time_mf + lisa_time)
    # A mode that these masses and spins nearly lack may be there all the same.
    strain_mf = np.maximum(abs(strain_mf), 0.1 * abs(strain_mf[0])) * np.exp(1j * np.angle(strain_mf))
    strain_mf *= phasors(f * (spectrum.epoch - lisa_time)) * (0.3 / source["luminosity_distance"])
    track = Track.of(observation.instrument, f, time_mf, lisa_time)
    signal_mcpf = mode_signals(track, strain_mf[:, None], source[SKY_PARAMETERS[0]], source[SKY_PARAMETERS[1]])
    parts = [(1.0, fitted_cf[None])]
    parts += zip([m / 2 for _, m in usual.modes], signal_mcpf.swapaxes(1, 2))
    rows, groups = [], []
    for number, (half_m, signal_pcf) in enumerate(parts):
        for centre in np.exp(np.arange(np.log(f[0]), np.log(f[-1]), 1.5 * _WIDTH)).tolist():
            part_px = (signal_pcf * (np.sqrt(spectrum.weight_cf) * wavelet(f, centre, _WIDTH)[0])).reshape(
                len(signal_pcf), -1
            )
            for row_x in part_px[np.linalg.norm(part_px, axis=1) > 1]:
                rows.append(row_x)
                groups.append(2 * number + (centre * binary.time_scale > _PLUNGE * half_m))
    return np.array(rows), np.array(groups), np.repeat([_MOST_OF_SIGNAL, *[_MOST_OF_MODE] * len(usual.modes)], 2)
