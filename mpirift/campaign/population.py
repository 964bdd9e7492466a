"""Draw sources from a prior.

The masses' density is written here afresh, in the parameters that users set, so that a P-P test also checks `prior.py`.
"""

import numpy as np

from mpirift.numerics.arrays import Range
from mpirift.parameters import densities
from mpirift.parameters.binary import component_masses
from mpirift.parameters.prior import Prior


def _draw(rng: np.random.Generator, ends: Range, density: densities.Density = np.ones_like) -> float:
    edges = (np.geomspace if ends[0] > 0 else np.linspace)(*ends, 4097)
    cumulative = np.append(0.0, np.cumsum(density((edges[1:] + edges[:-1]) / 2) * np.diff(edges)))
    return float(np.clip(np.interp(rng.uniform(0, cumulative[-1]), cumulative, edges), *ends))


def draw_source(prior: Prior, rng: np.random.Generator) -> dict[str, float]:
    """Return one source, with its `lisa_time` in place of its `coalescence_time`."""
    # dm1 dm2 = Mc (1 + q)^(2/5) q^(-6/5) dMc dq
    mass_1, mass_2 = component_masses(
        _draw(rng, prior.chirp_mass, lambda chirp_mass: chirp_mass),
        _draw(rng, prior.mass_ratio, lambda q: (1 + q) ** 0.4 / q**1.2),
    )
    return {
        "mass_1": mass_1,
        "mass_2": mass_2,
        "spin_1z": _draw(rng, prior.spin_1z, densities.SPINS[prior.spins]),
        "spin_2z": _draw(rng, prior.spin_2z, densities.SPINS[prior.spins]),
        "luminosity_distance": _draw(rng, prior.luminosity_distance, densities.DISTANCE[prior.distance]),
        "iota": _draw(rng, (0.0, np.pi), np.sin),
        "phase": rng.uniform(0, 2 * np.pi),
        "psi": rng.uniform(0, np.pi),
        "ecliptic_longitude": rng.uniform(0, 2 * np.pi),
        "ecliptic_latitude": _draw(rng, (-np.pi / 2, np.pi / 2), densities.LATITUDE[prior.sky]),
        "lisa_time": rng.uniform(*prior.lisa_time),
        **{name: rng.uniform(*ends) for name, ends in prior.extra.items()},
    }
