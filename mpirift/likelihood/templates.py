"""A model's waveforms, addressed by the intrinsic coordinates of the grid."""

from dataclasses import dataclass

import numpy as np

from mpirift.errors import InputError, WaveformError
from mpirift.numerics.arrays import Real
from mpirift.parameters.prior import Prior
from mpirift.waveforms.interface import Model, Reach, Waveform


@dataclass(frozen=True, eq=False)
class Templates:
    """`prior.space` defines the coordinates, and `reach` how much of each waveform is needed."""

    model: Model
    prior: Prior
    reach: Reach
    exact: bool = False

    def waveform(self, intrinsic_d: Real) -> Waveform:
        """Return one point's waveform, or raise WaveformError."""
        return self.model.generate(self.prior.binary(intrinsic_d), self.reach, self.exact)

    def optional(self, intrinsic_d: Real) -> Waveform | None:
        """Return the same, or None where the model fails."""
        try:
            return self.waveform(intrinsic_d)
        except WaveformError:
            return None

    def required(self, intrinsic_d: Real) -> Waveform:
        """Return a waveform that the analysis cannot do without, or raise InputError."""
        try:
            waveform = self.waveform(intrinsic_d)
            waveform.spectra(np.array([self.reach.f_min]))
        except WaveformError as error:
            raise InputError(f"the waveform model fails where the signal is: {error}") from None
        return waveform
