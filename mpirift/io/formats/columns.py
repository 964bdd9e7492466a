"""Text and npy files with a row for each sample: t, X, Y, Z or t, A, E, T."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from mpirift.errors import InputError
from mpirift.io.formats.layout import Layout, Metadata, timed_samples
from mpirift.io.tables import read_table
from mpirift.numerics.arrays import Real

logger = logging.getLogger("mpirift")

_CHANNEL = re.compile(r"(?:tdi[_ -]?)?([xyzaet])[_ ]?(1|1\.5|2)?", re.IGNORECASE)
_NAME = re.compile(f"{_CHANNEL.pattern}|time.*|t_s", re.IGNORECASE)


def open_columns(path: Path) -> Layout:
    """Read four columns. A header may name them, in any order; without one, the samples show which they are."""
    table = read_table(path, _NAME)
    refusal = InputError(f"{path}: unknown layout; {table.description}; it needs the columns t, X, Y, Z or t, A, E, T")
    if named := _from_header(table.names or ()):
        order, channels, tdi = named
    elif table.values.shape[1] == 4:
        order, channels, tdi = [0, 1, 2, 3], "", None
    else:
        raise refusal

    def read(rows: slice) -> Real:
        return np.asarray(table.values[rows][:, order], dtype=float)

    samples = timed_samples(path, read, len(table.values), channels)
    if not channels:
        channels = _from_samples(read(slice(0, 2**20))[:, 1:], samples.grid.step)
        if not channels:
            raise InputError(
                f"{path}: {table.description}, and the samples cannot tell whether they are t, X, Y, Z or "
                "t, A, E, T; give these names in a header line"
            )
        for name, letter in zip(table.names or (), "T" + channels, strict=False):
            if (match := _CHANNEL.fullmatch(name)) and match[1].upper() != letter:
                raise refusal
        if table.header:
            logger.info("%s: %s; the columns are read as t, %s", path, table.description, ", ".join(channels))
    return Layout(Metadata("columns", tdi), {"obs": replace(samples, channels=channels)})


def _from_header(names: tuple[str, ...]) -> tuple[list[int], str, float | None] | None:
    """Return the columns of time and the channels, the channels' letters, and the generation if X2 or A2 gives it."""
    # A small t is the time, if the header tells it from the channel T; otherwise the first T is.
    times = [i for i, name in enumerate(names) if name == "t" or name.lower().startswith("time")]
    times += [i for i, name in enumerate(names) if name.lower() in ("t", "t_s")]
    found = {
        match[1].upper(): (i, match[2])
        for i, name in enumerate(names)
        if i not in times[:1] and (match := _CHANNEL.fullmatch(name))
    }
    for channels in ("XYZ", "AET"):
        if found.keys() >= set(channels):
            order = [found[letter][0] for letter in channels]
            if len(time := times[:1] or [i for i in range(len(names)) if i not in order]) == 1:
                return time + order, channels, 2.0 if found[channels[0]][1] == "2" else None
    return None


def _from_samples(strain_tc: Real, step: float) -> str:
    """Return "XYZ", "AET", or "" if unclear: at low frequencies either X + Y + Z or T is nearly zero."""
    strain_tc = np.nan_to_num(strain_tc, posinf=0, neginf=0)
    f = np.fft.rfftfreq(len(strain_tc), step)
    strain_fc = np.fft.rfft(strain_tc * np.hanning(len(strain_tc))[:, None], axis=0)[(f > 2e-4) & (f < 2e-3)]
    total, last = np.linalg.norm(strain_fc.sum(axis=1)), np.linalg.norm(strain_fc[:, 2])
    return "XYZ" if total < last / 3 else "AET" if last < total / 3 else ""
