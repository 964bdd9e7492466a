"""The look that all figures share, and how parameters are named in them."""

from contextlib import AbstractContextManager
from typing import NamedTuple

import matplotlib.style
import numpy as np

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


class Quantity(NamedTuple):
    """A parameter's symbol and unit in mathtext, its unit in plain text, and the values that it can take."""

    symbol: str
    unit: str = ""
    plain_unit: str = ""
    limits: tuple[float, float] = (-np.inf, np.inf)


def _mass(symbol: str) -> Quantity:
    return Quantity(symbol, r"M_\odot", "Msun", (0, np.inf))


def _angle(symbol: str, low: float, high: float) -> Quantity:
    return Quantity(symbol, r"\mathrm{rad}", "rad", (low * np.pi, high * np.pi))


_QUANTITIES = {
    "mass_1": _mass("m_1"),
    "mass_2": _mass("m_2"),
    "chirp_mass": _mass(r"\mathcal{M}_c"),
    "mass_1_source": _mass(r"m_1^\mathrm{src}"),
    "mass_2_source": _mass(r"m_2^\mathrm{src}"),
    "mass_ratio": Quantity("q", limits=(0, 1)),
    "spin_1z": Quantity(r"\chi_{1z}", limits=(-1, 1)),
    "spin_2z": Quantity(r"\chi_{2z}", limits=(-1, 1)),
    "chi_eff": Quantity(r"\chi_\mathrm{eff}", limits=(-1, 1)),
    "luminosity_distance": Quantity("D_L", r"\mathrm{Mpc}", "Mpc", (0, np.inf)),
    "iota": _angle(r"\iota", 0, 1),
    "phase": _angle(r"\phi", 0, 2),
    "psi": _angle(r"\psi", 0, 1),
    "ecliptic_longitude": _angle(r"\lambda", 0, 2),
    "ecliptic_latitude": _angle(r"\beta", -0.5, 0.5),
    "lisa_time": Quantity(r"t_\mathrm{LISA}", r"\mathrm{s}", "s"),
    "coalescence_time": Quantity("t_c", r"\mathrm{s}", "s"),
}


def paper_style() -> AbstractContextManager:
    """Make and save figures inside this context. The user's own matplotlibrc has no effect there."""
    return matplotlib.style.context(["default", _STYLE])


def plain(text: str) -> str:
    """Return what matplotlib shows as `text`, and does not take for mathematics."""
    return text.replace("$", r"\$")


def quantity(name: str) -> Quantity:
    """Describe a parameter. A model's extra ones have no symbol."""
    return _QUANTITIES.get(name, Quantity(""))


def label(name: str) -> str:
    """Return a parameter's symbol for a figure, without its unit."""
    return f"${symbol}$" if (symbol := quantity(name).symbol) else plain(name)
