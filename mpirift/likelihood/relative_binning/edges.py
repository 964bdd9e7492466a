"""What a group of holes takes of (h|h), as summary data.

Exactly, it is the square of a template's projection on to all the series that vanish outside the holes. Templates near
the fiducial waveform project on to few of them. Those (axis r) are found by filling the holes for trial signals (axis
n): each mode of the fiducial waveform, times polynomials in frequency. That is done on a short circle, which holds only
the frequencies that pass near the holes.
"""

import math

import numpy as np

from mpirift.data.hole_filling import HoleFilling
from mpirift.data.inner_product import inverse_psd, memory
from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import Rows, TimeGrid, fast_length
from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.likelihood.edge_overlaps import EdgeSummary
from mpirift.likelihood.matched_filter import overhead_transfer
from mpirift.likelihood.relative_binning.bins import ORDER
from mpirift.likelihood.relative_binning.coverage import HoleGroup
from mpirift.likelihood.relative_binning.fiducial_phase import FiducialPhase
from mpirift.lisa.response import ANY_SKY, Instrument, Track, mode_responses
from mpirift.numerics.arrays import Complex, Range, Real, blocks
from mpirift.numerics.fastmath import phasors
from mpirift.waveforms.interface import Waveform

#: A trial signal's SNR is this many times the fiducial mode's, and falls by a factor with each degree.
_LOUDNESS, _DECAY, _DECAY_IN_MERGER = 2.0, 0.4, 0.75
#: Within a hole, two such templates drift apart by this share of the time that they have gone unseen.
_DRIFT, _MAX_DEGREE = 0.03, 80
#: A series is kept if the trial signals have this SNR along it. Its square is about the error that is left in (h|h).
_LEAST_SNR, _LEAST_SNR_IN_SEARCH = 0.15, 0.8
#: A mode that the fiducial waveform nearly lacks is tried with this share of the (2,2) mode's amplitude.
_LEAST_AMPLITUDE = 0.05


def edge_for(
    group: HoleGroup,
    fiducial: Waveform,
    phase: FiducialPhase,
    cumulative: CumulativeSnr,
    snr: float,
    spectrum: Spectrum,
    refinement: int | None,
) -> EdgeSummary | None:
    """Return the summary data for a group of holes, or None if they hold nothing of a signal of this `snr`.

    A search has no `refinement`.
    """
    observation, bins = spectrum.observation, phase.bins
    fade = cumulative.fade.sweep.fade(np.array([group.edges]), cumulative.fade.depth)
    band_mb = np.clip(fade.band_mb(), bins.edges[0], bins.edges[-1])
    grid, holes = _circle(spectrum, group, fade.times(band_mb.min()))
    every_f = grid.frequencies
    rows = slice(*np.searchsorted(every_f[:-1], [band_mb.min(), band_mb.max()]))
    if (f := every_f[rows]).size < 2 or not holes:
        return None
    inverse_cf, notched_f = inverse_psd(observation, every_f)
    weight_cf = inverse_cf[:, rows] * ~notched_f[rows] * (4 * every_f[1])
    places, fade_mf = bins.locate(f), fade(f)
    factor_mf, to_circle_f = phase.at(places)[0] * fade_mf, phasors(f * (grid.start - spectrum.epoch)) / grid.step

    strain_mf = fiducial.spectra(f)
    size_mf = np.maximum(abs(strain_mf), _LEAST_AMPLITUDE * abs(strain_mf[0])) * (snr / math.sqrt(cumulative.total))
    mode_mf = size_mf * np.exp(1j * np.angle(strain_mf)) * fade_mf * ~notched_f[rows]
    least, series_crf = _LEAST_SNR_IN_SEARCH if refinement is None else _LEAST_SNR / 3**refinement, dict[int, Complex]()
    first, last = fade.sweep.time(band_mb[0])
    unseen = np.ptp(np.clip(group.hole_nb, max(first, group.edges[0]), last), axis=1).max()
    drift = _DRIFT * unseen * (0.5 if refinement is None else 2**refinement)
    decay = _DECAY_IN_MERGER if fade.holds_merger else _DECAY
    for c, response_f in enumerate(_typical_responses(observation.instrument, f, spectrum.epoch + group.edges[0])):
        if c == 1 and np.array_equal(*inverse_cf[:2]):
            series_crf |= {1: series_crf[0]} if series_crf else {}
        elif trials := _trial_signals(f, mode_mf * response_f, weight_cf[c], least, drift, decay):
            filling = HoleFilling(2 * grid.step * inverse_cf[c], grid.size, holes)
            if len(series_rf := _projected_on(filling, np.array(trials) * to_circle_f, rows, least)):
                series_crf[c] = series_rf / to_circle_f * weight_cf[c]
    if not series_crf:
        return None

    # Each mode has the nodes of the bins that its own part of the band touches.
    first_m, last_m = (bins.locate(end_m)[0] for end_m in band_mb.T)
    n_nodes = ORDER * (int((last_m - first_m).max()) + 1)
    node_mf = np.minimum(ORDER * first_m, bins.f.size - n_nodes)[:, None] + np.arange(n_nodes)
    weight_cmfr = np.zeros((len(series_crf), *node_mf.shape, max(map(len, series_crf.values()))), complex)
    for weight_mfr, series_rf in zip(weight_cmfr, series_crf.values(), strict=True):
        for weight_fr, factor_f, node_f in zip(weight_mfr, factor_mf, node_mf, strict=True):
            summary_rf = bins.summarise(places, series_rf * factor_f.conj(), np.ones((1, f.size)))[:, 0]
            weight_fr[:, : len(series_rf)] = summary_rf[:, node_f].T
    return EdgeSummary(np.array(list(series_crf)), node_mf, bins.f[node_mf], weight_cmfr)


def _circle(spectrum: Spectrum, group: HoleGroup, times: Range) -> tuple[TimeGrid, list[Rows]]:
    """Return samples of the data's grid that cover some times after the epoch, and the group's holes among them."""
    whole, margin = spectrum.observation.series.grid, memory(spectrum.observation)
    first = math.floor((spectrum.epoch + times[0] - margin - whole.start) / whole.step)
    grid = whole.part(first, first + fast_length(int((times[1] - times[0] + 2 * margin) / whole.step)))
    holes = [(grid.index(begin), grid.index(end)) for begin, end in (spectrum.epoch + group.hole_nb).tolist()]
    return grid, [(begin, end) for begin, end in holes if begin < end]


def _typical_responses(instrument: Instrument, f: Real, time: float) -> Complex:
    """Return a response for each channel. T, which is blind overhead, has the size that it has elsewhere."""
    response_cpf = mode_responses(Track.of(instrument, f, np.zeros((1, f.size)), time), *ANY_SKY)[0]
    power_cf = (abs(response_cpf) ** 2).sum(axis=1)
    size_cf = np.stack(np.broadcast_arrays(1.0, 1.0, np.sqrt(2 * power_cf[2] / (power_cf[0] + power_cf[1]))))
    return size_cf * overhead_transfer(instrument, f, time)[0]


def _trial_signals(
    f: Real, signal_mf: Complex, weight_f: Real, least: float, drift: float, decay: float
) -> list[Complex]:
    """Return each mode times Chebyshev polynomials, with two phases, as long as they have an SNR above `least`.

    They also follow a delay of up to `drift` seconds.
    """
    trials = []
    for signal_f in signal_mf:
        power_f = np.cumsum(weight_f * abs(signal_f) ** 2)
        if (snr := _LOUDNESS * math.sqrt(power_f[-1])) < least:
            continue
        low, high = np.log(f[np.searchsorted(power_f, power_f[-1] * np.array([1e-6, 1 - 1e-6]))])
        angle_f = np.arccos(np.clip((2 * np.log(f) - low - high) / max(high - low, 1e-9), -1, 1))
        size, degree, turn = snr, 0, np.pi * drift * (np.exp(high) - np.exp(low))
        while size > least:
            trial_f = signal_f * np.cos(degree * angle_f) * (_LOUDNESS * size / snr)
            trials += [trial_f, 1j * trial_f]
            degree += 1
            delayed = snr * min((turn / 2) ** degree / math.factorial(degree), 1.0) if degree < _MAX_DEGREE else 0.0
            size = max(snr * decay**degree, delayed)
    return trials


def _projected_on(filling: HoleFilling, trial_nf: Complex, rows: slice, least: float) -> Complex:
    """Return the real FFTs, at some rows, of orthonormal series in the holes along which the trials are loud."""
    excess_nh = np.empty((len(trial_nf), filling.row_h.size))
    for part in blocks(len(trial_nf), size=max(2**18 // filling.size, 1)):
        strain_nf = np.zeros((part.stop - part.start, filling.gain_f.size), complex)
        strain_nf[:, rows] = trial_nf[part]
        excess_nh[part] = filling.excess(strain_nf, least / 10)[0]
    # The products are formed anew, so that an error in the filling leaves the series orthonormal.
    square_r, vector_nr = np.linalg.eigh(excess_nh @ filling.among_holes(excess_nh).T)
    kept_r = square_r > least**2
    series_rh = (vector_nr[:, kept_r] / np.sqrt(square_r[kept_r])).T @ excess_nh
    return np.array([filling.transform(series_h)[rows] for series_h in series_rh])
