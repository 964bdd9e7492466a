"""Make the configuration of one injection: first its prior and its data's extent, then its source and its noise.

Only the start depends on the source, and the cut in SNR is made on the data, not on the source. So the true parameters
are a draw from the posterior, which is what a P-P test assumes.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mpirift.campaign.coverage import draw_coverage, draw_time_left
from mpirift.campaign.injection_record import injection_folder
from mpirift.config import Config, read_config
from mpirift.config.sections.run import RunSection
from mpirift.config.sections.sources import InjectionSection, StartSection
from mpirift.constants import DAY
from mpirift.data.observation import Observation
from mpirift.errors import NoSignalError
from mpirift.inference.global_search import GlobalSearch
from mpirift.inference.screen import MIN_SNR
from mpirift.inputs.data import load_observation
from mpirift.inputs.precession import set_frequency
from mpirift.inputs.problem import given_prior, held_names, load_problem, with_defaults
from mpirift.inputs.suited_band import suited_band
from mpirift.likelihood.cumulative_snr import rough_snr
from mpirift.lisa.signal import barycentre_time
from mpirift.numerics.arrays import Range
from mpirift.parameters.binary import Binary, component_masses, time_to_merger
from mpirift.parameters.forms import PRECESSING_NAMES
from mpirift.parameters.parameter import BINARY_PARAMETERS, SOURCE_PARAMETERS, Source
from mpirift.parameters.prior import Prior
from mpirift.parameters.spins import suited_frequency
from mpirift.runtime.checkpoint import NEWEST, PREVIOUS
from mpirift.runtime.pool import SerialPool
from mpirift.waveforms.interface import Model
from mpirift.waveforms.lal_form import as_lal_takes_it
from mpirift.waveforms.registry import aligned_guide, guide_model

#: A drawn range of distances, about the one that gives the typical SNR, and the limits of any distance.
_DISTANCE_FACTORS, _DISTANCE_LIMITS = (0.3, 1.7), (1.0, 1e7)
#: Noise moves the best match's SNR by less than this from the signal's own.
_SNR_SCATTER = 6.0
#: A louder signal is found in any noise.
CERTAIN_SNR = MIN_SNR + _SNR_SCATTER
_MAX_DRAWS = 1000
_TYPICAL_DURATION = 30 * DAY
#: When data end before the merger, the (2,2) frequency is at least this many times the lowest of the band.
_IN_BAND = 2.0
#: The time at which a frequency arrives is sharp only to this many total masses and seconds.
_BLUR, _LEAST_BLUR = 30, 60.0
#: Data with gaps or an early end hold at least this share of the SNR that arrives clear of their edges.
_KEPT_AT_EDGES = 0.7


def _mass_band(config: Config, time_left: float | None, rng: np.random.Generator) -> Range:
    assert config.campaign is not None
    (low, high), band = config.prior.parameters["chirp_mass"], config.campaign.mass_band
    if band is None or low * band >= high:
        return low, high
    if time_left is not None:
        # A heavier binary has not yet entered the band when the data end.
        heaviest = (time_to_merger(1.0, _IN_BAND * config.data.f_min) / time_left) ** 0.6
        high = max(min(high, heaviest), low * band)
    low = float(np.exp(rng.uniform(np.log(low), np.log(max(high / band, low)))))
    return low, low * band


def _with_band(config: Config, model: Model, binaries: Sequence[Binary], time_left: float | None) -> Config:
    """Return the configuration with a band that suits these binaries, wherever they are."""
    start = config.data.start_time or 0.0
    end = start + (config.data.duration or _TYPICAL_DURATION)
    place = dict.fromkeys(SOURCE_PARAMETERS, 1.0) | {"coalescence_time": end + (time_left or -(end - start) / 10)}
    signals = [(aligned_guide(model), place | binary.values) for binary in binaries]
    return replace(config, data=suited_band(config, (start, end), signals))


def _shared_frequency(lightest: Binary, heaviest: Binary, time_left: float) -> float:
    """Return a reference frequency that suits the middle of a range of binaries, and that all of them pass."""
    middle = Binary(np.sqrt(lightest.mass_1 * heaviest.mass_1), np.sqrt(lightest.mass_2 * heaviest.mass_2), 0.0, 0.0)
    return min(suited_frequency(middle, time_left), 4 * suited_frequency(heaviest, time_left))


def heard_snr(observation: Observation, model: Model, source: Source, times: Sequence[Range]) -> float:
    """Return the rough SNR that arrives within some ascending `times`, of a source with either form of its time."""
    if "coalescence_time" not in source:
        source = {**source, "coalescence_time": barycentre_time(observation.instrument, source)}
    return rough_snr(observation, model, source, *times) if times else 0.0


def _dominant_snr(observation: Observation, model: Model, source: Source) -> float:
    """Return, roughly, the SNR of a source's (2,2) mode in the samples that were observed."""
    return heard_snr(observation, guide_model(model).with_modes(), source, observation.observed_intervals)


def _snr_bounds(observation: Observation, model: Model, source: Source) -> Range:
    """Return bounds on a source's SNR. They part where a gap or the data's end meets the signal."""
    guide, first, last = guide_model(model), observation.start_time, observation.end_time
    blur = _BLUR * guide.binary(source).time_scale + _LEAST_BLUR
    most = heard_snr(observation, guide, source, [(first, last + blur)])
    if not observation.series.gaps and source["lisa_time"] + blur < last:
        return most, most
    clear = [(start + blur, end - blur) for start, end in observation.observed_intervals if end - start > 2 * blur]
    return _KEPT_AT_EDGES * heard_snr(observation, guide, source, clear), most


def draw_prior(config: Config, model: Model, index: int, rng: np.random.Generator) -> tuple[Config, Prior, Observation]:
    """Return an injection's configuration without its source, its prior, and noise-only data to measure SNRs in."""
    assert config.campaign is not None
    time_left, snr = draw_time_left(config, rng), config.campaign.snr
    prior = given_prior(config, model, luminosity_distance=(1.0, 1.0 + 1e-9))
    prior = prior.within(chirp_mass=_mass_band(config, time_left, rng))
    lightest, heaviest = (
        Binary(*component_masses(*ends), 0.0, 0.0)
        for ends in zip(prior.bounds["chirp_mass"], prior.bounds["mass_ratio"][::-1], strict=True)
    )
    config = _with_band(config, model, (lightest, heaviest), time_left)
    data, lisa_time = draw_coverage(config, index, (lightest.time_scale, heaviest.time_scale), time_left, rng)
    prior = prior.within(lisa_time=lisa_time)
    if model.is_precessing:
        frequency = set_frequency(config, model) or _shared_frequency(lightest, heaviest, time_left or 0.0)
        prior = prior.within(reference_frequency=(frequency, frequency))
    single = replace(config, campaign=None, data=data, prior=replace(config.prior, time_window=None))
    noise = load_observation(replace(single, data=replace(data, noise="gaussian")), model)
    if snr is not None:
        at_one_mpc = np.median([_dominant_snr(noise, model, prior.draw(rng)) for _ in range(15)])
        distance = at_one_mpc / np.exp(rng.uniform(*np.log(snr)))
        distance = np.clip(distance, *np.divide(_DISTANCE_LIMITS, _DISTANCE_FACTORS))
        low, high = np.clip(distance * np.array(_DISTANCE_FACTORS), *_DISTANCE_LIMITS).tolist()
        prior = prior.within(luminosity_distance=(low, high))
    return with_defaults(single, prior), prior, noise


def _start_near(config: Config, source: Source, prior: Prior, rng: np.random.Generator) -> StartSection:
    """Return a start with masses about 2% off and spins about 0.05 off, at the centre of the time window.

    It has no spin in the orbital plane, unless the spins are held fixed.
    """
    intrinsic_d = rng.normal(prior.point(Binary.of(source, prior.extra_names)), prior.space.scale_d / 10)
    guess = prior.binary(prior.space.confined(intrinsic_d)).values
    values = {name: guess[name] for name in (*BINARY_PARAMETERS, *prior.extra_names) if name not in PRECESSING_NAMES}
    values |= {name: source[name] for name in held_names(config, source)}
    return StartSection(values | {"lisa_time": sum(prior.bounds["lisa_time"]) / 2})


def _best_snr(config: Config) -> float:
    try:
        return GlobalSearch(load_problem(config)[1], SerialPool()).run()[0].snr
    except NoSignalError:
        return 0.0


def holds_work(folder: Path) -> bool:
    """Return whether an injection's folder has a checkpoint or a result."""
    return any((folder / name).exists() for name in (NEWEST, PREVIOUS, "summary.json"))


def stored_settings(folder: Path) -> Config | None:
    """Return the configuration of the work in a folder.

    A config.ini that lies alone in its folder was left by a failure, and binds nothing.
    """
    return read_config(folder / "config.ini") if holds_work(folder) and (folder / "config.ini").exists() else None


def injection_run(config: Config, index: int) -> RunSection:
    """Return the campaign's [run], with the folder and the label of one injection."""
    return replace(config.run, output=config.run.output / injection_folder(index), label=injection_folder(index))


def stored_injection(config: Config, index: int) -> Config | None:
    """Return the configuration of an injection that has a checkpoint or a result.

    Made again on another kind of CPU, it would differ in its last digits.
    """
    run = injection_run(config, index)
    if (stored := stored_settings(run.output)) is None:
        return None
    # Files may have moved since. The campaign's own checkpoint has shown that their content is the same.
    data = replace(stored.data, orbits=config.data.orbits)
    return replace(
        stored, run=replace(run, seed=stored.run.seed), data=data, noise=config.noise, waveform=config.waveform
    )


def draw_injection(config: Config, model: Model, index: int) -> Config:
    """Return the configuration of the campaign's injection number `index`, which can be run alone."""
    assert config.campaign is not None
    run = injection_run(config, index)
    rng, min_snr = np.random.default_rng([config.run.seed, index, *b"campaign"]), config.campaign.least_snr
    single, prior, noise = draw_prior(config, model, index, rng)
    for _ in range(_MAX_DRAWS):
        source = prior.draw(rng)
        least, most = _snr_bounds(noise, model, source)
        if most < min_snr - _SNR_SCATTER:
            continue
        drawn = replace(
            single,
            path=run.output / "config.ini",
            injections={"injection": InjectionSection(as_lal_takes_it(model, source))},
            start=_start_near(config, source, prior, rng),
            run=replace(run, seed=int(rng.integers(2**31))),
        )
        # The data are searched only near the cut, so a loud signal that the analysis misses counts as a failure.
        if least > min_snr + _SNR_SCATTER or _best_snr(drawn) >= min_snr:
            return drawn
    raise config.error(
        "campaign",
        "min_snr",
        f"none of {_MAX_DRAWS} sources drawn for injection {index} is this loud; "
        "bring [prior] luminosity_distance nearer, or see that its masses are in the band while the data last",
    )
