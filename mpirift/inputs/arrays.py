"""An observation from arrays in memory."""

import numpy as np
from numpy.typing import ArrayLike

from mpirift.config import Config
from mpirift.data.observation import Observation
from mpirift.data.time_series import TimeGrid, TimeSeries, rows_where
from mpirift.errors import InputError
from mpirift.inputs.constellation import choose_instrument
from mpirift.inputs.data import top_of_band
from mpirift.io.formats.layout import Metadata
from mpirift.io.recording import LARGEST_SAMPLE
from mpirift.lisa.noise import near_null
from mpirift.lisa.noise_matrix import DiagonalNoise
from mpirift.lisa.orbits import arm_spread
from mpirift.lisa.response import CHANNELS, Instrument
from mpirift.numerics.arrays import Range


def observation_of(config: Config, residual: ArrayLike, noise: tuple[ArrayLike, ArrayLike]) -> Observation:
    """Return samples of A, E and perhaps T under some noise. [data] gives their times, the band and the instrument."""
    settings, given_ct = config.data, np.asarray(residual, dtype=float)
    if given_ct.ndim != 2 or len(given_ct) not in (2, 3) or given_ct.shape[1] < 64:
        raise InputError(f"residual: expected A, E and perhaps T as rows of 64 or more samples, got {given_ct.shape}")
    if settings.sample_interval is None:
        raise config.error("data", "sample_interval", "is missing; a block needs the time between its samples")
    channels = settings.channels or CHANNELS[: len(given_ct)]
    if "T" in channels and len(given_ct) < 3:
        raise config.error("data", "channels", "the residual has no row for T")
    grid, strain_ct = (
        TimeGrid(settings.start_time or 0.0, settings.step, given_ct.shape[1]),
        np.zeros((3, given_ct.shape[1])),
    )
    missing_t = ~np.isfinite(given_ct).all(axis=0)
    np.copyto(strain_ct[: len(given_ct)], given_ct, where=~missing_t)
    if missing_t.all() or not abs(strain_ct).max() < LARGEST_SAMPLE:
        raise InputError("residual: expected TDI in fractional frequency, about 1e-20, with NaN only in gaps")
    metadata = Metadata("arrays")
    instrument, band = choose_instrument(config, metadata, grid), (settings.f_min, top_of_band(config, metadata, grid))
    diagonal, series = (
        _diagonal(noise, instrument, band, channels),
        TimeSeries(grid, strain_ct).with_gaps(rows_where(missing_t)),
    )
    return Observation(series, instrument, diagonal.psd, *band, channels, {}, "").with_noise(diagonal)


def _diagonal(
    noise: tuple[ArrayLike, ArrayLike], instrument: Instrument, band: Range, channels: tuple[str, ...]
) -> DiagonalNoise:
    f_k, given, n_needed = np.asarray(noise[0], dtype=float), np.asarray(noise[1]), CHANNELS.index(channels[-1]) + 1
    if given.ndim == 2 and given.shape[1:] == f_k.shape:
        given = given.T[:, :, None] * np.eye(len(given))
    if f_k.ndim != 1 or given.shape not in [(f_k.size, n, n) for n in range(n_needed, 4)]:
        raise InputError(
            f"noise: expected frequencies and, for {', '.join(channels)}, PSDs by channel and frequency or matrices by "
            f"frequency; got the shapes {f_k.shape} and {np.shape(noise[1])}"
        )
    if not ((np.diff(f_k) > 0).all() and f_k[0] <= 1.02 * band[0] and 0.98 * band[1] <= f_k[-1]):
        raise InputError(f"noise: its frequencies must rise, and cover the band from {band[0]:g} to {band[1]:g} Hz")
    kept_k = (f_k > 0) & ~near_null(f_k, instrument.tdi, arm_spread(instrument.orbits))
    used, matrix_kcc = (
        [CHANNELS.index(name) for name in channels],
        np.tile(np.eye(3, dtype=complex), (f_k[kept_k].size, 1, 1)),
    )
    used_kcc = given[kept_k][:, used][:, :, used]
    is_valid_k = np.isfinite(used_kcc).all(axis=(1, 2))
    is_valid_k[is_valid_k] = np.linalg.eigvalsh(used_kcc[is_valid_k])[:, 0] > 0
    if not is_valid_k.all():
        raise InputError(f"noise: it is not finite and positive definite at {f_k[kept_k][is_valid_k.argmin()]:g} Hz")
    matrix_kcc *= used_kcc[:, :1, :1].real
    matrix_kcc[:, *np.ix_(used, used)] = used_kcc
    return DiagonalNoise.of(instrument.tdi, f_k[kept_k], matrix_kcc, channels)
