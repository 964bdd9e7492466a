"""Look for the posterior's bulk away from its peaks.

A wide region of lower likelihood can outweigh every peak, and no climb ends there. That happens where the signal is
faint, or so short that LISA hardly moves while it lasts.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mpirift.inference.segments import FAINT_SNR
from mpirift.lisa import frames
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.sampling.clustered_proposal import ClusteredProposal
from mpirift.sampling.mixture import Mixture
from mpirift.sampling.optimiser import Peak
from mpirift.sampling.proposal import Proposal

#: The standard deviations of eight Gaussians that together cover the sky, and their latitude.
_SKY_WIDTHS, _SKY_LATITUDE = np.array([0.55, 0.4]), 0.6
#: The prior's share of a faint signal's defensive mixture.
_PRIOR_SHARE = 0.3


def _over_prior(space: ParameterSpace, peaks: Sequence[Peak], period_d: Real) -> Mixture:
    """Return a Gaussian over the whole prior of the slow coordinates, but near the peaks' chirp masses."""
    point_nd, is_mass_d = np.array([peak.point_d for peak in peaks]), space.mask("ln_chirp_mass")
    bounds_bd = np.where(is_mass_d, [point_nd.min(axis=0) - 0.3, point_nd.max(axis=0) + 0.5], space.bounds_bd)
    low_d, high_d = np.clip(bounds_bd, *space.bounds_bd)[:, space.slow_d]
    return Mixture.on((low_d + high_d)[None] / 2, np.ones(1), 0.3 * (high_d - low_d), period_d)


def with_scout(
    proposal: ClusteredProposal, peaks: Sequence[Peak], space: ParameterSpace, rng: np.random.Generator
) -> ClusteredProposal:
    """Return the first proposal with a scout, if the best cluster's `peaks` may not show its bulk."""
    best, *others = proposal.parts
    anchors, on_sky = best.transport.anchors, best.fast
    wide = replace(best.defensive, covariance_kdd=2 * best.defensive.covariance_kdd)
    is_static, is_faint = anchors.sign_ad.size > 0, peaks[0].top < FAINT_SNR**2 / 2
    if is_static:
        middle_ad = frames.sky_images(anchors.place_ad[0, 0], _SKY_LATITUDE)
        whole_sky = Mixture.on(middle_ad, np.ones(len(middle_ad)), _SKY_WIDTHS, anchors.period_d)
        on_sky = on_sky.joined(whole_sky, 0.5) if is_faint else whole_sky
    if is_faint:
        over_prior = _over_prior(space, peaks, wide.period_d)
        # The defensive mixture is never refitted, so every later grid looks there too.
        best = replace(best, defensive=best.defensive.joined(over_prior, _PRIOR_SHARE))
        wide = wide.joined(over_prior, 1 - _PRIOR_SHARE)
    scouts = [Proposal.first(wide, on_sky, anchors, rng, space.trends)] if is_static or is_faint else []
    return ClusteredProposal([best, *others], proposal.weight_k, scouts)
