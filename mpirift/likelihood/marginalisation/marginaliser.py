"""The likelihood marginalised over distance, polarisation, inclination, phase and time.

1. Find the arrival time with the F-statistic, and expand the overlaps in a Taylor series about it.
2. Propose cells on the sphere of orientations (iota, phase).
3. Maximise ln L in each cell that may matter.
4. Integrate over those cells, and draw one point from the posterior of the five parameters.

The last step is importance sampling in all five, so an approximation in the others costs precision and not accuracy.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mpirift.likelihood.edge_overlaps import edge_series
from mpirift.likelihood.marginalisation.cells import Cells, cell_at, pattern_signs, propose_cells
from mpirift.likelihood.marginalisation.confined_cells import confined
from mpirift.likelihood.marginalisation.f_statistic import (
    Arrival,
    TimedOverlaps,
    expand_in_time,
    find_arrival,
    varies_in_time,
)
from mpirift.likelihood.marginalisation.lattice import PRECISE, integrate_cell
from mpirift.likelihood.marginalisation.local_gaussian import LocalGaussian, ln_area, maximise_in_cell, split_polar_cap
from mpirift.likelihood.marginalisation.projection import ExtrinsicPoint, Workspace, maximise_at_orientation
from mpirift.likelihood.marginalisation.survey import CEILING, IOTA, PHASE, SHIFT, plain_starts, surveyed_starts
from mpirift.likelihood.overlaps import Overlaps
from mpirift.numerics.arrays import Complex, Integer, Range, Real
from mpirift.numerics.fastmath import angle_of
from mpirift.numerics.jit import helper, kernel
from mpirift.waveforms.harmonics import Mode, helicity_patterns

#: What is returned for one point. `delay` is the arrival at LISA, in seconds after the spectrum's epoch.
COLUMNS = ("ln_marginal", "log_likelihood", "luminosity_distance", "iota", "phase", "psi", "delay")
_LN_MARGINAL, _LN_LIKELIHOOD, _DISTANCE, _IOTA, _PHASE, _PSI, _DELAY = range(len(COLUMNS))

#: In place of a seed: maximise, and return the best ln L in both of the first columns.
MAXIMISE = -1

#: A cell whose estimated integral is this far below the largest, in its logarithm, is left out.
_NEGLIGIBLE = 9.0
#: A polar cap this far below the largest gets no lattice of its own. The tails of its cell's lattice cover it.
_NEGLIGIBLE_CAP = 5.0
#: The Taylor series ends with a term that changes ln L by less than this at its radius, or at this length.
_SERIES_TOLERANCE = 0.02
_MAX_TERMS = 24
#: How often a series may be moved to a new centre.
_MAX_RECENTRINGS = 6
#: The sum over slices of time ends with one this far below the largest.
_NEGLIGIBLE_SLICE = 4.5
#: Half the width of the sliver about the equator.
_SLIVER = 1e-6


class _Constants(NamedTuple):
    """What the compiled code needs of a `Marginaliser`. See that and `Workspace` for the fields."""

    f: Real
    azimuthal_m: Integer
    pattern_kj: Real
    sign_k: Real
    ln_prior: Real
    carrier: float
    inverse_distance_range: Range
    bandwidth: float
    expected: float
    #: Added to ln L, and to ln of the integral.
    offset: float
    ln_measure: float
    error: float
    #: Whether the cells are cut to `iotas` and `phases`.
    is_confined: bool = False
    iotas: Range = (0.0, np.pi)
    phases: Range = (0.0, 2 * np.pi)
    xi_direction: complex = 1 + 0j
    xi_reach: float = np.pi


class _CellPeaks(NamedTuple):
    """The peak in each cell (axis n)."""

    #: The fields of its `LocalGaussian`, and its time.
    gaussian_nd: Real
    #: ln of its rough integral, or its ln L when maximising. It is -inf in a cell that was ruled out.
    ln_mass_n: Real
    #: The cell in which that is largest.
    best: int


@dataclass(frozen=True, eq=False)
class Marginaliser:
    """The priors of the five parameters, and what to expect of the signal."""

    modes: tuple[Mode, ...]
    #: The frequencies of the overlaps.
    f: Real
    #: The bounds of `delay` (s) and distance (Mpc).
    delay_range: tuple[float, float]
    distance_range: tuple[float, float]
    #: The normalised ln p(D), at distances evenly spaced in their logarithm over the range.
    ln_distance_prior: Real
    #: The standard deviation of the (2,2) mode's angular frequency, weighted by SNR^2.
    bandwidth: float
    #: Other times are scanned when the peak nearest to delay zero has a lower F-statistic than this.
    expected: float = np.inf
    #: Added to ln L.
    offset: float = 0.0
    #: For a signal whose time is uncertain by much of a cycle, the length (s) of the slices in which it is integrated.
    time_slice: float = np.inf
    #: A point whose best ln L is lower has no weight, and is not worth slicing.
    sliced_above: float = -np.inf
    #: An orbital frequency (Hz). In a narrow band, a delay t does nearly what turning the orbit back by `carrier` t
    #: does. The integral is taken over the phase less that, which hardly depends on the time.
    carrier: float = 0.0
    #: The edges' part of (h|h) is expanded to this many terms, which hold within this many seconds.
    edge_terms: int = 0
    edge_radius: float = np.inf
    #: The prior's ranges of iota, phase and psi, if it narrows any. The integral, though not the maximum, keeps within
    #: them as far as it can, with its densities as they are. The caller must discard a draw that lies outside.
    angle_ranges: tuple[Range, ...] = ()
    #: Whether the modes are a precessing binary's, seen from one inclination. Their patterns are then all one, as those
    #: of polynomials of degree zero are at the equator. So the integral keeps to a sliver there, and has no `iota`.
    polarised: bool = False
    #: The relative scatter that the integral may have.
    error: float = PRECISE

    def __call__(self, overlaps: Overlaps, seed: int = MAXIMISE) -> Real:
        """Return the `COLUMNS`: ln L_marg, and one draw from the posterior of the five. `seed` is below 2^32."""
        if overlaps.data_kf.shape != (2 * len(self.modes), self.f.size):
            raise ValueError("the overlaps are not those of these modes and frequencies")
        delays = float(self.delay_range[0] - overlaps.shift), float(self.delay_range[1] - overlaps.shift)
        is_sliced = seed != MAXIMISE and self.time_slice < np.inf
        value_d = self._in_slices(overlaps, seed, delays) if is_sliced else self._within(overlaps, seed, delays)
        value_d[_DELAY] += overlaps.shift
        return value_d

    def _within(self, overlaps: Overlaps, seed: int, delays: Range, least: float = -np.inf) -> Real:
        """Return the part of the integral that lies within some delays. It is zero if ln L stays below `least`."""
        edge_aja, centre, near = self._no_edges, min(max(0.0, delays[0]), delays[1]), delays
        for n_left in reversed(range(2 * _MAX_RECENTRINGS if overlaps.edges else 0)):
            edge_aja = edge_series(overlaps.edges, centre, self.carrier_m, self.edge_terms)
            near = max(delays[0], centre - self.edge_radius), min(delays[1], centre + self.edge_radius)
            peak = _next_time(overlaps.data_kf, overlaps.template_kk, edge_aja, centre, near, self._arguments)
            peak = min(max(peak, delays[0]), delays[1])
            if not (n_left and abs(peak - centre) > self.edge_radius / 2):
                break
            centre = peak
        arguments = self._confined_arguments if self.angle_ranges and seed != MAXIMISE else self._arguments
        return _marginalise(
            overlaps.data_kf, overlaps.template_kk, edge_aja, centre, near, seed, float(least - self.offset), arguments
        )

    @cached_property
    def carrier_m(self) -> Real:
        """Each mode's multiple of the carrier."""
        return np.array([m * self.carrier for _, m in self.modes], float)

    @cached_property
    def _no_edges(self) -> Real:
        return np.zeros((4 * len(self.modes), 0, 4 * len(self.modes)))

    def _in_slices(self, overlaps: Overlaps, seed: int, delays: Range) -> Real:
        """Integrate over one slice of time after another, from the best time outwards, until they hold nothing.

        Over several cycles an orientation has a peak in each, and a cell holds only one.
        """
        best_d, (earliest, latest) = self._within(overlaps, MAXIMISE, delays), delays
        if not best_d[_LN_LIKELIHOOD] > self.sliced_above:
            return self._within(overlaps, seed, delays)
        parts, middle = list[Real](), math.floor(min(best_d[_DELAY], latest - 1e-6) / self.time_slice)
        least = -np.inf if self.angle_ranges else best_d[_LN_LIKELIHOOD] - _NEGLIGIBLE
        for numbers in (itertools.count(middle), itertools.count(middle - 1, -1)):
            for n in numbers:
                first, last = max(n * self.time_slice, earliest), min((n + 1) * self.time_slice, latest)
                if first >= last:
                    break
                parts.append(self._within(overlaps, (seed + n) % 2**32, (first, last), least))
                if not parts[-1][_LN_MARGINAL] > max(part[_LN_MARGINAL] for part in parts) - _NEGLIGIBLE_SLICE:
                    break
        ln_part_n = np.array(parts)[:, _LN_MARGINAL]
        drawn_d = parts[np.argmax(ln_part_n + np.random.default_rng(seed).gumbel(size=len(parts)))]
        drawn_d[_LN_MARGINAL] = np.logaddexp.reduce(ln_part_n)
        return drawn_d

    @cached_property
    def _constants(self) -> _Constants:
        pattern_kj = np.ones((2 * len(self.modes), 1)) if self.polarised else helicity_patterns(self.modes)
        nearest, furthest = map(float, self.distance_range)
        distances = np.geomspace(nearest, furthest, self.ln_distance_prior.size)
        return _Constants(
            f=self.f,
            azimuthal_m=np.array([m for _, m in self.modes]),
            pattern_kj=pattern_kj,
            sign_k=pattern_signs(pattern_kj),
            ln_prior=(self.ln_distance_prior + 2 * np.log(distances))[::-1].copy(),
            carrier=float(self.carrier),
            inverse_distance_range=(1 / furthest, 1 / nearest),
            bandwidth=float(self.bandwidth),
            expected=float(self.expected),
            offset=float(self.offset),
            ln_measure=-math.log((self.delay_range[1] - self.delay_range[0]) * (_SLIVER if self.polarised else 1.0)),
            error=float(self.error),
            is_confined=self.polarised,
            iotas=(np.pi / 2 - _SLIVER, np.pi / 2 + _SLIVER),
        )

    @cached_property
    def _arguments(self) -> tuple:
        """The constants as a plain tuple, whose type numba finds without calling back into Python."""
        return tuple(self._constants)

    @cached_property
    def _confined_arguments(self) -> tuple:
        """The same with the `angle_ranges`. Under a carrier the cells are not in the phase itself."""
        iotas, phases, (low, high) = ((float(low), float(high)) for low, high in self.angle_ranges)
        constants = self._constants if self.polarised else self._constants._replace(is_confined=True, iotas=iotas)
        if not self.carrier:
            constants = constants._replace(phases=phases)
        # The draws of psi do not wrap round, so they would miss the far side of a narrow gap in its range.
        if high - low <= np.pi / 2:
            constants = constants._replace(xi_direction=complex(np.exp(1j * (low + high))), xi_reach=high - low)
        return tuple(constants)


@kernel
def _next_time(
    data_kf: Complex, template_kk: Complex, edge_aja: Real, edge_centre: float, delays: Range, arguments: tuple
) -> float:
    """Return the time of the F-statistic's peak within some `delays`, or a step beyond them."""
    constants = _Constants(*arguments)
    overlaps = TimedOverlaps(
        data_kf, template_kk, constants.f, constants.azimuthal_m, constants.carrier, edge_aja, edge_centre
    )
    return find_arrival(overlaps, delays, constants.bandwidth, -np.inf).next_time


@kernel
def _marginalise(
    data_kf: Complex,
    template_kk: Complex,
    edge_aja: Real,
    edge_centre: float,
    delays: Range,
    seed: int,
    least: float,
    arguments: tuple,
) -> Real:
    """Take the steps of the module's docstring, and return the `COLUMNS`. Peaks below `least` in ln L may be missed."""
    constants = _Constants(*arguments)
    sampling = seed != MAXIMISE
    bandwidth = constants.bandwidth
    overlaps = TimedOverlaps(
        data_kf, template_kk, constants.f, constants.azimuthal_m, constants.carrier, edge_aja, edge_centre
    )
    arrival = find_arrival(overlaps, delays, bandwidth, constants.expected)
    if not 0 < arrival.f_statistic < np.inf:
        return _columns(constants, -np.inf, ExtrinsicPoint(0.0, 0.0, 0.0, 0j, 0.0), 0.0)

    radius = min(8 * arrival.time_width + (0.0 if sampling else 0.06 / bandwidth), 1 / bandwidth)
    workspace = _expand(overlaps, delays, constants, arrival, arrival.time, radius)
    cells = propose_cells(arrival, constants.azimuthal_m, constants.sign_k)
    if constants.is_confined:
        cells = confined(cells, constants.iotas, constants.phases)
    is_surveyed = cells.n_bands > 1 and not (cells.fourfold or constants.is_confined or varies_in_time(overlaps))

    # Away from the true masses and sky, ln L peaks at another time than the F-statistic, and the series must follow.
    n_recentrings = 0
    while True:
        start_nd = surveyed_starts(workspace, cells) if is_surveyed else plain_starts(cells)
        peaks = _maximise_cells(workspace, cells, start_nd, arrival.f_statistic, sampling, least)
        peak = _gaussian_at(workspace, peaks, peaks.best)
        point = maximise_at_orientation(workspace, peak.iota, peak.phase)
        safe_radius = max(workspace.radius - 5 * arrival.time_width, 0.4 * workspace.radius)
        if n_recentrings == _MAX_RECENTRINGS or not abs(point.time) > safe_radius:
            break
        radius = max(workspace.radius, 0.1 / bandwidth)
        workspace = _expand(overlaps, delays, constants, arrival, workspace.centre + point.time, radius)
        n_recentrings += 1
    if not sampling or point.ln_likelihood < least:
        return _columns(constants, -np.inf if sampling else point.ln_likelihood, point, workspace.centre)

    np.random.seed(seed)
    ln_integral, point = _integrate_cells(workspace, cells, peaks, arrival.f_statistic, constants.error)
    return _columns(constants, ln_integral + constants.ln_measure, point, workspace.centre)


@helper
def _expand(
    overlaps: TimedOverlaps, delays: Range, constants: _Constants, arrival: Arrival, centre: float, radius: float
) -> Workspace:
    """Expand the overlaps about the time `centre`. The radius is halved until the series converges."""
    # No |c_k| / D is much larger than the amplitude with which the (2,2) mode alone would give this F-statistic.
    inverse_amplitude = math.sqrt(abs(min(arrival.norm_aa[0, 0], arrival.norm_aa[2, 2])) / (2 * arrival.f_statistic))
    n_k, n_edge_terms = len(overlaps.data_kf), overlaps.edge_aja.shape[1]
    series_kj = np.empty((n_k, _MAX_TERMS), np.complex128)
    n_terms = 0
    for _ in range(8):
        n_terms = expand_in_time(overlaps, centre, radius, _SERIES_TOLERANCE * inverse_amplitude, series_kj)
        if n_terms < _MAX_TERMS:
            break
        radius /= 2
    return Workspace(
        series_kj=series_kj,
        centre=centre,
        radius=radius,
        overlaps=overlaps,
        pattern_kj=constants.pattern_kj,
        earliest=max(delays[0] - centre, -radius),
        latest=min(delays[1] - centre, radius),
        time_width=arrival.time_width,
        min_inverse_distance=constants.inverse_distance_range[0],
        max_inverse_distance=constants.inverse_distance_range[1],
        ln_prior=constants.ln_prior,
        xi_direction=constants.xi_direction,
        xi_reach=constants.xi_reach,
        coefficient_k=np.empty(n_k, np.complex128),
        overlap_j=np.empty(n_terms, np.complex128),
        turned_k=np.empty(n_k, np.complex128),
        edge_norm_j=np.empty(n_edge_terms),
        edge_asymmetry_j=np.empty(n_edge_terms, np.complex128),
        product_pa=np.empty((2, 2 * n_k)),
        time_b=np.zeros(2),
    )


@helper
def _maximise_cells(
    workspace: Workspace, cells: Cells, start_nd: Real, f_statistic: float, sampling: bool, least: float
) -> _CellPeaks:
    """Find the peak of each cell, the likeliest first. Skip those whose bound on ln L is far below the best peak."""
    n_cells = len(cells.bounds_nd)
    gaussian_nd = np.empty((n_cells, 6))
    ln_mass_n = np.full(n_cells, -np.inf)
    width = min(0.7 / math.sqrt(f_statistic), 0.2)  # about 1 / SNR
    is_surveyed = start_nd[0, CEILING] < np.inf
    best = first = int(start_nd[:, CEILING].argmax()) if is_surveyed else cells.likeliest
    for n_done in range(n_cells):
        n = (first + n_done) % n_cells
        floor = max(least, ln_mass_n[best] - _NEGLIGIBLE * sampling) if is_surveyed else -np.inf
        # ln L can exceed F only if the prior that regularises F has lowered it, and then the bounds do not hold.
        is_ruled_out = cells.max_ln_likelihood_n[n] + _NEGLIGIBLE < ln_mass_n[best] < f_statistic + 3
        if n_done and (is_ruled_out or start_nd[n, CEILING] < floor):
            continue
        iota, phase, workspace.time_b[0] = start_nd[n, IOTA], start_nd[n, PHASE], start_nd[n, SHIFT]
        value, gaussian = maximise_in_cell(workspace, cell_at(cells, n), iota, phase, width, sampling, floor)
        ln_mass_n[n] = value + ln_area(gaussian) if sampling else value
        for d in range(5):
            gaussian_nd[n, d] = gaussian[d]
        gaussian_nd[n, 5] = workspace.time_b[0]
        if ln_mass_n[n] > ln_mass_n[best]:
            best = n
    return _CellPeaks(gaussian_nd, ln_mass_n, best)


@helper
def _gaussian_at(workspace: Workspace, peaks: _CellPeaks, n: int) -> LocalGaussian:
    """Return a cell's peak, and have the workspace seek times near it."""
    row = peaks.gaussian_nd[n]
    workspace.time_b[0] = row[5]
    return LocalGaussian(row[0], row[1], row[2], row[3], row[4])


@helper
def _integrate_cells(
    workspace: Workspace, cells: Cells, peaks: _CellPeaks, f_statistic: float, error: float
) -> tuple[float, ExtrinsicPoint]:
    """Return ln of the integral over the sphere, without the prior on time, and one point drawn by its weight."""
    weight_variance = min(5 / f_statistic + 1 / cells.weak_snr_squared, 0.3)
    ln_largest = peaks.ln_mass_n[peaks.best]
    ln_estimate = -np.inf
    for ln_mass in peaks.ln_mass_n:
        ln_estimate = np.logaddexp(ln_estimate, ln_mass)

    ln_total = -np.inf
    drawn = ExtrinsicPoint(0.0, 0.0, 0.0, 0j, 0.0)
    for n in range(peaks.ln_mass_n.size):
        if not peaks.ln_mass_n[n] > ln_largest - _NEGLIGIBLE:
            continue
        whole, peak = cell_at(cells, n), _gaussian_at(workspace, peaks, n)
        rest, cap, plateau, ln_cap_mass = split_polar_cap(workspace, whole, peak)
        split = ln_cap_mass > ln_largest - _NEGLIGIBLE_CAP
        parts = (rest if split else whole, peak, peaks.ln_mass_n[n]), (cap, plateau, ln_cap_mass)
        for i in range(2 if split else 1):
            cell, gaussian, ln_mass = parts[i]
            share = math.exp(min(ln_mass - ln_estimate, 0.0))
            ln_part, point = integrate_cell(workspace, cell, gaussian, share, weight_variance, error)
            ln_total = np.logaddexp(ln_total, ln_part)
            if np.random.random() < math.exp(ln_part - ln_total):
                drawn = point
    if cells.fourfold:
        return ln_total + math.log(4.0), _quarter_turned(drawn, int(4 * np.random.random()))
    return ln_total, drawn


@helper
def _quarter_turned(point: ExtrinsicPoint, n_turns: int) -> ExtrinsicPoint:
    """Return a point with the same signal in modes of m = 2. A quarter turn in phase flips their sign, as -xi does."""
    xi = -point.xi if n_turns % 2 else point.xi
    return ExtrinsicPoint(point.iota, point.phase + n_turns * np.pi / 2, point.time, xi, point.ln_likelihood)


@helper
def _columns(constants: _Constants, ln_marginal: float, point: ExtrinsicPoint, centre: float) -> Real:
    """Return the `COLUMNS`. Where the integral is not finite they give zero likelihood, at the greatest distance."""
    out = np.zeros(len(COLUMNS))
    if not abs(ln_marginal) < np.inf:
        out[_LN_MARGINAL] = out[_LN_LIKELIHOOD] = -np.inf
        out[_DISTANCE] = 1 / constants.inverse_distance_range[0]
        return out
    out[_LN_MARGINAL] = ln_marginal + constants.offset
    out[_LN_LIKELIHOOD] = point.ln_likelihood + constants.offset
    out[_DISTANCE] = 1 / abs(point.xi)
    out[_IOTA] = point.iota
    out[_PHASE] = (point.phase - 2 * np.pi * constants.carrier * (centre + point.time)) % (2 * np.pi)
    out[_PSI] = angle_of(point.xi) / 2 % np.pi
    out[_DELAY] = centre + point.time
    return out
