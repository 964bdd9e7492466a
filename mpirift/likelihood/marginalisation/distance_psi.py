"""The likelihood from one viewing direction (iota, phase), as a function of time, distance and polarisation.

With xi = exp(2 i psi) / D it is Gaussian in xi:

    ln L = Re(conj(xi) V(t)) - (N |xi|^2 + Re(K conj(xi)^2)) / 2.
"""

import math
from typing import NamedTuple

import numpy as np

from mpirift.likelihood.marginalisation.draws import near_normal
from mpirift.numerics.arrays import Complex, Integer, Real
from mpirift.numerics.fastmath import dot, phasor, scaled
from mpirift.numerics.jit import helper, kernel


class Scene(NamedTuple):
    """What all viewing directions share at one grid point. Times count from the centre of the series."""

    series_kj: Complex
    n_terms: int
    template_kk: Complex
    order_m: Integer
    #: Each mode and helicity's polynomial in cos(iota).
    pattern_kj: Real
    earliest: float
    latest: float
    #: The width in time when the viewing direction is free. From any one direction the peak is narrower.
    time_width: float
    #: The bounds of 1 / D, and ln(p(D) D^2) at points evenly spaced in ln(1 / D) between them.
    faintest: float
    brightest: float
    ln_prior: Real
    #: Room for each mode and helicity's coefficient, and for the series of V.
    coefficient_k: Complex
    signal_j: Complex


class View(NamedTuple):
    """N and K, with the best time and V there. V's series is left in the scene."""

    norm: float
    skew: complex
    time: float
    time_width: float
    overlap: complex


@helper
def _solve(norm: float, skew: complex, overlap: complex) -> complex:
    return scaled(scaled(overlap, norm) - skew * overlap.conjugate(), 1 / (norm**2 - skew.real**2 - skew.imag**2))


@helper
def _overlap_at(scene: Scene, time: float) -> tuple[complex, complex, complex]:
    """Return V, its derivative, and half its second derivative."""
    value = rate = bend = 0j
    for j in range(scene.n_terms - 1, -1, -1):
        bend, rate, value = (
            scaled(bend, time) + rate,
            scaled(rate, time) + value,
            scaled(value, time) + scene.signal_j[j],
        )
    return value, rate, bend


@helper
def look(scene: Scene, iota: float, phase: float) -> View:
    """Combine the modes for one viewing direction, and find its best time."""
    tilt, turn = phasor(iota / (2 * np.pi)), phasor(-phase / (2 * np.pi))
    c, u, n_modes = scene.coefficient_k, scene.template_kk, scene.order_m.size
    for m in range(n_modes):
        common = complex(tilt.imag if scene.order_m[m] % 2 else 1.0, 0.0)
        for _ in range(scene.order_m[m]):
            common *= turn
        first = second = 0.0
        for j in range(scene.pattern_kj.shape[1] - 1, -1, -1):
            first = first * tilt.real + scene.pattern_kj[2 * m, j]
            second = second * tilt.real + scene.pattern_kj[2 * m + 1, j]
        c[2 * m], c[2 * m + 1] = scaled(common, first), scaled(common, second)
    norm, skew = 0.0, 0j
    for m in range(n_modes):
        first_sum, second_sum = (
            scaled(c[2 * m], 0.5 * u[2 * m, 2 * m].real),
            scaled(c[2 * m + 1], 0.5 * u[2 * m + 1, 2 * m + 1].real),
        )
        mixed = 0j
        for n in range(m):
            first_sum += u[2 * m, 2 * n] * c[2 * n]
            second_sum += u[2 * m + 1, 2 * n + 1] * c[2 * n + 1]
        for n in range(n_modes):
            mixed += u[2 * m, 2 * n + 1] * c[2 * n + 1]
        norm += 2 * (dot(c[2 * m], first_sum) + dot(c[2 * m + 1], second_sum))
        skew += scaled(c[2 * m].conjugate() * mixed, 2.0)
    norm *= 1 + 1e-12  # keeps N above |K| where LISA sees one polarisation only
    for j in range(scene.n_terms):
        total = 0j
        for m in range(n_modes):
            total += (
                c[2 * m].conjugate() * scene.series_kj[2 * m, j]
                + c[2 * m + 1] * scene.series_kj[2 * m + 1, j].conjugate()
            )
        scene.signal_j[j] = total

    time, curvature, overlap = min(max(0.0, scene.earliest), scene.latest), 1.0, 0j
    step = 0.0
    for _ in range(10):
        time = min(max(time + step, scene.earliest), scene.latest)
        overlap, rate, bend = _overlap_at(scene, time)
        best = _solve(norm, skew, overlap)
        slope = dot(best, rate)
        curvature = max(-dot(_solve(norm, skew, rate), rate) - 2 * dot(best, bend), 0.5 / scene.time_width**2)
        # Newton's step on the logarithm cannot leap over a fringe.
        step = slope / (curvature + 2 * slope * slope / dot(best, overlap))
        if not step * slope > 0.01 or (time == scene.latest if step > 0 else time == scene.earliest):
            break
    return View(norm, skew, time + step, 1 / math.sqrt(curvature), overlap)


@helper
def _bounded_amplitude(scene: Scene, norm: float, skew: complex, overlap: complex) -> tuple[complex, float]:
    """Return about the best xi whose distance is in the prior, and the width of its argument."""
    best = _solve(norm, skew, overlap)
    size = math.sqrt(dot(best, best))
    bounded, heading = min(max(size, scene.faintest), scene.brightest), scaled(best, 1 / size)
    turned = skew * (heading * heading).conjugate()
    if bounded != size:
        angle = -turned.imag * (bounded - size) / ((norm - turned.real) * bounded)
        heading *= phasor(min(max(angle, -0.7), 0.7) / (2 * np.pi))
    variance = (norm + turned.real) / ((norm**2 - dot(skew, skew)) * size * bounded)
    return scaled(heading, bounded), math.sqrt(variance)


@helper
def _ln_likelihood(view: View, overlap: complex, xi: complex) -> float:
    return dot(xi, overlap) - 0.5 * (view.norm * dot(xi, xi) + dot(xi * xi, view.skew))


@kernel
def best_fit(scene: Scene, iota: float, phase: float) -> tuple[float, float, complex]:
    """Return the largest ln L from one viewing direction, with its time and xi."""
    view = look(scene, iota, phase)
    time = min(max(view.time, scene.earliest), scene.latest)
    overlap = _overlap_at(scene, time)[0]
    xi = _bounded_amplitude(scene, view.norm, view.skew, overlap)[0]
    return _ln_likelihood(view, overlap, xi), time, xi


@helper
def draw(
    scene: Scene, view: View, u_time: float, u_angle: float, u_size: float
) -> tuple[float, float, complex, float, float]:
    """Draw time and xi. Return ln L, the time, xi, and s and e of the weight s exp(e) = L p(D) p(psi) / density."""
    time, time_size, time_exponent = near_normal(u_time, view.time, view.time_width, scene.earliest, scene.latest)
    overlap = _overlap_at(scene, time)[0]
    # The distance prior holds xi back where LISA barely sees one polarisation.
    pull = 2 * (view.norm + math.sqrt(dot(view.skew, view.skew))) ** 2 / dot(overlap, overlap)
    centre, width = _bounded_amplitude(scene, view.norm + pull, view.skew, overlap)
    angle, angle_size, angle_exponent = near_normal(u_angle, 0.0, width, -np.pi, np.pi)
    heading = scaled(centre, 1 / math.sqrt(dot(centre, centre))) * phasor(angle / (2 * np.pi))
    precision = view.norm + dot(heading * heading, view.skew)
    size, size_size, size_exponent = near_normal(
        u_size, dot(heading, overlap) / precision, 1 / math.sqrt(precision), scene.faintest, scene.brightest
    )
    xi = scaled(heading, size)
    ln_l = _ln_likelihood(view, overlap, xi)
    last = scene.ln_prior.size - 1
    place = last * math.log(size / scene.faintest) / math.log(scene.brightest / scene.faintest)
    i = min(int(place), last - 1) if place > 0 else 0
    ln_prior = scene.ln_prior[i] + (place - i) * (scene.ln_prior[i + 1] - scene.ln_prior[i])
    return (
        ln_l,
        time,
        xi,
        time_size * angle_size * size_size / (2 * np.pi),
        ln_l + ln_prior + time_exponent + angle_exponent + size_exponent,
    )
