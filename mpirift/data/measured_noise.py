"""The noise where a signal is: in each band, the average of a survey about the time when the signal passes it.

The average takes the longest span of time that agrees with all shorter ones (Lepski's method). So steady noise is
measured in all the data, and changing noise nearby. Axis j runs over those spans.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import convolve1d, maximum_filter1d

from mpirift.constants import DAY
from mpirift.data.noise_survey import Lines, NoiseSurvey
from mpirift.data.observation import Observation
from mpirift.lisa.mixing import LOWER
from mpirift.lisa.noise import NoiseModel, TabulatedPsd
from mpirift.lisa.noise_matrix import DiagonalNoise, Passage
from mpirift.lisa.orbits import arm_spread
from mpirift.lisa.response import CHANNELS
from mpirift.numerics.arrays import Complex, Real

#: The data must last this many cycles of the band's lowest frequency.
FEWEST_CYCLES = 4
#: The spans reach this far (s) to each side, and hold at least this many independent values.
_REACHES, _FEWEST_VALUES = DAY * 2 ** np.arange(0, 6.1, 0.5), 50
#: This many adjacent bands are pooled to test whether two spans agree, or whether channels are correlated.
_N_POOLED = 7
#: Spans disagree by this many standard errors. A correlation counts from the second.
_DISAGREEING, _CORRELATED = 3.2, 4.5
#: A guess at the noise is improved, at most this often, if it errs by this factor between two bands.
_MOST_PASSES, _POOR_GUESS = 3, 30.0
#: Filling carries that error across the band, so with more than a few gaps it may be only this large.
_FEW_GAPS, _POOR_BESIDE_GAPS = 10, 3.0
#: The blocks of a rough survey.
_MOST_BLOCKS = 3
#: The noise is measured this long (s) before and after a signal.
MARGIN = 30 * DAY


@dataclass(frozen=True, eq=False)
class MeasuredNoise:
    """A survey of some samples."""

    survey: NoiseSurvey
    is_correlated: bool

    @classmethod
    def of(cls, observation: Observation, is_rough: bool = False) -> MeasuredNoise:
        """Survey the samples. A poor first guess at their noise leaks power, so it is improved.

        A rough survey suits data that still hold their signals. It takes a few blocks, and only the correlations that
        unequal arms cause, since a loud signal would pass for one.
        """
        model, is_correlated = NoiseModel(tdi=observation.instrument.tdi), not is_rough
        is_correlated |= "T" in observation.channels and arm_spread(observation.instrument.orbits) > 0
        guess = DiagonalNoise(TabulatedPsd(model, np.ones(1), np.ones((3, 1)), ""), None)
        poor = _POOR_BESIDE_GAPS if len(observation.series.gaps) > _FEW_GAPS else _POOR_GUESS
        for _ in range(_MOST_PASSES if is_correlated else 1):
            self = cls(NoiseSurvey.of(observation, guess, _MOST_BLOCKS if is_rough else None), is_correlated)
            level_kc = np.linalg.eigvalsh(matrix_kcc := self._significant(np.ones_like(self.survey.count_tk)))
            if level_kc.max() < poor * level_kc.min():
                break
            guess = self._unwhitened(matrix_kcc)
        return self

    @property
    def average(self) -> DiagonalNoise:
        """The noise over all times."""
        return _with_lines(self._unwhitened(self._significant(np.ones_like(self.survey.count_tk))), self.survey.lines)

    def __call__(self, residual: Observation, passage: Passage) -> DiagonalNoise:
        """Return the noise along a signal or, if the survey is of other times, its average."""
        survey, time_k = self.survey, passage(self.survey.f_k)
        if not survey.time_t[0] - DAY < time_k[-1] < survey.time_t[-1] + DAY:
            return self.average
        near = []
        for lines in survey.lines:
            is_near_l = abs(passage(lines.f_l) - np.mean(lines.times)) < np.ptp(lines.times)
            near.append(lines._replace(excess_cl=np.where(is_near_l, lines.excess_cl, 1)))
        return _with_lines(self._unwhitened(self._significant(_local_weights(survey, time_k))), near)

    def _significant(self, weight_tk: Real) -> Complex:
        """Return a whitened average without the correlations that chance explains, and with room for its own error.

        Weights that scatter by 1 / sqrt(n) make a fit's variance n / (n - 2) times what the likelihood says.
        """
        matrix_kcc, count_k = _average(self.survey, weight_tk)
        size_kc = np.sqrt(matrix_kcc.diagonal(axis1=1, axis2=2).real)
        coherence_kj = (matrix_kcc / (size_kc[:, :, None] * size_kc[:, None]))[:, *LOWER]
        pull_k = abs(_pooled(coherence_kj.T * count_k)).max(axis=0) / np.sqrt(_pooled(count_k))
        is_kept_k = self.is_correlated & maximum_filter1d(pull_k > _CORRELATED, _N_POOLED)
        matrix_kcc *= is_kept_k[:, None, None] | np.eye(3, dtype=bool)
        return matrix_kcc * (count_k / np.maximum(count_k - 2, count_k / 2))[:, None, None]

    def _unwhitened(self, matrix_kcc: Complex) -> DiagonalNoise:
        survey, root_kcc = self.survey, self.survey.whitening.root(self.survey.f_k)
        matrix_kcc = root_kcc @ matrix_kcc @ root_kcc.conj().swapaxes(1, 2)
        return DiagonalNoise.of(survey.whitening.psd.reference.tdi, survey.f_k, matrix_kcc, survey.channels)


def in_residual(residual: Observation, passage: Passage) -> DiagonalNoise:
    """Measure the noise along a signal, in the data about it from which it has been taken."""
    return MeasuredNoise.of(residual)(residual, passage)


def _pooled[Value: (Real, Complex)](value_k: Value) -> Value:
    return convolve1d(value_k, np.ones(_N_POOLED), mode="constant")


def _average(survey: NoiseSurvey, weight_tk: Real) -> tuple[Complex, Real]:
    """Return the whitened matrix in each band, and the number of independent values that it is worth."""
    total_k = np.maximum((weight_tk * survey.count_tk).sum(axis=0), 1e-9)
    matrix_kcc = np.einsum("tk,tkcd->kcd", weight_tk, survey.power_tkcc) / total_k[:, None, None]
    unused_c = ~np.isin(CHANNELS, survey.channels)
    return matrix_kcc + np.diag(unused_c), total_k**2 / np.maximum((weight_tk**2 * survey.count_tk).sum(axis=0), 1e-9)


def _local_weights(survey: NoiseSurvey, time_k: Real) -> Real:
    """Return the weights of the span about its own time that suits each band."""
    reach_j = np.append(_REACHES, np.inf)
    weight_jtk = np.maximum(1 - ((survey.time_t[:, None] - time_k) / reach_j[:, None, None]) ** 2, 0)
    matrix_jkcc, count_jk = map(np.array, zip(*(_average(survey, weight_tk) for weight_tk in weight_jtk), strict=True))
    level_cjk = matrix_jkcc.diagonal(axis1=2, axis2=3).real.transpose(2, 0, 1) + 1e-300
    variance_jk = 1 / np.maximum(count_jk, 1)
    chosen_k, is_open_k = (
        (count_jk >= np.minimum(_FEWEST_VALUES, count_jk[-1])).argmax(axis=0),
        np.full(time_k.size, True),
    )
    for j in range(1, reach_j.size):
        # A shorter span is a part of the longer, so their difference has the difference of their variances.
        precision_jk = (count_jk[:j] > 3) / np.maximum(variance_jk[:j] - variance_jk[j], 0.1 * variance_jk[j])
        pull_cjk = _pooled((level_cjk[:, :j] / level_cjk[:, j, None] - 1) * precision_jk)
        is_open_k &= (abs(pull_cjk) <= _DISAGREEING * np.sqrt(_pooled(precision_jk))).all(axis=(0, 1)) | (j <= chosen_k)
        chosen_k[is_open_k] = np.maximum(chosen_k[is_open_k], j)
    return weight_jtk[chosen_k, :, np.arange(time_k.size)].T


def _with_lines(noise: DiagonalNoise, by_block: list[Lines]) -> DiagonalNoise:
    """Raise the PSD to the most that each line has in any block."""
    psd, by_block = noise.psd, [lines for lines in by_block if lines.f_l.size]
    f_k = np.unique(np.concatenate([psd.f_k, *(lines.f_l for lines in by_block)]))
    excesses = [[np.interp(f_k, lines.f_l, excess_l, 1, 1) for excess_l in lines.excess_cl] for lines in by_block]
    ratio_ck = psd(f_k) / psd.reference(f_k) * np.max([np.ones((3, f_k.size)), *excesses], axis=0)
    return replace(noise, psd=replace(psd, f_k=f_k, ratio_ck=ratio_ck))
