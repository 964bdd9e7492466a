"""What the tests of the data share: a source, and short ways from text to an observation and its overlaps."""

from pathlib import Path

import numpy as np

from mpirift.config import read_config
from mpirift.data.simulate import fade_in
from mpirift.data.spectrum import Spectrum
from mpirift.inputs.data import load_observation
from mpirift.lisa.signal import arrival_time
from mpirift.parameters.binary import Binary
from mpirift.waveforms.interface import Reach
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


def snr(spectrum, strain_cf):
    return np.sqrt(np.sum(spectrum.weight_cf * abs(strain_cf) ** 2))


def whole_spectrum(observation, epoch=0.0, band=(0.0, np.inf)):
    """Return the spectrum of all the data, with room for a template on either side."""
    room = observation.end_time - observation.start_time
    return Spectrum.of(observation, (observation.start_time - 1.5 * room, observation.end_time + room / 2), epoch, band)


def signal_of(spectrum, source=SOURCE, model="IMRPhenomD"):
    """Return the function that gives a source's template at any frequencies."""
    model = load_model(model)
    return spectrum.signal(model.generate(Binary.of(source), Reach(1e-5, 1e8)), model.modes, source)


def fit(observation, source=SOURCE, model="IMRPhenomD"):
    """Return the spectrum of all the data, and the source's signal as they would show it."""
    spectrum = whole_spectrum(observation, arrival_time(observation.instrument, source))
    f = spectrum.product.grid.frequencies[1:-1]
    return spectrum, spectrum.filled(signal_of(spectrum, source, model)(f) * fade_in(f, observation.f_min), f)


def residual_snr(observation, source=SOURCE, model="IMRPhenomD"):
    spectrum, template_cf = fit(observation, source, model)
    return snr(spectrum, spectrum.strain_cf - template_cf)
