"""Bring the state in a checkpoint of a released format up to the present one.

Each step turns plain trees into plain trees, and names no class of the program, so it holds however those change.
"""

import numpy as np

from mpirift.numerics.arrays import Boolean, Real
from mpirift.runtime.checkpoint import CHECKPOINT_FORMAT, Checkpoint, Tree

#: The columns of format 1's values.
_VALUES_1 = ("ln_marginal", "log_likelihood", "luminosity_distance", "iota", "phase", "psi", "delay")


def upgraded(checkpoint: Checkpoint) -> Tree:
    """Return the checkpoint's state in the present format."""
    state = checkpoint.state
    for version in range(checkpoint.version, CHECKPOINT_FORMAT):
        state = _STEPS[version](state, checkpoint.identity)
    return state


def _renamed(tree: Tree, **old_names: str) -> Tree:
    """Return a tree in which each keyword has taken the place of the old name that it gives."""
    new_names = {old: new for new, old in old_names.items()}
    return {new_names.get(name, name): value for name, value in tree.items()}


def _from_format_1(state: Tree, identity: dict[str, str]) -> Tree:
    if "injections" in state:
        injections = state["injections"].items()
        return {
            "campaign": {
                index: _renamed(item, sample_quantiles="stand_in_sp") | {"measures": {}} for index, item in injections
            }
        }
    if "candidates" in state:
        return {"search": state}
    # Format 1 had a column for each of these, in this order, even for those that the prior holds fixed.
    keys = ["spin_2z", "mass_ratio", *state["extra_names"].values(), "spin_1z", "chirp_mass"]
    free_d = np.array([len(set(map(float, identity[f"prior.{key}"].split(",")))) > 1 for key in keys])
    substitutes = {"mass_ratio": "mass_difference", "chirp_mass": "ln_chirp_mass"}
    names = [substitutes.get(key, key) for key, is_free in zip(keys, free_d, strict=True) if is_free]
    fit, reference = state["fit"], state["reference"]
    proposal = {
        "fast": _mixture_1(fit["sky"]),
        "transport": _transport_1(fit["straightening"], fit["sky"]["period_d"]),
        "slow": _mixture_1(fit["intrinsic"]),
        "defensive": _mixture_1(fit["ridge"]),
    }
    sampler = {
        "coordinates": names + ["lisa_longitude", "lisa_latitude"][: fit["sky"]["period_d"].size],
        "proposal": {"clusters": {"0": proposal}, "weights": np.ones(1), "scouts": {}},
        "grids": {index: _grid_1(grid, free_d) for index, grid in state["grids"].items()},
        "iterations": state["records"],
        "first_fitted": state["first_located"],
        "first_valid": state["first_valid"],
    }
    # Format 1 had room for a template after the samples, where a segment now begins before them.
    stretch = reference["stretch"]
    cluster = reference | {
        "segment": stretch | {"t_first": stretch["t_first"] - stretch["padding"]},
        "best_point": reference["best_d"][free_d],
        "fiducial_point": reference["carrier_d"][free_d],
        "epoch": reference["stretch"]["epoch"],
        "corrected": False,
        "precision": np.zeros((len(names), len(names))),
    }
    surrogate: Tree = {"encoding": None, "reach": None, "batches": {}, "audits": {}, "lengths": np.zeros(0)}
    surrogate |= {"windings": np.zeros((0, 0))}
    surrogate |= {"n_climbing_calls": 0, "n_fitted": 0, "nugget": 0.0, "fallback": "", "first_direct": 0}
    return {"analysis": state | {"sampler": sampler, "clusters": {"0": cluster}, "bounds": {}, "surrogate": surrogate}}


def _mixture_1(mixture: Tree) -> Tree:
    return _renamed(
        mixture,
        weights="weight_k",
        means="mean_kd",
        covariances="covariance_kdd",
        periods="period_d",
        least_shares="floor_k",
        anchored="anchored_k",
    )


def _transport_1(straightening: Tree, period_d: Real) -> Tree:
    """Format 1 kept one position, whose eight images were the anchors. They had three features each even if unused."""
    tree = _renamed(straightening, origin="origin_d", scales="scale_d", widths="width_d")
    longitude, latitude = straightening["best_sky_d"]
    images = np.array([(longitude + k * np.pi / 2, sign * latitude) for sign in (1, -1) for k in range(4)])
    used = np.s_[:, :] if period_d.size else np.s_[:0, :0]
    return tree | {
        "anchors": {"places": images[used], "periods": period_d, "signs": images[:0]},
        "trends": np.zeros(0),
        "offset_means": tree["sky_centre_md"][used],
        "offset_scales": tree["sky_spread_md"][used],
        "coefficients": tree["coefficient_dj"][:, 0 if period_d.size else 24 :],
    }


def _grid_1(grid: Tree, free_d: Boolean) -> Tree:
    columns = dict(zip(_VALUES_1, np.moveaxis(grid["value_nsd"], -1, 0), strict=True))
    columns |= zip(("ecliptic_longitude", "ecliptic_latitude"), np.moveaxis(grid["ecliptic_nsd"], -1, 0), strict=True)
    columns["lisa_time"] = grid["epoch"] + columns.pop("delay")
    sky_nsd = grid["sky_nsd"].copy()
    sky_nsd[..., :1] %= 2 * np.pi
    intrinsic_nsd = np.repeat(grid["intrinsic_nd"][:, None, free_d], sky_nsd.shape[1], axis=1)
    return {
        "points": np.concatenate([intrinsic_nsd, sky_nsd], axis=-1),
        "seeds": grid["seed_ns"],
        "ln_measures": grid["ln_measure_ns"],
        "outputs": np.stack(list(columns.values()), axis=-1).view([(name, float) for name in columns])[..., 0],
        "done": grid["done_n"],
    }


#: The step from each format to the next.
_STEPS = {1: _from_format_1}
