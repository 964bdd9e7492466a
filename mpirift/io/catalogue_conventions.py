"""Convert a row of LDC's or Mojito's catalogues to the eleven parameters, and check those of any row."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from mpirift.io.catalogue_rows import LDC_ANGLES, LDC_AXIS, LDC_NAMES, MOJITO_NAMES, Row, Unmodelled
from mpirift.lisa import frames
from mpirift.lisa.orbits import ECLIPTIC_AXES
from mpirift.lisa.standard_form import standard_form
from mpirift.parameters.binary import Binary
from mpirift.parameters.cosmology import redshift
from mpirift.parameters.forms import REDSHIFTS, SOURCE_FRAME_MASSES
from mpirift.parameters.parameter import GROUPS, ICRS_PARAMETERS, SKY_PARAMETERS, SOURCE_PARAMETERS
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.lal_models import TimeDomainModes
from mpirift.waveforms.registry import load_model
from mpirift.waveforms.time_domain import TimeDomainModel

#: The mission time (s) from which Mojito's catalogues count, and at which their phases hold.
_MOJITO_EPOCH = 97729089.327664


def checked(values: Iterable[Any], names: Iterable[str] = SOURCE_PARAMETERS) -> dict[str, float]:
    """Name the values, put the heavier body first, and refuse what no source has."""
    source = dict(zip(names, map(float, values), strict=True))
    for name in ("luminosity_distance", "redshift"):
        if not source.get(name, 1) > 0:
            raise ValueError(f"its {name.removeprefix('luminosity_')} is not positive")
    if not REDSHIFTS[0] <= source.get("redshift", 1) <= REDSHIFTS[1]:
        raise Unmodelled("its redshift is not between {:g} and {:g}".format(*REDSHIFTS))
    for name in ("iota", "phase", "psi", *SKY_PARAMETERS, *ICRS_PARAMETERS):
        if abs(source.get(name, 0)) > (1.5708 if name in ("ecliptic_latitude", "dec") else 12.6):
            raise ValueError(f"its {name} is {source[name]:g}; angles must be in radians")
    masses = GROUPS["masses"] if "mass_1" in source else SOURCE_FRAME_MASSES
    if source[masses[0]] < source[masses[1]]:
        for first, second in (masses, GROUPS["spins"]):
            source[first], source[second] = source[second], source[first]
        if "phase" in source:
            source["phase"] += np.pi
    binary = Binary.of(standard_form(source))  # refuses masses and spins that no binary has
    if not 1e2 <= binary.mass_2 <= binary.mass_1 <= 1e10:
        raise Unmodelled("its masses are not between 1e2 and 1e10 solar masses")
    return source


def from_ldc(row: Row) -> dict[str, float]:
    """Convert a row of Radler, Sangria or Spritz."""
    mass_1, mass_2, a_1, a_2, tilt_1, tilt_2, distance, z, phase, time, *sky = row.take(*LDC_NAMES)
    spins = np.multiply([a_1, a_2], np.cos([tilt_1, tilt_2]))
    # Radler's distances are in Gpc and the others' in Mpc. The redshift tells which, whatever the file calls them.
    distance = min(distance, 1e3 * distance, key=lambda mpc: abs(np.log(redshift(abs(mpc)) / z)) if z > 0 else 0)
    if row.has(LDC_AXIS[0]) or not row.has(LDC_ANGLES[0]):
        polar, azimuth = row.take(*LDC_AXIS)
        orbit_x = frames.direction(azimuth, np.pi / 2 - polar)
        u_x, v_x = frames.polarisation_basis(*sky)
        iota = np.arccos(np.clip(-orbit_x @ frames.direction(*sky), -1, 1))
        psi = np.arctan2(orbit_x @ v_x, orbit_x @ u_x)
    else:
        iota, psi = np.array(row.take(*LDC_ANGLES))
    source = checked((mass_1, mass_2, *spins, distance, iota, phase, psi, *sky, time))
    origin_time, origin_phase = _ldc_origin(Binary.of(source))
    return source | {"coalescence_time": time - origin_time, "phase": source["phase"] + origin_phase / 2}


def _ldc_origin(binary: Binary) -> tuple[float, float]:
    """Return the time and the (2,2) stationary phase, on our scales, at LDC's origin: IMRPhenomD's peak frequency."""
    import lalsimulation

    f = np.array([lalsimulation.IMRPhenomDGetPeakFreq(binary.mass_1, binary.mass_2, binary.spin_1z, binary.spin_2z)])
    waveform = load_model("IMRPhenomD").generate(binary, Reach(f[0], 0.0))
    time = float(waveform.times(f)[0, 0])
    return time, float(np.angle(waveform.spectra(f)[0, 0] * np.exp(2j * np.pi * f[0] * time)))


def from_mojito(row: Row) -> dict[str, float]:
    """Convert a row of Mojito, read as the global fit in lisa-analysis-tools reads it.

    The signal is IMRPhenomTHM's. The row's time runs from the epoch to that model's time zero, the peak of |h22|.
    The (2,2) phase is zero at the epoch, and the observer's azimuth is pi/2 less the row's phase.
    """
    source = checked(row.take(*MOJITO_NAMES))
    [phase] = row.take("PhaseReferenceSourceFrame")  # IMRPhenomTHM's is the heavier body's, in either order
    angles = (*SKY_PARAMETERS, "psi")
    rotated = frames.rotate_angles(ECLIPTIC_AXES, *(source[name] for name in angles))
    source |= zip(angles, map(float, rotated), strict=True)
    binary = Binary.of(source)
    duration = source["coalescence_time"]
    if not duration > 0:
        raise ValueError(f"its {MOJITO_NAMES[-1]} is not positive")
    model = load_model("IMRPhenomTHM", ((2, 2),))
    assert isinstance(model, TimeDomainModel)
    model = replace(model, raw_series=TimeDomainModes("IMRPhenomTHM", own_time_zero=True))
    waveform = model.generate(binary, Reach(1e-9, duration))
    duration += waveform.peak_time * binary.time_scale
    return source | {
        "coalescence_time": _MOJITO_EPOCH + duration,
        "phase": np.pi / 2 - phase + waveform.inspiral_phase(duration) / 2,
    }
