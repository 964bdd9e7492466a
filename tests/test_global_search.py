"""The global search within whole runs: it finds the highest peak, and can be stopped and resumed."""

import itertools

import pytest
from analysis_cases import configure, problem_of

import mpirift
from mpirift.checkpoints.schema import kind_of, read_progress
from mpirift.errors import InputError, NoSignalError
from mpirift.inference.analysis import Analysis
from mpirift.pipeline.dispatch import run
from mpirift.report.command import compare, report
from mpirift.runtime import stopping
from mpirift.runtime.checkpoint import read_checkpoint
from mpirift.runtime.pool import SerialPool
from mpirift.runtime.status import Stopped

SMALL = {"run": {"effective_samples": 300}, "data": {"noise": "gaussian"}}


def stop_after(config, n_tasks, monkeypatch):
    """Run until some tasks are done, and return the checkpoint."""
    counter = itertools.count(1)
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(stopping, "requests", set())
        run(config, SerialPool(lambda: next(counter) == n_tasks and stopping.requests.add("it was asked to")))
    return read_checkpoint(config.run.output)


def test_stops_during_the_search_leave_the_samples_of_an_unbroken_run(tmp_path_factory, monkeypatch):
    unbroken, broken = (configure(tmp_path_factory.mktemp("stops"), **SMALL) for _ in range(2))
    assert run(unbroken, SerialPool())
    n_stages = set()
    for n_tasks in itertools.count(5, 15):
        if kind_of(checkpoint := stop_after(broken, n_tasks, monkeypatch)) != "global search":
            break
        n_stages.add(len(read_progress(checkpoint).stages))
    assert 0 in n_stages and len(n_stages) > 1
    assert run(broken, SerialPool())
    first, second = ((config.run.output / "posterior.dat").read_bytes() for config in (unbroken, broken))
    assert first == second


def test_a_run_that_stopped_in_the_search_says_so_to_whatever_reads_it(tmp_path, monkeypatch):
    stop_after(config := configure(tmp_path, **SMALL), 3, monkeypatch)
    for read in (report, mpirift.Likelihood):
        with pytest.raises(InputError, match="has not yet found the signal's peaks.*same command resumes"):
            read(config.run.output)
    with pytest.raises(InputError, match="finished"):
        compare([config.run.output] * 2, tmp_path / "comparison")


def test_a_search_that_finds_nothing_leaves_the_folder_free_for_a_corrected_start(tmp_path, monkeypatch):
    wrong = configure(tmp_path, **SMALL, start={"lisa_time": 349000}, prior={"time_window": 600})
    stop_after(wrong, 3, monkeypatch)
    with pytest.raises(NoSignalError):
        run(wrong, SerialPool())
    assert run(configure(tmp_path, **SMALL), SerialPool())


def test_a_heavy_source_of_low_mass_ratio_from_a_rough_start_fits_at_least_as_well_as_the_truth(tmp_path):
    source = {
        "mass_1": 9.3e7,
        "mass_2": 1.1e7,
        "spin_1z": -0.35,
        "spin_2z": 0.6,
        "luminosity_distance": 15000,
        "iota": 1.35,
        "phase": 2.1,
        "psi": 1.9,
        "ecliptic_longitude": 4.4,
        "ecliptic_latitude": -0.25,
        "coalescence_time": 300000,
    }
    problem = problem_of(
        tmp_path,
        data={"noise": "gaussian", "sample_interval": 100},
        waveform={"model": "IMRPhenomXHM"},
        injection=source,
        start={"mass_1": 7.5e7, "mass_2": 1.4e7, "spin_1z": None, "spin_2z": None, "lisa_time": 303600},
    )
    likelihood = Analysis.begin(problem, SerialPool()).likelihood
    at_truth = likelihood.spectrum.ln_likelihood(problem.signal(source, likelihood.spectrum))
    # Noise lifts the peak by half of a chi-squared with eleven degrees of freedom.
    assert 500 < at_truth < likelihood.ln_likelihood < at_truth + 20
