"""The sampler in many coordinates, with balls and twins, on posteriors whose answers are known."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from mpirift.parameters.parameter_space import Ball, Coordinate, JointDensity, ParameterSpace
from mpirift.runtime.pool import SerialPool
from mpirift.sampling.anchors import Anchors
from mpirift.sampling.clustered_proposal import ClusteredProposal
from mpirift.sampling.density_network import DensityNetwork
from mpirift.sampling.network_proposal import NetworkProposal
from mpirift.sampling.optimiser import Optimiser, Peak, Slopes
from mpirift.sampling.sampler import History, Sampler

VALUE = np.dtype([("ln_marginal", float), ("log_likelihood", float)])
WIDTH = 0.05


def ln_ball_density(x, y, z):
    """Uniform in the length, with a cusp at the centre."""
    return -np.log(4 * np.pi * (x * x + y * y + z * z))


SPACE = ParameterSpace(
    (
        *(Coordinate(name, (-1, 1), 0.3, odd=name != "z") for name in "xyz"),
        Coordinate("thin", (-2, 2), 0.3),
        Coordinate("angle", (-np.pi, np.pi), 0.4, periodic=True, fast=True, odd=True),
    ),
    (
        JointDensity(("x", "y", "z"), ln_ball_density),
        JointDensity(("thin", "angle"), lambda thin, angle: np.full(thin.shape, -np.log(4 * np.pi))),
    ),
    balls=(Ball(("x", "y", "z"), 1.0),),
)


@dataclass(frozen=True)
class Sheet:
    """A thin, curved sheet across the whole ball. Its angle lies near zero, where the twins overlap."""

    space = SPACE
    outputs, n_fast, expensive = VALUE, 1, False

    def evaluate(self, point_nsd, seed_ns):
        x, y, z, thin, angle = np.moveaxis(point_nsd, -1, 0)
        ln_l = stats.norm.logpdf(thin, x * y + z**2, WIDTH) + stats.norm.logpdf(angle, 0.3 * x, 0.1)
        return np.rec.fromarrays([ln_l, ln_l], dtype=VALUE)


def test_a_curved_sheet_gives_back_the_prior_and_its_evidence():
    rng, history = np.random.default_rng(0), History(SPACE.names, None)
    centre_d = np.array([0.3, 0.1, 0.1, 0.04, 0.09])
    peak = Peak(centre_d, np.void((0.0, 0.0), VALUE), centre_d, 0.0, np.diag([0.3, 0.3, 0.3, 0.1, 0.15]) ** 2)
    anchors = Anchors(centre_d[None, 4:], SPACE.period_d[4:], np.ones((1, 1)))
    history.proposal = ClusteredProposal(
        [NetworkProposal.first(SPACE, [peak], anchors, np.zeros(1), SerialPool(), rng)], np.ones(1)
    )
    sampler = Sampler(history, SerialPool(), 1, 6000)
    while not history.grids or (sampler.faults() and len(history.grids) < 8):
        sampler.iterate(Sheet())
    samples = history.posterior()
    assert not sampler.faults() and history.iterations[-1].efficiency > 0.3
    # Each source is counted once, with a positive angle. That takes half of the two Gaussians' integral.
    assert samples.point_nd[:, 4].min() >= 0
    assert samples.ln_evidence == pytest.approx(np.log(0.5 / (4 * np.pi)), abs=0.04)
    length_n, edges = np.linalg.norm(samples.point_nd[:, :3], axis=1), [0, 0.02, 0.1, 0.5, 0.9, 1]
    assert np.histogram(length_n, edges, weights=samples.weight_n)[0] == pytest.approx(np.diff(edges), rel=0.2)


def test_a_network_draws_from_its_own_normalised_density():
    """Importance weights against a standard normal have a mean of one only if the two agree."""
    rng = np.random.default_rng(1)
    network = DensityNetwork.standard(4, 2, rng)
    point_nd, label_n = rng.normal(size=(2000, 4)), rng.integers(2, size=2000)
    ln_drawn_n = stats.norm.logpdf(point_nd).sum(axis=1)
    ln_value_n = ln_drawn_n + 0.5 * np.tanh(point_nd[:, 0] * point_nd[:, 3]) + 0.3 * label_n * point_nd[:, 1]
    network = network.fitted(point_nd, label_n, ln_value_n, ln_drawn_n, 100, rng)
    point_nd = network.draw(label_n := np.ones(40000, int), 0.3, rng)
    weight_n = np.exp(stats.norm.logpdf(point_nd).sum(axis=1) - network.ln_density(point_nd, label_n, 0.3))
    assert point_nd[:, 1].mean() > 0.2
    assert weight_n.mean() == pytest.approx(1, abs=0.015)
    assert weight_n @ (point_nd[:, 0] * point_nd[:, 3]) / weight_n.sum() == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_a_climb_finds_the_highest_point_of_a_ball(seed):
    rng = np.random.default_rng(seed)
    centre_d, root_dd = (
        np.append(1.3 * stats.uniform_direction(3).rvs(random_state=rng), [0, 0]),
        rng.normal(size=(5, 5)),
    )
    fisher_dd = 100 * (root_dd @ root_dd.T + np.eye(5))

    class Bowl:
        space = SPACE

        def value(self, point_d, free_d):
            return np.void((0.0, -(point_d - centre_d) @ fisher_dd @ (point_d - centre_d) / 2), VALUE)

        def slopes(self, point_d, value, free_d):
            return Slopes(fisher_dd @ (centre_d - point_d), fisher_dd)

    peak = Optimiser(Bowl(), np.ones(5, bool)).climb(np.zeros(5), 1e-3)
    # On the surface, the gradient points straight out.
    gradient_d = fisher_dd @ (centre_d - peak.point_d)
    assert np.linalg.norm(peak.point_d[:3]) == pytest.approx(1, abs=1e-3)
    assert gradient_d[:3] @ peak.point_d[:3] / np.linalg.norm(gradient_d) > 0.999
