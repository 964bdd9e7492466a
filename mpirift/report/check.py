"""The table of checks in a report, and the verdict above it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mpirift.diagnosis.warning import check_name, distrust, fault_warning, reservations
from mpirift.inference.analysis_state import MAX_FAILED
from mpirift.inference.audit import MAX_ERROR
from mpirift.report.page import FAIL, OPEN, PASS, WARN, wrapped
from mpirift.report.run_view import RunView
from mpirift.sampling.sampler import MAX_JSD, MAX_SHARE

_Summary = dict[str, Any]
#: What a check found, and a sentence for each fault.
_Finding = tuple[str, list[str]]


class Check(NamedTuple):
    """One check's name, its verdict, and in sentences what was found and what to do."""

    name: str
    verdict: str
    finding: str


def list_checks(view: RunView) -> list[Check]:
    """Return the checks of the sampler, and then those of the result."""
    checks = _sampler_checks(view)
    for kind, check in view.summary["checks"].items():
        warnings = [warning for warning in view.summary["warnings"] if warning["kind"] == kind]
        is_serious = any(warning["serious"] for warning in warnings)
        outcome = FAIL if is_serious else WARN if warnings else PASS if check["made"] else OPEN
        finding = " ".join([check["finding"], *(warning["message"] for warning in warnings)]).strip()
        checks.append(Check(check_name(kind), outcome, finding))
    return checks


def verdict(view: RunView, checks: Sequence[Check]) -> tuple[str, str]:
    """Return the verdict on the whole run, and a sentence that gives it."""
    failed, left = ([check.name for check in checks if check.verdict == kind] for kind in (FAIL, OPEN))
    failures = distrust(failed)
    if not view.finished:
        unfinished = (
            "Not finished: the run is going on, or was stopped and can be resumed. All figures are preliminary."
        )
        return (FAIL, f"{unfinished} {failures}") if failed else (OPEN, unfinished)
    if failed:
        return FAIL, f"Do not trust this result yet. {failures}"
    unchecked = f" Not checked: {', '.join(left)}." if left else ""
    if warnings := view.summary["warnings"]:
        return WARN, f"Converged. {reservations(warnings)}{unchecked}"
    return PASS, f"Healthy: the run converged and no check fails.{unchecked}"


def checks_text(checks: Sequence[Check]) -> str:
    """Return the checks for a terminal."""
    return "\n".join(wrapped(check.finding, f"{check.verdict:13}{check.name:13}") for check in checks)


def _judged(name: str, finding: str, faults: Sequence[str]) -> Check:
    return Check(name, FAIL if faults else PASS, " ".join([finding, *faults]).strip())


def _sampler_checks(view: RunView) -> list[Check]:
    """Return the figures behind `converged`. A run mends them as it goes, so only a finished one can fail."""
    own = {"convergence": _convergence, "weights": _weights, "audit": _audit, "waveforms": _waveforms}
    if not view.summary["iterations"]:
        return [Check(name, OPEN, "The first iteration has not ended.") for name in own]
    if not view.finished:
        return [Check(name, OPEN, check(view.summary)[0]) for name, check in own.items()]
    return [_judged(name, *check(view.summary)) for name, check in own.items()]


def _convergence(summary: _Summary) -> _Finding:
    """Pass on every fault that the run found, in its own words."""
    last, n_iterations = summary["iterations"][-1], len(summary["iterations"])
    moved = (
        f", which moved no marginal by more than {last['jsd']:.2g} bit (limit {MAX_JSD})" if n_iterations > 1 else ""
    )
    return (
        f"{last['effective_samples']:.0f} effective samples after iteration {n_iterations}{moved}.",
        [fault_warning(fault)["message"] for fault in summary.get("faults", ())],
    )


def _weights(summary: _Summary) -> _Finding:
    size, dominance = (summary["iterations"][-1][key] for key in ("effective_samples", "dominance"))
    return (
        f"The heaviest point has {np.sqrt(dominance / size):.2%} of the importance weight, and "
        f"{dominance:.1%} of the sum of squared weights (limit {MAX_SHARE:.0%}).",
        [] if dominance <= MAX_SHARE else ["Raise [run] max_iterations."],
    )


def _audit(summary: _Summary) -> _Finding:
    error, remedy = summary["audit_max_error"], ["Set [likelihood] sum = full or, if it is set, check the model."]
    if error is None:
        return "No audit has given a figure.", remedy
    return (
        f"ln L differs from the full sum by at most {error:.2g} (limit {MAX_ERROR}).",
        [] if error <= MAX_ERROR else remedy,
    )


def _waveforms(summary: _Summary) -> _Finding:
    if not summary["failed_waveforms"]:
        return "The model failed at none of the grid points.", []
    kept = summary["iterations"][summary["iterations"][-1]["first_kept"] :]
    share = sum(record["failed_waveforms"] for record in kept) / sum(record["points"] for record in kept)
    return (
        f"The model failed at {summary['failed_waveforms']} of all grid points, and at {share:.2%} of the "
        f"posterior's (limit {MAX_FAILED:.1%}).",
        [] if share <= MAX_FAILED else ["Narrow [prior] to where the model works."],
    )
