"""Survey ln L on a coarse grid of inclination, phase and time, to find where the search of each cell should start.

Where the (2,2) mode does not settle the orientation, its amplitudes say little of where the peaks lie, and a narrow
band has a peak in every half cycle of time. The whole grid costs as much as a few cells' searches, since the loops over
its phases (axis i) vectorise. It also rules most cells out.
"""

import math

import numpy as np

from mpirift.likelihood.marginalisation.cells import Cells
from mpirift.likelihood.marginalisation.projection import Workspace, fill_harmonics
from mpirift.numerics.arrays import Complex, Real
from mpirift.numerics.fastmath import dot, phasor, scaled
from mpirift.numerics.jit import helper

#: The columns of a table of starts. The last is a bound on ln L in the cell.
IOTA, PHASE, SHIFT, CEILING = range(4)

_N_IOTAS, _N_PHASES, _MAX_TIMES = 12, 48, 32
#: The step in time, in radians of the signal's phase.
_TIME_STEP = 0.4
#: The nearest point of the grid has at least this share of a peak's ln L.
_LEAST_MATCH = 0.85


@helper
def plain_starts(cells: Cells) -> Real:
    """Return the starts that the cells themselves propose."""
    start_nd = np.empty((len(cells.start_nd), 4))
    for n in range(len(start_nd)):
        start_nd[n, IOTA], start_nd[n, PHASE] = cells.start_nd[n, 0], cells.start_nd[n, 1]
        start_nd[n, SHIFT], start_nd[n, CEILING] = 0.0, np.inf
    return start_nd


@helper
def surveyed_starts(workspace: Workspace, cells: Cells) -> Real:
    """Return the best point of the grid in each cell. (h|h) must not depend on the time."""
    azimuthal_m, c = workspace.overlaps.azimuthal_m, workspace.coefficient_k
    first_phase, top = cells.bounds_nd[0, 2] + np.pi / _N_PHASES, azimuthal_m.max()
    turn_mi = np.empty((2 * top + 1, _N_PHASES), np.complex128)  # exp(i m phase), from m = -top on
    for m in range(len(turn_mi)):
        for i in range(_N_PHASES):
            turn_mi[m, i] = phasor((m - top) * (first_phase / (2 * np.pi) + i / _N_PHASES))
    time_t, overlap_tk = _overlaps_in_time(workspace)

    start_nd, n_sectors = plain_starts(cells), len(cells.start_nd) // cells.n_bands
    start_nd[:, CEILING] = 0.0
    norm_i, asymmetry_i = np.empty(_N_PHASES), np.empty(_N_PHASES, np.complex128)
    overlap_i, best_i, time_i = np.empty(_N_PHASES, np.complex128), np.empty(_N_PHASES), np.zeros(_N_PHASES)
    for row in range(_N_IOTAS):
        iota = (row + 0.5) * np.pi / _N_IOTAS
        fill_harmonics(azimuthal_m, workspace.pattern_kj, iota, 0.0, c)
        _fill_inverse_norms(workspace, turn_mi, norm_i, asymmetry_i)
        best_i[:] = 0.0
        for t in range(time_t.size):
            overlap_i[:] = 0j
            for m in range(azimuthal_m.size):
                right, left = c[2 * m] * overlap_tk[t, 2 * m], c[2 * m + 1] * overlap_tk[t, 2 * m + 1].conjugate()
                even, odd, turn_i = right + left, 1j * (right - left), turn_mi[top + azimuthal_m[m]]
                for i in range(_N_PHASES):
                    overlap_i[i] += scaled(even, turn_i[i].real) + scaled(odd, turn_i[i].imag)
            for i in range(_N_PHASES):
                overlap = overlap_i[i]
                value = norm_i[i] * dot(overlap, overlap) - dot(asymmetry_i[i], overlap * overlap)
                time_i[i] = time_t[t] if value > best_i[i] else time_i[i]
                best_i[i] = value if value > best_i[i] else best_i[i]
        for i in range(_N_PHASES):
            n = i * n_sectors // _N_PHASES * cells.n_bands + row * cells.n_bands // _N_IOTAS
            if best_i[i] / _LEAST_MATCH > start_nd[n, CEILING]:
                start_nd[n, IOTA], start_nd[n, PHASE] = iota, first_phase + 2 * np.pi * i / _N_PHASES
                start_nd[n, SHIFT], start_nd[n, CEILING] = time_i[i], best_i[i] / _LEAST_MATCH
    return start_nd


@helper
def _overlaps_in_time(workspace: Workspace) -> tuple[Real, Complex]:
    """Return the grid's times, and each Q_k at them."""
    series_kj, span = workspace.series_kj, workspace.latest - workspace.earliest
    size = rate = 0.0
    for k in range(len(series_kj)):
        size += dot(series_kj[k, 0], series_kj[k, 0])
        rate += dot(series_kj[k, 1], series_kj[k, 1])
    n_steps = span * math.sqrt(rate / size) / _TIME_STEP
    n_times = 1 + int(n_steps) if 0 < n_steps < _MAX_TIMES else _MAX_TIMES
    time_t, overlap_tk = np.empty(n_times), np.empty((n_times, len(series_kj)), np.complex128)
    for t in range(n_times):
        time_t[t] = workspace.earliest + (t + 0.5) * span / n_times
        for k in range(len(series_kj)):
            overlap = 0j
            for j in range(workspace.overlap_j.size - 1, -1, -1):
                overlap = scaled(overlap, time_t[t]) + series_kj[k, j]
            overlap_tk[t, k] = overlap
    return time_t, overlap_tk


@helper
def _fill_inverse_norms(workspace: Workspace, turn_mi: Complex, norm_i: Real, asymmetry_i: Complex) -> None:
    """Write N and K over 2 (N^2 - |K|^2), for the inclination whose harmonics the workspace holds."""
    azimuthal_m, u, c = workspace.overlaps.azimuthal_m, workspace.overlaps.template_kk, workspace.coefficient_k
    norm_i[:], asymmetry_i[:] = 0.0, 0j
    for m in range(azimuthal_m.size):
        for n in range(azimuthal_m.size):
            same = c[2 * m] * u[2 * m, 2 * n] * c[2 * n] + c[2 * m + 1] * u[2 * m + 1, 2 * n + 1] * c[2 * n + 1]
            mixed = scaled(c[2 * m] * u[2 * m, 2 * n + 1] * c[2 * n + 1], 2.0)
            turn_i = turn_mi[len(turn_mi) // 2 + azimuthal_m[m] - azimuthal_m[n]]
            for i in range(_N_PHASES):
                norm_i[i] += (same * turn_i[i]).real
                asymmetry_i[i] += mixed * turn_i[i]
    for i in range(_N_PHASES):
        factor = 0.5 / (norm_i[i] ** 2 * (1 + 1e-12) - dot(asymmetry_i[i], asymmetry_i[i]))
        norm_i[i], asymmetry_i[i] = factor * norm_i[i], scaled(asymmetry_i[i], factor)
