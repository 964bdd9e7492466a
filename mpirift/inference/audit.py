"""Check the likelihood that a run uses against the plain one: exact waveforms, summed over every Fourier bin."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.likelihood.full_sum import FullSum
from mpirift.likelihood.marginal_likelihood import EXTRINSIC_FIELDS, MarginalLikelihood
from mpirift.likelihood.overlaps import Overlaps
from mpirift.likelihood.relative_binning.bins import Bins
from mpirift.lisa.response import Instrument
from mpirift.numerics.arrays import Real, task_size
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.runtime.pool import Pool
from mpirift.sampling.samples import Samples
from mpirift.sampling.weights import resample
from mpirift.waveforms.interface import Waveform

MAX_ERROR = 0.05
#: The most points in one audit.
N_AUDITED = 5
#: With equal seeds the integral's scatter cancels, unless a lattice is laid differently; the median drops such a one.
_SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class Audit:
    """The largest error in ln L that an audit found, after which iteration, and at which refinement of the bins."""

    error: float
    iteration: int
    refinement: int


def hard_points(samples: Samples, space: ParameterSpace, rng: np.random.Generator) -> Real:
    """Return the best of 200 posterior draws, then the worst, and those whose masses are furthest out."""
    drawn = resample(samples.weight_n, 200, rng)
    ln_l_n, point_nd = samples.value_n["log_likelihood"][drawn], samples.point_nd[drawn]
    columns, ends = space.columns(point_nd), [ln_l_n.argmax(), ln_l_n.argmin()]
    if (difference_n := columns.get("mass_difference")) is not None:
        ends += [difference_n.argmin(), difference_n.argmax()]
    if (ln_chirp_mass_n := columns.get("ln_chirp_mass")) is not None:
        ends.append(abs(ln_chirp_mass_n - np.median(ln_chirp_mass_n)).argmax())
    return point_nd[list(dict.fromkeys(ends))]


def largest_error(
    target: MarginalLikelihood, spectrum: Spectrum, instrument: Instrument, pool: Pool, point_nd: Real
) -> float:
    """Return the largest error in ln L_marg among some points. It is infinite if no exact waveform can be made.

    Each rank gets a piece of the data at a time.
    """
    # Both kinds of task go in one map, so that a costly model is waited for once.
    results = pool.gather(_evaluate, target, [(point_d, exact) for exact in (True, False) for point_d in point_nd])
    waveforms, used_ns = results[: len(point_nd)], results[len(point_nd) :]
    made = [n for n, waveform in enumerate(waveforms) if waveform is not None]
    if not made:
        return np.inf
    full = FullSum.of(spectrum, instrument, target.templates.prior.binary(point_nd[0, target.space.slow_d]).time_scale)
    sources = [(waveforms[n], target.sky.ecliptic(point_nd[n, target.space.fast_d])) for n in made]
    pieces = list(spectrum.pieces(0.0, np.inf, task_size(spectrum.f.size)))
    parts = pool.gather(_sum_piece, (sources, instrument, full.bins), pieces)
    marginaliser, errors = replace(target.marginaliser, f=full.bins.f), []
    for n, by_piece in zip(made, zip(*parts, strict=True), strict=True):
        overlaps = Overlaps(*(np.sum(terms, axis=0) for terms in zip(*by_piece, strict=True)))
        plain_s = np.array([marginaliser(overlaps, seed) for seed in _SEEDS]).view(EXTRINSIC_FIELDS)[:, 0]
        errors.append(np.median(plain_s["ln_marginal"] - used_ns[n]["ln_marginal"]))
    return float(np.nan_to_num(np.max(np.abs(errors)), nan=np.inf, posinf=np.inf))


def _evaluate(target: MarginalLikelihood, task: tuple[Real, bool]) -> Any:
    """Return a point's exact waveform, or else the target's values there."""
    point_d, exact = task
    if exact:
        return replace(target.templates, exact=True).optional(point_d[target.space.slow_d])
    return target.evaluate(np.tile(point_d, (1, len(_SEEDS), 1)), np.array([_SEEDS]))[0]


def _sum_piece(context: tuple[list[tuple[Waveform, Real]], Instrument, Bins], piece: Spectrum) -> list[Overlaps]:
    sources, instrument, bins = context
    return [FullSum(piece, instrument, bins).overlaps(waveform, sky_d[None])[0] for waveform, sky_d in sources]
