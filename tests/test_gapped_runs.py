"""Whole runs on noise-free data with gaps or an early end: the best fit must be the injection."""

import json

import pytest
from data_cases import SOURCE, configure, injection

from mpirift.parameters.binary import chirp_mass
from mpirift.pipeline.dispatch import run
from mpirift.runtime.pool import SerialPool

START = "[waveform]\nmodel = IMRPhenomD\n[start]\nmass_1 = 3.03e6\nmass_2 = 0.99e6\nlisa_time = 599810\n"


@pytest.mark.parametrize(
    ("data", "least_snr"),
    [
        ("end_time = 655360\ngaps = 1e5 to 125200, 4e5 to 425200, 567400 to 592600", 500),
        ("end_time = 600400", 500),
        ("end_time = 655360\ngaps = 599000 to 601000", 60),
        ("end_time = 596000", 60),
    ],
    ids=["three gaps", "ends 10 minutes after", "merger in a gap", "ends an hour before"],
)
def test_a_run_peaks_at_the_truth(tmp_path, data, least_snr):
    run(
        configure(
            tmp_path,
            f"[run]\noutput = {tmp_path / 'run'}\neffective_samples = 300\nmax_iterations = 3\n"
            f"[data]\nsample_interval = 20\n{data}\n{injection()}{START}",
        ),
        SerialPool(),
    )
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["snr"] > least_snr and summary["residual"]["residual_snr"] < 1.5
    found, true = (chirp_mass(source["mass_1"], source["mass_2"]) for source in (summary["best_fit"], SOURCE))
    assert found == pytest.approx(true, rel=0.5 / summary["snr"])  # about one standard deviation
