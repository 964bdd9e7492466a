"""Get from the start, which may be many radians of phase away, on to the likelihood's main ridge.

The merger alone has a broad peak. So the climb begins on the last half of the signal's SNR^2 and lowers its
starting frequency rung by rung, with the (2,2) mode of a cheap model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.errors import NoSignalError
from mpirift.inference.problem import Problem
from mpirift.likelihood.cached_profile import CachedProfile
from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.likelihood.matched_filter import MatchedFilter
from mpirift.likelihood.profile_likelihood import ProfileLikelihood
from mpirift.likelihood.segment import Segment
from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.likelihood.templates import Templates
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import GROUPS
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.sampling.optimiser import Optimiser, Peak
from mpirift.waveforms.interface import Waveform

#: For each rung: the share of SNR^2 that it leaves out, the least gain in ln L that is worth a step, and the templates
#: that it scans to each side of the start.
_RUNGS = ((0.5, 4.0, 20), (0.1, 2.0, 8), (0.01, 0.5, 0))
#: Noise reaches about 7 over a prior of this size. Below this SNR there is no signal to analyse.
MIN_SNR = 9.0


@dataclass(frozen=True, eq=False)
class Seed:
    """Intrinsic coordinates, an ecliptic position if one is known, the arrival time, and ln L there."""

    intrinsic_d: Real
    sky: tuple[float, ...] | None
    lisa_time: float
    ln_likelihood: float
    n_waveforms: int = 0

    @classmethod
    def at(cls, profile: ProfileLikelihood, peak: Peak) -> "Seed":
        """Describe a peak."""
        intrinsic_d, sky_d = profile.split(peak.point_d)
        return cls(
            intrinsic_d, tuple(profile.sky.ecliptic(sky_d)), profile.epoch + peak.value["delay"], peak.ln_likelihood
        )


def sky_candidates(sky: SkyCoordinates, known: Sequence[float] | None, n_points: int) -> Real:
    """Return positions to try: `n_points` over the sky, and an ecliptic one if it is known."""
    return np.vstack([sky.spread(n_points), *([] if known is None else [sky.from_ecliptic(known)])])


def _bank(templates: Templates, centre_d: Real, cumulative: CumulativeSnr, f_min: float, n_side: int) -> Real:
    """Return templates about `centre_d`: a line in chirp mass, for its spins and for two other pairs."""
    weight_f = cumulative.share_mf[0] * (cumulative.f >= f_min)
    # Scaling the mass scales time, so the phase changes by 2 pi f t; time and phase absorb the linear part.
    phase_f = 2 * np.pi * cumulative.f * cumulative.time_mf[0]
    line = np.polynomial.Polynomial.fit(cumulative.f, phase_f, 1, w=np.sqrt(weight_f))
    spacing = min(0.5 / np.sqrt(np.average((phase_f - line(cumulative.f)) ** 2, weights=weight_f)), 0.04)
    n_side = min(int(0.4 / spacing), n_side)
    space = templates.prior.space
    along_nd = np.outer(spacing * np.arange(-n_side, n_side + 1), space.mask("ln_chirp_mass"))
    bank_nd = np.vstack([centre_d + along_nd + shift * space.mask(*GROUPS["spins"]) for shift in (0.0, -0.5, 0.5)])
    return np.unique(np.clip(bank_nd, *space.bounds_bd), axis=0)


def _scan(templates: Templates, problem: Problem, spectrum: Spectrum, bank_nd: Real, start: Seed) -> tuple[Seed, Seed]:
    """Return the best match within the window, or the start if none is clearly better; and the best at any time."""
    matched_filter, (earliest, latest) = (
        MatchedFilter.of(spectrum, problem.observation.instrument),
        problem.prior.bounds["lisa_time"],
    )
    best, loudest, best_score = start, start, -np.inf
    for intrinsic_d in bank_nd:
        waveform = templates.optional(intrinsic_d)
        if waveform is not None:
            delay_t, snr_squared_t = matched_filter(waveform.spectra(spectrum.f)[0])
            time_t, slack = spectrum.epoch + delay_t, abs(delay_t[1])
            t = np.argmax(snr_squared_t * ((earliest - slack <= time_t) & (time_t <= latest + slack)))
            if snr_squared_t.max() > 2 * loudest.ln_likelihood:
                # Delays repeat with the spectrum's length.
                period, first = abs(delay_t[1]) * delay_t.size, spectrum.window.start
                loudest = Seed(
                    intrinsic_d,
                    None,
                    first + (time_t[snr_squared_t.argmax()] - first) % period,
                    snr_squared_t.max() / 2,
                )
            score = snr_squared_t[t] + 6 * np.array_equal(intrinsic_d, start.intrinsic_d)
            if score > best_score:
                best_score = score
                best = Seed(intrinsic_d, start.sky, float(np.clip(time_t[t], earliest, latest)), snr_squared_t[t] / 2)
    return best, loudest


def _part(templates: Templates, problem: Problem, share: float, seed: Seed) -> tuple[Waveform, CumulativeSnr, Segment]:
    """Return a seed's waveform, and the segment that leaves out the first `share` of its SNR^2."""
    fiducial = templates.required(seed.intrinsic_d)
    cumulative = CumulativeSnr.of(fiducial, problem.windowing, seed.lisa_time)
    return (
        fiducial,
        cumulative,
        Segment.holding(
            cumulative,
            share / 2,
            problem.windowing,
            problem.prior.bounds["lisa_time"],
            seed.lisa_time,
            problem.prior.binary(seed.intrinsic_d).time_scale,
            cumulative.frequency(share),
        ),
    )


def _rung(templates: Templates, problem: Problem, share: float, seed: Seed, tolerance: float) -> Seed:
    fiducial, _, segment = _part(templates, problem, share, seed)
    spectrum = segment.spectrum(problem.windowing)
    profile = ProfileLikelihood.about(
        templates, problem.windowing, spectrum, seed.intrinsic_d, fiducial, seed.ln_likelihood
    )
    sky_nd, objective = sky_candidates(profile.sky, seed.sky, 96), CachedProfile(profile)
    sky_d = sky_nd[profile.over_sky(profile.sum.ratio(fiducial), sky_nd)["log_likelihood"].argmax()]
    peak = Optimiser(objective, profile.modelled_d).climb(profile.space.joined(seed.intrinsic_d, sky_d), tolerance)
    if peak is None:
        return replace(seed, ln_likelihood=0.0)
    return replace(Seed.at(profile, peak), n_waveforms=objective.n_waveforms + 1)


def _contenders(space: ParameterSpace, seeds: list[Seed]) -> list[Seed]:
    """Return the best seed, and the next if that has other masses."""
    best, *others = sorted(seeds, key=lambda seed: -seed.ln_likelihood)
    return [best, *[other for other in others if mass_distance(space, other.intrinsic_d, best.intrinsic_d) > 0.05][:1]]


def mass_distance(space: ParameterSpace, first_d: Real, second_d: Real) -> float:
    """Return the larger of two points' differences in the coordinates of the masses."""
    return abs(first_d - second_d)[space.mask("mass_difference", "ln_chirp_mass")].max(initial=0.0)


def approach(problem: Problem) -> Seed:
    """Return a point on the main ridge, or raise NoSignalError."""
    prior, templates = problem.prior, replace(problem.guide, model=problem.guide.model.dominant_mode)
    intrinsic_d, difference_d = prior.point(problem.start.binary), prior.space.mask("mass_difference")
    # At exactly equal masses the likelihood has no slope in their difference.
    intrinsic_d[difference_d] = np.maximum(intrinsic_d[difference_d], 0.02)
    start = Seed(prior.space.confined(intrinsic_d), problem.start.sky, problem.start.lisa_time, 0.0)
    seeds, n_waveforms = list[Seed](), 0
    for share, tolerance, n_side in _RUNGS:
        # A short rung can wander far along a direction that it hardly measures. So each rung tries the start again.
        _, cumulative, segment = _part(templates, problem, share, start)
        bank_nd = _bank(templates, start.intrinsic_d, cumulative, segment.f_min, n_side)
        fresh, loudest = _scan(templates, problem, segment.spectrum(problem.windowing), bank_nd, start)
        carried = [_rung(templates, problem, share, seed, tolerance) for seed in seeds]
        if fresh.ln_likelihood > 0.6 * max((seed.ln_likelihood for seed in carried), default=0.0):
            carried.append(_rung(templates, problem, share, fresh, tolerance))
        n_waveforms += len(bank_nd) + sum(seed.n_waveforms for seed in carried)
        seeds = _contenders(prior.space, carried or [fresh])
    seed = seeds[0]
    if not 2 * seed.ln_likelihood > MIN_SNR**2:
        raise NoSignalError(
            f"no signal found near the start: the best match within the time window has SNR "
            f"{np.sqrt(2 * max(seed.ln_likelihood, 0)):.1f}, and {MIN_SNR:.0f} is needed"
        )
    earliest, latest = prior.bounds["lisa_time"]
    if loudest.ln_likelihood > 1.3 * seed.ln_likelihood + 50 and not earliest <= loudest.lisa_time <= latest:
        raise NoSignalError(
            f"the signal lies outside the time window, {earliest:.0f} to {latest:.0f} s: it matches far "
            f"better near lisa_time = {loudest.lisa_time:.0f}"
        )
    return replace(seed, n_waveforms=n_waveforms)
