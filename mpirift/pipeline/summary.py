"""What a finished analysis reports: equal-weight samples, and a summary."""

import json
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mpirift import __version__
from mpirift.data.residual import check_residual
from mpirift.inference.analysis import RESAMPLE, Analysis
from mpirift.inference.problem import Problem
from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.likelihood.segment import sources
from mpirift.lisa import frames
from mpirift.lisa.signal import arrival_time
from mpirift.numerics.arrays import Real, blocks
from mpirift.parameters import cosmology
from mpirift.parameters.binary import BINARY_PARAMETERS, SOURCE_PARAMETERS, Source, mass_and_spin_combinations
from mpirift.parameters.intervals import unwrapped
from mpirift.runtime.pool import Pool
from mpirift.sampling.weights import resample

FORMAT_VERSION = 1
#: The rows of the table that ends a run, followed by the model's extra parameters.
HEADLINE = (
    "mass_1",
    "mass_2",
    "chirp_mass",
    "spin_1z",
    "spin_2z",
    "chi_eff",
    "luminosity_distance",
    "iota",
    "ecliptic_longitude",
    "ecliptic_latitude",
    "lisa_time",
)


@dataclass(frozen=True, eq=False)
class Outcome:
    """The columns of posterior.dat, and the content of summary.json."""

    posterior: dict[str, Real]
    summary: dict[str, Any]


def with_derived(problem: Problem, columns: dict[str, Real]) -> dict[str, Real]:
    """Return the parameters and `lisa_time` in their usual order, and all that follows from them."""
    axes_nxx = frames.lisa_axes(problem.observation.instrument.orbits, columns["lisa_time"])
    lisa_angles = frames.rotate_angles(
        axes_nxx, columns["ecliptic_longitude"], columns["ecliptic_latitude"], columns["psi"]
    )
    derived = {
        **{name: columns[name] for name in (*SOURCE_PARAMETERS, *problem.prior.extra, "lisa_time")},
        **dict(zip(("lisa_longitude", "lisa_latitude", "lisa_psi"), lisa_angles, strict=True)),
        **mass_and_spin_combinations(*(columns[name] for name in BINARY_PARAMETERS)),
        "redshift": cosmology.redshift(columns["luminosity_distance"]),
    }
    return derived | {
        f"{name}_source": derived[name] / (1 + derived["redshift"]) for name in ("mass_1", "mass_2", "chirp_mass")
    }


def _described(problem: Problem, source: Source) -> dict[str, float]:
    """Return one source with all derived parameters. An extra parameter that it lacks is left out."""
    known = {**source, "lisa_time": arrival_time(problem.observation.instrument, source)}
    columns = {name: np.array([known.get(name, np.nan)]) for name in (*known, *problem.prior.extra)}
    return {name: float(value[0]) for name, value in with_derived(problem, columns).items() if np.isfinite(value[0])}


def _truth(problem: Problem, lisa_time: float) -> dict[str, float] | None:
    """Return the known source that merges nearest to `lisa_time`, if that is within the time window or an hour."""

    def distance(source: Source) -> float:
        return abs(arrival_time(problem.observation.instrument, source) - lisa_time)

    nearest = min(problem.observation.truths.values(), key=distance, default=None)
    if nearest is None or distance(nearest) > max(np.ptp(problem.prior.lisa_time), 3600):
        return None
    return _described(problem, nearest)


def outcome(analysis: Analysis) -> Outcome:
    """Draw the equal-weight samples, and summarise the run."""
    problem, state, setup, samples = analysis.problem, analysis.state, analysis.setup, analysis.posterior
    instrument, prior, spectrum = problem.observation.instrument, setup.surface.templates.prior, setup.spectrum
    rows = resample(
        samples.weight_n,
        max(problem.effective_samples, int(samples.effective_size)),
        analysis.rng(RESAMPLE, len(state.grids)),
    )
    posterior = with_derived(
        problem,
        sources(
            prior,
            instrument.orbits,
            spectrum.epoch,
            samples.intrinsic_nd[rows],
            samples.ecliptic_nd[rows],
            samples.value_nd[rows],
        ),
    )
    posterior["log_likelihood"] = samples.value_nd[rows, marginal.LN_LIKELIHOOD]

    best_fit = _described(problem, state.reference.best_fit)
    lisa_sky = frames.angles(frames.direction(*samples.ecliptic_nd.T) @ setup.surface.axes_xx.T)
    mode_n = frames.sky_mode(*lisa_sky, best_fit["lisa_longitude"], best_fit["lisa_latitude"])
    faults, n_points = analysis.faults(), sum(grid.size for grid in state.grids)
    summary = {
        "format_version": FORMAT_VERSION,
        "converged": not faults,
        "faults": faults,
        "effective_samples": samples.effective_size,
        "log_bayes_factor": samples.ln_evidence,
        "log_bayes_factor_error": samples.ln_evidence_error,
        "snr": setup.snr,
        "max_log_likelihood": max(setup.height, float(posterior["log_likelihood"].max())),
        "sky_mode_weights": np.bincount(mode_n, samples.weight_n, 8).tolist(),
        "audit_max_error": analysis.audit_error if np.isfinite(analysis.audit_error) else None,
        "likelihood_evaluations": sum(grid.seed_ns.size for grid in state.grids),
        "waveform_evaluations": n_points + state.n_waveforms,
        "guide_waveform_evaluations": state.n_guide_waveforms,
        "failed_waveforms": sum(grid.n_failed for grid in state.grids),
        "best_fit": best_fit,
        "truth": _truth(problem, best_fit["lisa_time"]),
        "residual": check_residual(spectrum, setup.best_fit_cf),
        "model": problem.model.identity,
        "data_digest": problem.observation.digest,
        "band": {
            "f_min": problem.observation.f_min,
            "f_max": problem.observation.f_max,
            "channels": list(problem.observation.channels),
        },
        "stretch": asdict(state.reference.stretch),
        "prior": {name: value for name, value in asdict(prior).items() if name != "seam_shifts"},
        "nodes": setup.surface.sum.panels.f.size,
        "iterations": [asdict(record) for record in state.records],
        "seconds": state.seconds,
        "versions": {
            "mpirift": __version__,
            **{name: version(name) for name in ("numpy", "scipy", "numba", "lalsuite")},
        },
    }
    return Outcome(posterior, summary)


def _lines(row_format: str, value_nd: Real) -> bytes:
    return (row_format * len(value_nd) % tuple(value_nd.ravel().tolist())).encode()


def write_posterior(path: Path, posterior: dict[str, Real], pool: Pool) -> None:
    """Write a text table under one header line. Times keep a microsecond, and other columns ten digits."""
    row = " ".join("%.6f" if name.endswith("_time") or name == "log_likelihood" else "%.10g" for name in posterior)
    value_nd = np.column_stack(list(posterior.values()))
    with open(path, "wb") as file:
        file.write(f"# {' '.join(posterior)}\n".encode())
        file.writelines(pool.gather(_lines, row + "\n", [value_nd[rows] for rows in blocks(len(value_nd), size=1024)]))


def write_summary(path: Path, summary: dict[str, Any]) -> None:
    """Write the summary as JSON."""
    path.write_text(json.dumps(summary, indent=1) + "\n", encoding="utf-8")


def interval_table(result: Outcome) -> str:
    """Return the medians and 90% intervals as text, with the truth where it is known."""
    posterior, truth = (
        unwrapped(columns, result.posterior, result.summary["prior"])
        for columns in (result.posterior, result.summary["truth"] or {})
    )
    lines = [f"{'':20}{'median':>15}{'5%':>15}{'95%':>15}" + (f"{'truth':>15}" if truth else "")]
    for name in (*HEADLINE, *result.summary["prior"]["extra"]):
        median, low, high = np.quantile(posterior[name], [0.5, 0.05, 0.95])
        digits = int(np.clip(2 - np.floor(np.log10(high - low)), 0, 8)) if high - low > 1e-12 * abs(median) else 4
        values = (median, low, high, *([truth[name]] if name in truth else []))
        lines.append(f"{name:20}" + "".join(f"{value:15.{digits}f}" for value in values))
    return "\n".join(lines)
