"""The prior's default ranges. They come from a rough start, not from a belief, so they must never cut a posterior."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mpirift.numerics.arrays import Real
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import declared
from mpirift.parameters.prior import Prior

#: The chirp mass lies within this factor of the start's, and the distance within this range (Mpc).
CHIRP_MASS_FACTOR, DISTANCES = 3.0, (10.0, 1e6)
#: A bound that comes this near to the posterior, as a share of the prior's range or of the posterior's, is moved.
_OF_PRIOR, _OF_POSTERIOR = 0.01, 0.1


def default_window(binary: Binary) -> float:
    """Return the length (s) of the range of `lisa_time`."""
    return float(np.ceil(max(3600.0, 400 * binary.time_scale)))


def covering(prior: Prior, movable: Collection[str], spans: Mapping[str, Sequence[float] | Real]) -> Prior:
    """Return the prior with each `movable` range widened, where it must be, to leave room about some values.

    Masses and distances are measured in their logarithm, and stay within what the settings accept.
    """
    for name in movable:
        forward, inverse = (np.asarray, np.asarray) if name == "lisa_time" else (np.log, np.exp)
        (low, high), (first, last) = forward(prior.bounds[name]), forward([min(spans[name]), max(spans[name])])
        room, step = max(_OF_PRIOR * (high - low), _OF_POSTERIOR * (last - first)), max((high - low) / 4, last - first)
        wanted_b = np.clip(inverse([first - step, last + step]), *(declared(name).accepted or declared(name).limits))
        ends_b = np.where([first - low < room, high - last < room], wanted_b, prior.bounds[name])
        prior = prior.within(**{name: (ends_b[0], ends_b[1])})
    return prior
