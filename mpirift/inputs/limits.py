"""Refuse, before the work begins, settings that would exhaust the memory, never end, or defeat double precision."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mpirift.config import Config
from mpirift.data.observation import Observation
from mpirift.data.simulate import simulation_reach
from mpirift.data.time_series import TimeGrid
from mpirift.errors import InputError, WaveformError
from mpirift.files import is_hdf5
from mpirift.likelihood.cumulative_snr import rough_snr
from mpirift.limits import LimitError, check_snr, require_memory
from mpirift.parameters.parameter import Source
from mpirift.waveforms.interface import Model
from mpirift.waveforms.registry import guide_model

MAX_ITERATIONS = 10_000
#: The most sources that one section may add to the data. Each takes a Fourier transform of all the samples.
MAX_SOURCES = 10_000

#: Measured bytes for each sample: of the three channels, and of the work space that simulates noise or a signal.
_SERIES_BYTES, _NOISE_BYTES, _SIGNAL_BYTES = 24, 64, 72
#: Measured bytes on rank 0 for each effective sample: its grid points, and its row of the output.
_POSTERIOR_BYTES = 1000
#: Memory for each byte of a text table: a cell of about 25 characters becomes a double, which is copied once.
_TEXT_RATIO = 0.6


@contextmanager
def naming_the_file(config: Config) -> Iterator[None]:
    """Put the configuration's path before the message of a LimitError."""
    try:
        yield
    except LimitError as error:
        raise InputError(f"{config.path}: {error}") from None


@contextmanager
def within_limits(config: Config) -> Iterator[None]:
    """Enclose a run or its check: refuse one that is too long, and name the file in any later LimitError."""
    with naming_the_file(config):
        _check_run_size(config)
        yield


def _check_run_size(config: Config) -> None:
    iterations, samples = config.run.max_iterations, config.run.effective_samples
    if iterations > MAX_ITERATIONS:
        raise LimitError(f"[run] max_iterations: must be at most {MAX_ITERATIONS}, got {iterations}")
    count = float(min(samples, 10**100))  # A larger integer would overflow a float.
    require_memory(_POSTERIOR_BYTES * count, "[run] effective_samples", f"holding {count:.3g} samples", "ask for fewer")


def check_text_size(path: Path, setting: str) -> None:
    """Refuse a text table that is too large to parse. HDF5 and npy files are read in parts."""
    if path.is_file() and path.suffix != ".npy" and not is_hdf5(path):
        n_bytes = _TEXT_RATIO * path.stat().st_size
        require_memory(n_bytes, setting, f"reading all of {path}", "keep fewer rows, or save them as npy")


def check_data_size(config: Config, grid: TimeGrid) -> None:
    """Refuse data whose samples, and the simulation of their noise, do not fit."""
    with_noise = config.data.noise == "gaussian"
    if config.data.file is None:
        key = "duration" if config.data.end_time is None else "end_time"
        remedy = "shorten the data, raise sample_interval"
    else:
        key, remedy = "file", "select a range with start_time and end_time"
    require_memory(
        grid.size * (_SERIES_BYTES + with_noise * _NOISE_BYTES),
        f"[data] {key}",
        f"holding {grid.size:.3g} samples at {grid.step:g} s{' and simulating their noise' * with_noise}",
        remedy,
    )


def check_noise_file_size(grid: TimeGrid) -> None:
    """Refuse a file for the Welch estimate whose samples do not fit beside the data."""
    task = f"holding its {grid.size:.3g} samples"
    require_memory(grid.size * _SERIES_BYTES, "[noise] file", task, "measure the noise in a shorter file")


def _signal_bytes(grid: TimeGrid, f_min: float, merger: float) -> float:
    """Return the work space that simulates a signal. At low `f_min` its transform far outlasts the data."""
    to_merger = max(merger - grid.start, 0.0)
    run_up, ringing = simulation_reach(f_min, to_merger).duration - to_merger, simulation_reach(f_min, 0.0).duration
    span = min(to_merger + ringing, grid.end - grid.start + 2 * run_up + ringing)
    return _SIGNAL_BYTES * (span + 1.25 * run_up) / grid.step + _SERIES_BYTES * min(span / grid.step, grid.size)


def check_injection_size(config: Config, grid: TimeGrid, mergers: Iterable[tuple[str, float]]) -> None:
    """Refuse injections, given by section and `lisa_time`, whose simulation does not fit.

    Simulated data are counted too: their zeros take no memory until they are written to.
    """
    untouched = _SERIES_BYTES * grid.size * (config.data.file is None)
    for section, merger in mergers:
        require_memory(
            untouched + _signal_bytes(grid, config.data.f_min, merger),
            f"[{section}]",
            f"simulating a merger at {merger:.10g} s in {grid.size:.3g} samples down to {config.data.f_min:g} Hz",
            "shorten the data, raise [data] f_min" + (" or sample_interval" if config.data.file is None else ""),
        )


def simulation_bytes(config: Config) -> float:
    """Return the most memory that simulating data takes, if one signal lasts through them."""
    assert config.data.span is not None
    (first, last), step = config.data.span, config.data.step
    grid = TimeGrid(first, step, round((last - first) / step))
    return _SERIES_BYTES * grid.size + _signal_bytes(grid, config.data.f_min, last)


def check_subtraction_size(observation: Observation, n_copies: int) -> None:
    """Refuse to subtract mergers if `n_copies` of the data, and the simulation of a signal, do not fit."""
    grid = observation.series.grid
    require_memory(
        n_copies * _SERIES_BYTES * grid.size + _signal_bytes(grid, observation.f_min, grid.end),
        "[search]",
        f"subtracting mergers from {grid.size:.3g} samples",
        "shorten the data with [data] start_time and end_time",
    )


def check_injection_snr(observation: Observation, section: str, model: Model, source: Source) -> None:
    """Refuse an injection that is too loud. If its guide model fails on it, the peak search is left to do so."""
    with suppress(WaveformError):
        check_snr(rough_snr(observation, guide_model(model), source), f"[{section}] luminosity_distance")
