"""The sections of the configuration file, and their keys. The manual lists the same."""
