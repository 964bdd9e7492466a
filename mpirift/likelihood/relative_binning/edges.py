"""The exact (g|g) of the part g of a signal that passes near some holes, as summary data.

For templates near the fiducial waveform, the observed samples of g lie in a space of few dimensions. An orthonormal
basis (axis r) is found from trial signals (axis n): each mode and sideband of the fiducial waveform, times
polynomials in frequency. That is done on a short circle, which holds only g. A merger in a hole can be a thousand times
louder than what is seen, so it is never added to (g|g) and taken out again.
"""

import math

import numpy as np

from mpirift.data.hole_filling import HoleFilling
from mpirift.data.inner_product import inverse_psd, memory
from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import Rows, TimeGrid, fast_length
from mpirift.likelihood.edge_overlaps import EdgeSummary
from mpirift.likelihood.matched_filter import overhead_transfer
from mpirift.likelihood.relative_binning.bins import ORDER
from mpirift.likelihood.relative_binning.fiducial_phase import FiducialPhase
from mpirift.lisa.fade import Fade
from mpirift.lisa.response import ANY_SKY, Instrument, Track, mode_responses
from mpirift.numerics.arrays import Complex, Range, Real, blocks
from mpirift.numerics.fastmath import phasors
from mpirift.waveforms.interface import Waveform, basis_spectra

#: A trial signal is this many times as loud as the fiducial mode, and falls by a factor with each degree.
_LOUDNESS, _DECAY, _DECAY_IN_MERGER = 2.0, 0.4, 0.55
#: After each failed audit it falls more slowly, so that there are this many times as many degrees.
_MORE_DEGREES = (1.0, 2.0, 2.8)
#: A basis vector is kept if the trial signals have this SNR along it. Its square is about the error left in (g|g).
_LEAST_SNR, _LEAST_SNR_IN_SEARCH = 0.1, 0.3
#: A mode that the fiducial waveform nearly lacks is tried with this share of the (2,2) mode's amplitude.
_LEAST_AMPLITUDE = 0.05
#: The segment's own circle is used where it matters, unless it is this many times as long as g needs.
_LONGER_CIRCLE = 8
#: A thinned circle reaches this many times g's top frequency, and this one (Hz), below which the noise weighs most.
#: It keeps at least this many observed samples.
_OVERSAMPLING, _LEAST_NYQUIST, _FEWEST_SAMPLES = 4.0, 4e-3, 256


def edge_summary(
    fade: Fade, fiducial: Waveform, phase: FiducialPhase, amplitude: float, spectrum: Spectrum, refinement: int | None
) -> EdgeSummary | None:
    """Return the summary data for what a `fade` cuts out, or None if that is too faint to matter.

    The signal is about `amplitude` times the fiducial waveform seen from overhead. A search has no `refinement`.
    """
    observation, bins = spectrum.observation, phase.bins
    band_mb = np.clip(fade.band_mb(), bins.edges[0], bins.edges[-1])
    first, last = spectrum.epoch + np.array(fade.times(band_mb.min())) + memory(observation) * np.array([-1, 1])
    nyquist = max(_OVERSAMPLING * band_mb.max(), _LEAST_NYQUIST) * 2 ** (refinement or 0)
    grid, holes = _circle(spectrum, (first, last), band_mb.min() <= spectrum.f[0], nyquist)
    every_f = grid.frequencies
    rows = slice(*np.searchsorted(every_f[:-1], [band_mb.min() - 1e-6 * every_f[1], band_mb.max()]))
    if (f := every_f[rows]).size < 2 or not holes[-1][0]:
        return None
    inverse_cf, notched_f = inverse_psd(observation, every_f)
    weight_cf = inverse_cf[:, rows] * ~notched_f[rows] * (4 * every_f[1])
    places, fade_mf = bins.locate(f), fade(f)
    factor_mf, to_circle_f = phase.at(places)[0] * fade_mf, phasors(f * (grid.start - spectrum.epoch)) / grid.step

    strain_mf, *sidebands = basis_spectra(fiducial, f)
    raised_mf = np.maximum(abs(strain_mf), _LEAST_AMPLITUDE * abs(strain_mf[0])) * np.exp(1j * np.angle(strain_mf))
    signal_nf = (np.stack([raised_mf, *sidebands]) * (amplitude * fade_mf * ~notched_f[rows])).reshape(-1, f.size)
    least = _LEAST_SNR_IN_SEARCH if refinement is None else _LEAST_SNR / 3**refinement
    decay = (_DECAY_IN_MERGER if fade.holds_merger else _DECAY) ** (1 / _MORE_DEGREES[min(refinement or 0, 2)])
    basis_crf = dict[int, Complex]()
    for c, response_f in enumerate(_typical_responses(observation.instrument, f, grid.start)):
        if c == 1 and np.array_equal(*inverse_cf[:2]):
            basis_crf |= {1: basis_crf[0]} if basis_crf else {}
        elif len(trial_nf := _trial_signals(f, signal_nf * response_f, weight_cf[c], least, decay)):
            filling = HoleFilling(2 * grid.step * inverse_cf[c], grid.size, holes)
            if len(basis_rf := _orthonormal(filling, trial_nf * to_circle_f, rows, least)):
                basis_crf[c] = basis_rf / to_circle_f * weight_cf[c]
    if not basis_crf:
        return None

    # Each mode has the nodes of the bins that its own part of the band touches.
    first_m, last_m = (bins.locate(end_m)[0] for end_m in band_mb.T)
    n_nodes = ORDER * (int((last_m - first_m).max()) + 1)
    node_mf = np.minimum(ORDER * first_m, bins.f.size - n_nodes)[:, None] + np.arange(n_nodes)
    weight_cmfr = np.zeros((len(basis_crf), *node_mf.shape, max(map(len, basis_crf.values()))), complex)
    for weight_mfr, basis_rf in zip(weight_cmfr, basis_crf.values(), strict=True):
        for weight_fr, factor_f, node_f in zip(weight_mfr, factor_mf, node_mf, strict=True):
            summary_rf = bins.summarise(places, basis_rf * factor_f.conj(), np.ones((1, f.size)))[:, 0]
            weight_fr[:, : len(basis_rf)] = summary_rf[:, node_f].T
    return EdgeSummary(np.array(list(basis_crf)), node_mf, bins.f[node_mf], weight_cmfr)


def _circle(spectrum: Spectrum, times: Range, is_cut: bool, nyquist: float) -> tuple[TimeGrid, list[Rows]]:
    """Return a circle that holds some times, and its holes. A slow signal beside one edge needs few samples."""
    whole = spectrum.observation.series
    series, size = whole.between(*times), fast_length(int((times[1] - times[0]) / whole.grid.step) + 16)
    # If the band cuts g off, it rings all round the circle, and its norm depends on where the Fourier bins fall.
    if is_cut and spectrum.product.size < _LONGER_CIRCLE * size:
        series, size = whole, spectrum.product.size
    grid, fewer = series.grid, fast_length(int(2 * nyquist * size * series.grid.step))
    if series.gaps or fewer >= size or grid.size < _FEWEST_SAMPLES * size / fewer:
        return grid.part(0, size), [*series.gaps, (grid.size, size)]
    step, n_observed = grid.step * size / fewer, round(grid.size * fewer / size)
    # Samples tell as much as the signal holds up to one step beyond them. That time is kept at the edge that g meets.
    start = grid.end - n_observed * step if grid.end < times[1] - grid.step else grid.start - grid.step + step
    return TimeGrid(start, step, fewer), [(n_observed, fewer)]


def _typical_responses(instrument: Instrument, f: Real, time: float) -> Complex:
    """Return a response for each channel. T, which is blind overhead, has the one that it has elsewhere."""
    response_cpf = mode_responses(Track.of(instrument, f, np.zeros((1, f.size)), time), *ANY_SKY)[0]
    power_cf = (abs(response_cpf) ** 2).sum(axis=1)
    size_cf = np.stack(np.broadcast_arrays(1.0, 1.0, np.sqrt(2 * power_cf[2] / (power_cf[0] + power_cf[1]))))
    return size_cf * overhead_transfer(instrument, f, time)[0]


def _trial_signals(f: Real, signal_nf: Complex, weight_f: Real, least: float, decay: float) -> Complex:
    """Return the principal components, in two phases, of each signal times Chebyshev polynomials.

    The degree rises as long as that has an SNR above `least`.
    """
    trials = []
    for signal_f in signal_nf:
        power_f = np.cumsum(weight_f * abs(signal_f) ** 2)
        if (snr := _LOUDNESS * math.sqrt(power_f[-1])) < least:
            continue
        low, high = np.log(f[np.searchsorted(power_f, [0.01 * least**2, power_f[-1] - 0.01 * least**2])])
        angle_f = np.arccos(np.clip((2 * np.log(f) - low - high) / max(high - low, 1e-9), -1, 1))
        for degree in range(math.ceil(math.log(least / snr) / math.log(decay))):
            trials.append(signal_f * np.cos(degree * angle_f) * (_LOUDNESS * decay**degree))
    # Filling is the costly step. It only lowers a norm, so what is faint already need not be filled.
    trial_nf = np.reshape(trials, (-1, f.size))
    square_k, vector_nk = np.linalg.eigh((trial_nf * weight_f) @ trial_nf.conj().T)
    component_kf = vector_nk[:, square_k > (least / 30) ** 2].conj().T @ trial_nf
    return np.concatenate([component_kf, 1j * component_kf])


def _orthonormal(filling: HoleFilling, trial_nf: Complex, rows: slice, least: float) -> Complex:
    """Return filled, orthonormal series along which some trials are loud. All are real FFTs at some `rows`."""
    filled_nf = np.zeros((len(trial_nf), filling.gain_f.size), complex)
    filled_nf[:, rows] = trial_nf
    for part in blocks(len(trial_nf), size=max(2**18 // filling.size, 1)):
        filled_nf[part] -= filling.transform(filling.excess(filled_nf[part])[0])
    whitened_nx = (filled_nf * np.sqrt(2 * filling.gain_f / filling.size)).view(float)
    whitened_nx[:, -2] /= math.sqrt(2)
    square_r, vector_nr = np.linalg.eigh(whitened_nx @ whitened_nx.T)
    kept_r = square_r > least**2
    return (vector_nr[:, kept_r] / np.sqrt(square_r[kept_r])).T @ filled_nf[:, rows]
