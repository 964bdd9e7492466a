"""The mirror symmetry about the orbital plane, h_{l,-m} = (-1)^l conj(h_lm), and what is said of modes that lack it.

The program holds only one mode of each such pair, so an asymmetric part is lost.
"""

import logging
import math
from collections.abc import Sequence

import numpy as np

from mpirift.errors import WaveformError
from mpirift.numerics.arrays import Complex, Real
from mpirift.waveforms.harmonics import Mode

logger = logging.getLogger("mpirift")

#: An asymmetry above the first is told, since it has an SNR of one in a loud signal. The second shows precession.
_NOTICEABLE, _MOST_IF_ALIGNED = 1e-3, 0.1

#: The largest asymmetry that this process has told of, by model.
_told: dict[str, float] = {}


def mirror_asymmetry(modes: Sequence[Mode], direct_mx: Complex, opposite_mx: Complex) -> float:
    """Return the size of the part of some modes (l, m) and (l, -m) that lacks mirror symmetry, over that of all."""
    mirrored_mx = mirrored(modes, opposite_mx)
    both = np.hypot(np.linalg.norm(direct_mx), np.linalg.norm(mirrored_mx))
    return float(np.linalg.norm(direct_mx - mirrored_mx) / (np.sqrt(2) * both)) if both else 0.0


def asymmetry_in_time(modes: Sequence[Mode], t: Real, direct_mt: Complex, opposite_mt: Complex) -> float:
    """Return the same, with each time weighted by the energy that is radiated then."""
    return mirror_asymmetry(
        modes, *(np.diff(strain_mt) / np.sqrt(np.diff(t)) for strain_mt in (direct_mt, opposite_mt))
    )


def mirrored(modes: Sequence[Mode], strain_mx: Complex) -> Complex:
    """Return the modes of the opposite m that the symmetry would give."""
    return np.array([(-1) ** ell for ell, _ in modes])[:, None] * np.conj(strain_mx)


def warn_of_asymmetry(model: str, asymmetry: float) -> None:
    """Log a noticeable asymmetry, and again only if a later one is twice as large."""
    if asymmetry > max(_NOTICEABLE, 2 * _told.get(model, 0.0)):
        _told[model] = asymmetry
        logger.warning(
            "The modes of %s lack the mirror symmetry about the orbital plane by %.2g%% of their amplitude. That part "
            "is lost, which matters from an SNR of about %d.",
            model,
            100 * asymmetry,
            math.ceil(1 / asymmetry),
        )


def require_symmetry(model: str, asymmetry: float) -> None:
    """Warn of the asymmetry of a model that should have none, or raise WaveformError if it is large."""
    if asymmetry > _MOST_IF_ALIGNED:
        raise WaveformError(
            f"the modes of negative m differ from the mirror images of the others by {asymmetry:.0%} of the amplitude. "
            "If the binary precesses, it needs a plug-in marked with @time_domain(precessing=True)"
        )
    warn_of_asymmetry(model, asymmetry)
