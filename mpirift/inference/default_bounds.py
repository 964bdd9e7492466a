"""The prior's default ranges. They come from a rough start, not from a belief, so they must never cut a posterior."""

from collections.abc import Collection, Mapping, Sequence
from statistics import NormalDist

import numpy as np

from mpirift.data.observation import Observation
from mpirift.numerics.arrays import Range, Real
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import GROUPS, declared
from mpirift.parameters.prior import Prior

#: The chirp mass lies within this factor of the start's, and the distance within this range (Mpc).
CHIRP_MASS_FACTOR, DISTANCES = 3.0, (10.0, 1e6)
#: A bound that comes this near to the posterior, as a share of the prior's range or of the posterior's, is moved.
_OF_PRIOR, _OF_POSTERIOR = 0.01, 0.1
#: The range of the mass ratio or of the spins is cut off if this share of the posterior lies in a strip beside a bound.
#: The strip is that share of the 90% interval, and no wider than what the model has beyond the bound.
_CUT_OFF, _STRIP = 0.02, 0.2
#: Unless that interval spans this share of the range.
_UNMEASURED = 0.4
#: A range that is widened for a mass ratio reaches this factor below it.
_RATIO_FACTOR = 2.5


def default_window(binary: Binary, lisa_time: float, observation: Observation) -> float:
    """Return the length (s) of the range of `lisa_time`. A merger is known less well the longer it follows the data."""
    edge_e = observation.series.edge_ib.ravel()
    n_before = int(np.searchsorted(edge_e, lisa_time))
    unseen = lisa_time - edge_e[n_before - 1] if n_before and n_before % 2 == 0 else 0.0
    return float(np.ceil(max(3600.0, 400 * binary.time_scale, unseen)))


def covering(
    prior: Prior,
    movable: Collection[str],
    spans: Mapping[str, Sequence[float] | Real],
    widest: Mapping[str, Range] | None = None,
) -> Prior:
    """Return the prior with each `movable` range widened, where it must be, to leave room about some values.

    Masses and distances are measured in their logarithm, and stay within what the settings accept. The ranges that the
    model has in `widest` grow only if they cut the values off, which must then be draws. A wide one slows the search.
    """
    widest = {name: ends for name, ends in (widest or {}).items() if name in movable}
    for name in (name for name in movable if name not in widest):
        forward, inverse = (np.asarray, np.asarray) if name == "lisa_time" else (np.log, np.exp)
        (low, high), (first, last) = forward(prior.bounds[name]), forward([min(spans[name]), max(spans[name])])
        room, step = max(_OF_PRIOR * (high - low), _OF_POSTERIOR * (last - first)), max((high - low) / 4, last - first)
        wanted_b = np.clip(inverse([first - step, last + step]), *(declared(name).accepted or declared(name).limits))
        ends_b = np.where([first - low < room, high - last < room], wanted_b, prior.bounds[name])
        prior = prior.within(**{name: (ends_b[0], ends_b[1])})
    cut = [name for name in widest if _is_cut_off(name, prior.bounds[name], widest[name], np.asarray(spans[name]))]
    return _widened(prior, {name: prior.bounds[name][0] for name in cut}, widest)


def admitting(prior: Prior, values: Mapping[str, float], widest: Mapping[str, Range]) -> Prior:
    """Return the prior with those ranges widened, at most to `widest`, that exclude a start's `values`."""
    return _widened(
        prior, {name: values[name] for name in widest if not prior.factors[name].allows(values[name])}, widest
    )


def _widened(prior: Prior, beyond: Mapping[str, float], widest: Mapping[str, Range]) -> Prior:
    """Widen the ranges to well `beyond` some values. One spin takes both to their limits."""
    bounds = {}
    if "mass_ratio" in beyond:
        bounds["mass_ratio"] = max(beyond["mass_ratio"] / _RATIO_FACTOR, widest["mass_ratio"][0]), 1.0
    if beyond.keys() & GROUPS["spins"]:
        bounds |= {name: widest[name] for name in GROUPS["spins"] if name in widest}
    return prior.within(**bounds)


def _is_cut_off(name: str, bounds: Range, limits: Range, draw_n: Real) -> bool:
    measure = np.log if name == "mass_ratio" else np.asarray
    draw_n, bound_b = measure(draw_n), measure(bounds)
    # A posterior that fills the range is the prior's own, and a wider range would only replace that prior.
    if (width := np.ptp(np.quantile(draw_n, [0.05, 0.95]))) > _UNMEASURED * np.ptp(bound_b):
        return False
    strip_b = np.minimum(_STRIP * width, abs(measure(limits) - bound_b))
    return bool(np.max(np.mean(abs(draw_n[:, None] - bound_b) < strip_b, axis=0)) > _CUT_OFF)


def draws_about(prior: Prior, intrinsic_d: Real, covariance_dd: Real) -> dict[str, Real]:
    """Return evenly spread draws of each intrinsic parameter from a peak's Gaussian, as far as the prior has them."""
    draws, normal_n = {}, np.array([NormalDist().inv_cdf((n + 0.5) / 200) for n in range(200)])
    columns = zip(prior.free_intrinsic, intrinsic_d, np.diag(covariance_dd), prior.space.bounds_bd.T, strict=True)
    for parameter, centre, variance, (low, high) in columns:
        draw_n = centre + np.sqrt(variance) * normal_n
        draw_n = np.append(draw_n[(low < draw_n) & (draw_n < high)], centre)
        if np.sqrt(variance) > (parameter.scale or np.inf) / 3:  # No Gaussian describes so wide a peak.
            draw_n = np.linspace(low, high, draw_n.size)
        draws[parameter.name] = draw_n if parameter.substitution is None else parameter.substitution.inverse(draw_n)
    return draws
