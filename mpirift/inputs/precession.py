"""Precessing sources among the settings: the frequency at which their spins hold, and their conversion."""

from mpirift.config import Config
from mpirift.data.observation import Observation
from mpirift.errors import WaveformError
from mpirift.lisa.signal import arrival_time
from mpirift.parameters.binary import Binary
from mpirift.parameters.forms import signs_of_precession
from mpirift.parameters.parameter import GROUPS, Source
from mpirift.parameters.spins import frequency_objection, suited_frequency
from mpirift.waveforms.interface import Model
from mpirift.waveforms.lal_form import own_form
from mpirift.waveforms.registry import MODELS

#: The model that messages suggest, and that gives LAL's parameters their meaning where the template cannot.
USUAL_MODEL = MODELS["IMRPhenomXPHM"]


def aligned_only(model: Model) -> str:
    """Return why a setting does not go with an aligned model."""
    return f"is for a precessing model such as {USUAL_MODEL.name}, and {model.name} has aligned spins"


def refuse_precession(config: Config, section: str, model: Model) -> None:
    """Refuse a section's keys that only a precessing source has, unless the model precesses."""
    if not model.is_precessing and (names := signs_of_precession(config.parameters(section, model.extra_names))):
        raise config.error(section, names[0], aligned_only(model))


def _masses(values: Source) -> Binary:
    return Binary(max(masses := [values[name] for name in GROUPS["masses"]]), min(masses), 0.0, 0.0)


def set_frequency(config: Config, model: Model) -> float | None:
    """Return the reference frequency that [waveform] gives, or that the model holds fixed."""
    parameter = model.limits["reference_frequency"]
    return config.waveform.reference_frequency or (parameter.limits[0] if parameter.is_fixed else None)


def with_frequency(config: Config, model: Model, values: Source) -> dict[str, float]:
    """Return a source with a `reference_frequency`. The default depends only on its masses, and not on the data."""
    return {"reference_frequency": set_frequency(config, model) or suited_frequency(_masses(values)), **values}


def converted(config: Config, section: str, model: Model, values: Source) -> dict[str, float]:
    """Return the `own_form` of a section's source."""
    if objection := frequency_objection(_masses(values), frequency := values["reference_frequency"]):
        place = "waveform" if frequency == config.waveform.reference_frequency else section
        raise config.error(place, "reference_frequency", objection)
    try:
        return own_form(model, values)
    except (ValueError, WaveformError) as error:
        raise config.error(section, "", f"{model.name} cannot make this source: {error}") from None


def run_frequency(config: Config, model: Model, observation: Observation, start: Source) -> float:
    """Return the reference frequency of a run.

    It is that of [waveform], of the start, or of the known source that merges nearest to the start. Without any of
    these it is one that the start's signal passes while it is observed.
    """
    binary, time = _masses(start), start["lisa_time"]
    given = set_frequency(config, model)
    if frequency := given or start.get("reference_frequency"):
        if objection := frequency_objection(binary, frequency):
            raise config.error("waveform" if given else "start", "reference_frequency", objection)
        return frequency
    known = observation.truths.values()
    nearest = min(known, key=lambda source: abs(arrival_time(observation.instrument, source) - time), default={})
    if (frequency := nearest.get("reference_frequency")) and not frequency_objection(binary, frequency):
        return frequency
    return suited_frequency(binary, time - observation.end_time)
