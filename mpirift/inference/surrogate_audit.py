"""Test a surrogate with fresh calls of its model: choose the points, and tell the model's jitter from the error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpirift.inference.surrogate_calls import planned
from mpirift.inference.surrogate_state import Batch, CallKind
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.sampling.samples import Samples
from mpirift.sampling.weights import normalised, resample, tempering
from mpirift.waveforms.surrogate import Surrogate

#: The limit of the r.m.s. error over the posterior, as an SNR and in ln L. Either moves it by at most 0.0005 bit.
MAX_SURROGATE_ERROR = 0.05
#: A point that stands for a share of the posterior may err by the limit over the root of twice that share, or of this.
_LEAST_SHARE = 0.0025
#: The bulk holds all but this share of the posterior, and the tails end this far below it in ln L.
_BEYOND_BULK, _DEPTH = 0.01, 8.0
#: An audit's draws from the posterior, and its points in the tails.
_DRAWS = (CallKind.TWINNED,) * 8 + (CallKind.TYPICAL,) * 4 + (CallKind.EXACT,) * 2
_N_TAILS = 10
AUDIT_CALLS = len(_DRAWS) + _DRAWS.count(CallKind.TWINNED) + _N_TAILS
#: A twin lies this share of the usual distance between draws away. The surrogate's own error changes little over that.
_TWIN_STEP = 0.08
#: A few twins may underrate the jitter's r.m.s. by this factor, and one point may have that many times the r.m.s.
_JITTER_MARGIN, _JITTER_AT_ONE_POINT = 1.6, 4.0
#: The r.m.s. of a jitter with few degrees of freedom, over its median: as an SNR, and in ln L.
_RMS_PER_MEDIAN = np.array([1.15, 1.48])
#: A fit averages jitter away, down to the limit if this many calls can.
_MOST_AVERAGED = 150
_MAX_CANDIDATES = 2000


@dataclass(frozen=True, eq=False)
class Region:
    """Grid points all over a posterior and its tails. The first ones are draws from it."""

    space: ParameterSpace
    whole_nd: Real
    iota_n: Real
    depth_n: Real
    weight_n: Real

    @classmethod
    def of(cls, samples: Samples, space: ParameterSpace, rng: np.random.Generator) -> Region:
        """Take them from weighted samples, which are tempered if they are too few."""
        weight_n = normalised(tempering(samples.ln_weight_n, 30) * samples.ln_weight_n)
        ln_l_n = np.nan_to_num(samples.value_n["ln_marginal"], nan=-np.inf, neginf=-np.inf)
        drawn = rng.permutation(resample(weight_n, 1000, rng))
        depth_n = np.maximum(np.quantile(ln_l_n[drawn], _BEYOND_BULK) - ln_l_n, 0.0)
        # The lightest points lie furthest out.
        deep = np.flatnonzero(depth_n < _DEPTH)
        deep = deep[np.argsort(-depth_n[deep] - rng.random(deep.size), kind="stable")[:_MAX_CANDIDATES]]
        rows = np.array(list(dict.fromkeys([*drawn, *deep])))
        weight_n = np.bincount(drawn, minlength=weight_n.size) / drawn.size
        return cls(space, samples.point_nd[rows], samples.value_n["iota"][rows], depth_n[rows], weight_n[rows])

    @property
    def point_nd(self) -> Real:
        """The intrinsic coordinates."""
        return self.whole_nd[:, self.space.slow_d]

    @property
    def strictness_n(self) -> Real:
        """How much an error counts at each point."""
        return _strictness(self.depth_n)

    def doubt(self, surrogate: Surrogate) -> float:
        """Return the fit's largest uncertainty, times the strictness there."""
        return float(np.max(surrogate.kriging.uncertainty(self.point_nd) * self.strictness_n))

    def audit_batch(self, surrogate: Surrogate) -> Batch:
        """Return the calls that test a surrogate: some draws, and the points where it is least certain."""
        n_draws = min(len(_DRAWS), len(self.whole_nd))
        rows = surrogate.kriging.most_needed(self.point_nd, self.strictness_n, n_draws + _N_TAILS, n_draws)
        point_nd = self.point_nd[rows]
        return replace(
            planned(surrogate.encoding, point_nd),
            twin_nd=surrogate.kriging.twins(point_nd, self.point_nd[self.weight_n > 0], _TWIN_STEP),
            whole_nd=self.whole_nd[rows],
            iota_n=self.iota_n[rows],
            kind_n=np.array([*_DRAWS, *[CallKind.TAIL] * _N_TAILS][: rows.size], int),
            depth_n=self.depth_n[rows],
            share_n=surrogate.kriging.shares(point_nd, self.point_nd, self.weight_n),
        )


def _strictness(depth_n: Real) -> Real:
    return 1 / (1 + depth_n / 2)


def has_holes(batch: Batch) -> bool:
    """Return whether the model failed within the posterior, where a surrogate would hide it."""
    return bool((batch.failed_n & ((batch.kind_n != CallKind.TAIL) | (batch.depth_n == 0))).any())


def calls_to_average(jitter_snr: float, n_dimensions: int) -> int:
    """Return how many calls a fit needs, so that what it keeps of the model's jitter is within the limit."""
    return int(min((n_dimensions + 1) * (jitter_snr / MAX_SURROGATE_ERROR) ** 2, _MOST_AVERAGED))


def findings(batches: Sequence[Batch], n_fitted_calls: int) -> dict[str, float]:
    """Return what the last of the batches shows of its surrogate, as fields of `SurrogateVerdict`."""
    batch, jitter_e = batches[-1], _jitter(batches)
    error_ne, made_n = np.nan_to_num(abs(batch.error_ne), nan=np.inf, posinf=np.inf), ~batch.failed_n
    residual_e = np.sqrt(np.mean(error_ne[made_n & (batch.kind_n != CallKind.TAIL)] ** 2, axis=0))
    # In noise, jitter changes ln L by its own SNR, and by several times that where the waveform fits worst.
    excused_e, n_dimensions = np.maximum(jitter_e, jitter_e[0]), batch.point_nd.shape[1]
    excused_ne = _JITTER_AT_ONE_POINT * excused_e * np.sqrt(1 + np.outer(5 + batch.depth_n / 2, [0, 1]))
    allowed_n = MAX_SURROGATE_ERROR / np.sqrt(np.maximum(2 * batch.share_n, _LEAST_SHARE)) / _strictness(batch.depth_n)
    excesses = (
        *(residual_e / np.hypot(MAX_SURROGATE_ERROR, _JITTER_MARGIN * excused_e)),
        np.max((error_ne / np.hypot(allowed_n[:, None], excused_ne))[made_n]),
        np.sqrt(calls_to_average(jitter_e[0], n_dimensions) / n_fitted_calls),
    )
    # Even a linear fit keeps this much of the jitter.
    error_e = np.sqrt(np.maximum(residual_e**2 - jitter_e**2, jitter_e**2 * (n_dimensions + 1) / n_fitted_calls))
    found = {"residual": residual_e, "jitter": jitter_e, "error": error_e}
    by_unit = {f"{name}_{unit}": float(found[name][e]) for name in found for e, unit in enumerate(("snr", "ln_l"))}
    return by_unit | {"excess": float(max(excesses))}


def _jitter(batches: Sequence[Batch]) -> Real:
    """Return the model's r.m.s. jitter, from the twins of the latest audits.

    Jitter is everywhere, so the median is taken. A step or a kink parts only a few twins, and does not count.
    """
    change_ne = np.vstack([batch.twin_error_ne for batch in batches if batch.is_audit][-3:])
    change_ne = abs(change_ne[np.isfinite(change_ne).all(axis=1)])
    return _RMS_PER_MEDIAN * np.median(change_ne, axis=0) / np.sqrt(2) if len(change_ne) > 2 else np.zeros(2)
