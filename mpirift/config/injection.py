"""[injection], [injection.NAME] and [truth]: sources, given by their parameters or as rows of a catalogue."""

from dataclasses import dataclass
from pathlib import Path

from mpirift.config import values
from mpirift.config.keys import BadKey, extra_keys, key
from mpirift.config.waveform import Modes, parse_model, parse_modes, write_modes

_REQUIRED = (
    "mass_1",
    "mass_2",
    "spin_1z",
    "spin_2z",
    "luminosity_distance",
    "iota",
    "phase",
    "psi",
    "ecliptic_longitude",
    "ecliptic_latitude",
)


def _rows(text: str) -> tuple[int, ...] | str:
    if text.lower() == "all":
        return "all"
    return tuple(dict.fromkeys(values.whole(0)(word) for word in values.words(text)))


@dataclass(frozen=True)
class TruthSection:
    """Sources known to be in a file's data. Keys that are given override a catalogue's values."""

    mass_1: float | None = key(values.mass)
    mass_2: float | None = key(values.mass)
    spin_1z: float | None = key(values.spin)
    spin_2z: float | None = key(values.spin)
    luminosity_distance: float | None = key(values.distance)
    iota: float | None = key(values.inclination)
    phase: float | None = key(values.angle)
    psi: float | None = key(values.angle)
    ecliptic_longitude: float | None = key(values.angle)
    ecliptic_latitude: float | None = key(values.latitude)
    coalescence_time: float | None = key(values.seconds)
    lisa_time: float | None = key(values.seconds)
    catalogue: Path | None = key(values.input_path, in_folder=True)
    row: tuple[int, ...] | str | None = key(_rows)
    extra: dict[str, float] = extra_keys(values.number)

    def __post_init__(self) -> None:
        if self.lisa_time is not None and self.coalescence_time is not None:
            raise BadKey("lisa_time", "give either this or coalescence_time")
        if self.catalogue is None:
            if self.row is not None:
                raise BadKey("catalogue", "is missing; it goes with row")
            for name in (*_REQUIRED, "coalescence_time" if self.lisa_time is None else "lisa_time"):
                if getattr(self, name) is None:
                    raise BadKey(name, "is missing; give all eleven parameters, or a catalogue and a row")
        if self.mass_1 is not None and self.mass_2 is not None and self.mass_1 < self.mass_2:
            raise BadKey("mass_1", "must be the heavier body; swap the masses, and the spins with them")


@dataclass(frozen=True)
class InjectionSection(TruthSection):
    """Sources to add to the data. Without a `model`, they take the template's model and modes."""

    model: str | None = key(parse_model, in_folder=True, identity=False)  # the data's digest covers it
    modes: Modes | None = key(parse_modes, write=write_modes)
