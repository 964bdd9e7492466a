"""The sky modes: their weights and areas, and a map of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mpirift.lisa import frames
from mpirift.numerics.arrays import Real
from mpirift.report.corner import draw_density
from mpirift.report.kernel_density import CENTRES, KernelDensity
from mpirift.report.style import COLOURS, PAGE_WIDTH, TRUTH_COLOUR

#: Each mode's place in the LISA frame, in the order of the summary's `sky_mode_weights`.
MODE_NAMES = (
    "best fit",
    "turned 90°",
    "turned 180°",
    "turned 270°",
    "reflected",
    "reflected, turned 90°",
    "reflected, turned 180°",
    "reflected, turned 270°",
)
#: The distinct samples that an area needs.
_FEWEST_SAMPLES = 30
#: The scale of the whole sky's map, whose plane is 2 sqrt(2) high.
_POINTS_PER_UNIT = 74
_STAR = {
    "marker": "*",
    "markersize": 9,
    "color": TRUTH_COLOUR,
    "markeredgecolor": "white",
    "markeredgewidth": 0.5,
    "linestyle": "none",
    "zorder": 5,
}


@dataclass(frozen=True, eq=False)
class SkyMode:
    """One mode, in an equal-area plane that touches the sphere at its `centre`. The plane's unit is the degree."""

    index: int
    weight: float
    #: Ecliptic longitude and latitude.
    centre: tuple[float, float]
    sky_dn: Real
    #: The part of the plane that `density` covers: its lower corner, and its size.
    corner_d: Real
    size_d: Real
    density: KernelDensity

    @classmethod
    def of(cls, index: int, weight: float, sky_dn: Real) -> "SkyMode":
        """Describe the samples of one mode."""
        longitude, latitude = map(float, frames.angles(frames.direction(*sky_dn).mean(axis=0)))
        plane_dn = _project((longitude, latitude), sky_dn)
        low_d, high_d = np.quantile(plane_dn, [0.002, 0.998], axis=1)
        corner_d, size_d = low_d - 0.15 * (high_d - low_d), 1.3 * (high_d - low_d)
        return cls(
            index,
            weight,
            (longitude, latitude),
            sky_dn,
            corner_d,
            size_d,
            KernelDensity.of(*(plane_dn - corner_d[:, None]) / size_d[:, None]),
        )

    @cached_property
    def area(self) -> float:
        """The least area that holds 90% of this mode, in square degrees."""
        return total_area([self])


def mode_of(columns: Mapping[str, Real] | Mapping[str, float], best_fit: Mapping[str, float]) -> np.ndarray:
    """Return the sky mode of each sample, counted from that of `best_fit`."""
    return frames.sky_mode(
        np.asarray(columns["lisa_longitude"]),
        np.asarray(columns["lisa_latitude"]),
        best_fit["lisa_longitude"],
        best_fit["lisa_latitude"],
    )


def sky_modes(posterior: Mapping[str, Real], best_fit: Mapping[str, float], weights: Sequence[float]) -> list[SkyMode]:
    """Return the modes that have enough samples for an area, heaviest first."""
    mode_n = mode_of(posterior, best_fit)
    sky_dn = np.array([posterior["ecliptic_longitude"], posterior["ecliptic_latitude"]])
    return [
        SkyMode.of(int(index), weights[index], sky_dn[:, mode_n == index])
        for index in np.argsort(weights)[::-1]
        if np.unique(sky_dn[0, mode_n == index]).size >= _FEWEST_SAMPLES
    ]


def total_area(modes: Sequence[SkyMode]) -> float:
    """Return the least area that holds 90% of all these modes together, in square degrees."""
    factors = [mode.sky_dn.shape[1] / mode.size_d.prod() for mode in modes]
    level = np.quantile(
        np.concatenate([factor * mode.density.at_sample_n for factor, mode in zip(factors, modes, strict=True)]), 0.1
    )
    return float(
        sum(
            np.mean(factor * mode.density.value_xy > max(level, 1e-9 * factor)) * mode.size_d.prod()
            for factor, mode in zip(factors, modes, strict=True)
        )
    )


def rounded_area(area: float) -> str:
    """Return an area to the two figures that it is good for."""
    return np.format_float_positional(area, 2, fractional=False, trim="-")


def sky_figure(modes: Sequence[SkyMode], truth: Mapping[str, float] | None, true_mode: int | None) -> Figure:
    """Draw the whole sky, and under it a close view of each mode."""
    n_columns = min(len(modes), 4)
    n_rows, panel = -(-len(modes) // n_columns), min(PAGE_WIDTH / n_columns, 2.5)
    heights = [3.3, n_rows * (panel + 0.3) + 0.1]
    figure = Figure(figsize=(PAGE_WIDTH, sum(heights)), layout="constrained")
    above, below = np.asarray(figure.subfigures(2, height_ratios=heights))
    true_sky = None if truth is None else np.array([[truth["ecliptic_longitude"]], [truth["ecliptic_latitude"]]])
    _whole_sky(above.add_subplot(projection="mollweide"), modes, true_sky)
    grid = below.add_gridspec(n_rows, n_columns)
    for place, mode in enumerate(modes):
        axes = below.add_subplot(grid[place])
        _close_view(axes, mode, true_sky if mode.index == true_mode else None)
        axes.set(
            xlabel="East [deg]" if place + n_columns >= len(modes) else "",
            ylabel="" if place % n_columns else "North [deg]",
        )
    return figure


def _project(centre: tuple[float, float], sky_dn: Real) -> Real:
    """Return offsets east and north in Lambert's azimuthal projection."""
    (west_x, north_x), direction_nx = frames.polarisation_basis(*centre), frames.direction(*sky_dn)
    stretch_n = np.sqrt(2 / np.maximum(1 + direction_nx @ frames.direction(*centre), 1e-12))
    return np.degrees(stretch_n * np.array([-direction_nx @ west_x, direction_nx @ north_x]))


def _free_place(centre: complex, radius: float, taken: Sequence[complex]) -> complex:
    """Return the place on a circle that is inside the map and clearest of those `taken`, in the map's own plane."""
    place_n = centre + radius * np.exp(2j * np.pi * (np.arange(8) + 1) / 8)
    clearance_n = np.sort(abs(place_n[:, None] - taken), axis=1)[:, :2].sum(axis=1)
    inside_n = np.hypot(place_n.real / 2, place_n.imag) < np.sqrt(2) - 0.1
    return place_n[np.argmax(clearance_n + 10 * inside_n)]


def _whole_sky(axes: Axes, modes: Sequence[SkyMode], true_sky: Real | None) -> None:
    step, longitudes = max(sum(mode.sky_dn.shape[1] for mode in modes) // 12000, 1), np.arange(60, 360, 60)
    marked = [
        *(mode.centre for mode in modes),
        *((np.radians(longitude), 0.07) for longitude in longitudes),
        *(() if true_sky is None else true_sky.T),
    ]
    taken = list(axes.transProjection.transform(np.array(marked) - [np.pi, 0]) @ [1, 1j])  # type: ignore[attr-defined]
    for mode, place in zip(modes, taken.copy()):
        colour, (longitude, latitude) = COLOURS[mode.index], mode.centre
        axes.scatter(
            mode.sky_dn[0, ::step] - np.pi,
            mode.sky_dn[1, ::step],
            s=1.2,
            color=colour,
            alpha=0.5,
            linewidths=0,
            rasterized=True,
        )
        taken.append(_free_place(place, 0.3 if mode.area < 500 else 0.15, taken))
        aside = _POINTS_PER_UNIT * (taken[-1] - place)
        axes.annotate(
            str(mode.index + 1),
            (longitude - np.pi, latitude),
            (aside.real, aside.imag),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=9,
            zorder=4,
            bbox={"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": colour, "alpha": 0.85},
            arrowprops={"arrowstyle": "-", "color": colour, "linewidth": 0.7, "shrinkB": 5},
        )
        if mode.area < 30:
            axes.plot(longitude - np.pi, latitude, "o", color=colour, markersize=10, markerfacecolor="none")
    if true_sky is not None:
        axes.plot(true_sky[0] - np.pi, true_sky[1], label="Truth", **_STAR)  # type: ignore[arg-type]
        axes.legend(loc="upper right", bbox_to_anchor=(1.03, 1.03), handletextpad=0.1)
    axes.set_xticks(np.radians(longitudes - 180), [f"{value}°" for value in longitudes])
    axes.set_yticks(np.radians([-60, -30, 0, 30, 60]), ["−60°", "−30°", "0°", "30°", "60°"])
    axes.set(xlabel=r"Ecliptic longitude $\lambda$", ylabel=r"Ecliptic latitude $\beta$")
    axes.grid(color="#d0d0d0", linewidth=0.5)
    axes.set_axisbelow(False)


def _close_view(axes: Axes, mode: SkyMode, true_sky: Real | None) -> None:
    east, north = mode.corner_d[:, None] + mode.size_d[:, None] * CENTRES
    draw_density(axes, east, north, mode.density, COLOURS[mode.index], filled=True)
    if true_sky is not None:
        axes.plot(*_project(mode.centre, true_sky), **_STAR)  # type: ignore[arg-type]
    inside_xy = mode.density.value_xy >= min(mode.density.level(0.9), mode.density.value_xy.max())
    ends_db = np.array([east[inside_xy.any(axis=1)][[0, -1]], north[inside_xy.any(axis=0)][[0, -1]]])
    reach_b = np.array([-0.62, 0.62]) * max(np.ptp(ends_db, axis=1).max(), mode.size_d.max() / 20)
    axes.set(xlim=ends_db[0].mean() + reach_b, ylim=ends_db[1].mean() + reach_b, aspect="equal")
    longitude, latitude, digits = *np.degrees(mode.centre), 1 if mode.size_d.min() > 3 else 2
    axes.set_title(
        f"Mode {mode.index + 1}: {mode.weight:.1%}, {rounded_area(mode.area)} deg$^2$\n"
        rf"$\lambda = {longitude:.{digits}f}$°, $\beta = {latitude:z.{digits}f}$°",
        fontsize=9,
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 3, 5, 10]))
