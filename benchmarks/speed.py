"""Time mpirift beside lisabeta, in one run, and print the tables of docs/performance.md.

    python benchmarks/speed.py [--seed N] [--only PART ...] [--models NAME ...]

It needs the `test` extra, `mpirun`, and an idle machine. Whole analyses are timed from launch to exit, with a warm
cache. Grid points are drawn from a finished posterior and timed in turn with lisabeta's call.
"""

# ruff: noqa: E402
import argparse
import shutil
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from mpirift.inference.prepared_likelihood import clustered
from mpirift.runtime.environment import prepare_libraries

prepare_libraries()  # One thread, which must be set before numpy loads.

import numpy as np
from lisabeta.lisa.lisa import LikelihoodLISASMBH_LinearResiduals
from sources import PAPER, assorted, short
from timing import best_times, command, library_seconds, table

from mpirift.checkpoints.schema import read_analysis
from mpirift.config import read_config
from mpirift.errors import InputError
from mpirift.inference.prepared_likelihood import PreparedLikelihood
from mpirift.io.result import load_result
from mpirift.parameters.parameter import BINARY_PARAMETERS
from mpirift.pipeline.dispatch import prepare
from mpirift.runtime.checkpoint import read_checkpoint
from mpirift.waveforms.registry import MODELS, load_model

STAGES = ("data", "locate", "grids", "fit", "audit")


def peer_call(case):
    """Return one heterodyned lisabeta likelihood call, with its default 128 frequencies."""
    source = dict(zip("m1 m2 chi1 chi2 dist inc phi psi lambda beta Deltat".split(), case.source.values()))
    likelihood = LikelihoodLISASMBH_LinearResiduals(
        source,
        ngrid=128,
        approximant=case.model,
        minf=1e-4,
        maxf=0.1,
        scale_freq_hm=False,
        LISAnoise={"InstrumentalNoise": "SciRDv1", "WDbackground": False, "WDduration": 0.0},
    )
    return lambda: likelihood.lnL(source)


class Run:
    """A case, injected and analysed on two ranks, and then opened again to time its grid points."""

    def __init__(self, case, folder, **sections):
        self.case, self.folder = case, Path(tempfile.mkdtemp(dir=folder))
        self.inject = command("inject", case.write_config(self.folder / "inject.ini"))
        self.seconds = self.analyse("run", 2, **sections)
        self.config, self.result = self.folder / "run.ini", load_result(self.folder / "run")

    def analyse(self, name, ranks, **sections):
        """Analyse the data afresh, in a folder of this name."""
        shutil.rmtree(self.folder / name, ignore_errors=True)
        config = self.case.write_config(self.folder / f"{name}.ini", self.folder / "inject" / "data.h5", **sections)
        return command(config, ranks=ranks)

    def grid(self, n_points, **changes):
        """Return a function that evaluates `n_points` of the posterior, for the problem with some `changes`."""
        state, rng = read_analysis(read_checkpoint(self.folder / "run")), np.random.default_rng(0)
        problem = replace(prepare(read_config(self.config))[1].within(state.bounds), **changes)
        target = clustered(state.recipes, [PreparedLikelihood.of(problem, recipe) for recipe in state.recipes])
        samples = state.history.posterior()
        rows = rng.choice(samples.weight_n.size, (n_points, target.n_fast), p=samples.weight_n)
        space, drawn_nsd = target.space, samples.point_nd[rows]
        point_nsd = space.joined(drawn_nsd[:, :1, space.slow_d], drawn_nsd[..., space.fast_d])
        seed_ns = rng.integers(2**32, size=rows.shape)
        return lambda: target.evaluate(point_nsd, seed_ns)

    @cached_property
    def alone(self):
        return self.analyse("alone", 1)

    def cells(self, grid, n_points, seconds_per_point):
        """Return what the tables of whole analyses have in common."""
        summary, posterior, truth = self.result.summary, self.result.posterior, self.case.source
        n_waveforms = summary["waveform_evaluations"]
        return {
            "Truth's percentiles: m1, m2, spins": " ".join(
                f"{100 * np.mean(posterior[name] < truth[name]):.0f}" for name in BINARY_PARAMETERS
            ),
            "Wall, s": f"{self.seconds.wall:.1f}",
            "CPU, s": f"{self.seconds.cpu:.1f}",
            " / ".join(STAGES) + ", s": " / ".join(f"{summary['seconds'][stage]:.1f}" for stage in STAGES),
            "Waveforms": n_waveforms,
            "In the library": f"{library_seconds(grid) / n_points * n_waveforms / self.seconds.cpu:.0%}",
            "ms per point": f"{1e3 * seconds_per_point:.3g}",
        }


def analyses(runs):
    for run in runs:
        grid, peer, case = run.grid(200), peer_call(run.case), run.case
        ours, theirs = best_times(grid, lambda peer=peer: [peer() for _ in range(200)]) / 200
        median = np.median([other.seconds.cpu for other in runs if other.case.model == case.model])
        yield {
            "Source": case.name,
            "Model": case.model,
            **run.cells(grid, 200, ours),
            "Point / lisabeta call": f"{ours / theirs:.2f}",
            "Times faster than lisabeta": f"{theirs * case.peer_calls / run.seconds.cpu:.0f}"
            if case.peer_calls
            else "",
            "CPU / model's median": f"{run.seconds.cpu / median:.1f}",
            "Gain from 2 ranks": f"{run.alone.wall / run.seconds.wall:.2f}",
        }


def models(names, folder):
    for name in names:
        run = Run(short(name), folder, run={"effective_samples": 500})
        n_points = 4 if MODELS[name].costly else 100
        grid = run.grid(n_points)
        yield {"Model": name, **run.cells(grid, n_points, best_times(grid, repeats=3)[0] / n_points)}


def is_installed(name):
    try:
        return bool(load_model(name))
    except InputError:
        print(f"{name} is not installed.")
        return False


def full_sum(runs):
    for run in runs:
        seconds = best_times(run.grid(2, full_sum=True), repeats=2)[0] / 2
        yield {"Source": run.case.name, "Model": run.case.model, "s": f"{seconds:.3f}"}


def commands(runs):
    for run in runs:
        pairs = [[run.analyse(f"on_{ranks}", ranks).wall for ranks in (1, 2)] for _ in range(3)]
        (one, two), folders = np.min(pairs, axis=0), (run.folder / "run", run.folder / "on_1")
        others = {
            "run, no start": run.analyse("blind", 2, start=None),
            "run again": command(run.config),
            "inject": run.inject,
            "check": command("check", run.config),
            "report": command("report", folders[0]),
            "compare": command("compare", *folders, "-o", run.folder / "compare"),
        }
        yield {
            "Source": run.case.name,
            "run, 1 rank": f"{one:.1f}",
            "run, 2 ranks": f"{two:.1f}",
            "Gain": f"{one / two:.2f}",
            **{name: f"{seconds.wall:.1f}" for name, seconds in others.items()},
        }


def first_and_second_run(folder, environment):
    """Return the wall time of a small run, twice."""
    configs = (Path(tempfile.mkdtemp(dir=folder)) / "run.ini" for _ in range(2))
    case, settings = short("IMRPhenomXHM"), {"effective_samples": 500}
    return [command(case.write_config(path, run=settings), ranks=2, environment=environment).wall for path in configs]


def main():
    parts = ("compiling", "analyses", "full", "commands", "models")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1, help="draws the assorted sources' spins and angles")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS, help="for the table of models")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        first_and_second_run(folder, {})  # This warms the usual cache.
        if "compiling" in arguments.only:
            cold, warm = first_and_second_run(folder, {"NUMBA_CACHE_DIR": f"{folder}/cache"})
            print(f"The first run spends {cold - warm:.1f} s compiling.")
        paper = [Run(case, folder) for case in PAPER] if {"analyses", "full", "commands"} & {*arguments.only} else []
        if "analyses" in arguments.only:
            cases = (case for model in ("IMRPhenomD", "IMRPhenomXHM") for case in assorted(model, arguments.seed))
            runs = [*paper, *(Run(case, folder) for case in cases)]
            table("Whole analyses: 20,000 effective samples on 2 ranks", analyses(runs))
        if "full" in arguments.only:
            table("One grid point with sum = full", full_sum(paper))
        if "commands" in arguments.only:
            table("Commands, in wall-clock seconds", commands(paper))
        if "models" in arguments.only:
            names = list(filter(is_installed, arguments.models))
            table("Each model: 500 effective samples on 2 ranks", models(names, folder))


if __name__ == "__main__":
    main()
