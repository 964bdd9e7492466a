"""Load the kernels of an analysis from the cache, or compile them, before the first task arrives.

A campaign runs whole analyses on the leaders of many groups at once. Each would compile any kernel that is missed here.
"""

import numpy as np

from mpirift.data.observation import Observation
from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import TimeGrid, TimeSeries
from mpirift.likelihood.edge_overlaps import EdgeSummary
from mpirift.likelihood.marginalisation.marginaliser import Marginaliser
from mpirift.likelihood.relative_binning.binned_sum import BinnedSum
from mpirift.likelihood.relative_binning.bins import ORDER, Bins
from mpirift.likelihood.relative_binning.coverage import Coverage
from mpirift.likelihood.relative_binning.fiducial_phase import FiducialPhase
from mpirift.likelihood.templates import mode_derivatives
from mpirift.lisa.noise import NoiseModel
from mpirift.lisa.response import Instrument, Track, channel_spectra, mode_responses, receive
from mpirift.parameters.binary import Binary
from mpirift.sampling.mixture import Mixture
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model
from mpirift.waveforms.twisting import interpolated, rotations, twist

_F_MIN, _F_MAX, _STEP = 1e-3, 2e-3, 200.0


def warm_up() -> None:
    """Take each step of an analysis with a cheap model, on a tiny problem that ends just before its merger."""
    binary, model, instrument = Binary(2e6, 1e6, 0.0, 0.0), load_model("IMRPhenomXAS"), Instrument()
    grid = TimeGrid(-65 * _STEP, _STEP, 64)
    waveform, f = model.generate(binary, Reach(_F_MIN, -grid.start)), np.linspace(_F_MIN, _F_MAX, 8)

    load_model("IMRPhenomXHM").generate(binary, Reach(_F_MIN, -grid.start)).spectra(f)
    twist(2, 2, interpolated(rotations((0.0, 0.0, 0.0), f, f, f), f), np.zeros((6, 1, f.size), complex), 0)

    strain_jmf = waveform.spectra(f)[None]
    mode_derivatives(strain_jmf, [np.zeros(1), np.ones(1)], [strain_jmf, strain_jmf])

    track = Track.of(instrument, f, waveform.times(f), 0.0)
    signal_mcf = np.empty((1, 3, f.size), complex)
    receive(mode_responses(track, 0.0, 0.0), np.ones((1, 2, 1), complex), strain_jmf, f.astype(complex), signal_mcf)
    channel_spectra(track, waveform.spectra(f)[:, None], np.ones((1, 2), complex), 0.0, 0.0)

    series = TimeSeries(grid, np.zeros((3, grid.size)))
    observation = Observation(series, instrument, NoiseModel(), _F_MIN, _F_MAX, ("A",), {}, "")
    spectrum, bins = Spectrum.of(observation, (grid.start, 0.0), 0.0), Bins(np.array([_F_MIN, _F_MAX]))
    coverage = Coverage(spectrum.fade(waveform, model.modes, 0.0, _F_MIN), np.array([[-1e9, 1e9]]), [])
    edge = EdgeSummary(np.arange(1), np.arange(ORDER)[None], bins.f[None], np.zeros((1, 1, ORDER, 1), complex))
    binned = BinnedSum.about(
        waveform, model.modes, FiducialPhase.of(waveform, binary.time_scale, bins), spectrum, coverage, [edge]
    )
    binned.weighted(binned.data_mcf[None])
    [overlaps] = binned.overlaps(waveform, np.zeros((1, 2)))
    Marginaliser(model.modes, bins.f, (-1.0, 1.0), (1.0, 2.0), np.zeros(2), _F_MIN, edge_terms=1)(overlaps, 0)

    point_nd = np.eye(3, 2)
    Mixture.gaussian(point_nd, np.ones(3)).ln_density(point_nd, 0.1)
