"""Hunt for wrong peaks: analyse random noisy sources from three starts, and check that the posteriors agree.

    python benchmarks/hunt.py --seed 1 --sources 200 --work runs/hunt --jobs 2

Each source is run with the default prior from the truth, from a rough start (each mass 20% off, an hour off, no spins
or sky) and blind. It passes if all runs that detect it converge and agree in ln Z and in their marginals.

WORK/seed_1/007/ keeps source 7's configurations and run folders: `mpirift WORK/seed_1/007/rough.ini` repeats one.
The same command resumes a hunt. Delete a source's folder to run it again.
"""

from mpirift.runtime.environment import prepare_libraries

prepare_libraries()

# ruff: noqa: E402
import argparse
import configparser
import json
import multiprocessing
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy import integrate, special, stats

import mpirift
from mpirift.constants import DAY, SOLAR_MASS, YEAR
from mpirift.errors import NoSignalError
from mpirift.lisa import frames
from mpirift.lisa.response import Instrument

STARTS = ("truth", "rough", "blind")
SPINS, SKY = ("spin_1z", "spin_2z"), ("ecliptic_longitude", "ecliptic_latitude")
MARGINALS = ("mass_1", "mass_2", *SPINS, "luminosity_distance", "iota", *SKY, "lisa_time")
#: The ranges that may differ between default priors, and the density within each, up to a factor.
DENSITIES = {
    "chirp_mass": lambda mass: mass,
    "mass_ratio": lambda ratio: (1 + ratio) ** 0.4 / ratio**1.2,
    **dict.fromkeys((*SPINS, "lisa_time", "luminosity_distance"), lambda value: 1.0),
}
#: In Mpc; well inside the default prior, since a faint source's posterior reaches several times its distance.
NEAREST, FARTHEST = 1e3, 2e5
MAX_LN_Z_DIFFERENCE = 0.3
#: Sampling noise alone fails one hunt of 200 sources in a hundred.
FALSE_ALARM = 0.01 / (200 * 3 * len(MARGINALS))
N_BINS = 10
#: A start that finds nothing is flagged if another finds more than this SNR.
CLEAR_SNR = 12
#: The light sources' highest modes end near 0.3 / M. Little SNR lies above the Nyquist frequency of the shortest.
SAMPLE_INTERVALS = (10, 20, 50, 100, 200)
FORK = multiprocessing.get_context("fork")


def write_config(path, sections):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_dict(sections)
    with open(path, "w", encoding="utf-8") as file:
        parser.write(file)
    return path


def kind_of(index):
    """Return a source's mass class, loudness, geometry and model. The periods differ, so all combinations occur."""
    return (
        "light" if index % 2 else "heavy",
        "faint" if index % 8 in (2, 5) else "loud",
        ("edge-on", "in-plane", "edge-on-in-plane")[index // 3 % 3] if index % 3 == 0 else "any",
        "IMRPhenomD" if index % 5 == 3 else "IMRPhenomXHM",
    )


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_binary(rng, mass_class, geometry, lisa_time):
    """Return the parameters of a source at the nearest distance."""
    if mass_class == "heavy":
        total, ratio = log_uniform(rng, 3e7, 3e8), rng.uniform(0.05, 0.3)
    else:
        total, ratio = log_uniform(rng, 1e5, 3e7), rng.uniform(0.05, 1)
    cos_iota = rng.uniform(-1, 1) * (0.1 if "edge-on" in geometry else 1)
    sin_latitude = rng.uniform(-1, 1) * (0.1 if "in-plane" in geometry else 1)
    in_lisa_frame = frames.direction(rng.uniform(0, 2 * np.pi), np.arcsin(sin_latitude))
    source = {
        "mass_1": total / (1 + ratio),
        "mass_2": total * ratio / (1 + ratio),
        **dict(zip(SPINS, rng.uniform(-0.9, 0.9, 2))),
        "luminosity_distance": NEAREST,
        "iota": np.arccos(cos_iota),
        "phase": rng.uniform(0, 2 * np.pi),
        "psi": rng.uniform(0, np.pi),
        **dict(zip(SKY, frames.angles(in_lisa_frame @ frames.lisa_axes(Instrument().orbits, lisa_time)))),
        "lisa_time": lisa_time,
    }
    return {name: float(value) for name, value in source.items()}


def true_start(source):
    return {name: source[name] for name in ("mass_1", "mass_2", *SPINS, *SKY, "lisa_time")}


def rough_start(rng, source):
    masses = sorted((source[name] * rng.choice([0.8, 1.2]) for name in ("mass_1", "mass_2")), reverse=True)
    masses[1] = max(masses[1], 0.0501 * masses[0])  # A start must lie within the model's range.
    return {"mass_1": masses[0], "mass_2": masses[1], "lisa_time": source["lisa_time"] + rng.choice([-3600, 3600])}


def draw_source(rng, index, scratch):
    """Return the sections that make the data, and the SNR. Draw again until an allowed distance gives a wanted SNR."""
    mass_class, loudness, geometry, model = kind_of(index)
    start_time = int(rng.integers(YEAR // DAY)) * DAY
    lisa_time = start_time + rng.uniform(8.8, 9.2) * DAY
    while True:
        source = draw_binary(rng, mass_class, geometry, lisa_time)
        nyquist = 0.3 / ((source["mass_1"] + source["mass_2"]) * SOLAR_MASS)
        interval = max((step for step in SAMPLE_INTERVALS if step <= 0.5 / nyquist), default=SAMPLE_INTERVALS[0])
        sections = {
            "data": {"start_time": start_time, "duration": "10 d", "sample_interval": interval},
            "waveform": {"model": model},
            "injection": source,
        }
        loudest = mpirift.Likelihood(write_config(scratch, sections | {"start": true_start(source)})).snr(source)
        low, high = (12, 25) if loudness == "faint" else (25, 1000)
        low, high = max(low, loudest * NEAREST / FARTHEST), min(high, loudest)
        if low < high:
            snr = log_uniform(rng, low, high)
            source["luminosity_distance"] *= loudest / snr
            sections["data"] |= {"noise": "gaussian", "noise_seed": rng.integers(2**31)}
            scratch.unlink()
            return sections, snr


def write_source(folder, seed, index, n_samples):
    """Write a source's three configurations, and return what describes it."""
    rng = np.random.default_rng([seed, index])
    sections, snr = draw_source(rng, index, folder / "trial.ini")
    source = sections["injection"]
    total_mass = source["mass_1"] + source["mass_2"]
    starts = {"truth": {"start": true_start(source)}, "rough": {"start": rough_start(rng, source)}, "blind": {}}
    for name, start in starts.items():
        run = {"output": folder / name, "seed": rng.integers(2**31), "effective_samples": n_samples}
        write_config(folder / f"{name}.ini", {"run": run} | sections | start)
    return {"index": index, "kind": kind_of(index), "snr": snr, "total_mass": total_mass}


def write_json(path, content):
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(content, indent=1), encoding="utf-8")
    partial.replace(path)


@contextmanager
def printing_to(path):
    """Keep a run's warnings out of the table."""
    with open(path, "w", encoding="utf-8") as file, redirect_stdout(file), redirect_stderr(file):
        yield


def analyse_and_record(config, timeout):
    signal.setitimer(signal.ITIMER_PROF, timeout)  # Its signal ends the process, even inside compiled code.
    began, outcome = time.process_time(), {"status": "detected"}
    try:
        with printing_to(config.with_suffix(".log")):
            mpirift.analyse(config)
    except NoSignalError as error:
        outcome = {"status": "no signal", "message": str(error)}
    except Exception as error:
        outcome = {"status": "error", "message": repr(error), "traceback": traceback.format_exc()}
    write_json(config.with_suffix(".json"), outcome | {"cpu": time.process_time() - began})


def outcome_of(config, timeout):
    """Return how a run ended. It runs in a fork, which inherits the warm kernels and can crash or time out alone."""
    record = config.with_suffix(".json")
    if not record.exists():
        shutil.rmtree(config.with_suffix(""), ignore_errors=True)  # A resumed run would understate its CPU time.
        process = FORK.Process(target=analyse_and_record, args=(config, timeout))
        process.start()
        process.join(10 * timeout)
        hangs = process.is_alive()
        process.kill()
        process.join()
        if hangs or process.exitcode == -signal.SIGPROF:
            write_json(record, {"status": "error", "message": "timed out", "cpu": timeout})
        elif not record.exists():  # It may have been interrupted, so a resumed hunt tries again.
            return {"status": "error", "message": f"died with exit code {process.exitcode}", "cpu": 0.0}
    return json.loads(record.read_text(encoding="utf-8"))


def within(result, priors):
    """Return a result with only the samples that lie within all of some priors, and its ln Z for that region.

    That lacks the normalisation of the ranges, so its differences are those under one prior.
    """
    columns, summary = result.posterior, result.summary
    tests = (
        (columns[name] >= prior[name][0]) & (columns[name] <= prior[name][1]) for prior in priors for name in DENSITIES
    )
    inside = np.all(list(tests), axis=0)
    volumes = (integrate.quad(density, *summary["prior"][name])[0] for name, density in DENSITIES.items())
    ln_z = summary["log_bayes_factor"] + sum(map(np.log, volumes)) + np.log(inside.mean())
    return SimpleNamespace(
        posterior={name: columns[name][inside] for name in MARGINALS}, summary=summary | {"ln_z": ln_z}
    )


def effective_size(result, name):
    """Return what a column is worth. Rows are drawn by weight, so repeats count against it."""
    counts = np.unique(result.posterior[name], return_counts=True)[1]
    return min(counts.sum() ** 2 / np.square(counts).sum(), result.summary["effective_samples"])


def marginal_difference(first, second, name):
    """Return the JSD (bits) of two marginals in bins of equal pooled weight, and its p-value under sampling noise."""
    columns = first.posterior[name], second.posterior[name]
    pooled = np.concatenate([np.quantile(column, (np.arange(1000) + 0.5) / 1000) for column in columns])
    edges = np.quantile(pooled, np.arange(1, N_BINS) / N_BINS)
    shares = np.array([np.bincount(edges.searchsorted(column), minlength=N_BINS) / column.size for column in columns])
    nats = special.rel_entr(shares, shares.mean(axis=0)).sum() / 2
    chi_squared = 8 * nats / (1 / effective_size(first, name) + 1 / effective_size(second, name))
    return nats / np.log(2), stats.chi2.sf(chi_squared, N_BINS - 1)


def weights_outside(result, prior):
    """Yield each parameter in which more than 0.1% of a posterior lies outside another run's prior, and that weight."""
    for name in DENSITIES:
        low, high = prior[name]
        if (weight := np.mean((result.posterior[name] < low) | (result.posterior[name] > high))) > 1e-3:
            yield name, weight


def disagreements(results):
    """Yield a sentence for each test that the runs which detected a source fail."""
    for start, result in results.items():
        if not result.summary["converged"]:
            yield f"{start} did not converge: {'; '.join(result.summary['faults'])}"
    for (one, first), (other, second) in combinations(results.items(), 2):
        difference = first.summary["ln_z"] - second.summary["ln_z"]
        if not abs(difference) <= MAX_LN_Z_DIFFERENCE:
            yield f"{one} and {other} differ in ln Z by {difference:+.2f}"
        tests = {name: marginal_difference(first, second, name) for name in MARGINALS}
        if failed := [f"{name} (JSD {jsd:.3f}, p {p:.0e})" for name, (jsd, p) in tests.items() if not p > FALSE_ALARM]:
            yield f"{one} and {other} differ in {', '.join(failed)}"


def warning_kinds(summary):
    warnings = summary.get("warnings", [])
    return {item["kind"] if isinstance(item, dict) and "kind" in item else str(item)[:30] for item in warnings}


def judge(folder, outcomes):
    """Return the verdict on a source's three runs, and the figures behind it."""
    results = {name: mpirift.load_result(folder / name) for name in STARTS if outcomes[name]["status"] == "detected"}
    priors = [result.summary["prior"] for result in results.values()]
    alike = {name: within(result, priors) for name, result in results.items()}
    summaries = {name: result.summary for name, result in alike.items()}
    failures = [f"{name}: {item['message']}" for name, item in outcomes.items() if item["status"] == "error"]
    failures += disagreements(alike)
    undetected = [name for name, item in outcomes.items() if item["status"] == "no signal"]
    found_snr = max((summary["snr"] for summary in summaries.values()), default=0.0)
    missed = bool(undetected) and found_snr > CLEAR_SNR

    def differences(value):
        pairs = combinations(STARTS, 2)
        return [value(summaries[a]) - value(summaries[b]) if {a, b} <= summaries.keys() else np.nan for a, b in pairs]

    return {
        "verdict": "FAIL" if failures else "MISSED" if missed else "pass" if results else "undetected",
        "failures": failures,
        "notes": [
            f"{weight:.1%} of {one} lies outside the {name} prior of {other}"
            for one in results
            for other in results
            for name, weight in weights_outside(results[one], summaries[other]["prior"])
            if one != other
        ],
        "undetected": undetected,
        "missed": missed,
        "found_snr": found_snr,
        "ln_z": differences(lambda summary: summary["ln_z"]),
        "ln_l": differences(lambda summary: summary["max_log_likelihood"]),
        "iterations": [len(summaries[name]["iterations"]) if name in summaries else "-" for name in STARTS],
        "cpu": [outcomes[name]["cpu"] for name in STARTS],
        "warnings": [f"{name}:{kind}" for name in summaries for kind in sorted(warning_kinds(summaries[name]))],
    }


def hunt_source(index, options):
    """Run what is left of one source, and return its row."""
    folder = options.work.absolute() / f"seed_{options.seed}" / f"{index:03d}"
    folder.mkdir(parents=True, exist_ok=True)
    described = folder / "source.json"
    if not described.exists():
        write_json(described, write_source(folder, options.seed, index, options.samples))
    outcomes = {name: outcome_of(folder / f"{name}.ini", options.timeout) for name in STARTS}
    return json.loads(described.read_text(encoding="utf-8")) | judge(folder, outcomes)


def print_row(row):
    def cells(key, spec):
        return " ".join(format(value, spec) for value in row[key])

    line = (
        f"{row['index']:3d} {' '.join(row['kind']).replace('IMRPhenom', ''):32} SNR {row['snr']:6.1f} "
        f"M {row['total_mass']:.1e} {row['verdict']:10} lnZ {cells('ln_z', '+.2f')}  lnL {cells('ln_l', '+.1f')}  "
        f"iterations {cells('iterations', '')}  CPU {cells('cpu', '.1f')}  {cells('warnings', '')}"
    )
    undetected = [f"{name} found no signal" for name in row["undetected"]]
    print(line.rstrip(), *row["failures"], *undetected, *row["notes"], sep="\n      ", flush=True)


def print_totals(rows):
    counts = Counter(row["verdict"] for row in rows)
    print(f"\n{len(rows)} sources: {', '.join(f'{count} {verdict}' for verdict, count in counts.most_common())}")
    if counts["FAIL"]:
        print("Failed:", ",".join(str(row["index"]) for row in rows if row["verdict"] == "FAIL"))
    for row in rows:
        if row["undetected"]:
            flag = f"; MISSED, since another start found SNR {row['found_snr']:.1f}" if row["missed"] else ""
            print(f"Not detected: {row['index']} of SNR {row['snr']:.1f}, by {', '.join(row['undetected'])}{flag}")
    for name, seconds in zip(STARTS, np.transpose([row["cpu"] for row in rows])):
        print(f"CPU seconds, {name}: median {np.median(seconds):.1f}, largest {seconds.max():.1f}")


def warm_up():
    """Analyse one easy source, so that no timed run loads the kernels."""
    source = draw_binary(np.random.default_rng(0), "light", "any", 1.5 * DAY)
    source |= {"mass_1": 8e6, "mass_2": 4e6, "luminosity_distance": 1e5}
    with tempfile.TemporaryDirectory() as folder, printing_to(Path(folder, "log")):
        sections = {
            "run": {"output": Path(folder, "run"), "effective_samples": 100, "max_iterations": 2},
            "data": {"duration": "2 d", "sample_interval": 50},
            "injection": source,
            "start": true_start(source),
        }
        mpirift.analyse(write_config(Path(folder, "run.ini"), sections))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, required=True, help="source i depends only on the seed and on i")
    parser.add_argument("--sources", type=int, default=200, help="how many (default: %(default)s)")
    parser.add_argument("--work", type=Path, required=True, help="the folder for all configurations and runs")
    parser.add_argument("--jobs", type=int, default=1, help="sources run at once (default: %(default)s)")
    parser.add_argument("--only", type=lambda text: sorted(set(map(int, text.split(",")))), help="indices, as 3,17")
    parser.add_argument("--samples", type=int, default=1000, help="effective samples (default: %(default)s)")
    parser.add_argument("--timeout", type=float, default=300, help="CPU seconds for a run (default: %(default)s)")
    options = parser.parse_args()

    warm_up()
    print("lnZ and lnL: truth - rough, truth - blind, rough - blind. Iterations and CPU seconds: truth, rough, blind.")
    sys.stdout.flush()
    rows = []
    with ProcessPoolExecutor(options.jobs, FORK) as pool:
        futures = [pool.submit(hunt_source, index, options) for index in options.only or range(options.sources)]
        try:
            for future in as_completed(futures):
                rows.append(future.result())
                print_row(rows[-1])
        finally:
            pool.shutdown(cancel_futures=True)
    print_totals(sorted(rows, key=lambda row: row["index"]))
    return int(any(row["verdict"] == "FAIL" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
