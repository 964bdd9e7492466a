"""The likelihood that the grids use, built from a few numbers that a checkpoint can hold."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.inference.approach import carrier_at
from mpirift.inference.audit import full_panels
from mpirift.inference.problem import Problem
from mpirift.likelihood.marginal_likelihood import GridLikelihood, Templates
from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.likelihood.profile_likelihood import Surface
from mpirift.likelihood.relative_binning.binned_sum import FullSum, TrackingSum
from mpirift.likelihood.segment import Stretch, compress
from mpirift.likelihood.split_spectrum import SplitSpectrum, split
from mpirift.lisa.signal import arrival_time, signal_spectra
from mpirift.numerics.arrays import Complex, Real, blocks, task_size
from mpirift.parameters.prior import Prior
from mpirift.runtime.pool import Pool, SerialPool
from mpirift.waveforms.interface import Waveform

#: From this refinement on, finer panels alone have not helped, and each point gets its own t(f) too.
_TRACKING = 2


@dataclass(frozen=True, eq=False)
class Reference:
    """All that is needed, with the problem, to build the same likelihood again."""

    stretch: Stretch
    #: The best fit: its intrinsic coordinates, all its parameters, and ln L.
    best_d: Real
    best_fit: dict[str, float]
    ln_likelihood: float
    #: The carrier of the compressed sum, and how often its panels have been halved.
    carrier_d: Real
    refinement: int = 0

    def prior(self, problem: Problem) -> Prior:
        """Return the problem's prior, in the coordinates that the grids use."""
        return problem.prior.centred_on(self.best_d)


@dataclass(frozen=True, eq=False)
class Setup:
    """A reference made ready for use, on rank 0."""

    spectrum: Spectrum
    #: The best fit: its waveform, its signal as templates see it, its SNR and its ln L.
    best_waveform: Waveform
    best_fit_cf: Complex
    snr: float
    height: float
    #: The spectrum in the form that the likelihood sums.
    data: Spectrum
    surface: Surface
    likelihood: GridLikelihood

    @classmethod
    def of(
        cls,
        problem: Problem,
        reference: Reference,
        pool: Pool | None = None,
        best: Waveform | None = None,
        spectrum: Spectrum | None = None,
    ) -> "Setup":
        """Cut out the data and compress them.

        The best fit's waveform and the stretch's spectrum may be given, if they are at hand. The latter is used up.
        """
        observation, stretch, source = problem.observation, reference.stretch, reference.best_fit
        templates = Templates(problem.model, reference.prior(problem), stretch.reach(observation, problem.prior))
        longer = replace(templates, reach=stretch.reach(observation, problem.prior, best_fit=True))
        best = best or carrier_at(longer, reference.best_d)
        signal = partial(signal_spectra, best, problem.model.modes, source, observation.instrument)
        data = spectrum = observation.corrected(spectrum or stretch.spectrum(observation), signal)
        pool, f = pool or SerialPool(), spectrum.f
        best_fit_cf = np.empty((3, f.size), complex)
        _fill(pool, best_fit_cf, partial(signal, gain=spectrum.gain, epoch=spectrum.epoch), f)
        if stretch.padding:
            time_mf = np.empty((len(problem.model.modes), f.size), np.float32)
            _fill(pool, time_mf, best.times, f)
            time_mf += arrival_time(observation.instrument, source) - spectrum.epoch
            cover = stretch.cover(spectrum.gain, templates.prior.binary(reference.best_d))
            data = split(spectrum, best_fit_cf, time_mf, cover)
        # The exactly windowed signal is a little louder or fainter than its stand-in, which shifts ln L.
        early_cf = best_fit_cf[:, : spectrum.correction_cf.shape[1]]
        excess = spectrum.snr_squared(early_cf - spectrum.correction_cf) - spectrum.snr_squared(early_cf)
        carrier = (
            best if np.array_equal(reference.carrier_d, reference.best_d) else carrier_at(longer, reference.carrier_d)
        )
        surface = compress(
            templates, observation, data, reference.carrier_d, carrier, reference.ln_likelihood, reference.refinement
        )
        surface = replace(surface, marginaliser=replace(surface.marginaliser, offset=excess / 2))
        sky_d = surface.from_ecliptic((source["ecliptic_longitude"], source["ecliptic_latitude"]))
        height = surface.heights(surface.sum.remainder(best), sky_d[None])[0, marginal.LN_LIKELIHOOD]
        return cls(
            spectrum,
            best,
            best_fit_cf,
            float(np.sqrt(spectrum.snr_squared(best_fit_cf) + excess)),
            float(height),
            data,
            surface,
            grid_likelihood(problem, surface, data, reference.refinement),
        )


def _fill(pool: Pool, out_rf: np.ndarray, function: Callable[[Real], np.ndarray], f: Real) -> None:
    """Write a function of frequency to `out_rf`, a piece from each rank at a time."""
    parts = list(blocks(f.size, size=task_size(f.size)))
    for index, part_rf in pool.map(operator.call, function, [f[part] for part in parts]):
        out_rf[:, parts[index]] = part_rf


def grid_likelihood(problem: Problem, surface: Surface, data: Spectrum, refinement: int = 0) -> GridLikelihood:
    """Return the surface's likelihood or, if the problem asks for the full sum, the same over every bin of `data`."""
    if not problem.full_sum:
        gain = None if isinstance(data, SplitSpectrum) else data.gain
        tracking = TrackingSum(surface.sum, problem.observation.instrument, data.epoch, gain)
        return GridLikelihood(
            surface.templates, tracking if refinement >= _TRACKING else surface.sum, surface.marginaliser
        )
    panels = full_panels(data, problem.start.binary.time_scale)
    return GridLikelihood(
        surface.templates,
        FullSum(data, problem.observation.instrument, panels),
        replace(surface.marginaliser, f=panels.f),
    )
