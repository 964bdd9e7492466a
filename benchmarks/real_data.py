"""P-P tests in data as LISA will have them, analysed from a file with default settings.

    python benchmarks/real_data.py changing FOLDER --injections 200

changing  The instrument's amplitude swings by a factor of two, and the Galaxy's foreground turns with LISA.
glitch    A glitch of SNR 10 to 300 lies within an hour of the merger. None has the shape of a wavelet.
pair      A like source merges ten minutes later. Both are drawn from one prior, and the first is tested.
clean     Steady noise. Each injection is also analysed with the true PSD and no search for glitches or neighbours.

The same command resumes a test.
"""

from mpirift.runtime.environment import prepare_libraries

prepare_libraries()

# ruff: noqa: E402
import argparse
import json
import logging
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import signal

import mpirift
from mpirift.campaign.calibration import calibration
from mpirift.campaign.injection import draw_injection
from mpirift.campaign.injection_record import InjectionRecord
from mpirift.config import read_config
from mpirift.config.sections.search import SearchSection
from mpirift.config.sections.sources import InjectionSection, TruthSection
from mpirift.constants import ARM_LENGTH, DAY, YEAR
from mpirift.inputs.data import acquire
from mpirift.inputs.problem import choose_model
from mpirift.lisa.noise import NoiseModel
from mpirift.lisa.response import AET_FROM_XYZ

CAMPAIGN = """
[run]
seed = {seed}
output = {folder}
effective_samples = {samples}
[campaign]
mass_band = 2
snr = 100, 1500
min_snr = 10
[data]
duration = {days} d
sample_interval = 15
f_max = 0.025
[waveform]
model = {model}
[prior]
chirp_mass = 4e5, 5e6
mass_ratio = 0.1, 1
spin_1z = -0.9, 0.9
spin_2z = -0.9, 0.9
"""
INSTRUMENT, WITH_GALAXY = NoiseModel("sangria"), NoiseModel("sangria", 1.0)
WIDTHS = ("chirp_mass", "mass_ratio", "chi_eff", "luminosity_distance", "lisa_time")


def gaussian_noise(psd_cf, step, size, rng):
    """Return a part of a longer series, so that it is not periodic."""
    white_cf = rng.standard_normal((3, 2 * psd_cf.shape[1])).view(complex)
    n = 2 * (psd_cf.shape[1] - 1)
    return np.fft.irfft(white_cf * np.sqrt(psd_cf * n / (4 * step)), n)[:, :size]


def noise(time_t, is_changing, rng):
    step = time_t[1] - time_t[0]
    f = np.maximum(np.fft.rfftfreq(2 * time_t.size, step), 1e-6)
    own_ct = gaussian_noise(INSTRUMENT(f), step, time_t.size, rng)
    galaxy_ct = gaussian_noise(WITH_GALAXY(f) - INSTRUMENT(f), step, time_t.size, rng)
    if not is_changing:
        return own_ct + galaxy_ct
    own_ct *= 2 ** (0.5 * np.sin(2 * np.pi * (time_t / rng.uniform(60, 120) / DAY + rng.uniform())))
    # Twice a year LISA faces the Galaxy's centre, whose two polarisations are unequal and turn in A and E.
    angle_t = 4 * np.pi * time_t / YEAR
    turned_t = (1.25 * galaxy_ct[0] + 0.65j * galaxy_ct[1]) * np.exp(1j * angle_t) * (1 + 0.5 * np.cos(angle_t))
    return own_ct + [turned_t.real, turned_t.imag, 0 * angle_t]


def glitch(time_t, when, rng):
    """Return A, E and T of a random disturbance of one test mass or one link, with an SNR of 1, and its name."""
    step, length = time_t[1] - time_t[0], 10 ** rng.uniform(1.3, 3)
    x = (time_t - when) / length
    inside = abs(x) < 1
    shapes = {
        "box": inside * 1.0,
        "sawtooth": inside * x,
        "two kicks": np.exp(-abs(4 * x)) - rng.uniform(0.3, 1) * np.exp(-abs(4 * (x - 1))),
        "ringing": (x > 0) * np.exp(-abs(x)) * np.sin(rng.uniform(3, 15) * x),
        "chirp down": np.exp(-(x**4)) * np.sin(rng.uniform(4, 12) * (x - x**2 / 4)),
        "rumble": inside * signal.lfilter([1], [1, -0.9], rng.standard_normal(x.size)),
    }
    name, is_test_mass = rng.choice(list(shapes)), rng.uniform() < 0.6
    f = np.maximum(np.fft.rfftfreq(time_t.size, step), 1e-9)
    delay_f = np.exp(-2j * np.pi * f * ARM_LENGTH)
    # A force on a test mass, or a jump in one link's frequency, as TDI 1.5 passes it on.
    pair = (1 + delay_f**2, -2 * delay_f) if is_test_mass else (1 + 0 * f, -delay_f)
    source_f = np.fft.rfft(shapes[name]) * (1 - delay_f**2) / (1j * f if is_test_mass else 1) * (f > 1e-9)
    strain_cf = AET_FROM_XYZ @ np.roll([*pair, 0 * f], rng.integers(3), axis=0) * source_f
    band = (f > 1e-4) & (f < 0.025)
    snr = np.sqrt(4 * step / time_t.size * np.sum(abs(strain_cf[:2, band]) ** 2 / WITH_GALAXY(f[band])[:2]))
    return np.fft.irfft(
        strain_cf, time_t.size
    ) / snr, f"{name} of {length:.0f} s in a {'mass' if is_test_mass else 'link'}"


def with_second_source(config, campaign, model, index, rng):
    """Add a source from the same prior, with masses within 10% of the first one's."""
    first = config.injections["injection"].parameters
    second = dict(draw_injection(campaign, model, 1000 + index).injections["injection"].parameters)
    scale = rng.uniform(0.9, 1.1)
    second |= {name: scale * first[name] for name in ("mass_1", "mass_2")}
    second |= {"luminosity_distance": first["luminosity_distance"], "lisa_time": first["lisa_time"] + 600}
    return replace(config, injections={**config.injections, "injection.second": InjectionSection(second)})


def write_injection(kind, campaign, index):
    """Write one injection's data and settings, and return the latter with what was added."""
    model, rng, added = choose_model(campaign), np.random.default_rng([campaign.run.seed, index, 19]), ""
    config = draw_injection(campaign, model, index)
    source = config.injections["injection"].parameters
    series = acquire(
        with_second_source(config, campaign, model, index, rng) if kind == "pair" else config, model
    ).series
    if kind == "pair":  # The start must tell which of the two is meant.
        start = config.start.parameters | {"lisa_time": source["lisa_time"] + rng.normal(0, 30)}
        config = replace(config, start=replace(config.start, parameters=start))
    time_t = series.grid.times(slice(None))
    strain_ct = series.strain_ct + noise(time_t, kind == "changing", rng)
    if kind == "glitch":
        offset, snr = rng.uniform(-3600, 3600), 10 * 30 ** rng.uniform()
        glitch_ct, name = glitch(time_t, source["lisa_time"] + offset, rng)
        strain_ct += snr * glitch_ct
        added = f"{name}, SNR {snr:.0f}, at {offset:+.0f} s"
    config.run.output.mkdir(parents=True, exist_ok=True)
    np.save(path := config.run.output / "data.npy", np.rec.fromarrays([time_t, *strain_ct], names="t,A,E,T"))
    data = replace(config.data, file=path, sample_interval=None, start_time=None, duration=None, end_time=None)
    return replace(config, data=data, injections={}, truth=TruthSection(source)), added


def analysed(config, name):
    path, began = config.run.output.with_name(f"{config.run.output.name}{name}.ini"), time.process_time()
    path.write_text(replace(config, run=replace(config.run, output=path.with_suffix(""))).to_ini())
    return mpirift.analyse(path, quiet=True), time.process_time() - began


def widths(result):
    return np.array([np.ptp(np.quantile(result.posterior[name], [0.05, 0.95])) for name in WIDTHS])


def run_injection(kind, campaign, index):
    config, added = write_injection(kind, campaign, index)
    try:
        result, seconds = analysed(config, "")
        row = {"added": added, "seconds": seconds}
        if kind == "clean":
            known = replace(config.noise, psd="sangria", confusion_years=1.0)
            data, search = replace(config.data, glitches="keep"), SearchSection(neighbours="keep")
            plain, plain_seconds = analysed(replace(config, noise=known, data=data, search=search), "_plain")
            row |= {"time_ratio": seconds / plain_seconds, "width_ratios": (widths(result) / widths(plain)).tolist()}
    except mpirift.InputError as error:
        row = {"added": added, "error": str(error)}
    config.data.file.unlink()
    return row


def describe(index, row, result):
    line = f"{index:3d} {row['added']:50} "
    if result is None:
        return line + row["error"]
    summary, quantiles = result.summary, InjectionRecord.of(index, result).quantiles.values()
    found = [f"glitch {item['snr']:.0f} {item['treatment']}" for item in summary["glitches"]]
    found += [f"neighbour {item['snr']:.0f}" for item in summary["neighbours"]]
    found += [item["kind"].upper() for item in summary["warnings"] if item["serious"]]
    return line + (
        f"SNR {summary['snr']:5.0f}, {row['seconds']:5.1f} s, least tail {min(min(q, 1 - q) for q in quantiles):.4f}; "
        + ", ".join(found)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=("changing", "glitch", "pair", "clean"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--injections", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--samples", type=int, default=500, help="effective samples (default: %(default)s)")
    parser.add_argument("--model", default="IMRPhenomD")
    parser.add_argument("--debug", action="store_true", help="print the scores of each excess")
    options = parser.parse_args()
    options.folder = options.folder.absolute()
    options.folder.mkdir(parents=True, exist_ok=True)
    text = CAMPAIGN.format(days=60 if options.kind == "changing" else 10, **vars(options))
    (options.folder / "campaign.ini").write_text(text)
    campaign, rows, records = read_config(options.folder / "campaign.ini"), [], []
    if options.debug:
        logging.basicConfig(format="    %(message)s")
        logging.getLogger("mpirift.clearing").setLevel(logging.DEBUG)
    for index in range(options.first, options.injections):
        if not (path := options.folder / f"injection_{index:04d}.json").exists():
            path.write_text(json.dumps(run_injection(options.kind, campaign, index)))
        rows.append(row := json.loads(path.read_text()))
        result = None if "error" in row else mpirift.load_result(path.with_suffix(""))
        print(describe(index, row, result), flush=True)
        records += [InjectionRecord.of(index, result)] if result else []
    test, done = calibration(records), [row for row in rows if "error" not in row]
    print(f"{len(records)} of {len(rows)} have a posterior, and {sum(not item.failure for item in records)} converged.")
    print(f"Combined p {test.combined_p_value:.3f}; least of one parameter {min(test.p_values.values()):.3f}")
    print("Median and largest CPU seconds:", np.quantile([row["seconds"] for row in done], [0.5, 1]).round(1))
    if options.kind == "clean":
        print(f"Median time over that of a plain run: {np.median([row['time_ratio'] for row in done]):.2f}")
        ratio_np = np.array([row["width_ratios"] for row in done])
        print("Widths over a plain run's; least, median, largest:", np.quantile(ratio_np, [0, 0.5, 1]).round(3))


if __name__ == "__main__":
    main()
