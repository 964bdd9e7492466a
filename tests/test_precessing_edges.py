"""Relative binning of a precessing signal at the edges of its data, against the slow form."""

from dataclasses import replace

import numpy as np
import pytest
from analysis_cases import problem_of

import mpirift
from mpirift.inference.binned_landscape import BinnedLandscape
from mpirift.inference.seed import Seed
from mpirift.inference.segments import segment_for
from mpirift.likelihood.profile_likelihood import ProfileLikelihood
from mpirift.lisa.signal import barycentre_time
from mpirift.sampling.optimiser import Peak

#: Both spins are large and far from the orbit's axis, so that the signal is modulated many times within the fade.
SOURCE = {"mass_1": 2.98e6, "mass_2": 1.2e6, "spin_1z": 0.333, "spin_2z": -0.411, "luminosity_distance": 15000}
SOURCE |= {"spin_1x_view": 0.264, "spin_1y_view": -0.626, "spin_2x_view": 0.431, "spin_2y_view": 0.736}


@pytest.mark.parametrize("hole", [{"observed_until": 346400}, {"gaps": "345000 to 348000"}], ids=["cut", "gap"])
def test_the_binned_sum_follows_the_precession_through_an_edge(tmp_path, hole):
    start = dict.fromkeys(["mass_1", "mass_2", "spin_1z", "spin_2z", "lisa_time"]) | {"injection": "yes"}
    data, waveform = hole | {"channels": "A, E"}, {"model": "IMRPhenomXPHM", "modes": "22, 33"}
    problem = problem_of(tmp_path, data=data, injection=SOURCE, waveform=waveform, start=start)
    slow = mpirift.Likelihood(tmp_path / "case.ini")
    [truth] = slow.truths.values()
    sky = [truth[name] for name in ("ecliptic_longitude", "ecliptic_latitude", "iota")]
    seed = replace(Seed.of(problem.prior, problem.start, slow(truth)), sky=sky)
    spectrum = segment_for(problem, [seed]).spectrum(problem.observation).at_epoch(seed.lisa_time)
    rough = BinnedLandscape.about(problem.guide, spectrum, seed).shared
    templates = rough.templates
    fiducial = templates.required(seed.intrinsic_d)
    profile = ProfileLikelihood.about(templates, spectrum, seed.intrinsic_d, fiducial, seed.ln_likelihood, rough.sky, 0)

    centre_d, rng = seed.trial(profile.sky).point_sd[0], np.random.default_rng(0)
    binned_n, slow_n = np.zeros((2, 4))
    for n in range(4):
        point_d = centre_d + 2 * n / seed.snr * profile.space.odd_d * rng.normal(size=centre_d.size)
        intrinsic_d, sky_d = profile.split(point_d)
        [value] = profile.over_sky(profile.ratio(templates.required(intrinsic_d)), sky_d[None])
        source = profile.source(Peak(point_d, value, point_d, 0.0, np.zeros((point_d.size,) * 2)))
        source["coalescence_time"] = barycentre_time(problem.observation.instrument, source)
        binned_n[n], slow_n[n] = value["log_likelihood"], slow(source)
    assert np.ptp(slow_n) > 3
    assert np.ptp(binned_n - slow_n) < 0.1
    # The slow form has all of the data, and the segment leaves out a few parts in 1e5 of the SNR^2.
    assert binned_n == pytest.approx(slow_n, abs=2)
