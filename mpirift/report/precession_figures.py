"""Figures of tilted spins, and of the motion of the orbital plane."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.projections.polar import PolarAxes

from mpirift.constants import DAY
from mpirift.diagnosis.best_fit import BestFit
from mpirift.errors import WaveformError
from mpirift.numerics.arrays import Real
from mpirift.parameters.parameter import VIEW_SPINS, Source
from mpirift.parameters.prior import Prior
from mpirift.parameters.spins import chi_p, direction_of_j
from mpirift.report.style import COLOURS, GREY, PAGE_WIDTH, TRUTH_COLOUR, add_legend, label
from mpirift.waveforms.interface import Waveform, basis_spectra

#: The cells of a spin's disc along its radius, and round its half circle.
_N_RINGS, _N_SECTORS = 25, 40
_N_PRIOR_DRAWS = 6000
#: The posterior samples whose paths are drawn, unless the model is costly, and the frequencies on a path.
_N_PATHS, _N_FREQUENCIES = 20, 3000


def spin_discs(posterior: Mapping[str, Real], truth: Source | None, run_label: str) -> Figure:
    """Draw each spin's probability in a half disc, on cells that are equally likely for isotropic spins."""
    figure, truth = Figure(figsize=(PAGE_WIDTH * 0.85, 4.3), layout="constrained"), truth or {}
    magnitude_e, tilt_e = np.linspace(0, 1, _N_RINGS + 1), np.arccos(np.linspace(1, -1, _N_SECTORS + 1))
    handles: list[Artist] = []
    for n, turn in ((1, 1), (2, -1)):
        axes = figure.add_subplot(1, 2, n, projection="polar")
        assert isinstance(axes, PolarAxes)
        tilt_n, magnitude_n = posterior[f"tilt_{n}"], posterior[f"a_{n}"]
        share_rs = np.histogram2d(magnitude_n, tilt_n, (magnitude_e, tilt_e))[0] / tilt_n.size
        # A cell is drawn in strips, so that its edges follow the circles.
        strip_e = np.interp(np.arange(8 * _N_SECTORS + 1) / 8, np.arange(_N_SECTORS + 1), tilt_e)
        mesh = axes.pcolormesh(strip_e, magnitude_e, share_rs.repeat(8, axis=1), cmap="Blues", vmin=0, rasterized=True)
        if f"tilt_{n}" in truth:
            # A ring leaves the one cell of a loud source in sight.
            place = truth[f"tilt_{n}"], truth[f"a_{n}"]
            handles = [
                *axes.plot(*place, "o", color=TRUTH_COLOUR, ms=9, fillstyle="none", clip_on=False, label="Truth")
            ]
        axes.set_theta_zero_location("N")
        axes.set_theta_direction(turn)  # type: ignore[arg-type]
        axes.set(thetamin=0, thetamax=180, rlim=(0, 1), rticks=[0.2, 0.4, 0.6, 0.8], title=f"Spin {n}")
        axes.set_thetagrids(range(0, 181, 30))
        axes.grid(color=GREY, linewidth=0.3)
        figure.colorbar(mesh, ax=axes, orientation="horizontal", shrink=0.7, label="Probability per cell")
    add_legend(figure, handles or [Line2D([], [], linestyle="none", label=" ")], run_label)
    return figure


def prior_chi_p(prior: Prior, mass_ratio_n: Real) -> Real:
    """Return a draw of `chi_p` from the prior for each mass ratio."""
    rng = np.random.default_rng(0)
    draws = [prior.draw_spins(ratio, rng) for ratio in mass_ratio_n.tolist()]
    return chi_p({name: np.array([draw[name] for draw in draws]) for name in VIEW_SPINS}, mass_ratio_n)


def chi_p_figure(posterior: Mapping[str, Real], prior: Prior, truth: Source | None, run_label: str) -> Figure:
    """Draw the posterior of `chi_p` over its prior, each with the height that suits it."""
    figure = Figure(figsize=(PAGE_WIDTH * 0.75, 3.1), layout="constrained")
    axes, sample_n = figure.subplots(), posterior["chi_p"]
    prior_n = prior_chi_p(prior, np.resize(posterior["mass_ratio"], _N_PRIOR_DRAWS))
    for value_n, n_bins, colour, name in ((prior_n, 20, GREY, "Prior"), (sample_n, 30, COLOURS[0], "Posterior")):
        count, edges = np.histogram(value_n, n_bins)
        axes.stairs(count / count.max(), edges, fill=True, color=colour, alpha=0.2, linewidth=0)
        axes.stairs(count / count.max(), edges, color=colour, linewidth=1.1, label=name)
    if truth and "chi_p" in truth:
        axes.axvline(truth["chi_p"], color=TRUTH_COLOUR, linewidth=0.7, label="Truth", clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1.08), xlabel=label("chi_p"), ylabel="Density / its maximum")
    add_legend(figure, axes.get_legend_handles_labels()[0], run_label)
    return figure


def orbital_axis(waveform: Waveform, f: Real) -> Real:
    """Return the normal of the orbital plane in the view frame, shape (3, frequency), as the (2,2) mode passes `f`.

    That mode's sidebands are the (2,-2) mode of a frame that is turned, so their mean angular momentum lies against the
    frame's axis.
    """
    strain_jf = basis_spectra(waveform, f)[1:, 0]
    strain_jf, j = strain_jf[len(strain_jf) // 2 - 2 :][:5], np.arange(-2, 3)
    across_f = np.sqrt((2 - j[:-1]) * (3 + j[:-1])) @ (strain_jf[1:].conj() * strain_jf[:-1])
    axis_xf = -np.array([across_f.real, across_f.imag, j @ abs(strain_jf) ** 2])
    with np.errstate(invalid="ignore"):  # A model may be zero at some frequencies.
        return axis_xf / np.linalg.norm(axis_xf, axis=0)


def _path(waveform: Waveform, source: Source, f: Real) -> tuple[Real, Real, Real]:
    """Return L's azimuth about J, counted from the observer's, and its angles (degrees) to J and to the observer."""
    axis_xf, total_x = orbital_axis(waveform, f), direction_of_j(source)
    sight_x = np.array([np.sin(source["iota"]), 0.0, np.cos(source["iota"])])
    side_x = np.cross(total_x, sight_x)
    opening_f, inclination_f = np.degrees(np.arccos(np.clip([total_x @ axis_xf, sight_x @ axis_xf], -1, 1)))
    return np.arctan2(side_x @ axis_xf, np.cross(side_x, total_x) @ axis_xf), opening_f, inclination_f


def _observed_frequencies(fit: BestFit) -> tuple[Real, Real]:
    """Return (2,2) frequencies that pass between the data's start and the merger, and the times left then."""
    waveform, observation = fit.likelihood.best_waveform, fit.problem.observation
    f = np.geomspace(observation.f_min, min(observation.f_max, 0.9 * waveform.f_max), 512)
    for n_next in (_N_FREQUENCIES, 0):
        left_f = -waveform.times(f)[0]
        is_before_f = np.minimum.accumulate(left_f) > max(
            fit.lisa_time - observation.end_time, fit.problem.model.binary(fit.source).time_scale
        )
        is_seen_f = is_before_f & (left_f < fit.lisa_time - observation.start_time)
        f, left_f = f[is_seen_f], left_f[is_seen_f]
        if n_next == 0 or f.size < 2:
            break
        f = np.geomspace(f[0], f[-1], n_next)
    return f, left_f


def orbital_plane_figure(fit: BestFit, posterior: Mapping[str, Real], run_label: str) -> Figure | None:
    """Draw the path of L about J, and the inclination against time. Return None if no inspiral is observed."""
    (f, left_f), model = _observed_frequencies(fit), fit.problem.model
    if f.size < 2:
        return None
    figure = Figure(figsize=(PAGE_WIDTH, 3.5), layout="constrained")
    grid = figure.add_gridspec(1, 2, width_ratios=(1, 1.25))
    about_j, in_time = figure.add_subplot(grid[0], projection="polar"), figure.add_subplot(grid[1])
    n_samples, handles = posterior["iota"].size, dict[str, Artist]()
    paths = []
    for row in () if model.costly else np.linspace(0, n_samples - 1, _N_PATHS).astype(int):
        sample = {name: float(column[row]) for name, column in posterior.items()}
        with suppress(WaveformError):
            waveform = model.generate(model.binary(sample), fit.likelihood.target.templates.reach)
            paths.append((_path(waveform, sample, f), "Posterior samples", "#c8c8c8", 0.5))
    paths.append((_path(fit.likelihood.best_waveform, fit.source, f), "Best fit", COLOURS[0], 1.0))
    for (azimuth_f, opening_f, inclination_f), name, colour, width in paths:
        about_j.plot(azimuth_f, opening_f, color=colour, linewidth=width)
        [handles[name]] = in_time.plot(left_f / DAY, inclination_f, color=colour, linewidth=width, label=name)
    for end, name, marker in ((0, "First observed", "o"), (-1, "Last", "s")):
        about_j.plot(azimuth_f[end], opening_f[end], marker, color=COLOURS[1])
        [handles[name]] = in_time.plot(left_f[end] / DAY, inclination_f[end], marker, color=COLOURS[1], label=name)
    about_j.set_ylim(bottom=0)
    about_j.set_xticks(np.radians([0, 90, 180, 270]), [""] * 4)
    about_j.yaxis.set_major_formatter("{x:g}°")
    about_j.grid(color=GREY, linewidth=0.3)
    in_time.set(xscale="log", xlabel="Time to the merger [d]", ylabel="Angle between L and the observer [deg]")
    in_time.invert_xaxis()
    add_legend(figure, list(handles.values()), run_label)
    return figure
