"""Which times a drawn injection's data cover, and the window in which it merges.

All of this is drawn before the source, and the analysis is told of it. Data that were cut, or a gap that was placed,
at a given time from the true merger would betray that time, and the prior would no longer be what it is drawn from.
"""

import math
from dataclasses import replace

import numpy as np

from mpirift.config import Config
from mpirift.config.durations import Recurrence
from mpirift.config.sections.data import DataSection
from mpirift.constants import DAY
from mpirift.inputs.data import given_gaps
from mpirift.inputs.suited_band import suited_step
from mpirift.numerics.arrays import Range

#: By default the data last this long, or less if that would take more than this many samples.
_DURATION, _SAMPLES = 30 * DAY, 2**17
_TIME_WINDOW = 3600.0
#: A gap meets a merger if it hides a part of these many total masses before and after it.
_PLUNGE, _RINGDOWN = 30, 15
_MAX_GAPS = 100_000


def log_uniform(ends: Range, rng: np.random.Generator) -> float:
    """Draw a number whose logarithm is uniform."""
    return float(np.clip(np.exp(rng.uniform(*np.log(ends))), *ends))


def ringing_time(time_scale: float, f_min: float) -> float:
    """Return how long data should go on after the merger of a total mass (s), in a band that begins at `f_min`."""
    return 400 * time_scale + 4 / f_min


def draw_time_left(config: Config, rng: np.random.Generator) -> float | None:
    """Return how long before the merger, or the centre of its window, the data end. None stands for whole data."""
    assert config.campaign is not None
    return None if config.campaign.time_left is None else float(round(log_uniform(config.campaign.time_left, rng)))


def draw_coverage(
    config: Config, index: int, time_scales: Range, time_left: float | None, rng: np.random.Generator
) -> tuple[DataSection, Range]:
    """Return the data of an injection whose total mass (s) lies within `time_scales`, and its window of `lisa_time`."""
    assert config.campaign is not None
    campaign, data, (shortest, longest) = config.campaign, config.data, time_scales
    step = data.sample_interval or (0.5 / data.f_max if data.f_max else suited_step(shortest))
    window, over_merger = config.prior.time_window or time_left or _TIME_WINDOW, None
    if _is_among(index, campaign.merger_in_gap or 0.0):
        recurrence = campaign.random_gaps or campaign.scheduled_gaps
        assert recurrence is not None
        over_merger = _draw_length(recurrence, step, rng)
        window = math.floor(10 * (over_merger + (_PLUNGE + _RINGDOWN) * shortest)) / 10
    after = window + ringing_time(longest, data.f_min) if time_left is None else -time_left
    duration = data.duration or max(min(_DURATION, _SAMPLES * step), 3 * abs(after))
    if duration < 2 * after:
        raise config.error(
            "data", "duration", f"must be at least {2 * after:.0f} s, to hold the merger and its ringdown"
        )
    start = (data.start_time or 0.0) + float(round(rng.uniform(0, campaign.spread)))
    centre = float(round(start + duration - after))
    lisa_time, known = (centre - window / 2, centre + window / 2), None
    if over_merger is not None:
        known = (first := lisa_time[0] + _RINGDOWN * shortest, first + over_merger)
    gaps = draw_gaps(config, (start, start + duration), step, rng, known)
    return replace(data, start_time=start, duration=duration, sample_interval=step, gaps=gaps), lisa_time


def _is_among(index: int, share: float) -> bool:
    """Pick injections evenly, so that the first n hold the `share` as nearly as they can, for every n."""
    return math.floor((index + 1) * share + 0.5) > math.floor(index * share + 0.5)


def _draw_length(recurrence: Recurrence, step: float, rng: np.random.Generator) -> float:
    """Every gap hides at least one sample."""
    return max(log_uniform((recurrence.shortest, recurrence.longest), rng), step)


def draw_gaps(
    config: Config, span: Range, step: float, rng: np.random.Generator, known: Range | None = None
) -> tuple[Range, ...]:
    """Return the gaps that reach into a `span` of time: those of [data] gaps, and the scheduled and random ones.

    A `known` gap is one of the random ones or, if there are none, sets the schedule's phase.
    """
    assert config.campaign is not None
    campaign, gaps = config.campaign, [*given_gaps(config), *([known] if known else [])]
    for key, recurrence in (("scheduled_gaps", campaign.scheduled_gaps), ("random_gaps", campaign.random_gaps)):
        if recurrence is None:
            continue
        first, last, period = span[0] - recurrence.longest, span[1], recurrence.period
        if (n_gaps := (last - first) / period) > _MAX_GAPS:
            raise config.error("campaign", key, f"gives {n_gaps:.3g} gaps in an injection; at most {_MAX_GAPS} can be")
        if key == "random_gaps":
            start_n = rng.uniform(first, last, rng.poisson(n_gaps))
        elif known is None or campaign.random_gaps is not None:
            start_n = np.arange(first + rng.uniform(0, period), last, period)
        else:
            start_n = np.r_[np.arange(known[0], first, -period)[1:], np.arange(known[0], last, period)[1:]]
        gaps += [(start, start + _draw_length(recurrence, step, rng)) for start in start_n.tolist()]
    return tuple(sorted(gap for gap in gaps if gap[1] > span[0] and gap[0] < span[1]))
