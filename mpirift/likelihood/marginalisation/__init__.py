"""The integral over distance, polarisation, inclination, phase and time: RIFT's ILE step."""
