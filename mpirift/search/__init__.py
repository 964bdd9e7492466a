"""Find mergers with no start, tell them from glitches and echoes, and fit them all."""
