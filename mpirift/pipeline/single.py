"""One run, from its configuration to the files in its folder."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mpirift.checkpoints.schema import analysis_tree, kind_of, progress_tree, read_analysis, read_progress
from mpirift.config import Config
from mpirift.constants import DAY
from mpirift.data.residual import check_residual
from mpirift.diagnosis.best_fit import BestFit
from mpirift.diagnosis.diagnosis import Diagnosis
from mpirift.diagnosis.known_sources import is_at_other_frequency
from mpirift.diagnosis.unseen_sky import thin_arcs, unseen_peaks
from mpirift.diagnosis.warning import check_name, distrust, reservations
from mpirift.errors import InputError, NoSignalError
from mpirift.inference.analysis import Analysis
from mpirift.inference.analysis_state import AnalysisState
from mpirift.inference.prepared_likelihood import PreparedLikelihood
from mpirift.inference.problem import Problem
from mpirift.inference.surroundings import Surroundings, partner_file
from mpirift.inputs.problem import load_problem, with_defaults, with_settled_defaults
from mpirift.io.bilby_result import write_result
from mpirift.io.result import RESULT_FORMAT, load_result, read_summary, write_posterior, write_summary
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import SKY_PARAMETERS
from mpirift.parameters.prior import Prior
from mpirift.parameters.sky_regions import regions_text
from mpirift.parameters.stand_ins import subject
from mpirift.pipeline.estimate import estimate
from mpirift.pipeline.joint import Joint
from mpirift.pipeline.summary import alert, columns_of, headline_table, posterior_rows, summarise
from mpirift.runtime.checkpoint import read_newest
from mpirift.runtime.pool import Pool, SerialPool
from mpirift.runtime.run_folder import RunFolder
from mpirift.search.surroundings import begin, surroundings_of
from mpirift.waveforms.interface import Model

logger = logging.getLogger("mpirift")

_DATA, _MODEL = "the content of the data and noise", "the content of the waveform model"


def run_identity(config: Config, data_digest: str, model: Model) -> dict[str, str]:
    """Return all that must be unchanged for a run to resume."""
    return config.identity() | {_DATA: data_digest, _MODEL: model.identity}


def check_single(config: Config, n_ranks: int) -> str:
    """Validate the settings, and say what a run on `n_ranks` would find and cost."""
    config, problem = load_problem(config)
    with _blaming_the_start(config):
        try:
            return estimate(problem, n_ranks)
        except NoSignalError:  # A louder merger or a glitch may hide it.
            if (found := surroundings_of(config, problem, None, SerialPool())) is None or found.own is None:
                raise
            return estimate(found.applied(problem, conditional=True), n_ranks)


@contextmanager
def _blaming_the_start(config: Config) -> Iterator[None]:
    try:
        yield
    except NoSignalError as error:
        raise NoSignalError(str(config.error("start", "", str(error)))) from None


def open_folder(config: Config, identity: dict[str, str], path: Path | None = None) -> RunFolder:
    """Return the configuration's output folder, or another at `path` with the same limits of time."""
    return RunFolder(path or config.run.output, identity, config.run.checkpoint_interval, config.run.wall_time)


def write_settings(folder: RunFolder, config: Config) -> None:
    """Write the folder's config.ini."""
    with folder.write("config.ini") as path:
        path.write_text(config.to_ini(), encoding="utf-8")


def solve(config: Config, problem: Problem, pool: Pool, data_seconds: float = 0.0) -> dict[str, Any]:
    """Analyse one problem in the configuration's output folder, and return its summary.

    A finished run that has enough samples is left as it is.
    """
    observation = problem.observation
    identity = run_identity(with_defaults(config, problem.prior), observation.digest, problem.model)
    with open_folder(config, identity) as folder:
        state = read_analysis(folder.saved) if folder.saved and kind_of(folder.saved) == "analysis" else None
        if state and (summary := _finished(config, folder, problem, state)):
            logger.info(
                "%s is finished, with %.0f effective samples. Raise [run] effective_samples for more",
                folder.path,
                summary["effective_samples"],
            )
            _log_verdict(summary)
            return summary
        write_settings(folder, with_settled_defaults(config, problem))
        logger.info(
            "Analysing %.4g days of %s with %s on %d %s",
            (observation.end_time - observation.start_time) / DAY,
            ", ".join(observation.channels),
            problem.model.name,
            pool.size,
            "rank" if pool.size == 1 else "ranks",
        )
        if frequency := problem.prior.fixed.get("reference_frequency"):
            logger.info("Spins and angles hold at the reference frequency %g Hz", frequency)
        analysis = (state and Analysis.resume(state.surroundings.applied(problem), pool, state)) or _begin(
            config, problem, pool, folder
        )
        analysis.state.seconds.setdefault("data", data_seconds)
        save = partial(folder.checkpoint, partial(analysis_tree, analysis.state))
        joint = Joint(config, problem, analysis, pool, save)
        analysis.run(save, joint.reweight)
        save(True)
        return _conclude(config, analysis, joint, folder, pool)


def _begin(config: Config, problem: Problem, pool: Pool, folder: RunFolder) -> Analysis:
    """Run or resume the global search. If it refuses the problem, the folder stays free for corrected settings."""
    saved = folder.saved if folder.saved and kind_of(folder.saved) == "global search" else None
    progress = read_progress(saved)
    if saved:
        logger.info("Resuming the search for the signal's peaks")
    else:
        progress.surroundings = _inherited(config, problem)
    try:
        with _blaming_the_start(config):
            return begin(config, problem, pool, progress, partial(folder.checkpoint, partial(progress_tree, progress)))
    except InputError:
        folder.discard_checkpoints()
        raise


def _inherited(config: Config, problem: Problem) -> Surroundings | None:
    """Return the surroundings of the run that this one starts from, if it had these data, so evidences compare."""
    if config.start is None or config.start.run is None or (saved := read_newest(config.start.run)[0]) is None:
        return None
    ours = run_identity(config, problem.observation.digest, problem.model)
    same = [
        name for name in ours.keys() | saved.identity.keys() if name.startswith(("data.", "search.")) or name == _DATA
    ]
    if kind_of(saved) != "analysis" or any(ours.get(name) != saved.identity.get(name) for name in same):
        return None
    theirs = read_analysis(saved).surroundings
    if theirs.neighbours and saved.identity[_MODEL] != ours[_MODEL]:
        return None
    return theirs if theirs.own or theirs.noise else None


def _conclude(config: Config, analysis: Analysis, joint: Joint, folder: RunFolder, pool: Pool) -> dict[str, Any]:
    """Check, write and log the results, and return the summary. `config` has only the bounds that the user gave."""
    problem, faults = analysis.problem, analysis.faults()
    faults += joint.faults()
    posterior = columns_of(problem, rows := posterior_rows(problem, analysis.state.history))
    summary: dict[str, Any] = {"format_version": RESULT_FORMAT, "converged": not faults, "faults": faults}
    summary |= summarise(problem, analysis.state, analysis.likelihood, posterior)
    summary = {"alert": alert(posterior, summary, problem.observation)} | summary
    summary.update(label=config.run.label, ranks=pool.size, **_against_start_run(config, summary))
    summary |= _checked(
        BestFit(config, problem, analysis.likelihood, analysis.state.recipe.best_fit), summary, posterior
    )
    with folder.write("posterior.dat") as path:
        write_posterior(path, posterior, pool)
    for number, partner in enumerate(joint.partner_rows(rows)):
        with folder.write(partner_file(number)) as path:
            write_posterior(path, partner, pool)
    with folder.write("result.hdf5") as path:
        write_result(path, posterior, summary)
    # The summary goes last: it marks the run as finished.
    with folder.write("summary.json") as path:
        write_summary(path, summary)
    if summary["alert"]:
        logger.info("\n%s", summary["alert"])
    logger.info("\n%s\n", headline_table(posterior, summary["truth"], problem.prior))
    logger.info("For plots and a diagnosis: mpirift report %s", shlex.quote(str(folder.path)))
    _log_verdict(summary)
    return summary


def _checked(fit: BestFit, summary: dict[str, Any], posterior: dict[str, Real]) -> dict[str, Any]:
    """Return the summary's `warnings` and `checks`."""
    prior, given = fit.problem.prior, fit.config.prior
    chosen = {*map(subject, fit.config.parameters("prior", prior.extra_names)), *prior.fixed, *SKY_PARAMETERS}
    defaults = prior.factors.keys() - chosen - ({"lisa_time"} if given.time_window else set())
    entries = Diagnosis(summary, posterior, prior, fit.problem.model.limits, fit, defaults).entries()
    entries["warnings"] += (*unseen_peaks(posterior, prior), *thin_arcs(summary, prior))
    return entries


def _finished(config: Config, folder: RunFolder, problem: Problem, state: AnalysisState) -> dict[str, Any] | None:
    """Return the folder's summary, if it is that of the checkpoint and more iterations would not change it.

    One that has no `warnings` is given them, though not on disk.
    """
    if not all((folder.path / name).exists() for name in ("summary.json", "posterior.dat", "result.hdf5")):
        return None
    summary, n_grids = read_summary(folder.path), len(state.history.grids)
    enough = summary["converged"] and summary["effective_samples"] >= problem.effective_samples
    spent = not summary["converged"] and n_grids >= problem.max_iterations
    if len(summary["iterations"]) != n_grids or not (enough or spent):
        return None
    if "warnings" not in summary:
        problem = problem.within(state.bounds)
        fit = BestFit(config, problem, PreparedLikelihood.of(problem, state.recipe), state.recipe.best_fit)
        summary["residual"] = check_residual(fit.spectrum, fit.strain_cf)
        summary |= _checked(fit, summary, load_result(folder.path).posterior)
    return summary


def _against_start_run(config: Config, summary: dict[str, Any]) -> dict[str, Any]:
    """Return the Bayes factor against the run that this one started from, if they saw the same data."""
    if config.start is None or config.start.run is None:
        return {}
    other = read_summary(config.start.run)
    if other["data_digest"] != summary["data_digest"] or other["band"] != summary["band"]:
        logger.info("No Bayes factor against %s: its data, noise, band or channels differ", config.start.run)
        return {}
    ln_factor = summary["log_bayes_factor"] - other["log_bayes_factor"]
    entry = {
        "model": other["model"],
        "log_bayes_factor": ln_factor,
        "log_bayes_factor_error": float(np.hypot(summary["log_bayes_factor_error"], other["log_bayes_factor_error"])),
    }
    ours, theirs = (Prior.from_summary(item["prior"]) for item in (summary, other))
    if ours.is_precessing != theirs.is_precessing:
        logger.info("The two models differ in more than precession; for its Bayes factor, see [prior] chi_p")
    is_same_model = other["model"] == summary["model"] and not is_at_other_frequency(theirs.fixed, ours)
    if is_same_model and ("chi_p" in ours.derived) != ("chi_p" in theirs.derived):
        entry["log_bayes_factor_for_precession"] = -ln_factor if "chi_p" in ours.derived else ln_factor
    return {"start_run": entry}


def _log_verdict(summary: dict[str, Any]) -> None:
    weights = ", ".join(f"{weight:.3f}" for weight in summary["sky_mode_weights"])
    logger.info(
        "SNR %.1f; ln Bayes factor %.2f +- %.2f; sky-mode weights %s",
        summary["snr"],
        summary["log_bayes_factor"],
        summary["log_bayes_factor_error"],
        weights,
    )
    if regions := regions_text(summary):
        logger.info("%s", regions)
    if other := summary.get("start_run"):
        logger.info(
            "ln Bayes factor against the run that this one started from (%s): %.2f +- %.2f",
            other["model"],
            other["log_bayes_factor"],
            other["log_bayes_factor_error"],
        )
        if (ln_factor := other.get("log_bayes_factor_for_precession")) is not None:
            logger.info("ln Bayes factor for precession: %.2f +- %.2f", ln_factor, other["log_bayes_factor_error"])
    # The faults come first among the warnings, and last in the log.
    warnings, size = summary["warnings"][len(summary["faults"]) :], summary["effective_samples"]
    for warning in warnings:
        logger.warning("Warning (%s): %s", check_name(warning["kind"]), warning["message"])
    if not summary["converged"]:
        for fault in summary["faults"]:
            logger.warning("NOT CONVERGED: %s", fault)
    elif failed := [warning["kind"] for warning in warnings if warning["serious"]]:
        logger.warning("DO NOT TRUST this result, although it has %.0f effective samples. %s", size, distrust(failed))
    elif warnings:
        logger.warning("Converged, with %.0f effective samples. %s", size, reservations(warnings))
    else:
        logger.info("Converged, with %.0f effective samples", size)
