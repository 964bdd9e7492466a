"""Statistics of importance weights."""

import numpy as np

from mpirift.numerics.arrays import Integer, Real


def normalised(ln_weight_n: Real) -> Real:
    """Return weights that sum to one, or zeros if all vanish."""
    top = ln_weight_n.max()
    if top == -np.inf:
        return np.zeros_like(ln_weight_n)
    weight_n = np.exp(ln_weight_n - top)
    return weight_n / weight_n.sum()


def effective_size(weight_n: Real) -> float:
    """Return (sum w)^2 / sum w^2."""
    return float(weight_n.sum() ** 2 / max(float(weight_n @ weight_n), 1e-300))


def tempering(ln_weight_n: Real, wanted: float) -> float:
    """Return the largest inverse temperature beta <= 1 at which the effective size of w^beta is about `wanted`."""
    beta = 1.0
    while beta > 1e-6 and effective_size(normalised(beta * ln_weight_n)) < wanted:
        beta *= 0.8
    return beta


def resample(weight_n: Real, n_draws: int, rng: np.random.Generator) -> Integer:
    """Return indices drawn by weight, in random order. Systematic draws repeat a point as seldom as can be."""
    total_n = weight_n.cumsum()
    return rng.permutation(np.searchsorted(total_n, (np.arange(n_draws) + rng.random()) / n_draws * total_n[-1]))


def thinned(weight_n: Real, n_points: int, rng: np.random.Generator) -> tuple[Integer, Real]:
    """Return the indices and weights of at most `n_points` that stand for all. Light points are likelier to go."""
    root_n = np.sqrt(weight_n)
    chance_n = np.minimum(root_n * n_points / root_n.sum(), 1.0)
    kept = np.flatnonzero(rng.random(weight_n.size) < chance_n)
    return kept, weight_n[kept] / chance_n[kept]


def jensen_shannon(first: Real, first_weight: Real, second: Real, second_weight: Real, n_bins: int = 10) -> float:
    """Return the divergence in bits of two weighted samples, in bins that hold equal shares of the two."""
    both = np.concatenate([first, second])
    order = np.argsort(both)
    share_sn = np.zeros((2, both.size))
    share_sn[0, : first.size], share_sn[1, first.size :] = first_weight, second_weight
    total_sn = share_sn.take(order, axis=1).cumsum(axis=1)
    total_sn, ascending = total_sn / total_sn[:, -1:], both[order]
    edges = ascending[np.searchsorted(total_sn.mean(axis=0), np.arange(1, n_bins) / n_bins)]
    shares = np.diff(total_sn[:, np.searchsorted(ascending, edges, side="right") - 1], prepend=0.0, append=1.0)
    ratio = np.divide(shares, shares.mean(axis=0), out=np.ones_like(shares), where=shares > 0)
    return float((shares * np.log2(ratio)).sum() / 2)


def relative_weights(ln_weight_ns: Real) -> Real:
    """Return the weights in each row as shares of that row's sum, or zeros where all of them vanish."""
    ln_total_n = np.logaddexp.reduce(ln_weight_ns, axis=1)
    return np.exp(ln_weight_ns - np.where(np.isfinite(ln_total_n), ln_total_n, 0)[:, None])


def pick_in_rows(weight_ns: Real, rng: np.random.Generator) -> Integer:
    """Return one index for each row, drawn by weight."""
    total_ns = weight_ns.cumsum(axis=1)
    return (total_ns[:, :-1] <= rng.random((len(total_ns), 1)) * total_ns[:, -1:]).sum(axis=1)
