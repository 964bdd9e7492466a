"""The response and the frames, against lisabeta and their own symmetries."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lisabeta.lisa import lisatools, pyresponse

from mpirift.constants import ARM_LENGTH, ASTRONOMICAL_UNIT, YEAR
from mpirift.lisa import frames
from mpirift.lisa.orbits import equal_arm_orbits
from mpirift.lisa.response import Instrument, Track, channel_spectra, mode_responses
from mpirift.lisa.signal import signal_spectra
from mpirift.parameters.binary import Binary
from mpirift.waveforms.harmonics import polarisation_weights
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model

ORBITS = equal_arm_orbits()
MODES = [(2, 2), (2, 1), (3, 3), (3, 2), (4, 4), (4, 3), (5, 5)]
longitudes, latitudes, times = st.floats(0, 2 * np.pi), st.floats(-1.5, 1.5), st.floats(-YEAR, 10 * YEAR)


def transfer(instrument, mode, f, barycentre_time_f, iota, phase, psi, longitude, latitude):
    """A, E and T of a unit spectrum, with time counted at the barycentre."""
    merger = barycentre_time_f[-1]
    arrival = float(frames.lisa_time(instrument.orbits, merger, longitude, latitude))
    track = Track.of(instrument, f, barycentre_time_f[None] - merger, arrival)
    delay_f = np.exp(-2j * np.pi * f * (arrival - merger))[None]
    return channel_spectra(
        track, delay_f[:, None], polarisation_weights((mode,), iota, phase, psi), longitude, latitude
    )


def mismatch(a, b):
    return 1 - np.vdot(a, b).real / (np.linalg.norm(a) * np.linalg.norm(b))


@pytest.mark.parametrize("mode", MODES, ids=str)
@settings(max_examples=8)
@given(st.floats(0.1, 3.0), longitudes, longitudes, longitudes, latitudes, st.floats(0, 2 * YEAR))
def test_response_equals_lisabeta(mode, iota, phase, psi, longitude, latitude, merger):
    f = np.geomspace(1e-4, 0.1, 300)
    time_f = merger - 2e7 * (f / f[0]) ** (-8 / 3)
    delay, *channels = pyresponse.LISAFDresponseTDI3Chan(
        f, time_f, 0.0, *mode, iota, phase, longitude, latitude, psi, TDI="TDIAET", TDIrescaled=False
    ).get_response()
    # lisabeta has the other Fourier sign, and so works with the mirror mode, h_lm = (-1)^l conj(h_l,-m).
    theirs = (-1) ** mode[0] * np.conj(np.array(channels) * np.exp(1j * delay))
    ours = transfer(Instrument(), mode, f, time_f, iota, phase, psi, longitude, latitude)
    for channel in range(3):
        assert mismatch(ours[channel], theirs[channel]) < 1e-10
    # With every frequency counted alike, and not mostly the highest.
    scale_f = np.linalg.norm(theirs, axis=0)
    assert mismatch(ours / scale_f, theirs / scale_f) < 1e-10
    assert np.linalg.norm(ours) == pytest.approx(np.linalg.norm(theirs), rel=1e-6)


def test_second_generation_is_the_first_less_its_echo():
    f, time_f = np.geomspace(1e-4, 0.1, 50), np.linspace(1e6, 2e6, 50)
    first, second = (transfer(Instrument(tdi=tdi), (2, 2), f, time_f, 1.0, 0.2, 0.3, 2.0, 0.4) for tdi in (1.5, 2))
    assert second[:2] == pytest.approx(first[:2] * (1 - np.exp(-8j * np.pi * f * ARM_LENGTH)), rel=1e-5)


def test_wave_along_an_arm_has_a_finite_continuous_response():
    first, second, _ = ORBITS.positions(1e6)
    longitude, latitude = frames.angles(second - first)
    track = Track.of(Instrument(), np.array([1e-3, 1e-2]), np.zeros((1, 2)), 1e6)
    along, beside = (mode_responses(track, longitude + offset, latitude) for offset in (0.0, 1e-5))
    assert along == pytest.approx(beside, abs=1e-4 * abs(beside).max())


@given(times)
def test_orbits_keep_equal_arms_at_one_astronomical_unit(time):
    position_sx = ORBITS.positions(time)
    assert np.linalg.norm(position_sx - np.roll(position_sx, 1, axis=0), axis=1) == pytest.approx(ARM_LENGTH, rel=1e-8)
    angle = 2 * np.pi * time / YEAR
    assert ORBITS.centre(time) == pytest.approx(
        ASTRONOMICAL_UNIT * np.array([np.cos(angle), np.sin(angle), 0]), abs=1e-7
    )


@given(longitudes, latitudes, st.floats(0, np.pi), st.floats(0, 2 * YEAR))
def test_lisa_frame_equals_lisabeta(longitude, latitude, psi, time):
    theirs = lisatools.convert_SSBframe_to_Lframe({"Deltat": time, "lambda": longitude, "beta": latitude, "psi": psi})
    ours = frames.rotate_angles(frames.lisa_axes(ORBITS, time), longitude, latitude, psi)
    assert frames.direction(*ours[:2]) == pytest.approx(frames.direction(theirs["lambda"], theirs["beta"]), abs=1e-7)
    assert np.sin(ours[2] - theirs["psi"]) * np.cos(ours[1]) == pytest.approx(0, abs=1e-7)
    arrival = frames.lisa_time(ORBITS, time, longitude, latitude)
    assert arrival == pytest.approx(theirs["Deltat"], abs=0.06)  # lisabeta stops at first order in the orbital speed
    assert frames.coalescence_time(ORBITS, arrival, longitude, latitude) == pytest.approx(time, abs=1e-6)


def test_reflected_sky_mode_of_the_papers_table_1():
    axes = frames.lisa_axes(ORBITS, 10480000.0)
    reflected = frames.sky_images(*frames.rotate_angles(axes, 0.628, 0.785)[:2])[4]
    assert frames.rotate_angles(axes.T, *reflected)[:2] == pytest.approx((1.199, 0.436), abs=1e-3)


@given(longitudes, st.floats(0.01, 1.5), st.sampled_from([-1, 1]))
def test_sky_mode_numbers_the_images(longitude, latitude, sign):
    images = frames.sky_images(longitude, sign * latitude)
    assert list(frames.sky_mode(*images.T, longitude, sign * latitude)) == list(range(8))


@pytest.mark.parametrize("longitude", [0.3, 0.3 + np.pi])
def test_merger_arrives_with_the_light_delay(longitude):
    merger, model, binary = 1.5e6, load_model("IMRPhenomD"), Binary(4e5, 3e5, 0.0, 0.0)
    source = {
        "luminosity_distance": 1e4,
        "iota": 0.0,
        "phase": 0.0,
        "psi": 0.0,
        "ecliptic_longitude": longitude,
        "ecliptic_latitude": 0.0,
        "coalescence_time": merger,
    }
    f = np.arange(1, 4096) / 16384
    a_f = signal_spectra(
        model.generate(binary, Reach(1e-4, 1e4)),
        model.modes,
        source,
        Instrument(),
        f,
        lambda time: time > merger - 4000,
        epoch=merger - 8000,
    )[0]
    envelope_t = abs(np.fft.ifft(np.append(0, a_f), 16384))
    light_time = -ASTRONOMICAL_UNIT * np.cos(2 * np.pi * merger / YEAR - longitude)
    assert envelope_t.argmax() - 8000 == pytest.approx(light_time, abs=40)  # TDI itself delays by up to four arms
