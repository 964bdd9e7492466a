"""Evenly sampled A, E and T, with their gaps."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mpirift.numerics.arrays import Boolean, Real

#: A range of samples: the index of its first, and of the one after its last.
Rows = tuple[int, int]


@dataclass(frozen=True)
class TimeGrid:
    """The times of `size` samples."""

    start: float
    step: float
    size: int

    @property
    def identity(self) -> str:
        """The text that enters the data's digest. Stored runs hold that digest, so the text must never change."""
        return f"Grid(start={self.start!r}, step={self.step!r}, size={self.size!r})"

    @property
    def end(self) -> float:
        """One step after the last sample."""
        return self.time(self.size)

    def time(self, index: int) -> float:
        """Return the time of a sample."""
        return self.start + self.step * index

    def times(self, rows: slice) -> Real:
        """Return the times of some samples."""
        return self.start + self.step * np.arange(*rows.indices(self.size))

    @property
    def frequencies(self) -> Real:
        """The frequencies of a real transform of the samples."""
        return np.arange(self.size // 2 + 1.0) / (self.size * self.step)

    def index(self, time: float) -> int:
        """Return the first sample at or after `time`, between 0 and `size`."""
        return int(np.clip(np.ceil((time - self.start) / self.step - 1e-6), 0, self.size))

    def part(self, first: int, last: int) -> "TimeGrid":
        """Return the grid of samples `first` up to `last`."""
        return TimeGrid(self.time(first), self.step, last - first)


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """TDI in fractional frequency. The `gaps` are sorted and disjoint; their samples are finite but unused."""

    grid: TimeGrid
    strain_ct: Real
    gaps: tuple[Rows, ...] = ()

    @property
    def observed_rows(self) -> list[Rows]:
        """The ranges of samples between the gaps."""
        edges = [0, *(edge for gap in self.gaps for edge in gap), self.grid.size]
        return [(first, last) for first, last in zip(edges[::2], edges[1::2], strict=True) if last > first]

    def with_gaps(self, gaps: Iterable[Rows]) -> "TimeSeries":
        """Return the same samples with more gaps, which may overlap."""
        merged: list[Rows] = []
        for first, last in sorted((*self.gaps, *gaps)):
            if merged and first <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(last, merged[-1][1])
            elif last > first:
                merged.append((first, last))
        return replace(self, gaps=tuple(merged))

    def with_zeros_as_gaps(self) -> "TimeSeries":
        """Mark three or more successive zeros as a gap. In noisy data they can only be a filled gap or padding."""
        return self.with_gaps((first, last) for first, last in rows_where(self.strain_ct[0] == 0) if last - first > 2)


def rows_where(mask_t: Boolean, offset: int = 0) -> list[Rows]:
    """Return the ranges in which `mask_t` holds, counted from `offset`."""
    if not mask_t.any():
        return []
    edges = (np.flatnonzero(np.diff(mask_t, prepend=False, append=False)) + offset).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def fast_length(n: int) -> int:
    """Return an even length, at most 7% above `n`, whose Fourier transform is quick.

    scipy.fft has such a function, but importing it takes longer than all of a run's transforms.
    """
    odd_parts = (1, 3, 5, 9, 15, 25, 27, 45, 75, 81, 125, 135, 225)
    return min(odd << max((-(-n // odd) - 1).bit_length(), 1) for odd in odd_parts)
