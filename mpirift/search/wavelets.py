"""Describe an excess by wavelets, one after another, until only noise is left (orthogonal matching pursuit).

Axis n runs over the wavelets.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.fft
from scipy.special import chdtri

from mpirift.constants import SOLAR_MASS
from mpirift.data.band_series import band_centres, band_series, power_of, whitened
from mpirift.data.glitch import Glitch, colour, wavelet
from mpirift.data.observation import Observation
from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import fast_length
from mpirift.numerics.arrays import Complex, Range, Real
from mpirift.numerics.fastmath import phasors
from mpirift.search.excess import Excess

#: The widths in ln f that are scanned, and the limits of any.
_WIDTHS, _WIDTH_LIMITS = (1.2, 0.5, 0.2, 0.08, 0.03), (0.015, 2.0)
#: A wavelet is added while noise would give one as loud at a given place this rarely. With a higher chance they run on
#: into the noise, since each widens the times that are searched.
_CHANCE = 1e-5
MOST_WAVELETS = 40
#: What a wavelet's time, frequency and width cost, in 2 ln(Bayes factor).
_PLACE_COST = 14.0
#: A merger passes these M f. A wavelet is narrow below this width, and minor with this share of another's SNR^2.
_MERGER_BAND, _NARROW, _MINOR = (0.02, 0.25), 0.2, 0.05


def local_spectrum(observation: Observation, times: Range, epoch: float, f_max: float) -> Spectrum:
    """Cut out some times, and lower the weights in each octave in which the noise there is above the PSD."""
    spectrum = Spectrum.of(observation, times, epoch, (0.0, f_max))
    if not spectrum.noisy:
        return spectrum
    f, levels = spectrum.f, [(0.0, 1.0)]
    centres = band_centres(f, 2)
    for series in band_series(spectrum, whitened(spectrum, spectrum.strain_cf), centres):
        level = np.median(series.level(power_of(series.value_ct).sum(axis=0), len(series.value_ct)))
        # A short series cannot tell a loud glitch from loud noise.
        levels.append((series.f, max(level / (1 + 3 / np.sqrt(series.observed_t.sum())), 1.0)))
    return replace(spectrum, weight_cf=spectrum.weight_cf / np.interp(f, *np.transpose(levels)))


@dataclass(frozen=True, eq=False)
class Pursuit:
    """The wavelets as a glitch, and the SNR^2 that each has added."""

    glitch: Glitch
    gain_n: Real
    n_channels: int
    linearity: float

    @property
    def gain(self) -> float:
        """The SNR^2 that they explain."""
        return float(self.gain_n.sum())

    @property
    def total_masses(self) -> Range:
        """The total masses of the mergers that could look like this. Only an inspiral needs narrow wavelets."""
        _, centre_n, width_n = self.glitch.shape_nd[self.gain_n > _MINOR * self.gain_n.max()].T
        lightest = 0.0 if width_n.min() < _NARROW else _MERGER_BAND[0] / centre_n.max()
        return lightest / SOLAR_MASS, _MERGER_BAND[1] / centre_n.min() / SOLAR_MASS

    @property
    def evidence(self) -> float:
        """2 ln of their Bayes factor against noise, roughly."""
        n_values = 2 * self.n_channels
        return float(np.maximum(self.gain_n - n_values * np.log1p(self.gain_n / n_values) - _PLACE_COST, 0).sum())


def pursue(spectrum: Spectrum, excess: Excess, least_share: float = 0.0) -> Pursuit:
    """Fit the wavelets that adjoin an excess, but for those with less than a share of the SNR^2 so far."""
    used, f = spectrum.product.channels, spectrum.f
    data_cf = spectrum.strain_cf[used] * np.sqrt(spectrum.weight_cf[used])
    colour_cf, residual_cf = colour(spectrum)[used] * np.sqrt(spectrum.weight_cf[used]), data_cf
    times, amplitude_cn = np.array(excess.times) - spectrum.epoch, np.zeros((len(used), 0), complex)
    shapes, columns, gains = list[Real](), list[Complex](), list[float]()
    while len(shapes) < MOST_WAVELETS:
        shape_d = _best_shape(f, residual_cf * colour_cf, colour_cf**2, times)
        columns.append(wavelet(f, *shape_d[1:])[0] * phasors(f * -shape_d[0]))
        basis_cfn = colour_cf[:, :, None] * np.transpose(columns)
        adjoint_cnf = basis_cfn.conj().swapaxes(1, 2)
        gram_cnn = adjoint_cnf @ basis_cfn
        # The ridge keeps wavelets that are nearly alike from cancelling.
        gram_cnn *= 1 + 1e-5 * np.eye(len(columns))
        new_cn = np.linalg.solve(gram_cnn, adjoint_cnf @ data_cf[..., None])
        left_cf = data_cf - (basis_cfn @ new_cn)[..., 0]
        gain = float(power_of(residual_cf).sum() - power_of(left_cf).sum())
        if gain < max(chdtri(2 * len(used), _CHANCE), least_share * sum(gains)):
            break
        residual_cf, amplitude_cn = left_cf, new_cn[..., 0]
        shapes.append(shape_d + [spectrum.epoch, 0, 0])
        gains.append(gain)
        times = np.array(
            [min(times[0], shape_d[0] - _duration(*shape_d[1:])), max(times[1], shape_d[0] + _duration(*shape_d[1:]))]
        )
    amplitude_nc, shape_nd = np.zeros((len(shapes), 3), complex), np.reshape(shapes, (-1, 3))
    amplitude_nc[:, used] = amplitude_cn.T
    first, last = (times + spectrum.epoch).tolist()
    glitch = Glitch(
        float(shapes[0][0]) if shapes else excess.time, sum(gains) ** 0.5, first, last, shape_nd, amplitude_nc
    )
    return Pursuit(glitch, np.array(gains), len(used), _linearity((data_cf - residual_cf)[np.less(used, 2)]))


def linearity_of(spectrum: Spectrum, strain_cf: Complex) -> float:
    """Return the share of the power in A and E that one real mixture of them holds.

    It is 1/2 for a circularly polarised wave, and nearly 1 for a disturbance of one link or test mass.
    """
    return _linearity((strain_cf * np.sqrt(spectrum.weight_cf))[:2])


def _linearity(whitened_cf: Complex) -> float:
    power_c = np.linalg.eigvalsh((whitened_cf @ whitened_cf.conj().T).real)
    return float(power_c[-1] / (power_c.sum() + 1e-300))


def _duration(centre: float, width: float) -> float:
    """Return the time (s) from a wavelet's middle to where it has died away."""
    return 0.5 / (centre * width)


def _best_shape(f: Real, weighted_cf: Complex, weight_cf: Real, times: Real) -> Real:
    """Return the delay, frequency and width of the wavelet that best matches some weighted data within `times`."""
    from scipy.optimize import minimize  # slow to import, and seldom needed

    def band_of(centre: float, width: float) -> slice:
        return slice(*np.searchsorted(f, centre * np.exp(3.5 * np.array([-width, width]))))

    def matched(centre: float, width: float) -> Complex:
        band = band_of(centre, width)
        size_f = wavelet(f[band], centre, width)[0]
        return weighted_cf[:, band] * size_f / np.sqrt(weight_cf[:, band] @ size_f**2 + 1e-300)[:, None]

    best = (-1.0, 0.0, f[0], _WIDTHS[0])
    for width in _WIDTHS:
        for centre in np.exp(np.arange(np.log(f[0]), np.log(f[-1]), 1.2 * width)).tolist():
            if centre * width > 2 * (f[1] - f[0]):
                series_cf = matched(centre, width).astype(np.complex64)
                power_t = power_of(scipy.fft.ifft(series_cf, fast_length(series_cf.shape[1] + 8), norm="forward")).sum(
                    axis=0
                )
                delay_t = np.fft.fftfreq(power_t.size, f[1] - f[0])
                t = np.argmax(
                    power_t * ((times[0] <= delay_t) & (delay_t <= times[1])) - abs(delay_t - times.mean()) * 1e-12
                )
                best = max(best, (float(power_t[t]), delay_t[t], centre, width))
    _, delay, centre, width = best

    def shape(step_d: Real) -> Real:
        new_centre = np.clip(centre * np.exp(step_d[1] * width), f[0], f[-1])
        new_width = max(np.clip(width * np.exp(step_d[2]), *_WIDTH_LIMITS), (f[1] - f[0]) / new_centre)
        return np.array([delay + step_d[0] * _duration(centre, width) / 3, new_centre, new_width])

    def loss(step_d: Real) -> float:
        time, *others = shape(step_d).tolist()
        return -float(power_of(matched(*others) @ phasors(f[band_of(*others)] * time)).sum())

    options = {"initial_simplex": 0.3 * np.eye(4, 3, -1), "xatol": 0.01, "fatol": 0.1, "maxfev": 150}
    return shape(minimize(loss, np.zeros(3), method="Nelder-Mead", options=options).x)
