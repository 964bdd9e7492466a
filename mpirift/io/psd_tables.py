"""PSDs from files: text or npy columns, the LIGO_LW XML that LISA-RIFT reads, and a Mojito file's noise estimates."""

import gzip
import logging
import re
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from mpirift.data.tabulated_noise import TabulatedNoise
from mpirift.errors import InputError
from mpirift.files import is_hdf5, open_hdf5, reading
from mpirift.io.formats.mojito import noise_estimates
from mpirift.io.tables import NumericTable, read_table
from mpirift.lisa.noise import NoiseModel, Psd, TabulatedPsd, near_null
from mpirift.lisa.orbits import arm_spread
from mpirift.lisa.response import CHANNELS, Instrument
from mpirift.numerics.arrays import Real

logger = logging.getLogger("mpirift")

#: One channel's file, its frequencies and its values.
Column = tuple[Path, Real, Real]

_CHANNEL = re.compile(r"(?:(?:psd|s|sn|noise)[_ ]?)?([aetxyz])[12]?(?:[_ ]?psd)?", re.IGNORECASE)
_FREQUENCY = re.compile(r"f|f_.*|freq.*", re.IGNORECASE)
_NAME = re.compile(f"{_CHANNEL.pattern}|{_FREQUENCY.pattern}", re.IGNORECASE)


def read_psd(paths: tuple[Path, ...], instrument: Instrument, f_min: float, f_max: float) -> tuple[Psd, bool]:
    """Return the PSD in one table, or in a file for each channel, and whether it covers T. E defaults to A."""
    columns: dict[str, Column] = {}
    for position, path in enumerate(paths):
        for channel, column in _read_columns(path, CHANNELS[position % 3] if len(paths) > 1 else None).items():
            if channel in columns:
                raise InputError(f"{path}: a second PSD for channel {channel}")
            columns[channel] = column
    if "A" not in columns:
        raise InputError(f"{paths[0]}: no PSD for channel A, only for {' and '.join(columns)}")
    reference = NoiseModel(tdi=instrument.tdi)
    columns.setdefault("E", columns["A"])
    ratios = {
        channel: _ratio(column, channel, reference, arm_spread(instrument.orbits), f_min, f_max)
        for channel, column in columns.items()
    }
    f_k = np.unique(np.concatenate([f for f, _ in ratios.values()]))
    ratio_ck = np.array([np.interp(f_k, *ratios.get(channel, ratios["A"])) for channel in CHANNELS])
    digest = sha256(b"".join(np.ascontiguousarray(columns[name][1:]).tobytes() for name in sorted(columns)))
    return TabulatedPsd(reference, f_k, ratio_ck, f"table {digest.hexdigest()}"), "T" in columns


def read_noise_matrix(path: Path, instrument: Instrument, channels: Sequence[str]) -> TabulatedNoise:
    """Return the estimates in a Mojito file, with their correlations and times, once `read_psd` has accepted it."""
    with open_hdf5(path) as file:
        time_t, f_k, matrix_tkcc = noise_estimates(path, file)
    kept_k = np.isfinite(matrix_tkcc).all(axis=(0, 2, 3)) & ~near_null(
        f_k, instrument.tdi, arm_spread(instrument.orbits)
    )
    f_k, matrix_tkcc, used_c = f_k[kept_k], matrix_tkcc[:, kept_k], np.isin(CHANNELS, channels)
    if not (is_valid_tk := np.linalg.eigvalsh(matrix_tkcc[:, :, used_c][..., used_c])[..., 0] > 0).all():
        t, k = np.argwhere(~is_valid_tk)[0]
        raise InputError(
            f"{path}: the noise matrix of {', '.join(channels)} is not positive definite at {time_t[t]:.10g} s "
            f"and {f_k[k]:g} Hz"
        )
    return TabulatedNoise(instrument.tdi, time_t, f_k, matrix_tkcc)


def _read_columns(path: Path, channel: str | None) -> dict[str, Column]:
    """Return a file's PSDs by channel. One PSD without a name goes by the file's name, or else by `channel`."""
    if ".xml" in path.suffixes:
        table = NumericTable(_read_xml(path), None)
    elif is_hdf5(path):
        with open_hdf5(path) as file:
            _, f_k, matrix_tkcc = noise_estimates(path, file)
        table = NumericTable(np.column_stack([f_k, matrix_tkcc.diagonal(axis1=2, axis2=3).real.mean(axis=0)]), None)
    else:
        table = read_table(path, _NAME)
    values = np.asarray(table.values, dtype=float)
    names = table.names or ()
    letters = {i: match[1].upper() for i, name in enumerate(names) if (match := _CHANNEL.fullmatch(name))}
    named = {letter: i for i, letter in letters.items()}
    n_columns = values.shape[1]
    if named.keys() & set("XYZ") and "A" not in named:
        raise InputError(f"{path}: it holds the PSD of X, Y or Z; give that of A, E and T")
    if any(named[letter] != i and letter in CHANNELS for i, letter in letters.items()):
        raise InputError(f"{path}: {table.description}, which is more than one PSD for a channel")
    frequency = next((i for i, name in enumerate(names) if _FREQUENCY.fullmatch(name)), 0)
    if frequency in letters or (not named and (frequency or not 2 <= n_columns <= 4)):
        raise InputError(f"{path}: {table.description}; it needs the columns f, A, E, T, or the first two or three")
    if not named:
        in_name = re.search(r"(?:^|[-_.])([AET])(?:[-_.]|$)", path.name)
        order = CHANNELS if n_columns > 2 else (in_name[1] if in_name else channel or "A",)
        named = dict(zip(order, range(1, n_columns), strict=False))
        if table.header:
            logger.info("%s: %s; the columns are read as f, %s", path, table.description, ", ".join(named))
    elif unused := [name for i, name in enumerate(names) if name and i != frequency and i not in letters]:
        logger.info("%s: only the PSD of %s is read, and not %s", path, ", ".join(named), ", ".join(unused))
    return {name: (path, values[:, frequency], values[:, i]) for name, i in named.items() if name in CHANNELS}


def _read_xml(path: Path) -> Real:
    with reading(path), (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        try:
            [series] = ElementTree.parse(file).findall(".//LIGO_LW[@Name='REAL8FrequencySeries']")
            values = np.array((series.findtext("Array/Stream") or "").split(), dtype=float).reshape(-1, 2)
            values[:, 0] += float(series.findtext("Param[@Name='f0:param']") or 0)
        except (ElementTree.ParseError, ValueError) as error:
            raise InputError(f"{path}: not a LIGO_LW file with one PSD ({error})") from None
    return values


def _ratio(
    column: Column, channel: str, reference: NoiseModel, spread: float, f_min: float, f_max: float
) -> tuple[Real, Real]:
    """Check one channel's table over the band, and return its frequencies and its ratio to the reference."""
    path, f, psd_f = column
    if f.size > 1 and f[0] > f[-1]:
        f, psd_f = f[::-1], psd_f[::-1]
    if not (rising := np.diff(f) > 0).all():
        raise InputError(
            f"{path}: the frequencies must rise; {f[rising.argmin() + 1]:g} Hz follows {f[rising.argmin()]:g} Hz"
        )
    if f.size < 2 or f[0] > 1.02 * f_min or f[-1] < 0.98 * f_max:
        raise InputError(
            f"{path}: it covers {f.min(initial=np.inf):g} to {f.max(initial=0):g} Hz, but the band is "
            f"{f_min:g} to {f_max:g} Hz; set f_min and f_max in [data]"
        )
    in_band = (f >= f_min) & (f <= f_max)
    usable = (f > 0) & ~near_null(f, reference.tdi, spread)
    good = np.isfinite(psd_f) & (psd_f > 0)
    if (bad := in_band & usable & ~good).any():
        value = psd_f[bad.argmax()]
        kind = "NaN" if np.isnan(value) else "negative" if value < 0 else "zero" if value == 0 else "infinite"
        raise InputError(f"{path}: the PSD of {channel} is {kind} at {f[bad.argmax()]:g} Hz, inside the band")
    f, psd_f, in_band = f[usable & good], psd_f[usable & good], in_band[usable & good]
    if in_band.sum() < 5:
        raise InputError(f"{path}: only {in_band.sum()} of its frequencies lie in the band; at least 5 are needed")
    ratio_f = psd_f / reference(f)[CHANNELS.index(channel)]
    if channel != "T":
        _check_convention(path, f[in_band], ratio_f[in_band], reference)
    if ratio_f[-1] > 1e10 * ratio_f[-2]:
        raise InputError(f"{path}: its last value, {psd_f[-1]:g}, has lost its exponent; is the file truncated?")
    return f, ratio_f


def _check_convention(path: Path, f: Real, ratio_f: Real, reference: NoiseModel) -> None:
    """Refuse a table that is plainly no PSD of A or E in the data's TDI generation."""
    probe_f = np.geomspace(f[0], max(min(f[-1], 0.02), f[0]), 50)
    ln_ratio = np.interp(probe_f, f, np.log(ratio_f))
    other = reference.in_other_generation
    ln_other = ln_ratio + np.log(reference(probe_f)[0] / other(probe_f)[0])
    if not abs(level := np.median(ln_ratio)) < np.log(1e4):
        hint = "; square an amplitude spectral density" if 1e17 < np.exp(level) < 1e25 else ""
        raise InputError(
            f"{path}: its values are {np.exp(level):.1e} times LISA's noise; expected the one-sided PSD "
            f"of TDI in fractional frequency, per Hz{hint}"
        )
    if ln_ratio.std() > 1 and ln_other.std() < ln_ratio.std() / 2 and abs(np.median(ln_other)) < np.log(10):
        raise InputError(
            f"{path}: it has the shape of the noise of TDI {other.tdi:g}, but the data are TDI {reference.tdi:g}"
        )
    if ln_ratio.min() > np.log(20) and ln_ratio[0] - ln_ratio[-1] > np.log(100):
        raise InputError(f"{path}: it has the shape of a sensitivity curve in strain; expected the PSD of TDI")
