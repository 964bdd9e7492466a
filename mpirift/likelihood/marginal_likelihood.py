"""The sampler's target: all that a worker holds, and all that it does. This is RIFT's ILE step."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.errors import WaveformError
from mpirift.likelihood.full_sum import FullSum
from mpirift.likelihood.marginalisation.marginaliser import COLUMNS, Marginaliser
from mpirift.likelihood.relative_binning.binned_sum import BinnedSum, TrackingSum
from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.likelihood.templates import Templates
from mpirift.lisa.fade import heard_after_merger
from mpirift.lisa.signal import barycentre_time
from mpirift.numerics.arrays import Integer, Real, Records
from mpirift.parameters.parameter import SKY_PARAMETERS, Source
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.parameters.prior import Prior
from mpirift.waveforms.interface import Origin, PrecessingWaveform, Waveform

#: What the marginaliser returns, as a record. `delay` is the arrival at LISA after the spectrum's epoch.
EXTRINSIC_FIELDS = np.dtype([(name, float) for name in COLUMNS])
#: What is kept for each grid point: the same with the position, and the delay as a time. With the intrinsic
#: coordinates it describes a whole source.
OUTPUTS = np.dtype([(name, float) for name in (*COLUMNS[:-1], *SKY_PARAMETERS, "lisa_time")])
#: A precessing model's also have its `Origin`.
_ORIGIN_FIELDS = tuple(f"origin_{name}" for name in Origin._fields)
_PRECESSING_OUTPUTS = np.dtype([*OUTPUTS.descr, *((name, float) for name in _ORIGIN_FIELDS)])
_LIKELIHOODS = [COLUMNS.index(name) for name in ("ln_marginal", "log_likelihood")]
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
    #: If given, the slow form of ln L in these data corrects the weight of each draw that is heard after `slow_from`.
    spectrum: Spectrum | None = None
    slow_from: float = np.inf
    #: A draw whose ln L is lower has no weight, and is not worth that.
    slow_above: float = -np.inf

    @property
    def outputs(self) -> np.dtype:
        """The fields that `evaluate` returns."""
        return _PRECESSING_OUTPUTS if self.templates.model.is_precessing else OUTPUTS

    @property
    def n_fast(self) -> int:
        """How many sky positions share each waveform. Under the full sum a position costs as much as a waveform."""
        model = self.templates.model
        is_shared = model.costly and self.sky.is_free and not (self._visits_every_bin or model.is_precessing)
        return _SKIES_PER_COSTLY_WAVEFORM if is_shared else 1

    @property
    def expensive(self) -> bool:
        """Whether a point takes many milliseconds."""
        return self.templates.model.costly or self._visits_every_bin

    @property
    def _visits_every_bin(self) -> bool:
        return isinstance(self.sum, FullSum) or self.slow_from == -np.inf

    def evaluate(self, point_nsd: Real, seed_ns: Integer) -> Records:
        """Return ln L_marg and one draw of the five parameters, or NaN where the model fails.

        A seed of `MAXIMISE` gives the maximum in place of the integral.
        """
        intrinsic_nd, ecliptic_nsd = (
            point_nsd[:, 0, self.space.slow_d],
            self.sky.ecliptic(point_nsd[..., self.space.fast_d]),
        )
        value_nsj = np.full((*seed_ns.shape, len(COLUMNS)), np.nan)
        origin_nsj = np.full((*seed_ns.shape, len(_ORIGIN_FIELDS) * self.templates.model.is_precessing), np.nan)
        for n, seeds in enumerate(seed_ns.tolist()):
            try:
                waveform = self.templates.waveform(intrinsic_nd[n])
                by_sky = self.sum.overlaps(waveform, ecliptic_nsd[n])
                if isinstance(waveform, PrecessingWaveform):
                    origin_nsj[n] = waveform.origin
                for s, seed in enumerate(seeds):
                    value_nsj[n, s] = self.marginaliser(by_sky[s], seed)
                    if self.spectrum is not None:
                        self._correct(value_nsj[n, s], waveform, ecliptic_nsd[n, s], self.spectrum)
            except WaveformError:
                value_nsj[n] = np.nan
        value_nsj = with_position(value_nsj, ecliptic_nsd, self.epoch)[..., None].view(float)
        return np.concatenate([value_nsj, origin_nsj], axis=-1).view(self.outputs)[..., 0]

    def _correct(self, value_j: Real, waveform: Waveform, ecliptic_d: Real, spectrum: Spectrum) -> None:
        """Add the error of one draw's ln L to that and to ln L_marg, in place."""
        [value] = with_position(value_j[None], ecliptic_d[None], self.epoch)
        is_heard = value["lisa_time"] + heard_after_merger(waveform.f_max) > self.slow_from
        if np.isfinite(value_j).all() and is_heard and value["log_likelihood"] > self.slow_above:
            signal = spectrum.signal(waveform, self.templates.model.modes, drawn_source(value, spectrum))
            value_j[_LIKELIHOODS] += spectrum.ln_likelihood(signal(spectrum.f)) - value["log_likelihood"]

    def point(self, source: Source) -> Real:
        """Return a source's coordinates."""
        intrinsic_d = self.templates.prior.point(self.templates.model.binary(source))
        return self.space.joined(intrinsic_d, self.sky.from_ecliptic(self.sky.view_of(source)))


def with_position(value_nj: Real, ecliptic_nd: Real, epoch: float) -> Records:
    """Turn the marginaliser's `COLUMNS`, on the last axis, into records of `OUTPUTS`."""
    value_nj = np.concatenate([value_nj[..., :-1], ecliptic_nd[..., :2], epoch + value_nj[..., -1:]], axis=-1)
    if ecliptic_nd.shape[-1] > 2:
        value_nj[..., COLUMNS.index("iota")] = ecliptic_nd[..., 2]
    return value_nj.view(OUTPUTS)[..., 0]


def drawn_source(value: np.void, spectrum: Spectrum) -> dict[str, float]:
    """Return the extrinsic parameters in a record of `OUTPUTS`, with the time at the barycentre."""
    source = {name: float(value[name]) for name in value.dtype.names or ()}
    return source | {"coalescence_time": barycentre_time(spectrum.observation.instrument, source)}


def source_columns(prior: Prior, point_nd: Real, value_n: Records) -> dict[str, Real]:
    """Return the parameters of evaluated points, with `lisa_time` as their time, and their likelihoods."""
    intrinsic_nd = point_nd[:, (prior.space + SkyCoordinates(np.eye(3), prior).space).slow_d]
    return prior.columns(intrinsic_nd) | {name: value_n[name] for name in value_n.dtype.names or ()}


def stored_origin(columns: Mapping[str, Real]) -> Origin | None:
    """Return the origins among some `source_columns`, if those are a precessing model's."""
    return Origin(*(columns[name] for name in _ORIGIN_FIELDS)) if _ORIGIN_FIELDS[0] in columns else None
