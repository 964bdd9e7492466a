"""From a foothold on the ridge to the likelihood that the grids will use, and the first fit."""

from dataclasses import dataclass, replace

import numpy as np

from mpirift.arrays import Complex, Real
from mpirift.data.spectrum import Spectrum
from mpirift.inference import peaks as peak_search
from mpirift.inference import ridge
from mpirift.inference.approach import Foothold, carrier_at, guide_templates, sky_candidates
from mpirift.inference.audit import full_panels
from mpirift.inference.climb import ParallelMaker
from mpirift.inference.fit import Fit
from mpirift.inference.peaks import Survey
from mpirift.inference.problem import Problem
from mpirift.inference.reference import Stretch, compress, negligible_share, source_at
from mpirift.inference.sky_map import map_sky
from mpirift.inference.stretch import Buildup
from mpirift.inference.surface import INTRINSIC, SKY, Surface
from mpirift.likelihood import marginal
from mpirift.likelihood.grid import GridLikelihood, Templates
from mpirift.likelihood.split import split
from mpirift.likelihood.sums import FullSum
from mpirift.prior import LN_CHIRP_MASS, Prior
from mpirift.runtime.pool import Pool
from mpirift.signals import arrival_time, signal_spectra
from mpirift.waveforms.interface import Waveform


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
    def of(cls, problem: Problem, reference: Reference, best: Waveform | None = None) -> "Setup":
        """Cut out the data and compress them. `best` is the best fit's waveform, if that is at hand."""
        observation, stretch, source = problem.observation, reference.stretch, reference.best_fit
        templates = Templates(problem.model, reference.prior(problem), stretch.reach(observation, problem.prior))
        longer = replace(templates, reach=stretch.reach(observation, problem.prior, best_fit=True))
        best = best or carrier_at(longer, reference.best_d)
        data = spectrum = stretch.spectrum(observation, (best, problem.model, source))
        windowed_cf = best_fit_cf = signal_spectra(
            best, problem.model.modes, source, observation.instrument, spectrum.f, spectrum.gain, spectrum.epoch
        )
        if stretch.padding:
            time_mf = best.times(spectrum.f) + arrival_time(observation.instrument, source)
            data = split(
                spectrum, best_fit_cf, time_mf, stretch.cover(spectrum.gain, templates.prior.binary(reference.best_d))
            )
            windowed_cf = best_fit_cf - spectrum.strain_cf + stretch.spectrum(observation).strain_cf
        snr_squared, stand_in = (
            np.sum(spectrum.weight_cf * abs(signal_cf) ** 2) for signal_cf in (windowed_cf, best_fit_cf)
        )
        carrier = (
            best if np.array_equal(reference.carrier_d, reference.best_d) else carrier_at(longer, reference.carrier_d)
        )
        surface = compress(
            templates, observation, data, reference.carrier_d, carrier, reference.ln_likelihood, reference.refinement
        )
        surface = replace(surface, marginaliser=replace(surface.marginaliser, offset=(snr_squared - stand_in) / 2))
        sky_d = surface.from_ecliptic((source["ecliptic_longitude"], source["ecliptic_latitude"]))
        height = surface.heights(surface.sum.remainder(best), sky_d[None])[0, marginal.LN_LIKELIHOOD]
        return cls(
            spectrum,
            best,
            best_fit_cf,
            float(np.sqrt(snr_squared)),
            float(height),
            data,
            surface,
            grid_likelihood(problem, surface, data),
        )


def grid_likelihood(problem: Problem, surface: Surface, data: Spectrum) -> GridLikelihood:
    """Return the surface's likelihood or, if the problem asks for the full sum, the same over every bin of `data`."""
    if not problem.full_sum:
        return GridLikelihood(surface.templates, surface.sum, surface.marginaliser)
    panels = full_panels(data, problem.start.binary.time_scale)
    return GridLikelihood(
        surface.templates,
        FullSum(data, problem.observation.instrument, panels),
        replace(surface.marginaliser, f=panels.f),
    )


def stretch_for(problem: Problem, foothold: Foothold) -> Stretch:
    """Return the part of the data that holds the signal at a foothold."""
    observation, binary = problem.observation, problem.prior.binary(foothold.intrinsic_d)
    buildup = Buildup.of(carrier_at(guide_templates(problem), foothold.intrinsic_d), observation, foothold.lisa_time)
    share = negligible_share(foothold.ln_likelihood)
    stretch = Stretch.holding(buildup, share, observation, problem.prior, foothold.lisa_time, binary.time_scale)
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


def _survey(problem: Problem, pool: Pool, foothold: Foothold, surface: Surface, rng: np.random.Generator) -> Survey:
    """Search the guide's surface from the foothold and, since higher modes can mislead the approach, from elsewhere."""
    prior, sky_d = surface.templates.prior, sky_candidates(surface, foothold.sky, 0)[0]
    starts = [np.append(foothold.intrinsic_d, sky_d)]
    if len(surface.templates.model.modes) > 1 and prior.free_d[LN_CHIRP_MASS]:
        starts += [
            np.clip(prior.coordinates(problem.start.binary), *prior.bounds_bd),
            *peak_search.scattered_rivals(surface, pool, foothold.intrinsic_d, surface.ecliptic(sky_d), rng),
        ]
    return peak_search.survey(surface, pool, starts)


def locate(problem: Problem, pool: Pool, foothold: Foothold, rng: np.random.Generator, guided: bool = True) -> Location:
    """Find all peaks. A costly model's are found first with its cheap guide or, if not `guided`, by symmetry alone."""
    observation, model, intrinsic_d = problem.observation, problem.model, foothold.intrinsic_d
    prior, stretch = problem.prior.centred_on(intrinsic_d), stretch_for(problem, foothold)
    guide, spectrum = replace(guide_templates(problem), prior=prior), stretch.spectrum(observation)
    surface = compress(
        guide, observation, spectrum, intrinsic_d, carrier_at(guide, intrinsic_d), foothold.ln_likelihood
    )
    # A cheap model is its own guide, and a costly one's waveforms are counted by their maker.
    n_guide, make = foothold.n_waveforms + 2, None
    points = [np.append(intrinsic_d, sky_candidates(surface, foothold.sky, 0)[0])]
    if guided or not model.costly:
        survey = _survey(problem, pool, foothold, surface, rng)
        peaks, n_guide = survey.peaks, n_guide + survey.n_waveforms
        points = [peak.point_d for peak in peaks]
    if model.costly:
        templates = Templates(model, prior, stretch.reach(observation, prior, best_fit=True))
        intrinsic_d, make = points[0][INTRINSIC], ParallelMaker(templates, pool)
        # The neighbours that the climb will most likely ask for cost no more time now.
        carrier = make([intrinsic_d, *surface.neighbours(intrinsic_d, prior.free_d)])[0] or carrier_at(
            templates, intrinsic_d
        )
        surface = compress(templates, observation, spectrum, intrinsic_d, carrier, foothold.ln_likelihood)
        peaks = peak_search.climb_sparingly(
            surface, make, [peak_search.best_extras(surface, make, points[0], rng), *points[1:]]
        )

    # The window acts exactly on the best fit, which can move the best fit in turn.
    for attempt in range(6):
        best, best_d = peaks[0], peaks[0].point_d[INTRINSIC]
        best_fit = source_at(surface, observation.instrument.orbits, stretch.epoch, best.point_d, best.fit_d)
        reference = Reference(stretch, best_d, best_fit, best.ln_likelihood, best_d)
        setup = Setup.of(problem, reference, make([best_d])[0] if make else None)
        change = np.sum(spectrum.weight_cf * abs(setup.spectrum.strain_cf - spectrum.strain_cf) ** 2)
        spectrum, surface = setup.spectrum, setup.surface
        prior = surface.templates.prior
        moved = (
            stretch.padding
            or abs(setup.height - best.ln_likelihood) > 1
            or not prior.contains(np.array([peak.centre_d[INTRINSIC] for peak in peaks])).all()
        )
        if change < 1 if attempt else not moved:
            break
        if make:
            peaks = peak_search.climb_sparingly(surface, make, [peak.point_d for peak in peaks])
        else:
            survey = peak_search.revisit(surface, pool, peaks)
            peaks, n_guide = survey.peaks, n_guide + survey.n_waveforms + 1
    lines, n_traced = ridge.trace(surface, pool, peaks[0], make)
    sky = None if prior.fixed_sky else map_sky(surface, pool, peaks, surface.sum.remainder(setup.best_waveform), rng)
    fit = Fit.first(ridge.chain(prior, peaks, lines), sky, peaks[0].centre_d[SKY], rng)
    return Location(
        reference, setup, fit, len(peaks), *((make.n_waveforms, n_guide) if make else (n_guide + n_traced, 0))
    )
