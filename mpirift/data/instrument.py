"""The instrument that a configuration and its data file describe together."""

from pathlib import Path

from mpirift.config import Config
from mpirift.data.formats.layout import Facts
from mpirift.data.formats.orbit_files import read_orbits
from mpirift.data.series import Grid
from mpirift.errors import InputError
from mpirift.lisa.ephemeris import has_equal_arm_form, keplerian_orbits, without_orbital_delay
from mpirift.lisa.orbits import Orbits, equal_arm_orbits
from mpirift.lisa.response import Instrument


def choose_instrument(config: Config, facts: Facts, grid: Grid) -> Instrument:
    """Return the orbits and the TDI generation: those of the configuration, or else of the file."""
    tdi = config.data.tdi or facts.tdi or 1.5
    if facts.tdi not in (None, tdi):
        raise config.error("data", "tdi", f"the {facts.format} file holds TDI {facts.tdi:g}")
    orbits = _orbits(config, facts)
    end = orbits.start_time + orbits.step * (len(orbits.position_tsx) - 1)
    # Beyond its ends a table is held still, which a few samples at the edge of the data can bear.
    if not orbits.periodic and not (orbits.start_time - 1000 <= grid.start and grid.end <= end + 1000):
        raise config.error(
            "data",
            "orbits",
            f"the orbits run from {orbits.start_time:.10g} to {end:.10g} s, and do "
            f"not cover the data, from {grid.start:.10g} to {grid.end:.10g} s; "
            "select a stretch with start_time and end_time",
        )
    return Instrument(orbits, tdi)


def _orbits(config: Config, facts: Facts) -> Orbits:
    settings = config.data
    if isinstance(settings.orbits, Path):
        try:
            return read_orbits(settings.orbits)
        except InputError as error:
            raise config.error("data", "orbits", str(error)) from None
    if settings.orbits is None:
        if facts.needs_orbits:
            raise config.error("data", "orbits", f"is missing; {facts.needs_orbits}")
        if facts.orbits is not None and settings.initial_position is None and settings.initial_rotation is None:
            return facts.orbits
        if facts.orbits is not None and not has_equal_arm_form(facts.orbits):
            raise config.error("data", "orbits", "the file has its own orbits; to replace them, name the kind here")
    make = keplerian_orbits if settings.orbits == "keplerian" else equal_arm_orbits
    orbits = make(settings.initial_position or 0.0, settings.initial_rotation or 0.0)
    return without_orbital_delay(orbits) if settings.orbits == "lisa_rift" else orbits
