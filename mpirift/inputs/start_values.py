"""The values that [start] gives."""

import logging

import numpy as np

from mpirift.config import Config
from mpirift.data.observation import Observation
from mpirift.errors import InputError
from mpirift.inputs.precession import USUAL_MODEL, converted, with_frequency
from mpirift.inputs.sources import injections
from mpirift.io.catalogues import read_source
from mpirift.io.result import load_result, read_summary
from mpirift.lisa.signal import arrival_time
from mpirift.lisa.standard_form import standard_form
from mpirift.numerics.arrays import Range
from mpirift.parameters.forms import PRECESSING_NAMES, SPIN_ANGLES, lacking, signs_of_precession, spin_form
from mpirift.parameters.parameter import GROUPS, ICRS_PARAMETERS, IN_PLANE_SPINS, SKY_PARAMETERS, VIEW_SPINS, Source
from mpirift.spelling import lookup
from mpirift.waveforms.interface import Model
from mpirift.waveforms.registry import guide_model

logger = logging.getLogger("mpirift")


def start_values(config: Config, observation: Observation, model: Model) -> dict[str, float]:
    """Return the parameters that [start] gives, through its keys, a catalogue, a run or an injection. Any may lack."""
    if (section := config.start) is None:
        return {}
    given = config.parameters("start", model.extra_names)
    try:
        if section.catalogue is not None:
            values = dict(read_source(section.catalogue, section.row, given, config.cosmology, model.is_precessing))
        elif section.run is not None:
            best_fit = read_summary(section.run)["best_fit"]
            best_fit = best_fit if "sky" in config.prior.fixed else as_start(best_fit, model)
            values = standard_form(best_fit, given, config.cosmology)
        else:
            values = standard_form(_injected(config, observation, model, section.injection), given, config.cosmology)
    except (InputError, ValueError) as error:
        raise config.error("start", section.origins[0], str(error)) from None
    if signs_of_precession(values):
        values = _with_view_spins(config, model, values)
    if "lisa_time" not in values and "coalescence_time" in values:
        # Without a sky the two times differ by up to 500 s, which the default window allows for.
        pole = {"ecliptic_longitude": 0.0, "ecliptic_latitude": np.pi / 2}
        values["lisa_time"] = arrival_time(observation.instrument, pole | values)
    return values


def as_start(fit: Source, model: Model) -> Source:
    """Return what a fit tells a model. An aligned one may put a precessing source anywhere on the sky."""
    if not model.is_precessing or "reference_frequency" in fit:
        return fit
    return {name: value for name, value in fit.items() if name not in (*SKY_PARAMETERS, *ICRS_PARAMETERS)}


def _with_view_spins(config: Config, model: Model, values: Source) -> dict[str, float]:
    """Return a precessing start with the program's spins and time. Angles that it lacks are taken to be zero."""
    form, guide = spin_form(values), guide_model(model) if model.is_precessing else USUAL_MODEL
    if form is SPIN_ANGLES and (missing := lacking(SPIN_ANGLES[:4], values)):
        raise config.error("start", missing[0], "is missing; give both magnitudes and both tilts")
    found = dict(values)
    if form in (IN_PLANE_SPINS, SPIN_ANGLES) and "mass_1" in values:
        guesses = dict.fromkeys(("phase", *GROUPS["spins"], *(form if form is SPIN_ANGLES else ())), 0.0)
        if "phase" not in values:
            guesses["reference_phase"] = 0.0
        whole = converted(config, "start", guide, with_frequency(config, guide, guesses | found))
        found |= {name: whole[name] for name in (*VIEW_SPINS, *(GROUPS["spins"] if form is SPIN_ANGLES else ()))}
    if not model.is_precessing:
        if any(found.get(name) for name in VIEW_SPINS):
            logger.info("[start] %s has aligned spins, so it starts without those in the orbital plane", model.name)
        found = {name: value for name, value in found.items() if name not in PRECESSING_NAMES}
    # LAL's time zero lies within a hundred total masses of ours.
    return ({"coalescence_time": values["reference_time"]} if "reference_time" in values else {}) | found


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
