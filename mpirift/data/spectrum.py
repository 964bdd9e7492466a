"""A windowed stretch of data in the frequency domain: all that the likelihood knows of the data."""

from dataclasses import dataclass, field

import numpy as np

from mpirift.data.window import Window
from mpirift.numerics.arrays import Complex, Real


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
    #: What was added to the first bins of `strain_cf`: a best fit as templates see it, less the same exactly windowed.
    correction_cf: Complex = field(default_factory=lambda: np.zeros((3, 0), complex))

    def snr_squared(self, strain_cf: Complex) -> float:
        """Return (a|a) for a spectrum on the first bins."""
        weight_cf = self.weight_cf[:, : strain_cf.shape[1]]
        return float(sum(np.einsum("cf,cf,cf->", weight_cf, part, part) for part in (strain_cf.real, strain_cf.imag)))
