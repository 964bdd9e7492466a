"""Write a waveform as numbers that change slowly with the binary, so that they can be fitted over a posterior.

Mode m is a remainder times exp(i m/2 carrier(2 f / m)). The carrier is IMRPhenomXAS's (2,2) phase, plus a line and a
spline that follow what the model's phase has beyond that. The spline's and the remainder's knots stay at the same
frequencies in the inspiral, where all waveforms of a posterior are alike, and move with the ringdown at the merger.

A precessing mode's sidebands share its carrier. Their remainders are further rows, after those of the modes.
An eccentric orbit's harmonics have a further fast phase, from the advance of its periastron, which is taken from the
first waveform.

Axis j runs over the carrier's coefficients, k over the remainder's knots, and g over the carrier's grid.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mpirift.errors import WaveformError
from mpirift.numerics.arrays import Complex, Integer, Real
from mpirift.numerics.fastmath import phasor, scaled
from mpirift.numerics.jit import helper, kernel
from mpirift.parameters.binary import Binary
from mpirift.waveforms.chirp import Chirp
from mpirift.waveforms.conventions import ANCHOR, PROBE, TIMED_PROBE, find_origin
from mpirift.waveforms.harmonics import Mode, half_orders, polarisations, radial_orders
from mpirift.waveforms.interface import Origin, PrecessingWaveform, Reach, Waveform, basis_spectra
from mpirift.waveforms.lal_models import phenom_xas_phase, phenom_xhm
from mpirift.waveforms.moving_frame import sideband_places, stacked_sidebands
from mpirift.waveforms.remnant import Remnant
from mpirift.waveforms.tabulated import cubic_weights

#: Steps in ln f: of the carrier's grid, of its spline, and the longest of the remainder's knots.
_GRID_STEP, _SPLINE_STEP, _KNOT_STEP = 1 / 32, 1 / 4, 1 / 128
#: The knots are made denser, up to this many, until the interpolation between them errs by less than this in SNR.
_MAX_KNOTS, _KNOT_ERROR = 6000, 0.006
#: In ln(f / ringdown frequency): where the knots begin to move, over what width, and where the spline and its fit end.
_BEND, _BEND_WIDTH, _SPLINE_END, _FIT_END = -1.2, 0.35, -0.5, -0.1
#: The carrier's frequency, times the total mass, approaches this from below. IMRPhenomXAS ends a little higher.
_HIGHEST = 0.25
#: The weight of a co-precessing mode beside that of its sidebands. It is not observed, but guides the relative binning.
_UNSEEN = 0.01
#: A precessing waveform's origin takes this many numbers: its time, and the cosine and sine of an angle.
_N_ORIGIN = 3

#: Frequencies (Hz) -> the SNR^2 per unit of ln f of a strain of one in each mode.
Weigh = Callable[[Real], Real]


class Code(NamedTuple):
    """One waveform's numbers, or those of several along a first axis."""

    #: The carrier's coefficients, followed by any origin's numbers.
    carrier_j: Real
    remainder_mk: Complex


@dataclass(frozen=True, eq=False)
class Encoding:
    """The knots and the units, which are fixed by one waveform in the posterior."""

    #: Each mode's `half_orders`.
    half_m: Real
    #: That waveform's ringdown frequency (Hz), and its strain there over (chirp mass)^(5/6).
    f_ring: float
    unit: float
    #: The model's highest frequency, times the total mass.
    cutoff: float
    #: The places of the first knot and of the start of the carrier's fit, as ln(f / f_ring), and the knots' step.
    first: float
    fit_start: float
    step: float
    #: The SNR^2 of a change of one in the remainder at each knot.
    weight_mk: Real
    #: Each mode's l if the binary precesses, and else empty.
    ell_m: Integer = field(default_factory=lambda: np.zeros(0, int))
    #: If it is eccentric, each mode's m / 2, and its further phase on the carrier's grid. Else they are empty.
    azimuth_m: Real = field(default_factory=lambda: np.zeros(0))
    advance_mg: Real = field(default_factory=lambda: np.zeros((0, 0)))

    @classmethod
    def about(cls, waveform: Waveform, modes: tuple[Mode, ...], binary: Binary, reach: Reach, weigh: Weigh) -> Encoding:
        """Return an encoding that resolves this waveform, over the `reach` for which it was made."""
        chirp, time_scale, half_m = Chirp.of(binary), binary.time_scale, half_orders(modes)
        f_ring, duration = _ringdown_frequency(binary), reach.duration / time_scale
        f_first = min(max(reach.f_min, chirp.start_frequency(1.5 * duration) / time_scale / 2.5), 0.1 * f_ring)
        f = np.geomspace(max(reach.f_min / half_m.max(), f_first / 2), f_ring, 512)
        f_fitted = min(f[np.flatnonzero(waveform.times(f)[0] < -reach.duration).max(initial=0)], 0.2 * f_ring)
        unit = abs(waveform.spectra(np.array([0.9 * f_ring]))[0, 0]) / binary.chirp_mass ** (5 / 6)
        first, span = np.log(min(f_first, f_fitted) / f_ring) - 0.05, np.log(waveform.f_max / f_ring) + 0.1
        plain = cls(half_m, f_ring, unit, waveform.f_max * time_scale, first, np.log(f_fitted / f_ring), 0, np.zeros(0))
        if isinstance(waveform, PrecessingWaveform):
            plain = replace(plain, ell_m=np.array([ell for ell, _ in modes]))
        step = _KNOT_STEP
        while True:
            f = f_ring * np.exp(np.arange(first, span, step))
            weight_mk = weigh(f)[plain._mode_of_row] * step * plain._scale(binary) ** 2
            weight_mk[: plain.ell_m.size] *= _UNSEEN
            encoding = replace(plain, step=step, weight_mk=weight_mk)
            if any(radial_orders(modes)):
                encoding = encoding._following(waveform, modes, binary)
            copy, between = encoding.waveform(binary, encoding.code(waveform, binary)), encoding.between
            error_mk = (plain._rows(copy, between) - plain._rows(waveform, between)) / plain._scale(binary)
            if np.sum(encoding.weight_mk * abs(error_mk) ** 2) < _KNOT_ERROR**2 or 2 * f.size > _MAX_KNOTS:
                return encoding
            step /= 2

    def _following(self, waveform: Waveform, modes: tuple[Mode, ...], binary: Binary) -> Encoding:
        """Return the encoding whose fast phases have the t(f) of this waveform's harmonics."""
        f = self.f_ring * np.exp(self._ln_f_g)
        rate_mg = 2 * np.pi * f * (waveform.times(f) - self.waveform(binary, self.code(waveform, binary)).times(f))
        advance_mg = _GRID_STEP * (np.cumsum(rate_mg[:, ::-1], axis=1)[:, ::-1] - rate_mg / 2)
        return replace(self, azimuth_m=np.array([m / 2 for _, m in modes]), advance_mg=advance_mg)

    @property
    def n_coefficients(self) -> int:
        """The length of a code's `carrier_j`."""
        return self._n_carrier + _N_ORIGIN * self.is_precessing

    @property
    def is_precessing(self) -> bool:
        """Whether its waveforms have sidebands and an origin."""
        return self.ell_m.size > 0

    @cached_property
    def between(self) -> Real:
        """The frequencies (Hz) half way from each knot of the first waveform to the next."""
        return self.f_ring * np.exp(self._place_k + self.step / 2)

    def code(self, waveform: Waveform, binary: Binary) -> Code:
        """Return a waveform's numbers. May raise WaveformError."""
        shift, guide_g = self._guide(binary)
        place_f, solver_jf = self._fit
        f = self._frequencies(place_f, shift)
        ratio_f = waveform.spectra(f)[0] * self._turning(binary, guide_g, f)[0].conj()
        # Both phases are near zero at the merger, so the turns are counted from there.
        carrier_j = solver_jf @ np.unwrap(np.angle(ratio_f[::-1]))[::-1]
        # Beyond the model's end the remainder stays as it was there, since a step could not be fitted.
        f = np.minimum(self._frequencies(self._place_k, shift), (1 - 1e-6) * waveform.f_max)
        turning_mk = self._turning(binary, guide_g + _excess(self._ln_f_g, shift, carrier_j), f)
        if isinstance(waveform, PrecessingWaveform):
            angle = waveform.origin.azimuth - _rough_azimuth(binary)
            carrier_j = np.append(carrier_j, (waveform.origin.time / binary.time_scale, np.cos(angle), np.sin(angle)))
        return Code(carrier_j, self._rows(waveform, f) * turning_mk.conj()[self._mode_of_row] / self._scale(binary))

    def waveform(self, binary: Binary, code: Code) -> DecodedWaveform:
        """Invert `code`."""
        shift, guide_g = self._guide(binary)
        carrier_g = guide_g + _excess(self._ln_f_g, shift, code.carrier_j[: self._n_carrier])
        remainder_mk = np.multiply(code.remainder_mk, self._scale(binary), dtype=complex)
        common = self, binary, shift, carrier_g, remainder_mk
        return (
            _DecodedSidebands(*common, code.carrier_j[-_N_ORIGIN:]) if self.is_precessing else DecodedWaveform(*common)
        )

    def opposite(self, remainder_mk: Complex) -> Complex:
        """Return the remainders of the binary whose spins are turned half way round the orbit's axis.

        That is a half turn of the whole binary, and one of its orbit back, so sideband j of mode m gains (-1)^(j + m).
        """
        parities = [(-1) ** (j + m) for ell, m in self._twisted_modes for j in range(-ell, ell + 1)]
        return remainder_mk * np.array([1] * self.half_m.size + parities, np.float32)[:, None]

    def whitened(self, codes: Code) -> Real:
        """Return codes near their mean as vectors whose distances are SNRs, once time and phase are matched."""
        place_mk = self._place_k - np.log(self.half_m)[:, None]
        phase_mkj = self.half_m[:, None, None] * self._basis(place_mk.ravel())[:, 2:].reshape(*place_mk.shape, -1)
        mean_mk, root_mk = codes.remainder_mk.mean(axis=0, dtype=complex), np.sqrt(self.weight_mk)
        shift_xv = np.linalg.qr(self._shifts(1j * root_mk * mean_mk, self._mode_of_row).view(float).T)[0]
        spline_nj = (codes.carrier_j - codes.carrier_j.mean(axis=0))[:, 2 : self._n_carrier]
        change_nx = np.empty((len(spline_nj), 2 * mean_mk.size))
        for out_x, spline_j, remainder_mk in zip(change_nx, spline_nj, codes.remainder_mk):
            turn_mk = (phase_mkj @ spline_j)[self._mode_of_row]
            change_x = (root_mk * (remainder_mk - mean_mk + 1j * mean_mk * turn_mk)).ravel().view(float)
            out_x[:] = change_x - shift_xv @ (change_x @ shift_xv)
        return change_nx

    def difference(
        self, waveform: Waveform, other: Waveform, modes: tuple[Mode, ...], iota: float, snr: float
    ) -> Complex:
        """Return the whitened difference of two waveforms, with time and phase matched, if the first has this SNR.

        A row is one polarisation of a mode, seen from the inclination `iota`. The other's fast phase is taken out.
        """
        mode_of_row, n_modes = np.arange(len(modes)).repeat(2), len(modes)
        root_mk = np.sqrt(self.weight_mk[:n_modes])[mode_of_row]
        first_jmk, second_jmk = (basis_spectra(item, self.between) for item in (waveform, other))
        first_mk, second_mk = (
            root_mk * polarisations(modes, strain_jmk, iota, 0.0, 0.0).reshape(root_mk.shape)
            for strain_jmk in (first_jmk, second_jmk)
        )
        turn_vx, unit_mk = self._shifts(np.ones(root_mk.shape), mode_of_row), np.sign(second_jmk[0])[mode_of_row]
        for _ in range(3):
            design_xv = self._shifts(1j * second_mk, mode_of_row).view(float).T
            shift_v = np.linalg.lstsq(design_xv, (first_mk - second_mk).ravel().view(float))[0]
            turn_mk = np.exp(1j * shift_v @ turn_vx).reshape(root_mk.shape)
            second_mk, unit_mk = second_mk * turn_mk, unit_mk * turn_mk
        return (first_mk - second_mk) * np.exp(-1j * np.angle(unit_mk)) * snr / np.linalg.norm(first_mk)

    def _shifts(self, strain_mk: np.ndarray, mode_of_row: Integer) -> np.ndarray:
        """Return the rows times the change of their phases with the orbital phase, and with the time."""
        azimuth_m = self.azimuth_m if self.azimuth_m.size else self.half_m
        return np.array([azimuth_m[mode_of_row, None] * strain_mk, np.exp(self._place_k) * strain_mk]).reshape(2, -1)

    @cached_property
    def _twisted_modes(self) -> tuple[Mode, ...]:
        return tuple((int(ell), round(2 * half)) for ell, half in zip(self.ell_m, self.half_m))

    @cached_property
    def _mode_of_row(self) -> Integer:
        own_m = np.arange(self.half_m.size)
        return np.append(own_m, sideband_places(self._twisted_modes)[1]) if self.is_precessing else own_m

    def _rows(self, waveform: Waveform, f: Real) -> Complex:
        """Return the modes, followed by any sidebands."""
        strain_jmf = basis_spectra(waveform, f)
        if not self.is_precessing:
            return strain_jmf[0]
        return np.vstack((strain_jmf[0], strain_jmf[sideband_places(self._twisted_modes)]))

    @property
    def _n_carrier(self) -> int:
        """The carrier has a phase, a time, and the spline's coefficients from the top down."""
        return 2 + int((_SPLINE_END - self.fit_start) / _SPLINE_STEP) + 1

    def _scale(self, binary: Binary) -> float:
        return self.unit * binary.chirp_mass ** (5 / 6)

    @cached_property
    def _place_k(self) -> Real:
        return self.first + self.step * np.arange(self.weight_mk.shape[1])

    @cached_property
    def _ln_f_g(self) -> Real:
        """The carrier's grid, as ln(f / f_ring). It holds 2 f / m for every knot, however they move."""
        first, last = self.first - np.log(self.half_m.max()) - 0.3, self._place_k[-1] + np.log(2) + 1.2
        return np.arange(first, last, _GRID_STEP)

    def _frequencies(self, place_k: Real, shift: float) -> Real:
        """Invert `_place`."""
        ln_f = place_k
        for _ in range(40):
            ln_f = ln_f + place_k - _places(ln_f, shift)
        return self.f_ring * np.exp(ln_f)

    def _basis(self, place_f: Real) -> Real:
        """Return what each of the carrier's coefficients adds to it, for the first waveform's ringdown."""
        return np.column_stack([_excess(place_f, 0.0, unit_j) for unit_j in np.eye(self._n_carrier)])

    @cached_property
    def _fit(self) -> tuple[Real, Real]:
        """Return the places at which the (2,2) phase is fitted, and the matrix that gives the coefficients."""
        place_f = np.arange(self.fit_start, _FIT_END, min(self.step, _KNOT_STEP / 4))
        # A slight penalty on its bends settles the spline's last coefficients, which hardly touch the fitted range.
        penalty_jj = 0.01 * np.diff(np.eye(self._n_carrier)[2:], 2, axis=0)
        return place_f, np.linalg.pinv(np.vstack([self._basis(place_f), penalty_jj]))[:, : place_f.size]

    def _guide(self, binary: Binary) -> tuple[float, Real]:
        """Return how far the knots move at the ringdown, and IMRPhenomXAS's phase less the chirp's on the grid."""
        time_scale = binary.time_scale
        f = np.exp(self._ln_f_g) * (self.f_ring * time_scale)
        bounded_f, f_ref = f / np.sqrt(np.hypot(1, (f / _HIGHEST) ** 2)), PROBE[ANCHOR] / time_scale
        try:
            time, phase = find_origin(phenom_xhm(binary, [(2, 2)], TIMED_PROBE / time_scale, f_ref)[0], 1.0)
            phase_g = phenom_xas_phase(binary, bounded_f / time_scale, f_ref)
        except RuntimeError as error:
            raise WaveformError(f"IMRPhenomXAS, on which the surrogate builds, failed at {binary}") from error
        shift = min(max(np.log(_ringdown_frequency(binary) / self.f_ring), -1.0), 1.0)
        return shift, phase_g + 2 * np.pi * time * bounded_f - phase - Chirp.of(binary).phase(f)

    def _turning(self, binary: Binary, carrier_g: Real, f: Real) -> Complex:
        """Return each mode's fast phase factor at `f` (Hz)."""
        strain_mf = np.ones((self.half_m.size, f.size), complex)
        chirp_f = Chirp.of(binary).phase(f * binary.time_scale)
        _turn(self._on_grid(f), chirp_f, self.half_m, carrier_g, self.advance_mg, strain_mf)
        return strain_mf

    def _on_grid(self, f: Real) -> Real:
        """Return the places of some frequencies (Hz) on the carrier's grid, counted in its steps."""
        return (np.log(f / self.f_ring) - self._ln_f_g[0]) / _GRID_STEP


@dataclass(frozen=True, eq=False)
class DecodedWaveform:
    """A waveform that was made from a code."""

    encoding: Encoding
    binary: Binary
    shift: float
    carrier_g: Real
    remainder_mk: Complex

    @property
    def f_max(self) -> float:
        return self.encoding.cutoff / self.binary.time_scale

    def spectra(self, f: Real) -> Complex:
        return self._first_rows(self.encoding.half_m.size, f)

    def _first_rows(self, n_rows: int, f: Real) -> Complex:
        encoding, strain_mf = self.encoding, np.empty((n_rows, f.size), complex)
        position_f = (_places(np.log(f / encoding.f_ring), self.shift) - encoding.first) / encoding.step
        _interpolate(position_f, self.remainder_mk, strain_mf)
        strain_mf *= encoding._turning(self.binary, self.carrier_g, f)[encoding._mode_of_row[:n_rows]]
        strain_mf[:, np.searchsorted(f, self.f_max) :] = 0
        return strain_mf

    def times(self, f: Real) -> Real:
        encoding, time_scale = self.encoding, self.binary.time_scale
        f_mf = f / encoding.half_m[:, None]
        slope_mf = _slopes(encoding._on_grid(f_mf.ravel()), self.carrier_g)
        excess_mf = slope_mf.reshape(f_mf.shape) / (2 * np.pi * _GRID_STEP * f_mf)
        for excess_f, advance_g in zip(excess_mf, encoding.advance_mg):
            excess_f += _slopes(encoding._on_grid(f), advance_g) / (2 * np.pi * _GRID_STEP * f)
        return np.minimum(-Chirp.of(self.binary).time_to_merger(f_mf * time_scale) * time_scale - excess_mf, 0.0)


@dataclass(frozen=True, eq=False)
class _DecodedSidebands(DecodedWaveform, PrecessingWaveform):
    origin_j: Real

    @property
    def origin(self) -> Origin:
        time, cosine, sine = self.origin_j
        return Origin(time * self.binary.time_scale, _rough_azimuth(self.binary) + np.arctan2(sine, cosine))

    def sidebands(self, f: Real) -> Complex:
        modes, strain_mf = self.encoding._twisted_modes, self._first_rows(len(self.remainder_mk), f)
        return stacked_sidebands(modes, strain_mf[: len(modes)], strain_mf[len(modes) :])


def _rough_azimuth(binary: Binary) -> float:
    """Return the fast part of `Origin.azimuth`: IMRPhenomXAS's orbital phase from the reference to the merger."""
    f = binary.reference_frequency * np.exp([-_GRID_STEP, 0.0, _GRID_STEP])
    below, phase, above = phenom_xas_phase(binary, f, PROBE[ANCHOR] / binary.time_scale)
    # The stationary phase is arg h + 2 pi f t(f).
    return float((above - below) / (2 * _GRID_STEP) - phase) / 2


def _ringdown_frequency(binary: Binary) -> float:
    return Remnant.of(binary).f_ring / binary.time_scale


@helper
def _place(ln_f: float, shift: float) -> float:
    """Return where a frequency lies among the knots, if the ringdown lies `shift` higher in ln f than at first."""
    return ln_f - shift / (1 + np.exp((_BEND - ln_f) / _BEND_WIDTH))


@kernel
def _places(ln_f: Real, shift: float) -> Real:
    place_f = np.empty(ln_f.size)
    for i in range(ln_f.size):
        place_f[i] = _place(ln_f[i], shift)
    return place_f


@helper
def _spline(coefficient_j: Real, position: float) -> float:
    """Evaluate a cubic B-spline with a coefficient at each whole position. Its first and last ones repeat."""
    first, last = int(np.floor(position)), coefficient_j.size - 1
    u = position - first
    weights = (1 - u) ** 3, (3 * u - 6) * u * u + 4, ((3 - 3 * u) * u + 3) * u + 1, u**3
    total = 0.0
    for j in range(4):
        total += weights[j] * coefficient_j[min(max(first + j - 1, 0), last)]
    return total / 6


@kernel
def _slopes(position_f: Real, coefficient_j: Real) -> Real:
    slope_f = np.empty(position_f.size)
    for i in range(position_f.size):
        slope_f[i] = (
            _spline(coefficient_j, position_f[i] + 0.005) - _spline(coefficient_j, position_f[i] - 0.005)
        ) * 100
    return slope_f


@kernel
def _excess(ln_f: Real, shift: float, carrier_j: Real) -> Real:
    """Return what the carrier has beyond IMRPhenomXAS's phase."""
    spline_j, excess_f = np.zeros(carrier_j.size - 1), np.empty(ln_f.size)
    for j in range(1, spline_j.size):
        spline_j[j] = carrier_j[j + 1]
    for i in range(ln_f.size):
        position = (_SPLINE_END - _place(ln_f[i], shift)) / _SPLINE_STEP - 1
        excess_f[i] = carrier_j[0] + carrier_j[1] * np.exp(ln_f[i] - shift) + _spline(spline_j, position)
    return excess_f


@kernel
def _interpolate(position_f: Real, remainder_mk: Complex, out_mf: Complex) -> None:
    """Write the remainders at positions counted in knots, and zero beyond them."""
    for i in range(position_f.size):
        is_inside = 0 <= position_f[i] <= remainder_mk.shape[1] - 1
        first, weights = cubic_weights(position_f[i] if is_inside else 0.0, remainder_mk.shape[1])
        for m in range(len(out_mf)):
            total = 0j
            for j in range(4):
                total += scaled(remainder_mk[m, first + j], weights[j])
            out_mf[m, i] = total if is_inside else 0j


@kernel
def _turn(position_f: Real, chirp_f: Real, half_m: Real, carrier_g: Real, advance_mg: Real, strain_mf: Complex) -> None:
    """Multiply by the fast phase factors, at places on the grid where the chirp's phase is `chirp_f`."""
    phase_f = np.empty(position_f.size)
    for m in range(half_m.size):
        half, offset, power = half_m[m], np.log(half_m[m]) / _GRID_STEP, half_m[m] ** (8 / 3)
        for i in range(phase_f.size):
            phase_f[i] = power * chirp_f[i] + half * _spline(carrier_g, position_f[i] - offset)
        for i in range(phase_f.size if len(advance_mg) else 0):
            phase_f[i] += _spline(advance_mg[m], position_f[i])
        for i in range(phase_f.size):
            strain_mf[m, i] *= phasor(phase_f[i] / (2 * np.pi))
