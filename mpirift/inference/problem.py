"""What an analysis is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from mpirift.data.observation import Observation
from mpirift.data.simulate import simulation_reach
from mpirift.data.spectrum import Spectrum
from mpirift.likelihood.templates import Templates
from mpirift.lisa.signal import arrival_time
from mpirift.numerics.arrays import Complex, Range
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import Source, declared
from mpirift.parameters.prior import Prior
from mpirift.waveforms.interface import Model, Reach
from mpirift.waveforms.registry import aligned_guide, guide_model


@dataclass(frozen=True)
class Start:
    """A rough guess at the source. Its ecliptic longitude and latitude may be unknown."""

    binary: Binary
    lisa_time: float
    sky: tuple[float, ...] | None = None
    #: The earliest and the latest merger among the samples of a run that it comes from.
    times: Range | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """One source in one observation."""

    observation: Observation
    model: Model
    prior: Prior
    start: Start
    seed: int = 1
    effective_samples: int = 20000
    max_iterations: int = 40
    #: Whether every grid point is summed over every Fourier bin.
    full_sum: bool = False
    #: The parameters whose ranges are defaults, which may be widened.
    movable: tuple[str, ...] = ()
    #: Whether a costly model may be replaced by a surrogate.
    surrogate: bool = True
    #: The other mergers that have been subtracted from the observation, with this model.
    subtracted: tuple[Source, ...] = ()

    def within(self, bounds: Mapping[str, Range]) -> Problem:
        """Return the problem with other bounds for some parameters."""
        return replace(self, prior=self.prior.within(**bounds))

    def unbounded(self, times: Range | None = None) -> Problem:
        """Return the problem that is searched: over some merger `times`, and without the other default bounds."""
        placed = (name for name in self.movable if name not in self.model.widest)
        bounds = {name: accepted for name in placed if (accepted := declared(name).accepted)}
        return self.within(bounds | ({"lisa_time": times} if times else {}))

    @property
    def guide(self) -> Templates:
        """The model or, if that is costly, the cheap one nearest to it, over all of the data."""
        duration = self.prior.bounds["lisa_time"][1] - self.observation.start_time
        return Templates(guide_model(self.model), self.prior, Reach(self.observation.f_min, duration))

    @property
    def aligned_guide(self) -> Templates:
        """The same without precession."""
        return replace(self.guide, model=aligned_guide(self.model))

    def signal(self, source: Source, spectrum: Spectrum, model: Model | None = None) -> Complex:
        """Return a source's signal as a template in `spectrum`, by this `model` or else the problem's own."""
        model, observation = model or self.model, spectrum.observation
        duration = arrival_time(observation.instrument, source) - observation.start_time
        waveform = model.generate(model.binary(source), simulation_reach(observation.f_min, duration))
        return spectrum.signal(waveform, model.modes, source)(spectrum.f)
