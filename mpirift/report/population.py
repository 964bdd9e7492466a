"""The report on a forecast: the population in mass and redshift, and how well its sources are measured."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mpirift.campaign.injection_record import InjectionRecord, injection_folder
from mpirift.campaign.measures import interval_in
from mpirift.numerics.arrays import Real
from mpirift.parameters.cosmology import Cosmology
from mpirift.report.page import WARN, Page, Table
from mpirift.report.style import COLOURS, GREY, PAGE_WIDTH, TRUTH_COLOUR

#: The parameters whose 90% intervals are shown, and whether each is taken as a share of the median.
_WIDTHS = {
    "chirp_mass": True,
    "mass_1_source": True,
    "mass_ratio": False,
    "spin_1z": False,
    "spin_2z": False,
    "luminosity_distance": True,
    "lisa_time": False,
}
_SKY, _DISTANCE, _CHIRP_MASS = "sky area / deg2", "luminosity_distance, relative", "chirp_mass, relative"
_MOST_LISTED = 200


def add_population(page: Page, records: Sequence[InjectionRecord], cosmology: Cosmology) -> None:
    """Add the figures and tables of a forecast. Only converged posteriors count in them."""
    measured = [record for record in records if not record.failure and record.measures]
    page.heading("Population")
    counts = Counter(record.status for record in records)
    page.table(Table(("status", "rows"), [(status, str(count)) for status, count in counts.items()]), printed=True)
    if n_lost := counts["converged"] - len(measured):
        page.paragraph(f"{n_lost} converged rows are left out below, since their folders are gone.", WARN, printed=True)
    if measured:
        columns = _columns(measured)
        page.figure(
            "population",
            _population_figure(
                measured, [record for record in records if record.failure and record.truth], columns, cosmology
            ),
            "Each source at its true source-frame total mass and redshift, coloured by its SNR and by the size of its "
            "90% regions. Grey rings are only listed, and red crosses have failed.",
        )
        page.heading("Errors")
        rows = [(name, *(f"{x:.3g}" for x in np.quantile(column, [0.1, 0.5, 0.9]))) for name, column in columns.items()]
        page.paragraph(f"The SNRs and the sizes of the 90% regions of {len(measured)} sources:", printed=True)
        page.table(Table(("", "10%", "median", "90%"), rows), printed=True)
        page.figure("errors", _errors_figure(columns), "The number of sources whose 90% region is at most this large.")
    if listed := [record for record in records if record.failure and not record.has_failed]:
        page.heading("Not analysed")
        page.paragraph(f"campaign.csv has all {len(listed)} of these rows.")
        cells = [(injection_folder(record.index), record.failure) for record in listed[:_MOST_LISTED]]
        page.table(Table(("row", "reason"), cells, 2))


def _columns(records: Sequence[InjectionRecord]) -> dict[str, Real]:
    """Return the SNRs, and the sizes of the 90% regions in all that is not held fixed."""
    columns = {
        "SNR": np.array([record.snr for record in records]),
        _SKY: np.array([record.measures.get("sky_area_90", 0.0) for record in records]),
    }
    for name, is_relative in _WIDTHS.items():
        median_n, low_n, high_n = np.array([interval_in(record.measures, name) for record in records]).T
        label = f"{name}, relative" if is_relative else f"{name} / s" if name == "lisa_time" else name
        columns[label] = (high_n - low_n) / (median_n if is_relative else 1)
    return {name: column for name, column in columns.items() if column.min() > 0}


def _places(records: Sequence[InjectionRecord], cosmology: Cosmology) -> Real:
    """Return the source-frame total masses and the redshifts."""
    truths = [record.truth_at_source(cosmology) for record in records]
    return np.reshape([(item["mass_1_source"] + item["mass_2_source"], item["redshift"]) for item in truths], (-1, 2)).T


def _panels(n_panels: int, n_across: int, height: float) -> tuple[Figure, list[Axes]]:
    n_down = -(-n_panels // n_across)
    figure = Figure(figsize=(PAGE_WIDTH, height * n_down), layout="constrained")
    return figure, [figure.add_subplot(n_down, n_across, number + 1) for number in range(n_panels)]


def _label(name: str) -> str:
    return name.replace("deg2", "deg$^2$").replace("_", " ")


def _population_figure(
    measured: Sequence[InjectionRecord],
    others: Sequence[InjectionRecord],
    columns: dict[str, Real],
    cosmology: Cosmology,
) -> Figure:
    names = [name for name in ("SNR", _SKY, _DISTANCE, _CHIRP_MASS) if name in columns]
    figure, all_axes = _panels(len(names), 2, 2.7)
    mass_n, redshift_n = _places(measured, cosmology)
    failed, listed = (
        _places([record for record in others if record.has_failed is kind], cosmology) for kind in (True, False)
    )
    for axes, name in zip(all_axes, names, strict=True):
        axes.plot(*listed, "o", color=GREY, fillstyle="none", markeredgewidth=0.4, zorder=0, rasterized=True)
        axes.plot(*failed, "x", color=TRUTH_COLOUR, markersize=6)
        # Yellow is the best in every panel.
        colours = "viridis" if name == "SNR" else "viridis_r"
        dots = axes.scatter(mass_n, redshift_n, c=columns[name], norm="log", cmap=colours, s=16)
        axes.set(xscale="log", xlabel=r"source-frame total mass / $M_\odot$", ylabel="redshift")
        figure.colorbar(dots, label=_label(name))
    return figure


def _errors_figure(columns: dict[str, Real]) -> Figure:
    errors = {name: np.sort(column) for name, column in columns.items() if name != "SNR"}
    figure, all_axes = _panels(len(errors), 4, 1.9)
    for axes, (name, size_n) in zip(all_axes, errors.items(), strict=True):
        axes.step(
            [size_n[0] / 3, *size_n, size_n[-1] * 3],
            [*range(size_n.size + 1), size_n.size],
            where="post",
            color=COLOURS[0],
        )
        axes.set(xscale="log", xlabel=_label(name))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    figure.supylabel("sources", fontsize="medium")
    return figure
