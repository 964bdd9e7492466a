"""The binned likelihood of faint and of very heavy sources, far from its fiducial waveform."""

import numpy as np
import pytest
from analysis_cases import problem_of

from mpirift.inference.analysis import Analysis
from mpirift.inference.audit import slow_form
from mpirift.inference.global_search import GlobalSearch
from mpirift.inference.pieces import pieces
from mpirift.inference.prepared_likelihood import PreparedLikelihood, clustered
from mpirift.inference.seed import Seed
from mpirift.inference.segments import segment_for
from mpirift.runtime.pool import SerialPool

NO_SPINS = {"spin_1z": None, "spin_2z": None}


def draws(analysis, n_points):
    """Run an analysis, and return some of its samples."""
    analysis.run()
    samples = analysis.state.history.posterior()
    rows = np.unique(np.random.default_rng(0).choice(samples.weight_n.size, n_points, p=samples.weight_n))
    return samples.point_nd[rows], samples.value_n[rows]


def errors(likelihood, target, point_nd):
    value_n = target.evaluate(point_nd[:, None], np.arange(len(point_nd))[:, None])[:, 0]
    return value_n["log_likelihood"] - slow_form(likelihood, SerialPool(), point_nd, value_n)


def heavy_problem(folder, total_mass):
    """A merger a day before the data's end, much of which lies below the band."""
    return problem_of(
        folder,
        run={"max_iterations": 1},
        data={"duration": 864000, "sample_interval": 200, "noise": "gaussian"},
        injection={"mass_1": 8e7, "mass_2": 2e7, "luminosity_distance": 1e4, "coalescence_time": 780000},
        start={"mass_1": 0.8 * total_mass, "mass_2": 0.2 * total_mass, "lisa_time": 780000} | NO_SPINS,
    )


def test_the_ringing_of_the_bands_end_counts_only_where_it_is_observed(tmp_path):
    analysis = Analysis.begin(heavy_problem(tmp_path, 1e8), SerialPool())
    error_n = errors(analysis.likelihood, analysis.target, draws(analysis, 30)[0])
    assert abs(error_n.mean()) < 0.005 and abs(error_n).max() < 0.025


def test_a_band_that_cuts_a_loud_signal_has_the_same_fourier_bins_from_any_start(tmp_path):
    spectra = []
    for total_mass in (0.8e8, 1e8, 1.3e8):
        problem = heavy_problem(tmp_path, total_mass)
        segment = segment_for(problem, [Seed.of(problem.prior, problem.start, 1000.0)])
        spectra.append(segment.spectrum(problem.observation))
    assert all(np.array_equal(spectrum.f[:50], spectra[0].f[:50]) for spectrum in spectra)


def test_no_peak_is_made_of_the_ringing_of_a_merger_after_the_data(tmp_path):
    """The source is so heavy that its time window reaches days beyond the data."""
    source = {"mass_1": 2.11e8, "mass_2": 4.66e7, "spin_1z": -0.18, "spin_2z": -0.8, "luminosity_distance": 33555}
    angles = {"iota": 2.095, "phase": 4.891, "psi": 0.136, "ecliptic_longitude": 1.0, "ecliptic_latitude": 0.168}
    data = {"start_time": 8812800, "duration": 864000, "sample_interval": 200}
    problem = problem_of(
        tmp_path,
        run={"seed": 292107578},
        data=data | {"noise": "gaussian", "noise_seed": 596936635},
        waveform={"model": "IMRPhenomXHM"},
        injection=(truth := source | angles | {"coalescence_time": 9588807}),
        start={"mass_1": 2.53e8, "mass_2": 5.59e7, "lisa_time": 9584904} | NO_SPINS,
    )
    best = GlobalSearch(problem, SerialPool()).run()[0]
    spectrum = segment_for(problem, [best]).spectrum(problem.observation)
    assert best.lisa_time == pytest.approx(9588504, abs=3e4)
    # Noise lifts the peak by half of a chi-squared with eleven degrees of freedom.
    assert 0 < best.ln_likelihood - spectrum.ln_likelihood(problem.signal(truth, spectrum)) < 15


def test_pieces_follow_a_faint_posterior_that_one_fiducial_waveform_does_not(tmp_path):
    problem = problem_of(
        tmp_path,
        run={"max_iterations": 2},
        data={"duration": 864000, "sample_interval": 40, "noise": "gaussian"},
        injection={"mass_1": 5e6, "mass_2": 1e6, "luminosity_distance": 2e6, "coalescence_time": 780000},
        start={"mass_1": 5e6, "mass_2": 1e6, "lisa_time": 780000} | NO_SPINS,
        prior={"luminosity_distance": "1e4, 1e7"},
    )
    analysis = Analysis.begin(problem, SerialPool())
    first, recipe = analysis.likelihood, analysis.state.recipe
    point_nd, value_n = draws(analysis, 200)
    recipes = pieces(analysis.problem, recipe, first, point_nd, value_n, 12)
    target = clustered(recipes, [PreparedLikelihood.of(analysis.problem, recipe) for recipe in recipes])
    order = np.argsort(target.space.columns(point_nd)["ln_chirp_mass"])
    ends_nd = point_nd[[*order[:4], *order[-4:]]]
    assert abs(errors(first, first.target, ends_nd)).max() > 0.05 > abs(errors(first, target, ends_nd)).max()
