"""The inner product of observed samples by plain linear algebra, with an unknown offset and drift."""

import numpy as np
from scipy import linalg

from mpirift.lisa.noise import NoiseModel


def noise_for_holes(f, tdi=1.5, f_min=1e-4):
    """Return the PSD, which below the band rises at least as a random walk does."""
    model = NoiseModel(tdi=tdi)
    return np.maximum(model(f), model(np.array([f_min])) * (f_min / f) ** 2 * (f < f_min))


def dense_whitening(rows, step, tdi=1.5, channel=0):
    """Return the map from the samples at some `rows` to independent values of unit variance.

    A random walk has no covariance, but combinations of samples that are blind to a straight line have one.
    """
    f = np.fft.rfftfreq(2**19, step)[1:]
    covariance_t = np.fft.irfft(np.append(0.0, noise_for_holes(f, tdi)[channel])) / (2 * step)
    covariance_tt = (covariance_t - covariance_t[0])[abs(rows[:, None] - rows)]
    line_tk = np.linalg.qr(np.vander(rows, 2))[0]

    def bent(series_nt):
        return series_nt - series_nt @ line_tk @ line_tk.T

    # The straight lines get a variance of their own, only so that the matrix can be factored.
    root_tt = linalg.cholesky(bent(bent(covariance_tt).T) + abs(covariance_tt[0, 1]) * line_tk @ line_tk.T, lower=True)
    return lambda series_ct: linalg.solve_triangular(root_tt, bent(series_ct).T, lower=True).T


def padded_weighting(gain_cf, size, n_observed):
    """Return the product with the inverse covariance of a long series that has no gaps.

    It lies on a circle whose other samples, and a drift, are fitted away by least squares.
    """

    def times_k(series_ct):
        return np.fft.irfft(np.fft.rfft(series_ct, size) * gain_cf, size)

    factors = [linalg.cho_factor(linalg.toeplitz(row_t[: size - n_observed])) for row_t in np.fft.irfft(gain_cf, size)]

    def without_pad(series_ct):
        pull_ct = times_k(series_ct)[:, n_observed:]
        filling_ct = [-linalg.cho_solve(factor, pull_t) for factor, pull_t in zip(factors, pull_ct)]
        return times_k(np.hstack([series_ct, filling_ct]))[:, :n_observed]

    drift_t = np.linspace(0, 1e-20, n_observed)
    drift_ct = without_pad(np.tile(drift_t, (len(gain_cf), 1)))
    return lambda series_ct: (
        without_pad(series_ct) - drift_ct * (np.sum(drift_ct * series_ct, axis=1) / (drift_ct @ drift_t))[:, None]
    )
