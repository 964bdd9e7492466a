"""[prior]: bounds, and the shape of the density inside them."""

from dataclasses import dataclass

from mpirift.config import values
from mpirift.config.keys import extra_keys, key
from mpirift.numerics.arrays import Range
from mpirift.parameters import densities


def _mass_ratio(text: str) -> float:
    if not 0 < (ratio := values.number(text)) <= 1:
        raise ValueError(f"is mass_2 / mass_1, so it lies above 0 and at most at 1; got {text}")
    return ratio


@dataclass(frozen=True)
class PriorSection:
    """A range that is None suits the start and the model. One whose ends are equal holds its parameter fixed."""

    chirp_mass: Range | None = key(values.span(values.mass))
    mass_ratio: Range | None = key(values.span(_mass_ratio))
    spin_1z: Range | None = key(values.span(values.spin))
    spin_2z: Range | None = key(values.span(values.spin))
    luminosity_distance: Range | None = key(values.span(values.distance))
    time_window: float | None = key(values.duration)
    distance: str = key(values.choice(*densities.DISTANCE), "uniform")
    spins: str = key(values.choice(*densities.SPINS), "uniform")
    sky: str = key(values.choice(*densities.LATITUDE), "isotropic")
    fixed: tuple[str, ...] = key(values.choices("masses", "spins", "sky"), ())
    extra: dict[str, Range] = extra_keys(values.span(values.number))
