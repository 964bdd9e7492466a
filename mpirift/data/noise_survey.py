"""Measure the noise matrix by time and frequency, in blocks of some weeks.

Each block is filled and whitened with a guess at the noise, which takes care of gaps, trends and steep slopes. Loud
lines and transients are set aside. Axis t runs over cells of time, k over bands, and l over narrow cells of frequency.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter
from scipy.special import gammainccinv

from mpirift.constants import DAY
from mpirift.data.band_series import band_centres, band_series, power_of, whitened
from mpirift.data.inner_product import memory
from mpirift.data.observation import Observation
from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import rows_where
from mpirift.lisa.noise_matrix import DiagonalNoise
from mpirift.numerics.arrays import Complex, Range, Real

_LONGEST_BLOCK, _CELL = 24 * DAY, DAY / 4
#: Bands lie the first share of their frequency apart, and at most this far (Hz).
_RELATIVE_WIDTHS, _WIDEST = (0.12, 0.35), 1e-3
#: They widen, up to the second share, to hold this many independent values, and without limit to hold the fewest.
_WANTED_VALUES, _FEWEST_VALUES = 250, 40
#: A sample with this many times the noise's power is left out. One with the second, in the whole band, is cut out.
_TRANSIENT, _LOUD_TRANSIENT = 10.0, 200.0
#: About one with twice the first, this many samples are left out.
_RINGING = 7
#: Lines are sought in cells of this width (Hz), or of this many Fourier bins, against the median of so many cells.
_LINE_WIDTH, _LINE_BINS, _LINE_NEIGHBOURS = 4e-6, 3, 81
#: Noise alone makes a cell a line this rarely.
_FALSE_LINE = 1e-8
#: Below this frequency (Hz) no binary of the Galaxy is loud, and a slow inspiral would pass for one.
_LOWEST_LINE = 3e-4


class Lines(NamedTuple):
    """The times of one block, and the power in its cells of frequency over the smooth noise. It is 1 at the ends."""

    times: Range
    f_l: Real
    excess_cl: Real


@dataclass(frozen=True, eq=False)
class NoiseSurvey:
    """Sums of the products of whitened channels, and the numbers of independent values in them."""

    whitening: DiagonalNoise
    channels: tuple[str, ...]
    f_k: Real
    time_t: Real
    power_tkcc: Complex
    count_tk: Real
    lines: list[Lines]

    @classmethod
    def of(cls, observation: Observation, whitening: DiagonalNoise, most_blocks: int | None = None) -> NoiseSurvey:
        """Survey all of an observation, or some blocks that are spread over it."""
        first, last, grid = observation.start_time, observation.end_time, observation.series.grid
        longest = max(_LONGEST_BLOCK, 100 / observation.f_min)
        edges = np.linspace(first, last, 2 + int((last - first) / longest)).tolist()
        parts = [part for times in pairwise(edges) if (part := observation.between(*times)).series.grid.size > 64]
        parts = parts[:: -(-len(parts) // (most_blocks or len(parts)))]
        band = 0.8 * observation.f_min, min(1.02 * observation.f_max, 0.5 / grid.step)
        centres = _centres(band, max(float(np.diff(part.series.edge_ib).sum()) for part in parts), len(parts))
        time_t = first + _CELL * (np.arange(int((last - first) / _CELL) + 1) + 0.5)
        shape = time_t.size, centres.size
        self = cls(
            whitening,
            observation.channels,
            centres.copy(),
            time_t,
            np.zeros((*shape, 3, 3), complex),
            np.zeros(shape),
            [],
        )
        for part in parts:
            self._add(replace(part.with_noise(whitening), f_min=band[0], f_max=band[1], nuisances=()), centres)
        heard_k = self.count_tk.sum(axis=0) > _FEWEST_VALUES / 5
        power_tkcc, count_tk = self.power_tkcc[:, heard_k], self.count_tk[:, heard_k]
        return replace(self, f_k=self.f_k[heard_k], power_tkcc=power_tkcc, count_tk=count_tk)

    def _add(self, block: Observation, centres: Real) -> None:
        spectrum = _without_loud_transients(block)
        used, whitened_cf = spectrum.product.channels, whitened(spectrum, spectrum.strain_cf)
        lines, is_line_f = _lines(spectrum, whitened_cf)
        self.lines.append(lines)
        lost = band_series(spectrum, _lost_in_holes(spectrum), centres) if spectrum.observation.series.gaps else None
        lost_by_band = {series.number: power_of(series.value_ct).mean(axis=0) / 2 for series in lost or ()}
        spectrum = replace(spectrum, weight_cf=spectrum.weight_cf * ~is_line_f)
        for series in band_series(spectrum, whitened_cf, centres):
            power_ct, k = power_of(series.value_ct), series.number
            loudest_t = np.max([power_t / (2 * series.level(power_t, 1)) for power_t in power_ct], axis=0)
            kept_t = (loudest_t < _TRANSIENT) & (maximum_filter1d(loudest_t, _RINGING) < 2 * _TRANSIENT)
            kept_t &= series.observed_t > 0.5
            share_t = 1 - lost_by_band[k] if lost_by_band else series.observed_t
            cell_t = ((series.time_t[kept_t] - self.time_t[0]) / _CELL + 0.5).astype(int).clip(0, self.time_t.size - 1)
            cells, starts = np.unique(cell_t, return_index=True)
            value_ct = series.value_ct[:, kept_t]
            power_cct = np.add.reduceat(value_ct[:, None] * value_ct.conj(), starts, axis=2)
            self.power_tkcc[:, k][np.ix_(cells, used, used)] += series.worth / 2 * power_cct.transpose(2, 0, 1)
            self.count_tk[cells, k] += series.worth * np.add.reduceat(share_t[kept_t], starts)
            self.f_k[k] = series.f


def _centres(band: Range, longest: float, n_blocks: int) -> Real:
    """Return the bands' centres, for some blocks of which one holds `longest` seconds of data."""
    centres, per_value = [band[0]], 1 / (longest * n_blocks)
    while (f := centres[-1]) < band[1]:
        precise = min(_WANTED_VALUES * per_value, _RELATIVE_WIDTHS[1] * f)
        least = max(_FEWEST_VALUES * per_value, _FEWEST_VALUES / 4 / longest)
        centres.append(f + max(min(_RELATIVE_WIDTHS[0] * f, _WIDEST), precise, least))
    return np.interp(centres, (centres[0], centres[-1]), band)


def _without_loud_transients(block: Observation) -> Spectrum:
    """Return a block's spectrum, with the loudest mergers and glitches cut out. They would ring in the narrow bands."""
    times, grid = (block.start_time, block.end_time), block.series.grid
    spectrum = Spectrum.of(block, times, grid.start)
    centres = band_centres(spectrum.f, 10)
    cuts = []
    for series in band_series(spectrum, whitened(spectrum, spectrum.strain_cf), centres):
        power_t, n_channels = power_of(series.value_ct).sum(axis=0), len(series.value_ct)
        is_loud_t = power_t > 2 * n_channels * _LOUD_TRANSIENT * series.level(power_t, n_channels)
        cuts += [(series.time_t[a] - 200, series.time_t[b - 1] + 200) for a, b in rows_where(is_loud_t)]
    cut = block.series.with_gaps((grid.index(first), grid.index(last)) for first, last in cuts)
    if not cuts or np.diff(cut.edge_ib).sum() < max(spectrum.observed_time / 2, memory(block)):
        return spectrum
    return Spectrum.of(replace(block, series=cut), times, grid.start)


def _lost_in_holes(spectrum: Spectrum) -> Complex:
    """Return what the filling takes of simulated noise, whitened. A short gap takes most where the noise is least."""
    white_cf = np.random.default_rng(0).standard_normal((3, 2 * spectrum.f.size)).view(complex)
    noise_cf = np.divide(white_cf, np.sqrt(spectrum.weight_cf), out=0 * white_cf, where=spectrum.weight_cf > 0)
    return whitened(spectrum, noise_cf - spectrum.filled(noise_cf))


def _lines(spectrum: Spectrum, whitened_cf: Complex) -> tuple[Lines, np.ndarray]:
    """Return the lines in a block, and the Fourier bins that they hold."""
    f, used, observation = spectrum.f, spectrum.product.channels, spectrum.observation
    size = max(round(_LINE_WIDTH / (f[1] - f[0])), _LINE_BINS)
    n_cells, n_values = f.size // size, size * (f[1] - f[0]) * spectrum.observed_time
    f_l, power_cl, used_l = (
        array[..., : n_cells * size].reshape(*array.shape[:-1], n_cells, size).mean(axis=-1)
        for array in (f, power_of(whitened_cf), spectrum.weight_cf[used[0]] > 0)
    )
    f_l, power_cl, is_line_l = f_l[used_l == 1], power_cl[:, used_l == 1], np.zeros(n_cells, bool)
    median_cl = np.array([median_filter(power_l, _LINE_NEIGHBOURS, mode="mirror") for power_l in power_cl])
    smooth_cl = median_cl * n_values / gammainccinv(n_values, 0.5)
    ratio_cl = np.divide(power_cl, smooth_cl, out=np.ones_like(power_cl), where=smooth_cl > 0)
    # The median's own scatter is allowed for by the factor.
    is_line_cl = ratio_cl > 1.2 * gammainccinv(n_values, _FALSE_LINE) / n_values
    is_line_cl &= (f_l > max(_LOWEST_LINE, 2 * f[0])) & (f_l < f_l[-1:])
    excess_cl = np.ones((3, f_l.size))
    excess_cl[used] = maximum_filter1d(np.where(is_line_cl.any(axis=0), np.maximum(ratio_cl, 1), 1), 3)
    is_line_l[used_l == 1] = (excess_cl > 1).any(axis=0)
    kept_l = maximum_filter1d(is_line_l[used_l == 1], 3)
    lines = Lines((observation.start_time, observation.end_time), f_l[kept_l], excess_cl[:, kept_l])
    return lines, np.pad(np.repeat(is_line_l, size), (0, f.size % size))
