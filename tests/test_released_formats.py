"""Runs that a released version wrote must open, report, resume and extend in every later one.

released/make_runs.py made them, and describes the archives. That release tapered the data, so its ln L lacks a little
of each signal's beginning, and its grids can only guide new ones.
"""

import csv
import json
import re
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest

import mpirift
from mpirift.config import read_config
from mpirift.pipeline.dispatch import run
from mpirift.report.command import report
from mpirift.runtime.pool import SerialPool

STORE = Path(__file__).parent / "released" / "format_1"
STOPPED = ("extra_parameters", "fixed_sky", "costly", "loudest", "all_sources", "campaign")
FINISHED = ("extra_parameters", "loudest", "campaign")
RESULTS = ("posterior.dat", "result.hdf5", "summary.json")
#: The sub-folder of the analysis that was stopped, where a case has several.
PART_WAY = {"all_sources": "source_00", "campaign": "injection_0001"}
#: The tapers lost a part of what measures the parameters, so its ln L varies over a posterior by less than this.
GAIN_VARIES = 1.0


@dataclass(frozen=True)
class Stored:
    """A stored run, unpacked: its settings and its folder."""

    settings: Path
    folder: Path

    @classmethod
    def unpack(cls, home, case, state):
        with tarfile.open(STORE / f"{case}.tar.xz") as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(home)
        shutil.copy(STORE / "rippled.py", home)
        folder, settings = (home / state).rename(home / "run"), home / f"{state}.ini"
        for path in folder.rglob("config.ini"):
            replace_text(path, "@HOME@", str(home))
        replace_text(settings, "output = run", f"output = {folder}")
        return cls(settings, folder)

    def run(self):
        return run(read_config(self.settings), SerialPool())

    def released_summary(self, part):
        """Return the summary that the release wrote when it resumed the stopped run."""
        return json.loads((self.folder.parent / "resumed" / part / "summary.json").read_text())


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def contents(folder, names=RESULTS):
    return {name: (folder / name).read_bytes() for name in names}


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def count_searches(folder):
    return sum(path.read_text().count("Searching") for path in folder.rglob("run.log"))


def stored_iterations(folder):
    """Read the figures of each iteration from a checkpoint of format 1."""
    with h5py.File(folder / "checkpoint.h5") as file:
        return [json.loads(record.attrs["values"]) for record in file["state/records"].values()]


def assert_goes_on_from(records, summary):
    """The stored iterations stay on record, give no samples, and spare the search and the first, poor grid."""
    assert len(summary["iterations"]) > len(records) > 0
    for record, iteration in zip(records, summary["iterations"]):
        assert {key: iteration[key] for key in record} == record
    assert summary["iterations"][-1]["first_kept"] >= len(records)
    assert summary["iterations"][len(records)]["efficiency"] > records[0]["efficiency"]


def gain(folder, released):
    """Return what today's likelihood adds to the ln L of a released best fit."""
    value = mpirift.Likelihood(folder)(released["best_fit"]) - released["max_log_likelihood"]
    assert -GAIN_VARIES < value < 1e-4 * released["max_log_likelihood"]
    return value


def assert_same_evidence(folder, released):
    """Allow four standard errors, and what the gain varies by over a posterior."""
    summary = mpirift.load_result(folder).summary
    error = 4 * np.hypot(summary["log_bayes_factor_error"], released["log_bayes_factor_error"]) + GAIN_VARIES
    expected = released["log_bayes_factor"] + gain(folder, released)
    assert summary["log_bayes_factor"] == pytest.approx(expected, abs=error, rel=0)


def likelihood_errors(folder):
    """The samples are spread over the file, so that they come from every grid."""
    result, likelihood = mpirift.load_result(folder), mpirift.Likelihood(folder)
    samples = map(result.sample, np.linspace(0, result.posterior["mass_1"].size - 1, 8, dtype=int))
    return np.array([likelihood(sample) - sample["log_likelihood"] for sample in samples])


def analysis_folder(stored, case):
    return stored.folder / "injection_0000" if case == "campaign" else stored.folder


@pytest.mark.parametrize("case", FINISHED)
def test_finished_run_opens(tmp_path, case):
    folder = analysis_folder(Stored.unpack(tmp_path, case, "finished"), case)
    written, result = np.genfromtxt(folder / "posterior.dat", names=True), mpirift.load_result(folder)
    for name in written.dtype.names:
        np.testing.assert_allclose(result.posterior[name], written[name], rtol=1e-6)
    assert result.summary["log_bayes_factor"] == json.loads((folder / "summary.json").read_text())["log_bayes_factor"]
    assert likelihood_errors(folder) == pytest.approx(gain(folder, result.summary), abs=GAIN_VARIES)


@pytest.mark.parametrize("case", STOPPED)
def test_stopped_run_has_its_likelihood_and_no_result(tmp_path, case):
    stored, part = Stored.unpack(tmp_path, case, "stopped"), PART_WAY.get(case, "")
    assert gain(stored.folder / part, stored.released_summary(part)) > 0
    with pytest.raises(mpirift.InputError, match="finished"):
        mpirift.load_result(stored.folder / part)


@pytest.mark.parametrize(
    "case, state, words",
    [
        ("extra_parameters", "finished", r"(?s)Healthy.*\nripple +0\.1991.*\nangle +6\.282"),
        ("costly", "stopped", r"(?s)232 effective samples after iteration 1.*\nchirp_mass +Msun +1464\d\d\d "),
        ("all_sources", "stopped", "2 mergers have been found"),
        ("campaign", "stopped", "1 of 3 injections are finished, and 0 of those failed"),
        ("campaign", "finished", r"(?s)1 of 1 injections are finished.*\nmass_1 +0\.669"),
    ],
    ids=["finished run", "stopped run", "stopped search", "stopped campaign", "finished campaign"],
)
def test_run_reports_and_is_left_as_it_was(tmp_path, case, state, words):
    folder = Stored.unpack(tmp_path, case, state).folder
    before = contents(folder, [path.relative_to(folder) for path in folder.rglob("*.*")])
    assert re.search(words, report(folder))
    assert (folder / "report.html").exists()
    assert contents(folder, before) == before


@pytest.mark.parametrize("case", STOPPED)
def test_stopped_run_goes_on_from_what_still_holds(tmp_path, case):
    stored = Stored.unpack(tmp_path, case, "stopped")
    folder, resumed = stored.folder / PART_WAY.get(case, ""), tmp_path / "resumed"
    records, finished = stored_iterations(folder), [path.parent for path in stored.folder.rglob("summary.json")]
    before, searches = list(map(contents, finished)), count_searches(stored.folder)
    if case == "costly":  # Its other grids would take long, and be all new.
        replace_text(stored.settings, "[run]", "[run]\nmax_iterations = 2")
    assert stored.run() or case == "costly"
    if case != "all_sources":  # Its ln L has changed by 13, too much to trust its peak.
        assert_goes_on_from(records, mpirift.load_result(folder).summary)
    assert abs(likelihood_errors(folder)).max() < 0.05
    assert list(map(contents, finished)) == before
    assert count_searches(stored.folder) == searches
    for part in (path.parent.relative_to(resumed) for path in resumed.rglob("summary.json")):
        if stored.folder / part not in finished:
            assert_same_evidence(stored.folder / part, stored.released_summary(part))


@pytest.mark.parametrize("case", FINISHED)
def test_finished_run_keeps_its_files(tmp_path, case):
    stored = Stored.unpack(tmp_path, case, "finished")
    folder = analysis_folder(stored, case)
    names = [(folder / name).relative_to(stored.folder) for name in (*RESULTS, "config.ini", "checkpoint.h5")]
    names += [path.relative_to(stored.folder) for path in stored.folder.rglob("*.csv")]
    before = contents(stored.folder, names)
    assert stored.run()
    assert [name for name, content in contents(stored.folder, names).items() if content != before[name]] == []


@pytest.mark.parametrize("case", FINISHED)
def test_finished_run_extends_to_more_samples(tmp_path, case):
    stored = Stored.unpack(tmp_path, case, "finished")
    folder = analysis_folder(stored, case)
    records, before = stored_iterations(folder), mpirift.load_result(folder).summary
    wanted = round(before["effective_samples"]) + 100
    replace_text(stored.settings, "effective_samples = 100", f"effective_samples = {wanted}")
    assert stored.run()
    after = mpirift.load_result(folder).summary
    assert after["effective_samples"] >= wanted
    if case != "campaign":  # Its ln L has changed by 27.
        assert_goes_on_from(records, after)
    assert_same_evidence(folder, before)


def test_finished_campaign_extends_to_more_injections(tmp_path):
    stored = Stored.unpack(tmp_path, "campaign", "finished")
    rows, first = table(stored.folder / "campaign.csv"), contents(stored.folder / "injection_0000")
    replace_text(stored.settings, "injections = 1", "injections = 2")
    assert stored.run()
    old, new = table(stored.folder / "campaign.csv")
    assert {key: old[key] for key in rows[0]} == rows[0]
    assert contents(stored.folder / "injection_0000") == first
    assert float(new["mass_1"]) == pytest.approx(stored.released_summary("injection_0001")["truth"]["mass_1"], rel=1e-9)


class OtherRounding(np.random.Generator):
    """Uniform draws that differ in their last digits, as their functions do on another kind of CPU."""

    def uniform(self, *arguments, **keywords):
        return super().uniform(*arguments, **keywords) * (1 - 1e-15)


def test_campaign_resumes_on_another_kind_of_cpu(tmp_path, monkeypatch):
    stored = Stored.unpack(tmp_path, "campaign", "stopped")
    folders = [stored.folder / "injection_0000", stored.folder / "injection_0001"]
    before = [read_config(folder / "config.ini").injections for folder in folders]
    replace_text(stored.settings, "injections = 3", "injections = 2")
    replace_text(stored.settings, "effective_samples = 100", "effective_samples = 1700")  # more than the first has
    seeded = np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda seed=None: OtherRounding(seeded(seed).bit_generator))
    converged = stored.run()
    assert [row["failure"] for row in table(stored.folder / "campaign.csv")] == ["", ""]
    assert converged
    for folder, injections in zip(folders, before):
        assert read_config(folder / "config.ini").injections == injections
        assert_same_evidence(folder, stored.released_summary(folder.name))
