"""Fill the holes in a series with their likeliest values, given stationary noise and the other samples (inpainting).

Let K be the inverse covariance of unbroken samples on a circle, o the observed samples and h those in the holes. The
inverse covariance of the observed ones is K_oo - K_oh K_hh^-1 K_ho. To apply it, subtract u = K_hh^-1 (K a)_h from the
holes of a series a, whatever they held, and then apply K. The result is zero in the holes.
Axis n runs over series that are filled together, g over correlated channels, and h over the samples in the holes.
"""

from collections.abc import Callable, Sequence

import numpy as np

from mpirift.data.time_series import Rows, fast_length
from mpirift.numerics.arrays import Complex, Real

#: The SNR by which a filling may be in error. A template can be far louder in a hole than anywhere else.
_TOLERANCE = 1e-4
_MAX_ITERATIONS = 2000
#: One hole is solved directly if it holds less than this SNR. That leaves round-off of up to 3e-9 of SNR^2, in T.
_LOUDEST_DIRECT = 1e4

_Operator = Callable[[Real], Real]


class HoleFilling:
    """One channel on a circle of `size` samples. `gain_f` is the spectrum of K, at the frequencies of a real FFT."""

    def __init__(self, gain_f: Real, size: int, holes: Sequence[Rows]) -> None:
        self.gain_f, self.size, self._is_one_hole = gain_f, size, len(holes) == 1
        self.row_h = np.concatenate([np.arange(*hole) for hole in holes])
        kernel_t, span = np.fft.irfft(gain_f, size), holes[-1][1] - holes[0][0]
        # Holes that lie near each other need no transform of the whole circle.
        self._among_holes = _convolution(
            *(_embedded(kernel_t[:span]) if fast_length(2 * span) < size else (gain_f, size)), self.row_h - holes[0][0]
        )
        length_n = np.array([last - first for first, last in holes])
        first_n = length_n.cumsum() - length_n
        self._blocks = [
            (first_n[length_n == length, None] + np.arange(length), _toeplitz_inverse(kernel_t[:length], gain_f))
            for length in np.unique(length_n).tolist()
        ]

    def within_each_hole(self, value_nh: Real) -> Real:
        """Apply K_hh^-1 as if no hole felt another."""
        result_nh = np.empty_like(value_nh)
        for index, inverse in self._blocks:
            result_nh[:, index] = inverse(value_nh[:, index])
        return result_nh

    def excess(self, strain_nf: Complex, tolerance: float = _TOLERANCE) -> tuple[Real, Real]:
        """Return u and (K a)_h for the real FFTs of some series. Their product is what the holes take of (a|a)."""
        pull_nh = np.array([np.fft.irfft(row_f * self.gain_f, self.size)[self.row_h] for row_f in strain_nf])
        if self._is_one_hole:
            excess_nh = self.within_each_hole(pull_nh)
            if (loss := np.vdot(excess_nh, pull_nh)) < _LOUDEST_DIRECT**2:
                return excess_nh * (loss > tolerance**2), pull_nh
        return _conjugate_gradients(self._among_holes, self.within_each_hole, pull_nh, tolerance**2), pull_nh

    def mixed(self, strain_nf: Complex) -> Complex:
        """One channel is left as it is."""
        return strain_nf

    def transform(self, value_h: Real) -> Complex:
        """Return the real FFT of series that are zero outside the holes."""
        value_t = np.zeros((*value_h.shape[:-1], self.size))
        value_t[..., self.row_h] = value_h
        return np.fft.rfft(value_t)

    def inner(self, first_nf: Complex, second_nf: Complex) -> float:
        """Return a' K b for two real FFTs, summed over n."""
        term_nf = (first_nf.real * second_nf.real + first_nf.imag * second_nf.imag) * self.gain_f
        return float(2 * term_nf.sum() - term_nf[:, 0].sum() - term_nf[:, -1].sum()) / self.size


class CorrelatedFilling:
    """The same for several channels at once. Their series are mixed by `matrix_fgg`, and then have the `parts`' noise.

    Mixing spreads a sample over its neighbours, so it is the channels before mixing that have the holes.
    """

    def __init__(self, parts: Sequence[HoleFilling], matrix_fgg: Complex) -> None:
        self._parts, self._matrix_fgg, self.size, self.row_h = parts, matrix_fgg, parts[0].size, parts[0].row_h
        self._gain_gf = np.array([part.gain_f for part in parts])
        gain_ggf = np.einsum("fca,cf,fcb->abf", matrix_fgg.conj(), self._gain_gf, matrix_fgg)
        self._short = min(fast_length(2 * int(np.ptp(self.row_h)) + 2), self.size)
        lag_t = (np.arange(self._short) + self._short // 2) % self._short - self._short // 2
        self._short_ggf = np.fft.rfft(np.fft.irfft(gain_ggf, self.size)[..., lag_t])

    def _among_holes(self, value_nx: Real) -> Real:
        value_gt, row_h = np.zeros((len(self._parts), self._short)), self.row_h - self.row_h[0]
        value_gt[:, row_h] = value_nx.reshape(len(value_gt), -1)
        value_gf = np.einsum("abf,bf->af", self._short_ggf, np.fft.rfft(value_gt))
        return np.fft.irfft(value_gf, self._short)[:, row_h].reshape(1, -1)

    def _guess(self, value_nx: Real) -> Real:
        """Apply K_hh^-1 as if the mixing were at all frequencies what it is at the lowest, where it is strongest."""
        inverse_gg = np.linalg.inv(self._matrix_fgg[0].real)
        value_gh = inverse_gg.T @ value_nx.reshape(len(inverse_gg), -1)
        value_gh = np.vstack([part.within_each_hole(row_h[None]) for part, row_h in zip(self._parts, value_gh)])
        return (inverse_gg @ value_gh).reshape(1, -1)

    def excess(self, strain_gf: Complex, tolerance: float = _TOLERANCE) -> tuple[Real, Real]:
        """As in `HoleFilling`, for one series in each channel."""
        pull_gf = np.einsum("fca,cf->af", self._matrix_fgg.conj(), self._gain_gf * strain_gf)
        pull_gh = np.fft.irfft(pull_gf, self.size)[:, self.row_h]
        excess_nx = _conjugate_gradients(self._among_holes, self._guess, pull_gh.reshape(1, -1), tolerance**2)
        return excess_nx.reshape(pull_gh.shape), pull_gh

    def mixed(self, strain_gf: Complex) -> Complex:
        """Mix the real FFTs of the channels."""
        return np.einsum("fab,bf->af", self._matrix_fgg, strain_gf)

    def transform(self, value_gh: Real) -> Complex:
        """Return the mixed real FFTs of channels that are zero outside the holes."""
        return self.mixed(self._parts[0].transform(value_gh))

    def inner(self, first_gf: Complex, second_gf: Complex) -> float:
        """Return a' K b."""
        return sum(part.inner(first_gf[g, None], second_gf[g, None]) for g, part in enumerate(self._parts))


def _embedded(column_t: Real) -> tuple[Real, int]:
    """Return the spectrum and the size of a circulant matrix whose corner is a symmetric Toeplitz matrix."""
    size = fast_length(2 * column_t.size)
    return 2 * np.fft.rfft(column_t, size).real - column_t[0], size


def _convolution(gain_f: Real, size: int, row_h: np.ndarray) -> _Operator:
    """Return the product with some rows and the same columns of a circulant matrix."""

    def apply(value_nh: Real) -> Real:
        value_nt = np.zeros((len(value_nh), size))
        value_nt[:, row_h] = value_nh
        value_nf = np.fft.rfft(value_nt)
        value_nf *= gain_f
        return np.fft.irfft(value_nf, size, out=value_nt)[:, row_h]

    return apply


def _toeplitz_inverse(column_t: Real, gain_f: Real) -> _Operator:
    """Return the inverse of one hole's K, by the Gohberg-Semencul formula from that inverse's first column."""
    n, (own_f, size) = column_t.size, _embedded(column_t)
    # The noise's own covariance is that inverse, but near the hole's ends.
    coarse_f = np.interp(np.arange(size // 2 + 1.0).clip(0.5) / (size // 2), np.linspace(0, 1, gain_f.size), gain_f)
    matrix, guess = (_convolution(spectrum_f, size, np.arange(n)) for spectrum_f in (own_f, 1 / coarse_f))
    [first_t] = _conjugate_gradients(matrix, guess, np.eye(1, n), 1e-22 / column_t[0])
    factor_kf = np.fft.rfft([first_t, np.append(0.0, first_t[:0:-1])], size) / np.sqrt(first_t[0])

    def apply(value_t: Real) -> Real:
        half_kt = np.fft.irfft(np.fft.rfft(value_t, size)[..., None, :] * factor_kf.conj(), size)[..., :n]
        term_kf = np.fft.rfft(half_kt, size) * factor_kf
        return np.fft.irfft(term_kf[..., 0, :] - term_kf[..., 1, :], size)[..., :n]

    return apply


def _conjugate_gradients(matrix: _Operator, guess: _Operator, right_nh: Real, tolerance: float) -> Real:
    """Solve for each row, until its error's square in the matrix's norm is below `tolerance`.

    `guess` is about the matrix's inverse. scipy's solver takes one row, and bounds the error in another norm.
    """
    solution_nh, residual_nh = np.zeros_like(right_nh), right_nh.copy()
    direction_nh = guess(residual_nh)
    error_n = np.einsum("nh,nh->n", residual_nh, direction_nh)
    least_n = np.maximum(tolerance, 1e-24 * error_n)
    for _ in range(_MAX_ITERATIONS):
        if not (open_n := error_n > least_n).any():
            break
        moving_nh = direction_nh[open_n]
        image_nh = matrix(moving_nh)
        step_n = error_n[open_n] / np.einsum("nh,nh->n", moving_nh, image_nh)
        solution_nh[open_n] += step_n[:, None] * moving_nh
        residual_nh[open_n] -= step_n[:, None] * image_nh
        guessed_nh = guess(residual_nh[open_n])
        new_n = np.einsum("nh,nh->n", residual_nh[open_n], guessed_nh)
        direction_nh[open_n] = guessed_nh + (new_n / error_n[open_n])[:, None] * moving_nh
        error_n[open_n] = new_n
    return solution_nh
