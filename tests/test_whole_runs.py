"""A costly model and the full sum take their own paths through an analysis, and must end where the default does."""

import numpy as np
from analysis_cases import TRUTH, configure
from scipy.stats import ks_2samp

import mpirift

PLUGIN = """
import numpy as np

from mpirift.waveforms.interface import Reach
from mpirift.waveforms.plugin import frequency_domain
from mpirift.waveforms.registry import load_model

BASE = load_model("IMRPhenomD")


def rippled(binary, f):
    turn = binary.extra["ripple"] * np.sin(6 * np.log(f / 1e-3))
    return {(2, 2): BASE.generate(binary, Reach(f[0], np.inf)).spectra(f)[0] * np.exp(1j * turn)}


@frequency_domain(costly=False, extra={"ripple": (-0.2, 0.2)})
def cheap_rippled(binary, f):
    return rippled(binary, f)


@frequency_domain(costly=True, extra={"ripple": (-0.2, 0.2)})
def costly_rippled(binary, f):
    return rippled(binary, f)
"""
RIPPLE = {"ripple": 0.08}
COMPARED = (
    "chirp_mass mass_ratio spin_1z spin_2z luminosity_distance iota phase psi lisa_time lisa_latitude lisa_longitude"
).split()


def analysed(folder, model="IMRPhenomD", seed=1, **sections):
    """Analyse a short segment without noise, so that the posterior is centred on the truth."""
    (folder / "models.py").write_text(PLUGIN)
    config = configure(
        folder,
        run={"effective_samples": 500, "seed": seed},
        data={"start_time": 280000, "duration": 100000, "f_min": 3e-4, "f_max": 4e-3},
        waveform={"model": model},
        **sections,
    )
    return mpirift.analyse(config.path, quiet=True)


def assert_agree(result, reference, extra=()):
    assert result.summary["converged"] and reference.summary["converged"]
    summaries = result.summary, reference.summary
    error = np.hypot(*(summary["log_bayes_factor_error"] for summary in summaries))
    assert error < 0.05
    # A run's taper and Fourier bins follow its own first fit. Here both cut the signal, which shifts all its ln L alike
    # by a few parts in a million. Sampling alone limits the evidence that is counted from ln L at the truth.
    ln_z_r = np.array([summary["log_bayes_factor"] for summary in summaries])
    at_truth_r = [mpirift.Likelihood(run.folder)(run.summary["truth"]) for run in (result, reference)]
    assert np.ptp(ln_z_r - at_truth_r) < 4 * error
    assert np.ptp(ln_z_r) < 1e-5 * ln_z_r[0]
    # Drawing the rows by weight doubles the variance. Chance exceeds this distance once in a thousand times.
    limit = 1.95 * np.sqrt(sum(2 / summary["effective_samples"] for summary in summaries))
    for name in (*COMPARED, *extra):
        assert ks_2samp(result.posterior[name], reference.posterior[name], method="asymp").statistic < limit, name


def assert_finds(result, truth):
    for name in ("mass_1", "mass_2", "spin_1z", "spin_2z", "luminosity_distance", *truth.keys() - TRUTH.keys()):
        low, high = np.quantile(result.posterior[name], [0.05, 0.95])
        assert low < truth[name] < high, name


def test_costly_model_with_a_parameter_that_its_guide_lacks_gives_the_cheap_ones_posterior(tmp_path_factory):
    cheap, costly = (
        analysed(tmp_path_factory.mktemp(name), f"models.py:{name}", injection=RIPPLE, start={"ripple": 0})
        for name in ("cheap_rippled", "costly_rippled")
    )
    assert costly.summary["guide_waveform_evaluations"] > 0
    assert costly.summary["waveform_evaluations"] == costly.summary["surrogate"]["calls"] < 400
    assert "on a surrogate" in costly.summary["checks"]["surrogate"]["finding"]
    assert costly.posterior["ripple"].min() > RIPPLE["ripple"] / 2
    assert_agree(costly, cheap, RIPPLE)
    assert_finds(costly, TRUTH | RIPPLE)


def test_full_sum_gives_the_posterior_of_relative_binning(tmp_path_factory):
    full = analysed(tmp_path_factory.mktemp("full"), seed=2, likelihood={"sum": "full"})
    assert_agree(full, analysed(tmp_path_factory.mktemp("binned")))
    assert_finds(full, TRUTH)
