"""The sky as one sees it, with east to the left: all of it in both frames, and a close view of each small part."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import SKY_PARAMETERS
from mpirift.parameters.sky_regions import rounded_size
from mpirift.report.style import COLOURS, GREY, PAGE_WIDTH, TRUTH_COLOUR, add_legend
from mpirift.sky.islands import Island
from mpirift.sky.sky_density import SkyDensity
from mpirift.sky.sphere import SQUARE_DEGREE, angles, direction, ecliptic_axes, from_plane, to_plane

#: Parts get a close view, up to this many, if they lie within this offset (rad) of their middle.
_MOST_VIEWS, _WIDEST_VIEW = 8, 0.45
#: A part that is smaller (sr) is ringed on the whole sky.
_SMALL = 30 * SQUARE_DEGREE
_SHADES = to_rgba(COLOURS[0], 0.25), to_rgba(COLOURS[0], 0.65)
_STAR = {"marker": "*", "markersize": 8, "color": TRUTH_COLOUR, "markeredgecolor": "white", "markeredgewidth": 0.4}


def position_cells(direction_x: Real, area: float) -> list[str]:
    """Return ra, dec, longitude and latitude in degrees, to a tenth of the size of an `area` (sr) there."""
    digits = max(int(np.ceil(1 - np.log10(area / SQUARE_DEGREE) / 2)), 1)
    return [
        f"{angle:z.{digits}f}" for angle in np.degrees([*angles(direction_x @ ecliptic_axes()), *angles(direction_x)])
    ]


def sky_figure(sky: SkyDensity, islands: Sequence[Island], label: str, truth: Mapping[str, float] | None) -> Figure:
    """Draw the regions of 50% and 90% of a density in the ecliptic frame. The `islands` are numbered from 1."""
    true_x = None if truth is None else direction(*(truth[name] for name in SKY_PARAMETERS))
    numbered = islands[:_MOST_VIEWS]
    close = [(n, island) for n, island in enumerate(numbered, 1) if _frame(island)[1] < _WIDEST_VIEW]
    n_columns = min(max(len(close), 3), 4)
    n_rows = -(-len(close) // n_columns)
    heights = [2.1, *[n_rows * (PAGE_WIDTH / n_columns + 0.2)] * bool(close)]
    figure = Figure(figsize=(PAGE_WIDTH, sum(heights) + 0.3), layout="constrained")
    parts = np.ravel(np.asarray(figure.subfigures(len(heights), height_ratios=heights)))
    icrs, ecliptic = parts[0].subplots(1, 2, subplot_kw={"projection": "mollweide"})
    _whole_sky(icrs, ecliptic_axes().T, sky, numbered, true_x, [f"{hour}$^\\mathrm{{h}}$" for hour in range(4, 24, 4)])
    _whole_sky(ecliptic, np.eye(3), sky, numbered, true_x, [f"{angle}°" for angle in range(60, 360, 60)])
    icrs.set_xlabel(r"ICRS: right ascension $\alpha$ and declination $\delta$")
    ecliptic.set_xlabel(r"Ecliptic longitude $\lambda$ and latitude $\beta$")
    grid = parts[-1].add_gridspec(max(n_rows, 1), max(min(len(close), n_columns), 1))
    for place, (number, island) in enumerate(close):
        _close_view(parts[-1].add_subplot(grid[place]), sky, number, island, true_x)
    areas = (f"{share:.0%}: {rounded_size(sky.area(share) / SQUARE_DEGREE)} deg²" for share in (0.9, 0.5))
    handles: list = [Patch(facecolor=shade, label=text) for shade, text in zip(_SHADES, areas, strict=True)]
    handles += [Line2D([], [], linestyle="none", label="Truth", **_STAR)] * (truth is not None)  # type: ignore[arg-type]
    add_legend(figure, handles, label)
    return figure


def _contours(axes: Axes, x_n: Real, y_n: Real, density_yx: Real, sky: SkyDensity) -> None:
    levels = np.log([sky.level(0.9), sky.level(0.5)])
    if (ln_yx := np.log(density_yx)).max() > levels[0]:
        axes.contourf(x_n, y_n, ln_yx, [*levels, max(ln_yx.max(), levels[1]) + 1], colors=_SHADES)
        axes.contour(x_n, y_n, ln_yx, levels[:1], colors=COLOURS[0], linewidths=0.7, linestyles="solid")


def _whole_sky(
    axes: Axes, axes_xx: Real, sky: SkyDensity, islands: Sequence[Island], true_x: Real | None, ticks: Sequence[str]
) -> None:
    """Draw the frame whose axes, in the ecliptic one, are the rows of `axes_xx`."""

    def place(direction_x: Real) -> tuple[float, float]:
        longitude, latitude = angles(axes_xx @ direction_x)
        return float(np.pi - longitude), float(latitude)

    x_n, y_n = np.linspace(-np.pi, np.pi, 721), np.linspace(-np.pi / 2, np.pi / 2, 361)
    density_n = sky(direction(np.pi - x_n, y_n[:, None]).reshape(-1, 3) @ axes_xx)
    _contours(axes, x_n, y_n, density_n.reshape(y_n.size, -1), sky)
    peak_nd = np.array([place(island.direction_nx[0]) for island in islands])
    for number, (island, peak) in enumerate(zip(islands, map(tuple, peak_nd), strict=True), 1):
        if island.area < _SMALL:
            axes.plot(*peak, "o", color=COLOURS[0], markersize=8, markerfacecolor="none", markeredgewidth=0.8)
        if len(islands) > 1:
            # The number stands on the side that faces away from the nearest other part.
            away_d = sorted((peak - peak_nd) * [np.cos(peak[1]), 1], key=np.linalg.norm)[1]
            aside = 9 * away_d / np.linalg.norm(away_d)
            axes.annotate(
                str(number), peak, tuple(aside), textcoords="offset points", ha="center", va="center", fontsize=8
            )
    if true_x is not None:
        axes.plot(*place(true_x), zorder=5, **_STAR)  # type: ignore[arg-type]
    axes.set_xticks(np.radians(np.arange(120, -180, -60)), ticks, fontsize=7, color="#555555")
    axes.set_yticks(np.radians([-60, -30, 0, 30, 60]), ["−60°", "−30°", "0°", "30°", "60°"], fontsize=7)
    axes.grid(color="#d0d0d0", linewidth=0.4)
    axes.set_axisbelow(False)


def _frame(island: Island) -> tuple[Real, float]:
    """Return the middle of a part, in the ICRS, and how far east or north of that it reaches."""
    direction_nx = island.direction_nx @ ecliptic_axes()
    offset_nd = to_plane(direction_nx[0], direction_nx)
    middle_x = from_plane(direction_nx[0], (offset_nd.min(axis=0) + offset_nd.max(axis=0))[None] / 2)[0]
    return middle_x, max(float(abs(to_plane(middle_x, direction_nx)).max()), island.area**0.5 / 2)


def _close_view(axes: Axes, sky: SkyDensity, number: int, island: Island, true_x: Real | None) -> None:
    """Draw offsets from a part's middle, with the ICRS's north up, and an arrow to the ecliptic's."""
    middle_x, reach = _frame(island)
    unit, per_degree = ("deg", 1) if reach > 0.01 else ("arcmin", 60) if reach > 2e-4 else ("arcsec", 3600)
    offset_n, scale = np.linspace(-1.25, 1.25, 201) * reach, per_degree * 180 / np.pi
    direction_nx = from_plane(middle_x, np.stack(np.meshgrid(offset_n, offset_n), axis=-1).reshape(-1, 2))
    density_yx = sky(direction_nx @ ecliptic_axes().T).reshape(offset_n.size, -1)
    _contours(axes, scale * offset_n, scale * offset_n, density_yx, sky)
    if true_x is not None:
        axes.plot(*scale * to_plane(middle_x, true_x @ ecliptic_axes()), **_STAR)  # type: ignore[arg-type]
    pole_d = to_plane(middle_x, ecliptic_axes()[2]) * [-1, 1]
    arrow_d, arrow = 0.08 * pole_d / np.linalg.norm(pole_d), {"arrowstyle": "->", "color": GREY, "linewidth": 0.7}
    axes.annotate(
        r"$\beta$",
        tuple(0.13 + arrow_d),
        tuple(0.13 - arrow_d),
        "axes fraction",
        None,
        arrow,
        ha="center",
        va="center",
        color=GREY,
        fontsize=7,
    )
    ra, dec, *_ = position_cells(ecliptic_axes() @ middle_x, island.area)
    axes.set_title(
        f"{number}: {island.probability:.1%} in {rounded_size(island.area / SQUARE_DEGREE)} deg²\n"
        rf"about $\alpha = {ra}$°, $\delta = {dec}$°",
        fontsize=8.5,
    )
    ends_b = scale * offset_n[[0, -1]]
    axes.set(xlim=ends_b[::-1], ylim=ends_b, aspect="equal", xlabel=f"East [{unit}]", ylabel=f"North [{unit}]")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 3, 5, 10], symmetric=True))
        axis.label.set_fontsize(8.5)
