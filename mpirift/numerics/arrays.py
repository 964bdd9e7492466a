"""Array types, the letters that name their axes, and the cutting of long arrays into blocks.

An array's name ends in its axes: `strain_cf` is indexed by channel, then frequency. These hold everywhere:

    c  channel (A, E, T)       f  frequency                  m  mode
    p  plus or cross           t  time                       x  Cartesian component
    n  point or sample         d  coordinate of a point      b  lower or upper bound

A module that uses other letters says what they stand for.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Real = NDArray[np.float64]
Complex = NDArray[np.complex128]
Integer = NDArray[np.int64]
Boolean = NDArray[np.bool_]
#: A structured array, whose fields are named.
Records = NDArray[np.void]
#: A lower and an upper bound.
Range = tuple[float, float]

#: Frequencies handled at once, so that the work stays in the processor's cache.
BLOCK = 8192


def blocks(end: int, start: int = 0, size: int = BLOCK) -> Iterator[slice]:
    """Cut the indices from `start` to `end` into slices of at most `size`."""
    return (slice(first, min(first + size, end)) for first in range(start, end, size))


def task_size(n_bins: int) -> int:
    """Return how many of `n_bins` to send to a rank at once. Sums must not depend on the ranks, so nor does this."""
    return BLOCK * min(max(n_bins // (16 * BLOCK), 1), 6)
