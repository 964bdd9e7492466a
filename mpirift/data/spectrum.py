"""A segment of data in the frequency domain, with its holes filled: all that the likelihood knows of the data."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mpirift.data.inner_product import ChannelGroup, InnerProduct, memory
from mpirift.data.observation import Observation
from mpirift.data.time_series import Rows, fast_length
from mpirift.errors import InputError
from mpirift.limits import require_memory
from mpirift.lisa.fade import EXACT, Fade, Sweep
from mpirift.lisa.signal import arrival_time, signal_spectra
from mpirift.numerics.arrays import BLOCK, Complex, Range, Real, blocks
from mpirift.numerics.fastmath import phasors
from mpirift.parameters.parameter import Source
from mpirift.waveforms.harmonics import Mode
from mpirift.waveforms.interface import Waveform

#: Measured bytes for each sample of the circle, and for each Fourier bin of all a likelihood's arrays.
_SAMPLE_BYTES, _BIN_BYTES = 64, 200
_REMEDY = "shorten the data, lower f_max, raise f_min"


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The data within a band. For any template h, (d|h) = Re sum of `weight_cf` `strain_cf` conj(h), exactly."""

    #: The Fourier bins, evenly spaced, in Hz.
    f: Real
    #: A, E and T in 1/Hz, with time counted from `epoch`.
    strain_cf: Complex
    #: 4 df / PSD. Zero for unused channels, and in the notches at the TDI nulls.
    weight_cf: Real
    epoch: float
    product: InnerProduct
    #: A filled, orthonormal basis (axis r) of the observation's nuisances. The data and `filled` signals lack it.
    nuisance_rcf: Complex

    @classmethod
    def of(cls, observation: Observation, times: Range, epoch: float, band: Range = (0.0, np.inf)) -> Spectrum:
        """Transform what was observed within `times`, on a circle that has room for all of those, within `band`."""
        series = (part := observation.between(*times)).series
        if not series.grid.size:
            raise InputError(
                f"there are no data between {times[0]:.10g} and {times[1]:.10g} s: they run from "
                f"{observation.start_time:.10g} to {observation.end_time:.10g} s, with "
                f"{len(observation.series.gaps)} gaps"
            )
        step, f_low, f_high = series.grid.step, max(band[0], observation.f_min), min(band[1], observation.f_max)
        size = fast_length(int(max(times[1] - times[0], step * series.grid.size + memory(observation)) / step))
        duration = size * step
        bins = slice(int(np.ceil(f_low * duration)), min(int(f_high * duration) + 1, size // 2))
        if bins.stop - bins.start < 2:
            raise InputError(f"{duration:.6g} s of data resolve no frequencies between {f_low:g} and {f_high:g} Hz")
        require_memory(
            _SAMPLE_BYTES * size + _BIN_BYTES * (bins.stop - bins.start),
            "[data]",
            f"analysing a segment of {size:.3g} samples up to {f_high:.3g} Hz",
            _REMEDY,
        )
        f, product = np.arange(bins.start, bins.stop) / duration, InnerProduct(part.without_samples, size)
        empty_rcf = np.zeros((0, 3, f.size), complex)
        self = cls(f, np.zeros((3, f.size), complex), product.weights(bins), epoch, product, empty_rcf)
        factor_f = self._from_circle(f)
        for group in product.groups:
            strain_gf = np.fft.rfft(_bridged([series.strain_ct[c] for c in group.channels], series.gaps, size))
            group.fill(strain_gf := group.filling.mixed(strain_gf))
            for c, strain_f in zip(group.channels, strain_gf, strict=True):
                np.multiply(strain_f[bins], factor_f, out=self.strain_cf[c])
        return self._without_nuisances() if observation.nuisances else self

    def _without_nuisances(self) -> Spectrum:
        self = replace(self, nuisance_rcf=self.basis(cf for make in self.observation.nuisances for cf in make(self)))
        self._project(self.strain_cf, self.strain_cf)
        return self

    def basis(self, signals: Iterable[Complex]) -> Complex:
        """Return filled, orthonormal series whose span leaves no more than an SNR of 1 of each of some signals."""
        basis_rcf = np.zeros((0, *self.strain_cf.shape), complex)
        for signal_cf in signals:
            # Filling is the costly step, and only lowers a norm.
            if self.inner(signal_cf, signal_cf) - np.sum(self._along(basis_rcf, signal_cf) ** 2) < 1:
                continue
            require_memory(2 * basis_rcf.nbytes, "[data]", "fitting what overlaps the signal", _REMEDY)
            new_cf = self.filled(signal_cf)
            for _ in range(2):  # The second time removes the round-off.
                new_cf -= np.tensordot(self._along(basis_rcf, new_cf), basis_rcf.view(float), 1).view(complex)
            if (square := self.inner(new_cf, new_cf)) > 1:
                basis_rcf = np.concatenate([basis_rcf, new_cf[None] / np.sqrt(square)])
        return basis_rcf

    def _along(self, basis_rcf: Complex, strain_cf: Complex) -> Real:
        return basis_rcf.reshape(-1, strain_cf.size).view(float) @ (strain_cf * self.weight_cf).ravel().view(float)

    def _project(self, filled_cf: Complex, strain_cf: Complex) -> None:
        if self.nuisance_rcf.size:
            filled_cf -= np.tensordot(self._along(self.nuisance_rcf, strain_cf), self.nuisance_rcf, 1)

    @property
    def observation(self) -> Observation:
        """The segment's times and gaps, the instrument and the noise, without the samples."""
        return self.product.observation

    @property
    def noisy(self) -> bool:
        """Whether the data hold noise, and not only signals."""
        return self.observation.noisy

    @property
    def observed_time(self) -> float:
        """The seconds that the observed samples span."""
        return float(np.diff(self.observation.series.edge_ib).sum())

    def at_epoch(self, epoch: float) -> Spectrum:
        """Return the same data with time counted from another epoch."""
        if epoch == self.epoch:
            return self
        shift_f = phasors(self.f * (epoch - self.epoch))
        return replace(self, strain_cf=self.strain_cf * shift_f, nuisance_rcf=self.nuisance_rcf * shift_f, epoch=epoch)

    def bins(self, f: Real) -> slice:
        """Return where some adjacent Fourier bins lie among all of the circle's."""
        first = round(f[0] * self.product.size * self.product.grid.step)
        return slice(first, first + f.size)

    def _from_circle(self, f: Real) -> Complex:
        """Return the factor that turns a real FFT on the circle into a spectrum."""
        grid = self.product.grid
        return grid.step * phasors(f * (self.epoch - grid.start))

    def _on_circle(self, f: Real, signal_cf: Complex, factor_f: Complex) -> Iterator[tuple[ChannelGroup, Complex]]:
        for group in self.product.groups:
            strain_gf = np.zeros((len(group.channels), self.product.size // 2 + 1), complex)
            for c, strain_f in zip(group.channels, strain_gf, strict=True):
                np.divide(signal_cf[c], factor_f, out=strain_f[self.bins(f)])
            yield group, strain_gf

    def filled(self, signal_cf: Complex, f: Real | None = None) -> Complex:
        """Return a signal as the data would show it. It is given at the band's bins, or at more of them, `f`."""
        f = self.f if f is None else f
        filled_cf, factor_f = np.zeros_like(self.strain_cf), self._from_circle(f)
        in_band_f = factor_f[self.bins(self.f).start - self.bins(f).start :][: self.f.size]
        for group, strain_gf in self._on_circle(f, signal_cf, factor_f):
            group.fill(strain_gf)
            for c, strain_f in zip(group.channels, strain_gf, strict=True):
                np.multiply(strain_f[self.bins(self.f)], in_band_f, out=filled_cf[c])
        # The band cuts off a little of each filling, so only the signal itself gives what `snr_squared` has.
        self._project(filled_cf, signal_cf if f is self.f else filled_cf)
        return filled_cf

    def inner(self, first_cf: Complex, second_cf: Complex) -> float:
        """Return (a|b), if one of the two is the data or has been `filled`."""
        parts = (first_cf.real, second_cf.real), (first_cf.imag, second_cf.imag)
        return float(sum(np.einsum("cf,cf,cf->", self.weight_cf, *pair) for pair in parts))

    def snr_squared(self, signal_cf: Complex) -> float:
        """Return (h|h), exactly."""
        on_circle = self._on_circle(self.f, signal_cf * (self.weight_cf > 0), self._from_circle(self.f))
        unobserved = sum(group.unobserved(strain_gf) for group, strain_gf in on_circle)
        if self.nuisance_rcf.size:
            unobserved += float(np.sum(self._along(self.nuisance_rcf, signal_cf) ** 2))
        return self.inner(signal_cf, signal_cf) - unobserved

    def ln_likelihood(self, signal_cf: Complex) -> float:
        """Return (d|h) - (h|h) / 2, exactly. This is the slow form, with which the others are compared."""
        return self.inner(self.strain_cf, signal_cf) - self.snr_squared(signal_cf) / 2

    def fade(self, waveform: Waveform, modes: Sequence[Mode], lisa_time: float, f_min: float) -> Fade:
        """Return the fade with which a waveform fits on the circle, and is unchanged at the observed samples."""
        return Sweep.of(waveform, modes, f_min).fade(self.observation.series.edge_ib - lisa_time, EXACT)

    def signal(self, waveform: Waveform, modes: tuple[Mode, ...], source: Source) -> Callable[[Real], Complex]:
        """Return the function that gives a source's A, E and T as a template for these data, at any frequencies."""
        instrument = self.observation.instrument
        fade = self.fade(waveform, modes, arrival_time(instrument, source), self.observation.f_min)
        return partial(signal_spectra, waveform, modes, source, instrument, epoch=self.epoch, fade=fade)

    def pieces(self, f_min: float, f_max: float, size: int = BLOCK) -> Iterator[Spectrum]:
        """Cut the bins from `f_min` to `f_max` into pieces of at most `size`."""
        start, end = np.searchsorted(self.f, f_min), np.searchsorted(self.f, f_max, side="right")
        for bins in blocks(int(end), int(start), size):
            arrays = {name: getattr(self, name)[..., bins] for name in ("f", "strain_cf", "weight_cf", "nuisance_rcf")}
            yield replace(self, **arrays)


def _bridged(channels: Sequence[Real], gaps: Sequence[Rows], size: int) -> Real:
    """Return samples on the circle, with a straight line across each hole. The filling then has little to mend."""
    circle_gt = np.empty((len(channels), size))
    for circle_t, strain_t in zip(circle_gt, channels, strict=True):
        circle_t[: strain_t.size] = strain_t
        for first, last in (*gaps, (strain_t.size, size)):
            circle_t[first:last] = np.linspace(circle_t[first - 1], circle_t[last % size], last - first + 2)[1:-1]
    return circle_gt
