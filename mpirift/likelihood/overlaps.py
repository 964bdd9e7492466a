"""Overlaps of each mode and helicity with the data and with each other, for relative binning and for the full sum.

Helicity 0 is (plus - i cross) / 2 and helicity 1 is (plus + i cross) / 2. For the spectra g_k of
k = (mode, helicity), a signal sum_k c_k g_k that arrives t later has

    (d|h) = Re sum_k conj(c_k) sum_f z_kf exp(2 pi i f t),      (h|h) = sum_kl conj(c_k) U_kl c_l.

The sum of z_kf exp(2 pi i f t) over f is Q_k(t). Frequencies are handled in tiles of `TILE`, with real and imaginary
parts apart, so that the loops over the index i within a tile vectorise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mpirift.likelihood.edge_overlaps import EdgeOverlaps, EdgeSummary, edge_series
from mpirift.lisa.response import RESPONSE_ROWS, TILE, Track, respond, response_at
from mpirift.numerics.arrays import Complex, Integer, Real
from mpirift.numerics.fastmath import phasors
from mpirift.numerics.jit import helper, kernel

_HELICITY_FROM_POLARISATION = np.array([[1, -1j], [1, 1j]]) / 2


class Overlaps(NamedTuple):
    """z and U of the module's docstring, at 1 Mpc."""

    data_kf: Complex
    template_kk: Complex
    #: The part of (h|h) that passes near holes in the data, which U leaves out.
    edges: Sequence[EdgeOverlaps] = ()
    #: The signal arrives at LISA this long (s) after the time t of those sums.
    shift: float = 0.0

    def quadratic_form(self, f: Real, delay: float) -> tuple[Real, Real]:
        """Return Q and M of ln L = Q.x - x.M.x / 2 for an arrival `delay`, where x holds each c_k's two parts."""
        time = delay - self.shift
        column_kk = self.template_kk.T.copy()
        norm_aa = np.stack([column_kk, 1j * column_kk], axis=1).reshape(-1, len(column_kk)).view(float)
        if self.edges:
            norm_aa += edge_series(self.edges, time, np.zeros(len(self.data_kf) // 2), 1)[:, 0]
        return (self.data_kf @ phasors(f * time)).view(float), norm_aa

    def ln_likelihood(self, f: Real, delay: float, weight_mp: Complex) -> float:
        """Return ln L of the signal whose modes enter plus and cross with these weights."""
        overlap_a, norm_aa = self.quadratic_form(f, delay)
        amplitude_a = (weight_mp @ np.linalg.inv(_HELICITY_FROM_POLARISATION)).ravel().view(float)
        return float(amplitude_a @ (overlap_a - norm_aa @ amplitude_a / 2))


def _tiles(weight_rcf: Complex | Real) -> Real:
    """Rearrange weights into tiles whose rows are channel, then real or imaginary part."""
    n_rows, n_channels, n_f = weight_rcf.shape
    padded = np.zeros((n_rows, n_channels, 2, -(-n_f // TILE) * TILE))
    padded[:, :, 0, :n_f], padded[:, :, 1, :n_f] = weight_rcf.real, weight_rcf.imag
    by_tile = padded.reshape(n_rows, 2 * n_channels, -1, TILE).swapaxes(1, 2)
    return np.ascontiguousarray(by_tile).reshape(n_rows, -1, 2 * n_channels * TILE)


@dataclass(frozen=True, eq=False)
class NodeSum:
    """The weights of a sum over frequency, and the constellation's track through its frequencies.

    The weights are the summary data of relative binning or, for the full sum, 4 df d / S and 4 df / S.
    """

    track: Track
    data_tiles: Real
    template_tiles: Real
    edges: Sequence[EdgeSummary] = ()

    @classmethod
    def of(
        cls, track: Track, data_mcf: Complex, template_rcf: Complex | Real, edges: Sequence[EdgeSummary] = ()
    ) -> NodeSum:
        """Take weights for each mode, and for each pair of modes in `np.triu_indices` order; or one row for all."""
        n_modes, n_tiles, _ = track.geometry.shape
        data_tiles, template_tiles = _tiles(data_mcf), _tiles(template_rcf)
        if (
            len(data_tiles) not in (1, n_modes)
            or len(template_tiles) not in (1, n_modes * (n_modes + 1) // 2)
            or not data_tiles.shape[1:] == template_tiles.shape[1:] == (n_tiles, 6 * TILE)
        ):
            raise ValueError("the weights do not match the track")
        return cls(track, data_tiles, template_tiles, edges)

    def with_data(self, data_mcf: Complex) -> NodeSum:
        """Return the same with other weights for the data."""
        return replace(self, data_tiles=_tiles(data_mcf))

    def overlaps(
        self, strain_mpf: Complex, longitude: float, latitude: float, lag_mf: Real | None = None, shift: float = 0.0
    ) -> Overlaps:
        """Return the overlaps of `viewed` modes from an ecliptic position. `lag_mf` is t(f) less the track's (s)."""
        track = self.track
        lag_mf = np.zeros((len(strain_mpf), 0)) if lag_mf is None else lag_mf
        if strain_mpf.shape[::2] != (len(track.geometry), track.n_f) or len(lag_mf) != len(strain_mpf):
            raise ValueError(f"need {len(track.geometry)} modes at {track.n_f} frequencies, got {strain_mpf.shape}")
        data_kf, template_kk, response = _overlaps(
            track.geometry,
            track.centre_x,
            track.second_generation,
            strain_mpf,
            lag_mf,
            longitude,
            latitude,
            self.data_tiles,
            self.template_tiles,
        )
        edges = [EdgeOverlaps(edge, _at_nodes(response, edge.channel_c, edge.node_mf)) for edge in self.edges]
        return Overlaps(data_kf, template_kk, edges, shift)


@kernel
def _overlaps(
    geometry: Real,
    centre_x: Real,
    second_generation: bool,
    strain_mpf: Complex,
    lag_mf: Real,
    longitude: float,
    latitude: float,
    data_tiles: Real,
    template_tiles: Real,
) -> tuple[Complex, Complex, Real]:
    n_modes, _, n_f = strain_mpf.shape
    response = np.empty((n_modes, geometry.shape[1], RESPONSE_ROWS * TILE))
    data_kf = np.empty((2 * n_modes, n_f), np.complex128)
    for m in range(n_modes):
        respond(geometry[m], centre_x, second_generation, strain_mpf[m], lag_mf[m], longitude, latitude, response[m])
        _fill_data_overlaps(data_tiles[m % len(data_tiles)], response[m], data_kf[2 * m], data_kf[2 * m + 1])

    template_kk = np.zeros((2 * n_modes, 2 * n_modes), np.complex128)
    lanes = np.empty(8 * TILE)
    pair = 0
    for m in range(n_modes):
        for n in range(m, n_modes):
            _sum_over_tiles(template_tiles[pair % len(template_tiles)], response[m], response[n], lanes)
            _add_template_block(lanes, m, n, template_kk)
            pair += 1
    return data_kf, template_kk, response


@kernel
def _at_nodes(response: Real, channel_c: Integer, node_mf: Integer) -> Complex:
    """Return the conjugate of each helicity's signal, by channel and mode, at some nodes."""
    signal_cmhf = np.empty((channel_c.size, len(node_mf), 2, node_mf.shape[1]), np.complex128)
    for c in range(channel_c.size):
        for m in range(len(node_mf)):
            for n in range(node_mf.shape[1]):
                tile, i = response[m, node_mf[m, n] // TILE], node_mf[m, n] % TILE
                plus, cross = response_at(tile, channel_c[c], 0, i), response_at(tile, channel_c[c], 1, i)
                signal_cmhf[c, m, 0, n] = 0.5 * (plus - 1j * cross).conjugate()
                signal_cmhf[c, m, 1, n] = 0.5 * (plus + 1j * cross).conjugate()
    return signal_cmhf


@helper
def _weight_at(tile: Real, c: int, i: int) -> complex:
    return complex(tile[2 * c * TILE + i], tile[(2 * c + 1) * TILE + i])


@helper
def _fill_data_overlaps(weight_tiles: Real, response_tiles: Real, first_f: Complex, second_f: Complex) -> None:
    """Write z for the two helicities of one mode."""
    for tile in range(len(response_tiles)):
        weight, response = weight_tiles[tile], response_tiles[tile]
        first, second = first_f[tile * TILE :], second_f[tile * TILE :]
        for i in range(min(TILE, first.size)):
            plus, cross = _data_term(weight, response, 0, i), _data_term(weight, response, 1, i)
            first[i] = complex(0.5 * (plus.real - cross.imag), 0.5 * (plus.imag + cross.real))
            second[i] = complex(0.5 * (plus.real + cross.imag), 0.5 * (plus.imag - cross.real))


@helper
def _data_term(weight: Real, response: Real, p: int, i: int) -> complex:
    """Return the overlap of polarisation p with the data at one frequency, summed over channels."""
    return (
        _weight_at(weight, 0, i) * response_at(response, 0, p, i).conjugate()
        + _weight_at(weight, 1, i) * response_at(response, 1, p, i).conjugate()
        + _weight_at(weight, 2, i) * response_at(response, 2, p, i).conjugate()
    )


@helper
def _sum_over_tiles(weight_tiles: Real, left_tiles: Real, right_tiles: Real, lanes: Real) -> None:
    """Write partial sums of the overlap of two modes. `lanes` runs over (p, q, real or imaginary part, i)."""
    for i in range(lanes.size):
        lanes[i] = 0.0
    for tile in range(len(left_tiles)):
        weight, left, right = weight_tiles[tile], left_tiles[tile], right_tiles[tile]
        for i in range(TILE):
            _add_template_term(lanes, weight, left, right, 0, 0, i)
            _add_template_term(lanes, weight, left, right, 0, 1, i)
            _add_template_term(lanes, weight, left, right, 1, 0, i)
            _add_template_term(lanes, weight, left, right, 1, 1, i)


@helper
def _add_template_term(lanes: Real, weight: Real, left: Real, right: Real, p: int, q: int, i: int) -> None:
    """Add the overlap of the left mode's polarisation p with the right mode's q at one frequency."""
    term = (
        _weight_at(weight, 0, i) * response_at(right, 0, q, i) * response_at(left, 0, p, i).conjugate()
        + _weight_at(weight, 1, i) * response_at(right, 1, q, i) * response_at(left, 1, p, i).conjugate()
        + _weight_at(weight, 2, i) * response_at(right, 2, q, i) * response_at(left, 2, p, i).conjugate()
    )
    lanes[(4 * p + 2 * q) * TILE + i] += term.real
    lanes[(4 * p + 2 * q + 1) * TILE + i] += term.imag


@helper
def _add_template_block(lanes: Real, m: int, n: int, template_kk: Complex) -> None:
    """Finish the sums of modes m <= n, turn polarisations into helicities, and add them to both triangles of U."""
    for pq in range(4):
        total = 0j
        for i in range(TILE):
            total += complex(lanes[2 * pq * TILE + i], lanes[(2 * pq + 1) * TILE + i])
        for g in range(2):
            for h in range(2):
                left, right = _HELICITY_FROM_POLARISATION[g, pq // 2], _HELICITY_FROM_POLARISATION[h, pq % 2]
                term = left.conjugate() * total * right
                template_kk[2 * m + g, 2 * n + h] += term
                if n > m:
                    template_kk[2 * n + h, 2 * m + g] += term.conjugate()
