"""Choose the compressed sum's panels for a posterior: few where the signal is smooth or faint, many where it is not."""

import numpy as np

from mpirift.arrays import Complex, Real
from mpirift.data.spectrum import Spectrum
from mpirift.inference.stretch import Buildup
from mpirift.likelihood.carrier import Carrier
from mpirift.likelihood.panels import NODES, ORDER, POWERS_FROM_NODES, Panels
from mpirift.lisa.response import Instrument, Track, mode_responses
from mpirift.waveforms.interface import Waveform

#: The SNR that the error on one panel may have. Noise meets that error at first order in ln L.
_PANEL_ERROR, _PANEL_ERROR_IN_NOISE = 0.006, 0.0007
#: The same for the one panel in which the model breaks off, and the most panels that are laid about that frequency.
_STEP_ERROR, _MAX_STEP_PANELS = 0.006, 64
#: The posterior of the total mass lies within about this, over the SNR, of the carrier's in its logarithm.
_MASS_SPREAD = 12.0
#: Below this SNR the posterior strays as far from the carrier as a search does. At twice as much, half the panels do.
_WIDE_SNR = 60.0
#: The frequency, times the total mass, below which a signal has many cycles to go.
_INSPIRAL = 0.016

#: Places on a panel, about and between its nodes, at which the cubic is tested.
_CHECKS = np.array([-0.97, -0.62, 0.0, 0.62, 0.97])
_CHECKS_FROM_NODES = np.vander(_CHECKS, ORDER, increasing=True) @ POWERS_FROM_NODES
#: An ecliptic position with a large Doppler shift and no symmetry.
_ANY_SKY = 1.0, 0.3
#: A kink or a model's jitter would have its panel halved for ever.
_MAX_HALVINGS = 3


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
    tolerance = (_PANEL_ERROR_IN_NOISE if spectrum.noisy else _PANEL_ERROR) / snr / 2**refinement
    panels = _tuned(panels, waveform, time_scale, spectrum, instrument, tolerance)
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
    """Return what the cubics stand for, by mode, channel and polarisation, panel, and place `x` on the panel."""
    f, (carrier_mf, time_mf) = carrier.panels.frequencies(x), carrier.at(carrier.panels.each(x))
    response_mcpf = mode_responses(Track.of(instrument, f, time_mf, epoch), *_ANY_SKY)
    remainder_mf = waveform.spectra(f) * carrier_mf.conj()
    return (response_mcpf * remainder_mf[:, None, None]).reshape(len(time_mf), 6, -1, x.size)


def _tuned(
    panels: Panels, waveform: Waveform, time_scale: float, spectrum: Spectrum, instrument: Instrument, tolerance: float
) -> Panels:
    """Halve each panel on which the cubic's error in this waveform has more than `tolerance` of the signal's SNR."""
    # A cubic's error does not vanish at the TDI nulls, as the signal does, and so meets all of a panel's weight.
    weight_f = spectrum.weight_cf.max(axis=0)
    total_f = np.append(0.0, weight_f.cumsum())
    for _ in range(_MAX_HALVINGS):
        carrier = Carrier.of(waveform, time_scale, panels)
        node_mrnx, check_mrnx = (
            _remainders(carrier, waveform, x, instrument, spectrum.epoch) for x in (NODES, _CHECKS)
        )
        gain_mrnx = spectrum.gain(carrier.at(panels.each(_CHECKS))[1] + spectrum.epoch).reshape(check_mrnx[:, :1].shape)
        error_nx, signal_nx = (
            (abs(part * gain_mrnx) ** 2).sum(axis=(0, 1))
            for part in (check_mrnx - node_mrnx @ _CHECKS_FROM_NODES.T, check_mrnx)
        )
        bounds = np.searchsorted(spectrum.f, panels.edges)
        weight_nx = np.interp(panels.frequencies(_CHECKS), spectrum.f, weight_f).reshape(signal_nx.shape)
        snr_squared = np.diff(bounds) @ (signal_nx * weight_nx).sum(axis=1)
        poor_n = error_nx.sum(axis=1) * np.diff(total_f[bounds]) > tolerance**2 * snr_squared
        if not poor_n.any():
            break
        panels = panels.halved(poor_n)
    return panels
