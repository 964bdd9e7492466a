"""The adapter for models that give their modes in time. Inside it, times are in units of the total mass."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mpirift.constants import DAY
from mpirift.errors import WaveformError
from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.binary import Binary, time_to_merger
from mpirift.waveforms import nufft
from mpirift.waveforms.chirp import Chirp, Timing, excess_phase
from mpirift.waveforms.conventions import PROBE, checked_origin, generated_modes, inspiral_amplitudes, quarter_turns
from mpirift.waveforms.frequency_domain import FrequencyDomainModel
from mpirift.waveforms.harmonics import Mode, distinct_modes, half_orders, with_radial_harmonics
from mpirift.waveforms.interface import Model, Origin, PrecessingWaveform, Reach
from mpirift.waveforms.lal_models import phenom_xhm
from mpirift.waveforms.mode_series import ModeSeries, SampledModes, align
from mpirift.waveforms.moving_frame import FrameInTime, sideband_places, stacked_sidebands, twisted
from mpirift.waveforms.nufft import Band, Chunk, Edge
from mpirift.waveforms.radial_harmonics import RadialHarmonics, Tracks

#: (binary, modes, step, duration) -> the modes from at least `duration` before the merger, in the model's conventions.
RawSeries = Callable[[Binary, tuple[Mode, ...], float, float], ModeSeries]

#: The frequency above which the spectra are cut: past the (5,5) ringdown of the fastest-spinning remnant.
CUTOFF = 0.45
#: No model is asked for more samples than this, which take it about 2 GB.
MAX_MODEL_SAMPLES = 10_000_000
#: A series must go on for this long after its peak.
MIN_RINGDOWN = 50.0
#: An eccentric signal may last longer than this (s) only if the highest harmonic that is followed stays this weak.
_SHORT, _MAX_HIGHEST = 20 * DAY, 0.04
#: LAL's IMRPhenomTHM goes wrong beyond this step, and corrupts memory at 600.
MAX_COARSE_STEP = 90.0

_FINE_STEP = 0.5
_NYQUIST_STEP = 1.25  # resolves any (5,5) ringdown
_MANY_SAMPLES = 1e6
_MIN_INSPIRAL = 1000.0
_MAX_RINGDOWN = 500.0
# The taper's error in the spectrum falls below 3e-5 this many of its widths after the taper's centre.
_SETTLING = 4.6
# A taper lasts at least this many cycles of the (2,2) mode.
_FEWEST_CYCLES = 4
# A precessing model starts below this share of its reference frequency.
_BEFORE_REFERENCE = 0.9
# Sidebands reach this many times as high in frequency as their mode.
_SIDEBAND_SPREAD = 1.25


@dataclass(frozen=True)
class TimeDomainModel(Model):
    """A model given by `raw_series`.

    `exact` varies every numerical choice of the adapter, so that the accuracy check sees their errors: the taper,
    the coarse step, and the rate at which each chunk is read. The model's merger stays the same.
    """

    raw_series: RawSeries
    #: Whether the model's inspiral is right at a long step too. A second, coarse call then covers the early part.
    any_step: bool = False
    #: A further limit on that call's step, if the model has one.
    longest_step: Callable[[Binary], float] | None = None
    #: Whether the orbit may be eccentric, so that each mode holds several frequencies at once.
    eccentric: bool = False

    def generate(self, binary: Binary, reach: Reach, exact: bool = False) -> TimeDomainWaveform:
        try:
            return self._generate(binary, reach, exact)
        except (WaveformError, RuntimeError) as error:
            raise WaveformError(f"{self.name} failed at {binary}: {error}") from error

    def with_modes(self, modes: Iterable[Mode] = ()) -> Model:
        chosen = super().with_modes(modes)
        return replace(chosen, modes=with_radial_harmonics(chosen.modes)) if self.eccentric else chosen

    def objection(self, binary: Binary, reach: Reach) -> str | None:
        # Still higher harmonics get the response at the main one's t(f), so LISA must move little while they matter.
        if not self.eccentric or min(reach.duration, time_to_merger(binary.chirp_mass, reach.f_min)) <= _SHORT:
            return None
        try:
            tracks = self.generate(binary, reach).tracks
        except WaveformError:  # The analysis will say why.
            return None
        assert tracks is not None
        latest = float(tracks.time_p[tracks.highest_p > _MAX_HIGHEST].max(initial=-np.inf))
        if (longest := max(-latest * binary.time_scale, _SHORT)) >= reach.duration:
            return None
        return (
            f"until {longest / DAY:.3g} days before the merger the orbit is too eccentric for the harmonics that are "
            "followed, which hold to about 0.25; begin the data then, or raise f_min"
        )

    def _generate(self, binary: Binary, reach: Reach, exact: bool) -> TimeDomainWaveform:
        m_max = max(m for _, m in self.modes)
        duration, rise = self._rise(binary, reach)
        start = rise.outer
        # The true frequency lies within 20% of the chirp's. Periastron passages reach much higher, and below zero.
        spread = (4 if self.eccentric else 1) * (_SIDEBAND_SPREAD if self.is_precessing else 1)
        band = Band(Chirp.of(binary), 1.2 * m_max / 2 * spread, CUTOFF, 0.4 * self.eccentric)
        kept = replace(band, factor=3 * band.factor) if exact else band

        modes = generated_modes(self)
        unit_m, row_m = np.ones(len(self.modes), complex), [modes.index(mode) for mode in self.modes]
        late, join = self._late(binary, modes, -start)
        if late.last < MIN_RINGDOWN:
            raise WaveformError(f"the ringdown must last {MIN_RINGDOWN:.0f} M after the peak, not {late.last:.0f}")
        fall = Edge.from_outer(min(late.last, _MAX_RINGDOWN), -2.0)
        earliest, factor_m = late, unit_m
        if join is not None:
            step = min(
                1 / (band.highest(join.inner) + 3 * nufft.leakage([join])),
                MAX_COARSE_STEP,
                self.longest_step(binary) if self.longest_step else np.inf,
            )
            if exact:
                step = float(np.clip(-start / _MANY_SAMPLES, step / 3, 0.9 * step))
            early = self._early(binary, modes, step, max(-start, -join.outer))
            earliest, factor_m = align(early, late, join.outer, join.inner)
        # A series may start half a width into the taper, which is below 4e-6 there.
        if is_short := earliest.first > start + rise.width / 2:
            rise = self._late_rise(binary, reach.least or reach, earliest.first)
        # An eccentric orbit's high harmonics are in the band during any taper, so another taper would differ.
        elif exact and not self.eccentric:
            rise = Edge.from_outer(start, 0.9 * rise.width)
        harmonics = None
        if self.eccentric:
            in_data = self._rise(binary, reach.least or reach)[0]
            harmonics = RadialHarmonics.of(late, self.modes, Chirp.of(binary), in_data)
        pieces = [_Piece(harmonics or late, unit_m, join or rise, fall)]
        if join is not None:
            pieces.append(_Piece(earliest, factor_m[row_m], rise, join.complement))
        parts = _transformed(pieces, kept)
        time, azimuth, factor_m = _origin(nufft.spectra(parts, PROBE)[np.equal(row_m, 0)].sum(axis=0), late, binary)
        f_low = None if self.eccentric or is_short else _frequency(earliest, -duration)
        common = self.modes, binary, parts, time, factor_m[row_m] * binary.time_scale, f_low
        if late.frame is None:
            return TimeDomainWaveform(*common, tracks=harmonics.tracks(time) if harmonics else None)
        origin = Origin((late.offset + time) * binary.time_scale, azimuth)
        return _TwistedWaveform(*common, _transformed(pieces, kept, late.frame), origin)

    def _rise(self, binary: Binary, reach: Reach) -> tuple[float, Edge]:
        """Return how long before the merger the signal is needed, and a taper whose effect has died out by then."""
        chirp = Chirp.of(binary)
        needs = []
        for _, m in distinct_modes(self.modes):
            f_needed = 2 * reach.f_min * binary.time_scale / (m + 3 * self.eccentric)
            tau = min(1.05 * reach.duration / binary.time_scale, chirp.longest_time_to_merger(f_needed))
            tau = max(tau, _MIN_INSPIRAL)
            needs.append((tau, chirp.coherence_time(tau, m)))
        width = max(width for _, width in needs)
        # A taper of width w changes a mode of coherence time T by a Gaussian in t(f), of width hypot(w, T^2 / w).
        centre = max(tau + _SETTLING * np.hypot(width, coherence**2 / width) for tau, coherence in needs)
        return max(needs)[0], Edge(-centre, width)

    def _late_rise(self, binary: Binary, reach: Reach, first: float) -> Edge:
        """Return a taper from the series' `first` time that ends before the data begin, or settles below their band."""
        rise, room = self._rise(binary, reach)[1], -first - reach.duration / binary.time_scale
        if first <= rise.outer + rise.width / 2:
            return Edge.from_outer(first, rise.width)
        if room < (shortest := _FEWEST_CYCLES / Chirp.of(binary).frequency(-first)):
            needed = min(reach.duration / binary.time_scale + shortest, -rise.outer)
            raise WaveformError(
                f"the waveform starts {-first * binary.time_scale / DAY:.3g} days before the merger, but the data and "
                f"a short taper need {needed * binary.time_scale / DAY:.3g}; shorten the data or raise f_min"
            )
        return Edge.between(first, first + room)

    def _late(self, binary: Binary, modes: tuple[Mode, ...], duration: float) -> tuple[ModeSeries, Edge | None]:
        """Return the finely sampled series, and the edge that joins it to a coarse one if one is needed."""
        late_duration, join = self._split(binary, duration)
        return self._call(binary, modes, fine_step(late_duration), late_duration), join

    def _split(self, binary: Binary, duration: float) -> tuple[float, Edge | None]:
        """Return how much of the `duration` is finely sampled, and the edge that joins that to the rest."""
        # The longer the signal, the more a longer coarse step saves, and that needs an earlier join.
        late_duration = float(np.clip(duration / 150, 5000, 40000))
        # An eccentric orbit's harmonics must be followed through one series.
        if self.any_step and not self.eccentric and duration > 2 * late_duration:
            return late_duration, join_edge(binary, late_duration)
        return duration, None

    def _early(self, binary: Binary, modes: tuple[Mode, ...], step: float, duration: float) -> SampledModes:
        """Return the coarsely sampled series."""
        series = self._call(binary, modes, step, duration)
        if not isinstance(series, SampledModes):
            raise WaveformError("with any_step, the times must be evenly spaced at the step asked for")
        return series

    def _call(self, binary: Binary, modes: tuple[Mode, ...], step: float, duration: float) -> ModeSeries:
        series = self._bounded_call(binary, modes, step, duration)
        if 0 < -series.first < duration:  # spins, eccentricity or new physics hastened the inspiral
            series = self._bounded_call(binary, modes, step, 1.2 * duration * min(duration / -series.first, 2) ** 1.5)
        return series

    def _bounded_call(self, binary: Binary, modes: tuple[Mode, ...], step: float, duration: float) -> ModeSeries:
        return self.raw_series(binary, modes, step, checked_length(binary, step, duration))


def fine_step(duration: float) -> float:
    """Return the step for a merger. Its kinks ask for the finest, but they count for little in a long signal."""
    return float(np.clip(duration / 1e5, _FINE_STEP, _NYQUIST_STEP))


def checked_length(binary: Binary, step: float, duration: float) -> float:
    """Return the `duration`, or raise WaveformError if it has too many samples."""
    if duration > MAX_MODEL_SAMPLES * step:
        raise WaveformError(
            f"the {duration * binary.time_scale / DAY:.0f} days that the data need would take more "
            f"than {MAX_MODEL_SAMPLES:.0e} samples; shorten the data, raise f_min or drop high modes"
        )
    return duration


def precessing_start(binary: Binary, step: float, duration: float) -> float:
    """Return the frequency from which a precessing model lasts `duration`, and passes its reference frequency."""
    chirp = Chirp.of(binary)
    f_start = min(chirp.start_frequency(duration), _BEFORE_REFERENCE * binary.reference_frequency * binary.time_scale)
    checked_length(binary, step, chirp.time_to_merger(f_start))
    return f_start


def join_edge(binary: Binary, duration: float) -> Edge:
    """Return the edge over which a series that starts `duration` before the merger takes over from an earlier one."""
    width = min(0.7 * Chirp.of(binary).coherence_time(duration), duration / 15)
    return Edge.from_outer(-duration, width)


class _Piece(NamedTuple):
    """The first modes of a series, each times its factor, between two edges."""

    series: ModeSeries | RadialHarmonics
    factor_m: Complex
    rise: Edge
    fall: Edge


def _transformed(pieces: list[_Piece], band: Band, frame: FrameInTime | None = None) -> list[Chunk]:
    """Return the chunks of the modes or, given their frame, those of their sidebands."""
    parts = list[Chunk]()
    for series, factor_m, rise, fall in pieces:
        if frame is None:
            parts += nufft.chunks(series.read, factor_m, rise, fall, band)
        else:
            modes = series.modes[: factor_m.size]
            read = partial(_read_sidebands, series, modes, frame)
            parts += nufft.chunks(read, factor_m[sideband_places(modes)[1]], rise, fall, band)
    if not all(np.isfinite(part.strain_fm.sum()) for part in parts):
        raise WaveformError("the waveform is not finite")
    return parts


def _read_sidebands(
    series: ModeSeries | RadialHarmonics,
    modes: tuple[Mode, ...],
    frame: FrameInTime,
    first: float,
    last: float,
    max_step: float,
) -> tuple[Real, Complex]:
    t, strain_mt = series.read(first, last, max_step)
    return t, twisted(modes, strain_mt, frame(t))


def _frequency(series: ModeSeries, time: float) -> float:
    t, strain_mt = series.read(time, time + 2 * MAX_COARSE_STEP, 1.0)
    return float(np.angle(strain_mt[0, 1] / strain_mt[0, 0]) % (2 * np.pi) / (2 * np.pi * (t[1] - t[0])))


def _origin(probe_f: Complex, late: ModeSeries, binary: Binary) -> tuple[float, float, Complex]:
    """Return the peak's time, `Origin.azimuth`, and the factors that give each mode the common phase and sign.

    `probe_f` is the whole (2,2) mode at `PROBE`.
    """
    t, strain_mt = late.read(-3000, 150, 2.0)
    phase_t = np.unwrap(np.angle(strain_mt[0]))
    inspiral = t < 0.8 * t[0]
    velocity = np.cbrt(np.gradient(phase_t, t)[inspiral].mean() / 2)
    if not velocity > 0:
        raise WaveformError("the (2,2) phase rises with time, but h_lm must turn as exp(-i m phi); conjugate the modes")
    time, phase = checked_origin(probe_f)
    # Odd modes need the phase modulo 4 pi. The unwrapped phase in time, within a radian of it, gives the turns.
    phase += 2 * np.pi * np.round((np.interp(time, t, phase_t) - phase) / (2 * np.pi))
    half_m = np.array([m / 2 for _, m in late.modes])
    measured_m = np.mean(strain_mt[:, inspiral] * np.exp(-1j * np.outer(half_m, phase_t[inspiral])), axis=1)
    overlap_m = measured_m * inspiral_amplitudes(late.modes, binary, velocity).conj()
    n_quarters, sign_m = quarter_turns(late.modes, overlap_m)
    return time, (phase - np.pi * n_quarters) / 2, np.exp(-1j * half_m * phase) * sign_m


@dataclass(frozen=True)
class TimeDomainWaveform:
    """The transformed chunks of one signal."""

    modes: tuple[Mode, ...]
    binary: Binary
    parts: list[Chunk]
    #: Our time zero, on the series' own axis.
    peak_time: float
    factor_m: Complex
    #: The lowest (2,2) frequency that is complete, or None if the spectrum's phase gives no t(f).
    f_low: float | None
    #: Those of an eccentric orbit's harmonics.
    tracks: Tracks | None = field(default=None, kw_only=True)

    @property
    def f_max(self) -> float:
        return CUTOFF / self.binary.time_scale

    def spectra(self, f: Real) -> Complex:
        strain_mf = nufft.spectra(self.parts, f * self.binary.time_scale, self.peak_time)
        strain_mf *= self.factor_m[:, None]
        return strain_mf

    def times(self, f: Real) -> Real:
        time_mf = self._timing.times(self.modes, f := f * self.binary.time_scale)
        for time_f, (ln_f_p, stretch_p) in zip(time_mf, self._stretches):
            time_f *= np.interp(np.log(f), ln_f_p, stretch_p)
        return time_mf * self.binary.time_scale

    @cached_property
    def _stretches(self) -> list[tuple[Real, Real]]:
        """For each harmonic, ln f along its track, and its time there over the circular binary's."""
        if self.tracks is None or not self.tracks.time_p.size:
            return []
        return [
            (np.log(f_p), self.tracks.time_p / np.minimum(self._timing.times(((2, 2),), f_p / half)[0], -1.0))
            for f_p, half in zip(self.tracks.frequency_mp, half_orders(self.modes), strict=True)
        ]

    def inspiral_phase(self, tau: float) -> float:
        """Return the phase of h_{2,-2}(t), with all its turns, at `tau` seconds before the merger."""
        chirp = Chirp.of(self.binary)
        time_scale = self.binary.time_scale
        timing = self._timing
        tau /= time_scale
        f_low = np.interp(-tau, timing.times(((2, 2),), timing.f)[0], timing.f)
        f = np.geomspace(f_low, timing.f[-1], timing.f.size)
        spectrum_phase = chirp.phase(f) + excess_phase(chirp, f, self.spectra(f / time_scale)[0])
        # The stationary-phase approximation: arg h(f) = phase(t) - 2 pi f t + pi/4, at t = t(f).
        return float(spectrum_phase[0] - 2 * np.pi * f_low * tau - np.pi / 4)

    @cached_property
    def _timing(self) -> Timing:
        chirp = Chirp.of(self.binary)
        time_scale = self.binary.time_scale
        if self.f_low is not None:
            return Timing.of(chirp, lambda f: self.spectra(f / time_scale)[0], self.f_low)
        # An eccentric spectrum beats, and a short taper leaves ripples. The circular binary's t(f) is smooth.
        circular = FrequencyDomainModel("IMRPhenomXAS", ((2, 2),), phenom_xhm, 0.3).generate(self.binary, Reach(0, 0))
        return Timing.of(chirp, lambda f: circular.spectra(f / time_scale)[0], 1e-4)


@dataclass(frozen=True)
class _TwistedWaveform(TimeDomainWaveform, PrecessingWaveform):
    sideband_parts: list[Chunk]
    own_origin: Origin

    @property
    def origin(self) -> Origin:
        return self.own_origin

    def sidebands(self, f: Real) -> Complex:
        strain_bf = nufft.spectra(self.sideband_parts, f * self.binary.time_scale, self.peak_time)
        strain_bf *= self.factor_m[sideband_places(self.modes)[1], None]
        return stacked_sidebands(self.modes, self.spectra(f), strain_bf)
