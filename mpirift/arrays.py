"""Array types, and the letters that name their axes.

An array's name ends in its axes: `strain_cf` is indexed by channel, then frequency.

    c  channel (A, E, T)       f  frequency bin or node      m  mode
    p  plus or cross           s  spacecraft                 t  time
    x  Cartesian component     n  point or sample            d  dimension of a point
    k  component of a mixture
"""

import numpy as np
from numpy.typing import NDArray

Real = NDArray[np.float64]
Complex = NDArray[np.complex128]
Integer = NDArray[np.int64]
Boolean = NDArray[np.bool_]
