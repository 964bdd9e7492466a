"""Places in the fast coordinates (axis a) about which the posterior has its modes, and the symmetries between them."""

from dataclasses import dataclass, field

import numpy as np

from mpirift.numerics.arrays import Integer, Real
from mpirift.parameters.parameter_space import shortest_offset
from mpirift.sampling.weights import effective_size

#: With this many effective samples, a point counts for as much as all of its images: the symmetry is not exact.
_OUTWEIGHS_IMAGES = 4000


@dataclass(frozen=True, eq=False)
class Anchors:
    """Each point belongs to the nearest place."""

    place_ad: Real
    period_d: Real
    #: The posterior about each place mirrors that about the first, with the offsets times these signs. There are no
    #: rows if it has no such symmetry.
    sign_ad: Real = field(default_factory=lambda: np.zeros((0, 0)))

    def nearest(self, fast_nd: Real) -> tuple[Integer, Real]:
        """Return each point's anchor and its offset from it."""
        offset_nad = shortest_offset(fast_nd[:, None] - self.place_ad, self.period_d)
        anchor_n = np.einsum("nad,nad->na", offset_nad, offset_nad).argmin(axis=1)
        return anchor_n, offset_nad[np.arange(len(fast_nd)), anchor_n]

    def folded(self, fast_nd: Real) -> tuple[Integer, Real]:
        """Return each point's anchor and its offset from it or, under a symmetry, those of its image at the first."""
        anchor_n, offset_nd = self.nearest(fast_nd)
        return (0 * anchor_n, offset_nd * self.sign_ad[anchor_n]) if self.sign_ad.size else (anchor_n, offset_nd)

    def with_images(self, fast_nd: Real, weight_n: Real) -> tuple[Real, Real]:
        """Return weighted points and their images, which tell a fit as much as that many times the points."""
        if not (n_anchors := len(self.sign_ad)):
            return fast_nd, weight_n
        size, anchor_n = effective_size(weight_n), self.nearest(fast_nd)[0]
        # Each anchor keeps its weight, as far as that is known.
        share_a = np.bincount(anchor_n, weight_n / weight_n.sum(), n_anchors) * size + n_anchors
        is_own_an = np.arange(n_anchors)[:, None] == anchor_n
        weight_an = weight_n * ((share_a / share_a.sum())[:, None] + is_own_an * size / _OUTWEIGHS_IMAGES)
        image_and = self.place_ad[:, None] + self.sign_ad[:, None] * self.folded(fast_nd)[1]
        return image_and.reshape(weight_an.size, -1), weight_an.ravel()
