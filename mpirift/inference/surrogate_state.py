"""The calls of a costly model that an analysis has made, and the surrogate that it has fitted to them."""

from dataclasses import asdict, dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np

from mpirift.inference.problem import Problem
from mpirift.numerics.arrays import Boolean, Integer, Real
from mpirift.parameters.prior import Prior
from mpirift.waveforms.encoding import Code, Encoding
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.kriging import Fold, Kriging
from mpirift.waveforms.surrogate import Surrogate, spin_fold


class CallKind(IntEnum):
    """Why the model is called at a point."""

    #: Only to be fitted.
    TRAINING = 0
    #: To audit the surrogate at a draw from the posterior; the same, with a second call right beside it that shows the
    #: model's jitter; the same, with no shortcut and with the likelihood's own reach, and so not to be fitted.
    TYPICAL, TWINNED, EXACT = 1, 2, 3
    #: To audit the surrogate where it is least certain.
    TAIL = 4


@dataclass(frozen=True, eq=False)
class Batch:
    """Calls that are made side by side, and room for their results. Axis e runs over SNR and ln L."""

    #: The intrinsic coordinates. In an audit, the twin's and the target's too, and the inclination.
    point_nd: Real
    twin_nd: Real
    whole_nd: Real
    iota_n: Real
    kind_n: Integer
    #: How far below the posterior's bulk the point lies in ln L.
    depth_n: Real
    #: The share of the posterior for which it stands.
    share_n: Real
    done_n: Boolean
    #: Each waveform's code, which is NaN where the model failed.
    carrier_nj: Real
    remainder_nmk: np.ndarray
    #: What the surrogate of the time left of the waveform and of ln L, and the same of the twin's less the point's.
    error_ne: Real
    twin_error_ne: Real

    @property
    def n_calls(self) -> int:
        """The calls that have been made."""
        return int(np.sum(self.done_n * (1 + (self.kind_n == CallKind.TWINNED))))

    @property
    def is_audit(self) -> bool:
        """Whether it tests the surrogate on a posterior."""
        return bool((self.kind_n != CallKind.TRAINING).any())

    @property
    def failed_n(self) -> Boolean:
        """Where the model failed, or has not been called yet."""
        return np.isnan(self.carrier_nj[:, 0])


@dataclass(frozen=True)
class SurrogateVerdict:
    """What fresh calls showed. The fields are keys of summary.json; the errors are r.m.s. over the posterior."""

    iteration: int
    #: The calls made so far, and the batches that the audited fit had.
    calls: int
    fitted_batches: int
    #: The SNR of the difference from the model, and the difference in ln L. Both hold the model's own jitter.
    residual_snr: float
    residual_ln_l: float
    jitter_snr: float
    jitter_ln_l: float
    #: The same without the jitter.
    error_snr: float
    error_ln_l: float
    #: The largest of these errors and of those in the tails, each over its limit. The audit passes if it is at most 1.
    excess: float
    #: The largest uncertainty of the fit, in its own units and over its limit, that the audit has vouched for.
    vouched: float


@dataclass
class SurrogateState:
    """What a checkpoint holds. Without an `encoding`, the analysis has had no surrogate."""

    encoding: Encoding | None = None
    #: How much of each waveform is made.
    reach: Reach | None = None
    batches: list[Batch] = field(default_factory=list)
    #: The calls before those, with which a model that has extra parameters was climbed.
    n_climbing_calls: int = 0
    #: The fit has this many of the batches, and these windings, lengths and nugget.
    n_fitted: int = 0
    winding_dd: Real = field(default_factory=lambda: np.zeros((0, 0)))
    length_d: Real = field(default_factory=lambda: np.zeros(0))
    nugget: float = 0.0
    audits: list[SurrogateVerdict] = field(default_factory=list)
    #: Why the surrogate was given up, if it was, and the first grid for which the model was called.
    fallback: str = ""
    first_direct: int = 0

    @property
    def is_used(self) -> bool:
        """Whether the grids are evaluated on the surrogate."""
        return self.n_fitted > 0 and not self.fallback

    @property
    def n_calls(self) -> int:
        """The calls of the model that it has taken."""
        return self.n_climbing_calls + sum(batch.n_calls for batch in self.batches)

    @property
    def audit(self) -> SurrogateVerdict | None:
        """The latest audit of the present fit, if it has had one."""
        return next((audit for audit in self.audits[-1:] if audit.fitted_batches == self.n_fitted), None)

    def training(self, n_batches: int, prior: Prior) -> tuple[Real, Code, Fold]:
        """Return the points and the codes that the first batches offer to a fit, on one side of a fold."""
        assert self.encoding is not None
        pairs = [(batch, ~batch.failed_n & (batch.kind_n != CallKind.EXACT)) for batch in self.batches[:n_batches]]
        point_nd, carrier_nj, remainder_nmk = (
            np.concatenate([getattr(batch, name)[kept_n] for batch, kept_n in pairs])
            for name in ("point_nd", "carrier_nj", "remainder_nmk")
        )
        fold = spin_fold(prior, self.batches[0].point_nd[0])
        if (beyond_n := fold.is_beyond(point_nd)).any():
            remainder_nmk[beyond_n] = self.encoding.opposite(remainder_nmk[beyond_n])
        return point_nd * fold.signs(point_nd), Code(carrier_nj, remainder_nmk), fold

    def applied(self, problem: Problem) -> Problem:
        """Return the problem with the surrogate for its model, if that is used."""
        if not self.is_used:
            return problem
        assert self.encoding is not None
        point_nd, codes, fold = self.training(self.n_fitted, problem.prior)
        kriging = Kriging(point_nd, problem.prior.space.period_d, self.winding_dd, self.length_d, self.nugget, fold)
        return replace(problem, model=Surrogate.through(problem.model, problem.prior, self.encoding, kriging, codes))

    def to_summary(self) -> dict[str, Any] | None:
        """Return the entry `surrogate` of summary.json."""
        if not self.batches:
            return None
        audits = [
            {name: value if np.isfinite(value) else None for name, value in asdict(audit).items() if name != "vouched"}
            for audit in self.audits
        ]
        return {"used": self.is_used, "calls": self.n_calls, "fallback": self.fallback or None, "audits": audits}
