"""Convert a precessing source between LALSimulation's parameters and those that the program works with.

The program's count time and phase from the merger, and have the spins in the view frame (see `parameters.spins`).
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mpirift.parameters.forms import SPIN_ANGLES, spin_form
from mpirift.parameters.parameter import IN_PLANE_SPINS, VIEW_SPINS, Source, declared
from mpirift.parameters.spins import frequency_objection, from_spin_angles, lal_spins, view_spins
from mpirift.waveforms.interface import Model, Origin, PrecessingWaveform, Reach, Waveform


def origin_of(model: Model, source: Source) -> Origin:
    """Return the origin of a precessing model's waveform, or raise WaveformError."""
    binary = model.binary(source)
    waveform = model.generate(binary, Reach(binary.reference_frequency, 0.0))
    assert isinstance(waveform, PrecessingWaveform)
    return waveform.origin


def lal_form(columns: Mapping[str, Any], origin: Origin) -> dict[str, Any]:
    """Return LAL's phase, time and in-plane spins, for one source or for columns of them."""
    phase = declared("reference_phase").wrapped(np.pi / 2 - columns["phase"] - origin.azimuth)
    reference = {"reference_phase": phase, "reference_time": columns["coalescence_time"] - origin.time}
    return lal_spins({**columns, **reference}) | reference


def with_lal_form(waveform: Waveform, source: Source) -> Source:
    """Return a source with LAL's parameters too, if its waveform precesses."""
    if not isinstance(waveform, PrecessingWaveform):
        return source
    source = upright(source)
    return source | {name: float(value) for name, value in lal_form(source, waveform.origin).items()}


def own_form(model: Model, values: Source) -> dict[str, float]:
    """Return the `values` with both the program's parameters and LAL's. Where they have both, LAL's count.

    They need `reference_frequency`, either phase, and spins in one of the `SPIN_FORMS`. An in-plane spin that they lack
    is zero. Raise ValueError or WaveformError if the model cannot make the binary.
    """
    source, form = dict(values), spin_form(values) or IN_PLANE_SPINS
    source |= from_spin_angles(source) if form is SPIN_ANGLES else dict.fromkeys(form, 0.0) | source
    if form is IN_PLANE_SPINS:  # The origin does not depend on where the observer is.
        source |= view_spins(source | {"reference_phase": np.pi / 2})
    binary = model.binary(source)
    if objection := model.violation(binary) or frequency_objection(binary, binary.reference_frequency):
        raise ValueError(objection)
    origin = origin_of(model, source)
    # Each of the two phases is the same function of the other.
    known, other = ("reference_phase", "phase") if "reference_phase" in source else ("phase", "reference_phase")
    source[other] = declared(other).wrapped(np.pi / 2 - source[known] - origin.azimuth)
    source |= view_spins(source) if form is IN_PLANE_SPINS else lal_spins(source)
    if "reference_time" in source:
        source["coalescence_time"] = source["reference_time"] + origin.time
    elif "coalescence_time" in source:
        source["reference_time"] = source["coalescence_time"] - origin.time
    return {name: float(value) for name, value in source.items()}


def as_lal_takes_it(model: Model, source: Source) -> dict[str, float]:
    """Return a source with LAL's spins, phase and time in place of the program's, if the model precesses."""
    if not model.is_precessing:
        return dict(source)
    ours = (*VIEW_SPINS, "phase", "coalescence_time")
    return {name: value for name, value in own_form(model, source).items() if name not in ours}


def upright(source: Source) -> dict[str, float]:
    """Return the same source with an inclination from 0 to pi. One beyond that views it from the opposite azimuth."""
    if 0 <= source["iota"] <= np.pi:
        return dict(source)
    if (iota := (source["iota"] + np.pi) % (2 * np.pi) - np.pi) >= 0:
        return {**source, "iota": iota}
    flipped = {name: -source[name] for name in VIEW_SPINS if name in source}
    return {**source, **flipped, "iota": -iota, "phase": declared("phase").wrapped(source["phase"] + np.pi)}
