"""The likelihood at one orientation (iota, phase), as a function of time, distance and polarisation.

With xi = exp(2 i psi) / D it is Gaussian in xi:

    ln L = Re(conj(xi) V(t)) - (N |xi|^2 + Re(K conj(xi)^2)) / 2.

V, N and K are the overlaps Q and U projected on the orientation's harmonics. K is zero if LISA is equally sensitive
to both polarisations, and |K| = N if it sees only one. N and K depend on the time too if the data have a hole near the
signal, or if there is a carrier.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mpirift.likelihood.marginalisation.f_statistic import TimedOverlaps, varies_in_time
from mpirift.numerics.arrays import Complex, Integer, Real
from mpirift.numerics.fastmath import angle_of, dot, phasor, scaled
from mpirift.numerics.jit import helper, kernel

_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((i + 0.5) / 2048) for i in range(2048)])
_ROOT_TWO, _ROOT_TWO_PI = math.sqrt(2), math.sqrt(2 * math.pi)


class Workspace(NamedTuple):
    """What all orientations share at one grid point."""

    #: The Taylor series of Q_k about the time `centre`, which holds within `radius` of it. Other times count from it.
    series_kj: Complex
    centre: float
    radius: float
    overlaps: TimedOverlaps
    #: Each mode and helicity's polynomial in cos(iota).
    pattern_kj: Real
    #: The times that are within both the prior and the radius.
    earliest: float
    latest: float
    #: The F-statistic's width in time. At a fixed orientation the peak is narrower.
    time_width: float
    #: The bounds on 1 / D, and ln(p(D) D^2) at points evenly spaced in ln(1 / D) between them.
    min_inverse_distance: float
    max_inverse_distance: float
    ln_prior: Real
    #: The argument of xi keeps within this reach of a direction's. A reach of pi leaves it free.
    xi_direction: complex
    xi_reach: float
    #: Scratch space, which `project_modes` fills with the harmonics and with the Taylor series of V.
    #: The second has as many terms as are used of `series_kj`.
    coefficient_k: Complex
    overlap_j: Complex
    #: The same for the harmonics at another time, and for the Taylor series of the edges' part of N and K.
    turned_k: Complex
    edge_norm_j: Real
    edge_asymmetry_j: Complex
    product_pa: Real
    #: The time from which `project_modes` seeks an orientation's best, and the last one that it found.
    time_b: Real


class Projection(NamedTuple):
    """N and K at one orientation and time zero, and the position and width of the peak in time."""

    norm: float
    asymmetry: complex
    time: float
    time_width: float


class _Drift(NamedTuple):
    """The linear and the quadratic terms of N and K in time."""

    norm_rate: float
    asymmetry_rate: complex
    norm_bend: float
    asymmetry_bend: complex


class ExtrinsicPoint(NamedTuple):
    """Values of the five parameters, and ln L there."""

    iota: float
    phase: float
    time: float
    xi: complex
    ln_likelihood: float


@helper
def project_modes(workspace: Workspace, iota: float, phase: float) -> Projection:
    """Combine the modes for one orientation, and find its best time. The series of V is left in the workspace."""
    c, series_kj, azimuthal_m = workspace.coefficient_k, workspace.series_kj, workspace.overlaps.azimuthal_m
    fill_harmonics(azimuthal_m, workspace.pattern_kj, iota, phase, c)
    for j in range(workspace.overlap_j.size):
        total = 0j
        for m in range(azimuthal_m.size):
            total += c[2 * m].conjugate() * series_kj[2 * m, j] + c[2 * m + 1] * series_kj[2 * m + 1, j].conjugate()
        workspace.overlap_j[j] = total
    if varies_in_time(workspace.overlaps):
        norm, asymmetry, drift = _drifting_terms(
            workspace.overlaps,
            c,
            workspace.turned_k,
            workspace.edge_norm_j,
            workspace.edge_asymmetry_j,
            workspace.product_pa,
            workspace.centre,
            workspace.time_width,
        )
    else:
        norm, asymmetry = _template_terms(workspace.overlaps.template_kk, c)
        drift = _Drift(0.0, 0j, 0.0, 0j)
    guess, earliest, latest = workspace.time_b[0], workspace.earliest, workspace.latest
    time, time_width = _best_time(
        workspace.overlap_j, norm, asymmetry, drift, guess, earliest, latest, workspace.time_width
    )
    workspace.time_b[1] = time
    return Projection(norm, asymmetry, time, time_width)


@helper
def _drifting_terms(
    overlaps: TimedOverlaps,
    c: Complex,
    turned_k: Complex,
    norm_j: Real,
    asymmetry_j: Complex,
    product_pa: Real,
    centre: float,
    step: float,
) -> tuple[float, complex, _Drift]:
    """Fill the series of the edges' N and K, and return the parabolas through N and K at three times."""
    # The amplitudes are c for xi = 1, and i c or -i c by helicity for xi = i. M multiplies each of the two.
    edge_aja, n_a = overlaps.edge_aja, 2 * c.size
    for j in range(norm_j.size):
        for b in range(n_a):
            product_pa[0, b] = product_pa[1, b] = 0.0
        for k in range(c.size):
            turned = c[k] * (-1j if k % 2 else 1j)
            for b in range(n_a):
                real, imag = edge_aja[2 * k, j, b], edge_aja[2 * k + 1, j, b]
                product_pa[0, b] += c[k].real * real + c[k].imag * imag
                product_pa[1, b] += turned.real * real + turned.imag * imag
        first = second = mixed = 0.0
        for k in range(c.size):
            other = complex(product_pa[1, 2 * k], product_pa[1, 2 * k + 1])
            first += dot(c[k], complex(product_pa[0, 2 * k], product_pa[0, 2 * k + 1]))
            second += dot(c[k] * (-1j if k % 2 else 1j), other)
            mixed += dot(c[k], other)
        norm_j[j], asymmetry_j[j] = (first + second) / 2, complex((first - second) / 2, mixed)
    norm, asymmetry = _terms_at(overlaps, c, turned_k, norm_j, asymmetry_j, centre)
    before = _terms_at(overlaps, c, turned_k, norm_j, asymmetry_j, centre - step)
    after = _terms_at(overlaps, c, turned_k, norm_j, asymmetry_j, centre + step)
    drift = _Drift(
        (after[0] - before[0]) * 0.5 / step,
        scaled(after[1] - before[1], 0.5 / step),
        (after[0] + before[0] - 2 * norm) * 0.5 / step**2,
        scaled(after[1] + before[1] - 2 * asymmetry, 0.5 / step**2),
    )
    return norm, asymmetry, drift


@helper
def _terms_at(
    overlaps: TimedOverlaps, c: Complex, turned_k: Complex, norm_j: Real, asymmetry_j: Complex, time: float
) -> tuple[float, complex]:
    """Return N and K for an arrival `time` after the epoch."""
    turn = phasor(overlaps.carrier * time)
    for m in range(overlaps.azimuthal_m.size):
        factor = turn
        for _ in range(overlaps.azimuthal_m[m] - 1):
            factor *= turn
        turned_k[2 * m], turned_k[2 * m + 1] = c[2 * m] * factor, c[2 * m + 1] * factor
    norm, asymmetry = _template_terms(overlaps.template_kk, turned_k)
    power = 1.0
    for j in range(norm_j.size):
        norm, asymmetry = norm + power * norm_j[j], asymmetry + scaled(asymmetry_j[j], power)
        power *= time - overlaps.edge_centre
    return norm, asymmetry


@helper
def _template_at(workspace: Workspace, projection: Projection, time: float) -> tuple[float, complex]:
    """Return N and K at a time, for the orientation that was projected last."""
    if not varies_in_time(workspace.overlaps):
        return projection.norm, projection.asymmetry
    norm, asymmetry = _terms_at(
        workspace.overlaps,
        workspace.coefficient_k,
        workspace.turned_k,
        workspace.edge_norm_j,
        workspace.edge_asymmetry_j,
        workspace.centre + time,
    )
    # The edges' part is a little in error, which must not make a polarisation that LISA barely sees come free.
    return max(norm, math.sqrt(dot(asymmetry, asymmetry)) * (1 + 1e-9)), asymmetry


@helper
def fill_harmonics(azimuthal_m: Integer, pattern_kj: Real, iota: float, phase: float, coefficient_k: Complex) -> None:
    """Write c_k = sin(iota)^(m mod 2) exp(-i m phase) times the pattern's polynomial in cos(iota)."""
    exp_iota, exp_phase = phasor(iota / (2 * np.pi)), phasor(-phase / (2 * np.pi))
    for m in range(azimuthal_m.size):
        common = complex(exp_iota.imag if azimuthal_m[m] % 2 else 1.0, 0.0)
        for _ in range(azimuthal_m[m]):
            common *= exp_phase
        right = left = 0.0
        for j in range(pattern_kj.shape[1] - 1, -1, -1):
            right = right * exp_iota.real + pattern_kj[2 * m, j]
            left = left * exp_iota.real + pattern_kj[2 * m + 1, j]
        coefficient_k[2 * m], coefficient_k[2 * m + 1] = scaled(common, right), scaled(common, left)


@helper
def _template_terms(u: Complex, c: Complex) -> tuple[float, complex]:
    """Return N, the sum of conj(c_k) U_kl c_l over equal helicities, and K, that over opposite ones."""
    n_modes = c.size // 2
    norm, asymmetry = 0.0, 0j
    for m in range(n_modes):
        right = scaled(c[2 * m], 0.5 * u[2 * m, 2 * m].real)
        left = scaled(c[2 * m + 1], 0.5 * u[2 * m + 1, 2 * m + 1].real)
        for n in range(m):
            right += u[2 * m, 2 * n] * c[2 * n]
            left += u[2 * m + 1, 2 * n + 1] * c[2 * n + 1]
        mixed = 0j
        for n in range(n_modes):
            mixed += u[2 * m, 2 * n + 1] * c[2 * n + 1]
        norm += 2 * (dot(c[2 * m], right) + dot(c[2 * m + 1], left))
        asymmetry += scaled(c[2 * m].conjugate() * mixed, 2.0)
    return norm * (1 + 1e-12), asymmetry  # keeps N above |K| where LISA sees one polarisation only


@helper
def _best_time(
    overlap_j: Complex,
    norm: float,
    asymmetry: complex,
    drift: _Drift,
    time: float,
    earliest: float,
    latest: float,
    time_width: float,
) -> tuple[float, float]:
    """Return the position and width of the peak of ln L, maximised over xi, near a time. It may lie out of bounds."""
    step = precision = 0.0
    n_steps = 0
    done = False
    while not done:  # A `break` here keeps numba from removing the callers' reference counting, which costs 10%.
        time = min(max(time + step, earliest), latest)
        overlap, linear, quadratic = _overlap_at(overlap_j, time)
        norm_now = norm + time * (drift.norm_rate + time * drift.norm_bend)
        asymmetry_now = asymmetry + scaled(drift.asymmetry_rate + scaled(drift.asymmetry_bend, time), time)
        xi = _best_xi(norm_now, asymmetry_now, overlap)
        growth = scaled(xi, drift.norm_rate + 2 * time * drift.norm_bend)
        growth += (drift.asymmetry_rate + scaled(drift.asymmetry_bend, 2 * time)) * xi.conjugate()
        slope = dot(xi, linear) - 0.5 * dot(xi, growth)
        curvature = dot(_best_xi(norm_now, asymmetry_now, linear - growth), linear - growth)
        curvature += 2 * _ln_likelihood(drift.norm_bend, drift.asymmetry_bend, quadratic, xi)
        precision = max(-curvature, 0.5 / time_width**2)
        # Newton's step for ln ln L is short far from the peak, so it cannot jump to the next cycle of V(t).
        step = slope / (precision + 2 * slope * slope / dot(xi, overlap))
        n_steps += 1
        at_bound = time == (latest if step > 0 else earliest)
        done = n_steps == 10 or at_bound or not step * slope > 0.01
    return time + step, 1 / math.sqrt(precision)


@helper
def _overlap_at(overlap_j: Complex, time: float) -> tuple[complex, complex, complex]:
    """Return V, its derivative, and half its second derivative."""
    value = linear = quadratic = 0j
    for j in range(overlap_j.size - 1, -1, -1):
        quadratic = scaled(quadratic, time) + linear
        linear = scaled(linear, time) + value
        value = scaled(value, time) + overlap_j[j]
    return value, linear, quadratic


@helper
def _best_xi(norm: float, asymmetry: complex, overlap: complex) -> complex:
    """Return the xi that maximises ln L, which solves N xi + K conj(xi) = V."""
    determinant = norm**2 - asymmetry.real**2 - asymmetry.imag**2
    return scaled(scaled(overlap, norm) - asymmetry * overlap.conjugate(), 1 / determinant)


@helper
def _bounded_xi(workspace: Workspace, norm: float, asymmetry: complex, overlap: complex) -> tuple[complex, float]:
    """Return about the best xi within its bounds, and the standard deviation of its argument."""
    xi = _best_xi(norm, asymmetry, overlap)
    modulus = math.sqrt(dot(xi, xi))
    bounded = min(max(modulus, workspace.min_inverse_distance), workspace.max_inverse_distance)
    direction = scaled(xi, 1 / modulus)
    rotated = asymmetry * (direction * direction).conjugate()
    if bounded != modulus:  # K couples the modulus to the argument.
        angle = -rotated.imag * (bounded - modulus) / ((norm - rotated.real) * bounded)
        direction *= phasor(min(max(angle, -0.7), 0.7) / (2 * np.pi))
    variance = (norm + rotated.real) / ((norm**2 - dot(asymmetry, asymmetry)) * modulus * bounded)
    offset = _xi_offset(workspace, direction)
    if abs(offset) > workspace.xi_reach:
        edge = workspace.xi_direction * phasor(math.copysign(workspace.xi_reach, offset) / (2 * np.pi))
        along = dot(edge, overlap) / (norm + dot(edge * edge, asymmetry))
        nearest = min(max(along, workspace.min_inverse_distance), workspace.max_inverse_distance)
        return scaled(edge, nearest), math.sqrt(variance)
    return scaled(direction, bounded), math.sqrt(variance)


@helper
def _xi_offset(workspace: Workspace, xi: complex) -> float:
    """Return the argument of xi from the middle of its range, or zero if it is free."""
    return angle_of(xi * workspace.xi_direction.conjugate()) if workspace.xi_reach < np.pi else 0.0


@helper
def _ln_likelihood(norm: float, asymmetry: complex, overlap: complex, xi: complex) -> float:
    return dot(xi, overlap) - 0.5 * (norm * dot(xi, xi) + dot(xi * xi, asymmetry))


@kernel
def maximise_at_orientation(workspace: Workspace, iota: float, phase: float) -> ExtrinsicPoint:
    """Return the best time and xi within the priors' bounds."""
    projection = project_modes(workspace, iota, phase)
    time = min(max(projection.time, workspace.earliest), workspace.latest)
    overlap = _overlap_at(workspace.overlap_j, time)[0]
    norm, asymmetry = _template_at(workspace, projection, time)
    xi = _bounded_xi(workspace, norm, asymmetry, overlap)[0]
    return ExtrinsicPoint(iota, phase, time, xi, _ln_likelihood(norm, asymmetry, overlap, xi))


@helper
def draw_at_orientation(
    workspace: Workspace, iota: float, phase: float, u_time: float, u_angle: float, u_modulus: float
) -> tuple[ExtrinsicPoint, float, float]:
    """Turn three uniform numbers into the time, then the argument of xi, then its modulus.

    Return the point, and s and e of its importance weight s exp(e) = L p(D) p(psi) / density.
    """
    projection = project_modes(workspace, iota, phase)
    time, time_scale, time_exponent = _draw_normal(
        u_time, projection.time, projection.time_width, workspace.earliest, workspace.latest
    )
    overlap = _overlap_at(workspace.overlap_j, time)[0]
    norm, asymmetry = _template_at(workspace, projection, time)

    # Where LISA barely sees one polarisation, only the distance prior limits xi. A Gaussian stands in for it here.
    prior_precision = 2 * (norm + math.sqrt(dot(asymmetry, asymmetry))) ** 2 / dot(overlap, overlap)
    centre, angle_width = _bounded_xi(workspace, norm + prior_precision, asymmetry, overlap)
    offset, reach = _xi_offset(workspace, centre), workspace.xi_reach
    angle, angle_scale, angle_exponent = _draw_normal(u_angle, 0.0, angle_width, -reach - offset, reach - offset)
    direction = scaled(centre, 1 / math.sqrt(dot(centre, centre))) * phasor(angle / (2 * np.pi))

    precision = norm + dot(direction * direction, asymmetry)
    mean = dot(direction, overlap) / precision
    modulus, modulus_scale, modulus_exponent = _draw_normal(
        u_modulus, mean, 1 / math.sqrt(precision), workspace.min_inverse_distance, workspace.max_inverse_distance
    )
    xi = scaled(direction, modulus)
    ln_likelihood = _ln_likelihood(norm, asymmetry, overlap, xi)
    return (
        ExtrinsicPoint(iota, phase, time, xi, ln_likelihood),
        time_scale * angle_scale * modulus_scale / (2 * np.pi),
        ln_likelihood + _ln_prior(workspace, modulus) + time_exponent + angle_exponent + modulus_exponent,
    )


@helper
def _ln_prior(workspace: Workspace, inverse_distance: float) -> float:
    """Interpolate the prior's density in 1 / D."""
    table, low, high = workspace.ln_prior, workspace.min_inverse_distance, workspace.max_inverse_distance
    position = (table.size - 1) * math.log(inverse_distance / low) / math.log(high / low)
    i = min(int(position), table.size - 2) if position > 0 else 0
    return table[i] + (position - i) * (table[i + 1] - table[i])


@helper
def _draw_normal(u: float, mean: float, sigma: float, low: float, high: float) -> tuple[float, float, float]:
    """Return a draw from about a normal truncated to [low, high], and s and e of its 1 / density = s exp(e)."""
    a, b = (low - mean) / sigma, (high - mean) / sigma
    if a < -4 and b > 4:
        x = _NORMAL_QUANTILES[int(u * _NORMAL_QUANTILES.size)]
        return mean + sigma * x, sigma * _ROOT_TWO_PI, 0.5 * x * x
    x, scale, exponent = _draw_truncated(u, max(a, -b), max(b, -a))
    return mean + sigma * (x if a > -b else -x), sigma * scale, exponent


@kernel
def _draw_truncated(u: float, a: float, b: float) -> tuple[float, float, float]:
    """Do the same for a unit normal in [a, b], where a > -b. Far in the tail an exponential stands in for it."""
    if a > 1:
        rate = 0.5 * (a + math.sqrt(a * a + 4))
        mass = -math.expm1(-rate * (b - a))
        excess = -math.log1p(-u * mass) / rate
        return a + excess, mass / rate, rate * excess
    above = 0.5 * math.erfc(a / _ROOT_TWO)
    mass = above - 0.5 * math.erfc(b / _ROOT_TWO)
    target = above - u * mass
    x = -_NORMAL_QUANTILES[min(int(target * _NORMAL_QUANTILES.size), _NORMAL_QUANTILES.size - 1)]
    for _ in range(2):  # Newton's method on the logarithm of the tail's mass
        tail = 0.5 * math.erfc(x / _ROOT_TWO)
        x = min(max(x + math.log(tail / target) * tail * _ROOT_TWO_PI * math.exp(0.5 * x * x), a), b)
    return x, mass * _ROOT_TWO_PI, 0.5 * x * x
