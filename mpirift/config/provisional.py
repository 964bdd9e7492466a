"""A default that the program may still replace."""


class Provisional(float):
    """A number that serves until the sources are known. It is not written out, or it would count as the user's."""
