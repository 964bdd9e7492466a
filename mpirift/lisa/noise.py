"""LISA's noise in A, E and T: LDC's equal-arm models, the Galaxy's confusion, and the TDI nulls.

A PSD is one-sided, in fractional frequency squared per Hz, with shape (channel, frequency).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from mpirift.constants import ARM_LENGTH, SPEED_OF_LIGHT
from mpirift.numerics.arrays import Boolean, Real


class Levels(NamedTuple):
    """The amplitude spectral densities that define a noise model."""

    metrology: float  # m / sqrt(Hz)
    knee: float  # Hz; the metrology noise rises below it
    acceleration: float  # m / s^2 / sqrt(Hz)


#: A row here is a choice for [noise] psd and simulate.
NOISE_MODELS = {
    "SciRDv1": Levels(metrology=15e-12, knee=2e-3, acceleration=3e-15),
    "sangria": Levels(metrology=7.9e-12, knee=2e-3, acceleration=2.4e-15),
    "spritz": Levels(metrology=7.9e-12, knee=0.0, acceleration=2.4e-15),
}


class Psd(Protocol):
    """The noise of the three channels. It can be sent between ranks."""

    @property
    def identity(self) -> str:
        """Text that differs between PSDs that differ."""

    def __call__(self, f: Real) -> Real:
        """Return the PSD at positive frequencies (Hz)."""


@dataclass(frozen=True)
class NoiseModel:
    """An instrument's noise, plus the confusion that is left after `confusion_years` of observation."""

    name: str = "SciRDv1"
    confusion_years: float = 0.0
    tdi: float = 1.5

    @property
    def identity(self) -> str:
        return f"{self.name}, {self.confusion_years:g} years of confusion, TDI {self.tdi:g}"

    @property
    def in_other_generation(self) -> NoiseModel:
        """The same noise in the other generation of TDI."""
        return replace(self, tdi=2.0 if self.tdi == 1.5 else 1.5)

    def in_one_link(self, f: Real) -> tuple[Real, Real]:
        """Return the PSD of one link's optical noise, and of one test mass's."""
        metrology, knee, acceleration = NOISE_MODELS[self.name]
        square = f * f
        rate_squared = (2 * np.pi) ** 2 * square
        optical = (metrology / SPEED_OF_LIGHT) ** 2 * (1 + knee**4 / square**2) * rate_squared
        test_mass = (
            (acceleration / SPEED_OF_LIGHT) ** 2 * (1 + 4e-4**2 / square) * (1 + square**2 / 8e-3**4) / rate_squared
        )
        return optical, test_mass

    def __call__(self, f: Real) -> Real:
        optical, test_mass = self.in_one_link(f)
        # 1 - cos x, without the cancellation that would spoil T at low frequencies.
        versine = 2 * np.sin(np.pi * ARM_LENGTH * f) ** 2
        cosine, sine_squared = 1 - versine, versine * (2 - versine)
        a = 8 * ((2 + cosine) * optical + 4 * (1 + cosine + cosine**2) * test_mass)
        if self.confusion_years:
            # The Galaxy adds G to X and -G/2 to XY, so 1.5 G to A and E and nothing to T.
            a += 6 * (2 * np.pi * ARM_LENGTH * f) ** 2 * _confusion(f, self.confusion_years)
        t = 16 * versine * (optical + 2 * versine * test_mass)
        common = sine_squared if self.tdi == 1.5 else 16 * (sine_squared * cosine) ** 2
        return np.array([a, a, t]) * common


@dataclass(frozen=True, eq=False)
class TabulatedPsd:
    """A PSD known at knots. Its ratio to a model is interpolated, so that the nulls need not be resolved."""

    reference: NoiseModel
    f_k: Real
    ratio_ck: Real
    identity: str

    def __call__(self, f: Real) -> Real:
        ln_f, ln_knots = np.log(f), np.log(self.f_k)
        return self.reference(f) * np.exp([np.interp(ln_f, ln_knots, row) for row in np.log(self.ratio_ck)])


def _confusion(f: Real, years: float) -> Real:
    """Return LDC's fit to the strain PSD of the Galaxy, once binaries above SNR 7 are removed."""
    f_1, f_knee = 10**-2.70408439 * years**-0.223499956, 10**-2.37822436 * years**-0.360976122
    cut = 0.5 * (1 - np.tanh((f - f_knee) / 4.81078093e-4))
    return 1.28265531e-44 * f ** (-7 / 3) * np.exp(-((f / f_1) ** 1.629667)) * cut


#: No frequency counts at which a null takes the noise below this share of its level.
_DEEPEST = 1e-5


def near_null(f: Real, tdi: float, arm_spread: float = 0.0, least_width: float = 0.0) -> Boolean:
    """Return which frequencies lie in a notch about a null of TDI, where signal and noise both vanish.

    Leakage fills a null, and unequal arms move it: `arm_spread` is their largest relative departure from 2.5e9 m,
    and `least_width` the smallest half-width of a notch, in Hz.
    """
    spacing = 1 / ((2 if tdi == 1.5 else 4) * ARM_LENGTH)
    number = np.maximum(np.round(f / spacing), 1).astype(int)
    # At a null the noise has a zero of order 2, 4 or 6 in some channel, in sin(2 pi f L).
    order = np.array([4, 2] if tdi == 1.5 else [6, 2, 4, 2])
    least_n = np.maximum(_DEEPEST ** (1 / order) / (2 * np.pi * ARM_LENGTH), least_width)
    half_width = np.maximum((0.002 + 4 * arm_spread) * number * spacing, least_n[number % order.size])
    return abs(f - number * spacing) < half_width
