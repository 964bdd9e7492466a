"""What an analysis is asked to do."""

from dataclasses import dataclass

from mpirift.data.observation import Observation
from mpirift.parameters.binary import Binary
from mpirift.parameters.prior import Prior
from mpirift.waveforms.interface import Model


@dataclass(frozen=True)
class Start:
    """A point of significant likelihood. Its ecliptic longitude and latitude may be unknown."""

    binary: Binary
    lisa_time: float
    sky: tuple[float, float] | None = None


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
