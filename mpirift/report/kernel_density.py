"""The density of samples on the unit square, for credible contours and areas.

The Gaussian kernel has the samples' covariance, which keeps thin ridges thin. Its bandwidth is chosen by
cross-validation, and grows where samples are sparse, so that a cusp stays sharp and its tail smooth.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from mpirift.numerics.arrays import Complex, Real

N_BINS = 128
#: The bins' centres.
CENTRES = (np.arange(N_BINS) + 0.5) / N_BINS
_PADDED = (192, 192)
#: The bandwidths that are tried, in units of Scott's rule.
_FACTORS = (2.4, 1.7, 1.2, 0.85, 0.6, 0.42, 0.3, 0.2)
#: A contour needs a smoother density than a prediction does.
_EXTRA_SMOOTHING = 1.1
#: A kernel's area doubles, up to this often, with each factor of e that the density is below its 80th centile.
_MOST_DOUBLINGS = 4


@dataclass(frozen=True, eq=False)
class KernelDensity:
    """Probability per unit area."""

    value_xy: Real
    #: The leave-one-out density at each sample; zero outside the square.
    at_sample_n: Real

    @classmethod
    def of(cls, x_n: Real, y_n: Real, cluster_n: np.ndarray | None = None) -> KernelDensity:
        """Smooth equal-weight samples, which may repeat. The kernel ignores the distances between clusters."""
        inside = (0 <= x_n) & (x_n <= 1) & (0 <= y_n) & (y_n <= 1)
        at_sample_n = np.zeros(x_n.size)
        if not inside.any():
            return cls(np.zeros((N_BINS, N_BINS)), at_sample_n)
        place_dn = np.array([x_n[inside], y_n[inside]]) * N_BINS
        bin_n = np.ravel_multi_index(tuple(np.minimum(place_dn.astype(int), N_BINS - 1)), (N_BINS, N_BINS))
        # Repeated samples are found by x + pi y, which sorts much faster than pairs do.
        _, distinct_n, repeats = np.unique(place_dn[0] + np.pi * place_dn[1], return_inverse=True, return_counts=True)
        cluster_n = np.zeros(bin_n.size, int) if cluster_n is None else cluster_n[inside]
        mean_dc = np.array([np.bincount(cluster_n, x) for x in place_dn]) / np.maximum(np.bincount(cluster_n), 1)
        offset_dn = place_dn - mean_dc[:, cluster_n]
        scott_dd = offset_dn @ offset_dn.T / bin_n.size * (bin_n.size**2 / (repeats @ repeats)) ** (-1 / 3)

        held = (np.random.default_rng(0).random(repeats.size) < 0.5)[distinct_n]
        trained_xy, held_xy, floor = _counts(bin_n[~held]), _counts(bin_n[held]), 0.02 * bin_n.size / N_BINS**2
        trained, square = _transform(trained_xy), _transform(np.ones((N_BINS, N_BINS)))
        # Without the correction for the square's edges, a posterior that reaches a bound would favour narrow kernels.
        scores = [
            np.sum(held_xy * np.log(_smoothed(trained, kernel) / _smoothed(square, kernel) + floor), dtype=float)
            for kernel in (_transform(_kernel(factor**2 * scott_dd)) for factor in _FACTORS)
        ]
        covariance_dd = (_EXTRA_SMOOTHING * _FACTORS[int(np.argmax(scores))]) ** 2 * scott_dd
        pilot_xy = _smoothed(_transform(trained_xy + held_xy), _transform(_kernel(2 * covariance_dd)))
        ln_pilot_n = np.log(pilot_xy + 1e-9).ravel()[bin_n]
        doublings_n = np.clip(np.round(np.quantile(ln_pilot_n, 0.8) - ln_pilot_n), 0, _MOST_DOUBLINGS)

        value_xy, own_n = np.zeros((N_BINS, N_BINS)), np.zeros(bin_n.size)
        for doublings in np.unique(doublings_n):
            kernel_xy, these = _kernel(2**doublings * covariance_dd), doublings_n == doublings
            kernel = _transform(kernel_xy)
            # At a bound of the parameter, only part of the kernel lies over samples.
            scale_xy = N_BINS**2 / x_n.size / _smoothed(square, kernel)
            value_xy += _smoothed(_transform(_counts(bin_n[these])), kernel) * scale_xy
            own_n[these] = kernel_xy[0, 0] * scale_xy.ravel()[bin_n[these]]
        at_sample_n[inside] = value_xy.ravel()[bin_n] - own_n * repeats[distinct_n]
        return cls(value_xy, at_sample_n)

    def level(self, probability: float) -> float:
        """Return the density above which lies this much of the probability."""
        return max(float(np.quantile(self.at_sample_n, 1 - probability)), 1e-4 * float(self.value_xy.max()), 1e-12)


def _counts(bin_n: np.ndarray) -> np.ndarray:
    return np.bincount(bin_n, minlength=N_BINS**2).reshape(N_BINS, N_BINS)


def _transform(value_xy: np.ndarray) -> Complex:
    """Return the padded Fourier transform. Single precision is ample for a contour, and twice as fast."""
    return scipy.fft.rfft2(value_xy.astype(np.float32), _PADDED)


def _kernel(covariance_dd: Real) -> Real:
    """Return a Gaussian about the first bin, widened by most of a bin."""
    (xx, xy), (_, yy) = np.linalg.inv(covariance_dd + 0.6 * np.eye(2)).tolist()
    y = scipy.fft.fftfreq(_PADDED[1], 1 / _PADDED[1]).astype(np.float32)
    x = y[:, None]
    kernel_xy = np.exp(-0.5 * np.minimum(xx * x**2 + 2 * xy * x * y + yy * y**2, 60))
    return kernel_xy / kernel_xy.sum()


def _smoothed(transform: Complex, kernel: Complex) -> Real:
    return np.maximum(scipy.fft.irfft2(transform * kernel, _PADDED)[:N_BINS, :N_BINS], 0)
