"""The sampler's target: all that a worker holds, and all that it does. This is RIFT's ILE step."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mpirift.errors import WaveformError
from mpirift.likelihood.full_sum import FullSum
from mpirift.likelihood.marginalisation.marginaliser import COLUMNS, Marginaliser
from mpirift.likelihood.relative_binning.binned_sum import BinnedSum, TrackingSum
from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.likelihood.templates import Templates
from mpirift.numerics.arrays import Integer, Real, Records
from mpirift.parameters.parameter import SKY_PARAMETERS, Source
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.parameters.prior import Prior

#: What the marginaliser returns, as a record. `delay` is the arrival at LISA after the spectrum's epoch.
EXTRINSIC_FIELDS = np.dtype([(name, float) for name in COLUMNS])
#: What is kept for each grid point: the same with the position, and the delay as a time. With the intrinsic
#: coordinates it describes a whole source.
OUTPUTS = np.dtype([(name, float) for name in (*COLUMNS[:-1], *SKY_PARAMETERS, "lisa_time")])
#: Sky positions that share each waveform of a costly model.
_SKIES_PER_COSTLY_WAVEFORM = 12


@dataclass(frozen=True, eq=False)
class MarginalLikelihood:
    """The likelihood of masses, spins and sky, integrated over distance, inclination, phase, polarisation and time."""

    templates: Templates
    sum: BinnedSum | TrackingSum | FullSum
    marginaliser: Marginaliser
    sky: SkyCoordinates
    epoch: float
    #: The intrinsic coordinates, which are slow, and the sky's, which are fast.
    space: ParameterSpace
    outputs: ClassVar[np.dtype] = OUTPUTS

    @property
    def n_fast(self) -> int:
        """How many sky positions share each waveform. Under the full sum a position costs as much as a waveform."""
        is_shared = self.templates.model.costly and self.sky.is_free and not isinstance(self.sum, FullSum)
        return _SKIES_PER_COSTLY_WAVEFORM if is_shared else 1

    @property
    def expensive(self) -> bool:
        """Whether a point takes many milliseconds."""
        return self.templates.model.costly or isinstance(self.sum, FullSum)

    def evaluate(self, point_nsd: Real, seed_ns: Integer) -> Records:
        """Return ln L_marg and one draw of the five parameters, or NaN where the model fails.

        A seed of `MAXIMISE` gives the maximum in place of the integral.
        """
        intrinsic_nd, ecliptic_nsd = (
            point_nsd[:, 0, self.space.slow_d],
            self.sky.ecliptic(point_nsd[..., self.space.fast_d]),
        )
        value_nsj = np.full((*seed_ns.shape, len(COLUMNS)), np.nan)
        for n, seeds in enumerate(seed_ns.tolist()):
            try:
                by_sky = self.sum.overlaps(self.templates.waveform(intrinsic_nd[n]), ecliptic_nsd[n])
            except WaveformError:
                continue
            for s, seed in enumerate(seeds):
                value_nsj[n, s] = self.marginaliser(by_sky[s], seed)
        return with_position(value_nsj, ecliptic_nsd, self.epoch)

    def point(self, source: Source) -> Real:
        """Return a source's coordinates."""
        intrinsic_d = self.templates.prior.point(self.templates.model.binary(source))
        return self.space.joined(intrinsic_d, self.sky.from_ecliptic([source[name] for name in SKY_PARAMETERS]))


def with_position(value_nj: Real, ecliptic_nd: Real, epoch: float) -> Records:
    """Turn the marginaliser's `COLUMNS`, on the last axis, into records of `OUTPUTS`."""
    value_nj = np.concatenate([value_nj[..., :-1], ecliptic_nd, epoch + value_nj[..., -1:]], axis=-1)
    return value_nj.view(OUTPUTS)[..., 0]


def source_columns(prior: Prior, point_nd: Real, value_n: Records) -> dict[str, Real]:
    """Return the parameters of evaluated points, with `lisa_time` as their time, and their likelihoods."""
    intrinsic_nd = point_nd[:, (prior.space + SkyCoordinates(np.eye(3), prior).space).slow_d]
    return prior.columns(intrinsic_nd) | {name: value_n[name] for name in OUTPUTS.names or ()}
