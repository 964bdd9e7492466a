"""From a seed on the ridge to the likelihood that the grids will use, and the first proposal."""

from dataclasses import dataclass, replace

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.inference.approach import Seed, sky_candidates
from mpirift.inference.peaks import (
    FAINT_SNR,
    Survey,
    best_extras,
    climb_sparingly,
    may_be_multimodal,
    revisit,
    scattered_starts,
    set_apart,
    survey,
)
from mpirift.inference.prepared_likelihood import PreparedLikelihood, Recipe
from mpirift.inference.problem import Problem
from mpirift.inference.ridge import defensive_mixture, trace
from mpirift.inference.sky_proposal import sky_proposal
from mpirift.likelihood.cached_profile import ParallelMaker
from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.likelihood.profile_likelihood import ProfileLikelihood
from mpirift.likelihood.segment import Segment, negligible_share
from mpirift.likelihood.templates import Templates
from mpirift.lisa.signal import barycentre_time
from mpirift.numerics.arrays import Real
from mpirift.runtime.pool import Pool
from mpirift.sampling.optimiser import Peak
from mpirift.sampling.proposal import Proposal
from mpirift.sampling.transport_map import Anchors
from mpirift.waveforms.interface import Waveform

#: The survey is repeated about its best peak if that lies this far from the fiducial waveform in ln(chirp mass), or if
#: its climb stalled with this much still to gain in ln L.
_FAR, _STALLED = 0.05, 0.5
#: If the error of window(t(f)) has a larger SNR^2 than this, it can have led the survey to a wrong peak.
_MISLEADING = 100.0
#: In noise, a best fit this little below the top in ln L is not worth building the likelihood again.
_NEAR_ENOUGH = 0.1


def segment_for(problem: Problem, seed: Seed) -> Segment:
    """Return the part of the data that holds the signal at a seed."""
    windowing, prior, lightest_d = problem.windowing, problem.prior, seed.intrinsic_d
    if 2 * seed.ln_likelihood < FAINT_SNR**2:
        # A faint signal's posterior can reach much lower masses, which begin earlier.
        lightest_d = prior.space.confined(lightest_d - 0.5 * prior.space.mask("ln_chirp_mass"))
    binary, share = prior.binary(seed.intrinsic_d), negligible_share(seed.ln_likelihood)
    cumulative, lighter = (
        CumulativeSnr.of(problem.guide.required(point_d), windowing, seed.lisa_time)
        for point_d in (seed.intrinsic_d, lightest_d)
    )
    segment = Segment.holding(lighter, share, windowing, prior.bounds["lisa_time"], seed.lisa_time, binary.time_scale)
    return segment.resolving(cumulative, seed.ln_likelihood).padded(cumulative, share, windowing, binary)


@dataclass(frozen=True, eq=False)
class Location:
    """What `locate` found, and how many waveforms of the model and of its guide that took."""

    recipe: Recipe
    likelihood: PreparedLikelihood
    proposal: Proposal
    n_peaks: int
    n_waveforms: int
    n_guide_waveforms: int


class _Locator:
    """The steps of `locate`. Each leaves the latest spectrum, profile likelihood and peaks to the next."""

    segment: Segment
    spectrum: Spectrum
    profile: ProfileLikelihood
    peaks: list[Peak]

    def __init__(self, problem: Problem, pool: Pool, rng: np.random.Generator) -> None:
        self._problem, self._pool, self._rng = problem, pool, rng
        #: A cheap model is its own guide. A costly one's waveforms come from `make`, which counts them.
        self.n_guide_waveforms = 0
        self.make: ParallelMaker | None = None

    def centre_on(self, seed: Seed) -> Real:
        """Cut the data, and take the guide's waveform at a seed as the fiducial one. Return the seed as a point."""
        problem, guide = self._problem, self._problem.guide
        self.segment = segment_for(problem, seed)
        self.spectrum = self.segment.spectrum(problem.windowing)
        self._summarise(guide, seed.intrinsic_d, guide.required(seed.intrinsic_d), seed.ln_likelihood)
        self.n_guide_waveforms += seed.n_waveforms + 2
        return self.profile.space.joined(seed.intrinsic_d, sky_candidates(self.profile.sky, seed.sky, 0)[0])

    def _summarise(self, templates: Templates, intrinsic_d: Real, fiducial: Waveform, ln_likelihood: float) -> None:
        windowing = self._problem.windowing
        self.profile = ProfileLikelihood.about(
            templates, windowing, self.spectrum, intrinsic_d, fiducial, ln_likelihood
        )

    def _take(self, found: Survey) -> None:
        self.peaks = found.peaks
        self.n_guide_waveforms += found.n_waveforms

    def _start_d(self) -> Real:
        prior = self._problem.prior
        return prior.space.confined(prior.point(self._problem.start.binary))

    def survey(self, point_d: Real, ln_likelihood: float) -> None:
        """Search the guide's likelihood from a point and, where the approach may have been misled, from elsewhere."""
        starts, chirp_mass_d = [point_d], self.profile.space.mask("ln_chirp_mass")
        if may_be_multimodal(self.profile, ln_likelihood) and chirp_mass_d.any():
            starts += [self._start_d(), *scattered_starts(self.profile, self._pool, point_d, self._rng)]
        for _ in range(3):
            self._take(survey(self.profile, self._pool, starts))
            best = self.peaks[0]
            if (abs(best.point_d - point_d)[chirp_mass_d] < _FAR).all() and best.rise < _STALLED:
                return
            point_d = self.centre_on(Seed.at(self.profile, best))
            others = [self.profile.split(peak.point_d)[0] for peak in self.peaks]
            starts = [point_d, *set_apart(self._problem.prior.space, others, 5)[1:]]
        self._take(survey(self.profile, self._pool, starts))

    def transfer(self, points: list[Real], ln_likelihood: float) -> None:
        """Move from the points of the guide's peaks, best first, to those of the costly model."""
        problem, prior, intrinsic_d = self._problem, self._problem.prior, self.profile.split(points[0])[0]
        templates = Templates(problem.model, prior, self.segment.reach(problem.windowing, prior, best_fit=True))
        self.make = make = ParallelMaker(templates, self._pool)
        # The neighbours that the climb will most likely ask for cost no more time now.
        neighbours = replace(self.profile, templates=templates).neighbours(intrinsic_d, np.ones(intrinsic_d.size, bool))
        fiducial = make([intrinsic_d, *neighbours])[0] or templates.required(intrinsic_d)
        self._summarise(templates, intrinsic_d, fiducial, ln_likelihood)
        best_d = best_extras(self.profile, make, points[0], self._rng)
        self.peaks = climb_sparingly(self.profile, self._pool, make, [best_d, *points[1:]])

    def settle(self) -> tuple[Recipe, PreparedLikelihood]:
        """Build the likelihood about the best fit. The window then acts exactly on that, which can move it in turn."""
        # For a light source a spectrum takes hundreds of MB, so only one is held at a time.
        spectrum: Spectrum | None = self.spectrum
        del self.spectrum
        earlier_cf, likelihood = np.zeros((3, 0), complex), None
        for attempt in range(6):
            best, best_d = self.peaks[0], self.profile.split(self.peaks[0].point_d)[0]
            source = self.profile.source(best)
            source["coalescence_time"] = barycentre_time(self._problem.observation.instrument, source)
            recipe = Recipe(self.segment, best_d, source, best.ln_likelihood, best_d)
            del likelihood
            waveform = self.make([best_d])[0] if self.make else None
            likelihood, spectrum = PreparedLikelihood.of(self._problem, recipe, self._pool, waveform, spectrum), None
            shorter_cf, longer_cf = sorted((earlier_cf, likelihood.spectrum.correction_cf), key=np.size)
            difference_cf = longer_cf - np.pad(shorter_cf, ((0, 0), (0, longer_cf.shape[1] - shorter_cf.shape[1])))
            change, earlier_cf = likelihood.spectrum.snr_squared(difference_cf), likelihood.spectrum.correction_cf
            self.profile, points = likelihood.profile, [peak.point_d for peak in self.peaks]
            is_unmoved = not self.segment.padding and abs(likelihood.ln_likelihood - best.ln_likelihood) < 1
            if (attempt and change < 1) or (not attempt and is_unmoved):
                break
            if self.make:
                self.peaks = climb_sparingly(self.profile, self._pool, self.make, points)
            elif change > _MISLEADING:
                self._take(survey(self.profile, self._pool, [points[0], self._start_d()]))
            else:
                self._take(revisit(self.profile, self._pool, self.peaks))
            if likelihood.spectrum.noisy and self.peaks[0].ln_likelihood < likelihood.ln_likelihood + _NEAR_ENOUGH:
                break
        assert likelihood is not None
        return recipe, likelihood


def locate(problem: Problem, pool: Pool, seed: Seed, rng: np.random.Generator, guided: bool = True) -> Location:
    """Find all peaks. A costly model's are found first with its cheap guide or, if not `guided`, by symmetry alone."""
    locator = _Locator(problem, pool, rng)
    points = [locator.centre_on(seed)]
    if guided or not problem.model.costly:
        locator.survey(points[0], seed.ln_likelihood)
        points = [peak.point_d for peak in locator.peaks]
    if problem.model.costly:
        locator.transfer(points, seed.ln_likelihood)
    recipe, likelihood = locator.settle()
    profile, peaks, make, sky = likelihood.profile, locator.peaks, locator.make, likelihood.profile.sky
    scans, n_traced = trace(profile, pool, peaks[0], make)
    on_sky = (
        sky_proposal(profile, pool, peaks, profile.sum.ratio(likelihood.best_waveform), rng) if sky.is_free else None
    )
    anchors = Anchors(sky.images(profile.split(peaks[0].centre_d)[1]), sky.space.period_d)
    proposal = Proposal.first(defensive_mixture(likelihood.target.space, peaks, scans), on_sky, anchors, rng)
    counts = (make.n_waveforms, locator.n_guide_waveforms) if make else (locator.n_guide_waveforms + n_traced, 0)
    return Location(recipe, likelihood, proposal, len(peaks), *counts)
