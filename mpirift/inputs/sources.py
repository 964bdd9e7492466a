"""The sources that a configuration names, and their signals in the data."""

import logging
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from mpirift.config import Config
from mpirift.config.keys import key_names
from mpirift.config.sections.sources import InjectionSection, TruthSection
from mpirift.data.simulate import add_signal
from mpirift.data.time_series import TimeSeries
from mpirift.errors import InputError, WaveformError
from mpirift.inputs.limits import MAX_SOURCES
from mpirift.io.catalogues import listed_sources, read_sources, with_principal_angles
from mpirift.lisa.response import Instrument
from mpirift.lisa.signal import arrival_time, barycentre_time
from mpirift.parameters.parameter import SOURCE_PARAMETERS, Source, own_names
from mpirift.spelling import lookup, suggestion
from mpirift.waveforms.interface import Model
from mpirift.waveforms.registry import MODELS, load_model

logger = logging.getLogger("mpirift")


class InjectedSource(NamedTuple):
    """A signal to add to the data, the section that asks for it, and its name among the known sources."""

    section: str
    name: str
    model: Model
    source: Source


def _warn_of_unused_columns(name: str, listed: Mapping[str, Source], extra_names: tuple[str, ...]) -> None:
    """Name the catalogue's non-zero columns that are parameters of a built-in model, but not of the section's."""
    declared = {key for model in MODELS.values() for key in model.extra_names}
    largest: dict[str, float] = {}
    for row in listed.values():
        for key, value in row.items():
            if value and lookup(key, declared) and key not in extra_names:
                largest[key] = max(largest.get(key, 0.0), value, key=abs)
    for key, value in largest.items():
        users = [model.name for model in MODELS.values() if lookup(key, model.extra_names)]
        logger.warning(
            "[%s] catalogue: %s (%s%g) is not used, since the model has no such parameter; %s has it",
            name,
            key,
            "up to " if len(listed) > 1 else "",
            value,
            " or ".join(users),
        )


def _section_sources(
    config: Config, name: str, section: TruthSection, instrument: Instrument, extra_names: tuple[str, ...]
) -> dict[str, Source]:
    """Return the sources of the section called `name`, with as many of the extra parameters as are given."""
    label = name.removeprefix("injection.")
    listed: dict[str, Source] = {label: {}}
    if section.catalogue is not None:
        try:
            listed = read_sources(section.catalogue, section.row, approximate=name == "truth", extra=extra_names)
        except InputError as error:
            raise config.error(name, "catalogue", str(error)) from None
        if name != "truth" and len(listed) > MAX_SOURCES:
            raise config.error(name, "row", f"selects {len(listed)} sources; at most {MAX_SOURCES} can be injected")
        _warn_of_unused_columns(name, listed, extra_names)
        listed = {label if len(listed) == 1 else f"{label}.{row}": source for row, source in listed.items()}
    given = config.parameters(name, extra_names)
    sources: dict[str, Source] = {}
    for label, row in listed.items():
        source = {**row, **given}
        if "lisa_time" in given:
            source["coalescence_time"] = barycentre_time(instrument, source)
        if source["mass_1"] < source["mass_2"]:
            raise config.error(name, "mass_1", "must be the heavier body")
        sources[label] = with_principal_angles(
            {key: source[key] for key in (*SOURCE_PARAMETERS, *extra_names) if key in source}
        )
    return sources


def truths(config: Config, template: Model, instrument: Instrument) -> dict[str, Source]:
    """Return the sources of [truth], or else those that the data file lists."""
    if config.truth is not None:
        # The true signal may be another model's, so parameters that the template lacks get only a warning.
        unused = [key for key in own_names(config.truth.parameters) if key not in map(str.lower, template.extra_names)]
        for key in unused:
            hint = suggestion(key, [*key_names(config.truth), *template.extra_names])
            logger.warning("[truth] %s is not used: %s has no such parameter%s", key, template.name, hint)
        return _section_sources(config, "truth", config.truth, instrument, (*template.extra_names, *unused))
    if config.data.file is None or "mbhb" in config.data.subtract:
        return {}
    return listed_sources(config.data.file)


def injections(config: Config, template: Model, instrument: Instrument) -> Iterator[InjectedSource]:
    """Yield each injection, checked against its model's range."""
    for name, section in config.injections.items():
        model = _injection_model(config, name, section, template)
        for label, source in _section_sources(config, name, section, instrument, model.extra_names).items():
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
