"""The F-statistic of a short signal: ln L maximised over time and a free complex amplitude for each mode in A and E.

While LISA hardly moves, the sky, the orientation and the distance only set those amplitudes. So F depends on the
intrinsic parameters alone, has far fewer peaks than ln L, and bounds it from above. Axis v runs over derivatives.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mpirift.data.time_series import fast_length, observed_share
from mpirift.errors import WaveformError
from mpirift.likelihood.matched_filter import MatchedFilter
from mpirift.likelihood.templates import Templates, mode_derivatives
from mpirift.numerics.arrays import Boolean, Complex, Range, Real
from mpirift.numerics.fastmath import phasors
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.sampling.optimiser import Slopes

#: A masked filter rolls off over this share of its band. Its mask opens over twice this many steps in time.
_ROLLED_OFF, _BLUR = 0.3, 1.5
#: No fit is made to less than about this share of a template's SNR^2, which may be only its ringing.
_LEAST_SEEN = 1e-4

#: What the filter returns.
_VALUE = np.dtype([("log_likelihood", float), ("lisa_time", float)])


class _Fit(NamedTuple):
    """A waveform, the matrix that makes its modes orthonormal in each channel, and the best fit."""

    strain_mf: Complex
    inverse_cmm: Complex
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

    def _weighted(self, strain_cnf: Complex, delay: float) -> Complex:
        """Return signals (n) that arrive at `delay`, times the weights with which they overlap each other."""
        return strain_cnf * self.filter.weight_cf[:, None]

    def _best_fit(self, strain_mf: Complex) -> _Fit:
        f, inverse_cmm = self.filter.f, _orthonormaliser(self._gram(strain_mf))
        overlap_kf = self._overlaps(inverse_cmm @ strain_mf)
        series_kt = np.fft.ifft(overlap_kf, self._n_times)[:, : self._n_delays]
        delay = self._step * float((series_kt.real**2 + series_kt.imag**2).sum(axis=0).argmax())
        angular_f = 2j * np.pi * f
        for _ in range(2):  # Newton's method
            shift_f = phasors(f * delay)
            value_k, rate_k, bend_k = np.array([shift_f, angular_f * shift_f, angular_f**2 * shift_f]) @ overlap_kf.T
            slope, curvature = np.vdot(value_k, rate_k).real, -(np.vdot(rate_k, rate_k) + np.vdot(value_k, bend_k)).real
            delay = self._allowed(delay + slope / max(curvature, abs(slope) / self._step, 1e-300))
        return self._fit_at(strain_mf, inverse_cmm, delay)

    def _gram(self, strain_mf: Complex) -> Complex:
        return (strain_mf.conj() * self.filter.weight_cf[:, None]) @ strain_mf.T

    def _overlaps(self, unit_cmf: Complex) -> Complex:
        return (unit_cmf.conj() * self.filter.data_cf[:, None]).reshape(-1, self.filter.f.size)

    def _fit_at(self, strain_mf: Complex, inverse_cmm: Complex, delay: float) -> _Fit:
        overlap_cm = (self.filter.data_cf * phasors(self.filter.f * delay)) @ strain_mf.conj().T
        value_cm = np.einsum("ckm,cm->ck", inverse_cmm.conj(), overlap_cm)
        value = np.void((np.vdot(value_cm, value_cm).real / 2, self.times[0] + delay), _VALUE)
        return _Fit(strain_mf, inverse_cmm, np.einsum("ck,ckm->cm", value_cm, inverse_cmm), value)

    @cached_property
    def _n_times(self) -> int:
        return fast_length(2 * self.filter.f.size)

    @cached_property
    def _step(self) -> float:
        """The time between the delays of a transform."""
        return 1 / (self._n_times * (self.filter.f[1] - self.filter.f[0]))

    @property
    def _n_delays(self) -> int:
        return int((self.times[1] - self.times[0]) / self._step) + 2

    def _allowed(self, delay: float) -> float:
        return min(max(delay, 0.0), self.times[1] - self.times[0])

    def slopes(self, point_d: Real, value: np.void, free_d: Boolean) -> Slopes:
        """Return the gradient and the Fisher matrix, with the amplitudes and the time projected out."""
        fit, f, delay = self._fit(point_d), self.filter.f, value["lisa_time"] - self.times[0]
        assert fit is not None
        neighbours = self.templates.neighbours(point_d, free_d, self.phase_to_go, one_sided=True)
        made = (fit.strain_mf if np.array_equal(other_d, point_d) else self._strain(other_d) for other_d in neighbours)
        strains = [None if strain_mf is None else strain_mf[None] for strain_mf in made]
        derivatives = mode_derivatives(fit.strain_mf[None], neighbours, strains)
        signal_cf = fit.amplitude_cm @ fit.strain_mf
        change_cvf = np.stack(
            [*(fit.amplitude_cm @ change_mf for [change_mf] in derivatives.values()), -2j * np.pi * f * signal_cf],
            axis=1,
        )
        weighted_cvf = self._weighted(change_cvf, delay)
        gradient_v = np.einsum("cvf,cf->v", change_cvf.conj(), self.filter.data_cf * phasors(f * delay)).real
        gradient_v -= np.einsum("cvf,cf->v", weighted_cvf.conj(), signal_cf).real
        along_cvm = weighted_cvf @ fit.strain_mf.conj().T @ fit.inverse_cmm.conj().swapaxes(1, 2)
        change_cvf -= along_cvm @ fit.inverse_cmm @ fit.strain_mf
        fisher_vv = (change_cvf.conj() @ self._weighted(change_cvf, delay).swapaxes(1, 2)).real.sum(axis=0)
        # A time that rests on its bound cannot follow.
        follow_v = fisher_vv[:-1, -1] / fisher_vv[-1, -1] * (self.times[0] < value["lisa_time"] < self.times[1])
        slopes, axes = Slopes(np.zeros(point_d.size), np.zeros((point_d.size, point_d.size))), list(derivatives)
        slopes.gradient_d[axes] = gradient_v[:-1] - follow_v * gradient_v[-1]
        slopes.fisher_dd[np.ix_(axes, axes)] = fisher_vv[:-1, :-1] - np.outer(follow_v, fisher_vv[-1, :-1])
        return slopes


def _orthonormaliser(gram_cmm: Complex, least: float = 0.0) -> Complex:
    """A mode that is a hundred times weaker than the loudest cannot take a large amplitude to fit something else."""
    gram_cmm = gram_cmm + max(1e-4 * gram_cmm.real.max(), least) * np.eye(gram_cmm.shape[1])
    return np.asarray(np.linalg.inv(np.linalg.cholesky(gram_cmm)).conj(), complex)


@dataclass(frozen=True, eq=False)
class MaskedFStatisticFilter(FStatisticFilter):
    """The same for a signal that holes may cut. The whitened data and templates are compared where a mask is open.

    Beside a hole that misjudges the last cycle, but F never exceeds what the data hold.
    """

    #: The edges of the observed intervals, counted from the filter's epoch.
    edge_ib: Real = field(kw_only=True)

    @classmethod
    def of(cls, plain: FStatisticFilter, edge_ib: Real) -> MaskedFStatisticFilter:
        """Mask a filter's data. Its band is rolled off, or a loud merger in a hole would ring on outside it."""
        f, edge_ib = plain.filter.f, edge_ib - plain.times[0]
        roll_f = np.sin(np.pi / 2 * np.minimum((f[-1] - f) / (f[-1] - f[0]) / _ROLLED_OFF, 1.0)) ** 4
        rolled = replace(plain.filter, data_cf=plain.filter.data_cf * roll_f, weight_cf=plain.filter.weight_cf * roll_f)
        self = cls(plain.templates, rolled, plain.times, plain.phase_to_go, edge_ib=edge_ib)
        data_cf = np.divide(
            rolled.data_cf, rolled.weight_cf, out=np.zeros_like(rolled.data_cf), where=rolled.weight_cf > 0
        )
        return replace(self, filter=replace(rolled, data_cf=self._weighted(data_cf[:, None], 0.0)[:, 0]))

    def _mask(self, delay: float) -> Real:
        """Return the mask at the times of a transform, for a signal that arrives at `delay`."""
        return np.interp(self._time_t + delay, *self._mask_table)

    @cached_property
    def _time_t(self) -> Real:
        return np.arange(self._n_times, dtype=float) * self._step

    @cached_property
    def _mask_table(self) -> tuple[Real, Real]:
        """Times over two periods, and the mask at them."""
        period, blur = self._n_times * self._step, _BLUR * self._step
        first, time_t = (
            self.edge_ib[0, 0] - (period - np.ptp(self.edge_ib)) / 2,
            np.linspace(0, 2 * period, 8 * self._n_times + 1),
        )
        wrapped_t = first + (time_t - first) % period
        return time_t, observed_share(self.edge_ib, wrapped_t - blur, wrapped_t + blur) ** 2

    def _whitened(self, strain_cnf: Complex) -> Complex:
        return np.fft.ifft(strain_cnf * np.sqrt(self.filter.weight_cf)[:, None], self._n_times, norm="ortho")

    def _weighted(self, strain_cnf: Complex, delay: float) -> Complex:
        masked_cnf = np.fft.fft(self._whitened(strain_cnf) * self._mask(delay), norm="ortho")
        return masked_cnf[..., : self.filter.f.size] * np.sqrt(self.filter.weight_cf)[:, None]

    @cached_property
    def _mask_f(self) -> Complex:
        return np.fft.rfft(self._mask(0.0))

    def _best_fit(self, strain_mf: Complex) -> _Fit:
        # The first guess at the time takes modes that are orthogonal in unbroken data to be so in these.
        gram_cmm, whitened_cmt = self._gram(strain_mf), self._whitened(strain_mf[None])
        inverse_cmm, delays, least = (
            _orthonormaliser(gram_cmm),
            slice(self._n_delays),
            _LEAST_SEEN * gram_cmm.real.max(),
        )
        series_kt = np.fft.ifft(self._overlaps(inverse_cmm @ strain_mf), self._n_times, norm="forward")[:, delays]
        power_kf = np.fft.rfft(abs(inverse_cmm @ whitened_cmt).reshape(len(series_kt), -1) ** 2)
        seen_kt = np.fft.irfft(power_kf.conj() * self._mask_f, self._n_times)[:, delays]
        rough_t = (abs(series_kt) ** 2 / (seen_kt + _LEAST_SEEN)).sum(axis=0)
        product_cmmt = (whitened_cmt.conj()[:, :, None] * whitened_cmt[:, None])[..., None].view(float).swapaxes(3, 4)

        def fit_at(delay: float) -> _Fit:
            seen_cmm = (product_cmmt @ self._mask(self._allowed(delay))).view(complex)[..., 0]
            return self._fit_at(strain_mf, _orthonormaliser(seen_cmm, least), self._allowed(delay))

        top = int(rough_t.argmax())
        offset = _vertex(*rough_t[top - 1 : top + 2]) if 0 < top < rough_t.size - 1 else 0.0
        delay, step = self._step * (top + offset), self._step / 4
        if not self.times[0] < self.times[0] + delay - step < self.times[1] - 2 * step:
            return fit_at(delay)
        return fit_at(delay + step * _vertex(*(fit_at(delay + n * step).value["log_likelihood"] for n in (-1, 0, 1))))


def _vertex(before: float, here: float, after: float) -> float:
    """Return the top of the parabola through three values, in steps from the middle one, and at most two."""
    slope = (after - before) / 2
    return slope / max(2 * here - before - after, abs(slope) / 2, 1e-300)
