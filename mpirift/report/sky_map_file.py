"""A finished run's skymap.fits."""

from pathlib import Path

from mpirift import __version__
from mpirift.report.page import write_file
from mpirift.report.run_view import RunView
from mpirift.sky.sky_map import encoded_sky_map
from mpirift.sky.sphere import ecliptic_axes


def write_sky_map(view: RunView) -> list[Path]:
    """Write the map, if the run is finished and its sky is free. Return what was written."""
    if not view.finished or view.localisation is None:
        return []
    summary, path = view.summary, view.folder / "skymap.fits"
    cards = {
        "OBJECT": (summary["label"], "The run's label"),
        "INSTRUME": ("LISA", "Instrument"),
        "CREATOR": (f"mpirift {__version__}", "Program"),
        "LOGBSN": (summary["log_bayes_factor"], "ln Bayes factor against noise"),
        "TRUSTED": (not any(warning["serious"] for warning in summary["warnings"]), "No serious warning"),
    }
    write_file(path, encoded_sky_map(view.localisation, ecliptic_axes(), cards))
    return [path]
