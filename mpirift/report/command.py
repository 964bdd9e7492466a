"""`mpirift report` and `mpirift compare`. Each imports only what it needs, and returns the text to print."""

from collections.abc import Sequence
from pathlib import Path

from mpirift.config import read_config
from mpirift.errors import InputError
from mpirift.io.result import load_result


def report(run: Path | str, lisa_rift: bool = False) -> str:
    """Write RUN/report.html, its figures and the diagnosis and, on request, LISA-RIFT's files."""
    settings = Path(run) / "config.ini"
    if settings.exists() and (config := read_config(settings)).holds_many:
        from mpirift.report.overview import report_many

        if lisa_rift:
            raise InputError(f"{run}: holds many runs, and LISA-RIFT's files describe one; name a sub-folder")
        return report_many(Path(run), config)
    from mpirift.report.lisa_rift import write_lisa_rift
    from mpirift.report.run_report import write_report
    from mpirift.report.run_view import read_run

    view = read_run(Path(run))
    text = write_report(view)
    written = [view.folder / "report.html", view.folder / "figures", *(write_lisa_rift(view) if lisa_rift else ())]
    return f"{text}\n\nWrote {', '.join(map(str, written))}"


def compare(runs: Sequence[Path | str], output: Path | str | None = None) -> str:
    """Compare finished runs with the first of them. `output` is a folder or an .html file."""
    from mpirift.report.comparison import write_comparison

    path = Path(output or "comparison")
    if path.suffix.lower() != ".html":
        path /= "comparison.html"
    return f"{write_comparison([load_result(run) for run in runs], path)}\n\nWrote {path}"
