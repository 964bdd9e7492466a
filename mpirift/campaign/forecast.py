"""A forecast: each row of a catalogue is injected alone into the same mission, and analysed from its true values."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from mpirift.campaign.coverage import draw_gaps, draw_time_left, ringing_time
from mpirift.campaign.injection import heard_snr, injection_run
from mpirift.campaign.injection_record import OUTSIDE, TOO_QUIET
from mpirift.config import Config
from mpirift.config.sections.campaign import MAX_INJECTIONS
from mpirift.config.sections.sources import InjectionSection, StartSection
from mpirift.constants import DAY
from mpirift.data.observation import Observation
from mpirift.errors import InputError, WaveformError
from mpirift.inference.default_bounds import default_window
from mpirift.inputs.precession import with_frequency
from mpirift.inputs.sources import completed, default_frequency_remark, drawn_names, remarks_on
from mpirift.inputs.suited_band import suited_band, unsampled
from mpirift.io.catalogues import CatalogueRow, read_population
from mpirift.lisa.signal import arrival_time
from mpirift.numerics.arrays import Range
from mpirift.parameters.binary import mass_and_spin_combinations
from mpirift.parameters.forms import PRECESSING_NAMES, lacking
from mpirift.parameters.parameter import BINARY_PARAMETERS, VIEW_SPINS, Source, declared
from mpirift.parameters.spins import spin_angles
from mpirift.waveforms.interface import Model
from mpirift.waveforms.lal_form import own_form
from mpirift.waveforms.registry import guide_model

#: A row's data begin when its signal has gathered this SNR, but last at least this long.
_UNHEARD, _SHORTEST = 0.5, 2 * DAY


class Screened(NamedTuple):
    """A row's configuration, which can be run alone, or else the `reason` why it has none. And its rough SNR."""

    config: Config | None
    reason: str = ""
    snr: float = math.nan


@dataclass(frozen=True, eq=False)
class Forecast:
    """A catalogue's rows, and the `mission` that observes them: data without samples, and the times of its `gaps`."""

    config: Config
    model: Model
    rows: list[CatalogueRow]
    mission: Observation
    gaps: tuple[Range, ...]

    @classmethod
    def of(cls, config: Config, model: Model) -> Forecast:
        """Read the catalogue of [campaign]."""
        assert config.campaign is not None and config.campaign.catalogue is not None
        if (span := config.data.span) is None:
            raise config.error("data", "duration", "is missing; a forecast needs the length of the mission")
        try:
            rows = read_population(
                config.campaign.catalogue,
                model.extra_names,
                config.campaign.injections,
                config.cosmology,
                model.is_precessing,
            )
            if len(rows) > MAX_INJECTIONS:
                raise InputError(f"it has {len(rows)} rows, and at most {MAX_INJECTIONS} can be run; split it")
            for number, row in enumerate(rows):
                if row.source and (missing := lacking(model.extra_names, (*row.source, *PRECESSING_NAMES))):
                    raise InputError(f"row {number} has no {missing[0]}, which {model.name} needs")
        except InputError as error:
            raise config.error("campaign", "catalogue", str(error)) from None
        rng = np.random.default_rng([config.run.seed, *b"mission"])
        gaps = draw_gaps(config, span, config.data.step, rng)
        return cls(config, model, rows, unsampled(config, span), gaps)

    @property
    def digest(self) -> str:
        """Text that differs between missions whose orbits or noise differ. The rows are compared one by one."""
        mission = self.mission
        position_tsx = mission.instrument.orbits.positions(np.linspace(mission.start_time, mission.end_time, 5))
        return sha256(f"{np.round(position_tsx, 5).tolist()} {mission.psd.identity}".encode()).hexdigest()

    @property
    def remarks(self) -> list[str]:
        """What the user should know of how the catalogue is read."""
        listed = [row.source for row in self.rows if row.source]
        first = next((index for index, row in enumerate(self.rows) if row.source), 0)
        given, carried = self._given(first), self.rows[0].carried
        drawn = drawn_names(listed[0], given) if listed else []
        is_default = "reference_frequency" in given.keys() - self.rows[first].source.keys()
        return [
            *remarks_on(listed, self.model.extra_names),
            *([default_frequency_remark(given)] if is_default and not self.config.waveform.reference_frequency else []),
            *[f"these are drawn, since it lacks them: {', '.join(drawn)}"] * bool(drawn),
            *[f"these columns are only carried along: {', '.join(carried)}"] * bool(carried),
        ]

    def _rng(self, index: int, purpose: bytes) -> np.random.Generator:
        return np.random.default_rng([self.config.run.seed, index, *purpose])

    def _given(self, index: int) -> Source:
        """Return a row with all that it lacks, as the keys of an injection."""
        values, mission = self.rows[index].source, self.mission
        span = mission.start_time, mission.end_time
        if values and self.model.is_precessing:
            values = with_frequency(self.config, self.model, values)
        return values and completed(values, mission.instrument, self.model.extra_names, span, self._rng(index, b"row"))

    def _source(self, index: int) -> Source:
        given = self._given(index)
        return own_form(self.model, given) if given and self.model.is_precessing else given

    def source(self, index: int) -> Source:
        """Return a row's source with all its parameters, or with none if no model can make it."""
        try:
            return {name: value for name, value in self._source(index).items() if name not in VIEW_SPINS}
        except ValueError, WaveformError:
            return self._given(index)

    def screened(self, index: int) -> Screened:
        """Return the configuration of a row, unless the row is outside the model or too quiet."""
        try:
            source = self._source(index)
        except (ValueError, WaveformError) as error:
            return Screened(None, f"{OUTSIDE}: {error}")
        if objection := self.rows[index].objection or self._objection(source):
            return Screened(None, f"{OUTSIDE}: {objection}")
        try:
            return self._screened(index, source)
        except WaveformError as error:
            return Screened(None, f"{OUTSIDE}: {error}")

    def _objection(self, source: Source) -> str | None:
        binary = self.model.binary(source)
        if violation := self.model.violation(binary):
            return violation
        values = {**source, "redshift": float(self.config.cosmology.redshift(source["luminosity_distance"]))}
        combined = mass_and_spin_combinations({name: np.array(values[name]) for name in BINARY_PARAMETERS})
        if self.model.is_precessing:
            combined |= spin_angles({name: np.array(value) for name, value in source.items()})
        values |= {name: float(value) for name, value in combined.items()}
        values |= {
            f"{name}_source": values[name] / (1 + values["redshift"]) for name in ("mass_1", "mass_2", "chirp_mass")
        }
        for name, ends in self.config.parameters("prior", self.model.extra_names).items():
            parameter = self.model.limits.get(name) or declared(name)
            if name in values and not parameter.periodic and not parameter.within(ends).allows(values[name]):
                return f"{name} is {values[name]:.6g}, which [prior] {name} excludes"
        return None

    def _screened(self, index: int, source: Source) -> Screened:
        config, campaign, binary = self.config, self.config.campaign, self.model.binary(source)
        assert campaign is not None
        rng, merger = self._rng(index, b"data"), arrival_time(self.mission.instrument, source)
        time_left, first, last = draw_time_left(config, rng), self.mission.start_time, self.mission.end_time
        if time_left is not None:
            last = min(last, merger - time_left)
        if min(last, merger) <= first:
            return Screened(None, f"{TOO_QUIET}: the data would end, or it merges, before the mission begins", 0.0)
        data = suited_band(config, (first, last), [(self.model, source)], keep_usual=False)
        observation = replace(self.mission, f_min=data.f_min, f_max=data.highest_frequency)
        snr_in = partial(heard_snr, observation, guide_model(self.model), source)
        if (snr := snr_in(_between_gaps(first, last, self.gaps))) < campaign.least_snr:
            return Screened(None, f"{TOO_QUIET}: its SNR of about {snr:.1f} is below [campaign] min_snr", snr)

        window = config.prior.time_window or default_window(binary, merger, observation.between(first, last))
        last = min(last, merger + window + ringing_time(binary.time_scale, data.f_min))
        durations = (max(_SHORTEST, 2 * abs(merger - last)) * 1.25 ** np.arange(64)).tolist()

        def is_enough(duration: float) -> bool:
            return last - duration <= first or snr_in([(first, last - duration)]) <= _UNHEARD

        duration = durations[bisect_left(durations, True, key=is_enough)]
        # Rounding keeps the samples the same on every CPU.
        first, last = max(first, float(round(last - duration))), float(round(last))
        gaps = tuple(gap for gap in self.gaps if gap[1] > first and gap[0] < last)
        single = replace(
            config,
            run=replace(injection_run(config, index), seed=int(rng.integers(2**31))),
            data=replace(data, start_time=first, end_time=last, duration=None, gaps=gaps),
            injections={"injection": InjectionSection(dict(self._given(index)))},
            start=StartSection(injection="yes"),
            campaign=None,
        )
        return Screened(replace(single, path=single.run.output / "config.ini"), snr=snr)


def _between_gaps(first: float, last: float, gaps: tuple[Range, ...]) -> list[Range]:
    """Return the parts of a span of time that some gaps, in order of their starts, leave."""
    parts = []
    for start, end in (*gaps, (last, last)):
        if first < min(start, last):
            parts.append((first, min(start, last)))
        first = max(first, end)
    return parts
