"""The samples do not depend on the number of ranks: `mpirun -n 3 pytest --only-mpi -m mpi`."""

import pytest
from small_run import write_config

from mpirift.config import read_config
from mpirift.pipeline.dispatch import run
from mpirift.runtime.pool import SerialPool


@pytest.mark.mpi(min_size=3)
@pytest.mark.parametrize("model", ["IMRPhenomD", "IMRPhenomXHM\nmodes = 22, 33"])
def test_one_rank_and_three_give_identical_samples(on_ranks, tmp_path, model):
    def samples(name, pool):
        config = write_config(tmp_path / name, "IMRPhenomD", model)
        config.write_text(config.read_text().replace("[run]", "[run]\nmax_iterations = 3"))
        run(read_config(config), pool)
        return (tmp_path / name / "run" / "posterior.dat").read_bytes()

    def program(pool):
        together = samples("together", pool)
        assert together.count(b"\n") > 100
        assert together == samples("alone", SerialPool())

    on_ranks(program)
