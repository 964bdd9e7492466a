"""The overlaps of a waveform near the fiducial one, from summary data that are computed once.

Each mode is written as the fiducial phase factor, times the fade, times a ratio that varies slowly. The ratio times
LISA's response is interpolated by a cubic on each bin. The sums of the data against those cubics are the summary data,
so the overlaps need the waveform only at the nodes.
"""

import cmath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mpirift.constants import DAY
from mpirift.data.spectrum import Spectrum
from mpirift.likelihood.edge_overlaps import EdgeSummary
from mpirift.likelihood.overlaps import NodeSum, Overlaps
from mpirift.likelihood.relative_binning.bins import NODES, ORDER, POWERS_FROM_NODES, Bins
from mpirift.likelihood.relative_binning.coverage import Coverage
from mpirift.likelihood.relative_binning.fiducial_phase import FiducialPhase
from mpirift.lisa import frames
from mpirift.lisa.response import Instrument, Track, mode_signals
from mpirift.numerics.arrays import Complex, Integer, Real
from mpirift.numerics.fastmath import dot, phasors, scaled
from mpirift.numerics.jit import kernel
from mpirift.parameters.parameter import SKY_PARAMETERS, Source
from mpirift.waveforms.harmonics import Mode, polarisation_weights, viewed
from mpirift.waveforms.interface import Waveform, basis_spectra

#: Turns values at a panel's nodes into their polynomial's slope there.
_SLOPES_FROM_NODES = (np.vander(NODES, ORDER - 1, increasing=True) * np.arange(1, ORDER)) @ POWERS_FROM_NODES[1:]


#: Half the step (Hz) of the difference that gives the time at the anchor.
_HALF_STEP = 1e-9
#: A nuisance is left out of (h|h) if no signal shares this much of its SNR^2.
_LEAST_OVERLAP = 1e-3


class Ratio(NamedTuple):
    """A waveform's `basis_spectra` at the nodes, over the fiducial phase factor, with its merger at `shift` (s)."""

    strain_jmf: Complex
    shift: float = 0.0

    @property
    def strain_mf(self) -> Complex:
        """The modes themselves."""
        return self.strain_jmf[0]


@dataclass(frozen=True, eq=False)
class BinnedSum:
    """Summary data, and the constellation's track at the fiducial t(f)."""

    modes: tuple[Mode, ...]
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
    instrument: Instrument
    epoch: float
    #: If the merger is not seen, its time is hardly known, and the signal's time in the data is. So each waveform is
    #: moved to pass this frequency when the fiducial one does, which is at this time.
    anchor: tuple[float, float] | None = None

    @classmethod
    def about(
        cls,
        fiducial: Waveform,
        modes: tuple[Mode, ...],
        phase: FiducialPhase,
        spectrum: Spectrum,
        coverage: Coverage,
        edges: Sequence[EdgeSummary] = (),
        anchor_f: float | None = None,
    ) -> BinnedSum:
        """Compute the summary data for a fiducial waveform that merges at the spectrum's epoch."""
        bins, time_mf, n_modes = phase.bins, phase.time_mf, len(phase.time_mf)
        first, second = np.triu_indices(n_modes)
        data_rmcf = np.zeros((1 + len(spectrum.nuisance_rcf), n_modes, 3, bins.f.size), complex)
        template_rcf = np.zeros((first.size, 3, bins.f.size), complex)
        for piece in spectrum.pieces(bins.edges[0], bins.edges[-1]):
            places = bins.locate(piece.f)
            factor_mf, piece_time_mf = phase.at(places)
            fade_mf, terms = coverage.factors(piece.f, piece_time_mf)
            seen_rf = sum(sign * seen_mf[first] * seen_mf[second] for sign, seen_mf in terms)
            template_rcf += bins.summarise(
                places, factor_mf[first].conj() * factor_mf[second] * seen_rf, piece.weight_cf
            )
            series_rcf = np.concatenate([piece.strain_cf[None], piece.nuisance_rcf]) * piece.weight_cf
            data_rmcf += _summaries(bins, places, factor_mf.conj() * fade_mf, series_rcf)
        data_mcf, edges = data_rmcf[0], [*edges, *_as_edge(bins, data_rmcf[1:], template_rcf[first == second].real)]
        template_mmcf = np.empty((n_modes, *data_mcf.shape), complex)
        template_mmcf[second, first], template_mmcf[first, second] = template_rcf.conj(), template_rcf
        heterodyne_mf, instrument = phase.at(bins.each(NODES))[0].conj(), spectrum.observation.instrument
        nodes = NodeSum.of(Track.of(instrument, bins.f, time_mf, spectrum.epoch), data_mcf, template_rcf, edges)
        lag_mf = _lags(fiducial.spectra(bins.f) * heterodyne_mf, bins.half_widths, np.zeros_like(time_mf))
        self = cls(
            modes, bins, nodes, heterodyne_mf, data_mcf, template_mmcf, time_mf, lag_mf, instrument, spectrum.epoch
        )
        if anchor_f is None:
            return self
        edge = float(bins.edges[np.searchsorted(bins.edges[:-1], anchor_f)])  # No node lies near an edge.
        return replace(self, anchor=(edge, -replace(self, anchor=(edge, 0.0)).ratio(fiducial).shift))

    def ratio(self, waveform: Waveform) -> Ratio:
        """Return the waveform at the nodes."""
        if self.anchor is None:
            return Ratio(basis_spectra(waveform, self.bins.f) * self.heterodyne_mf)
        n, f = self._with_anchor
        strain_jmf = basis_spectra(waveform, f)
        below, above = strain_jmf[0, 0, n : n + 2]
        shift = self.anchor[1] + cmath.phase(above * below.conjugate()) / (4 * np.pi * _HALF_STEP)
        strain_jmf = np.concatenate([strain_jmf[..., :n], strain_jmf[..., n + 2 :]], axis=2)
        strain_jmf *= self.heterodyne_mf * phasors(self.bins.f * -shift)
        return Ratio(strain_jmf, shift)

    @cached_property
    def _with_anchor(self) -> tuple[int, Real]:
        assert self.anchor is not None
        n = int(np.searchsorted(self.bins.f, self.anchor[0]))
        return n, np.insert(self.bins.f, n, [self.anchor[0] - _HALF_STEP, self.anchor[0] + _HALF_STEP])

    def arrival_shifts(self, shift: float, ecliptic_nd: Real) -> Real:
        """Return how much later a merger that is moved by `shift` reaches LISA, which moves on meanwhile."""
        if self.anchor is None:
            return np.zeros(len(ecliptic_nd))
        velocity_x, acceleration_x = self._motion_ix
        moved_x = shift * (velocity_x + shift / 2 * acceleration_x)
        return shift - frames.direction(*ecliptic_nd.T[:2]) @ moved_x

    @cached_property
    def _motion_ix(self) -> Real:
        before_x, now_x, after_x = self.instrument.orbits.centre(self.epoch + DAY * np.arange(-1, 2))
        return np.array([(after_x - before_x) / (2 * DAY), (after_x + before_x - 2 * now_x) / DAY**2])

    def lags(self, ratio_mf: Complex) -> Real:
        """Return t(f) less the fiducial t(f), from the slope of the ratio's phase. LISA moves on by that much."""
        return _lags(ratio_mf, self.bins.half_widths, self.lag_mf)

    def overlaps(self, waveform: Waveform, ecliptic_nd: Real) -> list[Overlaps]:
        """Return the overlaps for each (longitude, latitude), which for a precessing binary `iota` must follow."""
        return self.ratio_overlaps(self.ratio(waveform), ecliptic_nd)

    def ratio_overlaps(self, ratio: Ratio, ecliptic_nd: Real, tracked: bool = False) -> list[Overlaps]:
        """Return the same for a waveform whose ratio is at hand. If `tracked`, the orbits are read at its own t(f)."""
        nodes, lag_mf = self.nodes, self.lags(ratio.strain_mf)
        if tracked:
            nodes = replace(nodes, track=Track.of(self.instrument, self.bins.f, self.time_mf + lag_mf, self.epoch))
        return [
            nodes.overlaps(
                viewed(self.modes, ratio.strain_jmf, view[-1]), view[0], view[1], None if tracked else lag_mf, shift
            )
            for view, shift in zip(
                ecliptic_nd.tolist(), self.arrival_shifts(ratio.shift, ecliptic_nd).tolist(), strict=True
            )
        ]

    def scale(self, ratio: Ratio, source: Source | np.void) -> Complex:
        """Return the factor at each node for a source's `lisa_time` and distance."""
        ecliptic_nd = np.array([[source[name] for name in SKY_PARAMETERS]])
        delay = source["lisa_time"] - self.epoch - self.arrival_shifts(ratio.shift, ecliptic_nd)[0]
        return phasors(self.bins.f * -delay) / source["luminosity_distance"]

    def weighted(self, signal_vmcf: Complex) -> Complex:
        """Return the summary data that some signals (v), given at the nodes, would have if they were the data."""
        if signal_vmcf.shape[1:] != self.data_mcf.shape:
            raise ValueError("the signals are not those of these modes and nodes")
        data_vmcf = _weighted(self.template_mmcf, np.ascontiguousarray(signal_vmcf))
        for edge in self.nodes.edges:
            for overlap_cr, data_mcf in zip(edge.overlaps(signal_vmcf), data_vmcf, strict=True):
                edge.add_summary(overlap_cr, data_mcf)
        return data_vmcf

    def signal(self, waveform: Waveform, source: Source | np.void) -> Complex:
        """Return a source's signal at the nodes, by mode and channel, over the fiducial phase factor."""
        ratio, sky = self.ratio(waveform), [source[name] for name in SKY_PARAMETERS]
        angles = source["iota"], source["phase"], source["psi"]
        strain_mpf, lag_mf = viewed(self.modes, ratio.strain_jmf, source["iota"]), self.lags(ratio.strain_mf)
        signal_mcpf = mode_signals(self.nodes.track, strain_mpf, sky[0], sky[1], lag_mf)
        weight_mp = polarisation_weights(self.modes, *angles, len(ratio.strain_jmf) > 1)
        return np.einsum("mcpf,mp->mcf", signal_mcpf, weight_mp) * self.scale(ratio, source)

    def plus(self, waveform: Waveform, source: Source) -> BinnedSum:
        """Return the summary data with a source's signal added, as these sums see it.

        If they were made from the data less that best fit h0, then ln L = (d - h0|h) - (h - h0|h - h0) / 2 plus a
        constant. So whatever (h|h) neglects acts only on the small h - h0.
        """
        data_mcf = self.data_mcf + self.weighted(self.signal(waveform, source)[None])[0]
        return replace(self, data_mcf=data_mcf, nodes=self.nodes.with_data(data_mcf))


@dataclass(frozen=True, eq=False)
class TrackingSum:
    """A binned sum that looks up the orbits at each waveform's own t(f).

    It costs about a third more. Only a posterior so wide that t(f) varies by days has need of it.
    """

    binned: BinnedSum

    def overlaps(self, waveform: Waveform, ecliptic_nd: Real) -> list[Overlaps]:
        """Return the overlaps for each (longitude, latitude)."""
        return self.binned.ratio_overlaps(self.binned.ratio(waveform), ecliptic_nd, tracked=True)


def summary_data(phase: FiducialPhase, coverage: Coverage, spectrum: Spectrum, filled_cf: Complex) -> Complex:
    """Return the summary data, by mode, channel and node, that a filled series would have if it were the data."""
    bins, total_mcf = phase.bins, np.zeros((len(phase.time_mf), 3, phase.bins.f.size), complex)
    for piece in replace(spectrum, strain_cf=filled_cf).pieces(bins.edges[0], bins.edges[-1]):
        places = bins.locate(piece.f)
        factor_mf = phase.at(places)[0].conj() * coverage.fade(piece.f)
        total_mcf += _summaries(bins, places, factor_mf, (piece.strain_cf * piece.weight_cf)[None])[0]
    return total_mcf


def _summaries(bins: Bins, places: tuple[Integer, Real], factor_mf: Complex, series_rcf: Complex) -> Complex:
    ones_cf, n_f = np.ones((1, factor_mf.shape[1])), factor_mf.shape[1]
    parts = [bins.summarise(places, (factor_mf[:, None] * row_cf).reshape(-1, n_f), ones_cf) for row_cf in series_rcf]
    return np.reshape(parts, (len(series_rcf), len(factor_mf), 3, -1))


def _as_edge(bins: Bins, nuisance_rmcf: Complex, norm_mcf: Real) -> list[EdgeSummary]:
    """Return the summary of those combinations of the nuisances that overlap with any signal on these bins.

    `norm_mcf` is (h|h) of a signal that is 1 at one node.
    """
    if not len(nuisance_rmcf):
        return []
    mean_mcf = np.repeat(abs(norm_mcf).reshape(*norm_mcf.shape[:2], -1, ORDER).mean(axis=-1), ORDER, axis=-1)
    seen_rx = (nuisance_rmcf / np.sqrt(mean_mcf + 1e-9 * mean_mcf.max())).reshape(len(nuisance_rmcf), -1).view(float)
    share_k, vector_rk = np.linalg.eigh(seen_rx @ seen_rx.T)
    if not (kept_k := share_k > _LEAST_OVERLAP).any():
        return []
    channel_c = np.flatnonzero(norm_mcf.any(axis=(0, 2)))
    weight_cmfr = np.einsum("rmcf,rk->cmfk", nuisance_rmcf[:, :, channel_c], vector_rk[:, kept_k], order="C")
    node_mf = np.tile(np.arange(bins.f.size), (len(norm_mcf), 1))
    return [EdgeSummary(channel_c, node_mf, bins.f[node_mf], weight_cmfr, is_nuisance=True)]


@kernel
def _weighted(template_mmcf: Complex, signal_vmcf: Complex) -> Complex:
    data_vmcf = np.zeros_like(signal_vmcf)
    for c, v, m, n in np.ndindex(3, len(signal_vmcf), len(template_mmcf), len(template_mmcf)):
        data_f, template_f, signal_f = data_vmcf[v, m, c], template_mmcf[m, n, c], signal_vmcf[v, n, c]
        for i in range(data_f.size):
            data_f[i] += template_f[i] * signal_f[i]
    return data_vmcf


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
