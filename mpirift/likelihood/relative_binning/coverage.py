"""How relative binning allows for the holes in the data, for signals like one fiducial waveform.

(d|h) is exact whatever the holes are. In (h|h), a hole beside which little of the signal is measured only weights each
frequency by the share of the time about t(f) that is observed. The part g of a signal that passes near the other holes
is cut out by a fade, and treated exactly by an `EdgeSummary`. What is left is far from those holes, so that

    (h|h) = [(h|h) - (g|g)] as if they were not there, plus (g|g).

Times count from the fiducial merger. Axis e runs over the edges of the observed intervals, in order.
"""

from dataclasses import dataclass

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.data.time_series import observed_share
from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.lisa.fade import Fade
from mpirift.numerics.arrays import Range, Real

#: The error in ln L that the holes which only weight frequencies may make together, in quadrature.
_MINOR, _MINOR_IN_SEARCH = 0.008, 0.1
#: A search can bear to be pulled by a few in ln L, since its peaks are climbed again. So that error counts this much.
_PULL_IN_SEARCH = 0.03
#: A ringdown that the data see in part may end this many times as long after the fiducial merger as that one's does.
_LATER = 1.25


@dataclass(frozen=True, eq=False)
class Slivers:
    """What the holes do to the ringing of a template that the band cuts off.

    That ringing has a power of 1 / (2 T sin(pi t / T))^2 times the SNR^2 per hertz at the cut, where T is the circle's
    length and t counts from when the mode passes that frequency. If that time is observed, the holes take as much from
    (h|h) as a sliver of the band holds. If it is not, the observed times add as much.
    """

    #: The first and the last Fourier bin, and their spacing.
    end_b: Real
    spacing: float
    #: The width that each mode loses at each end, in Fourier bins. It is negative for a gain.
    lost_mb: Real

    @classmethod
    def of(cls, cumulative: CumulativeSnr, spectrum: Spectrum) -> Slivers:
        """Integrate the ringing of a signal that merges at the spectrum's epoch."""
        end_b, spacing = spectrum.f[[0, -1]], float(spectrum.f[1] - spectrum.f[0])
        time_mb = spectrum.epoch + np.array([np.interp(end_b, cumulative.f, time_f) for time_f in cumulative.time_mf])
        angle_iemb = np.pi * spacing * np.subtract.outer(spectrum.observation.series.edge_ib, time_mb)
        # The cotangent is rounded off within a cycle of an edge.
        cotangent_iemb = np.sin(2 * angle_iemb) / 2 / (np.sin(angle_iemb) ** 2 + (np.pi * spacing / end_b) ** 2)
        lost_mb = np.diff(cotangent_iemb, axis=1).sum(axis=(0, 1)) / (4 * np.pi)
        # Nuisances can take all of (h|h), exactly. A loss that is a little too large would then make it negative.
        return cls(end_b, spacing, np.minimum(lost_mb, 0.0) if spectrum.nuisance_rcf.size else lost_mb)

    def corrected(self, f: Real, share_mf: Real | float) -> Real | float:
        """Return the share of each mode that is observed at some Fourier bins, with the slivers allowed for."""
        for inward_f, lost_m in zip(
            abs(f - self.end_b[:, None]) / self.spacing, self.lost_mb.T[..., None], strict=True
        ):
            if inward_f.min() < max(lost_m.max(), 0.5):
                share_mf = share_mf * np.clip(inward_f + 1 - lost_m, 0, 1) + np.maximum(-lost_m, 0) * (inward_f < 0.5)
        return share_mf


@dataclass(frozen=True, eq=False)
class Coverage:
    """The fade of the whole signal, the observed intervals, and the fade that cuts out each g."""

    fade: Fade
    edge_ib: Real
    near_holes: list[Fade]
    #: If the merger lies in a hole, the sums do not hold for a signal whose ringdown is still heard at this time.
    hidden_until: float = np.inf
    slivers: Slivers | None = None

    @classmethod
    def of(cls, cumulative: CumulativeSnr, spectrum: Spectrum, snr: float, refinement: int | None) -> Coverage:
        """Sort the holes for a signal that merges at the spectrum's epoch. A search has no `refinement`."""
        fade, edge_ib = cumulative.fade, spectrum.observation.series.edge_ib - spectrum.epoch
        edge_e, flat_ib = edge_ib.ravel(), fade.sweep.unfaded(edge_ib, fade.depth)
        length_e = np.repeat(np.diff(edge_e, prepend=-np.inf, append=np.inf)[::2], 2)[1:-1]
        # Weighting errs by about what one radian of the signal holds, or a shorter hole.
        radian_e = 0.25 / fade.sweep.frequency(edge_e) + fade.sweep.ringdown / 4
        share_e, leverage_e = cumulative.measured(edge_e - radian_e, edge_e + radian_e)
        # Near a best fit that acts on the difference of two signals, whose SNR^2 there is the leverage or their own.
        # A search has no best fit yet, and is pulled aside by the error in the whole signal. Beside a long hole it also
        # misjudges how much is seen, since its fiducial waveform passes at another time.
        error_e = np.minimum(leverage_e, snr**2 * share_e)
        if refinement is None:
            error_e = snr**2 * share_e * np.maximum(_PULL_IN_SEARCH * leverage_e, 0.1 * np.isin(edge_e, flat_ib))
        square_e = (error_e * np.minimum(length_e / radian_e, 1)) ** 2
        order, limit = np.argsort(square_e), _MINOR_IN_SEARCH if refinement is None else _MINOR / 3**refinement
        major_e = edge_e[np.sort(order[square_e[order].cumsum() > limit**2])]

        near_holes = list[Fade]()
        for first, last in flat_ib.tolist():
            for span in _spans(major_e[(first <= major_e) & (major_e <= last)], edge_ib, (first, last), fade):
                near_holes.append(fade.sweep.fade(np.array([span]), fade.depth))
        is_observed = spectrum.observation.series.is_observed(np.array(spectrum.epoch))
        resumed = np.inf if is_observed else edge_e[edge_e >= 0].min(initial=np.inf)
        return cls(fade, edge_ib, near_holes, max(resumed, _LATER * fade.heard), Slivers.of(cumulative, spectrum))

    def factors(self, f: Real, time_mf: Real) -> tuple[Real, list[tuple[int, Real]]]:
        """Return what multiplies each mode in (d|h), at frequencies that it passes at `time_mf`, and in (h|h).

        (h|h) is a sum of terms, each with a sign and such a factor.
        """
        fade_mf, first_mf, last_mf = self.fade(f), time_mf - 1 / f, time_mf + 1 / f
        before, after = np.searchsorted(self.edge_ib.ravel(), [first_mf.min(), last_mf.max()])
        is_unbroken = before == after and before % 2
        share_mf = 1.0 if is_unbroken else observed_share(self.edge_ib, first_mf, last_mf)
        seen_mf = np.sqrt(self.slivers.corrected(f, share_mf) if self.slivers else share_mf)
        return fade_mf, [(1, seen_mf * fade_mf), *((-1, seen_mf * near(f)) for near in self.near_holes)]


def _spans(major_e: Real, edge_ib: Real, flat: Range, fade: Fade) -> list[Range]:
    """Return spans of time that hold some edges, whose fades do not overlap and which end in no hole."""
    spans, top_m = list[Range](), np.zeros(1)
    for edge in major_e.tolist():
        # A hole that the fade does not reach into is taken whole.
        i = int(np.searchsorted(edge_ib[:, 1], edge))
        hole = (edge, edge_ib[min(i + 1, len(edge_ib) - 1), 0]) if edge == edge_ib[i, 1] else (edge_ib[i - 1, 1], edge)
        first, last = (edge, edge) if edge in flat else hole
        low_m, high_m = fade.sweep.fade(np.array([[first, last]]), fade.depth).band_mb().T
        if spans and (low_m < top_m).any():
            first = spans.pop()[0]
        spans.append((first, last))
        top_m = high_m
    return spans
