"""The first proposal on the sky, fitted at the best masses and spins, where a position costs no waveform.

The peaks of the profile likelihood are a poor guide to it: the distance prior often favours other parts of a sky mode.
And with the (2,2) mode alone, the marginal likelihood has a cusp wherever the source would look face-on. It falls as
r^(-3/2) from a core about 1 / SNR wide, and can hold much of the weight. A grid would find it only by luck.
Positions are LISA-frame longitudes and latitudes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mpirift.likelihood.marginalisation.marginaliser import MAXIMISE
from mpirift.likelihood.profile_likelihood import ProfileLikelihood
from mpirift.likelihood.relative_binning.binned_sum import Ratio
from mpirift.lisa import frames
from mpirift.numerics.arrays import Integer, Real, blocks
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.runtime.pool import Pool
from mpirift.sampling.anchors import Anchors
from mpirift.sampling.mixture import Mixture
from mpirift.sampling.multi_start import NEGLIGIBLE, tempered_draw
from mpirift.sampling.optimiser import Peak
from mpirift.sampling.proposal import fitted_fast
from mpirift.sampling.weights import effective_size, normalised, tempering

_N_POINTS, _PUFF = 768, 0.3
#: The sky modes count as mirror images if ln L scatters among them by less than this.
_SYMMETRIC = 2.5


class _Feature(NamedTuple):
    """A peak or a cusp: its position, the covariance of its core, and the best ln L there."""

    sky_d: Real
    covariance_dd: Real
    ln_likelihood: float


def _over_sky(profile: ProfileLikelihood, task: tuple[Ratio, Real, Integer]) -> Real:
    return profile.over_sky(*task)["ln_marginal"]


def scan_sky(profile: ProfileLikelihood, pool: Pool, ratio: Ratio, sky_nd: Real, seed_n: Integer | None = None) -> Real:
    """Return the best ln L or, with seeds, ln L_marg at many positions, which the ranks share."""
    seed_n = np.full(len(sky_nd), MAXIMISE) if seed_n is None else seed_n
    tasks = [(ratio, sky_nd[part], seed_n[part]) for part in blocks(len(sky_nd), size=32)]
    return np.concatenate(pool.gather(_over_sky, profile, tasks))


def _face_on(profile: ProfileLikelihood, ratio: Ratio, sky_nd: Real, delay: float) -> Real:
    """Return the best ln L of the (2,2) mode seen face-on and face-off, shape (position, helicity)."""
    by_sky = profile.sum.ratio_overlaps(ratio, profile.sky.ecliptic(sky_nd))
    overlap_na, norm_naa = map(np.array, zip(*(item.quadratic_form(profile.sum.bins.f, delay) for item in by_sky)))
    overlap_nka, norm_nkaa = (
        overlap_na[:, :4].reshape(-1, 2, 2),
        np.stack([norm_naa[:, :2, :2], norm_naa[:, 2:4, 2:4]], 1),
    )
    return (overlap_nka * np.linalg.solve(norm_nkaa, overlap_nka[..., None])[..., 0]).sum(axis=2) / 2


def _find_cusps(profile: ProfileLikelihood, pool: Pool, ratio: Ratio, delay: float) -> list[_Feature]:
    """Return the cusp nearest to the best face-on fit among positions all over the sky, and those at its images."""
    sky_nd = profile.sky.spread(96)
    best_d = sky_nd[_face_on(profile, ratio, sky_nd, delay).max(axis=1).argmax()]
    images = profile.sky.images(_find_cusp(profile, (ratio, best_d, delay)).sky_d)
    return pool.gather(_find_cusp, profile, [(ratio, sky_d, delay) for sky_d in images])


def _find_cusp(profile: ProfileLikelihood, task: tuple[Ratio, Real, float]) -> _Feature:
    """Climb the face-on likelihood from a position, by Newton's method."""
    ratio, sky_d, delay = task
    tiny, stencil_nd = 1e-3, np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1], [1, 1]])
    ln_l_nk = _face_on(profile, ratio, sky_d + tiny * stencil_nd, delay)
    helicity = ln_l_nk[0].argmax()
    for _ in range(20):
        here, east, west, north, south, corner = ln_l_nk[:, helicity]
        mixed = east + north - here - corner
        curvature_dd = np.array([[2 * here - east - west, mixed], [mixed, 2 * here - north - south]]) / tiny**2
        values, axes = np.linalg.eigh(curvature_dd)
        covariance_dd = axes / (abs(values) + 4) @ axes.T
        gradient_d = np.array([east - west, north - south]) / (2 * tiny)
        step_d = covariance_dd @ gradient_d
        if step_d @ gradient_d < 0.05:
            break
        trial_nd = sky_d + np.outer(min(1, 0.3 / abs(step_d).max()) * 0.4 ** np.arange(3), step_d)
        sky_d = profile.sky.space.confined(trial_nd[_face_on(profile, ratio, trial_nd, delay)[:, helicity].argmax()])
        ln_l_nk = _face_on(profile, ratio, sky_d + tiny * stencil_nd, delay)
    return _Feature(sky_d, covariance_dd, profile.over_sky(ratio, sky_d[None])["log_likelihood"][0])


class _ModeOffsets:
    """Each sky mode has its own best masses. This is the ln L that it would gain with those, over the best peak's."""

    def __init__(self, profile: ProfileLikelihood, peaks: Sequence[Peak], ratio: Ratio) -> None:
        sky_kd = np.array([profile.split(peak.point_d)[1] for peak in peaks])
        self._direction_kx = frames.direction(*sky_kd.T)
        self._offset_k = [peak.top for peak in peaks] - profile.over_sky(ratio, sky_kd)["log_likelihood"]

    def __call__(self, sky_nd: Real) -> Real:
        cosine_nk = frames.direction(*sky_nd.T) @ self._direction_kx.T
        return np.where(cosine_nk.max(axis=-1) > np.cos(0.7), self._offset_k[cosine_nk.argmax(axis=-1)], 0.0)


def _core_width(feature: _Feature) -> float:
    return np.linalg.det(feature.covariance_dd) ** 0.25


def _distinct_cusps(cusps: Sequence[_Feature], floor: float, offsets: _ModeOffsets) -> list[_Feature]:
    """Return the cusps whose ln L lies above `floor`, each once."""
    found = list[_Feature]()
    for cusp in cusps:
        cusp = cusp._replace(ln_likelihood=cusp.ln_likelihood + float(offsets(cusp.sky_d)))
        is_repeated = any(np.allclose(cusp.sky_d, other.sky_d, atol=_core_width(cusp)) for other in found)
        if not is_repeated and cusp.ln_likelihood > floor:
            found.append(cusp)
    return found


def _covering(space: ParameterSpace, peaks: Sequence[_Feature], cusps: Sequence[_Feature]) -> Mixture:
    """Return a component over the whole sky, one on each peak, and a ladder of ever wider ones on each cusp.

    Their weights follow L^(1/4), so that the low ones are explored too.
    """
    top = max(peak.ln_likelihood for peak in peaks)
    # Each row holds a weight, a mean, a covariance, the least share of the draws, and whether a fit leaves it in place.
    rows = [(0.02, space.bounds_bd.mean(axis=0), np.diag([2.5, 0.7]) ** 2, 0.003, True)]
    for peak in peaks:
        tempered = np.exp((peak.ln_likelihood - top) / 4)
        rows.append((tempered, peak.sky_d, peak.covariance_dd, 0.004 * min(np.exp(2) * tempered, 1), False))
    for cusp in cusps:
        tempered = np.exp(min(cusp.ln_likelihood - top, 0) / 4)
        floor = 0.0015 * min(np.exp(2.5) * tempered, 1)
        scales = 1.3 * 3.0 ** np.arange(np.clip(np.log(0.1 / _core_width(cusp)) / np.log(3), 1, 6))
        rows += [(0.15 * tempered, cusp.sky_d, cusp.covariance_dd * scale**2, floor, True) for scale in scales]
        rows.append((0.5 * tempered, cusp.sky_d, np.eye(2) * 0.2**2, floor, False))
    weight_k, mean_kd, covariance_kdd, floor_k, anchored_k = map(np.array, zip(*rows, strict=True))
    return Mixture(weight_k / weight_k.sum(), mean_kd, covariance_kdd, space.period_d, floor_k, anchored_k)


def _anchors(profile: ProfileLikelihood, pool: Pool, peak: Peak, ratio: Ratio, rng: np.random.Generator) -> Anchors:
    """Return the peak's eight sky modes. They mirror each other if LISA hardly moves while it sees the signal."""
    sky, fast_d = profile.sky, profile.space.fast_d
    sky_d, covariance_dd = peak.centre_d[fast_d], peak.covariance_dd[np.ix_(fast_d, fast_d)]
    sky_nd = np.vstack([sky.images(tempered_draw(sky.space, sky_d, covariance_dd, rng)) for _ in range(4)])
    ln_l_na = scan_sky(profile, pool, ratio, sky_nd, rng.integers(2**32, size=len(sky_nd))).reshape(4, -1)
    anchors = sky.anchors(sky_d)
    return anchors if ln_l_na.std(axis=1).min() < _SYMMETRIC else replace(anchors, sign_ad=anchors.sign_ad[:0])


def sky_proposal(
    profile: ProfileLikelihood, pool: Pool, peaks: Sequence[Peak], ratio: Ratio, rng: np.random.Generator
) -> tuple[Mixture, Anchors]:
    """Return a mixture on the sky, and its modes. `ratio` is that of the first peak, which is the highest."""
    space, fast_d = profile.sky.space, profile.space.fast_d
    anchors = _anchors(profile, pool, peaks[0], ratio, rng)
    offsets = _ModeOffsets(profile, peaks[:1] if anchors.sign_ad.size else peaks, ratio)

    def ln_posterior(sky_nd: Real) -> Real:
        seed_n = rng.integers(2**32, size=len(sky_nd))
        return scan_sky(profile, pool, ratio, sky_nd, seed_n) + offsets(sky_nd) + space.ln_prior(sky_nd)

    cusps = _find_cusps(profile, pool, ratio, peaks[0].value["lisa_time"] - profile.epoch)
    on_sky = [_Feature(peak.centre_d[fast_d], peak.covariance_dd[np.ix_(fast_d, fast_d)], peak.top) for peak in peaks]
    mixture = _covering(space, on_sky, _distinct_cusps(cusps, peaks[0].top - NEGLIGIBLE, offsets))
    for _ in range(4):
        sky_nd, valid_n = mixture.draw(_N_POINTS, _PUFF, rng)
        sky_nd = sky_nd[valid_n & (abs(space.columns(sky_nd)["lisa_latitude"]) < np.pi / 2)]
        ln_weight_n = ln_posterior(sky_nd) - mixture.ln_density(sky_nd, _PUFF)
        if effective_size(normalised(ln_weight_n)) > 0.5 * _N_POINTS:
            break
        mixture = fitted_fast(mixture, anchors, sky_nd, normalised(tempering(ln_weight_n, 100) * ln_weight_n), rng)
    # Where the posterior is above 0.002 of an isotropic one over much of the sky, more draws must cover all of it.
    even_nd, floor_k = profile.sky.spread(128), mixture.floor_k.copy()
    ln_isotropic_n = np.log(np.cos(space.columns(even_nd)["lisa_latitude"]) / (4 * np.pi))
    ln_evidence = np.logaddexp.reduce(ln_weight_n) - np.log(_N_POINTS)
    floor_k[0] += 0.15 * np.mean(ln_posterior(even_nd) - ln_evidence - ln_isotropic_n > np.log(2e-3))
    return replace(mixture, floor_k=floor_k), anchors
