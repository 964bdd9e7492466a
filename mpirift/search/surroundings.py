"""Begin an analysis in data that may hold glitches, other mergers and changing noise, and find those."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mpirift.config import Config
from mpirift.constants import DAY
from mpirift.data.glitch import Glitch
from mpirift.data.measured_noise import MARGIN
from mpirift.data.spectrum import Spectrum
from mpirift.data.variations import Variations
from mpirift.errors import NoSignalError
from mpirift.inference.analysis import Analysis
from mpirift.inference.global_search import SearchProgress
from mpirift.inference.problem import Problem, Start
from mpirift.inference.surroundings import FittedSource, Surroundings
from mpirift.likelihood.cumulative_snr import CumulativeSnr, rough_snr
from mpirift.lisa.noise_matrix import DiagonalNoise
from mpirift.lisa.signal import arrival_time
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import SOURCE_PARAMETERS, Source
from mpirift.runtime.pool import Pool, WatchedPool
from mpirift.runtime.stopwatch import stopwatch
from mpirift.sampling.sampler import Save
from mpirift.search.bank import F_TOP
from mpirift.search.clearing import Clearing, nearest, that_matter
from mpirift.search.excess import excesses
from mpirift.search.scene import SceneFitter, spectrum_about, zone_of
from mpirift.waveforms.lal_form import upright
from mpirift.waveforms.registry import guide_model

logger = logging.getLogger("mpirift")

#: Mergers are sought this long (s) after the source's, since their inspirals pass earlier.
_LOOK_AHEAD = 14 * DAY
#: A glitch matters until this many cycles of the band's lowest frequency after the merger.
_AFTER = 10
#: Without a fit to go by, the data are examined from this long before the start.
_LOOK_BACK = 3 * DAY
#: Two sources are partners if a change of one's signal overlaps this much with a change of the other's, which widens
#: an error bar by 1%. That is tested if they merge within this many seconds, or total masses.
_LEAST_OVERLAP, _NEAR_TIME, _NEAR_MASSES = 0.15, 2 * DAY, 2000
#: The first fit's peaks are kept unless its SNR changes by these shares, or another fit gains this much in ln L.
_LOST_TO_GLITCHES, _CHANGED_BY_NOISE, _MOVED = 0.01, 0.1, 1.0


def begin(config: Config, problem: Problem, pool: Pool, progress: SearchProgress, save: Save) -> Analysis:
    """Like `Analysis.begin`, but in the data without the source's surroundings, which its state then holds."""
    analysis, seconds, watched = None, dict[str, float](), WatchedPool(pool, partial(save, False))
    if progress.surroundings is None:
        refusal = NoSignalError("no signal found near the start, once the glitches and other mergers are taken out")
        try:
            analysis = Analysis.begin(problem, pool, progress, save)
        except NoSignalError as error:
            refusal = error
        with stopwatch(seconds, "surroundings"):
            if (found := surroundings_of(config, problem, analysis, watched)) is None:
                raise refusal
            if analysis is None or not _carried_over(analysis, found, problem):
                analysis = None
                progress.restart(found)
    else:
        found = progress.surroundings
    _log(found)
    analysis = analysis or _begin_within(found, problem, pool, progress, save)
    analysis.state.surroundings = found
    analysis.state.seconds |= seconds
    return analysis


def _carried_over(analysis: Analysis, surroundings: Surroundings, problem: Problem) -> bool:
    """Move an analysis into the data without its surroundings. Return whether its peaks still hold there."""
    if surroundings.own is None:
        return True
    first, model = _fitted(analysis), guide_model(problem.model)
    if surroundings.neighbours or abs(surroundings.own.snr / first.snr - 1) > _LOST_TO_GLITCHES + 1 / first.snr:
        return False
    analysis.use(surroundings.applied(problem).observation)
    if surroundings.own.source != first.source:
        spectrum = analysis.likelihood.spectrum
        old, new = (
            spectrum.ln_likelihood(problem.signal(item.source, spectrum, model)) for item in (first, surroundings.own)
        )
        if new - old > _MOVED:
            return False
    return abs(analysis.likelihood.snr / first.snr - 1) < _CHANGED_BY_NOISE


def _begin_within(
    surroundings: Surroundings, problem: Problem, pool: Pool, progress: SearchProgress, save: Save
) -> Analysis:
    """Begin at the source as it has been fitted, or as near to that as the prior allows."""
    cleared, start, prior = surroundings.applied(problem), problem.start, problem.prior
    if surroundings.own is not None:
        source = surroundings.own.source
        binary = prior.binary(prior.space.confined(prior.point(problem.model.binary(start.binary.values | source))))
        time = float(np.clip(source["lisa_time"], *prior.bounds["lisa_time"]))
        cleared = replace(cleared, start=Start(binary, time, start.sky, start.times))
    analysis = Analysis.begin(cleared, pool, progress, save)
    analysis.problem = replace(analysis.problem, start=start)
    return analysis


def noise_along(problem: Problem, source: Source) -> DiagonalNoise:
    """Return the noise at the times when a source passes each frequency."""
    observation, passage = problem.observation, problem.observation.passage(source)
    assert observation.local_noise is not None
    first, last = passage(np.array([max(observation.f_min, _first_heard(problem, source)), np.inf])).tolist()
    residual = observation.between(first - MARGIN, last + MARGIN).subtract(guide_model(problem.model), [source])
    return observation.local_noise(residual, passage)


def _first_heard(problem: Problem, source: Source) -> float:
    """Return the frequency below which a source has a thousandth of its SNR^2."""
    guide = problem.guide
    waveform = guide.model.generate(guide.model.binary(source), guide.reach)
    return CumulativeSnr.of(waveform, guide.model.modes, problem.observation, source["lisa_time"]).frequency(1e-3)


def _fitted(analysis: Analysis) -> FittedSource:
    best_fit, model = upright(analysis.state.recipe.best_fit), guide_model(analysis.problem.model)
    names = (*SOURCE_PARAMETERS, *model.extra_names, "lisa_time")
    return FittedSource({name: best_fit[name] for name in names}, analysis.likelihood.snr)


def surroundings_of(config: Config, problem: Problem, analysis: Analysis | None, pool: Pool) -> Surroundings | None:
    """Return the surroundings of the source near the start, or None if there is none. An `analysis` may have begun."""
    observation, model = problem.observation, guide_model(problem.model)
    own, others, glitches = _fitted(analysis) if analysis else None, list[FittedSource](), list[Glitch]()
    if clearing := _clearing(config, problem, analysis, pool):
        scene = clearing.run(own)
        own = nearest(problem, scene.sources)
        # Neighbours that are to be kept have been fitted all the same, lest they be taken for glitches.
        others = [item for item in scene.sources if item is not own and not config.keeps_neighbours]
        others = [replace(item, snr=rough_snr(observation, model, item.source)) for item in others]
        glitches = [
            item
            for item in scene.glitches
            if own and item.t_first < zone_of(own.source)[1] + _AFTER / observation.f_min
        ]
    if own is None:
        return None
    own, *others = _with_steps(problem, own, [*others, *(_listed(problem, source) for source in problem.subtracted)])
    others = [item for item in others if item.step_np.size or not item.is_listed]
    found = Surroundings(sorted(glitches, key=lambda item: item.time), others, own)
    if observation.local_noise is not None:
        return replace(found, noise=noise_along(found.applied(problem, conditional=True), own.source))
    return found if glitches or others else Surroundings()


def _clearing(config: Config, problem: Problem, analysis: Analysis | None, pool: Pool) -> Clearing | None:
    """Return the work of explaining what the first fit leaves, or None if there is nothing to explain."""
    observation, time = problem.observation, problem.start.lisa_time
    # Simulated data hold only what the settings put there.
    is_file, has_others = config.data.file is not None, len(observation.truths) > 1 + len(problem.subtracted)
    seeks_glitches = is_file and config.data.glitches != "keep"
    seeks_neighbours = (is_file or has_others) and not config.keeps_neighbours
    if not (seeks_glitches or seeks_neighbours) or observation.channels == ("T",):
        return None
    first, f_max = min(time, observation.end_time) - _LOOK_BACK, F_TOP
    if analysis is not None:
        if not _has_excess(analysis, seeks_neighbours):
            return None
        segment = analysis.state.recipe.segment
        first, f_max = min(first, segment.t_first), max(f_max, segment.f_max)
    if (part := observation.between(first, time + _LOOK_AHEAD)).series.grid.size < 64:
        return None
    fitter = SceneFitter(config, observation, guide_model(problem.model), pool)
    return Clearing(problem, fitter, (part.start_time, part.end_time), f_max, seeks_glitches)


def _has_excess(analysis: Analysis, looks_ahead: bool) -> bool:
    """Return whether the best fit leaves anything in its segment, or the data that follow hold anything loud."""
    likelihood, observation = analysis.likelihood, analysis.problem.observation
    spectrum, zone = likelihood.spectrum, zone_of(source := _fitted(analysis).source)
    if that_matter(excesses(spectrum, spectrum.strain_cf - likelihood.best_fit_cf, zone), zone):
        return True
    later = observation.between(
        max(zone[1], spectrum.observation.end_time - DAY / 4), source["lisa_time"] + _LOOK_AHEAD
    )
    if not looks_ahead or later.end_time <= spectrum.observation.end_time or later.series.grid.size < 64:
        return False
    later = replace(later, channels=tuple(name for name in later.channels if name != "T"))
    spectrum = Spectrum.of(later, (later.start_time, later.end_time), later.start_time, (0.0, F_TOP))
    return bool(that_matter(excesses(spectrum, spectrum.strain_cf, zone), zone))


def _listed(problem: Problem, source: Source) -> FittedSource:
    source = {**source, "lisa_time": arrival_time(problem.observation.instrument, source)}
    return FittedSource(source, 0.0, is_listed=True)


def _with_steps(problem: Problem, own: FittedSource, others: Sequence[FittedSource]) -> Iterator[FittedSource]:
    """Yield the source and then the others, each with the steps of its variations if it has or is a partner."""
    observation, model, time = problem.observation, guide_model(problem.model), own.source["lisa_time"]

    def is_near(item: FittedSource) -> bool:
        time_scale = max(Binary.of(fit.source).time_scale for fit in (own, item))
        return abs(item.source["lisa_time"] - time) < max(_NEAR_TIME, _NEAR_MASSES * time_scale)

    if not any(map(is_near, others)):
        yield from (own, *others)
        return
    spectrum = spectrum_about(observation, own.source)
    ours = Variations.of(model, own.source, spectrum)
    yield replace(own, step_np=ours.step_np)
    weighted_rx = (spectrum.basis(ours(spectrum)) * spectrum.weight_cf).reshape(-1, spectrum.strain_cf.size)
    for item in others:
        if is_near(item):
            theirs = Variations.of(model, item.source, spectrum_about(observation, item.source))
            basis_rx = spectrum.basis(theirs(spectrum)).reshape(-1, spectrum.strain_cf.size)
            if len(basis_rx) and np.linalg.norm((weighted_rx @ basis_rx.conj().T).real, 2) > _LEAST_OVERLAP:
                item = replace(item, step_np=theirs.step_np, snr=rough_snr(observation, model, item.source))
        yield item


def _log(surroundings: Surroundings) -> None:
    for glitch in surroundings.glitches:
        treatment = (
            f"cut out from {glitch.t_first:.0f} to {glitch.t_last:.0f} s" if glitch.is_cut else "fitted with the source"
        )
        logger.info("Glitch at %.0f s: SNR %.1f, %s", glitch.time, glitch.snr, treatment)
    for item in surroundings.neighbours:
        logger.info(
            "Neighbour at %.0f s: SNR %.1f, masses %.4g and %.4g, %s",
            item.source["lisa_time"],
            item.snr,
            item.source["mass_1"],
            item.source["mass_2"],
            "sampled jointly" if item.step_np.size else "subtracted",
        )
