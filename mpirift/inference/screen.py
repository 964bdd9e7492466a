"""The first stage of the global search: the peaks of the F-statistic, from quasi-random points all over the prior.

The range of chirp mass is cut into bands. Each has a filter of its own, which holds only the last cycles of a long
signal, where the peaks are broad. Bands are added until they reach a factor of three to either side of the best peak.
A light band needs thousands of points to find a faint signal. Away from a peak that has been found it gets only a few,
which is enough to show a louder one.
"""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mpirift.constants import DAY
from mpirift.errors import NoSignalError, WaveformError
from mpirift.inference.problem import Problem
from mpirift.inference.seed import Seed
from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.likelihood.f_statistic_filter import FStatisticFilter, MaskedFStatisticFilter
from mpirift.likelihood.matched_filter import MatchedFilter, short_spectrum
from mpirift.numerics.arrays import Range, Real, blocks
from mpirift.parameters.binary import frequency_of_cycles
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.parameters.prior import Prior
from mpirift.runtime.pool import Pool
from mpirift.sampling.multi_start import NEGLIGIBLE, Trial, explore
from mpirift.sampling.optimiser import Optimiser, Peak

#: The width of a band in ln(chirp mass), and how many are screened to either side of the start and of the best peak.
_BAND, _N_SIDE = 0.4, 3
#: A filter holds at least this many cycles before the merger, and this share of SNR^2.
_CYCLES, _LEAST_SHARE = 30, 0.5
#: But it lasts no longer than this (s), in which LISA turns by 20 degrees.
_LONGEST = 20 * DAY
#: It leaves out modes that have less than this share of SNR^2, and as much at the ends of the signal.
_LEFT_OUT = 0.01
#: A band's points: this many, and as many more for each radian that its width changes the phase by, up to a limit.
_POINTS, _POINTS_PER_RADIAN, _MAX_POINTS = 32, 10, 2000
#: The most points in a band that does not adjoin the best peak's.
_FEW_POINTS = 100
#: Above this SNR a peak of F is a signal, or a part of one.
_CLEAR_SNR = 10.0
#: A point is worth a climb if its F is this share of the best point's.
_WORTH_CLIMBING = 0.5
#: The filter's simple response and its band can misjudge a peak by 2% of F. So F is tempered to at most this height.
_HEIGHT = NEGLIGIBLE / 0.02
#: Noise reaches about 7 over a prior of the usual size. Below this SNR there is no signal to analyse.
MIN_SNR = 9.0


def first_frequency(cumulative: CumulativeSnr, chirp_mass: float) -> float:
    """Return the frequency at which a filter begins. If the data end first, a later merger reaches less high."""
    highest = min(cumulative.frequency(1 - _LEAST_SHARE), 0.6 * cumulative.quadrupole.frequency(1 - _LEFT_OUT))
    return max(min(highest, frequency_of_cycles(chirp_mass, _CYCLES)), cumulative.f[0])


class Screening(NamedTuple):
    """A filter, the `dephasing` of its signals, and the share of their SNR^2 that it holds."""

    filter: FStatisticFilter
    dephasing: float
    share: float


def filter_for(problem: Problem, intrinsic_d: Real, times: Range) -> Screening | None:
    """Return a filter for signals like the one at a point, or None if the data can hold none."""
    guide, binary = problem.aligned_guide, problem.prior.binary(intrinsic_d)
    merger = float(np.clip(problem.start.lisa_time, *times))
    last_seen = problem.observation.between(-np.inf, merger).end_time
    observation = problem.observation.between(min(last_seen, times[0]) - _LONGEST, np.inf)
    try:
        waveform = guide.waveform(intrinsic_d)
        whole, cumulative = (
            CumulativeSnr.of(waveform, guide.model.modes, data, merger) for data in (problem.observation, observation)
        )
    except NoSignalError, WaveformError:
        return None
    # Lighter binaries of the band reach higher, and so do earlier mergers if the data end first.
    f_high = 2 * cumulative.frequency(1 - _LEFT_OUT)
    f_low = first_frequency(cumulative, binary.chirp_mass)
    duration = -1.5 * cumulative.time(cumulative.share_below(f_low) + _LEFT_OUT) + 200 * binary.time_scale + 3 / f_low
    ringing = 100 * binary.time_scale + 3 / f_low
    span = times[0] - duration - ringing, times[1] + ringing
    spectrum = short_spectrum(observation, span, (f_low, f_high), times[0])
    if spectrum is None or not spectrum.weight_cf[:2].any():
        return None
    is_heard_m = cumulative.share_mf[:, cumulative.f >= f_low].sum(axis=1) > _LEFT_OUT
    templates = replace(guide, model=guide.model.with_modes(itertools.compress(guide.model.modes, is_heard_m)))
    matched_filter = MatchedFilter.of(spectrum, observation.instrument)
    made = FStatisticFilter(templates, matched_filter, times, 2 * np.pi * f_low * duration)
    edge_ib = spectrum.observation.series.edge_ib
    if len(edge_ib) > 1 or edge_ib[0, 0] > times[0] - duration / 2 or edge_ib[0, 1] < times[1] + ringing / 2:
        made = MaskedFStatisticFilter.of(made, edge_ib)
    return Screening(
        made, cumulative.dephasing(f_low), (1 - cumulative.share_below(f_low)) * cumulative.total / whole.total
    )


@dataclass(frozen=True, eq=False)
class _Bands:
    """A landscape that climbs each trial with the filter of its own band."""

    prior: Prior
    filters: dict[int, FStatisticFilter]
    #: By band.
    temperatures: dict[int, float] = field(default_factory=dict)

    @property
    def space(self) -> ParameterSpace:
        return self.prior.space

    def images(self, point_d: Real) -> Real:
        return np.zeros((0, point_d.size))

    def _nearest(self, point_d: Real) -> int:
        return min(self.filters, key=lambda band: abs(band - _band_of(self.prior, point_d)))

    def climb(self, trial: Trial, floor: float) -> tuple[Peak | None, int]:
        point_d, peak, used = trial.point_sd[0], None, list[int]()
        while (band := self._nearest(point_d)) not in used:
            used.append(band)
            objective = self.filters[band]
            peak = Optimiser(objective, objective.templates.modelled_d, self.temperatures[band]).climb(
                point_d, 0.5, 20, floor
            )
            point_d = point_d if peak is None else peak.point_d
        return peak, sum(self.filters[band].take_count() for band in used)

    def values(self, task: tuple[int, Real]) -> list[np.void | None]:
        objective = self.filters[task[0]]
        values = [objective.value(point_d) for point_d in task[1]]
        objective.take_count()
        return values


def _band_of(prior: Prior, intrinsic_d: Real) -> int:
    return math.floor(math.log(prior.binary(intrinsic_d).chirp_mass) / _BAND)


def _band_bounds(problem: Problem, band: int, guess_d: Real) -> Real | None:
    """Return the bounds of a band's points, or None if the prior has none. What a guide lacks keeps its guess."""
    prior, (low, high) = problem.prior, np.exp(_BAND * np.array([band, band + 1]))
    if not (prior.bounds["chirp_mass"][0] < high and low <= prior.bounds["chirp_mass"][1]):
        return None
    bounds_bd = np.where(prior.space.mask("ln_chirp_mass"), np.log([[low], [high]]), prior.space.bounds_bd)
    return np.where(problem.aligned_guide.modelled_d, np.clip(bounds_bd, *prior.space.bounds_bd), guess_d)


def _quasi_random(n_points: int, n_dimensions: int, rng: np.random.Generator) -> Real:
    """Return points spread evenly over the unit cube: a randomly shifted additive recurrence."""
    root = 2.0
    for _ in range(30):  # x^(d + 1) = x + 1, whose root is the golden ratio in one dimension
        root = (1 + root) ** (1 / (n_dimensions + 1))
    return (rng.random(n_dimensions) + np.outer(np.arange(n_points), root ** -np.arange(1.0, n_dimensions + 1))) % 1


def screen(
    problem: Problem, pool: Pool, times: Range, by_promise: bool, insists: bool, rng: np.random.Generator
) -> tuple[list[Seed], int]:
    """Return the peaks of F for mergers within `times`, best first, and the number of waveforms that they took.

    A light band's filter holds only a share of its signals. `by_promise` ranks peaks by F over that share, which is the
    ln L that they would reach if they were true. If it `insists`, and finds no clear signal near the start, it screens
    all the bands in full.
    """
    prior, best = problem.prior, Seed.of(problem.prior, problem.start)
    seeds, highest, n_waveforms = [best], 0.0, 0
    screenings, n_done = dict[int, Screening | None](), Counter[int]()
    n_side = _N_SIDE if problem.start.times is None else 1  # An earlier run has screened the others.
    centre, n_full = _band_of(prior, best.intrinsic_d), 1
    while True:
        tasks = []
        for band in range(centre - n_side, centre + n_side + 1):
            if (bounds_bd := _band_bounds(problem, band, best.intrinsic_d)) is None:
                continue
            if band not in screenings:
                screenings[band] = filter_for(problem, bounds_bd.mean(axis=0), times)
            if made := screenings[band]:
                most = _MAX_POINTS if abs(band - centre) <= n_full else _FEW_POINTS
                wanted = min(int(_POINTS + _POINTS_PER_RADIAN * _BAND * made.dephasing), most)
                n_new = max((wanted if len(prior.space) else 1) - n_done[band], 0)
                point_nd = bounds_bd[0] + np.ptp(bounds_bd, axis=0) * _quasi_random(n_new, len(prior.space), rng)
                tasks += [(band, point_nd[part]) for part in blocks(n_new, size=16)]
                n_done[band] += n_new
        if not tasks:
            return seeds if n_waveforms else [], n_waveforms
        shares = {band: made.share if by_promise else 1.0 for band, made in screenings.items() if made}
        landscape = _Bands(prior, {band: made.filter for band, made in screenings.items() if made})
        least = MIN_SNR**2 / 2 / min(shares.values())
        scored = [
            (value["log_likelihood"] / shares[band], Trial(point_d[None], value))
            for (band, point_nd), values in zip(tasks, pool.gather(_Bands.values, landscape, tasks), strict=True)
            for point_d, value in zip(point_nd, values, strict=True)
            if value is not None
        ]
        scored.sort(key=lambda pair: -pair[0])
        highest = max([highest, *(score for score, _ in scored[:1])])
        worthy = [trial for score, trial in scored if score > _WORTH_CLIMBING * max(highest, least)]
        n_waveforms += sum(len(point_nd) for _, point_nd in tasks)
        if worthy or not best.ln_likelihood:
            known, temperature = (
                [Trial(seed.intrinsic_d[None], seed.nearby) for seed in seeds],
                max(highest / _HEIGHT, 1),
            )
            landscape = replace(landscape, temperatures={band: temperature * share for band, share in shares.items()})
            peaks, cost = explore(landscape, pool, known, iter(worthy), rng, least)
            seeds, n_waveforms = [Seed.at(prior.space, peak) for peak in peaks], n_waveforms + cost
            if seeds:
                best, highest = seeds[0], peaks[0].ln_likelihood * temperature
        if best.snr > MIN_SNR:
            centre = _band_of(prior, best.intrinsic_d)
        n_full = n_side if insists and not best.snr > _CLEAR_SNR else 1
