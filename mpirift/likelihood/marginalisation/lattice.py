"""Integrate over one cell by importance sampling, on randomly shifted lattices (quasi-Monte Carlo).

A lattice fills the unit cube in five dimensions. Two coordinates are mapped to an orientation by a heavy-tailed copy
of the cell's local Gaussian, and the other three to time, polarisation and distance at that orientation.
"""

import math

import numpy as np

from mpirift.likelihood.marginalisation.cells import Cell
from mpirift.likelihood.marginalisation.local_gaussian import LocalGaussian
from mpirift.likelihood.marginalisation.projection import ExtrinsicPoint, Workspace, draw_at_orientation
from mpirift.numerics.arrays import Integer, Real
from mpirift.numerics.jit import helper

#: Rank-1 lattices in (iota, phase, time, polarisation, distance): a size, then a generator whose first two numbers
#: make a Fibonacci lattice. The smaller ones serve cells that hold less than these shares of the integral.
_LATTICES = np.array([[89, 1, 55, 12, 32, 40], [34, 1, 21, 5, 9, 15], [13, 1, 8, 2, 3, 4]])
_SHARES = (0.2, 0.02)

#: The relative error for which those shares hold. A larger one lets them grow as its square.
PRECISE = 0.025
_MAX_LATTICES = 16

#: The columns of a table of lattice points.
_N_COLUMNS = 8
_IOTA, _PHASE, _TIME, _XI_REAL, _XI_IMAG, _LN_LIKELIHOOD, _WEIGHT, _EXPONENT = range(_N_COLUMNS)


@helper
def integrate_cell(
    workspace: Workspace, cell: Cell, gaussian: LocalGaussian, share: float, weight_variance: float, error: float
) -> tuple[float, ExtrinsicPoint]:
    """Return ln of the cell's integral, without the prior on time, and one point drawn by its weight.

    The cell holds about `share` of the sphere's integral. `weight_variance` is the relative variance that the draws
    of time and xi give to a point's weight. Lattices are added until independent draws would give the whole integral
    this relative `error`. Lattices do better.
    """
    need = share * (PRECISE / error) ** 2
    lattice = _LATTICES[0 if need > _SHARES[0] else 1 if need > _SHARES[1] else 2]
    n_points = lattice[0]
    point_nd = np.empty((n_points, _N_COLUMNS))
    drawn = ExtrinsicPoint(0.0, 0.0, 0.0, 0j, 0.0)
    ln_total = -np.inf
    n_lattices = n_refits = 0
    while n_lattices < _MAX_LATTICES:
        ln_unit, total = _weigh_lattice(workspace, cell, gaussian, lattice[1:], point_nd)
        if not total > 0:
            return -np.inf, drawn
        n_effective, refitted = _refit(point_nd, total, gaussian)
        max_refits = 1 if n_effective > 0.25 * n_points else 5
        if n_lattices == 0 and n_effective < 0.5 * n_points and n_refits < max_refits:
            gaussian = refitted
            n_refits += 1
            continue
        n_lattices += 1
        ln_sum = ln_unit + math.log(total)
        ln_total = np.logaddexp(ln_total, ln_sum)
        # A uniform number up to the weight of all lattices so far. Beyond this one's weight, the earlier draw stays.
        remaining = np.random.random() * total * math.exp(min(ln_total - ln_sum, 50.0))
        for n in range(n_points):
            remaining -= point_nd[n, _WEIGHT]
            if remaining < 0:
                row = point_nd[n]
                xi = complex(row[_XI_REAL], row[_XI_IMAG])
                drawn = ExtrinsicPoint(row[_IOTA], row[_PHASE], row[_TIME], xi, row[_LN_LIKELIHOOD])
                break
        # A lattice that fits its peak poorly loses most of its advantage over independent draws.
        misfit = max(1 - n_effective / (0.6 * n_points), 0.0) ** 2
        if share**1.5 * (weight_variance + misfit) < error**2 * n_effective * n_lattices:
            break
    return ln_total - math.log(n_lattices), drawn


@helper
def _weigh_lattice(
    workspace: Workspace, cell: Cell, gaussian: LocalGaussian, generator_d: Integer, point_nd: Real
) -> tuple[float, float]:
    """Fill `point_nd` from a newly shifted lattice. Return ln of the weights' unit, and their sum in that unit."""
    n_points = len(point_nd)
    shift = (np.random.random(), np.random.random(), np.random.random(), np.random.random(), np.random.random())
    u = np.empty(5)
    ln_unit = -np.inf
    for n in range(n_points):
        for d in range(5):
            position = shift[d] + n * generator_d[d] / n_points
            u[d] = position - math.floor(position)
        iota, iota_scale = _draw_student(u[0], gaussian.iota, gaussian.iota_width, cell.iota_min, cell.iota_max)
        mean = min(max(gaussian.phase + gaussian.slope * (iota - gaussian.iota), cell.phase_min), cell.phase_max)
        phase, phase_scale = _draw_student(u[1], mean, gaussian.phase_width, cell.phase_min, cell.phase_max)
        point, scale, exponent = draw_at_orientation(workspace, iota, phase, u[2], u[3], u[4])
        scale *= iota_scale * phase_scale * math.sin(iota) / (4 * np.pi * n_points)
        if not (scale > 0 and abs(exponent) < np.inf):
            scale, exponent = 0.0, -np.inf
        point_nd[n, _IOTA], point_nd[n, _PHASE], point_nd[n, _TIME] = iota, phase, point.time
        point_nd[n, _XI_REAL], point_nd[n, _XI_IMAG] = point.xi.real, point.xi.imag
        point_nd[n, _LN_LIKELIHOOD] = point.ln_likelihood
        point_nd[n, _WEIGHT], point_nd[n, _EXPONENT] = scale, exponent
        ln_unit = max(ln_unit, exponent)
    total = 0.0
    for n in range(n_points):
        point_nd[n, _WEIGHT] *= math.exp(point_nd[n, _EXPONENT] - ln_unit)
        total += point_nd[n, _WEIGHT]
    return ln_unit, total


@helper
def _draw_student(u: float, centre: float, scale: float, low: float, high: float) -> tuple[float, float]:
    """Return the u-quantile of a Student t of two degrees of freedom truncated to [low, high], and 1 / density."""
    a, b = (low - centre) / scale, (high - centre) / scale
    start = a / math.sqrt(2 + a * a)  # 2 CDF - 1
    span = b / math.sqrt(2 + b * b) - start
    level = start + u * span
    root = math.sqrt(2 / (1 - level * level))
    return centre + scale * level * root, 0.5 * span * scale * root**3


@helper
def _refit(point_nd: Real, total: float, old: LocalGaussian) -> tuple[float, LocalGaussian]:
    """Return the effective number of the weighted points, and a Gaussian with their mean and covariance."""
    sum_of_squares = mean_i = mean_p = cov_ii = cov_ip = cov_pp = 0.0
    for n in range(len(point_nd)):
        weight = point_nd[n, _WEIGHT] / total
        d_iota, d_phase = point_nd[n, _IOTA] - old.iota, point_nd[n, _PHASE] - old.phase
        sum_of_squares += weight * weight
        mean_i += weight * d_iota
        mean_p += weight * d_phase
        cov_ii += weight * d_iota * d_iota
        cov_ip += weight * d_iota * d_phase
        cov_pp += weight * d_phase * d_phase
    # Some of the old covariance is added, so that a few heavy points cannot shrink the Gaussian to nothing.
    kept = 0.3 * sum_of_squares
    cov_ii += kept * old.iota_width**2 - mean_i**2
    cov_ip += kept * old.iota_width**2 * old.slope - mean_i * mean_p
    cov_pp += kept * ((old.iota_width * old.slope) ** 2 + old.phase_width**2) - mean_p**2
    phase_width = math.sqrt(cov_pp - cov_ip * cov_ip / cov_ii)
    refitted = LocalGaussian(old.iota + mean_i, old.phase + mean_p, math.sqrt(cov_ii), cov_ip / cov_ii, phase_width)
    return 1 / sum_of_squares, refitted
