"""What a file format tells the reader: where the samples are, and what is known of the instrument."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mpirift.data.time_series import TimeGrid
from mpirift.errors import InputError
from mpirift.lisa.noise import Psd
from mpirift.lisa.orbits import Orbits
from mpirift.numerics.arrays import Real


@dataclass(frozen=True, eq=False)
class StoredSeries:
    """One series of a file, not yet read."""

    grid: TimeGrid
    #: Returns some rows as (row, column): t if there are four columns, then three channels. NaN marks a gap.
    read: Callable[[slice], Real]
    #: "XYZ" or "AET".
    channels: str = "XYZ"
    #: The factor that gives fractional frequency.
    scale: float = 1.0

    def from_row(self, first: int) -> StoredSeries:
        """Return the samples without those before `first`."""
        return replace(
            self,
            grid=self.grid.part(first, self.grid.size),
            read=lambda rows: self.read(slice(rows.start + first, rows.stop + first)),
        )

    def decimated(self, max_step: float) -> StoredSeries:
        """Return samples at most `max_step` apart. Below a quarter of their rate, nothing is lost or aliased."""
        factor = int(max_step / self.grid.step + 1e-9)
        half = 16  # the filter's half length, in new samples
        if factor < 2 or (size := self.grid.size // factor - 2 * half) < 64:
            return self
        # A Kaiser filter, 200 dB down in the stop band, since the noise of TDI 2 rises 1e16 times from 0.1 mHz to 1 Hz.
        taps = np.sinc(np.arange(-half * factor, half * factor + 1) / factor) * np.kaiser(2 * half * factor + 1, 22)
        taps_kp = np.append(taps / taps.sum(), np.zeros(factor - 1)).reshape(-1, factor)

        def read(rows: slice) -> Real:
            values = self.read(slice(rows.start * factor, (rows.stop + 2 * half) * factor))
            with np.errstate(invalid="ignore"):
                partial_ckt = taps_kp @ values.reshape(-1, factor, values.shape[1]).T
                return np.sum(
                    [partial_ckt[:, k, k : k + rows.stop - rows.start] for k in range(len(taps_kp))], axis=0
                ).T

        return replace(self, grid=TimeGrid(self.grid.time(half * factor), self.grid.step * factor, size), read=read)


@dataclass(frozen=True, eq=False)
class Metadata:
    """What a file says of its origin. None stands for what it does not say."""

    format: str
    tdi: float | None = None
    orbits: Orbits | None = None
    #: Why the user must name the orbits, if equal arms are known to be wrong.
    needs_orbits: str = ""
    #: The name of the instrument's noise model.
    noise_model: str = "SciRDv1"
    #: The model, with its confusion, that mpirift recorded when it wrote the file.
    psd: Psd | None = None
    #: Whether T follows our response and noise models. Other simulators' T does not, at low frequencies.
    ideal_t: bool = False
    #: The lowest frequency (Hz) at which the signals are whole.
    f_min: float = 0.0


@dataclass(frozen=True, eq=False)
class Layout:
    """An open file. The first of its `series` is the default."""

    metadata: Metadata
    series: dict[str, StoredSeries]
    #: Why the user must name the series, if there is no default.
    needs_series: str = ""


def timed_samples(path: Path, read: Callable[[slice], Real], size: int, channels: str) -> StoredSeries:
    """Return samples whose first column is time. The reader checks later that each time lies on the grid."""
    if size < 16:
        raise InputError(f"{path}: {size} samples are too few")
    head_t, last = read(slice(0, 16))[:, 0], read(slice(size - 1, size))[0, 0]
    if not np.isfinite([*head_t, last]).all():
        raise InputError(f"{path}: a time in the first rows or the last is missing; a gap keeps its times")
    step, typical = float(last - head_t[0]) / (size - 1), float(np.median(np.diff(head_t)))
    if not 0.099 < typical <= 1000:
        raise InputError(
            f"{path}: the first column must be time in seconds, rising in even steps of 0.1 to 1000 s and "
            f"saved with enough digits; it begins {head_t[0]:.12g}, {head_t[1]:.12g}, {head_t[2]:.12g}"
        )
    # If rows are missing, (last - first) / (size - 1) is no step. Take the first rows', so the check finds the hole.
    if not abs(step - typical) < (0.02 if np.ptp(np.diff(head_t)) > 1e-6 * typical else 0.5 / size + 1e-7) * typical:
        step = typical
    return StoredSeries(TimeGrid(float(head_t[0]), step, size), read, channels)
