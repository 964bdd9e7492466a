"""Check the likelihood that a run uses against the slow form: exact waveforms, and the exact inner product."""

from dataclasses import dataclass, replace

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.inference.prepared_likelihood import PreparedLikelihood, in_pieces
from mpirift.likelihood.marginal_likelihood import drawn_source
from mpirift.likelihood.templates import Templates
from mpirift.numerics.arrays import Integer, Real, Records
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.runtime.pool import Pool
from mpirift.sampling.samples import Samples
from mpirift.sampling.weights import resample
from mpirift.waveforms.harmonics import Mode
from mpirift.waveforms.interface import Waveform

MAX_ERROR = 0.05
#: The most points in one audit.
N_AUDITED = 5


@dataclass(frozen=True)
class Audit:
    """The largest error in ln L that an audit found, after which iteration, and at which refinement of the bins."""

    error: float
    iteration: int
    refinement: int


def hard_points(samples: Samples, space: ParameterSpace, rng: np.random.Generator) -> Integer:
    """Return the rows of the best of 200 posterior draws, then the worst, and those whose masses are furthest out."""
    drawn = resample(samples.weight_n, 200, rng)
    ln_l_n, point_nd = samples.value_n["log_likelihood"][drawn], samples.point_nd[drawn]
    columns, ends = space.columns(point_nd), [ln_l_n.argmax(), ln_l_n.argmin()]
    if (difference_n := columns.get("mass_difference")) is not None:
        ends += [difference_n.argmin(), difference_n.argmax()]
    if (ln_chirp_mass_n := columns.get("ln_chirp_mass")) is not None:
        ends.append(abs(ln_chirp_mass_n - np.median(ln_chirp_mass_n)).argmax())
    if space.trends is not None:
        ends.append(samples.value_n["lisa_time"][drawn].argmax())  # It may reach data that the best fit does not.
    return np.array(list(dict.fromkeys(drawn[ends].tolist())))


def largest_error(likelihood: PreparedLikelihood, pool: Pool, point_nd: Real, value_n: Records) -> float:
    """Return the largest error in the ln L of some samples. It is infinite if no exact waveform can be made."""
    error_n = abs(slow_form(likelihood, pool, point_nd, value_n) - value_n["log_likelihood"])
    return float(np.nan_to_num(np.fmax.reduce(error_n), nan=np.inf, posinf=np.inf))


def slow_form(likelihood: PreparedLikelihood, pool: Pool, point_nd: Real, value_n: Records) -> Real:
    """Return the exact ln L of some samples. It is NaN where no exact waveform can be made."""
    templates, ln_l_n = replace(likelihood.target.templates, exact=True), np.full(len(point_nd), np.nan)
    waveforms = pool.gather(Templates.optional, templates, list(point_nd[:, likelihood.target.space.slow_d]))
    for n, (waveform, value) in enumerate(zip(waveforms, value_n, strict=True)):
        if waveform is not None:
            exact = exact_ln_likelihood(likelihood.spectrum, waveform, templates.model.modes, value, pool)
            ln_l_n[n] = np.inf if np.isnan(exact) else exact
    return ln_l_n


def exact_ln_likelihood(
    spectrum: Spectrum, waveform: Waveform, modes: tuple[Mode, ...], value: np.void, pool: Pool
) -> float:
    """Return the slow form of ln L, for a waveform and a record of its other parameters."""
    signal = spectrum.signal(waveform, modes, drawn_source(value, spectrum))
    return spectrum.ln_likelihood(in_pieces(pool, signal, spectrum.f))
