"""LDC's catalogues, against the values that its notebooks print and the signal that lisabeta makes of them."""

import logging

import h5py
import lal
import lalsimulation
import numpy as np
import pytest
from data_cases import BLIND_CATALOGUE, SOURCE, WEEK, configure, injection, observe
from lisabeta.lisa import lisa
from scipy.special import ndtr
from waveform_cases import mismatch

from mpirift.errors import InputError
from mpirift.io.catalogues import read_source, read_sources
from mpirift.lisa.noise import NoiseModel
from mpirift.lisa.response import Instrument
from mpirift.lisa.signal import signal_spectra
from mpirift.parameters.binary import Binary, chirp_mass, frequency_before_merger
from mpirift.pipeline.inject import inject
from mpirift.waveforms.harmonics import polarisation_weights
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.lal_models import MEGAPARSEC
from mpirift.waveforms.registry import load_model

RADLER = {
    "Mass1": 2599137.035,
    "Mass2": 1242860.685,
    "Spin1": 0.7534821857,
    "Spin2": 0.621587528,
    "PolarAngleOfSpin1": 0.0,
    "PolarAngleOfSpin2": 0.0,
    "EclipticLongitude": 3.5091,
    "Redshift": 5.7309,
    "EclipticLatitude": 0.2926963268,
    "Distance": 56.00578366,
    "InitialPolarAngleL": 1.8554,
    "InitialAzimuthalAngleL": 1.6533019,
    "PhaseAtCoalescence": 6.2478972656,
    "CoalescenceTime": 24960000.0,
}
MOJITO = {
    "PrimaryMassSSBFrame": 4e6,
    "SecondaryMassSSBFrame": 2e6,
    "PrimarySpinCompZ": 0.6,
    "SecondarySpinCompZ": 0.2,
    "LuminosityDistance": 3e4,
    "RightAscension": 5.17,
    "Declination": 0.11,
    "InclinationAngle": 0.8,
    "PolarisationAngle": np.pi / 2,
    "PhaseReferenceSourceFrame": 2.0,
    "TimeCoalescencePhenomTPHMSSBFrame": 8e6,
}


def write_csv(path, *rows):
    path.write_text("".join(",".join(map(str, line)) + "\n" for line in (rows[0], *(row.values() for row in rows))))
    return path


def test_sangria_signal_0_has_the_catalogue_angles_and_not_the_paper_s():
    source = read_source(BLIND_CATALOGUE, 0)
    assert [source[name] for name in ("spin_1z", "spin_2z", "iota", "psi", "luminosity_distance")] == pytest.approx(
        [0.509774, 0.139479, 1.306490, np.pi - 1.242722, 33703.05401], abs=2e-6
    )


def test_a_row_gives_lisabeta_s_signal_with_no_freedom_in_time_or_phase(tmp_path):
    source = read_source(write_csv(tmp_path / "radler.csv", RADLER), None)
    f, model = np.linspace(2e-4, 8e-3, 2000), load_model("IMRPhenomD")
    ours_cf = signal_spectra(model.generate(Binary.of(source), Reach(1e-4, 1e7)), model.modes, source, Instrument(), f)
    parameters = {
        "m1": RADLER["Mass1"],
        "m2": RADLER["Mass2"],
        "chi1": RADLER["Spin1"],
        "chi2": RADLER["Spin2"],
        "dist": 56005.78366,
        "inc": 1.2245321256,
        "psi": -0.204445979,
        "phi": RADLER["PhaseAtCoalescence"],
        "lambda": 3.5091,
        "beta": RADLER["EclipticLatitude"],
        "Deltat": RADLER["CoalescenceTime"],
    }
    tdi = lisa.GenerateLISATDIFreqseries_SMBH(
        parameters, f, minf=1e-4, maxf=0.1, approximant="IMRPhenomD", TDI="TDIAET", TDIrescaled=False
    )[(2, 2)]
    theirs_cf, psd_f = np.conj([tdi["chan1"], tdi["chan2"]]), NoiseModel()(f)[0]
    assert np.sum(abs(ours_cf[:2] - theirs_cf) ** 2 / psd_f) < 1e-6 * np.sum(abs(theirs_cf) ** 2 / psd_f)


def test_every_layout_gives_the_same_source(tmp_path):
    expected = read_source(write_csv(tmp_path / "radler.csv", RADLER), 0)
    in_mpc = RADLER | {"Distance": 56005.78366}
    with h5py.File(tmp_path / "radler.h5", "w") as file:
        file.create_group("H5LISA/GWSources/MBHB-0").update(RADLER | {"Approximant": "D", "hphcData": np.ones((9, 3))})
    row = np.rec.fromrecords([tuple(in_mpc.values())], names=list(in_mpc))
    with h5py.File(tmp_path / "sangria.h5", "w") as file:
        file["sky/mbhb/cat"] = row.reshape(1, 1)
    with h5py.File(tmp_path / "spritz.h5", "w") as file:
        file["sky/cat"] = row.reshape(())
    write_csv(tmp_path / "named.csv", {"Name": "first"} | {key.lower(): value for key, value in in_mpc.items()})
    write_csv(tmp_path / "ours.csv", dict(expected))
    np.save(tmp_path / "named.npy", np.rec.fromrecords([("first", *in_mpc.values())], names=["Name", *in_mpc]))
    for name in ("radler.h5", "sangria.h5", "spritz.h5", "named.csv", "ours.csv", "named.npy"):
        assert read_source(tmp_path / name, None) == pytest.approx(expected, rel=1e-12)
    swapped = {key.translate(str.maketrans("12", "21")): value for key, value in RADLER.items()}
    assert read_source(write_csv(tmp_path / "swapped.csv", swapped), 0) == pytest.approx(
        {**expected, "phase": (expected["phase"] + np.pi) % (2 * np.pi)}
    )


def test_mojito_angles_are_equatorial(tmp_path):
    from astropy.coordinates import SkyCoord

    with h5py.File(tmp_path / "mojito.h5", "w") as file:
        file.create_group("Binaries").update({name: [value, value] for name, value in MOJITO.items()})
    source = read_source(tmp_path / "mojito.h5", 1)
    place, north = (SkyCoord(5.17, dec, unit="rad").barycentricmeanecliptic for dec in (0.11, 0.111))
    # psi = pi/2 points north, and a position angle runs from north through east, as psi does from west through north.
    assert [source[name] for name in ("ecliptic_longitude", "ecliptic_latitude", "psi")] == pytest.approx(
        [place.lon.rad, place.lat.rad, (np.pi / 2 + place.position_angle(north).rad) % np.pi], abs=1e-5
    )


@pytest.mark.parametrize(
    ("masses", "spins", "duration"),
    [((4e6, 2e6), (0.6, 0.2), 8e6), ((3e6, 1e7), (-0.5, 0.95), 6e7), ((2e6, 2e6), (0.9, -0.3), 2e5)],
)
def test_a_mojito_row_gives_lal_s_signal_with_no_freedom_in_time_or_phase(tmp_path, masses, spins, duration):
    scale, epoch = sum(masses) * lal.MTSUN_SI, 97729089.327664
    # With the starting frequency as its reference, LAL's (2,2) phase is zero at the first sample: put the epoch there.
    step, f_start = scale / 2, frequency_before_merger(chirp_mass(*masses), duration)
    plus, _ = lalsimulation.SimIMRPhenomTHM(
        *np.multiply(masses, lal.MSUN_SI), *spins, MEGAPARSEC, 0.8, step, f_start, f_start, 2.0, None
    )
    duration = -float(plus.epoch)
    row = MOJITO | dict(zip(MOJITO, (*masses, *spins))) | {"TimeCoalescencePhenomTPHMSSBFrame": duration}
    source = read_source(write_csv(tmp_path / "mojito.csv", row), 0)
    binary, model = Binary.of(source), load_model("IMRPhenomTHM")
    t = epoch - source["coalescence_time"] + step * np.arange(plus.data.length)
    late, f = t > -4000 * scale, np.linspace(0.02, 0.14, 100) / scale
    tapered = (plus.data.data * ndtr((t / scale + 3000) / 200))[late]
    theirs_f = step * np.exp(-2j * np.pi * np.outer(f, t[late])) @ tapered
    weight_m = polarisation_weights(model.modes, source["iota"], source["phase"], 0.0)[:, 0]
    assert mismatch(theirs_f, weight_m @ model.generate(binary, Reach(f[0], 1e7)).spectra(f)) < 1e-4
    assert 5 < (source["coalescence_time"] - epoch - duration) / scale < 35


@pytest.mark.parametrize(
    ("aligned", "tilt"),
    [
        (SOURCE, {"spin_1x": 0.7}),
        (SOURCE, {"Spin2y": -0.1}),
        (SOURCE, {"a1x": 0.3}),
        (SOURCE, {"chi_p": 0.4}),
        (SOURCE, {"tilt_1": 1.0}),
        (SOURCE, {"cos_tilt_2": 0.5}),
        (SOURCE, {"a_1": 0.8}),
        (SOURCE, {"PolarAngleOfSpin1": 1.0}),
        (RADLER, {"Spin1x": 0.2}),
        (MOJITO, {"SecondarySpinCompY": 0.2}),
        (MOJITO, {"PrimarySpinParameter": 0.9}),
    ],
)
def test_a_precessing_source_makes_no_signal_but_may_start_a_run(tmp_path, caplog, aligned, tilt):
    path, [(name, value)] = write_csv(tmp_path / "tilted.csv", aligned | tilt), tilt.items()
    with pytest.raises(InputError, match=rf"\[injection\] catalogue: .*tilted.csv, row 0: .*\({name} = {value:g}\)"):
        observe(tmp_path, f"{WEEK}[injection]\ncatalogue = tilted.csv")
    assert read_source(path, 0).items() >= read_source(write_csv(tmp_path / "aligned.csv", aligned), 0).items()
    assert caplog.messages == [
        f"{path}, row 0: its spins are tilted ({name} = {value:g}); only their aligned parts are used"
    ]


def test_columns_that_show_no_tilt_are_no_fault(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    row = SOURCE | {"spin_2z": -0.2, "spin_1x": 0, "spin_1y": "", "a_2": 0.2, "tilt_2": 3.1416, "cos_tilt_2": -1}
    assert read_sources(write_csv(tmp_path / "ours.csv", row), "all")["0"]["spin_2z"] == -0.2
    assert read_sources(write_csv(tmp_path / "ldc.csv", RADLER), "all")["0"]["spin_1z"] == RADLER["Spin1"]
    assert read_sources(write_csv(tmp_path / "e.csv", SOURCE | {"a_1": 9}), "all", extra=["a_1"])["0"]["a_1"] == 9
    assert not caplog.messages


def test_ldc_s_tilts_are_projected_and_the_log_says_so_once(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    path = write_csv(tmp_path / "ldc.csv", *2 * [RADLER | {"PolarAngleOfSpin1": np.pi / 3}])
    for source in (*read_sources(path, "all").values(), read_source(path, 0)):
        assert source["spin_1z"] == pytest.approx(RADLER["Spin1"] / 2)
    assert [(record.levelname, "aligned parts" in record.message) for record in caplog.records] == [("INFO", True)]


@pytest.mark.parametrize(
    ("change", "n_truths", "warning"),
    [
        (lambda group: group.update(spin_1x=0.7), 1, "spin_1x = 0.7"),
        (lambda group: group.update(note=[1.0, 2.0]), 0, "not used as the truth"),
        (lambda group: group.pop("iota"), 0, "no column iota"),
        (lambda group: group.attrs.pop("name"), 0, "not used as the truth"),
    ],
)
def test_a_data_file_s_own_list_never_stops_a_run(tmp_path, caplog, change, n_truths, warning):
    path = inject(configure(tmp_path, f"[run]\noutput = {tmp_path}\n{WEEK}{injection()}"))
    with h5py.File(path, "a") as file:
        change(file["mpirift/sources/0"])
    truths = observe(tmp_path, f"[data]\nfile = {path}").truths.values()
    assert [{name: truth[name] for name in SOURCE} for truth in truths] == n_truths * [SOURCE]
    assert warning in caplog.text


def test_extra_parameters_go_through_a_catalogue_as_the_model_spells_them(tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text(BLIND_CATALOGUE.with_name("model_dephasing.py").read_text().replace('"dephasing"', '"Beta"'))
    source = SOURCE | {"Beta": 0.01}
    write_csv(tmp_path / "sources.csv", source)
    text = f"[run]\noutput = {tmp_path}\n[waveform]\nmodel = mine.py\n{WEEK}[injection]\ncatalogue = sources.csv"
    path = inject(configure(tmp_path, text))
    assert observe(tmp_path, f"[data]\nfile = {path}").truths == {"injection": source}
    for override, expected in (("", source), ("beta = 0.02", source | {"Beta": 0.02})):
        text = f"[data]\nfile = {path}\n[truth]\ncatalogue = sources.csv\n{override}"
        assert observe(tmp_path, text, str(plugin)).truths == {"truth": expected}


def test_a_misspelt_key_of_the_truth_is_reported(tmp_path, caplog):
    observe(tmp_path, f"{WEEK}noise = gaussian\n[truth]\ncatalogue = {BLIND_CATALOGUE}\nrow = 0\nmass1 = 2e6")
    assert "[truth] mass1 is not used: IMRPhenomD has no such parameter; did you mean mass_1?" in caplog.text


def test_faults_name_the_cause(tmp_path):
    for path, row, message in [
        (BLIND_CATALOGUE, None, "lists 6 sources; choose one"),
        (BLIND_CATALOGUE, 6, "no row 6"),
        (write_csv(tmp_path / "a.csv", {k: v for k, v in RADLER.items() if k != "Spin2"}), 0, "no column Spin2"),
        (write_csv(tmp_path / "b.csv", RADLER | {"Mass2": ""}), 0, "Mass2 is not a number"),
        (write_csv(tmp_path / "d.csv", RADLER | {"Mass1": "#REF!"}, RADLER), 0, "line 2: .#REF!. is not a number"),
        (write_csv(tmp_path / "c.csv", RADLER | {"Spin1": 7}), 0, "spins within"),
        (write_csv(tmp_path / "e.csv", RADLER | {"EclipticLatitude": 16.8}), 0, "latitude is 16.8; angles must be"),
        (write_csv(tmp_path / "f.csv", SOURCE | {"iota": 57}), 0, "iota is 57; angles must be in radians"),
        (write_csv(tmp_path / "g.csv", SOURCE | {"luminosity_distance [Gpc]": 30}), 0, "distance is in Gpc"),
        (write_csv(tmp_path / "h.csv", SOURCE | {"psi (deg)": 3}), 0, "psi is in deg"),
        (write_csv(tmp_path / "i.csv", SOURCE | {"Mass_1": 4e6}), 0, "names mass_1 more than once"),
        (write_csv(tmp_path / "j.csv", SOURCE | {"spin_1x": "O.7"}), 0, "'O.7' is not a number"),
        (tmp_path / "absent.csv", 0, "no such file"),
    ]:
        with pytest.raises(InputError, match=message):
            read_source(path, row)
