"""The values that [start] gives."""

import numpy as np

from mpirift.config import Config
from mpirift.data.observation import Observation
from mpirift.errors import InputError
from mpirift.inputs.sources import injections
from mpirift.io.catalogues import read_source
from mpirift.io.result import load_result, read_summary
from mpirift.lisa.signal import arrival_time
from mpirift.lisa.standard_form import standard_form
from mpirift.numerics.arrays import Range
from mpirift.parameters.parameter import Source
from mpirift.spelling import lookup
from mpirift.waveforms.interface import Model


def start_values(config: Config, observation: Observation, model: Model) -> dict[str, float]:
    """Return the parameters that [start] gives, through its keys, a catalogue, a run or an injection. Any may lack."""
    if (section := config.start) is None:
        return {}
    given = config.parameters("start", model.extra_names)
    try:
        if section.catalogue is not None:
            values = dict(read_source(section.catalogue, section.row, given, config.cosmology))
        elif section.run is not None:
            values = standard_form(read_summary(section.run)["best_fit"], given, config.cosmology)
        else:
            values = standard_form(_injected(config, observation, model, section.injection), given, config.cosmology)
    except InputError as error:
        raise config.error("start", section.origins[0], str(error)) from None
    if "lisa_time" not in values and "coalescence_time" in values:
        # Without a sky the two times differ by up to 500 s, which the default window allows for.
        pole = {"ecliptic_longitude": 0.0, "ecliptic_latitude": np.pi / 2}
        values["lisa_time"] = arrival_time(observation.instrument, pole | values)
    return values


def _injected(config: Config, observation: Observation, model: Model, name: str | None) -> Source:
    """Return the injected source that is called `name`, or no values for no name."""
    if name is None:
        return {}
    sources = {item.name: item.source for item in injections(config, model, observation.instrument)}
    if not sources:
        raise InputError("there is no [injection] section")
    if found := lookup(name, sources) or lookup(name.removeprefix("injection."), sources):
        return sources[found]
    if len(sources) == 1 and lookup(name, ("yes", "true")):
        return next(iter(sources.values()))
    raise InputError(f"expected {'yes' if len(sources) == 1 else 'one of ' + ', '.join(sources)[:200]}, got {name!r}")


def earlier_times(config: Config) -> Range | None:
    """Return the range of `lisa_time` in the run that this one starts from, unless [start] changes its values."""
    if config.start is None or config.start.run is None or config.start.parameters:
        return None
    if not (config.start.run / "posterior.dat").exists() or not read_summary(config.start.run)["converged"]:
        return None
    time_n = load_result(config.start.run).posterior["lisa_time"]
    return float(time_n.min()), float(time_n.max())
