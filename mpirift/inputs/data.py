"""The samples that a configuration describes: a file's or zeros, plus simulated noise and injections."""

import logging
from hashlib import sha256
from pathlib import Path

import numpy as np

from mpirift.config import Config
from mpirift.config.sections.data import USUAL_F_MAX
from mpirift.constants import DAY
from mpirift.data.noise_level import holds_noise
from mpirift.data.observation import Observation
from mpirift.data.simulate import add_correlated_noise, add_noise, describe
from mpirift.data.time_series import Rows, TimeGrid, TimeSeries
from mpirift.errors import InputError
from mpirift.inputs import limits, sources
from mpirift.inputs.constellation import choose_instrument
from mpirift.inputs.loaded_data import LoadedData
from mpirift.inputs.noise import simulated_psd, with_noise, with_unequal_arms
from mpirift.inputs.suited_band import band_losses, with_band
from mpirift.io.formats.layout import Metadata
from mpirift.io.gap_tables import read_gaps
from mpirift.io.recording import Recording, read_recording
from mpirift.limits import LimitError
from mpirift.lisa.signal import arrival_time
from mpirift.numerics.arrays import Range
from mpirift.waveforms.interface import Model

logger = logging.getLogger("mpirift")

_FEWEST_SAMPLES = 64


def acquire(config: Config, model: Model) -> LoadedData:
    """Read or simulate the data. `model` makes the injections that name none of their own."""
    with limits.naming_the_file(config):
        return _acquire(with_band(config, model), model)[0]


def _acquire(config: Config, model: Model) -> tuple[LoadedData, list[sources.InjectedSource]]:
    settings = config.data
    recording = _empty(config) if settings.file is None else _read(config, settings.file)
    series, metadata, grid = recording.series, recording.metadata, recording.series.grid
    instrument, f_max = choose_instrument(config, metadata, grid), top_of_band(config, metadata, grid)
    truths = sources.truths(config, model, instrument)
    injections = list(sources.injections(config, model, instrument, announce=True))
    mergers = ((injection.section, arrival_time(instrument, injection.source)) for injection in injections)
    limits.check_injection_size(config, grid, mergers)

    noisy = False
    if settings.file is not None:
        without_zeros = series.with_zeros_as_gaps()
        try:
            noisy = holds_noise(without_zeros, instrument.tdi, tdi_is_known=settings.tdi is not None)
        except InputError as error:
            raise config.error("data", "file", str(error)) from None
        if noisy:
            series = without_zeros
    gaps = [(grid.index(first), grid.index(last)) for first, last in given_gaps(config)]
    if gaps and all(first == last for first, last in gaps):
        logger.warning("[data] gaps: none hides a sample of the data, from %.10g to %.10g s", grid.start, grid.end)
    series = series.with_gaps(gaps)
    if not series.observed_rows:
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
        psd = simulated_psd(config, metadata, instrument, f_max)
        if correlated := with_unequal_arms(config, psd, instrument):
            add_correlated_noise(series, correlated, config.data_seed)
            parts.append("correlated")
        else:
            add_noise(series, psd, config.data_seed)
        noisy, parts = True, [*parts, f"{psd.identity}, seed {config.data_seed}"]
    for section, name, injected_model, source, given in injections:
        sources.add_injection(config, section, series, instrument, injected_model, source)
        truths[name if name not in truths else f"injection.{name}"] = source
        parts.append(f"{describe(injected_model, given)} from {settings.f_min:g}")
    if settings.observed_until is not None:
        series = _observed_part(config, series, settings.observed_until)
        grid, parts = series.grid, [*parts, series.grid.identity]
    logger.info(
        "Data: %s, %.4g days at %g s from %.10g s, TDI %g, %s%s",
        metadata.format,
        (grid.end - grid.start) / DAY,
        grid.step,
        grid.start,
        instrument.tdi,
        "with noise" if noisy else "noise-free",
        f", {len(series.gaps)} gap{'s' * (len(series.gaps) > 1)}" if series.gaps else "",
    )
    identity = sha256("\n".join(parts).encode()).hexdigest()
    return LoadedData(series, metadata, instrument, f_max, noisy, truths, identity), injections


def given_gaps(config: Config) -> list[Range]:
    """Return the ranges of time that [data] gaps lists, itself or in tables."""
    try:
        return [gap for item in config.data.gaps for gap in (read_gaps(item) if isinstance(item, Path) else [item])]
    except InputError as error:
        raise config.error("data", "gaps", str(error)) from None


def _observed_part(config: Config, series: TimeSeries, until: float) -> TimeSeries:
    """Return the samples before a time."""
    size = series.grid.index(until)
    gaps = tuple((first, min(last, size)) for first, last in series.gaps if first < size)
    part = TimeSeries(series.grid.part(0, size), series.strain_ct[:, :size].copy(), gaps)
    if (n_observed := sum(last - first for first, last in part.observed_rows)) < _FEWEST_SAMPLES:
        cause = f"leaves {n_observed} samples of data that begin at {series.grid.start:.10g} s"
        raise config.error("data", "observed_until", f"{cause}; {_FEWEST_SAMPLES} are needed")
    return part


def _empty(config: Config) -> Recording:
    settings = config.data
    if not config.injections and settings.noise == "none":
        raise config.error("data", "file", "is missing; name a data file, or add an [injection] section")
    start, step = settings.start_time or 0.0, settings.step
    if (duration := settings.duration if settings.end_time is None else settings.end_time - start) is None:
        raise config.error("data", "duration", "is missing; simulated data need it, or end_time")
    grid = TimeGrid(start, step, round(duration / step))
    if grid.size < _FEWEST_SAMPLES:
        cause = f"{duration:g} s at {step:g} s is {grid.size} samples; {_FEWEST_SAMPLES} are needed"
        raise config.error("data", "duration", cause)
    limits.check_data_size(config, grid)
    return Recording(TimeSeries(grid, np.zeros((3, grid.size))), Metadata("simulated", ideal_t=True), grid.identity)


def _read(config: Config, path: Path) -> Recording:
    settings = config.data

    def choose_rows(grid: TimeGrid) -> Rows:
        start = grid.start if settings.start_time is None else settings.start_time
        end = start + settings.duration if settings.duration else settings.end_time
        first, last = grid.index(start), grid.size if end is None else grid.index(end)
        if last - first < _FEWEST_SAMPLES:
            raise InputError(
                f"{path} runs from {grid.start:.10g} to {grid.end:.10g} s, and has {max(last - first, 0)} "
                f"samples in the range of start_time, end_time and duration; {_FEWEST_SAMPLES} are needed"
            )
        limits.check_data_size(config, grid.part(first, last))
        return first, last

    try:
        limits.check_text_size(path, "[data] file")
        return read_recording(path, settings.f_max or 0.0, settings.series, settings.subtract, choose_rows)
    except LimitError:
        raise
    except InputError as error:
        raise config.error("data", "file", str(error)) from None


def top_of_band(config: Config, metadata: Metadata, grid: TimeGrid) -> float:
    """Check the band against the data, and return its top."""
    settings, nyquist = config.data, 0.5 / grid.step
    # Other simulators filter their data before decimating, which distorts signals above 80% of the Nyquist frequency.
    f_max = settings.f_max or min(USUAL_F_MAX, nyquist if metadata.ideal_t else 0.8 * nyquist)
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
    if settings.f_min < metadata.f_min:
        raise config.error("data", "f_min", f"the file's signals were simulated only from {metadata.f_min:g} Hz")
    return f_max


def load_observation(config: Config, model: Model) -> Observation:
    """Read or simulate the data, add the injections, and settle the PSD, the band and the channels.

    `model` makes the injections that name none of their own.
    """
    with limits.naming_the_file(config):
        config = with_band(config, model)
        data, injections = _acquire(config, model)
        observation = with_noise(config, data)
        for injection in injections:
            limits.check_injection_snr(observation, injection.section, injection.model, injection.source)
    if len(injections) == 1:
        for key, sentence in band_losses(observation, injections[0].model, injections[0].source):
            logger.warning("Warning: %s: %s", key, sentence)
    return observation
