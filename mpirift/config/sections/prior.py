"""The section [prior]."""

from dataclasses import dataclass

from mpirift.config import values
from mpirift.config.keys import key, parameter_keys
from mpirift.numerics.arrays import Range
from mpirift.parameters.parameter import GROUPS, SHAPES, keyed_in


@dataclass(frozen=True)
class PriorSection:
    """[prior]. Ranges not given follow from the start and the model. Equal ends hold a parameter fixed."""

    parameters: dict[str, Range] = parameter_keys(keyed_in("prior"), values.parameter_range)
    time_window: float | None = key(values.duration)
    distance: str = key(values.choice(*SHAPES["distance"]), "uniform")
    spins: str = key(values.choice(*SHAPES["spins"]), "uniform")
    sky: str = key(values.choice(*SHAPES["sky"]), "isotropic")
    fixed: tuple[str, ...] = key(values.choices(*GROUPS), ())

    @property
    def shapes(self) -> dict[str, str]:
        """The densities that are chosen."""
        return {name: getattr(self, name) for name in SHAPES}
