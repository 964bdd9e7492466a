"""Precessing sources in the settings, in catalogues and in the API, against LALSimulation's own conversions."""

import logging

import lal
import lalsimulation
import numpy as np
import pytest
from data_cases import SOURCE, configure
from test_catalogues import MOJITO, RADLER, write_csv

import mpirift
from mpirift.config import read_config
from mpirift.errors import InputError
from mpirift.inputs.problem import choose_model, load_problem, with_defaults, with_settled_defaults
from mpirift.inputs.sources import injections
from mpirift.lisa.response import Instrument
from mpirift.parameters.parameter import IN_PLANE_SPINS, VIEW_SPINS
from mpirift.pipeline.inject import inject
from mpirift.pipeline.single import run_identity
from mpirift.pipeline.summary import _truth

SPINS = [f"spin_{n}{axis}" for n in "12" for axis in "xyz"]
ANGLES = {"theta_jn": 0.9, "phi_jl": 4.0, "tilt_1": 1.1, "tilt_2": 2.2, "phi_12": 0.6, "a_1": 0.7, "a_2": 0.4}
COMMON = {name: SOURCE[name] for name in ("mass_1", "mass_2", "luminosity_distance", "psi")} | {
    "ecliptic_longitude": 1.2,
    "ecliptic_latitude": 0.5,
    "reference_phase": 0.3,
    "reference_time": 150000.0,
    "reference_frequency": 5e-4,
}
DATA = "[data]\nduration = 163840\nsample_interval = 20\nf_min = 3e-4\n"
XPHM = "[waveform]\nmodel = IMRPhenomXPHM\n"
START = "[start]\nmass_1 = 3e6\nmass_2 = 1e6\nlisa_time = 150000\n"


def by_lal(values):
    """Return a source in bilby's form in LAL's."""
    iota, *spins = lalsimulation.SimInspiralTransformPrecessingNewInitialConditions(
        *(values[name] for name in ANGLES),
        *(values[name] * lal.MSUN_SI for name in ("mass_1", "mass_2")),
        values["reference_frequency"],
        values["reference_phase"],
    )
    return without(values, *ANGLES) | {"iota": iota} | dict(zip(SPINS, spins, strict=True))


def without(values, *names):
    return {name: value for name, value in values.items() if name not in names}


BILBY = COMMON | ANGLES
LAL = by_lal(BILBY)


def section(name, values):
    return f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in values.items())


def injected(folder, values, model=XPHM):
    config = configure(folder, DATA + model + section("injection", values))
    [injection] = injections(config, choose_model(config), Instrument(), announce=True)
    return injection.source


def problem_of(folder, *sections):
    return load_problem(configure(folder, DATA + "".join(sections)))[1]


def assert_has(source, expected, tolerance=1e-6):
    assert {name: source[name] for name in expected} == pytest.approx(expected, abs=tolerance, rel=0)


def test_every_form_gives_the_same_source(tmp_path):
    source = injected(tmp_path, LAL)
    ours = without(LAL, "reference_phase", "reference_time") | {k: source[k] for k in ("phase", "coalescence_time")}
    for form in (LAL, BILBY, ours):
        assert_has(injected(tmp_path, form), LAL, 1e-4)
        assert_has(injected(tmp_path, form), {name: source[name] for name in (*VIEW_SPINS, "phase")})


def test_what_is_left_out_is_zero_drawn_or_suited_to_the_mass(tmp_path, caplog):
    source = injected(tmp_path, without(LAL, "spin_1y", "spin_2x", "reference_frequency"))
    assert_has(source, {"spin_1x": LAL["spin_1x"], "spin_1y": 0, "spin_2x": 0, "reference_frequency": 6.1e-4}, 1e-12)
    assert "0.00061 Hz" in caplog.text
    source = injected(tmp_path, without(LAL, "reference_frequency"), f"{XPHM}reference_frequency = 4e-4\n")
    assert source["reference_frequency"] == 4e-4
    source = injected(tmp_path, without(BILBY, "theta_jn", "phi_jl", "reference_phase"))
    assert np.hypot(source["spin_1x"], source["spin_1y"]) == pytest.approx(0.7 * np.sin(1.1))
    assert all(f"{name} = " in caplog.messages[-1] for name in ("theta_jn", "phi_jl", "reference_phase"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (section("injection", LAL), r"\[injection\] spin_1x: is for a precessing model such as IMRPhenomXPHM"),
        (f"{XPHM}{section('injection', LAL)}model = IMRPhenomD", r"\[injection\] spin_1x: .* IMRPhenomD has aligned"),
        (f"{START}spin_2y = 0.1", r"\[start\] spin_2y: is for a precessing"),
        (f"{START}[prior]\na_1 = 0, 0.5", r"\[prior\] a_1: is for a precessing"),
        (f"{XPHM}{START}[prior]\ntilt_1 = 0, 0.5", r"\[prior\] tilt_1: takes no prior"),
        (f"{XPHM}{START}spin_1x = 0.8\nspin_1z = 0.8", r"\[start\] spin_1x, spin_1z: .* magnitude 1.13"),
        (f"{XPHM}{START}a_1 = 0.8", r"\[start\] a_2: is missing"),
        (XPHM + section("injection", BILBY | {"a_1": 1.2}), r"\[injection\] a_1: "),
        (XPHM + section("injection", BILBY | {"tilt_1": 60}), r"\[injection\] tilt_1: .*radians"),
        (XPHM + section("injection", BILBY | {"spin_1x": 0.1}), "two forms of the spins"),
        (XPHM + section("injection", BILBY | {"iota": 0.1}), "iota: give either this or theta_jn"),
        (XPHM + section("injection", without(BILBY, "reference_phase") | {"phase": 1}), "bilby calls phase"),
        (XPHM + section("injection", LAL | {"phase": 1}), "phase: give either this or reference_phase"),
        (XPHM + section("injection", LAL | {"lisa_time": 1}), "lisa_time: give either this or reference_time"),
        (XPHM + section("injection", LAL | {"reference_frequency": 0.02}), r"\] reference_frequency: 0.02 Hz is not"),
        (XPHM + section("truth", without(BILBY, "phi_12")), r"\[truth\] phi_12: is missing"),
    ],
)
def test_a_fault_names_the_file_the_key_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"case.ini: .*{message}"):
        problem_of(tmp_path, text)


def test_the_run_takes_the_frequency_of_its_source_and_its_settings_read_back(tmp_path):
    """The second injection has its own default, which the run's must not replace."""
    light = without(LAL, "reference_frequency") | {"mass_1": 1e6, "reference_time": 50000.0}
    text = DATA + XPHM + START + section("injection.a", LAL) + section("injection.b", light)
    config, problem = load_problem(configure(tmp_path, text))
    assert problem.prior.fixed["reference_frequency"] == 5e-4
    assert problem.observation.truths["b"]["reference_frequency"] == 1.2e-3
    (tmp_path / "config.ini").write_text(with_settled_defaults(config, problem).to_ini())
    first, second = (
        run_identity(with_defaults(settings, posed.prior), posed.observation.digest, posed.model)
        for settings, posed in ((config, problem), load_problem(read_config(tmp_path / "config.ini")))
    )
    assert first == second


def test_a_start_takes_either_form_and_fixed_spins_hold_the_tilts(tmp_path):
    expected = {name: value for name, value in injected(tmp_path, LAL).items() if name in (*VIEW_SPINS, "spin_1z")}
    for form in (without(LAL, "iota"), BILBY):
        start = section("start", without(form, "luminosity_distance", "psi"))
        problem = problem_of(tmp_path, XPHM, section("injection", LAL), start, "[prior]\nfixed = spins\n")
        assert_has(problem.start.binary.values, expected)
        assert_has(problem.prior.fixed, expected)
        assert abs(problem.start.lisa_time - 150000) < 1500


@pytest.mark.parametrize("template", [XPHM, ""])
def test_a_written_file_lists_lal_s_parameters_as_the_truth_for_any_template(tmp_path, template):
    text = f"[run]\noutput = {tmp_path}\n{DATA}{section('injection', BILBY)}model = IMRPhenomXPHM"
    path = inject(configure(tmp_path, text))
    problem = load_problem(configure(tmp_path, f"[data]\nfile = {path}\nf_min = 3e-4\n{template}{START}"))[1]
    assert_has(_truth(problem, 150000.0), LAL | BILBY, 1e-5)
    assert_has(injected(tmp_path, {"catalogue": path}), LAL, 1e-5)


def test_a_truth_at_another_frequency_keeps_only_what_precession_leaves_alone(tmp_path):
    problem = problem_of(tmp_path, XPHM, "reference_frequency = 4e-4\n", START, section("injection", BILBY))
    truth = _truth(problem, 150000.0)
    assert_has(truth, {"a_1": 0.7, "mass_1": 3e6, "reference_frequency": 5e-4})
    assert truth.keys().isdisjoint({*SPINS, *VIEW_SPINS, "iota", "tilt_1", "chi_p", "reference_phase"})


def test_an_aligned_truth_has_every_column_of_a_precessing_run(tmp_path):
    aligned = section("injection", SOURCE | {"coalescence_time": 150000, "model": "IMRPhenomXHM"})
    truth = _truth(problem_of(tmp_path, XPHM, START, aligned), 150000.0)
    assert_has(truth, dict.fromkeys((*IN_PLANE_SPINS, "chi_p", "tilt_1"), 0) | {"a_1": 0.5, "theta_jn": 1.0})
    assert {"reference_phase", "reference_time", "reference_frequency"} <= truth.keys()


def test_the_likelihood_takes_every_form(tmp_path):
    likelihood = mpirift.Likelihood(configure(tmp_path, DATA + XPHM + START + section("injection", LAL)).path)
    [truth], best = likelihood.truths.values(), likelihood.inner(likelihood.data, likelihood.data) / 2
    ours = without(truth, *IN_PLANE_SPINS, "reference_phase", "reference_time")
    for form in (LAL, BILBY, ours, truth, without(LAL, "reference_frequency")):
        assert likelihood(form) == pytest.approx(best, rel=1e-4)
    for name in ("spin_1x", "reference_phase", "reference_time"):
        assert likelihood(truth, **{name: 0.1}) == pytest.approx(likelihood(LAL | {name: 0.1}), abs=1e-3)
    assert likelihood(truth | ANGLES, tilt_1=0.2) == pytest.approx(
        likelihood(by_lal(BILBY | {"tilt_1": 0.2})), rel=1e-4
    )
    assert likelihood(ours, phase=ours["phase"] + 1) < 0.9 * best
    for values, message in ((LAL | {"spin_1x": 0.99}, "above 1"), (without(BILBY, "phi_jl"), "missing: phi_jl")):
        with pytest.raises(InputError, match=message):
            likelihood(values)
    aligned = mpirift.Likelihood(
        configure(tmp_path, DATA + section("injection", SOURCE | {"coalescence_time": 1e5})).path
    )
    with pytest.raises(InputError, match="spin_1x is for a precessing model"):
        aligned(truth)


def renamed(values, **names):
    return {names.get(name, name): value for name, value in values.items()}


@pytest.mark.parametrize(
    "row",
    [
        LAL,
        renamed(LAL, spin_1x="s1x", spin_1y="S1Y", spin_2x="a2x", spin_2y="chi_2y", reference_frequency="f_ref"),
        {name.upper().replace("_", " "): value for name, value in LAL.items()},
        BILBY,
        renamed(BILBY, reference_phase="phase"),
        renamed(LAL | BILBY, reference_phase="phase"),
        without(BILBY, "tilt_1") | {"cos_tilt_1": np.cos(1.1)},
        without(BILBY, "tilt_2") | {"spin_2z": 0.4 * np.cos(2.2)},
    ],
)
def test_a_catalogue_gives_its_tilts_under_the_usual_names(tmp_path, row):
    assert_has(injected(tmp_path, {"catalogue": write_csv(tmp_path / "rows.csv", row)}), LAL)


def test_a_row_with_the_lighter_body_first_has_lal_s_signal(tmp_path):
    """SpinTaylorT4 treats the two bodies alike, so it is the judge."""

    def polarisations(source):
        masses = (source[name] * lal.MSUN_SI for name in ("mass_1", "mass_2"))
        view = 1e6 * lal.PC_SI, source["iota"], source["reference_phase"], 0, 0, 0, 20.0, 5e-4, 5e-4, None
        pair = lalsimulation.SimInspiralChooseTDWaveform(
            *masses, *map(source.get, SPINS), *view, lalsimulation.SpinTaylorT4
        )
        return np.array([h.data.data[:1000] for h in pair])

    bilby = BILBY | {"mass_1": 1e6, "mass_2": 3e6}
    first, second = (
        injected(tmp_path, {"catalogue": write_csv(tmp_path / "r.csv", r)}) for r in (bilby, by_lal(bilby))
    )
    assert_has(first, {name: second[name] for name in LAL})
    theirs = polarisations(by_lal(bilby))
    assert first["mass_1"] == 3e6 and abs(polarisations(first) - theirs).max() < 1e-4 * abs(theirs).max()


def test_ldc_s_and_mojito_s_tilts_are_injected_with_a_word_on_what_is_assumed(tmp_path, caplog):
    sangria = RADLER | {"PolarAngleOfSpin1": 1.0, "PolarAngleOfSpin2": 2.0}
    radler = sangria | {"AzimuthalAngleOfSpin1": 0.5, "AzimuthalAngleOfSpin2": 4.0}
    first = RADLER["Spin1"] * np.array([np.sin(1) * np.cos(0.5), np.sin(1) * np.sin(0.5), np.cos(1)])
    mojito = MOJITO | {"PrimarySpinCompX": 0.3, "SecondarySpinCompY": -0.4, "TimeCoalescencePhenomTPHMSSBFrame": 1e5}
    for name, row, expected in (
        ("radler", radler, dict(zip(SPINS, first))),
        ("mojito", mojito, {"spin_1x": 0.3, "spin_1y": 0, "spin_1z": 0.6, "spin_2y": -0.4}),
        ("sangria", sangria, {"spin_1z": first[2]}),
    ):
        source = injected(tmp_path, {"catalogue": write_csv(tmp_path / f"{name}.csv", row)})
        assert_has(source, expected)
        assert f"{name}.csv: its format does not say" in caplog.text
    assert "mojito.csv: has no column spin_1y, spin_2x, so" in caplog.text
    assert np.hypot(source["spin_1x"], source["spin_1y"]) == pytest.approx(np.hypot(*first[:2]))
    assert "azimuths" in caplog.messages[-1]
    caplog.set_level(logging.INFO)
    aligned = injected(tmp_path, {"catalogue": tmp_path / "sangria.csv"}, "")
    assert_has(source, aligned)
    assert "IMRPhenomXPHM would use the tilts" in caplog.text


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (SOURCE | {"chi_p": 0.4}, "does not define them"),
        (SOURCE | {"tilt_1": 1.0}, "no column a_1"),
        (SOURCE | {"a_1": 0.9, "tilt_1": 0.1}, "spin_1z is 0.5, but"),
        (SOURCE | {"a_1": 0.3}, "cosine is 1.66"),
        (LAL | {"spin_1x": 0.99}, "above 1"),
        (LAL | {"spin_1x": ""}, "spin_1x is not a number"),
        (LAL | {"s1x": 0.01}, "both give spin_1x"),
        (LAL | {"a_1": 0.2}, "not the magnitude"),
        (BILBY | {"tilt_1": 60}, "radians"),
    ],
)
def test_a_row_that_does_not_define_its_spins_is_refused(tmp_path, row, message):
    with pytest.raises(InputError, match=f"rows.csv, row 0: .*{message}"):
        injected(tmp_path, {"catalogue": write_csv(tmp_path / "rows.csv", row)})


def test_keys_override_a_row_in_the_form_that_they_belong_to(tmp_path):
    path = write_csv(tmp_path / "rows.csv", injected(tmp_path, BILBY))
    assert_has(injected(tmp_path, {"catalogue": path, "tilt_1": 0.2}), by_lal(BILBY | {"tilt_1": 0.2}))
    assert_has(injected(tmp_path, {"catalogue": path, "spin_1x": 0.1}), LAL | {"spin_1x": 0.1})
    changes = {"phase": 2.0, "coalescence_time": 1e5}
    assert_has(injected(tmp_path, {"catalogue": path} | changes), changes | {"spin_1x": LAL["spin_1x"]})
    with pytest.raises(InputError, match="spin_1x cannot change them"):
        injected(tmp_path, {"catalogue": write_csv(path, BILBY), "spin_1x": 0.1})
