"""Check the likelihood that a run used against the plain one: exact waveforms, summed over every Fourier bin."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.likelihood.marginal_likelihood import GridLikelihood, Points, Templates, evaluate, try_waveform
from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.likelihood.overlaps import Overlaps
from mpirift.likelihood.relative_binning.binned_sum import FullSum, pieces
from mpirift.likelihood.relative_binning.bins import Panels
from mpirift.lisa.response import Instrument
from mpirift.numerics.arrays import Integer, Real, task_size
from mpirift.parameters.prior import DIFFERENCE, LN_CHIRP_MASS
from mpirift.runtime.pool import Pool
from mpirift.sampling.grid import Samples
from mpirift.sampling.weights import resample
from mpirift.waveforms.interface import Waveform

MAX_ERROR = 0.05
#: The most points in one audit.
N_POINTS = 5
#: With equal seeds the integral's scatter cancels, unless a lattice is laid differently; the median drops such a one.
_SEEDS = (0, 1, 2)


@dataclass(frozen=True, eq=False)
class _Plain:
    waveforms: list[Waveform]
    ecliptic_nd: Real
    instrument: Instrument
    panels: Panels


def full_panels(spectrum: Spectrum, time_scale: float) -> Panels:
    """Return panels that carry the full sum's shifts in time with an error far below the compressed sum's."""
    return Panels.spanning(spectrum.f[0], spectrum.f[-1], time_scale, fineness=2.0)


def _sum_piece(plain: _Plain, piece: Spectrum) -> list[Overlaps]:
    full = FullSum(piece, plain.instrument, plain.panels)
    return [
        full.overlaps(waveform, sky[None])[0] for waveform, sky in zip(plain.waveforms, plain.ecliptic_nd, strict=True)
    ]


def _prepare(likelihood: GridLikelihood, task: Points | tuple[Templates, Real]) -> Any:
    """Both kinds of task go in one map, so that a costly model is waited for once."""
    return evaluate(likelihood, task) if isinstance(task, Points) else try_waveform(*task)


def hard_points(samples: Samples, rng: np.random.Generator) -> Integer:
    """Return the best of 200 posterior draws, then the worst, and those furthest out along the ridge."""
    drawn = resample(samples.weight_n, 200, rng)
    ln_l_n, intrinsic_nd = samples.value_nd[drawn, marginal.LN_LIKELIHOOD], samples.intrinsic_nd[drawn]
    ends = [
        ln_l_n.argmax(),
        ln_l_n.argmin(),
        intrinsic_nd[:, DIFFERENCE].argmin(),
        intrinsic_nd[:, DIFFERENCE].argmax(),
        abs(intrinsic_nd[:, LN_CHIRP_MASS] - np.median(intrinsic_nd[:, LN_CHIRP_MASS])).argmax(),
    ]
    return drawn[list(dict.fromkeys(ends))]


def audit(
    likelihood: GridLikelihood,
    spectrum: Spectrum,
    instrument: Instrument,
    pool: Pool,
    intrinsic_nd: Real,
    ecliptic_nd: Real,
) -> float:
    """Return the largest error in ln L_marg among some points.

    Each rank gets a piece of the data at a time. The error is infinite if no exact waveform can be made.
    """
    exact, seed_ns = replace(likelihood.templates, exact=True), np.array([_SEEDS])
    tasks: list[Points | tuple[Templates, Real]] = [(exact, intrinsic_d) for intrinsic_d in intrinsic_nd]
    for intrinsic_d, sky_d in zip(intrinsic_nd, ecliptic_nd, strict=True):
        tasks.append(Points(intrinsic_d[None], np.tile(sky_d, (1, len(_SEEDS), 1)), seed_ns))
    results = pool.gather(_prepare, likelihood, tasks)
    made = [n for n in range(len(intrinsic_nd)) if results[n] is not None]
    if not made:
        return np.inf
    panels = full_panels(spectrum, exact.prior.binary(intrinsic_nd[0]).time_scale)
    plain = _Plain([results[n] for n in made], ecliptic_nd[made], instrument, panels)
    parts = pool.gather(_sum_piece, plain, list(pieces(spectrum, 0.0, np.inf, task_size(spectrum.f.size))))
    marginaliser, errors = replace(likelihood.marginaliser, f=panels.f), []
    for n, by_piece in zip(made, zip(*parts, strict=True), strict=True):
        overlaps = Overlaps(*(np.sum(terms, axis=0) for terms in zip(*by_piece, strict=True)))
        used_s = results[len(intrinsic_nd) + n][0, :, marginal.LN_MARGINAL]
        errors.append(np.median([marginaliser(overlaps, seed)[marginal.LN_MARGINAL] for seed in _SEEDS] - used_s))
    return float(np.nan_to_num(np.max(np.abs(errors)), nan=np.inf, posinf=np.inf))
