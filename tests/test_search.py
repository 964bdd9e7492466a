"""The blind search: what it finds, what it rejects, and what subtraction leaves."""

import csv
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpirift.checkpoints.schema import read_search, search_tree
from mpirift.config import read_config
from mpirift.config.sections.search import SearchSection
from mpirift.constants import ARM_LENGTH
from mpirift.data.spectrum import Spectrum
from mpirift.errors import InputError, NoSignalError
from mpirift.inputs.data import load_observation
from mpirift.inputs.problem import choose_model
from mpirift.io.catalogues import read_source
from mpirift.io.result import Result, load_result
from mpirift.io.writer import write_data
from mpirift.lisa.response import AET_FROM_XYZ
from mpirift.parameters.binary import Binary, component_masses
from mpirift.parameters.intervals import HEADLINE
from mpirift.parameters.parameter import intrinsic_parameters
from mpirift.parameters.prior import Prior
from mpirift.pipeline import dispatch as program
from mpirift.pipeline.catalogue import catalogue_row
from mpirift.report.command import report
from mpirift.runtime.checkpoint import CHECKPOINT_FORMAT, Checkpoint
from mpirift.runtime.pool import SerialPool
from mpirift.runtime.status import Stopped
from mpirift.search.bank import BankRanges, Sensitivity, build_bank
from mpirift.search.follow_up import fit_from_afar
from mpirift.search.inspirals import holes, loudest_inspiral
from mpirift.search.scan import NOISE_LEVEL, SNR, FilterSegment, scan
from mpirift.search.search_space import SearchSpace
from mpirift.search.search_state import Candidate, SearchState
from mpirift.search.trigger_loop import TriggerLoop
from mpirift.waveforms.interface import Reach
from mpirift.waveforms.registry import load_model

SIMULATED = "duration = 4 d\nsample_interval = 20"
NOISY = f"{SIMULATED}\nnoise = gaussian"


def merger(name, lisa_time, distance, mass_1=3e6, mass_2=1e6):
    return (
        f"[injection.{name}]\nmass_1 = {mass_1}\nmass_2 = {mass_2}\nspin_1z = 0.5\nspin_2z = 0.2\niota = 1\n"
        f"phase = 0.7\npsi = 0.4\necliptic_longitude = 1.2\necliptic_latitude = 0.5\nlisa_time = {lisa_time}\n"
        f"luminosity_distance = {distance}\n"
    )


def configure(folder, data=NOISY, rest="", search=""):
    path = folder / "blind.ini"
    path.write_text(
        f"[run]\noutput = {folder / 'run'}\neffective_samples = 300\n[data]\n{data}\n[noise]\npsd = SciRDv1\n"
        f"[waveform]\nmodel = IMRPhenomD\n[search]\ntotal_mass = 1e6, 1e8\n{search}\n{rest}"
    )
    return read_config(path)


def observe(config):
    return load_observation(config, choose_model(config))


def judge_triggers(config, observation, state=None, checkpoint=lambda: None):
    state = state or SearchState()
    TriggerLoop(
        SearchSpace.of(config, observation, choose_model(config)), observation, SerialPool(), state, checkpoint
    ).run()
    return state


def add_kick(observation, time, decay, size):
    """A test mass gains a velocity, as in LISA Pathfinder's glitches. The delays are those of Michelson TDI."""

    def velocity(n_arms):
        since = np.maximum(observation.series.grid.times(slice(None)) - time - n_arms * ARM_LENGTH, 0) / decay
        return size * (1 - (1 + since) * np.exp(-since))

    x, y = velocity(0) - velocity(4), 2 * (velocity(3) - velocity(1))
    observation.series.strain_ct[:] += AET_FROM_XYZ @ np.array([x, y, 0 * x])


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    return observe(
        configure(tmp_path_factory.mktemp("noise"), "duration = 8 d\nsample_interval = 10\nnoise = gaussian")
    )


@pytest.fixture(scope="module")
def bank(noise):
    return build_bank(BankRanges((1e2, 1e10), (5e5, 5e7), (0.1, 1), (-0.9, 0.9), (-0.9, 0.9)), noise, SerialPool())


@settings(max_examples=12)
@given(st.floats(5.5, 7.0), st.floats(0.1, 1), st.floats(-0.9, 0.9), st.floats(-0.9, 0.9))
def test_some_template_has_most_of_any_binarys_snr(noise, bank, log_chirp_mass, mass_ratio, spin_1z, spin_2z):
    binary = Binary(*component_masses(10**log_chirp_mass, mass_ratio), spin_1z, spin_2z)
    f, sensitivity = np.arange(1e-4, 0.03, 1e-5), Sensitivity.of(noise)
    root_weight_f = np.sqrt(np.interp(f, *sensitivity) / f)
    signal_f = load_model("IMRPhenomXAS").generate(binary, Reach(1e-4, 1e7)).spectra(f)[0] * root_weight_f
    template_nf = np.array(
        [
            t.strain(f) * (t.f_k[0] <= f) * (f <= t.f_k[-1]) * root_weight_f
            for t in bank
            if 1 / 3 < t.binary.chirp_mass / binary.chirp_mass < 3
        ]
    )
    overlap_n = abs(np.fft.fft(template_nf * signal_f.conj(), 8192)).max(axis=1)
    assert (overlap_n / np.linalg.norm(template_nf, axis=1)).max() > 0.78 * np.linalg.norm(signal_f)


def test_noise_gives_chi_squared_with_four_degrees_of_freedom(noise, bank):
    segment, template = FilterSegment.of(noise, (noise.start_time + 1e5, noise.end_time - 3e4), 0.04), bank[0]
    band = segment.filter.within(template.f_k[0], template.f_k[-1])
    snr_squared_t = segment.series(band, template.strain(band.f))[1]
    assert (snr_squared_t.mean(), snr_squared_t.var()) == pytest.approx((4, 8), rel=0.12)


def test_noise_above_its_psd_raises_no_triggers(noise, bank):
    louder = replace(noise, series=replace(noise.series, strain_ct=3 * noise.series.strain_ct))
    [(_, trigger_nd)] = scan(louder, bank, [(1e5, 5e5)], 7.0, SerialPool())
    assert trigger_nd.size == 0
    [(_, trigger_nd)] = scan(louder, bank[:5], [(1e5, 5e5)], 3.0, SerialPool())
    assert np.median(trigger_nd[:, NOISE_LEVEL]) == pytest.approx(9, rel=0.15)


@pytest.mark.parametrize(("mass_1", "mass_2"), [(2.2e6, 1.4e5), (8e5, 3e5), (1e7, 4e6)])
def test_a_fit_leaves_the_prior_of_a_template_whose_chirp_mass_is_far_off(tmp_path, mass_1, mass_2):
    config = configure(tmp_path, SIMULATED, merger("loud", 3e5, 2e4))
    observation, model = observe(config), choose_model(config)
    values = {"mass_1": mass_1, "mass_2": mass_2, "spin_1z": 0.0, "spin_2z": 0.0, "lisa_time": 299950.0}
    fit = fit_from_afar(config, observation, model, values, SerialPool())
    assert Binary.of(fit.source).chirp_mass == pytest.approx(Binary(3e6, 1e6, 0, 0).chirp_mass, rel=1e-3)


def test_pure_noise_gives_no_posterior(tmp_path):
    with pytest.raises(NoSignalError, match="no signal found"):
        program.run(configure(tmp_path), SerialPool())
    assert not list(tmp_path.rglob("posterior.dat"))


def test_glitches_are_not_mergers(tmp_path):
    config = configure(tmp_path)
    observation = observe(config)
    add_kick(observation, 5e4, 30, 1e-19)
    add_kick(observation, 1.5e5, 1000, 3e-18)
    observation.series.strain_ct[0, 14_000] += 1e-19
    glitches = sorted(judge_triggers(config, observation).candidates, key=lambda candidate: candidate.lisa_time)
    assert [glitch.verdict for glitch in glitches] == ["glitch"] * 3
    assert all(glitch.t_first < time < glitch.t_last for glitch, time in zip(glitches, (5e4, 1.5e5, 2.8e5)))


def test_a_blind_run_cuts_out_a_louder_glitch_and_resumes_from_either_config(tmp_path):
    observation = observe(configure(tmp_path, rest=merger("a", 3e5, 2e5)))
    add_kick(observation, 2.5e5, 100, 3e-18)
    write_data(tmp_path / "data.h5", observation, "test")
    config = configure(tmp_path, "file = data.h5")
    assert program.run(config, SerialPool())
    posterior, saved = load_result(tmp_path / "run").posterior, read_config(tmp_path / "run/config.ini")
    assert abs(posterior["mass_1"].mean() - 3e6) < 4 * posterior["mass_1"].std() < 1e6
    [(first, last)] = saved.data.gaps
    assert first < 2.5e5 < last < 2.6e5 and saved.start.parameters["lisa_time"] == pytest.approx(3e5, abs=60)
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "run").rglob("*.h5")}
    assert program.run(config, SerialPool()) and program.run(saved, SerialPool())
    assert written == {path: path.stat().st_mtime_ns for path in written}


def test_a_time_picks_the_quiet_merger_from_the_subtraction_artefacts_of_a_loud_one(tmp_path):
    config = configure(
        tmp_path,
        rest=merger("loud", 3e5, 2e4) + merger("quiet", 2.6e5, 8e5, 2e6, 1.5e6) + "[start]\nlisa_time = 2.55e5\n",
    )
    observation, state, saved = observe(config), SearchState(), []
    judge_triggers(config, observation, state, lambda: saved.append(search_tree(state)))
    assert [round(found.lisa_time, -3) for found in state.having("merger")] == [3e5, 2.6e5]
    assert SearchSpace.of(config, observation, choose_model(config)).times == (2.55e5 - 21600, 2.55e5 + 21600)
    halfway = next(tree for tree in saved if tree["search"]["candidates"])
    assert (
        judge_triggers(config, observation, read_search(Checkpoint(CHECKPOINT_FORMAT, {}, halfway))).candidates
        == state.candidates
    )


def test_all_sources_are_each_fitted_as_if_alone(tmp_path):
    config = configure(tmp_path, SIMULATED, merger("a", 2.8e5, 6e4, 4e6, 2e6) + merger("b", 3e5, 3e4), "sources = all")
    assert program.run(config, SerialPool())
    with open(tmp_path / "run/catalogue.csv") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["lisa_time"]) for row in rows] == pytest.approx([2.8e5, 3e5], abs=5)
    residual = Spectrum.of(observe(configure(tmp_path, "file = run/residual.h5")), (0, 3.4e5), 3e5)
    assert np.sum(residual.weight_cf * abs(residual.strain_cf) ** 2) < 1 < 1e-4 * float(rows[0]["snr"]) ** 2
    assert "source_01" in report(tmp_path / "run")
    table = tmp_path / "run/catalogue.csv"
    table.write_text(table.read_text().replace(",", ";"))
    with pytest.raises(InputError, match="catalogue.csv: is not as the search wrote it"):
        report(tmp_path / "run")
    # A sub-folder's own settings give the data that it saw.
    summary = load_result(tmp_path / "run/source_00").summary
    alone = program.prepare(read_config(tmp_path / "run/source_00/config.ini"))[1].observation
    assert alone.digest == summary["data_digest"] and summary["residual"]["residual_snr"] < 1
    assert abs(alone.series.strain_ct[:, 14_900:]).max() < 1e-2 * abs(alone.series.strain_ct).max()


def test_the_catalogue_and_the_last_lines_carry_each_sources_warnings(tmp_path, caplog):
    """The model lacks the source's higher modes, so it leaves a residual."""
    rest = merger("a", 3e5, 4e5) + "model = IMRPhenomXHM\n"
    config = configure(tmp_path, SIMULATED, rest, "sources = all\nmin_snr = 40")
    with caplog.at_level("INFO", "mpirift"):
        assert program.run(config, SerialPool())
    with open(tmp_path / "run/catalogue.csv") as file:
        [row] = csv.DictReader(file)
    assert "RESIDUAL [waveform] model" in row["warnings"]
    assert re.match(r"DO NOT TRUST source_00.*residual", caplog.messages[-1])
    assert read_source(tmp_path / "run/catalogue.csv", 0)["mass_1"] == float(row["mass_1"])


def test_the_default_bank_reaches_3e8_solar_masses_by_adding_to_that_of_format_1(tmp_path):
    """That one must come first and stay as it was, since stored triggers name their templates by number."""
    rest = merger("heavy", 2.5e5, 2e3, 2.3e8, 6e7).replace("1z = 0.5", "1z = -0.3") + "model = IMRPhenomXHM\n"
    config = replace(configure(tmp_path, NOISY.replace("= 20", "= 200"), rest), search=None)
    observation, released = observe(config), replace(config, search=SearchSection(total_mass=(1e5, 1e8)))
    now, then = (SearchSpace.of(each, observation, choose_model(each)).bank_ranges for each in (config, released))
    assert now[:1] == then
    light, heavy = (build_bank(ranges, observation, SerialPool()) for ranges in now)
    assert len(heavy) < 30
    [(_, light_nd)], [(_, heavy_nd)] = (
        scan(observation, part, [(0, observation.end_time)], 7.0, SerialPool()) for part in (light, heavy)
    )
    assert heavy_nd[:, SNR].max() > max(20, 1.5 * light_nd[:, SNR].max(initial=0))


def test_a_search_that_is_still_scanning_has_a_report(tmp_path):
    config = configure(tmp_path, search="sources = all")
    with pytest.raises(Stopped):
        program.run(replace(config, run=replace(config.run, wall_time=1e-3)), SerialPool())
    assert "no catalogue yet" in report(tmp_path / "run")
    with pytest.raises(InputError, match="name a sub-folder"):
        report(tmp_path / "run", lisa_rift=True)
    (tmp_path / "run/config.ini").unlink()
    with pytest.raises(InputError, match="holds a search"):
        report(tmp_path / "run")


def test_the_catalogue_follows_a_longitude_across_zero(tmp_path, monkeypatch):
    posterior = dict.fromkeys(HEADLINE, np.linspace(-0.1, 0.12, 221) % (2 * np.pi))
    prior = Prior.of(intrinsic_parameters(), {}).to_summary()
    summary = {"snr": 20, "log_bayes_factor": 150, "converged": True, "prior": prior}
    monkeypatch.setattr("mpirift.pipeline.catalogue.load_result", lambda folder: Result(folder, posterior, summary))
    row = catalogue_row(Candidate("merger", 0, 20, 0, 0), load_model("IMRPhenomD"), tmp_path)
    assert [row[f"ecliptic_longitude_{end}"] for end in ("05", "median", "95")] == pytest.approx([-0.089, 0.01, 0.109])


@pytest.mark.parametrize(
    "search, rest, message",
    [
        ("start_time = 1 yr", "", "outside the data"),
        ("", "[start]\nlisa_time = 1 yr", r"\[start\] lisa_time: .* outside the data"),
        ("", "[start]\nmass_1 = 2e6\nmass_2 = 1e6\nlisa_time = 1e5", "nothing to do"),
        ("neighbours = list.csv", "", "needs a"),
        ("", "[prior]\nchirp_mass = 1e3, 1e4", "no binary within"),
        ("", "[prior]\nfixed = sky", "lacks ecliptic_longitude"),
    ],
)
def test_settings_that_a_search_cannot_use(tmp_path, search, rest, message):
    with pytest.raises(InputError, match=message):
        program.run(configure(tmp_path, rest=rest, search=search), SerialPool())


def test_an_inspiral_that_a_gap_cuts_off_is_not_taken_for_a_heavier_merger(tmp_path):
    config = configure(tmp_path, f"{NOISY}\ngaps = 292000 to 320000", merger("a", 3e5, 6e4))
    [found] = judge_triggers(config, observe(config)).having("merger")
    assert found.lisa_time == pytest.approx(3e5, abs=4000)
    assert Binary.of(found.source).chirp_mass == pytest.approx(1.465e6, rel=0.1)


@pytest.mark.parametrize("mass, days_left, distance", [(1e5, 12, 2000), (5e5, 2, 15000), (2e6, 0.1, 40000)])
def test_the_filter_for_inspirals_recovers_most_of_the_snr(tmp_path, mass, days_left, distance):
    source = merger("a", (20 + days_left) * 86400, distance, mass, mass / 3)
    config = configure(tmp_path, "duration = 20 d\nsample_interval = 40\nchannels = A, E", source)
    observation = observe(config)
    ranges = BankRanges((mass / 4, mass), (1e4, 1e8), (0.1, 1.0), (-0.9, 0.9), (-0.9, 0.9))
    found = loudest_inspiral(observation, ranges, holes(observation)[-1], SerialPool())
    recent = Spectrum.of(observation, (8 * 86400, 20 * 86400), 0.0)
    assert 0.85 < found.snr / np.sqrt(recent.inner(recent.strain_cf, recent.strain_cf)) < 1.05
    assert found.lisa_time / 86400 - 20 == pytest.approx(days_left, rel=0.3)


def test_an_inspiral_that_has_not_merged_is_found_analysed_and_subtracted(tmp_path):
    config = configure(
        tmp_path, SIMULATED, merger("a", 4.3e5, 15000, 1.5e6, 5e5) + merger("b", 2e5, 1e5), "sources = all"
    )
    assert program.run(config, SerialPool())
    result = load_result(tmp_path / "run/source_01")
    first, last = np.quantile(result.posterior["lisa_time"], [0.05, 0.95])
    assert first < 4.3e5 < last and f"{first:.0f} to {last:.0f} s" in result.summary["alert"]
    assert not load_result(tmp_path / "run/source_00").summary["alert"]
    residual = Spectrum.of(observe(configure(tmp_path, "file = run/residual.h5")), (0, 3.5e5), 3e5)
    assert residual.inner(residual.strain_cf, residual.strain_cf) < 1 < 1e-2 * result.summary["snr"] ** 2
