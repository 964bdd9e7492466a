"""An example plug-in in the time domain: three modes of LAL's IMRPhenomTHM."""

import lal
import lalsimulation
import numpy as np

from mpirift.waveforms.plugin import time_domain

MODES = [(2, 2), (2, 1), (3, 3)]


@time_domain(modes=MODES, mass_ratio=(0.1, 1), any_step=True)
def three_modes(binary, step, f_start):
    linked = lalsimulation.SimIMRPhenomTHM_Modes(
        binary.mass_1 * lal.MSUN_SI,
        binary.mass_2 * lal.MSUN_SI,
        binary.spin_1z,
        binary.spin_2z,
        1e6 * lal.PC_SI,
        step,
        f_start,
        f_start,
        0.0,
        None,
    )
    modes = {mode: lalsimulation.SphHarmTimeSeriesGetMode(linked, *mode).data.data.copy() for mode in MODES}
    return step * np.arange(modes[2, 2].size), modes
