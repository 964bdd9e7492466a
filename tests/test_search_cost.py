"""`mpirift check` does not wait for a long search."""

import re

import pytest
from small_run import write_config

from mpirift.config import read_config
from mpirift.pipeline import dispatch


def test_check_gives_up_a_long_search_for_a_known_source(tmp_path, monkeypatch):
    config = read_config(write_config(tmp_path))
    whole = dispatch.check(config, 1)
    monkeypatch.setattr("mpirift.pipeline.search_cost._PATIENCE", 0.0)
    timed = dispatch.check(config, 1)
    assert "not finished" in timed and "not finished" not in whole
    found, known = (float(re.search(r"start: ([\d.]+)", text)[1]) for text in (whole, timed))
    assert known == pytest.approx(found, rel=0.03)
