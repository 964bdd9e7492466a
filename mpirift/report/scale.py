"""Axes that leave out the empty ranges between separated modes, so that each mode is large enough to read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axis import Axis
from numpy.typing import ArrayLike

from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import declared
from mpirift.report.style import UNITS, label

#: An empty range is cut if it is this share of what is left.
_WORTH_CUTTING = 0.45
#: The share of an axis that marks a cut.
_CUT = 0.035
_MOST_PIECES = 5
#: An axis counts from an offset if its values are this many times its range.
_NARROW = 1e6


@dataclass(frozen=True, eq=False)
class Scale:
    """Maps one parameter to positions from 0 to 1. All its pieces (axis p) are magnified alike."""

    name: str
    #: The lowest and the highest value of each piece, in ascending order.
    ends_pb: Real

    @classmethod
    def showing(cls, name: str, samples: Sequence[Real], marks: Iterable[float] = (), margin: float = 0.08) -> Scale:
        """Return the scale that shows nearly all of each set of `samples`, and every one of `marks`."""
        spans = [*(span for values in samples for span in _occupied(values)), *((mark, mark) for mark in marks)]
        ends_pb = _joined(np.array(spans))
        widest = np.ptp(ends_pb, axis=1).max() or 1e-3 * abs(ends_pb).max() or 1.0
        half_p = np.maximum(np.ptp(ends_pb, axis=1), 0.45 * widest) / 2 + margin * widest
        ends_pb = _joined(ends_pb.mean(axis=1)[:, None] + half_p[:, None] * [-1, 1], 0.1)
        # Samples that stop just short of a limit, as spins do, would leave the last bin half empty.
        limits_b, all_n = np.array(declared(name).limits), np.concatenate([*samples, np.ravel(spans)])
        reached_b = np.array([all_n.min(), all_n.max()])
        near_b = abs(reached_b - limits_b) < 0.03 * np.ptp(spans, axis=1).max()
        return cls(name, np.clip(ends_pb, *np.where(near_b, reached_b, limits_b)))

    @cached_property
    def places_pb(self) -> Real:
        """The positions of the pieces' ends."""
        width_p = np.ptp(self.ends_pb, axis=1)
        width_p *= (1 - _CUT * (width_p.size - 1)) / width_p.sum()
        return (np.cumsum(width_p + _CUT) - _CUT)[:, None] - width_p[:, None] * [1, 0]

    def position(self, values: ArrayLike) -> Real:
        """Return where values are drawn, or NaN for those that are left out."""
        values = np.asarray(values, float)
        shown = np.any([(low <= values) & (values <= high) for low, high in self.ends_pb], axis=0)
        return np.where(shown, np.interp(values, self.ends_pb.ravel(), self.places_pb.ravel()), np.nan)

    def piece(self, values: Real) -> np.ndarray:
        """Return the index of the piece that each value is in, or comes after."""
        return np.searchsorted(self.ends_pb[1:, 0], values, side="right")

    def histogram(self, values: Real, n_bins: int, weights: Real | None = None) -> tuple[Real, Real]:
        """Return the density per unit of position, and the edges of its bins, none of which straddles a cut."""
        edges = np.concatenate(
            [np.linspace(low, high, max(round(n_bins * (high - low)), 5) + 1) for low, high in self.places_pb]
        )
        total = values.size if weights is None else weights.sum()
        counts = np.histogram(np.nan_to_num(self.position(values), nan=-1), edges, weights=weights)[0]
        return counts / np.diff(edges) / total, edges

    def decorate(self, axis: Axis, labelled: bool = True) -> None:
        """Give an axis this scale's range, ticks and cuts and, if `labelled`, its numbers and title."""
        across = axis.axis_name == "x"  # type: ignore[attr-defined]
        (axis.axes.set_xlim if across else axis.axes.set_ylim)(0, 1)
        for low, high in self.places_pb.ravel()[1:-1].reshape(-1, 2):
            (axis.axes.axvspan if across else axis.axes.axhspan)(low, high, color="#dcdcdc", linewidth=0, zorder=6)
        ticks, texts, title = self._ticks
        axis.set_ticks(self.position(ticks), texts if labelled else [""] * len(texts))
        if labelled:
            axis.set_label_text(title, fontsize=7.5 if "\n" in title else 8.5 if self.name.endswith("_time") else 10)

    @property
    def n_characters(self) -> int:
        """The length of the longest number on the axis."""
        return max(map(len, self._ticks[1]))

    @property
    def n_lines(self) -> int:
        """The number of lines in the axis's title."""
        return self._ticks[2].count("\n") + 1

    @cached_property
    def _ticks(self) -> tuple[Real, list[str], str]:
        """The ticks' values and texts, and a title that holds their common offset and factor."""
        ticks = np.concatenate(
            [_round_values(low, high, span) for (low, high), span in zip(self.ends_pb, np.ptp(self.places_pb, axis=1))]
        )
        unit, title, extent = UNITS[declared(self.name).unit], label(self.name), np.ptp(self.ends_pb)
        offset, power, is_time = 0.0, 0, declared(self.name).unit == "s"
        if is_time or abs(self.ends_pb).max() > _NARROW * extent:
            decimals = -int(np.floor(np.log10(extent)))
            offset = round(float(np.median(ticks)), min(decimals, 0) if is_time else decimals)
            title += f" ${_signed(-offset)}$" if offset else ""
        largest = abs(self.ends_pb - offset).max()
        if "Mpc" in unit and not offset and largest >= 1e3:
            power, unit = 3, r"\mathrm{Gpc}"
        elif not 1e-3 <= largest < (np.inf if is_time else 1e3):
            power = int(np.floor(np.log10(largest)))
            unit = rf"10^{{{power}}}\,{unit}".removesuffix(r"\,")
        shown = (ticks - offset) / 10.0**power
        tolerance = 1e-3 * np.ptp(self.ends_pb, axis=1).min() / 10.0**power
        digits = next((n for n in range(15) if abs(shown.round(n) - shown).max() < tolerance), 15)
        texts = [f"{value:z.{digits}f}".replace("-", "\N{MINUS SIGN}") for value in shown]
        title += f" [${unit}$]" if unit else ""
        # With an offset, a label is too long for one line of a panel, unless it is a time's.
        return ticks, texts, title.replace(" $", "\n$", 1) if offset and not is_time else title


def _signed(value: float) -> str:
    """Return a number with its sign and all its digits, in mathtext."""
    if 1e-4 <= abs(value) < 1e11:
        return np.format_float_positional(value, trim="-", sign=True)
    mantissa, exponent = np.format_float_scientific(value, trim="-", sign=True).split("e")
    return rf"{mantissa}\times 10^{{{int(exponent)}}}"


def _round_values(low: float, high: float, span: float) -> Real:
    """Return the finest round values that stay apart in a piece that takes up `span` of its axis."""
    inset, least = min(0.045 / span, 0.2) * (high - low), min(0.17 / span, 0.4) * (high - low)
    steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 3, 4, 5, 10])
    ladders = {
        step: step * np.arange(np.ceil((low + inset) / step), np.floor((high - inset) / step) + 1)
        for step in steps
        if step >= 0.75 * least
    }
    # It takes two ticks to show a piece's magnification, so a narrow one may have them closer.
    roomy = [ticks for step, ticks in ladders.items() if step >= least and ticks.size > 1 and step != steps[2]]
    return roomy[0] if roomy else max(ladders.values(), key=len)


def _occupied(values: Real) -> Real:
    """Return the ranges that hold samples. Each holds at least 0.3% of them."""
    quantiles = np.sort(values)[np.round(np.linspace(0.001, 0.999, 999) * (values.size - 1)).astype(int)]
    gaps = np.diff(quantiles)
    widest = np.argsort(-gaps)[:12]
    worth = np.flatnonzero(gaps[widest] > _WORTH_CUTTING * (gaps.sum() - gaps[widest].cumsum()))
    runs = np.split(quantiles, np.sort(widest[: worth[-1] + 1 if worth.size else 0]) + 1)
    return np.array([(run[0], run[-1]) for run in runs if run.size >= 3])


def _joined(ends_pb: Real, worth: float = _WORTH_CUTTING) -> Real:
    """Merge ranges until the gaps that remain are few, and worth cutting."""
    ends_pb = ends_pb[np.argsort(ends_pb[:, 0])]
    ends_pb[:, 1] = np.maximum.accumulate(ends_pb[:, 1])
    while len(ends_pb) > 1:
        gap_p = ends_pb[1:, 0] - ends_pb[:-1, 1]
        least = gap_p.argmin()
        if len(ends_pb) <= _MOST_PIECES and gap_p[least] > worth * np.ptp(ends_pb, axis=1).sum():
            break
        ends_pb[least, 1] = ends_pb[least + 1, 1]
        ends_pb = np.delete(ends_pb, least + 1, axis=0)
    return ends_pb
