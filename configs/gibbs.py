"""A Gibbs loop over two mergers and the level of the noise, as a global fit would run it: python configs/gibbs.py"""

import tempfile
from pathlib import Path

import numpy as np

import mpirift

STEP, SIZE = 20.0, 20000
ORIENTATION = {"iota": 1.0, "phase": 0.7, "psi": 0.4, "spin_1z": 0.5, "spin_2z": 0.2, "luminosity_distance": 2e5}
SOURCES = [
    {"mass_1": 3e6, "mass_2": 1e6, "lisa_time": 3.2e5, "ecliptic_longitude": 1.2, "ecliptic_latitude": 0.5},
    {"mass_1": 1.5e6, "mass_2": 1.2e6, "lisa_time": 3.5e5, "ecliptic_longitude": 4.0, "ecliptic_latitude": -0.6},
]
SETTINGS = {"data": {"sample_interval": STEP, "f_min": 3e-4}, "waveform": {"model": "IMRPhenomD"}}


def simulated(level, rng):
    """Return A and E of both mergers in noise of some level, the Fourier frequencies, and the PSD of level one."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "empty.ini"
        path.write_text(
            f"[data]\nduration = {STEP * SIZE}\nsample_interval = {STEP}\nnoise = gaussian\n"
            "[waveform]\nmodel = IMRPhenomD\n"
        )
        likelihood = mpirift.Likelihood(path)
    f = np.fft.rfftfreq(SIZE, STEP)
    psd = np.array([np.interp(f, likelihood.frequencies, row) for row in likelihood.psd[:2]])
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal((2, SIZE))) * np.sqrt(level * psd / (2 * STEP)))
    return noise + sum(likelihood.time_series(ORIENTATION | source)[1][:2] for source in SOURCES), f, psd


def gibbs(data, f, psd, n_sweeps, rng):
    """Yield the two chirp masses and the noise's level after each sweep."""
    starts = ({name: source[name] for name in ("mass_1", "mass_2", "lisa_time")} for source in SOURCES)
    blocks = [mpirift.Block(SETTINGS | {"start": start, "prior": {"time_window": 3600}}) for start in starts]
    # The second merger is the louder, so it is found first.
    signals, level = [np.zeros_like(data), blocks[1].update(data, (f, psd)).signal], 1.0
    band = (f > 1e-3) & (f < 0.02)
    for _ in range(n_sweeps):
        draws = []
        for k, block in enumerate(blocks):
            draws.append(block.update(data - signals[1 - k], (f, level * psd)))
            signals[k] = draws[k].signal
        # Under a log-uniform prior, the level follows an inverse gamma distribution.
        power = 2 * STEP / SIZE * abs(np.fft.rfft(data - sum(signals))[:, band]) ** 2 / psd[:, band]
        level = power.sum() / rng.gamma(power.size)
        yield *(draw.parameters["chirp_mass"] for draw in draws), level


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    for row in gibbs(*simulated(2.0, rng), 30, rng):
        print("chirp masses {:.0f} and {:.0f}, noise level {:.3f}".format(*row))
