"""Turn a configuration into a problem: choose the model, the start and the prior, and check that they fit together."""

from dataclasses import replace

import numpy as np

from mpirift.config import Config, read_config
from mpirift.data.observation import Observation
from mpirift.errors import InputError
from mpirift.inference.problem import Problem, Start
from mpirift.inputs.data import load_observation
from mpirift.io.catalogues import read_source
from mpirift.io.result import read_summary
from mpirift.lisa import frames
from mpirift.numerics.arrays import Range
from mpirift.parameters.binary import BINARY_PARAMETERS, SKY_PARAMETERS, Binary
from mpirift.parameters.prior import Prior
from mpirift.waveforms.interface import FIXED_TOLERANCE, Model, Reach
from mpirift.waveforms.registry import load_model

#: Defaults: the chirp mass within this factor of the start's; distances in Mpc; the time window's least length in
#: seconds, and in units of the total mass.
_CHIRP_MASS_FACTOR = 3.0
_DISTANCES = (10.0, 1e6)
_WINDOW, _WINDOW_IN_MASSES = 3600.0, 400.0

_BOUNDED = ("mass_ratio", "spin_1z", "spin_2z")
_GROUPS = {"masses": ("chirp_mass", "mass_ratio"), "spins": ("spin_1z", "spin_2z")}


def choose_model(config: Config) -> Model:
    """Load the configuration's model, and refuse extra keys that it does not declare."""
    try:
        model = load_model(config.waveform.model, config.waveform.modes, config.path.absolute().parent)
    except InputError as error:
        raise config.error("waveform", "model", str(error)) from None
    for section in ("start", "prior"):
        config.check_extra(section, model.validity.extra)
    for name, (low, high) in _ranges_given(config, model).items():
        valid = _valid_ranges(model)[name]
        slack = FIXED_TOLERANCE if valid[0] == valid[1] else 1e-3 if name in model.validity.periodic else 1e-12
        if low < valid[0] - slack or high > valid[1] + slack:
            raise config.error(
                "prior",
                name,
                f"{low:g} to {high:g} is outside the range of {model.name}, {valid[0]:.6g} to {valid[1]:.6g}",
            )
    if (distances := config.prior.luminosity_distance) is not None and distances[0] == distances[1]:
        raise config.error("prior", "luminosity_distance", "needs a range; the distance cannot be held fixed")
    return model


def _valid_ranges(model: Model) -> dict[str, Range]:
    return {**{name: getattr(model.validity, name) for name in _BOUNDED}, **model.validity.extra}


def _ranges_given(config: Config, model: Model) -> dict[str, Range]:
    given = {name: getattr(config.prior, name) for name in _BOUNDED if getattr(config.prior, name) is not None}
    return given | config.check_extra("prior", model.validity.extra)


def start_values(config: Config, observation: Observation, model: Model) -> dict[str, float]:
    """Return the parameters that [start] gives, through its keys, a catalogue or another run. Any may be missing."""
    section, values = config.start, dict[str, float]()
    if section is None:
        return values
    try:
        if section.catalogue is not None:
            values |= read_source(section.catalogue, section.row)
        if section.run is not None:
            values |= read_summary(section.run)["best_fit"]
    except InputError as error:
        raise config.error("start", "run" if section.run else "catalogue", str(error)) from None
    if section.coalescence_time is not None:
        values.pop("lisa_time", None)
    names = (*BINARY_PARAMETERS, *SKY_PARAMETERS, "lisa_time", "coalescence_time")
    values |= {name: getattr(section, name) for name in names if getattr(section, name) is not None}
    if "lisa_time" not in values and "coalescence_time" in values:
        # Without a sky the two times differ by up to 500 s, which the default window allows for.
        longitude, latitude = values.get("ecliptic_longitude", 0.0), values.get("ecliptic_latitude", np.pi / 2)
        values["lisa_time"] = float(
            frames.lisa_time(observation.instrument.orbits, values["coalescence_time"], longitude, latitude)
        )
    return values | config.check_extra("start", model.validity.extra)


def with_inherited_prior(config: Config, model: Model) -> Config:
    """Fill the ranges that [prior] leaves open from the run that this one starts from, so that evidences compare."""
    if config.start is None or config.start.run is None or not (config.start.run / "config.ini").exists():
        return config
    theirs, valid = read_config(config.start.run / "config.ini").prior, _valid_ranges(model)
    inherited = {
        name: getattr(theirs, name)
        for name in ("chirp_mass", *_BOUNDED, "luminosity_distance", "time_window")
        if getattr(config.prior, name) is None and getattr(theirs, name) is not None
    }
    for name in inherited.keys() & valid.keys():
        inherited[name] = tuple(np.clip(inherited[name], *valid[name]).tolist())
    return replace(config, prior=replace(config.prior, **inherited))


def _start_binary(config: Config, model: Model, ranges: dict[str, Range], values: dict[str, float]) -> Binary:
    """Return the start's binary. A spin that it lacks is zero, and an extra parameter the middle of its range."""
    for group, names in (("spins", ("spin_1z", "spin_2z")), ("sky", SKY_PARAMETERS)):
        if group in config.prior.fixed and not values.keys() >= set(names):
            lacking = " and ".join(names)
            raise config.error(
                "prior", "fixed", f"holds the {group} at the start's values, but [start] lacks {lacking}"
            )
    if values["mass_1"] < values["mass_2"]:
        raise config.error("start", "mass_1", "must be the heavier body; swap the masses, and the spins with them")
    guesses = {name: float(np.clip(0.0, *ends)) if name in _BOUNDED else sum(ends) / 2 for name, ends in ranges.items()}
    return Binary.of(guesses | values, tuple(model.validity.extra))


def _ranges_about(
    config: Config, binary: Binary, ranges: dict[str, Range], periodic: tuple[str, ...]
) -> dict[str, Range]:
    """Add the chirp mass's range, check that the start lies inside all of them, and close those that are fixed."""
    at_start = {
        "chirp_mass": binary.chirp_mass,
        "mass_ratio": binary.mass_2 / binary.mass_1,
        "spin_1z": binary.spin_1z,
        "spin_2z": binary.spin_2z,
        **binary.extra,
    }
    about_start = binary.chirp_mass / _CHIRP_MASS_FACTOR, binary.chirp_mass * _CHIRP_MASS_FACTOR
    ranges = ranges | {"chirp_mass": config.prior.chirp_mass or about_start}
    held = {name for group in config.prior.fixed for name in _GROUPS.get(group, ())}
    for name, (low, high) in ranges.items():
        if low == high or name in periodic:
            continue
        if not low - 1e-9 * abs(low) <= at_start[name] <= high + 1e-9 * abs(high):
            cause = f"the start's {name} is {at_start[name]:.6g}, outside the prior's range of {low:.6g} to {high:.6g}"
            raise config.error("start", "mass_1" if name in _GROUPS["masses"] else name, cause)
        if name in held:
            ranges[name] = at_start[name], at_start[name]
    return ranges


def pose(config: Config, observation: Observation, model: Model, values: dict[str, float]) -> Problem:
    """Return the problem that starts at `values`, which hold at least the masses and `lisa_time`."""
    section, valid, time = config.prior, _valid_ranges(model), values["lisa_time"]
    given = {name: tuple(np.clip(ends, *valid[name]).tolist()) for name, ends in _ranges_given(config, model).items()}
    ranges = valid | given
    periodic = tuple(name for name in model.validity.periodic if np.allclose(ranges[name], valid[name], atol=1e-3))
    binary = _start_binary(config, model, ranges, values)
    ranges = _ranges_about(config, binary, ranges | {name: valid[name] for name in periodic}, periodic)

    # The data may end before the merger, but by no more than they last.
    first, last = observation.start_time, observation.end_time
    if not first < time < 2 * last - first:
        cause = f"{time:.10g} s is outside the data, which run from {first:.10g} to {last:.10g} s"
        raise config.error("start", "lisa_time", cause)
    if objection := model.objection(binary, Reach(observation.f_min, time - first)):
        raise config.error("data", "f_min", objection)
    window = section.time_window or float(np.ceil(max(_WINDOW, _WINDOW_IN_MASSES * binary.time_scale)))
    sky = None
    if values.keys() >= set(SKY_PARAMETERS):
        sky = values["ecliptic_longitude"] % (2 * np.pi), values["ecliptic_latitude"]
    prior = Prior(
        ranges["chirp_mass"],
        ranges["mass_ratio"],
        ranges["spin_1z"],
        ranges["spin_2z"],
        section.luminosity_distance or _DISTANCES,
        (time - window / 2, time + window / 2),
        section.distance,
        section.spins,
        section.sky,
        sky if "sky" in section.fixed else None,
        {name: ranges[name] for name in model.validity.extra},
        periodic,
    )
    return Problem(
        observation.for_merger(time, binary.time_scale),
        model,
        prior,
        Start(binary, time, sky),
        config.run.seed,
        config.run.effective_samples,
        config.run.max_iterations,
        config.likelihood.sum == "full",
    )


def with_defaults(config: Config, prior: Prior) -> Config:
    """Return the configuration with the prior's ranges written out."""
    ranges = {name: getattr(prior, name) for name in ("chirp_mass", *_BOUNDED, "luminosity_distance")}
    window = config.prior.time_window or round(prior.lisa_time[1] - prior.lisa_time[0], 3)
    return replace(config, prior=replace(config.prior, **ranges, time_window=window, extra=dict(prior.extra)))


def load_problem(config: Config) -> tuple[Config, Problem]:
    """Read the data and pose the problem that [start] describes."""
    model = choose_model(config)
    config = with_inherited_prior(config, model)
    observation = load_observation(config, model)
    values = start_values(config, observation, model)
    for name in ("mass_1", "lisa_time"):
        if name not in values:
            raise config.error("start", name, "is missing")
    return config, pose(config, observation, model, values)
