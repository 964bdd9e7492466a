"""The profile likelihood over a whole prior: each climb takes a fiducial waveform that suits it."""

from dataclasses import dataclass

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.errors import NoSignalError, WaveformError
from mpirift.inference.seed import Seed
from mpirift.likelihood.cached_profile import CachedProfile
from mpirift.likelihood.profile_likelihood import ProfileLikelihood
from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.likelihood.templates import Templates
from mpirift.lisa import frames
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.sampling.multi_start import NEGLIGIBLE, Trial
from mpirift.sampling.optimiser import Peak

#: A climb changes its fiducial waveform or its sky mode at most this often.
_MAX_RESTARTS = 4
#: The tolerance of a search.
_ROUGH = 0.2


@dataclass(frozen=True, eq=False)
class BinnedLandscape:
    """One spectrum, and summary data that are at hand. A climb that these do not suit computes its own."""

    templates: Templates
    #: None if every climb must make do with `shared`.
    spectrum: Spectrum | None
    shared: ProfileLikelihood
    #: A climb ends when a step would raise ln L by less than this.
    tolerance: float = _ROUGH

    @classmethod
    def about(cls, templates: Templates, spectrum: Spectrum, seed: Seed) -> BinnedLandscape:
        """Prepare for climbs in a spectrum, most of which will stay near a seed."""
        sky = SkyCoordinates(frames.lisa_axes(spectrum.observation.instrument.orbits, spectrum.epoch), templates.prior)
        fiducial, centred = templates.required(seed.intrinsic_d), spectrum.at_epoch(seed.lisa_time)
        shared = ProfileLikelihood.about(templates, centred, seed.intrinsic_d, fiducial, seed.ln_likelihood, sky)
        return cls(templates, spectrum, shared)

    @property
    def space(self) -> ParameterSpace:
        """The intrinsic coordinates and the sky's."""
        return self.shared.space

    def images(self, point_d: Real) -> Real:
        """Return the same masses and spins in the other seven sky modes."""
        intrinsic_d, sky_d = self.shared.split(point_d)
        return self.space.joined(intrinsic_d, self.shared.sky.images(sky_d)[1:])

    def climb(self, trial: Trial, floor: float) -> tuple[Peak | None, int]:
        """Return a peak that its fiducial waveform suits and none of whose images is higher, and the waveforms made."""
        point_sd, peak, objectives = trial.point_sd, None, [self._objective(self.shared)]
        nearby, is_doubted = self._timed(objectives[0], trial), False
        for _ in range(_MAX_RESTARTS):
            if is_doubted or not self._suits(objectives[-1], point_sd[0], nearby):
                if (profile := self._profile_at(point_sd[0], nearby)) is None:
                    peak = None
                    break
                objectives.append(self._objective(profile))
            objective = objectives[-1]
            if (peak := objective.climb(point_sd, self.tolerance, floor)) is None:
                break
            # Beside a hidden merger the sums can err upwards. A peak that would lead needs a fiducial of its own.
            is_confirmed = is_doubted and peak.top < nearby["log_likelihood"] + 1
            is_doubted = self._merges_in_a_gap(peak) and peak.top > floor + NEGLIGIBLE + 1 and not is_confirmed
            point_sd, nearby = np.vstack([peak.point_d, self.images(peak.point_d)]), peak.value
            is_trusted = not is_doubted and self._suits(objective, peak.point_d, nearby)
            if is_trusted and (peak.top > floor or not self._has_higher_image(objective, point_sd, peak)):
                break
            if peak.top > floor:
                point_sd = point_sd[:1]
        return peak, sum(objective.n_waveforms + 4 * (i > 0) for i, objective in enumerate(objectives))

    def _objective(self, profile: ProfileLikelihood) -> CachedProfile:
        return CachedProfile(profile, one_sided=self.tolerance >= _ROUGH)

    def _merges_in_a_gap(self, peak: Peak) -> bool:
        if self.spectrum is None:
            return False
        series, time = self.spectrum.observation.series, peak.value["lisa_time"]
        return bool(series.edge_ib[0, 0] < time <= series.edge_ib[-1, 1] and not series.is_observed(time))

    def _timed(self, objective: CachedProfile, trial: Trial) -> np.void:
        """Return the trial's nearby value. If the merger is not seen, its time is moved to keep the signal in place."""
        nearby = trial.nearby.copy()
        if self.shared.sum.anchor is not None and trial.origin_d is not None:
            ratio, other = objective.ratio(trial.point_sd[0]), objective.ratio(trial.origin_d)
            nearby["lisa_time"] += ratio.shift - other.shift if ratio and other else 0.0
        return nearby

    def _has_higher_image(self, objective: CachedProfile, point_sd: Real, peak: Peak) -> bool:
        """A peak too low to be explored would otherwise never be tried in its other sky modes."""
        ratio = objective.ratio(peak.point_d)
        assert ratio is not None
        value_s = objective.profile.over_sky(ratio, point_sd[:, self.space.fast_d])
        return value_s["log_likelihood"].max() > peak.top + 1

    def _suits(self, objective: CachedProfile, point_d: Real, nearby: np.void) -> bool:
        if self.spectrum is None or (ratio := objective.ratio(point_d)) is None:
            return True
        return objective.profile.suits(point_d[self.space.slow_d], ratio, nearby["lisa_time"])

    def _profile_at(self, point_d: Real, nearby: np.void) -> ProfileLikelihood | None:
        assert self.spectrum is not None
        intrinsic_d, spectrum = point_d[self.space.slow_d], self.spectrum.at_epoch(nearby["lisa_time"])
        try:
            fiducial = self.templates.waveform(intrinsic_d)
            return ProfileLikelihood.about(
                self.templates,
                spectrum,
                intrinsic_d,
                fiducial,
                nearby["log_likelihood"],
                self.shared.sky,
            )
        except NoSignalError, WaveformError:
            return None
