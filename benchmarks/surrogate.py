"""Analyse random noisy sources on the surrogate and with a call at every point, and compare the two posteriors.

    python benchmarks/surrogate.py FOLDER --sources 20

The distance is the largest Kolmogorov-Smirnov statistic among ten parameters, over what chance exceeds once in a
hundred comparisons of all ten. The evidence's difference is in its standard errors.
"""

import argparse
import configparser
import time
from pathlib import Path

import numpy as np
from scipy.stats import ks_2samp

import mpirift

COMPARED = "chirp_mass mass_ratio spin_1z spin_2z luminosity_distance iota phase lisa_time lisa_latitude lisa_longitude"
MERGER = 800000.0


def drawn(index: int) -> tuple[dict[str, float], float]:
    """Return a source and its SNR. Every third has nearly equal masses."""
    rng = np.random.default_rng([16, index])
    total, ratio = 10 ** rng.uniform(6, 7.3), rng.uniform(0.95, 1) if index % 3 == 0 else rng.uniform(0.1, 0.9)
    source = {
        "mass_1": total / (1 + ratio),
        "mass_2": total / (1 + ratio) * ratio,
        "spin_1z": rng.uniform(-0.9, 0.9),
        "spin_2z": rng.uniform(-0.9, 0.9),
        "luminosity_distance": 1e4,
        "iota": np.arccos(rng.uniform(-1, 1)),
        "phase": rng.uniform(0, 2 * np.pi),
        "psi": rng.uniform(0, np.pi),
        "ecliptic_longitude": rng.uniform(0, 2 * np.pi),
        "ecliptic_latitude": np.arcsin(rng.uniform(-1, 1)),
        "lisa_time": MERGER,
    }
    return source, 20 * 150 ** (index * 0.618 % 1)


def configured(path: Path, source: dict[str, float], model: str, seed: int, n_samples: int, surrogate: str) -> Path:
    """Write the settings of one analysis."""
    settings = configparser.ConfigParser()
    settings.read_dict(
        {
            "run": {"output": path.with_suffix(""), "effective_samples": n_samples},
            "data": {"duration": 864000, "sample_interval": 15, "noise": "gaussian", "noise_seed": seed},
            "injection": source,
            "waveform": {"model": model, "surrogate": surrogate},
            "start": {"mass_1": 1.01 * source["mass_1"], "mass_2": 0.99 * source["mass_2"], "lisa_time": MERGER + 30},
        }
    )
    with path.open("w") as file:
        settings.write(file)
    return path


def compared(first: mpirift.Result, second: mpirift.Result) -> str:
    """Return the distance of two posteriors, and the difference of their evidences."""
    summaries = first.summary, second.summary
    # Drawing the rows by weight doubles the variance.
    limit = 1.95 * np.sqrt(sum(2 / summary["effective_samples"] for summary in summaries))
    distance = max(ks_2samp(first.posterior[name], second.posterior[name]).statistic for name in COMPARED.split())
    error = np.hypot(*(summary["log_bayes_factor_error"] for summary in summaries))
    difference = first.summary["log_bayes_factor"] - second.summary["log_bayes_factor"]
    return f"distance {distance / limit:.2f}, evidence {difference:+.2f} ({difference / error:+.1f})"


def main() -> None:
    """Print a line for each source."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="IMRPhenomTHM")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--sources", type=int, default=20)
    parser.add_argument("--samples", type=int, default=2000, help="effective samples on the surrogate")
    parser.add_argument("--direct", type=int, default=500, help="effective samples without it; 0 leaves that run out")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for index in range(arguments.first, arguments.first + arguments.sources):
        (source, snr), results = drawn(index), []
        stem = arguments.folder.absolute() / f"source_{index:02d}"
        likelihood = mpirift.Likelihood(
            configured(stem.with_suffix(".ini"), source, arguments.model, index, 1000, "yes")
        )
        source["luminosity_distance"] *= round(likelihood.snr(next(iter(likelihood.truths.values()))) / snr, 2)
        line = f"{index:2d}: SNR {snr:4.0f}, q {source['mass_2'] / source['mass_1']:.2f}"
        for surrogate, n_samples in (("yes", arguments.samples), ("no", arguments.direct)):
            if n_samples:
                began, path = time.process_time(), Path(f"{stem}_{surrogate}.ini")
                results.append(
                    mpirift.analyse(configured(path, source, arguments.model, index, n_samples, surrogate), quiet=True)
                )
                summary = results[-1].summary
                line += f"; {summary['waveform_evaluations']} calls, {time.process_time() - began:.0f} s"
                line += "" if summary["converged"] else " NOT CONVERGED"
        print(line, compared(*results) if len(results) > 1 else "", sep="; ", flush=True)


if __name__ == "__main__":
    main()
