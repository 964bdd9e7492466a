"""The reports on a folder of many runs: a campaign's P-P test and costs, or the catalogue of a search."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from mpirift.campaign.calibration import Calibration, calibration
from mpirift.campaign.records import Record, folder_name, from_tree
from mpirift.config import Config
from mpirift.constants import DAY
from mpirift.report.page import FAIL, OPEN, PASS, Page, Table, wrapped
from mpirift.report.style import COLOURS, GREY, PAGE_WIDTH, TRUTH_COLOUR, label, paper_style
from mpirift.runtime.checkpoint import read_checkpoint
from mpirift.search import catalogue
from mpirift.search.findings import MERGER, QUIET, Findings

#: A P-P test fails below this combined p-value.
_LEAST_P_VALUE = 0.01
_MOST_ROWS = 200


def report_many(folder: Path, config: Config) -> str:
    """Write the folder's report.html and figures, finished or not, and return the text to print."""
    page, state = Page(config.run.label), read_checkpoint(folder)[1]
    with paper_style():
        if config.campaign is not None:
            records = [record for index, record in from_tree(state).items() if index < config.campaign.injections]
            parts = _campaign(page, config, records, config.campaign.injections)
        else:
            parts = _search(page, folder, Findings.from_tree(state))
    page.write(folder / "report.html", folder / "figures")
    return "\n\n".join([*parts, f"Wrote {folder / 'report.html'}"])


def _say(page: Page, text: str, verdict: str) -> str:
    page.paragraph(text, verdict)
    return wrapped(text)


def _show(page: Page, table: Table) -> str:
    page.table(table)
    return table.text()


def _campaign(page: Page, config: Config, records: Sequence[Record], n_wanted: int) -> list[str]:
    failed = [record for record in records if record.failure]
    parts = [
        _say(
            page,
            f"{len(records)} of {n_wanted} injections are finished, and {len(failed)} of those failed.",
            FAIL if failed else PASS if len(records) == n_wanted else OPEN,
        )
    ]
    page.heading("Calibration")
    if config.data.noise != "gaussian" or (test := calibration(records)) is None:
        parts.append(
            _say(page, "There is no P-P test: it needs posteriors of data with [data] noise = gaussian.", OPEN)
        )
    else:
        parts.append(
            _say(
                page,
                f"The combined p-value of {test.n_injections} injections is {test.combined_p_value:.3g}. "
                "Fisher's method, which ignores that the parameters are correlated, gives "
                f"{test.fisher_p_value:.3g}.",
                PASS if test.combined_p_value > _LEAST_P_VALUE else FAIL,
            )
        )
        page.figure(
            "pp",
            pp_figure(records, test),
            "The share of injections whose true value lies below each quantile of "
            "its posterior. A calibrated curve keeps within the bands with 68, 95 and 99.7% probability at each point.",
        )
        parts.append(
            _show(page, Table(("parameter", "p-value"), [(name, f"{p:.3f}") for name, p in test.p_values.items()]))
        )
    if failed:
        page.heading("Failures")
        parts.append(
            _show(
                page,
                Table(
                    ("folder", "cause"),
                    [(folder_name(record.index), record.failure) for record in failed[:_MOST_ROWS]],
                    2,
                ),
            )
        )
    if analysed := [record for record in records if record.truth]:
        page.heading("Sources and costs")
        columns: dict[str, list] = {
            "total mass": [record.truth["mass_1"] + record.truth["mass_2"] for record in analysed],
            "mass ratio": [record.truth["mass_2"] / record.truth["mass_1"] for record in analysed],
            "SNR": [record.snr for record in analysed],
            "effective samples": [record.effective_samples for record in analysed],
            "iterations": [record.iterations for record in analysed],
            "likelihood evaluations": [record.likelihood_evaluations for record in analysed],
            "wall seconds x ranks": [record.seconds * record.ranks for record in analysed],
        }
        parts.append(
            _show(
                page,
                Table(
                    ("", "least", "median", "90%", "most"),
                    [
                        (name, *(f"{value:.4g}" for value in np.quantile(column, [0, 0.5, 0.9, 1])))
                        for name, column in columns.items()
                    ],
                ),
            )
        )
        page.figure(
            "costs",
            _cost_figure(columns, np.array([bool(record.failure) for record in analysed])),
            "Each injection's cost. Crosses have not converged. campaign.csv has a row for each.",
        )
    return parts


def pp_figure(records: Sequence[Record], test: Calibration) -> Figure:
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


def _search(page: Page, folder: Path, findings: Findings) -> list[str]:
    rows = catalogue.read_catalogue(folder)
    n_open = sum(not row["converged"] for row in rows)
    if rows:
        verdict = FAIL if n_open or not findings.settled else PASS
        parts = [
            _say(
                page,
                f"The catalogue lists {len(rows)} mergers, of which {n_open} have not converged. Their fits "
                f"{'stopped moving' if findings.settled else 'still moved'} after {findings.n_rounds} rounds of "
                "subtraction. Each folder has a report of its own.",
                verdict,
            )
        ]
        page.heading("Catalogue")
        parts.append(_show(page, Table(*catalogue.overview(rows))))
    else:
        parts = [
            _say(
                page, f"There is no catalogue yet. {len(findings.having(MERGER))} mergers have been found so far.", OPEN
            )
        ]
    if candidates := sorted(
        (item for item in findings.candidates if item.verdict != QUIET), key=lambda item: -item.snr
    ):
        page.heading("Candidates")
        figure = Figure(figsize=(PAGE_WIDTH, 2.8), layout="constrained")
        axes = figure.subplots()
        for colour, marker, verdict in zip(
            COLOURS, "oxv+s", dict.fromkeys(item.verdict for item in candidates), strict=False
        ):
            axes.plot(
                *np.array([(item.lisa_time / DAY, item.snr) for item in candidates if item.verdict == verdict]).T,
                marker,
                color=colour,
                label=verdict,
                markersize=5,
            )
        axes.set(yscale="log", xlabel="mission time / days", ylabel="SNR")
        figure.legend(loc="outside right center")
        page.figure("candidates", figure, "What the search made of each trigger. candidates.csv lists them.")
        page.table(
            Table(
                ("verdict", "lisa_time", "SNR"),
                [(item.verdict, f"{item.lisa_time:.0f}", f"{item.snr:.1f}") for item in candidates[:_MOST_ROWS]],
            )
        )
    return parts
