"""Readers and writers of files: data, orbits, PSDs, catalogues and results."""
