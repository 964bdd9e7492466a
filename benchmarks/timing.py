"""Stopwatches for commands and functions, and tables of what they read."""

import cProfile
import os
import pstats
import resource
import subprocess
import time
from typing import NamedTuple

import numpy as np


class Seconds(NamedTuple):
    wall: float
    cpu: float


def command(*arguments, ranks=1, environment=None):
    """Run mpirift, and time it from launch to exit. It must succeed, so an analysis must converge."""
    before, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run(
        ["mpirun", "-n", str(ranks), "mpirift", *map(str, arguments)],
        check=True,
        stdout=subprocess.DEVNULL,
        env=os.environ | (environment or {}),
    )
    return Seconds(time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def best_times(*functions, repeats=7):
    """Return each function's least CPU time, with their repeats interleaved."""

    def once(function):
        began = time.process_time()
        function()
        return time.process_time() - began

    return np.min([[once(function) for function in functions] for _ in range(repeats)], axis=0)


def library_seconds(function):
    """Return the CPU time that a function spends inside LALSimulation or pyseobnr."""
    seconds, profile = best_times(function, repeats=2)[0], cProfile.Profile(time.process_time)
    profile.runcall(function)
    stats = pstats.Stats(profile)
    in_lal = sum(times[2] for (_, _, name), times in stats.stats.items() if "lalsimulation" in name)
    # pyseobnr is partly Python, which the profiler slows, so its share counts and not its time.
    in_python = max((times[3] for (path, _, _), times in stats.stats.items() if "pyseobnr" in path), default=0.0)
    return min(seconds * in_python / stats.total_tt if in_python else in_lal, seconds)


def table(title, rows):
    """Print rows, each a dict from heading to cell, in Markdown as they come."""
    print(f"\n{title}\n")
    for index, row in enumerate(rows):
        if not index:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(map(str, row.values())) + " |", flush=True)
