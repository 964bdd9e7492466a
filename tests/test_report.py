"""Reports of finished and unfinished runs, comparisons, LISA-RIFT's files, and the numbers behind the figures."""

import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from analysis_cases import TRUTH
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from report_cases import LABEL, copied, finished

import mpirift
from mpirift.checkpoints.schema import analysis_tree
from mpirift.constants import SOLAR_MASS
from mpirift.errors import InputError
from mpirift.lisa import frames
from mpirift.parameters.intervals import unwrapped
from mpirift.parameters.parameter import SKY_PARAMETERS, Parameter, intrinsic_parameters
from mpirift.parameters.prior import Prior
from mpirift.report.check import list_checks, verdict
from mpirift.report.command import compare, report
from mpirift.report.comparison import normalised_bias, write_comparison
from mpirift.report.corner import Layer, corner
from mpirift.report.lisa_rift import write_lisa_rift
from mpirift.report.page import OPEN, WARN, Page
from mpirift.report.run_view import read_run
from mpirift.report.scale import Scale
from mpirift.report.signal_figures import Strains
from mpirift.report.sky_figure import sky_figure
from mpirift.report.style import paper_style
from mpirift.report.tables import interval_table
from mpirift.runtime.checkpoint import encode, read_checkpoint
from mpirift.runtime.status import WriteError
from mpirift.sky.islands import find_islands
from mpirift.sky.localisation import Localisation

OF_THE_DATA = {"whitened", "strain"}
FIGURES = {
    "masses_and_spins",
    "chirp_mass_and_sky",
    "extrinsic",
    "grid_points",
    "sky",
    "iterations",
    "convergence",
    "time",
    *OF_THE_DATA,
}


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.addresses = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def figures(monkeypatch):
    """Collect a page's figures by name, without the cost of drawing them."""
    made = {}
    monkeypatch.setattr(Page, "figure", lambda page, name, figure, caption: made.update({name: figure}))
    return made


def interrupted(factory, n_iterations):
    """Return the healthy run as a kill in the middle of the next iteration would have left it."""
    folder = copied(factory, "healthy")
    state = read_run(folder).state
    history, grid = state.history, state.history.grids[n_iterations]
    grid.done_n[grid.size // 2 :], grid.value_ns[grid.size // 2 :] = False, np.nan
    history = replace(history, grids=history.grids[: n_iterations + 1], iterations=history.iterations[:n_iterations])
    tree = analysis_tree(replace(state, history=history, audits=[]))
    (folder / "checkpoint.h5").write_bytes(encode(read_checkpoint(folder).identity, tree))
    for name in ("summary.json", "posterior.dat", "result.hdf5"):
        (folder / name).unlink()
    return folder


def lose_the_data(folder):
    settings = (folder / "config.ini").read_text()
    (folder / "config.ini").write_text(re.sub(r"\[data][^[]*", "[data]\nfile = moved.h5\n", settings))


def test_a_report_is_whole_self_contained_and_shows_the_label_as_typed(tmp_path_factory):
    folder = copied(tmp_path_factory, "healthy")
    text = report(folder)
    assert text.startswith(f"{LABEL}\n\nHealthy") and text.startswith((folder / "diagnosis.txt").read_text())
    assert {path.name for path in (folder / "figures").iterdir()} == {
        f"{name}.{kind}" for name in FIGURES for kind in ("png", "pdf")
    }
    page = Parsed(folder / "report.html")
    assert page.texts.count(LABEL) == 2 and "script" not in page.tags
    assert sum(address.startswith("data:image/png") for address in page.addresses) == len(FIGURES)
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert not re.search(r"url\(|@import", "".join(page.texts))


@pytest.mark.parametrize("label", ["<script>", "$x_", "$a$ and $b_$", r"\$5", "_first"])
def test_a_legend_shows_a_label_as_typed(label):
    with paper_style():
        figure = corner(["iota"], [Layer(label, {"iota": np.linspace(1, 2, 100)}, "k")])
        renderer, drawn = FigureCanvasAgg(figure).get_renderer(), []
        renderer.draw_text = lambda gc, x, y, text, prop, angle, ismath=False, mtext=None: drawn.append((text, ismath))
        figure.draw(renderer)
    assert (label, False) in drawn


def test_a_killed_run_gives_a_preliminary_report(tmp_path_factory, figures):
    folder = interrupted(tmp_path_factory, 1)
    assert "Not finished" in report(folder) and figures.keys() == FIGURES
    view, whole = read_run(folder), mpirift.load_result(finished(tmp_path_factory, "healthy"))
    assert verdict(view, list_checks(view))[0] == OPEN
    assert normalised_bias(whole.posterior["chirp_mass"], view.posterior["chirp_mass"]) < 0.4


def test_a_run_in_its_first_iteration_shows_its_points_and_best_fit(tmp_path_factory, figures):
    assert "The first iteration has not ended" in report(interrupted(tmp_path_factory, 0))
    assert figures.keys() == {"grid_points", "time", *OF_THE_DATA}


def test_fixed_parameters_are_left_out_and_extra_ones_shown(tmp_path, tmp_path_factory, figures):
    folder = copied(tmp_path_factory, "special")
    text = report(folder, lisa_rift=True)
    assert "Healthy" in text and re.search(r"^spin_1z +0.5 +fixed", text, re.MULTILINE)
    assert figures.keys() == FIGURES - {"sky"} and np.loadtxt(folder / "all.net").shape[1] == 16
    titles = [axes.get_xlabel() for axes in figures["masses_and_spins"].axes]
    assert len(titles) == 6 and "dephasing" in titles and not (folder / "skymap.fits").exists()
    assert re.search("^spin_1z$", compare([finished(tmp_path_factory, "healthy"), folder], tmp_path), re.MULTILINE)


def test_an_earlier_summary_does_not_pass_for_a_run_that_went_on(tmp_path_factory):
    folder = copied(tmp_path_factory, "healthy")
    summary = json.loads((folder / "summary.json").read_text())
    (folder / "summary.json").write_text(json.dumps(summary | {"iterations": summary["iterations"][:-1]}))
    assert not read_run(folder).finished


@pytest.mark.parametrize("is_finished", [True, False])
def test_without_the_data_a_report_gives_the_rest(tmp_path_factory, figures, is_finished):
    folder = copied(tmp_path_factory, "healthy") if is_finished else interrupted(tmp_path_factory, 1)
    lose_the_data(folder)
    assert "moved.h5" in report(folder)
    assert figures.keys() == FIGURES - OF_THE_DATA


def test_without_a_checkpoint_a_report_gives_the_posterior(tmp_path_factory, figures):
    folder = copied(tmp_path_factory, "healthy")
    for path in folder.glob("checkpoint*"):
        path.unlink()
    assert "no usable checkpoint" in report(folder)
    assert figures.keys() == FIGURES - OF_THE_DATA - {"iterations", "grid_points"}


def test_data_that_have_changed_are_not_shown_against_the_fit(tmp_path_factory):
    folder = copied(tmp_path_factory, "healthy")
    (folder / "config.ini").write_text((folder / "config.ini").read_text().replace("seed = 1", "seed = 2"))
    view = read_run(folder)
    assert view.best_fit is None and "no longer those that the run used" in view.notes[0]


def test_a_prior_widened_after_the_run_does_not_hide_its_railing(tmp_path_factory):
    folder = copied(tmp_path_factory, "narrow_prior")
    (folder / "config.ini").write_text((folder / "config.ini").read_text().replace("1470000", "1000000"))
    view = read_run(folder)
    assert view.prior.bounds["chirp_mass"][0] == 1.47e6 and "prior.chirp_mass" in view.notes[0]
    [railing] = [check for check in list_checks(view) if check.name == "railing"]
    assert railing.verdict == WARN and "1470000" in railing.finding
    assert re.search(r"railing|\[prior] chirp_mass", verdict(view, list_checks(view))[1])


@pytest.mark.parametrize("content", ["[]", '{"snr": 5}'])
def test_another_programs_summary_is_refused(tmp_path, content):
    (tmp_path / "summary.json").write_text(content)
    with pytest.raises(InputError, match="not the summary of an mpirift run"):
        compare([tmp_path, tmp_path], tmp_path)


def test_bad_folders_and_files_are_named(tmp_path, tmp_path_factory):
    for path, words in ((tmp_path / "none", "is not a folder"), (tmp_path, "neither a result nor a checkpoint")):
        with pytest.raises(InputError, match=words):
            report(path)
    folder = copied(tmp_path_factory, "healthy")
    (folder / "posterior.dat").write_text((folder / "posterior.dat").read_text()[:5000])
    with pytest.raises(InputError, match="posterior.dat cannot be read"):
        report(folder)
    with pytest.raises(WriteError, match="cannot write"):
        Page("title").write(folder / "run.log" / "page.html", folder)


def test_whitened_noise_has_unit_variance_and_the_signal_its_snr(tmp_path_factory):
    fit = read_run(finished(tmp_path_factory, "healthy")).best_fit
    time_t, residual_t = fit.whitened_series(fit.spectrum.strain_cf - fit.strain_cf, 0, 10**7)
    assert residual_t[abs(time_t + 5e4) < 5e4].var() == pytest.approx(1, abs=0.1)
    # White noise in a band B has 2 B independent values in each second.
    best_t, band = fit.whitened_series(fit.strain_cf, 0, 10**7)[1], np.ptp(fit.spectrum.f)
    assert np.sqrt(2 * band * np.trapezoid(best_t**2, time_t)) == pytest.approx(fit.snr_c[0], rel=1e-3)
    assert abs(time_t[abs(best_t).argmax()]) < 300
    assert fit.by_mode[2][0] == pytest.approx(fit.snr_c, rel=1e-3)


def test_comparison(tmp_path, tmp_path_factory, figures):
    folders = [finished(tmp_path_factory, name) for name in ("healthy", "narrow_prior", "wrong_model")]
    first, second = (mpirift.load_result(folder) for folder in folders[:2])
    text = compare(folders, tmp_path / "out")
    assert f"{second.summary['log_bayes_factor'] - first.summary['log_bayes_factor']:+.3f} +- " in text
    assert text.count("other data") == 2 and "differs in chirp_mass" in text and "has not converged" in text
    jsd, bias = map(float, re.search(r"^chirp_mass +(\S+) +(\S+)", text, re.MULTILINE).groups())
    chirp_masses = first.posterior["chirp_mass"], second.posterior["chirp_mass"]
    assert 0.9 < jsd <= 1  # the narrow prior begins where the healthy posterior ends
    assert bias == pytest.approx(np.diff([*map(np.median, chirp_masses)])[0] / chirp_masses[0].std(), abs=0.01)
    assert "Run B has a warning: The posterior is cut off" in text and "Do not trust run C: About the merger" in text
    assert len(figures) == 3 and "script" not in Parsed(tmp_path / "out/comparison.html").tags


def test_a_run_does_not_differ_from_itself(tmp_path, tmp_path_factory, figures):
    folders = [finished(tmp_path_factory, "healthy"), copied(tmp_path_factory, "healthy")]
    text = compare(folders, tmp_path / "same.html")
    assert len(re.findall(r" 0\.00000 +0\.00$", text, re.MULTILINE)) == 14 and str(folders[1]) in text
    weights = [float(line.split()[-1]) for line in text.splitlines() if re.match(r"\d, ", line)]
    assert weights == pytest.approx(mpirift.load_result(folders[0]).summary["sky_mode_weights"], abs=0.02)


def test_lisa_rift_files(tmp_path_factory):
    view = read_run(copied(tmp_path_factory, "healthy"))
    samples_path, net_path = write_lisa_rift(view)
    samples, net = np.genfromtxt(samples_path, names=True), np.loadtxt(net_path)
    assert " ".join(samples.dtype.names) == (
        "m1 m2 a1x a1y a1z a2x a2y a2z mc eta ra dec time phiorb incl psi distance Npts lnL p ps neff mtotal q chi_eff "
        "chi_p m1_source m2_source mc_source mtotal_source redshift"
    )
    for theirs, ours in (("m2", "mass_2"), ("a1z", "spin_1z"), ("ra", "ecliptic_longitude"), ("time", "lisa_time")):
        assert samples[theirs] == pytest.approx(view.posterior[ours], rel=1e-12)
    assert np.exp(1j * (samples["phiorb"] + view.posterior["phase"])) == pytest.approx(1)
    assert net.shape[1] == 15 and 0.9 < len(net) / view.summary["likelihood_evaluations"] <= 1
    best = net[net[:, 11].argmax()]
    assert best[1:3] == pytest.approx([TRUTH["mass_1"], TRUTH["mass_2"]], rel=0.05)
    assert best[[5, 8]] == pytest.approx([TRUTH["spin_1z"], TRUTH["spin_2z"]], abs=0.4)
    assert view.summary["log_bayes_factor"] < best[11] < view.summary["max_log_likelihood"]


def test_a_corner_plot_has_the_parameters_that_are_named(tmp_path, tmp_path_factory, figures):
    folder = copied(tmp_path_factory, "healthy")
    compare([folder, folder], tmp_path, ["redshift", "RA"])
    assert [axes.get_xlabel() for axes in figures["corner"].axes[1:]] == ["$z$", r"$\alpha$ [$\mathrm{rad}$]"]
    with pytest.raises(InputError, match="--corner: redshfit is no parameter of the run; did you mean redshift"):
        report(folder, corner=["redshfit"])


def test_characteristic_strains_are_the_textbooks_and_give_the_snr(tmp_path_factory):
    view = read_run(finished(tmp_path_factory, "healthy"))
    strains, source = Strains.of(view.best_fit), view.summary["best_fit"]
    f, arm = strains.f[strains.f < 5e-3], 2.5e9
    # Robson, Cornish and Liu (arXiv:1803.01944), equations 1 and 9 to 12, whose response is a fit.
    optical, test_mass = 15e-12**2 * (1 + (2e-3 / f) ** 4), 3e-15**2 * (1 + (4e-4 / f) ** 2) * (1 + (f / 8e-3) ** 4)
    noise_f = (optical + 2 * (1 + np.cos(f / 0.01909) ** 2) * test_mass / (2 * np.pi * f) ** 4) / arm**2
    textbook_f = np.sqrt(f * 10 / 3 * noise_f * (1 + 0.6 * (f / 0.01909) ** 2))
    assert strains.noise_f[: f.size] / textbook_f == pytest.approx(1, abs=0.05)
    cosine, distance = np.cos(source["iota"]), source["luminosity_distance"] * 1.0292712e14
    amplitude = np.sqrt(5 / 24) * (source["chirp_mass"] * SOLAR_MASS) ** (5 / 6) / (np.pi ** (2 / 3) * distance)
    newtonian = 2 * f[0] ** (-1 / 6) * amplitude * np.hypot((1 + cosine**2) / 2, cosine)
    assert strains.mode_mf[0, 0] / newtonian == pytest.approx(1, abs=0.08)  # v^2 is 0.03 there
    snr = np.sqrt(np.trapezoid((strains.total_f / strains.own_noise_f) ** 2, np.log(strains.f)))
    assert snr == pytest.approx(view.summary["snr"], rel=0.02)


def test_the_sky_has_east_to_the_left_and_one_part_for_each_spot():
    rng = np.random.default_rng(0)
    # Two opposite spots in the ICRS. The heavier runs from south-west to north-east, across ra = 0.
    along_n, is_first_n = rng.normal(0, 0.02, 4000), rng.random(4000) < 0.7
    ra_n = np.where(is_first_n, along_n, np.pi) + rng.normal(0, 0.004, 4000)
    dec_n = np.where(is_first_n, along_n, 0.0) + rng.normal(0, 0.004, 4000)
    density = Localisation.of(*frames.icrs_to_ecliptic(ra_n, dec_n)[:2], np.ones(4000)).sky
    islands = find_islands(density, 0.9)
    assert len(islands) == 2 and sum(island.probability for island in islands) == pytest.approx(0.9, abs=0.005)
    truth = dict(zip(SKY_PARAMETERS, frames.icrs_to_ecliptic(0.02, 0.02)))
    figure = sky_figure(density, islands, "my run", truth)
    whole, _, close, _ = figure.get_axes()
    assert figure.legends[0].get_title().get_text() == "my run"
    assert whole.lines[-1].get_xydata()[0] == pytest.approx([np.pi - 0.02, 0.02])
    left, up = (close.transData + close.transAxes.inverted()).transform(close.lines[0].get_xydata()[0])
    assert 0 < left < 0.45 and 0.55 < up < 1


@given(st.lists(st.floats(0.1, 6.2), min_size=1, max_size=4), st.floats(-5, -2), st.floats(0.1, 6.2))
def test_a_scale_magnifies_separated_modes_and_keeps_their_order(centres, log_width, truth):
    rng, width = np.random.default_rng(0), 10**log_width
    values = np.sort(np.concatenate([rng.normal(centre, width, 2000) for centre in centres]))
    scale = Scale.showing("phase", [values], [truth])
    positions = scale.position(values)
    assert np.isnan(positions).mean() < 0.01 and 0 <= scale.position(truth) <= 1
    assert (np.diff(positions[~np.isnan(positions)]) >= 0).all()
    assert np.diff(scale.position(centres[0] + np.array([-2, 2]) * width)) > 0.02
    density, edges = scale.histogram(values, 40)
    assert density @ np.diff(edges) == pytest.approx(1, abs=0.01)
    ticks, texts, _ = scale._ticks
    assert [float(text.replace("−", "-")) for text in texts] == pytest.approx(ticks, abs=0.01 * width)
    assert np.isfinite(scale.position(ticks)).all() and ticks.size >= len(scale.ends_pb)


@pytest.mark.parametrize(
    "name, centre, width",
    [
        ("coupling", 3e-11, 1e-12),
        ("coupling", 0.0, 1e-20),
        ("coupling", -4e15, 1e13),
        ("coupling", 1.234567e-11, 1e-19),
        ("coupling", 1234567.891, 1e-4),
        ("echo_time", 2e-7, 1e-8),
        ("chirp_mass", 20000.123, 1e-3),
        ("luminosity_distance", 6791.0, 1e-4),
        ("lisa_time", 9.7e7 + 0.37, 1e-4),
    ],
)
def test_tiny_huge_and_narrow_values_can_be_read_off_axes_and_tables(name, centre, width):
    values = np.random.default_rng(0).normal(centre, width, 5000)
    scale = Scale.showing(name, [values])
    ticks, texts, title = scale._ticks
    shift = re.search(r"\s\$([-+][\d.]+)(?:\\times 10\^\{(-?\d+)})?\$", title)
    power = re.search(r"\[\$10\^\{(-?\d+)}", title)
    offset, factor = -float(f"{shift[1]}e{shift[2] or 0}") if shift else 0, 10.0 ** int(power[1]) if power else 1
    read = [float(text.replace("−", "-")) * factor + offset for text in texts]
    assert read == pytest.approx(ticks, abs=0.01 * width, rel=0) and len(texts) > 1 and scale.n_characters <= 8
    own = [Parameter(name, (-1e20, 1e20))] * (name in ("coupling", "echo_time"))
    [row] = interval_table({name: values}, None, Prior.of(intrinsic_parameters(*own), {})).rows
    assert [float(cell) for cell in row[2:]] == pytest.approx(np.quantile(values, [0.5, 0.05, 0.95]), abs=0.02 * width)


def test_disjoint_posteriors_differ_by_one_bit(tmp_path, tmp_path_factory, figures):
    first = mpirift.load_result(finished(tmp_path_factory, "healthy"))
    for size in (999, 997, 911):
        moved = {name: column[:size] for name, column in first.posterior.items()}
        other = replace(first, posterior=moved | {"mass_1": 2 * moved["mass_1"]})
        assert re.search(r"^mass_1 +1\.00000 ", write_comparison([first, other], tmp_path / "c.html"), re.MULTILINE)


def test_intervals_and_biases_follow_an_angle_across_its_seam():
    longitudes = np.random.default_rng(2).normal(0.01, 0.1, 100000)
    prior = Prior.of(intrinsic_parameters(Parameter("anomaly", (-1, 3), True)), {})
    posterior = {
        "spin_2z": np.full(9, 0.2),
        "anomaly": (longitudes + 3.9) % 4 - 1,
        "ecliptic_longitude": longitudes % (2 * np.pi),
    }
    spin, anomaly, longitude = interval_table(posterior, {"ecliptic_longitude": 2 * np.pi - 0.09}, prior).rows
    assert [float(cell) for cell in longitude[2:6]] == pytest.approx([0.01, -0.1545, 0.1745, -0.09], abs=0.002)
    assert float(longitude[6][:-1]) == pytest.approx(15.9, abs=0.4) and spin[2:4] == ["0.2", "fixed"]
    assert [float(cell) for cell in anomaly[2:5]] == pytest.approx([2.91, 2.7455, 3.0745], abs=0.002)
    guide = {"phase": longitudes % (2 * np.pi)}
    first, other = (unwrapped({"phase": (longitudes - shift) % (2 * np.pi)}, guide, prior) for shift in (0, 0.2))
    assert normalised_bias(first["phase"], other["phase"]) == pytest.approx(2, abs=0.02)
