"""A costly model for `scaling.py`: IMRPhenomXHM, after half a second's sleep."""

import time

import numpy as np

from mpirift.waveforms.interface import Reach
from mpirift.waveforms.plugin import frequency_domain
from mpirift.waveforms.registry import load_model

BASE = load_model("IMRPhenomXHM")
SLEEP = 0.5

#: The seconds that this process has slept.
slept = 0.0


@frequency_domain(modes=BASE.modes)
def sleepy(binary, f):
    global slept
    time.sleep(SLEEP)
    slept += SLEEP
    return dict(zip(BASE.modes, BASE.generate(binary, Reach(f_min=f[0], duration=np.inf)).spectra(f)))
