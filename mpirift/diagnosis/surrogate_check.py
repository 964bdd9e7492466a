"""What the result says of a costly model's surrogate."""

from collections.abc import Mapping
from typing import Any

from mpirift.diagnosis.warning import RunWarning

#: A jitter of this SNR can hide an error of the surrogate that moves the posterior by a good part of its width.
_LARGE_JITTER = 0.5


def check_surrogate(surrogate: Mapping[str, Any]) -> tuple[str, tuple[RunWarning, ...]]:
    """Return the finding and any warning for the entry `surrogate` of summary.json."""
    if not surrogate["used"]:
        return f"The model was called at every grid point, and no surrogate was used: {surrogate['fallback']}.", ()
    if not surrogate["audits"] or (audit := surrogate["audits"][-1])["excess"] is None:
        return "The surrogate has not been audited.", ()
    finding = (
        f"The grids were evaluated on a surrogate, from {surrogate['calls']} calls of the model. Its error has an SNR "
        f"of {audit['error_snr']:.2g}, beside the model's own jitter of {audit['jitter_snr']:.2g}."
    )
    if audit["jitter_snr"] < _LARGE_JITTER:
        return finding, ()
    message = (
        f"{finding} The surrogate averages over that jitter, but could hide an error as large: the posterior may be "
        f"displaced by up to {audit['residual_snr']:.1g} of its standard deviation."
    )
    return "", (RunWarning(kind="surrogate", key="[waveform] model", serious=False, message=message),)
