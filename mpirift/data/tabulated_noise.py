"""Noise that is known to change with time: a table of its matrix, or a model with arms that flex."""

from dataclasses import dataclass, replace

import numpy as np

from mpirift.data.observation import Observation
from mpirift.lisa.noise_matrix import DiagonalNoise, Passage, UnequalArmNoise
from mpirift.numerics.arrays import Complex, Range, Real

#: The (3,3) mode passes a frequency this many times as long before the merger as the (2,2) mode does.
_EARLIER = 1.5 ** (8 / 3)
#: A model is tabulated at least this often (s).
_MODEL_STEP = 3e5


@dataclass(frozen=True, eq=False)
class TabulatedNoise:
    """The noise matrix at ascending times and frequencies. It is linear between the times, and constant beyond."""

    tdi: float
    time_t: Real
    f_k: Real
    matrix_tkcc: Complex

    @classmethod
    def of_model(cls, model: UnequalArmNoise, times: Range, band: Range) -> TabulatedNoise:
        """Tabulate a model over some times and a band."""
        time_t = np.linspace(*times, 9 + int((times[1] - times[0]) / _MODEL_STEP))
        f_k = model.knots(0.5 * band[0], 1.02 * band[1])
        return cls(model.model.tdi, time_t, f_k, np.array([model.matrix(f_k, time) for time in time_t]))

    def average(self, times: Range, channels: tuple[str, ...]) -> DiagonalNoise:
        """Return the noise over some times."""
        matrices = [self._at(np.full(self.f_k.size, time)) for time in np.linspace(*times, 33)]
        return DiagonalNoise.of(self.tdi, self.f_k, np.mean(matrices, axis=0), channels)

    def _at(self, time_k: Real) -> Complex:
        place_k, k = np.interp(time_k, self.time_t, np.arange(self.time_t.size)), np.arange(self.f_k.size)
        before_k, share_kcc = place_k.astype(int), (place_k % 1)[:, None, None]
        after_k = np.minimum(before_k + 1, self.time_t.size - 1)
        return (1 - share_kcc) * self.matrix_tkcc[before_k, k] + share_kcc * self.matrix_tkcc[after_k, k]

    def __call__(self, residual: Observation, passage: Passage) -> DiagonalNoise:
        """Return the noise along a signal.

        A mixed T is quiet only while the arms have the lengths that it was mixed for. So its noise is taken as no
        lower than where the higher modes pass.
        """
        time_k = passage(self.f_k)
        noise = DiagonalNoise.of(self.tdi, self.f_k, self._at(time_k), residual.channels)
        if noise.mixing is None:
            return noise
        earlier_k = np.maximum(time_k[-1] + _EARLIER * (time_k - time_k[-1]), residual.start_time)
        row_kc, ratio_ck = noise.mixing.matrix(self.f_k)[:, 2], noise.psd.ratio_ck.copy()
        earlier_k = np.einsum("kc,kcd,kd->k", row_kc, self._at(earlier_k), row_kc.conj()).real
        ratio_ck[2] = np.maximum(ratio_ck[2], earlier_k / noise.psd.reference(self.f_k)[2])
        return replace(noise, psd=replace(noise.psd, ratio_ck=ratio_ck))
