"""Whether the true parameters' quantiles are uniform, as they are under calibrated posteriors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from mpirift.campaign.injection_record import InjectionRecord
from mpirift.numerics.arrays import Real

_N_TRIALS = 4000


@dataclass(frozen=True)
class Calibration:
    """The p-values of a P-P test."""

    n_injections: int
    #: Kolmogorov and Smirnov's, for each parameter.
    p_values: dict[str, float]
    #: Fisher's combination of those, which takes the parameters to be independent.
    fisher_p_value: float
    #: How often Fisher's statistic is as large with a posterior sample in place of each truth. If the posteriors are
    #: calibrated the two are interchangeable, so this allows for every correlation.
    combined_p_value: float


def _distances(quantile_np: Real) -> Real:
    """Return the Kolmogorov-Smirnov distance of each parameter from the uniform distribution."""
    n = len(quantile_np)
    return abs(np.sort(quantile_np, axis=0) - (np.arange(n)[:, None] + 0.5) / n).max(axis=0) + 0.5 / n


def calibration(records: Sequence[InjectionRecord]) -> Calibration | None:
    """Test every injection that has a posterior, converged or not. Return None if none has."""
    records = [record for record in records if record.quantiles]
    if not records:
        return None
    n, rng = len(records), np.random.default_rng(0)
    distance_p = _distances(np.array([list(record.quantiles.values()) for record in records]))
    stand_in_xp = np.vstack([record.stand_in_sp for record in records])
    count_n = np.array([len(record.stand_in_sp) for record in records])
    first_n = np.cumsum(count_n) - count_n
    distance_tp = np.array(
        [distance_p, *(_distances(stand_in_xp[first_n + rng.integers(count_n)]) for _ in range(_N_TRIALS))]
    )
    knots = np.linspace(0, min(1, 4 / np.sqrt(n)), 129)
    statistic_t = -np.interp(distance_tp, knots, np.log(stats.kstwo.sf(knots, n) + 1e-300)).sum(axis=1)
    p_value_p = np.maximum(stats.kstwo.sf(distance_p, n), 1e-300)
    return Calibration(
        n,
        dict(zip(records[0].quantiles, p_value_p.tolist(), strict=True)),
        float(stats.combine_pvalues(p_value_p).pvalue),
        float(np.mean(statistic_t >= statistic_t[0])),
    )
