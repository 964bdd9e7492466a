"""The orbits and the TDI generation that a configuration and its data file describe."""

from pathlib import Path

from mpirift.config import Config
from mpirift.data.time_series import TimeGrid
from mpirift.errors import InputError
from mpirift.io.formats.layout import Metadata
from mpirift.io.formats.orbit_files import read_orbits
from mpirift.lisa.orbits import Orbits, equal_arm_orbits, has_equal_arm_form, keplerian_orbits, without_orbital_delay
from mpirift.lisa.response import Instrument


def choose_instrument(config: Config, metadata: Metadata, grid: TimeGrid) -> Instrument:
    """Return the orbits and the TDI generation: those of the configuration, or else of the file."""
    tdi = config.data.tdi or metadata.tdi or 1.5
    if metadata.tdi not in (None, tdi):
        raise config.error("data", "tdi", f"the {metadata.format} file holds TDI {metadata.tdi:g}")
    orbits = _orbits(config, metadata)
    end = orbits.start_time + orbits.step * (len(orbits.position_tsx) - 1)
    # Beyond the table's ends the spacecraft keep their last positions, which is accurate enough for 1000 s.
    if not orbits.periodic and not (orbits.start_time - 1000 <= grid.start and grid.end <= end + 1000):
        raise config.error(
            "data",
            "orbits",
            f"the orbits run from {orbits.start_time:.10g} to {end:.10g} s, and do "
            f"not cover the data, from {grid.start:.10g} to {grid.end:.10g} s; "
            "select a range with start_time and end_time",
        )
    return Instrument(orbits, tdi)


def _orbits(config: Config, metadata: Metadata) -> Orbits:
    settings = config.data
    if isinstance(settings.orbits, Path):
        try:
            return read_orbits(settings.orbits)
        except InputError as error:
            raise config.error("data", "orbits", str(error)) from None
    if settings.orbits is None:
        if metadata.needs_orbits:
            raise config.error("data", "orbits", f"is missing; {metadata.needs_orbits}")
        if metadata.orbits is not None and settings.initial_position is None and settings.initial_rotation is None:
            return metadata.orbits
        if metadata.orbits is not None and not has_equal_arm_form(metadata.orbits):
            raise config.error("data", "orbits", "the file has its own orbits; to replace them, name the kind here")
    make = keplerian_orbits if settings.orbits == "keplerian" else equal_arm_orbits
    orbits = make(settings.initial_position or 0.0, settings.initial_rotation or 0.0)
    return without_orbital_delay(orbits) if settings.orbits == "lisa_rift" else orbits
