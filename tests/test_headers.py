"""A table's header is followed, or the message says which names it has and which it needs."""

import logging

import numpy as np
import pytest
from data_cases import SOURCE, WEEK, injection, observe

from mpirift.errors import InputError
from mpirift.io.catalogues import read_source
from mpirift.io.psd_tables import read_psd
from mpirift.io.recording import read_recording
from mpirift.lisa.noise import NoiseModel
from mpirift.lisa.response import Instrument

F = np.geomspace(5e-5, 0.05, 60)
A, _, T = NoiseModel()(F)
ROW = ",".join(map(str, SOURCE.values()))
FOREIGN = "m1,m2,chi1,chi2,dist,inc,phi,pol,lambda,beta,tc"


def save(folder, header, *columns):
    np.savetxt(folder / "table.txt", np.column_stack(columns), header=header, comments="")
    return folder / "table.txt"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{FOREIGN}\n{ROW}", "its header names m1, m2, chi1, .*, tc; it needs mass_1, mass_2, spin_1z"),
        (f"My list\n# name,{FOREIGN}\nfirst,{ROW}", "its header names name, m1, .*; it needs mass_1"),
        (f"{FOREIGN.replace('pol', 'psi').replace('inc', 'iota')}\n{ROW}", "no column mass_1 or.*columns are m1, m2"),
        (f"{','.join(SOURCE).replace('mass_1', 'mass_1_source')}\n{ROW}", "no column mass_1; .* are mass_1_source"),
        (f"{','.join(SOURCE)}\n{ROW},1", "12 columns, but its header has 11 names: mass_1"),
        (f"name,{','.join(SOURCE)}\na,b,{ROW}\nc,{ROW}", "line 2: 13 columns, but 12 names: name, mass_1"),
        (f"name,{','.join(SOURCE)}\nsource #1,{ROW}\nc,{ROW}", "line 2: 1 columns, but 12 names"),
        (",".join(SOURCE), "no rows of numbers follow its header"),
        (ROW, "it has 11 columns and no header; it needs mass_1"),
    ],
)
def test_a_catalogue(tmp_path, text, message):
    (tmp_path / "table.csv").write_text(text + "\n")
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_source(tmp_path / "table.csv", 0)


@pytest.mark.parametrize("name", ["a;b", "a\tb", '"a, b"', '"source #1"', '"3C 273; core"'])
@pytest.mark.parametrize("header", [",".join(SOURCE), ",".join(SOURCE).replace("_", " ").title()])
def test_a_name_in_the_first_row_does_not_renumber_the_rows(tmp_path, name, header):
    (tmp_path / "table.csv").write_text(f"name,{header}\n{name},{ROW}\nsecond,2{ROW}\n")
    assert read_source(tmp_path / "table.csv", 0) == SOURCE


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        ("nu S1 S2 S3 S4", (F, A, A, T, T), "its header names nu, S1, S2, S3, S4; it needs the columns f, A, E, T"),
        ("noise freq", (A, F), "its header names noise, freq; it needs"),
        ("A E nu", (A, A, F), "its header names A, E, nu; it needs"),
        ("nu X", (F, A), "PSD of X, Y or Z"),
        ("nu T", (F, T), "no PSD for channel A, only for T"),
        ("f A1 A2", (F, A, A), "more than one PSD for a channel"),
    ],
)
def test_a_psd_table(tmp_path, header, columns, message):
    with pytest.raises(InputError, match=f"table.txt: .*{message}"):
        read_psd((save(tmp_path, header, *columns),), Instrument(), 1e-4, 0.04)


@pytest.mark.parametrize(
    ("header", "factor", "message"),
    [("nu S1 S2", 2, "names nu, S1, S2; the columns are read as f, A, E"), ("f A EE", 1, "of A is read, and not EE")],
)
def test_the_log_says_how_unknown_names_of_a_psd_are_read(tmp_path, caplog, header, factor, message):
    caplog.set_level(logging.INFO)
    psd, _ = read_psd((save(tmp_path, header, F, A, 2 * A),), Instrument(), 1e-4, 0.04)
    assert psd(F)[1] / A == pytest.approx(factor)
    assert message in caplog.text


def test_data_columns(tmp_path, caplog):
    series = observe(tmp_path, WEEK.replace("655360", "40000\nstart_time = 570000") + injection()).series
    t, (a, e, null) = series.grid.times(slice(None)), series.strain_ct
    for header, columns in [("sec c1 c2 c3 c4", (t, a, e, null, null)), ("t E A null", (t, e, a, null))]:
        with pytest.raises(InputError, match=f"names {', '.join(header.split())}; it needs the columns t, X, Y, Z"):
            read_recording(save(tmp_path, header, *columns), 0.0)
    caplog.set_level(logging.INFO)
    read = read_recording(save(tmp_path, "sec c1 c2 c3", t, a, e, null), 0.0)
    np.testing.assert_array_equal(read.series.strain_ct, series.strain_ct)
    assert "names sec, c1, c2, c3; the columns are read as t, A, E, T" in caplog.text
