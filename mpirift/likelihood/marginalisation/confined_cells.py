"""Cut the cells of orientations down to a prior's ranges of inclination and phase."""

import math

import numpy as np

from mpirift.likelihood.marginalisation.cells import Cells, cell_at
from mpirift.numerics.arrays import Range
from mpirift.numerics.jit import helper


@helper
def confined(cells: Cells, iotas: Range, phases: Range) -> Cells:
    """Return the parts of the cells that lie within these ranges, with no symmetry left among them.

    `phases` spans at most one turn, anywhere, so its two ends may cut one cell in two.
    """
    n_cells, n_copies = len(cells.bounds_nd), 4 if cells.fourfold else 1
    bounds_nd, start_nd = np.empty((2 * n_copies * n_cells, 4)), np.empty((2 * n_copies * n_cells, 2))
    max_ln_likelihood_n = np.empty(2 * n_copies * n_cells)
    n_parts = likeliest = 0
    for index in range(2 * n_copies * n_cells):
        n, copy, piece = index // (2 * n_copies), index // 2 % n_copies, index % 2
        cell, shift = cell_at(cells, n), copy * np.pi / 2
        shift -= 2 * np.pi * (math.floor((cell.phase_min + shift - phases[0]) / (2 * np.pi)) + piece)
        iota_min, iota_max = max(cell.iota_min, iotas[0]), min(cell.iota_max, iotas[1])
        phase_min, phase_max = max(cell.phase_min + shift, phases[0]), min(cell.phase_max + shift, phases[1])
        if iota_min < iota_max and phase_min < phase_max:
            bounds_nd[n_parts, 0], bounds_nd[n_parts, 1] = iota_min, iota_max
            bounds_nd[n_parts, 2], bounds_nd[n_parts, 3] = phase_min, phase_max
            start_nd[n_parts, 0] = cells.start_nd[n, 0]
            start_nd[n_parts, 1] = min(max(cells.start_nd[n, 1] + shift, phase_min), phase_max)
            max_ln_likelihood_n[n_parts] = cells.max_ln_likelihood_n[n]
            if max_ln_likelihood_n[n_parts] > max_ln_likelihood_n[likeliest]:
                likeliest = n_parts
            n_parts += 1
    return Cells(
        bounds_nd[:n_parts],
        start_nd[:n_parts],
        max_ln_likelihood_n[:n_parts],
        likeliest,
        False,
        cells.weak_snr_squared,
        cells.n_bands,
    )
