"""Which noise weights the likelihood, and which channels it can be trusted for."""

import logging
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np

from mpirift.config import Config
from mpirift.data.measured_noise import FEWEST_CYCLES, MeasuredNoise, in_residual
from mpirift.data.noise_level import holds_noise
from mpirift.data.observation import Observation
from mpirift.data.tabulated_noise import TabulatedNoise
from mpirift.data.time_series import Rows, TimeGrid
from mpirift.errors import InputError
from mpirift.files import is_hdf5
from mpirift.inputs.limits import check_noise_file_size, check_text_size
from mpirift.inputs.loaded_data import LoadedData
from mpirift.io.formats.layout import Metadata
from mpirift.io.psd_tables import read_noise_matrix, read_psd
from mpirift.io.recording import Recording, read_recording
from mpirift.limits import LimitError
from mpirift.lisa.noise import NoiseModel, Psd
from mpirift.lisa.noise_matrix import UnequalArmNoise
from mpirift.lisa.orbits import arm_spread
from mpirift.lisa.response import CHANNELS, Instrument

logger = logging.getLogger("mpirift")


def with_noise(config: Config, data: LoadedData) -> Observation:
    """Return the data with their noise and channels: those of the configuration, or else those that suit them."""
    tables = config.noise.psd if isinstance(config.noise.psd, tuple) else ()
    psd, has_t = configured_table(config, data.instrument, data.f_max) if tables else (_model(config, data), True)
    # At low frequencies T is a small difference of large terms. Arms that differ by a part in 1e4 swamp its signal
    # and its noise, so by default T is used only in data that mpirift's own equal-arm response made.
    is_ideal = data.metadata.ideal_t and arm_spread(data.instrument.orbits) == 0
    channels = config.data.channels or (CHANNELS if is_ideal and has_t else CHANNELS[:2])
    if "T" in channels and not has_t:
        raise config.error("data", "channels", "the table in [noise] psd has no column for T")
    band = config.data.f_min, data.f_max
    given = psd or NoiseModel(tdi=data.instrument.tdi)
    observation = Observation(data.series, data.instrument, given, *band, channels, data.truths, "", data.noisy)
    name, identity = ", ".join(path.name for path in tables) or given.identity, given.identity
    if psd is None:
        observation, name, identity = _measured(config, data, observation)
    elif table := _changing(config, observation):
        average = table.average((observation.start_time, observation.end_time), channels)
        observation = replace(observation.with_noise(average), local_noise=table)
    correlated = ", correlated" * (observation.instrument.mixing is not None)
    logger.info("Noise: %s; channels %s%s from %g to %g Hz", name, ", ".join(channels), correlated, *band)
    return replace(observation, digest=sha256(f"{data.identity} {identity}".encode()).hexdigest())


def _model(config: Config, data: LoadedData) -> Psd | None:
    """Return the model of the noise, or None if the noise is to be measured."""
    settings, metadata = config.noise, data.metadata
    if isinstance(settings.psd, str):
        is_measured = settings.psd == "welch"
        return None if is_measured else NoiseModel(settings.psd, settings.confusion_years, data.instrument.tdi)
    if config.data.noise == "gaussian" or settings.confusion_years:
        return simulated_psd(config, metadata, data.instrument, data.f_max)
    if data.noisy and metadata.psd is None:
        return None
    return metadata.psd or NoiseModel(metadata.noise_model, 0.0, data.instrument.tdi)


def with_unequal_arms(config: Config, psd: Psd, instrument: Instrument) -> UnequalArmNoise | None:
    """Return a model as the arms' lengths make it, if they matter: only T feels them."""
    is_felt = "T" in (config.data.channels or ()) and arm_spread(instrument.orbits) > 0
    return UnequalArmNoise(psd, instrument.orbits) if is_felt and isinstance(psd, NoiseModel) else None


def _changing(config: Config, observation: Observation) -> TabulatedNoise | None:
    """Return the noise matrix by time, if a Mojito file or a model with unequal arms gives that."""
    if model := with_unequal_arms(config, observation.psd, observation.instrument):
        times, band = (observation.start_time, observation.end_time), (observation.f_min, observation.f_max)
        return TabulatedNoise.of_model(model, times, band)
    if isinstance(paths := config.noise.psd, tuple) and is_hdf5(paths[0]):
        try:
            return read_noise_matrix(paths[0], observation.instrument, observation.channels)
        except InputError as error:
            raise config.error("noise", "psd", str(error)) from None
    return None


def _measured(config: Config, data: LoadedData, observation: Observation) -> tuple[Observation, str, str]:
    """Return the observation with measured noise, its name for the log, and its identity."""
    settings, series, identity, noisy, origin = config.noise, data.series, data.identity, data.noisy, "the data"
    if settings.file is not None or settings.series or settings.subtract:
        if (path := settings.file or config.data.file) is None:
            raise config.error("noise", "file", "is missing; series and subtract name the series of a file")
        try:
            recording, noisy = _read_noise_file(config, data, path)
        except LimitError:
            raise
        except InputError as error:
            raise config.error("noise", "file", str(error)) from None
        series, identity, origin = recording.series, recording.digest, path.name
    if not noisy:
        raise config.error(
            "noise",
            "psd",
            f"there is no noise to measure in {origin}; name a model such as SciRDv1, or a noisy file or series",
        )
    if (observed := np.diff(series.edge_ib).sum()) < (needed := FEWEST_CYCLES / observation.f_min):
        raise config.error(
            "noise",
            "psd",
            f"the data are too short to measure the noise down to {observation.f_min:g} Hz, which takes {needed:.0f} "
            f"s and not {observed:.0f}; name a model such as SciRDv1, or longer data in [noise] file, or raise f_min",
        )
    noise = MeasuredNoise.of(replace(observation, series=series), is_rough=series is data.series)
    local = in_residual if series is data.series else noise
    observation = replace(observation.with_noise(noise.average), local_noise=local)
    return observation, f"measured in {origin}", f"Welch {identity} {observation.f_min:g} {observation.f_max:g}"


def _read_noise_file(config: Config, data: LoadedData, path: Path) -> tuple[Recording, bool]:
    """Return the samples in which to measure the noise, and whether they hold any. Refuse a misfit to the data."""

    def all_rows(grid: TimeGrid) -> Rows:
        check_noise_file_size(grid)
        return 0, grid.size

    check_text_size(path, "[noise] file")
    recording = read_recording(path, data.f_max, config.noise.series, config.noise.subtract, all_rows)
    tdi = data.instrument.tdi
    if recording.metadata.tdi not in (None, tdi):
        raise InputError(f"it holds TDI {recording.metadata.tdi:g}, and the data TDI {tdi:g}")
    if data.f_max > (nyquist := 0.5 / recording.series.grid.step) * (1 + 1e-9):
        raise InputError(f"its Nyquist frequency, {nyquist:g} Hz, lies below f_max = {data.f_max:g} Hz")
    series = recording.series.with_zeros_as_gaps()
    noisy = holds_noise(series, tdi, tdi_is_known=recording.metadata.tdi is not None or path == config.data.file)
    return replace(recording, series=series), noisy


def simulated_psd(config: Config, metadata: Metadata, instrument: Instrument, f_max: float) -> Psd:
    """Return the PSD that simulated noise follows."""
    settings = config.noise
    if settings.simulate is None and isinstance(settings.psd, tuple):
        return configured_table(config, instrument, f_max)[0]
    named = settings.psd if isinstance(settings.psd, str) and settings.psd != "welch" else None
    return NoiseModel(settings.simulate or named or metadata.noise_model, settings.confusion_years, instrument.tdi)


def configured_table(config: Config, instrument: Instrument, f_max: float) -> tuple[Psd, bool]:
    """Return the PSD in the files of [noise] psd, and whether they cover T."""
    assert isinstance(config.noise.psd, tuple)
    if config.noise.confusion_years and config.noise.simulate is None:
        raise config.error("noise", "confusion_years", "applies to a model; a table is taken as the whole noise")
    try:
        for path in config.noise.psd:
            check_text_size(path, "[noise] psd")
        return read_psd(config.noise.psd, instrument, config.data.f_min, f_max)
    except LimitError:
        raise
    except InputError as error:
        raise config.error("noise", "psd", str(error)) from None
