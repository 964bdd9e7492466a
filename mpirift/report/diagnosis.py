"""The checks of whether a run can be trusted. Each failure names the setting to change."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mpirift.inference.analysis_state import MAX_FAILED
from mpirift.inference.audit import MAX_ERROR
from mpirift.report import railing
from mpirift.report.page import FAIL, OPEN, PASS, wrapped
from mpirift.report.run_view import RunView
from mpirift.sampling.sampler import MAX_JSD, MAX_SHARE

#: Noise alone fails a check less often than this.
_FALSE_ALARM = 1e-6
#: The fall in ln L over six parameters that noise exceeds that rarely, and the one that bounds their 90% region.
_FALL_IN_NOISE, _FALL_WITHOUT_NOISE = 19.1, 5.3
#: The share of a signal by which other simulators differ from ours.
_SIMULATORS_DIFFER = 0.002
_WEAKEST_LN_BAYES_FACTOR = 5.0
_NO_DATA = "This needs the data."

_Summary = dict[str, Any]
#: What a check found, and a sentence for each fault.
_Finding = tuple[str, list[str]]


class Check(NamedTuple):
    """One check's name, its verdict, and in sentences what was found and what to do."""

    name: str
    verdict: str
    finding: str


def diagnose(view: RunView) -> list[Check]:
    """Make every check."""
    return [*_own_checks(view), _railing(view), _snr(view), _residual(view), *([_truth(view)] if view.truth else [])]


def verdict(view: RunView, checks: Sequence[Check]) -> tuple[str, str]:
    """Return the verdict on the whole run, and a sentence that gives it."""
    failed, left = ([check.name for check in checks if check.verdict == kind] for kind in (FAIL, OPEN))
    failures = f"{'This check fails' if len(failed) == 1 else 'These checks fail'}: {', '.join(failed)}."
    if not view.finished:
        unfinished = (
            "Not finished: the run is going on, or was stopped and can be resumed. All figures are preliminary."
        )
        return (FAIL, f"{unfinished} {failures}") if failed else (OPEN, unfinished)
    if failed:
        return FAIL, f"Do not trust this result yet. {failures}"
    unchecked = f" Not checked: {', '.join(left)}." if left else ""
    return PASS, f"Healthy: the run converged and no check fails.{unchecked}"


def as_text(checks: Sequence[Check]) -> str:
    """Return the checks for a terminal."""
    return "\n".join(wrapped(check.finding, f"{check.verdict:13}{check.name:13}") for check in checks)


def _judged(name: str, finding: str, faults: Sequence[str]) -> Check:
    return Check(name, FAIL if faults else PASS, " ".join([finding, *faults]).strip())


def _own_checks(view: RunView) -> list[Check]:
    """Return the checks that the run makes itself. It mends them as it goes, so only a finished run can fail them."""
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
        [f"{fault[0].upper()}{fault[1:]}." for fault in summary.get("faults", ())],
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


def _railing(view: RunView) -> Check:
    contacts = list(railing.contacts(view.posterior, view.prior, view.parameters)) if view.is_sampled else []
    faults = [
        f"The posterior is cut off at the {contact.side} bound of {contact.name}, {contact.bound:.10g}; "
        f"{contact.remedy}."
        for contact in contacts
        if contact.remedy
    ]
    if view.truth:
        faults += [
            f"The true {name}, {view.truth[name]:.9g}, is outside the prior; {railing.widening(name)}."
            for name in railing.excluded(view.prior, view.truth)
        ]
    if faults:
        return _judged("railing", "", faults)
    if not view.is_sampled:
        return Check("railing", OPEN, "There are too few samples.")
    reached = ", ".join(f"{contact.name} = {contact.bound:.6g}" for contact in contacts)
    return Check(
        "railing",
        PASS,
        f"The posterior reaches {reached}, as the physics allows, and no other bound."
        if contacts
        else "The posterior is clear of the prior's bounds and of the time window's ends.",
    )


def _snr(view: RunView) -> Check:
    recovered, ln_bayes_factor = view.summary["snr"], view.summary.get("log_bayes_factor", np.inf)
    finding = f"The best fit has SNR {recovered:.1f}"
    if view.is_sampled and ln_bayes_factor < _WEAKEST_LN_BAYES_FACTOR:
        return Check(
            "SNR",
            FAIL,
            f"{finding}, and ln of the Bayes factor is only {ln_bayes_factor:.1f}: this may be "
            "noise. Check the masses and lisa_time in [start].",
        )
    if not view.truth:
        return Check("SNR", OPEN, f"{finding}. A run with a [truth] section compares it with the expected one.")
    if view.best_fit is None or (expected := view.best_fit.expected_snr(view.truth)) is None:
        return Check("SNR", OPEN, f"{finding}. The expected one needs the data, and a model that can make the truth.")
    # Noise moves the SNR by one, and each of the other ten parameters adds one to its square.
    centre, scatter = (np.sqrt(expected**2 + 10), 5.0) if view.best_fit.spectrum.noisy else (expected, 0.3)
    offset, faults = recovered - centre, []
    if abs(offset) > scatter + _SIMULATORS_DIFFER * expected:
        faults = [
            "Part of the signal is missed; check [waveform] model and modes, the bounds in [prior], and [start]."
            if offset < 0
            else "The fit takes in more than this source; look for another signal or a glitch, "
            "and check [truth] and [noise] psd."
        ]
    return _judged("SNR", f"{finding}, and the truth {expected:.1f}.", faults)


def _residual(view: RunView) -> Check:
    if (residual := view.summary.get("residual")) is None:
        return Check("residual", OPEN, _NO_DATA)
    faults = list(residual["messages"])
    if residual["noise_free"]:
        finding = f"The data are noise-free, and the best fit leaves an SNR of {residual['residual_snr']:.2g}."
        return _judged("residual", "" if faults else finding, faults)
    variances = (f"{value:.2f} in {name}" for name, value in residual["variance"].items())
    finding = f"The whitened variance is {', '.join(variances)}"
    if view.best_fit is not None:
        excess = view.best_fit.excess
        if excess.chance < _FALSE_ALARM and excess.snr > _SIMULATORS_DIFFER * view.summary["snr"]:
            faults.append(
                f"About the merger the best fit leaves an SNR of {excess.snr:.0f} above the noise. Try "
                "another [waveform] model or more modes, or cut a glitch out with [data] gaps."
            )
        else:
            finding += ", with no excess about the merger"
    return _judged("residual", f"{finding}.", faults)


def _truth(view: RunView) -> Check:
    if view.best_fit is None or view.truth is None:
        return Check("truth", OPEN, _NO_DATA)
    if (at_truth := view.best_fit.best_ln_likelihood_at(view.truth)) is None:
        return Check("truth", OPEN, "The model cannot make a waveform at the truth.")
    fall = view.summary["max_log_likelihood"] - at_truth
    limit = _FALL_IN_NOISE if view.best_fit.spectrum.noisy else _FALL_WITHOUT_NOISE
    limit += (_SIMULATORS_DIFFER * view.summary["snr"]) ** 2 / 2
    finding = f"The best fit's ln L exceeds that at the true masses, spins and sky by {fall:z.1f}"
    if fall < -3:
        return Check("truth", FAIL, f"{finding}. The run missed the peak; widen [prior], or move [start] nearer.")
    if fall > limit:
        return Check(
            "truth",
            FAIL,
            f"{finding} (limit {limit:.1f}). The result is biased; check [waveform] model and "
            "modes, [noise] psd, and whether the data hold other signals.",
        )
    return Check("truth", PASS, f"{finding} (limit {limit:.1f}).")
