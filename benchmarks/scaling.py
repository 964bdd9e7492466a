"""How busy the ranks are with a model that sleeps 0.5 s per waveform, and a projection to 512 ranks.

    python benchmarks/scaling.py 8 16 32 64

Each run is the quickstart with that model, from launch to exit. Sleeping lets two cores stand in for many. A rank's
work is its sleep in the model plus its CPU time inside tasks, so waiting for a core does not count as work. Rank 0's
serial time is its sleep and CPU time outside maps: start-up, data, fits and files. The projection replays each map's
measured tasks on 512 ranks, with rank 0's dealing as one more, and adds the serial time and the messages.
"""

import argparse
import configparser
import heapq
import json
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECTED_RANKS = 512
#: Assumed for the projection: bytes per second into or out of rank 0, and seconds per map for latency and waking.
BANDWIDTH, LATENCY = 1e9, 0.02


def record_rank(config):
    """Be one rank of mpirift, and write down its tasks' costs and its messages' sizes."""
    from mpirift import cli
    from mpirift.runtime import communicator, environment, mpi_pool

    record = {"tasks": [], "dealing": [], "sent": 0, "broadcast": 0}

    def work():
        return time.process_time() + getattr(sys.modules.get("sleeping_model"), "slept", 0.0)

    def timed(evaluate, map_number):
        def wrapper(self, *arguments):
            before, result = work(), evaluate(self, *arguments)
            record["tasks"].append((map_number(self, *arguments), work() - before))
            return result

        return wrapper

    def weighed(method, kind):
        def wrapper(self, *arguments):
            record[kind] += len(pickle.dumps(arguments[-1:], 5))
            return method(self, *arguments)

        return wrapper

    def dealt(pool, *arguments, run=mpi_pool.MpiPool._run):
        before, n_before = work(), len(record["tasks"])
        yield from run(pool, *arguments)
        own = sum(cost for _, cost in record["tasks"][n_before:])
        record["dealing"].append((pool._map.number, work() - before - own))

    mpi_pool.MpiPool._run = dealt
    mpi_pool.Worker._evaluate = timed(mpi_pool.Worker._evaluate, lambda worker, order: order.map_number)
    mpi_pool.MpiPool._evaluate = timed(mpi_pool.MpiPool._evaluate, lambda pool, *_: pool._map.number)
    communicator.Communicator.send = weighed(communicator.Communicator.send, "sent")
    communicator.Communicator.broadcast = weighed(communicator.Communicator.broadcast, "broadcast")
    status = cli.main([str(config)])
    (config.parent / f"rank{environment.launched()[1]}.json").write_text(json.dumps(record | {"total": work()}))
    return status


def duration(costs, n_ranks):
    """Return how long tasks take when each goes to the first free rank."""
    free_at = [0.0] * n_ranks
    for cost in costs:
        heapq.heapreplace(free_at, free_at[0] + cost)
    return max(free_at)


def measure(n_ranks, effective_samples, folder):
    """Run on `n_ranks`, and return one row of the table."""
    config = configparser.ConfigParser(inline_comment_prefixes=";")
    config.read(HERE.parent / "configs" / "quickstart.ini")
    config.read_dict(
        {
            "run": {"output": folder / "run", "effective_samples": effective_samples},
            "injection": {"model": "IMRPhenomXHM"},
            "waveform": {"model": "sleeping_model:sleepy"},
        }
    )
    with open(folder / "config.ini", "w") as file:
        config.write(file)
    began = time.perf_counter()
    subprocess.run(
        ["mpirun", "-n", str(n_ranks), sys.executable, __file__, "--rank-of", folder / "config.ini"],
        check=True,
        stdout=sys.stderr,
    )
    wall = time.perf_counter() - began

    records = [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(n_ranks)]
    maps = {number: [cost] for number, cost in records[0]["dealing"]}
    for number, cost in (task for record in records for task in record["tasks"]):
        maps[number].append(cost)
    parallel = sum(map(sum, maps.values()))
    serial = records[0]["total"] - sum(cost for _, cost in records[0]["tasks"] + records[0]["dealing"])
    for number, (dealing, *costs) in maps.items():
        print(
            f"map {number}: {len(costs)} tasks, {sum(costs):.2f} s of work, {dealing:.3f} s of dealing, "
            f"{duration(maps[number], PROJECTED_RANKS):.2f} s projected",
            file=sys.stderr,
        )
    sent, broadcast = sum(record["sent"] for record in records), records[0]["broadcast"]
    # A broadcast goes down a binary tree.
    messages = (sent + broadcast * (PROJECTED_RANKS - 1).bit_length()) / BANDWIDTH + LATENCY * len(maps)
    projected = serial + messages + sum(duration(costs, PROJECTED_RANKS) for costs in maps.values())
    summary = json.loads((folder / "run" / "summary.json").read_text())
    return {
        "ranks": n_ranks,
        "waveforms": summary["waveform_evaluations"],
        "maps": len(maps),
        "wall (s)": f"{wall:.0f}",
        "busy": f"{(parallel + serial) / (n_ranks * wall):.1%}",
        "serial (s)": f"{serial:.1f}",
        "sent (MB)": f"{sent / 1e6:.0f}",
        "broadcast (MB)": f"{broadcast / 1e6:.0f}",
        f"projected wall on {PROJECTED_RANKS} (s)": f"{projected:.0f}",
        "projected busy": f"{(parallel + serial) / (PROJECTED_RANKS * projected):.1%}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ranks", type=int, nargs="*", default=[8, 16, 32, 64], help="each at least 2")
    parser.add_argument("--effective-samples", type=int, default=20000)
    parser.add_argument("--rank-of", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.rank_of:
        return record_rank(arguments.rank_of)
    for n_ranks in arguments.ranks:
        with tempfile.TemporaryDirectory() as folder:
            row = measure(n_ranks, arguments.effective_samples, Path(folder))
        print("; ".join(f"{name} {value}" for name, value in row.items()), flush=True)


if __name__ == "__main__":
    sys.exit(main())
