"""Run a countdown: its stages in turn, each on all ranks, and keep a table of them."""

import logging
import shlex
from collections.abc import Callable
from typing import Any

from mpirift.campaign.countdown import Countdown, Stage
from mpirift.campaign.injection import CERTAIN_SNR
from mpirift.campaign.injection_record import cause_of
from mpirift.campaign.measures import interval_in, measures_of
from mpirift.config import Config
from mpirift.diagnosis.warning import in_brief
from mpirift.errors import NoSignalError
from mpirift.io.result import RESULT_FORMAT, load_result, write_summary
from mpirift.io.tables import write_rows
from mpirift.parameters.parameter import Source
from mpirift.pipeline.single import check_single, open_folder, run_identity, write_settings
from mpirift.runtime.run_folder import RunFolder
from mpirift.runtime.status import Stopped, WriteError

logger = logging.getLogger("mpirift")

COUNTDOWN_SUMMARY = "countdown.json"
#: The count is called wrong if the measured time of the merger misses it by this share of the shortest time left.
_MISCOUNT = 0.1


def check_countdown(plan: Countdown, n_ranks: int) -> str:
    """List the stages, and say what the last one would cost."""
    lines = [
        f"  {stage.folder}: data until {stage.end_time:.10g} s"
        + ("" if stage.expected_snr is None else f", SNR about {stage.expected_snr:.0f}")
        for stage in plan.stages
    ]
    last = check_single(plan.settings(plan.stages[-1], None), n_ranks)
    return "\n".join((f"Countdown to {plan.merger_time:.10g} s:", *lines, "The last stage:", last))


def run_countdown(plan: Countdown, analyse: Callable[[Config], Any]) -> bool:
    """Run or resume the stages, each by a call of `analyse`. Return whether all that hold the signal have converged."""
    config, identity = plan.config, run_identity(plan.config, plan.data_digest, plan.model)
    identity["the time that is counted down to"] = f"{plan.merger_time:.0f}"
    with open_folder(config, identity) as folder:
        write_settings(folder, config)
        rows, last_fit = list[dict[str, Any]](), None
        for number, stage in enumerate(plan.stages, 1):
            folder.checkpoint(lambda: {"countdown": {}}, number == 1)  # It holds only the identity.
            logger.info("\nStage %d of %d: %s", number, len(plan.stages), stage.folder)
            row, fit = _run_stage(plan, stage, last_fit, analyse)
            rows, last_fit = [*rows, row], fit or last_fit
            summary = _write(folder, plan, rows)
        logger.info("\nFor the table and the plots: mpirift report %s", shlex.quote(str(folder.path)))
        for sentence in summary["faults"] + summary["doubts"]:
            logger.warning("%s", sentence)
        if not summary["faults"] + summary["doubts"]:
            logger.info("Every stage that holds the signal has converged")
        return summary["converged"]


def _run_stage(
    plan: Countdown, stage: Stage, last_fit: Source | None, analyse: Callable[[Config], Any]
) -> tuple[dict[str, Any], Source | None]:
    """Return the stage's row of the table, and its best fit if that is fit to start from."""
    row: dict[str, Any] = {
        "folder": stage.folder,
        "time_left": plan.merger_time - stage.end_time,
        "end_time": stage.end_time,
        "expected_snr": stage.expected_snr,
    }
    settings = plan.settings(stage, last_fit)
    try:
        analyse(settings)
    except Stopped, WriteError:
        raise
    except Exception as error:  # One stage must not cost the others.
        # Early on, a signal may well be too faint. It cannot be once it has been found.
        is_faint = isinstance(error, NoSignalError) and last_fit is None and (stage.expected_snr or 0) < CERTAIN_SNR
        logger.info("%s", cause := cause_of(error))
        return row | {"status": "not detected" if is_faint else "failed", "failure": cause}, None
    result = load_result(settings.run.output)
    summary, warnings = result.summary, result.summary.get("warnings", [])
    is_sound = not any(warning["serious"] for warning in warnings)
    status = "failed" if not summary["converged"] else "converged" if is_sound else "doubtful"
    row |= {"status": status, **{name: summary[name] for name in ("snr", "effective_samples")}, **measures_of(result)}
    row |= {"failure": "; ".join(summary["faults"]), "warnings": in_brief(warnings)}
    # A sampler that has not converged has still found the peak.
    is_peak = not any(warning["serious"] and warning["kind"] in ("snr", "truth") for warning in warnings)
    return row, summary["best_fit"] if is_peak else None


def _write(folder: RunFolder, plan: Countdown, rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Write the table and the summary of the stages so far, and return the summary."""
    is_finished, measured = len(rows) == len(plan.stages), [row for row in rows if "snr" in row]
    faults = [f"NOT CONVERGED: {row['folder']}: {row['failure']}" for row in rows if row["status"] == "failed"]
    if is_finished and not measured and not faults:
        faults = ["NOT CONVERGED: no stage has found the signal"]
    doubts = [f"DO NOT TRUST {row['folder']}: {row['warnings']}" for row in rows if row["status"] == "doubtful"]
    if measured:
        time, shortest = interval_in(measured[-1], "lisa_time"), plan.stages[-2].time_left or 0.0
        if abs(time.median - plan.merger_time) > _MISCOUNT * shortest + time.high - time.low:
            doubts.append(
                f"The times left count down to {plan.merger_time:.10g} s, but the merger is measured at "
                f"{time.text(time.median)} s; give that as [countdown] merger_time, with another [run] output"
            )
    summary = {
        "format_version": RESULT_FORMAT,
        "converged": is_finished and not faults,
        "finished": is_finished,
        "faults": faults,
        "doubts": doubts,
        "merger_time": plan.merger_time,
        "stages": rows,
    }
    with folder.write("countdown.csv") as path:
        write_rows(path, rows)
    with folder.write(COUNTDOWN_SUMMARY) as path:
        write_summary(path, summary)
    return summary
