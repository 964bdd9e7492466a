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
from mpirift.io.catalogues import REDSHIFTED_MASSES, listed_sources, read_sources, with_principal_angles
from mpirift.lisa.response import Instrument
from mpirift.lisa.signal import arrival_time, barycentre_time
from mpirift.lisa.standard_form import standard_form
from mpirift.numerics.arrays import Range
from mpirift.parameters.forms import DRAWABLE, lacking
from mpirift.parameters.parameter import SOURCE_PARAMETERS, Source, own_names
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


def remarks_on(listed: Collection[Source], extra_names: tuple[str, ...]) -> Iterator[str]:
    """Yield a warning for each way in which a catalogue's sources may not be what their columns suggest.

    One names each non-zero column that is a parameter of a built-in model, but not of the one in use.
    """
    declared = {key for model in MODELS.values() for key in model.extra_names}
    largest: dict[str, float] = {}
    for row in listed:
        for key, value in row.items():
            if value and lookup(key, declared) and key not in extra_names:
                largest[key] = max(largest.get(key, 0.0), value, key=abs)
    for key, value in largest.items():
        users = " or ".join(model.name for model in MODELS.values() if lookup(key, model.extra_names))
        amount = f"{'up to ' * (len(listed) > 1)}{value:g}"
        yield f"{key} ({amount}) is not used, since the model has no such parameter; {users} has it"


def completed(
    values: Source, instrument: Instrument, extra_names: Iterable[str], span: Range, rng: np.random.Generator
) -> Source:
    """Return the eleven parameters and those of `extra_names` that the `values`, in the standard form, have.

    An orientation and a position that they lack are isotropic, and a time of arrival is uniform within `span`.
    """
    # All are drawn, so that giving one does not change the others.
    source = {name: float(draw(rng.uniform())) for name, draw in _FROM_UNIFORM.items()}
    source |= {"lisa_time": rng.uniform(*span), **values}
    if "coalescence_time" not in source:
        source["coalescence_time"] = barycentre_time(instrument, source)
    return with_principal_angles({key: source[key] for key in (*SOURCE_PARAMETERS, *extra_names) if key in source})


def _section_sources(
    config: Config, name: str, instrument: Instrument, extra_names: tuple[str, ...], announce: bool
) -> Iterator[tuple[str, Source]]:
    """Yield the names and sources of the section called `name`, with as many of the extra parameters as are given."""
    section, given = dict(config.sections())[name], config.parameters(name, extra_names)
    label, remarks = name.removeprefix("injection."), []
    listed: dict[str, Source] = {label: standard_form(given, None, config.cosmology)}
    if section.catalogue is not None:
        try:
            listed = read_sources(
                section.catalogue, section.row, name == "truth", extra_names, given, section.optional, config.cosmology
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
        source = completed(
            values, instrument, extra_names, span or (0, 0), np.random.default_rng([config.data_seed, *label.encode()])
        )
        if number == 0 and (drawn := lacking(DRAWABLE, values)):
            remarks.append(
                f"lacks these, so they are drawn: {', '.join(f'{key} = {source[key]:.10g}' for key in drawn)}"
            )
        yield label, source
    for remark in remarks if announce else ():
        logger.warning("[%s] %s", name, remark)


def truths(config: Config, template: Model, instrument: Instrument) -> dict[str, Source]:
    """Return the sources of [truth], or else those that the data file lists."""
    if config.truth is not None:
        # The true signal may be another model's, so parameters that the template lacks get only a warning.
        unused = [key for key in own_names(config.truth.parameters) if key not in map(str.lower, template.extra_names)]
        for key in unused:
            hint = suggestion(key, [*key_names(config.truth), *template.extra_names])
            logger.warning("[truth] %s is not used: %s has no such parameter%s", key, template.name, hint)
        return dict(_section_sources(config, "truth", instrument, (*template.extra_names, *unused), True))
    if config.data.file is None or "mbhb" in config.data.subtract:
        return {}
    return listed_sources(config.data.file)


def injections(
    config: Config, template: Model, instrument: Instrument, announce: bool = False
) -> Iterator[InjectedSource]:
    """Yield each injection, checked against its model's range. With `announce`, log what is drawn or left out."""
    for name, section in config.injections.items():
        model = _injection_model(config, name, section, template)
        for label, source in _section_sources(config, name, instrument, model.extra_names, announce):
            if missing := [key for key in model.extra_names if key not in source]:
                raise config.error(name, missing[0], f"is missing; {model.name} needs it")
            if violation := model.violation(model.binary(source)):
                raise config.error(name, "", f"{model.name} cannot make this source: {violation}")
            yield InjectedSource(name, label, model, source)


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
