"""Figures of how a run went, iteration by iteration."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mpirift.report.run_view import RunView
from mpirift.report.scale import Scale
from mpirift.report.style import COLOURS, GREY, PAGE_WIDTH, TRUTH_COLOUR, plain
from mpirift.sampling.sampler import MAX_JSD
from mpirift.sampling.weights import jensen_shannon

_STAGES = {
    "data": "Reading the data",
    "locate": "Finding the peaks",
    "surroundings": "Noise, glitches and neighbours",
    "surrogate": "Training the surrogate",
    "grids": "Marginal likelihoods",
    "fit": "Proposals and new grids",
    "audit": "Audits",
}
_MOST_ROWS = 20


def posteriors_figure(view: RunView, names: Sequence[str]) -> Figure:
    """Draw each parameter's posterior after each iteration, one above the other."""
    n_iterations, truth = len(view.summary["iterations"]), view.truth or {}
    shown = np.unique(np.linspace(0, n_iterations - 1, _MOST_ROWS).round().astype(int)).tolist()
    n_rows = -(-len(names) // 4)
    figure = Figure(figsize=(PAGE_WIDTH, n_rows * (1.3 + 0.11 * len(shown))), layout="constrained")
    grid, posteriors = figure.add_gridspec(n_rows, 4), [view.weighted[iteration] for iteration in shown]
    for place, name in enumerate(names):
        axes = figure.add_subplot(grid[place])
        scale = Scale.showing(name, [view.posterior[name]], [truth[name]] if name in truth else [])
        for row, (samples, columns) in enumerate(posteriors):
            n_bins = int(np.clip(np.sqrt(samples.effective_size), 15, 40) * len(scale.ends_pb) ** 0.5)
            density, edges = scale.histogram(columns[name], n_bins, samples.weight_n)
            axes.stairs(
                row + 0.92 * density / (density.max() or 1),
                edges,
                baseline=row,
                fill=True,
                linewidth=0,
                color=colormaps["viridis_r"](0.15 + 0.7 * (row + 1) / len(shown)),
            )
        if name in truth:
            axes.axvline(float(scale.position(truth[name])), color=TRUTH_COLOUR, linewidth=0.7)
        scale.decorate(axes.xaxis)
        axes.set_yticks(np.arange(len(shown)) + 0.4, [str(iteration + 1) for iteration in shown])
        axes.set(ylim=(0, len(shown) + 0.05), ylabel="" if place % 4 else "Iteration")
        axes.tick_params(axis="y", length=0, labelleft=place % 4 == 0)
        for text in axes.get_xticklabels():
            text.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")
    figure.align_xlabels()
    return figure


def convergence_figure(view: RunView, names: Sequence[str]) -> Figure:
    """Draw the measures of convergence by iteration, and the tail of the last importance weights."""
    records = view.summary["iterations"]
    iteration, by_key = np.arange(1, len(records) + 1), {key: np.array([r[key] for r in records]) for key in records[0]}
    figure = Figure(figsize=(PAGE_WIDTH, 6.4), layout="constrained")
    (jsd, sizes), (highest, error), (efficiency, tail) = panels = figure.subplots(3, 2)

    if view.state is not None:
        posteriors = view.weighted
        for index, name in enumerate(names):
            jsd.plot(
                iteration[1:],
                [
                    jensen_shannon(now[name], new.weight_n, before[name], old.weight_n)
                    for (new, now), (old, before) in zip(posteriors[1:], posteriors)
                ],
                color=GREY,
                linewidth=0.5,
                label="_" if index else "Each parameter",
            )
        weight_n = np.sort(posteriors[-1][0].weight_n)[::-1]
        rank_n = np.unique(np.geomspace(1, weight_n.size, 400).astype(int))
        tail.loglog(rank_n, weight_n[rank_n - 1] * weight_n.size, color=COLOURS[0])
        tail.set(
            xlabel="Rank of the point",
            ylabel="Importance weight / mean",
            ylim=(0.05, max(20, 2 * weight_n[0] * weight_n.size)),
        )
    tail.set_visible(view.state is not None)
    jsd.plot(iteration[1:], by_key["jsd"][1:], "o-", color=COLOURS[0], label="As tested")
    jsd.axhline(MAX_JSD, color="black", linestyle="--", linewidth=0.8, label="Limit")
    jsd.set(yscale="log", ylabel="JSD between iterations [bit]")
    sizes.plot(iteration, by_key["points"].cumsum(), "s-", color=COLOURS[1], label="Grid points so far")
    sizes.plot(iteration, by_key["effective_samples"], "o-", color=COLOURS[0], label="Effective samples")
    sizes.set(yscale="log", ylabel="Number")
    best = view.summary["max_log_likelihood"]
    highest.plot(iteration, by_key["max_log_likelihood"] - best, "o-", color=COLOURS[0])
    highest.axhline(0, color="black", linestyle="--", linewidth=0.8)
    highest.set_ylabel(rf"Largest $\ln\,\mathcal{{L}} - {best:.1f}$")
    error.plot(iteration, by_key["fit_error"], "o-", color=COLOURS[0])
    error.set(ylabel=r"Proposal error, r.m.s. of $\ln\,w$", ylim=(0, 1.1 * by_key["fit_error"].max() or 1))
    efficiency.plot(iteration, 100 * by_key["efficiency"], "o-", color=COLOURS[0])
    efficiency.set(ylabel="Efficiency of the grid [%]", ylim=(0, 100))
    for axes in panels.ravel()[:-1]:
        axes.set(xlabel="Iteration", xlim=(0.6, len(records) + 0.4))
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    for axes in (jsd, sizes):
        axes.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0, columnspacing=1, handlelength=1.5
        )
    figure.align_ylabels()
    figure.set_layout_engine("constrained", wspace=0.05)
    return figure


def time_figure(seconds: Mapping[str, float]) -> Figure:
    """Draw the wall-clock time of each stage."""
    stages = sorted(seconds, key=lambda stage: seconds[stage])
    figure = Figure(figsize=(PAGE_WIDTH * 0.7, 0.7 + 0.25 * len(stages)), layout="constrained")
    axes, total = figure.add_subplot(), sum(seconds.values())
    bars = axes.barh(
        [plain(_STAGES.get(stage, stage)) for stage in stages],
        [seconds[stage] for stage in stages],
        color=COLOURS[0],
        height=0.65,
    )
    axes.bar_label(
        bars, [f"{seconds[stage]:.1f} s ({seconds[stage] / total:.0%})" for stage in stages], padding=3, fontsize=9
    )
    axes.set(xlabel="Wall-clock time [s]", xlim=(0, 1.35 * max(seconds.values())))
    axes.tick_params(axis="y", length=0, labelsize=9.5)
    axes.spines[["top", "right"]].set_visible(False)
    return figure
