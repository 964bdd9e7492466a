"""Tables of a parameter's prior density."""

import re
from pathlib import Path

import numpy as np

from mpirift.errors import InputError
from mpirift.io.tables import read_table
from mpirift.numerics.arrays import Real
from mpirift.parameters.distributions import DensityTable
from mpirift.parameters.parameter import PARAMETERS, Parameter

_DENSITY = r"(?:(?:prior|probability|prob)[ _]?)?density|pdf|prior|probability|prob|p|weight|y"
#: Other names of a parameter's column.
_ALIASES = {"redshift": "|z", "luminosity_distance": "|distance|d_?l", "mass_ratio": "|q"}
#: The share of the probability that may be lost between 2049 nodes, as many as the integral over distance has.
_RESOLUTION = 0.01


def read_prior_table(path: Path, parameter: Parameter) -> DensityTable:
    """Read two columns, of values and of densities per unit of the parameter. Among more, a header must name them."""
    value_n, density_n = _columns(path, parameter.name)
    if not (np.isfinite(value_n).all() and np.isfinite(density_n).all()):
        row = np.flatnonzero(~np.isfinite(value_n + density_n))[0]
        raise InputError(f"{path}, row {row}: a cell is empty or not finite; rows count from 0")
    if density_n.min() < 0 or not density_n.any():
        raise InputError(f"{path}: the densities must not be negative, nor all zero; give densities, not logarithms")
    order = np.argsort(value_n)
    value_n, density_n = value_n[order], density_n[order]
    if value_n.size < 2 or (repeated := value_n[1:][np.diff(value_n) == 0]).size:
        cause = "it has only one row" if value_n.size < 2 else f"{repeated[0]:g} appears twice"
        raise InputError(f"{path}: it needs one density for each of two or more values, but {cause}")
    held = np.flatnonzero(density_n)
    value_n, density_n = (column[max(held[0] - 1, 0) : held[-1] + 2] for column in (value_n, density_n))
    (low, high), accepted = parameter.limits, parameter.accepted or parameter.limits
    slack = 1e-3 * np.ptp(value_n)
    if value_n[0] < min(low, accepted[0]) - slack or value_n[-1] > max(high, accepted[1]) + slack:
        raise InputError(
            f"{path}: its values run from {value_n[0]:g} to {value_n[-1]:g}, which {parameter.name} cannot"
            + f"; it is read in {parameter.hint}" * (parameter.unit == "rad")
        )
    table = DensityTable(tuple(value_n.tolist()), tuple(density_n.tolist()), str(path))
    node_n, total = np.linspace(value_n[0], value_n[-1], 2049), _area(density_n, value_n)
    if value_n[0] > 0 and abs(_area(table(node_n), node_n) / total - 1) > _RESOLUTION:
        node_n = np.geomspace(value_n[0], value_n[-1], 2049)
    both_n = np.union1d(value_n, node_n).astype(float)
    error_n = abs(np.interp(both_n, node_n, table(node_n)) - table(both_n))
    if _area(error_n, both_n) > _RESOLUTION * total:
        raise InputError(f"{path}: it has features finer than a thousandth of its range; smooth it, or cut its range")
    return table


def _area(density_n: Real, value_n: Real) -> float:
    return float((density_n[1:] + density_n[:-1]) @ np.diff(value_n) / 2)


def _columns(path: Path, name: str) -> tuple[Real, Real]:
    patterns = name.replace("_", "[ _]?") + _ALIASES.get(name, "") + "|value|x", _DENSITY
    table = read_table(path, re.compile("|".join(patterns), re.IGNORECASE))
    names = table.names or table.header
    if other := next((word for word in names if word.lower() in PARAMETERS and table.values.shape[1] == 2), None):
        if other.lower() != name:
            raise InputError(f"{path}: is a table of {other}, and not of {name}")
    value, density = ([i for i, word in enumerate(names) if re.fullmatch(item, word, re.I)] for item in patterns)
    if table.names and len(value) == len(density) == 1:
        return table.values[:, value[0]], table.values[:, density[0]]
    if table.values.shape[1] != 2:
        raise InputError(f"{path}: {table.description}; it needs two columns, {name} and density")
    first, second = table.values.T
    return (second, first) if len(names) == 2 and (density == [0] or value == [1]) else (first, second)
