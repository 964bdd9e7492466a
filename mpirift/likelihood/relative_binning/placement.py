"""Choose the bins for one posterior: few where the signal is smooth or faint, and many where it is not.

Axis n runs over the bins, x over places on a bin, and k over its cells.
"""

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.likelihood.relative_binning.bins import NODES, ORDER, POWERS_FROM_NODES, Bins
from mpirift.likelihood.relative_binning.fiducial_phase import FiducialPhase
from mpirift.lisa.fade import Fade
from mpirift.lisa.response import ANY_SKY, Instrument, Track, mode_responses
from mpirift.numerics.arrays import Complex, Range, Real
from mpirift.waveforms.harmonics import ANY_INCLINATION, Mode, viewed
from mpirift.waveforms.interface import PrecessingWaveform, Waveform, basis_spectra

#: The SNR that the interpolation error on one bin may have. In noise it changes ln L at first order, so less will do.
_BIN_ERROR, _BIN_ERROR_IN_NOISE = 0.006, 0.0007
#: The same for the bin in which a model is cut off, and the most bins that are laid about that frequency.
_CUTOFF_ERROR, _MAX_CUTOFF_BINS = 0.006, 64
#: The error that one bin may make in (h|h).
_NORM_ERROR = 0.003
#: The posterior of ln(total mass) lies within about this, over the SNR, of the fiducial waveform's.
MASS_SPREAD = 12.0
#: Below this SNR a posterior is so wide that it starts with the usual number of bins. At twice the SNR, half will do.
_WIDE_SNR = 60.0
#: The frequency, times the total mass, below which a signal has many cycles to go.
_INSPIRAL = 0.016
#: Places on a bin, about and between its nodes, at which the cubic is tested.
_CHECKS = np.array([-0.97, -0.62, 0.0, 0.62, 0.97])
_CHECKS_FROM_NODES = np.vander(_CHECKS, ORDER, increasing=True) @ POWERS_FROM_NODES
#: A cubic's error has about this shape, which vanishes at the nodes.
_ERROR_SHAPE = np.polynomial.Legendre.basis(ORDER)
#: A bin is cut into cells. The noise weights are summed in each, and multiplied by that shape's mean or mean square.
_CELLS = np.linspace(-1.0, 1.0, 33)
_MEAN_BY_CELL, _MEAN_SQUARE_BY_CELL = (np.diff((_ERROR_SHAPE**n).integ()(_CELLS)) / np.diff(_CELLS) for n in (1, 2))
#: A kink or a model's jitter would have its bin halved for ever. For (h|h), a bin may get as narrow as a notch.
_MAX_HALVINGS, _MAX_NORM_HALVINGS = 3, 7


def posterior_bins(
    band: Range,
    fiducial: Waveform,
    modes: tuple[Mode, ...],
    time_scale: float,
    snr: float,
    cumulative: CumulativeSnr,
    spectrum: Spectrum,
    refinement: int,
) -> Bins:
    """Return bins about a fiducial waveform of total mass `time_scale` (s), after `refinement` failed audits."""
    fineness = 1.0 if refinement else np.clip(_WIDE_SNR / snr, 0.5, 1.0)
    bins = Bins.spanning(*band, time_scale, fineness, isinstance(fiducial, PrecessingWaveform))
    if cumulative.f[-1] == fiducial.f_max:
        bins = _about_the_cutoff(bins, cumulative, snr * 2**refinement, MASS_SPREAD * (1 + refinement) / snr)
    tolerance = (_BIN_ERROR_IN_NOISE if spectrum.noisy else _BIN_ERROR) / 2**refinement
    for halvings in range(_MAX_NORM_HALVINGS):
        square_n, norm_n = _errors(bins, fiducial, modes, time_scale, spectrum, cumulative.fade)
        poor_n = snr**2 * norm_n > _NORM_ERROR / 2**refinement
        if halvings < _MAX_HALVINGS:
            poor_n |= snr**2 * square_n > tolerance**2
        if not poor_n.any():
            break
        bins = bins.halved(poor_n)
    # An audit most often fails on a wide posterior, whose inspirals drift far from the fiducial phase.
    for step in range(refinement):
        bins = bins.halved(bins.edges[:-1] * time_scale < (_INSPIRAL if step < 2 else np.inf))
    return bins


def _about_the_cutoff(bins: Bins, cumulative: CumulativeSnr, snr: float, spread: float) -> Bins:
    """Add narrow bins where a model drops to zero while it still has SNR. That frequency moves with the mass."""
    low, high = np.clip(cumulative.f[-1] * np.exp([-spread, spread]), bins.edges[0], bins.edges[-1])
    # The drop lies a twelfth of a bin from a node, on average.
    n_bins = min(int((high - low) * snr**2 * cumulative.top_density / (12 * _CUTOFF_ERROR**2)), _MAX_CUTOFF_BINS)
    outside = bins.edges[(bins.edges < low) | (bins.edges > high)]
    if n_bins <= bins.edges.size - outside.size + 1:
        return bins
    return Bins(np.union1d(outside, np.linspace(low, high, n_bins + 1)))


def _interpolated(
    phase: FiducialPhase, waveform: Waveform, modes: tuple[Mode, ...], x: Real, instrument: Instrument, epoch: float
) -> Complex:
    """Return what the cubics stand for, ratio times response, by mode, channel, polarisation, bin and place."""
    f, (factor_mf, time_mf) = phase.bins.frequencies(x), phase.at(phase.bins.each(x))
    response_mcpf = mode_responses(Track.of(instrument, f, time_mf, epoch), *ANY_SKY)
    ratio_mpf = viewed(modes, basis_spectra(waveform, f), ANY_INCLINATION)[:, :2] * factor_mf.conj()[:, None]
    return (response_mcpf * ratio_mpf[:, None]).reshape(len(time_mf), 3, 2, -1, x.size)


def _cubic_error(node_x: np.ndarray, check_x: np.ndarray) -> np.ndarray:
    """Return the size of the cubic's error, as a multiple of `_ERROR_SHAPE`, on the last axis."""
    shape_x = _ERROR_SHAPE(_CHECKS)
    return np.linalg.norm(check_x - node_x @ _CHECKS_FROM_NODES.T, axis=-1) / np.linalg.norm(shape_x)


def _cell_weights(bins: Bins, spectrum: Spectrum) -> Real:
    """Return the sum of the Fourier bins' weights by channel, bin and cell."""
    bounds = np.searchsorted(spectrum.f, np.append(bins.frequencies(_CELLS[:-1]), bins.edges[-1]))
    weight_ck, filled_k = np.zeros((3, bounds.size - 1)), np.diff(bounds) > 0
    weight_ck[:, filled_k] = np.add.reduceat(spectrum.weight_cf[:, : bounds[-1]], bounds[:-1][filled_k], axis=1)
    return weight_ck.reshape(3, -1, _CELLS.size - 1)


def _errors(
    bins: Bins, waveform: Waveform, modes: tuple[Mode, ...], time_scale: float, spectrum: Spectrum, fade: Fade
) -> tuple[Real, Real]:
    """Return for each bin the SNR^2 of the cubic's error, and the error in (h|h), both for a signal of SNR 1."""
    phase, instrument = FiducialPhase.of(waveform, time_scale, bins), spectrum.observation.instrument
    node_mcpnx, check_mcpnx = (
        _interpolated(phase, waveform, modes, x, instrument, spectrum.epoch) for x in (NODES, _CHECKS)
    )
    fade_mnx = fade(bins.f).reshape(len(node_mcpnx), -1, ORDER) ** 2
    power_mcnx, check_power_mcnx = ((abs(part) ** 2).sum(axis=2) for part in (node_mcpnx, check_mcpnx))
    weight_cnx = spectrum.weight_cf[:, np.searchsorted(spectrum.f[:-1], bins.f)].reshape(3, -1, ORDER)
    n_fourier_n = np.diff(np.searchsorted(spectrum.f, bins.edges))
    snr_squared = np.einsum("mcnx,mnx,cnx,n", power_mcnx, fade_mnx, weight_cnx, n_fourier_n / ORDER)
    # The signal vanishes at a TDI null, but its errors do not, and beside the notch 1 / PSD is very large.
    weight_cnk, fade_mn = _cell_weights(bins, spectrum) / snr_squared, fade_mnx.max(axis=2)
    square_mcn = (_cubic_error(node_mcpnx, check_mcpnx) ** 2).sum(axis=2)
    return (
        np.einsum("mcn,mn,cn->n", square_mcn, fade_mn, weight_cnk @ _MEAN_SQUARE_BY_CELL),
        np.einsum("mcn,mn,cn->n", _cubic_error(power_mcnx, check_power_mcnx), fade_mn, abs(weight_cnk @ _MEAN_BY_CELL)),
    )
