"""Which PSD weights the likelihood, and which channels it can be trusted for."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from mpirift.config import Config
from mpirift.data.time_series import Rows, TimeGrid
from mpirift.data.welch import holds_noise, welch_psd
from mpirift.errors import InputError
from mpirift.inputs.limits import check_noise_file_size, check_text_size
from mpirift.inputs.loaded_data import LoadedData
from mpirift.io.formats.layout import Metadata
from mpirift.io.psd_tables import read_psd
from mpirift.io.recording import Recording, read_recording
from mpirift.limits import LimitError
from mpirift.lisa.noise import NoiseModel, Psd
from mpirift.lisa.orbits import arm_spread
from mpirift.lisa.response import CHANNELS, Instrument

logger = logging.getLogger("mpirift")


@dataclass(frozen=True)
class _Choice:
    """A PSD, its name for the log, and whether it covers the channel T."""

    psd: Psd
    name: str
    has_t: bool = True


def choose_noise(config: Config, data: LoadedData) -> tuple[Psd, tuple[str, ...]]:
    """Return the PSD and the channels: those of the configuration, or else those that suit the data."""
    noise = _noise(config, data)
    equal_arms = arm_spread(data.instrument.orbits) == 0
    # At low frequencies T is a small difference of large terms. Arms that differ by a part in 1e4 swamp its signal
    # and its noise, so by default T is used only in data that mpirift's own equal-arm response made.
    channels = config.data.channels or (
        CHANNELS if data.metadata.ideal_t and equal_arms and noise.has_t else CHANNELS[:2]
    )
    if "T" in channels and not noise.has_t:
        raise config.error("data", "channels", "the table in [noise] psd has no column for T")
    if "T" in channels and not equal_arms and isinstance(noise.psd, NoiseModel):
        raise config.error(
            "data",
            "channels",
            f"the arms are unequal, and {noise.psd.name} describes the noise of T "
            "only for equal ones; leave T out, or give a measured PSD",
        )
    logger.info(
        "Noise: %s; channels %s from %g to %g Hz", noise.name, ", ".join(channels), config.data.f_min, data.f_max
    )
    return noise.psd, channels


def _noise(config: Config, data: LoadedData) -> _Choice:
    settings, metadata = config.noise, data.metadata
    if isinstance(settings.psd, tuple):
        psd, has_t = configured_table(config, data.instrument, data.f_max)
        return _Choice(psd, ", ".join(path.name for path in settings.psd), has_t)
    if settings.psd == "welch":
        return _welch(config, data)
    if settings.psd is not None:
        psd = NoiseModel(settings.psd, settings.confusion_years, data.instrument.tdi)
    elif config.data.noise == "gaussian" or settings.confusion_years:
        psd = simulated_psd(config, metadata, data.instrument, data.f_max)
    elif data.noisy and metadata.psd is None:
        return _welch(config, data)
    else:
        psd = metadata.psd or NoiseModel(metadata.noise_model, 0.0, data.instrument.tdi)
    return _Choice(psd, psd.identity)


def _welch(config: Config, data: LoadedData) -> _Choice:
    settings, tdi = config.noise, data.instrument.tdi
    series, identity, noisy, origin = data.series, data.identity, data.noisy, "the data"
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
    try:
        psd = welch_psd(
            series,
            NoiseModel(tdi=tdi),
            config.data.f_min,
            data.f_max,
            arm_spread(data.instrument.orbits),
            f"Welch {identity} {config.data.f_min:g} {data.f_max:g}",
        )
    except ValueError as error:
        raise config.error(
            "noise", "psd", f"{error}; name a model such as SciRDv1, or longer data in [noise] file, or raise f_min"
        ) from None
    return _Choice(psd, f"Welch estimate from {origin}")


def _read_noise_file(config: Config, data: LoadedData, path: Path) -> tuple[Recording, bool]:
    """Return the samples for the Welch estimate, and whether they hold noise. Refuse a file that misfits the data."""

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
