"""Checkpoints, the lock, the log and stopping, in one process."""

import errno
import fcntl
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from mpirift.errors import InputError
from mpirift.runtime import checkpoint, folder_lock, stopping
from mpirift.runtime.checkpoint import NEWEST, PREVIOUS, read_checkpoint
from mpirift.runtime.run_folder import RunFolder
from mpirift.runtime.status import Stopped, WriteError

IDENTITY = {"prior.mass_ratio": "0.1, 1", "waveform.model": "IMRPhenomD"}


def opened(path, identity=IDENTITY, checkpoint_interval=300.0, wall_time=None):
    return RunFolder(path, identity, checkpoint_interval, wall_time)


def save(path, *steps):
    with opened(path) as folder:
        for step in steps:
            folder.checkpoint(lambda step=step: {"step": step, "values": np.arange(1000.0)}, force=True)


def resumed_step(path):
    with opened(path) as folder:
        return folder.saved and folder.saved.state["step"]


def files(path):
    return {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in path.iterdir()}


def spelt_out(tree):
    if isinstance(tree, dict):
        return [(key, spelt_out(value)) for key, value in tree.items()]
    return (tree.dtype, tree.shape, tree.tobytes()) if isinstance(tree, np.ndarray) else repr(tree)


LEAVES = st.one_of(
    st.integers(),
    st.floats(),
    st.booleans(),
    st.text(),
    arrays.arrays(st.sampled_from(["f8", "c16", "i8", "u4", "?"]), arrays.array_shapes(min_dims=0, min_side=0)),
)
KEYS = st.one_of(st.text(), st.sampled_from(["", ".", "a/b", "values", "order"]))


@hypothesis_settings(max_examples=60)
@given(st.dictionaries(KEYS, st.recursive(LEAVES, lambda tree: st.dictionaries(KEYS, tree, max_size=3), max_leaves=5)))
def test_any_tree_reads_back_exactly(tmp_path_factory, tree):
    path = tmp_path_factory.mktemp("tree")
    (path / NEWEST).write_bytes(checkpoint.encode(IDENTITY, tree))
    _, identity, read = read_checkpoint(path)
    assert (identity, spelt_out(read)) == (IDENTITY, spelt_out(tree))


def test_h5py_opens_a_checkpoint_and_may_hold_it_open(tmp_path):
    save(tmp_path, 1)
    with h5py.File(tmp_path / NEWEST, locking=True) as file:
        save(tmp_path, 2, 3, 4)
        assert file.attrs["format_version"] == 2
        assert file["state/values"][7] == 7
    assert resumed_step(tmp_path) == 4


def flip(content, position):
    return content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda c: b"",
        lambda c: c[: len(c) // 2],
        lambda c: flip(c, 3),
        lambda c: flip(c, 600),
        lambda c: flip(c, len(c) - 2000),
    ],
)
def test_a_damaged_checkpoint_falls_back_and_never_replaces_the_good_one(tmp_path, caplog, damage):
    save(tmp_path, 1, 2)
    (tmp_path / NEWEST).write_bytes(damage((tmp_path / NEWEST).read_bytes()))
    assert resumed_step(tmp_path) == 1
    assert f"{NEWEST} is" in caplog.text
    save(tmp_path, 3)
    (tmp_path / NEWEST).unlink()
    assert resumed_step(tmp_path) == 1


@pytest.mark.parametrize("content", [b"", b"not a checkpoint"])
def test_with_no_good_checkpoint_a_run_starts_afresh_and_keeps_the_file(tmp_path, caplog, content):
    (tmp_path / NEWEST).write_bytes(content)
    assert resumed_step(tmp_path) is None
    assert caplog.records[0].levelno == logging.WARNING
    assert (tmp_path / "checkpoint.damaged").read_bytes() == content


KILLED_WHILE_SAVING = """
import os, sys
from mpirift.runtime.run_folder import RunFolder
calls = iter(range(int(sys.argv[2]), -1, -1))
with RunFolder(sys.argv[1], {identity}, 300.0, None) as folder:
    sys.addaudithook(lambda event, _: event in ("open", "os.rename", "os.remove") and not next(calls) and os._exit(9))
    folder.checkpoint(lambda: dict(step=3), force=True)
    os._exit(0)
"""


def test_a_kill_at_any_step_of_saving_loses_nothing_saved(tmp_path):
    steps = []
    for n_calls in range(20):
        save(path := tmp_path / str(n_calls), 1, 2)
        script = KILLED_WHILE_SAVING.format(identity=IDENTITY)
        status = subprocess.run([sys.executable, "-c", script, path, str(n_calls)]).returncode
        steps.append(resumed_step(path))
        save(path, 4)
        assert set(files(path)) == {NEWEST, PREVIOUS}
        if status != 9:
            break
    assert status == 0 and steps == sorted(steps) and set(steps) == {2, 3}


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "CHECKPOINT_FORMAT", 3)
        save(tmp_path, 1)
    with pytest.raises(InputError, match="format 3, but this mpirift reads formats up to 2"):
        resumed_step(tmp_path)


def test_looking_at_a_run_or_being_refused_changes_no_file(tmp_path):
    save(tmp_path, 1, 2)
    before = files(tmp_path)
    with opened(tmp_path, dict(reversed(IDENTITY.items()))) as folder:
        logging.getLogger("mpirift").info("already finished")
        assert folder.saved.state["step"] == 2
    with pytest.raises(InputError, match=r"\[waveform\] model was IMRPhenomD and is now IMRPhenomXAS") as refusal:
        opened(tmp_path, IDENTITY | {"waveform.model": "IMRPhenomXAS"}).__enter__()
    assert "mass_ratio" not in str(refusal.value)
    assert files(tmp_path) == before


def test_the_log_keeps_early_lines_and_says_how_a_run_ended(tmp_path):
    save(tmp_path, 1)
    with pytest.raises(ZeroDivisionError), opened(tmp_path):
        logging.getLogger("mpirift").info("resuming")
        print(1 / 0)
    assert "resuming" in (log := (tmp_path / "run.log").read_text()) and "ZeroDivisionError" in log


def test_a_full_disk_is_named_and_leaves_the_last_checkpoint(tmp_path):
    if not os.path.exists("/dev/full"):
        pytest.skip("needs /dev/full")
    save(tmp_path, 1)
    with pytest.raises(WriteError, match=f"{NEWEST}: No space left"), opened(tmp_path) as folder:
        folder.checkpoint(dict)
        (tmp_path / f".partial-{os.getpid()}-{NEWEST}").symlink_to("/dev/full")
        folder.checkpoint(lambda: {"step": 2}, force=True)
    assert resumed_step(tmp_path) == 1
    assert set(files(tmp_path)) == {NEWEST, "run.log"}


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with opened(tmp_path) as folder, pytest.raises(KeyError), folder.write("a.txt") as path:
        path.write_text("half")
        raise KeyError
    assert {name: content for name, (content, _) in files(tmp_path).items()} == {"a.txt": b"old"}


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(stopping, "_STARTED", 0.0)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


def test_the_timer_saves_only_when_due(tmp_path, clock):
    saved = []
    with opened(tmp_path, checkpoint_interval=60) as folder:
        for clock[0] in range(0, 200, 10):
            folder.checkpoint(lambda: saved.append(clock[0]) or {})
    assert saved == [60, 120, 180]


@pytest.mark.parametrize("step", [1, 100, 900])
def test_a_run_stops_with_time_for_a_step_to_spare(tmp_path, clock, step):
    with pytest.raises(Stopped, match="wall time"), opened(tmp_path, wall_time=3600) as folder:
        for clock[0] in range(0, 7200, step):
            folder.checkpoint(lambda: {"step": clock[0]})
    assert 3600 - 3 * step - 120 <= resumed_step(tmp_path) < 3600 - step


@pytest.fixture
def quick_lock(monkeypatch):
    monkeypatch.setattr(folder_lock, "HEARTBEAT", 0.02)


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, 524])
def test_a_second_live_run_is_refused_without_flock(tmp_path, monkeypatch, quick_lock, code):
    def refuse(*arguments):
        raise OSError(code, "no locks here")

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(fcntl, "lockf", refuse)
    with opened(tmp_path) as folder:
        with pytest.raises(InputError, match=f"another run.*process {os.getpid()}"):
            resumed_step(tmp_path)
        folder.checkpoint(lambda: {"step": 1}, force=True)
    assert resumed_step(tmp_path) == 1


@pytest.mark.parametrize("host", ["elsewhere", socket.gethostname()])
def test_an_untouched_lock_is_stale_even_if_its_process_number_is_in_use(tmp_path, monkeypatch, quick_lock, host):
    monkeypatch.setattr(folder_lock, "PATIENCE", 0.2)
    (tmp_path / f".lock@{host}@{os.getpid()}@0").touch()
    save(tmp_path, 1)
    assert set(files(tmp_path)) == {NEWEST}


def test_a_live_run_on_another_host_is_refused(tmp_path, quick_lock):
    (other := tmp_path / ".lock@elsewhere@999999999@0").touch()
    refused = threading.Event()

    def beat():
        while not refused.wait(0.02):
            other.touch()

    threading.Thread(target=beat, daemon=True).start()
    with pytest.raises(InputError, match="on elsewhere"):
        resumed_step(tmp_path)
    refused.set()


def test_a_run_that_lost_its_lock_writes_no_more(tmp_path):
    with pytest.raises(InputError, match="taken it over"), opened(tmp_path) as folder:
        next(Path(tmp_path).glob(".lock*")).unlink()
        folder.checkpoint(lambda: {"step": 1}, force=True)
    assert not (tmp_path / NEWEST).exists()
