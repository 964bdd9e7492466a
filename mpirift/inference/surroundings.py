"""What else the data hold about a source: glitches, other mergers, and the noise where its signal passes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

import numpy as np

from mpirift.data.glitch import Glitch
from mpirift.data.observation import Observation
from mpirift.data.variations import Variations
from mpirift.inference.problem import Problem
from mpirift.lisa.noise_matrix import DiagonalNoise
from mpirift.numerics.arrays import Real
from mpirift.waveforms.interface import Model
from mpirift.waveforms.registry import guide_model


@dataclass(frozen=True, eq=False)
class FittedSource:
    """A merger's best fit. If it overlaps another, it has the steps of its `Variations`."""

    source: dict[str, float]
    snr: float
    step_np: Real = field(default_factory=lambda: np.zeros((0, 0)))
    #: Whether [search] neighbours lists it, so that the data come without it.
    is_listed: bool = False

    def variations(self, model: Model) -> Variations:
        """Return the nuisance that stands for its uncertainty."""
        return Variations(guide_model(model), self.source, self.step_np)

    def made_by(self, model: Model) -> Model:
        """Return the model that it is subtracted with, in a run with this one."""
        return model if self.is_listed else guide_model(model)


@dataclass(frozen=True, eq=False)
class Surroundings:
    """All that changes the data or their noise before a source is analysed."""

    glitches: list[Glitch] = field(default_factory=list)
    neighbours: list[FittedSource] = field(default_factory=list)
    #: The source itself, if there are any of those.
    own: FittedSource | None = None
    noise: DiagonalNoise | None = None

    @property
    def partners(self) -> list[FittedSource]:
        """The neighbours that overlap with the source so much that they have a joint posterior with it."""
        return [neighbour for neighbour in self.neighbours if neighbour.step_np.size]

    def applied(self, problem: Problem, conditional: bool = False) -> Problem:
        """Return the problem in data without all this. Unless `conditional`, the partners are integrated out."""
        observation = problem.observation
        if found := [neighbour.source for neighbour in self.neighbours if not neighbour.is_listed]:
            observation = replace(observation.subtract(guide_model(problem.model), found), digest=observation.digest)
        observation = without_glitches(observation, self.glitches)
        if not conditional:
            variations = (partner.variations(problem.model) for partner in self.partners)
            observation = replace(observation, nuisances=(*observation.nuisances, *variations))
        observation = observation.with_noise(self.noise) if self.noise else observation
        return replace(problem, observation=observation, subtracted=(*problem.subtracted, *found))

    def digest(self, of_data: str) -> str:
        """Return the digest of data under these surroundings."""
        parts = [repr((item.t_first, item.t_last)) for item in self.glitches]
        parts += [
            repr(sorted(item.source.items())) for item in self.neighbours if item.step_np.size or not item.is_listed
        ]
        parts += [self.noise.psd.identity] if self.noise else []
        return sha256(" ".join((of_data, *parts)).encode()).hexdigest() if parts else of_data

    def to_summary(self) -> dict[str, Any]:
        """Return `glitches` and `neighbours` of summary.json."""
        glitches = [
            {name: getattr(item, name) for name in ("time", "snr", "t_first", "t_last")}
            | {"treatment": "cut" if item.is_cut else "fitted"}
            for item in self.glitches
        ]
        numbers = {id(partner): number for number, partner in enumerate(self.partners)}
        neighbours = [
            {
                "snr": item.snr,
                "joint": partner_file(numbers[id(item)]) if id(item) in numbers else None,
                "best_fit": item.source,
            }
            for item in self.neighbours
        ]
        return {"glitches": glitches, "neighbours": neighbours}


def partner_file(number: int) -> str:
    """Return the name of the file with a partner's part of the joint posterior."""
    return f"neighbour_{number:02d}.dat"


def without_glitches(observation: Observation, glitches: Sequence[Glitch]) -> Observation:
    """Return the same samples with each glitch as a gap or a nuisance."""
    series = observation.series
    gaps = [(series.grid.index(item.t_first), series.grid.index(item.t_last)) for item in glitches if item.is_cut]
    fitted = [item for item in glitches if not item.is_cut]
    return replace(observation, series=series.with_gaps(gaps), nuisances=(*observation.nuisances, *fitted))
