"""The tutorial's commands, run as they are printed."""

import csv
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from command_cases import command

import mpirift
from mpirift.lisa import frames
from mpirift.report.page import Page
from mpirift.sky.sky_map import read_sky_map

ROOT = Path(__file__).parent.parent


def test_the_tutorial_leads_to_a_sky_map_a_host_and_a_reweighted_posterior(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    figures = set()  # Drawing them is slow, and tested elsewhere.
    monkeypatch.setattr(Page, "figure", lambda page, name, figure, caption: figures.add(name))
    commands = re.findall(r"^mpirift (.*)$", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE)
    assert [command(*shlex.split(line)) for line in commands] == [0] * 5
    assert {"sky", "corner"} <= figures

    sky_map, true_x = read_sky_map(tmp_path / "runs/tutorial/skymap.fits"), frames.direction(*np.radians([150.1, 2.2]))
    assert (sky_map.density_n * sky_map.area_n)[sky_map.density_n > sky_map(true_x[None])].sum() < 0.99
    with open("runs/tutorial/hosts.csv") as file:
        hosts = list(csv.DictReader(file))
    assert [host["name"] for host in hosts[:2]] == ["A", "B"]
    flare = mpirift.load_result("runs/tutorial_flare")
    assert "Iteration" not in (flare.folder / "run.log").read_text()
    assert (frames.direction(flare.posterior["ra"], flare.posterior["dec"]) @ true_x > np.cos(np.radians(1.001))).all()
    assert np.median(flare.posterior["redshift"]) == pytest.approx(2, abs=0.1)
