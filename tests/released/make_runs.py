"""Store small runs of a released version, for tests/test_released_formats.py.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/released/make_runs.py tests/released/format_1 [CASE ...]

format_1 was made by commit 51abaef. For a new format, copy `rippled.py` to a new folder and run the new release on it.
Never remake a released folder with later code.

CASE.tar.xz holds `stopped.ini` and its run's folder `stopped`, as SIGUSR1 left it; `resumed`, with the summaries that
the release went on to write; and for some cases `finished.ini` and its folder `finished`. The two folders share many
bytes, which xz stores once. A run belongs in `@HOME@/run`, where `@HOME@` in its text files is the .ini file's folder.
"""

import logging
import os
import shutil
import signal
import sys
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from mpirift.runtime import environment, stopping

environment.prepare_libraries()

import mpirift  # noqa: E402
from mpirift.config import read_config  # noqa: E402
from mpirift.runtime.pool import SerialPool  # noqa: E402

try:
    from mpirift.pipeline.dispatch import run
except ImportError:  # where 51abaef has it
    from mpirift.program import run

RUN = "[run]\noutput = run\neffective_samples = 100\n"
DATA = "[data]\nduration = 400000\nsample_interval = 20\nnoise = gaussian\n"
PHENOM_D = "[waveform]\nmodel = IMRPhenomD\n"
SKY = "ecliptic_longitude = 1.2\necliptic_latitude = 0.5\n"
START = "[start]\nmass_1 = 3.03e6\nmass_2 = 0.99e6\nspin_1z = 0.45\nspin_2z = 0.25\nlisa_time = 349800\n"
SEARCH = "[search]\ntotal_mass = 3e6, 1e7\n"


def merger(section="injection", mass_1=3e6, lisa_time=349800, distance=30000):
    return (
        f"[{section}]\nmass_1 = {mass_1}\nmass_2 = 1e6\nspin_1z = 0.5\nspin_2z = 0.2\niota = 1\nphase = 0.7\n"
        f"psi = 0.4\n{SKY}lisa_time = {lisa_time}\nluminosity_distance = {distance}\n"
    )


#: Each case's settings, and the analysis, counted from 1, in whose second grid it is stopped.
CASES = {
    "extra_parameters": (
        f"{DATA}[waveform]\nmodel = rippled.py:rippled\n{merger()}ripple = 0.2\nangle = 0.01\n"
        f"{START}ripple = 0.19\nangle = 0.05\n",
        1,
    ),
    "fixed_sky": (f"{DATA}{PHENOM_D}{merger()}{START}{SKY}[prior]\nfixed = sky\n", 1),
    "costly": (f"{DATA}[waveform]\nmodel = rippled.py:costly\n{merger()}{START}", 1),
    "loudest": (f"{DATA}{PHENOM_D}{merger()}{SEARCH}", 1),
    "all_sources": (
        "[data]\nduration = 200000\nsample_interval = 40\nnoise = gaussian\n"
        f"{PHENOM_D}{merger('injection.a', 4e6, 100000)}{merger('injection.b', 3e6, 150000)}{SEARCH}sources = all\n",
        1,
    ),
    "campaign": (
        f"{DATA}{PHENOM_D}[campaign]\ninjections = 3\nmass_band = 2\nsnr = 300, 600\n[prior]\nchirp_mass = 1e6, 3e6\n",
        2,
    ),
}
#: The cases that are also stored finished.
FINISHED = {
    "extra_parameters": CASES["extra_parameters"][0],
    "loudest": CASES["loudest"][0],
    "campaign": CASES["campaign"][0].replace("injections = 3", "injections = 1"),
}


@contextmanager
def signalling(n_analyses):
    """Send this process SIGUSR1 a quarter of the way through the second grid of the `n_analyses`-th analysis."""
    logger, plain_map, first_grids = logging.getLogger("mpirift"), SerialPool.map, []

    def watch(record):
        if record.getMessage().startswith("Iteration 1:"):
            first_grids.append(record)
        return True

    def interrupted_map(pool, function, context, tasks):
        for n_done, result in enumerate(plain_map(pool, function, context, tasks), 1):
            if len(first_grids) == n_analyses and function.__name__ == "evaluate" and n_done == len(tasks) // 4:
                os.kill(os.getpid(), signal.SIGUSR1)
            yield result

    with patch.object(logger, "filters", [watch]), patch.object(SerialPool, "map", interrupted_map):
        yield
    stopping.requests.clear()


def keep(home, name):
    shutil.copytree(home / "run", home / name, ignore=shutil.ignore_patterns("checkpoint.previous.h5", ".*"))
    for path in (home / name).rglob("*"):
        if path.suffix in (".ini", ".log"):
            path.write_text(path.read_text().replace(str(home), "@HOME@"))
        if path.is_file() and str(home).encode() in path.read_bytes():
            sys.exit(f"{path} holds an absolute path")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def finish(settings):
    if not run(read_config(settings), SerialPool()):
        sys.exit(f"{settings} has not converged")


def make(store, case, home):
    settings, n_analyses = CASES[case]
    os.chdir(home)
    shutil.copy(store / "rippled.py", home)
    (home / "stopped.ini").write_text(RUN + settings)
    with signalling(n_analyses), suppress(mpirift.Stopped):
        finish(home / "stopped.ini")
        sys.exit(f"{case} was not stopped")
    keep(home, "stopped")
    finish(home / "stopped.ini")
    members = {name: home / name for name in ("stopped.ini", "stopped")}
    (home / "run").rename(home / "resumed")
    members |= {str(path.relative_to(home)): path for path in (home / "resumed").rglob("summary.json")}
    if case in FINISHED:
        (home / "finished.ini").write_text(RUN + FINISHED[case])
        finish(home / "finished.ini")
        keep(home, "finished")
        members |= {name: home / name for name in ("finished.ini", "finished")}
    with tarfile.open(store / f"{case}.tar.xz", "w:xz") as archive:
        for name, path in members.items():
            archive.add(path, name, filter=anonymous)


if __name__ == "__main__":
    stopping.catch_signals()
    store = Path(sys.argv[1]).resolve()
    for case in sys.argv[2:] or CASES:
        with tempfile.TemporaryDirectory() as home:
            make(store, case, Path(home).resolve())
