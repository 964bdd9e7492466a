"""One run, from its configuration to the files in its folder."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mpirift.config import Config
from mpirift.errors import NoSignalError
from mpirift.inference.analysis import Analysis
from mpirift.inference.problem import Problem
from mpirift.inputs.problem import load_problem, with_defaults
from mpirift.io.bilby_result import write_result
from mpirift.io.result import read_summary
from mpirift.pipeline import summary as results
from mpirift.pipeline.estimate import forecast
from mpirift.runtime.pool import Pool
from mpirift.runtime.run_folder import RunFolder
from mpirift.waveforms.interface import Model

logger = logging.getLogger("mpirift")


def identity(config: Config, data_digest: str, model: Model) -> dict[str, str]:
    """Return all that must be unchanged for a run to resume."""
    return config.identity() | {
        "the content of the data and noise": data_digest,
        "the content of the waveform model": model.identity,
    }


def check(config: Config, n_ranks: int) -> str:
    """Validate the settings, and say what a run on `n_ranks` would find and cost."""
    config, problem = load_problem(config)
    with _blaming_the_start(config):
        return forecast(problem, n_ranks)


@contextmanager
def _blaming_the_start(config: Config) -> Iterator[None]:
    try:
        yield
    except NoSignalError as error:
        raise NoSignalError(str(config.error("start", "", str(error)))) from None


def solve(config: Config, problem: Problem, pool: Pool, data_seconds: float = 0.0) -> dict[str, Any]:
    """Analyse one problem in the configuration's output folder, and return its summary.

    A finished run that has enough samples is left as it is.
    """
    config, observation = with_defaults(config, problem.prior), problem.observation
    with RunFolder(config.run.output, identity(config, observation.digest, problem.model), config.run) as folder:
        saved = folder.resume()
        if saved is not None and (summary := _finished(folder, problem, len(saved["grids"]))):
            logger.info(
                "%s is finished, with %.0f effective samples. Raise [run] effective_samples for more",
                folder.path,
                summary["effective_samples"],
            )
            _log_verdict(summary)
            return summary
        with folder.write("config.ini") as path:
            path.write_text(config.to_ini(), encoding="utf-8")
        logger.info(
            "Analysing %.4g days of %s with %s on %d %s",
            (observation.end_time - observation.start_time) / 86400,
            ", ".join(observation.channels),
            problem.model.name,
            pool.size,
            "rank" if pool.size == 1 else "ranks",
        )
        with _blaming_the_start(config):
            analysis = Analysis(problem, pool, saved, folder.checkpoint)
        analysis.state.seconds.setdefault("data", data_seconds)
        analysis.run()
        folder.checkpoint(analysis.state.to_tree, True)
        result = results.outcome(analysis)
        result.summary.update(label=config.run.label, ranks=pool.size, **_against_start_run(config, result.summary))
        with folder.write("posterior.dat") as path:
            results.write_posterior(path, result.posterior, pool)
        with folder.write("result.hdf5") as path:
            write_result(path, result.posterior, result.summary)
        # The summary goes last: it marks the run as finished.
        with folder.write("summary.json") as path:
            results.write_summary(path, result.summary)
        logger.info("\n%s\n", results.interval_table(result))
        _log_verdict(result.summary)
        logger.info("For plots and a diagnosis: mpirift report %s", shlex.quote(str(folder.path)))
        return result.summary


def _finished(folder: RunFolder, problem: Problem, n_grids: int) -> dict[str, Any] | None:
    """Return the folder's summary, if it is that of the checkpoint and more iterations would not change it."""
    if not all((folder.path / name).exists() for name in ("summary.json", "posterior.dat", "result.hdf5")):
        return None
    summary = read_summary(folder.path)
    enough = summary["converged"] and summary["effective_samples"] >= problem.effective_samples
    spent = not summary["converged"] and n_grids >= problem.max_iterations
    return summary if len(summary["iterations"]) == n_grids and (enough or spent) else None


def _against_start_run(config: Config, summary: dict[str, Any]) -> dict[str, Any]:
    """Return the Bayes factor against the run that this one started from, if they saw the same data."""
    if config.start is None or config.start.run is None:
        return {}
    other = read_summary(config.start.run)
    if other["data_digest"] != summary["data_digest"] or other["band"] != summary["band"]:
        logger.info("No Bayes factor against %s: its data, noise, band or channels differ", config.start.run)
        return {}
    return {
        "start_run": {
            "model": other["model"],
            "log_bayes_factor": summary["log_bayes_factor"] - other["log_bayes_factor"],
            "log_bayes_factor_error": float(
                np.hypot(summary["log_bayes_factor_error"], other["log_bayes_factor_error"])
            ),
        }
    }


def _log_verdict(summary: dict[str, Any]) -> None:
    weights = ", ".join(f"{weight:.3f}" for weight in summary["sky_mode_weights"])
    logger.info(
        "SNR %.1f; ln Bayes factor %.2f +- %.2f; sky-mode weights %s",
        summary["snr"],
        summary["log_bayes_factor"],
        summary["log_bayes_factor_error"],
        weights,
    )
    if other := summary.get("start_run"):
        logger.info(
            "ln Bayes factor against %s: %.2f +- %.2f",
            other["model"],
            other["log_bayes_factor"],
            other["log_bayes_factor_error"],
        )
    for message in summary["residual"]["messages"]:
        logger.warning("Warning: %s", message)
    if summary["converged"]:
        logger.info("Converged, with %.0f effective samples", summary["effective_samples"])
    for fault in summary["faults"]:
        logger.warning("NOT CONVERGED: %s", fault)
