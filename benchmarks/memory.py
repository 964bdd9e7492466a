"""Peak memory of each rank, and how the cost grows with the length of the data.

    python benchmarks/memory.py 1 10

For each length in years, `mpirift inject` writes a file of 5 s data with a merger near its end, and mpirift analyses
that file on 2 ranks. Memory is each process's peak resident size, shared libraries and shared arrays included. Times
are CPU times. The set-up is rank 0's time until the first checkpoint; a grid point's is taken on the worker.
"""

import argparse
import configparser
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mpirift.constants import DAY, YEAR

QUICKSTART = Path(__file__).resolve().parents[1] / "configs" / "quickstart.ini"


def record_rank(config):
    """Be one rank of mpirift, and write down what it used."""
    from mpirift import cli
    from mpirift.runtime import environment

    environment.prepare_libraries()
    from mpirift.likelihood.marginal_likelihood import MarginalLikelihood

    record, rank = {"points": 0, "seconds": 0.0}, environment.launched()[1]
    if rank == 0:
        from mpirift.runtime.run_folder import RunFolder

        def checkpoint(*arguments, save=RunFolder.checkpoint):
            record.setdefault("set-up", time.process_time())
            save(*arguments)

        RunFolder.checkpoint = checkpoint

    def evaluate(target, point_nsd, seed_ns, run=MarginalLikelihood.evaluate):
        before, value_ns = time.process_time(), run(target, point_nsd, seed_ns)
        record["points"] += seed_ns.size
        record["seconds"] += time.process_time() - before
        return value_ns

    MarginalLikelihood.evaluate = evaluate
    status = cli.main([str(config)])
    record["MB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    (config.parent / f"rank{rank}.json").write_text(json.dumps(record))
    return status


def measure(years, scale, folder):
    """Analyse `years` of data, and return a line of figures."""

    def write(settings):
        config.read_dict(settings)
        with open(folder / "config.ini", "w") as file:
            config.write(file)
        return folder / "config.ini"

    config = configparser.ConfigParser(inline_comment_prefixes=";")
    config.read(QUICKSTART)
    # The merger keeps its time of year, and so its place in LISA's sky, and comes a day before the data end.
    end = float(config["injection"]["coalescence_time"]) + DAY
    shift, duration = YEAR * (int(years) + 1), years * 365 * DAY
    for section, key in (("injection", "coalescence_time"), ("start", "lisa_time")):
        config[section][key] = repr(float(config[section][key]) + shift)
    for section in (config["injection"], config["start"]):
        for key in {"mass_1", "mass_2", "luminosity_distance"} & set(section):
            section[key] = repr(float(section[key]) * scale)
    subprocess.run(
        [
            "mpirift",
            "inject",
            write(
                {
                    "run": {"output": folder / "injected"},
                    "data": {"duration": duration, "sample_interval": 5, "start_time": round(end + shift - duration)},
                }
            ),
        ],
        check=True,
        stdout=sys.stderr,
    )
    config.remove_section("injection")
    config["data"] = {"file": str(folder / "injected" / "data.h5")}
    path = write({"run": {"output": folder / "run"}})
    subprocess.run(["mpirun", "-n", "2", sys.executable, __file__, "--rank-of", path], check=True, stdout=sys.stderr)
    root, worker = (json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(2))
    return (
        f"years {years:g}; rank 0 {root['MB']:.0f} MB; worker {worker['MB']:.0f} MB; "
        f"set-up {root['set-up']:.1f} s; grid point {1e3 * worker['seconds'] / worker['points']:.2f} ms"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("years", type=float, nargs="*", default=[1, 10])
    parser.add_argument(
        "--scale",
        type=float,
        default=1.0,
        help=("multiply the quickstart's masses (4e6 in all) and distance by this; a lighter source lasts longer"),
    )
    parser.add_argument("--rank-of", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.rank_of:
        return record_rank(arguments.rank_of)
    for years in arguments.years:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(years, arguments.scale, Path(folder)), flush=True)


if __name__ == "__main__":
    sys.exit(main())
