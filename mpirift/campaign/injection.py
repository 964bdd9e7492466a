"""Make the configuration of one injection: first its prior and its data's extent, then its source and its noise.

Only the start depends on the source, and the cut in SNR is made on the data, not on the source. So the true parameters
are a draw from the posterior, which is what a P-P test assumes.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mpirift.campaign.injection_record import injection_folder
from mpirift.config import Config, read_config
from mpirift.config.sections.data import DataSection
from mpirift.config.sections.sources import InjectionSection, StartSection
from mpirift.constants import DAY, SOLAR_MASS
from mpirift.data.observation import Observation
from mpirift.errors import NoSignalError
from mpirift.inference.global_search import GlobalSearch
from mpirift.inputs.data import load_observation
from mpirift.inputs.problem import given_prior, load_problem, with_defaults
from mpirift.likelihood.cumulative_snr import rough_snr
from mpirift.lisa.signal import barycentre_time
from mpirift.numerics.arrays import Range
from mpirift.parameters.binary import Binary, component_masses
from mpirift.parameters.parameter import BINARY_PARAMETERS, GROUPS, Source
from mpirift.parameters.prior import Prior
from mpirift.runtime.checkpoint import NEWEST, PREVIOUS
from mpirift.runtime.pool import SerialPool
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
    assert config.campaign is not None
    (low, high), band = config.prior.parameters["chirp_mass"], config.campaign.mass_band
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
    source = {**source, "coalescence_time": barycentre_time(observation.instrument, source)}
    return rough_snr(observation, guide_model(model).with_modes(), source)


def draw_prior(config: Config, model: Model, rng: np.random.Generator) -> tuple[Config, Prior, Observation]:
    """Return an injection's configuration without its source, its prior, and noise-only data to measure SNRs in."""
    assert config.campaign is not None
    prior = given_prior(config, model, luminosity_distance=(1.0, 1.0 + 1e-9)).within(chirp_mass=_mass_band(config, rng))
    data, lisa_time = _extent(config, prior.bounds["chirp_mass"], prior.bounds["mass_ratio"], rng)
    prior = prior.within(lisa_time=lisa_time)
    single = replace(config, campaign=None, data=data)
    noise = load_observation(replace(single, data=replace(data, noise="gaussian")), model)
    if config.campaign.snr is not None:
        at_one_mpc = np.median([_dominant_snr(noise, model, prior.draw(rng)) for _ in range(15)])
        distance = at_one_mpc / np.exp(rng.uniform(*np.log(config.campaign.snr)))
        distance = np.clip(distance, *np.divide(_DISTANCE_LIMITS, _DISTANCE_FACTORS))
        low, high = np.clip(distance * np.array(_DISTANCE_FACTORS), *_DISTANCE_LIMITS).tolist()
        prior = prior.within(luminosity_distance=(low, high))
    return with_defaults(single, prior), prior, noise


def _start_near(source: Source, prior: Prior, fixed: tuple[str, ...], rng: np.random.Generator) -> StartSection:
    """Return a start with masses about 2% off and spins about 0.05 off, at the centre of the time window."""
    intrinsic_d = rng.normal(prior.point(Binary.of(source, prior.extra_names)), prior.space.scale_d / 10)
    guess = prior.binary(prior.space.confined(intrinsic_d)).values
    values = {name: guess[name] for name in (*BINARY_PARAMETERS, *prior.extra_names)}
    values |= {name: source[name] for group in fixed for name in GROUPS[group]}
    return StartSection(values | {"lisa_time": sum(prior.bounds["lisa_time"]) / 2})


def _best_snr(config: Config) -> float:
    try:
        return GlobalSearch(load_problem(config)[1], SerialPool()).run()[0].snr
    except NoSignalError:
        return 0.0


def holds_work(folder: Path) -> bool:
    """Return whether an injection's folder has a checkpoint or a result."""
    return any((folder / name).exists() for name in (NEWEST, PREVIOUS, "summary.json"))


def draw_injection(config: Config, model: Model, index: int) -> Config:
    """Return the configuration of the campaign's injection number `index`, which can be run alone.

    One that has a checkpoint or a result is read back: drawn again on another kind of CPU, it would differ in its last
    digits. A config.ini that lies alone in its folder was left by a failure, and binds nothing.
    """
    assert config.campaign is not None
    output = config.run.output / injection_folder(index)
    run = replace(config.run, output=output, label=output.name)
    if holds_work(output) and (output / "config.ini").exists():
        stored = read_config(output / "config.ini")
        # Files may have moved since. The campaign's own checkpoint has shown that their content is the same.
        data = replace(stored.data, orbits=config.data.orbits)
        return replace(
            stored, run=replace(run, seed=stored.run.seed), data=data, noise=config.noise, waveform=config.waveform
        )
    rng, min_snr = np.random.default_rng([config.run.seed, index, *b"campaign"]), config.campaign.min_snr
    single, prior, noise = draw_prior(config, model, rng)
    for _ in range(_MAX_DRAWS):
        source = prior.draw(rng)
        snr = _dominant_snr(noise, model, source)
        if snr < min_snr - _SNR_SCATTER:
            continue
        drawn = replace(
            single,
            path=output / "config.ini",
            injections={"injection": InjectionSection(source)},
            start=_start_near(source, prior, config.prior.fixed, rng),
            run=replace(run, seed=int(rng.integers(2**31))),
        )
        # The data are searched only near the cut, so a loud signal that the analysis misses counts as a failure.
        if snr > min_snr + _SNR_SCATTER or _best_snr(drawn) >= min_snr:
            return drawn
    raise config.error(
        "campaign",
        "min_snr",
        f"none of {_MAX_DRAWS} sources drawn for injection {index} is this loud; "
        "bring [prior] luminosity_distance nearer",
    )
