"""What an analysis reports: equal-weight samples, and a summary."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from mpirift import __version__
from mpirift.constants import DAY
from mpirift.data.observation import Observation
from mpirift.data.residual import check_residual
from mpirift.diagnosis.known_sources import TURNING, KnownSources, is_at_other_frequency, known_source
from mpirift.inference.analysis_state import AnalysisState
from mpirift.inference.prepared_likelihood import PreparedLikelihood
from mpirift.inference.problem import Problem
from mpirift.likelihood.marginal_likelihood import source_columns, stored_origin
from mpirift.lisa import frames
from mpirift.lisa.signal import arrival_time
from mpirift.numerics.arrays import Real
from mpirift.parameters.intervals import HEADLINE, Interval, shown_names, unwrapped
from mpirift.parameters.parameter import PARAMETERS, PRECESSION_COLUMNS, SKY_PARAMETERS, SOURCE_PARAMETERS, Source
from mpirift.parameters.prior import Prior
from mpirift.parameters.sky_regions import localised, region_sizes
from mpirift.sampling.sampler import History, Purpose
from mpirift.sampling.samples import Samples
from mpirift.sampling.weights import resample
from mpirift.waveforms.lal_form import lal_form, with_lal_form


def with_derived(problem: Problem, columns: Mapping[str, Real]) -> dict[str, Real]:
    """Return the columns of posterior.dat, in order, that follow from those of sources with a `lisa_time`."""
    instrument, sky = problem.observation.instrument, (columns["ecliptic_longitude"], columns["ecliptic_latitude"])
    lisa_angles = frames.rotate_angles(frames.lisa_axes(instrument.orbits, columns["lisa_time"]), *sky, columns["psi"])
    derived = {
        "coalescence_time": frames.coalescence_time(instrument.orbits, columns["lisa_time"], *sky),
        **columns,
        **dict(zip(("lisa_longitude", "lisa_latitude", "lisa_psi"), lisa_angles, strict=True)),
        **problem.prior.derived_columns(columns),
    }
    if origin := stored_origin(columns):
        derived |= lal_form(derived, origin)
    order = (*SOURCE_PARAMETERS, *problem.prior.extra_names, *PARAMETERS, *PRECESSION_COLUMNS, "reference_frequency")
    return {name: problem.prior.on_branch(name, derived[name]) for name in order if name in derived}


def _described(problem: Problem, source: Source) -> dict[str, float]:
    """Return one source with all derived parameters."""
    known = {**source, "lisa_time": arrival_time(problem.observation.instrument, source)}
    columns = with_derived(problem, {name: np.array([value]) for name, value in known.items()})
    return {name: float(value[0]) for name, value in columns.items()}


def _truth(problem: Problem, lisa_time: float) -> dict[str, float] | None:
    """Return the known source that merges nearest to `lisa_time`. If it is not near, the diagnosis says so.

    If its spins hold at another frequency than the run's, it has only the parameters that precession leaves alone.
    """
    if (name := KnownSources.of(problem, lisa_time).nearest) is None:
        return None
    truth = _described(problem, known_source(problem, name))
    if not is_at_other_frequency(truth, problem.prior):
        return truth
    return {name: value for name, value in truth.items() if name not in TURNING}


def posterior_rows(problem: Problem, history: History) -> Samples:
    """Return at least `problem.effective_samples` samples of equal weight."""
    samples, rng = history.posterior(), Purpose.RESAMPLE.rng(problem.seed, len(history.grids))
    rows = resample(samples.weight_n, max(problem.effective_samples, int(samples.effective_size)), rng)
    return Samples(samples.point_nd[rows], samples.value_n[rows], np.zeros(rows.size))


def draw_posterior(problem: Problem, history: History) -> dict[str, Real]:
    """Return the columns of posterior.dat."""
    return columns_of(problem, posterior_rows(problem, history))


def columns_of(problem: Problem, samples: Samples) -> dict[str, Real]:
    """Return the same for any samples."""
    prior = problem.prior
    # A fixed mass ratio must not carry the round-off of the masses, or it would lie outside its own prior.
    held = {name: item.limits[0] for name, item in {**prior.factors, **prior.derived}.items() if item.is_fixed}
    fixed = {name: np.full(len(samples.value_n), value) for name, value in held.items()}
    posterior = with_derived(problem, source_columns(prior, samples.point_nd, samples.value_n) | fixed)
    return posterior | fixed | {"log_prior": prior.ln_joint_density(posterior)}


def state_summary(state: AnalysisState) -> dict[str, Any]:
    """Return the entries of summary.json that need neither the data nor an ended iteration."""
    history, error = state.history, state.audit_error
    summary = {
        "audit_max_error": error if error is not None and np.isfinite(error) else None,
        "likelihood_evaluations": sum(grid.seed_ns.size for grid in history.grids),
        "waveform_evaluations": state.n_model_calls,
        "surrogate": state.surrogate.to_summary(),
        "guide_waveform_evaluations": state.n_guide_waveforms,
        "failed_waveforms": sum(grid.n_failed for grid in history.grids),
        "stretch": asdict(state.recipe.segment),
        "iterations": [asdict(iteration) for iteration in history.iterations],
        "seconds": state.seconds,
    }
    if not history.iterations:
        return summary
    samples = history.posterior()
    return {
        "effective_samples": samples.effective_size,
        "log_bayes_factor": samples.ln_evidence,
        "log_bayes_factor_error": samples.ln_evidence_error,
    } | summary


def summarise(
    problem: Problem, state: AnalysisState, likelihood: PreparedLikelihood, posterior: Mapping[str, Real]
) -> dict[str, Any]:
    """Return the entries of summary.json that describe the posterior, the best fit and the data."""
    observation, samples, best_fit = (
        problem.observation,
        state.history.posterior(),
        _described(problem, with_lal_form(likelihood.best_waveform, state.recipe.best_fit)),
    )
    direction_nx = frames.direction(*(samples.value_n[name] for name in SKY_PARAMETERS))
    lisa_sky = frames.angles(direction_nx @ likelihood.target.sky.axes_xx.T)
    mode_n = frames.sky_mode(*lisa_sky, best_fit["lisa_longitude"], best_fit["lisa_latitude"])
    return {
        "snr": likelihood.snr,
        "max_log_likelihood": max(likelihood.ln_likelihood, float(posterior["log_likelihood"].max())),
        "sky_mode_weights": np.bincount(mode_n, samples.weight_n, 8).tolist(),
        **region_sizes(localised(posterior), problem.prior),
        "best_fit": best_fit,
        "truth": _truth(problem, best_fit["lisa_time"]),
        "residual": check_residual(
            likelihood.spectrum,
            likelihood.best_fit_cf,
            observation.passage(best_fit) if state.surroundings.noise else None,
        ),
        "model": problem.model.identity,
        "data_digest": state.surroundings.digest(observation.digest),
        **state.surroundings.to_summary(),
        "band": {"f_min": observation.f_min, "f_max": observation.f_max, "channels": list(observation.channels)},
        "prior": problem.prior.to_summary(),
        "nodes": likelihood.profile.sum.bins.f.size,
        **state_summary(state),
        "versions": {
            "mpirift": __version__,
            **{name: version(name) for name in ("numpy", "scipy", "numba", "lalsuite")},
        },
    }


def headline_table(posterior: Mapping[str, Real], truth: Source | None, prior: Prior) -> str:
    """Return the medians and 90% intervals as text, with the truth where it is known."""
    posterior, truth = (unwrapped(columns, posterior, prior) for columns in (posterior, truth or {}))
    lines = [f"{'':20}{'median':>15}{'5%':>15}{'95%':>15}" + (f"{'truth':>15}" if truth else "")]
    for name in (*HEADLINE, *shown_names(prior)):
        interval = Interval.of(posterior[name])
        values = (*interval, *([truth[name]] if name in truth else []))
        lines.append(f"{name:20}" + "".join(f" {interval.text(value):>14}" for value in values))
    return "\n".join(lines)


def alert(posterior: Mapping[str, Real], summary: Mapping[str, Any], observation: Observation) -> str:
    """Return when and where a merger that follows the data is expected, or nothing if they hold it."""
    middle, first, last = np.quantile(posterior["lisa_time"], [0.5, 0.05, 0.95]).tolist()
    if middle < observation.end_time:
        return ""
    unit, seconds = ("days", DAY) if middle - observation.end_time > 2 * DAY else ("hours", 3600.0)
    digits = max(1 - math.floor(math.log10(max(last - first, 1.0) / seconds)), 1)
    early, late = (f"{(time - observation.end_time) / seconds:.{digits}f}" for time in (first, last))
    area = f", and lies within {summary['sky_area_90']:.3g} square degrees" if summary["sky_area_90"] else ""
    return (
        f"Not yet merged. With 90% probability it merges {early} to {late} {unit} after the data end, "
        f"at lisa_time {first:.0f} to {last:.0f} s{area}"
    )
