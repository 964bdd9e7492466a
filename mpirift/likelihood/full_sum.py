"""The overlaps summed over every Fourier bin: slow, and free of the approximations of relative binning."""

from dataclasses import dataclass

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.likelihood.overlaps import NodeSum, Overlaps
from mpirift.likelihood.relative_binning.bins import Bins
from mpirift.likelihood.split_spectrum import weighted_data
from mpirift.lisa.response import Instrument, Track
from mpirift.numerics.arrays import Real
from mpirift.waveforms.interface import Waveform


@dataclass(frozen=True, eq=False)
class FullSum:
    """The Whittle sum, with each waveform's own t(f). Only the shift in time, exp(2 pi i f t), is interpolated."""

    spectrum: Spectrum
    instrument: Instrument
    bins: Bins

    @classmethod
    def of(cls, spectrum: Spectrum, instrument: Instrument, time_scale: float) -> "FullSum":
        """Prepare for total masses near `time_scale` (s), with bins twice as fine as relative binning's."""
        return cls(spectrum, instrument, Bins.spanning(spectrum.f[0], spectrum.f[-1], time_scale, fineness=2.0))

    def overlaps(self, waveform: Waveform, ecliptic_nd: Real) -> list[Overlaps]:
        """Return the overlaps for each (longitude, latitude)."""
        n_k, n_f = 2 * len(waveform.spectra(self.spectrum.f[:1])), self.bins.f.size
        totals = [Overlaps(np.zeros((n_k, n_f), complex), np.zeros((n_k, n_k), complex)) for _ in ecliptic_nd]
        for piece in self.spectrum.pieces(0.0, waveform.f_max):
            time_mf, places = waveform.times(piece.f), self.bins.locate(piece.f)
            window_mf, data_mcf = weighted_data(piece, time_mf)
            strain_mf = waveform.spectra(piece.f) * window_mf
            terms = NodeSum.of(
                Track.of(self.instrument, piece.f, time_mf, piece.epoch), data_mcf, piece.weight_cf[None]
            )
            for (data_kf, template_kk), (longitude, latitude) in zip(totals, ecliptic_nd, strict=True):
                part = terms.overlaps(strain_mf, longitude, latitude)
                data_kf += self.bins.summarise(places, part.data_kf, np.ones((1, piece.f.size)))[:, 0]
                template_kk += part.template_kk
        return totals
