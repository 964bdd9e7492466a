"""Choose the compressed sum's panels for a posterior: few where the signal is smooth or faint, many where it is not."""

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.likelihood.cumulative_snr import Buildup
from mpirift.likelihood.relative_binning.bins import NODES, ORDER, POWERS_FROM_NODES, Panels
from mpirift.likelihood.relative_binning.fiducial_phase import Carrier
from mpirift.lisa.response import Instrument, Track, mode_responses
from mpirift.numerics.arrays import Complex, Real
from mpirift.waveforms.interface import Waveform

#: The SNR that the error on one panel may have. Noise meets that error at first order in ln L.
_PANEL_ERROR, _PANEL_ERROR_IN_NOISE = 0.006, 0.0007
#: The same for the one panel in which the model breaks off, and the most panels that are laid about that frequency.
_STEP_ERROR, _MAX_STEP_PANELS = 0.006, 64
#: The error that one panel may make in (h|h).
_NORM_ERROR = 0.003
#: The posterior of the total mass lies within about this, over the SNR, of the carrier's in its logarithm.
_MASS_SPREAD = 12.0
#: Below this SNR the posterior strays as far from the carrier as a search does. At twice as much, half the panels do.
_WIDE_SNR = 60.0
#: The frequency, times the total mass, below which a signal has many cycles to go.
_INSPIRAL = 0.016

#: Places on a panel, about and between its nodes, at which the cubic is tested.
_CHECKS = np.array([-0.97, -0.62, 0.0, 0.62, 0.97])
_CHECKS_FROM_NODES = np.vander(_CHECKS, ORDER, increasing=True) @ POWERS_FROM_NODES
#: A cubic's error has about this shape, which vanishes at the nodes.
_ERROR_SHAPE = np.polynomial.Legendre.basis(ORDER)
#: The edges of the cells in which a panel's weights are summed, to be met with the mean of that shape or its square.
_CELLS = np.linspace(-1.0, 1.0, 33)
_MEAN_BY_CELL, _MEAN_SQUARE_BY_CELL = (np.diff((_ERROR_SHAPE**n).integ()(_CELLS)) / np.diff(_CELLS) for n in (1, 2))
#: An ecliptic position with a large Doppler shift and no symmetry.
_ANY_SKY = 1.0, 0.3
#: A kink or a model's jitter would have its panel halved for ever. For (h|h), a panel may get as narrow as a notch.
_MAX_HALVINGS, _MAX_NORM_HALVINGS = 3, 7


def posterior_panels(
    band: tuple[float, float],
    waveform: Waveform,
    time_scale: float,
    snr: float,
    buildup: Buildup,
    spectrum: Spectrum,
    instrument: Instrument,
    refinement: int,
) -> Panels:
    """Return panels for waveforms near one of total mass `time_scale` (s), after `refinement` failed audits."""
    panels = Panels.spanning(*band, time_scale, 1.0 if refinement else np.clip(_WIDE_SNR / snr, 0.5, 1.0))
    if buildup.f[-1] == waveform.f_max:
        panels = _about_the_step(panels, buildup, snr * 2**refinement, _MASS_SPREAD * (1 + refinement) / snr)
    tolerance = (_PANEL_ERROR_IN_NOISE if spectrum.noisy else _PANEL_ERROR) / 2**refinement
    for halvings in range(_MAX_NORM_HALVINGS):
        square_n, norm_n = _errors(panels, waveform, time_scale, spectrum, instrument)
        poor_n = snr**2 * norm_n > _NORM_ERROR / 2**refinement
        if halvings < _MAX_HALVINGS:
            poor_n |= snr**2 * square_n > tolerance**2
        if not poor_n.any():
            break
        panels = panels.halved(poor_n)
    # An audit most often fails on a wide posterior, whose inspirals drift far from the carrier's phase.
    for step in range(refinement):
        panels = panels.halved(panels.edges[:-1] * time_scale < (_INSPIRAL if step < 2 else np.inf))
    return panels


def _about_the_step(panels: Panels, buildup: Buildup, snr: float, spread: float) -> Panels:
    """Add narrow panels where a model breaks off while it is still heard. That frequency moves with the mass."""
    low, high = np.clip(buildup.f[-1] * np.exp([-spread, spread]), panels.edges[0], panels.edges[-1])
    # The step lies a twelfth of a panel from a node, on average.
    n_panels = min(int((high - low) * snr**2 * buildup.top_density / (12 * _STEP_ERROR**2)), _MAX_STEP_PANELS)
    outside = panels.edges[(panels.edges < low) | (panels.edges > high)]
    if n_panels <= panels.edges.size - outside.size + 1:
        return panels
    return Panels(np.union1d(outside, np.linspace(low, high, n_panels + 1)))


def _remainders(carrier: Carrier, waveform: Waveform, x: Real, instrument: Instrument, epoch: float) -> Complex:
    """Return what the cubics stand for, by mode, channel, polarisation, panel, and place `x` on the panel."""
    f, (carrier_mf, time_mf) = carrier.panels.frequencies(x), carrier.at(carrier.panels.each(x))
    response_mcpf = mode_responses(Track.of(instrument, f, time_mf, epoch), *_ANY_SKY)
    remainder_mf = waveform.spectra(f) * carrier_mf.conj()
    return (response_mcpf * remainder_mf[:, None, None]).reshape(len(time_mf), 3, 2, -1, x.size)


def _cubic_error(node_x: np.ndarray, check_x: np.ndarray) -> np.ndarray:
    """Return the size of the cubic's error, as a multiple of `_ERROR_SHAPE`, on the last axis."""
    shape_x = _ERROR_SHAPE(_CHECKS)
    return np.linalg.norm(check_x - node_x @ _CHECKS_FROM_NODES.T, axis=-1) / np.linalg.norm(shape_x)


def _cell_weights(panels: Panels, spectrum: Spectrum) -> Real:
    """Return the sum of the bins' weights by channel, panel and cell."""
    bounds = np.searchsorted(spectrum.f, np.append(panels.frequencies(_CELLS[:-1]), panels.edges[-1]))
    weight_ck, filled_k = np.zeros((3, bounds.size - 1)), np.diff(bounds) > 0
    weight_ck[:, filled_k] = np.add.reduceat(spectrum.weight_cf[:, : bounds[-1]], bounds[:-1][filled_k], axis=1)
    return weight_ck.reshape(3, -1, _CELLS.size - 1)


def _errors(
    panels: Panels, waveform: Waveform, time_scale: float, spectrum: Spectrum, instrument: Instrument
) -> tuple[Real, Real]:
    """Return for each panel the SNR^2 of the cubic's error, and the error in (h|h), both for a signal of SNR 1."""
    carrier = Carrier.of(waveform, time_scale, panels)
    node_mcpnx, check_mcpnx = (_remainders(carrier, waveform, x, instrument, spectrum.epoch) for x in (NODES, _CHECKS))
    time_mf = carrier.at(panels.each(NODES))[1] + spectrum.epoch
    open_mnx = spectrum.gain(time_mf).reshape(len(time_mf), -1, ORDER) ** 2
    power_mcnx, check_power_mcnx = ((abs(part) ** 2).sum(axis=2) for part in (node_mcpnx, check_mcpnx))
    weight_cnx = spectrum.weight_cf[:, np.searchsorted(spectrum.f[:-1], panels.f)].reshape(3, -1, ORDER)
    n_bins_n = np.diff(np.searchsorted(spectrum.f, panels.edges))
    snr_squared = np.einsum("mcnx,mnx,cnx,n", power_mcnx, open_mnx, weight_cnx, n_bins_n / ORDER)
    # Neither error vanishes at a TDI null, as the signal does, so each meets the great weights beside the notch.
    weight_cnk, open_mn = _cell_weights(panels, spectrum) / snr_squared, open_mnx.max(axis=2)
    square_mcn = (_cubic_error(node_mcpnx, check_mcpnx) ** 2).sum(axis=2)
    return (
        np.einsum("mcn,mn,cn->n", square_mcn, open_mn, weight_cnk @ _MEAN_SQUARE_BY_CELL),
        np.einsum("mcn,mn,cn->n", _cubic_error(power_mcnx, check_power_mcnx), open_mn, abs(weight_cnk @ _MEAN_BY_CELL)),
    )
