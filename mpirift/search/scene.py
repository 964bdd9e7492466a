"""An account of some data as mergers, glitches and noise, and the fits that change it."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mpirift.config import Config
from mpirift.config.sections.prior import PriorSection
from mpirift.constants import DAY
from mpirift.data.glitch import Glitch
from mpirift.data.observation import Observation
from mpirift.data.spectrum import Spectrum
from mpirift.data.variations import Variations
from mpirift.inference.global_search import merger_zone
from mpirift.inference.surroundings import FittedSource, without_glitches
from mpirift.lisa.signal import barycentre_time
from mpirift.numerics.arrays import Range
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import BINARY_PARAMETERS, Source
from mpirift.runtime.pool import Pool
from mpirift.search.bank import LONGEST, BankTemplate, build_bank
from mpirift.search.follow_up import FollowUp, climb, fit_from_afar, negated, polish, refit
from mpirift.search.inspirals import hole_near, loudest_inspiral
from mpirift.search.scan import SNR, TEMPLATE, TIME, scan
from mpirift.search.search_space import SearchSpace
from mpirift.waveforms.interface import Model

#: Overlapping mergers are fitted in turn until none gains this much in ln L, for at most this many rounds.
_MOVED, _MOST_ROUNDS = 0.3, 8
#: The lowest M f of each rung on which they are untangled.
_RUNGS = np.array([0.035, 0.015, 0.006])
#: The two parts of a merger that is split start this many total masses from it, with these parameters.
_SPLIT, _PLAIN_SOURCE = 2.0, {"spin_1z": 0.3, "spin_2z": 0.3, "iota": 1.0, "luminosity_distance": 1e6}
#: The variations of a source are measured in the data of this long (s) before its merger.
_LONGEST_MEASURED = 30 * DAY
_LEAST_TRIGGER = 5.0
#: The ends of the ranges of total mass that each have a bank.
_MASS_EDGES = np.geomspace(1e5, 1e9, 9)

type Fit = Callable[[Config, Observation, Model, Source, float, Pool], FollowUp]


@dataclass(frozen=True, eq=False)
class Scene:
    """The data less some mergers, those mergers, and the glitches."""

    less_sources: Observation
    sources: tuple[FittedSource, ...] = ()
    glitches: tuple[Glitch, ...] = ()

    @property
    def residual(self) -> Observation:
        """The data without any of them."""
        return without_glitches(self.less_sources, self.glitches)

    def merging_within(self, times: Range) -> list[int]:
        """Return the places of the sources whose mergers reach into some times."""
        return [k for k, item in enumerate(self.sources) if overlap(zone_of(item.source), times)]

    def keeping_glitches_outside(self, times: Range) -> Scene:
        """Return the scene with the glitches that reach into some times put back into the data."""
        kept = (item for item in self.glitches if not overlap((item.t_first, item.t_last), times))
        return replace(self, glitches=tuple(kept))


def overlap(first: Range, second: Range) -> bool:
    """Return whether two ranges share a point."""
    return first[0] <= second[1] and second[0] <= first[1]


def zone_of(source: Source) -> Range:
    """Return the times about a source's merger."""
    reach = merger_zone(Binary.of(source))
    return source["lisa_time"] - reach, source["lisa_time"] + reach


def spectrum_about(observation: Observation, source: Source) -> Spectrum:
    """Return the data in which a source's variations are measured."""
    binary, time = Binary.of(source), source["lisa_time"]
    first = max(min(time, observation.end_time) - _LONGEST_MEASURED, observation.start_time)
    margin = 300 * binary.time_scale + 2 / observation.f_min
    times = first - margin, min(time, observation.end_time + DAY) + margin
    return Spectrum.of(observation, times, time, (0.0, 0.3 / binary.time_scale))


class SceneFitter:
    """Fits a scene's mergers under default priors, since the user's are one source's. It may raise NoSignalError."""

    def __init__(self, config: Config, observation: Observation, model: Model, pool: Pool) -> None:
        self._config = replace(config, start=None, search=None, prior=PriorSection())
        self._observation, self.model, self._pool = observation, model, pool
        self._banks: dict[Range, list[BankTemplate]] = {}

    @cached_property
    def _space(self) -> SearchSpace:
        return SearchSpace.of(self._config, self._observation, self.model)

    def _bank(self, total_masses: Range) -> list[BankTemplate]:
        """Return the templates of those parts of the search's range that hold some masses. Each is made once."""
        edges = itertools.pairwise(_MASS_EDGES.tolist())
        for part in (parts := [part for part in edges if overlap(part, total_masses)]):
            if part not in self._banks:
                ranges = replace(self._space.bank_ranges[0], total_mass=part)
                self._banks[part] = build_bank(ranges, self._observation, self._pool)
        return [template for part in parts for template in self._banks[part]]

    def guess(self, residual: Observation, times: Range, total_masses: Range) -> tuple[float, dict[str, float]]:
        """Return the SNR and the rough parameters of the best merger within some times, or of an inspiral there."""
        options: list[tuple[float, Binary | None, float]] = [(0.0, None, times[0])]
        bank, scanned = self._bank(total_masses), (times[0], min(times[1] + LONGEST / 4, residual.end_time))
        for _, trigger_nd in scan(residual, bank, [scanned], _LEAST_TRIGGER, self._pool) if bank else ():
            options += [(row[SNR], bank[int(row[TEMPLATE])].binary, row[TIME]) for row in trigger_nd.tolist()]
        hole = hole_near(residual, min(times[1], residual.end_time - 1))
        if hole and hole[1] - hole[0] > LONGEST and not total_masses[0]:
            if inspiral := loudest_inspiral(residual, self._space.bank_ranges[0], hole, self._pool):
                options.append(inspiral[:3])
        snr, binary, time = max(options, key=lambda option: option[0])
        return snr, {name: getattr(binary, name) for name in BINARY_PARAMETERS if binary} | {"lisa_time": time}

    def without(self, scene: Scene, k: int) -> Scene:
        """Return the scene with a source put back into the data."""
        data = scene.less_sources.subtract(self.model, [negated(scene.sources[k].source)])
        return Scene(data, scene.sources[:k] + scene.sources[k + 1 :], scene.glitches)

    def adding(self, scene: Scene, source: Source, snr: float, k: int | None = None) -> Scene:
        """Return the scene with another source, at place `k` or last."""
        sources = list(scene.sources)
        sources.insert(len(sources) if k is None else k, FittedSource(dict(source), snr))
        return Scene(scene.less_sources.subtract(self.model, [source]), tuple(sources), scene.glitches)

    def found(self, scene: Scene, values: Source) -> FittedSource:
        """Return the best fit in the residual near rough masses and a `lisa_time`."""
        fit = fit_from_afar(self._config, scene.residual, self.model, values, self._pool)
        return FittedSource(fit.source, fit.snr)

    def climbed(self, scene: Scene, values: Source, snr: float) -> FittedSource:
        """Return the nearest peak to the same, by a model with aligned spins."""
        return climb(self._config, scene.residual, self._space.guide, values, snr, self._pool)

    def settled(self, scene: Scene, places: Sequence[int], most_rounds: int = _MOST_ROUNDS) -> Scene:
        """Climb each of some sources again, in rounds."""
        for _ in range(1 if len(places) < 2 else most_rounds):
            scene, gain = self._round(scene, places, polish)
            if gain < _MOVED:
                break
        return scene

    def untangled(self, scene: Scene, places: Sequence[int]) -> Scene:
        """Fit overlapping sources down a ladder in frequency: their mergers are more distinct than their inspirals."""
        time_scale = max(Binary.of(scene.sources[k].source).time_scale for k in places)
        for f_min in (_RUNGS / time_scale).tolist():
            if f_min > 1.5 * scene.less_sources.f_min:
                scene = self._round(self._round(scene, places, refit, f_min)[0], places, polish, f_min)[0]
        return self.settled(self._round(scene, places, refit)[0], places)

    def split(self, scene: Scene, k: int) -> Scene:
        """Return the scene with two mergers, its last, in place of one. They start faint, on either side of it."""
        old, scene = scene.sources[k], self.without(scene, k)
        for side in (-1, 1):
            source = old.source | _PLAIN_SOURCE
            source["lisa_time"] += side * _SPLIT * Binary.of(source).time_scale
            source["coalescence_time"] = barycentre_time(scene.less_sources.instrument, source)
            scene = self.adding(scene, source, old.snr / 2)
        return self.untangled(scene, range(len(scene.sources))[-2:])

    def _round(self, scene: Scene, places: Sequence[int], fitted: Fit, f_min: float = 0.0) -> tuple[Scene, float]:
        """Fit each source while the others are free to move, so that few rounds are needed. Return the largest gain."""
        gains = [0.0]
        for k in places:
            old, alone = scene.sources[k], self.without(scene, k)
            data = replace(alone.residual, f_min=max(f_min, alone.residual.f_min))
            others = [scene.sources[n].source for n in places if n != k]
            free = (Variations.of(self.model, other, spectrum_about(data, other)) for other in others)
            fit = fitted(
                self._config,
                replace(data, nuisances=(*data.nuisances, *free)),
                self.model,
                old.source,
                old.snr,
                self._pool,
            )
            gains.append(fit.gain_over(old.source))
            scene = self.adding(alone, fit.source, fit.snr, k)
        return scene, max(gains)
