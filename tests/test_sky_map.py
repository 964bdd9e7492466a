"""skymap.fits, read as the format describes it, and the ranking of hosts against closed forms."""

import csv

import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.table import Table
from astropy_healpix import lonlat_to_healpix, uniq_to_level_ipix
from command_cases import command
from scipy import integrate, stats

import mpirift
from mpirift.diagnosis.unseen_sky import thin_arcs, unseen_peaks
from mpirift.io.result import write_posterior, write_summary
from mpirift.lisa import frames
from mpirift.parameters.cosmology import PLANCK15
from mpirift.parameters.parameter import SKY_PARAMETERS, intrinsic_parameters
from mpirift.parameters.prior import Prior
from mpirift.parameters.sky_regions import localised
from mpirift.runtime.pool import SerialPool
from mpirift.sky.sky_map import encoded_sky_map, read_sky_map
from mpirift.sky.sky_priors import MapFile

#: A Gaussian posterior: its centre, its width on the sky (rad), and its distance (Mpc), which rises to the north.
RA, DEC, WIDTH, DISTANCE, SLOPE, DEPTH = np.radians(150), 0.0, 0.002, 2e4, 300, 200
BOUNDS = {"chirp_mass": (1e6, 2e6), "luminosity_distance": (1e3, 1e5), "lisa_time": (0.0, 1.0)}
PRIOR = Prior.of(intrinsic_parameters(), BOUNDS)


def gaussian_posterior(width=WIDTH):
    east_n, north_n, depth_n = np.random.default_rng(0).normal(size=(3, 10000))
    ra_n, dec_n = RA + width * east_n, DEC + width * north_n
    columns = {"ra": ra_n, "dec": dec_n, "luminosity_distance": DISTANCE + SLOPE * north_n + DEPTH * depth_n}
    return columns | dict(zip(SKY_PARAMETERS, frames.icrs_to_ecliptic(ra_n, dec_n)))


def written(path, posterior, **cards):
    path.write_bytes(encoded_sky_map(localised(posterior), frames.ecliptic_axes(), cards))
    return path


@pytest.mark.parametrize("width", [5e-6, 0.1])
def test_map_covers_the_sky_and_holds_the_samples(tmp_path, width):
    posterior = gaussian_posterior(width)
    table = Table.read(written(tmp_path / "skymap.fits", posterior))
    order_n, index_n = uniq_to_level_ipix(table["UNIQ"].data)
    expected = {"PIXTYPE": "HEALPIX", "ORDERING": "NUNIQ", "COORDSYS": "C", "INDXSCHM": "EXPLICIT"}
    assert table.meta.items() >= (expected | {"MOCORDER": order_n.max()}).items()
    area_n, density_n = np.pi / 3 / 4.0**order_n, table["PROBDENSITY"].data
    assert (area_n.sum(), area_n @ density_n) == pytest.approx((4 * np.pi, 1))
    first_n = index_n << 2 * (29 - order_n)
    finest_n = lonlat_to_healpix(posterior["ra"] * units.rad, posterior["dec"] * units.rad, 2**29, order="nested")
    row_n = np.argsort(first_n)[np.searchsorted(np.sort(first_n), finest_n, side="right") - 1]
    ranked = np.argsort(-density_n)
    inside = ranked[(area_n * density_n)[ranked].cumsum() < 0.9]
    assert np.isin(row_n, inside).mean() == pytest.approx(0.9, abs=0.015)
    assert area_n[inside].sum() == pytest.approx(np.pi * width**2 * stats.chi2(2).ppf(0.9), rel=0.05)
    mu_n, sigma_n, norm_n = (table[name].data[row_n] for name in ("DISTMU", "DISTSIGMA", "DISTNORM"))
    assert norm_n * (mu_n**2 + sigma_n**2) == pytest.approx(1, rel=1e-3)
    offset_n = (posterior["luminosity_distance"] - mu_n) / sigma_n
    assert (offset_n.mean(), offset_n.std(), np.median(sigma_n) / DEPTH) == pytest.approx((0, 1, 1), abs=0.06)


def test_a_label_stays_text_in_the_header(tmp_path):
    label = "it's Δ\nEND     " + "x" * 80 + "' / COORDSYS= 'G'"
    header = fits.getheader(written(tmp_path / "skymap.fits", gaussian_posterior(), OBJECT=(label, "Label")), 1)
    assert header["OBJECT"].encode().decode("unicode_escape") == label and header["COORDSYS"] == "C"
    assert read_sky_map(tmp_path / "skymap.fits")(frames.direction([RA], [DEC])) == pytest.approx(
        1 / (2 * np.pi * WIDTH**2), rel=0.15
    )


@pytest.mark.parametrize(("width", "n_warnings"), [(1e-5, 1), (0.5, 0)])
def test_a_prior_peak_that_no_sample_met_is_a_warning(tmp_path, width, n_warnings):
    region = MapFile.of(written(tmp_path / "prior.fits", gaussian_posterior(width)))
    posterior = gaussian_posterior(0.02)
    assert len(list(unseen_peaks(posterior, Prior.of(intrinsic_parameters(), BOUNDS, region=region)))) == n_warnings


def test_a_fixed_angle_on_a_wide_sky_is_a_warning():
    held = Prior.of(intrinsic_parameters(), BOUNDS | {"psi": (1.0, 1.0)})
    cases = ((held, 100.0), (held, 0.1), (PRIOR, 100.0))
    assert [len(list(thin_arcs({"sky_area_90": area}, prior))) for prior, area in cases] == [1, 0, 0]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gaussian")
    write_posterior(folder / "posterior.dat", gaussian_posterior(), SerialPool())
    write_summary(folder / "summary.json", {"format_version": 1, "best_fit": {}, "prior": PRIOR.to_summary()})
    return folder


def galaxy(east, north, depth):
    """Return the position (deg) and redshift of a galaxy that lies so many standard deviations off."""
    position = np.degrees([RA + WIDTH * east, DEC + WIDTH * north]).tolist()
    return *position, float(PLANCK15.redshift(DISTANCE + SLOPE * north + DEPTH * depth))


def ln_factor(east, north, depth, error):
    on_sky = 4 * np.pi * stats.norm.pdf([east, north]).prod() / WIDTH**2
    if depth is None:
        return np.log(on_sky)
    redshift, posterior = galaxy(east, north, depth)[2], stats.norm(DISTANCE + SLOPE * north, DEPTH)
    z_n = redshift + max(error, 1e-7) * np.linspace(-6, 6, 2001)
    along_n = posterior.pdf(PLANCK15.luminosity_distance(z_n)) * stats.norm.pdf(z_n, redshift, max(error, 1e-7))
    return np.log(on_sky * integrate.simpson(along_n, x=z_n) * np.ptp(BOUNDS["luminosity_distance"]))


def test_hosts_have_the_bayes_factors_of_a_gaussian_posterior(run, tmp_path):
    cases = [(0, 0, 0, 0.0), (0.5, 1.5, 1.0, 0.0), (1, -1, 2, 0.02), (-1, 0, 5, 0.3), (0, 1, None, 0.0)]
    lines = ["name,RA (deg),Dec (deg),z,z_err,weight"]
    for n, (east, north, depth, error) in enumerate(cases):
        ra, dec, redshift = galaxy(east, north, depth or 0)
        lines.append(f'"=G {n}",{ra},{dec},{"" if depth is None else redshift},{error},{n + 1}')
    (tmp_path / "galaxies.csv").write_text("\n".join([*lines, "far,20,-40,1,0,1"]))
    assert command("hosts", run, tmp_path / "galaxies.csv", "-o", tmp_path / "hosts.csv") == 0
    with open(tmp_path / "hosts.csv") as file:
        *rows, far = sorted(ranked := list(csv.DictReader(file)), key=lambda row: row["row"])
    expected_n = np.array([ln_factor(*case) for case in cases])
    assert [float(row["log_bayes_factor"]) for row in rows] == pytest.approx(expected_n, abs=0.25)
    odds_n = np.exp([float(row["log_bayes_factor"]) for row in rows]) * np.arange(1, 6)
    assert [float(row["probability"]) for row in rows] == pytest.approx(odds_n / odds_n.sum())
    assert float(rows[1]["searched_probability"]) == pytest.approx(stats.chi2(2).cdf(2.5), abs=0.05)
    assert ranked[0]["name"] == "'=G 0" and ranked[-1] is far and float(far["searched_probability"]) == 1


def test_lensing_widens_a_galaxys_distance(run, tmp_path):
    (tmp_path / "one.txt").write_text("ra dec z\n{} {} {}\n".format(*galaxy(0, 0, 4)))
    [row] = mpirift.rank_hosts(run, tmp_path / "one.txt", 0.03)
    width = np.hypot(DEPTH, 0.03 * (DISTANCE + 4 * DEPTH))
    expected = ln_factor(0, 0, None, 0) + stats.norm.logpdf(4 * DEPTH, 0, width) + np.log(9.9e4)
    assert row["log_bayes_factor"] == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("form", ["fits", "votable", "ascii.ecsv", "radians", "spreadsheet"])
def test_a_table_in_another_form_gives_the_same_ranking(run, tmp_path, form):
    rows, path = [galaxy(1, 1, 1), galaxy(0, 0, 0)], tmp_path / "other"
    (tmp_path / "plain").write_text("ra dec redshift\n" + "".join("{} {} {}\n".format(*row) for row in rows))
    if form == "radians":
        path.write_text(
            "z,dec [rad],ra [rad]\n" + "".join(f"{z},{np.radians(d)},{np.radians(a)}\n" for a, d, z in rows)
        )
    elif form == "spreadsheet":
        cells = "".join("NGC 1;{};{};{}\r\n\r\n".format(*row) for row in rows).replace(".", ",")
        path.write_text(f"\ufeffGalaxies near the source\r\nName;RAJ2000;DEJ2000;Redshift\r\n{cells}")
    else:
        ra, dec, z = np.transpose(rows)
        Table({"id": ["a", "b"], "RA": ra * units.deg, "DEC": np.radians(dec) * units.rad, "Z": z}).write(
            path, format=form
        )
    ours, plain = (
        [(row["row"], row["log_bayes_factor"]) for row in mpirift.rank_hosts(run, table)]
        for table in (path, tmp_path / "plain")
    )
    assert np.array(ours) == pytest.approx(np.array(plain))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ra dec z\n2.6 0.1 1\n", "degrees or in radians"),
        ("ra dec\n150 1\n", "needs a column redshift"),
        ("150 1 2\n", "no header; it needs a column ra"),
        ("ra dec z_spec z_phot\n150 1 2 2\n", "both z_spec and z_phot"),
        ("ra dec z\n150 1 2\n150 100 2\n", "row 1: the position is not on the sky"),
        ("ra,dec,z\n150,1,2\n150,,2\n", "row 1: the position is empty"),
        ("ra dec z\n150 1 9000\n", "redshift is above 50"),
        ("ra dec z\n10:00:00 +01:00:00 2\n", "decimal degrees"),
        ("ra (h),dec,z\n10,1,2\n", "in hours"),
    ],
)
def test_a_faulty_table_of_galaxies_is_refused(run, tmp_path, text, message):
    (tmp_path / "galaxies.txt").write_text(text)
    with pytest.raises(mpirift.InputError, match=f"galaxies.txt.*{message}"):
        mpirift.rank_hosts(run, tmp_path / "galaxies.txt")
