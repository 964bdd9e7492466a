"""The settings of a run: one INI file, read once into frozen sections."""

from mpirift.config.config import Config, parse_config, read_config

__all__ = ["Config", "parse_config", "read_config"]
