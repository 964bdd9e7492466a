"""Make the configuration of one injection: first its prior and its data's extent, then its source and its noise.

Nothing but the start depends on the source, and quiet injections are told by their data alone. So the true
parameters are a draw from the posterior, which is what a P-P test assumes.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from mpirift.campaign.injection_record import folder_name
from mpirift.campaign.population import draw_source
from mpirift.config import Config
from mpirift.config.data import DataSection
from mpirift.config.injection import InjectionSection
from mpirift.config.start import StartSection
from mpirift.constants import DAY, SOLAR_MASS
from mpirift.data.observation import Observation
from mpirift.errors import NoSignalError
from mpirift.inference.approach import approach
from mpirift.inputs.data import load_observation
from mpirift.inputs.problem import load_problem, with_defaults
from mpirift.likelihood.cumulative_snr import rough_snr
from mpirift.lisa import frames
from mpirift.numerics.arrays import Range
from mpirift.parameters.binary import BINARY_PARAMETERS, HELD, SKY_PARAMETERS, Binary, Source, component_masses
from mpirift.parameters.prior import DIFFERENCE, LN_CHIRP_MASS, SPIN_1, SPIN_2, Prior
from mpirift.waveforms.interface import Model
from mpirift.waveforms.registry import guide_model

#: By default the data last this long, or less if that would take more than this many samples.
_DURATION, _SAMPLES = 30 * DAY, 2**17
_TIME_WINDOW = 3600.0
#: A drawn range of distances, about the one that gives the typical SNR, and the limits of any distance.
_DISTANCE_FACTORS, _DISTANCE_LIMITS = (0.3, 1.7), (1.0, 1e7)
#: Noise moves the best match's SNR by less than this from the signal's own.
_SNR_SCATTER = 6.0
_MAX_DRAWS = 1000


def _mass_band(config: Config, rng: np.random.Generator) -> Range:
    assert config.campaign is not None and config.prior.chirp_mass is not None
    (low, high), band = config.prior.chirp_mass, config.campaign.mass_band
    if band is None or low * band >= high:
        return low, high
    low = float(np.exp(rng.uniform(np.log(low), np.log(high / band))))
    return low, low * band


def _extent(
    config: Config, chirp_mass: Range, mass_ratio: Range, rng: np.random.Generator
) -> tuple[DataSection, Range]:
    """Return data that suit these masses, and the window of `lisa_time` near their end."""
    assert config.campaign is not None
    data, window = config.data, config.prior.time_window or _TIME_WINDOW
    shortest, longest = (
        SOLAR_MASS * sum(component_masses(*ends)) for ends in zip(chirp_mass, mass_ratio[::-1], strict=True)
    )
    # No model reaches far beyond 0.3 / M, and LISA hears little above 0.1 Hz.
    step = data.sample_interval or (0.5 / data.f_max if data.f_max else float(np.clip(shortest // 3 * 5, 5, 60)))
    after = window + 400 * longest + 4 / data.f_min
    duration = data.duration or max(min(_DURATION, _SAMPLES * step), 3 * after)
    if duration < 2 * after:
        raise config.error(
            "data", "duration", f"must be at least {2 * after:.0f} s, to hold the merger and its ringdown"
        )
    start = (data.start_time or 0.0) + float(round(rng.uniform(0, config.campaign.spread)))
    centre = float(round(start + duration - after))
    return (
        replace(data, start_time=start, duration=duration, sample_interval=step),
        (centre - window / 2, centre + window / 2),
    )


def _dominant_snr(observation: Observation, model: Model, source: Source) -> float:
    """Return, to a few percent, the SNR of a source's (2,2) mode."""
    guide, sky = guide_model(model), (source[name] for name in SKY_PARAMETERS)
    time = float(frames.coalescence_time(observation.instrument.orbits, source["lisa_time"], *sky))
    return rough_snr(
        observation,
        replace(guide, modes=guide.modes[:1], unused_modes=guide.modes[1:] + guide.unused_modes),
        {**source, "coalescence_time": time},
    )


def draw_prior(config: Config, model: Model, rng: np.random.Generator) -> tuple[Config, Prior, Observation]:
    """Return an injection's configuration without its source, its prior, and other noise in the same instrument."""
    assert config.campaign is not None
    section, valid = config.prior, model.validity
    chirp_mass, mass_ratio = _mass_band(config, rng), section.mass_ratio or valid.mass_ratio
    data, lisa_time = _extent(config, chirp_mass, mass_ratio, rng)
    prior = Prior(
        chirp_mass,
        mass_ratio,
        section.spin_1z or valid.spin_1z,
        section.spin_2z or valid.spin_2z,
        section.luminosity_distance or (1.0, 1.0 + 1e-9),
        lisa_time,
        section.distance,
        section.spins,
        section.sky,
        extra={**valid.extra, **config.check_extra("prior", valid.extra)},
    )
    single = replace(config, campaign=None, data=data)
    noise = load_observation(replace(single, data=replace(data, noise="gaussian")), model)
    if config.campaign.snr is not None:
        at_one_mpc = np.median([_dominant_snr(noise, model, draw_source(prior, rng)) for _ in range(15)])
        distance = at_one_mpc / np.exp(rng.uniform(*np.log(config.campaign.snr)))
        distance = np.clip(distance, *np.divide(_DISTANCE_LIMITS, _DISTANCE_FACTORS))
        low, high = np.clip(distance * np.array(_DISTANCE_FACTORS), *_DISTANCE_LIMITS).tolist()
        prior = replace(prior, luminosity_distance=(low, high))
    return with_defaults(single, prior), prior, noise


def _start_near(source: Source, prior: Prior, fixed: tuple[str, ...], rng: np.random.Generator) -> StartSection:
    """Return a start with masses about 1% off and spins about 0.05 off, at the centre of the time window."""
    intrinsic_d = prior.coordinates(Binary.of(source, tuple(prior.extra)))
    error_d = 0.02 * np.ptp(prior.bounds_bd, axis=0)
    error_d[[DIFFERENCE, LN_CHIRP_MASS, SPIN_1, SPIN_2]] = 0.01, 0.01, 0.05, 0.05
    guess = prior.binary(np.clip(rng.normal(intrinsic_d, error_d), *prior.bounds_bd))
    values: dict[str, Any] = {name: getattr(guess, name) for name in BINARY_PARAMETERS}
    values |= {name: source[name] for group in fixed for name in HELD[group]}
    return StartSection(**values, lisa_time=sum(prior.lisa_time) / 2, extra=dict(guess.extra))


def _best_snr(config: Config) -> float:
    try:
        return float(np.sqrt(2 * approach(load_problem(config)[1]).ln_likelihood))
    except NoSignalError:
        return 0.0


def draw_injection(config: Config, model: Model, index: int) -> Config:
    """Return the configuration of the campaign's injection number `index`, which can be run alone."""
    assert config.campaign is not None
    rng, min_snr = np.random.default_rng([config.run.seed, index, *b"campaign"]), config.campaign.min_snr
    single, prior, noise = draw_prior(config, model, rng)
    output = config.run.output / folder_name(index)
    for _ in range(_MAX_DRAWS):
        source = draw_source(prior, rng)
        snr = _dominant_snr(noise, model, source)
        if snr < min_snr - _SNR_SCATTER:
            continue
        extra = {name: source[name] for name in prior.extra}
        usual: dict[str, Any] = {name: source[name] for name in source if name not in extra}
        injection = InjectionSection(**usual, extra=extra)
        drawn = replace(
            single,
            path=output / "config.ini",
            injections={"injection": injection},
            start=_start_near(source, prior, config.prior.fixed, rng),
            run=replace(config.run, output=output, label=output.name, seed=int(rng.integers(2**31))),
        )
        # Only where the answer is in doubt are the data looked at. So a loud signal that is missed counts as a failure.
        if snr > min_snr + _SNR_SCATTER or _best_snr(drawn) >= min_snr:
            return drawn
    raise config.error(
        "campaign",
        "min_snr",
        f"none of {_MAX_DRAWS} sources drawn for injection {index} is this loud; "
        "bring [prior] luminosity_distance nearer",
    )
