"""The settings of a run: one INI file, read once into frozen sections."""

from mpirift.config.config import Config, read_config

__all__ = ["Config", "read_config"]
