"""What the commands do, from a configuration to the files in a run's folder."""
