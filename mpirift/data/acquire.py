"""The samples that a configuration describes: a file or an empty stretch, plus simulated noise and injections."""

import logging
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np

from mpirift.config import Config
from mpirift.constants import DAY
from mpirift.data import sources
from mpirift.data.formats.layout import Facts
from mpirift.data.instrument import choose_instrument
from mpirift.data.noise import add_noise, holds_noise, simulated_psd
from mpirift.data.recording import Recording, read_recording
from mpirift.data.series import MAX_SAMPLES, Grid, Run, Series
from mpirift.errors import InputError
from mpirift.lisa.response import Instrument
from mpirift.parameters import Source
from mpirift.waveforms.interface import Model

logger = logging.getLogger("mpirift")

_FEWEST_SAMPLES = 64


@dataclass(frozen=True, eq=False)
class Data:
    """The samples, and all that is known of them before a PSD is chosen."""

    series: Series
    facts: Facts
    instrument: Instrument
    f_max: float
    noisy: bool
    truths: dict[str, Source]
    #: Text that differs between data that differ.
    identity: str


def acquire(config: Config, model: Model) -> Data:
    """Read or simulate the data. `model` makes the injections that name none of their own."""
    settings = config.data
    recording = _empty(config) if settings.file is None else _read(config, settings.file)
    series, facts, grid = recording.series, recording.facts, recording.series.grid
    instrument, f_max = choose_instrument(config, facts, grid), _band(config, facts, grid)
    truths = sources.truths(config, model, instrument)
    injections = list(sources.injections(config, model, instrument))

    noisy = False
    if settings.file is not None:
        without_zeros = series.with_zeros_as_gaps()
        try:
            noisy = holds_noise(without_zeros, instrument.tdi, tdi_is_known=settings.tdi is not None)
        except InputError as error:
            raise config.error("data", "file", str(error)) from None
        if noisy:
            series = without_zeros
    series = series.with_gaps((grid.index(first), grid.index(last)) for first, last in settings.gaps)
    if not series.segments:
        raise config.error("data", "gaps" if settings.gaps else "file", "every sample lies in a gap")

    orbits = instrument.orbits
    parts = [
        recording.digest,
        str(series.gaps),
        f"TDI {instrument.tdi:g}",
        str(np.round(orbits.positions(np.linspace(grid.start, grid.end, 5)), 5).tolist()),
    ]
    if settings.noise == "gaussian":
        if noisy:
            raise config.error("data", "noise", "the file's data hold noise already; choose a noise-free series")
        psd = simulated_psd(config, facts, instrument, f_max)
        seed = config.run.seed if settings.noise_seed is None else settings.noise_seed
        add_noise(series, psd, seed)
        noisy, parts = True, [*parts, f"{psd.identity}, seed {seed}"]
    for section, name, injected_model, source in injections:
        sources.inject(config, section, series, instrument, injected_model, source)
        truths[name if name not in truths else f"injection.{name}"] = source
        parts.append(f"{sources.describe(injected_model, source)} from {settings.f_min:g}")
    logger.info(
        "Data: %s, %.4g days at %g s from %.10g s, TDI %g, %s%s",
        facts.format,
        (grid.end - grid.start) / DAY,
        grid.step,
        grid.start,
        instrument.tdi,
        "with noise" if noisy else "noise-free",
        f", {len(series.gaps)} gaps" if series.gaps else "",
    )
    return Data(series, facts, instrument, f_max, noisy, truths, sha256("\n".join(parts).encode()).hexdigest())


def _empty(config: Config) -> Recording:
    settings = config.data
    if not config.injections and settings.noise == "none":
        raise config.error("data", "file", "is missing; name a data file, or add an [injection] section")
    start, step = settings.start_time or 0.0, settings.sample_interval or 5.0
    if (duration := settings.duration if settings.end_time is None else settings.end_time - start) is None:
        raise config.error("data", "duration", "is missing; simulated data need it, or end_time")
    grid = Grid(start, step, round(duration / step))
    if not _FEWEST_SAMPLES <= grid.size <= MAX_SAMPLES:
        raise config.error(
            "data",
            "duration",
            f"{duration:g} s at {step:g} s is {grid.size} samples; there must be "
            f"from {_FEWEST_SAMPLES} to {MAX_SAMPLES}",
        )
    return Recording(Series(grid, np.zeros((3, grid.size))), Facts("simulated", ideal_t=True), str(grid))


def _read(config: Config, path: Path) -> Recording:
    settings = config.data

    def choose_rows(grid: Grid) -> Run:
        start = grid.start if settings.start_time is None else settings.start_time
        end = start + settings.duration if settings.duration else settings.end_time
        first, last = grid.index(start), grid.size if end is None else grid.index(end)
        if last - first < _FEWEST_SAMPLES:
            raise InputError(
                f"{path} runs from {grid.start:.10g} to {grid.end:.10g} s, and has {max(last - first, 0)} "
                f"samples in the range of start_time, end_time and duration; {_FEWEST_SAMPLES} are needed"
            )
        return first, last

    try:
        return read_recording(path, settings.f_max or 0.0, settings.series, settings.subtract, choose_rows)
    except InputError as error:
        raise config.error("data", "file", str(error)) from None


def _band(config: Config, facts: Facts, grid: Grid) -> float:
    """Check the band against the data, and return its top."""
    settings, nyquist = config.data, 0.5 / grid.step
    # The filter before a file's decimation bends signals above 80% of the Nyquist frequency.
    f_max = settings.f_max or min(0.1, nyquist if facts.ideal_t else 0.8 * nyquist)
    for key, frequency in (("f_max", f_max * (1 - 1e-9)), ("f_min", settings.f_min / 0.8)):
        if frequency > nyquist:
            raise config.error(
                "data",
                key,
                f"the band reaches beyond the Nyquist frequency, which is {nyquist:g} Hz "
                f"for samples {grid.step:g} s apart",
            )
    if settings.f_min >= f_max:
        raise config.error("data", "f_min", f"must lie below f_max, which is {f_max:g} Hz by default")
    if settings.f_min < facts.f_min:
        raise config.error("data", "f_min", f"the file's signals were simulated only from {facts.f_min:g} Hz")
    return f_max
