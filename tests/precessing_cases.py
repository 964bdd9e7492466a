"""Precessing sources in LALSimulation's form, LAL's own polarisations of them, and LISA's response to those in time."""

from typing import NamedTuple

import lal
import lalsimulation
import numpy as np
from scipy import fft
from scipy.interpolate import make_interp_spline
from scipy.optimize import newton
from scipy.special import ndtr

from mpirift.constants import ARM_LENGTH
from mpirift.data.simulate import add_signal
from mpirift.data.time_series import TimeGrid, TimeSeries
from mpirift.lisa.noise import NoiseModel
from mpirift.lisa.response import Instrument
from mpirift.waveforms.harmonics import polarisations
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.lal_form import own_form
from mpirift.waveforms.lal_models import PHENOM_THM_MODES
from mpirift.waveforms.registry import load_model

SPINS = [f"spin_{n}{axis}" for n in "12" for axis in "xyz"]


def tilted_source(total_mass, ratio, spin_1, spin_2, seed=0, reference=0.012):
    """Return a source at 1 Mpc with a random orientation. `reference` is its reference frequency times its mass."""
    rng = np.random.default_rng([15, seed])
    return dict(zip(SPINS, map(float, (*spin_1, *spin_2)), strict=True)) | {
        "mass_1": total_mass / (1 + ratio),
        "mass_2": total_mass * ratio / (1 + ratio),
        "luminosity_distance": 1.0,
        "iota": np.arccos(rng.uniform(-1, 1)),
        "reference_phase": rng.uniform(0, 2 * np.pi),
        "psi": rng.uniform(0, np.pi),
        "ecliptic_longitude": rng.uniform(0, 2 * np.pi),
        "ecliptic_latitude": np.arcsin(rng.uniform(-1, 1)),
        "reference_time": rng.uniform(1e7, 4e7),
        "reference_frequency": reference / (total_mass * lal.MTSUN_SI),
    }


def time_scale(source):
    return (source["mass_1"] + source["mass_2"]) * lal.MTSUN_SI


def frequency_at(source, duration):
    """Return the leading-order (2,2) frequency at a time before the merger."""
    scale, eta = time_scale(source), source["mass_1"] * source["mass_2"] / (source["mass_1"] + source["mass_2"]) ** 2
    return (5 * scale / (256 * eta * duration)) ** (3 / 8) / (np.pi * scale)


def rising(x, low, high):
    """Go from 0 at `low` to 1 at `high`, to within 1e-6."""
    return ndtr((x - (low + high) / 2) * 9.5 / (high - low))


class Polarisations(NamedTuple):
    """The spectra of plus and cross at the frequencies 0, 1, 2... over `period`, of a signal that ends by `end`."""

    period: float
    end: float
    strain_pf: np.ndarray

    @property
    def f(self):
        return np.arange(self.strain_pf.shape[1]) / self.period


def _lal_arguments(source):
    masses = source["mass_1"] * lal.MSUN_SI, source["mass_2"] * lal.MSUN_SI
    view = source["luminosity_distance"] * 1e6 * lal.PC_SI, source["iota"], source["reference_phase"]
    return *masses, *(source[name] for name in SPINS), *view, 0.0, 0.0, 0.0


def _with_modes(modes):
    settings, chosen = lal.CreateDict(), lalsimulation.SimInspiralCreateModeArray()
    for mode in modes:
        lalsimulation.SimInspiralModeArrayActivateMode(chosen, *mode)
    lalsimulation.SimInspiralWaveformParamsInsertModeArray(settings, chosen)
    return settings


def lal_in_time(source, step, f_start, modes):
    """Return the times, and IMRPhenomTPHM's plus - i cross from some co-precessing modes and their mirror images."""
    settings = _with_modes([(ell, sign * m) for ell, m in modes for sign in (1, -1)])
    plus, cross = lalsimulation.SimInspiralChooseTDWaveform(
        *_lal_arguments(source), step, f_start, source["reference_frequency"], settings, lalsimulation.IMRPhenomTPHM
    )
    return float(plus.epoch) + step * np.arange(plus.data.length), plus.data.data - 1j * cross.data.data


def with_orbit_turned(source, angle):
    """Return the source with its bodies further along the orbit, and its spins and observer where they were."""
    first, second = (complex(source[x], source[y]) * np.exp(-1j * angle) for x, y in (SPINS[:2], SPINS[3:5]))
    spins = first.real, first.imag, source["spin_1z"], second.real, second.imag, source["spin_2z"]
    return source | dict(zip(SPINS, spins, strict=True)) | {"reference_phase": source["reference_phase"] + angle}


def phenom_tphm(source, duration, step, modes=PHENOM_THM_MODES, co_rotating=False):
    """Return IMRPhenomTPHM, whole over the last `duration`, extrapolated from a `step` and half of it to none.

    LAL's error is proportional to the step if the first sample, the reference frequency and the peak lie on the grid.
    If `co_rotating`, each co-precessing mode (l, m) keeps only the frequencies that have the sign of -m.
    """
    scale, f_ref = time_scale(source), source["reference_frequency"]

    def time_of(f):
        masses_and_spins = *_lal_arguments(source)[:2], source["spin_1z"], source["spin_2z"]
        return float(lalsimulation.SimIMRPhenomT(*masses_and_spins, 1e22, 0, 20 * scale, f, f, 0, None)[0].epoch)

    reference = time_of(f_ref)
    step = -reference / (round(-reference / step) + 1e-3)
    first = reference - step * (round(max(1.5 * duration + reference, 100 * scale) / step) + 1e-3)
    ln_f = newton(lambda ln_f: time_of(np.exp(ln_f)) - first, np.log(frequency_at(source, -first)), tol=1e-11)
    size = fft.next_fast_len(int((600 * scale + duration / 2 - first) / step))
    index_sf = np.outer([1, -1], np.arange(size // 2))

    def spectrum(n, angle):
        """Return that of plus - i cross at the nth part of the step, at positive and at negative frequencies."""
        t, strain_t = lal_in_time(with_orbit_turned(source, angle), step / n, np.exp(ln_f), modes)
        strain_sf = fft.fft(strain_t * rising(t, first, first + 0.4 * duration), n * size)[index_sf]
        return strain_sf * step / n * np.exp(-2j * np.pi * index_sf * t[0] / (size * step))

    # Mode m turns with the orbit as exp(-i m angle), so a Fourier series in that angle tells the modes apart.
    orders = np.arange(1, max(m for _, m in modes) + 1)
    angles = np.linspace(0, 2 * np.pi, 2 * orders.size + 1, endpoint=False) if co_rotating else np.zeros(1)
    weight_as = np.exp(np.multiply.outer(np.outer(angles, [-1j, 1j]), orders)).sum(axis=2) / angles.size
    positive_f, negative_f = sum(
        (2 * spectrum(2, angle) - spectrum(1, angle)) * (weight_s[:, None] if co_rotating else 1)
        for angle, weight_s in zip(angles, weight_as, strict=True)
    )
    strain_pf = np.array([positive_f + negative_f.conj(), 1j * (positive_f - negative_f.conj())]) / 2
    return Polarisations(size * step, first + size * step, strain_pf)


def phenom_xphm(source, duration, f_max):
    """Return IMRPhenomXPHM, whole over the last `duration`. Each mode fades in at its own frequencies."""
    period, low, high = 5.5 * duration, frequency_at(source, 3.5 * duration), frequency_at(source, 1.7 * duration)
    total = Polarisations(period, duration / 2, np.zeros((2, int(f_max * period)), complex))
    for ell, m in load_model("IMRPhenomXPHM").modes:
        settings = _with_modes([(ell, m)])
        lalsimulation.SimInspiralWaveformParamsInsertPhenomXHMThresholdMband(settings, 0)
        lalsimulation.SimInspiralWaveformParamsInsertPhenomXPHMThresholdMband(settings, 0)
        frequencies = 1 / period, m / 2 * low, f_max, source["reference_frequency"]
        pair = lalsimulation.SimInspiralChooseFDWaveform(
            *_lal_arguments(source), *frequencies, settings, lalsimulation.IMRPhenomXPHM
        )
        for row, series in zip(total.strain_pf, pair, strict=True):
            row += series.data.data[: row.size] * rising(2 / m * total.f, low, high)
    return total


def lal_mismatch(model, source, wave, low, high):
    """Return the relative difference of a model's polarisations from a `wave`, between frequencies times the mass."""
    chosen = (wave.f * time_scale(source) > low) & (wave.f * time_scale(source) < high)
    f, own = wave.f[chosen], own_form(model, source)
    strain_jmf = model.generate(model.binary(own), Reach(f[0], np.inf)).sidebands(f)
    ours_pf = polarisations(model.modes, strain_jmf, own["iota"], own["phase"], 0.0).sum(axis=0)
    ours_pf *= np.exp(-2j * np.pi * f * (own["coalescence_time"] - source["reference_time"]))
    return np.linalg.norm((ours_pf - wave.strain_pf[:, chosen]) * f) / np.linalg.norm(ours_pf * f)


def channels_in_time(wave, source, t):
    """Return A and E of TDI 1.5 at even times, from what each link of the moving constellation sees at each of them."""
    step, orbits = t[1] - t[0], Instrument().orbits
    # The wave is filtered to the samples' band, and interpolated at three times their rate.
    size = fft.next_fast_len(int(3 * wave.period / step), real=True)
    shape_f = rising(wave.f, 0.5 / step, 0.42 / step) * np.exp(2j * np.pi * wave.f * wave.end)
    plus_t, cross_t = fft.irfft(wave.strain_pf * shape_f, size) * size / wave.period
    passing_t = source["reference_time"] + wave.end + wave.period * (np.arange(size) / size - 1)
    near = (passing_t > t[0] - 600) & (passing_t < t[-1] + 600)
    strain = make_interp_spline(passing_t[near], (plus_t + 1j * cross_t)[near] * np.exp(2j * source["psi"]), 5)

    longitude, latitude = source["ecliptic_longitude"], source["ecliptic_latitude"]
    travel_x = -np.array([np.cos(longitude), np.sin(longitude), np.tan(latitude)]) * np.cos(latitude)
    u_x = np.array([np.sin(longitude), -np.cos(longitude), 0.0])
    null_x = u_x - 1j * np.cross(travel_x, u_x)
    knots = np.linspace(t[0], t[-1], 8 + int((t[-1] - t[0]) / 5e4))
    place_stx = make_interp_spline(knots, [orbits.positions(time) for time in knots], 5)(t).swapaxes(0, 1)
    sent, received = ([strain(t - lag - place_tx @ travel_x) for place_tx in place_stx] for lag in (ARM_LENGTH, 0.0))
    delay_f = np.exp(-2j * np.pi * ARM_LENGTH * fft.rfftfreq(t.size, step))

    def link(start, end):
        along_tx = (place_stx[end] - place_stx[start]) / ARM_LENGTH
        change_t = ((along_tx @ null_x) ** 2 * (sent[start] - received[end])).real
        return fft.rfft(change_t / (2 * (1 - along_tx @ travel_x)))

    def round_trip(home, other):
        return link(other % 3, home) + delay_f * link(home, other % 3)

    x, y, z = ((1 - delay_f**2) * (round_trip(home, home + 2) - round_trip(home, home + 1)) for home in range(3))
    return fft.irfft([(z - x) / np.sqrt(2), (x - 2 * y + z) / np.sqrt(6)], t.size)


def sample_times(source, duration):
    """Return even times from a `duration` before the merger to after the ringdown."""
    scale = time_scale(source)
    step = max(8.0, 0.9 * scale)
    size = fft.next_fast_len(int((1.1 * duration + 600 + 200 * scale) / step), real=True)
    return source["reference_time"] - duration + step * np.arange(size)


def residual_snr(name, source, duration, co_rotating=False):
    """Return the SNR of the program's signal less the one in time, over a `duration`, if the signal's SNR is 1000."""
    t, model = sample_times(source, duration), load_model(name)
    if name == "IMRPhenomXPHM":
        wave = phenom_xphm(source, duration, 0.5 / (t[1] - t[0]))
    else:
        wave = phenom_tphm(source, duration, max(0.15 * time_scale(source), duration / 1e5), co_rotating=co_rotating)
    return difference_snr(model, own_form(model, source), t, channels_in_time(wave, source, t))


def difference_snr(model, source, t, other_ct, f_min=1e-4):
    """Return the SNR of the program's signal less some A and E, if those have an SNR of 1000."""
    step, margin = t[1] - t[0], (source["coalescence_time"] - t[0]) / 10
    series = TimeSeries(TimeGrid(t[0], step, t.size), np.zeros((3, t.size)))
    add_signal(series, Instrument(), model, source, f_min)
    window_t, f = rising(t, t[0], t[0] + margin) * rising(t, t[-1], t[-1] - margin), fft.rfftfreq(t.size, step)
    # The band ends below the first null of TDI, at 60 mHz, where the noise is zero.
    band = (f >= f_min) & (f < min(0.4 / step, 0.05))
    ours, theirs = (
        fft.rfft(strain_ct * window_t)[:, band] / np.sqrt(NoiseModel()(f[band])[:2])
        for strain_ct in (series.strain_ct[:2], other_ct)
    )
    return 1000 * np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
