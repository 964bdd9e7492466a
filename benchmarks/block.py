"""The CPU time of a block's warm update, beside a whole run and the block's own first update.

python benchmarks/block.py configs/quickstart.ini
"""

from mpirift.runtime.environment import prepare_libraries

prepare_libraries()

# ruff: noqa: E402
import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import mpirift
from mpirift.config import read_config
from mpirift.inputs.problem import load_problem
from mpirift.likelihood.warm_up import warm_up


def timed(function, *arguments):
    began = time.process_time()
    return function(*arguments), time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path, help="of simulated data, with a [start]")
    config = read_config(parser.parse_args().config)
    warm_up()
    observation = load_problem(config)[1].observation
    f, residual = np.geomspace(observation.f_min, observation.f_max, 300), observation.series.strain_ct[:2]
    data = replace(config.data, sample_interval=observation.series.grid.step, channels=("A", "E"))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "case.ini").write_text(replace(config, data=data).to_ini())
        result, whole = timed(mpirift.analyse, path, Path(folder) / "run", True)
        _, first = timed(mpirift.Block(path).update, residual, (f, observation.psd(f)[:2]))
        block = mpirift.Block(path, result)
        updates = [timed(block.update, residual, (f, observation.psd(f)[:2] * (1 + 0.01 * n))) for n in range(6)]
    warm = np.median([seconds for draw, seconds in updates if not draw.is_cold])
    print(f"A warm update takes {warm:.2f} s: {warm / whole:.3f} of a run, and {warm / first:.3f} of a cold update.")


if __name__ == "__main__":
    main()
