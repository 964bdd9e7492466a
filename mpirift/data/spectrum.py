"""A windowed segment of data in the frequency domain: all that the likelihood knows of the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mpirift.data.observation import Observation
from mpirift.data.time_series import TimeGrid, fast_length
from mpirift.data.window import Window
from mpirift.errors import InputError
from mpirift.limits import require_memory
from mpirift.lisa.noise import near_null
from mpirift.lisa.orbits import arm_spread
from mpirift.lisa.response import CHANNELS
from mpirift.numerics.arrays import BLOCK, Complex, Range, Real, blocks

#: Measured bytes for each sample of a transform's work space, and for each Fourier bin of all a likelihood's arrays.
_TRANSFORM_BYTES, _BIN_BYTES = 32, 200


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The data and the weights of the noise-weighted inner product, (a|b) = Re sum of `weight_cf` a conj(b)."""

    #: The Fourier bins, evenly spaced, in Hz.
    f: Real
    #: A, E and T in 1/Hz, with time counted from `epoch`.
    strain_cf: Complex
    #: 4 df / PSD. Zero for unused channels, and in the notches at the TDI nulls.
    weight_cf: Real
    epoch: float
    #: The window that the data were multiplied by. A template is multiplied by window(t(f)).
    window: Window
    #: Whether the data hold noise, and not only signals.
    noisy: bool = True
    #: What `Windowing.corrected` has added to the first bins of `strain_cf`.
    correction_cf: Complex = field(default_factory=lambda: np.zeros((3, 0), complex))

    @classmethod
    def of(
        cls,
        observation: Observation,
        window: Window,
        epoch: float,
        band: Range,
        n_samples: int,
        spans: Sequence[float],
        notch_width: float,
    ) -> "Spectrum":
        """Transform the windowed data, padded with zeros to `n_samples` or a few more, within `band` and their own.

        `spans` is as in `windowed_transform`. No notch at a TDI null is narrower than `notch_width` (Hz).
        """
        grid = observation.series.grid
        f_low, f_high = max(band[0], observation.f_min), min(band[1], observation.f_max)
        first, last = grid.index(window.start), grid.index(window.end)
        padded = grid.part(first, first + fast_length(max(n_samples, last - first)))
        duration = padded.size * padded.step
        bins = slice(int(np.ceil(f_low * duration)), min(int(f_high * duration) + 1, padded.size // 2))
        if bins.stop - bins.start < 2:
            raise InputError(f"{duration:.6g} s of data resolve no frequencies between {f_low:g} and {f_high:g} Hz")
        require_memory(
            _TRANSFORM_BYTES * padded.size + _BIN_BYTES * (bins.stop - bins.start),
            "[data]",
            f"analysing a segment of {padded.size:.3g} samples up to {f_high:.3g} Hz",
            "shorten the data, lower f_max, raise f_min",
        )
        f = np.arange(bins.start, bins.stop) / duration
        strain_cf = windowed_transform(observation.series.strain_ct[:, first:last], padded, window, spans, bins, epoch)
        instrument, used_c = observation.instrument, np.isin(CHANNELS, observation.channels)
        notched_f = near_null(f, instrument.tdi, arm_spread(instrument.orbits), notch_width)
        weight_cf = np.zeros((3, f.size))
        for block in blocks(f.size):
            counted_cf = used_c[:, None] & ~notched_f[block]
            np.divide(4 / duration, observation.psd(f[block]), out=weight_cf[:, block], where=counted_cf)
        return cls(f, strain_cf, weight_cf, epoch, window, observation.noisy)

    def inner(self, first_cf: Complex, second_cf: Complex) -> float:
        """Return (a|b) for two spectra on the same first bins."""
        weight_cf = self.weight_cf[:, : first_cf.shape[1]]
        parts = (first_cf.real, second_cf.real), (first_cf.imag, second_cf.imag)
        return float(sum(np.einsum("cf,cf,cf->", weight_cf, *pair) for pair in parts))

    def snr_squared(self, strain_cf: Complex) -> float:
        """Return (h|h)."""
        return self.inner(strain_cf, strain_cf)

    def ln_likelihood(self, signal_cf: Complex) -> float:
        """Return (d|h) - (h|h) / 2."""
        return self.inner(self.strain_cf - signal_cf / 2, signal_cf)

    def pieces(self, f_min: float, f_max: float, size: int = BLOCK) -> Iterator["Spectrum"]:
        """Cut the bins from `f_min` to `f_max` into pieces of at most `size`."""
        start, end = np.searchsorted(self.f, f_min), np.searchsorted(self.f, f_max, side="right")
        for bins in blocks(int(end), int(start), size):
            arrays: dict[str, Any] = {
                name: value[..., bins] for name, value in vars(self).items() if isinstance(value, np.ndarray)
            }
            yield replace(self, **arrays)


def windowed_transform(
    strain_ct: Real, grid: TimeGrid, window: Window, spans: Sequence[float], bins: slice, epoch: float
) -> Complex:
    """Return some `bins` of the spectrum (1/Hz) of windowed samples, which are padded with zeros to fill `grid`.

    `spans` has, for each channel that is wanted, the span over which `Window.apply` measures a trend.
    """
    f = np.arange(bins.start, bins.stop) / (grid.size * grid.step)
    strain_cf, padded_t = np.zeros((3, f.size), complex), np.zeros(grid.size)
    factor_f = grid.step * np.exp(2j * np.pi * f * (epoch - grid.start))
    for strain_f, strain_t, span in zip(strain_cf, strain_ct, spans):
        padded_t[: strain_t.size], padded_t[strain_t.size :] = strain_t, 0.0
        window.apply(padded_t, grid, span)
        np.multiply(np.fft.rfft(padded_t)[bins], factor_f, out=strain_f)
    return strain_cf
