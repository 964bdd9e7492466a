"""The likelihood that the grids use, built from a few numbers that a checkpoint can hold."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.inference.problem import Problem
from mpirift.likelihood.clustered_likelihood import ClusteredLikelihood
from mpirift.likelihood.full_sum import FullSum
from mpirift.likelihood.marginal_likelihood import MarginalLikelihood
from mpirift.likelihood.profile_likelihood import ProfileLikelihood
from mpirift.likelihood.relative_binning.binned_sum import TrackingSum
from mpirift.likelihood.segment import Segment
from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.likelihood.split_spectrum import SplitSpectrum, split
from mpirift.likelihood.templates import Templates
from mpirift.lisa import frames
from mpirift.lisa.signal import arrival_time, signal_spectra
from mpirift.numerics.arrays import Complex, Real, blocks, task_size
from mpirift.parameters.parameter import SKY_PARAMETERS
from mpirift.runtime.pool import Pool, SerialPool
from mpirift.waveforms.interface import Waveform

#: From this refinement on, finer bins alone have not helped, and each point gets its own t(f) too.
_TRACKING = 2


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that is needed, with the problem, to build the same likelihood again for one cluster of peaks."""

    segment: Segment
    #: The best fit, on which the window acts exactly: its intrinsic coordinates, all its parameters, and ln L.
    best_d: Real
    best_fit: dict[str, float]
    ln_likelihood: float
    #: The intrinsic coordinates of the fiducial waveform, and how often the bins have been refined.
    fiducial_d: Real
    refinement: int
    #: The time from which this cluster's summary data count, and its inverse covariance in the intrinsic coordinates.
    epoch: float
    precision_dd: Real


@dataclass(frozen=True, eq=False)
class PreparedLikelihood:
    """The segment's data, the best fit in them, and the likelihood in the forms that are climbed and sampled."""

    spectrum: Spectrum
    #: The best fit: its waveform, its signal as templates see it, its SNR and its ln L.
    best_waveform: Waveform
    best_fit_cf: Complex
    snr: float
    ln_likelihood: float
    #: The spectrum in the form that the likelihood sums.
    summed: Spectrum
    profile: ProfileLikelihood
    target: MarginalLikelihood

    @classmethod
    def of(
        cls,
        problem: Problem,
        recipe: Recipe,
        pool: Pool | None = None,
        best: Waveform | None = None,
        spectrum: Spectrum | None = None,
    ) -> "PreparedLikelihood":
        """Cut out the data, and compute their summary data.

        The best fit's waveform and the segment's spectrum may be given, if they are at hand. The latter is used up.
        """
        windowing, segment, source, prior = problem.windowing, recipe.segment, recipe.best_fit, problem.prior
        instrument, pool = problem.observation.instrument, pool or SerialPool()
        templates = Templates(problem.model, prior, segment.reach(windowing, prior))
        longer = replace(templates, reach=segment.reach(windowing, prior, best_fit=True))
        best = best or longer.required(recipe.best_d)
        signal = partial(signal_spectra, best, problem.model.modes, source, instrument)
        summed = spectrum = windowing.corrected(
            (spectrum or segment.spectrum(windowing)).at_epoch(recipe.epoch), signal
        )
        best_fit_cf = np.empty((3, spectrum.f.size), complex)
        _fill(pool, best_fit_cf, partial(signal, window=spectrum.window, epoch=spectrum.epoch), spectrum.f)
        if segment.padding:
            time_mf = np.empty((len(problem.model.modes), spectrum.f.size), np.float32)
            _fill(pool, time_mf, best.times, spectrum.f)
            time_mf += arrival_time(instrument, source) - spectrum.epoch
            outer_window = segment.outer_window(spectrum.window, prior.binary(recipe.best_d))
            summed = split(spectrum, best_fit_cf, time_mf, outer_window)
        # (h|h) under the exact window differs a little from that under window(t(f)), which shifts ln L.
        early_cf = best_fit_cf[:, : spectrum.correction_cf.shape[1]]
        excess = spectrum.snr_squared(early_cf - spectrum.correction_cf) - spectrum.snr_squared(early_cf)
        fiducial = best if np.array_equal(recipe.fiducial_d, recipe.best_d) else longer.required(recipe.fiducial_d)
        sky = SkyCoordinates(frames.lisa_axes(instrument.orbits, segment.epoch), prior)
        profile = ProfileLikelihood.about(
            templates, windowing, summed, recipe.fiducial_d, fiducial, recipe.ln_likelihood, sky, recipe.refinement
        )
        profile = replace(profile, marginaliser=replace(profile.marginaliser, offset=excess / 2))
        sky_d = profile.sky.from_ecliptic([source[name] for name in SKY_PARAMETERS])
        return cls(
            spectrum,
            best,
            best_fit_cf,
            float(np.sqrt(spectrum.snr_squared(best_fit_cf) + excess)),
            float(profile.over_sky(profile.sum.ratio(best), sky_d[None])["log_likelihood"][0]),
            summed,
            profile,
            marginal_likelihood(problem, profile, summed, recipe.best_d, recipe.refinement),
        )


def _fill(pool: Pool, out_rf: np.ndarray, function: Callable[[Real], np.ndarray], f: Real) -> None:
    """Write a function of frequency to `out_rf`, a piece from each rank at a time."""
    parts = list(blocks(f.size, size=task_size(f.size)))
    for index, part_rf in pool.map(operator.call, function, [f[part] for part in parts]):
        out_rf[:, parts[index]] = part_rf


def marginal_likelihood(
    problem: Problem, profile: ProfileLikelihood, spectrum: Spectrum, best_d: Real, refinement: int = 0
) -> MarginalLikelihood:
    """Return the target that has the profile's summary data or, if the problem asks for it, the full sum."""
    instrument = problem.observation.instrument
    space = problem.prior.space.centred_on(best_d) + profile.sky.space
    target = MarginalLikelihood(profile.templates, profile.sum, profile.marginaliser, profile.sky, profile.epoch, space)
    if problem.full_sum:
        full = FullSum.of(spectrum, instrument, problem.start.binary.time_scale)
        return replace(target, sum=full, marginaliser=replace(profile.marginaliser, f=full.bins.f))
    if refinement >= _TRACKING:
        window = None if isinstance(spectrum, SplitSpectrum) else spectrum.window
        return replace(target, sum=TrackingSum(profile.sum, instrument, spectrum.epoch, window))
    return target


def clustered(recipes: Sequence[Recipe], likelihoods: Sequence[PreparedLikelihood]) -> ClusteredLikelihood:
    """Return the target that joins the clusters' likelihoods."""
    return ClusteredLikelihood(
        [likelihood.target for likelihood in likelihoods],
        np.array([recipe.best_d for recipe in recipes]),
        np.array([recipe.precision_dd for recipe in recipes]),
    )
