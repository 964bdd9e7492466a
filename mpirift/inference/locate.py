"""From a foothold on the ridge to the likelihood that the grids will use, and the first fit."""

from dataclasses import dataclass, replace

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.inference import peaks as peak_search
from mpirift.inference import ridge
from mpirift.inference.approach import Foothold, carrier_at, guide_templates, sky_candidates
from mpirift.inference.peaks import Survey
from mpirift.inference.problem import Problem
from mpirift.inference.setup import Reference, Setup
from mpirift.inference.sky_map import map_sky
from mpirift.likelihood.cumulative_snr import Buildup
from mpirift.likelihood.marginal_likelihood import Templates
from mpirift.likelihood.profile_likelihood import INTRINSIC, SKY, Surface
from mpirift.likelihood.segment import Stretch, compress, negligible_share, source_at
from mpirift.numerics.arrays import Real
from mpirift.parameters.prior import LN_CHIRP_MASS
from mpirift.runtime.pool import Pool
from mpirift.sampling.optimiser import ParallelMaker, Peak
from mpirift.sampling.proposal import Fit
from mpirift.waveforms.interface import Waveform

#: The survey is repeated about its best peak if that lies this far from the carrier in ln(chirp mass), or if its climb
#: stalled with this much still to gain in ln L.
_FAR, _STALLED = 0.05, 0.5
#: A stand-in for the window whose error has a larger SNR^2 than this can have led the survey to a wrong peak.
_MISLEADING = 100.0
#: In noise, a best fit this little below the top in ln L is not worth building the likelihood again.
_NEAR_ENOUGH = 0.1


def stretch_for(problem: Problem, foothold: Foothold) -> Stretch:
    """Return the part of the data that holds the signal at a foothold."""
    observation, prior, lightest_d = problem.observation, problem.prior, foothold.intrinsic_d.copy()
    if 2 * foothold.ln_likelihood < peak_search.FAINT_SNR**2:
        # A faint signal's posterior can reach much lower masses, which begin earlier.
        lightest_d[LN_CHIRP_MASS] = max(lightest_d[LN_CHIRP_MASS] - 0.5, prior.bounds_bd[0, LN_CHIRP_MASS])
    binary = prior.binary(foothold.intrinsic_d)
    buildup, lighter = (
        Buildup.of(carrier_at(guide_templates(problem), point_d), observation, foothold.lisa_time)
        for point_d in (foothold.intrinsic_d, lightest_d)
    )
    share = negligible_share(foothold.ln_likelihood)
    stretch = Stretch.holding(lighter, share, observation, prior, foothold.lisa_time, binary.time_scale)
    return stretch.resolving(buildup, foothold.ln_likelihood).padded(buildup, share, observation, binary)


@dataclass(frozen=True, eq=False)
class Location:
    """What `locate` found, and how many waveforms of the model and of its guide that took."""

    reference: Reference
    setup: Setup
    fit: Fit
    n_peaks: int
    n_waveforms: int
    n_guide_waveforms: int


class _Locator:
    """The steps of `locate`. Each leaves the latest spectrum, surface and peaks to the next."""

    stretch: Stretch
    spectrum: Spectrum
    surface: Surface
    peaks: list[Peak]

    def __init__(self, problem: Problem, pool: Pool, rng: np.random.Generator) -> None:
        self._problem, self._pool, self._rng = problem, pool, rng
        #: A cheap model is its own guide. A costly one's waveforms come from `make`, which counts them.
        self.n_guide_waveforms = 0
        self.make: ParallelMaker | None = None

    def centre_on(self, foothold: Foothold) -> Real:
        """Cut the data and compress them for the guide's waveform at a foothold. Return it as a point."""
        problem, intrinsic_d = self._problem, foothold.intrinsic_d
        guide = replace(guide_templates(problem), prior=problem.prior.centred_on(intrinsic_d))
        self.stretch = stretch_for(problem, foothold)
        self.spectrum = self.stretch.spectrum(problem.observation)
        self._compress(guide, intrinsic_d, carrier_at(guide, intrinsic_d), foothold.ln_likelihood)
        self.n_guide_waveforms += foothold.n_waveforms + 2
        return np.append(intrinsic_d, sky_candidates(self.surface, foothold.sky, 0)[0])

    def _compress(self, templates: Templates, intrinsic_d: Real, carrier: Waveform, ln_likelihood: float) -> None:
        self.surface = compress(
            templates, self._problem.observation, self.spectrum, intrinsic_d, carrier, ln_likelihood
        )

    def _take(self, survey: Survey) -> None:
        self.peaks, self.n_guide_waveforms = survey.peaks, self.n_guide_waveforms + survey.n_waveforms

    def _start_d(self) -> Real:
        prior = self.surface.templates.prior
        return np.clip(prior.coordinates(self._problem.start.binary), *prior.bounds_bd)

    def _best_fit(self) -> dict[str, float]:
        best, orbits = self.peaks[0], self._problem.observation.instrument.orbits
        return source_at(self.surface, orbits, self.stretch.epoch, best.point_d, best.fit_d)

    def survey(self, point_d: Real, ln_likelihood: float) -> None:
        """Search the guide's surface from a point and, where the approach may have been misled, from elsewhere."""
        surface, starts = self.surface, [point_d]
        if peak_search.may_have_rivals(surface, ln_likelihood) and surface.templates.prior.free_d[LN_CHIRP_MASS]:
            sky_d = surface.ecliptic(point_d[SKY])
            starts += [
                self._start_d(),
                *peak_search.scattered_rivals(surface, self._pool, point_d[INTRINSIC], sky_d, self._rng),
            ]
        for _ in range(3):
            self._take(peak_search.survey(self.surface, self._pool, starts))
            best, source = self.peaks[0], self._best_fit()
            if abs(best.point_d - point_d)[INTRINSIC][LN_CHIRP_MASS] < _FAR and best.gain < _STALLED:
                break
            sky = source["ecliptic_longitude"], source["ecliptic_latitude"]
            point_d = self.centre_on(Foothold(best.point_d[INTRINSIC], sky, source["lisa_time"], best.ln_likelihood))
            starts = [point_d, *peak_search.set_apart([peak.point_d[INTRINSIC] for peak in self.peaks], 5)[1:]]
        else:
            self._take(peak_search.survey(self.surface, self._pool, starts))

    def transfer(self, points: list[Real], ln_likelihood: float) -> None:
        """Move from the points of the guide's peaks, best first, to those of the costly model."""
        problem, prior, intrinsic_d = self._problem, self.surface.templates.prior, points[0][INTRINSIC]
        templates = Templates(problem.model, prior, self.stretch.reach(problem.observation, prior, best_fit=True))
        self.make = make = ParallelMaker(templates, self._pool)
        # The neighbours that the climb will most likely ask for cost no more time now.
        neighbours = replace(self.surface, templates=templates).neighbours(intrinsic_d, prior.free_d)
        carrier = make([intrinsic_d, *neighbours])[0] or carrier_at(templates, intrinsic_d)
        self._compress(templates, intrinsic_d, carrier, ln_likelihood)
        best_d = peak_search.best_extras(self.surface, make, points[0], self._rng)
        self.peaks = peak_search.climb_sparingly(self.surface, self._pool, make, [best_d, *points[1:]])

    def settle(self) -> tuple[Reference, Setup]:
        """Build the likelihood about the best fit. The window then acts exactly on that, which can move it in turn."""
        # For a light source a spectrum takes hundreds of MB, so only one is held at a time.
        spectrum: Spectrum | None = self.spectrum
        del self.spectrum
        earlier_cf, setup = np.zeros((3, 0), complex), None
        for attempt in range(6):
            best, best_d = self.peaks[0], self.peaks[0].point_d[INTRINSIC]
            reference = Reference(self.stretch, best_d, self._best_fit(), best.ln_likelihood, best_d)
            del setup
            waveform = self.make([best_d])[0] if self.make else None
            setup, spectrum = Setup.of(self._problem, reference, self._pool, waveform, spectrum), None
            shorter_cf, longer_cf = sorted((earlier_cf, setup.spectrum.correction_cf), key=np.size)
            difference_cf = longer_cf - np.pad(shorter_cf, ((0, 0), (0, longer_cf.shape[1] - shorter_cf.shape[1])))
            change, earlier_cf = setup.spectrum.snr_squared(difference_cf), setup.spectrum.correction_cf
            self.surface, points = setup.surface, [peak.point_d for peak in self.peaks]
            # A periodic parameter's seam has moved, and may now cut a peak off.
            inside = self.surface.templates.prior.contains(np.array(points)[:, INTRINSIC]).all()
            unmoved = inside and not self.stretch.padding and abs(setup.height - best.ln_likelihood) < 1
            if change < 1 if attempt else unmoved:
                break
            if self.make:
                self.peaks = peak_search.climb_sparingly(self.surface, self._pool, self.make, points)
            elif change > _MISLEADING:
                self._take(peak_search.survey(self.surface, self._pool, [points[0], self._start_d()]))
            else:
                self._take(peak_search.revisit(self.surface, self._pool, self.peaks))
            if setup.spectrum.noisy and self.peaks[0].ln_likelihood < setup.height + _NEAR_ENOUGH:
                break
        assert setup is not None
        return reference, setup


def locate(problem: Problem, pool: Pool, foothold: Foothold, rng: np.random.Generator, guided: bool = True) -> Location:
    """Find all peaks. A costly model's are found first with its cheap guide or, if not `guided`, by symmetry alone."""
    locator = _Locator(problem, pool, rng)
    points = [locator.centre_on(foothold)]
    if guided or not problem.model.costly:
        locator.survey(points[0], foothold.ln_likelihood)
        points = [peak.point_d for peak in locator.peaks]
    if problem.model.costly:
        locator.transfer(points, foothold.ln_likelihood)
    reference, setup = locator.settle()
    surface, peaks, make = setup.surface, locator.peaks, locator.make
    prior, (lines, n_traced) = surface.templates.prior, ridge.trace(surface, pool, peaks[0], make)
    sky = None if prior.fixed_sky else map_sky(surface, pool, peaks, surface.sum.remainder(setup.best_waveform), rng)
    fit = Fit.first(ridge.chain(prior, peaks, lines), sky, peaks[0].centre_d[SKY], rng)
    counts = (make.n_waveforms, locator.n_guide_waveforms) if make else (locator.n_guide_waveforms + n_traced, 0)
    return Location(reference, setup, fit, len(peaks), *counts)
