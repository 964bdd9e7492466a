"""Integrate over one patch of the sphere of viewing directions: climb to its peak, then lay a lattice about it."""

import math
from typing import NamedTuple

import numpy as np

from mpirift.likelihood.marginalisation.distance_psi import Scene, best_fit, draw, look
from mpirift.likelihood.marginalisation.draws import heavy_tailed
from mpirift.numerics.arrays import Integer, Real
from mpirift.numerics.jit import helper, kernel

#: Rank-1 lattices in (iota, phase, time, polarisation, distance): a size, then a generator whose first two numbers
#: make a Fibonacci lattice. The smaller ones serve patches that hold less than these shares of the integral.
_LATTICES = np.array([[89, 1, 55, 12, 32, 40], [34, 1, 21, 5, 9, 15], [13, 1, 8, 2, 3, 4]])
_SHARES = (0.2, 0.02)

#: No direction is known less well than this, in radians.
_WIDEST = 0.8
#: Lattices are added until independent draws would scatter the whole integral by this; lattices scatter less.
_SCATTER = 0.025
_MAX_LATTICES = 16


class Patch(NamedTuple):
    """A range of inclination and of phase."""

    iota_min: float
    iota_max: float
    phase_min: float
    phase_max: float


class Blob(NamedTuple):
    """A peak: its place, its width in iota, and the slope and width of phase at given iota."""

    iota: float
    phase: float
    iota_width: float
    slope: float
    phase_width: float


@kernel
def _height(scene: Scene, iota: float, phase: float, with_prior: bool) -> float:
    return best_fit(scene, iota, phase)[0] + (math.log(math.sin(iota)) if with_prior else 0.0)


@kernel
def climb(scene: Scene, patch: Patch, iota: float, phase: float, width: float, with_prior: bool) -> tuple[float, Blob]:
    """Find the patch's peak by Newton's method, on differences over a part of its width. Return its height too."""
    tolerance = 0.05 if with_prior else 2e-4
    iota = min(max(iota, patch.iota_min, 1e-3), patch.iota_max, np.pi - 1e-3)
    height, di, dp = _height(scene, iota, phase, with_prior), width, width
    blob = Blob(iota, phase, width, 0.0, width)
    for _ in range(30):
        di = min(di, 0.5 * iota, 0.5 * (np.pi - iota))
        up, down = _height(scene, iota + di, phase, with_prior), _height(scene, iota - di, phase, with_prior)
        ahead, behind = _height(scene, iota, phase + dp, with_prior), _height(scene, iota, phase - dp, with_prior)
        corner = _height(scene, iota + di, phase + dp, with_prior)
        gi, gp = (up - down) / (2 * di), (ahead - behind) / (2 * dp)
        hi = abs(2 * height - up - down) / di**2 + _WIDEST**-2
        hp = abs(2 * height - ahead - behind) / dp**2 + _WIDEST**-2
        limit = 0.999 * math.sqrt(hi * hp)
        mixed = min(max((up + ahead - height - corner) / (di * dp), -limit), limit)
        determinant = hi * hp - mixed**2
        # A step that meets an edge slides along it. It goes at most three quarters of the way to a pole.
        low, high = max(patch.iota_min - iota, -0.75 * iota), min(patch.iota_max - iota, 0.75 * (np.pi - iota))
        si = min(max((hp * gi - mixed * gp) / determinant, low), high)
        sp = min(max((gp - mixed * si) / hp, patch.phase_min - phase), patch.phase_max - phase)
        si = min(max((gi - mixed * sp) / hi, low), high)
        # Against an edge the slope that is left sets the width.
        wall_i, wall_p = hi + (gi - hi * si - mixed * sp) ** 2, hp + (gp - hp * sp - mixed * si) ** 2
        blob = Blob(
            iota, phase, min(1 / math.sqrt(wall_i - mixed**2 / wall_p), _WIDEST), -mixed / wall_p, 1 / math.sqrt(wall_p)
        )
        di, dp = (0.5 if with_prior else 0.1) / math.sqrt(hi), (0.5 if with_prior else 0.1) / math.sqrt(hp)
        gain = 0.0
        for _ in range(8):
            if not gi * si + gp * sp > tolerance:
                break
            trial = _height(scene, iota + si, phase + sp, with_prior)
            if trial > height:
                gain, height, iota, phase = trial - height, trial, iota + si, phase + sp
                break
            si, sp = 0.35 * si, 0.35 * sp
        if gain < tolerance:
            break
    return height, Blob(iota, phase, blob.iota_width, blob.slope, blob.phase_width)


@helper
def polar_cap(scene: Scene, patch: Patch, blob: Blob) -> tuple[Patch, Patch, Blob, float]:
    """Split a patch between its peak and the nearer pole. Return the peak's part, the cap, and the cap's blob and size.

    Near face-on the phase hardly matters, so a low plateau over all phases can hold as much as the peak does.
    The size is the logarithm of a rough integral, and is -inf where there is no such cap.
    """
    north = blob.iota < np.pi / 2
    radius = min(blob.iota, np.pi - blob.iota) - 1.8 * blob.iota_width
    cut, inside = (radius, 0.7 * radius) if north else (np.pi - radius, np.pi - 0.7 * radius)
    above, below = Patch(cut, patch.iota_max, patch[2], patch[3]), Patch(patch.iota_min, cut, patch[2], patch[3])
    cap, ln_size = Blob(inside, blob.phase, 0.35 * radius, 0.0, 0.5), -np.inf
    if patch.iota_min < cut < patch.iota_max and 0.5 * blob.iota_width < radius < 25 * blob.iota_width:
        ln_size = _height(scene, inside, blob.phase, True) + math.log(cap.iota_width * cap.phase_width)
    return (above, below, cap, ln_size) if north else (below, above, cap, ln_size)


@kernel
def _lay_lattice(scene: Scene, patch: Patch, blob: Blob, generator_d: Integer, cell_nd: Real) -> tuple[float, float]:
    """Fill each row with (weight, iota, phase, time, xi, ln L), using a last column for the weight's exponent.

    Return the logarithm of the weights' unit and their sum.
    """
    shift = (np.random.random(), np.random.random(), np.random.random(), np.random.random(), np.random.random())
    u, top = np.empty(5), -np.inf
    for n in range(len(cell_nd)):
        for d in range(5):
            place = shift[d] + n * generator_d[d] / len(cell_nd)
            u[d] = place - math.floor(place)
        iota, iota_size = heavy_tailed(u[0], blob.iota, blob.iota_width, patch.iota_min, patch.iota_max)
        middle = min(max(blob.phase + blob.slope * (iota - blob.iota), patch.phase_min), patch.phase_max)
        phase, phase_size = heavy_tailed(u[1], middle, blob.phase_width, patch.phase_min, patch.phase_max)
        ln_l, time, xi, size, exponent = draw(scene, look(scene, iota, phase), u[2], u[3], u[4])
        size *= iota_size * phase_size * math.sin(iota) / (4 * np.pi * len(cell_nd))
        if not (size > 0 and abs(exponent) < np.inf):
            size, exponent = 0.0, -np.inf
        cell_nd[n, 0], cell_nd[n, 1], cell_nd[n, 2], cell_nd[n, 3] = size, iota, phase, time
        cell_nd[n, 4], cell_nd[n, 5], cell_nd[n, 6], cell_nd[n, 7] = xi.real, xi.imag, ln_l, exponent
        top = max(top, exponent)
    total = 0.0
    for n in range(len(cell_nd)):
        cell_nd[n, 0] *= math.exp(cell_nd[n, 7] - top)
        total += cell_nd[n, 0]
    return top, total


@kernel
def _measure(cell_nd: Real, total: float, old: Blob) -> tuple[float, Blob]:
    """Return the lattice's effective size and the peak that it saw. A few cells cannot shrink the peak to nothing."""
    square = mean_i = mean_p = ii = ip = pp = 0.0
    for n in range(len(cell_nd)):
        w, di, dp = cell_nd[n, 0] / total, cell_nd[n, 1] - old.iota, cell_nd[n, 2] - old.phase
        square, mean_i, mean_p = square + w * w, mean_i + w * di, mean_p + w * dp
        ii, ip, pp = ii + w * di * di, ip + w * di * dp, pp + w * dp * dp
    memory = 0.3 * square
    ii += memory * old.iota_width**2 - mean_i**2
    ip += memory * old.iota_width**2 * old.slope - mean_i * mean_p
    pp += memory * ((old.iota_width * old.slope) ** 2 + old.phase_width**2) - mean_p**2
    return 1 / square, Blob(old.iota + mean_i, old.phase + mean_p, math.sqrt(ii), ip / ii, math.sqrt(pp - ip * ip / ii))


@kernel
def integrate(scene: Scene, patch: Patch, blob: Blob, share: float, roughness: float, sample_d: Real) -> float:
    """Return ln of the patch's integral, and write one draw of (iota, phase, time, xi, ln L) to `sample_d`.

    The patch holds about `share` of the sphere's integral. A cell's weight has a relative variance of `roughness`
    from the draws of time and xi.
    """
    lattice = _LATTICES[0 if share > _SHARES[0] else 1 if share > _SHARES[1] else 2]
    n_cells = lattice[0]
    cell_nd, ln_total, n_kept, n_moves = np.empty((n_cells, 8)), -np.inf, 0, 0
    while n_kept < _MAX_LATTICES:
        ln_unit, total = _lay_lattice(scene, patch, blob, lattice[1:], cell_nd)
        if not total > 0:
            return -np.inf
        n_effective, seen = _measure(cell_nd, total, blob)
        if n_kept == 0 and n_effective < 0.5 * n_cells and n_moves < (1 if n_effective > 0.25 * n_cells else 5):
            blob, n_moves = seen, n_moves + 1
            continue
        ln_sum, n_kept = ln_unit + math.log(total), n_kept + 1
        ln_total = np.logaddexp(ln_total, ln_sum)
        level = np.random.random() * total * math.exp(min(ln_total - ln_sum, 50.0))
        for n in range(len(cell_nd)):
            level -= cell_nd[n, 0]
            if level < 0:
                for d in range(6):
                    sample_d[d] = cell_nd[n, 1 + d]
                break
        # A lattice that fits its peak poorly loses most of its advantage over independent draws.
        misfit = max(1 - n_effective / (0.6 * n_cells), 0.0) ** 2
        if share**1.5 * (roughness + misfit) < _SCATTER**2 * n_effective * n_kept:
            break
    return ln_total - math.log(n_kept)
