"""LALSimulation's models, each as a `frequency_domain.RawModes` or a `time_domain.RawSeries`."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import lal
import lalsimulation
import numpy as np

from mpirift.errors import InputError
from mpirift.files import is_hdf5, open_hdf5
from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.binary import Binary
from mpirift.waveforms.chirp import Chirp
from mpirift.waveforms.harmonics import Mode
from mpirift.waveforms.mixed_mode import without_round_off
from mpirift.waveforms.mode_series import SampledModes

MEGAPARSEC = 1e6 * lal.PC_SI
PHENOM_THM_MODES = ((2, 2), (2, 1), (3, 3), (4, 4), (5, 5))

_PHENOM_D_DISTANCE = MEGAPARSEC * (5 / (16 * np.pi)) ** 0.5
# LAL's IMRPhenomHM labels its modes +m, and these factors make them the -m modes.
_PHENOM_HM_FACTORS = {(2, 2): -1, (2, 1): 1j, (3, 3): 1j, (3, 2): 1, (4, 4): 1, (4, 3): -1j}


def lal_binary(binary: Binary) -> tuple[float, float, float, float]:
    """Return the masses in kg, and the spins."""
    return binary.mass_1 * lal.MSUN_SI, binary.mass_2 * lal.MSUN_SI, binary.spin_1z, binary.spin_2z


def rounded_binary(binary: Binary) -> tuple[float, float, float, float]:
    """Make nearly equal masses equal. Round-off would carry eta above 1/4, where several models fail."""
    mass_1, mass_2, *spins = lal_binary(binary)
    if mass_2 > (1 - 1e-6) * mass_1:
        mass_1 = mass_2 = (mass_1 + mass_2) / 2
    return mass_1, mass_2, spins[0], spins[1]


def strain_scale(binary: Binary) -> float:
    """Return the total mass over 1 Mpc, which turns r h / M into strain."""
    return binary.time_scale * lal.C_SI / MEGAPARSEC


def phenom_d(binary: Binary, modes: Sequence[Mode], f: Real, f_ref: float) -> list[Complex]:
    """IMRPhenomD, which LAL returns as the mode times sqrt(5 / 16 pi): a shorter distance undoes that."""
    return [
        lalsimulation.SimIMRPhenomDFrequencySequence(
            f, 0.0, f_ref, *lal_binary(binary), _PHENOM_D_DISTANCE, None, lalsimulation.NoNRT_V
        ).data.data
    ]


def phenom_xhm(binary: Binary, modes: Sequence[Mode], f: Real, f_ref: float) -> list[Complex]:
    """IMRPhenomXHM, whose (2,2) mode is IMRPhenomXAS. The one-mode call uses no multibanding."""
    if f.size == 1:  # LAL complains of a list whose first and last entries are equal
        return [mode[:1] for mode in phenom_xhm(binary, modes, f * [1, 2], f_ref)]
    source = lal_binary(binary)

    def one_mode(ell: int, m: int, f: Real) -> Complex:
        return lalsimulation.SimIMRPhenomXHMFrequencySequenceOneMode(
            f, *source, ell, -m, MEGAPARSEC, 0.0, f_ref, None
        ).data.data

    return [
        without_round_off(partial(one_mode, *mode), binary, f) if mode == (3, 2) else one_mode(*mode, f)
        for mode in modes
    ]


def phenom_xas_phase(binary: Binary, f: Real, f_ref: float) -> Real:
    """Return the phase of `phenom_xhm`'s (2,2) mode at ascending `f`, with all its turns from `f_ref`."""
    mass_1, mass_2, spin_1z, spin_2z = lal_binary(binary)
    asked = np.concatenate((f[:1], [f_ref], f[1:]))
    phase_f = lalsimulation.SimIMRPhenomXHMPhase(
        asked, 2, -2, mass_1, mass_2, 0.0, 0.0, spin_1z, 0.0, 0.0, spin_2z, MEGAPARSEC, 0.0, f_ref, None
    ).data
    at_reference, phase_f[1] = phase_f[1], phase_f[0]
    return phase_f[1:] - 2 * np.pi * round(at_reference / (2 * np.pi))


def phenom_hm(binary: Binary, modes: Sequence[Mode], f: Real, f_ref: float) -> list[Complex]:
    """IMRPhenomHM. Its modes are dephased in proportion to the reference frequency, so that is set near zero."""
    mass_1, mass_2, spin_1z, spin_2z = rounded_binary(binary)
    vector = lal.CreateREAL8Vector(f.size)
    vector.data = f
    linked = lalsimulation.SimIMRPhenomHMGethlmModes(
        vector,
        mass_1,
        mass_2,
        0.0,
        0.0,
        spin_1z,
        0.0,
        0.0,
        spin_2z,
        0.0,
        0.0,
        1e-6 / binary.time_scale,
        choice_of(modes),
    )
    scale = strain_scale(binary) * binary.time_scale
    return [
        _PHENOM_HM_FACTORS[mode] * scale * strain for mode, strain in zip(modes, pick_modes(linked, modes), strict=True)
    ]


def seobnr_v4hm_rom(binary: Binary, modes: Sequence[Mode], f: Real, f_ref: float) -> list[Complex]:
    """SEOBNRv4HM_ROM, which gives all five of its modes."""
    linked = lalsimulation.SimIMRSEOBNRv4HMROMFrequencySequence_Modes(
        f, 0.0, f_ref, MEGAPARSEC, 0.0, *rounded_binary(binary), -1, 5, lal.CreateDict()
    )
    return pick_modes(linked, [(ell, -m) for ell, m in modes])


def seobnr_v5hm_rom(binary: Binary, modes: Sequence[Mode], f: Real, f_ref: float) -> list[Complex]:
    """SEOBNRv5HM_ROM, which gives all seven of its modes."""
    linked = lalsimulation.SimIMRSEOBNRv5HMROMFrequencySequence_Modes(
        f, 0.0, f_ref, MEGAPARSEC, 0.0, *rounded_binary(binary), -1, 7, lal.CreateDict(), lalsimulation.NoNRT_V
    )
    return pick_modes(linked, [(ell, -m) for ell, m in modes])


@dataclass(frozen=True)
class TimeDomainModes:
    """Any approximant that `SimInspiralChooseTDModes` takes."""

    approximant: str
    #: The data file of a surrogate, which cannot start before that file's first time.
    data_file: str | None = None
    #: Whether to keep the model's own time zero, in place of the sample at which |h22| is greatest.
    own_time_zero: bool = False

    def __call__(self, binary: Binary, modes: tuple[Mode, ...], step: float, duration: float) -> SampledModes:
        chirp = Chirp.of(binary)
        f_first = chirp.frequency(_longest_duration(self.data_file))
        # The first post-Newtonian term raises the frequency at that time, by less than this factor.
        f_first *= 1.002 + 2 * (np.pi * f_first) ** (2 / 3)
        f_start = max(chirp.start_frequency(duration), f_first) / binary.time_scale
        mass_1, mass_2, spin_1z, spin_2z = rounded_binary(binary)
        linked = lalsimulation.SimInspiralChooseTDModes(
            0.0,
            step * binary.time_scale,
            mass_1,
            mass_2,
            0.0,
            0.0,
            spin_1z,
            0.0,
            0.0,
            spin_2z,
            f_start,
            f_start,
            MEGAPARSEC,
            choice_of(modes),
            max(ell for ell, _ in modes),
            getattr(lalsimulation, self.approximant),
        )
        series = SampledModes.of(modes, step, pick_modes(linked, modes))
        if not self.own_time_zero:
            return series
        first = float(linked.mode.epoch) / binary.time_scale
        return replace(series, first=first, last=first + series.last - series.first)


def phenom_thm_longest_step(binary: Binary) -> float:
    """Return the longest step that changes IMRPhenomTHM's inspiral amplitudes by less than 2e-5.

    LAL fits the amplitude at 150 M and 250 M before the merger, and ends its inspiral formula one step early. If
    that moves the end past one of those times, the fit changes: the more, the further that time is from the true end.
    """
    inspiral_end = 5 / (0.81**8 * Chirp.of(binary).eta)
    return min((gap - 1 for fitted in (150, 250) if (gap := fitted - inspiral_end) > 25), default=np.inf)


def _data_path(name: str) -> Path | None:
    folders = [".", *filter(None, os.environ.get("LAL_DATA_PATH", "").split(":")), f"{sys.prefix}/share/lalsimulation"]
    return next((path for folder in folders if (path := Path(folder, name)).is_file()), None)


@cache
def _longest_duration(data_file: str | None) -> float:
    """Return how long before the merger a surrogate's file has a frequency, in total masses."""
    if data_file is None or (path := _data_path(data_file)) is None:
        return np.inf
    with open_hdf5(path) as file:
        return -float(file["domain"][1])


def require_data_file(model: str, name: str) -> None:
    """Raise InputError unless LAL will find the data file. LAL itself looks only once in a process's life."""
    path = _data_path(name)
    if path is None or not is_hdf5(path):
        cause = "which was not found" if path is None else f"but {path} is not an HDF5 file (a Git LFS pointer?)"
        raise InputError(
            f"{model} needs the data file {name}, {cause}. Download it from "
            "https://zenodo.org/records/14999310 into a folder that every node can read, and name that "
            "folder in the environment variable LAL_DATA_PATH"
        )


def choice_of(modes: Sequence[Mode]) -> Any:
    """Return LAL's settings with only these modes."""
    array = lalsimulation.SimInspiralCreateModeArray()
    settings = lal.CreateDict()
    for ell, m in modes:
        lalsimulation.SimInspiralModeArrayActivateMode(array, ell, m)
    lalsimulation.SimInspiralWaveformParamsInsertModeArray(settings, array)
    return settings


def pick_modes(linked: Any, modes: Sequence[Mode]) -> list[Complex]:
    """Return some modes from one of LAL's linked lists."""
    strains = {}
    while linked is not None:
        strains[linked.l, linked.m] = linked.mode.data.data
        linked = linked.next
    return [strains[mode] for mode in modes]
