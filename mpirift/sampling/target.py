"""All that the sampler knows of a problem."""

from typing import Protocol

import numpy as np

from mpirift.numerics.arrays import Integer, Real, Records
from mpirift.parameters.parameter_space import ParameterSpace


class Target(Protocol):
    """A likelihood over a parameter space. It is sent to every rank."""

    @property
    def space(self) -> ParameterSpace:
        """The coordinates and their prior."""

    @property
    def outputs(self) -> np.dtype:
        """The fields that `evaluate` returns for each point, which the samples carry along.

        `ln_marginal` is ln of the likelihood that is sampled. It may be an integral over further parameters, and
        `log_likelihood` is its integrand at one draw of those.
        """

    @property
    def n_fast(self) -> int:
        """How many draws of the fast coordinates should share each draw of the slow ones."""

    @property
    def expensive(self) -> bool:
        """Whether one point takes far longer than a message between ranks."""

    def evaluate(self, point_nsd: Real, seed_ns: Integer) -> Records:
        """Return the `outputs`, or NaN where they cannot be had. Points along axis s share the slow coordinates."""
