"""Array types, and the letters that name their axes.

An array's name ends in its axes: `strain_cf` is indexed by channel, then frequency.

    c  channel (A, E, T)       f  frequency bin or node      m  mode
    p  plus or cross           s  spacecraft                 t  time
    x  Cartesian component     n  point or sample            d  dimension of a point
    k  component of a mixture
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Real = NDArray[np.float64]
Complex = NDArray[np.complex128]
Integer = NDArray[np.int64]
Boolean = NDArray[np.bool_]


Range = tuple[float, float]


#: Frequencies handled at once, so that the work stays in the processor's cache.
BLOCK = 8192


def blocks(end: int, start: int = 0, size: int = BLOCK) -> Iterator[slice]:
    """Cut the indices from `start` to `end` into slices of at most `size`."""
    return (slice(first, min(first + size, end)) for first in range(start, end, size))


def task_size(n_bins: int) -> int:
    """Return how many of `n_bins` to send to a rank at once. Sums must not depend on the ranks, so nor does this."""
    return BLOCK * min(max(n_bins // (16 * BLOCK), 1), 6)
