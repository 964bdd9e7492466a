"""Find the peak of ln L in one cell of the sphere of orientations, and describe it by a Gaussian."""

import math
from typing import NamedTuple

import numpy as np

from mpirift.likelihood.marginalisation.cells import Cell
from mpirift.likelihood.marginalisation.projection import Workspace, maximise_at_orientation
from mpirift.numerics.jit import helper

#: The largest width that a peak is given in either angle (rad).
_MAX_WIDTH = 0.8
#: A search gains at most this many times what the gradient promises for its next step.
_HOPE = 3.0
#: The offsets in (iota, phase) of the finite differences.
_STENCIL = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1))


class LocalGaussian(NamedTuple):
    """A Gaussian in iota, times a Gaussian in phase whose mean moves with iota by `slope`."""

    iota: float
    phase: float
    iota_width: float
    slope: float
    phase_width: float


class _Derivatives(NamedTuple):
    """The gradient g, and a positive definite stand-in h for minus the Hessian, in iota (i) and phase (p)."""

    g_i: float
    g_p: float
    h_ii: float
    h_ip: float
    h_pp: float


@helper
def _ln_profile(workspace: Workspace, iota: float, phase: float, with_prior: bool) -> float:
    """Return ln L maximised over time and xi, to which `with_prior` adds the isotropic prior's ln sin(iota)."""
    ln_prior = math.log(math.sin(iota)) if with_prior else 0.0
    return maximise_at_orientation(workspace, iota, phase).ln_likelihood + ln_prior


@helper
def maximise_in_cell(
    workspace: Workspace, cell: Cell, iota: float, phase: float, width: float, with_prior: bool, floor: float
) -> tuple[float, LocalGaussian]:
    """Return the value and shape of the cell's peak, by Newton's method from a guess at its position and width.

    With the prior the peak only places a lattice, so it is found less precisely, and measured over more of its width.
    The search is given up once the peak looks sure to lie below `floor`. It leaves the peak's time in the workspace.
    """
    tolerance = 0.05 if with_prior else 2e-4
    spacing = 0.5 if with_prior else 0.1  # of the finite differences, in standard deviations
    iota = min(max(iota, cell.iota_min, 1e-3), cell.iota_max, np.pi - 1e-3)
    value = _ln_profile(workspace, iota, phase, with_prior)
    workspace.time_b[0] = workspace.time_b[1]
    d_iota = d_phase = width
    shape = width, 0.0, width
    for _ in range(30):
        d_iota = min(d_iota, 0.5 * iota, 0.5 * (np.pi - iota))
        derivatives = _differentiate(workspace, iota, phase, value, d_iota, d_phase, with_prior)
        d_iota, d_phase = spacing / math.sqrt(derivatives.h_ii), spacing / math.sqrt(derivatives.h_pp)
        step_i, step_p = _bounded_step(derivatives, cell, iota, phase)
        shape = _shape(derivatives, step_i, step_p)
        rise = 0.0
        is_hopeless = value + _HOPE * (derivatives.g_i * step_i + derivatives.g_p * step_p + 1) < floor
        for _ in range(0 if is_hopeless else 8):  # a backtracking line search
            if not derivatives.g_i * step_i + derivatives.g_p * step_p > tolerance:
                break
            trial = _ln_profile(workspace, iota + step_i, phase + step_p, with_prior)
            if trial > value:
                rise = trial - value
                value, workspace.time_b[0] = trial, workspace.time_b[1]
                iota, phase = iota + step_i, phase + step_p
                break
            step_i, step_p = 0.35 * step_i, 0.35 * step_p
        if rise < tolerance:
            break
    return value, LocalGaussian(iota, phase, *shape)


@helper
def _differentiate(
    workspace: Workspace, iota: float, phase: float, value: float, d_iota: float, d_phase: float, with_prior: bool
) -> _Derivatives:
    """Take finite differences about a point at which the profile has this `value`."""
    value_n = np.empty(len(_STENCIL))
    for n, (i, p) in enumerate(_STENCIL):
        value_n[n] = _ln_profile(workspace, iota + i * d_iota, phase + p * d_phase, with_prior)
    up, down, ahead, behind, corner = value_n
    h_ii = abs(2 * value - up - down) / d_iota**2 + _MAX_WIDTH**-2
    h_pp = abs(2 * value - ahead - behind) / d_phase**2 + _MAX_WIDTH**-2
    limit = 0.999 * math.sqrt(h_ii * h_pp)
    h_ip = min(max((up + ahead - value - corner) / (d_iota * d_phase), -limit), limit)
    return _Derivatives((up - down) / (2 * d_iota), (ahead - behind) / (2 * d_phase), h_ii, h_ip, h_pp)


@helper
def _bounded_step(derivatives: _Derivatives, cell: Cell, iota: float, phase: float) -> tuple[float, float]:
    """Return Newton's step. It slides along an edge of the cell, and goes at most 3/4 of the way to a pole."""
    g_i, g_p, h_ii, h_ip, h_pp = derivatives
    low, high = max(cell.iota_min - iota, -0.75 * iota), min(cell.iota_max - iota, 0.75 * (np.pi - iota))
    step_i = min(max((h_pp * g_i - h_ip * g_p) / (h_ii * h_pp - h_ip**2), low), high)
    step_p = min(max((g_p - h_ip * step_i) / h_pp, cell.phase_min - phase), cell.phase_max - phase)
    return min(max((g_i - h_ip * step_p) / h_ii, low), high), step_p


@helper
def _shape(derivatives: _Derivatives, step_i: float, step_p: float) -> tuple[float, float, float]:
    """Return the last three fields of the `LocalGaussian`.

    At an edge a gradient g remains after the step, and L falls off over 1 / g. So g^2 is added to the curvature.
    """
    g_i, g_p, h_ii, h_ip, h_pp = derivatives
    h_ii += (g_i - h_ii * step_i - h_ip * step_p) ** 2
    h_pp += (g_p - h_pp * step_p - h_ip * step_i) ** 2
    return min(1 / math.sqrt(h_ii - h_ip**2 / h_pp), _MAX_WIDTH), -h_ip / h_pp, 1 / math.sqrt(h_pp)


@helper
def split_polar_cap(workspace: Workspace, cell: Cell, peak: LocalGaussian) -> tuple[Cell, Cell, LocalGaussian, float]:
    """Cut a cell between its peak and the nearer pole.

    Near face-on the phase hardly matters, so a low plateau over all phases can hold as much as the peak does.
    Return the peak's part, the cap, the cap's Gaussian, and ln of the cap's rough integral: -inf if there is no cap.
    """
    north = peak.iota < np.pi / 2
    radius = min(peak.iota, np.pi - peak.iota) - 1.8 * peak.iota_width
    cut = radius if north else np.pi - radius
    plateau = LocalGaussian(0.7 * radius if north else np.pi - 0.7 * radius, peak.phase, 0.35 * radius, 0.0, 0.5)
    ln_mass = -np.inf
    if cell.iota_min < cut < cell.iota_max and 0.5 * peak.iota_width < radius < 25 * peak.iota_width:
        ln_likelihood = maximise_at_orientation(workspace, plateau.iota, plateau.phase).ln_likelihood
        ln_mass = ln_likelihood + math.log(math.sin(plateau.iota)) + ln_area(plateau)
    above = Cell(cut, cell.iota_max, cell.phase_min, cell.phase_max)
    below = Cell(cell.iota_min, cut, cell.phase_min, cell.phase_max)
    return (above, below, plateau, ln_mass) if north else (below, above, plateau, ln_mass)


@helper
def ln_area(gaussian: LocalGaussian) -> float:
    """Return what turns ln of a peak's value into ln of its integral in Laplace's approximation, up to a constant."""
    return math.log(gaussian.iota_width * gaussian.phase_width)
