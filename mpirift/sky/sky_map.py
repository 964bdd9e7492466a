"""Multi-order HEALPix maps in the ICRS, and their FITS files. Import this only where needed: astropy is slow."""

import io
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import astropy_healpix
import numpy as np
from astropy.io import fits

from mpirift.errors import InputError
from mpirift.files import reading
from mpirift.numerics.arrays import Integer, Real
from mpirift.sky.localisation import Localisation
from mpirift.sky.radial_profile import RadialProfile

_FINEST = 29
#: A map begins at this order, and each of its pixels is divided until it holds no more than this probability.
_COARSEST, _HEAVIEST = 3, 1 / 6000
#: A pixel is also divided while the density varies over it and it holds more than this.
_LIGHTEST = _HEAVIEST / 12


@dataclass(frozen=True, eq=False)
class SkyMap:
    """Pixels that do not overlap, in ascending order on the nested scheme. Where there is none the density is zero."""

    order_n: Integer
    index_n: Integer
    #: Probability per steradian.
    density_n: Real

    @classmethod
    def of(cls, order_n: Integer, index_n: Integer, density_n: Real) -> SkyMap:
        """Sort the pixels, and normalise the density."""
        rows = np.argsort(_first(order_n, index_n))
        return cls(order_n[rows], index_n[rows], density_n[rows] / (density_n @ _area(order_n)))

    @classmethod
    def covering(cls, density: Callable[[Real], Real], node_nx: Real, weight_n: Real) -> SkyMap:
        """Tabulate a density. Weighted nodes stand for it, so that no peak can hide between the pixels' centres."""
        finest_n = _pixels_at(node_nx)
        rows = np.argsort(finest_n)
        finest_n, below_n = finest_n[rows], np.append(0, weight_n[rows].cumsum())
        parts, index_n = [], np.arange(12 * 4**_COARSEST)
        for order in range(_COARSEST, _FINEST):
            density_ns = density(_quarters(order, index_n).reshape(-1, 3)).reshape(-1, 4)
            first_n, last_n = (np.searchsorted(finest_n, _first(order, index_n + end)) for end in (0, 1))
            held_n, mass_ns = below_n[last_n] - below_n[first_n], density_ns * _area(order)
            is_uneven_n = (mass_ns.max(axis=1) > _LIGHTEST) & (mass_ns.max(axis=1) > 1.5 * mass_ns.min(axis=1))
            is_hidden_n = mass_ns.max(axis=1) < held_n / 16
            divided_n = ((mass_ns.mean(axis=1) > _HEAVIEST) | is_uneven_n | is_hidden_n) & (order < _FINEST - 1)
            parts.append((np.full((~divided_n).sum(), order), index_n[~divided_n], density_ns[~divided_n].mean(axis=1)))
            if not (index_n := _children(index_n[divided_n]).ravel()).size:
                break
        return cls.of(*map(np.concatenate, zip(*parts, strict=True)))

    def __call__(self, direction_nx: Real) -> Real:
        """Return the density at unit vectors."""
        row_n = self.rows(direction_nx)
        return np.where(row_n >= 0, self.density_n[row_n], 0.0)

    def rows(self, direction_nx: Real) -> Integer:
        """Return the pixel that holds each unit vector, or -1."""
        finest_n = _pixels_at(direction_nx)
        row_n = np.searchsorted(self._first_n, finest_n, side="right") - 1
        return np.where(finest_n >> 2 * (_FINEST - self.order_n[row_n]) == self.index_n[row_n], row_n, -1)

    @cached_property
    def _first_n(self) -> Integer:
        return _first(self.order_n, self.index_n)

    @cached_property
    def area_n(self) -> Real:
        """The pixels' solid angles (sr)."""
        return _area(self.order_n)

    @cached_property
    def centre_nx(self) -> Real:
        """The pixels' centres."""
        return _centres(self.order_n, self.index_n)

    def draw(self, rng: np.random.Generator) -> Real:
        """Return a unit vector."""
        row = rng.choice(self.index_n.size, p=self.density_n * self.area_n)
        first, last = _first(self.order_n[row], self.index_n[row] + np.arange(2))
        return _centres(_FINEST, rng.integers(first, last, size=1))[0]


def _area(order: Any) -> Real:
    return np.pi / 3 * 0.25**order


def _first(order: Any, index: Any) -> Integer:
    """Return the first pixel of the finest order that lies in a pixel."""
    return index << 2 * (_FINEST - order)


def _children(index_n: Integer) -> Integer:
    return 4 * index_n[:, None] + np.arange(4)


def _centres(order: Any, index: Integer) -> Real:
    return np.stack(astropy_healpix.healpix_to_xyz(index, 2**order, order="nested"), axis=-1)


def _quarters(order: Any, index_n: Integer) -> Real:
    """Return the centres of each pixel's four children."""
    return _centres(np.reshape(order, (-1, 1)) + 1, _children(index_n))


def _pixels_at(direction_nx: Real) -> Integer:
    return astropy_healpix.xyz_to_healpix(*np.moveaxis(direction_nx, -1, 0), 2**_FINEST, order="nested")


def encoded_sky_map(found: Localisation, axes_xx: Real, cards: Mapping[str, tuple[Any, str]]) -> bytes:
    """Return the FITS file that ligo.skymap reads. The rows of `axes_xx` are the axes of `found` in the ICRS."""
    node_nx, weight_n, _ = found.sky.nodes
    sky_map = SkyMap.covering(lambda icrs_nx: found.sky(icrs_nx @ axes_xx.T), node_nx @ axes_xx, weight_n)
    columns = [
        fits.Column("UNIQ", "K", array=4 * 4**sky_map.order_n + sky_map.index_n),
        fits.Column("PROBDENSITY", "D", "sr-1", array=sky_map.density_n),
    ]
    cards = {
        "PIXTYPE": ("HEALPIX", "HEALPix pixelisation"),
        "ORDERING": ("NUNIQ", "Pixel ordering scheme"),
        "COORDSYS": ("C", "ICRS"),
        "MOCORDER": (int(sky_map.order_n.max()), "Finest order"),
        "INDXSCHM": ("EXPLICIT", "Indexing"),
        **cards,
    }
    if found.has_depth:
        # The distance may change across a pixel by more than it scatters along one line of sight.
        quarter_nx = _quarters(sky_map.order_n, sky_map.index_n).reshape(-1, 3) @ axes_xx.T
        mean_ns, deviation_ns, share_ns = np.reshape(
            [*found.distance_moments(quarter_nx), found.sky(quarter_nx)], (3, -1, 4)
        )
        mean_n = np.average(mean_ns, axis=1, weights=share_ns)
        variance_n = np.average(deviation_ns**2 + (mean_ns - mean_n[:, None]) ** 2, axis=1, weights=share_ns)
        layers = zip(("DISTMU", "DISTSIGMA", "DISTNORM"), ("Mpc", "Mpc", "Mpc-2"))
        profile = RadialProfile.with_moments(mean_n, np.sqrt(variance_n))
        columns += [fits.Column(name, "D", unit, array=layer_n) for (name, unit), layer_n in zip(layers, profile)]
        mean, deviation = found.overall_distance
        cards |= {"DISTMEAN": (mean, "Mean distance (Mpc)"), "DISTSTD": (deviation, "Its standard deviation (Mpc)")}
    table = fits.BinTableHDU.from_columns(columns)
    for name, (value, comment) in cards.items():
        value = _printable(value) if isinstance(value, str) else value
        # A long card has no room for a comment.
        table.header[name] = value, comment if len(str(value)) < 30 else ""
    table.writeto(stream := io.BytesIO())
    return stream.getvalue()


def _printable(text: str) -> str:
    """Escape, as Python does, all but printable ASCII, and the marks that end or continue a string in a header."""
    return text.encode("unicode_escape").decode("ascii").replace("'", r"\x27").replace("&", r"\x26")


def read_sky_map(path: Path) -> SkyMap:
    """Read a multi-order map, or one of a single order in either scheme. Distance layers are ignored."""
    with reading(path), open(path, "rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            with fits.open(stream, memmap=False) as file:
                header, data = file[1].header, file[1].data
                columns = {name.upper(): np.ravel(data[name]) for name in data.names}
        except OSError, EOFError, ValueError, TypeError, IndexError, AttributeError:
            raise InputError(f"{path}: is not a FITS file with a HEALPix table, or is truncated") from None
    if (frame := str(header.get("COORDSYS", "C")).upper()) not in ("C", "Q", "ICRS", "CELESTIAL", "EQUATORIAL"):
        raise InputError(f"{path}: its COORDSYS is {frame!r}; the map must be in the ICRS, with COORDSYS = C")
    order_n, index_n, density_n = _pixels(path, str(header.get("ORDERING")).upper(), columns)
    if not (np.isfinite(density_n).all() and density_n.min() >= 0 and density_n.max() > 0):
        raise InputError(f"{path}: its probabilities must be finite, not negative, and not all zero")
    kept_n = density_n > 0
    sky_map = SkyMap.of(order_n[kept_n], index_n[kept_n], density_n[kept_n].astype(float))
    if (_first(sky_map.order_n, sky_map.index_n + 1)[:-1] > _first(sky_map.order_n, sky_map.index_n)[1:]).any():
        raise InputError(f"{path}: its pixels overlap")
    return sky_map


def _pixels(path: Path, ordering: str, columns: Mapping[str, np.ndarray]) -> tuple[Integer, Integer, Real]:
    """Return the orders and the nested indices, and the density up to a factor."""
    if {"UNIQ", "PROBDENSITY"} <= columns.keys() and columns["UNIQ"].size and columns["UNIQ"].min() >= 4:
        order_n, index_n = astropy_healpix.uniq_to_level_ipix(columns["UNIQ"].astype(np.int64))
        return order_n, index_n, columns["PROBDENSITY"]
    value_n = columns.get("PROB", next(iter(columns.values())))
    order = round(np.log2(max(value_n.size, 12) / 12) / 2)
    if ordering not in ("RING", "NESTED", "NEST") or value_n.size != 12 * 4**order or "PIXEL" in columns:
        raise InputError(
            f"{path}: expected the columns UNIQ and PROBDENSITY, or a probability for every pixel of the sky with "
            f"ORDERING = RING or NESTED; it has {', '.join(columns)}"
        )
    index_n = np.arange(value_n.size)
    if ordering == "RING":
        index_n = astropy_healpix.HEALPix(2**order).ring_to_nested(index_n)
    return np.full(value_n.size, order), index_n, value_n
