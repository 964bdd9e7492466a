"""Reading a time range of a data file into A, E and T, block by block."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np

from mpirift.data.time_series import Rows, TimeGrid, TimeSeries, rows_where
from mpirift.errors import InputError
from mpirift.io.formats import open_layout
from mpirift.io.formats.layout import Layout, Metadata, StoredSeries
from mpirift.lisa.response import AET_FROM_XYZ
from mpirift.numerics.arrays import Real
from mpirift.spelling import suggestion

#: Rows read at once, so that they stay in the processor's cache.
_BLOCK = 1 << 15
#: A larger sample shows a file in other units: no signal or glitch in fractional frequency comes near this.
LARGEST_SAMPLE = 1e-12


@dataclass(frozen=True, eq=False)
class Recording:
    """The samples read from a file, the file's metadata, and a hash of the samples."""

    series: TimeSeries
    metadata: Metadata
    digest: str


def read_recording(
    path: Path,
    f_max: float,
    added: tuple[str, ...] = (),
    subtracted: tuple[str, ...] = (),
    choose_rows: Callable[[TimeGrid], Rows] = lambda grid: (0, grid.size),
) -> Recording:
    """Read the sum of the series `added`, or the file's main one, less those `subtracted`.

    Samples far denser than `f_max` needs are decimated on the way. `choose_rows` is called before any are held, and
    may refuse them.
    """
    with open_layout(path) as layout:
        terms = [(1.0, samples) for samples in _named(path, layout, added)]
        terms += [(-1.0, samples) for samples in (_named(path, layout, subtracted) if subtracted else ())]
        terms = [(sign, samples.decimated(0.25 / max(f_max, 0.1))) for sign, samples in terms]
        whole = terms[0][1].grid
        if any(samples.grid != whole for _, samples in terms):
            raise InputError(f"{path}: the series to be combined do not share their times")
        first, last = choose_rows(whole)
        grid = whole.part(first, last)
        strain_ct = np.empty((3, last - first))
        gaps = []
        digest = sha256(
            f"{grid.identity} {[(sign * samples.scale, samples.channels) for sign, samples in terms]}".encode()
        )
        for start in range(0, grid.size, _BLOCK):
            block_ct = strain_ct[:, start : start + _BLOCK]
            rows = slice(first + start, first + start + block_ct.shape[1])
            for i, (sign, samples) in enumerate(terms):
                values = np.ascontiguousarray(samples.read(rows), dtype=float)
                if values.shape[1] == 4:
                    _check_times(path, values[:, 0], whole, rows)
                digest.update(_fingerprint(values))
                mixing = sign * samples.scale * (AET_FROM_XYZ if samples.channels == "XYZ" else np.eye(3))
                with np.errstate(invalid="ignore"):
                    if i:
                        block_ct += mixing @ values[:, -3:].T
                    else:
                        np.matmul(mixing, values[:, -3:].T, out=block_ct)
            if not -LARGEST_SAMPLE < block_ct.min() <= block_ct.max() < LARGEST_SAMPLE:
                missing_t = ~np.logical_and.reduce(np.isfinite(block_ct))
                block_ct[:, missing_t] = 0
                gaps += rows_where(missing_t, start)
                if (largest_t := abs(block_ct).max(axis=0)).max() >= LARGEST_SAMPLE:
                    raise InputError(
                        f"{path}: the sample at {grid.time(start + int(largest_t.argmax())):.12g} s is "
                        f"{largest_t.max():.2g}, where TDI in fractional frequency is about 1e-20. "
                        "Is the file in other units, or truncated? A gap is marked with NaN"
                    )
    return Recording(TimeSeries(grid, strain_ct).with_gaps(gaps), layout.metadata, digest.hexdigest())


def _named(path: Path, layout: Layout, names: tuple[str, ...]) -> list[StoredSeries]:
    known = list(layout.series)
    if not names and layout.needs_series:
        raise InputError(f"{path}: {layout.needs_series}; set series to one of {', '.join(known)}")
    chosen = []
    for name in [name.removeprefix("sky/") for name in names] or known[:1]:
        if name in known:
            chosen.append(name)
        elif name == "sky" and (parts := [part for part in ("mbhb", "vgb", "dgb", "igb") if part in known]):
            chosen += parts
        else:
            raise InputError(f"{path} has no series {name!r}; it has {', '.join(known)}{suggestion(name, known)}")
    return [layout.series[name] for name in dict.fromkeys(chosen)]


def _check_times(path: Path, times: Real, grid: TimeGrid, rows: slice) -> None:
    expected = grid.times(rows)
    if not (on_grid := abs(times - expected) <= 0.01 * grid.step).all():
        i = int(on_grid.argmin())
        raise InputError(
            f"{path}: the times are uneven: sample {rows.start + i} is at {times[i]:.12g} s, where a step "
            f"of {grid.step:.12g} s puts it at {expected[i]:.12g} s. Keep a gap's rows, and fill them "
            "with NaN"
        )


def _fingerprint(values: Real) -> bytes:
    """Return a checksum and every 61st row, for the digest. Hashing all values would double the time to read."""
    return values.view(np.uint64).sum().tobytes() + values[::61].tobytes()
