"""Cut a cluster that is too wide for one fiducial waveform into pieces, each with its own.

A faint source's posterior can span a factor of two in mass. Its early inspirals then pass each frequency days apart,
and no bins can follow them all. Those hold little SNR, but in noise that is the error which they make in ln L.
"""

from dataclasses import replace

import numpy as np

from mpirift.inference.prepared_likelihood import PreparedLikelihood, Recipe
from mpirift.inference.problem import Problem
from mpirift.likelihood.marginal_likelihood import drawn_source
from mpirift.numerics.arrays import Real, Records

#: The SNR^2 that lies below the frequency at which the waveforms' times are compared.
_LEFT_OUT = 0.01
#: A piece holds the waveforms whose phase there turns against its fiducial one's by at most this over half a bin.
_MAX_TURN = 0.6
#: In the metric that gives each point to a piece, neighbouring pieces lie this many standard deviations apart.
_APART = 10.0


def pieces(
    problem: Problem, recipe: Recipe, likelihood: PreparedLikelihood, point_nd: Real, value_n: Records, most: int
) -> list[Recipe]:
    """Return a cluster's recipe, and up to `most` others that some of its posterior samples need."""
    if most < 1 or len(point_nd) < 4 * point_nd.shape[1]:
        return [recipe]
    profile, space = likelihood.profile, likelihood.target.space
    f = np.array([profile.cumulative.frequency(_LEFT_OUT / max(likelihood.snr**2, 1.0))])
    reach = _MAX_TURN / (2 * np.pi * profile.sum.bins.half_widths[profile.sum.bins.locate(f)[0][0]])
    intrinsic_nd = np.vstack([recipe.fiducial_d, point_nd[:, space.slow_d]])
    time_n = np.array([problem.guide.required(point_d).times(f)[0, 0] for point_d in intrinsic_nd])
    time_n[1:] += value_n["lisa_time"] - recipe.epoch
    lag_n = time_n[1:] - time_n[0]
    place_n = lag_n / max(2 * reach, np.ptp(lag_n) / max(most - 1, 1))
    if not (places := np.setdiff1d(place_n.round(), 0)[:most]).size:
        return [recipe]

    offset_nd = intrinsic_nd[1:] - intrinsic_nd[1:].mean(axis=0)
    spread_dd = np.linalg.pinv(offset_nd.T @ offset_nd / len(offset_nd), hermitian=True, rtol=1e-15)
    slope_d = spread_dd @ offset_nd.T @ place_n / len(offset_nd)
    recipes = [replace(recipe, precision_dd=spread_dd + _APART**2 * np.outer(slope_d, slope_d))]
    # Each gets a typical sample near its middle for a best fit.
    distance_n = np.einsum("nd,de,ne->n", offset_nd, spread_dd, offset_nd)
    for n in (np.argmin(distance_n + (_APART * (place_n - place)) ** 2) for place in places):
        intrinsic_d, value = intrinsic_nd[1 + n], value_n[n]
        drawn = drawn_source(value, likelihood.spectrum) | problem.prior.binary(intrinsic_d).values
        best_fit = {name: drawn[name] for name in recipe.best_fit}
        ln_likelihood, epoch = float(value["log_likelihood"]), float(value["lisa_time"])
        own = {"best_d": intrinsic_d, "fiducial_d": intrinsic_d, "best_fit": best_fit, "epoch": epoch}
        recipes.append(replace(recipes[0], ln_likelihood=ln_likelihood, **own))
    return recipes
