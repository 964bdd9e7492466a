"""What the tests of the waveform models share: binaries, a noise weight, and writers of small model files."""

from importlib.util import find_spec

import h5py
import lal
import lalsimulation
import numpy as np
import pytest

from mpirift.parameters.binary import Binary
from mpirift.waveforms.interface import Reach

TABLE_1 = Binary(3.375e6, 1.126e6, 0.6, 0.25)
MONTH = Reach(1e-4, 2.6e6)

needs_pyseobnr = pytest.mark.skipif(find_spec("pyseobnr") is None, reason="pyseobnr is not installed")


def binary_of(total_mass, mass_ratio, spin_1z, spin_2z, **extra):
    return Binary(total_mass / (1 + mass_ratio), total_mass / (1 + mass_ratio) * mass_ratio, spin_1z, spin_2z, extra)


def sensitivity(f):
    """LISA's sky-averaged strain noise, from the Science Requirements Document, up to a constant."""
    return (5.76e-48 * (1 + (4e-4 / f) ** 2) / (2 * np.pi * f) ** 4 + 3.6e-41) * (1 + (f / 0.025) ** 2)


def whitened(waveform, f, duration):
    """Return the weight of each mode at each of the frequencies: zero before the data start."""
    return (waveform.times(f) > -duration) * np.sqrt(np.gradient(f) / sensitivity(f))


def mismatch(first, second):
    """Half the squared relative difference, which is 1 - overlap when small, and counts the amplitude too."""
    return np.linalg.norm(first - second) ** 2 / np.linalg.norm(first) ** 2 / 2


def waveform_mismatch(first, second, reach):
    f = np.geomspace(reach.f_min, min(first.f_max, second.f_max, 0.1) * 0.999, 3000)
    weight = whitened(first, f, reach.duration)
    return mismatch(first.spectra(f) * weight, second.spectra(f) * weight)


def lal_modes_in_time(approximant, binary, step, f_start):
    """Return the times and the modes of either sign of m, straight from LAL. Arguments are in seconds and Hz."""
    linked = lalsimulation.SimInspiralChooseTDModes(
        0,
        step,
        binary.mass_1 * lal.MSUN_SI,
        binary.mass_2 * lal.MSUN_SI,
        0,
        0,
        binary.spin_1z,
        0,
        0,
        binary.spin_2z,
        f_start,
        f_start,
        1e6 * lal.PC_SI,
        lal.CreateDict(),
        5,
        getattr(lalsimulation, approximant),
    )
    t, modes = float(linked.mode.epoch) + step * np.arange(linked.mode.data.length), {}
    while linked is not None:
        modes[linked.l, linked.m], linked = linked.mode.data.data, linked.next
    return t, modes


def write_simulation(path, binary, approximant="IMRPhenomTHM", f_start=0.005, sign=1, **attributes):
    """Write a model's modes as an LVCNR file, from `f_start` over the total mass."""
    scale, total = binary.time_scale, binary.mass_1 + binary.mass_2
    t, modes = lal_modes_in_time(approximant, binary, 0.5 * scale, f_start / scale)
    t = t / scale
    knots = np.flatnonzero((t < 150) & ((t > -400) | (np.arange(t.size) % 40 == 0)))
    with h5py.File(path, "w") as file:
        vectors = {
            "spin1": (0, 0, binary.spin_1z),
            "spin2": (0, 0, binary.spin_2z),
            "LNhat": (0, 0, 1),
            "nhat": (1, 0, 0),
        }
        file.attrs.update(
            {name + x: float(value) for name in vectors for x, value in zip("xyz", vectors[name], strict=True)}
        )
        file.attrs.update(
            Format=2,
            Lmax=5,
            eta=binary.mass_1 * binary.mass_2 / total**2,
            f_lower_at_1MSUN=f_start / lal.MTSUN_SI,
            **attributes,
        )
        curves = {"Omega-vs-time": abs(np.gradient(np.unwrap(np.angle(modes[2, 2])), t)) / 2}
        for (ell, m), strain in modes.items():
            curves[f"amp_l{ell}_m{m}"] = abs(strain) * 1e6 * lal.PC_SI / (total * lal.MRSUN_SI)
            curves[f"phase_l{ell}_m{m}"] = np.unwrap(np.angle(sign * strain))
        for name, curve in curves.items():
            file[f"{name}/X"], file[f"{name}/Y"], file[f"{name}/deg"] = t[knots], curve[knots], 5
    return path
