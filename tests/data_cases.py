"""What the tests of the data share: a source, and short ways from text to an observation and its overlaps."""

from functools import partial
from pathlib import Path

import numpy as np

from mpirift.config import read_config
from mpirift.inputs.data import load_observation
from mpirift.likelihood.windowing import Windowing
from mpirift.lisa.signal import arrival_time, signal_spectra
from mpirift.parameters.binary import Binary
from mpirift.waveforms.registry import load_model

BLIND_CATALOGUE = Path(__file__).parent.parent / "configs/sangria_blind.csv"
SOURCE = {
    "mass_1": 3e6,
    "mass_2": 1e6,
    "spin_1z": 0.5,
    "spin_2z": 0.2,
    "luminosity_distance": 30000.0,
    "iota": 1.0,
    "phase": 0.7,
    "psi": 0.4,
    "ecliptic_longitude": 1.2,
    "ecliptic_latitude": 0.5,
    "coalescence_time": 600000.0,
}
WEEK = "[data]\nduration = 655360\nsample_interval = 10\n"


def injection(name="injection", **changes):
    return f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in (SOURCE | changes).items())


def configure(folder, text):
    (folder / "case.ini").write_text(text)
    return read_config(folder / "case.ini")


def observe(folder, text, model="IMRPhenomD"):
    return load_observation(configure(folder, text), load_model(model))


def signal_of(observation, source, model="IMRPhenomD"):
    """Return a source's signal, as `Windowing.corrected` takes a best fit."""
    model = load_model(model)
    reach = Windowing(observation).reach(observation.start_time, arrival_time(observation.instrument, source))
    waveform = model.generate(Binary.of(source), reach)
    return partial(signal_spectra, waveform, model.modes, source, observation.instrument)


def fit(observation, source=SOURCE, model="IMRPhenomD", corrected=True, windowing=None):
    """Return the spectrum of all the data, and the source's template for it."""
    signal, merger = signal_of(observation, source, model), arrival_time(observation.instrument, source)
    windowing = windowing or Windowing(observation)
    spectrum = windowing.spectrum(observation.start_time, observation.end_time, merger)
    spectrum = windowing.corrected(spectrum, signal) if corrected else spectrum
    return spectrum, signal(spectrum.f, spectrum.window, merger)


def snr(spectrum, strain_cf):
    return np.sqrt(np.sum(spectrum.weight_cf * abs(strain_cf) ** 2))


def residual_snr(observation, source=SOURCE, model="IMRPhenomD", corrected=True):
    spectrum, template_cf = fit(observation, source, model, corrected)
    return snr(spectrum, spectrum.strain_cf - template_cf)
