"""The marginal likelihood of grid points: all that a worker holds, and all that it does."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpirift.errors import WaveformError
from mpirift.likelihood.marginalisation.marginaliser import COLUMNS, Marginaliser
from mpirift.likelihood.relative_binning.binned_sum import CompressedSum, FullSum, TrackingSum
from mpirift.numerics.arrays import Integer, Real
from mpirift.parameters.prior import Prior
from mpirift.waveforms.interface import Model, Reach, Waveform


@dataclass(frozen=True, eq=False)
class Templates:
    """A model, addressed by the prior's intrinsic coordinates."""

    model: Model
    prior: Prior
    reach: Reach
    exact: bool = False

    def waveform(self, intrinsic_d: Real) -> Waveform:
        """Return one point's waveform, or raise WaveformError."""
        return self.model.generate(self.prior.binary(intrinsic_d), self.reach, self.exact)


def try_waveform(templates: Templates, intrinsic_d: Real) -> Waveform | None:
    """Return one point's waveform, or None where the model fails."""
    try:
        return templates.waveform(intrinsic_d)
    except WaveformError:
        return None


@dataclass(frozen=True, eq=False)
class GridLikelihood:
    """Waveforms, a sum over frequency, and the integral over the five remaining parameters."""

    templates: Templates
    sum: CompressedSum | TrackingSum | FullSum
    marginaliser: Marginaliser


class Points(NamedTuple):
    """Grid points. One waveform serves each point's skies (axis s), which are ecliptic."""

    intrinsic_nd: Real
    sky_nsd: Real
    seed_ns: Integer


def evaluate(likelihood: GridLikelihood, points: Points) -> Real:
    """Return the marginaliser's columns for each point and sky. They are NaN where the model fails."""
    value_nsd = np.full((*points.seed_ns.shape, len(COLUMNS)), np.nan)
    for n, seeds in enumerate(points.seed_ns.tolist()):
        try:
            by_sky = likelihood.sum.overlaps(likelihood.templates.waveform(points.intrinsic_nd[n]), points.sky_nsd[n])
        except WaveformError:
            continue
        for s, seed in enumerate(seeds):
            value_nsd[n, s] = likelihood.marginaliser(by_sky[s], seed)
    return value_nsd
