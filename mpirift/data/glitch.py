"""A glitch, as a sum of wavelets or as a span of time that is cut out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.lisa.noise import NoiseModel
from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.fastmath import phasors

#: A wavelet may differ from its fit by these shares of itself, times the first Hermite polynomials in ln f. They
#: reach well beyond the fit, which lacks whatever the source's own fit has taken of the glitch.
_CHANGES = 0.5 ** np.arange(6)
#: It may also hold this SNR in each channel, whatever its fit has there.
_IN_ANY_CHANNEL = 1.5


def wavelet(f: Real, centre: float, width: float) -> tuple[Real, Real]:
    """Return a Gaussian in ln f, and the distance from its centre in widths."""
    offset_f = np.log(f / centre) / width
    return np.exp(-np.minimum(offset_f**2 / 2, 60)), offset_f


def _hermite(degree: int, x: Real) -> Real:
    """Return the polynomial that leaves a Gaussian's norm as it is."""
    return np.polynomial.Hermite.basis(degree)(x) / math.sqrt(2**degree * math.factorial(degree))


def colour(spectrum: Spectrum) -> Real:
    """Return what makes white wavelets like the noise. It is a fixed model's, so they do not change with the PSD."""
    return np.sqrt(NoiseModel(tdi=spectrum.observation.instrument.tdi)(spectrum.f))


@dataclass(frozen=True, eq=False)
class Glitch:
    """Without wavelets (axis n), it is cut out from `t_first` to `t_last`. With them it is a nuisance."""

    time: float
    snr: float
    t_first: float
    t_last: float
    #: Each one's time, central frequency and width in ln f, and its complex amplitude in each channel.
    shape_nd: Real
    amplitude_nc: Complex

    @property
    def is_cut(self) -> bool:
        """Whether it is treated as a gap."""
        return not len(self.shape_nd)

    def __call__(self, spectrum: Spectrum) -> Iterator[Complex]:
        """Yield signals that span the glitch and shapes near it, if the spectrum holds its time."""
        observation = spectrum.observation
        if self.t_last < observation.start_time or observation.end_time < self.t_first:
            return
        colour_cf, shapes = colour(spectrum), []
        for time, centre, width in self.shape_nd.tolist():
            size_f, offset_f = wavelet(spectrum.f, centre, width)
            shapes.append((size_f * phasors(spectrum.f * (spectrum.epoch - time)), offset_f))
        trials = (
            colour_cf * np.outer(amplitude_c, share * shape_f * _hermite(degree, offset_f))
            for degree, share in enumerate(_CHANGES)
            for (shape_f, offset_f), amplitude_c in zip(shapes, self.amplitude_nc, strict=True)
        )
        for trial_cf in trials:
            yield from (trial_cf, 1j * trial_cf)
        for shape_f, _ in shapes:
            for c in spectrum.product.channels:
                trial_cf = np.outer(np.arange(3) == c, shape_f) * colour_cf
                if (norm := spectrum.inner(trial_cf, trial_cf)) > 0:
                    yield from (trial_cf * (turn * _IN_ANY_CHANNEL / norm**0.5) for turn in (1, 1j))
