"""`mpirift report` and `mpirift compare`. Each imports only what it needs, and returns the text to print."""

from collections.abc import Sequence
from pathlib import Path

from mpirift.config import Config, read_config
from mpirift.errors import InputError
from mpirift.io.result import load_result


def report(run: Path | str, lisa_rift: bool = False, corner: Sequence[str] = ()) -> str:
    """Write RUN/report.html, its figures, the diagnosis, the sky map and, on request, LISA-RIFT's files.

    `corner` names the parameters of one more corner plot.
    """
    if (config := _settings(Path(run))) is not None and config.holds_many:
        from mpirift.report.overview import report_many

        if lisa_rift or corner:
            wanted = "LISA-RIFT's files describe" if lisa_rift else "a corner plot describes"
            raise InputError(f"{run}: holds many runs, and {wanted} one; name a sub-folder")
        return report_many(Path(run), config)
    from mpirift.report.lisa_rift import write_lisa_rift
    from mpirift.report.run_report import write_report
    from mpirift.report.run_view import read_run
    from mpirift.report.sky_map_file import write_sky_map

    view = read_run(Path(run))
    text = write_report(view, corner)
    written = [view.folder / "report.html", view.folder / "figures", *write_sky_map(view)]
    written += write_lisa_rift(view) if lisa_rift else ()
    return f"{text}\n\nWrote {', '.join(map(str, written))}"


def _settings(folder: Path) -> Config | None:
    """Return a folder's settings. A finished run can do without, as when a table that they name has moved."""
    try:
        return read_config(folder / "config.ini") if (folder / "config.ini").exists() else None
    except InputError:
        if not (folder / "posterior.dat").exists():
            raise
        return None


def compare(runs: Sequence[Path | str], output: Path | str | None = None, corner: Sequence[str] = ()) -> str:
    """Compare finished runs with the first of them. `output` is a folder or an .html file."""
    from mpirift.report.comparison import write_comparison

    path = Path(output or "comparison")
    if path.suffix.lower() != ".html":
        path /= "comparison.html"
    return f"{write_comparison([load_result(run) for run in runs], path, corner)}\n\nWrote {path}"
