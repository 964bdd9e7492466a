"""A checkpoint that a released version wrote must open, whole, in every later one."""

import json
import shutil
from pathlib import Path

import pytest
from analysis_cases import configure

from mpirift.inference.state import State
from mpirift.pipeline.dispatch import run
from mpirift.runtime.checkpoint import read_checkpoint
from mpirift.runtime.pool import SerialPool


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("released").glob("*.h5")), ids=lambda path: path.stem
)
def test_stored_checkpoint_resumes_and_keeps_its_points(tmp_path, stored):
    """Each file is the first iteration of the default case."""
    (tmp_path / "run").mkdir()
    shutil.copy(stored, tmp_path / "run" / "checkpoint.h5")
    before = State.from_tree(read_checkpoint(tmp_path / "run")[1])
    assert run(configure(tmp_path), SerialPool())
    after = State.from_tree(read_checkpoint(tmp_path / "run")[1])
    assert len(before.grids) == 1 < len(after.grids)
    assert (after.grids[0].value_nsd == before.grids[0].value_nsd).all()
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert summary["log_bayes_factor"] == pytest.approx(before.grids[0].samples.ln_evidence, abs=0.25)
