"""Load the likelihood's kernels from the cache, or compile them, before the first task arrives."""

import numpy as np

from mpirift.likelihood.marginalisation.marginaliser import Marginaliser
from mpirift.likelihood.overlaps import NodeSum
from mpirift.likelihood.relative_binning.bins import Panels
from mpirift.lisa.response import Instrument, Track, mode_responses
from mpirift.parameters.binary import Binary
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model


def warm_up() -> None:
    """Evaluate one tiny marginal likelihood."""
    binary, model = Binary(2e6, 1e6, 0.0, 0.0), load_model("IMRPhenomXAS")
    panels = Panels.spanning(1e-3, 2e-3, binary.time_scale)
    waveform, weight_cf = model.generate(binary, Reach(1e-3, 1e5)), np.ones((3, panels.f.size))
    track = Track.of(Instrument(), panels.f, waveform.times(panels.f), 0.0)
    mode_responses(track, 0.0, 0.0)
    overlaps = NodeSum.of(track, weight_cf[None].astype(complex), weight_cf[None]).overlaps(
        waveform.spectra(panels.f), 0.0, 0.0
    )
    panels.project(panels.locate(panels.f), overlaps.data_kf, weight_cf)
    Marginaliser(model.modes, panels.f, (-1.0, 1.0), (1.0, 2.0), np.zeros(2), 1e-3)(overlaps, 0)
