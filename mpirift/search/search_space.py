"""What a configuration asks the search to look for."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mpirift.config import Config
from mpirift.config.search import SearchSection
from mpirift.config.start import StartSection
from mpirift.data.observation import Observation
from mpirift.inputs.problem import start_values
from mpirift.numerics.arrays import Range
from mpirift.parameters.binary import BINARY_PARAMETERS, HELD, SKY_PARAMETERS, Source, chirp_mass
from mpirift.search.bank import BankRanges
from mpirift.waveforms.interface import Model
from mpirift.waveforms.registry import guide_model

_TOTAL_MASS, _ANY_MASS = (1e5, 1e8), (1e2, 1e11)
#: A start with only a time is searched this far (s) to each side, and one with only masses by this factor.
_NEAR_TIME, _NEAR_MASS = 6 * 3600.0, 2.0
_BOUNDED = ("mass_ratio", "spin_1z", "spin_2z")


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """The ranges that are searched, and the settings with which a trigger is fitted."""

    settings: SearchSection
    times: Range
    #: The same, but open where the data end: a merger just beyond them is found by its inspiral.
    wanted_times: Range
    space: BankRanges
    #: What [start] gives and the search does not find: the parameters that are held fixed, and the model's extra ones.
    given: dict[str, float]
    #: A cheap model, and the configuration with a prior that suits both it and the run's model.
    guide: Model
    guide_config: Config

    @classmethod
    def of(cls, config: Config, observation: Observation, model: Model) -> "SearchSpace":
        """Settle the defaults, and refuse what cannot be searched."""
        settings, values = config.search or SearchSection(), start_values(config, observation, model)
        if not {"A", "E"} & set(observation.channels):
            raise config.error("data", "channels", "a search needs A or E")
        held = [name for group in config.prior.fixed for name in HELD[group]]
        if missing := [name for name in held if name not in values]:
            raise config.error(
                "prior", "fixed", f"holds parameters at the start's values, but [start] lacks {' and '.join(missing)}"
            )
        guide = guide_model(model)
        ranges: dict[str, Any] = {
            name: tuple(
                np.clip(
                    getattr(config.prior, name) or getattr(model.validity, name), *getattr(guide.validity, name)
                ).tolist()
            )
            for name in _BOUNDED
        }
        chirp_masses = config.prior.chirp_mass
        if chirp_masses is None and "mass_1" in values:
            near = chirp_mass(values["mass_1"], values["mass_2"])
            chirp_masses = near / _NEAR_MASS, near * _NEAR_MASS
        space = BankRanges(
            chirp_masses or _ANY_MASS, settings.total_mass or (_ANY_MASS if chirp_masses else _TOTAL_MASS), **ranges
        )
        prior = replace(config.prior, **ranges, extra={} if model.costly else config.prior.extra)
        first, last = _times(config, settings, observation, values.get("lisa_time"))
        return cls(
            settings,
            (first, last),
            (first, last if last < observation.end_time else np.inf),
            space,
            {name: values[name] for name in (*held, *model.validity.extra) if name in values},
            guide,
            replace(config, prior=prior),
        )

    def start_values(self, source: Source, model: Model) -> dict[str, float]:
        """Return the start for a source that was found, whose fit may lack the model's extra parameters."""
        held = {name: value for name, value in self.given.items() if name not in model.validity.extra}
        return {**self.given, **source, **held}

    def start_section(self, source: Source, model: Model) -> StartSection:
        """Return the same as a section."""
        values: dict[str, Any] = self.start_values(source, model)
        return StartSection(
            **{name: values[name] for name in (*BINARY_PARAMETERS, *SKY_PARAMETERS)},
            lisa_time=round(values["lisa_time"], 3),
            extra={name: values[name] for name in model.validity.extra if name in values},
        )


def _times(config: Config, settings: SearchSection, observation: Observation, near: float | None) -> Range:
    reach = max(_NEAR_TIME, (config.prior.time_window or 0.0) / 2)
    first, last = (-np.inf, np.inf) if near is None else (near - reach, near + reach)
    first = max(first if settings.start_time is None else settings.start_time, observation.start_time)
    last = min(last if settings.end_time is None else settings.end_time, observation.end_time)
    if first >= last:
        place = (
            ("start", "lisa_time")
            if (settings.start_time, settings.end_time) == (None, None)
            else ("search", "start_time and end_time")
        )
        raise config.error(
            *place,
            f"the times to search lie outside the data, which run from {observation.start_time:.10g} "
            f"to {observation.end_time:.10g} s",
        )
    return first, last
