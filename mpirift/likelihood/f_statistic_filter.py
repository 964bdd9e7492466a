"""The F-statistic of a short signal: ln L maximised over time and a free complex amplitude for each mode in A and E.

While LISA hardly moves, the sky, the orientation and the distance only set those amplitudes. So F depends on the
intrinsic parameters alone, has far fewer peaks than ln L, and bounds it from above. Axis v runs over derivatives.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mpirift.data.time_series import fast_length
from mpirift.errors import WaveformError
from mpirift.likelihood.matched_filter import MatchedFilter
from mpirift.likelihood.templates import Templates, mode_derivatives
from mpirift.numerics.arrays import Boolean, Complex, Range, Real
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.sampling.optimiser import Slopes

#: What the filter returns.
_VALUE = np.dtype([("log_likelihood", float), ("lisa_time", float)])


class _Fit(NamedTuple):
    """A waveform, its modes made orthonormal in each channel, and the best fit with time counted from the epoch."""

    strain_mf: Complex
    unit_cmf: Complex
    amplitude_cm: Complex
    value: np.void


@dataclass(frozen=True, eq=False)
class FStatisticFilter:
    """An objective for the optimiser, over mergers within `times`. The filter's epoch is the first of those."""

    templates: Templates
    filter: MatchedFilter
    times: Range
    #: As in `Templates.neighbours`.
    phase_to_go: float
    #: The latest fit, by its point.
    _latest: dict[bytes, _Fit | None] = field(default_factory=dict, init=False)
    _counts: list[int] = field(default_factory=lambda: [0], init=False)

    def take_count(self) -> int:
        """Return the number of waveforms made since the last call."""
        count, self._counts[0] = self._counts[0], 0
        return count

    @property
    def space(self) -> ParameterSpace:
        """The intrinsic coordinates."""
        return self.templates.prior.space

    def value(self, point_d: Real, free_d: Boolean | None = None) -> np.void | None:
        """Return F as `log_likelihood`, and its best `lisa_time`; None where the model fails or is not in the band."""
        fit = self._fit(point_d)
        return fit and fit.value

    def _strain(self, point_d: Real) -> Complex | None:
        self._counts[0] += 1
        try:
            return self.templates.waveform(point_d).spectra(self.filter.f)
        except WaveformError:
            return None

    def _fit(self, point_d: Real) -> _Fit | None:
        if (key := point_d.tobytes()) not in self._latest:
            self._latest.clear()
            strain_mf = self._strain(point_d)
            self._latest[key] = None if strain_mf is None or not strain_mf.any() else self._best_fit(strain_mf)
        return self._latest[key]

    def _best_fit(self, strain_mf: Complex) -> _Fit:
        f, weight_cf = self.filter.f, self.filter.weight_cf
        gram_cmm = (strain_mf.conj() * weight_cf[:, None]) @ strain_mf.T
        # A mode that is a hundred times weaker than the loudest cannot take a large amplitude to fit something else.
        gram_cmm += 1e-4 * gram_cmm.real.max() * np.eye(len(strain_mf))
        inverse_cmm = np.linalg.inv(np.linalg.cholesky(gram_cmm)).conj()
        unit_cmf = inverse_cmm @ strain_mf
        overlap_kf = (unit_cmf.conj() * self.filter.data_cf[:, None]).reshape(-1, f.size)
        n_times = fast_length(2 * f.size)
        step, span = 1 / (n_times * (f[1] - f[0])), self.times[1] - self.times[0]
        series_kt = np.fft.ifft(overlap_kf, n_times)[:, : int(span / step) + 2]
        delay, angular_f = step * (series_kt.real**2 + series_kt.imag**2).sum(axis=0).argmax(), 2j * np.pi * f
        for _ in range(2):  # Newton's method
            shift_f = np.exp(angular_f * delay)
            value_k, rate_k, bend_k = np.array([shift_f, angular_f * shift_f, angular_f**2 * shift_f]) @ overlap_kf.T
            slope, curvature = np.vdot(value_k, rate_k).real, -(np.vdot(rate_k, rate_k) + np.vdot(value_k, bend_k)).real
            delay = min(max(delay + slope / max(curvature, abs(slope) / step, 1e-300), 0.0), span)
        value_cm = (overlap_kf @ np.exp(angular_f * delay)).reshape(len(weight_cf), -1)
        value = np.void((np.vdot(value_cm, value_cm).real / 2, self.times[0] + delay), _VALUE)
        return _Fit(strain_mf, unit_cmf, np.einsum("ck,ckm->cm", value_cm, inverse_cmm), value)

    def slopes(self, point_d: Real, value: np.void, free_d: Boolean) -> Slopes:
        """Return the gradient and the Fisher matrix, with the amplitudes and the time projected out."""
        fit, f, weight_cf = self._fit(point_d), self.filter.f, self.filter.weight_cf
        assert fit is not None
        neighbours = self.templates.neighbours(point_d, free_d, self.phase_to_go)
        derivatives = mode_derivatives(fit.strain_mf, neighbours, list(map(self._strain, neighbours)))
        signal_cf = fit.amplitude_cm @ fit.strain_mf
        change_cvf = np.stack(
            [*(fit.amplitude_cm @ change_mf for change_mf in derivatives.values()), -2j * np.pi * f * signal_cf], axis=1
        )
        shift_f = np.exp(2j * np.pi * f * (value["lisa_time"] - self.times[0]))
        gradient_v = np.einsum(
            "cvf,cf->v", change_cvf.conj(), self.filter.data_cf * shift_f - weight_cf * signal_cf
        ).real
        change_cvf -= (change_cvf * weight_cf[:, None]) @ fit.unit_cmf.conj().swapaxes(1, 2) @ fit.unit_cmf
        fisher_vv = ((change_cvf.conj() * weight_cf[:, None]) @ change_cvf.swapaxes(1, 2)).real.sum(axis=0)
        # A time that rests on its bound cannot follow.
        follow_v = fisher_vv[:-1, -1] / fisher_vv[-1, -1] * (self.times[0] < value["lisa_time"] < self.times[1])
        slopes, axes = Slopes(np.zeros(point_d.size), np.zeros((point_d.size, point_d.size))), list(derivatives)
        slopes.gradient_d[axes] = gradient_v[:-1] - follow_v * gradient_v[-1]
        slopes.fisher_dd[np.ix_(axes, axes)] = fisher_vv[:-1, :-1] - np.outer(follow_v, fisher_vv[-1, :-1])
        return slopes
