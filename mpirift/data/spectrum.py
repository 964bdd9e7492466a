"""A windowed stretch of data in the frequency domain: all that the likelihood knows of the data."""

from dataclasses import dataclass

from mpirift.arrays import Complex, Real
from mpirift.data.window import Window


@dataclass(frozen=True, eq=False)
class Spectrum:
    """(a|b) is the real part of the sum of `weight_cf` a conj(b)."""

    #: Evenly spaced, in Hz.
    f: Real
    #: A, E and T in 1/Hz, with time counted from `epoch`.
    strain_cf: Complex
    #: 4 df / PSD. Zero for unused channels, and in the notches at the TDI nulls.
    weight_cf: Real
    epoch: float
    #: The window at any mission times. A template is multiplied by gain(t(f)).
    gain: Window
    #: Whether the data hold noise, and not only signals.
    noisy: bool = True
