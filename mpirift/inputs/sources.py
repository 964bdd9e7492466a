"""The sources that a configuration names, and their signals in the data."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mpirift.config import Config
from mpirift.config.keys import key_names
from mpirift.config.sections.sources import InjectionSection
from mpirift.data.simulate import add_signal
from mpirift.data.time_series import TimeSeries
from mpirift.errors import InputError, WaveformError
from mpirift.inputs.limits import MAX_SOURCES
from mpirift.inputs.precession import USUAL_MODEL, converted, refuse_precession, with_frequency
from mpirift.io.catalogues import REDSHIFTED_MASSES, listed_sources, read_sources, with_principal_angles
from mpirift.lisa.response import Instrument
from mpirift.lisa.signal import arrival_time, barycentre_time
from mpirift.lisa.standard_form import standard_form
from mpirift.numerics.arrays import Range
from mpirift.parameters.forms import (
    DRAWABLE,
    PRECESSING_FORMS,
    PRECESSING_NAMES,
    SPIN_ANGLES,
    lacking,
    signs_of_precession,
    spin_form,
)
from mpirift.parameters.parameter import SOURCE_PARAMETERS, VIEW_SPINS, Source, own_names
from mpirift.parameters.spins import spin_components
from mpirift.spelling import lookup, suggestion
from mpirift.waveforms.interface import Model
from mpirift.waveforms.registry import MODELS, load_model

logger = logging.getLogger("mpirift")

#: Each angle of an isotropic source, as a function of a uniform number between 0 and 1.
_FROM_UNIFORM: dict[str, Callable[[float], float]] = {
    "iota": lambda share: np.arccos(2 * share - 1),
    "phase": lambda share: 2 * np.pi * share,
    "psi": lambda share: np.pi * share,
    "ecliptic_longitude": lambda share: 2 * np.pi * share,
    "ecliptic_latitude": lambda share: np.arcsin(2 * share - 1),
}


class InjectedSource(NamedTuple):
    """A signal to add to the data, the section that asks for it, and its name among the known sources."""

    section: str
    name: str
    model: Model
    source: Source
    #: The parameters that it was given by. A precessing source's others come from the model, with its round-off.
    given: Source


def remarks_on(listed: Collection[Source], extra_names: tuple[str, ...]) -> Iterator[str]:
    """Yield a warning for each way in which a catalogue's sources may not be what their columns suggest.

    One names each non-zero column that is a parameter of a built-in model, but not of the one in use.
    """
    declared = {key for model in MODELS.values() for key in model.extra_names} - set(PRECESSING_NAMES)
    largest: dict[str, float] = {}
    for row in listed:
        for key, value in row.items():
            if value and lookup(key, declared) and key not in extra_names:
                largest[key] = max(largest.get(key, 0.0), value, key=abs)
    for key, value in largest.items():
        users = " or ".join(model.name for model in MODELS.values() if lookup(key, model.extra_names))
        amount = f"{'up to ' * (len(listed) > 1)}{value:g}"
        yield f"{key} ({amount}) is not used, since the model has no such parameter; {users} has it"


def default_frequency_remark(first: Source) -> str:
    """Return what is said of sources without a reference frequency, given the `first` of them with its default."""
    return (
        "has no reference_frequency, so the spins hold at one that suits each source's mass, "
        f"here {first['reference_frequency']:g} Hz"
    )


def completed(
    values: Source, instrument: Instrument, extra_names: Iterable[str], span: Range, rng: np.random.Generator
) -> Source:
    """Return the eleven parameters and those of `extra_names` that the `values`, in the standard form, have.

    An orientation and a position that they lack are isotropic, and a time of arrival is uniform within `span`.
    Values with a `reference_frequency` are a precessing source's, and keep their form.
    """
    # All are drawn, so that giving one does not change the others.
    source = {name: float(draw(rng.uniform())) for name, draw in _FROM_UNIFORM.items()}
    source |= {"lisa_time": rng.uniform(*span), **values}
    names = (*SOURCE_PARAMETERS, *(name for name in extra_names if name not in PRECESSING_NAMES))
    if "reference_frequency" in values:
        source, names = _with_drawn_angles(source, values, rng), (*names, *PRECESSING_NAMES)
    if source.keys().isdisjoint({"coalescence_time", "reference_time"}):
        source["coalescence_time"] = barycentre_time(instrument, source)
    return with_principal_angles({key: source[key] for key in names if key in source})


def _with_drawn_angles(source: Source, given: Source, rng: np.random.Generator) -> dict[str, float]:
    """Return a precessing source with the azimuths that its spins lack, and with each quantity in only one form."""
    phi_12, phi_jl, azimuth = rng.uniform(0, 2 * np.pi, 3).tolist()
    source = {"reference_phase": source["phase"], **source} if "phase" not in given else dict(source)
    if spin_form(given) is SPIN_ANGLES:
        source = {"phi_12": phi_12, "phi_jl": phi_jl, "theta_jn": source["iota"], **source}
        if "theta_jn" not in given and ("iota" in given or "phase" in given):  # These go with LAL's form.
            components = spin_components(source, azimuth)
            source = {name: value for name, value in source.items() if name not in SPIN_ANGLES} | components
    return {name: value for name, value in source.items() if PRECESSING_FORMS.get(name) not in source}


def drawn_names(values: Source, source: Source) -> list[str]:
    """Return the parameters that were drawn to complete the `values` as `source`."""
    names = [name if name in source else PRECESSING_FORMS[name] for name in lacking(DRAWABLE, values)]
    if spin_form(values) is not SPIN_ANGLES:
        return names
    azimuths = lacking(("phi_12", "phi_jl"), values) if "theta_jn" in source else ["the spins' azimuths"]
    return names + azimuths


def _section_sources(
    config: Config, name: str, instrument: Instrument, model: Model, extra_names: tuple[str, ...], announce: bool
) -> Iterator[tuple[str, Source]]:
    """Yield the names and sources of the section called `name`, with as many of the extra parameters as are given.

    A precessing source is left in the form that it is given in, and has a `reference_frequency`.
    """
    section, given = dict(config.sections())[name], config.parameters(name, extra_names)
    label, remarks = name.removeprefix("injection."), []
    listed: dict[str, Source] = {label: standard_form(given, None, config.cosmology)}
    if section.catalogue is not None:
        try:
            listed = read_sources(
                section.catalogue,
                section.row,
                name == "truth",
                extra_names,
                given,
                section.optional,
                config.cosmology,
                model.is_precessing,
            )
        except InputError as error:
            raise config.error(name, "catalogue", str(error)) from None
        if name != "truth" and len(listed) > MAX_SOURCES:
            raise config.error(name, "row", f"selects {len(listed)} sources; at most {MAX_SOURCES} can be injected")
        remarks = [f"catalogue: {remark}" for remark in remarks_on(listed.values(), extra_names)]
        listed = {label if len(listed) == 1 else f"{label}.{row}": source for row, source in listed.items()}
    elif "redshift" in given and "mass_1" in given:
        remarks = [REDSHIFTED_MASSES]
    for number, (label, values) in enumerate(listed.items()):
        if values["mass_1"] < values["mass_2"]:
            raise config.error(name, "mass_1", "must be the heavier body")
        if (span := config.data.span) is None and lacking(["coalescence_time"], values):
            raise config.error(name, "lisa_time", "is missing; to have it drawn, give [data] start_time and duration")
        if signs_of_precession(values) or (model.is_precessing and name != "truth"):
            is_default = "reference_frequency" not in values and config.waveform.reference_frequency is None
            values = with_frequency(config, model if model.is_precessing else USUAL_MODEL, values)
            if number == 0 and is_default:
                remarks.append(default_frequency_remark(values))
        source = completed(
            values, instrument, extra_names, span or (0, 0), np.random.default_rng([config.data_seed, *label.encode()])
        )
        if number == 0 and (drawn := drawn_names(values, source)):
            texts = (f"{key} = {source[key]:.10g}" if key in source else key for key in drawn)
            remarks.append(f"lacks these, so they are drawn: {', '.join(texts)}")
        yield label, source
    for remark in remarks if announce else ():
        logger.warning("[%s] %s", name, remark)


def truths(config: Config, template: Model, instrument: Instrument) -> dict[str, Source]:
    """Return the sources of [truth], or else those that the data file lists."""
    if config.truth is not None:
        # The true signal may be another model's, so parameters that the template lacks get only a warning.
        known = (*map(str.lower, template.extra_names), *PRECESSING_NAMES)
        unused = [key for key in own_names(config.truth.parameters) if key not in known]
        for key in unused:
            hint = suggestion(key, [*key_names(config.truth), *template.extra_names])
            logger.warning("[truth] %s is not used: %s has no such parameter%s", key, template.name, hint)
        listed = _section_sources(config, "truth", instrument, template, (*template.extra_names, *unused), True)
        return {label: _known_source(config, template, source) for label, source in listed}
    if config.data.file is None or "mbhb" in config.data.subtract:
        return {}
    return listed_sources(config.data.file)


def _known_source(config: Config, template: Model, source: Source) -> Source:
    """Return a source of [truth] in the program's form. It may precess even if the template does not."""
    if "reference_frequency" not in source:
        return source
    is_able = template.is_precessing and not lacking(set(template.extra_names) - set(PRECESSING_NAMES), source)
    return converted(config, "truth", template if is_able else USUAL_MODEL, source)


def injections(
    config: Config, template: Model, instrument: Instrument, announce: bool = False
) -> Iterator[InjectedSource]:
    """Yield each injection, checked against its model's range. With `announce`, log what is drawn or left out."""
    for name, section in config.injections.items():
        model = _injection_model(config, name, section, template)
        refuse_precession(config, name, model)
        for label, given in _section_sources(config, name, instrument, model, model.extra_names, announce):
            if missing := [key for key in model.extra_names if key not in (*given, *VIEW_SPINS)]:
                raise config.error(name, missing[0], f"is missing; {model.name} needs it")
            source = converted(config, name, model, given) if model.is_precessing else given
            if violation := model.violation(model.binary(source)):
                raise config.error(name, "", f"{model.name} cannot make this source: {violation}")
            yield InjectedSource(name, label, model, source, given)


def add_injection(
    config: Config, section: str, series: TimeSeries, instrument: Instrument, model: Model, source: Source
) -> None:
    """Add one injection to the samples, in place."""
    merger, grid = arrival_time(instrument, source), series.grid
    if merger < grid.start:
        logger.warning("[%s] merges at %.10g s, before the data begin at %.10g s", section, merger, grid.start)
    try:
        add_signal(series, instrument, model, source, config.data.f_min)
    except WaveformError as error:
        raise config.error(section, "", str(error)) from None


def _injection_model(config: Config, name: str, section: InjectionSection, template: Model) -> Model:
    if section.model is None and section.modes is None:
        return template
    try:
        return load_model(section.model or config.waveform.model, section.modes, config.path.parent)
    except InputError as error:
        raise config.error(name, "model" if section.modes is None else "model or modes", str(error)) from None
