"""An example plug-in that precesses: LAL's IMRPhenomTPHM, whose modes are given in a fixed frame."""

import lal
import lalsimulation
import numpy as np

from mpirift.waveforms.plugin import time_domain


@time_domain(modes=[(2, 2), (2, 1), (3, 3)], mass_ratio=(0.1, 1), precessing=True)
def tilted(binary, step, f_start):
    linked = lalsimulation.SimIMRPhenomTPHM_ChooseTDModes(
        binary.mass_1 * lal.MSUN_SI,
        binary.mass_2 * lal.MSUN_SI,
        *binary.spin_1,
        *binary.spin_2,
        1e6 * lal.PC_SI,
        step,
        f_start,
        binary.reference_frequency,
        lal.CreateDict(),
    )
    # LAL's first sample is turned about the orbital axis, and is dropped.
    times, modes = float(linked.mode.epoch) + step * np.arange(1, linked.mode.data.length), {}
    while linked is not None:
        modes[linked.l, linked.m], linked = linked.mode.data.data[1:].copy(), linked.next
    return times, modes
