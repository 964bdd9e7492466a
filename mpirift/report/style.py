"""The look that all figures share, and how parameters are named in them."""

import textwrap
from collections.abc import Sequence
from contextlib import AbstractContextManager

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from mpirift.parameters.parameter import declared

#: Okabe and Ito's colours, which stay distinct to colour-blind readers.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#999933")
TRUTH_COLOUR, GREY = "#d62728", "#8c8c8c"
#: The width of a journal's page, in inches.
PAGE_WIDTH = 7.0

_STYLE = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "mathtext.fontset": "stix",
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "pdf.fonttype": 42,
    "figure.dpi": 200,
    **{
        f"{axis}tick.{key}": value
        for axis in "xy"
        for key, value in (
            ("labelsize", 8.5),
            ("major.width", 0.6),
            ("minor.width", 0.4),
            ("major.size", 3),
            ("minor.size", 1.6),
        )
    },
}


#: Each `Parameter.unit` in mathtext.
UNITS = {"": "", "Msun": r"M_\odot", "Mpc": r"\mathrm{Mpc}", "rad": r"\mathrm{rad}", "s": r"\mathrm{s}"}


def paper_style() -> AbstractContextManager:
    """Make and save figures inside this context. The user's own matplotlibrc has no effect there."""
    return matplotlib.style.context(["default", _STYLE])


def plain(text: str) -> str:
    """Return what matplotlib shows as `text`, and does not take for mathematics."""
    return text.replace("$", r"\$")


def label(name: str) -> str:
    """Return a parameter's symbol for a figure, without its unit."""
    return f"${symbol}$" if (symbol := declared(name).symbol) else plain(name)


def add_legend(figure: Figure, handles: Sequence[Artist], run_label: str, n_columns: int = 4) -> None:
    """Put a legend above a figure's panels, under the run's label."""
    title = plain(textwrap.fill(run_label, 100))
    figure.legend(handles=handles, title=title, loc="outside upper center", ncols=n_columns, columnspacing=1.4)
