"""The configuration file: what users type gives the right value, or a message that names the key and the cause."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpirift.config import read_config
from mpirift.config.config import SECTIONS
from mpirift.config.keys import key_names
from mpirift.errors import InputError

ROOT = Path(__file__).parent.parent
CLEAN = """[run]
seed = 7
[data]
file = inputs/day one.h5
channels = A, E
gaps = 1 d to 31 h, 100 to 200
[waveform]
modes = 22, 21, 33
[prior]
spin_1z = -0.5, 0.9
distance = comoving_volume
"""


def read(folder, text, name="case.ini"):
    (folder / name).write_bytes(text.encode())
    return read_config(folder / name)


def test_values_paths_and_defaults(tmp_path):
    config = read(tmp_path, CLEAN)
    assert config.data.file == tmp_path / "inputs/day one.h5"
    assert (config.run.output, config.run.label, config.run.seed) == (Path.cwd() / "runs/case", "case", 7)
    assert config.data.gaps == ((100, 200), (86400, 111600))
    assert config.waveform.modes == ((2, 2), (2, 1), (3, 3))
    assert (config.prior.parameters["spin_1z"], config.prior.parameters.get("spin_2z"), config.start) == (
        (-0.5, 0.9),
        None,
        None,
    )


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "   ; see [x] = 1\n\n"),
        lambda text: text.replace("\n", "\t# note\n    "),
        lambda text: text.replace(" = ", ":"),
        lambda text: text.replace("A, E", "e a").replace("-0.5, 0.9", "[\N{MINUS SIGN}0.5 9e-1]"),
        lambda text: text.replace("22, 21, 33", "(3,3), (2, 2), (2,1)").replace("A, E", "AE"),
        lambda text: text.replace("[data]", "[ Data ]").replace("seed", "SEED").replace("comoving_v", "Comoving V"),
        lambda text: text.replace("inputs/day one.h5", '"inputs/day one.h5"'),
    ],
)
def test_other_spellings_read_the_same(tmp_path, retype):
    assert read(tmp_path, retype(CLEAN)) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[run]\nefective_samples = 5", r"\[run\] efective_samples: unknown key; did you mean effective_samples\?"),
        ("[priors]\nsky = isotropic", r"\[priors\]: unknown section; did you mean prior\?"),
        ("[DEFAULT]\nseed = 2", "unknown section"),
        ("[run]\nf_min = 1e-4", r"belongs in \[data\]"),
        ("[prior]\ndistnce = volume", "did you mean distance"),
        ("[start]\nmass1 = 3e6\nmass_2 = 1e6", "mass1: unknown key; did you mean mass_1"),
        ("[run]\nseed = 1\nSeed = 2", "seed: the key appears twice"),
        ("[run]\n[RUN]", "appears twice"),
        ("[injection]\n[injection]", r"\[injection.first\]"),
        ("seed = 1", "line 1.*before the first"),
        ("[run]\nseed 1", "line 2: expected 'key = value'"),
        ("[run]\nseed =   ; later", "has no value"),
        ("[run]\nseed = 1.5", "whole number"),
        ("[run]\neffective_samples = 20.000", "ambiguous"),
        ("[run]\nwall_time = 1:30", "HH:MM:SS"),
        ("[start]\nspin_1z = 0,6", "decimals with a point"),
        ("[start]\nlisa_time = nan", "finite"),
        ("[start]\nmass_1 = 1e6\nmass_2 = 2e6", "heavier"),
        ("[start]\necliptic_longitude = 200\necliptic_latitude = 0", "radians"),
        ("[prior]\nmass_ratio = 1, 10", "mass_2 / mass_1"),
        ("[prior]\nspin_1z = 0.5, -0.5", "lower bound comes first"),
        ("[data]\nf_min = 0.1\nf_max = 0.01", "above f_min"),
        ("[data]\nchannels = X, Y, Z", "A, E and T"),
        ("[data]\ngaps = 5, 7", "START to END"),
        ("[data]\ngaps = 20 to 20.3 d", "ambiguous: write its start as '20 d' or '20 s'"),
        ("[injection]\ncatalogue = a.csv\nrow = []", "row: the list .* is empty"),
        ("[truth]\nrow = 1", "catalogue: is missing"),
        ("[truth]\nlisa_time = 1\ncoalescence_time = 2", "either this or lisa_time"),
        ("[noise]\npsd = SciRD", "did you mean SciRDv1"),
        ("[waveform]\nmodes = 21, 33", "must include 22"),
        ("[injection]\nmass_1 = 3e6", "mass_2: is missing"),
        ("; nothing", "empty"),
    ],
)
def test_faults_name_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"case.ini.*{message}"):
        read(tmp_path, text)


def test_missing_and_binary_files(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_config(tmp_path / "absent.ini")
    (tmp_path / "data.h5").write_bytes(b"\x89HDF\r\n")
    with pytest.raises(InputError, match="UTF-8"):
        read_config(tmp_path / "data.h5")


@pytest.mark.parametrize(
    ("text", "seconds"), [("3600", 3600), ("1:30:00", 5400), ("2-00:00:01", 172801), ("1.5 h", 5400), ("2d", 172800)]
)
def test_durations(tmp_path, text, seconds):
    assert read(tmp_path, f"[run]\nwall_time = {text}").run.wall_time == seconds


@pytest.mark.parametrize(
    ("text", "gap"),
    [("0 to 2 h", (0, 7200)), ("100 to 2 h", (100, 7200)), ("1 s to 2h", (1, 7200)), ("1\tTO 2 s", (1, 2))],
)
def test_gaps_whose_start_can_be_read_in_only_one_way(tmp_path, text, gap):
    assert read(tmp_path, f"[data]\ngaps = {text}").data.gaps == (gap,)


def test_extra_keys_pass_only_if_the_model_declares_them(tmp_path):
    config = read(tmp_path, "[prior]\nBeta_ppE = 0, 0.1")
    assert config.parameters("prior", ["beta_ppE"]) == {"beta_ppE": (0, 0.1)}
    assert config.parameters("start", []) == {}
    with pytest.raises(InputError, match="did you mean beta_pp\\?"):
        config.parameters("prior", ["beta_pp"])


def test_identity_holds_only_what_changes_the_samples(tmp_path):
    config = read(tmp_path, CLEAN)
    longer = replace(
        config,
        run=replace(config.run, effective_samples=10**5, output=tmp_path, wall_time=5.0),
        data=replace(config.data, file=Path("/moved.h5")),
    )
    assert longer.identity() == config.identity()
    assert read(tmp_path, CLEAN.replace("= 7", "= 8")).identity() == config.identity() | {"run.seed": "8"}


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    label=st.text("a #;\"'%$=:[]<\\é", min_size=1),
    f_min=st.floats(1e-5, 1),
    spins=st.lists(st.floats(-1, 1), min_size=2, max_size=2),
)
def test_any_settings_read_back_equal_from_another_folder(tmp_path_factory, label, f_min, spins):
    config = read(tmp_path_factory.mktemp("first"), CLEAN)
    config = replace(
        config,
        run=replace(config.run, label=label),
        data=replace(config.data, f_min=f_min),
        prior=replace(config.prior, parameters=config.prior.parameters | {"spin_2z": tuple(sorted(spins))}),
    )
    assert read(tmp_path_factory.mktemp("second"), config.to_ini(), "copy.ini") == config


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.ini")), ids=lambda path: path.name)
def test_shipped_configs_read_back_equal(tmp_path, path):
    config = read_config(path)
    assert read(tmp_path, config.to_ini()) == config


@pytest.mark.parametrize("name", SECTIONS)
def test_the_manual_lists_exactly_the_keys(name):
    parts = [part for page in ROOT.glob("docs/*.md") for part in page.read_text().split("\n## ")[1:]]
    tables = "".join(part for part in parts if f"[{name}]" in part.partition("\n")[0])
    listed = [key for cell in re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE) for key in re.findall("`(.*?)`", cell)]
    assert sorted(listed) == sorted(key_names(SECTIONS[name]))


def test_reading_a_config_imports_nothing_heavy():
    code = "import sys, mpirift.config; print(*{'numba', 'lal', 'h5py', 'mpi4py', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == ""
