"""The eight octants of LISA's frame, among which a short signal can hardly tell."""

from collections.abc import Mapping

import numpy as np

from mpirift.lisa import frames
from mpirift.numerics.arrays import Real

#: Each mode's place in the LISA frame, in the order of the summary's `sky_mode_weights`.
MODE_NAMES = (
    "best fit",
    "turned 90°",
    "turned 180°",
    "turned 270°",
    "reflected",
    "reflected, turned 90°",
    "reflected, turned 180°",
    "reflected, turned 270°",
)


def mode_of(columns: Mapping[str, Real] | Mapping[str, float], best_fit: Mapping[str, float]) -> np.ndarray:
    """Return the sky mode of each sample, counted from that of `best_fit`."""
    return frames.sky_mode(
        np.asarray(columns["lisa_longitude"]),
        np.asarray(columns["lisa_latitude"]),
        best_fit["lisa_longitude"],
        best_fit["lisa_latitude"],
    )
