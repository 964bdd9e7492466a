"""Corner plots of one posterior or several, with the evaluated grid points beneath if they are given."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mpirift.numerics.arrays import Real
from mpirift.report.kernel_density import CENTRES, KernelDensity
from mpirift.report.scale import Scale
from mpirift.report.style import TRUTH_COLOUR, plain

#: Grid points are shown down to this far below the largest ln L_marg.
DEPTH = 15.0
CUTS = "Grey bands mark empty ranges that are cut out of an axis."
#: About this many grid points are drawn, and contours take at most this many samples, which come in random order.
_MOST_POINTS, _MOST_SAMPLES = 7500, 50_000
#: Inches: the margin that holds no labels, and the space between panels.
_EDGE, _SPACE = 0.1, 0.06
_CENTRES_TO_EDGES = np.concatenate([[0], CENTRES[1:-1], [1]])
#: The grid points' colours stay light enough for black contours.
_PALE = LinearSegmentedColormap.from_list("pale", ["#e4e4e4", "#bfe0f5", "#ffd966", "#f08a3c"])


class Layer(NamedTuple):
    """One posterior's equal-weight samples, and how they are drawn."""

    label: str
    columns: Mapping[str, Real]
    colour: str


class _Places(NamedTuple):
    """Where a posterior's samples lie on one axis."""

    position_n: Real
    piece_n: np.ndarray


class _Layout(NamedTuple):
    """The number of rows and, in inches, the side of a panel and the margin that holds the labels."""

    n_rows: int
    panel: float
    margin: float
    #: The part of the margin that a label's second line takes.
    second_line: float

    @classmethod
    def of(cls, scales: Sequence[Scale]) -> _Layout:
        panel = float(np.clip(7.6 / len(scales) - _SPACE, 1.05, 1.45))
        second_line = 0.14 * (max(scale.n_lines for scale in scales) - 1)
        margin = 0.36 + second_line + 0.056 * max(scale.n_characters for scale in scales)
        return cls(len(scales), panel, margin, second_line)

    @property
    def size(self) -> float:
        """The figure's side. The legend needs the room of three rows."""
        return self.margin + _EDGE + max(self.n_rows, 3) * (self.panel + _SPACE) - _SPACE

    def add_panel(self, figure: Figure, row: int, column: int) -> Axes:
        left, bottom = (self.margin + index * (self.panel + _SPACE) for index in (column, self.n_rows - 1 - row))
        side = self.panel / self.size
        return figure.add_axes((left / self.size, bottom / self.size, side, side), facecolor="none")

    def place_labels(self, axes: Axes) -> None:
        axes.yaxis.set_label_coords(-(self.margin - self.second_line - 0.25) / self.panel, 0.5)
        axes.xaxis.set_label_coords(0.5, -(self.margin - self.second_line - 0.24) / self.panel)
        for text in axes.get_xticklabels():
            text.set(rotation=45, horizontalalignment="right", verticalalignment="center", rotation_mode="anchor")
        axes.tick_params(direction="in", pad=4, labelsize=8)


def corner(
    names: Sequence[str],
    layers: Sequence[Layer],
    truth: Mapping[str, float] | None = None,
    points: Mapping[str, Real] | None = None,
) -> Figure:
    """Draw histograms, and contours of 90%; a posterior that is alone in its panels also has those of 50%.

    `points` has a column for each of `names`, and `ln_marginal`.
    """
    truth, n = truth or {}, len(names)
    points = None if points is None else _highest(points)
    scales = _scales(names, layers, truth, points)
    layout = _Layout.of(scales)
    figure, colours = Figure(figsize=(layout.size, layout.size)), ScalarMappable(Normalize(-DEPTH, 0), _PALE)
    colour_nd = colours.to_rgba(points["depth"] if points else np.zeros(0))
    placed = [_placed(layer, scales) for layer in layers]
    for row, column in np.transpose(np.tril_indices(n)).tolist():
        axes, across, up = layout.add_panel(figure, row, column), scales[column], scales[row]
        if row == column:
            _histograms(axes, across, layers, "black" if points else None)
        else:
            if points:
                _dots(figure, axes, across.position(points[across.name]), up.position(points[up.name]), colour_nd)
            _contours(axes, across.name, up.name, layers, placed, over_points=bool(points))
            up.decorate(axes.yaxis, column == 0)
            _mark_truth(axes.axhline, up, truth)
        across.decorate(axes.xaxis, row == n - 1)
        _mark_truth(axes.axvline, across, truth)
        layout.place_labels(axes)
    _legend(figure, layers, not truth.keys().isdisjoint(names), colours if points else None)
    return figure


def _scales(
    names: Sequence[str], layers: Sequence[Layer], truth: Mapping[str, float], points: Mapping[str, Real] | None
) -> list[Scale]:
    """Return axes that show the posteriors, or else the points, and the truth. Points need room around contours."""
    shown, margin = [layer.columns for layer in layers] or [points or {}], 0.2 if points and layers else 0.06
    return [
        Scale.showing(
            name,
            [columns[name] for columns in shown if name in columns],
            [truth[name]] if name in truth else [],
            margin,
        )
        for name in names
    ]


def _contours(
    axes: Axes, across: str, up: str, layers: Sequence[Layer], placed: Sequence[dict[str, _Places]], over_points: bool
) -> None:
    for layer, places in zip(layers, placed, strict=True):
        if {across, up} <= places.keys():
            colour, filled = ("black", False) if over_points else (layer.colour, len(layers) == 1)
            density = _density(places[across], places[up])
            _draw_density(axes, _CENTRES_TO_EDGES, _CENTRES_TO_EDGES, density, colour, filled)


def _mark_truth(draw_line: Callable[..., Line2D], scale: Scale, truth: Mapping[str, float]) -> None:
    if scale.name in truth:
        draw_line(float(scale.position(truth[scale.name])), color=TRUTH_COLOUR, linewidth=0.7, zorder=4)


def _highest(points: Mapping[str, Real]) -> dict[str, Real]:
    """Return points within DEPTH of the best, the best last. Crowded depths are thinned."""
    depth_n = points["ln_marginal"] - points["ln_marginal"].max()
    order = np.argsort(depth_n)[np.sort(depth_n) >= -DEPTH]
    bands = np.split(order, np.searchsorted(depth_n[order], np.linspace(-DEPTH, 0, 16)[1:-1]))
    kept = np.concatenate([band[:: max(15 * band.size // _MOST_POINTS, 1)] for band in bands])
    return {"depth": depth_n[kept], **{name: column[kept] for name, column in points.items()}}


def _dots(figure: Figure, axes: Axes, x_n: Real, y_n: Real, colour_nd: Real) -> None:
    dots = axes.scatter(x_n, y_n, s=2.5, linewidths=0, c=colour_nd, rasterized=True, zorder=-1)
    # As artists of the figure, the dots of all panels are rasterised together. Otherwise each makes a page-sized image.
    dots.remove()
    figure.add_artist(dots)


def _histograms(axes: Axes, scale: Scale, layers: Sequence[Layer], colour: str | None) -> None:
    top = 1.0
    for layer in layers:
        if (values := layer.columns.get(scale.name)) is None:
            continue
        n_bins = np.clip(np.sqrt(np.unique(values).size) / 2.5, 15, 45) * len(scale.ends_pb) ** 0.5
        density, edges = scale.histogram(values, int(n_bins))
        axes.stairs(density, edges, fill=True, facecolor=to_rgba(colour or layer.colour, 0.12), linewidth=0)
        axes.stairs(density, edges, color=colour or layer.colour, linewidth=1)
        top = max(top, density.max())
    axes.set(ylim=(0, 1.08 * top), yticks=[])


def _placed(layer: Layer, scales: Sequence[Scale]) -> dict[str, _Places]:
    return {
        scale.name: _Places(scale.position(values[:_MOST_SAMPLES]), scale.piece(values[:_MOST_SAMPLES]))
        for scale in scales
        if (values := layer.columns.get(scale.name)) is not None
    }


def _density(across: _Places, up: _Places) -> KernelDensity:
    """Return the density in one panel, where each pair of pieces is a cluster."""
    return KernelDensity.of(across.position_n, up.position_n, across.piece_n * (up.piece_n.max() + 1) + up.piece_n)


def _draw_density(axes: Axes, x: Real, y: Real, density: KernelDensity, colour: str, filled: bool) -> None:
    """Draw the contour of 90% and, if `filled`, shade the regions of 90% and of 50%."""
    outer, inner, top = density.level(0.9), density.level(0.5), density.value_xy.max()
    if filled and outer < inner < top:
        axes.contourf(
            x, y, density.value_xy.T, [outer, inner, 2 * top], colors=[to_rgba(colour, 0.25), to_rgba(colour, 0.65)]
        )
    if outer < top:
        axes.contour(x, y, density.value_xy.T, [outer], colors=[colour], linewidths=0.9, zorder=3)


def _legend(figure: Figure, layers: Sequence[Layer], with_truth: bool, colours: ScalarMappable | None) -> None:
    """Put the legend, and the points' colour bar, in the empty corner."""
    entries: list[tuple[Artist, str]] = [
        (Line2D([], [], color=layer.colour if colours is None else "black"), layer.label) for layer in layers
    ]
    entries += [(Line2D([], [], color=TRUTH_COLOUR, linewidth=0.7), "Truth")] * with_truth
    # matplotlib would drop a label that begins with an underscore.
    legend = figure.legend([handle for handle, _ in entries], ["x"] * len(entries), loc="upper right", fontsize=11)
    for text, (_, shown) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(plain(textwrap.fill(shown, 40)))
    if colours is not None:
        bar = figure.colorbar(
            colours,
            figure.add_axes((0.64, 0.825, 0.32, 0.02)),
            orientation="horizontal",
            ticks=np.linspace(-DEPTH, 0, 4),
        )
        bar.set_label(r"$\ln\,\mathcal{L}_\mathrm{marg} - \max\,\ln\,\mathcal{L}_\mathrm{marg}$")
