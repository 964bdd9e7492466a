"""What the rest of the program asks of a waveform model: modes and their times at given frequencies.

A mode listed as (l, m), m > 0, stands for the spectrum of h_{l,-m}, which lies at positive frequencies
under numpy's sign of the Fourier transform, at 1 Mpc and in 1/Hz. Time zero is where f^2 |h22| peaks.
There the (2,2) mode's stationary phase, arg h + 2 pi f t(f), is zero, and mode m has turned with it by
m/2 times as much. That leaves the odd modes a common sign, which every model takes from IMRPhenomXHM.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from mpirift.numerics.arrays import Complex, Range, Real
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import VIEW_SPINS, Parameter, Source, intrinsic_parameters, own_names
from mpirift.waveforms.harmonics import Mode, distinct_modes


@dataclass(frozen=True)
class Reach:
    """The part of a signal that will be asked for: above `f_min` (Hz), and at most `duration` (s) before merger."""

    f_min: float
    duration: float
    #: The part of it that lies in the data, if the rest is only room to fade the signal in. A model that cannot start
    #: early enough for all of it fades in as best it can before this.
    least: Reach | None = None


class Waveform(Protocol):
    """One binary's modes. It can be sent between ranks, and is small."""

    @property
    def f_max(self) -> float:
        """The frequency (Hz) above which every mode is zero."""

    def spectra(self, f: Real) -> Complex:
        """Return the modes, shape (mode, frequency), at ascending positive frequencies. May raise WaveformError."""

    def times(self, f: Real) -> Real:
        """Return when each mode passes each frequency, in seconds after merger: finite, even where a mode is zero."""


class Origin(NamedTuple):
    """How our time and phase are related to those of LALSimulation, for one binary or for an array of them."""

    #: Our time zero, on LAL's axis (s).
    time: Any
    #: The observer's azimuth in LAL's frame, at a `phase` of zero.
    azimuth: Any


class PrecessingWaveform(ABC):
    """What the `Waveform` of a precessing binary has too. Its `spectra` and `times` are the co-precessing modes'.

    The motion of the orbital plane spreads each of those over all the modes (l, j) of the fixed view frame. These
    sidebands share its t(f) and its factor exp(-i m phase).
    """

    @property
    @abstractmethod
    def origin(self) -> Origin:
        """May raise WaveformError."""

    @abstractmethod
    def sidebands(self, f: Real) -> Complex:
        """Return `spectra` followed by the sidebands for j = -L to L, where L is the largest l."""


def basis_spectra(waveform: Waveform, f: Real) -> Complex:
    """Return the modes and any sidebands, on a first axis j, from which every view of the binary follows."""
    return waveform.sidebands(f) if isinstance(waveform, PrecessingWaveform) else waveform.spectra(f)[None]


@dataclass(frozen=True)
class Model(ABC):
    """A waveform model with its modes chosen; (2,2) is the first. It can be sent between ranks."""

    name: str
    modes: tuple[Mode, ...]
    #: The intrinsic parameters, each with the range of its default prior.
    parameters: Mapping[str, Parameter] = field(default_factory=intrinsic_parameters, kw_only=True)
    #: The ranges in which the model may be used, for those parameters where they are wider.
    widest: Mapping[str, Range] = field(default_factory=dict, kw_only=True)
    #: The ranges over which its authors fitted it to numerical relativity, as far as they are known.
    calibration: Mapping[str, Range] = field(default_factory=dict, kw_only=True)
    #: Whether a waveform costs many times a marginal likelihood. Each is then made once and used for many skies.
    costly: bool = field(default=False, kw_only=True)
    #: The model's modes that were not chosen. Some may still be generated, to find the signs of the others.
    unused_modes: tuple[Mode, ...] = field(default=(), kw_only=True)
    #: A hash of the user's file that defines the model, if one does.
    digest: str = field(default="", kw_only=True)

    @property
    def identity(self) -> str:
        """Text that differs between models whose waveforms differ, wherever their files lie."""
        return " ".join((self.name, *(f"{ell}{m}" for ell, m in distinct_modes(self.modes)), self.digest)).strip()

    @property
    def extra_names(self) -> tuple[str, ...]:
        """The parameters that the model has beyond the masses and spins."""
        return own_names(self.parameters)

    @property
    def is_precessing(self) -> bool:
        """Whether it has the parameters of `PRECESSION`, and so makes a `PrecessingWaveform`."""
        return VIEW_SPINS[0] in self.parameters

    @cached_property
    def limits(self) -> dict[str, Parameter]:
        """The intrinsic parameters, with the limits within which the model may be used."""
        return {name: item.within(self.widest.get(name, item.limits)) for name, item in self.parameters.items()}

    def with_modes(self, modes: Iterable[Mode] = ()) -> Model:
        """Return the same model with its (2,2) mode and some of its others."""
        chosen, known = distinct_modes(((2, 2), *modes)), distinct_modes(self.modes + self.unused_modes)
        return replace(self, modes=chosen, unused_modes=tuple(mode for mode in known if mode not in chosen))

    def binary(self, source: Source) -> Binary:
        """Pick the intrinsic parameters out of `source`."""
        return Binary.of(source, self.extra_names)

    def violation(self, binary: Binary) -> str | None:
        """Say which of the binary's parameters is outside the model's limits, if any is."""
        values = binary.values
        for name, parameter in self.limits.items():
            if not parameter.allows(values[name]):
                low, high = parameter.limits
                if parameter.is_fixed:
                    return f"{name} is {values[name]:.6g}, but the model holds it at {low:.6g}"
                return f"{name} is {values[name]:.6g}, outside the model's range of {low:.6g} to {high:.6g}"
        for number, spin in enumerate((binary.spin_1, binary.spin_2), 1):
            if (magnitude := math.hypot(*spin)) > 1:
                return f"spin {number} has the magnitude {magnitude:.6g}, above 1"
        return None

    def objection(self, binary: Binary, reach: Reach) -> str | None:
        """Say why an analysis of this much of the binary's signal would be wrong, if it would."""
        return None

    @abstractmethod
    def generate(self, binary: Binary, reach: Reach, exact: bool = False) -> Waveform:
        """Return the binary's waveform, or raise WaveformError. A costly model does all its work here.

        With `exact`, as in the audit, the model takes no shortcut that could hide an error.
        """


@dataclass(frozen=True)
class FixedModel(Model):
    """A model that gives one waveform, which is at hand, for any binary."""

    waveform: Waveform

    @property
    def is_precessing(self) -> bool:
        return isinstance(self.waveform, PrecessingWaveform)

    def generate(self, binary: Binary, reach: Reach, exact: bool = False) -> Waveform:
        return self.waveform


def split_file(name: str, folder: Path) -> tuple[Path, str | None] | None:
    """Return the absolute path and the function of `FILE.py[:function]` or `FILE.h5`; None for any other name."""
    match = re.fullmatch(r"(.+\.(?:py|h5|hdf5|hdf))(?:\s*:\s*(\w+))?", name.strip(), re.IGNORECASE)
    return None if match is None else ((folder / Path(match[1]).expanduser()).resolve(), match[2])


def write_modes(modes: Iterable[tuple[int, int]]) -> str:
    """Return modes as the settings list them: `22, 21, 33`."""
    return ", ".join(f"{ell}{m}" for ell, m in modes)
