"""Bayesian inference of massive black hole binaries in LISA data by the RIFT algorithm."""

__version__ = "0.1.0"
