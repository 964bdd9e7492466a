"""A run of a second or so. As a script, it is mpirift with a fault: `small_run.py FAULT RANK N_POINTS CONFIG`."""

import os
import signal
import sys
import threading
from pathlib import Path
from unittest.mock import patch

from mpirift import cli
from mpirift.runtime.environment import launched, prepare_libraries

CONFIG = """
[run]
output = {folder}/run
effective_samples = 1000
checkpoint_interval = 0.02
[data]
duration = 400000
sample_interval = 20
noise = gaussian
[injection]
mass_1 = 3e6
mass_2 = 1e6
spin_1z = 0.5
spin_2z = 0.2
luminosity_distance = 60000
iota = 1.0
phase = 0.7
psi = 0.4
ecliptic_longitude = 1.2
ecliptic_latitude = 0.5
coalescence_time = 350000
[waveform]
model = IMRPhenomD
[start]
mass_1 = 3.01e6
mass_2 = 1e6
spin_1z = 0.5
spin_2z = 0.2
lisa_time = 349800
"""


def write_config(folder, old="", new=""):
    """Write the settings, with `old` replaced by `new`, for a run in `folder`/run."""
    folder.mkdir(exist_ok=True)
    (folder / "small.ini").write_text(CONFIG.format(folder=folder).replace(old, new))
    return folder / "small.ini"


def main(fault, rank, n_points, config):
    """Strike on `rank` at its `n_points`-th grid point, with a signal or an exception."""
    prepare_libraries()
    from mpirift.likelihood.marginal_likelihood import MarginalLikelihood
    from mpirift.likelihood.marginalisation.marginaliser import Marginaliser

    marginalise, countdown = Marginaliser.__call__, iter(range(int(n_points), -1, -1))
    evaluate = MarginalLikelihood.evaluate

    def faulty(*arguments):
        if (Path(config).parent / "run" / "checkpoint.h5").exists() and next(countdown, None) == 0:
            if fault == "exception":
                threading.Thread(target=threading.Event().wait).start()  # This would keep Python from exiting.
                raise ZeroDivisionError("injected")
            os.kill(os.getpid(), signal.Signals[fault])
        return marginalise(*arguments)

    def evaluate_faultily(*arguments):
        with patch.object(Marginaliser, "__call__", faulty):
            return evaluate(*arguments)

    if launched()[1] == int(rank):
        MarginalLikelihood.evaluate = evaluate_faultily
    return cli.main([config])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
