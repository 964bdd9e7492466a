"""[injection], [injection.NAME] and [truth]: sources, given by their parameters or as rows of a catalogue."""

from dataclasses import dataclass

from mpirift.config import values
from mpirift.config.keys import BadKey, key
from mpirift.config.source import SourceSection
from mpirift.config.waveform import Modes, parse_model, parse_modes
from mpirift.parameters.binary import SOURCE_PARAMETERS
from mpirift.waveforms.interface import write_modes


def _rows(text: str) -> tuple[int, ...] | str:
    if text.lower() == "all":
        return "all"
    return tuple(dict.fromkeys(values.whole(0)(word) for word in values.words(text)))


@dataclass(frozen=True)
class TruthSection(SourceSection):
    """Sources known to be in a file's data."""

    row: tuple[int, ...] | str | None = key(_rows)
    luminosity_distance: float | None = key(values.distance)
    iota: float | None = key(values.inclination)
    phase: float | None = key(values.angle)
    psi: float | None = key(values.angle)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.catalogue is None:
            for name in SOURCE_PARAMETERS:
                if getattr(self, name) is None and not (name == "coalescence_time" and self.lisa_time is not None):
                    raise BadKey(name, "is missing; give all eleven parameters, or a catalogue and a row")


@dataclass(frozen=True)
class InjectionSection(TruthSection):
    """Sources to add to the data. Without a `model`, they take the template's model and modes."""

    model: str | None = key(parse_model, in_folder=True, identity=False)  # the data's digest covers it
    modes: Modes | None = key(parse_modes, write=write_modes)
