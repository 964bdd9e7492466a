"""A run's samples and grid points in LISA-RIFT's layouts, for its users' scripts."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mpirift.errors import InputError
from mpirift.inference.audit import MAX_ERROR
from mpirift.likelihood.marginal_likelihood import stored_origin
from mpirift.numerics.arrays import Real
from mpirift.parameters.forms import PRECESSING_NAMES
from mpirift.report.page import write_file
from mpirift.report.run_view import RunView
from mpirift.waveforms.lal_form import lal_form

_EXTRA_NAMES = {"anomaly": "meanPerAno"}


def write_lisa_rift(view: RunView) -> list[Path]:
    """Write extrinsic_posterior_samples.dat and all.net in the run's folder, and return their paths."""
    if "redshift" not in view.posterior or not view.points:
        raise InputError(
            f"{view.folder}: LISA-RIFT's files need a checkpoint, and the samples of a finished iteration"
            + "".join(f". {note}" for note in view.notes)
        )
    samples, points, extra = (
        view.posterior,
        view.points,
        [name for name in view.prior.extra_names if name not in PRECESSING_NAMES],
    )
    if origin := stored_origin(points):
        points = points | lal_form(points | {"coalescence_time": points["lisa_time"]}, origin)
    total, n_samples = samples["mass_1"] + samples["mass_2"], round(view.summary["effective_samples"])
    extrinsic = {
        **_binary(samples),
        "mc": samples["chirp_mass"],
        "eta": samples["symmetric_mass_ratio"],
        "ra": samples["ecliptic_longitude"],
        "dec": samples["ecliptic_latitude"],
        "time": samples["lisa_time"],
        "phiorb": samples.get("reference_phase", -samples["phase"] % (2 * np.pi)),
        "incl": samples["iota"],
        "psi": samples["psi"],
        "distance": samples["luminosity_distance"],
        "Npts": total.size,
        "lnL": samples["log_likelihood"],
        "p": 0,
        "ps": 0,
        "neff": n_samples,
        "mtotal": total,
        "q": samples["mass_ratio"],
        "chi_eff": samples["chi_eff"],
        "chi_p": samples.get("chi_p", 0),
        "m1_source": samples["mass_1_source"],
        "m2_source": samples["mass_2_source"],
        "mc_source": samples["chirp_mass_source"],
        "mtotal_source": total / (1 + samples["redshift"]),
        "redshift": samples["redshift"],
        **{_EXTRA_NAMES.get(name, name): samples[name] for name in extra},
    }
    # Scripts weight points by their error, which is not estimated point by point. All get the audit's limit.
    net = [
        -1,
        *_binary(points).values(),
        points["ecliptic_longitude"],
        points["ecliptic_latitude"],
        *(points[name] for name in extra),
        points["ln_marginal"],
        MAX_ERROR,
        1,
        -1,
    ]
    paths = [view.folder / "extrinsic_posterior_samples.dat", view.folder / "all.net"]
    for path, columns, header in zip(paths, (list(extrinsic.values()), net), (" ".join(extrinsic), ""), strict=True):
        with io.BytesIO() as stream:
            np.savetxt(stream, np.column_stack(np.broadcast_arrays(*columns)), "%.14g", header=header, encoding="utf-8")
            write_file(path, stream.getvalue())
    return paths


def _binary(columns: Mapping[str, Real]) -> dict[str, Real | int]:
    return {
        "m1": columns["mass_1"],
        "m2": columns["mass_2"],
        "a1x": columns.get("spin_1x", 0),
        "a1y": columns.get("spin_1y", 0),
        "a1z": columns["spin_1z"],
        "a2x": columns.get("spin_2x", 0),
        "a2y": columns.get("spin_2y", 0),
        "a2z": columns["spin_2z"],
    }
