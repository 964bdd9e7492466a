"""How relative binning allows for the holes in the data, for signals like one fiducial waveform.

(d|h) is exact whatever the holes are. In (h|h), a hole beside which little of the signal is measured only weights each
frequency by the share of the time about t(f) that is observed. The others are taken out exactly, as `EdgeSummary`s.
Times count from the fiducial merger. Axis e runs over the edges of the observed intervals, in order.
"""

from dataclasses import dataclass

import numpy as np

from mpirift.data.inner_product import memory
from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import observed_share
from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.lisa.fade import Fade
from mpirift.numerics.arrays import Range, Real

#: The error in ln L that the holes which only weight frequencies may make together, in quadrature.
_MINOR, _MINOR_IN_SEARCH = 0.008, 0.1
#: Stands for the ends of time, between which shares are still exact to a millisecond.
_FOREVER = 1e11


@dataclass(frozen=True, eq=False)
class HoleGroup:
    """Holes (axis n) that lie within the noise's memory of each other, and the edges between which they are exact."""

    hole_nb: Real
    edges: Range


@dataclass(frozen=True, eq=False)
class Coverage:
    """The fade, the intervals that are left by the minor holes, and the groups of the others."""

    fade: Fade
    kept_ib: Real
    groups: list[HoleGroup]

    @classmethod
    def of(cls, cumulative: CumulativeSnr, spectrum: Spectrum, snr: float, refinement: int | None) -> "Coverage":
        """Sort the holes for a signal that merges at the spectrum's epoch. A search has no `refinement`."""
        fade, edge_ib = cumulative.fade, spectrum.observation.series.edge_ib - spectrum.epoch
        edge_e, flat_ib = edge_ib.ravel(), fade.sweep.unfaded(edge_ib, fade.depth)
        hole_nb = np.concatenate([[-_FOREVER], edge_e, [_FOREVER]]).reshape(-1, 2)
        hole_e = (np.arange(edge_e.size) + 1) // 2
        # Weighting errs by about what one radian of the signal holds, or a shorter hole.
        radian_e = 0.25 / fade.sweep.frequency(edge_e) + fade.sweep.ringdown / 4
        share_e, leverage_e = cumulative.measured(edge_e - radian_e, edge_e + radian_e)
        # Near a best fit that acts on the difference of two signals, whose SNR^2 there is the leverage or their own.
        # A search has no best fit yet, and is pulled aside by the error in the whole signal.
        # Beside a long hole it also misjudges how much is seen, since its fiducial waveform passes at another time.
        error_e = np.minimum(leverage_e, snr**2 * share_e)
        if refinement is None:
            error_e = snr**2 * share_e * np.maximum(leverage_e, 0.1 * np.isin(edge_e, flat_ib))
        square_n = np.bincount(hole_e, (error_e * np.minimum(np.diff(hole_nb)[hole_e, 0] / radian_e, 1)) ** 2)
        order, is_major_n = np.argsort(square_n), np.empty(square_n.size, bool)
        is_major_n[order] = (
            square_n[order].cumsum() > (_MINOR_IN_SEARCH if refinement is None else _MINOR / 3**refinement) ** 2
        )
        kept_ib = np.concatenate([[-_FOREVER], hole_nb[~is_major_n].ravel(), [_FOREVER]]).reshape(-1, 2)

        # The two edges of a hole belong together, unless the signal is faded out between them.
        flat_e, groups = np.searchsorted(flat_ib[:, 0], edge_e, side="right"), list[list[int]]()
        for e in np.flatnonzero(is_major_n[hole_e] & (edge_e <= flat_ib[-1, 1])).tolist():
            last = groups[-1][-1] if groups else None
            if (
                last is None
                or flat_e[e] != flat_e[last]
                or (hole_e[e] != hole_e[last] and edge_e[e] - edge_e[last] > memory(spectrum.observation))
            ):
                groups.append([])
            groups[-1].append(e)
        return cls(
            fade,
            kept_ib,
            [HoleGroup(hole_nb[np.unique(hole_e[group])], (edge_e[group[0]], edge_e[group[-1]])) for group in groups],
        )

    def factors(self, f: Real, time_mf: Real) -> tuple[Real, Real]:
        """Return what multiplies each mode in (d|h), and in (h|h), at frequencies that it passes at `time_mf`."""
        fade_mf, first_mf, last_mf = self.fade(f), time_mf - 1 / f, time_mf + 1 / f
        before, after = np.searchsorted(self.kept_ib.ravel(), [first_mf.min(), last_mf.max()])
        if before == after and before % 2:
            return fade_mf, fade_mf
        return fade_mf, fade_mf * np.sqrt(observed_share(self.kept_ib, first_mf, last_mf))
