"""The report on a countdown: what is known of the source, against the time that is left."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mpirift.campaign.countdown import in_units
from mpirift.campaign.measures import interval_in
from mpirift.errors import InputError
from mpirift.pipeline.countdown import COUNTDOWN_SUMMARY
from mpirift.report.page import FAIL, OPEN, PASS, Page, Table
from mpirift.report.style import COLOURS, GREY, PAGE_WIDTH, TRUTH_COLOUR

_Row = dict[str, Any]
#: The most stages whose times are written on an axis.
_MOST_TICKS = 8


def add_countdown(page: Page, folder: Path) -> None:
    """Add the verdict, the table and the figure of the stages that have ended."""
    path = folder / COUNTDOWN_SUMMARY
    if not path.exists():
        page.paragraph("The first stage has not ended.", OPEN, printed=True)
        return
    try:
        summary = json.loads(path.read_text(encoding="utf-8"))
        rows, troubles, merger = summary["stages"], summary["faults"] + summary["doubts"], summary["merger_time"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: cannot be read ({error!r}); run the countdown again to restore it") from None
    measured = [row for row in rows if "snr" in row]
    page.paragraph(
        f"The countdown to {merger:.10g} s is {'finished' if summary['finished'] else 'not finished'}. "
        f"Of {len(rows)} stages, {len(measured)} have a posterior. Each folder has a report of its own.",
        FAIL if troubles else PASS if summary["finished"] else OPEN,
        printed=True,
    )
    for sentence in troubles:
        page.paragraph(sentence, FAIL, printed=True)
    page.heading("Stages")
    header = ("folder", "status", "SNR", "sky / deg2", "distance / Mpc", f"merger - {merger:.10g} s")
    page.table(Table(header, [_cells(row, merger) for row in rows], 2), printed=True)
    page.paragraph("The sky areas and the intervals hold 90%. countdown.csv has the other parameters.", printed=True)
    if measured:
        page.figure(
            "countdown",
            _countdown_figure(measured),
            "The SNR, the 90% sky area, the median and 90% interval of the distance, and the width of the 90% "
            "interval of the merger's time at LISA. Crosses mark stages that are not to be trusted.",
        )


def _cells(row: _Row, merger: float) -> list[str]:
    if "snr" not in row:
        return [row["folder"], row["status"], "", "", "", ""]
    distance, time = interval_in(row, "luminosity_distance"), interval_in(row, "lisa_time")
    return [
        row["folder"],
        row["status"],
        f"{row['snr']:.1f}",
        f"{row['sky_area_90']:.3g}" if "sky_area_90" in row else "",
        f"{distance.text(distance.low)} to {distance.text(distance.high)}",
        f"{time.text(time.low - merger)} to {time.text(time.high - merger)}",
    ]


def _countdown_figure(rows: list[_Row]) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, 4.8), layout="constrained")
    # Data that hold the merger have no place on a logarithmic axis, so they stand a step beyond the others.
    left_n = np.array([row["time_left"] for row in rows])
    place_n = np.where(left_n > 0, left_n, left_n.min(initial=3600, where=left_n > 0) / 6)
    distance_bn, time_bn = (
        np.array([interval_in(row, name) for row in rows]).T for name in ("luminosity_distance", "lisa_time")
    )
    panels = {
        "SNR": np.array([row["snr"] for row in rows]),
        r"sky area / deg$^2$": np.array([row.get("sky_area_90") or np.nan for row in rows]),
        "distance / Gpc": distance_bn[0] / 1e3,
        "interval of the merger's time / s": time_bn[2] - time_bn[1],
    }
    is_bad_n, all_axes = np.array([row["status"] != "converged" for row in rows]), figure.subplots(2, 2, sharex=True)
    for axes, (name, value_n) in zip(all_axes.flat, panels.items(), strict=True):
        axes.plot(place_n, value_n, "o-", color=COLOURS[0])
        axes.plot(place_n[is_bad_n], value_n[is_bad_n], "x", color=TRUTH_COLOUR, markersize=9)
        is_linear = axes is all_axes[1, 0] or np.isnan(value_n).all()
        axes.set(xscale="log", yscale="linear" if is_linear else "log", ylabel=name)
        axes.grid(color=GREY, alpha=0.25, linewidth=0.4)
    all_axes[1, 0].vlines(place_n, *distance_bn[1:] / 1e3, color=COLOURS[0])
    for axes in all_axes[1]:
        _label_times(axes, rows, place_n)
    all_axes[0, 0].set_xlim(place_n.max() * 2, place_n.min() / 2)
    return figure


def _label_times(axes: Axes, rows: list[_Row], place_n: np.ndarray) -> None:
    labels = ["all data" if row["folder"] == "all_data" else in_units(row["time_left"]) for row in rows]
    shown = slice(None, None, -(1 + (len(rows) - 1) // _MOST_TICKS))
    axes.set_xticks(place_n[shown], labels[shown])
    axes.set_xticks([], minor=True)
    axes.set_xlabel("time left")
