"""Errors that end a run with one message in place of a traceback."""


class InputError(Exception):
    """The user's settings or files cannot be used. The message names the file, the key and the cause."""


class NoSignalError(InputError):
    """The data hold no signal where one was sought."""


class WaveformError(Exception):
    """A waveform model failed at one point."""
