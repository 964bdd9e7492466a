"""Time mpirift beside lisabeta, in one run, and print the tables of docs/performance.md.

    python benchmarks/speed.py [--seed N] [--only PART ...]

It needs the `test` extra, `mpirun`, and an idle machine. Whole analyses are timed from launch to exit, after one
that warms the cache. Grid points are drawn from a finished posterior and timed in turn with lisabeta's call.
"""

import argparse
import cProfile
import json
import os
import pstats
import resource
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from mpirift.runtime.environment import prepare_libraries

prepare_libraries()  # One thread, which must be set before numpy loads.

import numpy as np  # noqa: E402
from lisabeta.lisa.lisa import LikelihoodLISASMBH_LinearResiduals  # noqa: E402
from sources import PAPER, assorted  # noqa: E402

from mpirift.config import read_config  # noqa: E402
from mpirift.errors import InputError  # noqa: E402
from mpirift.inference.analysis import skies_per_point  # noqa: E402
from mpirift.inference.iterations import pooled  # noqa: E402
from mpirift.inference.setup import Setup  # noqa: E402
from mpirift.inference.state import State  # noqa: E402
from mpirift.likelihood.grid import Points, evaluate  # noqa: E402
from mpirift.parameters import BINARY_PARAMETERS  # noqa: E402
from mpirift.run import prepare  # noqa: E402
from mpirift.runtime.checkpoint import read_checkpoint  # noqa: E402
from mpirift.stored import load_result  # noqa: E402
from mpirift.waveforms.registry import MODELS, load_model  # noqa: E402

STAGES = ("data", "locate", "grids", "fit", "audit")


def command(*arguments, ranks=1, environment=None):
    """Run mpirift, and return its wall-clock and CPU seconds."""
    before, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run(
        ["mpirun", "-n", str(ranks), "mpirift", *map(str, arguments)],
        check=True,
        stdout=subprocess.DEVNULL,
        env=os.environ | (environment or {}),
    )
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def table(title, header, rows):
    print(f"\n{title}\n\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def best_times(*functions, repeats=7):
    """Return each function's least CPU time, with their repeats interleaved."""

    def once(function):
        began = time.process_time()
        function()
        return time.process_time() - began

    return np.min([[once(function) for function in functions] for _ in range(repeats)], axis=0)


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

    def __init__(self, case, folder):
        self.case, self.folder = case, Path(tempfile.mkdtemp(dir=folder))
        self.inject = command("inject", case.write_config(self.folder / "inject.ini"))
        self.config = self.configure("run")
        self.wall, self.cpu = command(self.config, ranks=2)
        self.summary = json.loads((self.folder / "run" / "summary.json").read_text())

    def configure(self, name, **sections):
        return self.case.write_config(self.folder / f"{name}.ini", self.folder / "inject" / "data.h5", **sections)

    def grid(self, n_points, **changes):
        """Return a function that evaluates `n_points` of the posterior, for the problem with some `changes`."""
        problem = replace(prepare(read_config(self.config))[1], **changes)
        state, rng = State.from_tree(read_checkpoint(self.folder / "run")[1]), np.random.default_rng(0)
        samples, n_skies = pooled(state.grids[state.records[-1].first_kept :]), skies_per_point(problem)
        rows = rng.choice(samples.weight_n.size, (n_points, n_skies), p=samples.weight_n)
        points = Points(
            samples.intrinsic_nd[rows[:, 0]], samples.ecliptic_nd[rows], rng.integers(2**32, size=rows.shape)
        )
        likelihood = Setup.of(problem, state.reference).likelihood
        return lambda: evaluate(likelihood, points)


def library_share(function):
    """Return the share of a function's time that is spent inside LALSimulation or pyseobnr."""
    seconds, profile = best_times(function, repeats=2)[0], cProfile.Profile(time.process_time)
    profile.runcall(function)
    entries = pstats.Stats(profile).stats.items()
    inside = sum(times[2] for (_, _, name), times in entries if "lalsimulation" in name)
    inside += max((times[3] for (path, _, _), times in entries if "pyseobnr" in path), default=0.0)
    return min(inside / seconds, 1.0)


def truth_quantiles(run):
    posterior = load_result(run.folder / "run").posterior
    return " ".join(f"{100 * np.mean(posterior[name] < run.case.source[name]):.0f}" for name in BINARY_PARAMETERS)


def analyses(runs):
    def rows():
        for run in runs:
            grid, peer, summary = run.grid(200), peer_call(run.case), run.summary
            ours, theirs = best_times(grid, lambda peer=peer: [peer() for _ in range(200)]) / 200
            floor = library_share(grid) * ours * summary["waveform_evaluations"] / run.cpu
            speed_up = f"{theirs * run.case.peer_calls / run.cpu:.0f}" if run.case.peer_calls else ""
            yield (
                run.case.name,
                run.case.model,
                truth_quantiles(run),
                f"{run.wall:.1f}",
                f"{run.cpu:.1f}",
                speed_up,
                summary["likelihood_evaluations"],
                f"{1e3 * ours:.2f}",
                f"{ours / theirs:.2f}",
                f"{floor:.0%}",
                " / ".join(f"{summary['seconds'][stage]:.1f}" for stage in STAGES),
            )

    table(
        "Whole analyses: 20,000 effective samples on 2 ranks",
        (
            "Source",
            "Model",
            "Truth's percentiles: m1, m2, spins",
            "Wall, s",
            "CPU, s",
            "Times faster than lisabeta",
            "Grid points",
            "ms per point",
            "Point / lisabeta call",
            "In LAL",
            " / ".join(STAGES) + ", s",
        ),
        rows(),
    )


def models(run):
    def rows():
        for name in MODELS:
            try:
                model = load_model(name)
            except InputError:
                yield name, "not installed", ""
                continue
            if model.validity.extra:
                yield name, "see docs/models.md", ""
                continue
            n_points = 4 if model.costly else 100
            grid = run.grid(n_points, model=model)
            yield name, f"{1e3 * best_times(grid, repeats=3)[0] / n_points:.3g}", f"{library_share(grid):.0%}"

    table(f"One grid point of each model, at {run.case.name}", ("Model", "ms", "In the waveform library"), rows())


def full_sum(runs):
    table(
        "One grid point with sum = full",
        ("Source", "Model", "s"),
        (
            (run.case.name, run.case.model, f"{best_times(run.grid(2, full_sum=True), repeats=2)[0] / 2:.3f}")
            for run in runs
        ),
    )


def commands(runs):
    def rows():
        for run in runs:
            alone = command(run.configure("alone"))
            folders = run.folder / "run", run.folder / "alone"
            others = (
                command("check", run.config),
                command("report", folders[0]),
                command("compare", *folders, "-o", run.folder / "compare"),
                command(run.config),
            )
            yield (
                run.case.name,
                f"{alone[0]:.1f}",
                f"{run.wall:.1f}",
                f"{alone[0] / run.wall:.2f}",
                *(f"{wall:.1f}" for wall, _ in (run.inject, *others)),
            )

    table(
        "Commands, in wall-clock seconds",
        ("Source", "run, 1 rank", "run, 2 ranks", "Ratio", "inject", "check", "report", "compare", "run again"),
        rows(),
    )


def main():
    parts = ("analyses", "models", "full", "commands", "compiling")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1, help="draws the assorted sources' spins and angles")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        quick = replace(PAPER[0], duration=864000, sample_interval=20, parameters=(*PAPER[0].parameters[:-1], 800000))
        cache = {"NUMBA_CACHE_DIR": f"{folder}/cache"} if "compiling" in arguments.only else {}
        cold, warm = (
            command(
                quick.write_config(Path(folder) / f"{name}.ini", run={"effective_samples": 500}),
                ranks=2,
                environment=cache,
            )[0]
            for name in ("cold", "warm")
        )
        if cache:
            print(f"The first run spends {cold - warm:.1f} s compiling.")
            command(quick.write_config(Path(folder) / "usual_cache.ini", run={"effective_samples": 500}))
        paper = [Run(case, folder) for case in PAPER]
        if "analyses" in arguments.only:
            cases = (case for model in ("IMRPhenomD", "IMRPhenomXHM") for case in assorted(model, arguments.seed))
            analyses([*paper, *(Run(case, folder) for case in cases)])
        if "models" in arguments.only:
            models(paper[0])
        if "full" in arguments.only:
            full_sum(paper)
        if "commands" in arguments.only:
            commands(paper)


if __name__ == "__main__":
    main()
