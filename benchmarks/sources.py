"""The analyses that speed.py times, as configuration files."""

import configparser
from dataclasses import dataclass, field

import numpy as np

from mpirift.constants import DAY, YEAR
from mpirift.lisa.noise import NoiseModel
from mpirift.lisa.response import Instrument
from mpirift.lisa.signal import arrival_time, signal_spectra
from mpirift.parameters.binary import Binary
from mpirift.parameters.parameter import SOURCE_PARAMETERS
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import guide_model, load_model


@dataclass(frozen=True)
class Case:
    """One source in simulated data. With an `snr`, the distance is scaled to give it, and there is noise."""

    name: str
    model: str
    duration: float
    sample_interval: float
    parameters: tuple
    snr: float | None = None
    #: The likelihood calls that lisabeta's sampler needs for 20,000 effective samples, where that has been measured.
    peer_calls: float | None = None
    extra: dict = field(default_factory=dict)
    f_min: float = 1e-4

    @property
    def source(self):
        source = dict(zip(SOURCE_PARAMETERS, self.parameters)) | self.extra
        if self.snr is not None:
            model, f = (
                guide_model(load_model(self.model)),
                np.geomspace(1e-4, min(0.5 / self.sample_interval, 0.055), 2000),
            )
            waveform = model.generate(Binary.of(source), Reach(f[0], self.duration))
            strain_cf = signal_spectra(waveform, model.modes, source, Instrument(), f, lambda time: time > 0)
            snr = np.sqrt(4 * np.trapezoid((abs(strain_cf) ** 2 / NoiseModel("SciRDv1")(f)).sum(axis=0), f))
            source["luminosity_distance"] *= snr / self.snr
        return source

    def write_config(self, path, data=None, **sections):
        """Write the settings that simulate the data or, given the file `data`, that analyse it from a rough start.

        `sections` add keys, and one that is None is left out.
        """
        source, parser = self.source, configparser.ConfigParser()
        simulated = {
            "duration": self.duration,
            "sample_interval": self.sample_interval,
            "noise": "gaussian" if self.snr else "none",
        }
        parser.read_dict(
            {
                "run": {"output": path.with_suffix("")},
                "data": {"f_min": self.f_min, **({"file": data} if data else simulated)},
                **({} if data else {"injection": source}),
                "noise": {"psd": "SciRDv1"},
                "waveform": {"model": self.model},
                "start": {
                    "mass_1": 1.01 * source["mass_1"],
                    "mass_2": 0.992 * source["mass_2"],
                    "spin_1z": source["spin_1z"] + 0.05,
                    "spin_2z": source["spin_2z"] - 0.05,
                    "lisa_time": round(arrival_time(Instrument(), source)) + 25,
                    **self.extra,
                },
                "prior": {"luminosity_distance": "100, 3e6"},
            }
        )
        for name, keys in sections.items():
            if keys is None:
                parser.remove_section(name)
            else:
                parser.read_dict({name: keys})
        with open(path, "w") as file:
            parser.write(file)
        return path


TABLE_1 = (3.375e6, 1.126e6, 0.6, 0.25, 49410, 0.785, 0.628, 0.449, 0.628, 0.785, 10480000)
TABLE_2 = (1.757e6, 1.3e6, 0.51, 0.14, 33700, 1.835, 4.228, 1.242, 2.278, 0.293, 6712404.5)
PAPER = [
    Case("Table 1, 4 months", "IMRPhenomXHM", 11141120, 5, TABLE_1, peer_calls=7.7e6),
    Case("Table 2, 1 year", "IMRPhenomD", 365 * DAY, 5, TABLE_2, peer_calls=17e6),
]


def short(model):
    """Six days of a source that every model covers, without noise. Extra parameters lie a quarter up their ranges."""
    loaded = load_model(model)
    limits = {name: loaded.parameters[name].limits for name in loaded.extra_names}
    extra = {name: low + (high - low) / 4 for name, (low, high) in limits.items()}
    parameters = 6e6, 2e6, 0.4, 0.2, 1e5, 0.9, 2.1, 0.3, 4.0, -0.4, 400000
    return Case("8e6, 6 days", model, 491520, 10, parameters, extra=extra, f_min=3e-4)


def assorted(model, seed):
    """Sources across the range of use. Their spins and angles are drawn afresh for each seed."""
    rng = np.random.default_rng(seed)
    for name, total, ratio, snr, duration, step in (
        ("3e5, SNR 300, 1 year", 3e5, 0.4, 300, YEAR, 5),
        ("2e6, SNR 30, 1 week", 2e6, 0.25, 30, 7 * DAY, 5),
        ("1e6, equal, SNR 100, 1 month", 1e6, 0.98, 100, 30 * DAY, 5),
        ("2e7, SNR 3000, 1 month", 2e7, 0.15, 3000, 30 * DAY, 10),
        ("5e6, SNR 1000, 10 years", 5e6, 0.6, 1000, 10 * YEAR, 20),
    ):
        orientation = np.arccos(rng.uniform(-1, 1)), rng.uniform(0, 2 * np.pi), rng.uniform(0, np.pi)
        sky = rng.uniform(0, 2 * np.pi), np.arcsin(rng.uniform(-1, 1))
        yield Case(
            name,
            model,
            round(duration / step) * step,
            step,
            (
                total / (1 + ratio),
                total * ratio / (1 + ratio),
                *rng.uniform(-0.8, 0.8, 2),
                1e4,
                *orientation,
                *sky,
                round(0.9 * duration),
            ),
            snr,
        )
