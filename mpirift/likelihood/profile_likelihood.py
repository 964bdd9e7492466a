"""The profile likelihood of masses, spins and sky: ln L maximised over the five extrinsic parameters.

It comes with its gradient and Fisher matrix, for the optimiser. Axis v runs over the parameters that are varied.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mpirift.data.spectrum import Spectrum
from mpirift.errors import NoSignalError, WaveformError
from mpirift.likelihood.cumulative_snr import CumulativeSnr
from mpirift.likelihood.marginal_likelihood import source_columns, with_position
from mpirift.likelihood.marginalisation.marginaliser import MAXIMISE, Marginaliser
from mpirift.likelihood.marginaliser_choice import marginaliser_for
from mpirift.likelihood.relative_binning.binned_sum import BinnedSum, Ratio
from mpirift.likelihood.relative_binning.bins import ORDER, Bins
from mpirift.likelihood.relative_binning.coverage import Coverage
from mpirift.likelihood.relative_binning.edges import edge_summary
from mpirift.likelihood.relative_binning.fiducial_phase import FiducialPhase
from mpirift.likelihood.relative_binning.placement import MASS_SPREAD, posterior_bins
from mpirift.likelihood.segment import negligible_share
from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.likelihood.templates import Templates
from mpirift.lisa.fade import EXACT, NEAR, ROUGH
from mpirift.lisa.response import mode_responses, receive
from mpirift.numerics.arrays import Complex, Integer, Real, Records
from mpirift.parameters.parameter_space import ParameterSpace
from mpirift.sampling.optimiser import Peak, Slopes
from mpirift.waveforms.harmonics import polarisation_matrix, viewed
from mpirift.waveforms.interface import Waveform

#: Makes the waveforms of several intrinsic points, with None where the model fails.
Maker = Callable[[Sequence[Real]], list[Waveform | None]]
#: The step of numerical derivatives in angles.
_TINY = 1e-6
#: A cubic follows a ratio to 1e-4 while its phase turns by this much (r.m.s.) over half a bin. The bins' range of
#: frequency leaves room for this change of the total mass.
_MAX_TURN, _MAX_LN_MASS_CHANGE = 0.3, 0.1
#: Near a hole, a delay times the bandwidth may be this large.
_MAX_DELAY = 1.0
#: A merger counts as seen if this share of SNR^2 arrives within so many total masses of it.
_MERGER_SHARE, _PLUNGE = 0.05, 100


@dataclass(frozen=True, eq=False)
class ProfileLikelihood:
    """Relative binning about one fiducial waveform. A waveform enters through its ratio, `BinnedSum.ratio`."""

    templates: Templates
    sum: BinnedSum
    marginaliser: Marginaliser
    sky: SkyCoordinates
    #: The fiducial waveform's total mass (s), the holes that it meets, its phase and its SNR.
    time_scale: float
    coverage: Coverage
    phase: FiducialPhase
    cumulative: CumulativeSnr

    @classmethod
    def about(
        cls,
        templates: Templates,
        spectrum: Spectrum,
        intrinsic_d: Real,
        fiducial: Waveform,
        ln_likelihood: float,
        sky: SkyCoordinates,
        refinement: int | None = None,
        whole_band: bool = False,
    ) -> ProfileLikelihood:
        """Compute summary data for the `fiducial` waveform at `intrinsic_d`, whose best ln L is about as given.

        It merges at the spectrum's epoch. The usual bins suit a search far from it, and with a `refinement` they are
        chosen for its posterior. They cover the frequencies that matter, or else the `whole_band`.
        """
        prior, level = templates.prior, refinement or 0
        time_scale, snr = prior.binary(intrinsic_d).time_scale, np.sqrt(max(2 * ln_likelihood, 1.0))
        follow = partial(CumulativeSnr.of, fiducial, templates.model.modes, spectrum.observation, spectrum.epoch)
        cumulative = follow(ROUGH if refinement is None else EXACT if refinement else NEAR)
        # A model's pieces are joined in the plunge, and each joint rings a little before its time. So a fade there must
        # be the one that defines the signal.
        if refinement == 0 and cumulative.fade.holds_merger:
            cumulative = follow(EXACT)
        share = negligible_share(ln_likelihood) / 10**level
        f_min = max(spectrum.f[0], 0.85 * cumulative.faded.frequency(share))
        # The posterior's lighter binaries reach higher, unless the fade ends first.
        margin = 1.15 * np.exp(MASS_SPREAD / snr) * 1.3**level
        f_max = min(
            spectrum.f[-1], margin * cumulative.faded.top_frequency(0.1 * share), cumulative.fade.band_mb().max()
        )
        if not f_min < f_max:
            raise NoSignalError("a signal of these masses and this time is not in the band while the data last")
        if whole_band:
            bins = Bins.spanning(spectrum.f[0], spectrum.f[-1], time_scale, fineness=2.0)
        elif refinement is None:
            bins = Bins.spanning(f_min, f_max, time_scale, precessing=templates.model.is_precessing)
        else:
            bins = posterior_bins(
                (f_min, f_max), fiducial, templates.model.modes, time_scale, snr, cumulative, spectrum, refinement
            )
        phase, coverage = (
            FiducialPhase.of(fiducial, time_scale, bins),
            Coverage.of(cumulative, spectrum, snr, refinement),
        )
        amplitude = snr / np.sqrt(cumulative.total)
        edges = (edge_summary(near, fiducial, phase, amplitude, spectrum, refinement) for near in coverage.near_holes)
        is_merger_seen = cumulative.share_mf[cumulative.time_mf > -_PLUNGE * time_scale].sum() > _MERGER_SHARE
        anchor_f = None if is_merger_seen else 2 * cumulative.orbital_frequency()
        binned = BinnedSum.about(
            fiducial, templates.model.modes, phase, spectrum, coverage, list(filter(None, edges)), anchor_f
        )
        marginaliser = marginaliser_for(templates, binned, fiducial, cumulative, f_min, time_scale, ln_likelihood)
        return cls(templates, binned, marginaliser, sky, time_scale, coverage, phase, cumulative)

    @property
    def epoch(self) -> float:
        """The fiducial waveform's `lisa_time`."""
        return self.sum.epoch

    @cached_property
    def space(self) -> ParameterSpace:
        """The intrinsic coordinates, which are slow, and the sky's, which are fast."""
        return self.templates.prior.space + self.sky.space

    def split(self, point_d: Real) -> tuple[Real, Real]:
        """Return a point's intrinsic coordinates and those on the sky."""
        return point_d[self.space.slow_d], point_d[self.space.fast_d]

    def ratio(self, waveform: Waveform | None) -> Ratio | None:
        """Return the waveform's ratio, or None if the model has failed."""
        try:
            return None if waveform is None else self.sum.ratio(waveform)
        except WaveformError:
            return None

    @cached_property
    def _shares(self) -> tuple[Real, Real]:
        """The fiducial waveform's share of SNR^2 about each node: of what is observed, and of all that is not faded."""
        bins, cumulative = self.sum.bins, self.cumulative
        width_f = np.repeat(bins.half_widths, ORDER) / bins.f
        observed_mf, faded_mf = (
            np.array([np.interp(bins.f, cumulative.f, share_f, 0.0, 0.0) for share_f in share_mf]) * width_f + 1e-300
            for share_mf in (cumulative.share_mf, cumulative.faded_mf)
        )
        return observed_mf / observed_mf.sum(), faded_mf / faded_mf.sum()

    def suits(self, intrinsic_d: Real, ratio: Ratio, lisa_time: float) -> bool:
        """Return whether a waveform that merges at this time is near enough to the fiducial one for a search."""
        time_scale, (observed_mf, faded_mf) = self.templates.prior.binary(intrinsic_d).time_scale, self._shares
        lag_mf = self.sum.lags(ratio.strain_mf) + lisa_time - self.epoch - ratio.shift
        is_slow = (
            np.sum(faded_mf * (2 * np.pi * np.repeat(self.sum.bins.half_widths, ORDER) * lag_mf) ** 2) < _MAX_TURN**2
        )
        # The fade and the edges are laid for a signal that passes the holes as the fiducial one does.
        is_placed = np.sum(observed_mf * lag_mf**2) < (_MAX_DELAY / self.marginaliser.bandwidth) ** 2
        fills_band = self.sum.anchor is not None or abs(np.log(time_scale / self.time_scale)) < _MAX_LN_MASS_CHANGE
        ended = lisa_time + self.coverage.fade.heard * time_scale / self.time_scale
        is_hidden = ended - self.epoch <= self.coverage.hidden_until
        return bool(is_slow and fills_band and is_hidden and (is_placed or not self.coverage.near_holes))

    def over_sky(self, ratio: Ratio, sky_nd: Real, seed_n: Integer | None = None) -> Records:
        """Return the `OUTPUTS` at each position: the maximum or, with seeds, the integral and a draw."""
        seeds = [MAXIMISE] * len(sky_nd) if seed_n is None else seed_n.tolist()
        ecliptic_nd = self.sky.ecliptic(sky_nd)
        pairs = zip(self.sum.ratio_overlaps(ratio, ecliptic_nd), seeds, strict=True)
        return with_position(np.array([self.marginaliser(*pair) for pair in pairs]), ecliptic_nd, self.epoch)

    def source(self, peak: Peak) -> dict[str, float]:
        """Return the parameters at a peak, with `lisa_time` as its time."""
        point_d, value = peak.point_d, peak.value
        if (point_d[self.space.mask("iota")] * value["iota"] < 0).any():  # The value is that of the point's twin.
            point_d = self.space.twins(point_d)[1]
        columns = source_columns(self.templates.prior, point_d[None], np.array([value]))
        return {name: float(columns[name][0]) for name in columns if name not in ("ln_marginal", "log_likelihood")}

    @cached_property
    def phase_to_go(self) -> float:
        """The largest 2 pi f |t(f)| in the data: the change of a mode's phase per unit of ln(total mass)."""
        in_data_mf = self._shares[0] > 1e-200
        return float((2 * np.pi * self.sum.bins.f * abs(self.sum.time_mf) * in_data_mf).max())

    def _signal_derivatives(self, sky_d: Real, value: np.void, ratio: Ratio, derivatives: Iterable[Complex]) -> Complex:
        """Return the signal's derivatives at the nodes, by parameter, mode, channel and frequency.

        They are in the intrinsic coordinates, the sky's, iota, phase, psi, time (in units of 1 / bandwidth) and
        ln(1 / distance). The last is the signal itself.
        """
        modes, f, scale_f = self.templates.model.modes, self.sum.bins.f, self.sum.scale(ratio, value)
        angle_vd = np.array([value["iota"], value["phase"], value["psi"]]) + _TINY * np.eye(4, 3, -1)
        is_polarised, (iota, *turned_iotas) = len(ratio.strain_jmf) > 1, angle_vd[:, 0].tolist()
        weight_mpq, *turned_vmpq = (
            polarisation_matrix(modes, iota, phase, psi, is_polarised) for iota, phase, psi in angle_vd.tolist()
        )
        positions = self.sky.ecliptic(sky_d + _TINY * np.eye(3 if self.sky.is_free else 1, sky_d.size, -1))[:, :2]
        response_mcpf, *moved_vmcpf = (
            mode_responses(self.sum.nodes.track, longitude, latitude, is_polarised)
            for longitude, latitude in positions.tolist()
        )
        strain_mqf = viewed(modes, ratio.strain_jmf, iota)
        terms = [
            *((response_mcpf, weight_mpq, viewed(modes, change_jmf, iota)) for change_jmf in derivatives),
            *((moved_mcpf, weight_mpq, strain_mqf) for moved_mcpf in moved_vmcpf),
            *(
                (response_mcpf, turned_mpq, viewed(modes, ratio.strain_jmf, turned))
                for turned_mpq, turned in zip(turned_vmpq, turned_iotas, strict=True)
            ),
            (response_mcpf, weight_mpq, strain_mqf * (-2j * np.pi * f / self.marginaliser.bandwidth)),
            (response_mcpf, weight_mpq, strain_mqf),
        ]
        change_vmcf = np.empty((len(terms), len(modes), 3, f.size), complex)
        for (transfer_mcpf, matrix_mpq, wave_mqf), change_mcf in zip(terms, change_vmcf, strict=True):
            receive(
                transfer_mcpf, np.ascontiguousarray(matrix_mpq), np.ascontiguousarray(wave_mqf), scale_f, change_mcf
            )
        differenced_vmcf = change_vmcf[-2 - len(turned_vmpq) - len(moved_vmcpf) : -2].view(float)
        differenced_vmcf -= change_vmcf[-1].view(float)
        differenced_vmcf *= 1 / _TINY
        return change_vmcf

    def slopes(self, point_d: Real, value: np.void, ratio: Ratio, derivatives: dict[int, Ratio]) -> Slopes:
        """Return the slopes at a point whose best extrinsic parameters are `value`, as those follow their maximum."""
        bounds, angle_f = self.templates.prior.bounds, 2j * np.pi * self.sum.bins.f
        on_bound = [
            any(math.isclose(value[name], bound, rel_tol=1e-13, abs_tol=1e-6) for bound in bounds[name])
            for name in ("lisa_time", "luminosity_distance")
        ]
        # A bound on the time holds the merger, and not the anchor.
        changes = (
            change.strain_jmf + change.shift * angle_f * ratio.strain_jmf if on_bound[0] else change.strain_jmf
            for change in derivatives.values()
        )
        change_vmcf = self._signal_derivatives(self.split(point_d)[1], value, ratio, changes)
        weighted_vmcf = self.sum.weighted(change_vmcf)
        change_vx, weighted_vx = (array.reshape(len(array), -1).view(float) for array in (change_vmcf, weighted_vmcf))
        fisher_vv = change_vx @ weighted_vx.T
        gradient_v = change_vx @ (self.sum.data_mcf.ravel().view(float) - weighted_vx[-1])  # (dh | d - h)
        # The extrinsic parameters are eliminated by a Schur complement. One that rests on its bound cannot follow.
        axes = [*np.flatnonzero(self.space.slow_d)[list(derivatives)], *np.flatnonzero(self.space.fast_d)]
        kept, extrinsic = slice(len(axes)), slice(len(axes), None)
        stiffness_vv = np.diag([4.0, 1.0, 1.0, *np.where(on_bound, 1e15, 1.0)][len(axes) - len(gradient_v) :])
        follow_vv = np.linalg.solve(fisher_vv[extrinsic, extrinsic] + stiffness_vv, fisher_vv[extrinsic, kept]).T
        slopes = Slopes(np.zeros(point_d.size), np.zeros((point_d.size, point_d.size)))
        slopes.gradient_d[axes] = gradient_v[kept] - follow_vv @ gradient_v[extrinsic]
        values, vectors = np.linalg.eigh(fisher_vv[kept, kept] - follow_vv @ fisher_vv[extrinsic, kept])
        slopes.fisher_dd[np.ix_(axes, axes)] = vectors * abs(values) @ vectors.T
        return slopes
