"""Whole jobs through the launcher: however one ends, the same command resumes it to the same samples."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import small_run
from small_run import write_config

from mpirift.runtime.environment import prepare_libraries

pytestmark = pytest.mark.mpi_skip

JOBSCRIPTS = Path(__file__).parents[1] / "jobscripts"
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
# Open MPI otherwise refuses more ranks than cores.
ENVIRONMENT = {
    "PATH": PATH,
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def launch(n_ranks, *command, **variables):
    launcher = [shutil.which("mpirun", path=PATH), "-n", str(n_ranks)] if n_ranks > 1 else []
    return subprocess.run(
        [*launcher, *command],
        env=os.environ | ENVIRONMENT | variables,
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        timeout=600,
    )


def with_fault(n_ranks, fault, rank, n_points, config):
    return launch(n_ranks, sys.executable, small_run.__file__, fault, str(rank), str(n_points), config)


def samples(config):
    return (config.parent / "run" / "posterior.dat").read_bytes()


def files(config):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in (config.parent / "run").iterdir()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    config = write_config(tmp_path_factory.mktemp("uninterrupted"))
    job = launch(1, "mpirift", config)
    assert job.returncode == 0, job.stdout + job.stderr
    return config


def test_kills_and_crashes_on_any_rank_lose_nothing(tmp_path, finished):
    config = write_config(tmp_path)
    for n_ranks, fault, rank, said in [
        (2, "SIGKILL", 0, ""),
        (1, "SIGKILL", 0, ""),
        (3, "exception", 2, "rank 2 on"),
        (2, "exception", 0, "rank 0 on"),
        (2, "SIGSEGV", 1, "Segmentation fault"),
    ]:
        job = with_fault(n_ranks, fault, rank, 100, config)
        assert job.returncode not in (0, 2, 3, 75) and said in job.stderr
        assert job.stderr.count("ZeroDivisionError: injected") == (fault == "exception")
    job = launch(5, "mpirift", config)
    assert job.returncode == 0 and "Resuming in iteration" in job.stdout
    assert samples(config) == samples(finished)
    assert not [name for name in files(config) if name.startswith(".")]


def test_signals_and_the_wall_time_save_and_stop(tmp_path, finished):
    states = set()
    for cause, job in [
        ("SIGUSR1", lambda: with_fault(2, "SIGUSR1", 0, 50, write_config(tmp_path, "= 0.02", "= 1000"))),
        ("SIGTERM", lambda: with_fault(1, "SIGTERM", 0, 50, write_config(tmp_path, "= 0.02", "= 1000"))),
        ("wall time", lambda: launch(1, "mpirift", write_config(tmp_path, "[run]", "[run]\nwall_time = 0.1"))),
    ]:
        stopped = job()
        assert stopped.returncode == 75 and stopped.stderr.count(cause) == 1
        states.add((tmp_path / "run" / "checkpoint.h5").stat().st_mtime_ns)
    assert len(states) == 3
    assert launch(1, "mpirift", config := write_config(tmp_path)).returncode == 0
    assert samples(config) == samples(finished)


LATE_SIGNAL = """
import os, signal
from mpirift.runtime.stopping import catch_signals
catch_signals()
class Late:
    def __del__(self, kill=os.kill, process=os.getpid(), number=signal.SIGUSR1):
        kill(process, number)
late = Late()
raise SystemExit(75)
"""


def test_a_signal_during_exit_leaves_the_status_alone():
    assert launch(1, sys.executable, "-c", LATE_SIGNAL).returncode == 75


def test_a_finished_run_is_left_alone_or_extended(tmp_path, finished):
    shutil.copytree(finished.parent / "run", tmp_path / "run")
    before = files(config := write_config(tmp_path))
    assert launch(1, "mpirift", config).returncode == 0
    refused = launch(2, "mpirift", write_config(tmp_path, "[start]", "[prior]\nspin_1z = 0, 0.9\n[start]"))
    assert refused.returncode == 2 and refused.stderr.count("[prior] spin_1z was") == 1
    assert files(config) == before
    wanted = int(json.loads(before["summary.json"][0])["effective_samples"]) + 1
    extended = launch(1, "mpirift", write_config(tmp_path, "samples = 1000", f"samples = {wanted}"))
    assert extended.returncode == 0 and "Resuming" in extended.stdout
    assert samples(config).count(b"\n") > wanted
    assert samples(config) != samples(finished)


def test_a_run_that_does_not_converge_has_its_own_status(tmp_path):
    job = launch(1, "mpirift", write_config(tmp_path, "[run]", "[run]\nmax_iterations = 1"))
    assert job.returncode == 3 and "NOT CONVERGED" in job.stdout


def test_bad_input_gives_one_message(tmp_path):
    job = launch(3, "mpirift", write_config(tmp_path, "sample_interval", "sample_intervall"))
    assert job.returncode == 2 and job.stderr.count("mpirift: error:") == 1 and "Traceback" not in job.stderr


def test_a_wrong_command_line_gives_one_message():
    job = launch(3, "mpirift", "report")
    assert job.returncode == 2 and job.stderr.count("usage:") == 1


@pytest.mark.parametrize("variable", ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_copies_of_rank_zero_are_refused(tmp_path, variable):
    job = launch(1, "mpirift", write_config(tmp_path), **{variable: "4"})
    assert job.returncode == 2 and "launcher started 4" in job.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "variables", [{"SLURM_NTASKS": "4"}, {"SLURM_STEP_NUM_TASKS": "4", "MPIRIFT_INDEPENDENT": "1"}]
)
def test_a_lone_process_in_a_larger_allocation_is_let_in(tmp_path, variables):
    assert "absent.ini" in launch(1, "mpirift", tmp_path / "absent.ini", **variables).stderr


def test_output_may_be_cut_short(tmp_path):
    job = launch(1, "bash", "-c", 'set -o pipefail; mpirift check "$0" | true', write_config(tmp_path))
    assert (job.returncode, job.stderr) == (0, "")


def test_help_loads_neither_mpi_nor_numpy():
    job = launch(1, sys.executable, "-X", "importtime", "-m", "mpirift", "--help")
    assert job.returncode == 0 and "exit status" in job.stdout
    assert "mpi4py" not in job.stderr and "numpy" not in job.stderr


WORKER = """
import os, sys, threadpoolctl
from mpirift import cli
from mpirift.runtime.environment import launched, prepare_libraries
if launched()[1] == 0:
    sys.exit(cli.main([sys.argv[1]]))
os.environ["NUMBA_CACHE_DIR"] = os.devnull
prepare_libraries()
from numba.core import event
with event.install_recorder("numba:run_pass") as passes:
    cli.main([sys.argv[1]])
unwanted = {"matplotlib", "astropy", "pandas"} & set(sys.modules)
print("worker", len(passes.buffer), *unwanted, {pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
"""


def test_a_worker_with_no_cache_compiles_nothing_stays_light_and_has_one_thread(tmp_path, monkeypatch, finished):
    for name in [name for name in os.environ if name.endswith("_THREADS")]:
        monkeypatch.delenv(name)
    job = launch(2, sys.executable, "-c", WORKER, config := write_config(tmp_path))
    assert "worker 0 {1}\n" in job.stdout
    assert samples(config) == samples(finished)


def test_the_users_choice_of_threads_is_kept(monkeypatch):
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": "4", "MKL_NUM_THREADS": "2"})
    prepare_libraries()
    assert [os.environ[f"{name}_NUM_THREADS"] for name in ("OMP", "OPENBLAS", "MKL")] == ["4", "4", "2"]


def stub(folder, name, body):
    (folder / name).write_text(f"#!/bin/bash\n{body}\n")
    (folder / name).chmod(0o755)


def test_the_mpirun_script_relays_the_warning_and_requeues(tmp_path, finished):
    stub(tmp_path, "scontrol", f'echo "$@" > {tmp_path}/requeued')
    config = write_config(tmp_path, "samples = 1000", "samples = 1000000")
    variables = {"PATH": f"{tmp_path}{os.pathsep}{PATH}", "SLURM_NTASKS": "2", "SLURM_JOB_ID": "17"}
    with subprocess.Popen(
        ["bash", JOBSCRIPTS / "slurm_mpirun.sh", config],
        env=os.environ | ENVIRONMENT | variables,
        stdout=subprocess.DEVNULL,
    ) as script:
        while script.poll() is None and not (tmp_path / "run" / "checkpoint.h5").exists():
            time.sleep(0.02)
        script.send_signal(signal.SIGUSR1)
    assert script.returncode == 75
    assert (tmp_path / "requeued").read_text() == "requeue 17\n"


@pytest.mark.parametrize("script", ["slurm_srun.sh", "slurm_mpirun.sh", "pbs.sh"])
@pytest.mark.parametrize(("status", "restarts", "again"), [(75, 0, 1), (75, 20, 0), (0, 0, 0), (1, 0, 0)])
def test_scripts_go_again_only_when_asked_to_resume(tmp_path, script, status, restarts, again):
    for launcher in ("srun", "mpirun", "mpiexec"):
        stub(tmp_path, launcher, f'echo "${{@: -1}}" > {tmp_path}/config; exit {status}')
    for submitter in ("scontrol", "qsub"):
        stub(tmp_path, submitter, f"touch {tmp_path}/again")
    job = launch(
        1,
        "bash",
        JOBSCRIPTS / script,
        "a b.ini",
        PATH=f"{tmp_path}{os.pathsep}{PATH}",
        CONFIG="a b.ini",
        SLURM_RESTART_COUNT=str(restarts),
        MPIRIFT_RESTARTS=str(restarts),
        PBS_O_WORKDIR=str(tmp_path),
        PBS_NODEFILE=os.devnull,
    )
    assert (job.returncode, (tmp_path / "again").exists()) == (status, again)
    assert (tmp_path / "config").read_text() == "a b.ini\n"
