"""From a foothold on the ridge to the likelihood that the grids will use, and the first fit."""

from dataclasses import dataclass, replace

import numpy as np

from mpirift.arrays import Complex, Real
from mpirift.data.spectrum import Spectrum
from mpirift.inference import peaks as peak_search
from mpirift.inference import ridge
from mpirift.inference.approach import Foothold, carrier_at, guide_templates, sky_candidates
from mpirift.inference.audit import full_panels
from mpirift.inference.fit import Fit
from mpirift.inference.problem import Problem
from mpirift.inference.reference import Stretch, compress, negligible_share, source_at
from mpirift.inference.sky_map import map_sky
from mpirift.inference.stretch import Buildup
from mpirift.inference.surface import INTRINSIC, SKY, Surface
from mpirift.likelihood.grid import GridLikelihood, Templates
from mpirift.likelihood.split import split
from mpirift.likelihood.sums import FullSum
from mpirift.prior import Prior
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
    best_waveform: Waveform
    best_fit_cf: Complex
    #: The spectrum in the form that the likelihood sums.
    data: Spectrum
    surface: Surface
    likelihood: GridLikelihood

    @classmethod
    def of(cls, problem: Problem, reference: Reference) -> "Setup":
        """Cut out the data and compress them."""
        observation, stretch = problem.observation, reference.stretch
        templates = Templates(problem.model, reference.prior(problem), stretch.reach(observation, problem.prior))
        longer = replace(templates, reach=stretch.reach(observation, problem.prior, best_fit=True))
        best = carrier_at(longer, reference.best_d)
        spectrum = stretch.spectrum(observation, (best, problem.model, reference.best_fit))
        best_fit_cf = signal_spectra(best, problem.model.modes, reference.best_fit, observation.instrument, spectrum.f,
                                     spectrum.gain, spectrum.epoch)
        binary, data = templates.prior.binary(reference.best_d), spectrum
        if stretch.padding:
            time_mf = best.times(spectrum.f) + arrival_time(observation.instrument, reference.best_fit)
            data = split(spectrum, best_fit_cf, time_mf, stretch.cover(spectrum.gain, binary))
        carrier = best if np.array_equal(reference.carrier_d, reference.best_d) else carrier_at(longer, reference.carrier_d)
        surface = compress(templates, observation, data, reference.carrier_d, carrier, reference.ln_likelihood,
                           reference.refinement)
        return cls(spectrum, best, best_fit_cf, data, surface, grid_likelihood(problem, surface, data))


def grid_likelihood(problem: Problem, surface: Surface, data: Spectrum) -> GridLikelihood:
    """Return the surface's likelihood or, if the problem asks for the full sum, the same over every bin of `data`."""
    if not problem.full_sum:
        return GridLikelihood(surface.templates, surface.sum, surface.marginaliser)
    panels = full_panels(data, problem.start.binary.time_scale)
    return GridLikelihood(surface.templates, FullSum(data, problem.observation.instrument, panels),
                          replace(surface.marginaliser, f=panels.f))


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


def locate(problem: Problem, pool: Pool, foothold: Foothold, rng: np.random.Generator, guided: bool = True) -> Location:
    """Find all peaks. A costly model's are found first with its cheap guide or, if not `guided`, by symmetry alone."""
    observation, model, intrinsic_d = problem.observation, problem.model, foothold.intrinsic_d
    prior = problem.prior.centred_on(intrinsic_d)
    guide, stretch = replace(guide_templates(problem), prior=prior), stretch_for(problem, foothold)
    carrier = carrier_at(guide, intrinsic_d)
    spectrum = stretch.spectrum(observation)
    surface = compress(guide, observation, spectrum, intrinsic_d, carrier, foothold.ln_likelihood)
    n_guide, n_model = foothold.n_waveforms + 1, 0
    if guided or not model.costly:
        survey = peak_search.survey(surface, pool, intrinsic_d, foothold.sky)
        points, n_guide = [peak.point_d for peak in survey.peaks], n_guide + survey.n_waveforms
    else:
        points = [np.append(intrinsic_d, sky_candidates(surface, foothold.sky, 0)[0])]
    if model.costly:
        intrinsic_d, templates = points[0][INTRINSIC], Templates(model, prior, stretch.reach(observation, prior))
        surface = compress(templates, observation, spectrum, intrinsic_d, carrier_at(templates, intrinsic_d),
                           foothold.ln_likelihood)
        survey = peak_search.transfer(surface, pool, points, rng)
        n_model = survey.n_waveforms + 1

    # The window acts exactly on the best fit, which can move the best fit in turn.
    for attempt in range(6):
        best = survey.peaks[0]
        best_d = best.point_d[INTRINSIC]
        best_fit = source_at(surface, observation.instrument.orbits, stretch.epoch, best.point_d, best.fit_d)
        reference = Reference(stretch, best_d, best_fit, best.ln_likelihood, best_d)
        setup, n_model = Setup.of(problem, reference), n_model + 1
        change = np.sum(spectrum.weight_cf * abs(setup.spectrum.strain_cf - spectrum.strain_cf) ** 2)
        spectrum, surface, remainder_mf = setup.spectrum, setup.surface, setup.surface.sum.remainder(setup.best_waveform)
        drift = surface.heights(remainder_mf, best.point_d[None, SKY])[0, 0] - best.ln_likelihood
        seam_moved = not surface.templates.prior.contains(np.array([peak.centre_d[INTRINSIC] for peak in survey.peaks])).all()
        if (change < 1 if attempt else not stretch.padding and abs(drift) < 1 and not seam_moved):
            break
        survey = peak_search.revisit(surface, pool, survey.peaks)
        n_model += survey.n_waveforms
    prior, peaks = surface.templates.prior, survey.peaks
    lines, n_traced = ridge.trace(surface, pool, peaks[0])
    sky = None if prior.fixed_sky else map_sky(surface, pool, peaks, remainder_mf, rng)
    fit, n_model = Fit.first(ridge.chain(prior, peaks, lines), sky, peaks[0].centre_d[SKY], rng), n_model + n_traced
    return Location(reference, setup, fit, len(survey.peaks), *((n_model, n_guide) if model.costly else (n_model + n_guide, 0)))
