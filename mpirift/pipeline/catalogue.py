"""The catalogue of all mergers in the data, and the data that one of them is analysed in."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mpirift.config import Config
from mpirift.diagnosis.warning import in_brief
from mpirift.errors import InputError, WaveformError
from mpirift.inference.problem import Problem
from mpirift.inputs.limits import check_subtraction_size
from mpirift.inputs.precession import with_frequency
from mpirift.io.catalogues import read_sources
from mpirift.io.result import load_result
from mpirift.lisa.signal import arrival_time
from mpirift.parameters.forms import SPIN_ANGLES, spin_form
from mpirift.parameters.intervals import HEADLINE, Interval, shown_names, unwrapped
from mpirift.parameters.parameter import SOURCE_PARAMETERS, VIEW_SPINS, Source
from mpirift.parameters.prior import Prior
from mpirift.parameters.sky_regions import REGIONS
from mpirift.search.follow_up import digest_without
from mpirift.search.search_state import Candidate
from mpirift.waveforms.interface import Model
from mpirift.waveforms.lal_form import own_form

CATALOGUE, BEST_FITS = "catalogue.csv", "best_fits.csv"
#: The columns of the short table, and their formats.
_OVERVIEW = {
    "folder": "",
    "snr": ".1f",
    "lisa_time_median": ".1f",
    "mass_1_median": ".4e",
    "mass_2_median": ".4e",
    "chi_eff_median": ".3f",
    "luminosity_distance_median": ".0f",
}


def source_folder(number: int) -> str:
    """Return the name of a merger's sub-folder."""
    return f"source_{number:02d}"


def catalogue_row(merger: Candidate, model: Model, folder: Path) -> dict[str, Any]:
    """Return a merger's best fit, and the medians, 90% intervals and warnings of its run in `folder`."""
    result = load_result(folder)
    row = {
        "folder": folder.name,
        **(own_form(model, merger.source) if model.is_precessing else merger.source),
        "snr": result.summary["snr"],
        "log_bayes_factor": result.summary["log_bayes_factor"],
        "converged": int(result.summary["converged"]),
    }
    prior = Prior.from_summary(result.summary["prior"])
    posterior = unwrapped(result.posterior, result.posterior, prior)
    for name in (*HEADLINE, *shown_names(prior)):
        median, low, high = Interval.of(posterior[name])
        row |= {f"{name}_median": median, f"{name}_05": low, f"{name}_95": high}
    row |= {name: result.summary.get(name) for name in REGIONS}
    return row | {"warnings": in_brief(result.summary.get("warnings", []))}


def read_catalogue(folder: Path) -> list[dict[str, Any]]:
    """Return the catalogue's verdicts and the columns of `overview`, or no rows if it has not been written yet."""
    if not (path := folder / CATALOGUE).exists():
        return []
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            return [
                {name: row[name] if name == "folder" else float(row[name]) for name in (*_OVERVIEW, "converged")}
                for row in csv.DictReader(file, restval="")
            ]
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{path}: is not as the search wrote it ({error!r}); run the search again to restore it"
        ) from None


def overview(rows: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """Return the header and the cells of a short table of medians."""
    return (
        [name.removesuffix("_median") for name in _OVERVIEW],
        [[format(row[name], style) for name, style in _OVERVIEW.items()] for row in rows],
    )


def _neighbour(config: Config, model: Model, values: Source) -> Source:
    """Return a catalogue's row as a source that the model can subtract, or raise InputError."""
    spins = SPIN_ANGLES if spin_form(values) is SPIN_ANGLES else ()
    if missing := {*model.extra_names, *spins} - {*values, *VIEW_SPINS, "reference_frequency"}:
        raise InputError(f"it has no column {min(missing)}, which {model.name} needs")
    try:
        source = own_form(model, with_frequency(config, model, values)) if model.is_precessing else values
    except ValueError as error:
        raise InputError(f"{model.name} cannot make one of its sources: {error}") from None
    if violation := model.violation(model.binary(source)):
        raise InputError(f"{model.name} cannot make one of its sources: {violation}")
    return source


def without_neighbours(config: Config, problem: Problem) -> Problem:
    """Return the problem in data from which [search] neighbours are subtracted, but for the one at the start."""
    assert config.listed_neighbours is not None
    observation, model, (first, last) = problem.observation, problem.model, problem.prior.bounds["lisa_time"]
    check_subtraction_size(observation, n_copies=1)
    try:
        listed = read_sources(
            config.listed_neighbours,
            "all",
            extra=model.extra_names,
            cosmology=config.cosmology,
            precessing=model.is_precessing,
        )
        sources = [_neighbour(config, model, values) for values in listed.values()]
        time_n = np.array([arrival_time(observation.instrument, source) for source in sources])
        own = int(np.argmin(abs(time_n - problem.start.lisa_time)))
        others = [
            {name: source[name] for name in (*SOURCE_PARAMETERS, *model.extra_names)}
            for n, source in enumerate(sources)
            if n != own or not first <= time_n[n] <= last
        ]
        rest = observation.subtract(model, others)
    except (InputError, WaveformError) as error:
        raise config.error("search", "neighbours", str(error)) from None
    rest = replace(rest, digest=digest_without(observation, model, others))
    return replace(problem, observation=rest, subtracted=tuple(others))
