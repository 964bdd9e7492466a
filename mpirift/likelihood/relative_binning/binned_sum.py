"""The two ways to weight the overlap kernel: every Fourier bin, or a few hundred nodes about a carrier."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.data.window import Window
from mpirift.likelihood.overlaps import NodeSum, Overlaps
from mpirift.likelihood.relative_binning.bins import NODES, ORDER, POWERS_FROM_NODES, Panels
from mpirift.likelihood.relative_binning.fiducial_phase import Carrier
from mpirift.likelihood.split_spectrum import SplitSpectrum
from mpirift.lisa.response import Instrument, Track
from mpirift.numerics.arrays import BLOCK, Complex, Real, blocks
from mpirift.numerics.fastmath import dot, scaled
from mpirift.numerics.jit import kernel
from mpirift.waveforms.interface import Waveform

#: Turns values at a panel's nodes into their polynomial's slope there.
_SLOPES_FROM_NODES = (np.vander(NODES, ORDER - 1, increasing=True) * np.arange(1, ORDER)) @ POWERS_FROM_NODES[1:]


def pieces(spectrum: Spectrum, f_min: float, f_max: float, size: int = BLOCK) -> Iterator[Spectrum]:
    """Cut the bins from `f_min` to `f_max` into pieces of at most `size`."""
    start, end = np.searchsorted(spectrum.f, f_min), np.searchsorted(spectrum.f, f_max, side="right")
    for bins in blocks(int(end), int(start), size):
        arrays: dict[str, Any] = {
            name: value[..., bins] for name, value in vars(spectrum).items() if isinstance(value, np.ndarray)
        }
        yield replace(spectrum, **arrays)


def _weighted_data(piece: Spectrum, time_mf: Real) -> tuple[Real, Complex]:
    """Return the gain of modes that pass the bins at `time_mf`, and the weighted data, to be met with that gain on."""
    data_mcf = (piece.weight_cf * piece.strain_cf)[None]
    if not isinstance(piece, SplitSpectrum):
        return piece.gain(time_mf + piece.epoch), data_mcf
    time_mf = piece.time_mf.astype(float) + piece.epoch
    if piece.gain.is_open(time_mf):  # then so is the cover
        return np.ones((1, 1)), data_mcf + piece.residual_cf
    # A gain that never quite vanishes can be divided out again.
    gain_mf = piece.gain(time_mf) + 1e-30
    return gain_mf, data_mcf + (piece.cover(time_mf) / gain_mf)[:, None] * piece.residual_cf


@dataclass(frozen=True, eq=False)
class FullSum:
    """The Whittle sum over every bin, with the waveform's own t(f).

    Only the shift in time, which is smooth in frequency, is carried by the `panels`.
    """

    spectrum: Spectrum
    instrument: Instrument
    panels: Panels

    def overlaps(self, waveform: Waveform, sky_nd: Real) -> list[Overlaps]:
        """Return the overlaps for each ecliptic (longitude, latitude)."""
        n_k = 2 * len(waveform.spectra(self.spectrum.f[:1]))
        totals = [Overlaps(np.zeros((n_k, self.panels.f.size), complex), np.zeros((n_k, n_k), complex)) for _ in sky_nd]
        for piece in pieces(self.spectrum, 0.0, waveform.f_max):
            time_mf, places = waveform.times(piece.f), self.panels.locate(piece.f)
            gain_mf, data_mcf = _weighted_data(piece, time_mf)
            strain_mf = waveform.spectra(piece.f) * gain_mf
            bins = NodeSum.of(Track.of(self.instrument, piece.f, time_mf, piece.epoch), data_mcf, piece.weight_cf[None])
            for (data_kf, template_kk), (longitude, latitude) in zip(totals, sky_nd, strict=True):
                part = bins.overlaps(strain_mf, longitude, latitude)
                data_kf += self.panels.project(places, part.data_kf, np.ones((1, piece.f.size)))[:, 0]
                template_kk += part.template_kk
        return totals


@dataclass(frozen=True, eq=False)
class CompressedSum:
    """The same sum for waveforms near a carrier, at a cost that does not depend on the data's length.

    A mode is the carrier's phase, times the window at the carrier's t(f), times a remainder that is cubic
    on each panel. The constellation's track is the carrier's, moved along by the slope of the remainder's phase.
    """

    panels: Panels
    nodes: NodeSum
    #: The conjugate of the carrier's phase factor at the nodes.
    heterodyne_mf: Complex
    #: The weights of `nodes`, for the data and for every ordered pair of modes.
    data_mcf: Complex
    template_mmcf: Complex
    #: The carrier's times at the nodes.
    time_mf: Real
    #: The lags of the carrier's own remainder, which are zero but for the error of their estimate.
    lag_mf: Real

    @classmethod
    def about(
        cls, waveform: Waveform, time_scale: float, spectrum: Spectrum, instrument: Instrument, panels: Panels
    ) -> "CompressedSum":
        """Sum the data against each panel's polynomials, for the carrier of a waveform of mass `time_scale` (s)."""
        carrier = Carrier.of(waveform, time_scale, panels)
        time_mf, n_modes = carrier.time_mf, len(carrier.time_mf)
        first, second = np.triu_indices(n_modes)
        data_mcf = np.zeros((n_modes, 3, panels.f.size), complex)
        template_rcf = np.zeros((first.size, 3, panels.f.size), complex)
        for piece in pieces(spectrum, panels.edges[0], panels.edges[-1]):
            places = panels.locate(piece.f)
            carrier_mf, bin_time_mf = carrier.at(places)
            gain_mf, bin_data_mcf = _weighted_data(piece, bin_time_mf)
            carrier_mf *= gain_mf
            template_rcf += panels.project(places, carrier_mf[first].conj() * carrier_mf[second], piece.weight_cf)
            value_rf = (carrier_mf.conj()[:, None] * bin_data_mcf).reshape(3 * n_modes, -1)
            data_mcf += panels.project(places, value_rf, np.ones((1, piece.f.size))).reshape(data_mcf.shape)
        template_mmcf = np.empty((n_modes, *data_mcf.shape), complex)
        template_mmcf[second, first], template_mmcf[first, second] = template_rcf.conj(), template_rcf
        heterodyne_mf = carrier.at(panels.each(NODES))[0].conj()
        nodes = NodeSum.of(Track.of(instrument, panels.f, time_mf, spectrum.epoch), data_mcf, template_rcf)
        lag_mf = _lags(waveform.spectra(panels.f) * heterodyne_mf, panels.half_widths, np.zeros_like(time_mf))
        return cls(panels, nodes, heterodyne_mf, data_mcf, template_mmcf, time_mf, lag_mf)

    def remainder(self, waveform: Waveform) -> Complex:
        """Return the waveform's modes at the nodes, with the carrier's phase taken out."""
        return waveform.spectra(self.panels.f) * self.heterodyne_mf

    def lags(self, remainder_mf: Complex) -> Real:
        """Return how much later than the carrier a waveform passes each node."""
        return _lags(remainder_mf, self.panels.half_widths, self.lag_mf)

    def overlaps(self, waveform: Waveform, sky_nd: Real) -> list[Overlaps]:
        """Return the overlaps for each ecliptic (longitude, latitude)."""
        remainder_mf = self.remainder(waveform)
        lag_mf = self.lags(remainder_mf)
        return [
            self.nodes.overlaps(remainder_mf, longitude, latitude, lag_mf) for longitude, latitude in sky_nd.tolist()
        ]

    def overlaps_of(self, remainder_mf: Complex, longitude: float, latitude: float) -> Overlaps:
        """Return the overlaps of a remainder at one ecliptic position."""
        return self.nodes.overlaps(remainder_mf, longitude, latitude, self.lags(remainder_mf))


@dataclass(frozen=True, eq=False)
class TrackingSum:
    """A compressed sum that takes the constellation, and a plain window, at each waveform's own t(f).

    It costs about a third more. Only a posterior so wide that t(f) varies by days has need of it.
    """

    compressed: CompressedSum
    instrument: Instrument
    epoch: float
    #: None for a split spectrum, whose window stays with the best fit.
    gain: Window | None

    def overlaps(self, waveform: Waveform, sky_nd: Real) -> list[Overlaps]:
        """Return the overlaps for each ecliptic (longitude, latitude)."""
        compressed, f = self.compressed, self.compressed.panels.f
        remainder_mf = compressed.remainder(waveform)
        time_mf = compressed.time_mf + compressed.lags(remainder_mf)
        if self.gain is not None:
            own_mf, carried_mf = self.gain(time_mf + self.epoch), self.gain(compressed.time_mf + self.epoch)
            remainder_mf *= np.divide(own_mf, carried_mf, out=np.ones_like(own_mf), where=carried_mf > 0.5)
        nodes = replace(compressed.nodes, track=Track.of(self.instrument, f, time_mf, self.epoch))
        return [nodes.overlaps(remainder_mf, longitude, latitude) for longitude, latitude in sky_nd.tolist()]


@kernel
def _lags(remainder_mf: Complex, half_widths: Real, own_mf: Real) -> Real:
    """Return the time by which each node follows the carrier, less `own_mf`: at most a radian per half panel."""
    lag_mf = np.empty(own_mf.shape)
    for m in range(len(own_mf)):
        remainder_f, own_f, lag_f = remainder_mf[m], own_mf[m], lag_mf[m]
        for panel in range(half_widths.size):
            unit = -1 / (2 * np.pi * half_widths[panel])
            for i in range(ORDER):
                value, slope = remainder_f[panel * ORDER + i], 0j
                for j in range(ORDER):
                    slope += scaled(remainder_f[panel * ORDER + j], _SLOPES_FROM_NODES[i, j])
                turn = (slope * value.conjugate()).imag / (dot(value, value) + 1e-300)
                lag_f[panel * ORDER + i] = unit * min(max(turn, -1.0), 1.0) - own_f[panel * ORDER + i]
    return lag_mf
