"""Several runs side by side, each measured against the first."""

import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mpirift.errors import InputError
from mpirift.io.result import Result
from mpirift.numerics.arrays import Real
from mpirift.parameters.intervals import unwrapped
from mpirift.parameters.parameter import BINARY_PARAMETERS, SKY_PARAMETERS
from mpirift.parameters.prior import Prior
from mpirift.parameters.sky_regions import REGIONS, localised, region_sizes, rounded_size
from mpirift.report.corner import CUTS, Layer, corner
from mpirift.report.page import FAIL, WARN, Page, Table, write_file
from mpirift.report.sky_modes import MODE_NAMES, mode_of
from mpirift.report.style import COLOURS, paper_style
from mpirift.report.tables import COMBINED, EXTRINSIC, chosen_names, intrinsic_names, varying
from mpirift.sampling.weights import jensen_shannon

_N_BINS = 10
#: What the tables call the runs.
_LETTERS = string.ascii_uppercase


def normalised_bias(first: Real, other: Real) -> float:
    """Return the distance between two medians, in standard deviations of the `first` samples."""
    return float(abs(np.median(other) - np.median(first)) / first.std())


def write_comparison(runs: Sequence[Result], path: Path, corner_names: Sequence[str] = ()) -> str:
    """Write the page at `path`, with its text and figures beside it. Return the text."""
    if len(runs) > len(COLOURS):
        raise InputError(f"at most {len(COLOURS)} runs can be told apart in one comparison; {len(runs)} were given")
    labels, priors = _labels(runs), [Prior.from_summary(run.summary["prior"]) for run in runs]
    intrinsic = intrinsic_names(*priors)
    chosen = chosen_names(corner_names, [run.posterior for run in runs])
    page = Page(f"Comparison with {labels[0]}")
    for letter, run in zip(_LETTERS, runs):
        if not run.summary["converged"]:
            page.paragraph(f"Run {letter} has not converged, so its figures cannot be trusted.", FAIL, printed=True)
        for warning in run.summary.get("warnings", [])[len(run.summary["faults"]) :]:
            lead = f"Do not trust run {letter}" if warning["serious"] else f"Run {letter} has a warning"
            page.paragraph(f"{lead}: {warning['message']}", FAIL if warning["serious"] else WARN, printed=True)
    frequencies = [prior.fixed["reference_frequency"] for prior in priors if prior.is_precessing]
    if len(set(frequencies)) > 1:
        page.paragraph(
            f"The runs' spins and orientations hold at different reference frequencies, "
            f"{', '.join(f'{frequency:g}' for frequency in frequencies)} Hz, so they differ even if the runs agree.",
            WARN,
            printed=True,
        )
    sections = (
        ("Evidence", *_evidences(runs, labels)),
        ("Differences", *_differences(runs, [*dict.fromkeys((*BINARY_PARAMETERS, *intrinsic)), *COMBINED, *EXTRINSIC])),
        ("Sky regions", *_regions(runs)),
        ("Sky modes", *_sky_weights(runs)),
    )
    for heading, table, note in sections:
        page.heading(heading)
        page.table(table, printed=True)
        page.paragraph(note, printed=True)

    page.heading("Posteriors")
    layers = [
        Layer(label, {name: run.posterior[name] for name in varying(run.posterior, run.posterior)}, colour)
        for label, run, colour in zip(labels, runs, COLOURS)
    ]
    with paper_style():
        for name, names in (
            ("corner", chosen),
            ("masses_and_spins", intrinsic),
            ("chirp_mass_and_sky", (*COMBINED, *SKY_PARAMETERS)),
            ("extrinsic", EXTRINSIC),
        ):
            if shown := [name for name in names if any(name in layer.columns for layer in layers)]:
                page.figure(name, corner(shown, layers, runs[0].summary["truth"]), f"Contours of 90%. {CUTS}")
    page.write(path, path.with_name(f"{path.stem}_figures"))
    write_file(path.with_suffix(".txt"), f"{page.text}\n".encode())
    return page.text


def _labels(runs: Sequence[Result]) -> list[str]:
    """Return the runs' labels. Those that share one go by their folders."""
    labels = [run.summary["label"] for run in runs]
    return [label if labels.count(label) == 1 else str(run.folder) for label, run in zip(labels, runs, strict=True)]


def _evidences(runs: Sequence[Result], labels: Sequence[str]) -> tuple[Table, str]:
    first, rows, notes = runs[0].summary, [], []
    for letter, label, run in zip(_LETTERS, labels, runs):
        summary, against_first = run.summary, ""
        if any(summary[key] != first[key] for key in ("data_digest", "band")):
            against_first = "other data"
            notes.append(
                f"{letter} saw other data, noise, frequencies or channels than A, so there is no Bayes factor "
                "between them."
            )
        elif letter != "A":
            against_first = (
                f"{summary['log_bayes_factor'] - first['log_bayes_factor']:+.3f} +- "
                f"{np.hypot(summary['log_bayes_factor_error'], first['log_bayes_factor_error']):.3f}"
            )
            if differing := _differing(first["prior"], summary["prior"]):
                notes.append(f"The prior of {letter} differs in {differing}, which is part of its Bayes factor.")
        rows.append(
            [
                letter,
                label,
                summary["model"].split(" ")[0],
                f"{summary['snr']:.1f}",
                f"{summary['log_bayes_factor']:.3f} +- {summary['log_bayes_factor_error']:.3f}",
                against_first,
            ]
        )
    header = ["run", "label", "model", "SNR", "ln B against noise", "ln B against A"]
    return Table(header, rows, 3), " ".join(["A positive ln B favours that run.", *notes])


def _differing(*priors: dict[str, Any]) -> str:
    """Return the entries in which two priors differ. Of the time window, only the length matters."""
    first, other = (
        Prior.from_summary(prior).to_summary() | {"lisa_time": round(np.ptp(prior["lisa_time"]), 3)} for prior in priors
    )
    differing = [key for key in {**first, **other} if first.get(key) != other.get(key)]
    return ", ".join(key.replace("lisa_time", "time_window") for key in differing)


def _difference(name: str, first: dict[str, Real], other: dict[str, Real]) -> tuple[str, str]:
    """Return the cells of JSD and bias, which are empty if the other run lacks the parameter or holds it fixed."""
    if not varying([name], other):
        return "", ""
    a, b = first[name], other[name]
    # Round-off can put the middle bin's edge one sample beyond the gap between two disjoint posteriors.
    is_disjoint = a.max() < b.min() or b.max() < a.min()
    jsd = 1.0 if is_disjoint else jensen_shannon(a, np.ones(a.size), b, np.ones(b.size), _N_BINS)
    return f"{jsd:.5f}", f"{normalised_bias(a, b):.2f}"


def _differences(runs: Sequence[Result], names: Sequence[str]) -> tuple[Table, str]:
    first, *others = (
        unwrapped(run.posterior, runs[0].posterior, Prior.from_summary(runs[0].summary["prior"])) for run in runs
    )
    rows = [
        [name, *(cell for other in others for cell in _difference(name, first, other))]
        for name in varying(names, first)
    ]
    # For two samples of one distribution, 8 ln 2 JSD / (1 / n_a + 1 / n_b) is chi-squared with _N_BINS - 1 degrees.
    scatter = [1 / run.summary["effective_samples"] for run in runs]
    floors = [(_N_BINS - 1) / (8 * np.log(2)) * (scatter[0] + theirs) for theirs in scatter[1:]]
    rows.append(["from sampling alone", *(cell for floor in floors for cell in (f"{min(floor, 1):.5f}", ""))])
    header = ["parameter", *(f"{kind} {letter}" for letter in _LETTERS[1 : len(runs)] for kind in ("JSD", "bias"))]
    return Table(header, rows), (
        f"JSD is the Jensen-Shannon divergence from A in bits, in {_N_BINS} bins; it is 1 if the two do not overlap. "
        "The bias is the distance between the medians, in standard deviations of A; it means little where there are "
        "several modes."
    )


def _regions(runs: Sequence[Result]) -> tuple[Table, str]:
    rows = []
    for letter, run in zip(_LETTERS, runs):
        sizes = run.summary
        if not sizes.keys() >= set(REGIONS):
            sizes = region_sizes(localised(run.posterior), Prior.from_summary(run.summary["prior"]))
        rows.append([letter, *(rounded_size(sizes[name]) for name in REGIONS)])
    header = ["run", "50% area [deg^2]", "90% area [deg^2]", "90% comoving volume [Mpc^3]"]
    return Table(header, rows), "Each is the least region that holds that share of the posterior."


def _sky_weights(runs: Sequence[Result]) -> tuple[Table, str]:
    best_fit = runs[0].summary["best_fit"]
    modes = [mode_of(run.posterior, best_fit) for run in runs]
    rows = [
        [f"{index + 1}, {name}", *(f"{np.mean(mode_n == index):.3f}" for mode_n in modes)]
        for index, name in enumerate(MODE_NAMES)
    ]
    return Table(["sky mode", *_LETTERS[: len(runs)]], rows), "Modes count from the best fit of A, in LISA's frame."
