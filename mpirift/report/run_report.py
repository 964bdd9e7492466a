"""The report of one run."""

import numpy as np

from mpirift.diagnosis.best_fit import BestFit
from mpirift.lisa.response import CHANNELS
from mpirift.parameters.parameter import BINARY_PARAMETERS, SKY_PARAMETERS
from mpirift.report import iteration_figures, signal_figures, sky
from mpirift.report.check import checks_text, list_checks, verdict
from mpirift.report.corner import CUTS, DEPTH, Layer, corner
from mpirift.report.page import Page, Table, wrapped, write_file
from mpirift.report.run_view import RunView
from mpirift.report.style import COLOURS, paper_style
from mpirift.report.tables import COMBINED, EXTRINSIC, interval_table, varying


def write_report(view: RunView) -> str:
    """Write report.html, its figures and diagnosis.txt in the run's folder. Return the diagnosis."""
    checks, title = list_checks(view), view.summary["label"]
    kind, sentence = verdict(view, checks)
    page, text = Page(title), [title, wrapped(sentence), checks_text(checks), *map(wrapped, view.notes)]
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
    with paper_style():
        _corners(page, view)
        if view.is_sampled and "lisa_longitude" in view.posterior and varying(SKY_PARAMETERS, view.posterior):
            _sky(page, view)
        if view.best_fit is not None:
            _signal(page, view.best_fit)
        _iterations(page, view)
    if (settings := view.folder / "config.ini").exists():
        page.heading("Settings")
        page.listing(settings.read_text(encoding="utf-8", errors="replace"))
        page.paragraph(", ".join(f"{name} {version}" for name, version in view.summary.get("versions", {}).items()))
    page.write(view.folder / "report.html", view.folder / "figures")
    write_file(view.folder / "diagnosis.txt", ("\n\n".join(text) + "\n").encode())
    return "\n\n".join(text)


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


def _corners(page: Page, view: RunView) -> None:
    layers = [Layer(view.summary["label"], view.posterior, COLOURS[0])] if view.is_sampled else []
    if not (columns := view.points or (view.posterior if layers else {})):
        return
    page.heading("Posterior")
    points = (
        f" Grid points within {DEPTH:.0f} of the largest ln L_marg are coloured by it; the contours should "
        "enclose the brightest, with darker ones all around."
        if view.points
        else ""
    )
    for name, names, subject in (
        ("masses_and_spins", (*BINARY_PARAMETERS, *view.prior.extra_names), "Redshifted masses and spins"),
        ("chirp_mass_and_sky", (*COMBINED, *SKY_PARAMETERS), "Combinations of them, and the sky"),
    ):
        if shown := varying(names, columns):
            page.figure(
                name,
                corner(shown, layers, view.truth, view.points or None),
                f"{subject}, with 90% contours.{points} {CUTS if SKY_PARAMETERS[0] in shown else ''}",
            )
    if layers:
        page.figure(
            "extrinsic",
            corner(varying(EXTRINSIC, view.posterior), layers, view.truth),
            "Distance, inclination, ecliptic longitude and latitude, phase, polarisation and the merger's "
            f"arrival at LISA, with regions of 50% and 90%. {CUTS}",
        )


def _sky(page: Page, view: RunView) -> None:
    best_fit, weights = view.summary["best_fit"], view.summary["sky_mode_weights"]
    modes = sky.sky_modes(view.posterior, best_fit, weights)
    true_mode = None if view.truth is None else int(sky.mode_of(view.truth, best_fit))
    cells = {mode.index: [*(f"{angle:z.3f}" for angle in mode.centre), sky.rounded_area(mode.area)] for mode in modes}
    page.heading("Sky")
    page.table(
        Table(
            ["mode", "in LISA's frame", "weight", "longitude [rad]", "latitude [rad]", "90% area [deg²]"],
            [
                [
                    str(index + 1),
                    name + " (holds the truth)" * (index == true_mode),
                    f"{weights[index]:.3f}",
                    *cells.get(index, [""] * 3),
                ]
                for index, name in enumerate(sky.MODE_NAMES)
            ],
            2,
        )
    )
    if modes:
        page.figure(
            "sky",
            sky.sky_figure(modes, view.truth, true_mode),
            "The sky modes, each with its weight, its 90% area and its regions of 50% and 90%. Of the whole "
            f"posterior, 90% lies within {sky.rounded_area(sky.total_area(modes))} deg².",
        )


def _signal(page: Page, fit: BestFit) -> None:
    page.heading("Best fit")
    page.figure(
        "whitened",
        signal_figures.whitened_figure(fit),
        "Whitened data, best fit and residual, in standard deviations of the noise between "
        f"{1e3 * fit.spectrum.f[0]:.3g} and {1e3 * fit.spectrum.f[-1]:.3g} mHz.",
    )
    page.figure(
        "strain",
        signal_figures.strain_figure(fit),
        "Characteristic strain in each TDI channel, as a fractional change of frequency. "
        + (
            "The residual, averaged in bands, should follow the noise."
            if fit.spectrum.noisy
            else "The data are noise-free."
        ),
    )
    names = [*(f"({ell}, {m})" for ell, m in fit.problem.model.modes), "all modes"]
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
    names = varying(
        (*BINARY_PARAMETERS, *view.prior.extra_names, "luminosity_distance", "iota", *SKY_PARAMETERS), view.posterior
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
