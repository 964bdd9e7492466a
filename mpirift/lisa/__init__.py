"""The instrument: orbits, frames, response and noise."""
