"""LISA's time- and frequency-dependent response in the TDI channels A, E and T.

As in Marsat and Baker (2018), each frequency of a mode is given the constellation's position at its time t(f).
For a wave along k, the link from spacecraft i to j, along n and of length L, records

    y = (n.h.n) / (2 (1 - k.n)) * [exp(-2 pi i f (L + k.p_i)) - exp(-2 pi i f k.p_j)],

and TDI combines the six links with the delays of the three arms, which may differ.

Frequencies are handled in tiles of `TILE`. A tile is a flat array of rows of that length: with offsets
known at compile time, the loop over it vectorises.
"""

from dataclasses import dataclass, field

import numpy as np

from mpirift.lisa.mixing import Mixing
from mpirift.lisa.orbits import Orbits, equal_arm_orbits, interpolate_orbits
from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.fastmath import phasor, scaled
from mpirift.numerics.jit import helper, kernel

CHANNELS = ("A", "E", "T")
AET_FROM_XYZ = np.array([[-1, 0, 1], [1, -2, 1], [1, 1, 1]]) / np.sqrt([[2], [6], [3]])
#: An ecliptic position with a large Doppler shift and no symmetry.
ANY_SKY = 1.0, 0.3

TILE = 32
#: A geometry tile's rows: frequency; the centre, then each spacecraft relative to it (12); their velocities (12).
#: With a `Mixing`, the real and imaginary parts of its coefficients follow (6).
GEOMETRY_ROWS = 25
#: A response tile's rows: channel, then plus or cross, then real or imaginary part.
RESPONSE_ROWS = 12
#: Over this many seconds an orbit is a straight line, to within the error of its table, 1e-9 light seconds.
_STRAIGHT = 10.0
#: The transfer function's rate of change is its difference over this time (s).
_LATER = 1000.0


@dataclass(frozen=True, eq=False)
class Instrument:
    """The orbits, the TDI generation (1.5 or 2), and how spectra mix the channels if their noise is correlated."""

    orbits: Orbits = field(default_factory=equal_arm_orbits)
    tdi: float = 1.5
    mixing: Mixing | None = None


@dataclass(frozen=True, eq=False)
class Track:
    """The constellation at each frequency of each mode, for a merger that reaches its centre at one time.

    It holds for every sky position: the response moves it by the light time to the barycentre.
    """

    geometry: Real  # (mode, tile, GEOMETRY_ROWS * TILE)
    centre_x: Real  # at the merger
    second_generation: bool
    n_f: int

    @classmethod
    def of(cls, instrument: Instrument, f: Real, time_mf: Real, lisa_time: float) -> Track:
        """Follow modes that pass the frequencies `f` at `time_mf` after their merger at `lisa_time`."""
        if time_mf.ndim != 2 or time_mf.shape[1:] != f.shape:
            raise ValueError(f"need a time for each mode and frequency, got {time_mf.shape} for {f.shape}")
        centre_x = instrument.orbits.centre(lisa_time)
        geometry = _geometry(instrument.orbits.table, np.array(f), np.ascontiguousarray(time_mf + lisa_time), centre_x)
        if instrument.mixing is not None:
            value_jti = instrument.mixing(geometry[0, :, :TILE].ravel()).reshape(3, -1, TILE)
            row_tx = np.stack([value_jti.real, value_jti.imag], axis=1).transpose(2, 0, 1, 3).reshape(-1, 6 * TILE)
            geometry = np.concatenate([geometry, np.broadcast_to(row_tx, (len(geometry), *row_tx.shape))], axis=2)
        return cls(geometry, centre_x, instrument.tdi == 2, f.size)


def channel_spectra(
    track: Track, strain_mpf: Complex, weight_mp: Complex, longitude: float, latitude: float
) -> Complex:
    """Return the A, E and T spectra of modes that enter plus and cross with `weight_mp`. Axis p is as in `respond`.

    Time counts from the merger's arrival at the centre of the constellation.
    """
    if strain_mpf.shape[::2] != (len(track.geometry), track.n_f) or weight_mp.shape != (len(track.geometry), 2):
        raise ValueError("the modes do not match their track")
    return _channel_spectra(
        track.geometry,
        track.centre_x,
        track.second_generation,
        np.ascontiguousarray(strain_mpf),
        np.ascontiguousarray(weight_mp),
        float(longitude),
        float(latitude),
    )


def mode_responses(track: Track, longitude: float, latitude: float, polarised: bool = False) -> Complex:
    """Return the transfer function, shape (mode, channel, plus or cross, frequency); see `respond`."""
    unit_mpf = np.zeros((len(track.geometry), 3 if polarised else 1, track.n_f), complex)
    unit_mpf[:, 0] = 1
    return mode_signals(track, unit_mpf, longitude, latitude)


def mode_signals(
    track: Track, strain_mpf: Complex, longitude: float, latitude: float, lag_mf: Real | None = None
) -> Complex:
    """Return what `respond` makes of each mode, shape (mode, channel, plus or cross, frequency)."""
    if strain_mpf.shape[::2] != (len(track.geometry), track.n_f):
        raise ValueError("the modes do not match their track")
    return _mode_signals(
        track.geometry,
        track.centre_x,
        track.second_generation,
        np.ascontiguousarray(strain_mpf),
        np.zeros((len(strain_mpf), 0)) if lag_mf is None else lag_mf,
        float(longitude),
        float(latitude),
    )


@kernel
def receive(
    response_mcpf: Complex, weight_mpq: Complex, strain_mqf: Complex, factor_f: Complex, out_mcf: Complex
) -> None:
    """Write each mode's signal, times a factor, for waves (q) that enter plus and cross with these weights."""
    wave_pf = np.empty((2, factor_f.size), np.complex128)
    for m in range(len(out_mcf)):
        for p in range(2):
            wave_f = wave_pf[p]
            wave_f[:] = 0
            for q in range(weight_mpq.shape[2]):
                weight, strain_f = weight_mpq[m, p, q], strain_mqf[m, q]
                for i in range(wave_f.size):
                    wave_f[i] += weight * strain_f[i] * factor_f[i]
        for c in range(3):
            out_f, plus_f, cross_f = out_mcf[m, c], response_mcpf[m, c, 0], response_mcpf[m, c, 1]
            for i in range(out_f.size):
                out_f[i] = plus_f[i] * wave_pf[0, i] + cross_f[i] * wave_pf[1, i]


@helper
def _about_centre(state: Real, centre_x: Real, out_r: Real) -> None:
    """Convert the `state` from `interpolate_orbits` to the 24 positions and velocities of a geometry tile."""
    for rate in range(2):
        for x in range(3):
            row, first = 12 * rate + x, 9 * rate + x
            centre = (state[first] + state[first + 3] + state[first + 6]) / 3
            out_r[row] = centre if rate else centre - centre_x[x]
            for s in range(3):
                out_r[row + 3 + 3 * s] = state[first + 3 * s] - centre


@kernel
def _geometry(table: tuple[float, float, Real, Real, bool], f: Real, time_mf: Real, centre_x: Real) -> Real:
    n_tiles = -(-f.size // TILE)
    geometry, state = np.empty((time_mf.shape[0], n_tiles, GEOMETRY_ROWS * TILE)), np.empty(18)
    time_i, known_r = np.empty(TILE), np.empty(GEOMETRY_ROWS - 1)
    for m in range(time_mf.shape[0]):
        for tile in range(n_tiles):
            rows = geometry[m, tile]
            for i in range(TILE):
                n = min(tile * TILE + i, f.size - 1)
                rows[i], time_i[i] = f[n], time_mf[m, n]
            # The orbits are looked up once for each run of times over which they are straight.
            first = 0
            while first < TILE:
                end, time = first + 1, time_i[first]
                while end < TILE and abs(time_i[end] - time) < _STRAIGHT:
                    end += 1
                interpolate_orbits(table, time, state)
                _about_centre(state, centre_x, known_r)
                for r in range(12):
                    position, velocity = known_r[r], known_r[12 + r]
                    position_i, velocity_i = rows[(1 + r) * TILE + first :], rows[(13 + r) * TILE + first :]
                    later_i = time_i[first:end]
                    for i in range(later_i.size):
                        position_i[i], velocity_i[i] = position + (later_i[i] - time) * velocity, velocity
                first = end
    return geometry


Vector = tuple[float, float, float]


@helper
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def _projected(geometry: Real, index: int, shift: float, axes: tuple[Vector, Vector, Vector]) -> Vector:
    """Return a position, `shift` seconds later, in the basis (k, u, v) of propagation and polarisation."""
    position = (
        geometry[index] + shift * geometry[index + 12 * TILE],
        geometry[index + TILE] + shift * geometry[index + 13 * TILE],
        geometry[index + 2 * TILE] + shift * geometry[index + 14 * TILE],
    )
    return _dot(axes[0], position), _dot(axes[1], position), _dot(axes[2], position)


@helper
def _arm(
    f: float, a: Vector, b: Vector, wave_a: complex, wave_b: complex
) -> tuple[complex, complex, complex, float, float]:
    """Return an arm's exp(-4 pi i f L), the signal of its round trips from a and from b, and its plus and cross.

    `wave_a` is exp(-2 pi i f k.a). The last two are the antenna patterns, by which the signals are to be multiplied.
    """
    along, u, v = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    across = u * u + v * v
    length = np.sqrt(along * along + across)
    delay = phasor(-f * length)
    # (n.h.n) / (1 -+ k.n) = (1 +- k.n) cos or sin of twice the arm's azimuth, which stays finite along k.
    cosine = along / length
    norm = 0.5 / (across + 1e-300)
    outward, back = scaled(delay * wave_a - wave_b, 1 + cosine), scaled(delay * wave_b - wave_a, 1 - cosine)
    return delay * delay, back + delay * outward, outward + delay * back, (u * u - v * v) * norm, 2 * u * v * norm


@helper
def _michelson(
    first: complex,
    first_delay: complex,
    second: complex,
    second_delay: complex,
    strain: complex,
    second_generation: float,
) -> tuple[complex, complex]:
    """Return the two arms' terms of X, Y or Z: each round trip times 1 - D, for the other arm's round-trip delay D."""
    # TDI 2 has a further factor 1 - D_1 D_2.
    strain = strain * (1 - scaled(first_delay * second_delay, second_generation))
    return (1 - second_delay) * first * strain, (1 - first_delay) * second * strain


@helper
def _store(out: Real, index: int, x: complex, y: complex, z: complex) -> None:
    a, e, t = scaled(z - x, 0.5**0.5), scaled(x - y - y + z, 6**-0.5), scaled(x + y + z, 3**-0.5)
    out[index], out[index + TILE] = a.real, a.imag
    out[index + 4 * TILE], out[index + 5 * TILE] = e.real, e.imag
    out[index + 8 * TILE], out[index + 9 * TILE] = t.real, t.imag


@kernel
def respond(
    geometry: Real,
    centre_x: Real,
    second_generation: bool,
    strain_pf: Complex,
    lag_f: Real,
    longitude: float,
    latitude: float,
    response: Real,
) -> None:
    """Fill `response` (tile, RESPONSE_ROWS * TILE) with one mode's strain times the transfer function at psi = 0.

    The mode passes each frequency `lag_f` later than the geometry has it. An empty array means no lag.
    With three rows the strain is polarised: they are its plus, its cross and its co-precessing mode. Plus is then the
    response to that wave, and cross to the same turned by 45 degrees.
    """
    cos_lon, sin_lon, cos_lat, sin_lat = np.cos(longitude), np.sin(longitude), np.cos(latitude), np.sin(latitude)
    axes = (
        (-cos_lat * cos_lon, -cos_lat * sin_lon, -sin_lat),
        (sin_lon, -cos_lon, 0.0),
        (-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat),
    )
    strain_f, is_polarised = strain_pf[0], len(strain_pf) == 3
    # LDC's convention for aligned spins reads the orbits at the barycentre's time, this much later than the arrival.
    # That delays a signal by up to 0.025 s. A precessing source is LAL's, and has no such convention.
    light_time = 0.0 if is_polarised else -_dot(axes[0], (centre_x[0], centre_x[1], centre_x[2]))
    generation = 1.0 if second_generation else 0.0
    strain_rows = np.empty(3 * TILE)  # real part, imaginary part, shift in time
    later, wave, n_passes = np.empty(RESPONSE_ROWS * TILE), np.empty(8 * TILE), 2 if is_polarised else 1
    for step in range(n_passes * geometry.shape[0]):
        tile, is_later = divmod(step, n_passes)
        rows, out = geometry[tile], later if is_later else response[tile]
        for i in range(TILE):
            value = strain_f[tile * TILE + i] if tile * TILE + i < strain_f.size else 0j
            value = 1 + 0j if is_polarised else value
            strain_rows[i], strain_rows[TILE + i] = value.real, value.imag
            strain_rows[2 * TILE + i] = light_time + (lag_f[tile * TILE + i] if tile * TILE + i < lag_f.size else 0.0)
        for i in range(TILE):
            f = rows[i]
            shift = strain_rows[2 * TILE + i] + is_later * _LATER
            doppler = phasor(-f * _projected(rows, TILE + i, shift, axes)[0])
            strain = complex(strain_rows[i], strain_rows[TILE + i]) * doppler
            p1 = _projected(rows, 4 * TILE + i, shift, axes)
            p2 = _projected(rows, 7 * TILE + i, shift, axes)
            p3 = _projected(rows, 10 * TILE + i, shift, axes)
            wave_1, wave_2, wave_3 = phasor(-f * p1[0]), phasor(-f * p2[0]), phasor(-f * p3[0])
            delay_12, trip_12, trip_21, plus_12, cross_12 = _arm(f, p1, p2, wave_1, wave_2)
            delay_23, trip_23, trip_32, plus_23, cross_23 = _arm(f, p2, p3, wave_2, wave_3)
            delay_31, trip_31, trip_13, plus_31, cross_31 = _arm(f, p3, p1, wave_3, wave_1)
            x_31, x_12 = _michelson(trip_13, delay_31, trip_12, delay_12, strain, generation)
            y_12, y_23 = _michelson(trip_21, delay_12, trip_23, delay_23, strain, generation)
            z_23, z_31 = _michelson(trip_32, delay_23, trip_31, delay_31, strain, generation)
            _store(
                out,
                i,
                scaled(x_31, plus_31) - scaled(x_12, plus_12),
                scaled(y_12, plus_12) - scaled(y_23, plus_23),
                scaled(z_23, plus_23) - scaled(z_31, plus_31),
            )
            _store(
                out,
                2 * TILE + i,
                scaled(x_31, cross_31) - scaled(x_12, cross_12),
                scaled(y_12, cross_12) - scaled(y_23, cross_23),
                scaled(z_23, cross_23) - scaled(z_31, cross_31),
            )
        if is_later:
            _split_in_time(geometry, strain_pf, tile * TILE, wave)
            _polarise(response[tile], later, wave)
    for tile in range(geometry.shape[0] if geometry.shape[1] > GEOMETRY_ROWS * TILE else 0):
        _mix(response[tile], geometry[tile, GEOMETRY_ROWS * TILE :])


@helper
def _mix(tile: Real, coefficients: Real) -> None:
    """Add A and E to T, and then A to E."""
    for p in range(2):
        for i in range(TILE):
            a, e, t = response_at(tile, 0, p, i), response_at(tile, 1, p, i), response_at(tile, 2, p, i)
            t += response_at(coefficients, 0, 1, i) * a + response_at(coefficients, 1, 0, i) * e
            e += response_at(coefficients, 0, 0, i) * a
            tile[(4 + 2 * p) * TILE + i], tile[(5 + 2 * p) * TILE + i] = e.real, e.imag
            tile[(8 + 2 * p) * TILE + i], tile[(9 + 2 * p) * TILE + i] = t.real, t.imag


@helper
def _split_in_time(geometry: Real, strain_pf: Complex, first: int, wave: Real) -> None:
    """Fill a tile with the parts of plus and cross that get the transfer function T now, and `_LATER`.

    A polarisation h_p passes a frequency (i / 2 pi) d ln(h_p / h) / df after its co-precessing mode h does. To first
    order, it is so received as T h_p + (dT/dt) (i / 2 pi) h d(h_p / h) / df.
    """
    n_f = strain_pf.shape[1]
    wave[:] = 0.0
    for n in range(first, min(first + TILE, n_f)):
        below, above = max(n - 1, 0), min(n + 1, n_f - 1)
        span = geometry[above // TILE, above % TILE] - geometry[below // TILE, below % TILE]
        divisor = scaled(strain_pf[2, below] * strain_pf[2, above], 2 * np.pi * span * _LATER)
        factor = scaled(1j * strain_pf[2, n] * divisor.conjugate(), 1 / (divisor.real**2 + divisor.imag**2 + 1e-300))
        for p in range(2):
            late = factor * (strain_pf[p, above] * strain_pf[2, below] - strain_pf[p, below] * strain_pf[2, above])
            now, index = strain_pf[p, n] - late, 2 * p * TILE + n - first
            wave[index], wave[index + TILE] = now.real, now.imag
            wave[index + 4 * TILE], wave[index + 5 * TILE] = late.real, late.imag


@helper
def _polarise(tile: Real, later: Real, wave: Real) -> None:
    """Turn a tile of the transfer function into the response to a `wave` from `_split_in_time`."""
    for c in range(3):
        rows, later_rows = tile[4 * c * TILE :], later[4 * c * TILE :]
        for i in range(TILE):
            direct, turned = _received(rows, wave, 0, i)
            late_direct, late_turned = _received(later_rows, wave, 1, i)
            direct, turned = direct + late_direct, turned + late_turned
            rows[i], rows[TILE + i] = direct.real, direct.imag
            rows[2 * TILE + i], rows[3 * TILE + i] = turned.real, turned.imag


@helper
def _received(rows: Real, wave: Real, part: int, i: int) -> tuple[complex, complex]:
    plus, cross = response_at(wave, part, 0, i), response_at(wave, part, 1, i)
    to_plus, to_cross = response_at(rows, 0, 0, i), response_at(rows, 0, 1, i)
    return to_plus * plus + to_cross * cross, to_cross * plus - to_plus * cross


@helper
def response_at(tile: Real, c: int, p: int, i: int) -> complex:
    """Read channel c and polarisation p at place i of a response tile."""
    return complex(tile[(4 * c + 2 * p) * TILE + i], tile[(4 * c + 2 * p + 1) * TILE + i])


@kernel
def _mode_signals(
    geometry: Real,
    centre_x: Real,
    second_generation: bool,
    strain_mpf: Complex,
    lag_mf: Real,
    longitude: float,
    latitude: float,
) -> Complex:
    n_modes, _, n_f = strain_mpf.shape
    signal_mcpf = np.empty((n_modes, 3, 2, n_f), np.complex128)
    response = np.empty((geometry.shape[1], RESPONSE_ROWS * TILE))
    for m in range(n_modes):
        respond(geometry[m], centre_x, second_generation, strain_mpf[m], lag_mf[m], longitude, latitude, response)
        for tile in range(len(response)):
            for row in range(6):
                signal_f = signal_mcpf[m, row // 2, row % 2, tile * TILE :]
                for i in range(min(TILE, signal_f.size)):
                    signal_f[i] = response_at(response[tile], row // 2, row % 2, i)
    return signal_mcpf


@kernel
def _channel_spectra(
    geometry: Real,
    centre_x: Real,
    second_generation: bool,
    strain_mpf: Complex,
    weight_mp: Complex,
    longitude: float,
    latitude: float,
) -> Complex:
    n_modes, _, n_f = strain_mpf.shape
    strain_cf = np.zeros((3, n_f), np.complex128)
    response = np.empty((geometry.shape[1], RESPONSE_ROWS * TILE))
    for m in range(n_modes):
        respond(geometry[m], centre_x, second_generation, strain_mpf[m], np.zeros(0), longitude, latitude, response)
        for tile in range(response.shape[0]):
            rows = response[tile]
            for c in range(3):
                for i in range(min(TILE, n_f - tile * TILE)):
                    plus, cross = response_at(rows, c, 0, i), response_at(rows, c, 1, i)
                    strain_cf[c, tile * TILE + i] += weight_mp[m, 0] * plus + weight_mp[m, 1] * cross
    return strain_cf
