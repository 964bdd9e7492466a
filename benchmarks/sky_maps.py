"""Check sky maps against ligo.skymap, their calibration over a campaign, and reweighted runs against fresh ones.

python benchmarks/sky_maps.py crossmatch RUN...   after `mpirift report`; it needs only ligo.skymap
python benchmarks/sky_maps.py searched CAMPAIGN   the true positions' searched probabilities
python benchmarks/sky_maps.py reweight FOLDER     configs/tutorial.ini under several priors
"""

import argparse
import configparser
import json
from pathlib import Path

import numpy as np
from scipy import stats

#: Each is a [prior] that differs from the default within the tutorial's posterior.
PRIORS = (
    {"spin_1z": "gaussian(0.6, 0.003)"},
    {"spin_2z": "0.2, 0.9", "distance": "comoving_volume"},
    {"mass_1_source": "log_uniform(1e5, 1e7)", "cosmology": "Planck18"},
    {"redshift": "gaussian(2, 0.01)"},
    {"chi_eff": "gaussian(0.51, 0.003)", "mass_ratio": "uniform(0.1, 1)"},
    {"iota": "49.9 deg, 60 deg"},
    {"sky": "cone(150.1 deg, 2.2 deg, 0.3 deg)"},
    {"psi": "gaussian(1, 0.01)", "spins": "isotropic"},
)
MARGINALS = "mass_1 mass_2 spin_1z spin_2z luminosity_distance iota psi ra dec lisa_time".split()


def crossmatch(folders: list[Path]) -> None:
    """Print the shares of each run's samples within its map's 90% area and volume."""
    from astropy import units
    from astropy.coordinates import SkyCoord
    from ligo.skymap import io, postprocess

    for folder in folders:
        samples = np.genfromtxt(folder / "posterior.dat", names=True)[:5000]
        sky_map, summary = io.read_sky_map(folder / "skymap.fits", moc=True), (folder / "summary.json").read_text()
        distance_n = samples["luminosity_distance"]

        def matched(distance_n: np.ndarray, samples: np.ndarray = samples, sky_map: object = sky_map):
            places = SkyCoord(samples["ra"] * units.rad, samples["dec"] * units.rad, distance_n * units.Mpc)
            return postprocess.crossmatch(sky_map, places, contours=[0.9])

        # It takes 1000 steps in distance, out to six times the mean, and rounds down.
        found, centred = matched(distance_n), matched(distance_n + 0.003 * distance_n.mean())
        print(
            f"{folder}: {np.mean(found.searched_prob < 0.9):.1%} in the area of {found.contour_areas[0]:.4g} deg^2 "
            f"(the summary has {json.loads(summary)['sky_area_90']:.4g}); "
            f"{np.mean(found.searched_prob_vol < 0.9):.1%} in the volume, or "
            f"{np.mean(centred.searched_prob_vol < 0.9):.1%} with distances moved by half a step"
        )


def searched(folders: list[Path]) -> None:
    """Print how uniform the true positions' searched probabilities are."""
    import mpirift
    from mpirift.lisa.frames import direction
    from mpirift.parameters.sky_regions import localised

    results = [mpirift.load_result(path.parent) for path in sorted(folders[0].glob("injection_*/summary.json"))]
    truths = [result.summary["truth"] for result in results]
    places = (direction(truth["ecliptic_longitude"], truth["ecliptic_latitude"])[None] for truth in truths)
    value_n = np.hstack([localised(item.posterior).sky.searched_probability(x) for item, x in zip(results, places)])
    n_converged = sum(result.summary["converged"] for result in results)
    print(
        f"{value_n.size} injections, {n_converged} converged: p = {stats.kstest(value_n, 'uniform').pvalue:.2f}; "
        f"{np.mean(value_n < 0.5):.1%} lie in the 50% region and {np.mean(value_n < 0.9):.1%} in the 90% one"
    )


def reweight(folders: list[Path]) -> None:
    """Print the differences of a reweighted run from a fresh one, for each prior."""
    from astropy.cosmology import Planck15

    import mpirift
    from mpirift.sampling.weights import jensen_shannon

    folder = folders[0].absolute()
    folder.mkdir(parents=True, exist_ok=True)

    def analysed(name: str, prior: dict[str, str], n_samples: int) -> mpirift.Result:
        settings = configparser.ConfigParser(inline_comment_prefixes=";")
        settings.read(Path(__file__).parents[1] / "configs/tutorial.ini")
        settings.read_dict({"run": {"output": folder / name, "effective_samples": n_samples}, "prior": prior})
        # The distance is stated, so that another cosmology leaves the data as they are.
        injection = settings["injection"]
        injection["luminosity_distance"] = str(Planck15.luminosity_distance(float(injection["redshift"])).value)
        with (path := folder / f"{name}.ini").open("w") as file:
            settings.write(file)
        return mpirift.analyse(path, quiet=True)

    old = analysed("default", {}, 5000)
    for number, prior in enumerate(PRIORS):
        runs = (
            mpirift.reweight(old.folder, folder / f"reweighted_{number}", quiet=True, **prior),
            analysed(f"fresh_{number}", prior, 2000),
        )
        columns = ([run.posterior[name] for run in runs] for name in MARGINALS)
        jsd = max(jensen_shannon(ours, np.ones(ours.size), other, np.ones(other.size)) for ours, other in columns)
        difference = runs[0].summary["log_bayes_factor"] - runs[1].summary["log_bayes_factor"]
        error = np.hypot(*(run.summary["log_bayes_factor_error"] for run in runs))
        state = "" if all(run.summary["converged"] for run in runs) else "; NOT CONVERGED"
        print(f"{prior}: ln Z differs by {difference:+.3f} +- {error:.3f}; {jsd:.4f} bit{state}", flush=True)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (crossmatch, searched, reweight)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument("folders", type=Path, nargs="+")
    arguments = parser.parse_args()
    checks[arguments.check](arguments.folders)
