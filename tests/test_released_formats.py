"""Runs that a released version wrote must open, report, resume and extend in every later one.

released/make_runs.py made them, and describes the archives.
"""

import csv
import json
import re
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import lalsimulation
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


def stored_grids(folder):
    """Read a checkpoint of format 1. Return its iterations' figures, and spin_2z of its done and its waiting points."""
    with h5py.File(folder / "checkpoint.h5") as file:
        records = [json.loads(record.attrs["values"]) for record in file["state/records"].values()]
        spin_n = np.concatenate([grid["intrinsic_nd"][:, 0] for grid in file["state/grids"].values()])
        done_n = np.concatenate([grid["done_n"] for grid in file["state/grids"].values()])
    return records, set(spin_n[done_n]), set(spin_n[~done_n])


@pytest.fixture
def asked_spins(monkeypatch):
    """The set of spin_2z at which LAL is asked for IMRPhenomD, on which every stored run's model rests."""
    spins, plain = set(), lalsimulation.SimIMRPhenomDFrequencySequence

    def watched(*arguments):
        spins.add(arguments[6])
        return plain(*arguments)

    monkeypatch.setattr(lalsimulation, "SimIMRPhenomDFrequencySequence", watched)
    return spins


def assert_goes_on_from(grids, asked_spins, summary):
    records, done, waiting = grids
    assert len(summary["iterations"]) > len(records) > 0
    for record, iteration in zip(records, summary["iterations"]):
        assert {key: iteration[key] for key in record} == record
    assert waiting <= asked_spins
    # Each audit goes back to five points. The least that is stored of any grid is 128.
    assert len(done & asked_spins) <= 20


def assert_same_evidence(summary, other):
    """Allow four standard errors, as if the two shared no points."""
    error = np.hypot(summary["log_bayes_factor_error"], other["log_bayes_factor_error"])
    assert summary["log_bayes_factor"] == pytest.approx(other["log_bayes_factor"], abs=4 * error, rel=0)


def assert_samples_have_their_likelihood(folder):
    """The tolerance is the audit's. The samples are spread over the file, so that they come from every grid."""
    result, likelihood = mpirift.load_result(folder), mpirift.Likelihood(folder)
    for row in np.linspace(0, result.posterior["mass_1"].size - 1, 8, dtype=int):
        sample = result.sample(row)
        assert likelihood(sample) == pytest.approx(sample["log_likelihood"], abs=0.05)


def analysis_folder(stored, case):
    return stored.folder / "injection_0000" if case == "campaign" else stored.folder


@pytest.mark.parametrize("case", FINISHED)
def test_finished_run_opens(tmp_path, case):
    folder = analysis_folder(Stored.unpack(tmp_path, case, "finished"), case)
    written, result = np.genfromtxt(folder / "posterior.dat", names=True), mpirift.load_result(folder)
    for name in written.dtype.names:
        np.testing.assert_allclose(result.posterior[name], written[name], rtol=1e-6)
    assert result.summary["log_bayes_factor"] == json.loads((folder / "summary.json").read_text())["log_bayes_factor"]
    assert_samples_have_their_likelihood(folder)


@pytest.mark.parametrize("case", STOPPED)
def test_stopped_run_has_its_likelihood_and_no_result(tmp_path, case):
    stored, part = Stored.unpack(tmp_path, case, "stopped"), PART_WAY.get(case, "")
    summary, likelihood = stored.released_summary(part), mpirift.Likelihood(stored.folder / part)
    assert likelihood(summary["best_fit"]) == pytest.approx(summary["max_log_likelihood"], abs=0.05)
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
def test_stopped_run_resumes_and_keeps_its_points(tmp_path, asked_spins, case):
    stored = Stored.unpack(tmp_path, case, "stopped")
    folder, resumed = stored.folder / PART_WAY.get(case, ""), tmp_path / "resumed"
    grids, finished = stored_grids(folder), [path.parent for path in stored.folder.rglob("summary.json")]
    before, searches = list(map(contents, finished)), count_searches(stored.folder)
    if case == "costly":  # Its other grids would take long, and be all new.
        replace_text(stored.settings, "[run]", "[run]\nmax_iterations = 2")
    assert stored.run() or case == "costly"
    assert_goes_on_from(grids, asked_spins, mpirift.load_result(folder).summary)
    assert_samples_have_their_likelihood(folder)
    assert list(map(contents, finished)) == before
    assert count_searches(stored.folder) == searches
    for part in (path.parent.relative_to(resumed) for path in resumed.rglob("summary.json")):
        assert_same_evidence(mpirift.load_result(stored.folder / part).summary, stored.released_summary(part))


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
def test_finished_run_extends_to_more_samples(tmp_path, asked_spins, case):
    stored = Stored.unpack(tmp_path, case, "finished")
    folder = analysis_folder(stored, case)
    grids, before = stored_grids(folder), mpirift.load_result(folder).summary
    wanted = round(before["effective_samples"]) + 100
    replace_text(stored.settings, "effective_samples = 100", f"effective_samples = {wanted}")
    assert stored.run()
    after = mpirift.load_result(folder).summary
    assert after["effective_samples"] >= wanted
    assert_goes_on_from(grids, asked_spins, after)
    assert_same_evidence(after, before)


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
    before = [(stored_grids(folder)[0], read_config(folder / "config.ini").injections) for folder in folders]
    replace_text(stored.settings, "injections = 3", "injections = 2")
    replace_text(stored.settings, "effective_samples = 100", "effective_samples = 1700")  # more than the first has
    seeded = np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda seed=None: OtherRounding(seeded(seed).bit_generator))
    converged = stored.run()
    assert [row["failure"] for row in table(stored.folder / "campaign.csv")] == ["", ""]
    assert converged
    for folder, (records, injections) in zip(folders, before):
        summary = mpirift.load_result(folder).summary
        assert read_config(folder / "config.ini").injections == injections
        assert summary["iterations"][0]["effective_samples"] == records[0]["effective_samples"]
        assert_same_evidence(summary, stored.released_summary(folder.name))
