"""Load the kernels of an analysis from the cache, or compile them, before the first task arrives.

A campaign runs whole analyses on the leaders of many groups at once. Each would compile any kernel that is missed here.
"""

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.data.window import Window
from mpirift.likelihood.marginalisation.marginaliser import Marginaliser
from mpirift.likelihood.relative_binning.binned_sum import BinnedSum
from mpirift.likelihood.relative_binning.bins import Bins
from mpirift.lisa.response import Instrument, Track, channel_spectra, mode_responses
from mpirift.parameters.binary import Binary
from mpirift.sampling.mixture import Mixture
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model

_F_MIN, _F_MAX, _DURATION = 1e-3, 2e-3, 1e5


def warm_up() -> None:
    """Take each step of an analysis with a cheap model, on a tiny problem."""
    binary, model, instrument = Binary(2e6, 1e6, 0.0, 0.0), load_model("IMRPhenomXAS"), Instrument()
    waveform, f = model.generate(binary, Reach(_F_MIN, _DURATION)), np.linspace(_F_MIN, _F_MAX, 64)

    track = Track.of(instrument, f, waveform.times(f), 0.0)
    mode_responses(track, 0.0, 0.0)
    strain_cf = channel_spectra(track, waveform.spectra(f), np.ones((1, 2), complex), 0.0, 0.0)

    window = Window(_DURATION * np.array([[-2.0, -1.0, 1.0, 2.0]]))
    spectrum = Spectrum(f, strain_cf, np.ones(strain_cf.shape), 0.0, window)
    bins = Bins.spanning(_F_MIN, _F_MAX, binary.time_scale)
    binned = BinnedSum.about(waveform, binary.time_scale, spectrum, instrument, bins)
    [overlaps] = binned.overlaps(waveform, np.zeros((1, 2)))
    marginaliser = Marginaliser(model.modes, bins.f, (-1.0, 1.0), (1.0, 2.0), np.zeros(2), _F_MIN)
    marginaliser(overlaps, 0)
    marginaliser.f_statistic(overlaps)

    point_nd = np.eye(3, 2)
    Mixture.gaussian(point_nd, np.ones(3)).ln_density(point_nd, 0.1)
