"""An example plug-in: IMRPhenomXHM with a change to the inspiral's phase at first post-Newtonian order."""

import numpy as np

from mpirift.waveforms.interface import Reach
from mpirift.waveforms.plugin import frequency_domain
from mpirift.waveforms.registry import load_model

BASE = load_model("IMRPhenomXHM")


@frequency_domain(modes=BASE.modes, extra={"dephasing": (-0.05, 0.05)}, costly=False)
def dephased(binary, f):
    """Mode m at frequency f comes from the orbit at f / m, and carries m/2 times the (2,2) mode's phase."""
    strains = BASE.generate(binary, Reach(f_min=f[0], duration=np.inf)).spectra(f)
    modes = {}
    for (ell, m), strain in zip(BASE.modes, strains, strict=True):
        velocity_cubed = 2 * np.pi * binary.time_scale * f / m
        modes[ell, m] = strain * np.exp(-0.5j * m * binary.extra["dephasing"] / velocity_cubed)
    return modes
