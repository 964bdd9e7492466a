"""The entries of `warnings` in summary.json, and the verdict that they add up to."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypedDict

from mpirift.errors import InputError
from mpirift.io.result import read_summary

#: Words that tell the kind of a run's own fault. Any other is of the kind "convergence".
_FAULT_KINDS = {"audit": "audit", "model failed": "waveforms", "dominates": "weights"}


class RunWarning(TypedDict):
    """One check that failed. `key` is the setting to look at, as in "[prior] spin_1z"."""

    kind: str
    key: str
    #: Whether it speaks against the result. A bound that the user chose does not.
    serious: bool
    message: str


def fault_warning(fault: str) -> RunWarning:
    """Return the entry for a reason why a run has not converged. Its key is the setting that the sentence names."""
    kind = next((kind for words, kind in _FAULT_KINDS.items() if words in fault), "convergence")
    named = re.search(r"\[prior](?= to )|\[\w+] \w+", fault)
    key = named[0] if named else "[run] max_iterations" if kind == "convergence" else "[waveform] model"
    return RunWarning(kind=kind, key=key, serious=True, message=f"{fault[0].upper()}{fault[1:]}.")


def stored_warnings(folder: Path) -> list[RunWarning] | None:
    """Return the warnings of the run in `folder`, or None if it has no summary that lists them."""
    try:
        return read_summary(folder).get("warnings")
    except InputError:
        return None


def check_name(kind: str) -> str:
    """Return a kind as it is written in a sentence."""
    return "SNR" if kind == "snr" else kind


def distrust(kinds: Iterable[str]) -> str:
    """Return the sentence that names the checks that fail."""
    names = list(dict.fromkeys(map(check_name, kinds)))
    return f"{'This check fails' if len(names) == 1 else 'These checks fail'}: {', '.join(names)}."


def reservations(warnings: Sequence[RunWarning]) -> str:
    """Return the verdict on a result that has warnings, none of them serious."""
    keys = dict.fromkeys(warning["key"] for warning in warnings)
    if all(key.startswith("[prior]") for key in keys):
        return f"The result can be trusted for the prior that you chose, but it depends on {' and '.join(keys)}."
    return f"No check speaks against the result, but see the warnings about {' and '.join(keys)}."


def in_brief(warnings: Iterable[RunWarning]) -> str:
    """Return the kinds and keys for a cell of a table. Serious kinds are in capitals."""
    cells = (f"{item['kind'].upper() if item['serious'] else item['kind']} {item['key']}" for item in warnings)
    return "; ".join(dict.fromkeys(cells))
