"""The values that [start] gives."""

import numpy as np

from mpirift.config import Config
from mpirift.data.observation import Observation
from mpirift.errors import InputError
from mpirift.io.catalogues import read_source
from mpirift.io.result import read_summary
from mpirift.lisa.signal import arrival_time
from mpirift.waveforms.interface import Model


def start_values(config: Config, observation: Observation, model: Model) -> dict[str, float]:
    """Return the parameters that [start] gives, through its keys, a catalogue or another run. Any may be missing."""
    section, values = config.start, dict[str, float]()
    if section is None:
        return values
    try:
        if section.catalogue is not None:
            values |= read_source(section.catalogue, section.row)
        if section.run is not None:
            values |= read_summary(section.run)["best_fit"]
    except InputError as error:
        raise config.error("start", "run" if section.run else "catalogue", str(error)) from None
    if "coalescence_time" in section.parameters:
        values.pop("lisa_time", None)
    values |= config.parameters("start", model.extra_names)
    if "lisa_time" not in values and "coalescence_time" in values:
        # Without a sky the two times differ by up to 500 s, which the default window allows for.
        pole = {"ecliptic_longitude": 0.0, "ecliptic_latitude": np.pi / 2}
        values["lisa_time"] = arrival_time(observation.instrument, pole | values)
    return values
