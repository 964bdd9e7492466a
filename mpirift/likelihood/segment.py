"""The choices that fix an analysis's likelihood: which data it sees, and the carrier of its compressed sum."""

from dataclasses import dataclass, replace

import numpy as np

from mpirift.constants import DAY
from mpirift.data.observation import Observation
from mpirift.data.spectrum import Spectrum
from mpirift.data.window import Window
from mpirift.likelihood.cumulative_snr import Buildup
from mpirift.likelihood.marginal_likelihood import Templates
from mpirift.likelihood.marginalisation import marginaliser as marginal
from mpirift.likelihood.marginalisation.marginaliser import Marginaliser
from mpirift.likelihood.profile_likelihood import INTRINSIC, SKY, Surface
from mpirift.likelihood.relative_binning.binned_sum import CompressedSum
from mpirift.likelihood.relative_binning.bins import Panels
from mpirift.likelihood.relative_binning.placement import posterior_panels
from mpirift.likelihood.split_spectrum import SplitSpectrum
from mpirift.lisa import frames
from mpirift.lisa.orbits import Orbits
from mpirift.numerics.arrays import Real
from mpirift.parameters.binary import Binary, frequency_before_merger
from mpirift.parameters.prior import Prior
from mpirift.waveforms.interface import Reach, Waveform

#: The SNR^2 that may be left out at each end of the signal. That moves no posterior by more than 0.03 of its width.
_NEGLIGIBLE = 1e-3
#: The SNR^2 that a bin at an end of the band may hold, and the most time that is added for it.
_EDGE_BIN, _LONGEST_MARGIN = 0.05, 30 * DAY


@dataclass(frozen=True)
class Stretch:
    """A range of time and frequency, and the `epoch` near the merger from which its spectrum counts time."""

    t_first: float
    t_last: float
    epoch: float
    f_min: float
    f_max: float
    #: Seconds of zeros after the data. There are some only where a taper or a gap meets the signal.
    padding: float = 0.0

    @classmethod
    def holding(
        cls,
        buildup: Buildup,
        share: float,
        observation: Observation,
        prior: Prior,
        epoch: float,
        time_scale: float,
        f_min: float = 0.0,
    ) -> "Stretch":
        """Return the stretch that holds all but `share` of a signal's SNR^2, with room for the signal to move."""
        f_min = max(f_min, observation.f_min)
        margin = 300 * time_scale + 2 / f_min
        # Far above the last frequency that the data hold, the overlaps' series in time would diverge.
        f_top = 1.3 * (buildup.f[-1] if observation.missed_merger is None else buildup.frequency(1 - 1e-4))
        return cls(
            prior.lisa_time[0] + 1.25 * buildup.time(share) - margin,
            prior.lisa_time[1] + margin,
            epoch,
            f_min,
            min(observation.f_max, f_top),
        )

    def resolving(self, buildup: Buildup, ln_likelihood: float) -> "Stretch":
        """Lengthen the stretch until its bins at the band's ends hold little of the signal.

        A band that ends where the signal is loud makes the template ring, long before and after its own times.
        """
        margin = min(ln_likelihood * buildup.edge_density / _EDGE_BIN, _LONGEST_MARGIN)
        return replace(self, t_first=self.t_first - margin, t_last=max(self.t_last, self.t_first + margin))

    def padded(self, buildup: Buildup, share: float, observation: Observation, binary: Binary) -> "Stretch":
        """Make room for a `cover`, if more than `share` of the signal's SNR^2 is near an end of the data or a gap."""
        time_mf, lingering_mf = buildup.time_mf + self.epoch, _lingering(binary, -buildup.time_mf)
        clear_mf = np.zeros(time_mf.shape, bool)
        for first, last in observation.observed_intervals:
            clear_mf |= (first < time_mf - 2 * lingering_mf) & (time_mf + 2 * lingering_mf < last)
        # A gap that is short enough can fall between the steps in frequency.
        gapped = any(
            self.epoch + buildup.time(share) < first < self.epoch for first, _ in observation.observed_intervals[1:]
        )
        if not gapped and buildup.share_mf[~clear_mf].sum() <= share:
            return self
        earliest = observation.reach(self.t_first, self.epoch).duration
        return replace(self, padding=4 * float(_lingering(binary, np.array(earliest))))

    def cover(self, window: Window, binary: Binary) -> Window:
        """Return a gain that is one over the window, and opens and closes gently within the padding."""
        before, after = self.padding / 4, float(_lingering(binary, np.array(self.epoch - window.end)))
        return Window(
            np.array([[window.start - 3 * before, window.start - before, window.end + after, window.end + 3 * after]])
        )

    def spectrum(self, observation: Observation) -> Spectrum:
        """Cut the stretch out."""
        return observation.spectrum(self.t_first, self.t_last, self.epoch, self.f_min, self.f_max, self.padding)

    def reach(self, observation: Observation, prior: Prior, best_fit: bool = False) -> Reach:
        """Return how much of a waveform the stretch and its taper hold. A `best_fit` needs lower frequencies too."""
        reach = observation.reach(self.t_first, prior.lisa_time[1])
        return Reach(reach.f_min if best_fit else self.f_min, reach.duration + self.padding)


def _lingering(binary: Binary, time_to_merger: Real) -> Real:
    """Return how long the chirp stays near one frequency: 1 / sqrt(df/dt), and no less than the ringdown lasts."""
    time_to_merger = np.maximum(time_to_merger, binary.time_scale)
    return (
        np.sqrt(8 * time_to_merger / (3 * frequency_before_merger(binary.chirp_mass, time_to_merger)))
        + 150 * binary.time_scale
    )


def negligible_share(ln_likelihood: float) -> float:
    """Return the share of SNR^2 that may be left out of a signal whose best ln L is given."""
    return _NEGLIGIBLE / max(2 * ln_likelihood, 1.0)


def marginaliser(templates: Templates, f: Real, epoch: float, bandwidth: float, ln_likelihood: float) -> Marginaliser:
    """Return the marginaliser for overlaps at `f`, of a signal whose best ln L is about `ln_likelihood`."""
    prior = templates.prior
    return Marginaliser(
        templates.model.modes,
        f,
        (prior.lisa_time[0] - epoch, prior.lisa_time[1] - epoch),
        prior.luminosity_distance,
        prior.ln_distance_density,
        bandwidth,
        0.3 * ln_likelihood,
    )


def compress(
    templates: Templates,
    observation: Observation,
    spectrum: Spectrum,
    intrinsic_d: Real,
    carrier: Waveform,
    ln_likelihood: float,
    refinement: int | None = None,
) -> Surface:
    """Return the surface about a carrier. Its panels span the frequencies where the carrier is heard.

    Even panels suit a search far from the carrier. With a `refinement` they are chosen for the posterior about it.
    """
    buildup = Buildup.of(carrier, observation, spectrum.epoch)
    share = negligible_share(ln_likelihood) / 10 ** (refinement or 0)
    covered = buildup
    if isinstance(spectrum, SplitSpectrum):
        covered = Buildup.of(carrier, observation, spectrum.epoch, (spectrum.cover.start, spectrum.cover.end))
    f_min = max(spectrum.f[0], 0.85 * min(buildup.frequency(share), covered.frequency(share)))
    f_max = min(spectrum.f[-1], 1.15 * covered.frequency(1 - 0.1 * share))
    time_scale = templates.prior.binary(intrinsic_d).time_scale
    if refinement is None:
        panels = Panels.spanning(f_min, f_max, time_scale)
    else:
        snr, band = np.sqrt(max(2 * ln_likelihood, 1.0)), (f_min, f_max)
        panels = posterior_panels(band, carrier, time_scale, snr, buildup, spectrum, observation.instrument, refinement)
    return Surface(
        templates,
        CompressedSum.about(carrier, time_scale, spectrum, observation.instrument, panels),
        marginaliser(templates, panels.f, spectrum.epoch, buildup.bandwidth(f_min), ln_likelihood),
        frames.lisa_axes(observation.instrument.orbits, spectrum.epoch),
    )


def sources(
    prior: Prior, orbits: Orbits, epoch: float, intrinsic_nd: Real, ecliptic_nd: Real, value_nd: Real
) -> dict[str, Real]:
    """Return all parameters of points, from their ecliptic positions and the marginaliser's columns."""
    longitude_n, latitude_n = ecliptic_nd.T
    lisa_time_n = epoch + value_nd[:, marginal.DELAY]
    return {
        **prior.parameters(intrinsic_nd),
        **{
            marginal.COLUMNS[column]: value_nd[:, column]
            for column in (marginal.DISTANCE, marginal.IOTA, marginal.PHASE, marginal.PSI)
        },
        "ecliptic_longitude": longitude_n,
        "ecliptic_latitude": latitude_n,
        "coalescence_time": frames.coalescence_time(orbits, lisa_time_n, longitude_n, latitude_n),
        "lisa_time": lisa_time_n,
    }


def source_at(surface: Surface, orbits: Orbits, epoch: float, point_d: Real, fit_d: Real) -> dict[str, float]:
    """Return all parameters of one point on a surface."""
    columns = sources(
        surface.templates.prior,
        orbits,
        epoch,
        point_d[None, INTRINSIC],
        surface.ecliptic(point_d[None, SKY]),
        np.atleast_2d(fit_d),
    )
    return {name: float(column[0]) for name, column in columns.items()}
