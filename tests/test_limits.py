"""What is too loud, too large or too long is refused at once, with its file, key and cause."""

import logging
import resource
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from data_cases import SOURCE, WEEK, configure, injection, observe

from mpirift import limits
from mpirift.data.time_series import TimeGrid
from mpirift.errors import InputError
from mpirift.inputs import limits as input_limits
from mpirift.inputs import sources
from mpirift.limits.memory import FreeMemory, free_memory
from mpirift.pipeline import dispatch
from mpirift.runtime import job
from mpirift.runtime.pool import SerialPool
from mpirift.runtime.status import Status

MODEL = "[waveform]\nmodel = IMRPhenomD\n"
START = "[start]\nmass_1 = 3e6\nmass_2 = 1e6\nlisa_time = 600000\n"
CASE = WEEK + MODEL + START + injection()
GB = 10**9


@pytest.fixture
def set_free_memory(monkeypatch):
    def set_to(n_bytes):
        monkeypatch.setattr(limits, "_SMALL", 0)
        monkeypatch.setattr(limits, "free_memory", lambda: FreeMemory(n_bytes, "in this test"))

    return set_to


def refusal(folder, text):
    """Return the message, less the file's name, with which both `run` and `check` refuse. They must write nothing."""
    text = text if "[run]" in text else "[run]\n" + text
    config, messages = configure(folder, text.replace("[run]\n", f"[run]\noutput = {folder / 'out'}\n")), set()
    for command in (lambda: dispatch.run(config, SerialPool()), lambda: dispatch.check(config, 1)):
        with pytest.raises(InputError) as caught:
            command()
        messages.add(str(caught.value))
    [message] = messages
    assert message.startswith(f"{config.path}: [") and not (folder / "out").exists()
    return message.removeprefix(f"{config.path}: ")


@pytest.mark.parametrize("start", [START, ""], ids=["from a start", "blind"])
def test_too_loud_an_injection_is_named(tmp_path, start):
    message = refusal(tmp_path, WEEK + MODEL + start + injection() + injection("injection.near", luminosity_distance=1))
    assert message.startswith("[injection.near] luminosity_distance: the signal has an SNR of about ")
    assert "e+07, above the limit of 1e+06" in message


def test_the_loudest_real_sources_are_accepted(tmp_path):
    assert observe(tmp_path, WEEK + injection(luminosity_distance=100)).truths["injection"]["mass_1"] == 3e6


def test_a_limit_that_is_met_during_the_run_names_the_file(tmp_path):
    config = configure(tmp_path, CASE)
    with pytest.raises(InputError, match=r"case.ini: \[data\]: the signal has an SNR of about 3e\+07, above the limit"):
        with input_limits.within_limits(config):
            limits.check_snr(1e6)
            limits.check_snr(3e7)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[run]\neffective_samples = 1e12\n" + CASE, "[run] effective_samples: holding 1e+12 samples needs"),
        ("[run]\neffective_samples = 1" + 400 * "0" + "\n" + CASE, "[run] effective_samples: holding"),
        (CASE.replace("655360", "100 yr"), "[data] duration: holding 3.16e+08 samples at 10 s needs about 7.57 GB"),
        (CASE.replace("duration = 655360", "end_time = 10 yr\nnoise = gaussian"), "[data] end_time: holding 3.16e+07"),
        (CASE.replace("interval = 10", "interval = 0.5\nf_min = 1e-5"), "[injection]: simulating a merger at "),
    ],
    ids=["samples", "samples beyond a float", "data", "noise", "signal's transform"],
)
def test_what_exceeds_the_memory_is_refused(tmp_path, set_free_memory, text, expected):
    set_free_memory(GB)
    message = refusal(tmp_path, text)
    assert message.startswith(expected) and "GB of memory, and 1 GB are free in this test; " in message


def test_the_limit_on_samples_follows_the_memory(tmp_path, set_free_memory):
    config = configure(tmp_path, "[run]\neffective_samples = 1e8\n" + CASE)
    set_free_memory(128 * GB)
    with input_limits.within_limits(config):
        set_free_memory(64 * GB)
    with pytest.raises(InputError, match="needs about 100 GB"), input_limits.within_limits(config):
        pass


def test_endless_iterations_are_refused(tmp_path):
    message = refusal(tmp_path, "[run]\nmax_iterations = 1e9\n" + CASE)
    assert message == "[run] max_iterations: must be at most 10000, got 1000000000"


@pytest.mark.parametrize(
    "text", ["[data]\nduration = 1e308 yr", "[data]\nstart_time = -1e20", "[start]\nlisa_time = 1e30"]
)
def test_times_beyond_any_mission_are_refused(tmp_path, text):
    with pytest.raises(InputError, match="must be at most 1000 years"):
        configure(tmp_path, text)
    assert configure(tmp_path, "[run]\ncheckpoint_interval = 1e30").run.checkpoint_interval == 1e30


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("big.npy", "[data]\nfile = big.npy\n", "[data] file: holding 1e+05 samples at 10 s needs"),
        ("big.txt", "[data]\nfile = big.txt\n", "[data] file: reading all of "),
        ("big.npy", "[noise]\npsd = welch\nfile = big.npy\n", "[noise] file: holding its 1e+05 samples needs"),
        ("big.txt", "[noise]\npsd = welch\nfile = big.txt\n", "[noise] file: reading all of "),
        ("big.txt", "[noise]\npsd = big.txt\n", "[noise] psd: reading all of "),
    ],
)
def test_files_that_exceed_the_memory_are_refused(tmp_path, set_free_memory, name, settings, expected):
    rows = np.column_stack([10.0 * np.arange(100_000), 1e-22 * np.random.default_rng(0).normal(size=(100_000, 3))])
    rows[:, 3] *= 1e-3  # A quiet last column marks the channels as A, E and T.
    (np.save if name.endswith("npy") else np.savetxt)(tmp_path / name, rows)
    data = "" if "[data]" in settings else "[data]\nduration = 5000\nsample_interval = 10\nnoise = gaussian\n"
    set_free_memory(10**6)
    assert refusal(tmp_path, "[run]\neffective_samples = 100\n" + data + settings + MODEL + START).startswith(expected)
    if settings == "[data]\nfile = big.npy\n":
        assert observe(tmp_path, settings + "duration = 1e5\n[noise]\npsd = SciRDv1").series.grid.size == 10_000


@pytest.mark.parametrize(
    ("start", "expected"), [("", "[search]: subtracting mergers from 6.55e+04 samples"), (START, "[data]: analysing a")]
)
def test_the_work_space_of_the_analysis_is_counted(tmp_path, monkeypatch, set_free_memory, start, expected):
    def load_into_the_last_memory(config, model):
        set_free_memory(GB)
        observation = observe(tmp_path, config.path.read_text())
        set_free_memory(200_000)
        return observation

    for module in ("inputs.problem", "pipeline.blind_search"):
        monkeypatch.setattr(f"mpirift.{module}.load_observation", load_into_the_last_memory)
    config = configure(tmp_path, WEEK + MODEL + start + injection())
    with pytest.raises(InputError) as caught:
        dispatch.check(config, 1)
    assert str(caught.value).startswith(f"{config.path}: {expected}")


def test_the_estimate_for_an_injection_matches_what_it_takes(tmp_path):
    observe(tmp_path, WEEK + injection())  # This loads the kernels.
    tracemalloc.start()
    observe(tmp_path, WEEK.replace("= 10", "= 1") + injection())
    taken = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    grid = TimeGrid(0.0, 1.0, 655360)
    # The estimate includes the FFT's own buffers, which Python does not trace.
    assert taken < 24 * grid.size + input_limits._signal_bytes(grid, 1e-4, 6e5) < 1.6 * taken


def write_files(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")


@pytest.mark.parametrize(
    ("group", "file_system", "names", "unlimited"),
    [
        ("0::", "cgroup2 cgroup2 rw", ("memory.max", "memory.current", ""), "max"),
        ("4:memory:", "cgroup cgroup rw,memory", ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"), 2**63),
    ],
    ids=["v2", "v1"],
)
def test_a_parent_control_group_limits_the_memory(tmp_path, group, file_system, names, unlimited):
    limit, usage, prefix = names
    write_files(
        tmp_path,
        {
            "proc/meminfo": "MemTotal: 9000000 kB\nMemAvailable: 800000 kB",
            "proc/self/cgroup": f"1:cpu:/other\n{group}/slurm/job/step",
            "proc/self/mountinfo": f"40 36 0:36 /slurm {tmp_path}/groups rw shared:9 - {file_system}",
            f"groups/job/step/{limit}": unlimited,
            f"groups/job/step/{usage}": 1000,
            f"groups/job/{limit}": 500_000,
            f"groups/job/{usage}": 300_000,
            "groups/job/memory.stat": f"{prefix}active_file 40000\n{prefix}inactive_file 60000\n{prefix}shmem 5",
        },
    )
    assert free_memory(tmp_path / "proc") == (300_000, "under the job's memory limit (cgroup)")
    write_files(tmp_path, {f"groups/job/{limit}": unlimited})
    assert free_memory(tmp_path / "proc") == (800_000 * 1024, "on this machine")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
@pytest.mark.mpi_skip
def test_the_command_refuses_data_beyond_its_ulimit(tmp_path):
    config = configure(tmp_path, CASE.replace("655360", "0.75 yr").replace("interval = 10", "interval = 0.1"))
    ended = subprocess.run(
        [sys.executable, "-m", "mpirift", "check", config.path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * GB, 2 * GB)),
        capture_output=True,
        text=True,
    )
    assert ended.returncode == Status.BAD_INPUT
    [line] = ended.stderr.splitlines()
    assert f"{config.path}: [data] duration: holding 2.37e+08 samples at 0.1 s needs about 5.68 GB" in line


def test_memory_that_runs_out_all_the_same_gives_no_traceback(capsys):
    assert job.run_alone(lambda pool: np.empty(2**59)) == Status.CRASHED
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("mpirift: the process ran out of memory (Unable to allocate 4.00 EiB")


def write_catalogue(folder, *rows):
    lines = [rows[0].keys(), *(row.values() for row in rows)]
    (folder / "sources.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))


def test_too_many_injections_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_SOURCES", 2)
    write_catalogue(tmp_path, SOURCE, SOURCE, SOURCE)
    message = refusal(tmp_path, WEEK + MODEL + START + "[injection]\ncatalogue = sources.csv\nrow = all")
    assert message == "[injection] row: selects 3 sources; at most 2 can be injected"


@pytest.mark.parametrize(("eccentricity", "n_warnings"), [(0.1, 1), (0.0, 0)])
def test_a_column_that_only_another_model_uses_is_named(tmp_path, caplog, eccentricity, n_warnings):
    write_catalogue(tmp_path, SOURCE | {"eccentricity": eccentricity, "snr": 100})
    with caplog.at_level(logging.WARNING, "mpirift"):
        observe(tmp_path, WEEK + "[injection]\ncatalogue = sources.csv")
    expected = "[injection] catalogue: eccentricity (0.1) is not used, since the model has no such parameter; "
    assert caplog.messages == [expected + "SEOBNRv5EHM has it"] * n_warnings
