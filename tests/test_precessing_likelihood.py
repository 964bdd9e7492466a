"""A precessing binary's marginal likelihood against brute force, and whole analyses against the slow form."""

import numpy as np
import pytest
from brute_force import PrecessingToy

import mpirift
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import IN_PLANE_SPINS, VIEW_SPINS


def tilted(*spins):
    return Binary(3e6, 1e6, 0.4, -0.2, dict(zip(VIEW_SPINS, spins, strict=True)) | {"reference_frequency": 6e-4})


@pytest.mark.parametrize("snr", [20, 1000])
@pytest.mark.parametrize(
    ("iota", "spins"),
    [
        (1.0, (0.6, 0.3, -0.2, 0.5)),
        (1.6, (-0.1, 0.8, 0.7, 0.0)),
        (0.05, (0.03, 0.0, 0.0, 0.05)),
        (2.6, (0.2, -0.5, 0, 0)),
    ],
)
def test_marginal_likelihood_against_brute_force(snr, iota, spins):
    toy = PrecessingToy(snr, iota, round(10 * iota), tilted(*spins))
    error_n = toy.marginalised(np.arange(10), polarised=True)["ln_marginal"] - toy.ln_marginal()
    assert abs(error_n).max() < 0.05


CONFIG = """
[run]
effective_samples = 400
[data]
duration = 1 d
sample_interval = 40
channels = A, E
f_min = 3e-4
[waveform]
model = IMRPhenomXPHM
modes = 22, 33
[injection]
mass_1 = 9e6
mass_2 = 3e6
spin_1x = 0.5
spin_1y = -0.3
spin_1z = 0.3
spin_2x = 0.1
spin_2y = 0.4
spin_2z = -0.2
iota = 0.9
reference_phase = 1
psi = 0.5
ecliptic_longitude = 2
ecliptic_latitude = 0.6
lisa_time = 70000
luminosity_distance = 8000
[start]
injection = yes
[prior]
"""


@pytest.mark.parametrize("fixed", ["sky, masses", "spins"])
def test_samples_in_lals_form_have_the_likelihood_that_they_state(tmp_path, fixed):
    (tmp_path / "run.ini").write_text(f"{CONFIG}fixed = {fixed}\n")
    result = mpirift.analyse(tmp_path / "run.ini", tmp_path / "run", quiet=True)
    posterior, truth, likelihood = result.posterior, result.summary["truth"], mpirift.Likelihood(tmp_path / "run")
    assert result.summary["converged"]
    for name in ("spin_1x", "spin_1y", "spin_2y", "iota", "luminosity_distance", "reference_time"):
        low, high = np.quantile(posterior[name], [0.02, 0.98])
        assert low - 1e-6 <= truth[name] <= high + 1e-6, name
    # Samples lose half a unit of ln L for each free parameter.
    n_free = {"sky, masses": 11, "spins": 9}[fixed]
    assert likelihood(truth) - posterior["log_likelihood"].mean() == pytest.approx(n_free / 2, abs=0.7)
    names = "mass_1 mass_2 spin_1z spin_2z luminosity_distance iota psi ecliptic_longitude ecliptic_latitude".split()
    names += [*IN_PLANE_SPINS, "reference_phase", "reference_time", "reference_frequency"]
    for sample in map(result.sample, range(3)):
        assert likelihood({name: sample[name] for name in names}) == pytest.approx(sample["log_likelihood"], abs=0.05)
