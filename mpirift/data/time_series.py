"""Evenly sampled A, E and T, with their gaps."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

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

    def part(self, first: int, last: int) -> TimeGrid:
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

    @cached_property
    def edge_ib(self) -> Real:
        """The times at which each run of samples (i) begins and ends, half a step beyond its first and its last."""
        return self.grid.start + self.grid.step * (np.array(self.observed_rows, float).reshape(-1, 2) - 0.5)

    def is_observed(self, times: Real) -> Boolean:
        """Return which times lie within a run of samples."""
        return np.searchsorted(self.edge_ib.ravel(), times) % 2 == 1

    def between(self, t_first: float, t_last: float) -> TimeSeries:
        """Return a view of the samples from the first to the last that is observed between two times; perhaps none."""
        low, high = self.grid.index(t_first), self.grid.index(t_last)
        runs = [(max(first, low), min(last, high)) for first, last in self.observed_rows if first < high and low < last]
        first, last = (runs[0][0], max(runs[-1][1], runs[0][0])) if runs else (low, low)
        gaps = tuple((before[1] - first, after[0] - first) for before, after in pairwise(runs))
        return TimeSeries(self.grid.part(first, last), self.strain_ct[:, first:last], gaps)

    def with_gaps(self, gaps: Iterable[Rows]) -> TimeSeries:
        """Return the same samples with more gaps, which may overlap."""
        merged: list[Rows] = []
        for first, last in sorted((*self.gaps, *gaps)):
            if merged and first <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(last, merged[-1][1])
            elif last > first:
                merged.append((first, last))
        return replace(self, gaps=tuple(merged))

    def with_zeros_as_gaps(self) -> TimeSeries:
        """Mark three or more successive zeros as a gap. In noisy data they can only be a filled gap or padding."""
        return self.with_gaps((first, last) for first, last in rows_where(self.strain_ct[0] == 0) if last - first > 2)


def observed_share(edge_ib: Real, first: Real, last: Real) -> Real:
    """Return the share of each span of time that lies within some ascending intervals."""
    length_i = np.diff(edge_ib)[:, 0]
    total_ib = length_i.cumsum()[:, None] - length_i[:, None] * [1, 0]
    before, after = (np.interp(time, edge_ib.ravel(), total_ib.ravel()) for time in (first, last))
    return np.clip((after - before) / (last - first), 0.0, 1.0)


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
