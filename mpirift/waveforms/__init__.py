"""Waveform models, in one convention of time and phase."""
