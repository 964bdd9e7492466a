"""IMRPhenomD with a ripple on its phase. The stored runs hold a hash of this file, so it must never change."""

import numpy as np

from mpirift.waveforms.interface import Reach
from mpirift.waveforms.plugin import frequency_domain
from mpirift.waveforms.registry import load_model

BASE = load_model("IMRPhenomD")


@frequency_domain(extra={"ripple": (0.1, 0.3), "angle": (0, 2 * np.pi)}, periodic=("angle",), costly=False)
def rippled(binary, f):
    turn = binary.extra["ripple"] * np.sin(6 * np.log(f / 1e-3) + binary.extra["angle"])
    return {(2, 2): BASE.generate(binary, Reach(f[0], np.inf)).spectra(f)[0] * np.exp(1j * turn)}


@frequency_domain(costly=True)
def costly(binary, f):
    return {(2, 2): BASE.generate(binary, Reach(f[0], np.inf)).spectra(f)[0]}
