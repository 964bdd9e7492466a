"""Get from the start, which may be many radians of phase away, on to the likelihood's main ridge.

The merger alone has a broad peak. So the climb begins on the last half of the signal's SNR^2 and lowers its
starting frequency rung by rung, with the (2,2) mode of a cheap model.
"""

from dataclasses import dataclass, replace

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.errors import InputError, NoSignalError, WaveformError
from mpirift.inference.problem import Problem
from mpirift.inference.sky import even_sky
from mpirift.likelihood.cumulative_snr import Buildup
from mpirift.likelihood.marginal_likelihood import Templates, try_waveform
from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.likelihood.matched_filter import MatchedFilter
from mpirift.likelihood.profile_likelihood import INTRINSIC, SKY, Surface
from mpirift.likelihood.segment import Stretch, compress
from mpirift.numerics.arrays import Real
from mpirift.parameters.prior import DIFFERENCE, LN_CHIRP_MASS, SPIN_1, SPIN_2
from mpirift.sampling.optimiser import Climber, free_coordinates
from mpirift.waveforms.interface import Reach, Waveform
from mpirift.waveforms.registry import guide_model

#: For each rung: the share of SNR^2 that it leaves out, the least gain in ln L that is worth a step, and the templates
#: that it scans to each side of the start.
_RUNGS = ((0.5, 4.0, 20), (0.1, 2.0, 8), (0.01, 0.5, 0))
#: Noise reaches about 7 over a prior of this size. Below this SNR there is no signal to analyse.
MIN_SNR = 9.0


@dataclass(frozen=True, eq=False)
class Foothold:
    """Intrinsic coordinates, an ecliptic position if one is known, the arrival time, and ln L there."""

    intrinsic_d: Real
    sky: tuple[float, float] | None
    lisa_time: float
    ln_likelihood: float
    n_waveforms: int = 0


def sky_candidates(surface: Surface, known: tuple[float, float] | None, n_points: int) -> Real:
    """Return LISA-frame positions to try: the fixed one, or the known one and `n_points` more."""
    fixed = surface.templates.prior.fixed_sky
    if fixed is not None:
        return surface.from_ecliptic(fixed)[None]
    return np.vstack([even_sky(n_points), *([] if known is None else [surface.from_ecliptic(known)])])


def guide_templates(problem: Problem) -> Templates:
    """Return the problem's model or, if that is costly, the cheap one nearest to it, over all of the data."""
    observation = problem.observation
    return Templates(
        guide_model(problem.model),
        problem.prior,
        Reach(observation.f_min, problem.prior.lisa_time[1] - observation.start_time),
    )


def carrier_at(templates: Templates, intrinsic_d: Real) -> Waveform:
    """Return a waveform that the analysis cannot do without."""
    try:
        waveform = templates.waveform(intrinsic_d)
        waveform.spectra(np.array([templates.reach.f_min]))
    except WaveformError as error:
        raise InputError(f"the waveform model fails where the signal is: {error}") from None
    return waveform


def _bank(templates: Templates, centre_d: Real, buildup: Buildup, f_min: float, n_side: int) -> Real:
    """Return templates about `centre_d`: a line in chirp mass, for its spins and for two other pairs."""
    weight_f = buildup.share_mf[0] * (buildup.f >= f_min)
    # Scaling the mass scales time, so the phase changes by 2 pi f t; time and phase absorb the linear part.
    phase_f = 2 * np.pi * buildup.f * buildup.time_mf[0]
    line = np.polynomial.Polynomial.fit(buildup.f, phase_f, 1, w=np.sqrt(weight_f))
    spacing = min(0.5 / np.sqrt(np.average((phase_f - line(buildup.f)) ** 2, weights=weight_f)), 0.04)
    n_side = min(int(0.4 / spacing), n_side)
    bank_nd = np.tile(centre_d, (3, 2 * n_side + 1, 1))
    bank_nd[..., LN_CHIRP_MASS] += spacing * np.arange(-n_side, n_side + 1)
    bank_nd[..., [SPIN_1, SPIN_2]] += np.array([0.0, -0.5, 0.5])[:, None, None]
    return np.unique(np.clip(bank_nd.reshape(-1, centre_d.size), *templates.prior.bounds_bd), axis=0)


def _scan(
    templates: Templates, problem: Problem, spectrum: Spectrum, bank_nd: Real, start: Foothold
) -> tuple[Foothold, Foothold]:
    """Return the best match within the window, or the start if none is clearly better; and the best at any time."""
    matched_filter, (earliest, latest) = (
        MatchedFilter.of(spectrum, problem.observation.instrument),
        problem.prior.lisa_time,
    )
    best, loudest, best_score = start, start, -np.inf
    for intrinsic_d in bank_nd:
        waveform = try_waveform(templates, intrinsic_d)
        if waveform is not None:
            delay_t, snr_squared_t = matched_filter(waveform.spectra(spectrum.f)[0])
            time_t, slack = spectrum.epoch + delay_t, abs(delay_t[1])
            t = np.argmax(snr_squared_t * ((earliest - slack <= time_t) & (time_t <= latest + slack)))
            if snr_squared_t.max() > 2 * loudest.ln_likelihood:
                # Delays repeat with the spectrum's length.
                period, first = abs(delay_t[1]) * delay_t.size, spectrum.gain.start
                loudest = Foothold(
                    intrinsic_d,
                    None,
                    first + (time_t[snr_squared_t.argmax()] - first) % period,
                    snr_squared_t.max() / 2,
                )
            score = snr_squared_t[t] + 6 * np.array_equal(intrinsic_d, start.intrinsic_d)
            if score > best_score:
                best_score = score
                best = Foothold(
                    intrinsic_d, start.sky, float(np.clip(time_t[t], earliest, latest)), snr_squared_t[t] / 2
                )
    return best, loudest


def _part(
    templates: Templates, problem: Problem, share: float, foothold: Foothold
) -> tuple[Waveform, Buildup, Stretch]:
    """Return a foothold's waveform, and the stretch that leaves out the first `share` of its SNR^2."""
    carrier = carrier_at(templates, foothold.intrinsic_d)
    buildup = Buildup.of(carrier, problem.observation, foothold.lisa_time)
    return (
        carrier,
        buildup,
        Stretch.holding(
            buildup,
            share / 2,
            problem.observation,
            problem.prior,
            foothold.lisa_time,
            problem.prior.binary(foothold.intrinsic_d).time_scale,
            buildup.frequency(share),
        ),
    )


def _rung(templates: Templates, problem: Problem, share: float, foothold: Foothold, tolerance: float) -> Foothold:
    observation, prior = problem.observation, problem.prior
    carrier, _, stretch = _part(templates, problem, share, foothold)
    surface = compress(
        templates, observation, stretch.spectrum(observation), foothold.intrinsic_d, carrier, foothold.ln_likelihood
    )
    sky_nd, climber = sky_candidates(surface, foothold.sky, 96), Climber(surface)
    height_n = surface.heights(surface.sum.remainder(carrier), sky_nd)[:, marginal.LN_LIKELIHOOD]
    peak = climber.climb(
        np.append(foothold.intrinsic_d, sky_nd[height_n.argmax()]),
        free_coordinates(prior, extra=bool(templates.model.validity.extra)),
        tolerance,
    )
    if peak is None:
        return replace(foothold, ln_likelihood=0.0)
    longitude, latitude = surface.ecliptic(peak.point_d[SKY])
    return Foothold(
        peak.point_d[INTRINSIC],
        (longitude, latitude),
        stretch.epoch + peak.fit_d[marginal.DELAY],
        peak.ln_likelihood,
        climber.n_waveforms + 1,
    )


def _contenders(footholds: list[Foothold]) -> list[Foothold]:
    """Return the best foothold, and the next if that is in another place."""
    best, *others = sorted(footholds, key=lambda foothold: -foothold.ln_likelihood)
    return [
        best,
        *[
            other
            for other in others
            if abs(other.intrinsic_d - best.intrinsic_d)[[DIFFERENCE, LN_CHIRP_MASS]].max() > 0.05
        ][:1],
    ]


def approach(problem: Problem) -> Foothold:
    """Return a point on the main ridge, or raise NoSignalError."""
    observation, prior, templates = problem.observation, problem.prior, guide_templates(problem)
    guide = templates.model
    templates = replace(
        templates, model=replace(guide, modes=guide.modes[:1], unused_modes=guide.modes[1:] + guide.unused_modes)
    )
    intrinsic_d = prior.coordinates(problem.start.binary)
    # At exactly equal masses the likelihood has no slope in their difference.
    intrinsic_d[DIFFERENCE] = max(intrinsic_d[DIFFERENCE], 0.02)
    start = Foothold(np.clip(intrinsic_d, *prior.bounds_bd), problem.start.sky, problem.start.lisa_time, 0.0)
    footholds, n_waveforms = list[Foothold](), 0
    for share, tolerance, n_side in _RUNGS:
        # A short rung can wander far along a direction that it hardly measures. So each rung tries the start again.
        _, buildup, stretch = _part(templates, problem, share, start)
        bank_nd = _bank(templates, start.intrinsic_d, buildup, stretch.f_min, n_side)
        fresh, loudest = _scan(templates, problem, stretch.spectrum(observation), bank_nd, start)
        carried = [_rung(templates, problem, share, foothold, tolerance) for foothold in footholds]
        if fresh.ln_likelihood > 0.6 * max((foothold.ln_likelihood for foothold in carried), default=0.0):
            carried.append(_rung(templates, problem, share, fresh, tolerance))
        n_waveforms += len(bank_nd) + sum(foothold.n_waveforms for foothold in carried)
        footholds = _contenders(carried or [fresh])
    foothold = footholds[0]
    if not 2 * foothold.ln_likelihood > MIN_SNR**2:
        raise NoSignalError(
            f"no signal found near the start: the best match within the time window has SNR "
            f"{np.sqrt(2 * max(foothold.ln_likelihood, 0)):.1f}, and {MIN_SNR:.0f} is needed"
        )
    earliest, latest = prior.lisa_time
    if loudest.ln_likelihood > 1.3 * foothold.ln_likelihood + 50 and not earliest <= loudest.lisa_time <= latest:
        raise NoSignalError(
            f"the signal lies outside the time window, {earliest:.0f} to {latest:.0f} s: it matches far "
            f"better near lisa_time = {loudest.lisa_time:.0f}"
        )
    return replace(foothold, n_waveforms=n_waveforms)
