"""A window in time, which cuts a segment out of the data and closes smoothly over every gap."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mpirift.data.time_series import TimeGrid
from mpirift.numerics.arrays import Real


def ramp(x: ArrayLike) -> Real:
    """Rise from 0 at x = 0 to 1 at x = 1, with two continuous derivatives: leaked power falls as f^-8."""
    x = np.array(np.clip(x, 0.0, 1.0))
    rising = (x > 0) & (x < 1)
    x[rising] -= np.sin(2 * np.pi * x[rising]) / (2 * np.pi)
    return x


@dataclass(frozen=True, eq=False)
class Window:
    """A factor between 0 and 1 at each mission time.

    Each row of `corners` is one piece: when it starts to rise, reaches 1, starts to fall and reaches 0.
    """

    corners: Real
    #: The time of a merger that the window holds whole. After it t(f) is the delay of a resonance and not a time of
    #: passage, so a template takes no notice of later tapers.
    merger: float = np.inf

    @classmethod
    def over(
        cls,
        intervals: Iterable[tuple[float, float]],
        t_first: float,
        t_last: float,
        merger: float,
        taper: Callable[[float, float], float],
        shortest: float,
        least_outer: float,
    ) -> "Window":
        """Cover [t_first, t_last] as far as the `intervals` of observed data allow.

        At an interval's edge a taper's length is `taper(edge, length of the interval)`, and at least `shortest`.
        One that lies outside the segment costs no signal, and takes `least_outer` or more.
        """

        def inside(edge: float, length: float) -> float:
            return max(shortest, taper(edge, length))

        before, after = (cls.outer_taper(edge, merger, least_outer) for edge in (t_first, t_last))
        corners = []
        for first, last in intervals:
            if first >= t_last or last <= t_first or last - first < 2 * shortest:
                continue
            start, end = max(first, t_first - before), min(last, t_last + after)
            full = max(t_first, start + inside(first, last - first)) if start == first else t_first
            fall = min(t_last, end - inside(last, last - first)) if end == last else t_last
            if full > fall:
                full = fall = start + (end - start) * (full - start) / (full - start + end - fall)
            corners.append((start, full, fall, end))
        return cls(np.array(corners, dtype=float).reshape(-1, 4))

    @staticmethod
    def outer_taper(edge: float, merger: float, least_outer: float) -> float:
        """Return the length of the taper beyond an `edge` of the segment, where the data go on."""
        return max(least_outer, abs(edge - merger) / 10)

    def __call__(self, times: ArrayLike) -> Real:
        """Return the factor for a template's frequencies, which pass at these `times`."""
        return np.ones(np.shape(times)) if self.is_open(times) else self.in_time(np.minimum(times, self.merger))

    def in_time(self, times: ArrayLike) -> Real:
        """Return the factor for the samples at these `times`."""
        return ramp(np.interp(np.asarray(times), self.corners.ravel(), np.tile([0, 1, 1, 0], len(self.corners))))

    def is_open(self, times: ArrayLike) -> bool:
        """Return whether a template's factor is one from the first of some times to the last."""
        first, last = np.minimum([np.min(times, initial=np.inf), np.max(times, initial=-np.inf)], self.merger)
        return bool(((self.corners[:, 1] <= first) & (last <= self.corners[:, 2])).any())

    @property
    def start(self) -> float:
        """The time before which the window is zero."""
        return float(self.corners[0, 0])

    @property
    def end(self) -> float:
        """The time after which the window is zero."""
        return float(self.corners[-1, 3])

    @property
    def taper_lengths(self) -> Real:
        """The length of each rise and fall, in order."""
        return np.diff(self.corners.reshape(-1, 2))[:, 0]

    def integral(self, power: int) -> float:
        """Return the integral over time of the window to a `power`, in seconds."""
        mean_on_taper = np.mean(ramp(np.linspace(0.005, 0.995, 100)) ** power)
        return float((self.corners[:, 2] - self.corners[:, 1]).sum() + mean_on_taper * self.taper_lengths.sum())

    def apply(self, strain_t: Real, grid: TimeGrid, span: float) -> None:
        """Multiply one channel's samples on `grid` by the window, in place.

        A taper turns an offset or a slow drift into a burst inside the band. So each piece first loses the straight
        line through its mean over `span` at either end.
        """
        for start, _, _, end in self.corners:
            rows, length = slice(grid.index(start), grid.index(end)), min(span, (end - start) / 2)
            first, last = (_mean(strain_t, grid, time, length) for time in (start, end - length))
            slope = (last - first) / (end - start - length)
            at_rows = first + slope * (grid.time(rows.start) - start - length / 2)
            strain_t[rows] -= at_rows + slope * grid.step * np.arange(rows.stop - rows.start)
        edges = [0, *(grid.index(time) for time in self.corners[:, 1:3].ravel()), grid.size]
        for rows in map(slice, edges[::2], edges[1::2]):
            strain_t[rows] *= self.in_time(grid.times(rows))


def _mean(strain_t: Real, grid: TimeGrid, start: float, length: float) -> float:
    rows = slice(grid.index(start), grid.index(start + length))
    return float(np.average(strain_t[rows], weights=np.sin(np.pi * (grid.times(rows) - start) / length) ** 4 + 1e-30))
