"""Convert a precessing source between LALSimulation's parameters and those that the program works with.

The program's count time and phase from the merger, and have the spins in the view frame (see `parameters.spins`).
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mpirift.parameters.parameter import IN_PLANE_SPINS, VIEW_SPINS, Source, declared
from mpirift.parameters.spins import lal_spins, view_spins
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
    """Return the `values` with the view frame's spins, and with `phase` and `coalescence_time` in place of LAL's.

    They need `reference_frequency` and either phase. An in-plane spin that they lack is zero.
    """
    source = dict.fromkeys(IN_PLANE_SPINS, 0.0) | dict(values)
    # The origin does not depend on where the observer is.
    origin = origin_of(model, source | view_spins(source | {"reference_phase": np.pi / 2}))
    if "reference_phase" in source:
        source["phase"] = declared("phase").wrapped(np.pi / 2 - source["reference_phase"] - origin.azimuth)
    if "reference_time" in source:
        source["coalescence_time"] = source["reference_time"] + origin.time
    spins = view_spins(source | {"reference_phase": np.pi / 2 - source["phase"] - origin.azimuth})
    found = {name: source[name] for name in ("phase", "coalescence_time") if name in source} | spins
    return {**values, **{name: float(value) for name, value in found.items()}}


def upright(source: Source) -> dict[str, float]:
    """Return the same source with an inclination from 0 to pi. One beyond that views it from the opposite azimuth."""
    if 0 <= source["iota"] <= np.pi:
        return dict(source)
    if (iota := (source["iota"] + np.pi) % (2 * np.pi) - np.pi) >= 0:
        return {**source, "iota": iota}
    flipped = {name: -source[name] for name in VIEW_SPINS if name in source}
    return {**source, **flipped, "iota": -iota, "phase": declared("phase").wrapped(source["phase"] + np.pi)}
