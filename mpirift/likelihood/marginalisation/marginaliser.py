"""The likelihood marginalised over distance, polarisation, inclination, phase and time.

It is an importance-weighted lattice sum in all five, so every approximation in it costs precision and not accuracy.
The (2,2) mode's free amplitudes place the peak, and its copies a quarter turn apart in phase; each copy is
integrated over its own quarter of the sphere of viewing directions.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpirift.likelihood.marginalisation.amplitudes import (
    first_guess,
    free_amplitudes,
    inclination_tension,
    pattern_signs,
    phase_tensions,
)
from mpirift.likelihood.marginalisation.arrival import expand, find_arrival, whitener
from mpirift.likelihood.marginalisation.distance_psi import Scene, best_fit
from mpirift.likelihood.marginalisation.orientation import Blob, Patch, climb, integrate, polar_cap
from mpirift.likelihood.overlaps import Overlaps
from mpirift.numerics.arrays import Complex, Integer, Real
from mpirift.numerics.fastmath import angle_of
from mpirift.numerics.jit import helper, kernel
from mpirift.waveforms.harmonics import Mode, helicity_patterns

#: What is returned for one point. `delay` is the arrival at LISA, in seconds after the spectrum's epoch.
COLUMNS = ("ln_marginal", "log_likelihood", "luminosity_distance", "iota", "phase", "psi", "delay")
LN_MARGINAL, LN_LIKELIHOOD, DISTANCE, IOTA, PHASE, PSI, DELAY = range(len(COLUMNS))

#: In place of a seed: maximise, and return the best ln L in both of the first columns.
MAXIMISE = -1

#: A patch whose estimated integral is this far below the largest, in its logarithm, is left out.
_NEGLIGIBLE = 9.0
#: A polar cap this far below it is left to the tails of its patch's lattice.
_NEGLIGIBLE_CAP = 5.0
#: A patch is ruled out by this part of the least loss that the free amplitudes give it, which is linear in time.
_CAUTION = 0.5
#: How often the series in time may be centred anew.
_MAX_MOVES = 6
#: Below this share of SNR^2, the (2,2) mode no longer decides where the peaks are.
_OUTSHONE = 0.45
#: The series is cut where a term changes ln L by less than this at the edge of its reach, or at this length.
_TOLERANCE, _MAX_TERMS = 0.02, 24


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

    @cached_property
    def _arguments(self) -> tuple:
        pattern_kj = helicity_patterns(self.modes)
        distances = np.geomspace(*self.distance_range, self.ln_distance_prior.size)
        ln_prior = (self.ln_distance_prior + 2 * np.log(distances))[::-1].copy()
        scalars = (
            *self.delay_range,
            1 / self.distance_range[1],
            1 / self.distance_range[0],
            self.bandwidth,
            self.expected,
            self.offset,
        )
        return (
            self.f,
            np.array([m for _, m in self.modes]),
            pattern_kj,
            pattern_signs(pattern_kj),
            ln_prior,
            *map(float, scalars),
        )

    def __call__(self, overlaps: Overlaps, seed: int = MAXIMISE) -> Real:
        """Return the `COLUMNS`: ln L_marg, and one draw from the posterior of the five. `seed` is below 2^32."""
        if overlaps.data_kf.shape != (2 * len(self.modes), self.f.size):
            raise ValueError("the overlaps are not those of these modes and frequencies")
        return _marginalise(overlaps.data_kf, overlaps.template_kk, seed, *self._arguments)

    def free_height(self, overlaps: Overlaps) -> float:
        """Return the best ln L at any time, when every mode and helicity has an amplitude of its own."""
        earliest, latest = map(float, self.delay_range)
        return find_arrival(overlaps.data_kf, whitener(*overlaps), self.f, earliest, latest, self.bandwidth, np.inf)[1]


@helper
def _patch(index: int, n_bands: int, sector: float, phase: float) -> Patch:
    band, middle = index % n_bands, phase + index // n_bands * sector
    return Patch(band * np.pi / n_bands, (band + 1) * np.pi / n_bands, middle - sector / 2, middle + sector / 2)


@kernel
def _marginalise(
    data_kf: Complex,
    template_kk: Complex,
    seed: int,
    f: Real,
    order_m: Integer,
    pattern_kj: Real,
    sign_k: Real,
    ln_prior: Real,
    earliest: float,
    latest: float,
    faintest: float,
    brightest: float,
    bandwidth: float,
    expected: float,
    offset: float,
) -> Real:
    out = np.zeros(len(COLUMNS))
    out[LN_MARGINAL], out[LN_LIKELIHOOD], out[DISTANCE] = -np.inf, -np.inf, 1 / faintest
    whitener_kk = whitener(data_kf, template_kk)
    arrival, height, time_width = find_arrival(data_kf, whitener_kk, f, earliest, latest, bandwidth, expected)
    if not 0 < height < np.inf:
        return out
    sampling = seed != MAXIMISE
    quadrupole = True
    for m in order_m:
        quadrupole = quadrupole and m == 2
    reach = min(8 * time_width + (0.0 if sampling else 0.06 / bandwidth), 1 / bandwidth)
    series_kj = np.empty((len(data_kf), _MAX_TERMS), np.complex128)
    # No coefficient is much larger than the amplitude with which the (2,2) mode alone would reach this height.
    negligible = _TOLERANCE * math.sqrt(min(template_kk[0, 0].real, template_kk[1, 1].real) / (2 * height))
    # Away from the true masses and sky, the modes tied together prefer another time than the free ones do.
    for attempt in range(_MAX_MOVES + 1):
        for _ in range(8):
            n_terms = expand(data_kf, f, arrival, reach, negligible, series_kj)
            if n_terms < _MAX_TERMS:
                break
            reach /= 2  # the series has not converged
        scene = Scene(
            series_kj,
            n_terms,
            template_kk,
            order_m,
            pattern_kj,
            max(earliest - arrival, -reach),
            min(latest - arrival, reach),
            time_width,
            faintest,
            brightest,
            ln_prior,
            np.empty(len(data_kf), np.complex128),
            np.empty(_MAX_TERMS, np.complex128),
        )
        if attempt == 0:
            amplitudes = free_amplitudes(whitener_kk, series_kj, time_width)
            iota, phase, weak_snr_squared, snr_squared = first_guess(amplitudes, template_kk)
            # With one polarisation barely seen, the (2,2) mode leaves room for several peaks in inclination.
            # Higher modes that hold most of the signal make more of them, and more in phase too.
            outshone = not quadrupole and snr_squared < _OUTSHONE * 2 * height
            n_bands, n_sectors = 3 if weak_snr_squared < 60 or outshone else 1, 12 if outshone else 4
            n_patches, sector = n_bands * (1 if quadrupole else n_sectors), 2 * np.pi / n_sectors
            blob_nd, ln_size_n, ceiling_n = np.empty((n_patches, 5)), np.empty(n_patches), np.empty(n_patches)
            by_sector, likeliest = phase_tensions(amplitudes, order_m, sign_k, phase, n_sectors), 0
            for n in range(n_patches):
                patch = _patch(n, n_bands, sector, phase)
                tension = max(by_sector[n // n_bands], inclination_tension(amplitudes, patch.iota_min, patch.iota_max))
                ceiling_n[n] = height - _CAUTION * tension**2 / 2
                if ceiling_n[n] > ceiling_n[likeliest]:
                    likeliest = n
        top = likeliest
        for turn in range(n_patches):
            n = (likeliest + turn) % n_patches
            # A peak above the free fit shows that the amplitudes' weak prior held that back, and voids the ceilings.
            if turn and ceiling_n[n] + _NEGLIGIBLE < ln_size_n[top] < height + 3:
                ln_size_n[n] = -np.inf
                continue
            patch = _patch(n, n_bands, sector, phase)
            ln_size_n[n], blob = climb(
                scene, patch, iota, patch.phase_min + sector / 2, min(0.7 / math.sqrt(height), 0.2), sampling
            )
            if sampling:
                ln_size_n[n] += math.log(blob.iota_width * blob.phase_width)
            for d in range(5):
                blob_nd[n, d] = blob[d]
            if ln_size_n[n] > ln_size_n[top]:
                top = n
        ln_l, time, xi = best_fit(scene, blob_nd[top, 0], blob_nd[top, 1])
        if attempt == _MAX_MOVES or not abs(time) > max(reach - 5 * time_width, 0.4 * reach):
            break
        arrival, reach = arrival + time, max(reach, 0.1 / bandwidth)

    sample_d, trial_d = np.zeros(6), np.zeros(6)
    if sampling:
        np.random.seed(seed)
        ln_total, ln_whole = -np.inf, -np.inf
        for n in range(n_patches):
            ln_whole = np.logaddexp(ln_whole, ln_size_n[n])
        for n in range(n_patches):
            if ln_size_n[n] > ln_size_n[top] - _NEGLIGIBLE:
                patch, ln_size = _patch(n, n_bands, sector, phase), ln_size_n[n]
                blob = Blob(blob_nd[n, 0], blob_nd[n, 1], blob_nd[n, 2], blob_nd[n, 3], blob_nd[n, 4])
                rest, cap, cap_blob, ln_cap_size = polar_cap(scene, patch, blob)
                capped = ln_cap_size > ln_size_n[top] - _NEGLIGIBLE_CAP
                for _ in range(2 if capped else 1):
                    ln_part = integrate(
                        scene,
                        rest if capped else patch,
                        blob,
                        math.exp(min(ln_size - ln_whole, 0.0)),
                        min(5 / height + 1 / weak_snr_squared, 0.3),
                        trial_d,
                    )
                    ln_total = np.logaddexp(ln_total, ln_part)
                    if np.random.random() < math.exp(ln_part - ln_total):
                        sample_d, trial_d = trial_d, sample_d
                    rest, blob, ln_size = cap, cap_blob, ln_cap_size
        iota, phase, time, xi, ln_l = (
            sample_d[0],
            sample_d[1],
            sample_d[2],
            complex(sample_d[3], sample_d[4]),
            sample_d[5],
        )
        if quadrupole:
            turns = int(4 * np.random.random())
            ln_total, phase, xi = ln_total + math.log(4.0), phase + turns * np.pi / 2, -xi if turns % 2 else xi
        ln_total -= math.log(latest - earliest)
    else:
        iota, phase, ln_total = blob_nd[top, 0], blob_nd[top, 1], ln_l
    if abs(ln_total) < np.inf:
        ln_total, ln_l = ln_total + offset, ln_l + offset
        out[LN_MARGINAL], out[LN_LIKELIHOOD], out[DISTANCE], out[IOTA] = ln_total, ln_l, 1 / abs(xi), iota
        out[PHASE], out[PSI], out[DELAY] = phase % (2 * np.pi), angle_of(xi) / 2 % np.pi, arrival + time
    return out
