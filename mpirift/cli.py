"""The command line. Each command imports what it needs, so that --help answers at once and workers stay light."""

import argparse
import atexit
import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from mpirift import __version__
from mpirift.runtime import environment, job, stopping
from mpirift.runtime.console import Console
from mpirift.runtime.pool import Pool
from mpirift.runtime.status import Status

if TYPE_CHECKING:
    from mpirift.config import Config

logger = logging.getLogger("mpirift")

_EPILOG = f"""\
`mpirift CONFIG` is short for `mpirift run CONFIG`. Start it with mpirun or srun to use many ranks.

exit status:
  {Status.DONE:<3} done
  {Status.CRASHED:<3} crashed; the same command resumes from the last checkpoint
  {Status.BAD_INPUT:<3} bad input
  {Status.NOT_CONVERGED:<3} finished, but did not converge
  {Status.CANNOT_WRITE:<3} could not write a file, as on a full disk
  {Status.RESUME:<3} saved and stopped on USR1, TERM, Ctrl-C or [run] wall_time; the same command resumes
"""


def main(argv: list[str] | None = None) -> int:
    """Carry out a command, and return its exit status."""
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    environment.prepare_libraries()
    atexit.register(gc.freeze)  # This spares Python a last garbage collection as it exits.
    program = partial(_on_rank_zero, arguments)
    if arguments.command in (_run, _reweight):
        stopping.catch_signals()
        return job.run_job(program, _warm_up)
    # Under a launcher, the other commands too are carried out once.
    return job.run_job(program) if environment.launched()[0] > 1 else job.run_alone(program)


class _Parser(argparse.ArgumentParser):
    """Of the processes that a launcher starts, only the first reports a wrong command line."""

    def error(self, message: str) -> NoReturn:
        if environment.launched()[1]:
            self.exit(Status.DONE)
        super().error(message)


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="mpirift",
        description="Bayesian inference of massive black hole binaries in LISA data.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"mpirift {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    parsers = {}
    for command in (_run, _check, _inject, _report, _compare, _reweight, _hosts):
        parsers[command] = commands.add_parser(command.__name__[1:], help=command.__doc__, description=command.__doc__)
        parsers[command].set_defaults(command=command)
    for command in (_run, _check, _inject):
        parsers[command].add_argument("config", type=Path, metavar="CONFIG", help="the settings, an INI file")
    parsers[_check].add_argument(
        "-n", "--ranks", type=_positive, metavar="N", help="estimate for N ranks (default: as many as were launched)"
    )
    for command in (_report, _reweight, _hosts):
        parsers[command].add_argument("run", type=Path, metavar="RUN", help="a run's folder")
    parsers[_reweight].add_argument(
        "settings", type=_setting, nargs="+", metavar="KEY=VALUE", help="a key of [prior], as 'redshift=0.9, 1.1'"
    )
    parsers[_reweight].add_argument("-o", "--output", type=Path, required=True, help="the new run's folder")
    parsers[_reweight].add_argument(
        "--effective-samples", type=_positive, metavar="N", help="sample on until there are N (default: 2000 at most)"
    )
    parsers[_report].add_argument("--lisa-rift", action="store_true", help="also write LISA-RIFT's files")
    parsers[_compare].add_argument("first", type=Path, metavar="RUN_A", help="the run to compare the others with")
    parsers[_compare].add_argument("others", type=Path, nargs="+", metavar="RUN_B")
    parsers[_compare].add_argument("-o", "--output", type=Path, help="a folder or an .html file (default: comparison/)")
    for command in (_report, _compare):
        parsers[command].add_argument(
            "--corner", type=_names, default=[], metavar="A,B,...", help="also draw a corner plot of these parameters"
        )
    parsers[_hosts].add_argument("table", type=Path, metavar="TABLE", help="galaxies, with ra, dec and redshift")
    parsers[_hosts].add_argument("-o", "--output", type=Path, help="a CSV file (default: RUN/hosts.csv)")
    parsers[_hosts].add_argument(
        "--distance-scatter",
        type=float,
        default=0.0,
        metavar="SHARE",
        help="as from lensing, such as 0.03 (default: 0)",
    )
    if len(argv) == 1 and not argv[0].startswith("-") and argv[0] not in commands.choices:
        argv = ["run", *argv]
    return parser.parse_args(argv)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"need a whole number of at least 1, got {text!r}")
    return int(text)


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise argparse.ArgumentTypeError(f"need KEY=VALUE, in quotes if it has spaces or brackets, got {text!r}")
    return name, value


def _on_rank_zero(arguments: argparse.Namespace, pool: Pool) -> Status:
    console = Console()
    logger.setLevel(logging.INFO)
    logger.addHandler(console)
    try:
        return arguments.command(arguments, pool) or Status.DONE
    finally:
        logger.removeHandler(console)


@contextmanager
def _importing() -> Iterator[None]:
    """Keep the garbage collector off the permanent objects that imports create, which saves 0.1 s."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _settings(arguments: argparse.Namespace) -> Config:
    """Read the settings before the slow imports, so that a mistake in them is reported at once."""
    with _importing():
        from mpirift.config import read_config

    return read_config(arguments.config)


def _warm_up() -> None:
    with _importing():
        import mpirift.pipeline.dispatch  # noqa: F401 (a worker has time for this while rank 0 reads the data)
        from mpirift.likelihood.warm_up import warm_up

        warm_up()  # The first call of a kernel imports the rest of numba.


def _run(arguments: argparse.Namespace, pool: Pool) -> Status:
    """Run an analysis, or resume it where its checkpoint stopped."""
    config = _settings(arguments)
    with _importing():
        from mpirift.pipeline.dispatch import run

    return Status.DONE if run(config, pool) else Status.NOT_CONVERGED


def _check(arguments: argparse.Namespace, pool: Pool) -> None:
    """Validate the settings; print the MPI library, the SNR, the memory per rank and the expected cost."""
    config = _settings(arguments)
    with _importing():
        from mpirift.pipeline.dispatch import check

    text = check(config, arguments.ranks or pool.size)
    logger.info(f"MPI library: {job.describe_mpi()}")
    logger.info(f"Ranks launched: {pool.size}; threads per rank: {os.environ['OMP_NUM_THREADS']}")
    logger.info(text)


def _inject(arguments: argparse.Namespace, pool: Pool) -> None:
    """Write the simulated data to a file."""
    config = _settings(arguments)
    with _importing():
        from mpirift.pipeline.inject import inject

    inject(config)


def _report(arguments: argparse.Namespace, pool: Pool) -> None:
    """Plot and diagnose a finished or running analysis, in RUN/report.html; write RUN/skymap.fits."""
    with _importing():
        from mpirift.report.command import report

    logger.info(report(arguments.run, arguments.lisa_rift, arguments.corner))


def _compare(arguments: argparse.Namespace, pool: Pool) -> None:
    """Compare runs: overlaid posteriors, JSD, normalised bias, sky-mode weights and Bayes factors."""
    with _importing():
        from mpirift.report.command import compare

    logger.info(compare([arguments.first, *arguments.others], arguments.output, arguments.corner))


def _reweight(arguments: argparse.Namespace, pool: Pool) -> Status:
    """Give a finished run another prior, and sample on only if too few effective samples remain."""
    with _importing():
        from mpirift.pipeline.reweight import reweight_run

    summary = reweight_run(arguments.run, arguments.output, arguments.settings, pool, arguments.effective_samples)
    return Status.DONE if summary["converged"] else Status.NOT_CONVERGED


def _hosts(arguments: argparse.Namespace, pool: Pool) -> None:
    """Rank a table of galaxies as hosts of a finished run's source."""
    with _importing():
        from mpirift.pipeline.hosts import write_hosts

    logger.info("%s", write_hosts(arguments.run, arguments.table, arguments.output, arguments.distance_scatter))
