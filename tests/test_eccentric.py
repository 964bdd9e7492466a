"""An eccentric signal, whose harmonics each get LISA's response at their own time."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from precessing_cases import Polarisations, channels_in_time, difference_snr, sample_times
from waveform_cases import binary_of, needs_pyseobnr

from mpirift.constants import DAY
from mpirift.data.simulate import simulation_reach
from mpirift.waveforms.harmonics import distinct_modes, polarisations, radial_orders
from mpirift.waveforms.interface import FixedModel, Reach
from mpirift.waveforms.registry import load_model

SWUNG = str(Path(__file__).with_name("eccentric_model.py"))


def source_of(total_mass, eccentricity):
    angles = {"iota": 0.9, "phase": 0.4, "psi": 1.1, "ecliptic_longitude": 2.0, "ecliptic_latitude": -0.4}
    times = dict.fromkeys(("coalescence_time", "reference_time"), 2e7)
    binary = binary_of(total_mass, 0.4, 0.5, -0.2, eccentricity=eccentricity, anomaly=1.0)
    return binary.values | angles | times | {"luminosity_distance": 1.0}


def residual_snr(model, source, duration):
    """The response in time takes each whole mode, and knows nothing of its harmonics."""
    t, reach = sample_times(source, duration), simulation_reach(1e-4, duration)
    wave = Polarisations(4 * duration, duration / 2, np.zeros((2, int(2 * duration / (t[1] - t[0]))), complex))
    whole = replace(model, modes=distinct_modes(model.modes))
    strain_mf = whole.generate(model.binary(source), reach, exact=True).spectra(wave.f[1:])
    wave.strain_pf[:, 1:] = polarisations(whole.modes, strain_mf[None], source["iota"], source["phase"], 0).sum(axis=0)
    # The same reach gives the same series, so that a model's jitter does not count.
    fixed = FixedModel("", model.modes, model.generate(model.binary(source), reach, exact=True))
    return difference_snr(fixed, source, t, channels_in_time(wave, source, t))


@pytest.mark.parametrize(
    ("name", "total_mass", "eccentricity", "days"),
    [(SWUNG, 8e6, 0.1, 60), (SWUNG, 2e6, 0.05, 30), pytest.param("SEOBNRv5EHM", 8e6, 0.08, 60, marks=needs_pyseobnr)],
)
def test_residual_is_below_one_at_an_snr_of_1000(name, total_mass, eccentricity, days):
    assert residual_snr(load_model(name), source_of(total_mass, eccentricity), days * DAY) < 1


def test_harmonics_have_the_sizes_and_times_of_the_orbit():
    """At first order, (1 + e cos l) exp(4 i e sin l) has the harmonics 5 e / 2 and -3 e / 2."""
    model, binary = load_model(SWUNG, ((2, 2),)), binary_of(2e6, 0.4, 0.5, -0.2, eccentricity=0.004)
    waveform, f = model.generate(binary, Reach(1e-5, 30 * DAY)), np.linspace(0.002, 0.006, 2001) / binary.time_scale
    orders, time_mf = radial_orders(model.modes), waveform.times(f)
    below_mf, above_mf = waveform.spectra(f - 1e-9), waveform.spectra(f + 1e-9)
    for j, size in ((1, 2.5), (-1, 1.5)):
        m, chosen = orders.index(j), 1700 if j > 0 else 100
        assert -np.angle(above_mf / below_mf)[m, chosen] / (4e-9 * np.pi) == pytest.approx(
            time_mf[m, chosen], rel=0.003
        )
        # By the stationary phase, |h|^2 df/dt is the square of the amplitude in time.
        main = np.searchsorted(time_mf[0], time_mf[m, chosen])
        power_mf = abs(above_mf) ** 2 / np.gradient(time_mf, axis=1)
        eccentricity = 0.004 * (0.005 / (f[main] * binary.time_scale)) ** (19 / 18)
        assert np.sqrt(power_mf[m, chosen] / power_mf[0, main]) == pytest.approx(size * eccentricity, rel=0.03)


def test_orbit_that_is_too_eccentric_for_too_long_is_refused_with_a_limit_that_passes():
    model, binary = load_model(SWUNG), binary_of(8e6, 0.4, 0.5, -0.2, eccentricity=0.1)
    objection = model.objection(binary, Reach(1e-5, 120 * DAY))
    days = float(objection.split()[1])
    assert 20 < days < 120
    assert model.objection(binary, Reach(1e-5, 0.98 * days * DAY)) is None
    assert load_model("IMRPhenomTHM").objection(binary, Reach(1e-5, 120 * DAY)) is None
