"""The likelihood that the grids use, built from a few numbers that a checkpoint can hold."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mpirift.data.simulate import FLOOR, fade_in
from mpirift.data.spectrum import Spectrum
from mpirift.inference.problem import Problem
from mpirift.likelihood.clustered_likelihood import ClusteredLikelihood
from mpirift.likelihood.full_sum import FullSum
from mpirift.likelihood.inspiral_trends import inspiral_trends
from mpirift.likelihood.marginal_likelihood import MarginalLikelihood
from mpirift.likelihood.marginalisation.marginaliser import Marginaliser
from mpirift.likelihood.profile_likelihood import ProfileLikelihood
from mpirift.likelihood.relative_binning.binned_sum import BinnedSum, TrackingSum
from mpirift.likelihood.segment import Segment
from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.likelihood.templates import Templates
from mpirift.lisa import frames
from mpirift.lisa.fade import heard_after_merger
from mpirift.lisa.signal import arrival_time
from mpirift.numerics.arrays import Complex, Real, blocks, task_size
from mpirift.parameters.parameter import Source
from mpirift.runtime.pool import Pool, SerialPool
from mpirift.sampling.multi_start import NEGLIGIBLE
from mpirift.waveforms.harmonics import Mode, polarisation_weights
from mpirift.waveforms.interface import Waveform

#: From this refinement on, finer bins alone have not helped, and each point gets its own t(f) too.
_TRACKING = 2


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that is needed, with the problem, to build the same likelihood again for one cluster of peaks."""

    segment: Segment
    #: The best fit, at which the likelihood is exact: its intrinsic coordinates, all its parameters, and ln L.
    best_d: Real
    best_fit: dict[str, float]
    ln_likelihood: float
    #: The intrinsic coordinates of the fiducial waveform, and how often the bins have been refined.
    fiducial_d: Real
    refinement: int
    #: The time from which this cluster's summary data count, and its inverse covariance in the intrinsic coordinates.
    epoch: float
    precision_dd: Real
    #: Whether each point is corrected by the slow form, since finer bins would not do.
    corrected: bool = False


@dataclass(frozen=True, eq=False)
class PreparedLikelihood:
    """The segment's data, the best fit in them, and the likelihood in the forms that are climbed and sampled."""

    #: The data, less the part of the best fit that lies outside the band. That would leak in beside a hole.
    spectrum: Spectrum
    #: The best fit: its waveform, its signal as the data show it, its SNR and its ln L.
    best_waveform: Waveform
    best_fit_cf: Complex
    snr: float
    ln_likelihood: float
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
    ) -> PreparedLikelihood:
        """Cut out the data, and compute their summary data.

        The best fit's waveform and the segment's spectrum may be given, if they are at hand.
        """
        observation, segment, prior, modes = problem.observation, recipe.segment, problem.prior, problem.model.modes
        source = recipe.best_fit | {"lisa_time": arrival_time(observation.instrument, recipe.best_fit)}
        # A cheap model's shortcuts may be what failed the audit.
        is_exact = recipe.refinement > 0 and not problem.model.costly
        templates = Templates(problem.model, prior, segment.reach(observation, prior), is_exact)
        longer = replace(templates, reach=segment.reach(observation, prior, best_fit=True))
        best = best or longer.required(recipe.best_d)
        spectrum = (spectrum or segment.spectrum(observation)).at_epoch(recipe.epoch)
        spectrum, signal_cf = _split_at_band(spectrum, best, modes, source, pool or SerialPool())
        best_fit_cf = spectrum.filled(signal_cf)
        snr_squared = spectrum.inner(best_fit_cf, signal_cf)
        exact = spectrum.inner(spectrum.strain_cf, signal_cf) - snr_squared / 2
        residual = replace(spectrum, strain_cf=np.subtract(spectrum.strain_cf, best_fit_cf, out=signal_cf))

        fiducial = best if np.array_equal(recipe.fiducial_d, recipe.best_d) else longer.required(recipe.fiducial_d)
        sky = SkyCoordinates(frames.lisa_axes(observation.instrument.orbits, segment.epoch), prior)
        profile = ProfileLikelihood.about(
            templates, residual, recipe.fiducial_d, fiducial, exact, sky, recipe.refinement, problem.full_sum
        )
        binned = profile.sum.plus(best, source)
        overlap_sum: BinnedSum | TrackingSum | FullSum = binned
        if problem.full_sum:
            overlap_sum = FullSum.of(residual, binned, profile.coverage, profile.phase, best, source)
        elif recipe.refinement >= _TRACKING:
            overlap_sum = TrackingSum(binned)

        def marginaliser(overlap_sum: BinnedSum | TrackingSum | FullSum) -> Marginaliser:
            """Return the one whose offset makes ln L exact at the best fit."""
            [overlaps] = overlap_sum.overlaps(best, np.array([position]))
            weight_mp = polarisation_weights(modes, source["iota"], source["phase"], source["psi"], prior.is_precessing)
            delay, weight_mp = source["lisa_time"] - recipe.epoch, weight_mp / source["luminosity_distance"]
            return replace(profile.marginaliser, offset=exact - overlaps.ln_likelihood(binned.bins.f, delay, weight_mp))

        position, space = sky.view_of(source), prior.space.centred_on(recipe.best_d) + sky.space
        if binned.anchor is not None and prior.space.names[-1:] == ("ln_chirp_mass",):
            space = replace(space, trends=partial(inspiral_trends, prior))
        profile = replace(profile, sum=binned, marginaliser=marginaliser(binned))
        target = MarginalLikelihood(templates, overlap_sum, marginaliser(overlap_sum), sky, recipe.epoch, space)
        slow_from = -np.inf if recipe.corrected else recipe.epoch + profile.coverage.hidden_until
        if slow_from < prior.bounds["lisa_time"][1] + 2 * heard_after_merger(best.f_max):
            # Beside a hidden merger the sums can err by any amount. Elsewhere they do so by far less than this.
            slow_above = exact - NEGLIGIBLE if np.isinf(profile.coverage.hidden_until) else -np.inf
            target = replace(target, spectrum=spectrum, slow_from=slow_from, slow_above=slow_above)
        return cls(
            spectrum,
            best,
            best_fit_cf,
            float(np.sqrt(max(snr_squared, 0.0))),
            float(profile.over_sky(binned.ratio(best), sky.from_ecliptic(position)[None])["log_likelihood"][0]),
            profile,
            target,
        )


def _split_at_band(
    spectrum: Spectrum, waveform: Waveform, modes: tuple[Mode, ...], source: Source, pool: Pool
) -> tuple[Spectrum, Complex]:
    """Return the data less the part of a signal that lies outside the band, and the part that lies inside."""
    f_min, f = spectrum.observation.f_min, spectrum.product.grid.frequencies[:-1]
    first, last = np.searchsorted(f, [FLOOR * f_min, max(waveform.f_max, spectrum.f[-1] + f[1] / 2)])
    outside_cf = in_pieces(pool, spectrum.signal(waveform, modes, source), f := f[first:last])
    first = spectrum.bins(spectrum.f).start - first
    band = slice(first, first + spectrum.f.size)
    inside_cf = outside_cf[:, band] * (spectrum.weight_cf > 0)
    outside_cf[:, band] -= inside_cf
    outside_cf[:, :first] *= fade_in(f[:first], f_min)
    leak_cf = spectrum.filled(outside_cf, f)
    return replace(spectrum, strain_cf=np.subtract(spectrum.strain_cf, leak_cf, out=leak_cf)), inside_cf


def in_pieces(pool: Pool, signal: Callable[[Real], Complex], f: Real) -> Complex:
    """Return A, E and T at many frequencies, a piece from each rank at a time."""
    parts, strain_cf = list(blocks(f.size, size=task_size(f.size))), np.empty((3, f.size), complex)
    for index, part_cf in pool.map(operator.call, signal, [f[part] for part in parts]):
        strain_cf[:, parts[index]] = part_cf
    return strain_cf


def clustered(recipes: Sequence[Recipe], likelihoods: Sequence[PreparedLikelihood]) -> ClusteredLikelihood:
    """Return the target that joins the clusters' likelihoods."""
    return ClusteredLikelihood(
        [likelihood.target for likelihood in likelihoods],
        np.array([recipe.best_d for recipe in recipes]),
        np.array([recipe.precision_dd for recipe in recipes]),
    )
