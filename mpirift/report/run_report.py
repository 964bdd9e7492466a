"""The report of one run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mpirift.diagnosis.best_fit import BestFit
from mpirift.lisa.response import CHANNELS
from mpirift.parameters.parameter import SKY_PARAMETERS
from mpirift.parameters.sky_regions import region_sizes, regions_text, rounded_size
from mpirift.report import iteration_figures, precession_figures, signal_figures
from mpirift.report.check import checks_text, list_checks, verdict
from mpirift.report.corner import CUTS, DEPTH, Layer, corner
from mpirift.report.page import Page, Table, wrapped, write_file
from mpirift.report.run_view import RunView
from mpirift.report.sky_figure import position_cells, sky_figure
from mpirift.report.sky_modes import MODE_NAMES, mode_of
from mpirift.report.style import COLOURS, paper_style
from mpirift.report.tables import COMBINED, EXTRINSIC, chosen_names, interval_table, intrinsic_names, varying
from mpirift.sky.islands import find_islands
from mpirift.sky.localisation import Localisation
from mpirift.sky.sphere import SQUARE_DEGREE
from mpirift.waveforms.harmonics import radial_orders


def write_report(view: RunView, corner_names: Sequence[str] = ()) -> str:
    """Write report.html, its figures and diagnosis.txt in the run's folder. Return the diagnosis."""
    chosen = chosen_names(corner_names, [view.posterior if view.is_sampled else {}])
    checks, title = list_checks(view), view.summary["label"]
    kind, sentence = verdict(view, checks)
    page, text = Page(title), [title, wrapped(sentence), checks_text(checks), *map(wrapped, view.notes)]
    if alert := view.summary.get("alert"):
        page.paragraph(f"{alert}.")
        text.insert(1, wrapped(f"{alert}."))
    page.paragraph(sentence, kind)
    page.paragraph(_facts(view))
    for note in view.notes:
        page.paragraph(note)
    if view.posterior:
        intervals = interval_table(view.posterior, view.truth, view.prior)
        page.heading("Parameters")
        page.table(intervals)
        page.paragraph(
            "Masses are redshifted, except those of the source's frame. An interval may span several "
            "modes; the figures show them."
        )
        text.append(intervals.text())
    page.heading("Diagnosis")
    page.table(Table(["check", "verdict", "finding"], checks, 3))
    if rows := _surroundings(view.summary):
        table = Table(["in the data", "treatment", "time [s]", "SNR"], rows, 2)
        page.heading("Glitches and neighbours")
        page.table(table)
        text.append(table.text())
    with paper_style():
        _corners(page, view, chosen)
        if view.is_sampled and view.prior.tilted_spins:
            _precession(page, view)
        if view.localisation is not None:
            text.append(_sky(page, view, view.localisation))
        if view.best_fit is not None:
            _signal(page, view.best_fit, title)
        _iterations(page, view)
    if (settings := view.folder / "config.ini").exists():
        page.heading("Settings")
        page.listing(settings.read_text(encoding="utf-8", errors="replace"))
        page.paragraph(", ".join(f"{name} {version}" for name, version in view.summary.get("versions", {}).items()))
    page.write(view.folder / "report.html", view.folder / "figures")
    write_file(view.folder / "diagnosis.txt", ("\n\n".join(text) + "\n").encode())
    return "\n\n".join(text)


def _surroundings(summary: Mapping[str, Any]) -> list[list[str]]:
    rows = [
        ["glitch", item["treatment"], f"{item['time']:.0f}", f"{item['snr']:.1f}"]
        for item in summary.get("glitches", ())
    ]
    for item in summary.get("neighbours", ()):
        treatment = f"sampled jointly, in {item['joint']}" if item["joint"] else "subtracted"
        rows.append(["merger", treatment, f"{item['best_fit']['lisa_time']:.0f}", f"{item['snr']:.1f}"])
    return rows


def _facts(view: RunView) -> str:
    summary, (model, *modes) = view.summary, view.summary["model"].split(" ")
    modes = [mode for mode in modes if mode.isdecimal() and len(mode) < 5]
    facts = [
        model + (f" with the mode{'s' * (len(modes) > 1)} {', '.join(modes)}" if modes else ""),
        f"SNR {summary['snr']:.1f}",
    ]
    if view.posterior:
        facts += [
            f"ln Bayes factor against noise {summary['log_bayes_factor']:.3f} ± "
            f"{summary['log_bayes_factor_error']:.3f}",
            f"{summary['effective_samples']:.0f} effective samples",
        ]
    return "; ".join(facts) + "."


def _layers(view: RunView) -> list[Layer]:
    return [Layer(view.summary["label"], view.posterior, COLOURS[0])] if view.is_sampled else []


def _corners(page: Page, view: RunView, chosen: Sequence[str]) -> None:
    if not view.is_sampled:
        return
    page.heading("Posterior")
    for name, names, subject in (
        ("corner", chosen, "The parameters that you chose"),
        ("masses_and_spins", intrinsic_names(view.prior), "Redshifted masses and spins"),
        ("chirp_mass_and_sky", (*COMBINED, *SKY_PARAMETERS), "Combinations of masses and spins, and the sky"),
        ("extrinsic", EXTRINSIC, "Distance, inclination, sky, phase, polarisation and the merger's arrival at LISA"),
    ):
        if shown := varying(names, view.posterior):
            page.figure(
                name, corner(shown, _layers(view), view.truth), f"{subject}, with regions of 50% and 90%. {CUTS}"
            )


def _precession(page: Page, view: RunView) -> None:
    label, frequency = view.summary["label"], view.posterior["reference_frequency"][0]
    page.heading("Precession")
    page.figure(
        "spin_discs",
        precession_figures.spin_discs(view.posterior, view.truth, label),
        f"The magnitude and the tilt of each spin at {frequency:g} Hz; the orbital angular momentum points up. "
        "Under the default prior all cells would have one colour.",
    )
    page.figure(
        "chi_p",
        precession_figures.chi_p_figure(view.posterior, view.prior, view.truth, label),
        "The effective precession spin, and its prior for the posterior's mass ratios. Where the two are alike, the "
        "data say nothing of precession.",
    )
    if view.best_fit and (figure := precession_figures.orbital_plane_figure(view.best_fit, view.posterior, label)):
        page.figure(
            "orbital_plane",
            figure,
            "The path of the orbital angular momentum L while the signal is observed, read from the waveform's modes. "
            "On the left it is seen from above the total angular momentum J, with the observer to the right; the "
            "radius is the angle between the two.",
        )


def _sky(page: Page, view: RunView, found: Localisation) -> str:
    """Add the sky, and return a sentence on its regions."""
    islands, sizes = find_islands(found.sky, 0.9), view.summary
    sentence = regions_text(sizes if sizes.get("sky_area_90") else region_sizes(found, view.prior)) + "."
    page.heading("Sky")
    page.paragraph(sentence)
    page.figure(
        "sky",
        sky_figure(found.sky, islands, view.summary["label"], view.truth),
        "The regions of 50% and 90%, with east to the left. The separate parts of the second are numbered. In their "
        "close views the ICRS's north is up, and an arrow points to the ecliptic's.",
    )
    rows = [
        [str(number), f"{probability:.3f}", rounded_size(area / SQUARE_DEGREE), *position_cells(direction_nx[0], area)]
        for number, (probability, area, direction_nx) in enumerate(islands, 1)
    ]
    angles = (f"{name} [deg]" for name in ("ra", "dec", "longitude", "latitude"))
    page.table(Table(["part", "probability", "area [deg²]", *angles], rows))
    page.paragraph("Positions are those of each part's peak.")
    if "sky_mode_weights" in view.summary:
        true_mode = None if view.truth is None else int(mode_of(view.truth, view.summary["best_fit"]))
        rows = [
            [name + " (holds the truth)" * (index == true_mode), f"{weight:.3f}"]
            for index, (name, weight) in enumerate(zip(MODE_NAMES, view.summary["sky_mode_weights"], strict=True))
        ]
        page.table(Table(["sky mode, by octant of LISA's frame", "weight"], rows))
    return sentence


def _signal(page: Page, fit: BestFit, label: str) -> None:
    page.heading("Best fit")
    page.figure(
        "whitened",
        signal_figures.whitened_figure(fit, label),
        "Whitened data, best fit and residual, in standard deviations of the noise between "
        f"{1e3 * fit.spectrum.f[0]:.3g} and {1e3 * fit.spectrum.f[-1]:.3g} mHz.",
    )
    page.figure(
        "strain",
        signal_figures.strain_figure(fit, label),
        "Characteristic strain of both polarisations at the best fit's inclination, against the sensitivity of the "
        "channels that are used, averaged over the sky and for this source's position and polarisation. "
        + (
            "The residual, averaged in bands, should follow the first."
            if fit.spectrum.noisy
            else "The data are noise-free."
        ),
    )
    modes = fit.problem.model.modes
    names = [f"({ell}, {m})" + f", harmonic {j:+d}" * bool(j) for (ell, m), j in zip(modes, radial_orders(modes))]
    names.append("all modes")
    page.table(
        Table(
            ["SNR", *(CHANNELS[channel] for channel in fit.channels), "all channels"],
            [
                [name, *(f"{snr:.1f}" for snr in (*snr_c[fit.channels], np.linalg.norm(snr_c)))]
                for name, snr_c in zip(names, (*fit.by_mode[2], fit.snr_c), strict=True)
            ],
        )
    )
    if len(names) > 2:
        page.paragraph("Modes overlap near the merger, so their squared SNRs do not quite add up to the whole.")


def _iterations(page: Page, view: RunView) -> None:
    page.heading("Iterations")
    names = varying((*intrinsic_names(view.prior), "luminosity_distance", "iota", *SKY_PARAMETERS), view.posterior)
    if gridded := varying(intrinsic_names(view.prior), view.points) or varying(names, view.points):
        page.figure(
            "grid_points",
            corner(gridded, _layers(view), view.truth, view.points),
            f"Grid points within {DEPTH:.0f} of the largest ln L_marg, coloured by it. The contours of 90% should "
            "enclose the darkest, with paler ones all around.",
        )
    if view.state is not None and view.is_sampled:
        page.figure(
            "iterations",
            iteration_figures.posteriors_figure(view, names),
            "The posterior after each iteration, scaled to one height. The last ones should look alike.",
        )
    if view.summary["iterations"]:
        page.figure(
            "convergence",
            iteration_figures.convergence_figure(view, names),
            "Convergence. The proposal's error lowers the next grid's efficiency, which is its effective samples per "
            "point, and causes no bias. The last panel has the importance weights of the latest posterior.",
        )
    ranks = f" on {view.summary['ranks']} rank{'s' * (view.summary['ranks'] > 1)}" if "ranks" in view.summary else ""
    page.figure(
        "time",
        iteration_figures.time_figure(view.summary["seconds"]),
        f"Where the time went: {sum(view.summary['seconds'].values()):.1f} s{ranks}, without start-up.",
    )
