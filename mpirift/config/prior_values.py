"""The values that [prior] takes beyond plain ranges: `gaussian(0.5, 0.1)`, `table(file)`, `cone(...)` and the like."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from mpirift.config import values
from mpirift.errors import InputError
from mpirift.numerics.arrays import Range
from mpirift.parameters.cosmology import PLANCK15, named_cosmology
from mpirift.parameters.distributions import (
    DISTRIBUTIONS,
    GAUSSIAN_REACH,
    DensityTable,
    Distribution,
    Gaussian,
    LogUniform,
    ShapedRange,
    Uniform,
    own_density,
)
from mpirift.parameters.parameter import FIXED_TOLERANCE, PARAMETERS, SHAPES, Parameter
from mpirift.sky.sky_priors import Cone, MapFile, SkyPrior

_CALL = re.compile(r"([A-Za-z][\w -]*?)\s*\((.*)\)")
#: A file's name, which may hold commas, and then perhaps two bounds.
_FILE = re.compile(r"""(["']?)(?P<file>.*?)\1(?:\s*,(?P<ends>\s*[-−+.\d][^,/]*,\s*[-−+.\d][^,/]*))?""")
#: A cone's least radius (rad). No posterior is nearly so narrow.
_NARROWEST = 1e-7


def _call(text: str, kinds: Iterable[str]) -> tuple[str, str] | None:
    """Return the kind and the arguments of `kind(arguments)`, if that is the form of `text`."""
    if (match := _CALL.fullmatch(text)) is None:
        return None
    kind = re.sub("(?i)^normal$", Gaussian.kind, re.sub("(?i)^loguniform$", LogUniform.kind, match[1]))
    return values.choice(*kinds)(kind), match[2].strip()


def parameter_prior(declaration: Parameter) -> Callable[[str, Path], Range]:
    """One number, a range, or one of `DISTRIBUTIONS`."""
    span = values.span(values.parameter(declaration))

    def parse(text: str, folder: Path) -> Range:
        if (call := _call(text, DISTRIBUTIONS)) is not None:
            ends: Range = _distribution(declaration, *call, folder)
        elif re.match(r"[A-Za-z]{4}", text):
            forms = "uniform(low, high), log_uniform(low, high), gaussian(mean, sigma) or table(file)"
            raise ValueError(f"expected one number, 'low, high', {forms}, got {text!r}")
        else:
            ends = span(text)
        if declaration.periodic and np.ptp(ends) > np.ptp(declaration.limits) + FIXED_TOLERANCE:
            raise ValueError(f"spans more than its period, {np.ptp(declaration.limits):.6g} rad; got {text!r}")
        return ends

    return parse


def _distribution(declaration: Parameter, kind: str, arguments: str, folder: Path) -> ShapedRange:
    density: Distribution
    if kind == DensityTable.kind:
        density, bounds = _table(declaration, arguments, folder)
        reach = density.values[0], density.values[-1]
    elif kind == Gaussian.kind:
        density, bounds = _gaussian(declaration, arguments)
        half = min(GAUSSIAN_REACH * density.sigma, np.ptp(declaration.limits) / 2 if declaration.periodic else np.inf)
        reach = density.mean - half, density.mean + half
    elif len(values.quantities(bounds := arguments or " 0")) == 2:
        density, reach = Uniform() if kind == Uniform.kind else LogUniform(), (-np.inf, np.inf)
    else:
        raise ValueError(f"expected {kind}(low, high)")
    ends = values.span(values.parameter(declaration))(bounds) if bounds else declaration.accepted or declaration.limits
    low, high = max(ends[0], reach[0]), min(ends[1], reach[1])
    if not low < high:
        raise ValueError(f"{kind}({arguments}) leaves no range; to hold the parameter fixed, give one number")
    if kind == LogUniform.kind and not low > 0:
        raise ValueError(f"log_uniform needs bounds above zero, got {arguments}")
    if isinstance(density, DensityTable) and not density(np.linspace(low, high, 2049)).any():
        raise ValueError(f"the table is zero from {low:g} to {high:g}")
    return ShapedRange((low, high), density)


def _gaussian(declaration: Parameter, arguments: str) -> tuple[Gaussian, str]:
    """Return the density, and the text of any bounds."""
    if len(items := values.quantities(arguments or "0")) not in (2, 4):
        raise ValueError(f"expected gaussian(mean, sigma) or gaussian(mean, sigma, low, high), got {arguments!r}")
    mean = values.parameter(declaration)(items[0])
    sigma = values.parameter(replace(declaration, accepted=(-np.inf, np.inf)))(items[1])
    if not sigma > 1e-12 * abs(mean):
        raise ValueError("sigma must be above zero; to hold the parameter fixed, give one number")
    return Gaussian(mean, sigma), ", ".join(items[2:])


def _table(declaration: Parameter, arguments: str, folder: Path) -> tuple[DensityTable, str]:
    """Return the density, and the text of any bounds."""
    from mpirift.io.prior_tables import read_prior_table

    match = _FILE.fullmatch(arguments)
    if match is None or not match["file"]:
        raise ValueError("expected table(file) or table(file, low, high)")
    try:
        return read_prior_table(values.input_path(match["file"], folder), declaration), (match["ends"] or "").strip()
    except InputError as error:
        raise ValueError(str(error)) from None


def sky_prior(text: str, folder: Path) -> str | SkyPrior:
    """One of the sky's `SHAPES`, `cone(ra, dec, radius)` or `map(file)`."""
    if (call := _call(text, (Cone.kind, MapFile.kind))) is None:
        return values.choice(*SHAPES["sky"], "cone(ra, dec, radius)", "map(file)")(text)
    kind, arguments = call
    if kind == MapFile.kind:
        try:
            return MapFile.of(values.input_path(arguments.strip("\"'"), folder))
        except InputError as error:
            raise ValueError(str(error)) from None
    if len(items := values.quantities(arguments or "0")) != 3:
        raise ValueError(f"expected cone(ra, dec, radius), each in radians or with a unit such as deg, got {text!r}")
    ra, dec = (values.parameter(PARAMETERS[name])(item) for name, item in zip(("ra", "dec"), items))
    return Cone(ra, dec, values.between(_NARROWEST, np.pi, "radians", values.radians)(items[2]))


def cosmology_name(text: str) -> str | None:
    """The name of a cosmology, or None for the default."""
    return None if (cosmology := named_cosmology(text)) == PLANCK15 else cosmology.name


def prior_setting(value: Range | str | SkyPrior) -> str:
    """Return the text that parses back to a parameter's prior or the sky's."""
    if isinstance(value, MapFile):
        return f"map({value.file})"
    if isinstance(value, Cone):
        return f"cone({values.as_setting((value.ra, value.dec, value.radius))})"
    if (density := own_density(value)) is None:
        return values.as_setting(value)
    if isinstance(density, DensityTable):
        return f"table({density.file}, {values.as_setting(value)})"
    return f"{density.kind}({values.as_setting((*vars(density).values(), *value))})"


def prior_identity(value: Range | str | SkyPrior) -> str:
    """Return the same, with a digest of any file's content in place of its name."""
    if isinstance(value, MapFile):
        value = replace(value, file=value.digest)
    elif isinstance(value, ShapedRange) and isinstance(table := value.density, DensityTable):
        digest = hashlib.sha256(np.array([table.values, table.densities]).tobytes()).hexdigest()[:16]
        value = ShapedRange(value, replace(table, file=digest))
    return prior_setting(value)
