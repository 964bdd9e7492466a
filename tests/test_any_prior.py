"""Each kind of prior, from its text in the settings: what a flat likelihood returns, and what is refused."""

import json
import pickle
from dataclasses import dataclass, replace
from functools import cache, partial

import astropy.cosmology
import numpy as np
import pytest
from analysis_cases import configure
from astropy import units
from astropy.coordinates import BarycentricMeanEcliptic, SkyCoord
from astropy.table import Table
from astropy_healpix import HEALPix
from hypothesis import given, settings
from hypothesis import strategies as st
from sampling_cases import converge, first_history
from scipy import stats

from mpirift.config import read_config
from mpirift.errors import InputError
from mpirift.inputs.problem import choose_model, given_prior, with_defaults
from mpirift.likelihood.marginal_likelihood import OUTPUTS, source_columns
from mpirift.likelihood.sky_coordinates import SkyCoordinates
from mpirift.lisa import frames
from mpirift.lisa.orbits import equal_arm_orbits
from mpirift.parameters.cosmology import named_cosmology
from mpirift.parameters.distributions import LogUniform, normalisation
from mpirift.parameters.prior import ANGLES, Prior

ORBITS = equal_arm_orbits()
DEFAULTS = {"chirp_mass": (5e5, 4.5e6), "luminosity_distance": (1e3, 1e5), "lisa_time": (3.49e5, 3.51e5)}
DEGREE = np.pi / 180


def prior_of(folder, keys, **defaults):
    config = configure(folder, prior=keys)
    prior = given_prior(config, choose_model(config), **DEFAULTS | defaults)
    return replace(prior, at_barycentre=partial(frames.coalescence_time, ORBITS))


@dataclass(frozen=True)
class Flat:
    """L = 1. As the marginaliser does, it integrates the extrinsic parameters within their bounds, by one draw."""

    sky: SkyCoordinates
    outputs = OUTPUTS
    n_fast, expensive = 1, False

    @property
    def space(self):
        return self.sky.prior.space + self.sky.space

    def evaluate(self, point_nsd, seed_ns):
        rng, prior, value_ns = np.random.default_rng(seed_ns.ravel()), self.sky.prior, np.zeros(seed_ns.shape, OUTPUTS)
        for name in (*ANGLES, "luminosity_distance", "lisa_time"):
            value_ns[name] = rng.uniform(*prior.bounds[name], seed_ns.shape)
        volume = np.prod([np.ptp(prior.bounds[name]) for name in (*ANGLES, "luminosity_distance")])
        value_ns["ln_marginal"] = np.log(volume * np.sin(value_ns["iota"]) / (4 * np.pi**2))
        value_ns["ln_marginal"] += prior.ln_density("luminosity_distance", value_ns["luminosity_distance"])
        value_ns["phase"] %= 2 * np.pi
        value_ns["psi"] %= np.pi
        position = np.moveaxis(self.sky.ecliptic(point_nsd[..., self.space.fast_d]), -1, 0)
        value_ns["ecliptic_longitude"], value_ns["ecliptic_latitude"] = position
        return value_ns


def sampled(prior):
    """Return the columns and the weighted samples of a flat likelihood."""
    target = Flat(SkyCoordinates(frames.lisa_axes(ORBITS, 3.5e5), prior))
    space = target.space
    samples = converge(
        target, first_history(space, space.bounds_bd.mean(axis=0), np.ptp(space.bounds_bd, axis=0) / 5), 2500
    )
    columns = source_columns(prior, samples.point_nd, samples.value_n)
    columns |= prior.derived_columns(columns)
    position = columns["ecliptic_longitude"], columns["ecliptic_latitude"]
    columns["coalescence_time"] = frames.coalescence_time(ORBITS, columns["lisa_time"], *position)
    return {name: prior.on_branch(name, column) for name, column in columns.items()}, samples


def assert_uniform(share_n, samples):
    order = np.argsort(share_n)
    order = order[samples.weight_n[order] > 0]
    assert abs(samples.weight_n[order].cumsum() - share_n[order]).max() < 2 / np.sqrt(samples.effective_size)


def uniform(low, high):
    return stats.uniform(low, high - low)


def cut_normal(mean, sigma, low, high):
    return stats.truncnorm((low - mean) / sigma, (high - mean) / sigma, mean, sigma)


class Sine:
    def __init__(self, low, high):
        self.cdf = lambda angle: (np.cos(low) - np.cos(angle)) / (np.cos(low) - np.cos(high))


#: The keys, and the distributions that must come back.
CASES = {
    "sampled": {
        "chirp_mass": ("log_uniform(1e5, 1e7)", stats.loguniform(1e5, 1e7)),
        "mass_ratio": ("uniform(0.2, 0.9)", uniform(0.2, 0.9)),
        "spin_1z": ("Gaussian(0.7, 0.3, -0.5, 0.9)", cut_normal(0.7, 0.3, -0.5, 0.9)),
        "spin_2z": ("table(triangle.csv)", stats.triang(0.25, -0.2, 0.8)),
        "luminosity_distance": ("gaussian(3e4, 2e3)", stats.norm(3e4, 2e3)),
    },
    "angles": {
        "iota": ("20 deg, 100 deg", Sine(20 * DEGREE, 100 * DEGREE)),
        "psi": ("gaussian(0.1, 0.4)", cut_normal(0.1, 0.4, 0.1 - np.pi / 2, 0.1 + np.pi / 2)),
        "phase": ("-1, 2", uniform(-1, 2)),
        "ecliptic_longitude": ("-10 deg, 20 deg", uniform(-10 * DEGREE, 20 * DEGREE)),
        "ecliptic_latitude": ("uniform(0.2, 0.9)", uniform(0.2, 0.9)),
    },
    "source frame": {
        "mass_1_source": ("log_uniform(6e5, 2e6)", stats.loguniform(6e5, 2e6)),
        "mass_2_source": ("3e5, 6e5", uniform(3e5, 6e5)),
        "redshift": ("uniform(1, 2)", uniform(1, 2)),
        "cosmology": ("WMAP9", None),
    },
    "one mass": {
        "mass_2": ("gaussian(1.2e6, 2e5, 8e5, 2e6)", cut_normal(1.2e6, 2e5, 8e5, 2e6)),
        "symmetric_mass_ratio": ("uniform(0.15, 0.25)", uniform(0.15, 0.25)),
        "lisa_time": ("gaussian(350000, 2 min)", stats.norm(3.5e5, 120)),
    },
    "chirp mass and spin": {
        "chirp_mass_source": ("4e5, 1e6", stats.truncpareto(-2, 2.5, scale=4e5)),
        "redshift": (1.5, None),
        "chi_eff": ("gaussian(0.2, 0.3, -0.5, 0.7)", cut_normal(0.2, 0.3, -0.5, 0.7)),
        "spins": ("isotropic", None),
    },
    "celestial": {
        "ra": ("gaussian(1 deg, 30 arcmin)", stats.norm(DEGREE, DEGREE / 2)),
        "dec": ("uniform(-60 deg, -55 deg)", uniform(-60 * DEGREE, -55 * DEGREE)),
        "coalescence_time": ("349000, 351000", uniform(349000, 351000)),
    },
    "fixed": {
        **{name: (1.0, None) for name in ("iota", "phase", "psi", "ra", "dec")},
        "lisa_time": (3.5e5, None),
        "luminosity_distance": (4e4, None),
        "spin_1z": ("0, 0.5", uniform(0, 0.5)),
    },
}


def keys_of(case, folder):
    (folder / "triangle.csv").write_text("Spins of a population\r\nDensity;Spin 2z\r\n0;0,6\r\n\r\n7;0\r\n0;-0,2\r\n")
    return {name: text for name, (text, _) in CASES[case].items()}


@pytest.mark.parametrize("case", CASES)
def test_flat_likelihood_returns_the_prior_and_an_evidence_of_one(tmp_path, case):
    columns, samples = sampled(prior_of(tmp_path, keys_of(case, tmp_path)))
    assert samples.ln_evidence == pytest.approx(0, abs=4 * samples.ln_evidence_error)
    for name, (_, expected) in CASES[case].items():
        if expected is not None:
            assert_uniform(expected.cdf(columns[name]), samples)


def test_a_draw_off_a_fixed_angle_has_no_weight(tmp_path):
    space, value_n = prior_of(tmp_path, {"phase": 0}).space, np.ones(3, OUTPUTS)
    value_n["phase"] = 5e-7, 2 * np.pi - 5e-7, 0.1
    ln_prior_n = space.ln_output_prior(np.tile(space.bounds_bd.mean(axis=0), (3, 1)), value_n)
    assert np.exp(ln_prior_n) == pytest.approx(np.array([1, 1, 0]) * 2 * np.pi / 2e-6)


def test_overlapping_masses_are_ordered_draws(tmp_path):
    columns, samples = sampled(prior_of(tmp_path, {"mass_1": "1e6, 3e6", "mass_2": "1e6, 3e6"}))
    assert samples.ln_evidence == pytest.approx(0, abs=4 * samples.ln_evidence_error)
    assert_uniform(stats.beta(2, 1, 1e6, 2e6).cdf(columns["mass_1"]), samples)
    assert_uniform(stats.beta(1, 2, 1e6, 2e6).cdf(columns["mass_2"]), samples)


def in_icrs(columns):
    return SkyCoord(
        columns["ecliptic_longitude"], columns["ecliptic_latitude"], unit="rad", frame=BarycentricMeanEcliptic
    ).icrs


@cache
def lisa_pole():
    return tuple(map(float, frames.ecliptic_to_icrs(*frames.angles(frames.lisa_axes(ORBITS, 3.5e5)[2]))[:2]))


@pytest.mark.parametrize(("offset", "radius"), [(1.0, 5e-6), (0.05, 0.2), (0.3, 0.25), (1.0, 2.0)])
def test_flat_likelihood_fills_a_cone(tmp_path, offset, radius):
    ra, dec = lisa_pole()[0], lisa_pole()[1] - offset * np.sign(lisa_pole()[1])
    prior = prior_of(tmp_path, {"sky": f"cone({ra}, {dec / DEGREE} deg, {radius})"})
    columns, samples = sampled(prior)
    assert samples.ln_evidence == pytest.approx(0, abs=4 * samples.ln_evidence_error)
    centre = SkyCoord(ra, dec, unit="rad")
    assert_uniform((np.sin(centre.separation(in_icrs(columns)).rad / 2) / np.sin(radius / 2)) ** 2, samples)
    assert_uniform(centre.position_angle(in_icrs(columns)).deg / 360, samples)
    assert centre.separation(in_icrs(prior.draw(np.random.default_rng(0)))).rad < radius


@pytest.mark.parametrize("scheme", ["RING", "NESTED", "NUNIQ"])
def test_flat_likelihood_returns_a_sky_map(tmp_path, scheme):
    grid = HEALPix(16, "ring" if scheme == "RING" else "nested", "icrs")
    pixels = grid.skycoord_to_healpix(SkyCoord([30, 40, 35], [10, 10, 20], unit="deg"))
    probability_n = np.zeros(grid.npix)
    probability_n[pixels] = 0.5, 0.3, 0.2
    columns = {"UNIQ": 1024 + pixels, "PROBDENSITY": [5.0, 3.0, 2.0]} if scheme == "NUNIQ" else {"PROB": probability_n}
    Table(columns, meta={"ORDERING": scheme, "COORDSYS": "C"}).write(tmp_path / "map.fits")
    prior = prior_of(tmp_path, {"sky": "map(map.fits)"})
    columns, samples = sampled(prior)
    assert samples.ln_evidence == pytest.approx(0, abs=4 * samples.ln_evidence_error)
    share_n = np.bincount(grid.skycoord_to_healpix(in_icrs(columns)), samples.weight_n, grid.npix)
    assert share_n == pytest.approx(probability_n, abs=0.04)
    assert grid.skycoord_to_healpix(in_icrs(prior.draw(np.random.default_rng(0)))) in pixels


@pytest.mark.parametrize("case", CASES)
def test_settings_and_summary_lead_back_to_the_prior(tmp_path, case):
    prior, config = prior_of(tmp_path, keys_of(case, tmp_path)), read_config(tmp_path / "case.ini")
    (tmp_path / "elsewhere").mkdir()
    (path := tmp_path / "elsewhere/config.ini").write_text(with_defaults(config, prior).to_ini())
    again = read_config(path)
    for back in (
        given_prior(again, choose_model(again), **DEFAULTS),
        Prior.from_summary(json.loads(json.dumps(prior.to_summary()))),
        pickle.loads(pickle.dumps(prior)),
    ):
        assert (back.ranges, back.bounds, back.cosmology) == (prior.ranges, prior.bounds, prior.cosmology)


@given(st.floats(0.1, 8))
def test_log_uniform_is_normalised_over_any_number_of_decades(decades):
    assert normalisation(LogUniform(), 100.0, 10 ** (2 + decades)) == pytest.approx(decades * np.log(10), rel=1e-7)


def test_a_table_counts_by_its_content(tmp_path):
    identities = []
    for name, peak in (("a", 1), ("b, c", 1), ("a", 2)):
        (tmp_path / name).write_text(f"0 1\n0.2 {peak}\n0.5 1\n")
        identities.append(configure(tmp_path, prior={"spin_1z": f"table({name})"}).identity())
    assert identities[0] == identities[1] != identities[2]


def test_draws_follow_the_effective_spin_and_the_declination(tmp_path):
    prior, rng = prior_of(tmp_path, {"chi_eff": "0.2, 0.6", "dec": "uniform(0.1, 0.5)"}), np.random.default_rng(1)
    draws = [prior.draw(rng) for _ in range(300)]
    columns = prior.derived_columns({name: np.array([draw[name] for draw in draws]) for name in draws[0]})
    assert stats.kstest(columns["chi_eff"], uniform(0.2, 0.6).cdf).pvalue > 0.001
    assert stats.kstest(columns["dec"], uniform(0.1, 0.5).cdf).pvalue > 0.001


def test_fixed_source_frame_masses_are_redshifted(tmp_path):
    prior = prior_of(tmp_path, {"mass_1_source": 1e6, "mass_2_source": 4e5, "redshift": 2})
    binary = prior.binary(np.zeros(2))
    assert (binary.mass_1, binary.mass_2) == pytest.approx((3e6, 1.2e6))


@settings(max_examples=10)
@given(st.sampled_from(["planck18", "WMAP5", "73, 0.25"]), st.floats(-3, 2))
def test_cosmology_is_astropys(name, log_redshift):
    ours, z = named_cosmology(name), 10**log_redshift
    theirs = getattr(astropy.cosmology, ours.name, None) or astropy.cosmology.FlatLambdaCDM(73, 0.25)
    near, distance, far = theirs.luminosity_distance(z * np.array([0.9999, 1, 1.0001])).to_value(units.Mpc)
    assert (ours.redshift(distance), ours.luminosity_distance(z)) == pytest.approx((z, distance), rel=1e-4)
    assert ours.redshift_slope(distance) == pytest.approx(2e-4 * z / (far - near), rel=1e-4)
    shell = 4 * np.pi * theirs.differential_comoving_volume(z).value * 2e-4 * z / (far - near)
    assert ours.comoving_volume_density(distance) == pytest.approx(shell, rel=1e-4)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"spin_1z": "gausian(0, 1)"}, "spin_1z: .*did you mean gaussian"),
        ({"spin_1z": "gaussian 0 1"}, r"spin_1z: expected .* gaussian\(mean, sigma\)"),
        ({"spin_1z": "gaussian(0.5)"}, r"expected gaussian\(mean, sigma\)"),
        ({"spin_1z": "gaussian(0.5, 0)"}, "sigma must be above zero"),
        ({"spin_1z": "gaussian(0.5, 0.01, -1, 0)"}, "leaves no range"),
        ({"spin_1z": "log_uniform(-0.5, 0.5)"}, "above zero"),
        ({"spin_1z": "uniform()"}, r"uniform\(low, high\)"),
        ({"spin_1z": "uniform(__import__('os'), 1)"}, "expected one number"),
        ({"spin_1z": "table(none.csv)"}, "spin_1z: .*none.csv: no such file"),
        ({"psi": "0, 4"}, "more than its period"),
        ({"sky": "cone(150, 2, 1)"}, "sky: must lie between .* radians"),
        ({"sky": "cone(1, 0.2)"}, r"cone\(ra, dec, radius\)"),
        ({"sky": "map(case.ini)"}, "case.ini: is not a FITS file"),
        ({"sky": "cone(1, 0.2, 0.1)", "ra": "0, 1"}, "ra: and sky set the same"),
        ({"ra": "0, 1", "ecliptic_latitude": "0, 1"}, "ecliptic_latitude: and ra set the same"),
        ({"ra": 1}, "ra: can be held fixed only if both"),
        ({"redshift": "uniform(1, 2)", "distance": "volume"}, "redshift: and distance"),
        ({"redshift": "1, 2", "luminosity_distance": "10, 20"}, "redshift: lies outside the range of luminosity_d"),
        ({"mass_1": "1e6, 2e6", "mass_2_source": "1e5, 2e5"}, "mass_1: and mass_2_source"),
        ({"mass_1": "1e6, 2e6", "chirp_mass": "1e5, 2e6"}, "chirp_mass: and mass_1"),
        ({"mass_1": "1e6, 2e6", "mass_2": "3e6, 4e6"}, "the first must be the heavier"),
        ({"chirp_mass_source": 1e6}, "only with the redshift"),
        ({"chi_eff": "0.6, 0.9", "spin_1z": "0, 0.5"}, "chi_eff: lies beyond"),
        ({"lisa_time": "1, 2", "time_window": 100}, "lisa_time: and time_window"),
        ({"cosmology": "Planck"}, "cosmology: expected one of .*Planck18"),
        ({"cosmology": "0.7, 0.3"}, "H0 must lie"),
    ],
)
def test_what_cannot_be_a_prior_is_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=rf"case.ini: \[prior\] .*{message}|case.ini: \[prior\] {message}"):
        prior_of(tmp_path, keys)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 1\n2 -1\n", "must not be negative"),
        ("1 1\n1 2\n2 1\n", "1 appears twice"),
        ("1,1\n2,\n3,1\n", "row 1: a cell is empty"),
        ("1 1 1\n2 1 1\n", "it needs two columns"),
        ("luminosity_distance,density\n1,1\n2,1\n", "is a table of luminosity_distance"),
        ("-1 1\n2 1\n", "which redshift cannot"),
        ("1 1\n2.00001 1\n2.00002 1e5\n2.00003 1\n4 1\n", "finer than a thousandth"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, text, message):
    (tmp_path / "z.csv").write_text(text)
    with pytest.raises(InputError, match=rf"\[prior\] redshift: .*z.csv.*{message}"):
        prior_of(tmp_path, {"redshift": "table(z.csv)"})
