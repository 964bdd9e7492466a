"""From the seeds of the global search to clusters of peaks, each with its own likelihood and its first proposal."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mpirift.errors import NoSignalError
from mpirift.inference.binned_landscape import BinnedLandscape
from mpirift.inference.costly_peaks import climb_sparingly, with_best_extras
from mpirift.inference.default_bounds import covering, draws_about
from mpirift.inference.first_scout import with_scout
from mpirift.inference.prepared_likelihood import PreparedLikelihood, Recipe, clustered
from mpirift.inference.problem import Problem
from mpirift.inference.ridge import defensive_mixture, trace
from mpirift.inference.seed import Seed
from mpirift.inference.segments import segment_for
from mpirift.inference.sky_proposal import sky_proposal
from mpirift.likelihood.cached_profile import ParallelMaker
from mpirift.likelihood.profile_likelihood import ProfileLikelihood
from mpirift.likelihood.templates import Templates
from mpirift.lisa.signal import barycentre_time
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter_space import ParameterSpace, shortest_offset
from mpirift.runtime.pool import Pool
from mpirift.sampling.anchors import Anchors
from mpirift.sampling.clustered_proposal import ClusteredProposal
from mpirift.sampling.multi_start import NEGLIGIBLE, Trial, climb_all, distinct, explore
from mpirift.sampling.network_proposal import NetworkProposal
from mpirift.sampling.optimiser import Peak
from mpirift.sampling.proposal import Proposal
from mpirift.sampling.weights import normalised

#: Peaks within this of the best in ln L get a cluster of their own, up to this many. Others join the nearest.
_CLUSTER_DEPTH, _MAX_CLUSTERS = 14.0, 5
#: A peak belongs to a cluster if it lies within this many standard deviations of one of its Gaussians.
_CLUSTER_RADIUS = 4.0
#: So does one if ln L half way to the cluster's best is no lower than this. A curved ridge passes far above that line.
_VALLEY = 50.0
#: The ln L below which a signal counts as faint here.
_FAINT = 400.0
#: A best fit is climbed to this share of the usual tolerance.
_POLISHED = 0.015
#: If the search's ln L errs by this much at the best fit, it can have led to a wrong peak.
_MISLEADING = 50.0
#: A best fit this little below the top in ln L, without noise and with, is not worth building the likelihood again.
_NEAR_ENOUGH = 0.005, 0.1


class Cluster(NamedTuple):
    """Peaks that share a fiducial waveform, highest first, and the likelihood about that one."""

    recipe: Recipe
    likelihood: PreparedLikelihood
    peaks: list[Peak]


class Locator:
    """Takes seeds to the whole segment of the data, and builds a likelihood for each cluster of the peaks there."""

    def __init__(
        self, problem: Problem, pool: Pool, seeds: Sequence[Seed], rng: np.random.Generator, guided: bool = True
    ) -> None:
        """Widen any default range that the seeds come near, and find their peaks in the whole segment.

        Unless `guided`, the seeds are a costly model's own, and stay where they are.
        """
        spans = draws_about(problem.prior, seeds[0].intrinsic_d, seeds[0].covariance_dd) | _spans(problem, seeds)
        #: The problem with the prior that is to be used.
        self.problem = problem = replace(
            problem, prior=covering(problem.prior, _placed(problem), spans, problem.model.widest)
        )
        self._pool, self._rng, self._segment = pool, rng, segment_for(problem, seeds)
        self._spectrum = self._segment.spectrum(problem.observation)
        #: The calls of the guide, which a cheap model is for itself, and of a costly model.
        self.n_guide_waveforms = self.n_costly_waveforms = 0
        landscape = BinnedLandscape.about(problem.unbounded().guide, self._spectrum, seeds[0])
        self._sky, self._space = landscape.shared.sky, landscape.space
        self._peaks = self._climbed(
            landscape if guided else replace(landscape, tolerance=np.inf), [seed.trial(self._sky) for seed in seeds]
        )
        distances = {"luminosity_distance": [self._peaks[0].value["luminosity_distance"]]}
        self.problem = replace(problem, prior=covering(problem.prior, distances.keys() & problem.movable, distances))
        self._guide_profile = landscape.shared

    def _climbed(self, landscape: BinnedLandscape, trials: Sequence[Trial], thorough: bool = False) -> list[Peak]:
        """Return the peaks that the trials lead to, with the best one polished."""
        if thorough:
            peaks, cost = explore(landscape, self._pool, trials, iter(()), self._rng)
        else:
            peaks, cost = climb_all(landscape, self._pool, trials)
        if not (peaks := distinct(self._space, peaks)):
            raise NoSignalError("no signal found near the start: the likelihood has no peak there")
        polished, more = replace(landscape, tolerance=landscape.tolerance * _POLISHED).climb(_trial(peaks[0]), -np.inf)
        self.n_guide_waveforms += cost + more
        return distinct(self._space, [polished, *peaks])

    def best_cluster(self, floor: float = -np.inf) -> Cluster:
        """Return the cluster of the highest peak that is left. No effort is spent on one that lies below `floor`."""
        peaks = self._take_highest()
        return self._settled(self._transferred(peaks) if self.problem.model.costly else peaks, floor)

    def model_seeds(self) -> list[Seed]:
        """Return a costly model's peaks near each cluster of its guide's, highest first, and build no likelihood."""
        peaks, floor = list[Peak](), self._peaks[0].top - _CLUSTER_DEPTH
        for _ in range(_MAX_CLUSTERS):
            if self._peaks and self._peaks[0].top > floor:
                peaks += self._transferred(self._take_highest())
                self.n_costly_waveforms += self._make.n_waveforms
        return [Seed.at(self._space, peak) for peak in distinct(self._space, peaks)]

    def _take_highest(self) -> list[Peak]:
        head, slow_d = self._peaks[0], self._space.slow_d
        return self._take(head.centre_d[None, slow_d], head.covariance_dd[np.ix_(slow_d, slow_d)][None])

    def _take(self, mean_kd: Real, covariance_kdd: Real) -> list[Peak]:
        """Remove and return the peaks that lie near some Gaussians in the intrinsic coordinates."""
        slow_d, taken, left = self._space.slow_d, list[Peak](), list[Peak]()
        for peak in self._peaks:
            offset_kd = shortest_offset(peak.centre_d[slow_d] - mean_kd, self._space.period_d[slow_d])
            sum_kdd = covariance_kdd + peak.covariance_dd[np.ix_(slow_d, slow_d)]
            square_k = np.einsum(
                "kd,kde,ke->k", offset_kd, np.linalg.pinv(sum_kdd, hermitian=True, rtol=1e-15), offset_kd
            )
            (taken if square_k.min() < _CLUSTER_RADIUS**2 else left).append(peak)
        self._peaks = left
        return taken

    def _take_connected(self, head: Peak) -> list[Peak]:
        """Remove and return the peaks that are bumps on one wide posterior with `head`.

        No deep valley parts them from it. A faint signal has no deep valleys, and its fiducial waveform need only
        reach them.
        """
        profile, slow_d = self._guide_profile, self._space.slow_d
        way, depth = (1.0, _CLUSTER_DEPTH) if head.top < _FAINT else (0.5, _VALLEY)

        def is_connected(peak: Peak) -> bool:
            offset_d = shortest_offset(peak.point_d - head.point_d, self._space.period_d)
            ratio = profile.ratio(profile.templates.optional((head.point_d + way * offset_d)[slow_d]))
            sky_sd = np.array([peak.point_d, head.point_d])[:, ~slow_d]
            height = -np.inf if ratio is None else profile.over_sky(ratio, sky_sd)["log_likelihood"].max()
            return height > peak.top - depth

        taken = list(filter(is_connected, self._peaks))
        self._peaks = [peak for peak in self._peaks if peak not in taken]
        return taken

    def _transferred(self, peaks: list[Peak]) -> list[Peak]:
        """Return the costly model's peaks near those of its guide."""
        problem, seed = self.problem, Seed.at(self._space, peaks[0])
        templates = Templates(
            problem.model, problem.prior, self._segment.reach(problem.observation, problem.prior, best_fit=True)
        )
        self._make = make = ParallelMaker(templates, self._pool)
        # The neighbours that the climb will most likely ask for cost no more time now.
        neighbours = templates.neighbours(seed.intrinsic_d, templates.modelled_d, self._guide_profile.phase_to_go)
        fiducial = make([seed.intrinsic_d, *neighbours])[0] or templates.required(seed.intrinsic_d)
        spectrum = self._spectrum.at_epoch(seed.lisa_time)
        profile = ProfileLikelihood.about(
            templates, spectrum, seed.intrinsic_d, fiducial, seed.ln_likelihood, self._sky
        )
        best_d = with_best_extras(profile, make, peaks[0].point_d, self._rng)
        if not (found := climb_sparingly(profile, self._pool, make, [best_d, *(peak.point_d for peak in peaks[1:])])):
            raise NoSignalError("no signal found near the start: the model's likelihood has no peak there")
        return found

    def guide_recipe(self) -> Recipe:
        """Return the recipe at the guide's highest peak, which takes no call of a costly model."""
        return self._recipe(self._peaks[0])

    def _recipe(self, peak: Peak) -> Recipe:
        source, seed = self._guide_profile.source(peak), Seed.at(self._space, peak)
        source["coalescence_time"] = barycentre_time(self.problem.observation.instrument, source)
        precision_dd = np.linalg.pinv(seed.covariance_dd, hermitian=True, rtol=1e-15).astype(float)
        return Recipe(
            self._segment,
            seed.intrinsic_d,
            source,
            peak.ln_likelihood,
            seed.intrinsic_d,
            0,
            seed.lisa_time,
            precision_dd,
        )

    def _settled(self, peaks: list[Peak], floor: float) -> Cluster:
        """Build the likelihood about the best fit. It is then exact there, which can move the best fit in turn."""
        problem, likelihood = self.problem, None
        for _ in range(6):
            recipe = self._recipe(peaks[0])
            del likelihood  # For a light source it takes hundreds of MB.
            waveform = self._make([recipe.best_d])[0] if problem.model.costly else None
            likelihood = PreparedLikelihood.of(problem, recipe, self._pool, waveform, self._spectrum)
            error = abs(likelihood.ln_likelihood - recipe.ln_likelihood)
            if error < _NEAR_ENOUGH[True] or likelihood.ln_likelihood < floor:
                break
            peaks = self._revisited(likelihood.profile, peaks, error > _MISLEADING)
            if peaks[0].ln_likelihood < likelihood.ln_likelihood + _NEAR_ENOUGH[problem.observation.noisy]:
                break
        assert likelihood is not None
        return Cluster(recipe, likelihood, peaks)

    def _revisited(self, profile: ProfileLikelihood, peaks: list[Peak], thorough: bool) -> list[Peak]:
        """Find the peaks again, in a likelihood that has changed a little."""
        if self.problem.model.costly:
            return climb_sparingly(profile, self._pool, self._make, [peak.point_d for peak in peaks]) or peaks
        landscape = BinnedLandscape(profile.templates, None, profile)
        return self._climbed(landscape, list(map(_trial, peaks)), thorough)

    def clusters(self) -> tuple[list[Cluster], ClusteredProposal]:
        """Return every cluster that may hold weight, highest first, and the first proposal."""
        found, floor = list[tuple[Cluster, dict[int, list[Peak]]]](), self._peaks[0].top - _CLUSTER_DEPTH
        while self._peaks and self._peaks[0].top > floor and len(found) < _MAX_CLUSTERS:
            least = max((cluster.likelihood.ln_likelihood - NEGLIGIBLE for cluster, _ in found), default=-np.inf)
            cluster, is_costly = self.best_cluster(least), self.problem.model.costly
            if cluster.likelihood.ln_likelihood < least:  # The search's approximations had raised it.
                self.n_costly_waveforms += self._make.n_waveforms if is_costly else 0
                continue
            scans, cost = trace(
                cluster.likelihood.profile, self._pool, cluster.peaks[0], self._make if is_costly else None
            )
            if is_costly:
                self.n_costly_waveforms += self._make.n_waveforms
            else:
                self.n_guide_waveforms += cost
            chain = defensive_mixture(self._space, cluster.peaks, scans)
            on_ridge = self._take(chain.mean_kd, chain.covariance_kdd) + self._take_connected(cluster.peaks[0])
            found.append((cluster._replace(peaks=cluster.peaks + ([] if is_costly else on_ridge)), scans))
        found.sort(key=lambda pair: -pair[0].likelihood.ln_likelihood)
        clusters = [cluster for cluster, _ in found]
        target = clustered([cluster.recipe for cluster in clusters], [cluster.likelihood for cluster in clusters])
        for peak in () if self.problem.model.costly else self._peaks:
            clusters[target.cluster(peak.centre_d[None])[0]].peaks.append(peak)
        weight_k = normalised(np.array([cluster.likelihood.ln_likelihood for cluster in clusters]) / 2)
        if self.problem.model.is_precessing:
            return clusters, ClusteredProposal(
                [self._networks(target.space, cluster) for cluster in clusters], weight_k
            )
        parts = [self._proposal(target.space, cluster, scans) for cluster, scans in found]
        return clusters, with_scout(ClusteredProposal(parts, weight_k), clusters[0].peaks, target.space, self._rng)

    def _networks(self, space: ParameterSpace, cluster: Cluster) -> NetworkProposal:
        profile, peaks = cluster.likelihood.profile, cluster.peaks
        anchors = profile.sky.anchors(peaks[0].point_d[space.fast_d])
        ratio = profile.sum.ratio(profile.templates.required(peaks[0].point_d[space.slow_d]))
        ln_l_a = profile.over_sky(ratio, anchors.place_ad)["log_likelihood"]
        return NetworkProposal.first(space, peaks, anchors, ln_l_a, self._pool, self._rng)

    def _proposal(self, space: ParameterSpace, cluster: Cluster, scans: Mapping[int, Sequence[Peak]]) -> Proposal:
        profile, peaks = cluster.likelihood.profile, cluster.peaks
        on_sky, anchors = None, Anchors(np.zeros((0, 0)), np.zeros(0))
        if profile.sky.is_free:
            ratio = profile.sum.ratio(cluster.likelihood.best_waveform)
            on_sky, anchors = sky_proposal(profile, self._pool, peaks, ratio, self._rng)
        return Proposal.first(defensive_mixture(space, peaks, scans), on_sky, anchors, self._rng, space.trends)


def _trial(peak: Peak) -> Trial:
    return Trial(peak.point_d[None], peak.value)


def _placed(problem: Problem) -> list[str]:
    return [name for name in problem.movable if name != "luminosity_distance"]


def _spans(problem: Problem, seeds: Sequence[Seed]) -> dict[str, list[float]]:
    """Return chirp masses and times that the posterior may reach: some way to either side of each high seed."""
    spans, prior = {"chirp_mass": list[float](), "lisa_time": list[float]()}, problem.prior
    for seed in seeds:
        if seed.ln_likelihood > seeds[0].ln_likelihood - _CLUSTER_DEPTH:
            binary, variance = (
                prior.binary(seed.intrinsic_d),
                np.diag(seed.covariance_dd) @ prior.space.mask("ln_chirp_mass"),
            )
            spans["chirp_mass"] += (
                binary.chirp_mass * np.exp(np.array([-3, 3]) * min(np.sqrt(variance), 0.1))
            ).tolist()
            spans["lisa_time"] += [seed.lisa_time - 10 * binary.time_scale, seed.lisa_time + 10 * binary.time_scale]
    return spans
