"""The overlaps of a waveform near the fiducial one, from summary data that are computed once.

Each mode is written as the fiducial phase factor, times the window at the fiducial t(f), times a ratio that varies
slowly. The ratio times LISA's response is interpolated by a cubic on each bin. The sums of the data against those
cubics are the summary data, so the overlaps need the waveform only at the nodes.
"""

from dataclasses import dataclass, replace

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.data.window import Window
from mpirift.likelihood.overlaps import NodeSum, Overlaps
from mpirift.likelihood.relative_binning.bins import NODES, ORDER, POWERS_FROM_NODES, Bins
from mpirift.likelihood.relative_binning.fiducial_phase import FiducialPhase
from mpirift.likelihood.split_spectrum import weighted_data
from mpirift.lisa.response import Instrument, Track
from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.fastmath import dot, scaled
from mpirift.numerics.jit import kernel
from mpirift.waveforms.interface import Waveform

#: Turns values at a panel's nodes into their polynomial's slope there.
_SLOPES_FROM_NODES = (np.vander(NODES, ORDER - 1, increasing=True) * np.arange(1, ORDER)) @ POWERS_FROM_NODES[1:]


@dataclass(frozen=True, eq=False)
class BinnedSum:
    """Summary data, and the constellation's track at the fiducial t(f)."""

    bins: Bins
    nodes: NodeSum
    #: The conjugate of the fiducial phase factor at the nodes.
    heterodyne_mf: Complex
    #: The summary data for (d|h), and for (h|h) by ordered pair of modes.
    data_mcf: Complex
    template_mmcf: Complex
    #: The fiducial t(f) at the nodes.
    time_mf: Real
    #: The `lags` that the fiducial waveform seems to have against itself. They are the error of that estimate.
    lag_mf: Real

    @classmethod
    def about(
        cls, fiducial: Waveform, time_scale: float, spectrum: Spectrum, instrument: Instrument, bins: Bins
    ) -> "BinnedSum":
        """Compute the summary data for a fiducial waveform of total mass `time_scale` (s)."""
        phase = FiducialPhase.of(fiducial, time_scale, bins)
        time_mf, n_modes = phase.time_mf, len(phase.time_mf)
        first, second = np.triu_indices(n_modes)
        data_mcf = np.zeros((n_modes, 3, bins.f.size), complex)
        template_rcf = np.zeros((first.size, 3, bins.f.size), complex)
        for piece in spectrum.pieces(bins.edges[0], bins.edges[-1]):
            places = bins.locate(piece.f)
            factor_mf, piece_time_mf = phase.at(places)
            window_mf, weighted_mcf = weighted_data(piece, piece_time_mf)
            factor_mf *= window_mf
            template_rcf += bins.summarise(places, factor_mf[first].conj() * factor_mf[second], piece.weight_cf)
            value_rf = (factor_mf.conj()[:, None] * weighted_mcf).reshape(3 * n_modes, -1)
            data_mcf += bins.summarise(places, value_rf, np.ones((1, piece.f.size))).reshape(data_mcf.shape)
        template_mmcf = np.empty((n_modes, *data_mcf.shape), complex)
        template_mmcf[second, first], template_mmcf[first, second] = template_rcf.conj(), template_rcf
        heterodyne_mf = phase.at(bins.each(NODES))[0].conj()
        nodes = NodeSum.of(Track.of(instrument, bins.f, time_mf, spectrum.epoch), data_mcf, template_rcf)
        lag_mf = _lags(fiducial.spectra(bins.f) * heterodyne_mf, bins.half_widths, np.zeros_like(time_mf))
        return cls(bins, nodes, heterodyne_mf, data_mcf, template_mmcf, time_mf, lag_mf)

    def ratio(self, waveform: Waveform) -> Complex:
        """Return the waveform's modes at the nodes, over the fiducial phase factor."""
        return waveform.spectra(self.bins.f) * self.heterodyne_mf

    def lags(self, ratio_mf: Complex) -> Real:
        """Return t(f) less the fiducial t(f), from the slope of the ratio's phase. LISA moves on by that much."""
        return _lags(ratio_mf, self.bins.half_widths, self.lag_mf)

    def overlaps(self, waveform: Waveform, ecliptic_nd: Real) -> list[Overlaps]:
        """Return the overlaps for each (longitude, latitude)."""
        return self.ratio_overlaps(self.ratio(waveform), ecliptic_nd)

    def ratio_overlaps(self, ratio_mf: Complex, ecliptic_nd: Real) -> list[Overlaps]:
        """Return the same for a waveform whose ratio is at hand."""
        lag_mf = self.lags(ratio_mf)
        return [
            self.nodes.overlaps(ratio_mf, longitude, latitude, lag_mf) for longitude, latitude in ecliptic_nd.tolist()
        ]


@dataclass(frozen=True, eq=False)
class TrackingSum:
    """A binned sum that looks up the orbits, and the window, at each waveform's own t(f).

    It costs about a third more. Only a posterior so wide that t(f) varies by days has need of it.
    """

    binned: BinnedSum
    instrument: Instrument
    epoch: float
    #: None for a split spectrum, whose window stays at the best fit's t(f).
    window: Window | None

    def overlaps(self, waveform: Waveform, ecliptic_nd: Real) -> list[Overlaps]:
        """Return the overlaps for each (longitude, latitude)."""
        binned = self.binned
        ratio_mf = binned.ratio(waveform)
        time_mf = binned.time_mf + binned.lags(ratio_mf)
        if self.window is not None:
            own_mf, fiducial_mf = self.window(time_mf + self.epoch), self.window(binned.time_mf + self.epoch)
            ratio_mf *= np.divide(own_mf, fiducial_mf, out=np.ones_like(own_mf), where=fiducial_mf > 0.5)
        nodes = replace(binned.nodes, track=Track.of(self.instrument, binned.bins.f, time_mf, self.epoch))
        return [nodes.overlaps(ratio_mf, *position) for position in ecliptic_nd.tolist()]


@kernel
def _lags(ratio_mf: Complex, half_widths: Real, own_mf: Real) -> Real:
    """Return -d(phase)/df / 2 pi at each node, less `own_mf`. The slope is capped at a radian per half bin."""
    lag_mf = np.empty(own_mf.shape)
    for m in range(len(own_mf)):
        ratio_f, own_f, lag_f = ratio_mf[m], own_mf[m], lag_mf[m]
        for n in range(half_widths.size):
            unit = -1 / (2 * np.pi * half_widths[n])
            for i in range(ORDER):
                value, slope = ratio_f[n * ORDER + i], 0j
                for j in range(ORDER):
                    slope += scaled(ratio_f[n * ORDER + j], _SLOPES_FROM_NODES[i, j])
                turn = (slope * value.conjugate()).imag / (dot(value, value) + 1e-300)
                lag_f[n * ORDER + i] = unit * min(max(turn, -1.0), 1.0) - own_f[n * ORDER + i]
    return lag_mf
