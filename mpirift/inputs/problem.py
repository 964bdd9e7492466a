"""Turn a configuration into a problem: choose the model, the start and the prior, and check that they fit together."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from mpirift.config import Config
from mpirift.config.keys import BadKey
from mpirift.data.observation import Observation
from mpirift.errors import InputError
from mpirift.inference.default_bounds import CHIRP_MASS_FACTOR, DISTANCES, admitting, default_window
from mpirift.inference.problem import Problem, Start
from mpirift.inputs.data import load_observation
from mpirift.inputs.precession import aligned_only, refuse_precession, run_frequency
from mpirift.inputs.start_values import earlier_times, start_values
from mpirift.io.result import read_summary
from mpirift.lisa import frames
from mpirift.numerics.arrays import Range
from mpirift.parameters.binary import Binary
from mpirift.parameters.distributions import is_open_ended, own_density, shaped
from mpirift.parameters.forms import PRECESSING_NAMES
from mpirift.parameters.parameter import (
    FIXED_TOLERANCE,
    GROUPS,
    PARAMETERS,
    PRECESSION,
    SKY_PARAMETERS,
    VIEW_SPINS,
    Role,
    Source,
    declared,
    precession_keys,
)
from mpirift.parameters.prior import MAGNITUDE_NAMES, Prior
from mpirift.parameters.stand_ins import ONE_TO_ONE, PriorConflict, confined_names, overridden, subject
from mpirift.waveforms.interface import Model, Reach
from mpirift.waveforms.registry import load_model

_NOT_IN_PRIOR = [parameter.name for parameter in PRECESSION]


def load_problem(config: Config) -> tuple[Config, Problem]:
    """Read the data, and return the problem that [start] describes. The settings gain any ranges that they inherit."""
    model = choose_model(config)
    config = with_inherited_prior(config, model)
    observation = load_observation(config, model)
    values = start_values(config, observation, model)
    for name in ("mass_1", "lisa_time"):
        if name not in values:
            raise config.error("start", name, "is missing")
    return config, build_problem(config, observation, model, values)


def choose_model(config: Config) -> Model:
    """Load the configuration's model, and refuse a [start] or a [prior] that does not suit it."""
    try:
        model = load_model(config.waveform.model, config.waveform.modes, config.path.absolute().parent)
    except InputError as error:
        raise config.error("waveform", "model", str(error)) from None
    if config.waveform.reference_frequency and not model.is_precessing:
        raise config.error("waveform", "reference_frequency", aligned_only(model))
    refuse_precession(config, "start", model)
    for name in config.prior.parameters:
        if name in (*PRECESSING_NAMES, "chi_p") and not model.is_precessing:
            raise config.error("prior", name, aligned_only(model))
        if name in PRECESSING_NAMES and name not in precession_keys("prior"):
            raise config.error("prior", name, "takes no prior; there are a_1, a_2 and [waveform] reference_frequency")
    for name, ends in config.parameters("prior", model.extra_names).items():
        if subject(name) == "lisa_time" and config.holds_many and config.countdown is None:
            raise config.error("prior", name, "would hold for every source; give time_window")
        if (parameter := model.limits.get(name)) is None:
            continue
        (low, high), (lowest, highest) = ends, parameter.limits
        slack = FIXED_TOLERANCE if parameter.is_fixed or parameter.periodic else 1e-12
        if is_open_ended(ends):
            is_outside = not (parameter.periodic or (low < highest and lowest < high))
        else:
            is_outside = low < lowest - slack or high > highest + slack
        if is_outside:
            cause = f"{low:g} to {high:g} is outside the range of {model.name}, {lowest:.6g} to {highest:.6g}"
            raise config.error("prior", name, cause)
    given_prior(config, model)
    return model


def given_prior(config: Config, model: Model, **defaults: Range) -> Prior:
    """Return the prior of [prior]. What that leaves open has its range among `defaults`, or else the model's."""
    given = _within_model(config.parameters("prior", model.extra_names), model)
    if "redshift" in given and config.campaign is not None and config.campaign.snr is not None:
        raise config.error("prior", "redshift", "and [campaign] snr both set the distances; give only one of them")
    try:
        utmost = {name: model.limits.get(name, declared(name)).limits for name in confined_names(given)}
        bounds = defaults | utmost | given
        if frequency := config.waveform.reference_frequency:
            bounds["reference_frequency"] = frequency, frequency
        return Prior.of(model.parameters, bounds, config.prior.shapes, config.prior.region)
    except PriorConflict as error:
        raise config.error("prior", error.name, error.cause) from None


def with_ranges(config: Config, ranges: Mapping[str, Range], time_window: float | None) -> Config:
    """Return the configuration with these as all the ranges of [prior]."""
    return replace(config, prior=replace(config.prior, parameters=dict(ranges), time_window=time_window))


def with_defaults(config: Config, prior: Prior) -> Config:
    """Return the configuration with the prior's ranges written out."""
    ranges = _stated(prior)
    if prior.is_precessing:
        waveform = replace(config.waveform, reference_frequency=prior.fixed["reference_frequency"])
        config = replace(config, waveform=waveform, prior=replace(config.prior, spins=prior.shapes["spins"]))
    if not config.prior.parameters.keys().isdisjoint({"lisa_time", "coalescence_time"}):
        return with_ranges(config, ranges | _of_subjects(config, "lisa_time", SKY_PARAMETERS[0]), None)
    window = config.prior.time_window or round(float(np.ptp(prior.bounds["lisa_time"])), 3)
    return with_ranges(config, ranges | _of_subjects(config, SKY_PARAMETERS[0]), window)


def _stated(prior: Prior) -> dict[str, Range]:
    """Return the ranges that give this prior as keys of [prior], but for the time and the sky."""
    replaced = {subject(name) for name in prior.derived if name not in ONE_TO_ONE} - prior.derived.keys()
    replaced |= set(prior.isotropic_names)
    return {
        name: ends
        for name, ends in prior.ranges.items()
        if subject(name) not in ("lisa_time", SKY_PARAMETERS[0]) and name not in (*replaced, *_NOT_IN_PRIOR)
    }


def _of_subjects(config: Config, *names: str) -> dict[str, Range]:
    return {name: ends for name, ends in config.prior.parameters.items() if subject(name) in names}


def with_settled_defaults(config: Config, problem: Problem) -> Config:
    """Return the same, but without the ranges that the run may widen. Written out, they would count as the user's.

    A default reference frequency is left out too, since it would become that of every injection.
    """
    stated = with_defaults(config, problem.prior)
    settled = {name: ends for name, ends in stated.prior.parameters.items() if name not in problem.movable}
    return with_ranges(replace(stated, waveform=config.waveform), settled, config.prior.time_window)


def _within_model(ranges: Mapping[str, Range], model: Model) -> dict[str, Range]:
    def clipped(name: str) -> Range:
        parameter, (low, high) = model.limits.get(name, declared(name)), ranges[name]
        limits = parameter.limits
        if parameter.periodic and low == high:
            low = high = parameter.wrapped(low)
        elif parameter.periodic and not np.allclose((low, high), limits, atol=FIXED_TOLERANCE):
            limits = (low + high - np.ptp(limits)) / 2, (low + high + np.ptp(limits)) / 2
        return shaped(np.clip((low, high), *limits).tolist(), own_density(ranges[name]))

    return {name: clipped(name) for name in ranges}


def with_inherited_prior(config: Config, model: Model) -> Config:
    """Fill the ranges that [prior] leaves open from the run that this one starts from, so that evidences compare."""
    if config.start is None or config.start.run is None or not (config.start.run / "summary.json").exists():
        return config
    theirs, own = Prior.from_summary(read_summary(config.start.run)["prior"]), config.prior
    # Aligned and tilted spins have priors of their own. A `chi_p` of zero is the hypothesis of one run alone.
    shared = {*PARAMETERS, *(MAGNITUDE_NAMES if model.is_precessing else ())}
    shared -= set(() if theirs.is_precessing == model.is_precessing else GROUPS["spins"])
    known = {name: ends for name, ends in _stated(theirs).items() if name in shared}
    ranges = dict(own.parameters)
    for name, ends in _within_model(overridden(known, own.parameters), model).items():
        with suppress(BadKey):  # What contradicts a key of this run's own is not inherited.
            ranges = replace(own, parameters={name: ends, **ranges}).parameters
    window = own.time_window or round(float(np.ptp(theirs.bounds["lisa_time"])), 3) or None
    return with_ranges(config, ranges, None if _of_subjects(config, "lisa_time") else window)


def held_names(config: Config, values: Source) -> list[str]:
    """Return the keys of [start] that [prior] fixed holds. Refuse the settings if the start's `values` lack one."""
    for group in config.prior.fixed:
        if missing := [name for name in GROUPS[group] if name not in values]:
            cause = f"holds the {group} at the start's values, but [start] lacks {' and '.join(missing)}"
            raise config.error("prior", "fixed", cause)
    tilts = [name for name in _NOT_IN_PRIOR if name in values and "spins" in config.prior.fixed]
    return [name for group in config.prior.fixed for name in GROUPS[group]] + tilts


def _start(config: Config, prior: Prior, values: Source) -> Start:
    """Return the start. A spin that it lacks is zero, and an extra parameter the middle of its range."""
    held_names(config, values)
    if values["mass_1"] < values["mass_2"]:
        raise config.error("start", "mass_1", "must be the heavier body; swap the masses, and the spins with them")
    guesses = {name: float(np.clip(0.0, *prior.bounds[name])) for name in GROUPS["spins"]}
    guesses |= {name: sum(prior.bounds[name]) / 2 for name in prior.extra_names}
    settled = {name: prior.fixed[name] for name in _NOT_IN_PRIOR if name in prior.fixed}
    # An aligned fit to a precessing source often has a larger spin than any magnitude allows.
    for name in () if "spins" in config.prior.fixed else values.keys() & prior.isotropic_names:
        settled[name] = float(np.clip(values[name], *prior.bounds[name]))
    sky = tuple(PARAMETERS[name].wrapped(values[name]) for name in SKY_PARAMETERS if name in values)
    return Start(
        Binary.of({**guesses, **values, **settled}, prior.extra_names),
        values["lisa_time"],
        sky if sky[1:] else None,
        earlier_times(config),
    )


def _prior_about(config: Config, model: Model, start: Start, observation: Observation) -> Prior:
    """Return the prior with its default ranges about the start, which must lie inside it."""
    binary, time = start.binary, start.lisa_time
    window = config.prior.time_window or default_window(binary, time, observation)
    prior = given_prior(
        config,
        model,
        chirp_mass=(binary.chirp_mass / CHIRP_MASS_FACTOR, binary.chirp_mass * CHIRP_MASS_FACTOR),
        luminosity_distance=DISTANCES,
        lisa_time=(time - window / 2, time + window / 2),
    )
    widest = {name: model.widest[name] for name in _defaults(config, model) if name in model.widest}
    prior = admitting(prior, binary.values, widest)
    at_start, held = binary.values | dict(zip(SKY_PARAMETERS, start.sky or ())), {}
    for name, parameter in prior.factors.items():
        if name not in at_start or parameter.is_fixed:
            continue
        # A density's tails end where they may, and the search begins at the nearest point within them.
        is_held = ("spins" if name in VIEW_SPINS else parameter.group) in config.prior.fixed
        is_loose = (name in VIEW_SPINS or is_open_ended(prior.ranges.get(name, parameter.limits))) and not is_held
        if parameter.role is Role.INTRINSIC and not (is_loose or parameter.allows(at_start[name])):
            low, high = parameter.limits
            cause = f"the start's {name} is {at_start[name]:.6g}, outside the prior's range of {low:.6g} to {high:.6g}"
            raise config.error("start", "mass_1" if parameter.group == "masses" else name, cause)
        if is_held:
            held[name] = at_start[name], at_start[name]
    return prior.within(**held)


def _defaults(config: Config, model: Model) -> list[str]:
    """Return the parameters whose range the settings leave to the start."""
    given = {*config.prior.parameters, *confined_names(config.prior.parameters)}
    names = ["chirp_mass", "luminosity_distance", *model.widest] + ["lisa_time"] * (config.prior.time_window is None)
    return [name for name in names if name not in given]


def _at_run_frequency(config: Config, observation: Observation, model: Model, values: Source) -> Config:
    """Return the configuration with the reference frequency of a precessing run that starts at `values`."""
    frequency = run_frequency(config, model, observation, values)
    if "spins" in config.prior.fixed and (own := values.get("reference_frequency", frequency)) != frequency:
        cause = f"cannot hold the start's spins, which are those at {own:g} Hz, and not at {frequency:g} Hz"
        raise config.error("prior", "fixed", cause)
    return replace(config, waveform=replace(config.waveform, reference_frequency=frequency))


def build_problem(config: Config, observation: Observation, model: Model, values: Source) -> Problem:
    """Return the problem that starts at `values`, which hold at least the masses and `lisa_time`."""
    if model.is_precessing:
        config = _at_run_frequency(config, observation, model, values)
    start = _start(config, given_prior(config, model), values)
    prior, time = _prior_about(config, model, start, observation), start.lisa_time
    if "coalescence_time" in prior.derived:
        prior = replace(prior, at_barycentre=partial(frames.coalescence_time, observation.instrument.orbits))
    # The data may end before the merger, but by no more than they last.
    first, last = observation.start_time, observation.end_time
    if not first < time < 2 * last - first:
        cause = f"{time:.10g} s is outside the data, which run from {first:.10g} to {last:.10g} s"
        raise config.error("start", "lisa_time", cause)
    if objection := model.objection(start.binary, Reach(observation.f_min, time - first)):
        raise config.error("data", "f_min", objection)
    return Problem(
        observation,
        model,
        prior,
        start,
        config.run.seed,
        config.run.effective_samples,
        config.run.max_iterations,
        config.likelihood.sum == "full",
        tuple(name for name in _defaults(config, model) if name not in prior.fixed),
        surrogate=config.waveform.surrogate != "no",
    )
