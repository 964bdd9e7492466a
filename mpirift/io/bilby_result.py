"""result.hdf5: the samples, priors and evidence, in the layout that bilby and PESummary open.

Every top-level key must be an argument of bilby's `Result`, and the file may hold only one table of samples.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mpirift import __version__
from mpirift.numerics.arrays import Real
from mpirift.parameters.distributions import Gaussian, LogUniform, Uniform
from mpirift.parameters.parameter import (
    GROUPS,
    ICRS_PARAMETERS,
    IN_PLANE_SPINS,
    PARAMETERS,
    SKY_PARAMETERS,
    VIEW_SPINS,
    Density,
    Parameter,
    declared,
)
from mpirift.parameters.prior import MAGNITUDE_NAMES, Prior
from mpirift.parameters.stand_ins import ONE_TO_ONE, replaced_names

_CONVENTIONS = (
    "Masses are redshifted, in solar masses; distances are in Mpc, angles in radians, times in seconds of mission "
    "time. ecliptic_* and psi are in the barycentre's ecliptic frame; lisa_* are in the constellation's frame at "
    "lisa_time. Coalescence is where f^2 |h22| peaks, and the (2,2) phase is zero there. It passes the barycentre at "
    "coalescence_time and the constellation's centre at lisa_time. log_likelihood and log_evidence are against noise. "
    "ra and dec are in the ICRS. log_prior is a density in chirp_mass, mass_ratio, the spins, luminosity_distance, "
    "iota, phase, psi, ecliptic_* and lisa_time. The summary's prior is complete where bilby's classes cannot be."
)
_PRECESSING_CONVENTIONS = (
    " The spins, iota and reference_phase are LALSimulation's at reference_frequency; what bilby calls phase is "
    "reference_phase. LAL's time zero passes the barycentre at reference_time. log_prior is a density in the spins' "
    "Cartesian components."
)

#: The name of one of bilby's priors, and its arguments beyond the bounds.
_Shape = tuple[str, dict[str, Any]]
_KNOWN: dict[Density, _Shape] = {
    np.ones_like: ("core.prior.analytical.Uniform", {}),
    Uniform(): ("core.prior.analytical.Uniform", {}),
    LogUniform(): ("core.prior.analytical.LogUniform", {}),
    np.abs: ("core.prior.analytical.PowerLaw", {"alpha": 1}),
    PARAMETERS["mass_ratio"].density: ("gw.prior.UniformInComponentsMassRatio", {}),
    np.square: ("core.prior.analytical.PowerLaw", {"alpha": 2}),
    np.sin: ("core.prior.analytical.Sine", {}),
    np.cos: ("core.prior.analytical.Cosine", {}),
}


def write_result(path: Path, posterior: dict[str, Real], summary: dict[str, Any]) -> None:
    """Write the columns of posterior.dat at full precision, with the priors, the evidence and the whole summary."""
    prior = Prior.from_summary(summary["prior"])
    priors = _priors(prior)
    frequencies = {"reference_frequency": summary["band"]["f_min"], **summary["band"], **prior.fixed}
    fixed = [name for name, prior in priors.items() if "peak" in prior["kwargs"]]
    free = [name for name, prior in priors.items() if name not in fixed and prior["__name__"] != "Constraint"]
    content = {
        "label": summary["label"],
        "sampler": "mpirift",
        # PESummary reads the priors and the truth only if this names bilby.
        "version": f"mpirift={__version__}, in the layout of bilby",
        "priors": json.dumps(
            {"__prior_dict__": True, "__module__": "bilby.core.prior.dict", "__name__": "PriorDict", **priors}
        ),
        "search_parameter_keys": np.array([name.encode() for name in free]),
        **({"fixed_parameter_keys": np.array([name.encode() for name in fixed])} if fixed else {}),
        "use_ratio": True,
        "log_evidence": summary["log_bayes_factor"],
        "log_evidence_err": summary["log_bayes_factor_error"],
        "log_noise_evidence": 0.0,
        "log_bayes_factor": summary["log_bayes_factor"],
        "num_likelihood_evaluations": summary["likelihood_evaluations"],
        "sampling_time": sum(summary["seconds"].values()),
        # Without a band in this place, PESummary assumes a ground detector's.
        "meta_data/likelihood/type": "mpirift",
        **{
            f"meta_data/command_line_args/{name}_frequency": repr(frequencies[key])
            for name, key in (("minimum", "f_min"), ("reference", "reference_frequency"), ("maximum", "f_max"))
        },
        "meta_data/mpirift/conventions": _CONVENTIONS + _PRECESSING_CONVENTIONS * prior.is_precessing,
        "meta_data/mpirift/summary": json.dumps(summary),
        **{f"injection_parameters/{name}": value for name, value in (summary["truth"] or {}).items()},
    }
    # Through a Python file, HDF5 takes no lock, and a full disk gives a plain OSError.
    with open(path, "w+b") as stream, h5py.File(stream, "w") as file:
        file.create_group("posterior", track_order=True).update(posterior)
        file.update(content)


def _priors(prior: Prior) -> dict[str, dict[str, Any]]:
    """Return the prior as bilby writes it in JSON: independent densities, in the parameters that it was given in.

    What bilby has no class for is left out: a cone or a map on the sky, and the spins given `chi_eff`.
    """
    # Those that have one value for each of their subject's are in its density, if they have any part in it.
    derived = {name: item for name, item in prior.derived.items() if name not in ONE_TO_ONE and not item.is_fixed}
    left_out = replaced_names(prior.derived) + list(GROUPS["spins"]) * ("chi_eff" in derived)
    if prior.region or derived.keys() & ICRS_PARAMETERS:
        left_out += SKY_PARAMETERS
        derived |= {} if prior.region else {name: derived.get(name, PARAMETERS[name]) for name in ICRS_PARAMETERS}
    kept = {name: item for name, item in prior.factors.items() if name not in left_out} | derived
    if prior.is_precessing:
        kept = _with_spin_angles(prior, kept)
    priors = {name: _encoded(name, *item.limits, _shape(item.density, *item.limits)) for name, item in kept.items()}
    if "mass_ratio" in left_out:
        priors["mass_ratio"] = _encoded("mass_ratio", *prior.bounds["mass_ratio"], ("core.prior.base.Constraint", {}))
    return priors


def _with_spin_angles(prior: Prior, kept: dict[str, Parameter]) -> dict[str, Parameter]:
    """Put bilby's magnitudes and angles in place of the components of spins that are isotropic.

    If a component has a prior of its own, the others are not independent of it, and are left out.
    """
    left_out, added = [*VIEW_SPINS, "chi_p"], dict[str, Parameter]()
    if "chi_p" in prior.derived:
        added = {name: declared(name).within((0, 0)) for name in IN_PLANE_SPINS}
    if len(prior.tilted_spins) == len(prior.isotropic_names) == 2 and "chi_eff" not in prior.derived:
        # An observer who is isotropic about L is so about J too.
        angles = ["tilt_1", "tilt_2", "phi_12", *(("phi_jl", "theta_jn") if "iota" not in prior.ranges else ())]
        added = {
            name: replace(item := declared(name), density=item.density if item.periodic else np.sin) for name in angles
        }
        left_out += [*GROUPS["spins"], *["iota"] * ("theta_jn" in angles)]
    else:
        left_out += MAGNITUDE_NAMES
    return {name: item for name, item in kept.items() if name not in left_out} | added


def _shape(density: Density, low: float, high: float) -> _Shape:
    """Return bilby's own form of a density, or else a table."""
    if isinstance(density, Gaussian):
        return "core.prior.analytical.TruncatedGaussian", {"mu": density.mean, "sigma": density.sigma}
    # bilby's sine and cosine are normalised only over their whole range.
    if density in _KNOWN and (density not in (np.sin, np.cos) or high - low > np.pi - 1e-9):
        return _KNOWN[density]
    x = np.linspace(low, high, 4096)  # bilby resamples a table evenly
    return "core.prior.interpolated.Interped", {"xx": x.tolist(), "yy": density(x).tolist()}


def _encoded(name: str, low: float, high: float, shape: _Shape) -> dict[str, Any]:
    kind, arguments = (
        ("core.prior.analytical.DeltaFunction", {"peak": low})
        if low == high
        else (shape[0], {"minimum": low, "maximum": high, **shape[1]})
    )
    module, _, class_name = kind.rpartition(".")
    return {
        "__prior__": True,
        "__module__": f"bilby.{module}",
        "__name__": class_name,
        "kwargs": {"name": name, **arguments},
    }
