"""The kernel of both likelihood sums: overlaps of each mode and helicity with the data and with each other.

Helicity 0 is (plus - i cross) / 2 and helicity 1 is (plus + i cross) / 2. For the spectra g_k of
k = (mode, helicity), a signal sum_k c_k g_k that arrives t later has

    (d|h) = Re sum_k conj(c_k) sum_f z_kf exp(2 pi i f t),      (h|h) = sum_kl conj(c_k) U_kl c_l.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpirift.lisa.response import RESPONSE_ROWS, TILE, Track, respond, response_at
from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.jit import helper, kernel

_HELICITY_FROM_POLARISATION = np.array([[1, -1j], [1, 1j]]) / 2


class Overlaps(NamedTuple):
    """z and U of the module's docstring, at 1 Mpc."""

    data_kf: Complex
    template_kk: Complex


def _tiles(weight_rcf: Complex | Real) -> Real:
    """Rearrange weights into tiles whose rows are channel, then real or imaginary part."""
    n_rows, n_channels, n_f = weight_rcf.shape
    padded = np.zeros((n_rows, n_channels, 2, -(-n_f // TILE) * TILE))
    padded[:, :, 0, :n_f], padded[:, :, 1, :n_f] = weight_rcf.real, weight_rcf.imag
    by_tile = padded.reshape(n_rows, 2 * n_channels, -1, TILE).swapaxes(1, 2)
    return np.ascontiguousarray(by_tile).reshape(n_rows, -1, 2 * n_channels * TILE)


@dataclass(frozen=True, eq=False)
class NodeSum:
    """Frequencies with their weights, and the constellation's track through them."""

    track: Track
    data_tiles: Real
    template_tiles: Real

    @classmethod
    def of(cls, track: Track, data_mcf: Complex, template_rcf: Complex | Real) -> "NodeSum":
        """Take weights for each mode, and for each pair of modes in `np.triu_indices` order; or one row for all."""
        n_modes, n_tiles, _ = track.geometry.shape
        data_tiles, template_tiles = _tiles(data_mcf), _tiles(template_rcf)
        if (
            len(data_tiles) not in (1, n_modes)
            or len(template_tiles) not in (1, n_modes * (n_modes + 1) // 2)
            or not data_tiles.shape[1:] == template_tiles.shape[1:] == (n_tiles, 6 * TILE)
        ):
            raise ValueError("the weights do not match the track")
        return cls(track, data_tiles, template_tiles)

    def overlaps(self, strain_mf: Complex, longitude: float, latitude: float, lag_mf: Real | None = None) -> Overlaps:
        """Return the overlaps of modes from an ecliptic sky position, which may lag behind the track (s)."""
        track = self.track
        lag_mf = np.zeros((len(strain_mf), 0)) if lag_mf is None else lag_mf
        if strain_mf.shape != (len(track.geometry), track.n_f) or len(lag_mf) != len(strain_mf):
            raise ValueError(f"need {len(track.geometry)} modes at {track.n_f} frequencies, got {strain_mf.shape}")
        return Overlaps(
            *_overlaps(
                track.geometry,
                track.centre_x,
                track.second_generation,
                strain_mf,
                lag_mf,
                longitude,
                latitude,
                self.data_tiles,
                self.template_tiles,
            )
        )


@helper
def _weight_at(tile: Real, c: int, i: int) -> complex:
    return complex(tile[2 * c * TILE + i], tile[(2 * c + 1) * TILE + i])


@helper
def _with_data(weight: Real, mode: Real, p: int, i: int) -> complex:
    return (
        _weight_at(weight, 0, i) * response_at(mode, 0, p, i).conjugate()
        + _weight_at(weight, 1, i) * response_at(mode, 1, p, i).conjugate()
        + _weight_at(weight, 2, i) * response_at(mode, 2, p, i).conjugate()
    )


@helper
def _accumulate(lanes: Real, weight: Real, left: Real, right: Real, p: int, q: int, i: int) -> None:
    term = (
        _weight_at(weight, 0, i) * response_at(right, 0, q, i) * response_at(left, 0, p, i).conjugate()
        + _weight_at(weight, 1, i) * response_at(right, 1, q, i) * response_at(left, 1, p, i).conjugate()
        + _weight_at(weight, 2, i) * response_at(right, 2, q, i) * response_at(left, 2, p, i).conjugate()
    )
    lanes[(4 * p + 2 * q) * TILE + i] += term.real
    lanes[(4 * p + 2 * q + 1) * TILE + i] += term.imag


@kernel
def _overlaps(
    geometry: Real,
    centre_x: Real,
    second_generation: bool,
    strain_mf: Complex,
    lag_mf: Real,
    longitude: float,
    latitude: float,
    data_tiles: Real,
    template_tiles: Real,
) -> tuple[Complex, Complex]:
    (n_modes, n_f), n_tiles = strain_mf.shape, geometry.shape[1]
    response, lanes = np.empty((n_modes, n_tiles, RESPONSE_ROWS * TILE)), np.empty(8 * TILE)
    data_kf = np.empty((2 * n_modes, n_f), np.complex128)
    template_kk = np.zeros((2 * n_modes, 2 * n_modes), np.complex128)
    for m in range(n_modes):
        respond(geometry[m], centre_x, second_generation, strain_mf[m], lag_mf[m], longitude, latitude, response[m])
        for tile in range(n_tiles):
            weight, mode = data_tiles[m % len(data_tiles), tile], response[m, tile]
            first, second = data_kf[2 * m, tile * TILE :], data_kf[2 * m + 1, tile * TILE :]
            for i in range(min(TILE, first.size)):
                plus, cross = _with_data(weight, mode, 0, i), _with_data(weight, mode, 1, i)
                first[i] = complex(0.5 * (plus.real - cross.imag), 0.5 * (plus.imag + cross.real))
                second[i] = complex(0.5 * (plus.real + cross.imag), 0.5 * (plus.imag - cross.real))
    pair = 0
    for m in range(n_modes):
        for n in range(m, n_modes):
            for i in range(lanes.size):
                lanes[i] = 0.0
            for tile in range(n_tiles):
                weight, left, right = (
                    template_tiles[pair % len(template_tiles), tile],
                    response[m, tile],
                    response[n, tile],
                )
                for i in range(TILE):
                    _accumulate(lanes, weight, left, right, 0, 0, i)
                    _accumulate(lanes, weight, left, right, 0, 1, i)
                    _accumulate(lanes, weight, left, right, 1, 0, i)
                    _accumulate(lanes, weight, left, right, 1, 1, i)
            for pq in range(4):
                total = 0j
                for i in range(TILE):
                    total += complex(lanes[2 * pq * TILE + i], lanes[(2 * pq + 1) * TILE + i])
                for g in range(2):
                    for h in range(2):
                        term = (
                            _HELICITY_FROM_POLARISATION[g, pq // 2].conjugate()
                            * total
                            * _HELICITY_FROM_POLARISATION[h, pq % 2]
                        )
                        template_kk[2 * m + g, 2 * n + h] += term
                        if n > m:
                            template_kk[2 * n + h, 2 * m + g] += term.conjugate()
            pair += 1
    return data_kf, template_kk
