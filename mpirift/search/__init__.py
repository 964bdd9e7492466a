"""Find mergers with no start, tell them from glitches and subtraction artefacts, and fit them all."""
