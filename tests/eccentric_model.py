"""A cheap plug-in with the harmonics of an eccentric orbit: two modes of IMRPhenomTHM, swung by Kepler's equation."""

import lal
import lalsimulation
import numpy as np

from mpirift.waveforms.plugin import time_domain

MODES = [(2, 2), (3, 3)]
#: The (2,2) frequency, times the total mass, at which the eccentricity holds.
REFERENCE = 0.005


@time_domain(modes=MODES, eccentric=True, extra={"eccentricity": (0, 0.2)}, steps={"eccentricity": 0.002})
def swung(binary, step, f_start):
    masses = binary.mass_1 * lal.MSUN_SI, binary.mass_2 * lal.MSUN_SI
    chosen, settings = lalsimulation.SimInspiralCreateModeArray(), lal.CreateDict()
    for mode in MODES:
        lalsimulation.SimInspiralModeArrayActivateMode(chosen, *mode)
    lalsimulation.SimInspiralWaveformParamsInsertModeArray(settings, chosen)
    linked = lalsimulation.SimIMRPhenomTHM_Modes(
        *masses, binary.spin_1z, binary.spin_2z, 1e6 * lal.PC_SI, step, f_start, f_start, 0.0, settings
    )
    modes = {mode: lalsimulation.SphHarmTimeSeriesGetMode(linked, *mode).data.data for mode in MODES}
    rate = np.gradient(-np.unwrap(np.angle(modes[2, 2])) / 2).clip(1e-9)  # of the orbit, in radians per sample
    angular = np.maximum.accumulate(rate) * binary.time_scale / step
    x = angular ** (2 / 3)
    eccentricity = (
        binary.extra["eccentricity"] * (np.pi * REFERENCE / angular) ** (19 / 18) * np.exp(-((x / 0.15) ** 4))
    )
    mean = np.cumsum(rate / (1 + 3 * x + 10 * x**2))
    mean -= np.interp(np.pi * REFERENCE, angular, mean)
    anomaly = mean
    for _ in range(8):
        anomaly = mean + eccentricity * np.sin(anomaly)
    true = anomaly + 2 * np.arctan(eccentricity / 2 * np.sin(anomaly) / (1 - eccentricity / 2 * np.cos(anomaly)))
    swing, size = np.exp(-1j * (true - mean)), 1 / (1 - eccentricity * np.cos(anomaly))
    return step * np.arange(rate.size), {(ell, m): modes[ell, m] * size * swing**m for ell, m in MODES}
