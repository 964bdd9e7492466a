"""The reports on a folder of many runs: a campaign, a countdown, or the catalogue of a search."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from mpirift.campaign.calibration import Calibration, calibration
from mpirift.campaign.injection_record import InjectionRecord, injection_folder, with_measures
from mpirift.checkpoints.schema import read_campaign, read_search
from mpirift.config import Config
from mpirift.constants import DAY
from mpirift.diagnosis.warning import in_brief, stored_warnings
from mpirift.pipeline import catalogue
from mpirift.report.countdown import add_countdown
from mpirift.report.page import FAIL, OPEN, PASS, WARN, Page, Table
from mpirift.report.population import add_population
from mpirift.report.style import COLOURS, GREY, PAGE_WIDTH, TRUTH_COLOUR, label, paper_style
from mpirift.runtime.checkpoint import read_checkpoint, read_newest
from mpirift.search.search_state import MERGER, QUIET, Candidate, SearchState

#: A P-P test fails below this combined p-value.
_LEAST_P_VALUE = 0.01
_MOST_ROWS = 200


def report_many(folder: Path, config: Config) -> str:
    """Write the folder's report.html and figures, finished or not, and return the text to print."""
    page = Page(config.run.label)
    with paper_style():
        if config.campaign is not None:
            _campaign(page, folder, config)
        elif config.countdown is not None:
            add_countdown(page, folder)
        else:
            saved = read_newest(folder)[0]  # A search has none in its first minute.
            _search(page, folder, read_search(saved))
    page.write(folder / "report.html", folder / "figures")
    return f"{page.text}\n\nWrote {folder / 'report.html'}"


def _campaign(page: Page, folder: Path, config: Config) -> None:
    assert config.campaign is not None
    n_wanted, stored = config.campaign.injections or 0, read_campaign(read_checkpoint(folder))
    wanted = {index: record for index, record in stored.items() if index < n_wanted}
    is_forecast = config.campaign.catalogue is not None
    records = list((with_measures(folder, wanted) if is_forecast else wanted).values())
    failed = [record for record in records if record.has_failed]
    page.paragraph(
        f"{len(records)} of {n_wanted} injections are finished, and {len(failed)} of those failed.",
        FAIL if failed else PASS if len(records) == n_wanted else OPEN,
        printed=True,
    )
    if is_forecast:
        add_population(page, records, config.cosmology)
    else:
        _calibration(page, records if config.data.noise == "gaussian" else [])
    if failed:
        page.heading("Failures")
        rows = [(injection_folder(record.index), record.failure) for record in failed[:_MOST_ROWS]]
        page.table(Table(("folder", "cause"), rows, 2), printed=True)
    _warnings(page, folder, [injection_folder(record.index) for record in records if not record.failure])
    if analysed := [record for record in records if record.has_result]:
        _costs(page, analysed)


def _warnings(page: Page, folder: Path, names: Sequence[str]) -> None:
    """List the warnings of the runs in some sub-folders, the serious ones first."""
    found = {name: warnings for name in names if (warnings := stored_warnings(folder / name))}
    if not found:
        return
    serious = [name for name, warnings in found.items() if any(warning["serious"] for warning in warnings)]
    page.heading("Warnings")
    page.paragraph(
        f"{len(found)} of {len(names)} runs have warnings. In {len(serious)} of them a check, given in capitals, "
        "speaks against the result. Each folder's own report has the details.",
        FAIL if serious else WARN,
        printed=True,
    )
    rows = [(name, in_brief(found[name])) for name in dict.fromkeys([*serious, *found])]
    page.table(Table(("folder", "kind and key"), rows[:_MOST_ROWS], 2), printed=True)


def _calibration(page: Page, records: Sequence[InjectionRecord]) -> None:
    page.heading("Calibration")
    if (test := calibration(records)) is None:
        page.paragraph(
            "There is no P-P test: it needs posteriors of data with [data] noise = gaussian.", OPEN, printed=True
        )
        return
    page.paragraph(
        f"The combined p-value of {test.n_injections} injections is {test.combined_p_value:.3g}. "
        f"Fisher's method, which ignores that the parameters are correlated, gives {test.fisher_p_value:.3g}.",
        PASS if test.combined_p_value > _LEAST_P_VALUE else FAIL,
        printed=True,
    )
    page.figure(
        "pp",
        pp_figure(records, test),
        "The share of injections whose true value lies below each quantile of its posterior. A calibrated curve keeps "
        "within the bands with 68, 95 and 99.7% probability at each point.",
    )
    page.table(Table(("parameter", "p-value"), [(name, f"{p:.3f}") for name, p in test.p_values.items()]), printed=True)


def _costs(page: Page, records: Sequence[InjectionRecord]) -> None:
    page.heading("Sources and costs")
    columns: dict[str, list] = {
        "total mass": [record.truth["mass_1"] + record.truth["mass_2"] for record in records],
        "mass ratio": [record.truth["mass_2"] / record.truth["mass_1"] for record in records],
        "SNR": [record.snr for record in records],
        "effective samples": [record.effective_samples for record in records],
        "iterations": [record.iterations for record in records],
        "likelihood evaluations": [record.likelihood_evaluations for record in records],
        "wall seconds x ranks": [record.seconds * record.ranks for record in records],
    }
    rows = [
        (name, *(f"{value:.4g}" for value in np.quantile(column, [0, 0.5, 0.9, 1]))) for name, column in columns.items()
    ]
    page.table(Table(("", "least", "median", "90%", "most"), rows), printed=True)
    page.figure(
        "costs",
        _cost_figure(columns, np.array([bool(record.failure) for record in records])),
        "Each injection's cost. Crosses have not converged. campaign.csv has a row for each.",
    )


def pp_figure(records: Sequence[InjectionRecord], test: Calibration) -> Figure:
    """Draw each parameter's distribution of quantiles over the bands in which a uniform one would lie."""
    figure = Figure(figsize=(PAGE_WIDTH * 0.85, PAGE_WIDTH * 0.6), layout="constrained")
    axes, level, n = figure.subplots(), np.linspace(0, 1, 501), test.n_injections
    for coverage in (0.683, 0.954, 0.997):
        axes.fill_between(
            level, *np.divide(stats.binom.interval(coverage, n, level), n), color=GREY, alpha=0.16, linewidth=0
        )
    for i, (name, p_value) in enumerate(test.p_values.items()):
        quantile_n = np.sort([record.quantiles[name] for record in records if record.quantiles])
        axes.step(
            [0, *quantile_n, 1],
            [*np.arange(n + 1) / n, 1],
            where="post",
            color=COLOURS[i % len(COLOURS)],
            linestyle="-" if i < len(COLOURS) else "--",
            linewidth=0.9,
            label=f"{label(name)}  ({p_value:.2f})",
        )
    axes.set(
        xlim=(0, 1),
        ylim=(0, 1),
        aspect=1,
        xlabel="quantile of the posterior",
        ylabel="share of true values below it",
        title=f"{n} injections; combined $p$ = {test.combined_p_value:.2g}",
    )
    figure.legend(loc="outside right center", title="parameter ($p$)")
    return figure


def _cost_figure(columns: dict[str, list], failed_n: np.ndarray) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH * 0.8, 3.4), layout="constrained")
    axes, (mass_n, snr_n) = figure.subplots(), np.array([columns["total mass"], columns["SNR"]])
    dots = axes.scatter(mass_n, snr_n, c=columns["wall seconds x ranks"], norm="log", s=14)
    axes.plot(mass_n[failed_n], snr_n[failed_n], "x", color=TRUTH_COLOUR, markersize=7)
    axes.set(xscale="log", yscale="log", xlabel=r"total mass / $M_\odot$", ylabel="SNR")
    figure.colorbar(dots, label=r"wall seconds $\times$ ranks")
    return figure


def _search(page: Page, folder: Path, findings: SearchState) -> None:
    if rows := catalogue.read_catalogue(folder):
        n_open = sum(not row["converged"] for row in rows)
        page.paragraph(
            f"The catalogue lists {len(rows)} mergers, of which {n_open} have not converged. Their fits "
            f"{'stopped moving' if findings.settled else 'still moved'} after {findings.n_rounds} rounds of "
            "subtraction. Each folder has a report of its own.",
            FAIL if n_open or not findings.settled else PASS,
            printed=True,
        )
        page.heading("Catalogue")
        page.table(Table(*catalogue.overview(rows)), printed=True)
        _warnings(page, folder, [row["folder"] for row in rows])
    else:
        n_found = len(findings.having(MERGER))
        page.paragraph(f"There is no catalogue yet. {n_found} mergers have been found so far.", OPEN, printed=True)
    candidates = sorted((item for item in findings.candidates if item.verdict != QUIET), key=lambda item: -item.snr)
    if candidates:
        page.heading("Candidates")
        page.figure(
            "candidates",
            _candidates_figure(candidates),
            "What the search made of each trigger. candidates.csv lists them.",
        )
        cells = [(item.verdict, f"{item.lisa_time:.0f}", f"{item.snr:.1f}") for item in candidates[:_MOST_ROWS]]
        page.table(Table(("verdict", "lisa_time", "SNR"), cells))


def _candidates_figure(candidates: Sequence[Candidate]) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, 2.8), layout="constrained")
    axes = figure.subplots()
    for colour, marker, verdict in zip(COLOURS, "oxv+s^", dict.fromkeys(item.verdict for item in candidates)):
        day_n, snr_n = np.array([(item.lisa_time / DAY, item.snr) for item in candidates if item.verdict == verdict]).T
        axes.plot(day_n, snr_n, marker, color=colour, label=verdict, markersize=5)
    axes.set(yscale="log", xlabel="mission time / days", ylabel="SNR")
    figure.legend(loc="outside right center")
    return figure
