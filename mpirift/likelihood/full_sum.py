"""The overlaps summed over every Fourier bin: slow, and free of the interpolation of relative binning."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.likelihood.overlaps import NodeSum, Overlaps
from mpirift.likelihood.relative_binning.binned_sum import BinnedSum
from mpirift.likelihood.relative_binning.bins import Bins
from mpirift.likelihood.relative_binning.coverage import Coverage
from mpirift.likelihood.relative_binning.fiducial_phase import FiducialPhase
from mpirift.lisa.response import Track
from mpirift.lisa.signal import signal_spectra
from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.fastmath import phasors
from mpirift.parameters.parameter import Source
from mpirift.waveforms.harmonics import viewed
from mpirift.waveforms.interface import Waveform, basis_spectra


@dataclass(frozen=True, eq=False)
class FullSum:
    """The sum with each waveform's own t(f). Only the shift in time, exp(2 pi i f t), and the edges are interpolated.

    The data are split as in `BinnedSum.plus`.
    """

    #: The data less the best fit, and the best fit as each term of (h|h) sees it.
    residual: Spectrum
    best_fits: list[Complex]
    coverage: Coverage
    phase: FiducialPhase
    #: Summary data that hold the edges alone.
    edges: BinnedSum

    @classmethod
    def of(
        cls,
        residual: Spectrum,
        binned: BinnedSum,
        coverage: Coverage,
        phase: FiducialPhase,
        best: Waveform,
        source: Source,
    ) -> FullSum:
        """Take the bins and the edges of a `binned` sum, and the best fit's waveform and parameters."""
        data_mcf, template_mmcf = np.zeros_like(binned.data_mcf), np.zeros_like(binned.template_mmcf)
        nodes = NodeSum.of(binned.nodes.track, data_mcf, template_mmcf[0, :1], binned.nodes.edges)
        edges = replace(binned, nodes=nodes, data_mcf=data_mcf, template_mmcf=template_mmcf).plus(best, source)
        self, signal = cls(residual, [], coverage, phase, edges), partial(signal_spectra, best, binned.modes, source)

        def seen(term: int) -> Complex:
            return signal(binned.instrument, residual.f, None, residual.epoch, lambda f: self._factors(f)[1][term][1])

        return replace(self, best_fits=[seen(term) for term in range(1 + len(coverage.near_holes))])

    @property
    def bins(self) -> Bins:
        """The bins on which the overlaps are summarised."""
        return self.edges.bins

    def _factors(self, f: Real) -> tuple[Real, list[tuple[int, Real]]]:
        return self.coverage.factors(f, self.phase.at(self.bins.locate(f))[1])

    def overlaps(self, waveform: Waveform, ecliptic_nd: Real) -> list[Overlaps]:
        """Return the overlaps for each (longitude, latitude)."""
        ratio, edges = self.edges.ratio(waveform), self.edges
        totals = edges.ratio_overlaps(ratio, ecliptic_nd)
        for piece in self.residual.pieces(0.0, waveform.f_max):
            first = int(np.searchsorted(self.residual.f, piece.f[0]))
            places, (fade_mf, terms) = self.bins.locate(piece.f), self._factors(piece.f)
            strain_jmf = basis_spectra(waveform, piece.f) * phasors(piece.f * -ratio.shift)
            track = Track.of(edges.instrument, piece.f, waveform.times(piece.f) + ratio.shift, piece.epoch)
            for (sign, seen_mf), best_fit_cf in zip(terms, self.best_fits, strict=True):
                # One factor multiplies the template in both sums, so the first term's is divided out of the residual.
                seen_mf, data_mcf = seen_mf + 1e-30, best_fit_cf[None, :, first : first + piece.f.size]
                if sign > 0:
                    data_mcf = data_mcf + (fade_mf / seen_mf)[:, None] * piece.strain_cf
                sums = NodeSum.of(track, sign * data_mcf * piece.weight_cf, sign * piece.weight_cf[None])
                for (data_kf, template_kk, *_), view_d in zip(totals, ecliptic_nd, strict=True):
                    part = sums.overlaps(viewed(edges.modes, strain_jmf * seen_mf, view_d[-1]), view_d[0], view_d[1])
                    data_kf += self.bins.summarise(places, part.data_kf, np.ones((1, piece.f.size)))[:, 0]
                    template_kk += part.template_kk
        return totals
