"""Priors on the sky that are no product over two angles: a cone, and a map. Directions here are in the ICRS."""

import hashlib
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mpirift.errors import InputError
from mpirift.numerics.arrays import Real
from mpirift.sky.sphere import angles, direction, from_plane

if TYPE_CHECKING:
    from mpirift.sky.sky_map import SkyMap


@dataclass(frozen=True)
class Cone:
    """Uniform within `radius` (rad) of a position."""

    ra: float
    dec: float
    radius: float
    kind: ClassVar[str] = "cone"

    @classmethod
    def around(cls, direction_nx: Real, margin: float | Real) -> Cone:
        """Return a cone that holds all that lies within a `margin` of these directions."""
        ra, dec = map(float, angles(direction_nx.mean(axis=0)))
        chord_n = np.linalg.norm(direction_nx - direction(ra, dec), axis=1)
        return cls(ra, dec, float(min((2 * np.arcsin(np.minimum(chord_n / 2, 1)) + margin).max(), np.pi)))

    @property
    def cone(self) -> Cone:
        """A cone outside which the density is zero."""
        return self

    @property
    def centre_x(self) -> Real:
        """The unit vector to the centre."""
        return direction(self.ra, self.dec)

    @property
    def chord(self) -> float:
        """The radius in the equal-area plane."""
        return 2 * np.sin(self.radius / 2)

    def __call__(self, direction_nx: Real) -> Real:
        """Return the probability per steradian."""
        return (np.linalg.norm(direction_nx - self.centre_x, axis=-1) <= self.chord) / (np.pi * self.chord**2)

    def at(self, share_n: Real, azimuth_n: Real) -> Real:
        """Return the directions that have these shares of the cone's area nearer to its centre."""
        offset_dn = self.chord * np.sqrt(share_n) * np.array([np.cos(azimuth_n), np.sin(azimuth_n)])
        return from_plane(self.centre_x, offset_dn.T)

    def draw(self, rng: np.random.Generator) -> Real:
        """Return a unit vector."""
        return self.at(rng.random(1), rng.uniform(0, 2 * np.pi, 1))[0]


@dataclass(frozen=True)
class MapFile:
    """A HEALPix map by its file, which is read only where its density is needed."""

    file: str = field(compare=False)
    digest: str
    cone: Cone
    kind: ClassVar[str] = "map"

    @classmethod
    def of(cls, path: Path) -> MapFile:
        """Read and check a file."""
        sky_map = _read(path, digest := _digest(path))
        # No corner of a pixel lies much further from its centre than the root of its area.
        return cls(str(path), digest, Cone.around(sky_map.centre_nx, 1.1 * np.sqrt(sky_map.area_n)))

    @property
    def pixels(self) -> SkyMap:
        """The map."""
        return _read(Path(self.file), self.digest)

    def __call__(self, direction_nx: Real) -> Real:
        """Return the probability per steradian."""
        return self.pixels(direction_nx)

    def draw(self, rng: np.random.Generator) -> Real:
        """Return a unit vector."""
        return self.pixels.draw(rng)


SkyPrior = Cone | MapFile


def _digest(path: Path) -> str:
    from mpirift.files import reading  # Settings are read before the slow imports.

    with reading(path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@lru_cache(2)
def _read(path: Path, digest: str) -> SkyMap:
    from mpirift.sky.sky_map import read_sky_map

    if _digest(path) != digest:
        raise InputError(f"{path}: is no longer the sky map that the run used")
    return read_sky_map(path)


def sky_prior_entry(prior: SkyPrior) -> dict[str, Any]:
    """Return a prior as it stands in summary.json."""
    return {"kind": prior.kind, **asdict(prior)}


def stored_sky_prior(entry: dict[str, Any]) -> SkyPrior:
    """Invert `sky_prior_entry`."""
    if entry["kind"] == MapFile.kind:
        return MapFile(entry["file"], entry["digest"], Cone(**entry["cone"]))
    return Cone(entry["ra"], entry["dec"], entry["radius"])
