"""Load the likelihood's kernels from the cache, or compile them, before the first task arrives."""

import numpy as np

from mpirift.likelihood.marginalisation.marginaliser import Marginaliser
from mpirift.likelihood.overlaps import NodeSum
from mpirift.likelihood.relative_binning.bins import Bins
from mpirift.lisa.response import Instrument, Track, mode_responses
from mpirift.parameters.binary import Binary
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model


def warm_up() -> None:
    """Evaluate one tiny marginal likelihood."""
    binary, model = Binary(2e6, 1e6, 0.0, 0.0), load_model("IMRPhenomXAS")
    bins = Bins.spanning(1e-3, 2e-3, binary.time_scale)
    waveform, weight_cf = model.generate(binary, Reach(1e-3, 1e5)), np.ones((3, bins.f.size))
    track = Track.of(Instrument(), bins.f, waveform.times(bins.f), 0.0)
    mode_responses(track, 0.0, 0.0)
    overlaps = NodeSum.of(track, weight_cf[None].astype(complex), weight_cf[None]).overlaps(
        waveform.spectra(bins.f), 0.0, 0.0
    )
    bins.summarise(bins.locate(bins.f), overlaps.data_kf, weight_cf)
    Marginaliser(model.modes, bins.f, (-1.0, 1.0), (1.0, 2.0), np.zeros(2), 1e-3)(overlaps, 0)
