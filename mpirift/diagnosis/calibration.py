"""Whether a source lies where its waveform model was fitted to numerical relativity."""

from collections.abc import Mapping

import numpy as np

from mpirift.diagnosis.warning import RunWarning
from mpirift.numerics.arrays import Real
from mpirift.waveforms.interface import Model

#: A source lies beyond a range if this share of the posterior does. A spin that is barely measured never does.
_MOST = 0.5


def check_calibration(model: Model, posterior: Mapping[str, Real]) -> tuple[str, tuple[RunWarning, ...]]:
    """Return the finding, and a warning if the source lies beyond the model's calibration."""
    if not model.calibration:
        return "The model states no range of calibration.", ()
    beyond = [
        f"{share:.0%} of the posterior of {name} lies outside {low:.3g} to {high:.3g}"
        for name, (low, high) in model.calibration.items()
        if (share := np.mean((posterior[name] < low - 1e-9) | (posterior[name] > high + 1e-9))) > _MOST
    ]
    if not beyond:
        return f"The source lies within the calibration of {model.name}.", ()
    message = (
        f"The source lies beyond the calibration of {model.name}: {', and '.join(beyond)}. The model is an "
        "extrapolation there, so its error for a real signal may far exceed these intervals."
    )
    return "", (RunWarning(kind="calibration", key="[waveform] model", serious=False, message=message),)
