"""Sources as astrophysicists have them: source-frame masses, a redshift, the ICRS, and no orientation."""

import numpy as np
import pytest
from astropy.coordinates import BarycentricMeanEcliptic, SkyCoord
from astropy.cosmology import Planck15
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mpirift.config import read_config
from mpirift.errors import InputError
from mpirift.inputs.problem import load_problem
from mpirift.inputs.sources import injections
from mpirift.io.catalogues import read_population, read_source
from mpirift.lisa.orbits import equal_arm_orbits
from mpirift.lisa.response import Instrument
from mpirift.lisa.signal import arrival_time
from mpirift.lisa.standard_form import standard_form
from mpirift.waveforms.registry import load_model

INSTRUMENT, MODEL = Instrument(equal_arm_orbits(0.0, 0.0), 1.5), load_model("IMRPhenomD")
DATA = "[data]\nstart_time = 1e5\nduration = 2e5\nsample_interval = 50\n[waveform]\nmodel = IMRPhenomD\n"
BARE = "mass_1_source = 2e6\nmass_2_source = 1e6\nredshift = 2\nspin_1z = 0.5\nspin_2z = 0.1\n"
HEADER = "mass_1_source,mass_2_source,redshift,spin_1z,spin_2z"


def settings_of(folder, text):
    (folder / "case.ini").write_text(DATA + text)
    return read_config(folder / "case.ini")


def injected(folder, text):
    return [item.source for item in injections(settings_of(folder, text), MODEL, INSTRUMENT)]


def table(folder, text):
    (folder / "table.csv").write_bytes(text.encode())
    return folder / "table.csv"


@settings(max_examples=20)
@given(z=st.floats(0.01, 30), ra=st.floats(0, 6.28), dec=st.floats(-1.5, 1.5))
def test_the_forms_agree_with_astropy(z, ra, dec):
    distance = Planck15.luminosity_distance(z).value
    source = standard_form({"mass_1_source": 1e5, "redshift": z, "ra": ra, "dec": dec})
    assert (source["mass_1"], source["luminosity_distance"]) == pytest.approx((1e5 * (1 + z), distance), rel=3e-4)
    ours = SkyCoord(
        source["ecliptic_longitude"], source["ecliptic_latitude"], unit="rad", frame=BarycentricMeanEcliptic
    )
    assert ours.separation(SkyCoord(ra, dec, unit="rad")).rad < 1e-9
    by_distance = standard_form({"mass_1_source": 1e5, "luminosity_distance": distance})
    assert by_distance["mass_1"] == pytest.approx(1e5 * (1 + z), rel=3e-4)


def test_what_is_absent_is_isotropic_and_uniform_in_time(tmp_path):
    table(tmp_path, HEADER + "\n2e6,1e6,2,0.5,0.1" * 500)
    sources = injected(tmp_path, "[injection]\ncatalogue = table.csv\nrow = all")
    column = {name: np.array([source[name] for source in sources]) for name in sources[0]}
    share_pn = [
        (1 + np.cos(column["iota"])) / 2,
        (1 + np.sin(column["ecliptic_latitude"])) / 2,
        column["ecliptic_longitude"] / (2 * np.pi),
        column["phase"] / (2 * np.pi),
        column["psi"] / np.pi,
        [(arrival_time(INSTRUMENT, source) - 1e5) / 2e5 for source in sources],
    ]
    assert min(stats.kstest(share_n, "uniform").pvalue for share_n in share_pn) > 1e-3
    assert abs(np.corrcoef(share_pn) - np.eye(6)).max() < 0.17


def test_giving_one_angle_leaves_the_others_and_the_log_names_them(tmp_path, caplog):
    [drawn], [given_iota] = (injected(tmp_path, f"[injection]\n{BARE}{more}") for more in ("", "iota = 0.25"))
    assert given_iota == drawn | {"iota": 0.25}
    assert injected(tmp_path, f"[run]\nseed = 2\n[injection]\n{BARE}")[0]["psi"] != drawn["psi"]
    start = load_problem(settings_of(tmp_path, f"[injection]\n{BARE}[start]\ninjection = yes"))[1].start
    assert (start.binary.mass_1, start.lisa_time) == pytest.approx((6e6, arrival_time(INSTRUMENT, drawn)))
    assert sum(f"drawn: iota = {drawn['iota']:.10g}, phase" in message for message in caplog.messages) == 1


def test_a_start_names_one_of_several_injections(tmp_path):
    both = f"[injection.near]\n{BARE}[injection.far]\n{BARE.replace('= 2' + chr(10), '= 4' + chr(10))}[start]\n"
    binary = load_problem(settings_of(tmp_path, f"{both}injection = Far\nspin_1z = 0"))[1].start.binary
    assert (binary.mass_1, binary.spin_1z, binary.spin_2z) == (1e7, 0, 0.1)
    with pytest.raises(InputError, match=r"\[start\] injection: expected one of near, far, got 'yes'"):
        load_problem(settings_of(tmp_path, f"{both}injection = yes"))


def test_a_key_overrides_both_forms_of_a_row(tmp_path):
    path = table(tmp_path, f"{HEADER},RA,Dec\n1e6,2e6,2,0.1,0.5,1,0.5")
    row, further = read_source(path, 0), read_source(path, 0, {"redshift": 5.0, "ecliptic_latitude": 0.0})
    assert [row[name] for name in ("mass_1", "mass_2", "spin_1z")] == [6e6, 3e6, 0.5]
    assert (further["mass_1"], further["ecliptic_latitude"]) == (1.2e7, 0)
    assert further["ecliptic_longitude"] == row["ecliptic_longitude"]
    assert further["luminosity_distance"] == pytest.approx(Planck15.luminosity_distance(5).value, rel=3e-4)


def test_a_redshift_is_read_in_the_cosmology_of_the_results(tmp_path):
    table(tmp_path, f"{HEADER}\n2e6,1e6,2,0.5,0.1")
    text = f"[prior]\ncosmology = 50, 1\n[injection.a]\n{BARE}[injection.b]\ncatalogue = table.csv"
    einstein_de_sitter = 2 * 299792.458 / 50 * (3 - np.sqrt(3))
    distances = [source["luminosity_distance"] for source in injected(tmp_path, text)]
    assert distances == pytest.approx([einstein_de_sitter] * 2, rel=1e-4)


def test_another_cosmology_keeps_its_distance_and_its_masses(tmp_path):
    row = read_source(table(tmp_path, f"{HEADER},luminosity_distance\n2e6,1e6,2,0.5,0.1,12345"), 0)
    assert (row["mass_1"], row["luminosity_distance"]) == (6e6, 12345)


@pytest.mark.parametrize(
    "text",
    [
        f'id,{HEADER},note\n9007199254740993,2e6,1e6,2.5,0.5,0.1,"a, ""b"" #1"\n',
        f"Seeds\r\n\r\nid;{HEADER.replace(',', ';')};note\r\n"
        '9007199254740993;2e6;1e6;2,5;0,5;0,1;"a, ""b"" #1"\r\n;;;;;;\r\n',
    ],
)
def test_other_columns_are_carried_as_they_are_written(tmp_path, text):
    [row] = read_population(table(tmp_path, text), ())
    assert (row.source["mass_1"], row.carried) == (7e6, {"id": "9007199254740993", "note": 'a, "b" #1'})


@pytest.mark.parametrize(
    "header, cells, message",
    [
        ("inclination", "1", "no column iota, but one called inclination"),
        ("t_c", "1", "no column coalescence_time, but one called t_c"),
        ("ra", "1", "no column dec"),
        ("ra,dec", "120,-30", "its ra is 120; angles must be in radians"),
        ("iota", "", "its iota is not a number"),
    ],
)
def test_nothing_is_drawn_in_place_of_a_column_that_was_meant(tmp_path, header, cells, message):
    with pytest.raises(InputError, match=f"table.csv, row 0: .*{message}"):
        read_population(table(tmp_path, f"{HEADER},{header}\n2e6,1e6,2,0.5,0.1,{cells}"), ())


@pytest.mark.parametrize(
    "text, message",
    [
        (f"[injection]\n{BARE}mass_1 = 3e6", "mass_1: give either this or mass_1_source"),
        (f"[injection]\n{BARE}ra = 1", "dec: is missing"),
        (f"[injection]\n{BARE.replace('redshift = 2', '')}", "give luminosity_distance or redshift"),
        (f"[injection]\n{BARE.replace('redshift = 2', 'redshift = 0')}", "redshift: must lie between"),
        (f"[injection]\n{BARE.replace('2_source', '2')}", "mass_1: is missing"),
        (f"[truth]\n{BARE}", "iota: is missing"),
        ("[start]\nmass_1_source = 2e6\nmass_2_source = 1e6", "redshift: is missing"),
        ("[start]\nmass_1 = 2e6\nmass_2 = 1e6\nredshift = 1", "are redshifted"),
        ("[start]\nrun = a\ninjection = yes", "injection: give either this or run"),
    ],
)
def test_forms_that_clash_or_fall_short(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        settings_of(tmp_path, text)
