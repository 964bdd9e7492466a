"""What a configuration asks the search to look for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mpirift.config import Config
from mpirift.config.sections.search import SearchSection
from mpirift.config.sections.sources import StartSection
from mpirift.data.observation import Observation
from mpirift.inputs.problem import given_prior, held_names, with_ranges
from mpirift.inputs.start_values import as_start, start_values
from mpirift.numerics.arrays import Range
from mpirift.parameters.binary import chirp_mass
from mpirift.parameters.parameter import BINARY_PARAMETERS, PARAMETERS, SKY_PARAMETERS, Source
from mpirift.search.bank import BankRanges
from mpirift.waveforms.interface import Model
from mpirift.waveforms.registry import aligned_guide

#: The default range of total mass, in parts that each get a bank. Checkpoints name templates by their place in the
#: joined banks, so the range can grow only by another part at the end.
_TOTAL_MASSES = ((1e5, 1e8), (1e8, 1e9))
_ANY_MASS = (1e2, 1e11)
#: A start with only a time is searched this far (s) to each side, and one with only masses by this factor.
_NEAR_TIME, _NEAR_MASS = 6 * 3600.0, 2.0
#: The share of SNR^2 that an imperfect model may leave in the chi-squared test, and that the aligned guide of a
#: precessing one may. A spin of 0.9 that is tilted by 126 degrees, at a mass ratio of 0.1, leaves 0.28.
_MISMATCH, _PRECESSING_MISMATCH = 0.1, 0.5


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """The ranges that are searched, and the settings with which a trigger is fitted."""

    settings: SearchSection
    times: Range
    #: The same, but open where the data end: a merger just beyond them is found by its inspiral.
    wanted_times: Range
    #: One for each part of the range of total mass, lightest first.
    bank_ranges: list[BankRanges]
    #: What [start] gives and the search does not find: the parameters that are held fixed, and the model's extra ones.
    given: dict[str, float]
    #: A cheap model with aligned spins, and the configuration with a prior that suits both it and the run's model.
    guide: Model
    guide_config: Config
    #: The share of SNR^2 by which the guide's fit to a merger may fail the chi-squared test.
    mismatch: float

    @classmethod
    def of(cls, config: Config, observation: Observation, model: Model) -> SearchSpace:
        """Settle the defaults, and refuse what cannot be searched."""
        settings, values = config.search or SearchSection(), start_values(config, observation, model)
        if not {"A", "E"} & set(observation.channels):
            raise config.error("data", "channels", "a search needs A or E")
        held, guide, given = (
            held_names(config, values),
            aligned_guide(model),
            config.parameters("prior", model.extra_names),
        )
        bounds = given_prior(config, model).bounds
        ranges: dict[str, Any] = {
            name: tuple(np.clip(bounds[name], *parameter.limits).tolist())
            for name, parameter in guide.parameters.items()
            if name in PARAMETERS and name != "chirp_mass"
        }
        chirp_masses = given.get("chirp_mass")
        if chirp_masses is None and "mass_1" in values:
            near = chirp_mass(values["mass_1"], values["mass_2"])
            chirp_masses = near / _NEAR_MASS, near * _NEAR_MASS
        total_masses = [settings.total_mass or _ANY_MASS] if settings.total_mass or chirp_masses else _TOTAL_MASSES
        bank_ranges = [BankRanges(chirp_masses or _ANY_MASS, part, **ranges) for part in total_masses]
        known = {name: ends for name, ends in given.items() if name in PARAMETERS or name in guide.parameters}
        first, last = _times(config, settings, observation, values.get("lisa_time"))
        return cls(
            settings,
            (first, last),
            (first, last if last < observation.end_time else np.inf),
            bank_ranges,
            {name: values[name] for name in (*held, *model.extra_names) if name in values},
            guide,
            with_ranges(config, known | ranges, config.prior.time_window),
            _PRECESSING_MISMATCH if model.is_precessing else _MISMATCH,
        )

    def start_values(self, source: Source, model: Model) -> dict[str, float]:
        """Return the start for a source that was found, whose fit may lack the model's extra parameters."""
        held = {name: value for name, value in self.given.items() if name not in model.extra_names}
        return {**self.given, **as_start(source, model), **held}

    def start_section(self, source: Source, model: Model) -> StartSection:
        """Return the same as a section."""
        values = self.start_values(source, model)
        names = [name for name in (*BINARY_PARAMETERS, *SKY_PARAMETERS, *model.extra_names) if name in values]
        return StartSection({name: values[name] for name in names} | {"lisa_time": round(values["lisa_time"], 3)})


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
