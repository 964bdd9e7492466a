"""A numerical-relativity waveform in the LVCNR format (Schmidt, Harry and Pfeiffer, arXiv:1703.01076).

The file is read here and not by LAL, which crashes on an incomplete one. A simulation is too short for most
LISA signals, so IMRPhenomTHM supplies the inspiral before it.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from mpirift.errors import InputError, WaveformError
from mpirift.files import open_hdf5, reading
from mpirift.numerics.arrays import Complex, Real
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import GROUPS, Parameter, intrinsic_parameters
from mpirift.waveforms.harmonics import Mode
from mpirift.waveforms.lal_models import PHENOM_THM_MODES, TimeDomainModes, strain_scale
from mpirift.waveforms.mirror import asymmetry_in_time, require_symmetry
from mpirift.waveforms.mode_series import InterpolatedModes, ModeSeries, SampledModes
from mpirift.waveforms.nufft import Edge
from mpirift.waveforms.time_domain import MIN_RINGDOWN, TimeDomainModel, join_edge

# A simulation with more than this of either is precessing, or eccentric.
_MAX_TILT = _MAX_ECCENTRICITY = 5e-3
# The shortest inspiral that leaves room for a join, in total masses.
_MIN_INSPIRAL = 1000.0


@dataclass(frozen=True)
class _Simulation:
    """Splines of each mode's amplitude (r h / M) and phase. It is a `RawSeries`, at any total mass."""

    splines: dict[Mode, tuple[BSpline, BSpline]] = field(compare=False, repr=False)
    first: float
    peak: float
    last: float

    def __call__(self, binary: Binary, modes: tuple[Mode, ...], step: float, duration: float) -> InterpolatedModes:
        def evaluate(t: Real) -> Sequence[Complex]:
            return [strain_scale(binary) * _strain(self.splines[mode], t + self.peak) for mode in modes]

        return InterpolatedModes(modes, self.first - self.peak, self.last - self.peak, evaluate)


@dataclass(frozen=True)
class SimulationModel(TimeDomainModel):
    """One simulation, whose only free intrinsic parameter is the total mass."""

    def _late(self, binary: Binary, modes: tuple[Mode, ...], duration: float) -> tuple[ModeSeries, Edge | None]:
        if violation := self.violation(binary):
            raise WaveformError(violation)
        series = self.raw_series(binary, modes, 0.0, duration)  # splines need no step
        # Join as soon as the signal needed overlaps the edge, so that the waveform is continuous in the total mass.
        join = join_edge(binary, -series.first)
        return series, None if self.eccentric or -duration > join.inner else join

    def _early(self, binary: Binary, modes: tuple[Mode, ...], step: float, duration: float) -> SampledModes:
        total, ratio = binary.mass_1 + binary.mass_2, self.parameters["mass_ratio"].limits[0]
        spin_1z, spin_2z = (self.parameters[name].limits[0] for name in GROUPS["spins"])
        simulated = Binary(total / (1 + ratio), total / (1 + ratio) * ratio, spin_1z, spin_2z)
        shared = tuple(mode for mode in modes if mode in PHENOM_THM_MODES)
        strains = dict(
            zip(shared, TimeDomainModes("IMRPhenomTHM")(simulated, shared, step, duration).strains, strict=True)
        )
        absent = np.zeros_like(strains[2, 2])
        return SampledModes.of(modes, step, [strains.get(mode, absent) for mode in modes])


def load_simulation(path: Path) -> SimulationModel:
    """Return the model of the file's simulation, with every mode of m > 0 that it holds."""
    try:
        with reading(path), path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()[:16]
        with open_hdf5(path) as file:
            parameters, simulation = _read_binary(file), _read_modes(file)
            require_symmetry(path.name, _asymmetry(file, simulation))
            # Some files hold text here, such as "<1e-4".
            eccentricity = file.attrs.get("eccentricity")
    except (InputError, WaveformError, ValueError, TypeError) as error:
        cause = str(error).removeprefix(f"{path}: ")
        raise InputError(
            f"cannot use {path} as a numerical-relativity waveform in the LVCNR format: {cause}"
        ) from error
    return SimulationModel(
        "NR",
        tuple(simulation.splines),
        simulation,
        parameters=parameters,
        costly=True,
        digest=digest,
        eccentric=isinstance(eccentricity, float | np.floating) and bool(eccentricity > _MAX_ECCENTRICITY),
    )


def _read_binary(file: h5py.File) -> dict[str, Parameter]:
    spin_1, spin_2, axis = ([float(file.attrs[name + x]) for x in "xyz"] for name in ("spin1", "spin2", "LNhat"))
    if max(np.hypot(x, y) for x, y, _ in (spin_1, spin_2, axis)) > _MAX_TILT or not axis[2] > 0:
        raise ValueError(
            "the spins and the orbital angular momentum must lie along z; a simulation with precession cannot be used"
        )
    eta = float(file.attrs["eta"])
    if not (0 < eta < 0.25 + 1e-6 and abs(spin_1[2]) <= 1 and abs(spin_2[2]) <= 1):
        raise ValueError(f"eta = {eta} and the spins {spin_1[2]}, {spin_2[2]} are not those of a binary")
    delta = np.sqrt(max(1 - 4 * eta, 0))
    if file.attrs.get("mass1", 1.0) < file.attrs.get("mass2", 0.0) and delta > 1e-3:
        spin_1, spin_2 = spin_2, spin_1
    ratio = float((1 - delta) / (1 + delta))
    return intrinsic_parameters(
        mass_ratio=(ratio, ratio), spin_1z=(spin_1[2], spin_1[2]), spin_2z=(spin_2[2], spin_2[2])
    )


def _read_modes(file: h5py.File) -> _Simulation:
    matches = (re.fullmatch(r"amp_l(\d+)_m([1-9]\d*)", name) for name in file)
    found = {(int(match[1]), int(match[2])) for match in matches if match}
    splines = {mode: _splines(file, *mode) for mode in sorted(found | {(2, 2)}, key=lambda mode: (mode[0], -mode[1]))}
    every = [spline for pair in splines.values() for spline in pair]
    first, last = max(spline.t[0] for spline in every), min(spline.t[-1] for spline in every)
    t = np.arange(max(first, last - 5000), last)
    peak = t[np.argmax(splines[2, 2][0](t))]
    if peak - first < _MIN_INSPIRAL or last - peak < MIN_RINGDOWN:
        raise ValueError(
            f"it runs from {peak - first:.0f} M before the peak to {last - peak:.0f} M after, and "
            f"at least {_MIN_INSPIRAL:.0f} M and {MIN_RINGDOWN:.0f} M are needed"
        )
    return _Simulation(splines, float(first), float(peak), float(last))


def _asymmetry(file: h5py.File, simulation: _Simulation) -> float:
    """Return `asymmetry_in_time` of the modes that the file has with both signs of m, in their last orbits."""
    pairs = [(ell, m) for ell, m in simulation.splines if f"amp_l{ell}_m{-m}" in file]
    t = np.arange(simulation.peak - _MIN_INSPIRAL / 2, simulation.peak + MIN_RINGDOWN)
    direct_mt, opposite_mt = (
        np.reshape([_strain(_splines(file, ell, sign * m), t) for ell, m in pairs], (-1, t.size)) for sign in (1, -1)
    )
    return asymmetry_in_time(pairs, t, direct_mt, opposite_mt)


def _strain(splines: tuple[BSpline, BSpline], t: Real) -> Complex:
    return splines[0](t) * np.exp(1j * splines[1](t))


def _splines(file: h5py.File, ell: int, m: int) -> tuple[BSpline, BSpline]:
    return _spline(file[f"amp_l{ell}_m{m}"]), _spline(file[f"phase_l{ell}_m{m}"])


def _spline(group: h5py.Group) -> BSpline:
    """The knots were chosen for a spline of the degree that the file states."""
    t = group["X"][:]
    return make_interp_spline(t, group["Y"][:], min(int(group["deg"][()]) if "deg" in group else 5, t.size - 1))
