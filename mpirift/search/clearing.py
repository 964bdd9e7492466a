"""Explain every excess about a source, loudest first: as a glitch, another merger, or an error of the waveform model.

Each account is scored by 2 ln of its Bayes factor, roughly: the SNR^2 that it explains, less a cost for its freedom.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mpirift.constants import DAY
from mpirift.data.glitch import Glitch
from mpirift.data.observation import Observation
from mpirift.data.spectrum import Spectrum
from mpirift.errors import NoSignalError
from mpirift.inference.problem import Problem
from mpirift.inference.surroundings import FittedSource, without_glitches
from mpirift.likelihood.cumulative_snr import rough_snr
from mpirift.numerics.arrays import Range
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import GROUPS, Source
from mpirift.search.bursts import loudest_burst
from mpirift.search.excess import Excess, excesses
from mpirift.search.model_error import model_error_evidence
from mpirift.search.scene import Scene, SceneFitter, overlap, zone_of
from mpirift.search.wavelets import MOST_WAVELETS, Pursuit, linearity_of, local_spectrum, pursue

logger = logging.getLogger("mpirift.clearing")

#: After the merger, only an excess of this SNR can belong to a signal that was loud before it.
_LEAST_LATER = 12.0
#: What a pulse of a known form costs.
_BURST_COST = 30.0
#: An excess is the model's error if that scores this share of what wavelets do, to within the second.
_ERROR_SHARE, _MARGIN = 0.93, 5.0
#: It must score as much as they do if the excess's `linearity` is above this, and this much above the source's.
_LINEAR, _MORE_LINEAR = 0.95, 0.05
#: A merger must save this share of what the wavelets cost.
_SAVED = 0.25
#: It may leave these shares of its SNR^2: in general, after a first try, and where a model's error would do.
_LEFT_OVER, _LEFT_AT_FIRST, _LEFT_BY_ERROR = 0.3, 0.15, 0.02
#: A mode that a model lacks looks like a merger within this many total masses, whose chirp mass is further off than the
#: second in its logarithm, and which has less than the third share of the SNR.
_SAME_TIME, _OTHER_MASS, _FAINTER = 30, 0.3, 0.5
#: A merger is sought if a template, and then the peak nearest to that, have these shares of the wavelets' SNR^2.
_LIKE_A_GLITCH, _UNLIKE_A_GLITCH = (0.6, 0.85), (0.4, 0.6)
#: A fit is tried as two mergers if it has a spin above this, and leaves this share of its SNR^2.
_EXTREME_SPIN, _LEAST_SPLIT = 0.98, 0.005
#: Wavelets hide all but this share of what has been fitted. It is no glitch if it has the second SNR^2 beyond them.
_UNHIDDEN, _BEYOND_WAVELETS = 0.01, 25.0
#: A glitch is cut out if no source has more than this share of its SNR^2 there. Cuts reach this far (s).
_CUT_SHARE, _CUTS = 3e-3, 100 * 2.0 ** np.arange(9)
_MOST_MERGERS, _MOST_PER_DAY = 30, 20


@dataclass(frozen=True, eq=False)
class Clearing:
    """The work on one problem, on rank 0. It looks at the data within some `times`, up to a frequency."""

    problem: Problem
    fitter: SceneFitter
    times: Range
    f_max: float
    seeks_glitches: bool

    def run(self, first: FittedSource | None) -> Scene:
        """Return an account of the data, given the best fit near the start if there is one."""
        scene, judged = Scene(self.problem.observation), list[Range]()
        if first is not None:
            scene = self._behind_a_glitch(first) or self._less(first)
        scene = self._explained(scene, judged)
        earliest, latest = self.problem.prior.bounds["lisa_time"]
        if not any(earliest <= item.source["lisa_time"] <= latest for item in scene.sources):
            if found := self._with_the_start(scene):
                scene = self._explained(found, [times for times in judged if not overlap(times, (earliest, latest))])
        if scene.glitches and first in scene.sources:  # A distant glitch may have pulled it aside.
            with suppress(NoSignalError):
                return self.fitter.settled(scene, [scene.sources.index(first)])
        return scene

    def at_merger(self, fit: FittedSource) -> Scene:
        """Return an account of only what a fit leaves about its merger."""
        first, last = zone_of(fit.source)
        return self._explained(self._less(fit), [(-np.inf, first), (last, np.inf)])

    def _less(self, fit: FittedSource) -> Scene:
        return Scene(self.problem.observation.subtract(self.fitter.model, [fit.source]), (fit,))

    def _with_the_start(self, scene: Scene) -> Scene | None:
        """Add the source near the start. The glitches about it may have taken a part of it, so they are put back."""
        start = self.problem.start
        with suppress(NoSignalError):
            fit = self.fitter.found(scene, start.binary.values | {"lisa_time": start.lisa_time})
            return self.fitter.adding(scene.keeping_glitches_outside(zone_of(fit.source)), fit.source, fit.snr)
        return None

    def _behind_a_glitch(self, first: FittedSource) -> Scene | None:
        """If the first fit may be that of a glitch, return what is found near the start while that is hidden."""
        if not self.seeks_glitches:
            return None
        scene, (earliest, latest) = Scene(self.problem.observation), zone_of(first.source)
        if not scene.residual.between(earliest, latest).series.grid.size:
            return None
        excess = Excess(first.snr, first.source["lisa_time"], (latest - earliest) / 12)
        hidden = replace(scene, glitches=(pursue(self._about(scene.residual, excess), excess, _UNHIDDEN).glitch,))
        spectrum = self._spectrum(hidden)
        if (
            2 * spectrum.ln_likelihood(self.problem.signal(first.source, spectrum, self.fitter.model))
            > _BEYOND_WAVELETS
        ):
            return None
        found = self._with_the_start(hidden)
        return found and replace(found, glitches=())

    def _explained(self, scene: Scene, judged: list[Range]) -> Scene:
        """Explain what lies outside the times that have been `judged`, and add to those."""
        most = _MOST_PER_DAY * (np.ptp(self.times) / DAY + 5)
        while len(judged) < most and (waiting := [item for item in self._excesses(scene) if _is_new(item, judged)]):
            for excess in waiting:
                if not _is_new(excess, judged):
                    continue
                before, scene = scene, self._judged(scene, excess, judged)
                if len(scene.sources) > len(before.sources):
                    break
                judged.append(excess.times)
                if scene.sources != before.sources:  # The other excesses may have been those of a poor fit.
                    break
        return scene

    def _spectrum(self, scene: Scene) -> Spectrum:
        return Spectrum.of(scene.residual, self.times, self.problem.start.lisa_time, (0.0, self.f_max))

    def _excesses(self, scene: Scene) -> list[Excess]:
        own = nearest(self.problem, scene.sources)
        zone = zone_of(own.source) if own else self.problem.prior.bounds["lisa_time"]
        spectrum = self._spectrum(scene)
        return that_matter(excesses(spectrum, spectrum.strain_cf, zone), zone)

    def _about(self, residual: Observation, excess: Excess) -> Spectrum:
        reach = max(3 / residual.f_min, 2 * np.ptp(excess.times))
        return local_spectrum(residual, (excess.time - reach, excess.time + reach), excess.time, self.f_max)

    def _pursuit(self, scene: Scene, excess: Excess) -> Pursuit:
        return pursue(self._about(scene.residual, excess), excess)

    def _judged(self, given: Scene, excess: Excess, judged: list[Range]) -> Scene:
        """Return the scene with the best account of an excess. Unless that is a merger, add its times to `judged`."""
        near, scene = given.merging_within(excess.times), given.keeping_glitches_outside(excess.times)
        if not (pursuit := self._pursuit(scene, excess)).gain:
            return scene
        as_error, linearity = max(self._model_errors(scene, excess), default=(-np.inf, 0.0))
        logger.debug("At %.0f s: %.0f as wavelets, %.0f as the model's error", excess.time, pursuit.evidence, as_error)
        is_unlike = pursuit.linearity > max(_LINEAR, linearity + _MORE_LINEAR)
        is_error = as_error + _MARGIN > (1.0 if is_unlike else _ERROR_SHARE) * pursuit.evidence
        moved, span = scene, (pursuit.glitch.t_first, pursuit.glitch.t_last)
        if not is_error:
            moved, pursuit = self._beside_a_glitch(scene, excess, near, pursuit)
            if not pursuit.gain:
                return moved
        if not is_error or scene.merging_within((excess.time, excess.time)):
            as_glitch = max(pursuit.evidence, loudest_burst(moved.residual, excess.times).snr ** 2 - _BURST_COST)
            least = max(as_error, as_glitch + _SAVED * (pursuit.gain - as_glitch))
            if more := self._with_merger(moved, excess, pursuit, least, is_error):
                return more
            if is_error and (more := self._with_split(scene, excess, pursuit, least)):
                return more
        judged.append(span)
        return self._with_glitch(moved, excess, pursuit) if self.seeks_glitches and not is_error else scene

    def _misfit(self, scene: Scene) -> float:
        spectrum = self._spectrum(scene)
        return spectrum.inner(spectrum.strain_cf, spectrum.strain_cf)

    def _with_merger(
        self, scene: Scene, excess: Excess, pursuit: Pursuit, least: float, is_error: bool
    ) -> Scene | None:
        """Return the scene with a merger in place of some wavelets, if that scores more than `least`.

        If the model's error explains them too, a source's fit may have taken a part of that merger.
        """
        snr, values = self.fitter.guess(scene.residual, excess.times, pursuit.total_masses)
        guessed, climbed = _LIKE_A_GLITCH if pursuit.linearity > _LINEAR and not is_error else _UNLIKE_A_GLITCH
        is_plausible = snr**2 > guessed * pursuit.gain and max(pursuit.gain, snr**2) - _merger_cost(snr**2) > least
        if not is_plausible or len(scene.sources) > _MOST_MERGERS:
            return None
        with suppress(NoSignalError):
            # A search among a glitch's many poor peaks takes long, so the nearest peak is tried first.
            fit = self.fitter.climbed(scene, values, snr)
            if max(snr, fit.snr) ** 2 < climbed * pursuit.gain:
                return None
            if is_error and any(_is_harmonic(fit.source, fit.snr, item) for item in scene.sources):
                return None
            if not is_error or self.fitter.model.is_precessing:
                fit = self.fitter.found(scene, values)
            more = self.fitter.adding(scene, fit.source, fit.snr)
            if len(together := more.merging_within(zone_of(fit.source))) > 1:
                more = self._disentangled(more, together, excess, pursuit.gain)
            if self._is_better(more, scene, excess, least, _LEFT_BY_ERROR if is_error else _LEFT_OVER):
                return more
        return None

    def _with_split(self, scene: Scene, excess: Excess, pursuit: Pursuit, least: float) -> Scene | None:
        """Return the scene with two like mergers in place of one, if that scores more than `least`.

        A single fit takes nearly all of two mergers in the same minute, but is driven to an extreme spin.
        """
        fit = scene.sources[k := scene.merging_within((excess.time, excess.time))[0]]
        is_extreme = max(abs(fit.source[name]) for name in GROUPS["spins"]) > _EXTREME_SPIN
        if is_extreme and pursuit.gain > _LEAST_SPLIT * fit.snr**2 and not self.fitter.model.is_precessing:
            with suppress(NoSignalError):
                more = self.fitter.split(scene, k)
                fainter, louder = sorted(more.sources[-2:], key=lambda item: item.snr)
                if not _is_harmonic(fainter.source, fainter.snr, louder):
                    return more if self._is_better(more, scene, excess, least, _LEFT_BY_ERROR) else None
        return None

    def _is_better(self, more: Scene, scene: Scene, excess: Excess, least: float, left_over: float) -> bool:
        """Return whether one more merger scores more than `least`, and leaves less than a share of what it explains."""
        gain, left = self._misfit(scene) - self._misfit(more), self._pursuit(more, excess).evidence
        logger.debug("A merger explains %.0f, and leaves %.0f; it needs %.0f", gain, left, least)
        return left < left_over * gain and gain + left - _merger_cost(gain) > least

    def _disentangled(self, scene: Scene, together: list[int], excess: Excess, gain: float) -> Scene:
        """Fit overlapping mergers together, unless a first try leaves so much of a `gain` that they are none."""
        scene = self.fitter.settled(scene, together, 2)
        if (left := self._pursuit(scene, excess).evidence) > _LEFT_AT_FIRST * gain:
            return scene
        if left < _BURST_COST:
            return self.fitter.settled(scene, together)
        return min(scene, self.fitter.untangled(scene, together), key=self._misfit)

    def _model_errors(self, scene: Scene, excess: Excess) -> Iterator[tuple[float, float]]:
        """Yield the score of an error in the model of each source that is loud enough there, and its `linearity`."""
        spectrum, model = self._about(scene.residual, excess), self.fitter.model
        for source in (*(item.source for item in scene.sources), *self.problem.subtracted):
            if rough_snr(scene.residual, model, source, excess.times) > excess.snr / 2:
                signal_cf = self.problem.signal(source, spectrum, model)
                yield model_error_evidence(spectrum, source, signal_cf), linearity_of(spectrum, signal_cf)

    def _beside_a_glitch(
        self, scene: Scene, excess: Excess, near: list[int], pursuit: Pursuit
    ) -> tuple[Scene, Pursuit]:
        """Fit the nearby sources with the wavelets integrated out, and then the wavelets again."""
        for _ in range(2 if near else 0):
            with suppress(NoSignalError):
                moved = self.fitter.settled(replace(scene, glitches=(*scene.glitches, pursuit.glitch)), near)
                scene = replace(moved, glitches=scene.glitches)
                before, pursuit = pursuit.gain, self._pursuit(scene, excess)
                if abs(pursuit.gain - before) < max(0.02 * before, 2 * _MARGIN):
                    break
        return scene, pursuit

    def _with_glitch(self, scene: Scene, excess: Excess, pursuit: Pursuit) -> Scene:
        """Return the scene with a glitch cut out if that costs the sources little, and otherwise fitted."""
        glitch, residual, model = pursuit.glitch, scene.residual, self.fitter.model
        for reach in _CUTS.tolist():
            times = glitch.time - 2 * reach, glitch.time + 2 * reach
            shares = (rough_snr(residual, model, item.source, times) ** 2 / item.snr**2 for item in scene.sources)
            if scene.merging_within(times) or max(shares, default=0.0) > _CUT_SHARE:
                break
            if overlap(times, self.problem.prior.bounds["lisa_time"]) and not scene.sources:
                break
            # The cut is twice as long as one that leaves nothing to be seen.
            trial = without_glitches(residual, [_as_cut(glitch, reach)])
            if not pursue(self._about(trial, excess), excess).evidence > _MARGIN:
                return replace(scene, glitches=(*scene.glitches, _as_cut(glitch, 2 * reach)))
        if len(pursuit.gain_n) == MOST_WAVELETS and not scene.merging_within(excess.times):
            return scene  # It is too long for a glitch. The check of the residual will report it.
        return replace(scene, glitches=(*scene.glitches, glitch))


def _as_cut(glitch: Glitch, reach: float) -> Glitch:
    return Glitch(
        glitch.time, glitch.snr, glitch.time - reach, glitch.time + reach, np.zeros((0, 3)), np.zeros((0, 3), complex)
    )


def _is_harmonic(source: Source, snr: float, other: FittedSource) -> bool:
    """Return whether a fit could be that of a mode of another source."""
    binary, theirs = Binary.of(source), Binary.of(other.source)
    is_at_once = abs(source["lisa_time"] - other.source["lisa_time"]) < _SAME_TIME * theirs.time_scale
    return (
        is_at_once and snr < _FAINTER * other.snr and abs(np.log(binary.chirp_mass / theirs.chirp_mass)) > _OTHER_MASS
    )


def _merger_cost(gain: float) -> float:
    return 20 + 4 * float(np.log1p(max(gain, 0.0)))


def _is_new(excess: Excess, judged: Sequence[Range]) -> bool:
    return not any(first <= excess.time <= last for first, last in judged)


def that_matter(found: Sequence[Excess], merger_zone: Range) -> list[Excess]:
    """Return the excesses that could touch a signal which ends within a zone."""
    return [item for item in found if item.times[0] < merger_zone[1] or item.snr > _LEAST_LATER]


def nearest(problem: Problem, sources: Sequence[FittedSource]) -> FittedSource | None:
    """Return the source that the start points at. Ten minutes count as much as a tenth in the chirp mass."""
    start = problem.start

    def distance(item: FittedSource) -> float:
        ratio = Binary.of(item.source).chirp_mass / start.binary.chirp_mass
        return float(np.hypot((item.source["lisa_time"] - start.lisa_time) / 600, np.log(ratio) / 0.1))

    return min(sources, key=distance, default=None)
