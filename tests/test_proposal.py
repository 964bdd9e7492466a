"""The proposal: its draws and its values agree, and it learns shapes like those of real posteriors."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sampling_cases import mixture
from scipy import stats
from scipy.spatial.distance import jensenshannon

from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.lisa import frames
from mpirift.parameters.parameter import intrinsic_parameters
from mpirift.parameters.prior import Prior
from mpirift.sampling.anchors import Anchors
from mpirift.sampling.clustered_proposal import ClusteredProposal
from mpirift.sampling.proposal import Proposal
from mpirift.sampling.transport_map import TransportMap
from mpirift.sampling.weights import effective_size, jensen_shannon, normalised, resample, thinned

BOUNDS = {"chirp_mass": (1e6, 3e6), "mass_ratio": (0.2, 1.0), "spin_1z": (-0.9, 0.9), "spin_2z": (-0.9, 0.9)}
PRIOR = Prior.of(intrinsic_parameters(), BOUNDS)
SPACE = PRIOR.space + SkyCoordinates(np.eye(3), PRIOR).space
WIDTHS = np.array([0.15, 0.02, 0.003, 0.001, 0.05, 0.02])


def sky_anchors(sky_d):
    return Anchors(frames.sky_images(*sky_d), SPACE.period_d[SPACE.fast_d])


def ln_banana(point_nsd):
    """A normalised, thin, curved ridge in two sky modes, of weights 0.8 and 0.2. The second has shifted masses."""
    spin_2z, difference, spin_1z, ln_chirp_mass, longitude, latitude = np.moveaxis(point_nsd, -1, 0)
    south = latitude < 0
    offsets = [
        spin_2z,
        difference - 0.3 - 0.5 * spin_2z**2,
        spin_1z + 0.6 * spin_2z - difference**2,
        ln_chirp_mass - 14.3 - 0.2 * difference * spin_2z - 0.004 * south,
        (longitude + np.pi) % (2 * np.pi) - np.pi,
        abs(latitude) - 0.5,
    ]
    square = sum((offset / width) ** 2 for offset, width in zip(offsets, WIDTHS, strict=True))
    return np.log(np.where(south, 0.2, 0.8)) - square / 2 - np.log(np.sqrt(2 * np.pi) * WIDTHS).sum()


@pytest.mark.parametrize("n_skies", [1, 4])
def test_proposal_learns_a_curved_ridge_and_its_weights_give_the_integral(n_skies):
    rng = np.random.default_rng(0)
    first = Proposal.first(
        mixture([[0, 0.3, 0.09, 14.3]] * 2, [0.1, 0.03, 0.07, 0.007], [np.inf] * 4),
        mixture([[0, 0.5], [0, -0.5]], [0.08, 0.04], [2 * np.pi, np.inf]),
        sky_anchors([0.0, 0.5]),
        rng,
    )
    proposal = ClusteredProposal([first], np.ones(1))
    for puff in (0.3, 0.3, 0.3, 0.3, 0.3, 0.1, 0.1):
        draws = proposal.draw(SPACE, 4000, n_skies, puff, rng)
        ln_weight_ns = ln_banana(draws.point_nsd) - draws.ln_density_ns
        proposal = proposal.refitted(SPACE, draws.point_nsd, ln_weight_ns, rng)
    weight_ns = np.exp(ln_weight_ns)
    assert weight_ns.sum() == pytest.approx(1, abs=0.035)
    assert weight_ns[SPACE.columns(draws.point_nsd)["lisa_latitude"] < 0].sum() == pytest.approx(0.2, abs=0.02)
    assert effective_size(weight_ns.sum(axis=1)) > 0.6 * 4000


@settings(max_examples=12)
@given(st.integers(1, 4), st.floats(0, 1), st.integers(0, 2**31))
def test_mixture_density_is_that_of_its_draws(n_dimensions, puff, seed):
    rng = np.random.default_rng(seed)
    density = mixture(
        rng.normal(0, 0.5, (3, n_dimensions)),
        rng.uniform(0.8, 1.5, n_dimensions),
        [5.0, *[np.inf] * (n_dimensions - 1)],
    )
    point_nd, valid_n = density.draw(40000, puff, rng)
    point_nd[:, 0] = (point_nd[:, 0] + 2.5) % 5 - 2.5
    volume_n = valid_n * (abs(point_nd) < 1).all(axis=1) * np.exp(-density.ln_density(point_nd, puff))
    assert volume_n.mean() == pytest.approx(2**n_dimensions, abs=4 * volume_n.std() / 200)


@given(st.integers(1, 6), st.integers(0, 2**31))
def test_transport_map_is_invertible_with_the_stated_jacobian(n_dimensions, seed):
    rng = np.random.default_rng(seed)
    point_nd, sky_nd = np.cumsum(rng.normal(size=(300, n_dimensions)) ** 2, axis=1), rng.uniform(-1.5, 1.5, (300, 2))
    transport = TransportMap.fitted(point_nd, sky_nd, rng.random(300), sky_anchors(sky_nd[0]))
    assert transport.inverse(transport.forward(point_nd, sky_nd), sky_nd) == pytest.approx(point_nd, abs=1e-8)
    moved = transport.forward(
        point_nd[0] + 1e-6 * np.eye(n_dimensions + 1, n_dimensions, -1), np.tile(sky_nd[0], (n_dimensions + 1, 1))
    )
    assert np.linalg.slogdet((moved[1:] - moved[0]) / 1e-6)[1] == pytest.approx(transport.ln_jacobian, abs=1e-4)


@given(st.integers(0, 2**31))
def test_resampling_gives_each_point_its_share_to_within_one(seed):
    rng = np.random.default_rng(seed)
    weight_n = normalised(rng.normal(0, 3, 50))
    assert abs(np.bincount(resample(weight_n, 1000, rng), minlength=50) - 1000 * weight_n).max() < 1


def test_thinning_keeps_weighted_means():
    rng = np.random.default_rng(1)
    value_n = rng.normal(size=100000)
    kept, weight_n = thinned(normalised(value_n), 8000, rng)
    assert kept.size < 8400
    assert np.average(value_n[kept], weights=weight_n) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("shift", [0.1, 1.0, 30.0])
def test_divergence_of_shifted_normals_equals_scipys(shift):
    value_n = np.linspace(-6, 6, 20001)
    weight_n = stats.norm.pdf(value_n)
    grid_n = np.linspace(-6, 6 + shift, 200001)
    edges = np.interp(np.linspace(0, 2, 11), stats.norm.cdf(grid_n) + stats.norm.cdf(grid_n, shift), grid_n)
    expected = jensenshannon(*(np.diff(stats.norm.cdf(edges, mean)) for mean in (0, shift)), base=2) ** 2
    assert jensen_shannon(value_n, weight_n, value_n + shift, weight_n) == pytest.approx(expected, rel=0.02)


#: The weights, centres and widths of two Gaussians. Half of the second lies beyond the upper bound of spin_1z.
CLUSTERS = (
    (0.9, [0.0, 0.3, -0.4, 14.0, 1.0, 0.5], [0.1, 0.02, 0.03, 0.002, 0.05, 0.03]),
    (0.1, [-0.5, 0.5, 0.9, 14.7, 4.0, -0.7], [0.03, 0.01, 0.05, 0.01, 0.1, 0.02]),
)


@pytest.mark.parametrize("n_skies", [1, 4])
def test_weights_integrate_two_clusters_whatever_their_first_shares(n_skies):
    rng, parts = np.random.default_rng(0), []
    for _, mean_d, width_d in CLUSTERS:
        slow = mixture([mean_d[:4]] * 2, 1.3 * np.array(width_d[:4]), [np.inf] * 4)
        fast = mixture([mean_d[4:]], 1.3 * np.array(width_d[4:]), [2 * np.pi, np.inf])
        parts.append(Proposal.first(slow, fast, sky_anchors(mean_d[4:]), rng))
    proposal = ClusteredProposal(parts, np.array([0.3, 0.7]))
    for _ in range(2):
        draws = proposal.draw(SPACE, 6000, n_skies, 0.1, rng)
        ln_weight_kns = [
            np.log(weight) + stats.norm.logpdf(draws.point_nsd, mean_d, width_d).sum(axis=-1) - draws.ln_density_ns
            for weight, mean_d, width_d in CLUSTERS
        ]
        for weight_n, integral in zip(np.exp(ln_weight_kns).sum(axis=2), (0.9, 0.05)):
            error = weight_n.std() * np.sqrt(weight_n.size)
            assert abs(weight_n.sum() - integral) < 4 * error < 0.2 * integral
        proposal = proposal.refitted(SPACE, draws.point_nsd, np.logaddexp.reduce(ln_weight_kns), rng)
    assert proposal.weight_k == pytest.approx(np.array([0.9, 0.05]) / 0.95, abs=0.01)
